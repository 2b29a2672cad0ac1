//! Finds out that the journal is damaged, and sets it aside. Nothing here deletes or mends one.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use nix::errno::Errno;
use rusqlite::ErrorCode;
use rusqlite::ffi::SQLITE_IOERR_SHMSIZE;

use super::{Journal, Store, StoreLock};
use crate::rules::{Context, Error, Result, Time};

const PREFIX: &str = "damaged-";

/// A larger journal takes longer to check than a mount should, and is left to `ortak doctor`.
const CHECKED_AT_MOUNT: u64 = 8 << 20;

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let code = error.sqlite_error_code();
        let cause = format!("the journal failed: {error}");
        let is_full =
            code == Some(ErrorCode::DiskFull) || error.sqlite_extended_error_code() == Some(SQLITE_IOERR_SHMSIZE);
        let is_damaged = matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
            || matches!(error, rusqlite::Error::FromSqlConversionFailure(..));
        if is_full {
            Self::with_errno(Errno::ENOSPC, cause).hint("Make room on the disk that holds ortak's state folder.")
        } else if is_damaged {
            Self::damaged(error)
        } else {
            Self::new(cause)
        }
    }
}

impl Store {
    /// Opens the journal, or creates it in a store that has never had one. The caller holds the lock.
    pub fn open_journal(&self) -> Result<Journal> {
        // The shadow repository is made after the journal, and outlasts it.
        Journal::open(&self.database(), !self.shadow().exists())
    }

    /// Moves the journal and all that belongs to it into a folder of their own. The shadow repository goes
    /// last, so that after a kill half way the store still counts as damaged.
    pub fn set_aside(&self, _: &StoreLock) -> Result<PathBuf> {
        let folder = self.folder.join(format!("{PREFIX}{}", Time::now().timestamp().strftime("%Y%m%d-%H%M%S%.3f")));
        let doing = format!("can't set the damaged journal aside in {}", folder.display());
        DirBuilder::new().mode(0o700).create(&folder).context(&doing)?;
        let database = self.database();
        let mut files =
            vec![database.clone(), database.with_extension("sqlite-wal"), database.with_extension("sqlite-shm")];
        files.extend(self.every_applying());
        files.extend([self.in_flight(), self.shadow()]);
        for file in files {
            match fs::rename(&file, folder.join(file.file_name().unwrap_or_default())) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                moved => moved.context(&doing)?,
            }
        }
        Ok(folder)
    }

    /// The folders that [`Self::set_aside`] has made and nobody has removed, oldest first.
    pub fn damaged_journals(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let damaged = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()));
        let mut folders: Vec<_> = damaged.map(|entry| entry.path()).collect();
        folders.sort_unstable();
        folders
    }
}

impl Journal {
    /// Reads every page and compares every index with its table.
    pub fn check(&self) -> Result<()> {
        self.run_check("PRAGMA integrity_check(1)")
    }

    pub fn check_if_quick(&self) -> Result<()> {
        if self.path.metadata()?.len() > CHECKED_AT_MOUNT { Ok(()) } else { self.run_check("PRAGMA quick_check(1)") }
    }

    fn run_check(&self, pragma: &str) -> Result<()> {
        match self.row(pragma, [], |row| row.get::<_, String>(0))? {
            Some(fault) if fault != "ok" => Err(Error::damaged(fault.lines().last().unwrap_or_default())),
            _ => Ok(()),
        }
    }
}
