//! How a command changes files: by renames that go through the gate, on the mount where there is one,
//! so that each is atomic and watchers fire.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bstr::BString;
use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat;
use nix::unistd::{self, UnlinkatFlags};
use serde::{Deserialize, Serialize};

use super::client::Client;
use crate::base::{Context, Disk, Error, RepoPath, Result};
use crate::weave::Mode;
use crate::write::{self, by_name};

#[derive(Debug, Serialize, Deserialize)]
pub enum Rewrite {
    Write { path: RepoPath, mode: Mode, bytes: BString },
    Move { from: RepoPath, to: RepoPath },
    Delete(RepoPath),
}

/// A scratch folder inside the checkout, where nothing is tracked. It goes when dropped.
pub struct Staging<'a> {
    client: &'a Client,
    disk: Disk,
    folder: tempfile::TempDir,
    pub path: RepoPath,
}

impl Rewrite {
    pub fn path(&self) -> &RepoPath {
        match self {
            Self::Write { path, .. } | Self::Move { to: path, .. } | Self::Delete(path) => path,
        }
    }
}

impl<'a> Staging<'a> {
    pub fn new(client: &'a Client, root: &Path) -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("staging-")
            .tempdir_in(root.join(".ortak"))
            .context("can't make a folder in .ortak")?;
        let path = RepoPath::from(".ortak").join(folder.path().file_name().unwrap_or_default().as_bytes());
        Ok(Self { client, disk: Disk::open(root)?, folder, path })
    }

    pub fn absolute(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn apply(&self, rewrite: &Rewrite) -> Result<()> {
        let done = match rewrite {
            Rewrite::Write { path, mode, bytes } => {
                self.stage(path, *mode, bytes).and_then(|staged| self.rename(&staged, path))
            }
            Rewrite::Move { from, to } => self.rename(from, to),
            Rewrite::Delete(path) => self.delete(path),
        };
        done.context(format_args!("can't change {}", rewrite.path())).map_err(|error| match error.errno() {
            Errno::ESTALE | Errno::ETXTBSY | Errno::EBUSY | Errno::EROFS => {
                Error::with_errno(error.errno(), format!("the gate refused the change to {}", rewrite.path()))
                    .hint("Follow its report, then run this again.")
            }
            _ => error,
        })
    }

    /// Keeps the permissions of the file that it will replace, but for being executable.
    fn stage(&self, path: &RepoPath, mode: Mode, bytes: &[u8]) -> Result<RepoPath> {
        let staged = self.absolute("new");
        if mode == Mode::Symlink {
            std::os::unix::fs::symlink(OsStr::from_bytes(bytes), &staged)?;
        } else {
            std::fs::write(&staged, bytes)?;
            let old = Some(self.disk.fingerprint(path)?).filter(|old| old.is_file() && !old.is_symlink());
            let bits = old.map_or(staged.metadata()?.permissions().mode(), |old| old.mode) & 0o777;
            let bits = match mode {
                _ if Mode::from_bits(bits) == mode => bits,
                Mode::Executable => bits | 0o100 | ((bits & 0o044) >> 2),
                _ => bits & !0o111,
            };
            std::fs::set_permissions(&staged, Permissions::from_mode(bits))?;
        }
        Ok(self.path.join(b"new"))
    }

    fn rename(&self, from: &RepoPath, to: &RepoPath) -> Result<()> {
        let (source, target) = (self.folder(&from.parent())?, self.disk.make_folder(&to.parent())?);
        let act = || Ok(fcntl::renameat(&source, from.name(), &target, to.name())?);
        match self.client {
            Client::Control(_) => act(),
            Client::Local(live) => {
                by_name(&live.writes, std::process::id(), |call| write::rename(call, (from, to), 0, act, &|| ()))
            }
        }?;
        if from.below(&self.path).is_none() {
            self.prune(from);
        }
        Ok(())
    }

    fn delete(&self, path: &RepoPath) -> Result<()> {
        let folder = self.folder(&path.parent())?;
        let act = || Ok(unistd::unlinkat(&folder, path.name(), UnlinkatFlags::NoRemoveDir)?);
        match self.client {
            Client::Control(_) => act(),
            Client::Local(live) => by_name(&live.writes, std::process::id(), |call| write::unlink(call, path, act)),
        }?;
        self.prune(path);
        Ok(())
    }

    /// Removes the folders that a file has left empty, as git does, but not the one that this command runs in.
    fn prune(&self, path: &RepoPath) {
        let here = stat::stat(".").map(|here| here.st_ino).ok();
        let mut folder = path.parent();
        while !folder.is_root()
            && self.disk.fingerprint(&folder).is_ok_and(|found| Some(found.ino) != here)
            && self
                .folder(&folder.parent())
                .is_ok_and(|parent| unistd::unlinkat(parent, folder.name(), UnlinkatFlags::RemoveDir).is_ok())
        {
            folder = folder.parent();
        }
    }

    fn folder(&self, path: &RepoPath) -> Result<OwnedFd> {
        Ok(self.disk.open_at(path, OFlag::O_PATH | OFlag::O_DIRECTORY)?)
    }
}
