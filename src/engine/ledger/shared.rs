//! What all files share. None of it is locked for longer than a lookup.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use git2::Oid;
use parking_lot::Mutex;

use super::applying::Applying;
use super::cache::FileCache;
use super::clients::Clients;
use super::head_state::{ExpectedHead, Head};
use super::index::Index;
use super::locks::{Locks, Paths};
use super::room::Room;
use super::staging::steps::{Front, Renamer};
use super::unsaved::Unsaved;
use crate::engine::chores::Chores;
use crate::engine::inputs::Outputs;
use crate::engine::parts::Parts;
use crate::engine::report::History;
use crate::engine::roster::Roster;
use crate::rules::weave::{Body, Epoch, Snapshot};
use crate::rules::{Error, LIMITS, RepoPath, Result, Revision};
use crate::store::journal::{FileId, InFlight, SharedJournal, Store};
use crate::system::caller::Caller;
use crate::system::config::Config;
use crate::system::content::{Content, Sources};
use crate::system::{Fingerprint, clock};

/// The order of its locks is the one for following `HEAD`, the paths in `locks`, the one for saving `unsaved`, and then
/// any one of the rest.
pub struct Ledger {
    // These are given to it, and shared with the other parts.
    pub config: Arc<Config>,
    pub journal: Arc<SharedJournal>,
    pub roster: Arc<Roster>,
    pub sources: Arc<Sources>,
    pub(super) chores: Chores,

    // These find a file and guard it.
    pub(super) locks: Locks,
    pub(super) index: Mutex<Index>,
    pub(super) cache: Mutex<FileCache>,

    // These keep a change from being lost to a crash or a full disk.
    pub applying: Applying,
    pub in_flight: Mutex<InFlight>,
    pub room: Room,
    pub(super) unsaved: Unsaved,
    /// The paths that changed beneath the mount, and failed to reach the journal.
    pub(super) backlog: Mutex<Paths>,

    /// What each file was made from, which its landings record.
    pub outputs: Outputs,

    // These follow what git does.
    pub head: Head,
    pub clients: Clients,
    /// It counts the landings that moved a file, and the moves of `HEAD`.
    pub moves: AtomicU64,
    /// A person has made or deleted a file since anyone looked for the moves that git has undone or made again.
    pub may_have_returns: AtomicBool,

    // These say where it is running. In a command's own process there is no mount.
    pub front: OnceLock<Weak<dyn Front>>,
    pub is_mounted: AtomicBool,
    is_closed: AtomicBool,
}

impl Ledger {
    pub fn open(parts: &Parts, store: &Store) -> Result<Self> {
        let Parts { config, journal, roster, sources, chores, .. } = parts;
        let stored = journal.read()?;
        let (epoch, commit) = stored.head()?.unwrap_or_default();
        let mut index = Index::new(stored.files()?, stored.last_file()?);
        index.keep_only_pending(&stored.pending_files()?);
        let outputs = Outputs::open(&stored, chores.clone())?;
        drop(stored);
        Ok(Self {
            locks: Locks::default(),
            index: Mutex::new(index),
            cache: Mutex::default(),
            applying: Applying::open(store.clone())?,
            in_flight: Mutex::new(InFlight::open(&store.in_flight())?),
            room: Room::open(&store.folder, Arc::clone(journal), config.max_file_bytes())?,
            unsaved: Unsaved::default(),
            backlog: Mutex::default(),
            outputs,
            head: Head::new(commit, epoch),
            clients: Clients::default(),
            moves: AtomicU64::new(0),
            may_have_returns: AtomicBool::new(true),
            front: OnceLock::new(),
            is_mounted: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            config: Arc::clone(config),
            journal: Arc::clone(journal),
            roster: Arc::clone(roster),
            sources: Arc::clone(sources),
            chores: chores.clone(),
        })
    }

    pub fn is_mounted(&self) -> bool {
        self.is_mounted.load(Ordering::Relaxed)
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Acquire)
    }

    /// From now on nothing is tracked, and no path can be locked.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        self.call_for_chores();
    }

    pub fn is_tracked(&self, path: &RepoPath) -> bool {
        !self.is_closed() && self.sources.tracked.file(path)
    }

    pub fn folder_is_tracked(&self, path: &RepoPath) -> bool {
        !self.is_closed() && self.sources.tracked.folder(path)
    }

    /// Whether a call on this path might have to wait now.
    pub fn is_locked(&self, path: &RepoPath) -> bool {
        self.locks.is_locked(path)
    }

    /// Whether the file may well be rewritten under a reader. A cached read that races a change of size
    /// can return zeros that were never in the file.
    pub fn is_in_motion(&self, path: &RepoPath) -> bool {
        let last_active = self.index.lock().get(path).and_then(|slot| slot.last_active);
        last_active.is_some_and(|last_active| clock::since(last_active) < LIMITS.in_motion)
    }

    /// The file at this path and the revision that a reader gets, if it may hold uncommitted work.
    pub fn uncommitted_at(&self, path: &RepoPath) -> Option<(FileId, Revision)> {
        let index = self.index.lock();
        let slot = index.get(path)?;
        if slot.readers.is_being_saved() {
            return Some((slot.file, slot.rev.next()));
        }
        if slot.is_pending { Some((slot.file, slot.rev)) } else { None }
    }

    /// Whether git's index vouches that the file found at this path is the one that `HEAD` has.
    pub fn is_as_committed(&self, path: &RepoPath, found: &Fingerprint) -> bool {
        if !self.is_tracked(path) {
            return false;
        }
        match self.sources.project.entry(self.head(), path) {
            Ok(Some(entry)) => self.sources.project.index_has_as_it_is(path, entry, found),
            Ok(None) | Err(_) => false,
        }
    }

    /// The submodule that this path is in.
    pub fn submodule_of(&self, path: &RepoPath) -> Option<RepoPath> {
        self.sources.project.submodule_of(self.head(), path).or_else(|| self.sources.tracked.submodule_of(path))
    }

    pub fn history(&self) -> History<'_> {
        History { journal: &self.journal, roster: &self.roster }
    }

    pub fn renamer(&self) -> Renamer<'_> {
        Renamer { disk: &self.sources.disk, journal: &self.journal, front: self.front.get() }
    }

    /// The commit that the files are aligned with.
    pub fn head(&self) -> Option<Oid> {
        self.head.commit()
    }

    pub fn epoch(&self) -> Epoch {
        self.head.epoch()
    }

    pub fn expect_head(&self, expected: ExpectedHead) {
        self.head.expect(expected);
    }

    pub fn expect_blob(&self, blob: Oid, content: Content) {
        self.head.expect_blob(blob, content);
    }

    /// The file that is at this path, or that was there when it was deleted.
    pub fn file_at(&self, path: &RepoPath) -> Option<FileId> {
        self.index.lock().get(path).map(|slot| slot.file)
    }

    /// As [`Self::file_at`], or else the file that last moved away from the path.
    pub fn find(&self, path: &RepoPath) -> Result<Option<FileId>> {
        let holder = match self.index.lock().get(path) {
            // A command's look at an empty path starts a history in which nothing has happened. That one comes last.
            Some(slot) if slot.rev == Revision::BASELINE && !slot.fingerprint.is_file() => Some(slot.file),
            Some(slot) => return Ok(Some(slot.file)),
            None => None,
        };
        Ok(self.journal.read()?.former_file(path)?.or(holder))
    }

    /// The files at or under this path, deleted ones too.
    pub fn files_under(&self, folder: &RepoPath) -> Vec<(RepoPath, FileId)> {
        self.index.lock().under(folder).map(|(path, slot)| (path.clone(), slot.file)).collect()
    }

    /// The paths of [`Self::files_under`].
    pub(super) fn paths_under(&self, folder: &RepoPath) -> Vec<RepoPath> {
        self.index.lock().under(folder).map(|(path, _)| path.clone()).collect()
    }

    /// The paths at which this inode was last seen.
    pub fn names_of(&self, ino: u64) -> Vec<RepoPath> {
        let root = RepoPath::root();
        let index = self.index.lock();
        index.under(&root).filter(|(_, slot)| slot.fingerprint.ino == ino).map(|(path, _)| path.clone()).collect()
    }

    /// The path whose lock is this file's. It is `None` for a temporary file that has been erased.
    pub fn home(&self, id: FileId) -> Result<Option<RepoPath>> {
        if let Some(path) = self.index.lock().path_of(id) {
            return Ok(Some(path.clone()));
        }
        Ok(self.journal.read()?.file(id)?.map(|row| row.path))
    }

    pub fn pending_files(&self) -> Result<Vec<FileId>> {
        self.journal.read()?.pending_files()
    }

    /// Notes a read that shows nobody anything, and says whether it counts.
    pub fn note_scan(&self, path: &RepoPath, ino: u64, caller: &Arc<Caller>) -> bool {
        self.index.lock().note_scan(path, ino, caller)
    }

    /// From now on, the process's reads of the file are timed.
    pub fn note_refusal(&self, path: &RepoPath, caller: &Arc<Caller>) {
        self.index.lock().note_refusal(path, caller);
    }

    /// A snapshot's bytes, or `None` where they were too large to keep.
    pub fn bytes_of(&self, snapshot: Snapshot) -> Result<Option<Vec<u8>>> {
        match snapshot.body {
            Body::Text(text) => Ok(Some(text)),
            Body::Whole(token) => self.journal.read()?.blob(&token),
        }
    }

    /// Notes a change beneath the mount that failed to reach the journal. It is tried again until it does.
    pub fn look_later(&self, path: &RepoPath, cause: &Error) {
        tracing::warn!("can't journal a change to {path} yet: {cause}");
        self.backlog.lock().insert(path.clone());
        self.call_for_chores();
    }

    pub fn call_for_chores(&self) {
        self.chores.call();
    }

    /// Saves the sessions, bookmarks and reads that were kept off the request path.
    pub fn save_unsaved(&self) -> Result<()> {
        self.roster.save()?;
        self.unsaved.save(&self.journal, &self.index)
    }

    /// Saves what is unsaved, and lets go of the weaves that are over the budget.
    pub fn trim_memory(&self) -> Result<()> {
        let saved_at = clock::now();
        self.save_unsaved()?;
        // Freeing them takes a while, so it happens once the lock is free.
        let trimmed = self.cache.lock().trim(saved_at);
        drop(trimmed);
        Ok(())
    }
}
