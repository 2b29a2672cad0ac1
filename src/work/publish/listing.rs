//! What has become of each published branch. This is the `--json` of `ortak branches` and `ortak task`: a field may be
//! added, and none renamed or removed.

use std::collections::BTreeSet;

use git2::Oid;
use serde::Serialize;

use super::base::Trunk;
use super::branches::{Branches, Open};
use super::draft::Draft;
use super::outcome::Shipment;
use super::repo::{Difference, Repo};
use super::survey::Survey;
use crate::rules::{RepoPath, Result, Time};
use crate::store::journal::{Publish, PublishId};
use crate::system::git::Checkout;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Open,
    /// Its base has moved on.
    Behind,
    Conflicts,
    Merged,
    Dropped,
}

#[derive(Serialize)]
pub struct BranchInfo {
    pub branch: String,
    pub task: String,
    pub sessions: Vec<String>,
    pub state: State,
    pub commit: String,
    pub base: Option<String>,
    pub stacked_on: Vec<String>,
    /// The files that git can't merge.
    pub conflicts: Vec<RepoPath>,
    /// As of the last fetch or push, the remote has all of it.
    pub pushed: bool,
    /// As of the last fetch, the remote's branch has commits that this one lacks.
    pub has_review: bool,
    pub published: Time,
}

#[derive(Serialize)]
pub struct TaskRow {
    pub task: String,
    pub session: String,
    /// Its next publish goes there.
    pub branch: String,
    /// This is absent until the branch has been published.
    pub state: Option<State>,
    pub intent: Option<String>,
    /// The session's writes go to it.
    pub current: bool,
}

#[derive(Default)]
pub struct Listing {
    /// These are in the order of their names.
    pub branches: Vec<BranchInfo>,
    /// The publishes of the branches that were deleted before they were merged. No branch has their work.
    pub lost: BTreeSet<PublishId>,
    /// The tasks of the session that the survey was taken for, and its other open branches.
    pub tasks: Vec<TaskRow>,
}

impl State {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Open | Self::Behind | Self::Conflicts)
    }
}

pub fn list_branches(checkout: &Checkout, survey: &Survey) -> Result<Listing> {
    let mut listing = Listing::default();
    let own = survey.owner(survey.task);
    let tasks: Vec<_> = survey.tasks.iter().filter(|info| info.owner == own && info.stands_for == info.id).collect();
    let mut targets: Vec<_> = tasks.iter().map(|info| info.branch.clone()).collect();
    if !survey.publishes.is_empty() || !survey.dropped.is_empty() {
        let repo = Repo::for_looking(checkout)?;
        let trunk = Trunk::find(&repo, survey)?;
        let branches = Branches::new(&repo, survey, &trunk);
        listing = branches.list()?;
        targets = tasks.iter().map(|info| branches.target(info.id)).collect::<Result<_>>()?;
    }
    let session = survey.name(own).to_owned();
    for (info, branch) in tasks.iter().zip(targets) {
        listing.tasks.push(TaskRow {
            task: info.name.clone(),
            session: session.clone(),
            state: listing.branches.iter().find(|it| it.branch == branch).map(|it| it.state),
            branch,
            intent: info.intent.clone(),
            current: info.is_current,
        });
    }
    for other in listing.branches.iter().filter(|it| it.state.is_open() && it.sessions.contains(&session)) {
        if listing.tasks.iter().all(|row| row.branch != other.branch) {
            listing.tasks.push(TaskRow {
                task: other.branch.strip_prefix(&survey.settings.branch_prefix).unwrap_or(&other.branch).to_owned(),
                session: session.clone(),
                branch: other.branch.clone(),
                state: Some(other.state),
                intent: None,
                current: false,
            });
        }
    }
    Ok(listing)
}

impl Branches<'_> {
    pub fn list(&self) -> Result<Listing> {
        let survey = self.survey;
        let mut listing = Listing::default();
        let names: BTreeSet<_> = survey.publishes.iter().chain(&survey.dropped).map(|row| &row.branch).collect();
        for branch in names {
            let Some(last) = survey.all_rows(branch).max_by_key(|row| row.id) else { continue };
            match self.open(branch)? {
                Some(open) if self.is_deleted(branch) => listing.lost.extend(open.publishes()),
                Some(open) => listing.branches.push(self.describe_open(&open)?),
                None if last.is_dropped => listing.branches.push(self.describe(last, State::Dropped)),
                None => listing.branches.push(self.describe(last, State::Merged)),
            }
        }
        Ok(listing)
    }

    fn describe(&self, last: &Publish, state: State) -> BranchInfo {
        let repo = self.repo;
        let pushed = repo.remote_tip(&last.branch).zip(repo.existing(&last.commit));
        BranchInfo {
            branch: last.branch.clone(),
            task: self.survey.name(last.task).to_owned(),
            sessions: vec![self.survey.owner_name(last.task).to_owned()],
            state,
            commit: last.commit.clone(),
            base: last.base.clone().or(self.survey.head_branch.clone()),
            stacked_on: Vec::new(),
            conflicts: Vec::new(),
            pushed: pushed.is_some_and(|(remote, commit)| repo.contains(remote, commit)),
            has_review: false,
            published: last.time,
        }
    }

    fn describe_open(&self, open: &Open) -> Result<BranchInfo> {
        let repo = self.repo;
        let mut info = self.describe(open.last, State::Open);
        let remote = repo.remote_tip(&info.branch);
        let Some(head) = repo.tip(&info.branch).or(remote) else { return Ok(info) };
        let base = self.base(None, Some(open))?;
        info.commit = head.to_string();
        info.base = base.name.or(self.survey.head_branch.clone());
        info.stacked_on = self.lowers_of(open.last)?;
        if let Some(remote) = remote {
            info.pushed = repo.contains(remote, head);
            info.has_review = !repo.contains(head, remote) && self.foreign(&open.rows, remote)?.is_some();
        }
        let mut beneath = Vec::from_iter(base.commit);
        beneath.extend(info.stacked_on.iter().filter_map(|lower| repo.tip(lower)));
        beneath.retain(|&commit| !repo.contains(head, commit));
        for &commit in &beneath {
            info.conflicts.extend(conflicting(repo, head, commit)?);
        }
        info.conflicts.sort();
        info.conflicts.dedup();
        let is_reset = open.tip.is_some_and(|tip| tip != head && repo.contains(tip, head));
        if !info.conflicts.is_empty() {
            info.state = State::Conflicts;
        } else if !beneath.is_empty() || info.stacked_on != open.last.stacked_on || is_reset {
            info.state = State::Behind;
        }
        Ok(info)
    }

    /// Returns the branch that a pull request against this base names. `None` is for a base that is no branch.
    pub fn base_name(&self, root: Option<&str>) -> Option<String> {
        let Some(name) = root else { return self.survey.head_branch.clone() };
        if self.repo.tip(name).is_some() {
            return Some(name.to_owned());
        }
        self.repo.on_remote(name).map(|(_, branch)| branch)
    }

    /// Describes an open branch that gets nothing new.
    pub fn shipment(&self, open: &Open, with_commit: bool) -> Result<Shipment> {
        let stacked_on = self.lowers_of(open.last)?;
        let root = self.base_name(self.base(None, Some(open))?.root.as_deref());
        Ok(Shipment {
            branch: open.last.branch.clone(),
            task: self.survey.name(open.last.task).to_owned(),
            sessions: vec![self.survey.owner_name(open.last.task).to_owned()],
            commit: if with_commit { Some(open.last.commit.clone()) } else { None },
            subject: self.subject(open),
            base: stacked_on.last().cloned().or(root),
            stacked_on,
            ..Shipment::default()
        })
    }
}

/// Merging whole trees takes time for every file in them, so that is done only where a move may be in play.
fn conflicting(repo: &Repo, tip: Oid, base: Oid) -> Result<Vec<RepoPath>> {
    let mut paths = Vec::new();
    let mut may_have_moved = false;
    for Difference { path, old, new } in repo.differences(repo.fork(tip, base), Some(tip))? {
        let theirs = repo.entry(Some(base), &path)?;
        may_have_moved |= old != theirs && new.and(theirs).is_none();
        may_have_moved |= old.is_none() && Draft::new(repo, Some(base)).clashes(&path)?;
        if repo.merge(old, new, theirs)?.is_none() {
            paths.push(path);
        }
    }
    if !may_have_moved {
        return Ok(paths);
    }
    let merged = repo.objects.merge_commits(&repo.objects.find_commit(base)?, &repo.objects.find_commit(tip)?, None)?;
    let sides = merged.conflicts()?.flatten().filter_map(|it| it.their.or(it.our).or(it.ancestor));
    sides.map(|entry| RepoPath::new(entry.path)).collect()
}
