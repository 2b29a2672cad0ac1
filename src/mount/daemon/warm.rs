//! Lists the tracked folders through a new mount, so that the kernel has their entries before the first `git status`.
//! It is a process of its own, at the lowest priority: a daemon that called on its own mount could never be replaced.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use super::state;
use crate::rules::{RepoPath, Result};
use crate::system::config::Config;
use crate::system::git::{Checkout, Tracked};
use crate::system::{Disk, syscalls};

/// The kernel keeps about 1 KB for each entry.
const MAX_ENTRIES: usize = 200_000;

/// A mount that is only there for a moment needs none of it.
const DELAY: Duration = Duration::from_millis(500);

pub(super) fn start(root: &Path) {
    let mut command = Command::new("/proc/self/exe");
    let _ = command.arg0("ortak").args(["daemon", "--warm"]).arg(root).stdin(Stdio::null()).spawn();
}

pub fn warm(root: &Path) -> Result<()> {
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)?;
    let _ = syscalls::take_lowest_priority();
    std::thread::sleep(DELAY);
    if state::topmost(root).is_none() {
        return Ok(());
    }
    let disk = Arc::new(Disk::open(root)?);
    let tracked = Tracked::new(&Checkout::discover(root)?.covered(), Arc::clone(&disk), &Config::load(root)?.0)?;
    let mut folders = vec![RepoPath::root()];
    let mut entries = 0;
    while entries < MAX_ENTRIES
        && let Some(folder) = folders.pop()
    {
        let listed = disk.list(&folder).unwrap_or_default();
        // A listing makes the kernel doubt the folder's own times.
        let _ = disk.stat(&folder);
        entries += listed.len();
        for entry in listed {
            if entry.is_folder && tracked.folder(&entry.path) {
                folders.push(entry.path);
            }
        }
    }
    Ok(())
}
