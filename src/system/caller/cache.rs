//! Remembers what each thread is, for no longer than it runs the same program.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::process::{self, Status};
use super::{Caller, Process, Role};

/// Each entry holds two descriptors.
const CAPACITY: usize = 64;

/// The kernel hands out thread ids in a cycle of at least 32,768, which takes far longer than this to go round.
const NO_REUSE: Duration = Duration::from_millis(1);

pub struct Thread {
    pub status: Status,
    pub process: Process,
    pub role: Role,
    /// Filled in on demand, since most readers never need the walk through their ancestors.
    pub caller: OnceLock<Arc<Caller>>,
    tid: u32,
    witness: Option<Witness>,
}

/// Open files that stay bound to the thread and its memory, whoever gets the pid next.
/// A thread whose environment is empty or unreadable has no such proof, and is looked at afresh each time.
struct Witness {
    /// Reads as empty once that memory is gone, after an `exec` or an exit.
    environ: File,
    /// Fails once the thread is gone, even while others share its memory.
    comm: File,
    /// When `comm` last answered.
    alive: Mutex<Instant>,
}

impl Witness {
    fn open(tid: u32) -> Option<Self> {
        let alive = Mutex::new(Instant::now());
        Some(Self { environ: process::open(tid, "environ")?, comm: process::open(tid, "comm")?, alive })
    }

    fn still_has_its_id(&self) -> bool {
        let now = Instant::now();
        let is_recent = now.duration_since(*self.alive.lock()) < NO_REUSE;
        if !is_recent && has_a_byte(&self.comm) {
            *self.alive.lock() = now;
            return true;
        }
        is_recent
    }
}

fn has_a_byte(file: &File) -> bool {
    matches!(file.read_at(&mut [0], 0), Ok(1))
}

impl Thread {
    fn is_current(&self) -> bool {
        let Some(witness) = &self.witness else { return false };
        // After `vfork` the memory is the parent's, and outlives the child's `exec`.
        let is_unchanged = || !self.status.is_fork || self.status.id.status().is_some_and(|now| now.is_fork);
        has_a_byte(&witness.environ) && witness.still_has_its_id() && is_unchanged()
    }
}

#[derive(Default)]
pub struct Cache {
    /// The most recently used comes last. Never held across a system call.
    threads: Mutex<Vec<Arc<Thread>>>,
}

impl Cache {
    /// `None` for a thread that doesn't exist.
    pub fn get(&self, tid: u32, role: impl FnOnce(&Process) -> Role) -> Option<Arc<Thread>> {
        if let Some(known) = self.touch(tid).filter(|known| known.is_current()) {
            return Some(known);
        }
        // Opened first, so that an `exec` during the reads below spoils the entry.
        let witness = Witness::open(tid);
        let status = Status::of_thread(tid)?;
        let process = Process::read(&status);
        let thread = Arc::new(Thread { role: role(&process), status, process, caller: OnceLock::new(), tid, witness });
        let mut threads = self.threads.lock();
        let replaced = threads.iter().position(|known| known.tid == tid).or((threads.len() >= CAPACITY).then_some(0));
        let _closed_after_unlocking = replaced.map(|at| threads.remove(at));
        threads.push(Arc::clone(&thread));
        drop(threads);
        Some(thread)
    }

    fn touch(&self, tid: u32) -> Option<Arc<Thread>> {
        let mut threads = self.threads.lock();
        let at = threads.iter().rposition(|known| known.tid == tid)?;
        threads[at..].rotate_left(1);
        threads.last().cloned()
    }

    pub fn clear(&self) {
        let _closed_after_unlocking = std::mem::take(&mut *self.threads.lock());
    }
}
