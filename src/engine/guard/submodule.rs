//! A submodule's files are everyone's too, so a commit in it is judged like one on the shared branch.

use bstr::ByteSlice;
use git2::Oid;

use super::dropping::Scope;
use super::files::Replacement;
use super::swept::not_shipping;
use super::{Guard, runs_git};
use crate::engine::ledger;
use crate::engine::report::git::{Harm, Risk, Stage};
use crate::engine::roster::Actor;
use crate::rules::{RepoPath, Result};
use crate::system::git::Refs;

impl Guard {
    /// Runs a change to a file of refs in `git_dir`, unless that is a submodule's repository and the change does harm.
    pub(super) fn watch_submodule(
        &self,
        edit: &Replacement,
        git_dir: &RepoPath,
        name: &[u8],
        act: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Ok(refs) = Refs::beneath(&self.sources.disk, git_dir) else { return act() };
        let Ok(before) = refs.head(edit.before(name).as_slice()) else { return act() };
        let Ok(after) = refs.head(&[(name, edit.content)]) else { return act() };
        let Some(old) = before.commit else { return act() };
        let Some(new) = after.commit else { return act() };
        if old == new || before.branch != after.branch {
            return act();
        }
        let Some(folder) = self.folder_of_submodule(git_dir, &refs) else { return act() };
        let actor = self.actor_of_thread(edit.tid, edit.path)?;
        self.sources.project.attach_submodule(&folder);
        let is_made = self.makes(&actor, Some(old), new)?;
        if self.is_on() && actor.session.is_agent() {
            // A submodule is often moved to an earlier commit of its upstream's.
            self.check_rewind(&actor, &before, new, Scope::MadeHere, Stage::Late)?;
            if is_made {
                self.check_submodule_commit(&actor, &folder, old, new)?;
            }
        }
        act()?;
        if is_made
            && !runs_git(&actor, "rebase")
            && let Err(error) = self.journal.write(|journal| journal.add_commit(new, actor.session))
        {
            tracing::warn!("can't record who made a submodule's commit: {error}");
        }
        Ok(())
    }

    /// The work tree of the repository in `git_dir`, if that is one of the checkout's own submodules.
    fn folder_of_submodule(&self, git_dir: &RepoPath, refs: &Refs) -> Option<RepoPath> {
        let folder = match refs.settings().ok()?.get("core.worktree") {
            Some(work_tree) => {
                let whole = crate::rules::normalize(&self.root.join(git_dir.as_path()).join(work_tree.to_path().ok()?));
                RepoPath::new(whole.strip_prefix(&self.root).ok()?.as_os_str().as_encoded_bytes()).ok()?
            }
            None => git_dir.parent(),
        };
        self.ledger.submodule_of(&folder.join(b".git")).filter(|known| *known == folder)
    }

    fn check_submodule_commit(&self, actor: &Actor, folder: &RepoPath, old: Oid, new: Oid) -> Result<()> {
        let ledger = &self.ledger;
        let project = &self.sources.project;
        ledger::finish_moves(ledger)?;
        ledger::land_everything(ledger)?;
        let mut risks = Vec::new();
        for inner in project.changed_paths(Some(old), Some(new))? {
            let path = folder.join(inner.as_bytes());
            let Some(id) = ledger.file_at(&path).or(self.journal.read()?.file_from_head(&path)?) else { continue };
            ledger.with_file(id, |file| {
                // Work counts as uncommitted until the project's `HEAD` has it, though the submodule's may already.
                let committed = self.marks_in_entry(file, &path, project.entry(Some(old), &inner)?)?;
                let mut marks = self.marks_in_entry(file, &path, project.entry(Some(new), &inner)?)?;
                marks.retain(|mark| committed.iter().all(|known| known.rev != mark.rev));
                risks.extend(Risk::new(id, file.path(), not_shipping(ledger, actor.session, marks.iter())));
                Ok(())
            })?;
        }
        self.refuse_for(actor, Harm::Commits(Stage::Late), &risks)
    }
}
