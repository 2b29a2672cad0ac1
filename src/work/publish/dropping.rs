//! `ortak drop`: the lines go first, in one step with the record, and then the branches. It can be run again.
//!
//! A branch that was stacked on a dropped one loses that work when it is next worked out.

use std::collections::BTreeSet;

use serde::Serialize;

use super::base::Trunk;
use super::branches::Branches;
use super::repo::Repo;
use super::surveying::BareSurvey;
use crate::engine::live::Client;
use crate::engine::write::Changed;
use crate::rules::{Error, RepoPath, Result, Time};
use crate::store::journal::{AgentCommit, Publish, PublishId};
use crate::system::git::{self, Checkout};
use crate::work::apart::{DroppedApart, Dropping};
use crate::work::takeback::DropWork;

#[derive(Default, Serialize)]
pub struct Dropped {
    pub session: String,
    pub files: Vec<Changed>,
    /// The files in which it had parked work.
    pub parked: Vec<RepoPath>,
    /// The local branches that were deleted.
    pub branches: Vec<Deleted>,
    /// The remote, and the branches that it still had at the last fetch or push.
    pub remote: String,
    pub pushed: Vec<String>,
    /// The open branches that were stacked on those, and still have their work.
    pub stacked: Vec<String>,
    /// The task's commits on the shared branch, which stay there.
    pub commits: Vec<String>,
    pub apart: Option<DroppedApart>,
}

#[derive(Serialize)]
pub struct Deleted {
    pub branch: String,
    pub commit: String,
}

pub fn drop_task(
    checkout: &Checkout,
    client: &Client,
    name: String,
    dry_run: bool,
    as_of: Option<Time>,
) -> Result<Dropped> {
    let survey = client.ask(BareSurvey { session: Some(name.clone()) })?;
    let repo = Repo::open(checkout, true)?;
    let trunk = Trunk::find(&repo, &survey)?;
    let branches = Branches::new(&repo, &survey, &trunk);
    let mut dropped = Dropped { session: name.clone(), remote: repo.remote(), ..Dropped::default() };
    let publishes = choose(&branches, &mut dropped)?;
    let mut commits = Vec::new();
    for (_, made) in trunk.agents.iter().filter(|(_, made)| made.task == survey.task && survey.branch.is_none()) {
        dropped.commits.push(made.commit.clone());
        commits.push(AgentCommit { branch: Some(String::new()), ..made.clone() });
    }
    let held_up: Vec<_> =
        dropped.branches.iter().filter_map(|it| repo.require_not_checked_out(&it.branch).err()).collect();
    let apart = Dropping::prepare(&repo, &survey, as_of)?;
    let request = DropWork { session: name, publishes, commits, dry_run: dry_run || !held_up.is_empty(), as_of };
    let changed = client.ask_to_change(request);
    if !held_up.is_empty() {
        let mut causes: Vec<_> = held_up.iter().map(Error::to_string).collect();
        causes.extend(changed.err().map(|error| error.to_string()));
        return Err(Error::new(causes.join("\n"))
            .hint("Nothing was changed. Switch that worktree to another branch, then run this again."));
    }
    let changed = changed?;
    dropped.files = changed.files;
    dropped.parked = changed.parked;
    if let Some(apart) = apart {
        dropped.apart = Some(apart.finish(&repo, &survey, client, dry_run)?);
    }
    if !dry_run && !dropped.branches.is_empty() {
        let mut orders = String::new();
        for Deleted { branch, commit } in &dropped.branches {
            orders += &format!("delete refs/heads/{branch} {commit}\n");
        }
        git::run_with_input(repo.git().args(["update-ref", "--no-deref", "--stdin"]), orders.as_bytes())
            .map_err(|error| error.hint("The lines are out, and the branch is still there. Run this again."))?;
    }
    Ok(dropped)
}

/// Returns the task's publishes that haven't been merged, and notes what becomes of their branches.
fn choose(branches: &Branches, dropped: &mut Dropped) -> Result<Vec<PublishId>> {
    let Branches { repo, survey, .. } = branches;
    let is_its =
        |row: &Publish| row.task == survey.task && survey.branch.as_ref().is_none_or(|named| *named == row.branch);
    let rows = survey.publishes.iter().chain(&survey.dropped).filter(|row| is_its(row));
    let mut publishes = Vec::new();
    let mut names = BTreeSet::new();
    for branch in rows.map(|row| &row.branch).collect::<BTreeSet<_>>() {
        let open = branches.open(branch)?;
        let open_rows = open.as_ref().map(|open| open.rows.clone()).unwrap_or_default();
        publishes.extend(open_rows.iter().filter(|row| is_its(row)).map(|row| row.id));
        // An earlier drop may have ended before it deleted the branch.
        let was_dropped =
            survey.all_rows(branch).max_by_key(|row| row.id).is_some_and(|row| row.is_dropped && is_its(row));
        if !open_rows.iter().all(|row| is_its(row)) || (open.is_none() && !was_dropped) {
            continue;
        }
        names.insert(branch);
        if let Some(head) = repo.tip(branch)
            && (branches.is_known(branch, head) || branches.foreign(&open_rows, head)?.is_some())
        {
            dropped.branches.push(Deleted { branch: branch.clone(), commit: head.to_string() });
        }
        if repo.remote_tip(branch).is_some() {
            dropped.pushed.push(branch.clone());
        }
    }
    for other in branches.names().filter(|other| !names.iter().any(|name| name == other)) {
        if branches.open(other)?.is_some_and(|open| open.last.stacked_on.iter().any(|lower| names.contains(lower))) {
            dropped.stacked.push(other.to_owned());
        }
    }
    Ok(publishes)
}
