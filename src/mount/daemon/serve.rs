//! The daemon's life: open the store, mount or take over, serve, and leave or detach.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fuser::{Filesystem, MountOption, Session, SessionACL};
use nix::errno::Errno;
use nix::poll::{self, PollFd, PollFlags, PollTimeout};
use nix::sys::signal::Signal;

use super::estate::Estate;
use super::link::{Link, Message, Terms};
use super::record::Record;
use super::setup::Setup;
use super::stop::{register, stop};
use super::{log, requests, state, watch};
use crate::engine::live::{Live, start_chores};
use crate::mount::fs::{Adapter, Fs};
use crate::rules::{Context, Error, Result, text};
use crate::system::caller::ProcessId;
use crate::system::heap;
use crate::system::memo::{self, Inherited};

/// More would sleep through a burst, and the kernel would wake one for every request.
pub(super) const THREADS: usize = 4;

pub(super) const STOP_SIGNALS: [Signal; 3] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];

/// A supervisor that has been stopped holds no call up for longer.
const LONGEST_SEND: Duration = Duration::from_secs(1);

pub(super) struct Supervision {
    pub supervisor: Option<ProcessId>,
    pub link: Arc<Link>,
    /// Absent for a new mount.
    pub estate: Option<Estate>,
}

pub(super) struct Daemon {
    fs: Arc<Fs>,
    live: Arc<Live>,
    mount: state::MountId,
    supervisor: Option<Arc<Link>>,
    signals: UnixStream,
    /// Readable once the kernel has closed the connection.
    ended: UnixStream,
    mount_table: File,
}

impl Daemon {
    pub(super) fn start(setup: &Setup, supervision: Option<Supervision>) -> Result<Self> {
        let (root, store) = (setup.checkout.root.as_path(), &setup.store);
        log::start(&store.log(), setup.options.foreground);
        heap::return_large_blocks();
        let (supervisor, link, estate) =
            supervision.map_or((None, None, None), |it| (it.supervisor, Some(it.link), it.estate));
        let memos = link.as_ref().map(|link| link.limit(LONGEST_SEND).and_then(|()| memo::start())).transpose()?;
        let left = estate.as_ref().map(|estate| Inherited::read(&estate.memos)).transpose()?;
        let (live, fs) = if estate.is_some() { open(setup)? } else { open_for_new_mount(setup)? };
        if let Some(link) = link.clone() {
            fs.keep_deleted_files_in(Box::new(move |node, file| {
                drop(link.send(&Message::Hold(node), file.as_slice()))
            }));
        }
        let resume = |(estate, left): (&Estate, _)| {
            let unanswered = fs.resume(left, &estate.deleted, estate.ended)?;
            live.scan_known().map(|()| unanswered)
        };
        let unanswered = estate.as_ref().zip(left.as_ref()).map(resume).transpose()?;
        let watched_until = left.as_ref().map(watch::watched_until).transpose()?;

        let ((signals, on_signal), (ended, on_end)) = (UnixStream::pair()?, UnixStream::pair()?);
        for signal in STOP_SIGNALS {
            signal_hook::low_level::pipe::register(signal as i32, on_signal.try_clone()?)?;
        }
        let mount_table = File::open(state::MOUNT_TABLE).context("can't read the mount table")?;
        let adapter = Adapter::new(Arc::clone(&fs), move || drop((&on_end).write_all(b".")));
        let (session, terms) = match estate.as_ref().and_then(|estate| estate.lines.last().zip(Some(estate.terms))) {
            Some((line, terms)) => {
                let session = terms.kernel.adopt(adapter, line.as_fd(), fuse_config(terms.allow_other));
                let session = session.context("can't take over the kernel's connection")?;
                fs.connect(&session).map(|_| (session, terms))?
            }
            None => {
                let (allow_other, session) =
                    (setup.options.allow_other, connect(adapter, root, setup.options.allow_other)?);
                let mount =
                    state::topmost(root).ok_or_else(|| Error::new("the new mount isn't in the mount table"))?.id();
                fs.connect(&session).map(|kernel| (session, Terms { kernel, mount, allow_other }))?
            }
        };
        register(&fs, &live, terms.mount)?;
        Record::update(store, |record| {
            record.crash.take_if(|_| supervisor.is_none() || record.supervisor != supervisor);
            (record.supervisor, record.daemon) = (supervisor, ProcessId::of(std::process::id()));
            record.devices.extend(estate.is_none().then_some(terms.mount.device));
        });
        let watcher = watch::Watcher::new(Arc::clone(&fs), Arc::clone(&live), watched_until)?;
        if let Some((link, memos)) = link.as_ref().zip(memos) {
            link.send(&Message::Ready(terms), &[session.as_fd(), memos.as_fd()])?;
        }
        let is_new_mount = estate.is_none();
        if let Some(((link, estate), unanswered)) = link.as_ref().zip(estate).zip(unanswered) {
            fs.answer_for_predecessors(unanswered, &estate.lines, terms.kernel)?;
            link.send(&Message::Settled, &[])?;
        }
        // Dropping it would unmount by path, and by then the path may lead to another daemon's mount.
        std::mem::forget(session.spawn().context("can't start serving")?);
        watcher.start()?;
        start_chores(&live, is_new_mount);
        tracing::info!("ortak {} serves {}", env!("CARGO_PKG_VERSION"), root.display());
        Ok(Self { fs, live, mount: terms.mount, supervisor: link, signals, ended, mount_table })
    }

    pub(super) fn run(mut self) -> Result<()> {
        loop {
            let sources = [self.ended.as_fd(), self.signals.as_fd()].into_iter();
            let sources = sources.chain(self.supervisor.as_deref().map(AsFd::as_fd));
            let mut waits = vec![PollFd::new(self.mount_table.as_fd(), PollFlags::POLLPRI)];
            waits.extend(sources.map(|source| PollFd::new(source, PollFlags::POLLIN)));
            match poll::poll(&mut waits, PollTimeout::NONE) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(errno) => return stop().and(Err(errno).context("can't wait for signals")),
            }
            let [mounts_changed, ended, signalled, is_told] =
                [0, 1, 2, 3].map(|at| waits.get(at).is_some_and(|wait| wait.any().unwrap_or(true)));
            if ended {
                return stop();
            }
            if signalled {
                let _ = (&self.signals).read(&mut [0; 64]);
            }
            match self.supervisor.as_ref().filter(|_| is_told).map(|link| link.receive()) {
                Some(Ok((Message::Leave, _))) => self.leave(),
                Some(Err(_)) => self.supervisor = None,
                _ => {}
            }
            // After `umount -l` by someone else, the store must be free for the next mount.
            let is_unmounted = || state::find(self.mount).is_ok_and(|mount| mount.is_none());
            if (signalled || (mounts_changed && is_unmounted()))
                && let Err(error) = stop()
            {
                tracing::error!("{error}");
            }
        }
    }

    /// Ends as if killed, but between two calls. Nothing is dropped, since the memos must stay.
    fn leave(&self) -> ! {
        self.fs.fall_silent(THREADS);
        if let Err(error) = self.live.ledger.save_unsaved() {
            tracing::warn!("the latest reads aren't journaled: {error}");
        }
        tracing::info!("handing over");
        signal_hook::low_level::exit(0)
    }
}

/// After an error, the store is free again.
fn open(setup: &Setup) -> Result<(Arc<Live>, Arc<Fs>)> {
    let (store, config) = (setup.store.clone(), setup.config.clone());
    let lock = store.lock(Live::STORE_WAIT)?;
    let live = Live::open_covered(&setup.checkout, &setup.covered(), config, store, lock)?;
    for name in live.roster.agents().iter().filter_map(|agent| agent.name.parse().ok()) {
        live.callers.register_run_mark(name);
    }
    crate::work::team::arbiter::appoint(&live);
    let asked = Arc::clone(&live);
    let answer = move |frame: &_, caller: &_, begin: &mut dyn FnMut()| requests::answer(frame, &asked, caller, begin);
    let fs = Fs::new(Arc::clone(&live), Box::new(answer)).inspect_err(|_| drop(live.close()))?;
    Ok((live, fs))
}

/// Also brings the store up to date, and sets a damaged one aside.
fn open_for_new_mount(setup: &Setup) -> Result<(Arc<Live>, Arc<Fs>)> {
    let attempt = || {
        let (live, fs) = open(setup)?;
        let checked = live.journal.read().and_then(|journal| journal.check_if_quick());
        let scanned = checked.inspect(|()| fs.watch_tracked_folders()).and_then(|()| live.scan());
        scanned.inspect_err(|_| drop(live.close())).map(|()| (live, fs))
    };
    match attempt() {
        Err(error) if error.is_damage() => {
            let folder = setup.store.set_aside(&setup.store.lock(Live::STORE_WAIT)?)?;
            tracing::error!("{error}; it has been set aside in {}", folder.display());
            attempt()
        }
        opened => opened,
    }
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
