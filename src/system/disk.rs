//! The covered folder, reached through a descriptor that was opened before the mount.
//!
//! No call here follows a symlink or leaves the folder, whatever is renamed meanwhile.

use std::fs::{File, Permissions};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::dir::{Dir, Type};
use nix::errno::Errno;
use nix::fcntl::{self, AtFlags, OFlag, OpenHow, ResolveFlag};
use nix::sys::stat::{self, FileStat, Mode};
use serde::{Deserialize, Serialize};

use crate::rules::{Context, RepoPath, Result};

/// A path to exactly what a descriptor is open on, for the calls that don't take `O_PATH` descriptors.
pub fn by_descriptor(file: impl AsFd) -> String {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}

/// This leaves room under `PATH_MAX`. A longer path is opened in several steps.
const LONGEST_STEP: usize = 3500;

#[derive(Debug)]
pub struct Disk {
    root: OwnedFd,
}

/// One entry of a folder.
pub struct Listed {
    pub path: RepoPath,
    pub is_folder: bool,
}

/// What tells, without reading a file, that it hasn't changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub ino: u64,
    pub size: u64,
    pub mode: u32,
    /// When the content last changed, in seconds and nanoseconds.
    pub modified: (i64, i64),
    /// When the inode last changed, which no program can set.
    pub changed: (i64, i64),
}

impl Fingerprint {
    /// Stands for a path at which there is no file.
    pub const ABSENT: Self = Self { ino: 0, size: 0, mode: 0, modified: (0, 0), changed: (0, 0) };

    /// Stands for a file whose content isn't known. No file has it, so the path is read again.
    pub const UNREAD: Self = Self { mode: libc::S_IFREG, ..Self::ABSENT };

    pub fn is_folder(&self) -> bool {
        self.mode & libc::S_IFMT == libc::S_IFDIR
    }

    pub fn is_symlink(&self) -> bool {
        self.mode & libc::S_IFMT == libc::S_IFLNK
    }

    /// Whether it is a regular file or a symlink, which are what git can hold.
    pub fn is_file(&self) -> bool {
        self.mode & libc::S_IFMT == libc::S_IFREG || self.is_symlink()
    }
}

impl From<&FileStat> for Fingerprint {
    fn from(stat: &FileStat) -> Self {
        Self {
            ino: stat.st_ino,
            size: stat.st_size.unsigned_abs(),
            mode: stat.st_mode,
            modified: (stat.st_mtime, stat.st_mtime_nsec),
            changed: (stat.st_ctime, stat.st_ctime_nsec),
        }
    }
}

/// Opens a path that must stay inside `folder` and pass through no symlink. An empty one means the folder itself.
fn open_beneath(folder: &OwnedFd, path: &[u8], flags: OFlag) -> nix::Result<OwnedFd> {
    let how = OpenHow::new()
        .flags(flags | OFlag::O_CLOEXEC | OFlag::O_NOFOLLOW)
        .resolve(ResolveFlag::RESOLVE_BENEATH | ResolveFlag::RESOLVE_NO_SYMLINKS);
    let path = if path.is_empty() { b"." } else { path };
    fcntl::openat2(folder, path, how)
}

impl Disk {
    pub fn open(folder: &Path) -> Result<Self> {
        let root = fcntl::open(folder, OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())
            .context(format_args!("can't open {}", folder.display()))?;
        Ok(Self { root })
    }

    pub fn root(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }

    /// Opens an existing path. With `O_PATH`, a symlink opens as itself.
    pub fn open_at(&self, path: &RepoPath, flags: OFlag) -> nix::Result<OwnedFd> {
        let mut reached = None;
        let mut rest = path.as_bytes();
        while rest.len() > LONGEST_STEP {
            let cut = memchr::memrchr(b'/', &rest[..LONGEST_STEP]).ok_or(Errno::ENAMETOOLONG)?;
            let start = reached.as_ref().unwrap_or(&self.root);
            reached = Some(open_beneath(start, &rest[..cut], OFlag::O_PATH | OFlag::O_DIRECTORY)?);
            rest = &rest[cut + 1..];
        }
        open_beneath(reached.as_ref().unwrap_or(&self.root), rest, flags)
    }

    /// Opens a folder, and makes it and those above it where they are missing.
    pub fn make_folder(&self, path: &RepoPath) -> Result<OwnedFd> {
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let mut folder = self.open_at(&RepoPath::root(), flags)?;
        for name in path.parts() {
            folder = match fcntl::openat(&folder, name, flags, Mode::empty()) {
                Ok(inner) => inner,
                Err(_) => {
                    stat::mkdirat(&folder, name, Mode::from_bits_truncate(0o777))?;
                    fcntl::openat(&folder, name, flags, Mode::empty())?
                }
            };
        }
        Ok(folder)
    }

    /// Returns `None` where nothing is there, also if that is because a folder above is now a file or a symlink.
    pub fn stat(&self, path: &RepoPath) -> Result<Option<FileStat>> {
        // A name in the root has no symlink on the way to it, so one call is enough.
        let is_in_root = !path.is_root() && path.parts().nth(1).is_none();
        let found = if is_in_root {
            stat::fstatat(&self.root, path.as_bytes(), AtFlags::AT_SYMLINK_NOFOLLOW)
        } else {
            self.open_at(path, OFlag::O_PATH).and_then(stat::fstat)
        };
        match found {
            Ok(stat) => Ok(Some(stat)),
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    pub fn fingerprint(&self, path: &RepoPath) -> Result<Fingerprint> {
        Ok(self.stat(path)?.as_ref().map_or(Fingerprint::ABSENT, Fingerprint::from))
    }

    /// Opens a file for reading. This never blocks, even if the path has just become a named pipe.
    pub fn reader(&self, path: &RepoPath) -> Result<File> {
        let file = self.open_at(path, OFlag::O_RDONLY | OFlag::O_NONBLOCK)?;
        // ortak's own reads must not undo an access time that a program has set. Only the file's owner may ask that.
        let _ = nix::fcntl::fcntl(&file, nix::fcntl::FcntlArg::F_SETFL(OFlag::O_NONBLOCK | OFlag::O_NOATIME));
        Ok(file.into())
    }

    /// Opens a file of ours whose `mode` forbids reading, by allowing it for that moment.
    pub fn reader_despite_mode(&self, path: &RepoPath, mode: u32) -> Result<File> {
        let pinned = self.open_at(path, OFlag::O_PATH)?;
        let name = by_descriptor(&pinned);
        std::fs::set_permissions(&name, Permissions::from_mode(mode | libc::S_IRUSR))?;
        let file = self.reader(path);
        std::fs::set_permissions(&name, Permissions::from_mode(mode))?;
        file
    }

    pub fn read_link(&self, path: &RepoPath) -> Result<Vec<u8>> {
        Ok(fcntl::readlinkat(self.open_at(path, OFlag::O_PATH)?, "")?.into_vec())
    }

    pub fn list(&self, folder: &RepoPath) -> Result<Vec<Listed>> {
        let mut entries = Vec::new();
        for entry in Dir::from_fd(self.open_at(folder, OFlag::O_DIRECTORY)?)?.iter() {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            if name != b"." && name != b".." {
                let path = folder.join(name);
                let is_folder = match entry.file_type() {
                    Some(kind) => kind == Type::Directory,
                    None => self.fingerprint(&path)?.is_folder(),
                };
                entries.push(Listed { path, is_folder });
            }
        }
        Ok(entries)
    }

    /// Lists everything but folders under `folder`, entering only the folders that `enter` accepts.
    /// A folder that can't be listed counts as empty, as it does for git.
    pub fn walk(&self, folder: &RepoPath, mut enter: impl FnMut(&RepoPath) -> bool) -> Vec<RepoPath> {
        let mut files = Vec::new();
        let mut folders = vec![folder.clone()];
        while let Some(folder) = folders.pop() {
            for Listed { path, is_folder } in self.list(&folder).unwrap_or_default() {
                if !is_folder {
                    files.push(path);
                } else if enter(&path) {
                    folders.push(path);
                }
            }
        }
        files
    }
}
