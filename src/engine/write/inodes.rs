//! The inodes that are open for writing, and the files that are their names. A handle follows its inode.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::memory::Memory;
use super::overwrite::Stretch;
use crate::rules::save::Saves;
use crate::rules::{Revision, SessionId};
use crate::store::journal::FileId;
use crate::system::caller::ProcessId;

pub struct Inode {
    /// Tells it from an earlier inode with the same number.
    serial: u64,
    pub ino: u64,
    /// The descriptor of its first handle.
    pub file: Arc<std::fs::File>,
    /// After the locks of all its names, and before any other.
    pub saves: Mutex<Saves>,
    /// Last, like the rest. It changes only while all of them are locked.
    pub names: Mutex<Names>,
    pub last_writer: Mutex<Option<ProcessId>>,
    /// The files whose save goes on after the unmount: whose it is, and what the journal had.
    pub handed_off: Mutex<Vec<(FileId, SessionId, Revision)>>,
    /// Changed only while `saves` is held.
    pub memory: Mutex<Memory>,
    /// The updates in place that may yet turn out to be a save. Changed only while `saves` is held.
    pub stretch: Mutex<Option<Stretch>>,
}

#[derive(Clone, Default)]
pub struct Names {
    /// The file under each of its tracked names. Empty once it has lost the last.
    pub files: SmallVec<[FileId; 1]>,
    /// The file whose name it last lost.
    pub former: Option<FileId>,
}

#[derive(Default)]
pub struct Inodes {
    all: FxHashMap<u64, Arc<Inode>>,
    by_file: FxHashMap<FileId, Arc<Inode>>,
    serials: u64,
}

impl Names {
    pub fn with_former(&self) -> Vec<FileId> {
        self.files.iter().copied().chain(self.former).collect()
    }
}

impl Inode {
    pub fn names(&self) -> Names {
        self.names.lock().clone()
    }
}

impl Inodes {
    pub fn of(&self, file: FileId) -> Option<Arc<Inode>> {
        self.by_file.get(&file).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Inode>> {
        self.all.values().cloned().collect()
    }

    pub fn add(&mut self, ino: u64, file: Arc<std::fs::File>) -> Arc<Inode> {
        self.serials += 1;
        let (saves, names, last_writer, handed_off, memory, stretch) = Default::default();
        let inode =
            Arc::new(Inode { serial: self.serials, ino, file, saves, names, last_writer, handed_off, memory, stretch });
        self.all.insert(inode.serial, Arc::clone(&inode));
        inode
    }

    pub fn remove(&mut self, inode: &Inode) {
        self.all.remove(&inode.serial);
        inode.names().files.iter().for_each(|file| _ = self.by_file.remove(file));
    }

    /// No other inode may have that name.
    pub fn name(&mut self, inode: &Arc<Inode>, file: FileId) {
        if self.by_file.insert(file, Arc::clone(inode)).is_none() {
            inode.names.lock().files.push(file);
        }
    }

    /// Returns the inode that had this name.
    pub fn unname(&mut self, file: FileId) -> Option<Arc<Inode>> {
        let inode = self.by_file.remove(&file)?;
        let mut names = inode.names.lock();
        names.files.retain(|name| *name != file);
        names.former = Some(file);
        drop(names);
        Some(inode)
    }
}
