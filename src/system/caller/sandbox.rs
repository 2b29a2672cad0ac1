//! What a caller's sandbox keeps it from writing. The daemon is outside every sandbox, and must not write there for it.
//!
//! A sandbox is a mount namespace in which parts of the checkout are read-only, covered or missing.

use std::os::unix::fs::MetadataExt;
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

    /// Returns the paths that the caller's sandbox covers with something else, and so keeps it from reading. Those in
    /// the repository, which is in `git_dir`, are given as below `.git`. It fails unless the caller has all the rest.
    pub fn covered_for(&self, caller: &Caller, git_dir: &Path) -> Result<Vec<RepoPath>> {
        let Some(mounts) = self.mounts_of(caller)? else { return Ok(Vec::new()) };
        let table = &mounts.table;
        let shown = mount_table::holding(table, &self.root).filter(|mount| mount.device == mounts.checkout_device);
        let mut has_all = shown.is_some_and(|mount| mount.place == self.root && mount.root == Path::new("/"));
        let mut covered = mounts.covers_below(&self.root, &RepoPath::root());
        if !git_dir.starts_with(&self.root) {
            let theirs = Path::new(&format!("/proc/{}/root", caller.process.id.pid)).join(relative(git_dir));
            has_all &= identity(&theirs).is_some() && identity(&theirs) == identity(git_dir);
            covered.extend(mounts.covers_below(git_dir, &".git".into()));
        }
        if !has_all {
            return Err(Error::with_errno(Errno::EACCES, "this sandbox doesn't have the whole checkout"));
        }
        Ok(covered)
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
    /// Returns each place below `top` at which a mount shows something other than what lies beneath it, with `name`
    /// for `top`. A folder that is bound on itself, as to make it read-only, hides nothing.
    fn covers_below(&self, top: &Path, name: &RepoPath) -> Vec<RepoPath> {
        let mut covered = Vec::new();
        let Some(base) = mount_table::holding(&self.table, top) else { return covered };
        for mount in &self.table {
            if let Ok(rest) = mount.place.strip_prefix(top)
                && let Ok(from_base) = mount.place.strip_prefix(&base.place)
                && !rest.as_os_str().is_empty()
                && (mount.device != base.device || mount.root != base.root.join(from_base))
            {
                covered.push(name.join(rest.as_os_str().as_encoded_bytes()));
            }
        }
        covered
    }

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

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|found| (found.dev(), found.ino()))
}

fn closed(what: impl std::fmt::Display) -> Error {
    Error::with_errno(Errno::EACCES, format!("{what} can't be written from this sandbox, so nothing was done"))
        .hint("Run this outside the sandbox, or ask the person you work for.")
}
