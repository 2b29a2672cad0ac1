//! Notices that the daemon hasn't been running for a while: the machine slept, or the process was stopped.
//! Both wake it through a descriptor, so that an idle daemon needs no tick.

use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::time::TimeSpec;
use nix::sys::timerfd::{self, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use nix::time::ClockId;

use crate::rules::Result;

/// Less than this is the time between reading two clocks.
const SHORTEST_SLEEP: Duration = Duration::from_millis(100);
const NEVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub struct Gaps {
    /// This timer never expires. The kernel cancels it when the clock jumps, as it does on waking.
    clock: TimerFd,
    /// Each `SIGCONT` writes a byte to this.
    continued: UnixStream,
    /// How long the machine had been asleep in all, at the last look.
    slept: Duration,
}

impl Gaps {
    pub fn new() -> Result<Self> {
        let clock = TimerFd::new(timerfd::ClockId::CLOCK_REALTIME, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
        let never = TimeSpec::from(Duration::from(ClockId::CLOCK_REALTIME.now()?) + NEVER);
        let flags = TimerSetTimeFlags::TFD_TIMER_ABSTIME | TimerSetTimeFlags::TFD_TIMER_CANCEL_ON_SET;
        clock.set(Expiration::OneShot(never), flags)?;
        let (continued, on_continue) = UnixStream::pair()?;
        continued.set_nonblocking(true)?;
        signal_hook::low_level::pipe::register(libc::SIGCONT, on_continue)?;
        Ok(Self { clock, continued, slept: time_asleep() })
    }

    /// One of these is readable when there may have been a gap.
    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [self.clock.as_fd(), self.continued.as_fd()]
    }

    /// Whether there has been one since the last call.
    pub fn take(&mut self) -> bool {
        let _ = nix::unistd::read(&self.clock, &mut [0; 8]);
        let before = std::mem::replace(&mut self.slept, time_asleep());
        self.continued.read(&mut [0; 64]).is_ok() || self.slept > before + SHORTEST_SLEEP
    }
}

/// How long the machine has been suspended since it booted. Only the first of these clocks runs meanwhile.
fn time_asleep() -> Duration {
    read_clock(ClockId::CLOCK_BOOTTIME).saturating_sub(read_clock(ClockId::CLOCK_MONOTONIC))
}

fn read_clock(clock: ClockId) -> Duration {
    clock.now().map(Duration::from).unwrap_or_default()
}
