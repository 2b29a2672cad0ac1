//! What `rewind`, `park` and `drop` keep: which landings are theirs, and where a session's steps and turns begin.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::columns::{Packed, unpack, unpack_optional, unpack_or_default};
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
    /// It was a drop, an unpark, or a park that one of those had ended. Format 2 didn't tell those apart.
    Settled,
    /// As `Rewind`, on the way forward.
    Forward(LandingId),
    /// It parked work that has been unparked since.
    WasParked,
    Unparked,
    /// It parked work that has been dropped since.
    Discarded,
    Dropped,
    /// An undo is work like any other. It has this label only so that the page can say what it was.
    Undo,
}

/// A landing that took a session's work to just before the landing `point`.
pub struct Rewinding {
    pub session: SessionId,
    pub landing: LandingId,
    pub point: LandingId,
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

    /// Gives the landings that parked the session's work the label that says what has become of it.
    pub fn end_parking(&self, session: SessionId, end: TakeBack) -> Result<()> {
        let sql = "UPDATE take_backs SET purpose = ? WHERE purpose = ? AND session = ?";
        self.run(sql, params![Packed(end), Packed(TakeBack::Parked), session])
    }

    pub(super) fn take_back(&self, file: FileId, rev: Revision) -> Result<Option<TakeBack>> {
        self.row("SELECT purpose FROM take_backs WHERE file = ? AND rev = ?", params![file, rev], |row| unpack(row, 0))
    }

    /// Lists the landings of all rewinds, in either direction, oldest first.
    pub fn rewindings(&self) -> Result<Vec<Rewinding>> {
        let sql =
            "SELECT take_backs.session, id, purpose FROM take_backs CROSS JOIN landings USING (file, rev) ORDER BY id";
        let rows = self.rows(sql, [], |row| match unpack(row, 2)? {
            TakeBack::Rewind(point) | TakeBack::Forward(point) => {
                Ok(Some(Rewinding { session: row.get(0)?, landing: row.get(1)?, point }))
            }
            _ => Ok(None),
        })?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// Returns the last landing from `first` on that is work of one of these sessions.
    pub fn last_work(&self, sessions: &[SessionId], first: LandingId) -> Result<Option<LandingId>> {
        let sessions = serde_json::to_string(sessions).map_err(std::io::Error::from)?;
        let sql = "SELECT id FROM landings l WHERE id >= ? AND session IN (SELECT value FROM json_each(?))
                   AND NOT EXISTS (SELECT 1 FROM take_backs WHERE file = l.file AND rev = l.rev AND purpose != ?)
                   ORDER BY id DESC LIMIT 1";
        self.row(sql, params![first, sessions, Packed(TakeBack::Undo)], |row| row.get(0))
    }

    /// Returns the command that a landing was part of.
    pub fn origin_of(&self, file: FileId, rev: Revision) -> Result<Option<Origin>> {
        let sql = "SELECT origin FROM landings WHERE file = ? AND rev = ?";
        Ok(self.row(sql, params![file, rev], |row| unpack_optional(row, 0))?.flatten())
    }

    /// Lists, oldest first, the landings that these sessions made or that took back their work.
    pub fn past_landings(&self, sessions: &[SessionId]) -> Result<Vec<PastLanding>> {
        let sessions = serde_json::to_string(sessions).map_err(std::io::Error::from)?;
        let sql = "SELECT l.id, l.file, l.rev, time, command, origin, t.session, purpose FROM landings l
                   LEFT JOIN take_backs t ON t.file = l.file AND t.rev = l.rev AND purpose != ?
                   CROSS JOIN files ON files.id = l.file
                   WHERE NOT temporary AND op != 'forget'
                   AND coalesce(t.session, l.session) IN (SELECT value FROM json_each(?))
                   ORDER BY l.id";
        self.rows(sql, params![Packed(TakeBack::Undo), sessions], |row| {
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
