//! The namespaces and mounts that put a view at the checkout's path. They end with their last process.

use std::ffi::OsString;
use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, mpsc};
use std::thread;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

use super::scratch::{COPY, ROOT, VIEW_VARIABLE};
use super::serve;
use crate::rules::{Context, Error, Result};
use crate::work::view::{Still, WAY_OUT, own_program};

pub const UPPER: &str = "upper";

pub const REMEDY: &str = "On Ubuntu, install ortak's Debian package, whose AppArmor profile allows them. Elsewhere, set \
    the sysctl user.max_user_namespaces above 0. A container needs --cap-add SYS_ADMIN.";

const NONE: Option<&str> = None;

/// Asked in another process, since AppArmor lets one into a user namespace and only then denies it everything.
pub fn is_allowed() -> Result<()> {
    let status = own_program("view-probe").stdin(Stdio::null()).stderr(Stdio::null()).status()?;
    if status.success() { Ok(()) } else { Err(Error::new("user namespaces are forbidden here")) }
}

/// Gives a process with one thread mounts of its own to change. It keeps its user, and its children get no privilege.
pub fn enter() -> Result<()> {
    let (user, group) = (geteuid(), getegid());
    if unshare(CloneFlags::CLONE_NEWNS).is_err() {
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS).context("can't make a user namespace")?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE).context("can't make mounts private")
}

fn bind(from: &Path, to: &Path) -> Result<()> {
    mount(Some(from), to, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)
        .context(format_args!("can't mount on {}", to.display()))
}

/// Runs `work` on a thread that has the view at `root`. The other threads keep the checkout there.
pub fn with_view<T: Send>(
    still: &Arc<Still>,
    root: &Path,
    scratch: &Path,
    work: impl FnOnce() -> T + Send,
) -> Result<T> {
    let device = fs::File::options().read(true).write(true).open("/dev/fuse").context("can't open /dev/fuse")?;
    let options =
        format!("fd={},rootmode=40000,user_id={},group_id={},allow_other", device.as_raw_fd(), geteuid(), getegid());
    let ((mounted, on_mount), still) = (mpsc::channel(), Arc::clone(still));
    thread::Builder::new().spawn(move || on_mount.recv().map(|()| serve::run(still, device.into())))?;
    let in_view = move || {
        unshare(CloneFlags::CLONE_NEWNS)?;
        // Relative names need no escaping in the options.
        std::env::set_current_dir(scratch)?;
        ["still", UPPER, "work", "view"].into_iter().try_for_each(fs::create_dir)?;
        fs::set_permissions(UPPER, root.metadata()?.permissions())?;
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        mount(Some("still"), "still", Some("fuse"), flags | MsFlags::MS_RDONLY, Some(&*options))
            .context("can't mount FUSE in a namespace")?;
        mounted.send(()).map_err(|_| Error::new("the view's server has ended"))?;
        let layers = format!("lowerdir=still,upperdir={UPPER},workdir=work,userxattr,volatile");
        mount(Some("ortak-view"), "view", Some("overlay"), flags, Some(&*layers))
            .context(format_args!("can't mount an overlay that writes to {}", scratch.display()))?;
        bind(root, &Path::new("view").join(WAY_OUT))?;
        bind("view".as_ref(), root).map(|()| work())
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, in_view)?;
        thread.join().unwrap_or_else(|_| Err(Error::new("the view's thread panicked")))
    })
}

/// If this process works in a view, puts it at the same place in the real checkout, and says so. It must have one thread.
pub fn step_out() -> Result<bool> {
    let Some(scratch) = std::env::var_os(VIEW_VARIABLE).map(PathBuf::from) else { return Ok(false) };
    let (Ok(root), Ok(here)) = (fs::read(scratch.join(ROOT)), std::env::current_dir()) else { return Ok(false) };
    let root = PathBuf::from(OsString::from_vec(root));
    let inside = match (here.strip_prefix(scratch.join(COPY)), here.strip_prefix(&root)) {
        (Ok(in_copy), _) => in_copy.iter().skip(1).collect(),
        (_, Ok(inside)) if root.join(WAY_OUT).is_dir() => {
            enter()
                .and_then(|()| bind(&root.join(WAY_OUT), &root))
                .context("can't reach the checkout from its view")?;
            inside.to_owned()
        }
        _ => return Ok(false),
    };
    let there = root.join(inside);
    std::env::set_current_dir(&there)
        .context(format_args!("the checkout has no {} outside this view", there.display()))
        .map_err(|error| error.hint("Run it from the checkout's root."))?;
    Ok(true)
}
