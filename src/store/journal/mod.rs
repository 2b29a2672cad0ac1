//! The journal is ortak's record of one checkout, in SQLite. The shadow repository is written from it.
//!
//! # Terms
//!
//! - The [`Store`] is the checkout's own folder in the user's state folder. It holds the journal and all that goes with
//!   it.
//! - A *landing* is one change to one file, stored as a patch. A file gets its row and its *baseline* when it is first
//!   touched. `rules::weave` explains patches, alignments and stubs.
//! - A *checkpoint* is a packed weave, from which a long history is replayed. It can always be dropped.
//! - The [`Shadow`] repository has a git commit for each landing, and can always be written again.
//! - A *token* stands for a content that isn't kept as lines, and a *blob* is that content.
//! - A *packed* column holds a value in postcard's encoding.
//!
//! Each file here adds the queries for one subject to [`Journal`], which is one connection. Threads share the journal
//! through [`SharedJournal`].
//!
//! # Assumptions
//!
//! - Only the process that holds the [`StoreLock`] writes.
//! - A commit survives the death of that process at once, and a power cut only after [`SharedJournal::sync`]. Bytes
//!   that are in a file but not yet in the journal keep their author through [`InFlight`].
//! - The `.sql` files are the formats, in order, and explain the columns. A released one never changes, and nor does
//!   the encoding of a packed column's type.
//! - A journal that is damaged or newer than this program is refused, and never altered.

mod bookmarks;
mod cleanings;
mod columns;
mod damage;
mod errors;
mod events;
mod files;
mod forget;
mod heads;
mod in_flight;
mod inputs;
mod insight;
mod kept;
mod landings;
mod loans;
mod long_lines;
mod messages;
mod moves;
mod notes;
mod outside;
mod publishes;
mod refusals;
mod reviews;
mod rulings;
mod sessions;
mod shadow;
mod shared;
mod stagings;
mod store;
mod take_backs;
mod tasks;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, Params, Row};

use crate::rules::{Context, Error, Result};

pub use bookmarks::Bookmark;
pub use cleanings::Cleaning;
pub use errors::{ErrorId, ErrorState, RecentEdit, ReportedError};
pub use events::{Event, EventId, EventKind, Inside, Start};
pub use files::{FileId, FileRow};
pub use in_flight::{InFlight, Stamp};
pub use inputs::{Derivation, Inputs, Output};
pub use kept::ListedCopy;
pub use landings::{Cause, Landing, LandingFilter, LandingId, Op, Unshadowed};
pub use loans::Loan;
pub use messages::{Message, MessageId, Wait};
pub use moves::FolderMove;
pub use notes::Note;
pub use publishes::{Extra, NamedEntry, Publish, PublishDetails, PublishId, PublishKind, PublishMark};
pub use refusals::{Refusal, RefusalKind};
pub use reviews::{CheckRun, FileRead, Thread, ThreadId, ThreadState};
pub use rulings::{Decision, Matter, Ruling, Stake};
pub use sessions::{Hooks, Joined, Session};
pub use shadow::Shadow;
pub use shared::{Batch, SharedJournal};
pub use stagings::Rename;
pub(super) use store::replace;
pub use store::{Store, StoreLock};
pub use take_backs::{PastLanding, TakeBack};
pub use tasks::{AgentCommit, Task};

/// Each entry takes the schema from the version that is its index to the next one.
const MIGRATIONS: [&str; 3] = [include_str!("schema.sql"), include_str!("format-2.sql"), include_str!("format-3.sql")];

const BUSY_WAIT: Duration = Duration::from_secs(10);

/// One connection.
pub struct Journal {
    db: Connection,
    path: PathBuf,
}

impl Journal {
    /// A journal that is refused stays as it was found.
    fn open(path: &Path, may_be_new: bool) -> Result<Self> {
        let opening = format!("can't open {}", path.display());
        // SQLite would take an empty journal for a new one, and delete its log.
        if !may_be_new && (!path.try_exists().context(&opening)? || is_empty(path)) {
            return Err(emptied()).context(&opening);
        }
        let db = Connection::open(path).context(&opening)?;
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !is_empty(&log_of(path)))?;
        let journal = Self::configure(db, path).context(&opening)?;
        let version: u32 = journal.db.pragma_query_value(None, "user_version", |row| row.get(0)).context(&opening)?;
        let version = version as usize;
        if version > MIGRATIONS.len() {
            let cause = format!(
                "the journal {} is from a newer ortak (format {version}; this one reads up to {})",
                path.display(),
                MIGRATIONS.len()
            );
            return Err(Error::new(cause).hint("Upgrade ortak. The journal was left untouched."));
        }
        if version == 0 && !may_be_new {
            return Err(emptied()).context(&opening);
        }
        journal.db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        journal.db.pragma_update(None, "journal_mode", "wal").context(&opening)?;
        for (from, migration) in MIGRATIONS.iter().enumerate().skip(version) {
            let sql = format!("BEGIN; {migration} PRAGMA user_version = {}; COMMIT;", from + 1);
            journal.db.execute_batch(&sql).context(&opening)?;
        }
        Ok(journal)
    }

    /// Makes a further connection to a journal that is open already, for reading beside the writer.
    pub fn connect(path: &Path) -> Result<Self> {
        Self::configure(Connection::open(path)?, path)
    }

    fn configure(db: Connection, path: &Path) -> Result<Self> {
        db.busy_timeout(BUSY_WAIT)?;
        db.set_prepared_statement_cache_capacity(64);
        // A commit survives the process without waiting for the disk; `sync` is for power cuts.
        db.pragma_update(None, "synchronous", "normal")?;
        // `checkpoint` runs off the request path, so the writer seldom gets this far.
        db.pragma_update(None, "wal_autocheckpoint", 8000)?;
        Ok(Self { db, path: path.to_owned() })
    }

    fn begin(&self) -> Result<()> {
        self.run("BEGIN IMMEDIATE", [])
    }

    /// From now on this connection sees the journal as of one moment.
    pub fn begin_reading(&self) -> Result<()> {
        self.run("BEGIN", [])
    }

    fn commit(&self) -> Result<()> {
        self.run("COMMIT", [])
    }

    /// SQLite has often rolled back by itself after an error, which is just as good.
    fn roll_back(&self) {
        let _ = self.run("ROLLBACK", []);
    }

    /// Makes every commit so far to the open journal at `path` survive a power cut.
    pub fn sync(path: &Path) -> Result<()> {
        Ok(File::open(log_of(path))?.sync_data()?)
    }

    /// Moves the whole write-ahead log into the database and gives its room back, unless a reader is in the way.
    pub fn empty_log(&self, waits_for_readers: bool) -> Result<bool> {
        self.db.busy_timeout(if waits_for_readers { BUSY_WAIT } else { Duration::ZERO })?;
        let is_busy = self.row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        self.db.busy_timeout(BUSY_WAIT)?;
        Ok(is_busy? == Some(false))
    }

    /// Moves what it can of the write-ahead log into the database, without blocking the writer.
    pub fn checkpoint(&self) -> Result<()> {
        self.row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?;
        Ok(())
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<()> {
        self.db.prepare_cached(sql)?.execute(params)?;
        Ok(())
    }

    fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        self.run(sql, params)?;
        Ok(self.db.last_insert_rowid())
    }

    fn row<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.db.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn has_row(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.row(sql, params, |_| Ok(()))?.is_some())
    }

    fn rows<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        Ok(self.db.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }
}

fn is_empty(file: &Path) -> bool {
    !file.metadata().is_ok_and(|found| found.len() > 0)
}

fn emptied() -> Error {
    Error::damaged("it is missing or empty")
}

fn log_of(database: &Path) -> PathBuf {
    database.with_extension("sqlite-wal")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_journal_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db.sqlite");
        Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
        let before = std::fs::read(&path).unwrap();
        assert!(Journal::open(&path, true).is_err_and(|error| error.to_string().contains("newer ortak")));
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}
