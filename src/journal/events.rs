//! Everything that happened, from whichever table, in one shape. Each question walks one table by its ids
//! and stops at a limit, so a long journal makes no difference to its first rows.

use std::ops::RangeInclusive;

use rusqlite::ToSql;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use super::columns::unpack;
use super::{FileId, Journal};
use crate::base::{RepoPath, Result, Revision, SessionId, Time};
use crate::weave::Patch;

/// How many landings count as the latest.
const RECENT: u32 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum EventKind {
    Landing,
    Refusal,
    Message,
    Note,
    Error,
    Ruling,
    Publish,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventId {
    pub kind: EventKind,
    pub row: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Event {
    pub id: EventId,
    pub time: Time,
    /// Who acted. For a message from ortak itself, who got it.
    pub session: SessionId,
    /// The recipient of a session's message, or the owner of an error.
    pub other: Option<SessionId>,
    pub file: Option<FileId>,
    pub path: Option<RepoPath>,
    /// The revision that a landing made, or that settled a refusal.
    pub rev: Option<Revision>,
    /// A landing's operation, a refusal's kind, an error's state, a ruling's decision or a publish's branch.
    pub word: String,
    /// At most its first 2,000 characters. For a publish, its commit.
    pub reason: Option<String>,
    pub command: Option<String>,
}

/// Every part that is given must hold.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct EventFilter {
    pub session: Option<SessionId>,
    /// Part of the path. An event with no path has to mention it.
    pub path: Option<RepoPath>,
    /// Case matters only in changed lines and in long texts.
    pub text: Option<String>,
    pub revisions: Option<(FileId, RangeInclusive<Revision>)>,
}

impl EventKind {
    /// The columns of [`Event`], then the long text that goes with it.
    fn rows(self) -> String {
        let select = match self {
            Self::Landing => {
                "l.id, time, session, NULL, file, l.path, l.rev, iif(forced, 'forced ' || op, op), note, command, diff
                 FROM landings l CROSS JOIN files ON files.id = file WHERE NOT temporary"
            }
            Self::Refusal => {
                "id, time, session, NULL, file, path, settled_by, kind,
                 substr(report, 1, instr(report || char(10), char(10)) - 1), command, report FROM refusals"
            }
            Self::Message => {
                "id, time, coalesce(sender, recipient), iif(sender IS NULL, NULL, recipient), NULL, NULL, NULL, '',
                 text, NULL, text FROM messages"
            }
            Self::Note => {
                "notes.id, time, session, NULL, file, path, NULL, '', text, NULL, text
                 FROM notes CROSS JOIN files ON files.id = file"
            }
            Self::Error => "id, time, reporter, owner, NULL, NULL, NULL, state, reason, command, text FROM errors",
            Self::Ruling => {
                "id, time, session, owner, file, (SELECT path FROM files WHERE files.id = file), NULL, decision,
                 reason, NULL, prompt FROM rulings"
            }
            Self::Publish => {
                "id, time, session, NULL, NULL, NULL, NULL, branch, commit_id, NULL,
                 (SELECT group_concat(path, char(10)) FROM publish_marks CROSS JOIN files ON files.id = file
                  WHERE publish = publishes.id) FROM publishes"
            }
        };
        format!(
            "WITH events (id, time, session, other, file, path, rev, word, reason, command, body) AS (SELECT {select})"
        )
    }
}

impl Journal {
    /// Up to `limit` events of one kind among those rows, from the newest down or from the oldest up.
    pub fn events(
        &self,
        kind: EventKind,
        rows: RangeInclusive<i64>,
        filter: &EventFilter,
        newest_first: bool,
        limit: usize,
    ) -> Result<Vec<Event>> {
        let mut tests = Vec::new();
        let mut values: Vec<&dyn ToSql> = Vec::new();
        match &filter.revisions {
            Some((file, revs)) => {
                tests.push("file = ? AND rev BETWEEN ? AND ?");
                values.extend([file as &dyn ToSql, revs.start(), revs.end()]);
            }
            None => {
                tests.push("id BETWEEN ? AND ?");
                values.extend([rows.start() as &dyn ToSql, rows.end()]);
            }
        }
        if let Some(session) = &filter.session {
            tests.push("? IN (session, other)");
            values.push(session);
        }
        if let Some(path) = &filter.path {
            tests.push("instr(coalesce(path, CAST(body AS BLOB)), ?)");
            values.push(path);
        }
        if let Some(text) = &filter.text {
            tests.push(
                "(instr(lower(concat_ws(char(10), word, reason, command, path)), lower(?))
                  OR instr(CAST(body AS BLOB), CAST(? AS BLOB)))",
            );
            values.extend([text as &dyn ToSql, text]);
        }
        let sql = format!(
            "{} SELECT id, time, session, other, file, path, rev, word, substr(reason, 1, 2000), substr(command, 1, 2000)
             FROM events WHERE {} ORDER BY id {} LIMIT {limit}",
            kind.rows(),
            tests.join(" AND "),
            if newest_first { "DESC" } else { "ASC" }
        );
        self.rows(&sql, &values[..], |row| {
            Ok(Event {
                id: EventId { kind, row: row.get(0)? },
                time: row.get(1)?,
                session: row.get(2)?,
                other: row.get(3)?,
                file: row.get(4)?,
                path: row.get(5)?,
                rev: row.get(6)?,
                word: row.get(7)?,
                reason: row.get(8)?,
                command: row.get(9)?,
            })
        })
    }

    pub fn event(&self, id: EventId) -> Result<Option<Event>> {
        Ok(self.events(id.kind, id.row..=id.row, &EventFilter::default(), true, 1)?.pop())
    }

    /// A file's landings among those revisions, newest first.
    pub fn landing_events(&self, file: FileId, revs: RangeInclusive<Revision>) -> Result<Vec<Event>> {
        let filter = EventFilter { revisions: Some((file, revs)), ..EventFilter::default() };
        self.events(EventKind::Landing, 0..=0, &filter, true, u32::MAX as usize)
    }

    /// A refusal's report, an error's output, the arbiter's prompt, or the whole of a message or a note.
    pub fn event_text(&self, id: EventId) -> Result<Vec<u8>> {
        let sql = format!("{} SELECT CAST(body AS BLOB) FROM events WHERE id = ?", id.kind.rows());
        Ok(self.row(&sql, [id.row], |row| row.get::<_, Option<_>>(0))?.flatten().unwrap_or_default())
    }

    /// `None` for a patch that takes more than `max_bytes`.
    pub fn small_patch(&self, landing: i64, max_bytes: u32) -> Result<Option<Patch>> {
        let sql = "SELECT diff FROM landings WHERE id = ? AND length(diff) <= ?";
        self.row(sql, [landing, max_bytes.into()], |row| unpack(row, 0))
    }

    pub fn refusal_causes(&self, refusal: i64) -> Result<Vec<Revision>> {
        Ok(self.row("SELECT causes FROM refusals WHERE id = ?", [refusal], |row| unpack(row, 0))?.unwrap_or_default())
    }

    /// Files with a history whose path has `part` in it: those of the latest landings, then the newest others.
    pub fn recent_files(&self, part: &RepoPath, only_pending: bool, limit: u32) -> Result<Vec<FileId>> {
        let wanted = "rev > 0 AND NOT temporary AND (pending OR NOT ?1) AND (?2 = x'' OR instr(path, ?2))";
        let latest = format!(
            "SELECT file FROM (SELECT id AS landing, file FROM landings ORDER BY id DESC LIMIT {RECENT})
             CROSS JOIN files ON files.id = file WHERE {wanted} GROUP BY file ORDER BY max(landing) DESC LIMIT ?3"
        );
        let others = format!("SELECT id FROM files WHERE {wanted} ORDER BY id DESC LIMIT ?3");
        let mut files = Vec::new();
        for sql in [latest, others] {
            let found = self.rows(&sql, rusqlite::params![only_pending, part, limit], |row| row.get(0))?;
            let new: Vec<FileId> = found.into_iter().filter(|id| !files.contains(id)).collect();
            files.extend(new);
        }
        files.truncate(limit as usize);
        Ok(files)
    }

    /// Who made the latest landings in which files that are still uncommitted. Each pair is there once, newest first.
    pub fn recent_writers(&self) -> Result<Vec<(FileId, SessionId)>> {
        let sql =
            "SELECT file, session FROM (SELECT id AS landing, file, session FROM landings ORDER BY id DESC LIMIT ?)
                   CROSS JOIN files ON files.id = file WHERE pending AND NOT temporary
                   GROUP BY file, session ORDER BY max(landing) DESC";
        self.rows(sql, [RECENT], |row| Ok((row.get(0)?, row.get(1)?)))
    }
}
