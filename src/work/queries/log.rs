//! Lists the landings, oldest first.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::files::files_for;
use crate::engine::live::{Live, Request};
use crate::engine::report;
use crate::rules::{RepoPath, Result, Revision, Time};
use crate::store::journal::{Landing, LandingFilter, Op};
use crate::system::caller::Caller;

#[derive(Default, Serialize, Deserialize)]
pub struct Log {
    pub path: Option<RepoPath>,
    pub session: Option<String>,
    pub since: Option<Time>,
    pub text: Option<String>,
    pub limit: Option<u32>,
    pub with_diffs: bool,
}

#[derive(Serialize, Deserialize)]
pub struct LogEntry {
    pub path: RepoPath,
    pub rev: Revision,
    pub session: String,
    pub op: Op,
    pub time: Time,
    pub program: Option<String>,
    pub command: Option<String>,
    pub note: Option<String>,
    /// The landing's commit in the shadow repository.
    pub commit: Option<String>,
    pub renamed_from: Option<RepoPath>,
    pub forced: bool,
    pub added: usize,
    pub removed: usize,
    pub diff: Option<String>,
}

impl LogEntry {
    pub fn new(landing: Landing, session: String, with_diff: bool) -> Self {
        let Landing { rev, time, program, command, note, forced, commit, patch, .. } = landing;
        let op = Op::of(&patch);
        let renamed_from = if op == Op::Rename { Some(patch.before.path.clone()) } else { None };
        let diff = if with_diff { Some(report::diff_lines(&patch).map(|line| line + "\n").collect()) } else { None };
        Self {
            path: patch.after.path.clone(),
            rev,
            session,
            op,
            time,
            program,
            command,
            note,
            commit,
            renamed_from,
            forced,
            added: patch.hunks.iter().map(|hunk| hunk.added.len()).sum(),
            removed: patch.hunks.iter().map(|hunk| hunk.removed.len()).sum(),
            diff,
        }
    }
}

impl Request for Log {
    type Reply = Vec<LogEntry>;
    const NAME: &str = "log";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller)?;
        let files = match &self.path {
            Some(path) if !path.is_root() => Some(files_for(&live.ledger, path)?),
            _ => None,
        };
        let filter = LandingFilter {
            files,
            session: self.session.as_ref().map(|name| live.roster.named(name)).transpose()?,
            since: self.since,
            text: self.text,
            limit: self.limit,
            insight: live.roster.insight(caller),
        };
        // The history is worth reading even when its commits can't be written.
        if let Err(error) = live.shadow.flush() {
            tracing::warn!("the shadow repository is behind: {error}");
        }
        let journal = live.journal.read()?;
        let mut entries = Vec::new();
        for mut landing in journal.landings(&filter)? {
            if self.with_diffs {
                journal.fill_in(landing.file, &mut landing.patch)?;
            }
            let session = live.roster.name(landing.session);
            entries.push(LogEntry::new(landing, session, self.with_diffs));
        }
        Ok(entries)
    }
}
