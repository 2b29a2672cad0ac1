//! The daemon's life: open the store, mount or take over, serve, and leave or detach.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fuser::{Filesystem, MountOption, Session, SessionACL};
use nix::errno::Errno;
use nix::poll::{self, PollFd, PollFlags, PollTimeout};
use nix::sys::signal::Signal;

use super::held::HeldMount;
use super::link::{Link, Message, MountFacts};
use super::record::Record;
use super::setup::Setup;
use super::stop::{register, stop};
use super::{log, requests, state, watch};
use crate::engine::live::{Live, start_chores};
use crate::mount::fs::{Adapter, Fs, Unanswered};
use crate::rules::{Context, Error, Result, text};
use crate::system::caller::ProcessId;
use crate::system::heap;
use crate::system::memo::{self, Inherited};

/// This many threads take the kernel's requests. More would sleep through a burst, and the kernel would wake one for every request.
pub(super) const THREADS: usize = 4;

pub(super) const STOP_SIGNALS: [Signal; 3] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];

/// A supervisor that has been stopped holds no call up for longer.
const LONGEST_SEND: Duration = Duration::from_secs(1);

/// What a daemon gets from its supervisor.
pub(super) struct Supervision {
    pub supervisor: ProcessId,
    pub link: Arc<Link>,
    /// This is absent for a new mount.
    pub held: Option<HeldMount>,
}

/// What a daemon has taken over from the last one.
struct TakenOver {
    held: HeldMount,
    unanswered: Unanswered,
    /// From this second on, the last daemon may have missed changes beneath the mount.
    watched_until: i64,
}

pub(super) struct Daemon {
    fs: Arc<Fs>,
    live: Arc<Live>,
    mount: state::MountId,
    supervisor: Option<Arc<Link>>,
    signals: UnixStream,
    /// This becomes readable once the kernel has closed the connection.
    ended: UnixStream,
    mount_table: File,
}

impl Daemon {
    /// Mounts, or takes over the mount that the supervisor holds, and starts the threads that serve it.
    pub(super) fn start(setup: &Setup, supervision: Option<Supervision>) -> Result<Self> {
        let root = setup.checkout.root.as_path();
        log::start(&setup.store.log(), setup.options.foreground);
        heap::return_large_blocks();
        let supervisor = supervision.as_ref().map(|supervision| supervision.supervisor);
        let mut link = None;
        let mut memos = None;
        let mut held = None;
        if let Some(supervision) = supervision {
            supervision.link.set_timeout(LONGEST_SEND)?;
            memos = Some(memo::start()?);
            link = Some(supervision.link);
            held = supervision.held;
        }
        let is_new_mount = held.is_none();
        let (live, fs) = if is_new_mount { open_for_new_mount(setup)? } else { open(setup)? };
        if let Some(link) = link.clone() {
            fs.keep_deleted_files_with(Box::new(move |node, file| {
                let _ = link.send(&Message::Hold(node), file.as_slice());
            }));
        }
        let taken_over = match held {
            Some(held) => Some(take_over(held, &fs, &live)?),
            None => None,
        };

        let signals = catch_stop_signals()?;
        let (ended, on_end) = UnixStream::pair()?;
        let mount_table = File::open(state::MOUNT_TABLE).context("can't read the mount table")?;
        let adapter = Adapter::new(Arc::clone(&fs), move || {
            let _ = (&on_end).write_all(b".");
        });
        let (session, facts) = match &taken_over {
            Some(taken_over) => join_mount(adapter, &fs, &taken_over.held)?,
            None => make_mount(adapter, &fs, setup)?,
        };
        register(&fs, &live, facts.mount)?;
        Record::update(&setup.store, |record| {
            if supervisor.is_none() || record.supervisor != supervisor {
                record.crash = None;
            }
            record.supervisor = supervisor;
            record.daemon = ProcessId::of(std::process::id());
            if is_new_mount {
                record.devices.push(facts.mount.device);
            }
        });
        super::wanted::mark(&setup.store);
        let watched_until = taken_over.as_ref().map(|taken_over| taken_over.watched_until);
        let watcher = watch::Watcher::new(Arc::clone(&fs), Arc::clone(&live), watched_until)?;
        if let Some(link) = &link
            && let Some(memos) = memos
        {
            report_ready(link, facts, &session, memos)?;
            if let Some(TakenOver { held, unanswered, .. }) = taken_over {
                fs.answer_for_predecessors(unanswered, &held.channels, facts.kernel)?;
                link.send(&Message::Settled, &[])?;
            }
        }
        // Dropping it would unmount by path, and by then the path may lead to another daemon's mount.
        std::mem::forget(session.spawn().context("can't start serving")?);
        watcher.start()?;
        start_chores(&live, is_new_mount);
        if let Err(error) = crate::work::team::attention::start_notifying(&live) {
            tracing::warn!("notify.command won't be run: {error}");
        }
        tracing::info!("ortak {} serves {}", env!("CARGO_PKG_VERSION"), root.display());
        Ok(Self { fs, live, mount: facts.mount, supervisor: link, signals, ended, mount_table })
    }

    /// Returns once the kernel has closed the connection, which is when nobody uses the detached mount any more.
    pub(super) fn run(mut self) -> Result<()> {
        loop {
            let mut waits = vec![
                PollFd::new(self.mount_table.as_fd(), PollFlags::POLLPRI),
                PollFd::new(self.ended.as_fd(), PollFlags::POLLIN),
                PollFd::new(self.signals.as_fd(), PollFlags::POLLIN),
            ];
            if let Some(link) = &self.supervisor {
                waits.push(PollFd::new(link.as_fd(), PollFlags::POLLIN));
            }
            match poll::poll(&mut waits, PollTimeout::NONE) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(errno) => {
                    stop()?;
                    return Err(errno).context("can't wait for signals");
                }
            }
            let [mounts_changed, has_ended, has_signal, has_message] =
                [0, 1, 2, 3].map(|at| waits.get(at).is_some_and(|wait| wait.any().unwrap_or(true)));
            if has_ended {
                return stop();
            }
            if has_signal {
                let _ = (&self.signals).read(&mut [0; 64]);
            }
            if has_message && let Some(link) = &self.supervisor {
                match link.receive() {
                    Ok((Message::Leave, _)) => self.leave(),
                    Ok(_) => {}
                    Err(_) => self.supervisor = None,
                }
            }
            // After `umount -l` by someone else, the store must be free for the next mount.
            let must_stop = has_signal || (mounts_changed && matches!(state::find(self.mount), Ok(None)));
            if must_stop && let Err(error) = stop() {
                tracing::error!("{error}");
            }
        }
    }

    /// Ends as if killed, but between two calls. Nothing is dropped, since the memos must stay.
    fn leave(&self) -> ! {
        self.fs.stop_taking_calls(THREADS);
        if let Err(error) = self.live.ledger.save_unsaved() {
            tracing::warn!("the latest reads aren't journaled: {error}");
        }
        tracing::info!("handing over");
        signal_hook::low_level::exit(0)
    }
}

/// Reads the last daemon's memos, and finishes what it left half done.
fn take_over(held: HeldMount, fs: &Fs, live: &Live) -> Result<TakenOver> {
    let left = Inherited::read(&held.memos)?;
    let unanswered = fs.resume(&left, &held.deleted, held.ended)?;
    live.scan_known()?;
    Ok(TakenOver { held, unanswered, watched_until: watch::watched_until(&left)? })
}

/// Returns a socket that becomes readable at each signal to stop.
fn catch_stop_signals() -> Result<UnixStream> {
    let (signals, on_signal) = UnixStream::pair()?;
    for signal in STOP_SIGNALS {
        signal_hook::low_level::pipe::register(signal as i32, on_signal.try_clone()?)?;
    }
    Ok(signals)
}

fn make_mount(adapter: Adapter, fs: &Arc<Fs>, setup: &Setup) -> Result<(Session<Adapter>, MountFacts)> {
    let root = &setup.checkout.root;
    let allow_other = setup.options.allow_other;
    let session = connect(adapter, root, allow_other)?;
    let mount = state::topmost(root).ok_or_else(|| Error::new("the new mount isn't in the mount table"))?.id();
    let kernel = fs.connect(&session)?;
    Ok((session, MountFacts { kernel, mount, allow_other }))
}

/// Opens a new channel to a mount that an earlier daemon made.
fn join_mount(adapter: Adapter, fs: &Arc<Fs>, held: &HeldMount) -> Result<(Session<Adapter>, MountFacts)> {
    let facts = held.facts;
    let channel = held.channels.last().ok_or_else(|| Error::new("the supervisor has lost the kernel's connection"))?;
    let session = facts.kernel.adopt(adapter, channel.as_fd(), fuse_config(facts.allow_other));
    let session = session.context("can't take over the kernel's connection")?;
    fs.connect(&session)?;
    Ok((session, facts))
}

/// From here on this daemon's memos count, and no longer the last one's.
fn report_ready(link: &Link, facts: MountFacts, session: &Session<Adapter>, memos: OwnedFd) -> Result<()> {
    link.send(&Message::Ready(facts), &[session.as_fd(), memos.as_fd()])
}

/// Opens the store and the parts that work on it. After an error, the store is free again.
pub(super) fn open(setup: &Setup) -> Result<(Arc<Live>, Arc<Fs>)> {
    let lock = setup.store.lock(Live::STORE_WAIT)?;
    let live = Live::open_covered(&setup.checkout, &setup.covered(), setup.config.clone(), setup.store.clone(), lock)?;
    for agent in live.roster.agents() {
        if let Ok(name) = agent.name.parse() {
            live.callers.register_run_mark(name);
        }
    }
    crate::work::team::arbiter::appoint(&live);
    let asked = Arc::clone(&live);
    match Fs::new(
        Arc::clone(&live),
        Box::new(move |frame, caller, begin| requests::answer(frame, &asked, caller, begin)),
    ) {
        Ok(fs) => Ok((live, fs)),
        Err(error) => {
            let _ = live.close();
            Err(error)
        }
    }
}

/// As [`open_and_scan`], but a damaged journal is set aside, and a new one started.
fn open_for_new_mount(setup: &Setup) -> Result<(Arc<Live>, Arc<Fs>)> {
    match open_and_scan(setup) {
        Err(error) if error.is_damage() => {
            let folder = setup.store.set_aside(&setup.store.lock(Live::STORE_WAIT)?)?;
            tracing::error!("{error}; it has been set aside in {}", folder.display());
            open_and_scan(setup)
        }
        opened => opened,
    }
}

/// As [`open`], and also brings the journal up to date with the files.
fn open_and_scan(setup: &Setup) -> Result<(Arc<Live>, Arc<Fs>)> {
    let (live, fs) = open(setup)?;
    if let Err(error) = scan(&live, &fs) {
        let _ = live.close();
        return Err(error);
    }
    Ok((live, fs))
}

fn scan(live: &Live, fs: &Fs) -> Result<()> {
    live.journal.read()?.check_if_quick()?;
    // The watches come first, so that no change slips in after the scan has passed it.
    fs.watch_tracked_folders();
    live.scan()
}

/// The filesystem of a trial mount, which serves nobody.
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
