//! What has been published, and to which branch.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::columns::{Packed, numbers, unpack};
use super::{FileId, Journal};
use crate::rules::{RepoPath, Result, Revision, SessionId, Time};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PublishId(pub i64);

numbers!(PublishId);

/// One state of a branch, which has the work of all its earlier ones. `schema.sql` and `format-3.sql` explain the fields.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Publish {
    pub id: PublishId,
    pub time: Time,
    pub session: SessionId,
    pub task: SessionId,
    pub branch: String,
    pub commit: String,
    pub base: Option<String>,
    pub base_commit: Option<String>,
    pub stacked_on: Vec<String>,
    pub holds: Vec<String>,
    pub is_dropped: bool,
    pub is_pushed: bool,
    /// Formats 1 and 2 didn't record these.
    pub details: Option<PublishDetails>,
}

/// What is needed, beside the weaves, to work a branch out again. This is a stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PublishDetails {
    pub kind: PublishKind,
    /// The commit that has the base and the branches beneath, and nothing of this one.
    pub floor: Option<String>,
    pub extras: Vec<Extra>,
    /// The files whose work was meant to ship and couldn't.
    pub lacks: Vec<RepoPath>,
    /// The generated files that have given way to the base's, and must be made again.
    pub outdated: Vec<RepoPath>,
    /// The intent that it was published under.
    pub intent: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PublishKind {
    /// It shipped a task's new work.
    Work,
    /// It brought the branch up to date.
    Refresh,
    /// Its commit is someone else's.
    Review,
}

/// A change on a branch that no weave has: work apart, what `--run` made, or a reviewer's change that couldn't come into
/// the checkout.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Extra {
    pub path: RepoPath,
    pub from: Option<NamedEntry>,
    pub to: Option<NamedEntry>,
    /// When `--run` made it.
    pub generated: Option<Time>,
}

/// An entry of one of git's trees.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NamedEntry {
    pub oid: String,
    pub mode: u32,
}

/// A publish shipped the marks of one file that ship with `session`, from revision `first` to `rev`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PublishMark {
    pub session: SessionId,
    pub first: Revision,
    pub rev: Revision,
    pub publish: PublishId,
}

impl Publish {
    pub fn kind(&self) -> PublishKind {
        self.details.as_ref().map_or(PublishKind::Work, |details| details.kind)
    }
}

impl PublishMark {
    pub fn covers(&self, ships_with: SessionId, rev: Revision) -> bool {
        self.session == ships_with && self.first <= rev && rev <= self.rev
    }
}

impl Journal {
    /// The publish's own `id` is ignored.
    pub fn add_publish(&self, publish: &Publish) -> Result<PublishId> {
        let values = params![
            publish.time,
            publish.session,
            publish.branch,
            publish.commit,
            publish.base,
            publish.base_commit,
            Packed(&publish.stacked_on),
            Packed(&publish.holds),
            publish.task,
            publish.is_pushed,
            publish.details.as_ref().map(Packed),
        ];
        self.insert("INSERT INTO publishes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?, ?)", values).map(PublishId)
    }

    /// Returns them oldest first.
    pub fn publishes(&self) -> Result<Vec<Publish>> {
        let sql = "SELECT id, time, session, branch, commit_id, base, base_commit, stacked_on, holds, is_dropped,
                   coalesce(task, session), is_pushed, details FROM publishes ORDER BY id";
        self.rows(sql, [], |row| {
            Ok(Publish {
                id: row.get(0)?,
                time: row.get(1)?,
                session: row.get(2)?,
                branch: row.get(3)?,
                commit: row.get(4)?,
                base: row.get(5)?,
                base_commit: row.get(6)?,
                stacked_on: unpack(row, 7)?,
                holds: unpack(row, 8)?,
                is_dropped: row.get(9)?,
                task: row.get(10)?,
                is_pushed: row.get(11)?,
                details: row.get::<_, Option<Packed<PublishDetails>>>(12)?.map(|Packed(details)| details),
            })
        })
    }

    pub fn note_pushed(&self, branch: &str, commit: &str) -> Result<()> {
        self.run("UPDATE publishes SET is_pushed = 1 WHERE branch = ? AND commit_id = ?", [branch, commit])
    }

    /// From now on the branch's publishes are that task's.
    pub fn give_branch(&self, branch: &str, task: SessionId) -> Result<()> {
        self.run("UPDATE publishes SET task = ? WHERE branch = ?", params![task, branch])
    }

    pub fn drop_publish(&self, publish: PublishId) -> Result<()> {
        self.run("UPDATE publishes SET is_dropped = 1 WHERE id = ?", [publish])?;
        self.run("DELETE FROM publish_marks WHERE publish = ?", [publish])
    }

    /// From now on that publish's work in the file counts as unpublished.
    pub fn remove_publish_marks(&self, file: FileId, publish: PublishId) -> Result<()> {
        self.run("DELETE FROM publish_marks WHERE file = ? AND publish = ?", params![file, publish])
    }

    pub fn add_publish_mark(&self, file: FileId, mark: &PublishMark) -> Result<()> {
        self.run(
            "INSERT INTO publish_marks VALUES (?, ?, ?, ?, ?)",
            params![file, mark.session, mark.first, mark.rev, mark.publish],
        )
    }

    /// Returns them oldest first.
    pub fn publish_marks(&self, file: FileId) -> Result<Vec<PublishMark>> {
        self.rows(
            "SELECT session, first, rev, publish FROM publish_marks WHERE file = ? ORDER BY rowid",
            [file],
            |row| Ok(PublishMark { session: row.get(0)?, first: row.get(1)?, rev: row.get(2)?, publish: row.get(3)? }),
        )
    }
}
