//! What has been published, and to which branch.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{FileId, Journal};
use crate::base::{Result, Revision, SessionId, Time};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PublishId(pub i64);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Publish {
    pub id: PublishId,
    pub time: Time,
    pub session: SessionId,
    pub branch: String,
    pub commit: String,
}

/// A publish shipped this session's work in one file up to `rev`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct PublishMark {
    pub session: SessionId,
    pub rev: Revision,
    pub publish: PublishId,
}

impl Journal {
    /// The publish's own `id` is ignored.
    pub fn add_publish(&self, publish: &Publish) -> Result<PublishId> {
        let Publish { time, session, branch, commit, .. } = publish;
        self.insert(
            "INSERT INTO publishes (time, session, branch, commit_id) VALUES (?, ?, ?, ?)",
            params![time, session, branch, commit],
        )
        .map(PublishId)
    }

    /// Oldest first.
    pub fn publishes(&self) -> Result<Vec<Publish>> {
        self.rows("SELECT id, time, session, branch, commit_id FROM publishes ORDER BY id", [], |row| {
            Ok(Publish {
                id: row.get(0)?,
                time: row.get(1)?,
                session: row.get(2)?,
                branch: row.get(3)?,
                commit: row.get(4)?,
            })
        })
    }

    pub fn add_publish_mark(&self, file: FileId, mark: &PublishMark) -> Result<()> {
        self.run("INSERT INTO publish_marks VALUES (?, ?, ?, ?)", params![file, mark.session, mark.rev, mark.publish])
    }

    /// Oldest first.
    pub fn publish_marks(&self, file: FileId) -> Result<Vec<PublishMark>> {
        self.rows("SELECT session, rev, publish FROM publish_marks WHERE file = ? ORDER BY rowid", [file], |row| {
            Ok(PublishMark { session: row.get(0)?, rev: row.get(1)?, publish: row.get(2)? })
        })
    }
}
