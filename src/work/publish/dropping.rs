//! `ortak drop`: the lines go first, in one step with the record, and then the branches. It can be run again.

use std::collections::BTreeSet;

use serde::Serialize;

use super::branches::follow;
use super::listing::{Bases, State, describe};
use super::repo::Repo;
use super::requests::{BareSurvey, Survey};
use crate::engine::live::Client;
use crate::engine::write::Changed;
use crate::rules::{Error, Result};
use crate::store::journal::Publish;
use crate::system::AsOid;
use crate::system::git::{self, Checkout};
use crate::work::takeback::DropWork;

#[derive(Serialize)]
pub struct Dropped {
    pub session: String,
    pub files: Vec<Changed>,
    /// The local branches that were deleted.
    pub branches: Vec<Deleted>,
    /// The remote, and the branches that it still had at the last fetch or push.
    pub remote: String,
    pub pushed: Vec<String>,
}

#[derive(Serialize)]
pub struct Deleted {
    pub branch: String,
    pub commit: String,
}

pub fn drop_session(
    checkout: &Checkout,
    client: &Client,
    name: String,
    dry_run: bool,
    as_of: Option<crate::rules::Time>,
) -> Result<Dropped> {
    let (survey, repo) = (client.ask(BareSurvey { session: Some(name.clone()) })?, Repo::open(checkout, true)?);
    let rows = unmerged(&repo, &survey)?;
    let mut branches = Vec::new();
    let earlier = survey.dropped.iter().filter(|row| row.session == survey.session);
    let names: BTreeSet<_> = rows.iter().copied().chain(earlier).map(|row| &row.branch).collect();
    for &branch in &names {
        let Some(tip) = repo.tip(branch) else { continue };
        let last =
            survey.publishes.iter().chain(&survey.dropped).filter(|row| row.branch == *branch).max_by_key(|row| row.id);
        let is_its = match last.filter(|last| last.session == survey.session) {
            Some(last) if last.is_dropped => repo.contains(tip, last.commit.oid()?),
            Some(last) => rows.iter().any(|row| row.id == last.id) && follow(&repo, &survey, branch, &[])?.is_some(),
            None => false,
        };
        if is_its {
            let hint = "Nothing was changed. Switch that worktree to another branch, then run this again.";
            repo.require_not_checked_out(branch).map_err(|error| error.hint(hint))?;
            branches.push(Deleted { branch: branch.clone(), commit: tip.to_string() });
        }
    }
    let publishes = rows.iter().map(|row| row.id).collect();
    let files = client.ask_to_change(DropWork { session: name.clone(), publishes, dry_run, as_of })?;
    if !dry_run && !branches.is_empty() {
        let orders: String =
            branches.iter().map(|it| format!("delete refs/heads/{} {}\n", it.branch, it.commit)).collect();
        git::run_with_input(repo.git().args(["update-ref", "--no-deref", "--stdin"]), orders.as_bytes())
            .map_err(|error| error.hint("The lines are out, and the branch is still there. Run this again."))?;
    }
    let pushed = names.into_iter().filter(|branch| repo.remote_tip(branch).is_some()).cloned().collect();
    Ok(Dropped { session: name, files, branches, remote: repo.remote(), pushed })
}

/// The session's publishes that haven't reached a base. Fails if another's open branch has one.
fn unmerged<'a>(repo: &'a Repo<'a>, survey: &'a Survey) -> Result<Vec<&'a Publish>> {
    let (list, mut bases, mut rows) = (describe(repo, survey)?, Bases::new(repo, survey), Vec::new());
    let mut merged: BTreeSet<_> = list.iter().filter(|it| it.state == State::Merged).map(|it| &it.branch).collect();
    for row in survey.publishes.iter().rev().filter(|row| row.session == survey.session) {
        if merged.contains(&row.branch) || bases.have(row, row.commit.oid()?)? {
            merged.insert(&row.branch);
        } else {
            rows.push(row);
        }
    }
    let name = survey.name(survey.session);
    for other in list.iter().filter(|it| it.state.is_open() && it.sessions != [name]) {
        let tip = other.commit.oid()?;
        if rows.iter().any(|row| row.commit.oid().is_ok_and(|commit| repo.contains(tip, commit))) {
            let (branch, owners) = (&other.branch, other.sessions.join(" and "));
            return Err(Error::new(format!("nothing was changed, because {branch} ({owners}) is built on {name}'s work")).hint(format!(
                "Drop that work first. Or delete the branch with `git branch -D {branch}`, here and on the remote, and publish it again afterwards."
            )));
        }
    }
    Ok(rows)
}
