//! Tells the servers that would do a view's work on the real checkout from those that a view may use.
//!
//! A dev server, a build daemon and a compiler cache all open the checkout's sources or its build's output, and a
//! database doesn't. So a server is judged by what it has opened. One that has opened nothing yet is watched: if it
//! opens such a file just after a view has reached it, it is refused that file.

use std::path::{Path, PathBuf};
use std::time::Instant;

use nix::errno::Errno;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::rules::{Error, LIMITS, RepoPath, Result};
use crate::store::kept::Place;
use crate::system::caller::{ProcessId, descriptors, processes_where};
use crate::system::clock;
use crate::system::git::Tracked;

/// Every process of a view has this variable, which names the view's folder.
pub const VIEW_VARIABLE: &str = "ORTAK_VIEW";

/// Ended processes are forgotten when a table reaches this size.
const SWEEP_AT: usize = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub struct Server {
    pub process: ProcessId,
    pub program: String,
    pub standing: Standing,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Standing {
    Harmless,
    /// It has tried to read the checkout for a view, and got nothing.
    Refused,
    ReadsCheckout,
    InAnotherView,
}

pub struct OutsideServers {
    root: PathBuf,
    /// What a process has read is known only if it started at this tick or later.
    known_since: u64,
    /// No other lock is taken while this one is held.
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    readers: FxHashSet<ProcessId>,
    /// When each thread was last found to be a reader's, which spares its next opens a look at `/proc`.
    threads: FxHashMap<u32, Instant>,
    /// When a view last reached each server that seemed harmless.
    reached: FxHashMap<ProcessId, Instant>,
    refused: FxHashSet<ProcessId>,
    /// The processes that hold each listening socket.
    holders: FxHashMap<u64, Vec<(ProcessId, String)>>,
}

impl OutsideServers {
    /// For a daemon, which sees every open from now on.
    pub fn watching(root: &Path) -> Self {
        let started = ProcessId::of(std::process::id()).map_or(u64::MAX, |own| own.started);
        Self { known_since: started, ..Self::unwatched(root) }
    }

    /// For a checkout that isn't mounted, where only a server's working folder can tell.
    pub fn unwatched(root: &Path) -> Self {
        Self { root: root.to_owned(), known_since: u64::MAX, memory: Mutex::default() }
    }

    /// Call this before each open for reading, which must fail if this does.
    pub fn check_open(&self, tid: u32, path: &RepoPath, tracked: &Tracked) -> Result<()> {
        let is_known = self.memory.lock().threads.get(&tid).is_some_and(|&at| clock::since(at) < LIMITS.next_step);
        if is_known || !is_source_or_output(path, tracked) {
            return Ok(());
        }
        let Some(process) = ProcessId::of(tid) else { return Ok(()) };
        let mut memory = self.memory.lock();
        if memory.reached.get(&process).is_some_and(|&at| clock::since(at) < LIMITS.next_step) {
            memory.refused.insert(process);
            let cause = format!("process {} would have read {path} for a view, which has its own", process.pid);
            return Err(Error::with_errno(Errno::EACCES, cause));
        }
        if memory.threads.len() >= SWEEP_AT {
            memory.threads.clear();
            memory.readers.retain(ProcessId::exists);
        }
        memory.threads.insert(tid, clock::now());
        memory.readers.insert(process);
        Ok(())
    }

    /// Returns the processes that listen on a socket. Those of other users can't be seen, and are left out.
    pub fn behind(&self, socket: u64) -> Vec<Server> {
        let known = self.memory.lock().holders.get(&socket).cloned();
        let holders = match known {
            Some(holders) if holders.iter().all(|(process, _)| process.exists()) => holders,
            _ => holders_of(socket),
        };
        let mut memory = self.memory.lock();
        if memory.holders.len() >= SWEEP_AT {
            memory.holders.clear();
        }
        memory.holders.insert(socket, holders.clone());
        drop(memory);
        let mut servers = Vec::new();
        for (process, program) in holders {
            servers.push(Server { process, program, standing: self.standing(process) });
        }
        servers
    }

    pub fn standing(&self, process: ProcessId) -> Standing {
        let memory = self.memory.lock();
        if memory.readers.contains(&process) {
            return Standing::ReadsCheckout;
        }
        if memory.refused.contains(&process) {
            return Standing::Refused;
        }
        drop(memory);
        if process.variable(VIEW_VARIABLE).is_some() {
            return Standing::InAnotherView;
        }
        if process.started < self.known_since && process.cwd().is_some_and(|folder| folder.starts_with(&self.root)) {
            return Standing::ReadsCheckout;
        }
        Standing::Harmless
    }

    /// Call this when a view is about to connect to a server that seems harmless.
    pub fn note_reached(&self, process: ProcessId) {
        let mut memory = self.memory.lock();
        memory.reached.retain(|_, at| clock::since(*at) < LIMITS.next_step);
        memory.reached.insert(process, clock::now());
    }
}

/// A server may well have its program among the dependencies, and its data in an ignored folder.
fn is_source_or_output(path: &RepoPath, tracked: &Tracked) -> bool {
    matches!(Place::by_name(path), Place::Build | Place::Output) || tracked.file(path)
}

fn holders_of(socket: u64) -> Vec<(ProcessId, String)> {
    let label = PathBuf::from(format!("socket:[{socket}]"));
    let mut holders = Vec::new();
    for (pid, program) in processes_where(|pid| descriptors(pid).any(|open| open.target().as_ref() == Some(&label))) {
        holders.extend(ProcessId::of(pid).map(|process| (process, program)));
    }
    holders
}
