//! A call that names its files: who makes it, the paths that it has locked, and the checks that they all share.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::desk::Writes;
use super::target::{notify, redirect};
use crate::engine::ledger::{self, Ledger, Locked, Proposal};
use crate::engine::refusal::Attempt;
use crate::engine::roster::Actor;
use crate::rules::gate::Objection;
use crate::rules::save::{Event, Reason};
use crate::rules::{Error, LIMITS, Refused, RepoPath, Result};
use crate::store::journal::FileId;
use crate::system::caller::Caller;
use crate::system::clock;
use crate::system::content::{Content, is_placeholder_name};

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub(super) writes: &'a Writes,
    pub(super) tid: u32,
    folder_moves: u64,
}

pub struct Change<'a> {
    pub writes: &'a Writes,
    pub ledger: &'a Ledger,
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

    pub(super) fn lock(self, actor: Actor, paths: &[RepoPath]) -> Result<Change<'a>> {
        let locked = self.writes.lock(paths)?;
        if self.writes.folder_moves.load(Ordering::Acquire) != self.folder_moves {
            return Err(Error::outdated());
        }
        Ok(Change { writes: self.writes, ledger: &self.writes.ledger, locked, actor })
    }

    /// Runs a change to paths of which one is tracked. Once the checkout is unmounted, `gated` gets no change.
    pub(super) fn change<T>(
        self,
        paths: &[RepoPath],
        gated: impl FnOnce(Option<&mut Change>) -> Result<T>,
    ) -> Result<T> {
        let writes = self.writes;
        let caller = writes.callers.writer(self.tid, &Vec::from_iter(paths));
        let entered = self.actor(&caller).and_then(|actor| {
            let inodes = || paths.iter().filter_map(|path| writes.inode_at(path));
            let is_closing = || inodes().any(|inode| inode.saves.lock().may_be_closing(actor.session, clock::now()));
            writes.wait_while(is_closing, clock::now() + LIMITS.release_wait);
            self.lock(actor, paths)
        });
        let result = match entered {
            Ok(mut change) => gated(Some(&mut change)),
            Err(_) if writes.ledger.is_closed() => return gated(None),
            Err(error) => Err(error),
        };
        result.map_err(|error| writes.refusals.explain(&caller, &paths[0], error))
    }

    /// A change to names that aren't tracked, which may still change what is.
    pub(super) fn untracked<T>(self, path: &RepoPath, act: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = act();
        self.writes.ledger.sources.tracked.changed_by_name(path);
        result
    }
}

impl Change<'_> {
    pub fn admit(&mut self, path: &RepoPath) -> Result<()> {
        self.writes.refusals.admit(&mut self.locked, &self.actor, path)
    }

    pub fn refuse(&mut self, id: FileId, path: &RepoPath, reason: &Reason<Objection>) -> Error {
        self.writes.refusals.refuse(&mut self.locked, id, reason, Attempt::by_path(&self.actor, path))
    }

    /// Fails while another session is half way through saving the file. One that has gone silent gives way.
    pub fn take_turn(&mut self, path: &RepoPath) -> Result<()> {
        let Some((id, inode)) = self.ledger.file_at(path).and_then(|id| Some((id, self.writes.inode_of(id)?))) else {
            return Ok(());
        };
        let rival = inode.saves.lock().rival(self.actor.session, clock::now());
        match rival.filter(|_| !self.actor.is(|caller| caller.forced)) {
            Some(rival) => Err(self.refuse(id, path, &Reason::Busy(rival))),
            None => notify(self.writes, &mut self.locked, &inode, Event::Intrude(self.actor.session)),
        }
    }

    fn has_placeholder_at(&mut self, path: &RepoPath) -> Result<bool> {
        let Some(id) = self.ledger.file_at(path).filter(|_| is_placeholder_name(path)) else { return Ok(false) };
        Ok(self.locked.file(id)?.may_be_placeholder() && self.ledger.sources.disk.fingerprint(path)?.size == 0)
    }

    /// The file at this path, journaled and free to be changed.
    pub fn secure(&mut self, path: &RepoPath) -> Result<FileId> {
        if !self.has_placeholder_at(path)? {
            self.admit(path)?;
        }
        self.take_turn(path)?;
        self.ledger.check_room(self.ledger.sources.disk.fingerprint(path)?.size)?;
        let id = ledger::prepare(&mut self.locked, path)?;
        self.writes.guard.check_file(&mut self.locked, &self.actor, id).map(|()| id)
    }

    /// Passes a change that a call naming `path` would make through the gate.
    pub fn pass(&mut self, id: FileId, path: &RepoPath, content: Content) -> Result<Proposal> {
        let is_delete = content.snapshot.mode.is_none();
        let takes_file = is_delete || &content.snapshot.path != self.locked.file(id)?.path();
        let (objection, content) = match ledger::judge(&mut self.locked, id, &self.actor, content, None)? {
            Ok(proposal) => return Ok(proposal),
            Err(refused) => refused,
        };
        let refusals = &self.writes.refusals;
        refusals.appeals.appeal(self.locked.file(id)?, self.actor.session, &objection, takes_file)?;
        let is_preliminary = is_delete && self.actor.is(|caller| caller.habits.replaces_anyway);
        let attempt = Attempt {
            content: content.bytes().filter(|_| !takes_file),
            is_repeated: !is_preliminary,
            is_preliminary,
            is_whole: true,
            takes_file,
            ..Attempt::by_path(&self.actor, path)
        };
        let error = refusals.refuse(&mut self.locked, id, &Reason::Gate(objection), attempt);
        Err(if is_preliminary { Error::refused(Refused::Preliminary, error.to_string()) } else { error })
    }

    /// A file at a path that another has moved away from is somebody's work, however short its life.
    pub fn is_spare_name(&self, path: &RepoPath) -> Result<bool> {
        Ok(self.ledger.journal.read()?.former_file(path)?.is_none())
    }

    pub fn redirect(&mut self, from: FileId, to: Option<FileId>) -> Result<()> {
        redirect(self.writes, &mut self.locked, from, to, self.actor.session)
    }

    /// All of `work` reaches the journal, or none of it.
    pub fn transact<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        Locked::transact_in(self, |change| &mut change.locked, work)
    }
}

impl Drop for Change<'_> {
    fn drop(&mut self) {
        self.writes.refusals.settle(&mut self.locked);
    }
}
