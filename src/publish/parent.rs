//! The commit that new work goes on: the branch so far, brought up to the base and joined with the
//! branches that it is stacked on.

use std::collections::BTreeSet;

use git2::Oid;

use super::branches::{self, Open};
use super::draft::{Draft, Slot};
use super::message;
use super::plan::Plan;
use super::requests::Pending;
use super::select::Selection;
use super::target::Target;
use crate::base::{Error, RepoPath, Result};

impl Plan<'_> {
    pub fn parent(&self, target: &Target, stack: &[&Open], selection: &Selection) -> Result<Option<Oid>> {
        let mut present = target.present();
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
                Some(tree) => {
                    let sessions = self.survey.names(selection.group);
                    let message = message::with_trailers(&format!("Merge {name} into {}", target.branch), &sessions);
                    parent = Some(self.repo.commit(tree, &[ours, theirs], &message)?);
                }
                // The branch stays on its old base, and its pull request shows the conflict.
                None if open.is_none() => {}
                None => {
                    return Err(Error::new(format!("can't stack {} on {name}, because they conflict", target.branch))
                        .hint(format!("Merge {name} into the base and sync, or publish without --stack.")));
                }
            }
        }
        Ok(parent)
    }

    /// The tree that has both commits' work, or `None` if they conflict.
    ///
    /// Where both changed a file, the weave is asked first: it knows the order of edits that touch, and which
    /// lines a squash merge has brought to `HEAD`. It can speak only of `HEAD` and of published work.
    fn join(&self, ours: Oid, theirs: Oid, target: &Target, selection: &Selection) -> Result<Option<Oid>> {
        let repo = self.repo;
        let head = self.builder.head;
        let has_head = head.is_none_or(|head| repo.contains(ours, head) || repo.contains(theirs, head));
        let foreign =
            (target.base.commit == head && has_head).then(|| self.changed_by_others([ours, theirs])).transpose()?;
        let fork = repo.objects.merge_base(ours, theirs).ok();
        let paths = repo.project.changed_paths(fork, Some(ours))?;
        let mut draft = Draft::new(repo, Some(theirs));
        for path in &paths {
            let entry = |commit| repo.entry(commit, path);
            let (old, mine, other) = (entry(fork)?, entry(Some(ours))?, entry(Some(theirs))?);
            let asks_weave =
                other != old && other != mine && foreign.as_ref().is_some_and(|foreign| !foreign.contains(path));
            let woven = if asks_weave { self.woven(path, selection)? } else { None };
            let Some(slot) = woven.map_or_else(|| repo.merge(old, mine, other), |slot| Ok(Some(slot)))? else {
                return Ok(None);
            };
            draft.set(path, slot);
        }
        for path in &paths {
            if draft.get(path)?.is_some() && draft.clashes(path)? {
                return Ok(None);
            }
        }
        draft.write().map(Some)
    }

    /// The paths changed, on the way from `HEAD` to these tips, by commits that no publish made.
    fn changed_by_others(&self, tips: [Oid; 2]) -> Result<BTreeSet<RepoPath>> {
        let mut walk = self.repo.objects.revwalk()?;
        tips.into_iter().try_for_each(|tip| walk.push(tip))?;
        self.builder.head.map_or(Ok(()), |head| walk.hide(head))?;
        let mut paths = BTreeSet::new();
        for id in walk {
            let commit = self.repo.objects.find_commit(id?)?;
            let name = commit.id().to_string();
            let is_our_merge =
                commit.parent_count() > 1 && message::sessions_in(commit.message_bytes()).next().is_some();
            if !is_our_merge && !self.survey.publishes.iter().any(|publish| publish.commit == name) {
                paths.extend(self.repo.project.changed_paths(commit.parent_ids().next(), Some(commit.id()))?);
            }
        }
        Ok(paths)
    }

    /// What a path holds in `HEAD` with the present work. `None` where the weave can't tell.
    fn woven(&self, path: &RepoPath, selection: &Selection) -> Result<Option<Slot>> {
        let was_here = |file: &&Pending| {
            file.weave.head_shape().path == *path
                || file.weave.pending_reshapings().any(|(_, _, after)| after.path == *path)
        };
        let views: Vec<_> =
            self.survey.files.iter().filter(was_here).map(|file| (file, selection.split(file).before)).collect();
        match views.iter().find(|(_, view)| view.mode.is_some() && view.path == *path) {
            Some((file, view)) => Ok(self.builder.slots(self.builder.head, &[(file, view)])?.pop().flatten()),
            None if views.is_empty() => Ok(self.repo.entry(self.builder.head, path)?.map(Some)),
            None => Ok(None),
        }
    }
}
