//! Removes a lock file in `.git` whose holder has died. git leaves that to a person, and until then nobody can commit.
//!
//! The kernel answers `EEXIST` to the next taker without asking the daemon, so a thread watches the holders.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nix::fcntl::OFlag;
use nix::unistd::{UnlinkatFlags, unlinkat};
use parking_lot::Mutex;

use super::Guard;
use crate::engine::roster::Client;
use crate::rules::RepoPath;
use crate::system::Disk;
use crate::system::caller::ProcessId;

/// How often the holders are looked at, while there are any.
const POLL: Duration = Duration::from_millis(10);

/// The lock files that are held, and by whom. No other mutex is taken while this one is held.
#[derive(Default)]
pub(super) struct Locks(Mutex<Held>);

#[derive(Default)]
struct Held {
    by: BTreeMap<RepoPath, ProcessId>,
    /// A thread is watching the holders.
    is_watched: bool,
}

impl Guard {
    /// Call this before a lock file is made.
    pub(super) fn note_lock(&self, tid: u32, path: &RepoPath, client: Client) {
        // Housekeeping hands its locks to a child in the background, and exits.
        let is_handed_on = path.name().starts_with(b"gc.") || path.name().starts_with(b"maintenance.");
        let caller = self.callers.identify(tid);
        // Another program's lock may be meant to stay, as with `touch .git/index.lock`.
        let is_holder = caller.process.is_git() || client != Client::No;
        // If the file is there, the lock was taken beneath the mount, and this call is about to fail.
        let is_taken = self.sources.disk.fingerprint(path).is_ok_and(|found| found.is_file());
        if is_handed_on || is_taken || !is_holder || caller.process.id.pid == 0 || !caller.process.id.is_alive() {
            self.forget_lock(path);
            return;
        }
        let mut held = self.locks.0.lock();
        held.by.insert(path.clone(), caller.process.id);
        if !held.is_watched {
            let locks = Arc::clone(&self.locks);
            let disk = Arc::clone(&self.sources.disk);
            held.is_watched = std::thread::Builder::new().spawn(move || locks.watch(&disk)).is_ok();
        }
    }

    /// Call this before a file is removed or renamed.
    pub(super) fn forget_lock(&self, path: &RepoPath) {
        if path.name().ends_with(b".lock") {
            self.locks.0.lock().by.remove(path);
        }
    }

    pub(super) fn remove(&self, path: &RepoPath) {
        remove(&self.sources.disk, path);
    }
}

impl Locks {
    /// Returns once no lock is held.
    fn watch(&self, disk: &Disk) {
        loop {
            std::thread::sleep(POLL);
            let holders: Vec<_> = self.0.lock().by.values().copied().collect();
            let dead: Vec<_> = holders.into_iter().filter(|holder| !holder.is_alive()).collect();
            let mut held = self.0.lock();
            for (path, holder) in held.by.extract_if(.., |_, holder| dead.contains(holder)) {
                tracing::info!("removing {path}, whose holder ({}) has died", holder.pid);
                remove(disk, &path);
            }
            if held.by.is_empty() {
                held.is_watched = false;
                return;
            }
        }
    }
}

/// Removes a file from the covered folder. The kernel hears of that as it does of any change beneath the mount.
fn remove(disk: &Disk, path: &RepoPath) {
    let folder = disk.open_at(&path.parent(), OFlag::O_PATH | OFlag::O_DIRECTORY);
    if let Err(errno) = folder.and_then(|folder| unlinkat(folder, path.name(), UnlinkatFlags::NoRemoveDir)) {
        tracing::debug!("can't remove {path}: {errno}");
    }
}
