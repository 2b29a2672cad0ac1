//! Which paths have a history, and who has lately read them.
//!
//! It has a lock of its own, so that `rg` and builds never wait for a writer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::readers::Readers;
use crate::rules::{RepoPath, Revision, SessionId};
use crate::store::journal::{FileId, FileRow};
use crate::system::caller::Caller;
use crate::system::memo::{Memo, Topic};
use crate::system::{Fingerprint, clock};

#[derive(Default)]
pub struct Index {
    slots: BTreeMap<RepoPath, Slot>,
    paths: FxHashMap<FileId, RepoPath>,
    /// Reads of files with no history that the journal doesn't have yet: by whom, and whether of all of it.
    pub early_reads: FxHashMap<RepoPath, Vec<EarlyRead>>,
}

type EarlyRead = (SessionId, bool, Arc<Memo>);

pub struct Slot {
    pub file: FileId,
    pub rev: Revision,
    pub fingerprint: Fingerprint,
    /// When it was last changed or opened for writing, in this run of the daemon.
    pub stirred: Option<Instant>,
    pub readers: Readers,
}

impl Slot {
    /// Whether a read that is no seeing could ever matter.
    pub fn minds_scans(&self) -> bool {
        self.rev > Revision::BASELINE || self.readers.saver.is_some() || !self.readers.scans.is_empty()
    }
}

impl Index {
    pub fn new(files: Vec<FileRow>) -> Self {
        let mut index = Self::default();
        files.iter().for_each(|row| index.put(row, Readers::default()));
        index.slots.values_mut().for_each(|slot| slot.stirred = None);
        index
    }

    pub fn slots(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.slots.values_mut()
    }

    pub fn get(&self, path: &RepoPath) -> Option<&Slot> {
        self.slots.get(path)
    }

    /// The slot at this row's path, if it is that file's.
    pub fn of(&mut self, row: &FileRow) -> Option<&mut Slot> {
        self.slots.get_mut(&row.path).filter(|slot| slot.file == row.id)
    }

    /// `None` for a file that doesn't hold its path.
    pub fn path_of(&self, file: FileId) -> Option<&RepoPath> {
        self.paths.get(&file)
    }

    /// Says whether the read counts, which it doesn't once a save has put another inode at the path.
    pub fn note_scan(&mut self, path: &RepoPath, ino: u64, caller: &Arc<Caller>) -> bool {
        let slot =
            self.slots.get_mut(path).filter(|slot| slot.readers.unlanded_ino.unwrap_or(slot.fingerprint.ino) == ino);
        slot.map(|slot| slot.readers.note_scan(caller, slot.rev)).is_some()
    }

    pub fn note_refusal(&mut self, path: &RepoPath, caller: &Arc<Caller>) {
        self.slots.get_mut(path).into_iter().for_each(|slot| slot.readers.note_refusal(caller));
    }

    /// Notes the read only if the file has no history, and says whether it did.
    pub fn note_early_read(&mut self, path: &RepoPath, session: SessionId, is_whole: bool) -> bool {
        let is_early = !self.slots.contains_key(path);
        if is_early {
            let reads = self.early_reads.entry(path.clone()).or_default();
            if !reads.iter().any(|read| (read.0, read.1) == (session, is_whole)) {
                reads.push((session, is_whole, Memo::of(Topic::EarlyRead, &(path, session, is_whole)).into()));
            }
        }
        is_early
    }

    /// The path itself and everything below it.
    pub fn under<'a>(&'a self, folder: &'a RepoPath) -> impl Iterator<Item = (&'a RepoPath, &'a Slot)> {
        let sharing_prefix =
            self.slots.range(folder..).take_while(|(path, _)| path.as_bytes().starts_with(folder.as_bytes()));
        sharing_prefix.filter(|(path, _)| path.below(folder).is_some())
    }

    /// Removes the file's slot, and hands back its readers.
    pub fn take(&mut self, file: FileId) -> Readers {
        self.paths.remove(&file).and_then(|path| self.slots.remove(&path)).map(|slot| slot.readers).unwrap_or_default()
    }

    pub fn put(&mut self, row: &FileRow, mut readers: Readers) {
        readers.file = row.id.0;
        readers.unlanded_ino.take_if(|_| row.fingerprint.ino != 0);
        let stirred = Some(clock::now());
        let slot = Slot { file: row.id, rev: row.rev, fingerprint: row.fingerprint, stirred, readers };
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

    #[test]
    fn a_read_of_the_inode_that_a_save_has_replaced_counts_for_nothing() {
        let path = RepoPath::from("a");
        let reader = Arc::new(Caller::unknown());
        let row = |ino| {
            let fingerprint = Fingerprint { ino, ..Fingerprint::UNREAD };
            FileRow { id: FileId(1), path: path.clone(), holds_path: true, rev: Revision(1), fingerprint }
        };
        let mut index = Index::new(vec![row(0)]);
        let readers = &mut index.of(&row(0)).unwrap().readers;
        readers.go_on_saving(&Actor::found(SessionId::HUMAN));
        readers.unlanded_ino = Some(8);
        assert_eq!([7, 8].map(|ino| index.note_scan(&path, ino, &reader)), [false, true]);
        let readers = index.take(FileId(1));
        index.put(&row(9), readers);
        assert_eq!([8, 9].map(|ino| index.note_scan(&path, ino, &reader)), [false, true]);
    }
}
