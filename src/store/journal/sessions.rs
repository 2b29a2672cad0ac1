//! Sessions, and the shells and conversations that have joined them.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::Journal;
use super::columns::{Packed, unpack, words};
use crate::rules::weave::Epoch;
use crate::rules::{Result, SessionId, SessionName, Time};
use crate::system::caller::ProcessId;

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
    pub intent_is_prompt: bool,
    pub is_subagent: bool,
    pub is_idle: bool,
    pub hooks: Hooks,
}

/// Whether a harness's hooks have spoken for a session since it last started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Hooks {
    Unheard,
    /// `ortak run` has given them to the harness, which may first call them at a prompt.
    Supplied,
    Heard,
}

words!(Hooks);

/// How a process has been given its session, and the table that keeps those.
#[derive(Clone, Copy, strum::Display)]
pub enum Joined {
    #[strum(to_string = "shells")]
    Shell,
    #[strum(to_string = "runs")]
    Run,
}

impl Journal {
    pub fn sessions(&self) -> Result<Vec<Session>> {
        self.rows("SELECT * FROM sessions ORDER BY id", [], |row| {
            Ok(Session {
                id: row.get(0)?,
                name: row.get(1)?,
                parent: row.get(2)?,
                intent: row.get(3)?,
                harness: row.get(4)?,
                started: row.get(5)?,
                start_epoch: row.get(6)?,
                last_active: row.get(7)?,
                ended: row.get(8)?,
                runners: unpack(row, 9)?,
                intent_is_prompt: row.get(10)?,
                is_subagent: row.get(11)?,
                is_idle: row.get(12)?,
                hooks: row.get(13)?,
            })
        })
    }

    pub fn save_session(&self, session: &Session) -> Result<()> {
        let Session { id, name, parent, intent, harness, started, start_epoch, last_active, ended, .. } = session;
        self.run(
            "INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                id,
                name,
                parent,
                intent,
                harness,
                started,
                start_epoch,
                last_active,
                ended,
                Packed(&session.runners),
                session.intent_is_prompt,
                session.is_subagent,
                session.is_idle,
                session.hooks
            ],
        )
    }

    pub fn save_conversation(&self, id: &str, session: SessionId) -> Result<()> {
        self.run("INSERT OR REPLACE INTO conversations VALUES (?, ?)", params![id, session])
    }

    pub fn conversation(&self, id: &str) -> Result<Option<SessionId>> {
        self.row("SELECT session FROM conversations WHERE id = ?", [id], |row| row.get(0))
    }

    pub fn add_member(&self, table: Joined, process: ProcessId, name: &SessionName) -> Result<()> {
        self.run(
            &format!("INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)"),
            params![process.pid, process.started.cast_signed(), name.as_str()],
        )
    }

    pub fn members(&self, table: Joined) -> Result<Vec<(ProcessId, String)>> {
        self.rows(&format!("SELECT pid, started, name FROM {table}"), [], |row| {
            Ok((ProcessId { pid: row.get(0)?, started: row.get::<_, i64>(1)?.cast_unsigned() }, row.get(2)?))
        })
    }
}
