//! Changes to several files that have landed, and may not all be on the disk yet.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::Journal;
use super::columns::{Packed, unpack};
use crate::rules::{RepoPath, Result};
use crate::system::Fingerprint;

/// One rename of such a change, into its staging folder or out of it. This is a stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rename {
    pub from: RepoPath,
    pub to: RepoPath,
    /// The file that the step takes from its path in the checkout. It is absent where the path must be free.
    pub displaces: Fingerprint,
}

/// A step as format 2 stored it. Its change had not landed, so it has to be reversed.
#[derive(Deserialize)]
struct UnlandedRename {
    from: RepoPath,
    to: RepoPath,
    moved: Fingerprint,
    /// This is another name of the file that the step replaced.
    backup: Option<RepoPath>,
}

impl UnlandedRename {
    fn reversed(self, folder: &RepoPath) -> Rename {
        match self.backup {
            Some(backup) => Rename { from: backup, to: self.to, displaces: self.moved },
            None if self.to.parent() == *folder => {
                Rename { from: self.to, to: self.from, displaces: Fingerprint::ABSENT }
            }
            None => Rename { from: self.to, to: self.from, displaces: self.moved },
        }
    }
}

impl Journal {
    pub fn add_staging(&self, folder: &RepoPath, steps: &[Rename]) -> Result<()> {
        self.run("INSERT INTO stagings (folder, steps, has_landed) VALUES (?, ?, 1)", params![folder, Packed(steps)])
    }

    pub fn remove_staging(&self, folder: &RepoPath) -> Result<()> {
        self.run("DELETE FROM stagings WHERE folder = ?", [folder])
    }

    /// Each staging folder, with the steps that make the disk agree with the journal.
    pub fn stagings(&self) -> Result<Vec<(RepoPath, Vec<Rename>)>> {
        self.rows("SELECT folder, steps, has_landed FROM stagings", [], |row| {
            let folder = row.get(0)?;
            if row.get(2)? {
                return Ok((folder, unpack(row, 1)?));
            }
            let unlanded: Vec<UnlandedRename> = unpack(row, 1)?;
            let steps = unlanded.into_iter().rev().map(|step| step.reversed(&folder)).collect();
            Ok((folder, steps))
        })
    }
}
