//! What the keeping of copies asks of the journal.

use rusqlite::params;

use super::{FileId, Journal};
use crate::rules::{RepoPath, Result, SessionId, Time};

/// A copy as format 2 listed it. Its content is the file that `id` names in the store's folder `kept`.
pub struct ListedCopy {
    pub id: String,
    pub path: RepoPath,
    pub session: SessionId,
    pub time: Time,
    pub mode: u32,
}

pub struct LastWriter {
    pub session: SessionId,
    /// The file is all that session's work.
    pub is_sole: bool,
}

impl Journal {
    /// Lists the copies, oldest first.
    pub fn listed_copies(&self) -> Result<Vec<ListedCopy>> {
        self.rows("SELECT id, path, session, time, mode FROM kept ORDER BY time, rowid", [], |row| {
            Ok(ListedCopy {
                id: row.get(0)?,
                path: row.get(1)?,
                session: row.get(2)?,
                time: row.get(3)?,
                mode: row.get(4)?,
            })
        })
    }

    pub fn clear_listed_copies(&self) -> Result<()> {
        self.run("DELETE FROM kept", [])
    }

    pub fn writer_of_ignored(&self, path: &RepoPath, ino: u64) -> Result<Option<String>> {
        let sql = "SELECT session FROM last_writers WHERE path = ? AND ino = ?";
        self.row(sql, params![path, ino.cast_signed()], |row| row.get(0))
    }

    /// Records the file's inode and the name of its last writer. With `None`, the writer is forgotten.
    pub fn set_writer_of_ignored(&self, path: &RepoPath, writer: Option<(u64, &str)>) -> Result<()> {
        let Some((ino, session)) = writer else { return self.run("DELETE FROM last_writers WHERE path = ?", [path]) };
        self.run("INSERT OR REPLACE INTO last_writers VALUES (?, ?, ?)", params![path, ino.cast_signed(), session])
    }

    pub fn false_caches(&self) -> Result<Vec<RepoPath>> {
        self.rows("SELECT folder FROM false_caches", [], |row| row.get(0))
    }

    pub fn set_false_cache(&self, folder: &RepoPath, is_false: bool) -> Result<()> {
        let sql = if is_false {
            "INSERT OR IGNORE INTO false_caches VALUES (?)"
        } else {
            "DELETE FROM false_caches WHERE folder = ?"
        };
        self.run(sql, [folder])
    }

    pub fn last_writer(&self, file: FileId) -> Result<Option<LastWriter>> {
        let sql = "SELECT session, (SELECT head_path IS NULL FROM files WHERE id = ?1)
                   AND NOT EXISTS (SELECT 1 FROM landings WHERE file = ?1 AND session != last.session)
                   FROM landings AS last WHERE file = ?1 ORDER BY rev DESC LIMIT 1";
        self.row(sql, [file], |row| Ok(LastWriter { session: row.get(0)?, is_sole: row.get(1)? }))
    }

    pub fn count_unread_on(&self, to: SessionId, topics: &str) -> Result<u32> {
        let sql = "SELECT count(*) FROM messages WHERE recipient = ? AND read IS NULL AND topic GLOB ?";
        Ok(self.row(sql, params![to, topics], |row| row.get(0))?.unwrap_or_default())
    }
}
