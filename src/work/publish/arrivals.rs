//! What a sync needs to know of the published branches, and of agents' commits.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use git2::Oid;
use serde::{Deserialize, Serialize};

use super::base::{self, Trunk};
use super::branches::Branches;
use super::message;
use super::record::Record;
use super::repo::Repo;
use super::survey::Survey;
use crate::rules::{Error, Result, SessionId, text};
use crate::store::journal::{AgentCommit, PublishId};
use crate::system::git::{self, Checkout};

/// The published work that a newer commit has.
#[derive(Default, Serialize, Deserialize)]
pub struct Arrivals {
    /// These have been merged or squashed, perhaps with a reviewer's commits on top.
    pub publishes: BTreeSet<PublishId>,
    /// The new commits name the sessions of these tasks, so some form of their work may be there.
    pub tasks: BTreeSet<SessionId>,
    /// `HEAD` lacks some of each one's work, and the newer commit has all of it.
    pub branches: Vec<MergedBranch>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct MergedBranch {
    pub branch: String,
    /// It has only come along with a branch that was stacked on it, so its own pull request may still be open.
    pub came_along: bool,
}

pub fn arrivals(checkout: &Checkout, survey: &Survey, commit: Oid) -> Result<Arrivals> {
    let mut arrivals = Arrivals::default();
    if survey.publishes.is_empty() {
        return Ok(arrivals);
    }
    let repo = Repo::for_looking(checkout)?;
    let trunk = Trunk::default();
    let branches = Branches::new(&repo, survey, &trunk);
    arrivals.publishes = (*branches.merged_in(Some(commit))?).clone();
    for branch in branches.names() {
        let Some(last) = survey.all_rows(branch).max_by_key(|row| row.id) else { continue };
        if arrivals.publishes.contains(&last.id) && !branches.merged_in(survey.head()?)?.contains(&last.id) {
            let came_along = branches.last_merged(branch, commit)?.is_none();
            arrivals.branches.push(MergedBranch { branch: branch.to_owned(), came_along });
        }
    }
    for id in repo.commits_between(survey.head()?.as_slice(), commit)? {
        let found = repo.objects.find_commit(id)?;
        // ortak's own commits are known for what they hold.
        if message::is_a_link(&found) || survey.publish_of_commit(&id.to_string()).is_some() {
            continue;
        }
        for name in message::sessions_quoted_in(found.message_bytes()) {
            let tasks = survey.tasks.iter().filter(|info| survey.owner_name(info.id).as_bytes() == name);
            arrivals.tasks.extend(tasks.map(|info| info.id));
        }
    }
    Ok(arrivals)
}

/// Where `HEAD` has commits that `upstream` lacks, returns the commit to move to and what to record first. That is
/// `upstream` with copies of the agents' commits whose work it doesn't have. With a person's commit among those, or a
/// signed one or one that conflicts, it returns `None`.
pub fn with_local_commits(
    checkout: &Checkout,
    survey: &Survey,
    head: Oid,
    upstream: Oid,
) -> Result<Option<(Oid, Record)>> {
    let repo = Repo::open(checkout, false)?;
    let trunk = Trunk { commit: Some(upstream), ..Trunk::default() };
    let branches = Branches::new(&repo, survey, &trunk);
    let mut record = Record::default();
    let mut onto = upstream;
    for commit in base::local_commits(&repo, head, upstream)? {
        let made = base::agent_commit(survey, commit);
        // A reviewer may have changed its lines before its branch was merged.
        if let Some(branch) = made.and_then(|made| made.branch.as_ref())
            && survey.all_rows(branch).max_by_key(|row| row.id).is_some_and(|row| !row.is_dropped)
            && branches.open(branch)?.is_none()
        {
            continue;
        }
        let Some(copy) = base::copy_onto(&repo, commit, onto)? else { return Ok(None) };
        if copy == onto {
            continue;
        }
        let Some(made) = made else { return Ok(None) };
        if repo.objects.extract_signature(&commit, None).is_ok() {
            return Ok(None);
        }
        record.commits.push(AgentCommit { commit: copy.to_string(), ..made.clone() });
        onto = copy;
    }
    Ok(Some((onto, record)))
}

/// Fails for a commit that only tasks' branches have.
pub fn require_shared(checkout: &Checkout, survey: &Survey, name: &str, commit: &str) -> Result<()> {
    let holders = git::run(checkout.git().args(["for-each-ref", "--format=%(refname)", "--contains", commit]))?;
    if holders.is_empty() || !holders.lines().all(|holder| is_a_tasks(survey, holder)) {
        return Ok(());
    }
    let cause =
        format!("{} is a task's branch, and a sync would move everyone in this checkout onto it", text::line(name));
    Err(Error::new(cause)
        .hint("To bring a reviewer's commits here: ortak publish --push. Only a person can sync to such a branch."))
}

fn is_a_tasks(survey: &Survey, reference: &[u8]) -> bool {
    let on_remote = reference.strip_prefix(b"refs/remotes/").and_then(|rest| Some(rest.split_once_str("/")?.1));
    let Some(branch) = reference.strip_prefix(b"refs/heads/").or(on_remote) else { return false };
    let prefix = survey.settings.branch_prefix.as_bytes();
    (!prefix.is_empty() && branch.starts_with(prefix)) || survey.all_rows(&branch.to_str_lossy()).next().is_some()
}
