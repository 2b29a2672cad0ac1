//! What all files share. None of it is locked for longer than a lookup.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, OnceLock, Weak};

use git2::Oid;
use nix::errno::Errno;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::applying::Applying;
use super::clients::Clients;
use super::head::ExpectedHead;
use super::index::Index;
use super::locks::{Locks, Paths};
use super::shelf::Shelf;
use super::staging::steps::Front;
use crate::engine::report::History;
use crate::engine::roster::Roster;
use crate::rules::weave::{Body, Epoch, Snapshot};
use crate::rules::{Error, LIMITS, RepoPath, Result, Revision, SessionId};
use crate::store::journal::{Batch, Bookmark, FileId, InFlight, Journal, SharedJournal, Store};
use crate::system::caller::Caller;
use crate::system::config::Config;
use crate::system::content::{Content, Sources};
use crate::system::memo::Memo;
use crate::system::{Disk, Fingerprint, clock};

type Unsaved = (Bookmark, Arc<Memo>);

/// Lock order: `following`, the paths in `locks`, `saving`, then any one of the rest.
pub struct Ledger {
    pub config: Arc<Config>,
    pub journal: Arc<SharedJournal>,
    pub roster: Arc<Roster>,
    pub sources: Sources,
    pub applying: Applying,
    pub clients: Clients,
    /// Unset in a command's own process.
    pub front: OnceLock<Weak<dyn Front>>,
    pub in_flight: Mutex<InFlight>,
    /// Counts the landings that moved a file, and the moves of `HEAD`.
    pub moves: AtomicU64,
    /// A person has made or deleted a file since anyone looked for the moves that git has undone or made again.
    pub may_have_returns: AtomicBool,
    pub(super) locks: Locks,
    pub(super) index: Mutex<Index>,
    pub(super) shelf: Mutex<Shelf>,
    /// Taken by the one thread that takes in a move of `HEAD`.
    pub(super) following: Mutex<()>,
    pub(super) head: Mutex<Head>,
    /// It keeps a bookmark's rows in order.
    saving: Mutex<()>,
    /// Written behind the request path. Losing one with the supervisor can cost a needless refusal, no more.
    pub(super) unsaved: Mutex<FxHashMap<(FileId, SessionId), Unsaved>>,
    /// They changed beneath the mount, and failed to reach the journal.
    pub(super) backlog: Mutex<Paths>,
    last_file: AtomicI64,
    /// The store's folder, for asking how much room is left.
    store: Disk,
    pub(super) chores: SyncSender<()>,
    /// False in a command's own process.
    pub is_mounted: AtomicBool,
    is_closed: AtomicBool,
}

#[derive(Default)]
pub(super) struct Head {
    pub commit: Option<Oid>,
    pub epoch: Epoch,
    /// The move that is being taken in, whose files are locked.
    pub heading_for: Option<Option<Oid>>,
    /// Where a sync is taking it, whose lines are nobody's to commit.
    pub syncing_to: Option<Arc<ExpectedHead>>,
    /// Blobs as git checked them out for a sync, until `HEAD` moves.
    pub incoming: FxHashMap<(RepoPath, Oid), Content>,
    /// Whose unpublished work new commits have taken in, and in which file. Only noted where the guard sees no ref move.
    pub committed: Option<Vec<(Oid, SessionId, RepoPath)>>,
}

impl Ledger {
    /// `chores` hears whenever there is work for behind the request path.
    pub fn open(
        config: Arc<Config>,
        journal: Arc<SharedJournal>,
        roster: Arc<Roster>,
        sources: Sources,
        store: &Store,
        chores: SyncSender<()>,
    ) -> Result<Self> {
        let stored = journal.read()?;
        let ((epoch, commit), files, last) = (stored.head()?.unwrap_or_default(), stored.files()?, stored.last_file()?);
        drop(stored);
        Ok(Self {
            config,
            journal,
            roster,
            sources,
            applying: Applying::open(store.clone())?,
            in_flight: InFlight::open(&store.in_flight())?.into(),
            clients: Clients::default(),
            front: OnceLock::new(),
            moves: AtomicU64::new(0),
            may_have_returns: AtomicBool::new(true),
            locks: Locks::default(),
            index: Index::new(files).into(),
            shelf: Mutex::default(),
            following: Mutex::default(),
            head: Head { commit, epoch, ..Head::default() }.into(),
            saving: Mutex::default(),
            unsaved: Mutex::default(),
            backlog: Mutex::default(),
            last_file: last.0.into(),
            store: Disk::open(&store.folder)?,
            chores,
            is_mounted: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
        })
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
        self.index
            .lock()
            .get(path)
            .and_then(|slot| slot.stirred)
            .is_some_and(|stirred| clock::since(stirred) < LIMITS.in_motion)
    }

    /// Whether git's index vouches that the file found at this path is the one that `HEAD` has.
    pub fn is_as_committed(&self, path: &RepoPath, found: &Fingerprint) -> bool {
        let project = &self.sources.project;
        let entry = self.is_tracked(path).then(|| project.entry(self.head(), path).ok().flatten()).flatten();
        entry.is_some_and(|entry| project.index_has_as_it_is(path, entry, found))
    }

    /// The submodule that this path is in.
    pub fn submodule_of(&self, path: &RepoPath) -> Option<RepoPath> {
        self.sources.project.submodule_of(self.head(), path).or_else(|| self.sources.tracked.submodule_of(path))
    }

    pub fn history(&self) -> History<'_> {
        History { journal: &self.journal, roster: &self.roster }
    }

    /// The commit that the files are aligned with.
    pub fn head(&self) -> Option<Oid> {
        self.head.lock().commit
    }

    pub fn expect_head(&self, expected: ExpectedHead) {
        self.head.lock().syncing_to = Some(Arc::new(expected));
    }

    pub fn start_noting_commits(&self) {
        self.head.lock().committed = Some(Vec::new());
    }

    /// Each commit since the last call that has taken in unpublished work, with its owner and its file.
    pub fn take_committed(&self) -> Vec<(Oid, SessionId, RepoPath)> {
        self.head.lock().committed.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn is_expected(&self, commit: Oid) -> bool {
        self.head.lock().syncing_to.as_ref().is_some_and(|expected| expected.commit == commit)
    }

    pub fn epoch(&self) -> Epoch {
        self.head.lock().epoch
    }

    /// A merged file can't show the daemon, which runs no filter, what the new blob looks like checked out.
    pub fn expect_blob(&self, blob: Oid, content: Content) {
        self.head.lock().incoming.insert((content.snapshot.path.clone(), blob), content);
    }

    /// The file that is at this path, or that was there when it was deleted.
    pub fn file_at(&self, path: &RepoPath) -> Option<FileId> {
        self.index.lock().get(path).map(|slot| slot.file)
    }

    /// As [`Self::file_at`], or else the file that last moved away from the path.
    pub fn find(&self, path: &RepoPath) -> Result<Option<FileId>> {
        let holder = self.index.lock().get(path).map(|slot| (slot.file, slot.rev, slot.fingerprint));
        match holder {
            // A command's look at the empty path has started a history in which nothing has happened.
            Some((blank, Revision::BASELINE, found)) if !found.is_file() => {
                Ok(self.journal.read()?.former_file(path)?.or(Some(blank)))
            }
            Some((id, ..)) => Ok(Some(id)),
            None => self.journal.read()?.former_file(path),
        }
    }

    /// The files at or under this path, deleted ones too.
    pub fn files_under(&self, folder: &RepoPath) -> Vec<(RepoPath, FileId)> {
        self.index.lock().under(folder).map(|(path, slot)| (path.clone(), slot.file)).collect()
    }

    /// The paths at which this inode was last seen.
    pub fn names_of(&self, ino: u64) -> Vec<RepoPath> {
        let (index, root) = (self.index.lock(), RepoPath::root());
        index.under(&root).filter(|(_, slot)| slot.fingerprint.ino == ino).map(|(path, _)| path.clone()).collect()
    }

    /// The path whose lock is this file's. `None` for a temporary file that has been erased.
    pub fn home(&self, id: FileId) -> Result<Option<RepoPath>> {
        let indexed = self.index.lock().path_of(id).cloned();
        indexed.map_or_else(|| Ok(self.journal.read()?.file(id)?.map(|row| row.path)), |path| Ok(Some(path)))
    }

    pub fn pending_files(&self) -> Result<Vec<FileId>> {
        self.journal.read()?.pending_files()
    }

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

    /// Asked before a file changes, since a change that can't be journaled must not be made.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        // The content of a large file isn't kept, and deleting one may be how room is made.
        let needed = LIMITS.journal_room + if bytes > self.config.max_file_bytes() { 0 } else { 2 * bytes };
        let is_full = || -> Result<bool> {
            let room = nix::sys::statvfs::fstatvfs(self.store.root())?;
            Ok(room.blocks() > 0 && room.blocks_available().saturating_mul(room.fragment_size()) < needed)
        };
        // SQLite's log may be what has taken the room.
        if is_full()? && (self.journal.maintain(|journal| journal.empty_log(false)).is_err() || is_full()?) {
            let cause = "the disk that holds ortak's state folder is full, so this change can't be journaled";
            return Err(
                Error::with_errno(Errno::ENOSPC, cause).hint("Make room there, then try again. Nothing was changed.")
            );
        }
        Ok(())
    }

    /// For changes beneath the mount that failed to reach the journal. They are tried again until they do.
    pub fn look_later(&self, path: &RepoPath, cause: &Error) {
        tracing::warn!("can't journal a change to {path} yet: {cause}");
        self.backlog.lock().insert(path.clone());
        self.call_for_chores();
    }

    pub fn call_for_chores(&self) {
        let _ = self.chores.try_send(());
    }

    pub(super) fn next_file(&self) -> FileId {
        FileId(self.last_file.fetch_add(1, Ordering::Relaxed) + 1)
    }

    /// Saves what was kept off the request path.
    pub fn save_unsaved(&self) -> Result<()> {
        self.roster.save()?;
        let _saving = self.saving.lock();
        let (bookmarks, reads) = (self.unsaved.lock().clone(), self.index.lock().early_reads.clone());
        let mut batch = Batch::default();
        for ((file, session), (bookmark, _)) in bookmarks.clone() {
            batch.add(move |journal| journal.save_bookmark(file, session, &bookmark));
        }
        for (path, reads) in reads.clone() {
            let save =
                move |journal: &Journal| reads.iter().try_for_each(|&(by, all, _)| journal.add_read(&path, by, all));
            batch.add(save);
        }
        self.journal.commit(batch)?;
        self.unsaved.lock().retain(|key, (now, _)| bookmarks.get(key).is_none_or(|(saved, _)| saved != now));
        self.index.lock().early_reads.retain(|path, now| reads.get(path).is_none_or(|saved| saved.len() != now.len()));
        Ok(())
    }

    /// Saves what is unsaved, and lets go of the weaves that are over the budget.
    pub fn trim_memory(&self) -> Result<()> {
        let saved = clock::now();
        self.save_unsaved()?;
        let trimmed = self.shelf.lock().trim(saved);
        drop(trimmed);
        Ok(())
    }
}
