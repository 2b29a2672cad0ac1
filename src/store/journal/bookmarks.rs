//! Where each session stands with each file.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::columns::{Packed, unpack_or_default};
use super::{FileId, Journal};
use crate::rules::sight::Shown;
use crate::rules::{RepoPath, Result, Revision, SessionId};

/// A bookmark is what one session has seen of one file. `schema.sql` and `format-2.sql` explain the fields.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    pub seen: Option<Revision>,
    pub shown: Shown,
    /// The table calls this column `glance`.
    pub reread: Revision,
    pub has_read: bool,
    pub refused: bool,
    pub warned: Revision,
    pub freed: Revision,
}

impl Bookmark {
    /// Takes the bookmark back to `rev`, because the landings above that are being rewritten.
    pub fn forget_above(&mut self, rev: Revision) {
        self.seen = self.seen.min(Some(rev));
        self.reread = self.reread.min(rev);
        self.warned = self.warned.min(rev);
        self.shown.forget_above(rev);
    }

    /// Makes what the session has seen since `earlier` count for nothing.
    pub fn go_back_to(&mut self, earlier: Self) {
        self.seen = self.seen.min(earlier.seen);
        self.reread = self.reread.min(earlier.reread);
        self.shown = earlier.shown;
    }
}

/// A session's read of a file that has no row yet.
pub struct EarlyRead {
    pub session: SessionId,
    /// The session saw all of the file.
    pub is_whole: bool,
}

impl Journal {
    pub fn bookmarks(&self, file: FileId) -> Result<Vec<(SessionId, Bookmark)>> {
        self.rows(
            "SELECT session, seen, glance, has_read, refused, warned, freed, shown FROM bookmarks WHERE file = ?",
            [file],
            |row| {
                let bookmark = Bookmark {
                    seen: row.get(1)?,
                    shown: unpack_or_default(row, 7)?,
                    reread: row.get(2)?,
                    has_read: row.get(3)?,
                    refused: row.get(4)?,
                    warned: row.get(5)?,
                    freed: row.get(6)?,
                };
                Ok((row.get(0)?, bookmark))
            },
        )
    }

    pub fn save_bookmark(&self, file: FileId, session: SessionId, bookmark: &Bookmark) -> Result<()> {
        let Bookmark { seen, shown, reread, has_read, refused, warned, freed } = bookmark;
        let shown = if *shown == Shown::default() { None } else { Some(Packed(shown)) };
        self.run(
            "INSERT OR REPLACE INTO bookmarks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![file, session, seen, reread, has_read, refused, warned, freed, shown],
        )
    }

    /// The files that the session has read or been refused on, and that have changed since it saw them.
    pub fn files_behind(&self, session: SessionId) -> Result<Vec<FileId>> {
        let sql = "SELECT id FROM files JOIN bookmarks ON file = id
                   WHERE session = ? AND (has_read OR refused) AND rev > coalesce(seen, 0) AND NOT temporary ORDER BY path";
        self.rows(sql, [session], |row| row.get(0))
    }

    pub fn add_read(&self, path: &RepoPath, session: SessionId, seen: bool) -> Result<()> {
        self.run(
            "INSERT INTO reads VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET seen = 1 WHERE excluded.seen > seen",
            params![path, session, seen],
        )
    }

    /// Lists who has read a file that has no row.
    pub fn reads(&self, path: &RepoPath) -> Result<Vec<EarlyRead>> {
        self.rows("SELECT session, seen FROM reads WHERE path = ?", [path], |row| {
            Ok(EarlyRead { session: row.get(0)?, is_whole: row.get(1)? })
        })
    }

    pub fn remove_reads(&self, path: &RepoPath) -> Result<()> {
        self.run("DELETE FROM reads WHERE path = ?", [path])
    }
}
