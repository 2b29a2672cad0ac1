//! One of git's own folders, held open so that the mount can't come between.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{self, AtFlags, OFlag, OpenHow, ResolveFlag};
use nix::sys::stat::{Mode, fstatat};

use crate::rules::{Context, Result};
use crate::system::{Fingerprint, by_descriptor};

pub struct Folder(OwnedFd);

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let folder = fcntl::open(path, OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty());
        folder.map(Self).context(format_args!("can't open {}", path.display()))
    }

    /// Opens a folder by a path that someone else has written down, such as the one in a submodule's `.git` file.
    pub fn open_from(start: BorrowedFd, relative: &[u8]) -> Result<Self> {
        // A symlink or another mount could lead onto ours.
        let how = OpenHow::new()
            .flags(OFlag::O_DIRECTORY | OFlag::O_CLOEXEC)
            .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS | ResolveFlag::RESOLVE_NO_XDEV);
        Ok(Self(fcntl::openat2(start, relative, how)?))
    }

    pub fn inner(&self, name: &[u8]) -> Result<Self> {
        Self::open_from(self.0.as_fd(), name)
    }

    /// A path for libgit2. Only calls that don't canonicalize it stay off the mount.
    pub fn path(&self) -> String {
        by_descriptor(&self.0)
    }

    /// Returns `None` where there is no such file. A symlink counts as none, since it could lead onto the mount.
    pub fn read(&self, name: &[u8]) -> Result<Option<Vec<u8>>> {
        let flags = OFlag::O_CLOEXEC | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
        let file = match fcntl::openat(&self.0, name, flags, Mode::empty()) {
            Ok(file) => File::from(file),
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => return Ok(None),
            Err(errno) => return Err(errno.into()),
        };
        let mut bytes = Vec::with_capacity(256);
        // `take` keeps `read_to_end` from asking for the size, which would double the calls for a ref.
        match file.take(u64::MAX).read_to_end(&mut bytes) {
            Ok(_) => Ok(Some(bytes)),
            Err(error) if error.kind() == std::io::ErrorKind::IsADirectory => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The paths of all that lies below one of its folders, apart from folders.
    pub fn files_under(&self, top: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut files = Vec::new();
        let mut due = vec![top.to_vec()];
        while let Some(path) = due.pop() {
            let Ok(folder) = self.inner(&path) else {
                files.push(path);
                continue;
            };
            for entry in Dir::from_fd(folder.0)?.iter() {
                let entry = entry?;
                let name = entry.file_name().to_bytes();
                if name != b"." && name != b".." {
                    due.push([&path[..], b"/", name].concat());
                }
            }
        }
        Ok(files)
    }

    pub fn fingerprint(&self, name: &str) -> Fingerprint {
        fstatat(&self.0, name, AtFlags::AT_SYMLINK_NOFOLLOW).as_ref().map_or(Fingerprint::ABSENT, Fingerprint::from)
    }
}
