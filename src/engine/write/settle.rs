//! What a command, or the unmount, does about the saves that are under way.

use serde::{Deserialize, Serialize};

use super::inodes::Inode;
use super::target::notify;
use super::writes::Writes;
use crate::engine::ledger::Locked;
use crate::rules::save::{Event, UnderWay};
use crate::rules::{LIMITS, RepoPath, Result, SessionId};
use crate::system::clock;

/// Lands what programs have finished writing. A release is asynchronous, so a command may overtake it.
/// The guard then looks at what they have done to a repository outside the mount.
pub fn look(writes: &Writes) -> Result<()> {
    let inodes = writes.inodes.lock().all();
    for inode in &inodes {
        // An inode that is in use has its own call to see to that.
        let awaits_look = inode.state.try_lock().is_some_and(|state| state.saves.awaits_look());
        if awaits_look {
            notify(writes, &mut writes.lock_inode(inode)?, inode, Event::Look)?;
        }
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
    let deadline = clock::now() + LIMITS.turn_wait;
    let inodes = writes.inodes.lock().all();
    let mut files = Vec::new();
    for inode in inodes {
        for UnderWay { save, session, end_expected_by } in under_way(&inode) {
            let has_ended = writes
                .wait_while(deadline.min(end_expected_by), || under_way(&inode).iter().any(|now| now.save == save));
            if !has_ended {
                files.extend(inode.names().files.into_iter().map(|file| (file, session)));
            }
        }
    }
    // A daemon that has been unmounted has waited for its own saves already.
    let in_flight = writes.ledger.in_flight.lock();
    for stamp in in_flight.stamps() {
        if in_flight.is_served_elsewhere(stamp.file) {
            files.push((stamp.file, stamp.session));
        }
    }
    drop(in_flight);

    let mut unfinished = Vec::new();
    for (file, session) in files {
        if let Ok(Some(path)) = writes.ledger.home(file) {
            unfinished.push(Unfinished { path, session });
        }
    }
    unfinished
}

fn under_way(inode: &Inode) -> Vec<UnderWay> {
    inode.state.lock().saves.under_way(clock::now())
}

/// Settles every open handle, which from now on passes straight through, and returns the first failure. Every path
/// must be locked.
pub fn unmount(writes: &Writes, locked: &mut Locked) -> Result<()> {
    let inodes = writes.inodes.lock().all();
    let mut result = Ok(());
    for inode in &inodes {
        result = result.and(notify(writes, locked, inode, Event::Unmount));
    }
    result
}
