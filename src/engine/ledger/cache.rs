//! The files that are in memory and not in use. Whoever has locked a file's path takes it out, and puts it back.

use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::file::File;
use crate::store::journal::FileId;
use crate::system::clock;

/// Weaves beyond this many bytes leave memory, the least recently used first.
const MEMORY_BUDGET: usize = 48 << 20;

/// Roughly how many bytes a file takes beside its weave.
const FILE_OVERHEAD: usize = 1024;

#[derive(Default)]
pub struct FileCache {
    files: FxHashMap<FileId, Cached>,
    /// The files with unlanded bytes, whether or not they are in use.
    unlanded: FxHashSet<FileId>,
    /// Those of them that no handle will land.
    orphans: FxHashSet<FileId>,
}

struct Cached {
    file: Box<File>,
    put_back: Instant,
}

fn size(file: &File) -> usize {
    file.weave.footprint() + FILE_OVERHEAD
}

/// Whether the journal has all that matters of the file.
fn is_idle(file: &File) -> bool {
    file.activity.unlanded.is_none() && file.activity.saving.is_empty() && file.last.is_none()
}

impl FileCache {
    pub fn get(&self, id: FileId) -> Option<&File> {
        Some(&self.files.get(&id)?.file)
    }

    pub fn take(&mut self, id: FileId) -> Option<Box<File>> {
        Some(self.files.remove(&id)?.file)
    }

    pub fn put(&mut self, file: Box<File>) {
        let id = file.id();
        self.forget(id);
        if let Some(unlanded) = &file.activity.unlanded {
            self.unlanded.insert(id);
            if unlanded.is_orphan {
                self.orphans.insert(id);
            }
        }
        self.files.insert(id, Cached { file, put_back: clock::now() });
    }

    /// Forgets a file that was taken out and won't come back.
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

    /// Takes out what is over the budget, among the files whose bookmarks were all saved at `saved_at`.
    pub fn trim(&mut self, saved_at: Instant) -> Vec<File> {
        let mut total: usize = self.files.values().map(|cached| size(&cached.file)).sum();
        if total <= MEMORY_BUDGET {
            return Vec::new();
        }
        let mut idle = Vec::new();
        for (&id, cached) in &self.files {
            if is_idle(&cached.file) {
                idle.push((cached.put_back, id));
            }
        }
        idle.sort_unstable();
        // The file that was used last stays, however large it is.
        idle.pop();
        let mut trimmed = Vec::new();
        for (put_back, id) in idle {
            if put_back >= saved_at || total <= MEMORY_BUDGET / 2 {
                break;
            }
            if let Some(file) = self.take(id) {
                total -= size(&file);
                trimmed.push(*file);
            }
        }
        trimmed
    }
}
