//! The inodes that are open for writing, and the files that are their names. A handle follows its inode.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::memory::Memory;
use super::overwrite::Stretch;
use crate::engine::ledger::HandedOff;
use crate::rules::save::Saves;
use crate::store::journal::FileId;
use crate::system::caller::ProcessId;

pub struct Inode {
    /// It tells the inode from an earlier one with the same number.
    serial: u64,
    pub ino: u64,
    /// The descriptor of its first handle.
    pub file: Arc<std::fs::File>,
    /// Take this lock after the paths of all its names, and before any other.
    pub state: Mutex<InodeState>,
    /// Take this lock after all the others. The names change only while all their paths are locked.
    pub names: Mutex<Names>,
}

/// All that is known of the saves on one inode.
#[derive(Default)]
pub struct InodeState {
    pub saves: Saves,
    /// The process that made the last edit. It is `None` after a page of a mapping.
    pub last_writer: Option<ProcessId>,
    /// The updates in place that may yet turn out to be a save.
    pub stretch: Option<Stretch>,
    pub handed_off: Vec<HandedOff>,
    /// The copy of `saves` that the next daemon will find.
    pub memory: Memory,
}

#[derive(Clone, Default)]
pub struct Names {
    /// The file under each of its tracked names. It is empty once the inode has lost the last.
    pub files: SmallVec<[FileId; 1]>,
    /// The file whose name it last lost.
    pub former: Option<FileId>,
}

#[derive(Default)]
pub struct Inodes {
    by_serial: FxHashMap<u64, Arc<Inode>>,
    by_file: FxHashMap<FileId, Arc<Inode>>,
    last_serial: u64,
}

impl Names {
    pub fn with_former(&self) -> Vec<FileId> {
        self.files.iter().copied().chain(self.former).collect()
    }

    /// The file that stands for the inode where one is enough.
    pub fn first(&self) -> Option<FileId> {
        self.files.first().copied().or(self.former)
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
        self.by_serial.values().cloned().collect()
    }

    pub fn add(&mut self, ino: u64, file: Arc<std::fs::File>) -> Arc<Inode> {
        self.last_serial += 1;
        let inode =
            Arc::new(Inode { serial: self.last_serial, ino, file, state: Mutex::default(), names: Mutex::default() });
        self.by_serial.insert(inode.serial, Arc::clone(&inode));
        inode
    }

    pub fn remove(&mut self, inode: &Inode) {
        self.by_serial.remove(&inode.serial);
        for file in inode.names().files {
            self.by_file.remove(&file);
        }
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

    pub fn exchange(&mut self, a: FileId, b: FileId) {
        let was_a = self.unname(a);
        let was_b = self.unname(b);
        if let Some(inode) = was_a {
            self.name(&inode, b);
        }
        if let Some(inode) = was_b {
            self.name(&inode, a);
        }
    }
}
