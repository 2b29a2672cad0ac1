//! The arbiter's rulings.

use rusqlite::params;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use super::columns::{Packed, unpack, words};
use super::{FileId, Journal};
use crate::rules::weave::LineId;
use crate::rules::{Result, Revision, SessionId, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Decision {
    Allow,
    Deny,
    /// It chose an error's owner.
    Assign,
    /// The answer was unusable or late, or the command failed.
    Failed,
}

words!(Decision);

/// What the arbiter was asked about. This is a stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Matter {
    Conflict { intent: Option<String>, takes_file: bool, stakes: Vec<Stake> },
    Error { signature: String, suspects: Vec<SessionId> },
}

/// A region, in terms that edits elsewhere in its file don't change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stake {
    pub owner: SessionId,
    pub intent: Option<String>,
    pub rev: Revision,
    /// These are the region's lines, or the removed ones at the place of a deletion.
    pub lines: Vec<LineId>,
}

/// `schema.sql` explains the fields.
#[derive(Debug, Clone)]
pub struct Ruling {
    pub time: Time,
    pub session: SessionId,
    pub file: Option<FileId>,
    pub matter: Matter,
    pub decision: Decision,
    pub owner: Option<SessionId>,
    pub reason: String,
}

impl Journal {
    pub fn add_ruling(&self, ruling: &Ruling, prompt: &str) -> Result<()> {
        let Ruling { time, session, file, matter, decision, owner, reason } = ruling;
        self.run(
            "INSERT INTO rulings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![time, session, file, Packed(matter), prompt, decision, owner, reason],
        )
    }

    /// Lists, newest first, the latest rulings on a session's conflicts in a file, or with no file on the errors that
    /// it reported.
    pub fn rulings(&self, session: SessionId, file: Option<FileId>) -> Result<Vec<Ruling>> {
        let sql = "SELECT time, matter, decision, owner, reason FROM rulings WHERE session = ? AND file IS ?
                   ORDER BY id DESC LIMIT 64";
        self.rows(sql, params![session, file], |row| {
            Ok(Ruling {
                time: row.get(0)?,
                session,
                file,
                matter: unpack(row, 1)?,
                decision: row.get(2)?,
                owner: row.get(3)?,
                reason: row.get(4)?,
            })
        })
    }
}
