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

    /// Judges the program that is about to read the file `.git`, if it is git.
    pub fn check_start(&self, tid: u32) -> Result<()> {
        let caller = self.callers.identify(tid);
        self.note_visitor(&caller);
        let project = &self.sources.project;
        let Some(call) = GitCall::starting(&self.callers, &self.root, &caller) else { return Ok(()) };
        let Ok(head) = project.head() else { return Ok(()) };
        let git = &call.invocation;
        let commits = matches!(&git.verb[..], "commit" | "merge" | "cherry-pick" | "revert" | "am");
        let may_harm = commits
            || git.sweep(|_| Named::Other).is_some()
            || git.moves_to(head.branch.as_ref()).is_some()
            || git.leaves_out().is_some()
            || git.sets().is_some()
            || !git.sets_refs(None, |_| false).is_empty();
        if !may_harm {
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
        memory.note_cleared(actor.process());
        if commits {
            memory.committers.push(Committer { session: actor.session, process: caller.process.id, head: head.commit });
        }
        Ok(())
    }

    /// Judges beforehand what would be judged when a ref or a setting changes, if the repository were on the mount.
    fn check_unseen_effects(&self, actor: &Actor, call: &GitCall) -> Result<()> {
        let ledger = &self.ledger;
        let project = &self.sources.project;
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
            if !is_staged || ledger.submodule_of(file.path()).is_some() {
                return Vec::new();
            }
            match self.marks_in_entry(file, file.path(), staged) {
                Ok(marks) => not_shipping(ledger, actor.session, marks.iter()),
                Err(_) => Vec::new(),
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
        let Some(first) = earlier.first() else { return Ok(()) };
        let Some(new) = head else { return Ok(()) };
        let parents = self.sources.project.parents(new)?;
        let follows_or_amends = parents.first() == first.head.as_ref() || self.has_parents(first.head, &parents);
        if follows_or_amends && earlier.iter().all(|committer| committer.session == first.session) {
            self.journal.write(|journal| journal.add_commit(new, first.session))?;
        }
        Ok(())
    }
}
