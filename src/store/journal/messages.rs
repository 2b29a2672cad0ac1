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

impl Message {
    fn from_row(row: &rusqlite::Row) -> rusqlite::Result<Self> {
        Ok(Self { id: row.get(0)?, time: row.get(1)?, from: row.get(2)?, text: row.get(3)? })
    }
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
    /// A message with a sender wakes an idle recipient. One of ortak's own waits for the recipient's next turn.
    pub fn add_message(
        &self,
        to: SessionId,
        from: Option<SessionId>,
        text: &str,
        topic: Option<&str>,
        landing: Option<LandingId>,
    ) -> Result<()> {
        let sql = "INSERT INTO messages (time, recipient, sender, text, topic, landing, wakes)
                   SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?3 IS NOT NULL
                   WHERE NOT EXISTS (SELECT 1 FROM messages WHERE recipient = ?2 AND read IS NULL AND topic = ?5)";
        self.run(sql, params![Time::now(), to, from, text, topic, landing])
    }

    /// Adds a message of ortak's own that calls for an answer, and so wakes an idle recipient.
    pub fn add_waking_message(&self, to: SessionId, text: &str) -> Result<()> {
        let sql = "INSERT INTO messages (time, recipient, text, wakes) VALUES (?, ?, ?, 1)";
        self.run(sql, params![Time::now(), to, text])
    }

    /// Lists the unread messages that have yet to wake their recipient, oldest first.
    pub fn waking_messages(&self, to: SessionId) -> Result<Vec<Message>> {
        let sql =
            "SELECT id, time, sender, text FROM messages WHERE recipient = ? AND read IS NULL AND wakes ORDER BY id";
        self.rows(sql, [to], Message::from_row)
    }

    /// The session's unread messages stay unread, but won't wake it again.
    pub fn spend_waking_messages(&self, to: SessionId) -> Result<()> {
        self.run("UPDATE messages SET wakes = 0 WHERE recipient = ? AND read IS NULL", [to])
    }

    /// Counts one more waking, and returns how many there have been in a row.
    pub fn count_waking(&self, session: SessionId) -> Result<u32> {
        let sql =
            "INSERT INTO wakings VALUES (?, 1) ON CONFLICT DO UPDATE SET in_a_row = in_a_row + 1 RETURNING in_a_row";
        Ok(self.rows(sql, [session], |row| row.get(0))?.pop().unwrap_or(1))
    }

    pub fn forget_wakings(&self, session: SessionId) -> Result<()> {
        self.run("DELETE FROM wakings WHERE session = ?", [session])
    }

    /// Lists a session's messages, oldest first.
    pub fn messages(&self, to: SessionId, read_too: bool) -> Result<Vec<Message>> {
        let sql = format!(
            "SELECT id, time, sender, text FROM messages WHERE recipient = ? {} ORDER BY id",
            if read_too { "" } else { "AND read IS NULL" }
        );
        self.rows(&sql, [to], Message::from_row)
    }

    pub fn mark_read(&self, to: SessionId, up_to: MessageId) -> Result<()> {
        self.run(
            "UPDATE messages SET read = ? WHERE recipient = ? AND read IS NULL AND id <= ?",
            params![Time::now(), to, up_to],
        )
    }

    /// Whether anyone has been sent a message on this topic, read or not.
    pub fn has_topic(&self, topic: &str) -> Result<bool> {
        let found =
            self.rows("SELECT id FROM messages WHERE topic = ? LIMIT 1", [topic], |row| row.get::<_, i64>(0))?;
        Ok(!found.is_empty())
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
