//! What publishing knows of the checkout: its uncommitted work, its tasks, and what has been published.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::engine::write::{Outside, Unfinished};
use crate::rules::weave::{Mark, Weave};
use crate::rules::{RepoPath, Result, Revision, SessionId, Time};
use crate::store::journal::{AgentCommit, Cleaning, Derivation, FileId, Loan, Publish, PublishId, PublishMark};
use crate::system::{AsOid, config};

#[derive(Serialize, Deserialize)]
pub struct Survey {
    /// The task that was named, or the caller's current one.
    pub task: SessionId,
    /// The branch, where the name was that of one of the task's branches.
    pub branch: Option<String>,
    /// Every task, oldest first. A subagent is listed too, though it has no lines of its own.
    pub tasks: Vec<TaskInfo>,
    pub head: Option<String>,
    pub head_branch: Option<String>,
    pub settings: config::Publish,
    /// These are oldest first, and without the dropped ones.
    pub publishes: Vec<Publish>,
    pub dropped: Vec<Publish>,
    /// For some publishes, the commit that merged them in a form that ortak never saw.
    pub merged_as: BTreeMap<PublishId, String>,
    pub agent_commits: Vec<AgentCommit>,
    pub parked: Vec<SessionId>,
    pub files: Vec<Pending>,
    /// What these saves have written so far is in no weave.
    pub unfinished: Vec<Unfinished>,
    /// The work that is in no weave because it lies outside the gate.
    pub outside: Vec<Outside>,
    /// Every change whose file has an earlier time is in the survey.
    pub taken: Time,
    /// A way to the covered folder, while the checkout is mounted.
    pub beneath: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct TaskInfo {
    pub id: SessionId,
    pub name: String,
    /// The task that this name stands for, which for a subagent is its lead's current one.
    pub stands_for: SessionId,
    pub owner: SessionId,
    /// Its session's writes go to it.
    pub is_current: bool,
    /// The branch that it starts.
    pub branch: String,
    /// This is never one that was taken from a prompt.
    pub intent: Option<String>,
}

/// A file that may hold uncommitted work.
#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub id: FileId,
    pub weave: Weave,
    /// What its uncommitted marks ship with, so that planning for one task needn't go through all the others' marks.
    pub shippers: BTreeSet<SessionId>,
    pub shipped: Vec<PublishMark>,
    pub loans: Vec<Loan>,
    /// What these cover goes on no branch that lacks it.
    pub parked: Vec<Cleaning>,
    /// The landings in which a sync has settled a conflict, in order.
    pub settlements: Vec<Revision>,
    /// The intents of its landings, in order, where the survey was asked for them.
    pub intents: Vec<Intent>,
    /// Its uncommitted landings whose programs had read work in other files, in order.
    pub derivations: Vec<Derivation>,
    /// The command line that last made it, where that is known and the reader may see it.
    pub recipe: Option<String>,
    pub is_generated: bool,
    pub is_ignored: bool,
    pub is_in_submodule: bool,
    /// It is a new file that holds just what a refused save of another would have written.
    pub is_leftover: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Intent {
    pub rev: Revision,
    pub text: String,
    pub is_prompt: bool,
}

impl Survey {
    pub fn head(&self) -> Result<Option<git2::Oid>> {
        self.head.as_deref().map(str::oid).transpose()
    }

    pub fn info(&self, task: SessionId) -> Option<&TaskInfo> {
        self.tasks.iter().find(|info| info.id == task.task())
    }

    /// Returns the task's own name, which commands take.
    pub fn name(&self, task: SessionId) -> &str {
        self.info(task).map_or("unknown", |info| &info.name)
    }

    pub fn owner(&self, task: SessionId) -> SessionId {
        self.info(task).map_or(SessionId::UNKNOWN, |info| info.owner)
    }

    /// Returns the name of the session that the task belongs to.
    pub fn owner_name(&self, task: SessionId) -> &str {
        self.name(self.owner(task))
    }

    pub fn default_branch(&self, task: SessionId) -> &str {
        self.info(task).map_or("", |info| &info.branch)
    }

    /// Returns the task that starts this branch.
    pub fn namesake(&self, branch: &str) -> Option<SessionId> {
        self.tasks.iter().rfind(|info| info.branch == branch).map(|info| info.stands_for)
    }

    pub fn publish(&self, id: PublishId) -> Option<&Publish> {
        let index = self.publishes.binary_search_by_key(&id, |publish| publish.id).ok()?;
        Some(&self.publishes[index])
    }

    /// Returns the first publish that made this commit.
    pub fn publish_of_commit(&self, commit: &str) -> Option<&Publish> {
        self.publishes.iter().find(|publish| publish.commit == commit)
    }

    /// Returns the branch's publishes, the dropped ones too, in no order.
    pub fn all_rows<'a>(&'a self, branch: &'a str) -> impl Iterator<Item = &'a Publish> {
        self.publishes.iter().chain(&self.dropped).filter(move |row| row.branch == branch)
    }

    /// Returns the tasks that have uncommitted lines or loans.
    pub fn tasks_with_work(&self) -> BTreeSet<SessionId> {
        let mut tasks = BTreeSet::new();
        for file in &self.files {
            tasks.extend(file.shippers.iter().map(|shipper| shipper.task()));
            tasks.extend(file.loans.iter().map(|loan| loan.session));
        }
        tasks
    }
}

impl Pending {
    pub fn path(&self) -> &RepoPath {
        &self.weave.shape().path
    }

    /// Returns the publishes that took what one landing did for one task.
    pub fn publishes_with(&self, ships_with: SessionId, rev: Revision) -> impl Iterator<Item = PublishId> {
        self.shipped.iter().filter(move |run| run.covers(ships_with, rev)).map(|run| run.publish)
    }

    pub fn is_published(&self, mark: &Mark) -> bool {
        self.publishes_with(mark.credit.ships_with, mark.rev).next().is_some()
    }

    pub fn is_derived(&self, rev: Revision) -> bool {
        self.derivations.binary_search_by_key(&rev, |derivation| derivation.rev).is_ok()
    }

    pub fn intent_at(&self, rev: Revision) -> Option<&Intent> {
        let index = self.intents.binary_search_by_key(&rev, |intent| intent.rev).ok()?;
        Some(&self.intents[index])
    }

    pub fn lent_mark(&self, loan: &Loan) -> Option<&Mark> {
        self.weave.line(loan.line).pending().iter().find(|mark| mark.rev == loan.rev)
    }

    pub fn lender(&self, loan: &Loan) -> Option<SessionId> {
        self.lent_mark(loan).map(|mark| mark.credit.ships_with.task())
    }
}
