//! Which threads are doing git's work, known by what they have just opened in `.git`.
//!
//! It goes by thread and not for long, since an editor that shows git's status also saves files.

use std::time::Instant;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::engine::roster::Client;
use crate::rules::{LIMITS, RepoPath};
use crate::system::clock;

/// Past this many threads, those that have gone quiet are dropped.
const SWEPT_AT: usize = 256;

#[derive(Default)]
pub struct Clients {
    /// Take this lock after all the others.
    by_thread: Mutex<FxHashMap<u32, Signs>>,
}

/// What one thread has lately opened in `.git`.
struct Signs {
    last: Instant,
    has_index_or_lock: bool,
    has_lock: bool,
    has_objects: bool,
}

impl Signs {
    fn none(now: Instant) -> Self {
        Self { last: now, has_index_or_lock: false, has_lock: false, has_objects: false }
    }

    fn are_recent(&self) -> bool {
        clock::since(self.last) < LIMITS.next_step
    }
}

impl Clients {
    /// Notes a file that the thread opens or makes.
    pub fn note(&self, tid: u32, path: &RepoPath, is_made: bool) {
        let Some(name) = path.as_bytes().strip_prefix(b".git/") else { return };
        let is_index_or_lock = name == b"index" || name.ends_with(b".lock");
        let is_object = name.starts_with(b"objects/");
        if !is_index_or_lock && !is_object {
            return;
        }
        let mut threads = self.by_thread.lock();
        if threads.len() > SWEPT_AT {
            threads.retain(|_, signs| signs.are_recent());
        }
        let now = clock::now();
        let signs = threads.entry(tid).or_insert(Signs::none(now));
        if !signs.are_recent() {
            *signs = Signs::none(now);
        }
        signs.last = now;
        signs.has_index_or_lock |= is_index_or_lock;
        signs.has_lock |= is_made && is_index_or_lock;
        signs.has_objects |= is_object;
    }

    /// Whether the thread has just taken a lock. Opening the index says less, since `mv` across filesystems does too.
    pub fn has_lock(&self, tid: u32) -> bool {
        self.by_thread.lock().get(&tid).is_some_and(|signs| signs.has_lock && signs.are_recent())
    }

    /// Asking renews the signs of a checkout, which goes on being one for as long as it changes files.
    pub fn of(&self, tid: u32) -> Client {
        let mut threads = self.by_thread.lock();
        let Some(signs) = threads.get_mut(&tid).filter(|signs| signs.are_recent()) else { return Client::No };
        if signs.has_objects && signs.has_index_or_lock {
            signs.last = clock::now();
            return Client::CheckingOut;
        }
        Client::Likely
    }
}
