//! Reported errors, and the recent edits that they are matched against.

use rusqlite::params;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use super::columns::{numbers, words};
use super::{FileId, Journal};
use crate::rules::{RepoPath, Result, SessionId, Time};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorId(pub i64);

numbers!(ErrorId);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ErrorState {
    Open,
    Resolved,
    /// Nobody was left to fix it.
    Lapsed,
}

words!(ErrorState);

/// `schema.sql` explains the fields.
#[derive(Debug, Clone)]
pub struct ReportedError {
    pub id: ErrorId,
    pub time: Time,
    pub reporter: SessionId,
    pub text: String,
    pub command: Option<String>,
    pub signature: String,
    pub owner: SessionId,
    pub assigned: Time,
    pub reason: String,
    pub state: ErrorState,
    pub closed: Option<Time>,
}

/// A session's last landing on a file.
pub struct RecentEdit {
    pub file: FileId,
    /// This is one of the paths that the file had lately.
    pub path: RepoPath,
    pub session: SessionId,
    pub time: Time,
}

impl Journal {
    /// Saves an error that `by` has brought to this state. One with the default `id` is a new one.
    pub fn save_error(&self, error: &ReportedError, by: Option<SessionId>) -> Result<ErrorId> {
        let ReportedError { id, time, reporter, text, command, signature, owner, assigned, reason, state, closed } =
            error;
        let saved = self.insert(
            "REPLACE INTO errors VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![id, time, reporter, text, command, signature, owner, assigned, reason, state, closed],
        )?;
        let why = if *state == ErrorState::Resolved { "" } else { reason };
        let step = params![saved, closed.unwrap_or(*assigned), by, owner, state, why, *id == ErrorId::default()];
        self.run("INSERT INTO error_steps VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", step)?;
        Ok(ErrorId(saved))
    }

    /// Lists the errors, oldest first.
    pub fn errors(&self, only_open: bool) -> Result<Vec<ReportedError>> {
        let filter = if only_open { "WHERE state = 'open'" } else { "" };
        self.rows(&format!("SELECT * FROM errors {filter} ORDER BY id"), [], |row| {
            Ok(ReportedError {
                id: row.get(0)?,
                time: row.get(1)?,
                reporter: row.get(2)?,
                text: row.get(3)?,
                command: row.get(4)?,
                signature: row.get(5)?,
                owner: row.get(6)?,
                assigned: row.get(7)?,
                reason: row.get(8)?,
                state: row.get(9)?,
                closed: row.get(10)?,
            })
        })
    }

    pub fn errors_open_at(&self, time: Time) -> Result<Vec<ErrorId>> {
        self.rows("SELECT id FROM errors WHERE ?1 BETWEEN time AND coalesce(closed, ?1)", [time], |row| row.get(0))
    }

    pub fn add_stopped(&self, session: SessionId) -> Result<()> {
        self.run("INSERT OR IGNORE INTO stopped VALUES (?)", [session])
    }

    pub fn take_stopped(&self) -> Result<Vec<SessionId>> {
        self.rows("DELETE FROM stopped RETURNING session", [], |row| row.get(0))
    }

    /// Lists the edits, newest first. The uncommitted work that the first mount found is of unknown age, and is left
    /// out.
    pub fn edits_since(&self, time: Time) -> Result<Vec<RecentEdit>> {
        let sql = "SELECT file, landings.path, session, max(time) FROM landings CROSS JOIN files ON files.id = file
                   WHERE landings.id > coalesce((SELECT id FROM landings WHERE time <= ? ORDER BY id DESC LIMIT 1), 0)
                   AND NOT temporary AND (session != ? OR program IS NOT NULL) GROUP BY 1, 2, 3 ORDER BY 4 DESC";
        self.rows(sql, params![time, SessionId::HUMAN], |row| {
            Ok(RecentEdit { file: row.get(0)?, path: row.get(1)?, session: row.get(2)?, time: row.get(3)? })
        })
    }
}
