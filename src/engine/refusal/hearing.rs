//! A question that the arbiter is thinking about, and how a call waits for the answer with no lock held.
//!
//! A call made inside [`patiently`] is adjourned instead of refused: it changes nothing, and is made again
//! after the wait. Any other call is refused, and told that a ruling is on its way.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::rules::{Error, Result};

pub struct Hearing {
    opened: Instant,
    is_over: Mutex<bool>,
    ended: Condvar,
}

/// Whether a call can wait for a ruling.
#[derive(Default)]
enum Patience {
    #[default]
    None,
    Willing,
    /// The call was willing, and is now to wait for this hearing.
    Adjourned(Arc<Hearing>),
}

thread_local! {
    /// This is the patience of the request that this thread is answering.
    static PATIENCE: Cell<Patience> = const { Cell::new(Patience::None) };
}

/// Makes a call that can wait for a ruling.
/// When this returns a hearing, the call's own result means nothing, and the call must be made again.
pub fn patiently<T>(call: impl FnOnce() -> T) -> (T, Option<Arc<Hearing>>) {
    /// A panic must not leave the thread's next request willing.
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            PATIENCE.take();
        }
    }
    let _reset = Reset;
    PATIENCE.set(Patience::Willing);
    let result = call();
    match PATIENCE.take() {
        Patience::Adjourned(hearing) => (result, Some(hearing)),
        Patience::None | Patience::Willing => (result, None),
    }
}

impl Hearing {
    pub(super) fn open() -> Arc<Self> {
        Arc::new(Self { opened: Instant::now(), is_over: Mutex::new(false), ended: Condvar::new() })
    }

    /// Fails the current call if it is willing to wait.
    pub(super) fn adjourn(self: &Arc<Self>) -> Result<()> {
        if matches!(PATIENCE.take(), Patience::None) {
            return Ok(());
        }
        PATIENCE.set(Patience::Adjourned(Arc::clone(self)));
        Err(Error::adjourned())
    }

    /// Waits until the hearing is over.
    /// The limit counts from the start of the hearing, so that a program's retries don't each wait anew.
    pub fn wait(&self, limit: Duration) {
        self.ended.wait_while_until(&mut self.is_over.lock(), |is_over| !*is_over, self.opened + limit);
    }

    pub(super) fn is_over(&self) -> bool {
        *self.is_over.lock()
    }

    pub(super) fn end(&self) {
        *self.is_over.lock() = true;
        self.ended.notify_all();
    }
}
