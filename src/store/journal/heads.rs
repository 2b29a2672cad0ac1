//! Where `HEAD` has been, and who made the commits.

use git2::Oid;
use rusqlite::params;

use super::Journal;
use crate::rules::weave::Epoch;
use crate::rules::{Result, SessionId, Time};
use crate::system::AsOid;

/// A commit belongs to the task that its session, or a subagent's lead, is working in.
const COMMIT_ROW: &str =
    "commits SELECT ?1, ?2, coalesce((SELECT id FROM tasks WHERE owner = lead AND is_current), lead), NULL
    FROM (SELECT coalesce((SELECT parent FROM sessions WHERE id = ?2 AND is_subagent), ?2) AS lead)";

impl Journal {
    /// Gives the last epoch and its commit. There is none until the baseline has been taken.
    pub fn head(&self) -> Result<Option<(Epoch, Option<Oid>)>> {
        let last = self.row("SELECT epoch, commit_id FROM heads ORDER BY epoch DESC LIMIT 1", [], |row| {
            Ok((row.get(0)?, row.get::<_, Option<String>>(1)?))
        })?;
        let Some((epoch, commit)) = last else { return Ok(None) };
        Ok(Some((epoch, commit.map(|id| id.oid()).transpose()?)))
    }

    pub fn add_head(&self, epoch: Epoch, commit: Option<Oid>) -> Result<()> {
        self.run("INSERT INTO heads VALUES (?, ?, ?)", params![epoch, commit.map(|id| id.to_string()), Time::now()])
    }

    /// The last few commits that `HEAD` has been at.
    pub fn recent_heads(&self, limit: u32) -> Result<Vec<Oid>> {
        let sql = "SELECT commit_id FROM heads WHERE commit_id NOT NULL ORDER BY epoch DESC LIMIT ?";
        self.rows(sql, [limit], |row| row.get::<_, String>(0))?.iter().map(|id| id.oid()).collect()
    }

    pub fn add_commit(&self, commit: Oid, session: SessionId) -> Result<()> {
        self.run(&format!("INSERT OR IGNORE INTO {COMMIT_ROW}"), params![commit.to_string(), session])
    }

    pub fn set_maker(&self, commit: Oid, session: SessionId) -> Result<()> {
        // A copy that a sync has made is on record already, with its task and its branch.
        let sql = format!(
            "INSERT INTO {COMMIT_ROW} WHERE true ON CONFLICT (commit_id) DO UPDATE
             SET session = excluded.session, task = excluded.task, branch = NULL WHERE session != excluded.session"
        );
        self.run(&sql, params![commit.to_string(), session])
    }

    /// Says which session made a commit, if it was made on the mount.
    pub fn maker(&self, commit: Oid) -> Result<Option<SessionId>> {
        self.row("SELECT session FROM commits WHERE commit_id = ?", [commit.to_string()], |row| row.get(0))
    }
}
