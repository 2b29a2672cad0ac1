//! Refuses a git command at its first lock file, by its arguments. A later refusal would stop it half way.

use super::Guard;
use super::call::GitCall;
use super::dropping::Scope;
use super::swept::swept;
use crate::engine::ledger;
use crate::engine::report::git::{Harm, Stage};
use crate::engine::roster::Actor;
use crate::rules::{RepoPath, Result};
use crate::system::git::{Head, Named, Pathspec, Sweep};

impl Guard {
    /// A rebase goes on without the index's lock, and would leave its folder behind if it were stopped any later.
    pub fn check_new_folder(&self, tid: u32, path: &RepoPath) -> Result<()> {
        if path.as_bytes() == b".git/rebase-merge" && self.is_on() {
            self.check_lock(tid, path)?;
        }
        Ok(())
    }

    /// Judges the git command that is taking this lock, unless it has been cleared at an earlier one.
    pub(super) fn check_lock(&self, tid: u32, lock: &RepoPath) -> Result<()> {
        let caller = self.callers.identify(tid);
        if caller.forced {
            return Ok(());
        }
        let Some(call) = GitCall::of(&self.callers, &self.root, &caller, lock) else { return Ok(()) };
        let git = &call.invocation;
        if git.untracks() {
            let session = self.actor(&caller, tid, lock)?.session;
            let head = self.sources.project.head()?.commit;
            self.memory.lock().untrackers.insert(session, head);
        }
        let may_harm = git.sweep(|_| Named::Other).is_some()
            || git.moves_to(None).is_some()
            || !git.sets_refs(None, |_| false).is_empty();
        if !may_harm {
            return Ok(());
        }
        let actor = self.actor(&caller, tid, lock)?;
        if !self.memory.lock().has_cleared(&actor) {
            self.check_command(&actor, &call, lock)?;
            self.memory.lock().note_cleared(actor.process());
        }
        Ok(())
    }

    /// Judges what the command's arguments say that it will do to commits, and then to uncommitted work.
    pub(super) fn check_command(&self, actor: &Actor, call: &GitCall, lock: &RepoPath) -> Result<()> {
        let project = &self.sources.project;
        ledger::finish_moves(&self.ledger)?;
        ledger::follow_head(&self.ledger)?;
        let head = project.head()?;
        if let Some(word) = call.invocation.moves_to(head.branch.as_ref())
            && let Some(new) = project.resolve(word)
        {
            self.check_rewind(actor, &head, new, Scope::Branch, Stage::Early)?;
        }
        if let Some((tip, base)) = call.invocation.leaves_out()
            && let Some(current) = head.commit
            && let Some(tip) = project.resolve(&tip)
            && let Some(base) = project.resolve(&base)
            && project.divergence(tip, Some(current))?.dropped.is_empty()
        {
            self.check_dropped(actor, tip, Some(base), Scope::Branch, Stage::Early)?;
        }
        self.check_planned_refs(actor, &call.invocation, &head)?;
        self.check_sweep(actor, call, &head, lock)
    }

    /// Judges what the command will do to uncommitted work and to the stash.
    fn check_sweep(&self, actor: &Actor, call: &GitCall, head: &Head, lock: &RepoPath) -> Result<()> {
        let ledger = &self.ledger;
        let Some(sweep) = call.invocation.sweep(|word| call.named(ledger, word, head.branch.as_ref())) else {
            return Ok(());
        };
        let (harm, pathspec) = match &sweep {
            Sweep::Commits { .. } | Sweep::Unstashes(_) if !actor.session.is_agent() => return Ok(()),
            Sweep::Unstashes(entry) => {
                let stash = self.sources.project.refs().stash(&[])?;
                let taken = match *entry {
                    Some(place) => stash.get(place..=place).unwrap_or_default(),
                    None => &stash[..],
                };
                return self.check_stash(actor, &stash, taken, Stage::Early);
            }
            Sweep::Commits { pathspec, amends } => {
                if *amends && let Some(amended) = ledger.head() {
                    self.check_amend(actor, amended, Stage::Early)?;
                }
                let Some(pathspec) = pathspec else { return Ok(()) };
                (Harm::Commits(Stage::Early), &pathspec[..])
            }
            Sweep::Takes { pathspec, .. } | Sweep::TakesStaged { pathspec } => (Harm::Takes, &pathspec[..]),
            Sweep::Discards { pathspec } => (Harm::Discards, &pathspec[..]),
            Sweep::MovesHead => (Harm::MovesHead(Stage::Early), &[][..]),
        };
        // A program that isn't a shell may have left `PWD` wrong, and then git's paths aren't there.
        let is_start_right = pathspec.iter().all(|spec| call.is_path(ledger, spec));
        let start = if is_start_right { call.start.as_deref() } else { None };
        let pathspec = Pathspec::new(pathspec, call.root, start);
        if self.refusals.has_told(call.parent) {
            // The git that started this one has just been refused, and has had the report.
            return Err(self.error(actor));
        }
        let risks = self.risks(|file| swept(ledger, file, actor.session, &sweep, &pathspec, lock))?;
        self.refuse_for(actor, harm, &risks)
    }
}
