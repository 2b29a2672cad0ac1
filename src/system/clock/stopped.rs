//! A clock that stands still until its test moves it. It belongs to one thread, so tests run side by side.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use crate::rules::Time;

thread_local! {
    static STOPPED: RefCell<Option<Stopped>> = const { RefCell::new(None) };
}

struct Stopped {
    /// What the system's two clocks said when this one was stopped.
    first_instant: Instant,
    first_time: Time,
    now: Instant,
    /// What other programs will do while this thread waits, soonest first.
    planned: Vec<Planned>,
}

struct Planned {
    at: Instant,
    action: Box<dyn FnOnce()>,
}

/// Keeps this thread's clock stopped until it is dropped.
pub struct TestClock(());

impl TestClock {
    pub fn stop() -> Self {
        let now = Instant::now();
        STOPPED.set(Some(Stopped { first_instant: now, first_time: Time::now(), now, planned: Vec::new() }));
        Self(())
    }

    pub fn advance(&self, by: Duration) {
        super::sleep(by);
    }

    /// Runs `action` once so much time has passed, which may be in the middle of a wait.
    pub fn after(&self, delay: Duration, action: impl FnOnce() + 'static) {
        STOPPED.with_borrow_mut(|stopped| {
            let stopped = stopped.as_mut().expect("the clock is stopped");
            stopped.planned.push(Planned { at: stopped.now + delay, action: Box::new(action) });
            stopped.planned.sort_by_key(|planned| planned.at);
        });
    }
}

impl Drop for TestClock {
    fn drop(&mut self) {
        STOPPED.take();
    }
}

pub fn now() -> Option<Instant> {
    STOPPED.with_borrow(|stopped| Some(stopped.as_ref()?.now))
}

pub fn time() -> Option<Time> {
    STOPPED.with_borrow(|stopped| {
        let stopped = stopped.as_ref()?;
        let passed = stopped.now - stopped.first_instant;
        Some(Time(stopped.first_time.0 + passed.as_millis() as i64))
    })
}

/// Moves on to the next planned action and runs it, and says that it did. With none left before the deadline, it moves
/// on to the deadline.
pub fn step_towards(deadline: Instant) -> bool {
    let due = STOPPED.with_borrow_mut(|stopped| {
        let stopped = stopped.as_mut()?;
        if stopped.planned.first().is_some_and(|next| next.at <= deadline) {
            let next = stopped.planned.remove(0);
            stopped.now = stopped.now.max(next.at);
            return Some(next.action);
        }
        stopped.now = stopped.now.max(deadline);
        None
    });
    let Some(action) = due else { return false };
    action();
    true
}

#[test]
fn a_wait_ends_at_the_action_that_it_waits_for_or_else_at_its_deadline() {
    use std::rc::Rc;

    let clock = TestClock::stop();
    let start = super::now();
    let start_time = Time::now();
    let condvar = parking_lot::Condvar::new();
    let is_done = Rc::new(parking_lot::Mutex::new(false));
    let shared = Rc::clone(&is_done);
    clock.after(Duration::from_secs(90), move || *shared.lock() = true);

    super::wait_while(&condvar, &mut is_done.lock(), start + Duration::from_secs(60), |is_done| !*is_done);
    assert_eq!(super::since(start), Duration::from_secs(60));
    super::wait_while(&condvar, &mut is_done.lock(), start + Duration::from_secs(600), |is_done| !*is_done);
    assert_eq!(super::since(start), Duration::from_secs(90));
    clock.advance(Duration::from_secs(1));
    assert_eq!(start_time.age(), Duration::from_secs(91));
}
