//! Moves of folders whose files are still being journaled, and the paths that files have moved away from.

use rusqlite::params;

use super::{FileId, Journal};
use crate::rules::{RepoPath, Result, SessionId};

#[derive(Debug, Clone, PartialEq)]
pub struct FolderMove {
    pub from: RepoPath,
    pub to: RepoPath,
    /// The folder has this inode, which tells whether the move took place.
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

    /// Each path that a file with uncommitted work was the last to move away from.
    pub fn vacated_paths(&self) -> Result<Vec<(RepoPath, FileId)>> {
        let sql = "SELECT vacated.path, file FROM vacated JOIN files ON id = file WHERE pending AND NOT temporary";
        self.rows(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn folder_moves(&self) -> Result<Vec<FolderMove>> {
        self.rows("SELECT source, target, ino, session FROM folder_moves", [], |row| {
            let ino = row.get::<_, i64>(2)?.cast_unsigned();
            Ok(FolderMove { from: row.get(0)?, to: row.get(1)?, ino, session: row.get(3)? })
        })
    }
}
