//! The git guard, which keeps one session's git command from taking, undoing or committing another's work.
//!
//! What must hold is checked where every git client passes: when a working file changes, here, and when a ref or a
//! setting does, in `files`. Such a *late* refusal can stop a command half way. So `early` also judges git's own
//! commands by their arguments, before they have changed anything.
//!
//! - A *client* is any program that works on the repository, whether it is git or uses a library.
//! - The *shared branch* is the one that a person last checked out.
//! - A *risk* is the uncommitted work of other sessions in one file, which a command would harm.
//! - A command is *cleared* once it has passed the early check.
//! - A commit's *maker* is the session that made it on the mount. A commit from elsewhere has none.
//! - A session's *lead* is the agent that started it as a subagent, or else the session itself.
//!
//! The guard assumes that `.git` is a folder on the mount, so that every change to it is seen. Where it isn't, as in a
//! linked worktree, `linked` judges git's commands as they start, and `afterwards` tells of what got through.
//!
//! The `check_` methods only pass or refuse. The `watch_` methods also run the change, through their argument `act`,
//! and then note what it did. The `note_` methods never refuse.

mod afterwards;
mod branches;
mod call;
mod commit;
mod dropping;
mod early;
mod files;
mod linked;
mod locks;
mod refs;
mod repository;
mod settings;
mod submodule;
mod swept;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use bstr::BString;
use git2::Oid;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::engine::ledger::{self, Ledger, Locked};
use crate::engine::parts::Parts;
use crate::engine::refusal::{Attempt, Grounds, Refusals};
use crate::engine::report::git::{self as report, Harm, Risk};
use crate::engine::roster::{Actor, Roster};
use crate::rules::{Error, Refused, RepoPath, Result, SessionId, text};
use crate::store::journal::{FileId, RefusalKind, SharedJournal};
use crate::system::caller::{Caller, Callers, ProcessId};
use crate::system::config::Config;
use crate::system::content::Sources;
use crate::system::git::{Invocation, Named, Sweep};
use crate::system::memo::Memo;

/// How many processes are remembered as cleared.
const MAX_CLEARED: usize = 64;

pub struct Guard {
    config: Arc<Config>,
    journal: Arc<SharedJournal>,
    roster: Arc<Roster>,
    sources: Arc<Sources>,
    ledger: Arc<Ledger>,
    refusals: Arc<Refusals>,
    callers: Arc<Callers>,
    root: PathBuf,
    /// No other lock is taken while this one is held.
    memory: Mutex<Memory>,
    in_place: files::InPlace,
    locks: Arc<locks::Locks>,
    /// This is set where the repository lies outside the mount. Take its lock before any other.
    outside: Option<Mutex<afterwards::Outside>>,
}

/// What the guard remembers from one call to the next.
#[derive(Default)]
struct Memory {
    /// The commands that were let begin, and so must not be stopped half way for what they have done themselves.
    cleared: VecDeque<ProcessId>,
    /// The last move of `HEAD` that passed, which is asked about at its log and again at its rename.
    passed: Option<refs::HeadMove>,
    /// The sessions that have taken a file out of the index, each with where `HEAD` was.
    untrackers: FxHashMap<SessionId, Option<Oid>>,
    /// The branches that agents have switched away from since a person last chose one, oldest first.
    left: Vec<BString>,
    left_memo: Memo,
    /// The shared branch, while an agent has deleted or renamed it.
    deleted: Option<refs::DeletedBranch>,
    deleted_memo: Memo,
    /// The commits that no ref had until an agent set one, each with that agent's lead.
    brought: FxHashMap<Oid, SessionId>,
    committers: Vec<linked::Committer>,
}

/// The actor's git command, or `None` if its program isn't git.
fn invocation(actor: &Actor) -> Option<Invocation> {
    let process = &actor.caller.as_ref()?.process;
    if process.is_git() { Some(Invocation::parse(&process.args)) } else { None }
}

/// Whether the actor's program is git, and runs this subcommand.
fn runs_git(actor: &Actor, verb: &str) -> bool {
    invocation(actor).is_some_and(|git| git.verb == verb)
}

/// Whether a person has sent the actor's program past the guard with `ortak force`.
fn is_forced(actor: &Actor) -> bool {
    actor.is(|caller| caller.forced)
}

/// The full name of a branch's ref.
fn branch_ref(branch: &[u8]) -> Vec<u8> {
    [b"refs/heads/", branch].concat()
}

/// What to call the command in a report.
fn title(actor: &Actor) -> String {
    if let Some(git) = invocation(actor) {
        return format!("git {}", git.verb);
    }
    match &actor.caller {
        Some(caller) => caller.process.program.clone(),
        None => "this".to_owned(),
    }
}

impl Guard {
    pub fn new(parts: &Parts, refusals: Arc<Refusals>, ledger: Arc<Ledger>, root: PathBuf) -> Self {
        Self {
            config: Arc::clone(&parts.config),
            journal: Arc::clone(&parts.journal),
            roster: Arc::clone(&parts.roster),
            sources: Arc::clone(&parts.sources),
            outside: afterwards::Outside::of(&ledger).map(Mutex::new),
            ledger,
            refusals,
            callers: Arc::clone(&parts.callers),
            root,
            memory: Mutex::default(),
            in_place: Default::default(),
            locks: Arc::default(),
        }
    }

    fn is_on(&self) -> bool {
        self.config.gate.git && !self.ledger.is_closed()
    }

    /// Finds or starts the caller's session. A failure is explained to the caller, as being about `path`.
    fn actor(&self, caller: &Arc<Caller>, tid: u32, path: &RepoPath) -> Result<Actor> {
        ledger::actor(&self.ledger, Arc::clone(caller), tid).map_err(|error| self.refusals.explain(caller, path, error))
    }

    /// As [`Self::actor`], for a thread that hasn't been identified yet.
    fn actor_of_thread(&self, tid: u32, path: &RepoPath) -> Result<Actor> {
        self.actor(&self.callers.identify(tid), tid, path)
    }

    /// Call this before any untracked file is created.
    pub fn check_create(&self, tid: u32, path: &RepoPath) -> Result<()> {
        let Some(name) = refs::name_in_git(path) else { return Ok(()) };
        if self.ledger.is_closed() {
            return Ok(());
        }
        let client = self.ledger.clients.of(tid);
        self.ledger.clients.note(tid, path, true);
        if name.starts_with(b"ref_migration.") {
            // For a moment the repository would have no `HEAD`, and every line would seem uncommitted.
            let actor = self.actor_of_thread(tid, path)?;
            return Err(self.refuse_plainly(&actor, report::MIGRATION.to_owned()));
        }
        if self.is_on() && name.ends_with(b".lock") && !name.starts_with(b"worktrees/") {
            self.check_lock(tid, path)?;
        }
        if refs::holds_refs(name) {
            // A session can't start while `HEAD` is unreadable, as it is until this file has been filled.
            self.actor_of_thread(tid, path)?;
        }
        if name.ends_with(b".lock") {
            self.note_lock(tid, path, client);
        }
        self.check_log(tid, path)
    }

    /// Whether a commit's hook would find others' uncommitted work to stash.
    pub fn commits_beside_others(&self, caller: &Arc<Caller>, tid: u32) -> Result<bool> {
        let ledger = &self.ledger;
        if !self.config.gate.git || caller.forced || caller.process.id.cwd().as_ref() != Some(&self.root) {
            return Ok(false);
        }
        let actor = ledger::actor(ledger, Arc::clone(caller), tid)?;
        let risks = self.risks_of_a_switch(actor.session)?;
        Ok(!risks.is_empty())
    }

    /// A switch of branches puts everyone else's uncommitted work at risk, except in submodules.
    fn risks_of_a_switch(&self, session: SessionId) -> Result<Vec<Risk>> {
        let ledger = &self.ledger;
        self.risks(|file| {
            if ledger.submodule_of(file.path()).is_some() { Vec::new() } else { ledger::at_risk(ledger, file, session) }
        })
    }

    /// Asks `work` whose work is at risk in each file that has any uncommitted.
    fn risks(&self, work: impl Fn(&ledger::File) -> report::Work) -> Result<Vec<Risk>> {
        let mut risks = Vec::new();
        ledger::land_everything(&self.ledger)?;
        self.ledger.each_pending(|file| {
            risks.extend(Risk::new(file.id(), file.path(), work(file)));
            Ok(())
        })?;
        Ok(risks)
    }

    /// git may not replace or remove a file with another's uncommitted work, whatever its session has seen. A person
    /// may discard a file by name, and is then held to what they have seen.
    pub fn check_file(&self, locked: &mut Locked, actor: &Actor, id: FileId) -> Result<()> {
        let Some(git) = invocation(actor) else { return Ok(()) };
        if !self.is_on() || git.edits() || is_forced(actor) {
            return Ok(());
        }
        let is_by_name = git.verb == "clean" || matches!(git.sweep(|_| Named::Path), Some(Sweep::Discards { .. }));
        let file = locked.file(id)?;
        if is_by_name && !actor.session.is_agent() {
            return Ok(());
        }
        match Risk::new(id, file.path(), ledger::at_risk(&self.ledger, file, actor.session)) {
            Some(risk) => Err(self.refuse(locked, actor, Harm::Replaces, &[risk])),
            None => Ok(()),
        }
    }

    /// Fails if there is any risk. No path may be locked.
    fn refuse_for(&self, actor: &Actor, harm: Harm, risks: &[Risk]) -> Result<()> {
        let Some(first) = risks.first() else { return Ok(()) };
        Err(self.refuse(&mut self.ledger.lock_files(&[first.file])?, actor, harm, risks))
    }

    /// Reports the risks, and returns the error for the call. The first of the files at risk must be locked.
    fn refuse(&self, locked: &mut Locked, actor: &Actor, harm: Harm, risks: &[Risk]) -> Error {
        // git may try several locks before it gives up, and one report is enough for those. But each file that it
        // can't replace has a report of its own.
        let is_report_due = harm == Harm::Replaces || !self.refusals.has_told(actor.process());
        if is_report_due && let Some(first) = risks.first() {
            let report = report::sweep(self.ledger.history(), actor.session, &title(actor), harm, risks);
            let grounds = Grounds::new(RefusalKind::Git, first.revisions());
            let attempt = Attempt::by_path(actor, &first.path);
            self.refusals.record(locked, Some(first.file), grounds, report, attempt);
        }
        self.error(actor)
    }

    /// As [`Self::refuse`], for a refusal that is about no file. No path may be locked.
    fn refuse_plainly(&self, actor: &Actor, report: String) -> Error {
        if !self.refusals.has_told(actor.process())
            && let Ok(mut locked) = self.ledger.lock(&[])
        {
            let path = RepoPath::from(".git");
            let grounds = Grounds::new(RefusalKind::Git, Vec::new());
            self.refusals.record(&mut locked, None, grounds, report, Attempt::by_path(actor, &path));
        }
        self.error(actor)
    }

    fn error(&self, actor: &Actor) -> Error {
        let command = text::line(title(actor));
        Error::refused(Refused::Git, format!("refused {command} by {}", self.roster.name(actor.session)))
    }
}

impl Memory {
    fn note_cleared(&mut self, process: Option<ProcessId>) {
        self.cleared.extend(process);
        self.cleared.drain(..self.cleared.len().saturating_sub(MAX_CLEARED));
    }

    fn has_cleared(&self, actor: &Actor) -> bool {
        actor.process().is_some_and(|process| self.cleared.contains(&process))
    }
}
