//! Guards a checkout whose repository lies outside the mount, as a linked worktree's does.
//!
//! No lock file or ref passes through the mount there. But git begins by reading the file `.git`, which says where the
//! repository is, so its commands are judged by their arguments at that moment.

use git2::Oid;

use super::call::GitCall;
use super::settings::is_shared;
use super::swept::not_shipping;
use super::{Guard, title};
use crate::engine::report::git::{self as report, Harm, Stage};
use crate::engine::roster::Actor;
use crate::rules::{RepoPath, Result, SessionId};
use crate::system::caller::ProcessId;
use crate::system::git::{Named, Sweep};

/// A git command that was let begin, and that may make a commit.
pub(super) struct Committer {
    session: SessionId,
    process: ProcessId,
    head: Option<Oid>,
}

impl Guard {
    /// Whether [`Self::check_start`] is due before this file is read.
    pub fn is_start(&self, path: &RepoPath) -> bool {
        path.as_bytes() == b".git" && self.is_on()
    }

    pub fn check_start(&self, tid: u32) -> Result<()> {
        let caller = self.callers.identify(tid);
        self.note_visitor(&caller);
        let project = &self.ledger.sources.project;
        let (Some(call), Ok(head)) = (GitCall::starting(&self.callers, &self.root, &caller), project.head()) else {
            return Ok(());
        };
        let git = &call.invocation;
        let commits = matches!(&git.verb[..], "commit" | "merge" | "cherry-pick" | "revert" | "am");
        if !commits
            && git.sweep(|_| Named::Other).is_none()
            && git.moves_to(head.branch.as_ref()).is_none()
            && git.leaves_out().is_none()
            && git.sets().is_none()
            && git.sets_refs(None, |_| false).is_empty()
        {
            return Ok(());
        }
        let actor = self.actor(&caller, tid, &".git".into())?;
        if self.memory.lock().has_cleared(&actor) {
            return Ok(());
        }
        if !caller.forced {
            self.check_command(&actor, &call, &".git/index.lock".into())?;
        }
        if actor.session.is_agent() {
            self.check_unseen_effects(&actor, &call)?;
        }
        let mut memory = self.memory.lock();
        memory.clear(actor.process());
        if commits {
            memory.committers.push(Committer { session: actor.session, process: caller.process.id, head: head.commit });
        }
        Ok(())
    }

    /// What would be judged when a ref or a setting changes, if the repository were on the mount.
    fn check_unseen_effects(&self, actor: &Actor, call: &GitCall) -> Result<()> {
        let ledger = &self.ledger;
        let project = &ledger.sources.project;
        let head = project.head()?;
        if let Some((key, value)) = call.invocation.sets()
            && is_shared(&key)
            && project.refs().settings()?.get(&key) != value.map(|value| &value[..])
        {
            return Err(self.refuse_plainly(actor, report::setting(&title(actor), &key)));
        }
        if let Some(new) = call.invocation.moves_to(head.branch.as_ref()).and_then(|word| project.resolve(word))
            && Some(new) != head.commit
        {
            self.check_commit(actor, head.commit, new)?;
        }
        if !matches!(call.invocation.sweep(|_| Named::Other), Some(Sweep::Commits { pathspec: None, .. })) {
            return Ok(());
        }
        let risks = self.risks(|file| {
            let staged = project.staged(file.path());
            let is_staged = project.entry(head.commit, file.path()).is_ok_and(|committed| committed != staged);
            match self.as_checked_out(file, file.path(), staged) {
                Ok(content) if is_staged && ledger.submodule_of(file.path()).is_none() => {
                    not_shipping(ledger, actor.session, file.weave.marks_in(&content).0.iter())
                }
                _ => Vec::new(),
            }
        })?;
        self.refuse_for(actor, Harm::Commits(Stage::Early), &risks)
    }

    /// If `HEAD` has gained a commit since only one session's commands began, it is that session's.
    pub(super) fn credit_commit(&self, head: Option<Oid>) -> Result<()> {
        let mut committers = std::mem::take(&mut self.memory.lock().committers);
        let earlier: Vec<_> = committers.extract_if(.., |committer| committer.head != head).collect();
        committers.retain(|committer| committer.process.is_alive());
        self.memory.lock().committers.append(&mut committers);
        let (Some(first), Some(new)) = (earlier.first(), head) else { return Ok(()) };
        let project = &self.ledger.sources.project;
        let parents = project.parents(new)?;
        let is_amended = first.head.is_some_and(|old| project.parents(old).is_ok_and(|olds| olds == parents));
        if (parents.first() == first.head.as_ref() || is_amended)
            && earlier.iter().all(|it| it.session == first.session)
        {
            self.ledger.journal.write(|journal| journal.add_commit(new, first.session))?;
        }
        Ok(())
    }
}
