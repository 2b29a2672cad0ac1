//! Runs a view that lasts, and lets ortak's own commands reach the checkout from inside it.
//!
//! Such a view holds a whole harness, with the harness's own sandbox, and may outlast the checkout's mount. So its way
//! out differs from a short view's in two ways:
//!
//! - A sandbox lets its commands write below the view's root. The checkout is therefore mounted outside that, where it is
//!   read-only to them. Only the checkout's `.ortak`, with the daemon's control file, is mounted below the root.
//! - Both mounts are made again whenever the checkout is unmounted or mounted.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{OnceLock, mpsc};
use std::thread;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::gettid;

use super::namespace::{self, LASTING_SOURCE, LOWER, Namespace};
use super::{Host, Tell};
use crate::engine::live::Client;

use crate::rules::{Context, Error, Result};
use crate::store::apart::{UPPER, VIEWER};
use crate::system::apparmor;
use crate::system::mount_table::{self, Entry};
use crate::system::syscalls::mounts;
use crate::work::view::{Job, WAY_OUT};

const MOUNT_TABLE: &str = "/proc/self/mountinfo";

/// The folder that this process was in when it left a view that lasts.
static LEFT: OnceLock<PathBuf> = OnceLock::new();

/// The daemon's control file, if this process is in a view that lasts and couldn't leave it.
static CONTROL: OnceLock<PathBuf> = OnceLock::new();

/// The two mounts that lead from a view to its checkout.
struct WayOut {
    root: PathBuf,
    /// The checkout is mounted here, on a folder that no listing shows.
    outside: PathBuf,
    view: Namespace,
}

/// Runs the job with its upper layer in `folder`. The outer error is the view's, and the inner one says that the command
/// didn't start.
pub fn run(job: &Job, folder: &Path, connect: &dyn Fn() -> Result<Client>, tell: Tell) -> Result<Result<ExitStatus>> {
    let host = Host::open(job, Some(folder), connect, tell)?;
    // The host isn't what an unmount should name as still inside.
    std::env::set_current_dir("/")?;
    let root = PathBuf::from(&job.root);
    let outside = host.scratch.path.join(LOWER).join(WAY_OUT);
    let (send_view, view) = mpsc::channel();
    let (send_result, result) = mpsc::channel();
    let checkout = root.clone();
    // This thread starts outside the view, and stays there until the host ends.
    thread::Builder::new().spawn(move || {
        let Ok(view) = view.recv() else { return };
        let way = WayOut { root: checkout, outside, view };
        let followed = way.follow(|| drop(send_result.send(Ok(()))));
        let _ = send_result.send(followed);
    })?;
    let status = host.run_after(move || {
        let ended = || Error::new("one of the view's threads has ended");
        send_view.send(Namespace::of_this_thread()?).map_err(|_| ended())?;
        result.recv().map_err(|_| ended())?.context("can't connect the view to its checkout")?;
        expose_git(&root, folder)?;
        // `ortak drop` reaches the view through this thread, and knows it by the second file.
        fs::write(folder.join(VIEWER), gettid().to_string())?;
        fs::write(root.join(".git").join(VIEWER), folder.as_os_str().as_encoded_bytes())?;
        apparmor::leave_profile().context("can't leave ortak's AppArmor profile")
    })?;
    host.close(status.as_ref().is_ok_and(ExitStatus::success))?;
    Ok(status)
}

/// Copies git's `HEAD` into the upper layer, where it can be read from outside. A reftable's tables go with it, since the
/// next run's lower layer has others.
fn expose_git(root: &Path, folder: &Path) -> Result<()> {
    let git = root.join(".git");
    if folder.join(UPPER).join(".git/HEAD").exists() {
        return Ok(());
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(git.join("reftable")).into_iter().flatten() {
        files.push(entry?.path());
    }
    // The list names the tables, so it must not be there before them.
    files.sort_by_key(|file| file.ends_with("tables.list"));
    files.push(git.join("HEAD"));
    for file in files {
        fs::set_permissions(&file, file.metadata()?.permissions())?;
    }
    Ok(())
}

fn mounts_here() -> Result<Vec<Entry>> {
    Ok(mount_table::parse(&fs::read(MOUNT_TABLE)?))
}

impl WayOut {
    /// Makes the mounts and calls `is_ready`. From then on it makes them again whenever the checkout's have changed.
    fn follow(&self, is_ready: impl FnOnce()) -> Result<()> {
        let table = File::open(MOUNT_TABLE)?;
        let mut attached = self.current()?;
        self.attach()?;
        is_ready();
        loop {
            // The kernel reports a change of the table once to each open file.
            if poll(&mut [PollFd::new(table.as_fd(), PollFlags::POLLPRI)], PollTimeout::NONE).is_err() {
                continue;
            }
            let current = self.current()?;
            // A dead mount can't be attached. It is cleared or replaced before long.
            if current != attached && self.attach().is_ok() {
                attached = current;
            }
        }
    }

    /// Returns the mount that has the checkout now.
    fn current(&self) -> Result<Option<(u64, Vec<u8>)>> {
        Ok(mount_table::holding(&mounts_here()?, &self.root).map(|mount| (mount.id, mount.source.clone())))
    }

    /// The new mounts go on top of any earlier ones, so that a command never finds none.
    fn attach(&self) -> Result<()> {
        namespace::on_own_thread(|| {
            // Only a mount in a namespace of this user's own can be copied.
            namespace::unshare_mounts()?;
            let checkout = mounts::detached_copy(&self.root)?;
            let control = mounts::detached_copy(&self.root.join(".ortak"))?;
            self.view.join()?;
            mounts::attach(checkout, &self.outside)?;
            Ok(mounts::attach(control, &self.root.join(WAY_OUT))?)
        })
    }
}

/// If this process is in a view that lasts, gives it the real checkout at that path, and says so. It must have one thread.
pub fn step_out() -> Result<bool> {
    let Ok(table) = mounts_here() else { return Ok(false) };
    let is_shown = |mount: &&Entry| mount_table::holding(&table, &mount.place) == Some(*mount);
    let mut views =
        table.iter().filter(|mount| mount.source == LASTING_SOURCE.as_bytes() && mount.root == Path::new("/"));
    let mut ways = table.iter().filter(|mount| mount.place.ends_with(Path::new(LOWER).join(WAY_OUT))).filter(is_shown);
    // The overlay is also mounted in the view's own folder, where it has no way out below it.
    let Some(view) =
        views.rfind(|view| is_shown(view) && table.iter().any(|mount| mount.place == view.place.join(WAY_OUT)))
    else {
        return Ok(false);
    };
    let here = std::env::current_dir().unwrap_or_else(|_| view.place.clone());
    LEFT.get_or_init(|| here.clone());
    let outside = ways.next_back().ok_or_else(|| Error::new("it is hidden"));
    if let Err(error) = outside.and_then(|outside| bring_checkout(&view.place, outside)) {
        CONTROL.get_or_init(|| view.place.join(WAY_OUT).join("control"));
        return Err(error.hint("Run it outside the sandbox.")).context("can't reach the checkout from its view");
    }
    // The checkout lacks the folders that have been made in the view.
    for folder in here.ancestors() {
        if std::env::set_current_dir(folder).is_ok() {
            break;
        }
    }
    Ok(true)
}

fn bring_checkout(root: &Path, outside: &Entry) -> Result<()> {
    // A root user with no privileges can't be given a name in a user namespace, and needs none to mount there.
    namespace::enter().or_else(|error| namespace::unshare_mounts().or(Err(error)))?;
    if outside.is_read_only {
        namespace::bind(&root.join(WAY_OUT), &outside.place.join(".ortak"))?;
    }
    namespace::bind(&outside.place, root)
}

/// Returns the folder that the command was run in, if that was in a view that lasts. The checkout may not have it.
pub fn folder_left() -> Option<&'static Path> {
    LEFT.get().map(PathBuf::as_path)
}

/// Returns the way to the daemon that is left where [`step_out`] has failed, as it does in a sandbox that allows no mounts.
pub fn client_from_inside() -> Option<Client> {
    CONTROL.get().cloned().map(Client::Control)
}
