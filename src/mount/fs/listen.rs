//! How a request thread waits for the kernel's next request.
//!
//! Waking a sleeping core costs more than most requests do, and a caller that has just been answered often asks
//! again at once. So a thread looks for a moment before it goes to sleep, and yields its core between looks.

use std::cell::Cell;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{self, PollFd, PollFlags, PollTimeout};
use parking_lot::Mutex;

/// This many looks take about 50 µs on a core that has nothing else to do.
const LOOKS: u32 = 50;

/// A yield that takes this long has given a whole time slice away.
const LATE: Duration = Duration::from_millis(1);

/// With fewer prompt yields than this between two late ones, another program is keeping the core busy.
const ENOUGH_PROMPT: u32 = 10;

/// On a busy core a sleeping thread gets to run sooner than one that has yielded, so then nobody looks for this long.
const REST: Duration = Duration::from_millis(200);

thread_local! {
    /// This counts the thread's prompt yields since its last late one.
    static PROMPT_YIELDS: Cell<u32> = const { Cell::new(0) };
}

pub struct Listener {
    device: OwnedFd,
    /// This is held with no other lock.
    rests_until: Mutex<Instant>,
    is_leaving: AtomicBool,
    /// This counts the threads that will take no more requests.
    stopped: AtomicUsize,
}

impl Listener {
    pub fn new(device: OwnedFd) -> Self {
        Self { device, rests_until: Mutex::new(Instant::now()), is_leaving: false.into(), stopped: 0.into() }
    }

    /// Each thread stops after its next request. Returns how many have.
    pub fn leave(&self) -> usize {
        self.is_leaving.store(true, Ordering::Relaxed);
        self.stopped.load(Ordering::Acquire)
    }

    /// Call it after each answer. It returns when the thread should read the device.
    pub fn linger(&self) {
        if self.is_leaving.load(Ordering::Relaxed) {
            self.stopped.fetch_add(1, Ordering::Release);
            loop {
                thread::park();
            }
        }
        let mut now = Instant::now();
        if now < *self.rests_until.lock() {
            return;
        }
        for _ in 0..LOOKS {
            if self.has_request() {
                return;
            }
            thread::yield_now();
            let before = std::mem::replace(&mut now, Instant::now());
            if now - before < LATE {
                PROMPT_YIELDS.set(PROMPT_YIELDS.get().saturating_add(1));
            } else if PROMPT_YIELDS.replace(0) < ENOUGH_PROMPT {
                *self.rests_until.lock() = now + REST;
                return;
            }
        }
    }

    /// This is also true once the connection has ended.
    fn has_request(&self) -> bool {
        poll::poll(&mut [PollFd::new(self.device.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) != Ok(0)
    }
}
