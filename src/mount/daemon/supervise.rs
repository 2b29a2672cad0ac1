//! The small process that holds the mount, starts the daemon, and starts another when it dies.
//!
//! It has one thread and never looks at the mount, so each daemon can be a plain fork of it. That daemon is the same
//! program with the same settings until `ortak restart` has another supervisor take over.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::panic::{self, AssertUnwindSafe};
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
use super::held::{HeldMount, hold};
use super::link::{HandOverSocket, Link, Message};
use super::record::{Crash, Record};
use super::serve::{Daemon, STOP_SIGNALS, Supervision};
use super::setup::{MountOptions, Setup};
use super::{independence, state, warm};
use crate::rules::{Context, Error, Result, Time, text};
use crate::store::journal::Store;
use crate::system::caller::ProcessId;
use crate::system::git::Checkout;
use crate::system::memo;

/// The supervisor gives up at this many crashes in a row, none of them after a life of [`LONG_LIFE`].
const MAX_CRASHES: usize = 5;
const LONG_LIFE: Duration = Duration::from_secs(60);

/// Callers wait no longer than this for a daemon that is taking over.
const LONGEST_START: Duration = Duration::from_secs(60);
/// A daemon that has been told to leave is killed after this long.
const LONGEST_LEAVE: Duration = Duration::from_secs(10);
/// A dead daemon is waited for only this long, since one of its threads may be stuck in the kernel until the next serves.
const LONGEST_EXIT: Duration = Duration::from_millis(250);

struct Supervisor {
    id: ProcessId,
    setup: Setup,
    /// This is absent until the first daemon has mounted.
    held: Option<HeldMount>,
    socket: HandOverSocket,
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

/// Why a daemon didn't start.
enum Failure {
    Error(Error),
    /// The text says how it died.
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
    let started = start_supervising(root, allow_other, takes_over, starter.as_raw_fd());
    let report: Result<(), &Error> = started.as_ref().map(|_| ());
    // The mount stands even if whoever asked for it has gone.
    let _ = starter.write_all(&postcard::to_stdvec(&report)?);
    drop(starter);
    let (mut supervisor, mut daemon) = started?;
    if !takes_over {
        warm::start(root);
    }
    while let Some(next) = supervisor.replace_when_ended(daemon)? {
        daemon = next;
    }
    Ok(())
}

/// `starter` is the pipe to whoever waits for the first start. The daemon must not keep that open.
fn start_supervising(root: &Path, allow_other: bool, takes_over: bool, starter: RawFd) -> Result<(Supervisor, Child)> {
    let mut supervisor = Supervisor::new(root, allow_other, takes_over)?;
    supervisor.private.push(starter);
    let daemon = if takes_over { supervisor.take_over()? } else { supervisor.start_first()? };
    supervisor.private.clear();
    Ok((supervisor, daemon))
}

impl Supervisor {
    fn new(root: &Path, allow_other: bool, takes_over: bool) -> Result<Self> {
        let id = ProcessId::of(process::id()).ok_or_else(|| Error::new("this process isn't in /proc"))?;
        // SAFETY: this installs no handler. If the signal were ignored, no child could be waited for.
        unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let checkout = Checkout::discover(root)?;
        let store = if takes_over && let Some(mounted) = Store::recorded(&checkout) {
            mounted
        } else {
            Store::open_or_create(&checkout)?
        };
        let setup = Setup::gather(checkout, store, MountOptions { foreground: false, allow_other })?;
        let signals = SigSet::from_iter(STOP_SIGNALS.into_iter().chain([Signal::SIGCHLD]));
        signals.thread_block()?;
        Ok(Self {
            id,
            setup,
            held: None,
            socket: HandOverSocket::open(id)?,
            signals: SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)?,
            private: Vec::new(),
            crashes: 0,
            crashes_in_a_row: 0,
            stopping: false,
        })
    }

    fn start_first(&mut self) -> Result<Child> {
        self.start().map_err(|failure| match failure {
            Failure::Error(error) => error,
            Failure::Death(cause) => Error::new(format!("the daemon {cause} while starting"))
                .hint(format!("Its log may say why: {}", self.setup.store.log().display())),
        })
    }

    /// Gets the mount from its present supervisor. That one goes on as before, unless it hears that this one's daemon is ready.
    fn take_over(&mut self) -> Result<Child> {
        let old = Record::of(&self.setup.store).supervisor.ok_or_else(|| Error::new("the mount has no supervisor"))?;
        let link = Link::connect(old).context("can't reach the mount's supervisor").map_err(advise_remount)?;
        link.set_timeout(LONGEST_START)?;
        link.send(&Message::HandOver(memo::FORMAT), &[])?;
        let (held, folder) = HeldMount::receive(&link)?;
        let facts = held.facts;
        self.held = Some(held);
        self.setup.folder = folder;
        self.private.push(link.as_fd().as_raw_fd());
        let daemon = self.start_first()?;
        let _ = link.send(&Message::Ready(facts), &[]);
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
        if self.held.is_some() {
            link.set_timeout(LONGEST_START)?;
        }
        let started = Instant::now();
        let mut deleted = BTreeMap::new();
        loop {
            match link.receive() {
                Ok((Message::Hold(node), descriptors)) => hold(&mut deleted, node, descriptors),
                Ok((Message::Ready(facts), descriptors)) => {
                    self.held = Some(HeldMount::renew(self.held.take(), facts, descriptors, deleted)?);
                    return Ok(Child { pid: child, link, started: Instant::now() });
                }
                Ok((Message::Failed(error), _)) => {
                    reap(child);
                    return Err(error.into());
                }
                _ if self.held.is_some() && started.elapsed() >= LONGEST_START => {
                    let _ = signal::kill(child, Signal::SIGKILL);
                    return Err(Error::new(format!("it wasn't ready after {} s", LONGEST_START.as_secs())).into());
                }
                _ => return Err(Failure::Death(reap(child))),
            }
        }
    }

    /// Runs in the child of the fork.
    fn become_daemon(&mut self, link: Arc<Link>) -> ! {
        let own = [self.socket.as_fd().as_raw_fd(), self.signals.as_raw_fd()];
        for &descriptor in own.iter().chain(&self.private) {
            let _ = unistd::close(descriptor);
        }
        let _ = SigSet::all().thread_unblock();
        let supervision = Supervision { supervisor: self.id, link: Arc::clone(&link), held: self.held.take() };
        // A panic must not unwind into the supervisor's code.
        let served = panic::catch_unwind(AssertUnwindSafe(|| match Daemon::start(&self.setup, Some(supervision)) {
            Ok(daemon) => daemon.run(),
            Err(error) => {
                let _ = link.send(&Message::Failed(error.clone()), &[]);
                Err(error)
            }
        }));
        match served {
            Ok(Ok(())) => process::exit(0),
            Ok(Err(error)) => tracing::error!("{error}"),
            // The panic's hook has logged it.
            Err(_) => {}
        }
        process::exit(1)
    }

    /// Waits for the daemon to end, and returns the one that has taken its place. Returns `None` when this supervisor
    /// has no more to do, because the mount has gone, has been handed over, or has been given up.
    fn replace_when_ended(&mut self, daemon: Child) -> Result<Option<Child>> {
        let successor = self.wait_for_end(&daemon)?;
        let Some(held) = &mut self.held else {
            debug_assert!(false, "a daemon has served, so its mount must be held");
            return Ok(None);
        };
        held.ended = Time::now();
        let id = held.facts.mount;
        let cause = reap(daemon.pid);
        let Some(mount) = state::find(id)? else { return Ok(None) };
        if self.stopping {
            detach_mount(id)?;
            return Ok(None);
        }
        self.setup.checkout = self.setup.checkout.at_root(&mount.place);
        if let Some(successor) = &successor
            && held.send(&self.setup.folder, successor).is_ok()
            && matches!(successor.receive(), Ok((Message::Ready(_), _)))
        {
            return Ok(None);
        }
        if daemon.started.elapsed() >= LONG_LIFE {
            self.crashes_in_a_row = 0;
        }
        let crash = if successor.is_some() { None } else { Some(cause) };
        // The next daemon must not inherit either link.
        drop(daemon);
        drop(successor);
        let next = self.replace(crash);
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
                self.crashes += 1;
                self.crashes_in_a_row += 1;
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

    /// Returns when the daemon has ended, with the link to the new supervisor that it left for, if there is one.
    fn wait_for_end(&mut self, daemon: &Child) -> Result<Option<Link>> {
        let mut successor = None;
        loop {
            let sources = [daemon.link.as_fd(), self.signals.as_fd(), self.socket.as_fd()];
            let mut waits = sources.map(|source| PollFd::new(source, PollFlags::POLLIN));
            let limit = match successor {
                Some(_) => PollTimeout::try_from(LONGEST_LEAVE).unwrap_or(PollTimeout::NONE),
                None => PollTimeout::NONE,
            };
            if poll::poll(&mut waits, limit) == Ok(0) {
                let _ = signal::kill(daemon.pid, Signal::SIGKILL);
            }
            let [has_message, has_signal, has_visitor] = waits.map(|wait| wait.any().unwrap_or(true));
            if has_message {
                // The link closes when the daemon ends.
                let Ok((message, descriptors)) = daemon.link.receive() else { return Ok(successor) };
                if let Some(held) = &mut self.held {
                    held.hear(message, descriptors);
                }
            } else if has_signal {
                self.take_signal(daemon)?;
            } else if has_visitor {
                // A second visitor is accepted too, and then dropped, so that it doesn't wait.
                let visitor = self.accept_successor();
                if visitor.is_some() && successor.is_none() {
                    successor = visitor;
                    let _ = daemon.link.send(&Message::Leave, &[]);
                }
            }
        }
    }

    /// Passes a signal to stop on to the daemon, or reaps another child that has ended.
    fn take_signal(&mut self, daemon: &Child) -> Result<()> {
        let Some(info) = self.signals.read_signal()? else { return Ok(()) };
        let signal = Signal::try_from(info.ssi_signo.cast_signed())?;
        let sender = Pid::from_raw(info.ssi_pid.cast_signed());
        if signal != Signal::SIGCHLD {
            self.stopping = true;
            let _ = signal::kill(daemon.pid, signal);
        } else if sender != daemon.pid {
            let _ = wait::waitpid(sender, Some(WaitPidFlag::WNOHANG));
        }
        Ok(())
    }

    /// Accepts a new supervisor that has connected, unless it reads another format of memos.
    fn accept_successor(&self) -> Option<Link> {
        let visitor = self.socket.accept().ok()?;
        visitor.set_timeout(Duration::from_secs(1)).ok()?;
        let (message, _) = visitor.receive().ok()?;
        if matches!(message, Message::HandOver(memo::FORMAT)) {
            visitor.set_timeout(LONGEST_START + LONGEST_LEAVE).ok()?;
            return Some(visitor);
        }
        let refusal = Error::new(format!("ortak {} can't hand its mount to this release", env!("CARGO_PKG_VERSION")));
        let _ = visitor.send(&Message::Failed(advise_remount(refusal)), &[]);
        None
    }

    fn record(&self, cause: &str, gave_up: Option<&str>) {
        let gave_up = gave_up.map(|reason| text::clip(reason, 700));
        let crash = Crash { time: Time::now(), count: self.crashes.max(1), cause: cause.to_owned(), gave_up };
        Record::update(&self.setup.store, |record| record.crash = Some(crash));
    }
}

fn advise_remount(error: Error) -> Error {
    error.hint(format!("Mount it afresh: {REMOUNT}"))
}

/// Collects a daemon whose link has closed, and says how it ended.
fn reap(daemon: Pid) -> String {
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
