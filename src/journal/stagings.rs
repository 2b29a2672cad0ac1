//! Changes to several files that have begun on the disk and haven't landed.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::Journal;
use super::columns::{Packed, unpack};
use crate::base::{Fingerprint, RepoPath, Result};

/// One step of such a change, into its staging folder or out of it. A stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rename {
    pub from: RepoPath,
    pub to: RepoPath,
    /// Of the file that moves.
    pub fingerprint: Fingerprint,
    /// Another name of the file that it replaces.
    pub backup: Option<RepoPath>,
}

impl Journal {
    pub fn add_staging(&self, folder: &RepoPath, steps: &[Rename]) -> Result<()> {
        self.run("INSERT INTO stagings (folder, steps) VALUES (?, ?)", params![folder, Packed(steps)])
    }

    pub fn remove_staging(&self, folder: &RepoPath) -> Result<()> {
        self.run("DELETE FROM stagings WHERE folder = ?", [folder])
    }

    pub fn stagings(&self) -> Result<Vec<(RepoPath, Vec<Rename>)>> {
        self.rows("SELECT folder, steps FROM stagings", [], |row| Ok((row.get(0)?, unpack(row, 1)?)))
    }
}
