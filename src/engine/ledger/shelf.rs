//! The files that are in memory and not in use. Whoever has locked a file's path takes it off, and puts it back.

use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::file::File;
use crate::store::journal::FileId;
use crate::system::clock;

/// Weaves beyond this leave memory, the least recently used first.
const MEMORY_BUDGET: usize = 48 << 20;

/// What a file takes beside its weave, roughly.
const FILE_OVERHEAD: usize = 1024;

#[derive(Default)]
pub struct Shelf {
    /// Each with when it was put back.
    files: FxHashMap<FileId, (Box<File>, Instant)>,
    /// Those with unlanded bytes, in use or not; and of them, those that no handle will land.
    unlanded: FxHashSet<FileId>,
    orphans: FxHashSet<FileId>,
}

impl Shelf {
    pub fn get(&self, id: FileId) -> Option<&File> {
        self.files.get(&id).map(|(file, _)| &**file)
    }

    pub fn take(&mut self, id: FileId) -> Option<Box<File>> {
        self.files.remove(&id).map(|(file, _)| file)
    }

    pub fn put(&mut self, file: Box<File>) {
        let (id, unlanded) = (file.id(), file.activity.unlanded.as_ref());
        self.forget(id);
        self.unlanded.extend(unlanded.map(|_| id));
        self.orphans.extend(unlanded.filter(|unlanded| unlanded.is_orphan).map(|_| id));
        self.files.insert(id, (file, clock::now()));
    }

    /// For a file that was taken off and won't come back.
    pub fn forget(&mut self, id: FileId) {
        self.unlanded.remove(&id);
        self.orphans.remove(&id);
    }

    pub fn ids(&self) -> Vec<FileId> {
        self.files.keys().copied().collect()
    }

    pub fn unlanded(&self) -> Vec<FileId> {
        self.unlanded.iter().copied().collect()
    }

    pub fn orphans(&self) -> Vec<FileId> {
        self.orphans.iter().copied().collect()
    }

    /// Takes off what is over the budget, among the files that the journal has had all of since `saved`.
    pub fn trim(&mut self, saved: Instant) -> Vec<File> {
        let size = |file: &File| file.weave.footprint() + FILE_OVERHEAD;
        let mut total: usize = self.files.values().map(|(file, _)| size(file)).sum();
        if total <= MEMORY_BUDGET {
            return Vec::new();
        }
        let is_idle =
            |file: &File| file.activity.unlanded.is_none() && file.activity.saving.is_empty() && file.last.is_none();
        let mut idle: Vec<_> =
            self.files.iter().filter(|(_, (file, _))| is_idle(file)).map(|(&id, &(_, used))| (used, id)).collect();
        idle.sort_unstable();
        // The file in use stays, however large it is.
        idle.pop();
        let mut trimmed = Vec::new();
        for (_, id) in idle.into_iter().filter(|&(used, _)| used < saved) {
            if total > MEMORY_BUDGET / 2 {
                trimmed.extend(self.take(id).map(|file| *file).inspect(|file| total -= size(file)));
            }
        }
        trimmed
    }
}
