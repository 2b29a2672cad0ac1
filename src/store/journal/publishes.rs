//! What has been published, and to which branch.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::columns::{Packed, numbers, unpack};
use super::{FileId, Journal};
use crate::rules::{Result, Revision, SessionId, Time};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PublishId(pub i64);

numbers!(PublishId);

/// `schema.sql` explains the fields.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Publish {
    pub id: PublishId,
    pub time: Time,
    pub session: SessionId,
    pub branch: String,
    pub commit: String,
    pub base: Option<String>,
    pub base_commit: Option<String>,
    pub stacked_on: Vec<String>,
    pub holds: Vec<String>,
    pub is_dropped: bool,
}

/// A publish shipped this session's work in one file from revision `first` to `rev`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PublishMark {
    pub session: SessionId,
    pub first: Revision,
    pub rev: Revision,
    pub publish: PublishId,
}

impl Journal {
    /// The publish's own `id` is ignored.
    pub fn add_publish(&self, publish: &Publish) -> Result<PublishId> {
        let Publish { time, session, branch, commit, base, base_commit, stacked_on, holds, .. } = publish;
        self.insert(
            "INSERT INTO publishes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
            params![time, session, branch, commit, base, base_commit, Packed(stacked_on), Packed(holds)],
        )
        .map(PublishId)
    }

    /// Oldest first.
    pub fn publishes(&self) -> Result<Vec<Publish>> {
        let sql = "SELECT id, time, session, branch, commit_id, base, base_commit, stacked_on, holds, is_dropped
                   FROM publishes ORDER BY id";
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
            })
        })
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

    /// Oldest first.
    pub fn publish_marks(&self, file: FileId) -> Result<Vec<PublishMark>> {
        self.rows(
            "SELECT session, first, rev, publish FROM publish_marks WHERE file = ? ORDER BY rowid",
            [file],
            |row| Ok(PublishMark { session: row.get(0)?, first: row.get(1)?, rev: row.get(2)?, publish: row.get(3)? }),
        )
    }
}
