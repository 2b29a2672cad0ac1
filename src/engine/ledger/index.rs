//! Which paths have a history, and who has lately read them.
//!
//! It has a lock of its own, so that `rg` and builds never wait for a writer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::memos::EarlyReadMemo;
use super::readers::Readers;
use crate::rules::{RepoPath, Revision, SessionId};
use crate::store::journal::{FileId, FileRow};
use crate::system::caller::Caller;
use crate::system::memo::{Memo, Topic};
use crate::system::{Fingerprint, clock};

pub struct Index {
    slots: BTreeMap<RepoPath, Slot>,
    paths: FxHashMap<FileId, RepoPath>,
    /// The reads of files with no history that the journal doesn't have yet.
    pub early_reads: FxHashMap<RepoPath, Vec<EarlyRead>>,
    /// The highest id that any file has had.
    last_file: FileId,
}

#[derive(Clone)]
pub struct EarlyRead {
    pub session: SessionId,
    /// The session was shown all of the file.
    pub is_whole: bool,
    _memo: Arc<Memo>,
}

/// What can be known of the file at one path without its lock.
pub struct Slot {
    pub file: FileId,
    pub rev: Revision,
    pub fingerprint: Fingerprint,
    /// When it was last changed or opened for writing, in this run of the daemon.
    pub last_active: Option<Instant>,
    /// It may hold uncommitted work.
    pub is_pending: bool,
    pub readers: Readers,
}

impl Slot {
    /// Whether a read that shows nobody anything could ever matter.
    pub fn minds_scans(&self) -> bool {
        self.rev > Revision::BASELINE || self.readers.is_being_saved() || !self.readers.scans.is_empty()
    }
}

impl Index {
    pub fn new(files: Vec<FileRow>, last_file: FileId) -> Self {
        let mut index =
            Self { slots: BTreeMap::new(), paths: FxHashMap::default(), early_reads: FxHashMap::default(), last_file };
        for row in &files {
            index.put(row, Readers::default());
        }
        for slot in index.slots() {
            slot.last_active = None;
        }
        index
    }

    /// Notes that no other files than these hold uncommitted work.
    pub fn keep_only_pending(&mut self, pending: &[FileId]) {
        let pending = FxHashSet::from_iter(pending);
        for slot in self.slots() {
            slot.is_pending = pending.contains(&slot.file);
        }
    }

    pub fn next_file(&mut self) -> FileId {
        self.last_file = FileId(self.last_file.0 + 1);
        self.last_file
    }

    pub fn slots(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.slots.values_mut()
    }

    pub fn get(&self, path: &RepoPath) -> Option<&Slot> {
        self.slots.get(path)
    }

    /// Whether a file with a history was last known to be at this path.
    pub fn is_filled(&self, path: &RepoPath) -> bool {
        self.get(path).is_some_and(|slot| slot.fingerprint.is_file())
    }

    /// The slot at this row's path, if it is that file's.
    pub fn of(&mut self, row: &FileRow) -> Option<&mut Slot> {
        self.slots.get_mut(&row.path).filter(|slot| slot.file == row.id)
    }

    /// Returns `None` for a file that doesn't hold its path.
    pub fn path_of(&self, file: FileId) -> Option<&RepoPath> {
        self.paths.get(&file)
    }

    /// Says whether the read counts, which it doesn't once a save has put another inode at the path.
    pub fn note_scan(&mut self, path: &RepoPath, ino: u64, caller: &Arc<Caller>) -> bool {
        let Some(slot) = self.slots.get_mut(path) else { return false };
        if slot.readers.unlanded_ino.unwrap_or(slot.fingerprint.ino) != ino {
            return false;
        }
        slot.readers.note_scan(caller, slot.rev);
        true
    }

    pub fn note_refusal(&mut self, path: &RepoPath, caller: &Arc<Caller>) {
        if let Some(slot) = self.slots.get_mut(path) {
            slot.readers.note_refusal(caller);
        }
    }

    /// Notes the read only if the file has no history, and says whether it did.
    pub fn note_early_read(&mut self, path: &RepoPath, session: SessionId, is_whole: bool) -> bool {
        if self.slots.contains_key(path) {
            return false;
        }
        let reads = self.early_reads.entry(path.clone()).or_default();
        if !reads.iter().any(|read| read.session == session && read.is_whole == is_whole) {
            let memo = Memo::of(Topic::EarlyRead, &EarlyReadMemo { path: path.clone(), session, is_whole });
            reads.push(EarlyRead { session, is_whole, _memo: Arc::new(memo) });
        }
        true
    }

    /// The slots of the path itself and of everything below it.
    pub fn under<'a>(&'a self, folder: &'a RepoPath) -> impl Iterator<Item = (&'a RepoPath, &'a Slot)> {
        let sharing_prefix =
            self.slots.range(folder..).take_while(|(path, _)| path.as_bytes().starts_with(folder.as_bytes()));
        sharing_prefix.filter(|(path, _)| path.below(folder).is_some())
    }

    /// Removes the file's slot, and hands back its readers.
    pub fn take(&mut self, file: FileId) -> Readers {
        let slot = self.paths.remove(&file).and_then(|path| self.slots.remove(&path));
        slot.map(|slot| slot.readers).unwrap_or_default()
    }

    pub fn put(&mut self, row: &FileRow, mut readers: Readers) {
        readers.file = Some(row.id);
        if row.fingerprint.ino != 0 {
            readers.unlanded_ino = None;
        }
        let slot = Slot {
            file: row.id,
            rev: row.rev,
            fingerprint: row.fingerprint,
            last_active: Some(clock::now()),
            is_pending: true,
            readers,
        };
        if let Some(displaced) = self.slots.insert(row.path.clone(), slot) {
            self.paths.remove(&displaced.file);
        }
        self.paths.insert(row.id, row.path.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::roster::Actor;

    fn row(ino: u64) -> FileRow {
        let fingerprint = Fingerprint { ino, ..Fingerprint::UNREAD };
        FileRow { id: FileId(1), path: "a".into(), holds_path: true, rev: Revision(1), fingerprint }
    }

    #[test]
    fn a_read_of_the_inode_that_a_save_has_replaced_counts_for_nothing() {
        let path = RepoPath::from("a");
        let reader = Arc::new(Caller::unknown());
        let mut index = Index::new(vec![row(0)], FileId(1));
        let readers = &mut index.of(&row(0)).unwrap().readers;
        readers.go_on_saving(&Actor::found(SessionId::HUMAN));
        readers.unlanded_ino = Some(8);
        assert!(!index.note_scan(&path, 7, &reader));
        assert!(index.note_scan(&path, 8, &reader));

        let readers = index.take(FileId(1));
        index.put(&row(9), readers);
        assert!(!index.note_scan(&path, 8, &reader));
        assert!(index.note_scan(&path, 9, &reader));
    }
}
