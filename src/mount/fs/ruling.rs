//! Calls that wait for the arbiter. They wait on a side thread, holding none of the daemon's locks,
//! and are then made again.

use std::sync::Arc;
use std::time::Duration;

use super::Fs;
use super::reply::{self, Reply};
use crate::engine::refusal::{Hearing, patiently};
use crate::rules::{LIMITS, Result};

/// The arbiter is stopped at its timeout, and its failure journaled within this.
const GRACE: Duration = Duration::from_secs(5);

/// What the kernel keeps locked until the call is answered.
#[derive(Clone, Copy)]
pub enum KernelLock {
    File,
    Folder,
}

impl Fs {
    /// Makes the call and replies. If it is adjourned, it is made once more after the ruling.
    pub(super) fn answer_patiently<R: Reply + Send + 'static>(
        self: &Arc<Self>,
        locked: KernelLock,
        reply: R,
        call: impl Fn(&Arc<Self>) -> Result<R::Value> + Send + 'static,
    ) {
        match patiently(|| call(self)) {
            (result, None) => reply.send(result),
            (_, Some(hearing)) => self.after_ruling(hearing, locked, move |fs| reply.send(call(fs))),
        }
    }

    pub(super) fn after_ruling(
        self: &Arc<Self>,
        hearing: Arc<Hearing>,
        locked: KernelLock,
        again: impl FnOnce(&Arc<Self>) + Send + 'static,
    ) {
        let fs = Arc::clone(self);
        reply::aside(move || {
            hearing.wait(match locked {
                KernelLock::File => fs.live.config.arbiter_timeout() + GRACE,
                KernelLock::Folder => LIMITS.ruling_wait,
            });
            again(&fs);
        });
    }
}
