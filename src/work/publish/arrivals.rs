//! What a sync needs to know of the published branches.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use git2::Oid;
use serde::{Deserialize, Serialize};

use super::message;
use super::repo::Repo;
use super::requests::Survey;
use crate::rules::{Error, Result, SessionId, text};
use crate::store::journal::PublishId;
use crate::system::AsOid;
use crate::system::git::{self, Checkout};

/// The published work that a newer commit has.
#[derive(Default, Serialize, Deserialize)]
pub struct Arrivals {
    /// Merged, or squashed with a reviewer's commits on top.
    pub publishes: BTreeSet<PublishId>,
    /// The new commits name them, so some form of their work is there.
    pub sessions: BTreeSet<SessionId>,
}

pub fn arrivals(checkout: &Checkout, survey: &Survey, commit: Oid) -> Result<Arrivals> {
    let mut arrivals = Arrivals::default();
    if survey.publishes.is_empty() {
        return Ok(arrivals);
    }
    let repo = Repo::open(checkout, true)?.with_scratch_objects()?;
    let mut reviewed = Vec::new();
    for branch in survey.publishes.iter().map(|publish| &publish.branch).collect::<BTreeSet<_>>() {
        for tip in [repo.tip(branch), repo.remote_tip(branch)].into_iter().flatten().collect::<BTreeSet<_>>() {
            reviewed.extend(repo.has_reached(tip, commit)?.then_some((branch, tip)));
        }
    }
    for publish in &survey.publishes {
        let (own, tips) = (publish.commit.oid()?, reviewed.iter().filter(|(branch, _)| **branch == publish.branch));
        if tips.map(|(_, tip)| *tip).chain([commit]).any(|tip| repo.contains(tip, own)) {
            arrivals.publishes.insert(publish.id);
        }
    }
    for id in repo.commits_between(survey.head()?, commit)? {
        let found = repo.objects.find_commit(id)?;
        // ortak's own commits are known for what they hold.
        if !message::is_a_link(&found) && !survey.publishes.iter().any(|it| it.commit == id.to_string()) {
            let named = |name| survey.authors.iter().find(|author| author.name.as_bytes() == name).map(|it| it.id);
            arrivals.sessions.extend(message::sessions_quoted_in(found.message_bytes()).filter_map(named));
        }
    }
    Ok(arrivals)
}

/// Fails for a commit that only sessions' branches have.
pub fn require_shared(checkout: &Checkout, survey: &Survey, name: &str, commit: &str) -> Result<()> {
    let holders = git::run(checkout.git().args(["for-each-ref", "--format=%(refname)", "--contains", commit]))?;
    let is_a_tasks = |name: &[u8]| {
        let remote = || name.strip_prefix(b"refs/remotes/")?.split_once_str("/").map(|(_, branch)| branch);
        let prefix = survey.settings.branch_prefix.as_bytes();
        name.strip_prefix(b"refs/heads/").or_else(remote).is_some_and(|branch| {
            (!prefix.is_empty() && branch.starts_with(prefix))
                || survey.publishes.iter().chain(&survey.dropped).any(|publish| publish.branch.as_bytes() == branch)
        })
    };
    if holders.is_empty() || !holders.lines().all(is_a_tasks) {
        return Ok(());
    }
    Err(Error::new(format!(
        "{} is a task's branch, and a sync would move everyone in this checkout onto it",
        text::line(name)
    ))
    .hint("To bring a reviewer's commits here: ortak publish --push. Only a person can sync to such a branch."))
}
