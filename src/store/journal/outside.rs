//! The work that lies outside the gate: withheld files, files that have left it, and nested repositories.

use rusqlite::params;

use super::columns::{Packed, unpack};
use super::{FileId, Journal};
use crate::rules::{RepoPath, Result, SessionId};
use crate::system::git::WithheldRecord;

impl Journal {
    pub fn withheld(&self) -> Result<Vec<WithheldRecord>> {
        let mut records = self.rows("SELECT path, hold FROM withheld", [], |row| {
            Ok(WithheldRecord::File(row.get(0)?, unpack(row, 1)?))
        })?;
        let rules = self.rows("SELECT path, lines FROM ignore_files", [], |row| {
            Ok(WithheldRecord::Rules(row.get(0)?, row.get(1)?))
        })?;
        records.extend(rules);
        Ok(records)
    }

    pub fn save_withheld(&self, record: &WithheldRecord) -> Result<()> {
        match record {
            WithheldRecord::File(path, hold) => {
                self.run("INSERT OR REPLACE INTO withheld VALUES (?, ?)", params![path, Packed(hold)])
            }
            WithheldRecord::Released(path) => self.run("DELETE FROM withheld WHERE path = ?", [path]),
            WithheldRecord::Rules(path, lines) => {
                self.run("INSERT OR REPLACE INTO ignore_files VALUES (?, ?)", params![path, lines])
            }
        }
    }

    /// The files whose owners have been told that they have left the gate.
    pub fn ungated(&self) -> Result<Vec<FileId>> {
        self.rows("SELECT file FROM ungated ORDER BY file", [], |row| row.get(0))
    }

    pub fn set_ungated(&self, files: &[FileId]) -> Result<()> {
        self.run("DELETE FROM ungated", [])?;
        for file in files {
            self.run("INSERT INTO ungated VALUES (?)", [file])?;
        }
        Ok(())
    }

    /// Each nested repository with a session that has written in it.
    pub fn nested_work(&self) -> Result<Vec<(RepoPath, SessionId)>> {
        self.rows("SELECT folder, session FROM nested_work", [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn add_nested_work(&self, folder: &RepoPath, session: SessionId) -> Result<()> {
        self.run("INSERT OR IGNORE INTO nested_work VALUES (?, ?)", params![folder, session])
    }
}
