//! What has become of each published branch. This is the `--json` of `ortak branches`: a field may be added, and
//! none renamed or removed.

use std::collections::{BTreeMap, BTreeSet};

use git2::Oid;
use serde::Serialize;

use super::branches::follow;
use super::repo::Repo;
use super::requests::Survey;
use crate::rules::{RepoPath, Result, Time};
use crate::store::journal::Publish;
use crate::system::AsOid;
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

/// The commits that branches are to be merged into.
pub struct Bases<'a> {
    repo: &'a Repo<'a>,
    survey: &'a Survey,
    known: BTreeMap<Option<&'a String>, Option<Oid>>,
}

impl<'a> Bases<'a> {
    pub fn new(repo: &'a Repo<'a>, survey: &'a Survey) -> Self {
        Self { repo, survey, known: BTreeMap::new() }
    }

    fn named(&mut self, name: Option<&'a String>) -> Option<Oid> {
        let resolve = || name.map_or_else(|| self.survey.head().ok()?, |name| self.repo.resolve(name).ok());
        *self.known.entry(name).or_insert_with(resolve)
    }

    /// Its own base, or the checkout's if that is gone, and the checkout's.
    fn of(&mut self, publish: &'a Publish) -> [Option<Oid>; 2] {
        let common = self.named(self.survey.settings.base_branch.as_ref());
        [publish.base.as_ref().and_then(|name| self.named(Some(name))).or(common), common]
    }

    pub fn have(&mut self, publish: &'a Publish, commit: Oid) -> Result<bool> {
        let bases: BTreeSet<_> = self.of(publish).into_iter().flatten().collect();
        bases.into_iter().try_fold(false, |has, base| Ok(has || self.repo.has_reached(commit, base)?))
    }
}

/// In order of their names. A branch that was deleted before it was merged is none: its work counts as unpublished.
pub fn list_branches(checkout: &Checkout, survey: &Survey) -> Result<Vec<BranchInfo>> {
    if survey.publishes.is_empty() && survey.dropped.is_empty() {
        return Ok(Vec::new());
    }
    describe(&Repo::open(checkout, true)?.with_scratch_objects()?, survey)
}

pub(super) fn describe(repo: &Repo, survey: &Survey) -> Result<Vec<BranchInfo>> {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    survey.publishes.iter().chain(&survey.dropped).for_each(|row| rows.entry(&row.branch).or_default().push(row));
    let (mut bases, mut list) = (Bases::new(repo, survey), Vec::new());
    for (branch, rows) in rows {
        let Some(&last) = rows.iter().max_by_key(|row| row.id) else { continue };
        let open = if last.is_dropped { None } else { follow(repo, survey, branch, &[])? };
        let (tip, remote) = (open.as_ref().map_or(last.commit.oid(), |open| Ok(open.tip))?, repo.remote_tip(branch));
        let review = remote.filter(|&remote| !last.is_dropped && remote != tip && repo.contains(remote, tip));
        let mut conflicts = Vec::new();
        let state = match bases.of(last)[0].filter(|&base| !repo.contains(tip, base)) {
            _ if last.is_dropped => State::Dropped,
            _ if bases.have(last, tip)? || review.map_or(Ok(false), |review| bases.have(last, review))? => {
                State::Merged
            }
            _ if open.is_none() => continue,
            None => State::Open,
            Some(base) => {
                conflicts = conflicting(repo, tip, base)?;
                if conflicts.is_empty() { State::Behind } else { State::Conflicts }
            }
        };
        let sessions: BTreeSet<_> = rows
            .iter()
            .filter(|row| row.commit == last.commit || last.holds.contains(&row.commit))
            .map(|row| row.session)
            .collect();
        list.push(BranchInfo {
            branch: branch.clone(),
            sessions: survey.names(&Vec::from_iter(sessions)),
            state,
            commit: tip.to_string(),
            base: last.base.clone().or(survey.head_branch.clone()),
            stacked_on: last.stacked_on.clone(),
            conflicts,
            pushed: remote.is_some_and(|remote| repo.contains(remote, tip)),
            has_review: state.is_open()
                && remote.is_some_and(|remote| {
                    !repo.contains(tip, remote) && rows.iter().all(|row| row.commit != remote.to_string())
                }),
            published: last.time,
        });
    }
    let open: BTreeSet<_> = list.iter().filter(|it| it.state.is_open()).map(|it| it.branch.clone()).collect();
    list.iter_mut().for_each(|it| it.stacked_on.retain(|lower| open.contains(lower)));
    Ok(list)
}

impl State {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Open | Self::Behind | Self::Conflicts)
    }
}

/// Merging whole trees takes time for every file in them, so that is done only where a move may be in play.
fn conflicting(repo: &Repo, tip: Oid, base: Oid) -> Result<Vec<RepoPath>> {
    let (fork, mut paths, mut may_have_moved) = (repo.objects.merge_base(tip, base).ok(), Vec::new(), false);
    for path in repo.project.changed_paths(fork, Some(tip))? {
        let [old, ours, theirs] =
            [repo.entry(fork, &path)?, repo.entry(Some(tip), &path)?, repo.entry(Some(base), &path)?];
        let is_taken = || super::draft::Draft::new(repo, Some(base)).clashes(&path);
        may_have_moved |= old != theirs && ours.and(theirs).is_none() || (old.is_none() && is_taken()?);
        paths.extend(repo.merge(old, ours, theirs)?.is_none().then_some(path));
    }
    if !may_have_moved {
        return Ok(paths);
    }
    let merged = repo.objects.merge_commits(&repo.objects.find_commit(base)?, &repo.objects.find_commit(tip)?, None)?;
    let sides = merged.conflicts()?.flatten().filter_map(|it| it.their.or(it.our).or(it.ancestor));
    sides.map(|entry| RepoPath::new(entry.path)).collect()
}
