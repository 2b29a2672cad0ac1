//! The commit that the files are aligned with, and what is known of its next move. `head.rs` follows that move.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use git2::Oid;
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use crate::rules::weave::{Carried, Epoch};
use crate::rules::{RepoPath, SessionId};
use crate::store::journal::{FileId, PublishId};
use crate::system::content::Content;

/// The commit to which a sync is about to move `HEAD`, and what the sync has found out about it.
pub struct ExpectedHead {
    pub commit: Oid,
    /// The publishes that its history has.
    pub merged: BTreeSet<PublishId>,
    pub carried: BTreeMap<FileId, Carried>,
}

pub struct Head {
    /// The one thread that takes in a move holds this. Take it before the paths' locks.
    following: Mutex<()>,
    /// Take this lock after all the others.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// This is `None` before the first commit.
    commit: Option<Oid>,
    epoch: Epoch,
    /// The move that is being taken in, whose files are locked.
    moving: Option<Move>,
    /// Where a sync is taking `HEAD`. The lines that it brings are nobody's to commit.
    expected: Option<Arc<ExpectedHead>>,
    /// Blobs as git checked them out for a sync. They are kept until `HEAD` moves.
    incoming: FxHashMap<(RepoPath, Oid), Content>,
    /// The new commits that have taken in unpublished work, with its owner and its file. They are noted only where the
    /// guard can't see a ref move.
    committed: Option<Vec<(Oid, SessionId, RepoPath)>>,
}

#[derive(PartialEq)]
struct Move {
    to: Option<Oid>,
}

impl Head {
    pub(super) fn new(commit: Option<Oid>, epoch: Epoch) -> Self {
        Self { following: Mutex::default(), state: Mutex::new(State { commit, epoch, ..State::default() }) }
    }

    pub fn commit(&self) -> Option<Oid> {
        self.state.lock().commit
    }

    pub fn epoch(&self) -> Epoch {
        self.state.lock().epoch
    }

    pub fn expect(&self, expected: ExpectedHead) {
        self.state.lock().expected = Some(Arc::new(expected));
    }

    pub fn is_expected(&self, commit: Oid) -> bool {
        self.state.lock().expected.as_ref().is_some_and(|expected| expected.commit == commit)
    }

    /// A merged file can't show the daemon, which runs no filter, what the new blob looks like checked out.
    pub fn expect_blob(&self, blob: Oid, content: Content) {
        self.state.lock().incoming.insert((content.snapshot.path.clone(), blob), content);
    }

    pub fn start_noting_commits(&self) {
        self.state.lock().committed = Some(Vec::new());
    }

    /// Returns each commit since the last call that has taken in unpublished work, with its owner and its file.
    pub fn take_committed(&self) -> Vec<(Oid, SessionId, RepoPath)> {
        self.state.lock().committed.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub(super) fn is_noting_commits(&self) -> bool {
        self.state.lock().committed.is_some()
    }

    pub(super) fn note_committed(&self, commit: Oid, owner: SessionId, path: &RepoPath) {
        if let Some(committed) = &mut self.state.lock().committed {
            committed.push((commit, owner, path.clone()));
        }
    }

    pub(super) fn expected(&self) -> Option<Arc<ExpectedHead>> {
        self.state.lock().expected.clone()
    }

    pub(super) fn take_blob(&self, path: &RepoPath, blob: Oid) -> Option<Content> {
        self.state.lock().incoming.remove(&(path.clone(), blob))
    }

    /// Whether the files are aligned with this commit, or another thread is aligning them now.
    pub(super) fn is_at_or_moving_to(&self, commit: Option<Oid>) -> bool {
        let state = self.state.lock();
        state.commit == commit || state.moving == Some(Move { to: commit })
    }

    /// Waits until no other thread is taking in a move.
    pub(super) fn start_following(&self) -> MutexGuard<'_, ()> {
        self.following.lock()
    }

    /// Sets the commit with no move, where there is no earlier one to move from.
    pub(super) fn start_from(&self, commit: Option<Oid>) {
        self.state.lock().commit = commit;
    }

    pub(super) fn begin_move(&self, to: Option<Oid>) {
        self.state.lock().moving = Some(Move { to });
    }

    pub(super) fn give_up_move(&self) {
        self.state.lock().moving = None;
    }

    /// The move is counted under the same lock, so that nobody finds the new commit with the old count.
    pub(super) fn end_move(&self, commit: Option<Oid>, epoch: Epoch, moves: &AtomicU64) {
        let mut state = self.state.lock();
        state.commit = commit;
        state.epoch = epoch;
        state.moving = None;
        state.expected = None;
        state.incoming.clear();
        moves.fetch_add(1, Ordering::Relaxed);
    }
}
