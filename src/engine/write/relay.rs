//! Lets a command make the renames of its own change through the mount, so that file watchers fire and the kernel's
//! caches follow. The daemon holds the paths meanwhile, and makes whichever renames the command doesn't.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};

use crate::rules::{RepoPath, Result};
use crate::store::journal::Rename;
use crate::system::caller::ProcessId;

/// How long the daemon waits for the command's next rename.
const STALL: Duration = Duration::from_millis(500);

/// How long it waits while a write is waiting for a path. The kernel may hold a lock for that which the rename needs.
const BRIEF_STALL: Duration = Duration::from_millis(20);

/// How long a command's question about its renames waits for them.
const POLL: Duration = Duration::from_millis(15);

/// The renames that bring the disk up to a command's change.
#[derive(Clone, Serialize, Deserialize)]
pub struct StagedRenames {
    /// The staging folder, which one end of each rename is in.
    pub folder: RepoPath,
    pub steps: Vec<Rename>,
}

#[derive(Default)]
pub struct Relay {
    /// Take this lock after the paths' locks, and before those that a rename takes.
    offers: Mutex<Vec<Offer>>,
    changed: Condvar,
    waiting_writes: AtomicUsize,
}

struct Offer {
    to: Option<ProcessId>,
    renames: StagedRenames,
    /// How many of the steps the command has made.
    done: usize,
    is_taken: bool,
    /// The daemon has stopped waiting. A command that comes late still learns which files have changed.
    is_over: bool,
}

impl Offer {
    fn awaits(&self, process: ProcessId) -> bool {
        self.to == Some(process) && !self.is_taken
    }

    fn is_spent(&self) -> bool {
        self.is_over && self.is_taken
    }

    fn has_next(&self, from: &RepoPath, to: &RepoPath) -> bool {
        !self.is_over && self.renames.steps.get(self.done).is_some_and(|step| step.from == *from && step.to == *to)
    }
}

impl Relay {
    /// Waits for the process to make the steps, and returns how many it has made. It can make no more after that.
    pub(super) fn offer(&self, to: Option<ProcessId>, renames: StagedRenames) -> usize {
        let folder = renames.folder.clone();
        let mut offers = self.offers.lock();
        // An old offer goes when its process has ended or has moved on to this change.
        offers.retain(|offer| !offer.is_over || (offer.to != to && offer.to.is_some_and(|process| process.exists())));
        offers.push(Offer { to, renames, done: 0, is_taken: false, is_over: false });
        self.changed.notify_all();
        let mut done = 0;
        let mut last_step = Instant::now();
        while let Some(offer) = offers.iter_mut().find(|offer| offer.renames.folder == folder) {
            if offer.done > done {
                done = offer.done;
                last_step = Instant::now();
            }
            let patience = if self.waiting_writes.load(Ordering::Relaxed) > 0 { BRIEF_STALL } else { STALL };
            if done == offer.renames.steps.len() || last_step.elapsed() >= patience {
                offer.is_over = true;
                break;
            }
            self.changed.wait_for(&mut offers, BRIEF_STALL);
        }
        offers.retain(|offer| !offer.is_spent());
        done
    }

    /// Hands a command its renames, once. With `waits`, it waits briefly for the daemon to offer them.
    pub fn take(&self, process: ProcessId, waits: bool) -> Option<StagedRenames> {
        let mut offers = self.offers.lock();
        if waits {
            self.changed.wait_while_for(&mut offers, |offers| !offers.iter().any(|offer| offer.awaits(process)), POLL);
        }
        let offer = offers.iter_mut().find(|offer| offer.awaits(process))?;
        offer.is_taken = true;
        let renames = offer.renames.clone();
        offers.retain(|offer| !offer.is_spent());
        Some(renames)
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
        let offer = offers.iter_mut().find(|offer| offer.has_next(from, to)).ok_or(Errno::ECANCELED)?;
        act()?;
        offer.done += 1;
        self.changed.notify_all();
        Ok(())
    }
}
