//! A view's folder, and the janitor that clears up after the view however its host ends.

use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::outside;
use crate::engine::outside_servers::VIEW_VARIABLE;
use crate::rules::{Context, Result};
pub use crate::store::apart::remove_whole as remove;
use crate::store::journal::Store;
use crate::system::caller::{ProcessId, processes_where};
use crate::work::view::own_program;

/// This file in the folder has the checkout's path.
pub const ROOT: &str = "root";
/// A view that is a copy goes in this folder.
pub const COPY: &str = "copy";

const PREFIX: &str = "ortak-view-";

/// A new folder has been locked long before this.
const SETTLED: Duration = Duration::from_secs(60);

/// What a process starts as it dies is found in the next round.
const KILL_ROUNDS: usize = 100;

pub struct Scratch {
    pub path: PathBuf,
    janitor: Child,
}

fn new_folder_in(parent: &Path) -> std::io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix(PREFIX)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent.canonicalize()?)
}

impl Scratch {
    /// It is beside the journal where it can be, since a build's output may be too large for a `/tmp` in memory.
    pub fn new(root: &Path, store: Option<Store>) -> Result<Self> {
        let folder = match store.map(|store| new_folder_in(&store.folder)) {
            Some(Ok(folder)) => folder,
            _ => new_folder_in(&std::env::temp_dir()).context("can't make a folder for the view")?,
        };
        fs::write(folder.path().join(ROOT), root.as_os_str().as_bytes()).context("can't write in the view's folder")?;
        let mut janitor = own_program("view-janitor");
        janitor.arg(folder.path()).current_dir("/").process_group(0).env_remove(VIEW_VARIABLE);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { path: folder.keep(), janitor })
    }

    /// What the command has left running would lose its files in a moment.
    pub fn end_processes(&self) {
        end_processes(&self.path);
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // This closes the janitor's input first, which sets it to work.
        let _ = self.janitor.wait();
    }
}

fn end_processes(folder: &Path) {
    for _ in 0..KILL_ROUNDS {
        let own = processes_where(|pid| {
            ProcessId { pid, started: 0 }.variable(VIEW_VARIABLE).is_some_and(|it| it == folder.as_os_str().as_bytes())
        });
        let mut has_killed = false;
        for (pid, _) in own {
            has_killed |= kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL).is_ok();
        }
        if !has_killed {
            return;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The janitor's life. It waits until the host has let go of its input, and then also clears what a reboot has left.
pub fn clean_up_after_host(folder: &Path) -> Result<()> {
    let lock = File::open(folder)?;
    lock.lock()?;
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    end_processes(folder);
    let Some(parent) = folder.parent() else { return Ok(()) };
    for entry in fs::read_dir(parent)? {
        let other = entry?.path();
        if is_a_views(&other) && (other == folder || is_left_behind(&other)) {
            outside::date_back(&other);
            remove(&other)?;
        }
    }
    Ok(())
}

fn is_a_views(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes())) && folder.join(ROOT).is_file()
}

fn is_left_behind(folder: &Path) -> bool {
    let age = folder.metadata().and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
    age > Some(SETTLED) && File::open(folder).is_ok_and(|folder| folder.try_lock().is_ok())
}
