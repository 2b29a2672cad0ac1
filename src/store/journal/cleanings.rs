//! The changes by which a person, or git on their behalf, has put a file with published work back as committed.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{FileId, Journal};
use crate::rules::weave::Mark;
use crate::rules::{Result, Revision, SessionId};

/// The landings from `first` to `last` took one session's work out of a file.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Cleaning {
    pub session: SessionId,
    pub first: Revision,
    pub last: Revision,
    /// The sessions' work in the file builds on each other's, so it can only come back together.
    pub is_entangled: bool,
}

impl Cleaning {
    /// Whether the file was made by this cleaning, at the path that the session's published move had left.
    pub fn refills(&self) -> bool {
        self.first.previous() == Revision::BASELINE
    }

    /// Whether this mark is part of the work that left, or of its leaving.
    pub fn covers(&self, mark: &Mark) -> bool {
        mark.credit.ships_with == self.session && mark.rev <= self.last
    }

    /// Whether this mark is one of those by which the work left.
    pub fn made(&self, mark: &Mark) -> bool {
        self.covers(mark) && mark.rev >= self.first
    }
}

impl Journal {
    pub fn add_cleaning(&self, file: FileId, cleaning: &Cleaning) -> Result<()> {
        let Cleaning { session, first, last, is_entangled } = cleaning;
        let sql = "INSERT OR REPLACE INTO cleanings VALUES (?, ?, ?, ?, ?)";
        self.run(sql, params![file, last, session, first, is_entangled])
    }

    pub fn remove_cleaning(&self, file: FileId, cleaning: &Cleaning) -> Result<()> {
        let sql = "DELETE FROM cleanings WHERE file = ? AND last = ? AND session = ?";
        self.run(sql, params![file, cleaning.last, cleaning.session])
    }

    pub fn cleanings(&self, file: FileId) -> Result<Vec<Cleaning>> {
        self.rows("SELECT session, first, last, is_entangled FROM cleanings WHERE file = ?", [file], |row| {
            Ok(Cleaning { session: row.get(0)?, first: row.get(1)?, last: row.get(2)?, is_entangled: row.get(3)? })
        })
    }

    pub fn cleaned_files(&self) -> Result<Vec<FileId>> {
        self.rows("SELECT DISTINCT file FROM cleanings", [], |row| row.get(0))
    }
}
