//! Works out the trees that a branch is to hold: its floor, then its published work on that, then its new work.

use std::collections::BTreeSet;

use git2::Oid;

use super::apply::Applier;
use super::branches::{Branches, Open};
use super::draft::Draft;
use super::extras;
use super::outcome::Reason;
use super::repo::Difference;
use super::select::{Change, Publishes, Selection, Stage};
use crate::rules::{RepoPath, Result};
use crate::store::journal::{Extra, FileId};

pub struct Trees<'a> {
    pub branches: &'a Branches<'a>,
    pub applier: &'a Applier<'a>,
    /// The base's commit.
    pub base: Option<Oid>,
    /// No other base is left to try, so a file that conflicts is carried.
    pub is_last_resort: bool,
}

/// The base with the branches that one is stacked on.
pub struct Floor {
    /// Its files are those of this commit or tree.
    pub root: Option<Oid>,
    /// The fewest commits that have all of it between them. With one, that is the root.
    pub tips: Vec<Oid>,
    pub publishes: Publishes,
    pub conflicts: Vec<RepoPath>,
}

/// A branch's published work on a floor.
pub struct Held {
    pub tree: Oid,
    pub extras: Vec<Extra>,
    pub carried: BTreeSet<RepoPath>,
    /// The generated files in which the floor's version has won.
    pub outdated: Vec<RepoPath>,
    pub conflicts: Vec<RepoPath>,
}

/// The new work on top of that.
pub struct Added {
    pub tree: Oid,
    /// For each change, why it is left out.
    pub reasons: Vec<Option<Reason>>,
    /// The task's commits that are in it, and the paths at which the next of them conflicts.
    pub commits: Vec<Oid>,
    pub commit_conflicts: Vec<RepoPath>,
}

impl Held {
    /// A branch that starts afresh has just its floor's tree.
    pub fn nothing(tree: Oid) -> Self {
        Self { tree, extras: Vec::new(), carried: BTreeSet::new(), outdated: Vec::new(), conflicts: Vec::new() }
    }
}

impl Trees<'_> {
    /// `stack` has each branch after those beneath it.
    pub fn floor(&self, stack: &[Open]) -> Result<Floor> {
        let repo = self.branches.repo;
        let mut floor = Floor {
            root: self.base,
            tips: Vec::from_iter(self.base),
            publishes: (*self.branches.merged_in(self.base)?).clone(),
            conflicts: Vec::new(),
        };
        for lower in stack {
            let held = self.branches.held_by(lower)?;
            let tip = lower.tip.filter(|&tip| !floor.tips.iter().any(|&other| repo.contains(other, tip)));
            if let Some(tip) = tip {
                floor.tips.retain(|&other| !repo.contains(tip, other));
                floor.tips.push(tip);
                if floor.tips.len() == 1 {
                    floor.root = Some(tip);
                    let its_base = lower.last.base_commit.as_ref().and_then(|name| repo.existing(name));
                    floor.publishes.extend(self.branches.merged_in(its_base)?.iter());
                } else {
                    let mut selection = Selection::new(self.branches.survey, Vec::new());
                    selection.beneath.clone_from(&floor.publishes);
                    selection.held.clone_from(&held);
                    let joined = self.held(lower, &selection.changes(Stage::Held), &BTreeSet::new(), floor.root)?;
                    floor.root = Some(joined.tree);
                    floor.conflicts.extend(joined.conflicts);
                }
            }
            floor.publishes.extend(held);
        }
        Ok(floor)
    }

    /// `changes` are those of the held stage. The `unsettled` files are carried.
    pub fn held(
        &self,
        open: &Open,
        changes: &[Change],
        unsettled: &BTreeSet<FileId>,
        floor: Option<Oid>,
    ) -> Result<Held> {
        let extras = self.branches.extras(open)?;
        let mut carried = self.committed_paths(open)?;
        let mut generated = BTreeSet::new();
        let mut derived = Vec::new();
        for change in changes {
            if change.left_out == Some(Reason::Generated) && open.tip.is_some() {
                generated.extend(change.paths().map(RepoPath::clone));
                carried.extend(change.paths().map(RepoPath::clone));
            } else if open.tip.is_some() && (!change.needs.is_empty() || unsettled.contains(&change.file.id)) {
                carried.extend(change.paths().map(RepoPath::clone));
            } else if !change.is_empty() {
                derived.push(change);
            }
        }
        generated.extend(extras.iter().filter(|extra| extra.generated.is_some()).map(|extra| extra.path.clone()));
        loop {
            // A file is carried at every path that its change touches.
            let count = carried.len();
            for change in derived
                .extract_if(.., |change| change.paths().iter().any(|path| carried.contains(path)))
                .collect::<Vec<_>>()
            {
                carried.extend(change.paths().map(RepoPath::clone));
            }
            if carried.len() > count {
                continue;
            }
            let applied = self.applier.apply(floor, &derived, &BTreeSet::new())?;
            let mut held = Held { carried: carried.clone(), ..Held::nothing(applied.tree) };
            for (change, failure) in derived.iter().zip(applied.failures) {
                match failure {
                    Some(Reason::TooLarge) if open.tip.is_some() => carried.extend(change.paths().map(RepoPath::clone)),
                    Some(_) => held.conflicts.push(change.path().clone()),
                    None => {}
                }
            }
            self.finish_held(&mut held, open, &extras, &generated)?;
            if self.is_last_resort && open.tip.is_some() {
                carried.extend(held.conflicts.iter().cloned());
            }
            if carried.len() == count {
                return Ok(held);
            }
        }
    }

    /// Where `HEAD` has something that the base lacks, some of the branch's lines may have been committed. The weave
    /// no longer knows those as anyone's.
    fn committed_paths(&self, open: &Open) -> Result<BTreeSet<RepoPath>> {
        let repo = self.branches.repo;
        let head = self.applier.head;
        let mut paths = BTreeSet::new();
        if open.tip.is_none() || head.is_none_or(|head| self.base.is_some_and(|base| repo.contains(base, head))) {
            return Ok(paths);
        }
        for Difference { path, .. } in repo.differences(self.branches.floor_of(open), open.tip)? {
            if repo.entry(head, &path)? != repo.entry(self.base, &path)? {
                paths.insert(path);
            }
        }
        Ok(paths)
    }

    /// Adds the carried files and the extras to what the weaves have given.
    fn finish_held(
        &self,
        held: &mut Held,
        open: &Open,
        extras: &[Extra],
        generated: &BTreeSet<RepoPath>,
    ) -> Result<()> {
        let repo = self.branches.repo;
        let old_floor = self.branches.floor_of(open);
        let mut draft = Draft::new(repo, Some(held.tree));
        let mut clashes = BTreeSet::new();
        for path in &held.carried {
            let old = repo.entry(old_floor, path)?;
            let own = repo.entry(open.tip, path)?;
            let merged = if generated.contains(path) {
                repo.merge_work(old, own, draft.get(path)?)?
            } else {
                repo.merge_touching(old, own, draft.get(path)?)?
            };
            match merged {
                Some(slot) => draft.set(path, slot),
                None => _ = clashes.insert(path),
            }
        }
        for extra in extras.iter().filter(|extra| !held.carried.contains(&extra.path)) {
            match extras::apply(repo, extra, draft.get(&extra.path)?)? {
                Some(slot) => draft.set(&extra.path, slot),
                None => _ = clashes.insert(&extra.path),
            }
        }
        for &path in &clashes {
            if generated.contains(path) {
                draft.set(path, repo.entry(Some(held.tree), path)?);
                held.outdated.push(path.clone());
            } else {
                held.conflicts.push(path.clone());
            }
        }
        held.conflicts.extend(draft.clashing()?);
        // From now on each path has one extra, which starts from what the weaves have just given.
        let mut restated = BTreeSet::new();
        for extra in extras.iter().rev().filter(|extra| !clashes.contains(&extra.path)) {
            if held.carried.contains(&extra.path) {
                held.extras.push(extra.clone());
            } else if restated.insert(&extra.path) {
                let old = repo.entry(Some(held.tree), &extra.path)?;
                let new = draft.get(&extra.path)?;
                if old != new {
                    held.extras.push(extras::extra(Difference { path: extra.path.clone(), old, new }, extra.generated));
                }
            }
        }
        held.extras.reverse();
        held.tree = draft.write()?;
        Ok(())
    }

    /// Puts the task's unpublished `commits`, and then the `changes` of the new stage, on top of what is held.
    pub fn add(&self, held: &Held, floor: Option<Oid>, commits: &[Oid], changes: &[Change]) -> Result<Added> {
        let mut added =
            Added { tree: held.tree, reasons: Vec::new(), commits: Vec::new(), commit_conflicts: Vec::new() };
        for &commit in commits {
            self.add_commit(&mut added, floor, commit)?;
            if !added.commit_conflicts.is_empty() {
                break;
            }
        }
        let mut ready = Vec::new();
        let mut places = Vec::new();
        for change in changes {
            let reason = if change.needs.is_empty() { change.left_out } else { Some(Reason::Depends) };
            if reason.is_none() && !change.is_empty() {
                ready.push(change);
                places.push(added.reasons.len());
            }
            added.reasons.push(reason);
        }
        let mut loose = held.carried.clone();
        loose.extend(held.extras.iter().map(|extra| extra.path.clone()));
        let applied = self.applier.apply(Some(added.tree), &ready, &loose)?;
        for (place, failure) in places.into_iter().zip(applied.failures) {
            added.reasons[place] = failure;
        }
        added.tree = applied.tree;
        Ok(added)
    }

    fn add_commit(&self, added: &mut Added, floor: Option<Oid>, commit: Oid) -> Result<()> {
        let repo = self.branches.repo;
        let mut draft = Draft::new(repo, Some(added.tree));
        for Difference { path, old, new } in repo.differences(repo.first_parent(commit)?, Some(commit))? {
            let there = draft.get(&path)?;
            if let Some(slot) = repo.merge_touching(old, new, there)? {
                draft.set(&path, slot);
            } else if repo.merge_touching(old, new, repo.entry(floor, &path)?)?.is_some() {
                // It only clashes with an earlier form of the same lines, which the task had published.
                draft.set(&path, repo.merge_for_theirs(old, there, new)?);
            } else {
                added.commit_conflicts.push(path);
            }
        }
        added.commit_conflicts.extend(draft.clashing()?);
        if added.commit_conflicts.is_empty() {
            added.tree = draft.write()?;
            added.commits.push(commit);
        }
        Ok(())
    }
}
