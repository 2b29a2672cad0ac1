//! `ortak mount`: checks that it can work, starts the daemon, and waits until the mount serves.

use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use nix::unistd::{self, AccessFlags};

use super::detach::{detach_if_dead, take_turn};
use super::serve::{self, Daemon};
use super::setup::{MountOptions, Setup};
use super::state::{MountState, state};
use crate::rules::{Context, Error, Result};
use crate::store::journal::Store;
use crate::system::Disk;
use crate::system::caller::has_own_proc;
use crate::system::config::Config;
use crate::system::git::Checkout;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mounted {
    Now,
    Already,
}

/// This is safe to repeat and to race. Warnings about settings go to stderr.
pub fn mount(checkout: &Checkout, options: MountOptions) -> Result<Mounted> {
    let root = checkout.root.as_path();
    let turn = take_turn(root);
    if let MountState::Serving { .. } = state(root) {
        return Ok(Mounted::Already);
    }
    check_fuse(options.allow_other)?;
    detach_if_dead(root)?;
    checkout.check_supported()?;
    load_settings(root)?;
    let store = Store::open_or_create(checkout)?;
    store.link(&Disk::open(root)?)?;
    if options.foreground {
        let daemon = Daemon::start(&Setup::gather(checkout.clone(), store, options)?, None)?;
        drop(turn);
        daemon.run()?;
    } else {
        let flags: &[&str] = if options.allow_other { &["--allow-other"] } else { &[] };
        if let Err(error) = spawn(root, flags, &store) {
            detach_if_dead(root)?;
            return Err(error);
        }
    }
    Ok(Mounted::Now)
}

/// Fails if the settings don't load, and prints their warnings.
pub(super) fn load_settings(root: &Path) -> Result<()> {
    let (_, warnings) = Config::load(root)?;
    for warning in warnings {
        eprintln!("ortak: warning: {warning}");
    }
    Ok(())
}

pub fn check_fuse(allow_other: bool) -> Result<()> {
    if !has_own_proc() {
        return Err(Error::new(
            "/proc is missing or belongs to another pid namespace, so ortak couldn't tell who is writing",
        )
        .hint("Give this namespace its own, as `unshare --mount-proc` does, or run `ortak mount` outside it."));
    }
    let is_root = unistd::geteuid().is_root();
    if let Err(error) = File::options().read(true).write(true).open("/dev/fuse") {
        let hint = if error.kind() == std::io::ErrorKind::PermissionDenied && !is_root {
            "Let your user open it: sudo chmod 666 /dev/fuse"
        } else {
            "Load FUSE with `sudo modprobe fuse`. Start a container with --device /dev/fuse --cap-add SYS_ADMIN."
        };
        return Err(error).context("can't open /dev/fuse").map_err(|error| error.hint(hint));
    }
    if is_root {
        return Ok(());
    }
    let path = env::var_os("PATH").unwrap_or_default();
    if !env::split_paths(&path).any(|folder| unistd::access(&folder.join("fusermount3"), AccessFlags::X_OK).is_ok()) {
        return Err(Error::new("fusermount3 isn't on the PATH").hint("Install it: sudo apt install fuse3"));
    }
    if allow_other
        && let Ok(settings) = fs::read_to_string("/etc/fuse.conf")
        && !settings.lines().any(|line| line.trim_start().starts_with("user_allow_other"))
    {
        return Err(Error::new("this machine lets only root use --allow-other")
            .hint("Allow it: echo user_allow_other | sudo tee -a /etc/fuse.conf"));
    }
    Ok(())
}

/// Mounts an empty filesystem on a new folder in this one, and takes both away again.
pub fn try_mount(inside: &Path) -> Result<()> {
    let folder = tempfile::tempdir_in(inside).context(format_args!("can't write in {}", inside.display()))?;
    serve::connect(serve::Nothing, folder.path(), false)?;
    Ok(())
}

/// Starts the supervisor, which writes how the daemon's start went to its stdout, and then closes that.
pub(super) fn spawn(root: &Path, flags: &[&str], store: &Store) -> Result<()> {
    let mut command = Command::new(env::current_exe().context("can't find ortak's own program")?);
    command.arg("daemon").arg(root).args(flags);
    command.current_dir("/").env_remove("ORTAK_SESSION").env_remove("PWD").env_remove("OLDPWD");
    if let Some(folder) = env::var_os("ORTAK_STATE_DIR").and_then(|folder| std::path::absolute(folder).ok()) {
        command.env("ORTAK_STATE_DIR", folder);
    }
    // The daemon would wait on itself if `TMPDIR` led into the checkout.
    command.env("SQLITE_TMPDIR", &store.folder);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    // SAFETY: between fork and exec this makes two system calls, which neither allocate nor lock.
    unsafe {
        command.pre_exec(|| {
            // A pipe that the caller's shell left open would otherwise never reach its end.
            libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC);
            unistd::setsid()?;
            Ok(())
        });
    }
    let mut daemon = command.spawn().context("can't start the daemon")?;
    let mut report = Vec::new();
    if let Some(mut stdout) = daemon.stdout.take() {
        stdout.read_to_end(&mut report).context("can't hear from the daemon")?;
    }
    // The supervisor is a fork of this child, which has ended by now.
    daemon.wait()?;
    postcard::from_bytes(&report).unwrap_or_else(|_| {
        Err(Error::new("the daemon ended while starting")
            .hint(format!("Its log may say why: {}", store.log().display())))
    })
}
