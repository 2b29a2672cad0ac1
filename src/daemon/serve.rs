//! The daemon's life: open the workspace, mount, serve, detach, and exit when the last caller has left.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use fuser::{MountOption, Session, SessionACL};
use nix::errno::Errno;
use nix::poll::{self, PollFd, PollFlags, PollTimeout};
use nix::sys::resource::{self, Resource};
use nix::unistd;
use parking_lot::Mutex;

use super::mount::MountOptions;
use super::{detach, log, requests, state, watch};
use crate::base::{Context, Error, Result, text};
use crate::config::Config;
use crate::fs::{Adapter, Fs};
use crate::git::Checkout;
use crate::journal::Store;
use crate::workspace::Live;

/// Enough that a few writers waiting for the workspace leave some for readers.
const THREADS: usize = 4;

/// A process serves one mount. The request to stop finds it here.
static SERVING: OnceLock<Serving> = OnceLock::new();

struct Serving {
    fs: Arc<Fs>,
    live: Arc<Live>,
    /// How closing the workspace went. Taken before every other lock, and held while stopping.
    stopped: Mutex<Option<Result<()>>>,
}

pub(super) struct Daemon {
    signals: UnixStream,
    /// Readable once the kernel has closed the connection.
    ended: UnixStream,
    mount_table: File,
}

/// The hidden `ortak daemon` command. It tells `ortak mount` on stdout how the start went.
pub fn serve(root: &Path, allow_other: bool) -> Result<()> {
    let options = MountOptions { foreground: false, allow_other };
    let daemon = Checkout::discover(root).and_then(|checkout| Daemon::start(&checkout, options));
    let report = postcard::to_stdvec(&daemon.as_ref().map(drop))?;
    // The mount stands even if whoever asked for it has gone.
    let _ = io::stdout().write_all(&report).and_then(|()| io::stdout().flush());
    unistd::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    daemon.and_then(Daemon::run).inspect_err(|error| tracing::error!("{error}"))
}

/// Detaches the mount and closes the workspace, once.
pub(super) fn stop() -> Result<()> {
    let serving = SERVING.get().ok_or_else(|| Error::new("this process serves no mount"))?;
    let mut stopped = serving.stopped.lock();
    if stopped.is_none() {
        // First, so that a failure leaves the mount as it was, gate and all.
        detach::detach_own()?;
    }
    let close = || {
        let closed = serving.live.close();
        serving.fs.stop_caching();
        tracing::info!("unmounted");
        closed
    };
    stopped.get_or_insert_with(close).clone()
}

impl Daemon {
    pub(super) fn start(checkout: &Checkout, options: MountOptions) -> Result<Self> {
        let root = checkout.root.as_path();
        let store = Store::open_or_create(checkout)?;
        log::start(&store.log(), options.foreground);
        // Every file that any caller writes is open here too.
        if let Ok((_, most)) = resource::getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = resource::setrlimit(Resource::RLIMIT_NOFILE, most, most);
        }
        let live = Live::open(checkout, Config::load(root)?.0, store)?;
        crate::team::arbiter::appoint(&live)?;
        let asked = Arc::clone(&live);
        let fs = Fs::new(Arc::clone(&live), Box::new(move |frame, caller| requests::answer(frame, &asked, caller)))?;
        fs.watch_tracked_folders();
        live.scan_at_mount()?;

        let serving = Serving { fs: Arc::clone(&fs), live: Arc::clone(&live), stopped: Mutex::new(None) };
        SERVING.set(serving).map_err(|_| Error::new("this process already serves a mount"))?;
        let ((signals, on_signal), (ended, on_end)) = (UnixStream::pair()?, UnixStream::pair()?);
        for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
            signal_hook::low_level::pipe::register(signal, on_signal.try_clone()?)?;
        }
        let mount_table = File::open(state::MOUNT_TABLE).context("can't read the mount table")?;
        let adapter = Adapter::new(Arc::clone(&fs), move || drop((&on_end).write_all(b".")));
        let session = Session::new(adapter, root, &fuse_config(options.allow_other)).map_err(|error| {
            Error::new(format!("can't mount {}: {}", root.display(), text::line(error.to_string().trim()))).hint(
                "The folder must be yours to write. A container needs --cap-add SYS_ADMIN, \
                 and AppArmor may allow FUSE only under your home, /mnt, /media and /tmp.",
            )
        })?;
        fs.connect(session.notifier());
        let session = session.spawn().context("can't start serving")?;
        watch::start(fs, Arc::clone(&live))?;
        // Dropping it would unmount by path, and by then the path may lead to another daemon's mount.
        std::mem::forget(session);
        live.start_background();
        tracing::info!("ortak {} serves {}", env!("CARGO_PKG_VERSION"), root.display());
        Ok(Self { signals, ended, mount_table })
    }

    pub(super) fn run(self) -> Result<()> {
        loop {
            let mut waits = [
                PollFd::new(self.ended.as_fd(), PollFlags::POLLIN),
                PollFd::new(self.signals.as_fd(), PollFlags::POLLIN),
                PollFd::new(self.mount_table.as_fd(), PollFlags::POLLPRI),
            ];
            match poll::poll(&mut waits, PollTimeout::NONE) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(errno) => return stop().and(Err(errno).context("can't wait for signals")),
            }
            let [ended, signalled, mounts_changed] = waits.map(|wait| wait.any().unwrap_or(true));
            if ended {
                return stop();
            }
            if signalled {
                let _ = (&self.signals).read(&mut [0; 64]);
            }
            // After `umount -l` by someone else, the store must be free for the next mount.
            if (signalled || (mounts_changed && is_unmounted()))
                && let Err(error) = stop()
            {
                tracing::error!("{error}");
            }
        }
    }
}

fn is_unmounted() -> bool {
    let pid = Some(std::process::id());
    // A line can be missed while the table changes under the reader.
    (0..3).all(|_| state::mounts().is_ok_and(|mounts| mounts.iter().all(|mount| mount.daemon != pid)))
}

fn fuse_config(allow_other: bool) -> fuser::Config {
    let mut config = fuser::Config::default();
    config.mount_options = vec![
        MountOption::FSName(state::source(std::process::id())),
        // fuser passes `Subtype` only to fusermount3, and root mounts without that.
        MountOption::CUSTOM("subtype=ortak".into()),
        MountOption::DefaultPermissions,
    ];
    config.acl = if allow_other { SessionACL::All } else { SessionACL::Owner };
    config.n_threads = Some(THREADS);
    config
}
