//! What `rewind`, `park` and `drop` keep: which landings are theirs, and where a session's steps and turns begin.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::columns::{Packed, unpack_optional, unpack_or_default};
use super::{FileId, Journal, LandingId};
use crate::rules::{Result, Revision, SessionId, Time};
use crate::system::caller::Origin;

/// What a landing that took work back was for. This is a stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TakeBack {
    /// It took the session's work to just before this landing.
    Rewind(LandingId),
    /// It took out work that is parked now.
    Parked,
    /// It was a drop, an unpark, or a park that one of those has ended.
    Settled,
}

/// One landing in a session's past.
pub struct PastLanding {
    pub id: LandingId,
    pub file: FileId,
    pub rev: Revision,
    pub time: Time,
    pub command: Option<String>,
    pub origin: Origin,
    /// If it took work back, this has the session whose work that was.
    pub take_back: Option<(SessionId, TakeBack)>,
}

impl Journal {
    pub fn add_take_back(&self, file: FileId, rev: Revision, session: SessionId, purpose: TakeBack) -> Result<()> {
        self.run("INSERT INTO take_backs VALUES (?, ?, ?, ?)", params![file, rev, session, Packed(purpose)])
    }

    /// The landings that took out the work which is parked now.
    pub fn parked(&self) -> Result<Vec<(SessionId, FileId, Revision)>> {
        let sql = "SELECT session, file, rev FROM take_backs WHERE purpose = ? ORDER BY session, file";
        self.rows(sql, [Packed(TakeBack::Parked)], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))
    }

    pub fn parked_sessions(&self) -> Result<Vec<SessionId>> {
        let sql = "SELECT DISTINCT session FROM take_backs WHERE purpose = ? ORDER BY session";
        self.rows(sql, [Packed(TakeBack::Parked)], |row| row.get(0))
    }

    pub fn end_parking(&self, session: SessionId) -> Result<()> {
        let sql = "UPDATE take_backs SET purpose = ? WHERE purpose = ? AND session = ?";
        self.run(sql, params![Packed(TakeBack::Settled), Packed(TakeBack::Parked), session])
    }

    /// Lists, oldest first, the landings that these sessions made or that took back their work.
    pub fn past_landings(&self, sessions: &[SessionId]) -> Result<Vec<PastLanding>> {
        let sessions = serde_json::to_string(sessions).map_err(std::io::Error::from)?;
        let sql = "SELECT landings.id, file, landings.rev, time, command, origin, take_backs.session, purpose
                   FROM landings LEFT JOIN take_backs USING (file, rev) CROSS JOIN files ON files.id = file
                   WHERE NOT temporary AND op != 'forget'
                   AND coalesce(take_backs.session, landings.session) IN (SELECT value FROM json_each(?))
                   ORDER BY landings.id";
        self.rows(sql, [sessions], |row| {
            let purpose = unpack_optional(row, 7)?;
            Ok(PastLanding {
                id: row.get(0)?,
                file: row.get(1)?,
                rev: row.get(2)?,
                time: row.get(3)?,
                command: row.get(4)?,
                origin: unpack_or_default(row, 5)?,
                take_back: row.get::<_, Option<SessionId>>(6)?.zip(purpose),
            })
        })
    }

    pub fn add_prompt(&self, session: SessionId) -> Result<()> {
        self.run("INSERT INTO prompts VALUES (?, ?)", params![session, Time::now()])
    }

    /// Lists the times of a session's prompts, oldest first.
    pub fn prompts(&self, session: SessionId) -> Result<Vec<Time>> {
        self.rows("SELECT time FROM prompts WHERE session = ? ORDER BY time", [session], |row| row.get(0))
    }
}
