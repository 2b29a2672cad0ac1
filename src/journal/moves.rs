//! Moves of folders whose files are still being journaled.

use rusqlite::params;

use super::Journal;
use crate::base::{RepoPath, Result, SessionId};

#[derive(Debug, Clone, PartialEq)]
pub struct FolderMove {
    pub from: RepoPath,
    pub to: RepoPath,
    /// The folder's inode, which tells whether the move took place.
    pub ino: u64,
    pub session: SessionId,
}

impl Journal {
    pub fn add_folder_move(&self, FolderMove { from, to, ino, session }: &FolderMove) -> Result<()> {
        self.run(
            "INSERT OR REPLACE INTO folder_moves VALUES (?, ?, ?, ?)",
            params![from, to, ino.cast_signed(), session],
        )
    }

    pub fn remove_folder_move(&self, from: &RepoPath) -> Result<()> {
        self.run("DELETE FROM folder_moves WHERE source = ?", [from])
    }

    pub fn folder_moves(&self) -> Result<Vec<FolderMove>> {
        self.rows("SELECT source, target, ino, session FROM folder_moves", [], |row| {
            let ino = row.get::<_, i64>(2)?.cast_unsigned();
            Ok(FolderMove { from: row.get(0)?, to: row.get(1)?, ino, session: row.get(3)? })
        })
    }
}
