//! Lets a command make the renames of its own change through the mount, so that file watchers fire and the kernel's
//! caches follow. The daemon holds the paths meanwhile, and makes whichever renames the command doesn't.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use parking_lot::{Condvar, Mutex};

use crate::rules::{RepoPath, Result};
use crate::store::journal::Rename;
use crate::system::caller::ProcessId;

/// How long the daemon waits for the command's next rename.
const STALL: Duration = Duration::from_millis(500);

/// The same while a write waits for a path. The kernel may hold a lock for it that the rename needs.
const BRIEF_STALL: Duration = Duration::from_millis(20);

/// How long a command's question about its steps waits for them.
const POLL: Duration = Duration::from_millis(15);

/// The staging folder, and the steps.
pub type Errand = (RepoPath, Vec<Rename>);

#[derive(Default)]
pub struct Relay {
    /// After the paths' locks, and before those that a rename takes.
    offers: Mutex<Vec<Offer>>,
    changed: Condvar,
    waiting_writes: AtomicUsize,
}

struct Offer {
    to: Option<ProcessId>,
    errand: Errand,
    done: usize,
    is_taken: bool,
    /// The daemon has stopped waiting. A command that comes late still learns which files have changed.
    is_over: bool,
}

impl Relay {
    /// Returns how many of the steps the process has made. It can make no more after that.
    pub(super) fn offer(&self, to: Option<ProcessId>, errand: Errand) -> usize {
        let folder = errand.0.clone();
        let mut offers = self.offers.lock();
        offers.retain(|offer| !offer.is_over || (offer.to != to && offer.to.is_some_and(|process| process.exists())));
        offers.push(Offer { to, errand, done: 0, is_taken: false, is_over: false });
        self.changed.notify_all();
        let mut done = 0;
        let mut last_step = Instant::now();
        while let Some(offer) = offers.iter_mut().find(|offer| offer.errand.0 == folder) {
            if offer.done > done {
                done = offer.done;
                last_step = Instant::now();
            }
            let patience = if self.waiting_writes.load(Ordering::Relaxed) > 0 { BRIEF_STALL } else { STALL };
            if done == offer.errand.1.len() || last_step.elapsed() >= patience {
                offer.is_over = true;
                break;
            }
            self.changed.wait_for(&mut offers, BRIEF_STALL);
        }
        offers.retain(|offer| !(offer.is_over && offer.is_taken));
        done
    }

    pub fn errand(&self, process: ProcessId, waits: bool) -> Option<Errand> {
        let is_its = |offer: &Offer| offer.to == Some(process) && !offer.is_taken;
        let mut offers = self.offers.lock();
        if waits {
            self.changed.wait_while_for(&mut offers, |offers| !offers.iter().any(is_its), POLL);
        }
        let offer = offers.iter_mut().find(|offer| is_its(offer))?;
        offer.is_taken = true;
        let errand = offer.errand.clone();
        offers.retain(|offer| !(offer.is_over && offer.is_taken));
        Some(errand)
    }

    /// Runs a write's wait for paths that are locked.
    pub(super) fn while_waiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.waiting_writes.fetch_add(1, Ordering::Relaxed);
        let result = wait();
        self.waiting_writes.fetch_sub(1, Ordering::Relaxed);
        result
    }

    /// A rename into or out of a staging folder goes ahead only as the next step of its change.
    pub(super) fn pass(&self, from: &RepoPath, to: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut offers = self.offers.lock();
        let is_next = |offer: &&mut Offer| {
            let next = offer.errand.1.get(offer.done);
            !offer.is_over && next.is_some_and(|step| step.from == *from && step.to == *to)
        };
        let offer = offers.iter_mut().find(is_next).ok_or(Errno::ECANCELED)?;
        act()?;
        offer.done += 1;
        self.changed.notify_all();
        Ok(())
    }
}
