//! The daemon's life: open the store, mount, serve, detach, and exit when the last caller has left.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use fuser::{Filesystem, MountOption, Session, SessionACL};
use nix::errno::Errno;
use nix::poll::{self, PollFd, PollFlags, PollTimeout};
use nix::sys::resource::{self, Resource};
use nix::sys::signal::Signal;

use super::record::Record;
use super::stop::{register, stop};
use super::{log, requests, state, watch};
use crate::base::{Context, Error, Result, heap, text};
use crate::caller::ProcessId;
use crate::config::Config;
use crate::fs::{Adapter, Fs};
use crate::git::Checkout;
use crate::journal::Store;
use crate::live::{Live, start_chores};

/// More would sleep through a burst, and the kernel would wake one for every request.
const THREADS: usize = 4;

pub(super) const STOP_SIGNALS: [Signal; 3] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];

#[derive(Debug, Clone, Copy, Default)]
pub struct MountOptions {
    /// Serve from this process, and return only when the mount has ended.
    pub foreground: bool,
    pub allow_other: bool,
}

pub(super) struct Daemon {
    signals: UnixStream,
    /// Readable once the kernel has closed the connection.
    ended: UnixStream,
    mount_table: File,
}

impl Daemon {
    pub(super) fn start(checkout: &Checkout, options: MountOptions, supervisor: Option<ProcessId>) -> Result<Self> {
        let root = checkout.root.as_path();
        let store = Store::open_or_create(checkout)?;
        log::start(&store.log(), options.foreground);
        heap::return_large_blocks();
        // Every file that any caller writes is open here too.
        if let Ok((_, most)) = resource::getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = resource::setrlimit(Resource::RLIMIT_NOFILE, most, most);
        }
        let (live, fs) = match open(checkout, &store) {
            Err(error) if error.is_damage() => {
                let folder = store.set_aside(&store.lock(Live::STORE_WAIT)?)?;
                tracing::error!("{error}; it has been set aside in {}", folder.display());
                open(checkout, &store)
            }
            opened => opened,
        }?;

        register(&fs, &live)?;
        let ((signals, on_signal), (ended, on_end)) = (UnixStream::pair()?, UnixStream::pair()?);
        for signal in STOP_SIGNALS {
            signal_hook::low_level::pipe::register(signal as i32, on_signal.try_clone()?)?;
        }
        let mount_table = File::open(state::MOUNT_TABLE).context("can't read the mount table")?;
        let adapter = Adapter::new(Arc::clone(&fs), move || drop((&on_end).write_all(b".")));
        let session = connect(adapter, root, options.allow_other)?;
        let device = state::mount_of(std::process::id()).ok().flatten().map(|mount| mount.device);
        Record::update(&store, |record| {
            record.crash.take_if(|_| supervisor.is_none() || record.supervisor != supervisor);
            record.supervisor = supervisor;
            record.devices.extend(device);
        });
        fs.connect(&session)?;
        let session = session.spawn().context("can't start serving")?;
        watch::start(fs, Arc::clone(&live))?;
        // Dropping it would unmount by path, and by then the path may lead to another daemon's mount.
        std::mem::forget(session);
        start_chores(&live);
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

/// Opens the store and brings it up to date. After an error, the store is free again.
fn open(checkout: &Checkout, store: &Store) -> Result<(Arc<Live>, Arc<Fs>)> {
    let live = Live::open(checkout, Config::load(&checkout.root)?.0, store.clone())?;
    let prepare = || {
        live.journal.read()?.check_if_quick()?;
        crate::team::arbiter::appoint(&live);
        let asked = Arc::clone(&live);
        let fs = Fs::new(Arc::clone(&live), Box::new(move |frame, caller| requests::answer(frame, &asked, caller)))?;
        fs.watch_tracked_folders();
        live.scan()?;
        Ok((Arc::clone(&live), fs))
    };
    prepare().inspect_err(|_| drop(live.close()))
}

fn is_unmounted() -> bool {
    state::mount_of(std::process::id()).is_ok_and(|mount| mount.is_none())
}

/// For a mount that serves nobody.
pub(super) struct Nothing;

impl Filesystem for Nothing {}

pub(super) fn connect<F: Filesystem>(filesystem: F, root: &Path, allow_other: bool) -> Result<Session<F>> {
    Session::new(filesystem, root, &fuse_config(allow_other)).map_err(|error| {
        Error::new(format!("can't mount {}: {}", root.display(), text::line(error.to_string().trim()))).hint(
            "The folder must be yours to write. A container needs --cap-add SYS_ADMIN, \
             and AppArmor may allow FUSE only under your home, /mnt, /media and /tmp.",
        )
    })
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
