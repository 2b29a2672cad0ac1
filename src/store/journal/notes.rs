//! Notes on files and lines, and claims on a person's or `unknown`'s work.

use rusqlite::params;

use super::columns::{Packed, unpack};
use super::{FileId, Journal};
use crate::rules::weave::{Claim, LineId};
use crate::rules::{Result, SessionId, Time};

#[derive(Debug, Clone)]
pub struct Note {
    /// A note on the whole file has no line.
    pub line: Option<LineId>,
    pub session: SessionId,
    pub time: Time,
    pub text: String,
}

impl Journal {
    pub fn add_note(&self, file: FileId, note: &Note) -> Result<()> {
        self.run(
            "INSERT INTO notes (file, line, session, time, text) VALUES (?, ?, ?, ?, ?)",
            params![file, Packed(note.line), note.session, note.time, note.text],
        )
    }

    /// Lists a file's notes, oldest first.
    pub fn notes(&self, file: FileId) -> Result<Vec<Note>> {
        self.rows("SELECT line, session, time, text FROM notes WHERE file = ? ORDER BY id", [file], |row| {
            Ok(Note { line: unpack(row, 0)?, session: row.get(1)?, time: row.get(2)?, text: row.get(3)? })
        })
    }

    pub fn add_claim(&self, file: FileId, claim: &Claim) -> Result<()> {
        self.run(
            "INSERT INTO claims VALUES (?, ?, ?, ?, ?, ?)",
            params![file, claim.from, claim.after, claim.up_to, claim.by, Time::now()],
        )
    }

    /// Lists the claims on a file, oldest first.
    pub(super) fn claims(&self, file: FileId) -> Result<Vec<Claim>> {
        self.rows("SELECT source, after, up_to, session FROM claims WHERE file = ? ORDER BY rowid", [file], |row| {
            Ok(Claim { from: row.get(0)?, after: row.get(1)?, up_to: row.get(2)?, by: row.get(3)? })
        })
    }
}
