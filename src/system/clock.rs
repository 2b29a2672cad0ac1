//! The clock that the engine goes by. Whatever compares a time with a field of `LIMITS` reads it here.
//!
//! In the product it is the system's. A unit test can stop it for its own thread with `TestClock`. It then moves only
//! when the test says so, and a wait passes at once.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, MutexGuard};

use crate::rules::Time;

#[cfg(test)]
mod stopped;
#[cfg(test)]
pub use stopped::TestClock;

pub fn now() -> Instant {
    #[cfg(test)]
    if let Some(now) = stopped::now() {
        return now;
    }
    Instant::now()
}

/// How long ago that was.
pub fn since(earlier: Instant) -> Duration {
    now().saturating_duration_since(earlier)
}

pub fn sleep(duration: Duration) {
    #[cfg(test)]
    if let Some(now) = stopped::now() {
        while stopped::step_towards(now + duration) {}
        return;
    }
    std::thread::sleep(duration);
}

/// Waits on `condvar` for as long as `is_waiting` holds, but not past the deadline.
pub fn wait_while<T>(
    condvar: &Condvar,
    guard: &mut MutexGuard<T>,
    deadline: Instant,
    mut is_waiting: impl FnMut(&mut T) -> bool,
) {
    #[cfg(test)]
    if stopped::now().is_some() {
        while is_waiting(guard) && MutexGuard::unlocked(guard, || stopped::step_towards(deadline)) {}
        return;
    }
    condvar.wait_while_until(guard, &mut is_waiting, deadline);
}

impl Time {
    pub fn now() -> Self {
        #[cfg(test)]
        if let Some(time) = stopped::time() {
            return time;
        }
        Self(jiff::Timestamp::now().as_millisecond())
    }

    pub fn age(self) -> Duration {
        Self::now().since(self)
    }
}

/// Reads an age, an instant, or a local date, time of day or both.
impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match parse_moment(text) {
            Ok(moment) => Ok(Self(moment.as_millisecond())),
            Err(_) => Err("expected an age such as 30m, or a time such as 09:30 or \"2026-01-31 09:30\""),
        }
    }
}

fn parse_moment(text: &str) -> Result<jiff::Timestamp, jiff::Error> {
    let now = jiff::ZonedDateTime::now();
    if let Ok(age) = text.parse::<jiff::Span>()
        && let Ok(then) = now.checked_sub(age.abs())
    {
        return Ok(then.timestamp());
    }
    if let Ok(instant) = text.parse() {
        return Ok(instant);
    }
    let local: jiff::civil::DateTime = match text.parse() {
        Ok(date_and_time) => date_and_time,
        Err(_) => now.date().to_datetime(text.parse()?),
    };
    now.time_zone().to_timestamp(local)
}

/// Shows the local time of day, with the date in front when it isn't today.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let local = self.timestamp().to_zoned_datetime(jiff::tz::TimeZone::system());
        let is_today = local.date() == jiff::ZonedDateTime::now().date();
        local.strftime(if is_today { "%T" } else { "%F %T" }).fmt(f)
    }
}
