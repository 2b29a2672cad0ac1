//! The git guard. What must hold is checked where every client passes: when a file changes, here, and when a ref
//! or a setting does, in `files`. `early` refuses git's own commands by their arguments, before they have changed anything.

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
use crate::engine::refusal::{Attempt, Refusals};
use crate::engine::report::git::{self as report, Harm, Risk};
use crate::engine::roster::Actor;
use crate::rules::{Error, Refused, RepoPath, Result, SessionId, text};
use crate::store::journal::{FileId, RefusalKind};
use crate::system::caller::{Caller, Callers, ProcessId};
use crate::system::git::{Head, Invocation, Named, Sweep};
use crate::system::memo::Memo;

/// How many processes are remembered as cleared.
const MAX_CLEARED: usize = 64;

pub struct Guard {
    pub ledger: Arc<Ledger>,
    pub refusals: Arc<Refusals>,
    pub callers: Arc<Callers>,
    root: PathBuf,
    /// Last.
    memory: Mutex<Memory>,
    in_place: files::InPlace,
    locks: Arc<locks::Locks>,
    /// Set where the repository lies outside the mount. Its lock comes first.
    outside: Option<Mutex<afterwards::Outside>>,
}

#[derive(Default)]
struct Memory {
    /// The commands that were let begin, and so must not be stopped half way for what they have done themselves.
    cleared: VecDeque<ProcessId>,
    /// The last move of `HEAD` that passed, which is asked about at its log and again at its rename.
    passed: Option<(ProcessId, Option<Oid>, Head)>,
    /// The sessions that have taken a file out of the index, each with where `HEAD` was.
    untrackers: FxHashMap<SessionId, Option<Oid>>,
    /// The branches that agents have switched away from since a person last chose one, oldest first.
    left: Vec<BString>,
    left_memo: Memo,
    /// The shared branch and its last commit, while an agent has deleted or renamed it.
    deleted: Option<(BString, Oid)>,
    deleted_memo: Memo,
    /// The commits that no ref had until an agent set one, each with that agent's lead.
    brought: FxHashMap<Oid, SessionId>,
    committers: Vec<linked::Committer>,
}

/// `None` for a program that isn't git.
fn invocation(actor: &Actor) -> Option<Invocation> {
    actor.caller.as_ref().filter(|caller| caller.process.is_git()).map(|caller| Invocation::parse(&caller.process.args))
}

/// What to call the command in a report.
fn title(actor: &Actor) -> String {
    let program = || actor.caller.as_ref().map_or("this".to_owned(), |caller| caller.process.program.clone());
    invocation(actor).map_or_else(program, |git| format!("git {}", git.verb))
}

impl Guard {
    pub fn new(refusals: Arc<Refusals>, ledger: Arc<Ledger>, callers: Arc<Callers>, root: PathBuf) -> Self {
        Self {
            outside: afterwards::Outside::of(&ledger).map(Mutex::new),
            ledger,
            refusals,
            callers,
            root,
            memory: Mutex::default(),
            in_place: Default::default(),
            locks: Arc::default(),
        }
    }

    fn is_on(&self) -> bool {
        self.ledger.config.gate.git && !self.ledger.is_closed()
    }

    fn actor(&self, caller: &Arc<Caller>, tid: u32, path: &RepoPath) -> Result<Actor> {
        ledger::actor(&self.ledger, Arc::clone(caller), tid).map_err(|error| self.refusals.explain(caller, path, error))
    }

    /// Called before any untracked file is created.
    pub fn check_create(&self, tid: u32, path: &RepoPath) -> Result<()> {
        let Some(name) = path.as_bytes().strip_prefix(b".git/").filter(|_| !self.ledger.is_closed()) else {
            return Ok(());
        };
        let client = self.ledger.clients.of(tid);
        self.ledger.clients.note(tid, path, true);
        if name.starts_with(b"ref_migration.") {
            // For a moment the repository would have no `HEAD`, and every line would seem uncommitted.
            let actor = self.actor(&self.callers.identify(tid), tid, path)?;
            return Err(self.refuse_plainly(&actor, report::MIGRATION.to_owned()));
        }
        if self.is_on() && name.ends_with(b".lock") && !name.starts_with(b"worktrees/") {
            self.check_lock(tid, path)?;
        }
        if refs::holds_refs(name) {
            // A session can't start while `HEAD` is unreadable, as it is until this file has been filled.
            self.actor(&self.callers.identify(tid), tid, path)?;
        }
        if name.ends_with(b".lock") {
            self.note_lock(tid, path, client);
        }
        self.check_log(tid, path)
    }

    /// Whether a commit's hook would find others' uncommitted work to stash.
    pub fn commits_beside_others(&self, caller: &Arc<Caller>, tid: u32) -> Result<bool> {
        let ledger = &self.ledger;
        if !ledger.config.gate.git || caller.forced || caller.process.id.cwd().as_ref() != Some(&self.root) {
            return Ok(false);
        }
        Ok(!self.risks_of_a_switch(ledger::actor(ledger, Arc::clone(caller), tid)?.session)?.is_empty())
    }

    /// Everyone else's uncommitted work.
    fn risks_of_a_switch(&self, session: SessionId) -> Result<Vec<Risk>> {
        let ledger = &self.ledger;
        self.risks(|file| {
            if ledger.submodule_of(file.path()).is_some() { Vec::new() } else { ledger::at_risk(ledger, file, session) }
        })
    }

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
        let Some(git) = invocation(actor).filter(|git| self.is_on() && !git.edits() && !actor.is(|it| it.forced))
        else {
            return Ok(());
        };
        let is_by_name = git.verb == "clean" || matches!(git.sweep(|_| Named::Path), Some(Sweep::Discards { .. }));
        let file = locked.file(id)?;
        match Risk::new(id, file.path(), ledger::at_risk(&self.ledger, file, actor.session)) {
            Some(risk) if actor.session.is_agent() || !is_by_name => {
                Err(self.refuse(locked, actor, Harm::Replaces, &[risk]))
            }
            _ => Ok(()),
        }
    }

    /// Fails if there is any risk. No path may be locked.
    fn refuse_for(&self, actor: &Actor, harm: Harm, risks: &[Risk]) -> Result<()> {
        let Some(first) = risks.first() else { return Ok(()) };
        Err(self.refuse(&mut self.ledger.lock_files(&[first.file])?, actor, harm, risks))
    }

    /// The first of the files at risk must be locked.
    fn refuse(&self, locked: &mut Locked, actor: &Actor, harm: Harm, risks: &[Risk]) -> Error {
        // git may try several locks before it gives up, and one report is enough. Each file has its own.
        if let Some(first) =
            risks.first().filter(|_| harm == Harm::Replaces || !self.refusals.has_told(actor.process()))
        {
            let report = report::sweep(self.ledger.history(), actor.session, &title(actor), harm, risks);
            let causes = first.work.iter().filter_map(|(_, rev)| *rev).collect();
            let attempt = Attempt::by_path(actor, &first.path);
            self.refusals.record(locked, Some(first.file), (RefusalKind::Git, causes), report, attempt);
        }
        self.error(actor)
    }

    /// For a refusal that is about no file. No path may be locked.
    fn refuse_plainly(&self, actor: &Actor, report: String) -> Error {
        if !self.refusals.has_told(actor.process())
            && let Ok(mut locked) = self.ledger.lock(&[])
        {
            let path = RepoPath::from(".git");
            self.refusals.record(
                &mut locked,
                None,
                (RefusalKind::Git, Vec::new()),
                report,
                Attempt::by_path(actor, &path),
            );
        }
        self.error(actor)
    }

    fn error(&self, actor: &Actor) -> Error {
        Error::refused(
            Refused::Git,
            format!("refused {} by {}", text::line(title(actor)), self.ledger.roster.name(actor.session)),
        )
    }
}

impl Memory {
    fn clear(&mut self, process: Option<ProcessId>) {
        self.cleared.extend(process);
        self.cleared.drain(..self.cleared.len().saturating_sub(MAX_CLEARED));
    }

    fn has_cleared(&self, actor: &Actor) -> bool {
        actor.process().is_some_and(|process| self.cleared.contains(&process))
    }
}
