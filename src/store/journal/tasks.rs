//! Tasks, and the edits and commits that belong to them.

use std::collections::BTreeMap;

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::columns::{Packed, unpack};
use super::{FileId, Journal, PublishId};
use crate::rules::weave::Handover;
use crate::rules::{Result, Revision, SessionId};

/// `format-3.sql` explains the fields.
#[derive(Debug, Clone)]
pub struct Task {
    pub id: SessionId,
    pub name: String,
    pub owner: SessionId,
    pub branch: Option<String>,
    pub intent: Option<String>,
    pub is_current: bool,
}

/// A commit that an agent has made with git.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AgentCommit {
    pub commit: String,
    pub session: SessionId,
    pub task: SessionId,
    /// The branch that it has been published to.
    pub branch: Option<String>,
}

impl Journal {
    pub fn tasks(&self) -> Result<Vec<Task>> {
        self.rows("SELECT id, name, owner, branch, intent, is_current FROM tasks ORDER BY id", [], |row| {
            Ok(Task {
                id: row.get(0)?,
                name: row.get(1)?,
                owner: row.get(2)?,
                branch: row.get(3)?,
                intent: row.get(4)?,
                is_current: row.get(5)?,
            })
        })
    }

    pub fn save_task(&self, task: &Task) -> Result<()> {
        let values = params![task.id, task.name, task.owner, task.branch, task.intent, task.is_current];
        self.run("INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?, ?, ?)", values)
    }

    pub fn add_handover(&self, file: FileId, handover: &Handover) -> Result<()> {
        self.run("INSERT INTO handovers VALUES (?, ?)", params![file, Packed(handover)])
    }

    /// Returns them oldest first.
    pub fn handovers(&self, file: FileId) -> Result<Vec<Handover>> {
        self.rows("SELECT handover FROM handovers WHERE file = ? ORDER BY rowid", [file], |row| unpack(row, 0))
    }

    pub fn agent_commits(&self) -> Result<Vec<AgentCommit>> {
        let sql = "SELECT commit_id, session, coalesce(task, session), branch FROM commits WHERE session NOT IN (?, ?)";
        self.rows(sql, [SessionId::HUMAN, SessionId::UNKNOWN], |row| {
            Ok(AgentCommit { commit: row.get(0)?, session: row.get(1)?, task: row.get(2)?, branch: row.get(3)? })
        })
    }

    pub fn save_agent_commit(&self, made: &AgentCommit) -> Result<()> {
        let values = params![made.commit, made.session, made.task, made.branch];
        self.run("INSERT OR REPLACE INTO commits VALUES (?, ?, ?, ?)", values)
    }

    pub fn merged_as(&self) -> Result<BTreeMap<PublishId, String>> {
        let rows = self.rows("SELECT publish, commit_id FROM merged_as", [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(rows.into_iter().collect())
    }

    pub fn note_merged_as(&self, publish: PublishId, commit: &str) -> Result<()> {
        self.run("INSERT OR REPLACE INTO merged_as VALUES (?, ?)", params![publish, commit])
    }

    /// Returns the file's landings that a sync or a review made, in order.
    pub fn incoming_landings(&self, file: FileId) -> Result<Vec<Revision>> {
        let sql = "SELECT rev FROM landings WHERE file = ? AND session = ? AND program NOT NULL ORDER BY rev";
        self.rows(sql, params![file, SessionId::UNKNOWN], |row| row.get(0))
    }
}
