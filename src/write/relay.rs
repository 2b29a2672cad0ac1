//! Lets a command make the renames of its own change through the mount, so that file watchers fire and the kernel's
//! caches follow. The daemon holds the paths meanwhile, and makes whichever renames the command doesn't.

use std::time::Duration;

use nix::errno::Errno;
use parking_lot::{Condvar, Mutex};

use crate::base::{RepoPath, Result};
use crate::caller::ProcessId;
use crate::journal::Rename;

/// A rename may be waiting for a folder that the kernel has locked for a call which waits for one of these paths.
const STALL: Duration = Duration::from_millis(500);

/// How long a command's question about its steps waits for them.
const POLL: Duration = Duration::from_millis(15);

/// The staging folder, and the steps.
pub type Errand = (RepoPath, Vec<Rename>);

#[derive(Default)]
pub struct Relay {
    /// After the paths' locks, and before those that a rename takes.
    offers: Mutex<Vec<Offer>>,
    changed: Condvar,
}

struct Offer {
    to: Option<ProcessId>,
    errand: Errand,
    done: usize,
}

impl Relay {
    /// Returns how many of the steps the process has made. It can make no more after that.
    pub(super) fn offer(&self, to: Option<ProcessId>, errand: Errand) -> usize {
        let (folder, all, mut offers) = (errand.0.clone(), errand.1.len(), self.offers.lock());
        offers.push(Offer { to, errand, done: 0 });
        self.changed.notify_all();
        let done = |offers: &Vec<Offer>| offers.iter().find(|it| it.errand.0 == folder).map_or(0, |it| it.done);
        let mut known = 0;
        while known < all {
            self.changed.wait_while_for(&mut offers, |offers| done(offers) == known, STALL);
            if std::mem::replace(&mut known, done(&offers)) == known {
                break;
            }
        }
        offers.retain(|offer| offer.errand.0 != folder);
        known
    }

    pub fn errand(&self, process: ProcessId) -> Option<Errand> {
        let find = |offers: &Vec<Offer>| offers.iter().position(|offer| offer.to == Some(process));
        let mut offers = self.offers.lock();
        self.changed.wait_while_for(&mut offers, |offers| find(offers).is_none(), POLL);
        find(&offers).map(|at| offers[at].errand.clone())
    }

    /// A rename into or out of a staging folder goes ahead only as the next step of its change.
    pub(super) fn pass(&self, from: &RepoPath, to: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut offers = self.offers.lock();
        let is_next = |it: &&mut Offer| it.errand.1.get(it.done).is_some_and(|it| (&it.from, &it.to) == (from, to));
        let offer = offers.iter_mut().find(is_next).ok_or(Errno::ECANCELED)?;
        act()?;
        offer.done += 1;
        self.changed.notify_all();
        Ok(())
    }
}
