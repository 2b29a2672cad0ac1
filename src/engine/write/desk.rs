//! What all writes share.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::deletions::Deletions;
use super::inodes::{Inode, Inodes};
use super::links::HardLinks;
use super::relay::Relay;
use crate::engine::guard::Guard;
use crate::engine::keeper::Keeper;
use crate::engine::ledger::{Ledger, Locked};
use crate::engine::refusal::Refusals;
use crate::rules::save::HandleId;
use crate::rules::{RepoPath, Result, Time};
use crate::store::journal::FileId;
use crate::system::caller::Callers;
use crate::system::clock;
use crate::system::memo::Memo;

pub struct Writes {
    pub(super) ledger: Arc<Ledger>,
    pub(super) refusals: Arc<Refusals>,
    pub(super) callers: Arc<Callers>,
    pub guard: Guard,
    pub keeper: Keeper,
    pub relay: Relay,
    pub(super) hard_links: HardLinks,
    pub(super) deletions: Deletions,
    /// After an inode's saves, and before its names.
    pub(super) inodes: Mutex<Inodes>,
    /// Counts them, so that a path which was worked out before one is never used after it.
    pub(super) folder_moves: AtomicU64,
    pub(super) handles: AtomicU64,
    /// The latest times at which this mount had no daemon, oldest first. Last.
    pub(super) pauses: Mutex<(Vec<Range<Time>>, Memo)>,
    /// Counts the handles that have closed. Last.
    releases: Mutex<u64>,
    released: Condvar,
}

impl Writes {
    pub fn new(guard: Guard, keeper: Keeper) -> Self {
        Self {
            ledger: Arc::clone(&guard.ledger),
            refusals: Arc::clone(&guard.refusals),
            callers: Arc::clone(&guard.callers),
            guard,
            keeper,
            relay: Relay::default(),
            hard_links: HardLinks::default(),
            deletions: Deletions::default(),
            inodes: Mutex::default(),
            folder_moves: AtomicU64::new(0),
            handles: AtomicU64::new(0),
            pauses: Mutex::default(),
            releases: Mutex::new(0),
            released: Condvar::new(),
        }
    }

    pub(super) fn next_handle(&self) -> HandleId {
        HandleId(self.handles.fetch_add(1, Ordering::Relaxed))
    }

    pub(super) fn inode_of(&self, file: FileId) -> Option<Arc<Inode>> {
        self.inodes.lock().of(file)
    }

    pub(super) fn inode_at(&self, path: &RepoPath) -> Option<Arc<Inode>> {
        self.inode_of(self.ledger.file_at(path)?)
    }

    /// Locks these paths, and all that a change to them may reach.
    pub(super) fn lock(&self, paths: &[RepoPath]) -> Result<Locked<'_>> {
        self.lock_with(paths, || {
            let files = paths.iter().flat_map(|path| self.ledger.files_under(path));
            let names: Vec<_> =
                files.filter_map(|(_, id)| self.inode_of(id)).flat_map(|it| it.names().with_former()).collect();
            Ok([self.ledger.homes(&names)?, self.ledger.strays(paths)?].concat())
        })
    }

    pub(super) fn lock_inode(&self, inode: &Inode) -> Result<Locked<'_>> {
        let homes = || self.ledger.homes(&inode.names().with_former());
        self.lock_with(&homes()?, homes)
    }

    /// A command that holds one of the paths must not wait for the kernel meanwhile, so the relay hears of it.
    fn lock_with(&self, paths: &[RepoPath], more: impl Fn() -> Result<Vec<RepoPath>>) -> Result<Locked<'_>> {
        let lock = || self.ledger.lock_with(paths.iter().cloned().collect(), more);
        if paths.iter().any(|path| self.ledger.is_locked(path)) { self.relay.while_waiting(lock) } else { lock() }
    }

    pub(super) fn note_release(&self) {
        *self.releases.lock() += 1;
        self.released.notify_all();
    }

    /// Waits until `is_waiting` stops holding, which is asked again after each release. No path may be locked.
    /// Says whether it did before the deadline.
    pub(super) fn wait_while(&self, is_waiting: impl Fn() -> bool, deadline: Instant) -> bool {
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
