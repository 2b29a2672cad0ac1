//! A call that names its files: who makes it, the paths that it has locked, and the checks that all such calls share.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::target::{notify, redirect};
use super::writes::Writes;
use crate::engine::ledger::{self, Judgement, Ledger, Locked, Proposal};
use crate::engine::refusal::Attempt;
use crate::engine::roster::Actor;
use crate::rules::gate::Objection;
use crate::rules::save::{Event, Reason};
use crate::rules::{Error, LIMITS, Refused, RepoPath, Result, SessionId};
use crate::store::journal::FileId;
use crate::system::caller::Caller;
use crate::system::clock;
use crate::system::content::{Content, Sources, is_placeholder_name};

/// A call that names paths, before any is locked.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub(super) writes: &'a Writes,
    pub(super) tid: u32,
    /// How many folders had moved when it began to work out its paths.
    folder_moves: u64,
}

/// A call whose paths are locked.
pub struct Operation<'a> {
    pub writes: &'a Writes,
    pub ledger: &'a Ledger,
    pub sources: &'a Sources,
    pub locked: Locked<'a>,
    pub actor: Actor,
}

/// Runs a call by that thread, which works out its paths inside `work`. If a folder moves before they are
/// locked, it is run again.
pub fn by_name<T>(writes: &Writes, tid: u32, mut work: impl FnMut(Call) -> Result<T>) -> Result<T> {
    loop {
        match work(Call { writes, tid, folder_moves: writes.folder_moves.load(Ordering::Acquire) }) {
            Err(error) if error.is_outdated() => {}
            result => return result,
        }
    }
}

impl<'a> Call<'a> {
    pub(super) fn actor(self, caller: &Arc<Caller>) -> Result<Actor> {
        ledger::keep_up_with_head(&self.writes.ledger)?;
        ledger::actor(&self.writes.ledger, Arc::clone(caller), self.tid)
    }

    pub(super) fn lock(self, actor: Actor, paths: &[RepoPath]) -> Result<Operation<'a>> {
        let locked = self.writes.lock(paths)?;
        if self.writes.folder_moves.load(Ordering::Acquire) != self.folder_moves {
            return Err(Error::outdated());
        }
        Ok(Operation::new(self.writes, locked, actor))
    }

    /// Runs a change to paths of which one is tracked. Once the checkout is unmounted, `work` is given `None`. A
    /// failure is reported as one of the first path's.
    pub(super) fn tracked<T>(
        self,
        paths: &[RepoPath],
        work: impl FnOnce(Option<&mut Operation>) -> Result<T>,
    ) -> Result<T> {
        let writes = self.writes;
        let caller = writes.callers.writer(self.tid, &Vec::from_iter(paths));
        let result = match self.enter(&caller, paths) {
            Ok(mut operation) => work(Some(&mut operation)),
            Err(_) if writes.ledger.is_closed() => return work(None),
            Err(error) => Err(error),
        };
        result.map_err(|error| writes.refusals.explain(&caller, &paths[0], error))
    }

    /// Locks the paths, after a brief wait for other sessions' handles that may have been closed already.
    fn enter(self, caller: &Arc<Caller>, paths: &[RepoPath]) -> Result<Operation<'a>> {
        let actor = self.actor(caller)?;
        self.writes.wait_while(clock::now() + LIMITS.release_wait, || {
            let mut inodes = paths.iter().filter_map(|path| self.writes.inode_at(path));
            inodes.any(|inode| inode.state.lock().saves.may_be_closing(actor.session, clock::now()))
        });
        self.lock(actor, paths)
    }

    /// Runs a change to names that aren't tracked, which may still change what is.
    pub(super) fn untracked<T>(self, path: &RepoPath, act: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = act();
        self.writes.sources.tracked.changed_by_name(path);
        result
    }
}

impl<'a> Operation<'a> {
    pub fn new(writes: &'a Writes, locked: Locked<'a>, actor: Actor) -> Self {
        Self { writes, ledger: &writes.ledger, sources: &writes.sources, locked, actor }
    }

    pub fn session(&self) -> SessionId {
        self.actor.session
    }

    /// Fails if the session may change no file at all.
    pub fn admit(&mut self, path: &RepoPath) -> Result<()> {
        self.writes.refusals.admit(&mut self.locked, &self.actor, path)
    }

    pub fn refuse(&mut self, id: FileId, path: &RepoPath, reason: &Reason<Objection>) -> Error {
        self.writes.refusals.refuse(&mut self.locked, id, reason, Attempt::by_path(&self.actor, path))
    }

    /// Fails while another session is half way through saving the file. A save whose lease has run out gives way.
    pub fn take_turn(&mut self, path: &RepoPath) -> Result<()> {
        let Some(id) = self.ledger.file_at(path) else { return Ok(()) };
        let Some(inode) = self.writes.inode_of(id) else { return Ok(()) };
        let rival = inode.state.lock().saves.rival(self.session(), clock::now());
        if let Some(rival) = rival
            && !self.actor.is(|caller| caller.forced)
        {
            return Err(self.refuse(id, path, &Reason::Busy(rival)));
        }
        notify(self.writes, &mut self.locked, &inode, Event::Intrude(self.actor.session))
    }

    fn has_placeholder_at(&mut self, path: &RepoPath) -> Result<bool> {
        if !is_placeholder_name(path) {
            return Ok(false);
        }
        let Some(id) = self.ledger.file_at(path) else { return Ok(false) };
        Ok(self.locked.file(id)?.may_be_placeholder() && self.sources.disk.fingerprint(path)?.size == 0)
    }

    /// Returns the file at this path, journaled and free to be changed.
    pub fn secure(&mut self, path: &RepoPath) -> Result<FileId> {
        if !self.has_placeholder_at(path)? {
            self.admit(path)?;
        }
        self.take_turn(path)?;
        self.ledger.room.check(self.sources.disk.fingerprint(path)?.size)?;
        let id = ledger::prepare(&mut self.locked, path)?;
        self.writes.guard.check_file(&mut self.locked, &self.actor, id)?;
        Ok(id)
    }

    /// Passes a change that a call naming `path` would make through the gate. This is where such a call is refused.
    pub fn pass(&mut self, id: FileId, path: &RepoPath, content: Content) -> Result<Proposal> {
        let is_delete = content.snapshot.mode.is_none();
        let takes_file = is_delete || &content.snapshot.path != self.locked.file(id)?.path();
        let (objection, content) = match ledger::judge(&mut self.locked, id, &self.actor, content, None)? {
            Judgement::Passed(proposal) => return Ok(proposal),
            Judgement::Refused { objection, content } => (objection, content),
        };
        let refusals = &self.writes.refusals;
        refusals.appeals.appeal(self.locked.file(id)?, self.actor.session, &objection, takes_file)?;
        // git deletes a file before it writes it again, and goes on to that write even if the delete fails.
        let is_preliminary = is_delete && self.actor.is(|caller| caller.habits.replaces_anyway);
        let attempt = Attempt {
            content: if takes_file { None } else { content.bytes() },
            is_repeated: !is_preliminary,
            is_preliminary,
            is_whole: true,
            takes_file,
            ..Attempt::by_path(&self.actor, path)
        };
        let error = refusals.refuse(&mut self.locked, id, &Reason::Gate(objection), attempt);
        Err(if is_preliminary { Error::refused(Refused::Preliminary, error.to_string()) } else { error })
    }

    /// Whether a file at this path could be a temporary one. A file at a path that another has moved away from is
    /// somebody's work, however short its life.
    pub fn is_spare_name(&self, path: &RepoPath) -> Result<bool> {
        Ok(self.writes.journal.read()?.former_file(path)?.is_none())
    }

    /// The handles that are open on `from` now reach `to`, or else an inode that has left the checkout.
    pub fn redirect(&mut self, from: FileId, to: Option<FileId>) -> Result<()> {
        redirect(self.writes, &mut self.locked, from, to, self.actor.session)
    }

    pub fn land(&mut self, proposal: Proposal) -> Result<()> {
        ledger::land(&mut self.locked, &self.actor, proposal)
    }

    /// Lands whatever is on the disk at `path` as the actor's work on this file.
    pub fn absorb(&mut self, id: FileId, path: &RepoPath) -> Result<()> {
        ledger::absorb(&mut self.locked, id, path, &self.actor, None)
    }

    /// All of `work` reaches the journal, or none of it.
    pub fn transact<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        Locked::transact_in(self, |operation| &mut operation.locked, work)
    }
}

impl Drop for Operation<'_> {
    fn drop(&mut self) {
        self.writes.refusals.settle(&mut self.locked);
    }
}
