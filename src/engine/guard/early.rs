//! Refuses a git command at its first lock file, by its arguments. A later refusal would stop it half way.

use nix::errno::Errno;

use super::call::GitCall;
use super::dropping::Scope;
use super::{Guard, swept};
use crate::engine::ledger;
use crate::engine::report::git::{Harm, Stage};
use crate::engine::roster::Actor;
use crate::rules::{RepoPath, Result};
use crate::system::git::{Named, Pathspec, Sweep};

impl Guard {
    /// A rebase goes on without the index's lock, and would leave its folder behind if it were stopped any later.
    pub fn check_new_folder(&self, tid: u32, path: &RepoPath) -> Result<()> {
        if path.as_bytes() == b".git/rebase-merge" && self.is_on() { self.check_lock(tid, path) } else { Ok(()) }
    }

    pub(super) fn check_lock(&self, tid: u32, lock: &RepoPath) -> Result<()> {
        let caller = self.callers.identify(tid);
        let Some(call) = GitCall::of(&self.callers, &self.root, &caller, lock).filter(|_| !caller.forced) else {
            return Ok(());
        };
        if call.invocation.untracks() {
            let (session, head) = (self.actor(&caller, tid, lock)?.session, self.ledger.sources.project.head()?.commit);
            self.memory.lock().untrackers.insert(session, head);
        }
        if call.invocation.sweep(|_| Named::Other).is_none()
            && call.invocation.moves_to(None).is_none()
            && call.invocation.sets_refs(None, |_| false).is_empty()
        {
            return Ok(());
        }
        let actor = self.actor(&caller, tid, lock)?;
        if !self.memory.lock().has_cleared(&actor) {
            self.check_command(&actor, &call, lock)?;
            self.memory.lock().clear(actor.process());
        }
        Ok(())
    }

    pub(super) fn check_command(&self, actor: &Actor, call: &GitCall, lock: &RepoPath) -> Result<()> {
        let (ledger, project) = (&self.ledger, &self.ledger.sources.project);
        ledger::finish_moves(ledger)?;
        ledger::follow_head(ledger)?;
        let head = project.head()?;
        if let Some(new) = call.invocation.moves_to(head.branch.as_ref()).and_then(|word| project.resolve(word)) {
            self.check_rewind(actor, &head, new, Scope::Branch, Stage::Early)?;
        }
        if let Some((tip, base)) = call.invocation.leaves_out()
            && let (Some(current), Some(tip), Some(base)) = (head.commit, project.resolve(&tip), project.resolve(&base))
            && project.divergence(tip, Some(current))?.dropped.is_empty()
        {
            self.check_dropped(actor, tip, Some(base), Scope::Branch, Stage::Early)?;
        }
        self.check_planned_refs(actor, &call.invocation, &head)?;
        let branch = head.branch;
        let Some(sweep) = call.invocation.sweep(|word| call.named(ledger, word, branch.as_ref())) else {
            return Ok(());
        };
        let (harm, pathspec) = match &sweep {
            Sweep::Commits { .. } | Sweep::Unstashes(_) if !actor.session.is_agent() => return Ok(()),
            Sweep::Unstashes(entry) => {
                let stash = project.refs().stash(&[])?;
                let taken = entry.map_or(&stash[..], |entry| stash.get(entry..=entry).unwrap_or_default());
                return self.check_stash(actor, &stash, taken, Stage::Early);
            }
            Sweep::Commits { pathspec, amends } => {
                ledger.head().filter(|_| *amends).map_or(Ok(()), |head| self.check_amend(actor, head, Stage::Early))?;
                let Some(pathspec) = pathspec else { return Ok(()) };
                (Harm::Commits(Stage::Early), &pathspec[..])
            }
            Sweep::Takes { pathspec, .. } | Sweep::TakesStaged { pathspec } => (Harm::Takes, &pathspec[..]),
            Sweep::Discards { pathspec } => (Harm::Discards, &pathspec[..]),
            Sweep::MovesHead => (Harm::MovesHead(Stage::Early), &[][..]),
        };
        // A program that isn't a shell may have left `PWD` wrong, and then git's paths aren't there.
        let start = call.start.as_deref().filter(|_| pathspec.iter().all(|spec| call.is_path(ledger, spec)));
        let pathspec = Pathspec::new(pathspec, call.root, start);
        if self.refusals.has_told(call.parent) {
            return Err(Errno::EPERM.into());
        }
        self.refuse_for(
            actor,
            harm,
            &self.risks(|file| swept::swept(ledger, file, actor.session, (&sweep, &pathspec), lock))?,
        )
    }
}
