//! The list of ignored files that agents have deleted.

use rusqlite::params;

use super::Journal;
use crate::base::{RepoPath, Result, SessionId, Time};

#[derive(Debug, Clone)]
pub struct Kept {
    pub id: String,
    pub path: RepoPath,
    pub session: SessionId,
    pub time: Time,
    pub size: u64,
    pub mode: u32,
}

impl Journal {
    pub fn add_kept(&self, Kept { id, path, session, time, size, mode }: &Kept) -> Result<()> {
        self.run(
            "INSERT INTO kept VALUES (?, ?, ?, ?, ?, ?)",
            params![id, path, session, time, size.cast_signed(), mode],
        )
    }

    pub fn remove_kept(&self, id: &str) -> Result<()> {
        self.run("DELETE FROM kept WHERE id = ?", [id])
    }

    /// Oldest first, as far as `goes_on` says.
    pub fn kept(&self, mut goes_on: impl FnMut(&Kept) -> bool) -> Result<Vec<Kept>> {
        let mut query = self.db.prepare_cached("SELECT id, path, session, time, size, mode FROM kept ORDER BY time")?;
        let rows = query.query_map([], |row| {
            let (id, path, session, time) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
            Ok(Kept { id, path, session, time, size: row.get::<_, i64>(4)?.cast_unsigned(), mode: row.get(5)? })
        })?;
        Ok(rows.take_while(|row| row.as_ref().map_or(true, &mut goes_on)).collect::<rusqlite::Result<_>>()?)
    }

    pub fn count_unread_on(&self, to: SessionId, topics: &str) -> Result<u32> {
        let sql = "SELECT count(*) FROM messages WHERE recipient = ? AND read IS NULL AND topic GLOB ?";
        Ok(self.row(sql, params![to, topics], |row| row.get(0))?.unwrap_or_default())
    }
}
