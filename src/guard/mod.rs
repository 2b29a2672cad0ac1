//! The git guard: a git command that would sweep up another's uncommitted work is refused at its first
//! lock file, before it changes anything.

mod call;
mod swept;

use std::path::PathBuf;
use std::sync::Arc;

use nix::errno::Errno;

use crate::base::{Error, RepoPath, Result, text};
use crate::caller::{Caller, Callers};
use crate::git::{Invocation, Named, Pathspec, Sweep};
use crate::journal::{FileId, RefusalKind};
use crate::ledger::{self, Ledger, Locked};
use crate::refusal::{Attempt, Refusals};
use crate::report::git::{self as report, Risk};
use crate::roster::Actor;
use call::GitCall;

pub struct Guard {
    pub ledger: Arc<Ledger>,
    pub refusals: Arc<Refusals>,
    pub callers: Arc<Callers>,
    pub root: PathBuf,
}

impl Guard {
    /// Called before any untracked file is created.
    pub fn check_lock_file(&self, tid: u32, path: &RepoPath) -> Result<()> {
        let is_lock = path.as_bytes().starts_with(b".git/") && path.as_bytes().ends_with(b".lock");
        if !self.ledger.config.gate.git || self.ledger.is_closed() || !is_lock {
            return Ok(());
        }
        let caller = self.callers.identify(tid);
        let Some(call) = self.git_call(&caller, path).filter(|_| !caller.forced) else { return Ok(()) };
        if call.invocation.sweep(call.parent.is_some(), |_| Named::Other).is_none() {
            return Ok(());
        }
        let actor = ledger::actor(&self.ledger, Arc::clone(&caller), tid);
        self.check_command(&actor.map_err(|error| self.refusals.explain(&caller, path, error))?, &call, path)
    }

    /// Runs the rename that may move the current branch, and records who made the commit.
    pub fn watch_commit(&self, tid: u32, to: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
        let ledger = &self.ledger;
        if ledger.is_closed() || !(to.as_bytes().starts_with(b".git/refs/heads/") || to.as_bytes() == b".git/HEAD") {
            return act();
        }
        let caller = self.callers.identify(tid);
        let before = ledger::follow_head(ledger).map(|()| ledger.head());
        act()?;
        let record = || -> Result<()> {
            let before = before?;
            ledger::follow_head(ledger)?;
            let Some((commit, call)) =
                ledger.head().filter(|&head| Some(head) != before).zip(self.git_call(&caller, to))
            else {
                return Ok(());
            };
            // A merge that only fast-forwards has made no commit.
            let is_merge = || ledger.sources.project.is_merge(commit);
            if call.invocation.makes_commits() || (call.invocation.verb == "merge" && is_merge()?) {
                let session = ledger::actor(ledger, Arc::clone(&caller), tid)?.session;
                ledger.journal.write(|journal| journal.add_commit(commit, session))?;
            }
            Ok(())
        };
        record().unwrap_or_else(|error| tracing::warn!("can't follow a move of HEAD: {error}"));
        Ok(())
    }

    /// Whether a commit's hook would find others' uncommitted work to stash.
    pub fn commits_beside_others(&self, caller: &Arc<Caller>, tid: u32) -> Result<bool> {
        let ledger = &self.ledger;
        if !ledger.config.gate.git || caller.forced || caller.process.id.cwd().as_ref() != Some(&self.root) {
            return Ok(false);
        }
        let (session, mut is_beside) = (ledger::actor(ledger, Arc::clone(caller), tid)?.session, false);
        ledger::land_everything(ledger)?;
        ledger.each_pending(|file| {
            is_beside = is_beside || !ledger::at_risk(&ledger.roster, file, session).is_empty();
            Ok(())
        })?;
        Ok(is_beside)
    }

    /// For `clean`, which takes no lock, and for work that landed after a command's lock was granted.
    pub fn check_file(&self, locked: &mut Locked, actor: &Actor, id: FileId) -> Result<()> {
        let is_guarded =
            |caller: &&Arc<Caller>| self.ledger.config.gate.git && caller.process.is_git() && !caller.forced;
        let Some(caller) = actor.caller.as_ref().filter(is_guarded) else { return Ok(()) };
        let invocation = Invocation::parse(&caller.process.args);
        let sweep = invocation
            .sweep(false, |_| Named::Other)
            .filter(|sweep| actor.session.is_agent() || matches!(sweep, Sweep::Takes { .. }));
        let file = locked.file(id)?;
        let risk = Risk {
            file: id,
            path: file.path().clone(),
            work: ledger::at_risk(&self.ledger.roster, file, actor.session),
        };
        match sweep.filter(|sweep| !risk.work.is_empty() && !matches!(sweep, Sweep::Commits { .. })) {
            Some(sweep) => {
                let sweep = if sweep == Sweep::MovesHead { sweep } else { Sweep::Cleans };
                Err(self.refuse(locked, actor, &invocation.verb, &sweep, &[risk]))
            }
            None => Ok(()),
        }
    }

    fn git_call(&self, caller: &Caller, locked: &RepoPath) -> Option<GitCall<'_>> {
        GitCall::of(&self.callers, &self.root, caller, locked)
    }

    fn check_command(&self, actor: &Actor, call: &GitCall, lock: &RepoPath) -> Result<()> {
        let ledger = &self.ledger;
        ledger::finish_moves(ledger)?;
        ledger::land_everything(ledger)?;
        ledger::follow_head(ledger)?;
        let branch = ledger.sources.project.head()?.branch;
        let Some(sweep) =
            call.invocation.sweep(call.parent.is_some(), |word| call.named(ledger, word, branch.as_ref()))
        else {
            return Ok(());
        };
        if let Sweep::Commits { amends, .. } = sweep {
            if !actor.session.is_agent() {
                return Ok(());
            }
            if amends {
                self.check_amend(actor)?;
            }
        }
        let pathspec = match &sweep {
            Sweep::Takes { pathspec, .. }
            | Sweep::Discards { pathspec }
            | Sweep::Commits { pathspec: Some(pathspec), .. } => &pathspec[..],
            _ => &[],
        };
        // A program that isn't a shell may have left `PWD` wrong, and then git's paths aren't there.
        let start = call.start.as_deref().filter(|_| pathspec.iter().all(|spec| call.is_path(ledger, spec)));
        let pathspec = Pathspec::new(pathspec, call.root, start);
        if self.refusals.has_told(call.parent) {
            return Err(Errno::EPERM.into());
        }
        let mut risks = Vec::new();
        ledger.each_pending(|file| {
            let work = swept::swept(ledger, file, actor.session, (&sweep, &pathspec), lock)?;
            risks.extend((!work.is_empty()).then(|| Risk { file: file.id(), path: file.path().clone(), work }));
            Ok(())
        })?;
        let Some(first) = risks.first() else { return Ok(()) };
        Err(self.refuse(&mut ledger.lock_files(&[first.file])?, actor, &call.invocation.verb, &sweep, &risks))
    }

    fn check_amend(&self, actor: &Actor) -> Result<()> {
        let (ledger, roster) = (&self.ledger, &self.ledger.roster);
        let maker = ledger.head().map(|head| ledger.journal.read()?.maker(head)).transpose()?;
        let Some(maker) = maker.filter(|&maker| maker != Some(actor.session)) else { return Ok(()) };
        if !self.refusals.has_told(actor.process()) {
            let (report, path) = (report::amend(maker.map(|maker| roster.name(maker))), RepoPath::from(".git"));
            let (mut locked, attempt) = (ledger.lock(&[])?, Attempt::by_path(actor, &path));
            self.refusals.record(&mut locked, None, (RefusalKind::Git, Vec::new()), report, attempt);
        }
        Err(Error::with_errno(Errno::EPERM, format!("refused an amend by {}", roster.name(actor.session))))
    }

    /// The first of the files at risk must be locked.
    fn refuse(&self, locked: &mut Locked, actor: &Actor, verb: &str, sweep: &Sweep, risks: &[Risk]) -> Error {
        // git may try several locks before it gives up, and one report is enough. `clean` has one for each file.
        if let Some(first) =
            risks.first().filter(|_| *sweep == Sweep::Cleans || !self.refusals.has_told(actor.process()))
        {
            let report = report::sweep(self.ledger.history(), actor.session, verb, sweep, risks);
            let causes = first.work.iter().filter_map(|(_, rev)| *rev).collect();
            let attempt = Attempt::by_path(actor, &first.path);
            self.refusals.record(locked, Some(first.file), (RefusalKind::Git, causes), report, attempt);
        }
        let name = self.ledger.roster.name(actor.session);
        Error::with_errno(Errno::EPERM, format!("refused git {} by {name}", text::line(verb)))
    }
}
