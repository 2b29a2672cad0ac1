//! The commit that new work goes on: the branch so far, brought up to the base and joined with the
//! branches that it is stacked on.

use std::collections::{BTreeMap, BTreeSet};

use git2::Oid;

use super::branches::{self, Open};
use super::draft::{Draft, Slot};
use super::lockfiles::advice;
use super::message;
use super::plan::Plan;
use super::requests::Pending;
use super::select::Selection;
use super::target::Target;
use crate::rules::weave::{Mark, Share, Snapshot, Split};
use crate::rules::{Error, RepoPath, Result, SessionId};

impl Plan<'_> {
    /// Also returns the names of what it has merged into the branch.
    pub fn parent(
        &self,
        target: &Target,
        stack: &[&Open],
        selection: &Selection,
        warnings: &mut Vec<String>,
    ) -> Result<(Option<Oid>, Vec<String>)> {
        let (mut present, mut merged) = (target.present(), Vec::new());
        let interrupted = || branches::interrupted(self.repo, &self.survey, &target.branch, selection.group);
        let mut parent = target.open().map(|open| open.tip).or_else(interrupted);
        let base_name = self.base_name(&target.base).unwrap_or_else(|| "the base".to_owned());
        let catch_up =
            target.base.commit.filter(|_| self.has_only_moved_on(target)).map(|base| (base, &base_name, None));
        let others = stack.iter().map(|&open| (open.tip, &open.last.branch, Some(open)));
        for (theirs, name, open) in catch_up.into_iter().chain(others) {
            present.extend(open.into_iter().flat_map(|open| open.holds.iter().cloned()));
            let Some(ours) = parent.filter(|&ours| !self.repo.contains(theirs, ours)) else {
                parent = Some(theirs);
                continue;
            };
            if self.repo.contains(ours, theirs) {
                continue;
            }
            match self.join(ours, theirs, target, &Selection { present: &present, ..*selection })? {
                Some((tree, outdated)) => {
                    for path in outdated.iter().filter(|_| self.options.run.is_none()) {
                        let (branch, session) = (&target.branch, selection.group.first().map_or("", |&id| self.survey.name(id)));
                        warnings.push(format!("{path} on {branch} is as {name} has it now; {}", advice(path, session)));
                    }
                    let sessions = self.survey.names(selection.group);
                    let message = message::with_trailers(&format!("Merge {name} into {}", target.branch), &sessions);
                    parent = Some(self.repo.commit(tree, &[ours, theirs], &message)?);
                    merged.push(name.clone());
                }
                None if open.is_none() && target.base.commit == self.builder.head => warnings.push(format!(
                    "{} conflicts with {name} in lines that aren't the checkout's, and stays on its old base. Merge {name} into it with git, or delete it here and on the remote to publish its work afresh.",
                    target.branch
                )),
                None if open.is_none() => warnings.push(format!(
                    "{} conflicts with {name}, and stays on its old base. Once `ortak sync` has brought {name} here, publish again.",
                    target.branch
                )),
                None => {
                    return Err(Error::new(format!("can't stack {} on {name}, because they conflict", target.branch))
                        .hint(format!("Merge {name} into the base and sync, or publish without --stack.")));
                }
            }
        }
        Ok((parent, merged))
    }

    /// The tree that has both commits' work, or `None` if they conflict. Where what `--run` made conflicts, the other
    /// side's file is taken, and named.
    fn join(
        &self,
        ours: Oid,
        theirs: Oid,
        target: &Target,
        selection: &Selection,
    ) -> Result<Option<(Oid, Vec<RepoPath>)>> {
        let (repo, head) = (self.repo, self.builder.head);
        let fork = repo.objects.merge_base(ours, theirs).ok();
        let changed = |tip| repo.project.changed_paths(fork, Some(tip)).map(BTreeSet::from_iter);
        let sides = [changed(ours)?, changed(theirs)?];
        // The weave speaks only of `HEAD` and of published work.
        let has_head = head.is_none_or(|head| repo.contains(ours, head) || repo.contains(theirs, head));
        let mut slots = if target.base.commit == head && has_head {
            self.woven(&sides, &self.changed_by_others([ours, theirs])?, target, selection)?
        } else {
            BTreeMap::new()
        };
        let (regenerated, mut outdated) = (self.regenerated_on(&target.branch)?, Vec::new());
        for path in &sides[0] {
            if !slots.contains_key(path) {
                let entry = |commit| repo.entry(commit, path);
                let slot = match repo.merge_work(entry(fork)?, entry(Some(ours))?, entry(Some(theirs))?)? {
                    Some(slot) => slot,
                    None if regenerated.contains_key(path) => {
                        outdated.push(path.clone());
                        entry(Some(theirs))?
                    }
                    None => return Ok(None),
                };
                slots.insert(path.clone(), slot);
            }
        }
        let mut draft = Draft::new(repo, Some(theirs));
        slots.iter().for_each(|(path, &slot)| draft.set(path, slot));
        for (path, slot) in &slots {
            if slot.is_some() && draft.clashes(path)? {
                return Ok(None);
            }
        }
        Ok(Some((draft.write()?, outdated)))
    }

    /// The paths changed, on the way from `HEAD` to these tips, by commits whose lines aren't in the weaves.
    fn changed_by_others(&self, tips: [Oid; 2]) -> Result<BTreeSet<RepoPath>> {
        let mut walk = self.repo.objects.revwalk()?;
        tips.into_iter().try_for_each(|tip| walk.push(tip))?;
        self.builder.head.map_or(Ok(()), |head| walk.hide(head))?;
        let mut paths = BTreeSet::new();
        for id in walk {
            let commit = self.repo.objects.find_commit(id?)?;
            let name = commit.id().to_string();
            let is_published = self.survey.publishes.iter().any(|publish| publish.commit == name);
            if message::is_run(commit.message_bytes()) || !(is_published || message::is_a_link(&commit)) {
                paths.extend(self.repo.project.changed_paths(commit.parent_ids().next(), Some(commit.id()))?);
            }
        }
        Ok(paths)
    }

    /// The files that both sides changed, as `HEAD` with the present work has them. Unlike a merge, the weave knows
    /// the order of edits that touch, where a file has moved, and which lines a squash has brought to `HEAD`.
    fn woven(
        &self,
        sides: &[BTreeSet<RepoPath>; 2],
        foreign: &BTreeSet<RepoPath>,
        target: &Target,
        selection: &Selection,
    ) -> Result<BTreeMap<RepoPath, Slot>> {
        let head = self.builder.head;
        let mut slots = BTreeMap::new();
        for path in sides[0].intersection(&sides[1]).filter(|path| !foreign.contains(path)) {
            slots.extend(self.repo.entry(head, path)?.map(|entry| (path.clone(), Some(entry))));
        }
        for file in &self.survey.files {
            let paths = paths_of(file);
            let [is_ours, is_theirs, is_foreign] =
                [&sides[0], &sides[1], foreign].map(|changed| paths.iter().any(|path| changed.contains(path)));
            // A branch that takes back the work beneath it shows no change, until the base has that work.
            let is_on_branch = |commit: &String| {
                target.open().is_some_and(|open| open.holds.contains(commit))
                    && !target.branches.in_base.contains(commit)
            };
            if is_theirs && !is_foreign && (is_ours || file.commits().any(is_on_branch)) {
                for path in paths {
                    slots.insert(path.clone(), self.repo.entry(head, path)?);
                }
            }
        }
        let involved: Vec<_> = self
            .survey
            .files
            .iter()
            .filter(|file| paths_of(file).iter().any(|path| slots.contains_key(path)))
            .collect();
        for shape in involved.iter().map(|file| file.weave.head_shape()).filter(|shape| shape.exists) {
            slots.entry(shape.path.clone()).and_modify(|slot| *slot = None);
        }
        let views: Vec<_> = involved.into_iter().map(|file| (file, joined(selection, file))).collect();
        let views: Vec<_> = views
            .iter()
            .filter(|(_, view)| view.mode.is_some() && slots.contains_key(&view.path))
            .map(|(file, view)| (*file, view))
            .collect();
        for ((_, view), slot) in views.iter().zip(self.builder.slots(head, &views)?) {
            match slot {
                Some(slot) => slots.insert(view.path.clone(), slot),
                None => slots.remove(&view.path),
            };
        }
        Ok(slots)
    }
}

/// The file in a merge. After `sync --ours`, the published lines and the base's would stand side by side, so the
/// work that settles that comes in at once.
fn joined(selection: &Selection, file: &Pending) -> Snapshot {
    let is_a_syncs = |mark: &Mark| file.weave.step(mark.rev).is_some_and(|step| step.actor == SessionId::UNKNOWN);
    let is_settled =
        file.weave.pending_marks().any(|mark| is_a_syncs(mark) && selection.share(file, mark) == Share::Shipping);
    let Split { before, after, needs } = selection.split(file);
    if is_settled && needs.is_empty() && selection.exclude.is_empty() && selection.only.is_empty() {
        after
    } else {
        before
    }
}

/// Everywhere that the file has been.
fn paths_of(file: &Pending) -> BTreeSet<&RepoPath> {
    let shapes = file.weave.reshapings().flat_map(|(_, before, after)| [before, after]);
    shapes.chain([file.weave.head_shape()]).map(|shape| &shape.path).collect()
}
