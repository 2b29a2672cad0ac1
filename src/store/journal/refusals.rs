//! Refused writes, with their reports and what they would have written.

use rusqlite::params;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use super::columns::{Packed, unpack, unpack_optional, unpack_or_default, words};
use super::{FileId, Journal};
use crate::rules::gate::Subject;
use crate::rules::weave::Basis;
use crate::rules::{RepoPath, Result, Revision, SessionId, Time};

/// A landing is held against at most this many of its session's open refusals on the file.
const MAX_OPEN: u32 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RefusalKind {
    Stale,
    Region,
    /// Another session was rewriting the file.
    Busy,
    /// A git command would have swept up another's work.
    Git,
    /// An error was open, and the session owned none.
    Line,
    /// The session hadn't said what it is working on.
    Intent,
}

words!(RefusalKind);

/// `schema.sql` and `format-2.sql` explain the fields.
#[derive(Debug, Clone)]
pub struct Refusal {
    pub time: Time,
    pub session: SessionId,
    pub file: Option<FileId>,
    pub path: RepoPath,
    pub kind: RefusalKind,
    pub program: String,
    pub command: String,
    pub report: String,
    pub causes: Vec<Revision>,
    pub settled_by: Option<Revision>,
    pub content: Option<String>,
    pub subject: Subject,
    pub basis: Option<Basis>,
}

impl Journal {
    /// A retry loop's refusals share a row, which moves to the end.
    pub fn add_refusal(&self, refusal: &Refusal) -> Result<()> {
        let Refusal {
            time, session, file, path, kind, program, command, report, causes, content, subject, basis, ..
        } = refusal;
        let repeated = "DELETE FROM refusals WHERE id = (SELECT max(id) FROM refusals WHERE file IS ?1 AND session = ?2 AND settled_by IS NULL)
                        AND command = ?3 AND kind = ?4 AND causes = ?5 AND content IS ?6 AND time > ?7 - 1000 RETURNING coalesce(first_id, id)";
        let like = params![file, session, command, kind, Packed(causes), content, time];
        let first: Option<i64> = self.rows(repeated, like, |row| row.get(0))?.pop();
        let sql = "INSERT INTO refusals
                   (time, session, file, path, kind, program, command, report, causes, content, subject, basis, first_id)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.run(
            sql,
            params![
                time,
                session,
                file,
                path,
                kind,
                program,
                command,
                report,
                Packed(causes),
                content,
                Packed(subject),
                basis.map(Packed),
                first
            ],
        )
    }

    /// The sessions that have a refusal on this file which no landing has settled.
    pub fn refused_on(&self, file: FileId) -> Result<Vec<SessionId>> {
        self.rows("SELECT DISTINCT session FROM refusals WHERE file = ? AND settled_by IS NULL", [file], |row| {
            row.get(0)
        })
    }

    /// Lists the refusals since then that no landing has settled, newest first. Of those with one session, file and
    /// kind, it has only the latest.
    pub fn unsettled_refusals(&self, since: Time) -> Result<Vec<(SessionId, i64)>> {
        let sql = "SELECT session, coalesce(first_id, id), max(id) FROM refusals INDEXED BY open_refusals
                   WHERE settled_by IS NULL AND time > ? GROUP BY session, file, kind ORDER BY 3 DESC";
        self.rows(sql, [since], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Lists the session's latest refusals on the file that no landing has settled, each with its row.
    pub fn open_refusals(&self, file: FileId, session: SessionId) -> Result<Vec<(i64, Subject)>> {
        let sql = "SELECT id, subject FROM refusals WHERE file = ? AND session = ? AND settled_by IS NULL ORDER BY id DESC LIMIT ?";
        self.rows(sql, params![file, session, MAX_OPEN], |row| Ok((row.get(0)?, unpack_or_default(row, 1)?)))
    }

    pub fn settle_refusal(&self, row: i64, rev: Revision) -> Result<()> {
        self.run("UPDATE refusals SET settled_by = ? WHERE id = ?", params![rev, row])
    }

    /// Notes that a refused command has got through another way. A refusal that it never heard of is dropped.
    pub fn settle_command(
        &self,
        (file, rev): (FileId, Revision),
        session: SessionId,
        command: &str,
        was_told: bool,
    ) -> Result<()> {
        let sql = if was_told {
            "UPDATE refusals SET settled_by = ?1 WHERE file = ?2 AND session = ?3 AND command = ?4 AND settled_by IS NULL"
        } else {
            "DELETE FROM refusals WHERE file = ?2 AND session = ?3 AND command = ?4 AND settled_by = ?1"
        };
        self.run(sql, params![rev, file, session, command])
    }

    /// Whether a save of another file with this content was refused, lately.
    pub fn was_refused_elsewhere(&self, file: FileId, token: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM (SELECT file, content FROM refusals ORDER BY id DESC LIMIT 1000) WHERE content = ? AND file != ?";
        self.has_row(sql, params![token, file])
    }

    /// The last `limit` refusals of that session on that path, newest first. `None` means any.
    pub fn refusals(&self, session: Option<SessionId>, path: Option<&RepoPath>, limit: u32) -> Result<Vec<Refusal>> {
        let sql = format!(
            "{COLUMNS} WHERE (?1 IS NULL OR session = ?1) AND (?2 IS NULL OR path = ?2) ORDER BY id DESC LIMIT ?3"
        );
        self.rows(&sql, params![session, path, limit], refusal)
    }

    /// The last `limit` refusals on a file under any of its names, newest first.
    pub fn refusals_on(&self, file: FileId, limit: u32) -> Result<Vec<Refusal>> {
        self.rows(&format!("{COLUMNS} WHERE file = ? ORDER BY id DESC LIMIT ?"), params![file, limit], refusal)
    }
}

const COLUMNS: &str = "SELECT time, session, file, path, kind, program, command, report, causes, settled_by, content, subject, basis FROM refusals";

fn refusal(row: &rusqlite::Row) -> rusqlite::Result<Refusal> {
    Ok(Refusal {
        time: row.get(0)?,
        session: row.get(1)?,
        file: row.get(2)?,
        path: row.get(3)?,
        kind: row.get(4)?,
        program: row.get(5)?,
        command: row.get(6)?,
        report: row.get(7)?,
        causes: unpack(row, 8)?,
        settled_by: row.get(9)?,
        content: row.get(10)?,
        subject: unpack_or_default(row, 11)?,
        basis: unpack_optional(row, 12)?,
    })
}
