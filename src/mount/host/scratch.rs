//! A view's folder, and the janitor that clears it and the view's processes away, however the host ends.

use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::rules::{Context, Result};
use crate::store::journal::Store;
use crate::system::caller::ProcessId;
use crate::system::git::Checkout;
use crate::work::view::own_program;

/// Names the folder, in every process of a view.
pub const VIEW_VARIABLE: &str = "ORTAK_VIEW";

/// In the folder: a file with the checkout's path, and where a copy goes.
pub const ROOT: &str = "root";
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

impl Scratch {
    /// Beside the journal, since a build's output may be too large for a `/tmp` in memory.
    pub fn new(checkout: &Checkout) -> Result<Self> {
        let make = |parent: &Path| {
            tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(parent.canonicalize()?)
        };
        let in_store = Store::recorded(checkout).and_then(|store| make(&store.folder).ok());
        let folder =
            in_store.map_or_else(|| make(&std::env::temp_dir()), Ok).context("can't make a folder for the view")?;
        fs::write(folder.path().join(ROOT), checkout.root.as_os_str().as_bytes())
            .context("can't write in the view's folder")?;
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
        // This closes its input first.
        let _ = self.janitor.wait();
    }
}

fn end_processes(folder: &Path) {
    for _ in 0..KILL_ROUNDS {
        let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
        let processes = pids.filter_map(|entry| ProcessId::of(entry.file_name().to_str()?.parse().ok()?));
        let own =
            processes.filter(|it| it.variable(VIEW_VARIABLE).is_some_and(|it| it == folder.as_os_str().as_bytes()));
        if own.filter(|it| kill(Pid::from_raw(it.pid.cast_signed()), Signal::SIGKILL).is_ok()).count() == 0 {
            return;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The janitor. Its input closes when the host ends. It also clears what a power cut has left of earlier views.
pub fn clean_up_after_host(folder: &Path) -> Result<()> {
    let is_a_views = |folder: &Path| {
        folder.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes()))
            && folder.join(ROOT).is_file()
    };
    let lock = File::open(folder)?;
    lock.lock()?;
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    end_processes(folder);
    let siblings =
        folder.parent().map(fs::read_dir).into_iter().flatten().flatten().flatten().map(|entry| entry.path());
    let is_left = |other: &PathBuf| {
        let age = other.metadata().and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
        age > Some(SETTLED) && File::open(other).is_ok_and(|it| it.try_lock().is_ok())
    };
    let due: Vec<_> = siblings.filter(|other| is_a_views(other) && (other == folder || is_left(other))).collect();
    due.iter().try_for_each(|folder| Ok(remove(folder)?))
}

/// An overlay's work folder has no permissions, and nor may what a command made.
fn remove(folder: &Path) -> std::io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() { remove(&entry.path()) } else { fs::remove_file(entry.path()) }?;
    }
    fs::remove_dir(folder)
}
