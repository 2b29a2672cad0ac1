//! The journal as many threads use it: reads run side by side, and writes are committed in groups.
//!
//! Whichever writer finds the connection free commits every batch that is waiting, so a lone writer pays for no
//! switch of threads. Each returns only after the commit, from when a killed daemon can't lose its batch.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Journal;
use crate::rules::{Error, Result, surviving_panic};

/// This many connections for reading stay open.
const IDLE_READERS: usize = 4;

type Write = Box<dyn Fn(&Journal) -> Result<()> + Send>;

/// Writes that reach the journal together or not at all.
#[derive(Default)]
pub struct Batch(Vec<Write>);

/// A batch that is waiting for a commit, and the place where its writer will look for the outcome.
struct Waiting {
    batch: Batch,
    outcome: Arc<OnceLock<Result<()>>>,
}

pub struct SharedJournal {
    path: PathBuf,
    /// Take this lock after every lock outside this module. It holds `None` once the journal is closed.
    writer: Mutex<Option<Journal>>,
    /// Take this lock, or that of `readers`, after that of `writer`.
    waiting: Mutex<Vec<Waiting>>,
    readers: Mutex<Vec<Journal>>,
    commits: AtomicU64,
    is_closed: AtomicBool,
}

/// A connection that sees every commit so far.
pub struct Reader<'a> {
    journal: Option<Journal>,
    shared: &'a SharedJournal,
}

impl Batch {
    /// The write may be run again after a rollback.
    pub fn add(&mut self, write: impl Fn(&Journal) -> Result<()> + Send + 'static) {
        self.0.push(Box::new(write));
    }

    fn run(&self, journal: &Journal) -> Result<()> {
        for write in &self.0 {
            write(journal)?;
        }
        Ok(())
    }
}

fn in_transaction<T>(journal: &Journal, work: impl FnOnce(&Journal) -> Result<T>) -> Result<T> {
    journal.begin()?;
    let result = surviving_panic(|| work(journal)).and_then(|value| journal.commit().map(|()| value));
    if result.is_err() {
        journal.roll_back();
    }
    result
}

/// Commits the batches in one transaction, and gives each its outcome.
fn commit_group(journal: &Journal, group: &[Waiting]) {
    let together = in_transaction(journal, |journal| {
        for waiting in group {
            waiting.batch.run(journal)?;
        }
        Ok(())
    });
    for Waiting { batch, outcome } in group {
        if together.is_ok() || group.len() == 1 {
            outcome.get_or_init(|| together.clone());
        } else {
            // One batch's failure is no other's, so each is tried again alone.
            outcome.get_or_init(|| in_transaction(journal, |journal| batch.run(journal)));
        }
    }
}

impl SharedJournal {
    pub fn new(journal: Journal) -> Result<Self> {
        Ok(Self {
            path: journal.path.clone(),
            readers: vec![Journal::connect(&journal.path)?].into(),
            writer: Some(journal).into(),
            waiting: Mutex::default(),
            commits: AtomicU64::new(0),
            is_closed: AtomicBool::new(false),
        })
    }

    /// Fails once the journal is closed.
    pub fn check_open(&self) -> Result<()> {
        if self.is_closed.load(Ordering::Acquire) { Err(Self::closed()) } else { Ok(()) }
    }

    pub fn closed() -> Error {
        Error::new("the checkout has just been unmounted").hint("Run `cd .`, then the command again.")
    }

    pub fn read(&self) -> Result<Reader<'_>> {
        self.check_open()?;
        let idle = self.readers.lock().pop();
        let journal = match idle {
            Some(journal) => journal,
            None => Journal::connect(&self.path)?,
        };
        Ok(Reader { journal: Some(journal), shared: self })
    }

    pub fn commit(&self, batch: Batch) -> Result<()> {
        if batch.0.is_empty() {
            return Ok(());
        }
        let outcome = Arc::new(OnceLock::new());
        self.waiting.lock().push(Waiting { batch, outcome: Arc::clone(&outcome) });
        let writer = self.writer.lock();
        // The writer before this one may have committed the batch already.
        let group = if outcome.get().is_none() { std::mem::take(&mut *self.waiting.lock()) } else { Vec::new() };
        if !group.is_empty()
            && let Some(journal) = writer.as_ref()
        {
            commit_group(journal, &group);
            self.commits.fetch_add(1, Ordering::Relaxed);
        }
        drop(writer);
        outcome.get().cloned().unwrap_or_else(|| Err(Self::closed()))
    }

    /// Runs `work` in a transaction of its own, for writes that depend on what they read. Every save waits for it.
    pub fn write<T>(&self, work: impl FnOnce(&Journal) -> Result<T>) -> Result<T> {
        self.maintain(|journal| in_transaction(journal, work))
    }

    /// Runs `work` on the writer's connection, for what can't be in a transaction.
    pub fn maintain<T>(&self, work: impl FnOnce(&Journal) -> Result<T>) -> Result<T> {
        let result = work(self.writer.lock().as_ref().ok_or_else(Self::closed)?);
        self.commits.fetch_add(1, Ordering::Relaxed);
        result
    }

    /// Gives a number that differs after any change.
    pub fn commits(&self) -> u64 {
        self.commits.load(Ordering::Relaxed)
    }

    /// Makes every commit so far survive a power cut. It takes no lock, so that nobody else waits for the disk.
    pub fn sync(&self) -> Result<()> {
        match Journal::sync(&self.path) {
            // Closing has made the journal durable, and removed its log.
            Err(_) if self.check_open().is_err() => Ok(()),
            result => result,
        }
    }

    pub fn close(&self) {
        let mut writer = self.writer.lock();
        self.is_closed.store(true, Ordering::Release);
        // The last connection to close moves the log into the database.
        self.readers.lock().clear();
        *writer = None;
    }
}

impl Drop for SharedJournal {
    fn drop(&mut self) {
        self.close();
    }
}

impl Deref for Reader<'_> {
    type Target = Journal;

    fn deref(&self) -> &Journal {
        self.journal.as_ref().expect("a reader has its connection until it is dropped")
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        let mut idle = self.shared.readers.lock();
        if idle.len() < IDLE_READERS && self.shared.check_open().is_ok() {
            idle.extend(self.journal.take());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::SessionId;

    fn message(to: u32, fails: bool) -> Batch {
        let mut batch = Batch::default();
        batch.add(move |journal| journal.add_message(SessionId(to), None, "hello", None, None));
        batch.add(move |_| if fails { Err(Error::new("no")) } else { Ok(()) });
        batch
    }

    #[test]
    fn waiting_batches_share_a_commit_and_one_failure_spoils_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let shared = SharedJournal::new(Journal::open(&folder.path().join("db.sqlite"), true).unwrap()).unwrap();
        let outcomes = std::thread::scope(|scope| {
            let shared = &shared;
            let busy = shared.writer.lock();
            let writers = [0, 1, 2].map(|to| scope.spawn(move || shared.commit(message(to, to == 1)).is_ok()));
            while shared.waiting.lock().len() < writers.len() {
                std::thread::yield_now();
            }
            drop(busy);
            writers.map(|writer| writer.join().unwrap())
        });
        let kept = [0, 1, 2].map(|to| shared.read().unwrap().messages(SessionId(to), true).unwrap().len());
        assert_eq!((outcomes, kept, shared.commits()), ([true, false, true], [1, 0, 1], 1));
    }
}
