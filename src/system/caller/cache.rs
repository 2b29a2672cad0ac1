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
    /// It is filled in on demand, since most readers never need the walk through their ancestors.
    pub caller: OnceLock<Arc<Caller>>,
    tid: u32,
    files: Option<ProcFiles>,
}

/// Open files in `/proc` that stay bound to the thread and its memory, whoever gets the pid next. They prove that an
/// entry is still current. A thread whose environment is empty or unreadable is looked at afresh each time.
struct ProcFiles {
    /// This reads as empty once that memory is gone, after an `exec` or an exit.
    environ: File,
    /// Reading this fails once the thread is gone, even while others share its memory.
    comm: File,
    /// When `comm` last answered.
    alive: Mutex<Instant>,
}

impl ProcFiles {
    fn open(tid: u32) -> Option<Self> {
        let alive = Mutex::new(Instant::now());
        Some(Self { environ: process::open(tid, "environ")?, comm: process::open(tid, "comm")?, alive })
    }

    fn still_has_its_id(&self) -> bool {
        let now = Instant::now();
        if now.duration_since(*self.alive.lock()) < NO_REUSE {
            return true;
        }
        if !has_a_byte(&self.comm) {
            return false;
        }
        *self.alive.lock() = now;
        true
    }
}

fn has_a_byte(file: &File) -> bool {
    matches!(file.read_at(&mut [0], 0), Ok(1))
}

impl Thread {
    /// Whether the thread with this id is still the same one, and still runs the same program.
    fn is_current(&self) -> bool {
        let Some(files) = &self.files else { return false };
        if !has_a_byte(&files.environ) || !files.still_has_its_id() {
            return false;
        }
        if self.status.is_fork {
            // After `vfork` the memory is the parent's and outlives the child's `exec`, so `environ` proves nothing.
            return self.status.id.status().is_some_and(|now| now.is_fork);
        }
        true
    }
}

#[derive(Default)]
pub struct Cache {
    /// The most recently used comes last. The lock is never held across a system call.
    threads: Mutex<Vec<Arc<Thread>>>,
}

impl Cache {
    /// Returns `None` for a thread that doesn't exist.
    pub fn get(&self, tid: u32, role: impl FnOnce(&Process) -> Role) -> Option<Arc<Thread>> {
        if let Some(known) = self.touch(tid)
            && known.is_current()
        {
            return Some(known);
        }
        // The files are opened first, so that an `exec` during the reads below spoils the entry.
        let files = ProcFiles::open(tid);
        let status = Status::of_thread(tid)?;
        let process = Process::read(&status);
        let thread = Arc::new(Thread { role: role(&process), status, process, caller: OnceLock::new(), tid, files });

        let mut threads = self.threads.lock();
        let replaced = match threads.iter().position(|known| known.tid == tid) {
            Some(at) => Some(threads.remove(at)),
            None if threads.len() >= CAPACITY => Some(threads.remove(0)),
            None => None,
        };
        threads.push(Arc::clone(&thread));
        // Dropping an entry closes its files, which must not happen under the lock.
        drop(threads);
        drop(replaced);
        Some(thread)
    }

    /// Finds a thread's entry, and makes it the most recently used.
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
