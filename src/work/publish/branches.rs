//! Where published work is now. People merge, rebase, reset and delete branches, so the journal's
//! record is held against the repository each time.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;
use git2::Oid;

use super::message;
use super::repo::{Move, Repo};
use super::requests::{Pending, Survey};
use crate::rules::{Error, Result, SessionId, text};
use crate::store::journal::Publish;
use crate::system::AsOid;

/// Published commits, by name.
pub type Commits = BTreeSet<String>;

/// How far down a rewritten branch to look for a commit that names its session.
const TRAILER_DEPTH: usize = 200;

/// A published branch that hasn't reached the base.
#[derive(Clone)]
pub struct Open {
    pub tip: Oid,
    pub holds: Commits,
    pub last: Publish,
}

/// The published work, as seen from one base.
#[derive(Default)]
pub struct Branches {
    pub in_base: Commits,
    pub open: BTreeMap<String, Open>,
}

impl Branches {
    /// Looks at the branches that hold uncommitted work, and at the `wanted` ones, as they will be after the `planned` moves.
    pub fn read(repo: &Repo, survey: &Survey, base: Option<Oid>, wanted: &[String], planned: &[Move]) -> Result<Self> {
        let pending: Commits = survey.files.iter().flat_map(Pending::commits).cloned().collect();
        let has_reached = |commit| base.map_or(Ok(false), |base| repo.has_reached(commit, base));
        let mut branches = Self::default();
        let mut seen = BTreeSet::new();
        for publish in survey.publishes.iter().rev() {
            let matters = pending.contains(&publish.commit);
            if matters && !branches.in_base.contains(&publish.commit) && has_reached(publish.commit.oid()?)? {
                branches.in_base.extend(publish.holds.iter().chain([&publish.commit]).cloned());
            }
            if (matters || wanted.contains(&publish.branch))
                && seen.insert(&publish.branch)
                && let Some(open) = follow(repo, survey, &publish.branch, planned)?
            {
                if has_reached(open.tip)? {
                    branches.in_base.extend(open.holds);
                } else {
                    branches.open.insert(publish.branch.clone(), open);
                }
            }
        }
        Ok(branches)
    }

    /// The open branch on which a commit was published.
    pub fn home(&self, survey: &Survey, commit: &String) -> Option<&Open> {
        let rows = survey.publishes.iter().filter(|publish| publish.commit == *commit);
        rows.filter_map(|publish| self.open.get(&publish.branch)).find(|open| open.holds.contains(commit))
    }

    /// The branches that one is still stacked on.
    pub fn beneath(&self, survey: &Survey, open: &Open) -> Vec<String> {
        let homes: Vec<_> =
            open.holds.difference(&self.in_base).filter_map(|commit| self.home(survey, commit)).collect();
        open.last
            .stacked_on
            .iter()
            .filter(|&branch| homes.iter().any(|home| home.last.branch == *branch))
            .cloned()
            .collect()
    }

    /// Work on a branch that was deleted or reset before it reached the base is in none of these, and ships again.
    pub fn surviving(&self, survey: &Survey) -> Commits {
        let is_home = |publish: &&Publish| {
            self.open.get(&publish.branch).is_some_and(|open| open.holds.contains(&publish.commit))
        };
        survey.publishes.iter().filter(is_home).map(|publish| &publish.commit).chain(&self.in_base).cloned().collect()
    }
}

/// What has become of the last publish to a branch. `None` where the branch is gone, or is something else now.
pub fn follow(repo: &Repo, survey: &Survey, branch: &str, planned: &[Move]) -> Result<Option<Open>> {
    let Some(last) = survey.publishes.iter().rfind(|publish| publish.branch == branch) else { return Ok(None) };
    let planned = planned.iter().find(|step| step.branch == branch).map(|step| step.to);
    // A branch that was pushed and then deleted here is still open there.
    let Some(tip) = planned.or_else(|| repo.tip(branch)).or_else(|| repo.remote_tip(branch)) else { return Ok(None) };
    let commit = last.commit.oid()?;
    let mut holds: Commits = last.holds.iter().chain([&last.commit]).cloned().collect();
    if !repo.contains(tip, commit) {
        if repo.contains(commit, tip) {
            holds.retain(|held| held.oid().is_ok_and(|held| repo.contains(tip, held)));
            if !survey.publishes.iter().any(|publish| publish.branch == branch && holds.contains(&publish.commit)) {
                return Ok(None);
            }
        } else if !is_rewrite(repo, survey, tip, last)? {
            return Ok(None);
        }
    }
    Ok(Some(Open { tip, holds, last: last.clone() }))
}

/// An amended or rebased branch is known by its trailer.
pub fn is_rewrite(repo: &Repo, survey: &Survey, tip: Oid, last: &Publish) -> Result<bool> {
    let mut walk = repo.objects.revwalk()?;
    walk.push(tip)?;
    walk.simplify_first_parent()?;
    // What the checkout has is not the branch's own, and a pruned commit hides nothing.
    for known in survey.head.iter().chain(&last.base_commit) {
        let _ = walk.hide(known.oid()?);
    }
    for commit in walk.take(TRAILER_DEPTH) {
        let commit = repo.objects.find_commit(commit?)?;
        let named: Vec<_> = message::sessions_in(commit.message_bytes()).collect();
        if !named.is_empty() {
            return Ok(named.contains(&survey.name(last.session).as_bytes()));
        }
    }
    Ok(false)
}

pub fn default_name(survey: &Survey, session: SessionId) -> String {
    format!("{}{}", survey.settings.branch_prefix, survey.name(session))
}

pub fn check_name(branch: &str) -> Result<()> {
    let is_valid = !branch.starts_with('-') && branch != "@" && git2::Branch::name_is_valid(branch).unwrap_or(false);
    if is_valid && text::line(branch) == branch {
        return Ok(());
    }
    Err(Error::new(format!("\"{}\" can't name a branch", text::line(branch))).hint("Choose a name such as fix-login."))
}

/// Fails unless these sessions may create or move the branch.
pub fn require_own(
    repo: &Repo,
    survey: &Survey,
    branches: &Branches,
    branch: &str,
    group: &[SessionId],
    base: Option<Oid>,
) -> Result<()> {
    repo.require_not_checked_out(branch)?;
    let rows = || survey.publishes.iter().filter(|publish| publish.branch == branch);
    let has_used = rows().any(|publish| group.contains(&publish.session));
    let namesake = survey.authors.iter().map(|author| author.id).find(|&id| default_name(survey, id) == branch);

    let is_own = match (branches.open.get(branch), repo.tip(branch)) {
        (Some(open), _) => {
            let is_on_it = |publish: &Publish| publish.commit.oid().is_ok_and(|commit| repo.contains(open.tip, commit));
            rows().any(|publish| {
                group.contains(&publish.session) && (open.holds.contains(&publish.commit) || is_on_it(publish))
            })
        }
        (None, None) => namesake.is_none_or(|id| group.contains(&id)),
        (None, Some(tip)) => {
            let is_finished = has_used && base.map_or(Ok(false), |base| repo.has_reached(tip, base))?;
            is_finished || interrupted(repo, survey, branch, group).is_some()
        }
    };
    if is_own {
        return Ok(());
    }
    let owner =
        branches.open.get(branch).map(|open| open.last.session).or(namesake).filter(|owner| !group.contains(owner));
    let cause = match owner {
        Some(owner) => format!("the branch {branch} is {}'s", survey.name(owner)),
        None => {
            format!("the branch {branch} exists, and isn't one that {} published", survey.names(group).join(" or "))
        }
    };
    let session = group.first().map_or("", |&id| survey.name(id));
    Err(Error::new(cause)
        .hint(format!("It was left alone. Choose another name: ortak publish {session} --branch NAME")))
}

/// The branch's tip, if a publish of this group moved it there and ended before it could tell the journal.
pub fn interrupted(repo: &Repo, survey: &Survey, branch: &str, group: &[SessionId]) -> Option<Oid> {
    let tip = repo.tip(branch)?;
    let name = tip.to_string();
    if survey.publishes.iter().any(|publish| publish.commit == name) {
        return None;
    }
    let (log, commit) =
        (repo.objects.reflog(&format!("refs/heads/{branch}")).ok()?, repo.objects.find_commit(tip).ok()?);
    let is_ours = message::sessions_in(commit.message_bytes())
        .any(|name| group.iter().any(|&id| survey.name(id).as_bytes() == name));
    (is_ours && log.get(0)?.message_bytes()?.trim() == repo.reflog_message().as_bytes()).then_some(tip)
}
