//! The small process that starts the daemon, and starts it again when it dies.
//!
//! It has one thread and holds nothing open, so each daemon can be a plain fork of it. That daemon is the
//! same program even if ortak has been upgraded meanwhile.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{process, thread};

use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use nix::sys::wait::{self, WaitPidFlag, WaitStatus};
use nix::unistd::{self, ForkResult, Pid};

use super::detach::{detach_of, take_turn};
use super::record::{Crash, Record};
use super::serve::MountOptions;
use super::serve::{Daemon, Nothing, STOP_SIGNALS, connect};
use super::state;
use crate::base::{Context, Error, Result, Time, text};
use crate::caller::ProcessId;
use crate::git::Checkout;
use crate::journal::Store;

/// It gives up at this many crashes within [`CRASH_SPAN`].
const MAX_CRASHES: usize = 5;
const CRASH_SPAN: Duration = Duration::from_secs(60);

/// How long a dead mount stays. File times are coarser than the clock, and recovery tells the dead daemon's
/// last write from a later one by its time.
const LYING_IN_STATE: Duration = Duration::from_millis(50);

struct Supervisor {
    checkout: Checkout,
    store: Store,
    options: MountOptions,
    signals: SigSet,
    crashes: Vec<Instant>,
    /// It has been told to stop, and has passed that on.
    stopping: bool,
}

enum Start {
    Serving(Pid),
    Failed(Error),
    Died(Pid, String),
}

/// The hidden `ortak daemon` command. It tells `ortak mount` on stdout how the first start went.
pub fn supervise(root: &Path, allow_other: bool) -> Result<()> {
    let mut starter = File::from(unistd::dup(io::stdout())?);
    unistd::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    let options = MountOptions { foreground: false, allow_other };
    let started = Supervisor::new(root, options).and_then(|supervisor| match supervisor.start(Some(&starter))? {
        Start::Serving(daemon) => Ok((supervisor, daemon)),
        Start::Failed(error) => Err(error),
        Start::Died(daemon, cause) => {
            detach_of(number(daemon))?;
            Err(Error::new(format!("the daemon {cause} while starting"))
                .hint(format!("Its log may say why: {}", supervisor.store.log().display())))
        }
    });
    // The mount stands even if whoever asked for it has gone.
    let _ = starter.write_all(&postcard::to_stdvec(&started.as_ref().map(drop))?);
    drop(starter);
    let (mut supervisor, mut daemon) = started?;
    while let Some(next) = supervisor.outlive(daemon)? {
        daemon = next;
    }
    Ok(())
}

impl Supervisor {
    fn new(root: &Path, options: MountOptions) -> Result<Self> {
        // SAFETY: this installs no handler. If the signal were ignored, no child could be waited for.
        unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let signals = SigSet::from_iter(STOP_SIGNALS.into_iter().chain([Signal::SIGCHLD]));
        signals.thread_block()?;
        let checkout = Checkout::discover(root)?;
        let store = Store::open_or_create(&checkout)?;
        Ok(Self { checkout, store, options, signals, crashes: Vec::new(), stopping: false })
    }

    /// Returns once the daemon serves, or has ended. `private` is a descriptor that it must not keep.
    fn start(&self, private: Option<&File>) -> Result<Start> {
        let supervisor = ProcessId::of(process::id());
        let (mut hearing, mut telling) = io::pipe()?;
        // SAFETY: this process has one thread.
        let ForkResult::Parent { child } = unsafe { unistd::fork() }.context("can't start the daemon")? else {
            let _ = private.map(|file| unistd::close(file.as_raw_fd()));
            let _ = self.signals.thread_unblock();
            // A panic must not unwind into the supervisor's code.
            let served = std::panic::catch_unwind(std::panic::AssertUnwindSafe(move || {
                let daemon = Daemon::start(&self.checkout, self.options, supervisor);
                let _ = telling.write_all(&postcard::to_stdvec(&daemon.as_ref().map(drop))?);
                drop((hearing, telling));
                daemon.and_then(Daemon::run).inspect_err(|error| tracing::error!("{error}"))
            }));
            process::exit(i32::from(!matches!(served, Ok(Ok(())))));
        };
        drop(telling);
        let mut report = Vec::new();
        hearing.read_to_end(&mut report).context("can't hear from the daemon")?;
        Ok(match postcard::from_bytes::<Result<()>>(&report) {
            Ok(Ok(())) => Start::Serving(child),
            Ok(Err(error)) => wait::waitpid(child, None).map(|_| Start::Failed(error))?,
            Err(_) => Start::Died(child, describe(wait::waitpid(child, None)?)),
        })
    }

    /// Waits for the daemon to end, and returns the one that has taken its place.
    fn outlive(&mut self, mut daemon: Pid) -> Result<Option<Pid>> {
        let mut cause = describe(self.wait_for(daemon)?);
        let Some(dead) = state::mount_of(number(daemon))? else { return Ok(None) };
        thread::sleep(LYING_IN_STATE);
        let turn = take_turn(&dead.place);
        // A command that had the turn first has cleared the mount, and decides what comes next.
        if state::mount_of(number(daemon))?.is_none() {
            return Ok(None);
        }
        if self.stopping {
            return detach_of(number(daemon)).map(|()| None);
        }
        let reason = loop {
            self.crashes.push(Instant::now());
            self.record(&cause, None);
            if self.crashes.iter().filter(|crash| crash.elapsed() < CRASH_SPAN).count() >= MAX_CRASHES {
                break format!("it died {MAX_CRASHES} times within a minute");
            }
            let start = detach_of(number(daemon)).and_then(|()| {
                self.checkout = Checkout::discover(&dead.place)?;
                self.start(turn.as_ref())
            });
            match start {
                Ok(Start::Serving(next)) => return Ok(Some(next)),
                Ok(Start::Died(next, how)) => (daemon, cause) = (next, how),
                Ok(Start::Failed(error)) | Err(error) => break format!("it couldn't start again: {error}"),
            }
        };
        self.record(&cause, Some(&reason));
        if state::daemon_at(&dead.place).is_none() {
            self.leave_dead_mount(&dead.place);
        }
        Ok(None)
    }

    fn wait_for(&mut self, daemon: Pid) -> Result<WaitStatus> {
        loop {
            match wait::waitpid(daemon, Some(WaitPidFlag::WNOHANG))? {
                WaitStatus::StillAlive => {}
                ended => return Ok(ended),
            }
            let signal = self.signals.wait()?;
            if signal != Signal::SIGCHLD {
                self.stopping = true;
                signal::kill(daemon, signal)?;
            }
        }
    }

    fn record(&self, cause: &str, gave_up: Option<&str>) {
        let gave_up = gave_up.map(|reason| text::clip(reason, 700));
        let crash = Crash { time: Time::now(), count: self.crashes.len(), cause: cause.to_owned(), gave_up };
        Record::update(&self.store, |record| record.crash = Some(crash));
    }

    /// Agents would otherwise go on writing with no gate, and nobody would notice. It dies with this process.
    fn leave_dead_mount(&self, root: &Path) {
        std::mem::forget(connect(Nothing, root, self.options.allow_other));
    }
}

fn number(pid: Pid) -> u32 {
    pid.as_raw().unsigned_abs()
}

fn describe(status: WaitStatus) -> String {
    match status {
        WaitStatus::Signaled(_, signal, _) => format!("was killed by {signal}"),
        WaitStatus::Exited(_, code) => format!("exited with status {code}"),
        _ => "ended".to_owned(),
    }
}
