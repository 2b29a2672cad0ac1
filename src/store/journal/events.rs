//! Gives everything that happened, from whichever table, in one shape. Each question walks one table by its ids and
//! stops at a limit, so a long journal makes no difference to its first rows.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use rusqlite::{Row, ToSql};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use super::columns::unpack;
use super::{ErrorId, FileId, Journal, TakeBack};
use crate::rules::weave::Patch;
use crate::rules::{Insight, RepoPath, Result, Revision, SessionId, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum EventKind {
    Landing,
    Refusal,
    Message,
    Note,
    Error,
    /// An error has gone to another owner, or been closed.
    Triage,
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
    /// This is its place among those of its kind. A refusal keeps its id when a repeat moves it to the end.
    pub place: i64,
    pub time: Time,
    /// This session acted. Where ortak did, or where work was taken back, the event concerns this session.
    pub session: SessionId,
    /// The recipient of a session's message, whom an error was given to or was closed for, or who took work back.
    pub other: Option<SessionId>,
    pub file: Option<FileId>,
    pub path: Option<RepoPath>,
    /// The revision that a landing made, or that settled a refusal.
    pub rev: Option<Revision>,
    pub error: Option<ErrorId>,
    /// A landing's operation, a refusal's kind, an error's state, a ruling's decision or a publish's branch.
    pub word: String,
    /// The reason is cut to 2,000 characters. A publish has its commit here.
    pub reason: Option<String>,
    pub command: Option<String>,
    pub take_back: Option<TakeBack>,
}

/// What a search looks into, besides an [`Event`]'s own fields.
pub struct Inside<'a> {
    /// The reason and the command are uncut here.
    pub reason: &'a [u8],
    pub command: &'a [u8],
    /// A refusal's report, an error's output, the arbiter's prompt, or a publish's paths.
    pub text: &'a [u8],
    /// A landing has its file here, and its patch as it is stored.
    patch: Option<(FileId, &'a [u8])>,
    journal: &'a Journal,
}

impl Inside<'_> {
    pub fn patch(&self) -> Option<Patch> {
        let (file, stored) = self.patch?;
        let mut patch = postcard::from_bytes(stored).ok()?;
        self.journal.fill_in(file, &mut patch).ok()?;
        Some(patch)
    }
}

impl EventKind {
    /// Makes the SQL for a table `events` that has the columns of [`Event`], and then the long text that goes with it.
    fn rows(self, insight: &Insight) -> String {
        let command = insight.command_column();
        let reason = insight.reason_column();
        let select = match self {
            Self::Landing => &format!(
                "l.id, l.id, time, coalesce((SELECT owner FROM tasks WHERE tasks.id = whose), whose, session),
                 iif(whose IS NULL, NULL, session), file, l.path, l.rev, NULL, iif(forced, 'forced ' || op, op),
                 iif(whose IS NULL, {reason}, NULL), {command}, diff FROM landings l CROSS JOIN files ON files.id = file
                 LEFT JOIN (SELECT file AS its_file, rev AS its_rev, session AS whose FROM take_backs)
                 ON its_file = file AND its_rev = l.rev WHERE NOT temporary"
            ),
            Self::Refusal => &format!(
                "id, coalesce(first_id, id), time, session, NULL, file, path, settled_by, NULL, kind,
                 substr(report, 1, instr(report || char(10), char(10)) - 1), {command}, report FROM refusals"
            ),
            Self::Message => {
                "id, id, time, coalesce(sender, recipient), iif(sender IS NULL, NULL, recipient), NULL, NULL, NULL,
                 NULL, '', text, NULL, NULL FROM messages"
            }
            Self::Note => {
                "notes.id, notes.id, time, session, NULL, file, path, NULL, NULL, '', text, NULL, NULL
                 FROM notes CROSS JOIN files ON files.id = file"
            }
            Self::Error => {
                "e.id, e.id, e.time, reporter, s.owner, NULL, NULL, NULL, e.id, '', s.reason, command, text
                 FROM errors e CROSS JOIN error_steps s ON error = e.id AND is_first"
            }
            Self::Triage => {
                "id, id, time, coalesce(session, owner), iif(session IS NULL, NULL, owner), NULL, NULL, NULL, error,
                 state, nullif(reason, ''), NULL, NULL FROM error_steps WHERE NOT is_first"
            }
            Self::Ruling => {
                "id, id, time, session, owner, file, (SELECT path FROM files WHERE files.id = file), NULL, NULL,
                 decision, reason, NULL, prompt FROM rulings"
            }
            Self::Publish => {
                "id, id, time, session, NULL, NULL, NULL, NULL, NULL, branch, commit_id, NULL,
                 (SELECT group_concat(path, char(10)) FROM publish_marks CROSS JOIN files ON files.id = file
                  WHERE publish = publishes.id) FROM publishes"
            }
        };
        let columns = "place, id, time, session, other, file, path, rev, error, word, reason, command, body";
        format!("WITH events ({columns}) AS (SELECT {select})")
    }
}

/// The place at which a list of events starts, and whether it goes on to newer ones or to older.
#[derive(Clone, Copy)]
pub enum Start {
    UpFrom(i64),
    DownFrom(i64),
}

/// What the journal picks events by, with an index or a cheap test.
#[derive(Clone, Copy)]
enum Selection<'a> {
    Places(&'a RangeInclusive<i64>, Option<SessionId>),
    Revisions(FileId, &'a RangeInclusive<Revision>),
    Id(i64),
}

type Test<'a> = &'a dyn Fn(&Event, &Inside) -> bool;

/// Gives a column's text or blob. Any other value is empty.
fn bytes_at<'a>(row: &'a Row, column: usize) -> &'a [u8] {
    row.get_ref(column).ok().and_then(|value| value.as_bytes().ok()).unwrap_or_default()
}

impl Journal {
    /// Lists up to `limit` events of one kind.
    pub fn events(
        &self,
        insight: &Insight,
        kind: EventKind,
        start: Start,
        session: Option<SessionId>,
        test: Option<Test>,
        limit: usize,
    ) -> Result<Vec<Event>> {
        let places = match start {
            Start::UpFrom(place) => place..=i64::MAX,
            Start::DownFrom(place) => 0..=place,
        };
        let newest_first = matches!(start, Start::DownFrom(_));
        self.walk(insight, kind, Selection::Places(&places, session), newest_first, test, limit)
    }

    fn walk(
        &self,
        insight: &Insight,
        kind: EventKind,
        selection: Selection,
        newest_first: bool,
        test: Option<Test>,
        limit: usize,
    ) -> Result<Vec<Event>> {
        let (wanted, values): (_, Vec<&dyn ToSql>) = match &selection {
            Selection::Places(places, session) => (
                "place BETWEEN ?1 AND ?2 AND (?3 IS NULL OR ?3 IN (session, other))",
                vec![places.start(), places.end(), session],
            ),
            Selection::Revisions(file, revs) => {
                ("file = ? AND rev BETWEEN ? AND ?", vec![file, revs.start(), revs.end()])
            }
            Selection::Id(id) if kind == EventKind::Refusal => ("place >= ?1 AND id = ?1", vec![id]),
            Selection::Id(id) => ("place = ?", vec![id]),
        };
        let sql = format!(
            "{} SELECT place, id, time, session, other, file, path, rev, error, word, substr(reason, 1, 2000),
             substr(command, 1, 2000){} FROM events WHERE {wanted} ORDER BY place {}",
            kind.rows(insight),
            if test.is_some() { ", reason, command, body" } else { "" },
            if newest_first { "DESC" } else { "ASC" }
        );
        let mut statement = self.db.prepare_cached(&sql)?;
        let mut found = Vec::new();
        let mut rows = statement.query(&values[..])?;
        while found.len() < limit
            && let Some(row) = rows.next()?
        {
            let mut event = Event {
                place: row.get(0)?,
                id: EventId { kind, row: row.get(1)? },
                time: row.get(2)?,
                session: row.get(3)?,
                other: row.get(4)?,
                file: row.get(5)?,
                path: row.get(6)?,
                rev: row.get(7)?,
                error: row.get(8)?,
                word: row.get(9)?,
                reason: row.get(10)?,
                command: row.get(11)?,
                take_back: None,
            };
            if let (EventKind::Landing, Some(_), Some(file), Some(rev)) = (kind, event.other, event.file, event.rev) {
                event.take_back = self.take_back(file, rev)?;
            }
            if test.is_none_or(|test| test(&event, &self.inside(&event, row))) {
                found.push(event);
            }
        }
        Ok(found)
    }

    /// Reads the three columns that [`Self::walk`] selects only for a test.
    fn inside<'a>(&'a self, event: &Event, row: &'a Row) -> Inside<'a> {
        let mut inside =
            Inside { reason: bytes_at(row, 12), command: bytes_at(row, 13), text: &[], patch: None, journal: self };
        let body = bytes_at(row, 14);
        if event.id.kind == EventKind::Landing {
            inside.patch = event.file.map(|file| (file, body));
        } else {
            inside.text = body;
        }
        inside
    }

    pub fn event(&self, insight: &Insight, id: EventId) -> Result<Option<Event>> {
        Ok(self.walk(insight, id.kind, Selection::Id(id.row), false, None, 1)?.pop())
    }

    /// Gives an event with its reason and command uncut, and its long text.
    pub fn whole_event(&self, insight: &Insight, id: EventId) -> Result<Option<(Event, Vec<u8>)>> {
        // A test is the one place where a walk shows the uncut texts.
        let uncut = RefCell::default();
        let copy_texts: Test = &|_, inside| {
            uncut.replace([inside.reason, inside.command, inside.text].map(<[u8]>::to_vec));
            true
        };
        let mut found = self.walk(insight, id.kind, Selection::Id(id.row), false, Some(copy_texts), 1)?;
        let Some(mut event) = found.pop() else { return Ok(None) };
        let [reason, command, text] = uncut.take();
        if event.reason.is_some() {
            event.reason = Some(String::from_utf8_lossy(&reason).into_owned());
        }
        if event.command.is_some() {
            event.command = Some(String::from_utf8_lossy(&command).into_owned());
        }
        Ok(Some((event, text)))
    }

    /// A file's landings among those revisions, newest first.
    pub fn landing_events(
        &self,
        insight: &Insight,
        file: FileId,
        revs: RangeInclusive<Revision>,
    ) -> Result<Vec<Event>> {
        self.walk(insight, EventKind::Landing, Selection::Revisions(file, &revs), true, None, usize::MAX)
    }

    /// Gives a landing's patch, unless it takes more than `max_bytes`. Its long lines are stubs.
    pub fn small_patch(&self, landing: i64, max_bytes: u32) -> Result<Option<Patch>> {
        let sql = "SELECT diff FROM landings WHERE id = ? AND length(diff) <= ?";
        self.row(sql, [landing, max_bytes.into()], |row| unpack(row, 0))
    }

    pub fn refusal_causes(&self, refusal: i64) -> Result<Vec<Revision>> {
        Ok(self.row("SELECT causes FROM refusals WHERE id = ?", [refusal], |row| unpack(row, 0))?.unwrap_or_default())
    }

    /// Each name that a file with a history has or had: the present one, `HEAD`'s, and those that it was the last to
    /// leave.
    pub fn names(&self) -> Result<Vec<(FileId, RepoPath)>> {
        let sql = "WITH changed AS (SELECT id, path, head_path FROM files WHERE rev > 0 AND NOT temporary)
                   SELECT id, path FROM changed UNION SELECT id, head_path FROM changed WHERE head_path NOT NULL
                   UNION SELECT file, vacated.path FROM vacated CROSS JOIN changed ON id = file";
        self.rows(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The files with a history, the one that changed last first.
    pub fn files_by_recency(&self) -> Result<Vec<(FileId, Revision)>> {
        let sql =
            "SELECT files.id, files.rev FROM files CROSS JOIN landings ON file = files.id AND landings.rev = files.rev
                   WHERE NOT temporary ORDER BY landings.id DESC";
        self.rows(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// How many landings the files with uncommitted work have between them.
    pub fn pending_landings(&self) -> Result<i64> {
        Ok(self.row("SELECT coalesce(sum(rev), 0) FROM files WHERE pending", [], |row| row.get(0))?.unwrap_or_default())
    }
}
