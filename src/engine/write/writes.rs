//! What all writes share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::deletions::Deletions;
use super::inodes::{Inode, Inodes};
use super::links::HardLinks;
use super::memory::Pauses;
use super::relay::Relay;
use crate::engine::guard::Guard;
use crate::engine::inputs::Processes;
use crate::engine::keeper::Keeper;
use crate::engine::ledger::{Ledger, Locked};
use crate::engine::parts::Parts;
use crate::engine::refusal::Refusals;
use crate::engine::roster::Roster;
use crate::rules::save::HandleId;
use crate::rules::{RepoPath, Result};
use crate::store::journal::{FileId, SharedJournal};
use crate::system::caller::Callers;
use crate::system::clock;
use crate::system::config::Config;
use crate::system::content::Sources;

pub struct Writes {
    // These are given to it.
    pub(super) config: Arc<Config>,
    pub(super) journal: Arc<SharedJournal>,
    pub(super) roster: Arc<Roster>,
    pub(super) sources: Arc<Sources>,
    pub(super) callers: Arc<Callers>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) refusals: Arc<Refusals>,
    pub guard: Guard,
    pub keeper: Keeper,

    // These are its own.
    pub relay: Relay,
    pub processes: Processes,
    pub(super) hard_links: HardLinks,
    pub(super) deletions: Deletions,
    /// Take this lock after an inode's state, and before its names.
    pub(super) inodes: Mutex<Inodes>,
    /// It counts the folders that have moved, so that a path worked out before a move is never used after it.
    pub(super) folder_moves: AtomicU64,
    pub(super) next_handle: AtomicU64,
    /// Take this lock after all the others.
    pub(super) pauses: Mutex<Pauses>,
    /// It counts the handles that have closed. Take this lock after all the others.
    releases: Mutex<u64>,
    released: Condvar,
}

impl Writes {
    pub fn new(parts: &Parts, ledger: Arc<Ledger>, refusals: Arc<Refusals>, guard: Guard, keeper: Keeper) -> Self {
        Self {
            config: Arc::clone(&parts.config),
            journal: Arc::clone(&parts.journal),
            roster: Arc::clone(&parts.roster),
            sources: Arc::clone(&parts.sources),
            callers: Arc::clone(&parts.callers),
            ledger,
            refusals,
            guard,
            keeper,
            relay: Relay::default(),
            processes: Processes::default(),
            hard_links: HardLinks::default(),
            deletions: Deletions::default(),
            inodes: Mutex::default(),
            folder_moves: AtomicU64::new(0),
            next_handle: AtomicU64::new(0),
            pauses: Mutex::default(),
            releases: Mutex::new(0),
            released: Condvar::new(),
        }
    }

    pub(super) fn next_handle(&self) -> HandleId {
        HandleId(self.next_handle.fetch_add(1, Ordering::Relaxed))
    }

    /// The inode that is open for writing under this file's name.
    pub(super) fn inode_of(&self, file: FileId) -> Option<Arc<Inode>> {
        self.inodes.lock().of(file)
    }

    pub(super) fn inode_at(&self, path: &RepoPath) -> Option<Arc<Inode>> {
        self.inode_of(self.ledger.file_at(path)?)
    }

    /// Locks these paths, and all that a change to them may reach.
    pub(super) fn lock(&self, paths: &[RepoPath]) -> Result<Locked<'_>> {
        self.lock_with(paths, || {
            let mut other_names = Vec::new();
            for (_, id) in paths.iter().flat_map(|path| self.ledger.files_under(path)) {
                if let Some(inode) = self.inode_of(id) {
                    other_names.extend(inode.names().with_former());
                }
            }
            Ok([self.ledger.homes(&other_names)?, self.ledger.strays(paths)?].concat())
        })
    }

    pub(super) fn lock_inode(&self, inode: &Inode) -> Result<Locked<'_>> {
        self.lock_with(&self.homes_of(inode)?, || self.homes_of(inode))
    }

    fn homes_of(&self, inode: &Inode) -> Result<Vec<RepoPath>> {
        self.ledger.homes(&inode.names().with_former())
    }

    /// A command that holds one of the paths must not wait for the kernel meanwhile, so the relay hears of a wait.
    fn lock_with(&self, paths: &[RepoPath], more: impl Fn() -> Result<Vec<RepoPath>>) -> Result<Locked<'_>> {
        let must_wait = paths.iter().any(|path| self.ledger.is_locked(path));
        let paths = paths.iter().cloned().collect();
        if must_wait {
            self.relay.while_waiting(|| self.ledger.lock_with(paths, more))
        } else {
            self.ledger.lock_with(paths, more)
        }
    }

    pub(super) fn note_release(&self) {
        *self.releases.lock() += 1;
        self.released.notify_all();
    }

    /// Waits until `is_waiting` stops holding, and says whether it did before the deadline. It is asked again after
    /// each release. No path may be locked.
    pub(super) fn wait_while(&self, deadline: Instant, is_waiting: impl Fn() -> bool) -> bool {
        loop {
            let known = *self.releases.lock();
            if !is_waiting() {
                return true;
            }
            if clock::now() >= deadline {
                return false;
            }
            clock::wait_while(&self.released, &mut self.releases.lock(), deadline, |releases| *releases == known);
        }
    }
}
