//! The namespaces and mounts that put a view at the checkout's path. They end with their last process.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, mpsc};
use std::thread;

use nix::fcntl::{self, OFlag};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::stat::Mode;
use nix::unistd::{chroot, fchdir, getegid, geteuid};

use super::outside::BuildFolder;
use super::scratch::{COPY, ROOT};
use super::serve;
use super::warming::Warming;
use crate::engine::outside_servers::VIEW_VARIABLE;
use crate::rules::{Context, Error, RepoPath, Result};
pub use crate::store::apart::UPPER;
use crate::system::by_descriptor;
use crate::work::view::{Still, WAY_OUT, own_program};

/// The still files are mounted on this folder of the scratch folder.
pub const LOWER: &str = "still";

/// What the mount table calls the overlay of a view that lasts.
pub const LASTING_SOURCE: &str = "ortak-apart";

pub const REMEDY: &str = "On Ubuntu, install ortak's Debian package, whose AppArmor profile allows them. Elsewhere, set \
    the sysctl user.max_user_namespaces above 0. A container needs --cap-add SYS_ADMIN. Claude Code's sandbox \
    forbids them whatever the machine allows.";

const NONE: Option<&str> = None;
const FLAGS: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);

/// Runs `work` on a new thread, and waits for it. A thread can have mounts and a filter of its own.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|_| Err(Error::new("one of the view's threads panicked")))
    })
}

fn has_right_to_mount() -> bool {
    const CAP_SYS_ADMIN: u32 = 21;
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let bits = status.lines().find_map(|line| line.strip_prefix("CapEff:")).unwrap_or_default();
    u64::from_str_radix(bits.trim(), 16).is_ok_and(|bits| bits >> CAP_SYS_ADMIN & 1 == 1)
}

/// The process keeps its user, and its children get no privilege. It must have one thread.
fn enter_user_namespace() -> Result<()> {
    let user = geteuid();
    let group = getegid();
    unshare(CloneFlags::CLONE_NEWUSER).context("can't make a user namespace")?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    Ok(fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?)
}

/// Gives this thread mounts of its own to change.
pub fn unshare_mounts() -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNS).context("can't make a mount namespace")?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE).context("can't make mounts private")
}

/// Gives a process with one thread mounts of its own to change.
pub fn enter() -> Result<()> {
    if !has_right_to_mount() {
        enter_user_namespace()?;
    }
    unshare_mounts()
}

/// Lets the threads of a process make namespaces for mounts. It must have only one so far.
pub fn gain_right_to_mount() -> Result<()> {
    if has_right_to_mount() {
        return Ok(());
    }
    // Another process tries first, since AppArmor lets one into a user namespace and only then denies it everything.
    if !own_program("view-probe").stdin(Stdio::null()).stderr(Stdio::null()).status()?.success() {
        return Err(Error::new("user namespaces are forbidden here"));
    }
    enter_user_namespace()
}

pub fn bind(from: &Path, to: &Path) -> Result<()> {
    mount(Some(from), to, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)
        .context(format_args!("can't mount on {}", to.display()))
}

/// Where a view's still files come from.
pub enum Lower<'a> {
    /// The host serves them through this FUSE device, with these folders from outside the checkout among them.
    Own(File, &'a Arc<Still>, &'a [BuildFolder]),
    /// The daemon serves them at this path of its mount.
    Window(&'a RepoPath),
}

pub struct Places<'a> {
    pub root: &'a Path,
    pub scratch: &'a Path,
    /// What the command writes goes into this folder, and outlasts the view.
    pub lasting: Option<&'a Path>,
}

/// A mount namespace that has a view at the checkout's path.
pub struct Namespace {
    handle: File,
    /// The folder that is `/` there. Joining the namespace would otherwise undo a `chroot`.
    top: File,
}

impl Namespace {
    pub fn make(lower: Lower, places: &Places) -> Result<Self> {
        match lower {
            Lower::Window(path) => {
                Self::on_lower(places, || bind(&places.root.join(path.as_path()), LOWER.as_ref())).map(|made| made.0)
            }
            Lower::Own(device, still, outside) => {
                let (git_has_come, signal) = mpsc::channel();
                let server = Server::start(device, still, git_has_come)?;
                let (namespace, lower) = Self::on_lower(places, || {
                    server.mount()?;
                    cover_build_folders(outside)
                })?;
                Warming { still: Arc::clone(still), lower, scratch: places.scratch.to_owned() }.start_when(signal);
                Ok(namespace)
            }
        }
    }

    /// `mount_lower` mounts the still files, whose root is returned too.
    fn on_lower(places: &Places, mount_lower: impl FnOnce() -> Result<()> + Send) -> Result<(Self, OwnedFd)> {
        on_own_thread(|| {
            unshare_mounts()?;
            // Relative names need no escaping in a mount's options.
            std::env::set_current_dir(places.scratch)?;
            fs::create_dir_all(LOWER)?;
            mount_lower()?;
            cover_checkout(places)?;
            let lower = fcntl::open(LOWER, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
            Ok((Self::of_this_thread()?, lower))
        })
    }

    pub fn of_this_thread() -> Result<Self> {
        Ok(Self { handle: File::open("/proc/thread-self/ns/mnt")?, top: File::open("/")? })
    }

    /// Puts this thread in the namespace, for good.
    pub fn join(&self) -> Result<()> {
        unshare(CloneFlags::CLONE_FS)?;
        setns(&self.handle, CloneFlags::CLONE_NEWNS).context("can't enter the view")?;
        fchdir(&self.top)?;
        Ok(chroot(".")?)
    }
}

/// The threads that will serve the still files. They have the real checkout at its path, since they start outside.
struct Server {
    options: String,
    mounted: mpsc::Sender<()>,
}

impl Server {
    fn start(device: File, still: &Arc<Still>, git_has_come: mpsc::Sender<()>) -> Result<Self> {
        let descriptor = device.as_raw_fd();
        let options =
            format!("fd={descriptor},rootmode=40000,user_id={},group_id={},allow_other", geteuid(), getegid());
        let (mounted, on_mount) = mpsc::channel();
        let still = Arc::clone(still);
        thread::Builder::new()
            .spawn(move || on_mount.recv().map(|()| serve::run(still, device.into(), git_has_come)))?;
        Ok(Self { options, mounted })
    }

    fn mount(self) -> Result<()> {
        mount(Some(LOWER), LOWER, Some("fuse"), FLAGS | MsFlags::MS_RDONLY, Some(&*self.options))
            .context("can't mount FUSE in a namespace")?;
        self.mounted.send(()).map_err(|_| Error::new("the view's server has ended"))
    }
}

/// Mounts an overlay on `target`, whose upper and work folders are made in `written`.
fn overlay(lower: &str, written: &Path, target: &Path, is_lasting: bool) -> Result<()> {
    for name in [UPPER, "work"] {
        fs::create_dir_all(written.join(name))?;
    }
    fs::set_permissions(written.join(UPPER), fs::metadata(lower)?.permissions())?;
    // The folder is opened in this namespace, and named by its descriptor, which needs no escaping.
    let folder = File::open(written)?;
    let by_name = by_descriptor(&folder);
    let mut layers = format!("lowerdir={lower},upperdir={by_name}/{UPPER},workdir={by_name}/work,userxattr,xino=off");
    if !is_lasting {
        layers += ",volatile";
    }
    let source = if is_lasting { LASTING_SOURCE } else { "ortak-view" };
    mount(Some(source), target, Some("overlay"), FLAGS, Some(&*layers))
        .context(format_args!("can't mount an overlay that writes to {}", written.display()))
}

fn cover_build_folders(folders: &[BuildFolder]) -> Result<()> {
    for (number, folder) in folders.iter().enumerate() {
        let written = PathBuf::from(format!("outside-{number}"));
        overlay(&format!("{LOWER}/{}", folder.graft), &written, &folder.path, false)?;
    }
    Ok(())
}

fn cover_checkout(places: &Places) -> Result<()> {
    let view = Path::new("view");
    fs::create_dir_all(view)?;
    overlay(LOWER, places.lasting.unwrap_or(places.scratch), view, places.lasting.is_some())?;
    if places.lasting.is_none() {
        bind(places.root, &view.join(WAY_OUT))?;
    }
    bind(view, places.root)
}

/// Whether an overlay can be mounted here, with what it writes in this folder. The caller must have the right to mount.
pub fn try_overlay(scratch: &Path) -> Result<()> {
    on_own_thread(|| {
        unshare_mounts()?;
        std::env::set_current_dir(scratch)?;
        fs::create_dir(LOWER)?;
        overlay(LOWER, scratch, LOWER.as_ref(), false)
    })
}

/// If this process works in a view, puts it at the same place in the real checkout, and says so. It must have one thread.
pub fn step_out() -> Result<bool> {
    let Some(scratch) = std::env::var_os(VIEW_VARIABLE).map(PathBuf::from) else { return Ok(false) };
    let Ok(root) = fs::read(scratch.join(ROOT)) else { return Ok(false) };
    let Ok(here) = std::env::current_dir() else { return Ok(false) };
    let root = PathBuf::from(OsString::from_vec(root));
    let way_out = root.join(WAY_OUT);
    let there = if let Ok(in_copy) = here.strip_prefix(scratch.join(COPY)) {
        root.join(in_copy.iter().skip(1).collect::<PathBuf>())
    } else if here.starts_with(&root) && way_out.is_dir() {
        enter().and_then(|()| bind(&way_out, &root)).context("can't reach the checkout from its view")?;
        here
    } else {
        return Ok(false);
    };
    std::env::set_current_dir(&there)
        .context(format_args!("the checkout has no {} outside this view", there.display()))
        .map_err(|error| error.hint("Run it from the checkout's root."))?;
    Ok(true)
}
