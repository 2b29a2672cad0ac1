//! Sessions, and the shells that have joined them.

use rusqlite::params;

use super::Journal;
use super::columns::{Packed, unpack};
use crate::base::{Result, SessionId, SessionName, Time};
use crate::caller::ProcessId;
use crate::weave::Epoch;

/// `schema.sql` explains the fields.
#[derive(Debug, Clone)]
pub struct Session {
    pub id: SessionId,
    pub name: String,
    pub parent: Option<SessionId>,
    pub intent: Option<String>,
    pub harness: Option<String>,
    pub started: Time,
    pub start_epoch: Epoch,
    pub last_active: Time,
    pub ended: Option<Time>,
    pub runners: Vec<ProcessId>,
}

impl Journal {
    pub fn sessions(&self) -> Result<Vec<Session>> {
        self.rows("SELECT id, name, intent, harness, started, start_epoch, last_active, ended, runners, parent FROM sessions ORDER BY id", [], |row| {
            Ok(Session {
                id: row.get(0)?,
                name: row.get(1)?,
                intent: row.get(2)?,
                harness: row.get(3)?,
                started: row.get(4)?,
                start_epoch: row.get(5)?,
                last_active: row.get(6)?,
                ended: row.get(7)?,
                runners: unpack(row, 8)?,
parent: row.get(9)?,
            })
        })
    }

    pub fn save_session(&self, session: &Session) -> Result<()> {
        let Session { id, name, parent, intent, harness, started, start_epoch, last_active, ended, runners } = session;
        let sql = "INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.run(
            sql,
            params![id, name, parent, intent, harness, started, start_epoch, last_active, ended, Packed(runners)],
        )
    }

    pub fn add_shell(&self, shell: ProcessId, name: &SessionName) -> Result<()> {
        self.run(
            "INSERT OR REPLACE INTO shells VALUES (?, ?, ?)",
            params![shell.pid, shell.started.cast_signed(), name.as_str()],
        )
    }

    pub fn shells(&self) -> Result<Vec<(ProcessId, String)>> {
        self.rows("SELECT pid, started, name FROM shells", [], |row| {
            Ok((ProcessId { pid: row.get(0)?, started: row.get::<_, i64>(1)?.cast_unsigned() }, row.get(2)?))
        })
    }
}
