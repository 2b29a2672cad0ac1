//! Messages between sessions, and who is waiting for whose lines.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::columns::{Packed, numbers, unpack};
use super::{FileId, Journal, LandingId};
use crate::rules::weave::LineId;
use crate::rules::{Result, SessionId, Time};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MessageId(pub i64);

numbers!(MessageId);

#[derive(Debug, Clone)]
pub struct Message {
    pub id: MessageId,
    pub time: Time,
    /// A message from ortak itself has no sender.
    pub from: Option<SessionId>,
    pub text: String,
}

/// A refused agent wants the owner's region at `anchor`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Wait {
    pub file: FileId,
    pub owner: SessionId,
    pub anchor: Option<LineId>,
}

impl Journal {
    /// With a `topic`, nothing is added while a message on that topic is unread.
    /// With a `landing`, the message goes if that landing is amended before it is read.
    pub fn add_message(
        &self,
        to: SessionId,
        from: Option<SessionId>,
        text: &str,
        topic: Option<&str>,
        landing: Option<LandingId>,
    ) -> Result<()> {
        let sql = "INSERT INTO messages (time, recipient, sender, text, topic, landing) SELECT ?1, ?2, ?3, ?4, ?5, ?6
                   WHERE NOT EXISTS (SELECT 1 FROM messages WHERE recipient = ?2 AND read IS NULL AND topic = ?5)";
        self.run(sql, params![Time::now(), to, from, text, topic, landing])
    }

    /// Lists a session's messages, oldest first.
    pub fn messages(&self, to: SessionId, read_too: bool) -> Result<Vec<Message>> {
        let sql = format!(
            "SELECT id, time, sender, text FROM messages WHERE recipient = ? {} ORDER BY id",
            if read_too { "" } else { "AND read IS NULL" }
        );
        self.rows(&sql, [to], |row| {
            Ok(Message { id: row.get(0)?, time: row.get(1)?, from: row.get(2)?, text: row.get(3)? })
        })
    }

    pub fn mark_read(&self, to: SessionId, up_to: MessageId) -> Result<()> {
        self.run(
            "UPDATE messages SET read = ? WHERE recipient = ? AND read IS NULL AND id <= ?",
            params![Time::now(), to, up_to],
        )
    }

    pub fn withdraw_messages(&self, topic: &str) -> Result<()> {
        self.run("DELETE FROM messages WHERE read IS NULL AND topic = ?", [topic])
    }

    pub fn add_wait(&self, waiter: SessionId, wait: &Wait) -> Result<()> {
        self.run(
            "INSERT OR IGNORE INTO waits VALUES (?, ?, ?, ?)",
            params![waiter, wait.file, wait.owner, Packed(wait.anchor)],
        )
    }

    /// Lists a session's waits. Those on one file and owner come together.
    pub fn waits(&self, waiter: SessionId) -> Result<Vec<Wait>> {
        let sql = "SELECT file, owner, anchor FROM waits WHERE waiter = ? ORDER BY file, owner";
        self.rows(sql, [waiter], |row| Ok(Wait { file: row.get(0)?, owner: row.get(1)?, anchor: unpack(row, 2)? }))
    }

    /// Ends a session's waits on a file for that owner, or with `None` for any owner.
    pub fn end_waits(&self, waiter: SessionId, file: FileId, owner: Option<SessionId>) -> Result<()> {
        self.run(
            "DELETE FROM waits WHERE waiter = ?1 AND file = ?2 AND (?3 IS NULL OR owner = ?3)",
            params![waiter, file, owner],
        )
    }
}
