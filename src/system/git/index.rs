//! A copy of git's index, read again whenever its file changes.

use std::path::Path;

use git2::{IndexEntryExtendedFlag as Flag, ObjectFormat, Oid};

use super::folder::Folder;
use super::tree::SUBMODULE;
use super::{Checkout, Entry};
use crate::rules::{RepoPath, Result};
use crate::system::Fingerprint;

/// The bits of an entry's flags that hold its side in a conflict.
const STAGE: u16 = 0x3000;

pub struct Index {
    git_dir: Folder,
    name: &'static str,
    format: ObjectFormat,
    /// The file's fingerprint when it was last read.
    loaded: Fingerprint,
    submodules: Vec<Vec<u8>>,
    /// These are sorted by path, and include no submodule.
    files: Vec<IndexedFile>,
}

struct IndexedFile {
    path: Box<[u8]>,
    oid: Oid,
    mode: u32,
    /// The low 32 bits of the working file's size, when it was this blob.
    size: u32,
    /// The working file's times then. They are absent for a file that is in a conflict or only marked to be added.
    times: Option<Times>,
    /// Whether the file is as young as the index, and so may have changed again within the same tick of the clock.
    is_racy: bool,
    is_sparse: bool,
}

/// Each is in seconds and nanoseconds, as in a [`Fingerprint`].
#[derive(Clone, Copy, PartialEq)]
struct Times {
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Index {
    pub fn open(checkout: &Checkout) -> Result<Self> {
        Self::named(checkout, "index")
    }

    /// Opens the index that a commit is about to put in the index's place, once it has moved `HEAD`.
    pub fn next(checkout: &Checkout) -> Result<Self> {
        Self::named(checkout, "index.lock")
    }

    fn named(checkout: &Checkout, name: &'static str) -> Result<Self> {
        let git_dir = Folder::open(&checkout.git_dir)?;
        let format = checkout.object_format();
        Ok(Self { git_dir, name, format, loaded: Fingerprint::ABSENT, submodules: Vec::new(), files: Vec::new() })
    }

    /// A value that differs after any change to the index.
    pub fn version(&self) -> Fingerprint {
        self.git_dir.fingerprint(self.name)
    }

    pub fn contains(&mut self, path: &RepoPath) -> bool {
        self.file(path).is_some()
    }

    pub fn entry(&mut self, path: &RepoPath) -> Option<Entry> {
        self.file(path).map(|file| Entry { oid: file.oid, mode: file.mode })
    }

    pub fn has_files_under(&mut self, folder: &RepoPath) -> bool {
        let prefix = folder.join(b"");
        self.first_from(prefix.as_bytes()).is_some_and(|file| file.path.starts_with(prefix.as_bytes()))
    }

    pub fn is_submodule(&mut self, folder: &RepoPath) -> bool {
        self.refresh();
        self.submodules.binary_search_by(|path| path[..].cmp(folder.as_bytes())).is_ok()
    }

    pub fn is_sparse(&mut self, path: &RepoPath) -> bool {
        self.file(path).is_some_and(|file| file.is_sparse)
    }

    /// Whether the index records that a working file with this fingerprint is that blob.
    pub fn vouches(&mut self, path: &RepoPath, oid: Oid, blob_size: u64, found: &Fingerprint) -> bool {
        let Some(file) = self.file(path) else { return false };
        let times = Times { modified: found.modified, changed: found.changed };
        if file.oid != oid || file.size != found.size as u32 || file.times != Some(times) {
            return false;
        }
        // Where the sizes differ a filter is at work, which is far likelier than a second save within one tick.
        !file.is_racy || blob_size != found.size
    }

    /// When the working file was last modified, as the index has it.
    pub fn modified(&mut self, path: &RepoPath) -> Option<(i64, i64)> {
        Some(self.file(path)?.times?.modified)
    }

    pub fn checked_out_size(&mut self, path: &RepoPath, oid: Oid) -> Option<u64> {
        self.file(path).filter(|file| file.oid == oid).map(|file| file.size.into())
    }

    fn file(&mut self, path: &RepoPath) -> Option<&IndexedFile> {
        self.first_from(path.as_bytes()).filter(|file| *file.path == *path.as_bytes())
    }

    /// The first file whose path sorts at or after this one.
    fn first_from(&mut self, path: &[u8]) -> Option<&IndexedFile> {
        self.refresh();
        self.files.get(self.files.partition_point(|file| *file.path < *path))
    }

    fn refresh(&mut self) {
        let current = self.git_dir.fingerprint(self.name);
        if current == self.loaded {
            return;
        }
        self.loaded = current;
        match git2::Index::open_ext(&Path::new(&self.git_dir.path()).join(self.name), self.format) {
            Ok(index) => {
                let (submodules, files): (Vec<_>, Vec<_>) = index.iter().partition(|entry| entry.mode == SUBMODULE);
                self.submodules = submodules.into_iter().map(|entry| entry.path).collect();
                self.files = files.into_iter().map(|entry| IndexedFile::new(entry, current.modified)).collect();
            }
            // git is still writing `index.lock`.
            Err(_) if self.name != "index" => {}
            Err(error) => tracing::warn!("git's index is unreadable, so its last copy stays in use: {error}"),
        }
    }
}

fn as_pair(time: git2::IndexTime) -> (i64, i64) {
    (time.seconds().into(), time.nanoseconds().into())
}

impl IndexedFile {
    fn new(entry: git2::IndexEntry, index_written: (i64, i64)) -> Self {
        let flags = Flag::from_bits_truncate(entry.flags_extended);
        let times = Times { modified: as_pair(entry.mtime), changed: as_pair(entry.ctime) };
        let is_staged = entry.flags & STAGE == 0 && !flags.contains(Flag::INTENT_TO_ADD);
        Self {
            path: entry.path.into(),
            oid: entry.id,
            mode: entry.mode,
            size: entry.file_size,
            times: if is_staged { Some(times) } else { None },
            is_racy: times.modified >= index_written,
            is_sparse: flags.contains(Flag::SKIP_WORKTREE),
        }
    }
}
