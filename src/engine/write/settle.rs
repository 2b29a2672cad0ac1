//! What a command, or the unmount, does about the saves that are under way.

use serde::{Deserialize, Serialize};

use super::desk::Writes;
use super::target::notify;
use crate::engine::ledger::Locked;
use crate::rules::save::Event;
use crate::rules::{LIMITS, RepoPath, Result, SessionId};
use crate::system::clock;

/// Lands what programs have finished writing. A release is asynchronous, so a command may overtake it.
/// The guard then looks at what they have done to a repository outside the mount.
pub fn look(writes: &Writes) -> Result<()> {
    let inodes = writes.inodes.lock().all();
    // An inode that is in use has its own call to see to that.
    for inode in inodes.iter().filter(|inode| inode.saves.try_lock().is_some_and(|saves| saves.awaits_look())) {
        notify(writes, &mut writes.lock_inode(inode)?, inode, Event::Look)?;
    }
    writes.guard.look_back();
    Ok(())
}

/// A file that a session is half way through saving.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Unfinished {
    pub path: RepoPath,
    pub session: SessionId,
}

/// Waits briefly for the saves that are under way now, and returns those that haven't ended by then.
pub fn await_saves(writes: &Writes) -> Vec<Unfinished> {
    let (ledger, deadline, inodes) = (&writes.ledger, clock::now() + LIMITS.turn_wait, writes.inodes.lock().all());
    let mut unfinished = Vec::new();
    for inode in inodes {
        let under_way = || inode.saves.lock().under_way();
        for (save, session, silent_at) in under_way() {
            if !writes.wait_while(|| under_way().iter().any(|(other, ..)| *other == save), deadline.min(silent_at)) {
                unfinished.extend(inode.names().files.into_iter().map(|file| (file, session)));
            }
        }
    }
    // A daemon that has been unmounted has waited for its own already.
    let in_flight = ledger.in_flight.lock();
    let elsewhere = in_flight.stamps().into_iter().filter(|stamp| in_flight.is_served_elsewhere(stamp.file));
    unfinished.extend(elsewhere.map(|stamp| (stamp.file, stamp.session)));
    drop(in_flight);
    let named = |(file, session)| Some(Unfinished { path: ledger.home(file).ok()??, session });
    unfinished.into_iter().filter_map(named).collect()
}

/// Settles every open handle, which from now on passes straight through. Every path must be locked.
pub fn unmount(writes: &Writes, locked: &mut Locked) -> Result<()> {
    let inodes = writes.inodes.lock().all();
    let settled: Vec<_> = inodes.iter().map(|inode| notify(writes, locked, inode, Event::Unmount)).collect();
    settled.into_iter().collect()
}
