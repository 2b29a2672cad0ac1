//! The thread that hears of changes beneath the mount. It tells the kernel at once and the ledger in batches,
//! so that one save, made of several calls, is looked at once.

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{self, PollFd, PollFlags, PollTimeout};
use nix::sys::inotify::{AddWatchFlags, Inotify, InotifyEvent};

use super::gaps::Gaps;
use super::stale_copies::StaleCopies;
use crate::engine::ledger;
use crate::engine::live::Live;
use crate::mount::fs::Fs;
use crate::rules::{Context, RepoPath, Result, Time};
use crate::system::memo::{Inherited, Memo, Topic};
use crate::work::names;

const STEP: Duration = Duration::from_millis(10);
const STEPS_IN_BATCH: usize = 5;
/// This is the default length of the kernel's queue. With a bound, a busy writer can't keep a step from ending.
const EVENTS_IN_STEP: usize = 16_384;

/// How often to look again at a stale copy whose writer hadn't finished.
const LOOK_AGAIN_MS: u16 = 200;

/// An invalidation may still be on its way for this many seconds after its change has been heard of.
const MARGIN: i64 = 3;

pub struct Watcher {
    fs: Arc<Fs>,
    live: Arc<Live>,
    gaps: Gaps,
    stale_copies: StaleCopies,
    /// The second from which the last daemon may have missed changes.
    missed_since: Option<i64>,
    /// This tells the next daemon the same about this one.
    memo: Memo,
}

pub fn watched_until(left: &Inherited) -> Result<i64> {
    Ok(left.all(Topic::Watched)?.pop().unwrap_or_default())
}

fn a_moment_ago() -> i64 {
    Time::now().0 / 1000 - MARGIN
}

impl Watcher {
    pub fn new(fs: Arc<Fs>, live: Arc<Live>, missed_since: Option<i64>) -> Result<Self> {
        let memo = Memo::of(Topic::Watched, &missed_since.unwrap_or_else(a_moment_ago));
        let gaps = Gaps::new().context("can't watch the clock")?;
        let stale_copies = StaleCopies::new(missed_since.map_or_else(Time::now, |second| Time(second * 1000)));
        Ok(Self { fs, live, gaps, stale_copies, missed_since, memo })
    }

    /// It also starts the thread that watches the changes for names.
    pub fn start(self) -> Result<()> {
        names::start_watching(&self.live)?;
        thread::Builder::new().name("watch".into()).spawn(|| self.run()).context("can't start the watcher")?;
        Ok(())
    }

    fn run(mut self) {
        let inotify = self.fs.inotify().cloned();
        if let Some(since) = self.missed_since {
            self.catch_up(|fs, live| rescan(since, fs, live));
        }
        if let Err(error) = self.stale_copies.look_for_agents(&self.live) {
            tracing::warn!("can't tell who works beneath the mount: {error}");
        }
        loop {
            let mut waits = Vec::from(self.gaps.descriptors().map(|source| PollFd::new(source, PollFlags::POLLIN)));
            let gap_sources = waits.len();
            if let Some(inotify) = &inotify {
                waits.push(PollFd::new(inotify.as_fd(), PollFlags::POLLIN));
            }
            let timeout = if self.stale_copies.is_waiting() { LOOK_AGAIN_MS.into() } else { PollTimeout::NONE };
            match poll::poll(&mut waits, timeout) {
                Err(Errno::EINTR) => continue,
                Err(errno) => return tracing::error!("changes beneath the mount are no longer watched: {errno}"),
                Ok(_) => {}
            }
            let has_gap = waits[..gap_sources].iter().any(|wait| wait.any().unwrap_or(true)) && self.gaps.take();
            self.catch_up(|fs, live| {
                if has_gap {
                    rescan_all("the daemon was suspended or stopped", fs, live);
                } else if let Some(inotify) = &inotify {
                    batch(inotify, fs, live);
                }
            });
        }
    }

    /// Runs `work`, merges the stale copies that it has found, and notes that changes up to its start have been seen.
    fn catch_up(&mut self, work: impl FnOnce(&Arc<Fs>, &Live)) {
        let began = a_moment_ago();
        // A panic has been logged, and later changes still matter.
        let _ = panic::catch_unwind(AssertUnwindSafe(|| {
            work(&self.fs, &self.live);
            if let Err(error) = self.stale_copies.merge(&self.live)
                && !self.live.ledger.is_closed()
            {
                tracing::warn!("can't look for stale copies: {error}");
            }
        }));
        self.memo.set(Topic::Watched, &began);
    }
}

fn batch(inotify: &Inotify, fs: &Arc<Fs>, live: &Live) {
    let mut paths = BTreeSet::new();
    let mut overflowed = false;
    for step in 0..=STEPS_IN_BATCH {
        if step > 0 {
            thread::sleep(STEP);
        }
        let events = drain(inotify);
        overflowed |= events.iter().any(|event| event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW));
        paths.extend(fs.absorb(events));
    }
    if overflowed {
        rescan_all("too many changes came at once to follow", fs, live);
        return;
    }
    let paths = Vec::from_iter(paths);
    ledger::look_around(&live.ledger, &paths);
    // Folders that were ignored may now be tracked.
    if paths.iter().any(|path| path.name() == b".gitignore" && live.ledger.folder_is_tracked(&path.parent())) {
        fs.watch_tracked_folders();
    }
}

fn rescan_all(reason: &str, fs: &Arc<Fs>, live: &Live) {
    tracing::warn!("{reason}; looking at everything again");
    rescan(i64::MIN, fs, live);
}

fn rescan(since: i64, fs: &Arc<Fs>, live: &Live) {
    fs.distrust_caches(since);
    fs.watch_tracked_folders();
    ledger::look_around(&live.ledger, &[RepoPath::root()]);
}

fn drain(inotify: &Inotify) -> Vec<InotifyEvent> {
    let mut events = Vec::new();
    while events.len() < EVENTS_IN_STEP
        && let Ok(more) = inotify.read_events()
    {
        events.extend(more);
    }
    events
}
