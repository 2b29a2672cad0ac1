//! What a caller's sandbox keeps it from writing. The daemon is outside every sandbox, and must not write there for it.
//!
//! A sandbox is a mount namespace in which parts of the checkout are read-only, covered or missing.

use std::path::Path;

use nix::errno::Errno;

use super::{Caller, Callers, process};
use crate::rules::{Error, RepoPath, Result};
use crate::system::mount_table::{self, Entry};

impl Callers {
    /// Until this is called nothing is mounted, and a command does its own writing.
    pub fn set_mount_device(&self, device: u64) {
        let _ = self.mount_device.set(device);
    }

    /// Fails unless the caller could write at all these paths itself.
    pub fn require_access<'a>(&self, caller: &Caller, paths: impl IntoIterator<Item = &'a RepoPath>) -> Result<()> {
        let Some(mounts) = self.mounts_of(caller)? else { return Ok(()) };
        for path in paths {
            if !mounts.can_write(path) {
                return Err(closed(path));
            }
        }
        Ok(())
    }

    /// Fails unless the caller could change the repository itself, which is in `git_dir`.
    pub fn require_git_access(&self, caller: &Caller, git_dir: &Path) -> Result<()> {
        self.require_access(caller, [&".git".into()])?;
        if !git_dir.starts_with(&self.root)
            && let Some(mounts) = self.mounts_of(caller)?
            && mount_table::holding(&mounts.table, git_dir).is_some_and(|mount| mount.is_read_only)
        {
            return Err(closed(git_dir.display()));
        }
        Ok(())
    }

    /// Returns `None` where the caller can be in no sandbox.
    fn mounts_of(&self, caller: &Caller) -> Result<Option<CallersMounts>> {
        let process = caller.process.id;
        // A caller has no pid if it is outside the daemon's pid namespace, and a sandbox is never that.
        if process.pid == 0 {
            return Ok(None);
        }
        let Some(&checkout_device) = self.mount_device.get() else { return Ok(None) };
        match process::read(process.pid, "mountinfo") {
            Some(table) if process.is_alive() => {
                Ok(Some(CallersMounts { table: mount_table::parse(&table), checkout_device }))
            }
            _ => Err(Error::new("the command that asked for this has ended")),
        }
    }
}

/// The mounts as one caller sees them.
struct CallersMounts {
    table: Vec<Entry>,
    /// The checkout's mount has this device, and so has every bind mount of a part of it.
    checkout_device: u64,
}

impl CallersMounts {
    /// Whether one of the checkout's mounts shows the path, is writable, and isn't covered there by another.
    fn can_write(&self, path: &RepoPath) -> bool {
        let whole = Path::new("/").join(path.as_path());
        let mut has_checkout = false;
        for mount in self.table.iter().filter(|mount| mount.device == self.checkout_device) {
            has_checkout = true;
            if let Ok(rest) = whole.strip_prefix(&mount.root)
                && !mount.is_read_only
                && mount_table::holding(&self.table, &mount.place.join(rest)) == Some(mount)
            {
                return true;
            }
        }
        // Whoever has stayed inside since the unmount has none of them in its table, and is in no sandbox.
        !has_checkout
    }
}

fn closed(what: impl std::fmt::Display) -> Error {
    Error::with_errno(Errno::EACCES, format!("{what} can't be written from this sandbox, so nothing was done"))
        .hint("Run this outside the sandbox, or ask the person you work for.")
}
