//! The small process that holds the mount, starts the daemon, and starts another when it dies.
//!
//! It has one thread and never looks at the mount, so each daemon can be a plain fork of it. That daemon is the same
//! program with the same settings until `ortak restart` has another supervisor take over.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{process, thread};

use nix::poll::{self, PollFd, PollFlags, PollTimeout};
use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{self, WaitPidFlag, WaitStatus};
use nix::unistd::{self, ForkResult, Pid};

use super::detach::{REMOUNT, detach_mount};
use super::estate::{Estate, hold};
use super::link::{Door, Link, Message};
use super::record::{Crash, Record};
use super::serve::{Daemon, STOP_SIGNALS, Supervision};
use super::setup::{MountOptions, Setup};
use super::{independence, state, warm};
use crate::rules::{Context, Error, Result, Time, text};
use crate::store::journal::Store;
use crate::system::caller::ProcessId;
use crate::system::git::Checkout;
use crate::system::memo;

/// It gives up at this many crashes in a row, none of them after a life of [`LONG_LIFE`].
const MAX_CRASHES: usize = 5;
const LONG_LIFE: Duration = Duration::from_secs(60);

/// Callers wait no longer than this for a daemon that is taking over.
const LONGEST_START: Duration = Duration::from_secs(60);
/// Nor than this for one that has been told to leave.
const LONGEST_LEAVE: Duration = Duration::from_secs(10);
/// A thread of a dead daemon may be waiting in the kernel for its successor.
const LONGEST_EXIT: Duration = Duration::from_millis(250);

struct Supervisor {
    id: ProcessId,
    setup: Setup,
    /// Absent until the first daemon has mounted.
    estate: Option<Estate>,
    door: Door,
    signals: SignalFd,
    /// Descriptors that no daemon may keep.
    private: Vec<RawFd>,
    crashes: usize,
    crashes_in_a_row: usize,
    /// It has been told to stop, and has passed that on.
    stopping: bool,
}

struct Child {
    pid: Pid,
    link: Link,
    started: Instant,
}

enum Failure {
    Error(Error),
    Death(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// The hidden `ortak daemon` command. It tells on stdout how the first start went.
pub fn supervise(root: &Path, allow_other: bool, takes_over: bool) -> Result<()> {
    independence::leave_starter()?;
    let mut starter = File::from(unistd::dup(io::stdout())?);
    unistd::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    let started = Supervisor::new(root, allow_other, takes_over).and_then(|mut supervisor| {
        supervisor.private.push(starter.as_raw_fd());
        let daemon = if takes_over { supervisor.take_over() } else { supervisor.start_first() }?;
        supervisor.private.clear();
        Ok((supervisor, daemon))
    });
    // The mount stands even if whoever asked for it has gone.
    let _ = starter.write_all(&postcard::to_stdvec(&started.as_ref().map(drop))?);
    drop(starter);
    let (mut supervisor, mut daemon) = started?;
    if !takes_over {
        warm::start(root);
    }
    while let Some(next) = supervisor.outlive(daemon)? {
        daemon = next;
    }
    Ok(())
}

impl Supervisor {
    fn new(root: &Path, allow_other: bool, takes_over: bool) -> Result<Self> {
        let id = ProcessId::of(process::id()).ok_or_else(|| Error::new("this process isn't in /proc"))?;
        // SAFETY: this installs no handler. If the signal were ignored, no child could be waited for.
        unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let checkout = Checkout::discover(root)?;
        let mounted = Store::recorded(&checkout).filter(|_| takes_over);
        let store = mounted.map_or_else(|| Store::open_or_create(&checkout), Ok)?;
        let setup = Setup::gather(checkout, store, MountOptions { foreground: false, allow_other })?;
        let signals = SigSet::from_iter(STOP_SIGNALS.into_iter().chain([Signal::SIGCHLD]));
        signals.thread_block()?;
        let (door, signals) = (Door::open(id)?, SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)?);
        let (private, crashes, crashes_in_a_row, stopping) = Default::default();
        Ok(Self { id, setup, estate: None, door, signals, private, crashes, crashes_in_a_row, stopping })
    }

    fn start_first(&mut self) -> Result<Child> {
        self.start().map_err(|failure| match failure {
            Failure::Error(error) => error,
            Failure::Death(cause) => Error::new(format!("the daemon {cause} while starting"))
                .hint(format!("Its log may say why: {}", self.setup.store.log().display())),
        })
    }

    /// The mount's present supervisor goes on as before, unless it hears that this one's daemon is ready.
    fn take_over(&mut self) -> Result<Child> {
        let old = Record::of(&self.setup.store).supervisor.ok_or_else(|| Error::new("the mount has no supervisor"))?;
        let link = Link::to(old).context("can't reach the mount's supervisor")?;
        link.limit(LONGEST_START)?;
        link.send(&Message::HandOver(memo::FORMAT), &[])?;
        let (estate, folder) = Estate::receive(&link)?;
        let terms = estate.terms;
        (self.estate, self.setup.folder) = (Some(estate), folder);
        self.private.push(link.as_fd().as_raw_fd());
        let daemon = self.start_first()?;
        let _ = link.send(&Message::Ready(terms), &[]);
        Ok(daemon)
    }

    /// Returns once the daemon is ready to serve, or has ended.
    fn start(&mut self) -> Result<Child, Failure> {
        let (link, theirs) = Link::pair()?;
        // SAFETY: this process has one thread.
        let ForkResult::Parent { child } = unsafe { unistd::fork() }.context("can't start the daemon")? else {
            drop(link);
            self.become_daemon(theirs.into())
        };
        drop(theirs);
        if self.estate.is_some() {
            link.limit(LONGEST_START)?;
        }
        let (started, mut deleted) = (Instant::now(), BTreeMap::new());
        loop {
            match link.receive() {
                Ok((Message::Hold(node), descriptors)) => hold(&mut deleted, node, descriptors),
                Ok((Message::Ready(terms), descriptors)) => {
                    self.estate = Some(Estate::renew(self.estate.take(), terms, descriptors, deleted)?);
                    return Ok(Child { pid: child, link, started: Instant::now() });
                }
                Ok((Message::Failed(error), _)) => {
                    bury(child);
                    return Err(error.into());
                }
                _ if self.estate.is_some() && started.elapsed() >= LONGEST_START => {
                    let _ = signal::kill(child, Signal::SIGKILL);
                    return Err(Error::new(format!("it wasn't ready after {} s", LONGEST_START.as_secs())).into());
                }
                _ => return Err(Failure::Death(bury(child))),
            }
        }
    }

    fn become_daemon(&mut self, link: Arc<Link>) -> ! {
        let own = [self.door.as_fd().as_raw_fd(), self.signals.as_raw_fd()];
        own.iter().chain(&self.private).for_each(|descriptor| _ = unistd::close(*descriptor));
        let _ = SigSet::all().thread_unblock();
        let supervision =
            Supervision { supervisor: Some(self.id), link: Arc::clone(&link), estate: self.estate.take() };
        // A panic must not unwind into the supervisor's code.
        let served = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let daemon = Daemon::start(&self.setup, Some(supervision));
            let daemon = daemon.inspect_err(|error| _ = link.send(&Message::Failed(error.clone()), &[]));
            daemon.and_then(Daemon::run).inspect_err(|error| tracing::error!("{error}"))
        }));
        process::exit(i32::from(!matches!(served, Ok(Ok(())))))
    }

    /// Waits for the daemon to end, and returns the one that has taken its place.
    fn outlive(&mut self, daemon: Child) -> Result<Option<Child>> {
        let heir = self.attend(&daemon)?;
        let Some(estate) = &mut self.estate else { return Ok(None) };
        estate.ended = Time::now();
        let (id, cause) = (estate.terms.mount, bury(daemon.pid));
        let Some(mount) = state::find(id)? else { return Ok(None) };
        if self.stopping {
            return detach_mount(id).map(|()| None);
        }
        self.setup.checkout = self.setup.checkout.at_root(&mount.place);
        if let Some(heir) = &heir
            && estate.send(&self.setup.folder, heir).is_ok()
            && matches!(heir.receive(), Ok((Message::Ready(_), _)))
        {
            return Ok(None);
        }
        if daemon.started.elapsed() >= LONG_LIFE {
            self.crashes_in_a_row = 0;
        }
        let cause = heir.is_none().then_some(cause);
        drop((daemon, heir));
        let next = self.replace(cause);
        if next.is_none() {
            // The mount stays, dead, so that nobody writes with no gate. This frees a thread that would keep it alive.
            let _ = fs::write(format!("/sys/fs/fuse/connections/{}/abort", libc::minor(id.device)), "1");
        }
        Ok(next)
    }

    /// Starts daemons until one serves. `crash` is how the last one died, unless it was told to leave.
    fn replace(&mut self, mut crash: Option<String>) -> Option<Child> {
        let reason = loop {
            if let Some(cause) = &crash {
                (self.crashes, self.crashes_in_a_row) = (self.crashes + 1, self.crashes_in_a_row + 1);
                self.record(cause, None);
            }
            if self.crashes_in_a_row >= MAX_CRASHES {
                break format!("it died {MAX_CRASHES} times in a row, each within a minute of starting");
            }
            match self.start() {
                Ok(next) => return Some(next),
                Err(Failure::Death(cause)) => crash = Some(cause),
                Err(Failure::Error(error)) => break format!("it couldn't start again: {error}"),
            }
        };
        self.record(crash.as_deref().unwrap_or("left for a restart that failed"), Some(&reason));
        None
    }

    /// Returns when the daemon has ended, with the heir that it left for, if any.
    fn attend(&mut self, daemon: &Child) -> Result<Option<Link>> {
        let mut heir = None;
        loop {
            let sources = [daemon.link.as_fd(), self.signals.as_fd(), self.door.as_fd()];
            let mut waits = sources.map(|source| PollFd::new(source, PollFlags::POLLIN));
            let limit = heir.as_ref().and(PollTimeout::try_from(LONGEST_LEAVE).ok()).unwrap_or(PollTimeout::NONE);
            if poll::poll(&mut waits, limit) == Ok(0) {
                let _ = signal::kill(daemon.pid, Signal::SIGKILL);
            }
            let [is_told, is_signalled, has_visitor] = waits.map(|wait| wait.any().unwrap_or(true));
            if is_told {
                let Ok((message, descriptors)) = daemon.link.receive() else { return Ok(heir) };
                if let Some(estate) = &mut self.estate {
                    estate.hear(message, descriptors);
                }
            } else if is_signalled && let Some(told) = self.signals.read_signal()? {
                match Signal::try_from(told.ssi_signo.cast_signed())? {
                    Signal::SIGCHLD if told.ssi_pid == daemon.pid.as_raw().unsigned_abs() => {}
                    Signal::SIGCHLD => {
                        _ = wait::waitpid(Pid::from_raw(told.ssi_pid.cast_signed()), Some(WaitPidFlag::WNOHANG))
                    }
                    stop => {
                        self.stopping = true;
                        let _ = signal::kill(daemon.pid, stop);
                    }
                }
            } else if has_visitor && let Some(visitor) = self.admit().filter(|_| heir.is_none()) {
                heir = Some(visitor);
                let _ = daemon.link.send(&Message::Leave, &[]);
            }
        }
    }

    fn admit(&self) -> Option<Link> {
        let visitor = self.door.answer().ok()?;
        visitor.limit(Duration::from_secs(1)).ok()?;
        if matches!(visitor.receive().ok()?.0, Message::HandOver(memo::FORMAT)) {
            return visitor.limit(LONGEST_START + LONGEST_LEAVE).ok().map(|()| visitor);
        }
        let refusal = Error::new(format!("ortak {} can't hand its mount to this release", env!("CARGO_PKG_VERSION")));
        let _ = visitor.send(&Message::Failed(refusal.hint(format!("Mount it afresh: {}", REMOUNT))), &[]);
        None
    }

    fn record(&self, cause: &str, gave_up: Option<&str>) {
        let gave_up = gave_up.map(|reason| text::clip(reason, 700));
        let crash = Crash { time: Time::now(), count: self.crashes.max(1), cause: cause.to_owned(), gave_up };
        Record::update(&self.setup.store, |record| record.crash = Some(crash));
    }
}

/// Says how a daemon ended whose link has closed.
fn bury(daemon: Pid) -> String {
    let start = Instant::now();
    loop {
        match wait::waitpid(daemon, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Signaled(_, signal, _)) => return format!("was killed by {signal}"),
            Ok(WaitStatus::Exited(_, code)) => return format!("exited with status {code}"),
            Ok(_) if start.elapsed() < LONGEST_EXIT => thread::sleep(Duration::from_micros(200)),
            _ => return "ended".to_owned(),
        }
    }
}
