//! Finding that the journal is damaged, and setting it aside. Nothing here deletes or mends one.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use super::{Journal, Store, StoreLock};
use crate::rules::{Context, Error, Result, Time};

const PREFIX: &str = "damaged-";

/// A larger journal takes longer to check than a mount should, and is left to `ortak doctor`.
const CHECKED_AT_MOUNT: u64 = 8 << 20;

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
        let doing = || format!("can't set the damaged journal aside in {}", folder.display());
        DirBuilder::new().mode(0o700).create(&folder).context(doing())?;
        let database = self.database();
        let logs = ["sqlite-wal", "sqlite-shm"].map(|extension| database.with_extension(extension));
        let applying: Vec<_> = self.every_applying().collect();
        for file in [database].into_iter().chain(logs).chain(applying).chain([self.in_flight(), self.shadow()]) {
            match fs::rename(&file, folder.join(file.file_name().unwrap_or_default())) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                moved => moved.context(doing())?,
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
        match self.row(pragma, [], |row| row.get::<_, String>(0))?.filter(|verdict| verdict != "ok") {
            Some(fault) => Err(Error::damaged(fault.lines().last().unwrap_or_default())),
            None => Ok(()),
        }
    }
}
