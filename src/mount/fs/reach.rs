//! From a node to its covered file. Every step is one name in an open folder, follows no symlink, and checks
//! that it arrived at the node's inode. If it didn't, `ESTALE` makes the kernel look the path up again.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{self, AtFlags, OFlag};
use nix::sys::stat::{self, FileStat, Mode};

use super::Fs;
use super::attr::NodeId;
use crate::rules::{Error, RepoPath, Result};
use crate::system::by_descriptor;

/// This many descriptors are kept for the open folders, the cache of callers, git's packs and the stores.
const RESERVED_DESCRIPTORS: u64 = 448;

pub fn stat_in(folder: &File, name: &[u8]) -> nix::Result<FileStat> {
    stat::fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW)
}

pub fn open_in(folder: &File, name: &[u8], flags: OFlag) -> nix::Result<File> {
    fcntl::openat(folder, name, flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty()).map(File::from)
}

/// Whether a call fails like this because its name has come to mean something else.
fn means_moved(errno: Errno) -> bool {
    matches!(errno, Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP | Errno::EISDIR | Errno::ESTALE)
}

fn stale_if_moved(errno: Errno) -> Errno {
    if means_moved(errno) { Errno::ESTALE } else { errno }
}

impl Fs {
    pub(super) fn path(&self, node: NodeId) -> Option<RepoPath> {
        self.nodes.lock().path(node)
    }

    pub(super) fn path_in(&self, parent: NodeId, name: &[u8]) -> Result<RepoPath> {
        if self.is_control(parent, name) {
            return Err(Errno::EPERM.into());
        }
        Ok(self.path(parent).ok_or(Errno::ESTALE)?.join(name))
    }

    pub(super) fn folder(&self, node: NodeId) -> Result<Arc<File>> {
        if let Some(folder) = self.nodes.lock().descriptor(node) {
            return Ok(folder);
        }
        let _names = self.names.read_recursive();
        let path = self.path(node).ok_or(Errno::ESTALE)?;
        let folder = self.disk.open_at(&path, OFlag::O_PATH | OFlag::O_DIRECTORY).map_err(stale_if_moved)?;
        self.verify(node, stat::fstat(&folder)?)?;
        let folder = Arc::new(File::from(folder));
        self.nodes.lock().keep_open(node, &folder);
        Ok(folder)
    }

    pub(super) fn stat(&self, node: NodeId) -> Result<FileStat> {
        let _names = self.names.read_recursive();
        match self.descriptor(node)? {
            Some(file) => self.verify(node, stat::fstat(&file)?),
            None => self.by_name(node, |folder, name| self.verify(node, stat_in(folder, name)?)),
        }
    }

    /// A descriptor for the node's attributes, which may be no good for its content.
    pub(super) fn reach(&self, node: NodeId) -> Result<Arc<File>> {
        let _names = self.names.read_recursive();
        match self.descriptor(node)? {
            Some(file) => Ok(file),
            None => Ok(Arc::new(self.open_node(node, OFlag::O_PATH)?)),
        }
    }

    /// Opens the covered file by one of its names, or else through a descriptor that is already open on it.
    pub(super) fn open_node(&self, node: NodeId, flags: OFlag) -> Result<File> {
        // A named pipe may have taken the file's place beneath the mount.
        let flags = flags | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let _names = self.names.read_recursive();
        let error = match self.by_name(node, |folder, name| self.verify_file(node, open_in(folder, name, flags)?)) {
            Ok(file) => return Ok(file),
            Err(error) => error,
        };
        let Some(held) = self.descriptor(node)? else { return Err(error) };
        let file = fcntl::open(by_descriptor(&held).as_str(), flags, Mode::empty())?;
        self.verify_file(node, file.into())
    }

    /// Call this before a descriptor is held for a caller, so that a save under way never lacks the ones to land with.
    pub(super) fn check_descriptors(&self) -> Result<()> {
        // The kernel hands out the lowest free number.
        let next = self.disk.root().try_clone_to_owned()?.as_raw_fd().unsigned_abs();
        if u64::from(next) + RESERVED_DESCRIPTORS.min(self.descriptor_limit / 2) < self.descriptor_limit {
            return Ok(());
        }
        Err(Error::with_errno(
            Errno::EMFILE,
            "too many files are open on the mount; raise `ulimit -Hn` and mount again",
        ))
    }

    /// The descriptor that the node's readers share.
    pub(super) fn readable(&self, node: NodeId) -> Result<Arc<File>> {
        if let Some(file) = self.handles.lock().activity(node).and_then(|activity| activity.readable.clone()) {
            return Ok(file);
        }
        self.check_descriptors()?;
        let file = Arc::new(self.open_node(node, OFlag::O_RDONLY)?);
        self.handles.lock().update(node, |activity| activity.readable = Some(Arc::clone(&file)));
        Ok(file)
    }

    /// A descriptor that is open on the node, which for a folder is opened if need be.
    fn descriptor(&self, node: NodeId) -> Result<Option<Arc<File>>> {
        let nodes = self.nodes.lock();
        let is_folder = nodes.is_folder(node);
        let held = nodes.descriptor(node);
        drop(nodes);
        if held.is_some() {
            Ok(held)
        } else if is_folder {
            self.folder(node).map(Some)
        } else {
            Ok(self.handles.lock().descriptor(node))
        }
    }

    /// Makes the attempt with each of the node's names in turn, until one still leads to it.
    fn by_name<T>(&self, node: NodeId, attempt: impl Fn(&File, &[u8]) -> Result<T>) -> Result<T> {
        for index in 0.. {
            let name = self.nodes.lock().get(node).and_then(|node| node.names.get(index).cloned());
            let Some((parent, name)) = name else { break };
            match self.folder(parent).and_then(|folder| attempt(&folder, &name)) {
                Err(error) if means_moved(error.errno()) => {}
                result => return result,
            }
        }
        Err(Errno::ESTALE.into())
    }

    fn verify_file(&self, node: NodeId, file: File) -> Result<File> {
        self.verify(node, stat::fstat(&file)?)?;
        Ok(file)
    }

    fn verify(&self, node: NodeId, stat: FileStat) -> Result<FileStat> {
        if self.ids.of(&stat) == node { Ok(stat) } else { Err(Errno::ESTALE.into()) }
    }
}
