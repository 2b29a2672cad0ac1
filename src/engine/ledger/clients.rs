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

/// Its lock comes last.
#[derive(Default)]
pub struct Clients(Mutex<FxHashMap<u32, Signs>>);

#[derive(Clone, Copy)]
struct Signs {
    last: Instant,
    has_index_or_lock: bool,
    has_lock: bool,
    has_objects: bool,
}

impl Clients {
    /// For a file that the thread opens or makes.
    pub fn note(&self, tid: u32, path: &RepoPath, is_made: bool) {
        let Some(name) = path.as_bytes().strip_prefix(b".git/") else { return };
        let (is_index_or_lock, is_object) =
            (name == b"index" || name.ends_with(b".lock"), name.starts_with(b"objects/"));
        if !is_index_or_lock && !is_object {
            return;
        }
        let (mut threads, last) = (self.0.lock(), clock::now());
        if threads.len() > SWEPT_AT {
            threads.retain(|_, signs| last - signs.last < LIMITS.next_step);
        }
        let blank = Signs { last, has_index_or_lock: false, has_lock: false, has_objects: false };
        let known = threads.get(&tid).copied().filter(|signs| last - signs.last < LIMITS.next_step);
        let signs = threads.entry(tid).insert_entry(Signs { last, ..known.unwrap_or(blank) }).into_mut();
        signs.has_index_or_lock |= is_index_or_lock;
        signs.has_lock |= is_made && is_index_or_lock;
        signs.has_objects |= is_object;
    }

    /// Whether it has just taken a lock. `mv` across filesystems opens the index too.
    pub fn has_lock(&self, tid: u32) -> bool {
        self.0.lock().get(&tid).is_some_and(|signs| signs.has_lock && clock::since(signs.last) < LIMITS.next_step)
    }

    /// A checkout goes on being one for as long as it changes files.
    pub fn of(&self, tid: u32) -> Client {
        match self.0.lock().get_mut(&tid).filter(|signs| clock::since(signs.last) < LIMITS.next_step) {
            Some(signs) if signs.has_objects && signs.has_index_or_lock => {
                signs.last = clock::now();
                Client::CheckingOut
            }
            Some(_) => Client::Likely,
            None => Client::No,
        }
    }
}
