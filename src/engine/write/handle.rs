//! A tracked file that is open for writing.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::backups;
use super::inodes::Inode;
use super::target::{Acting, perform, redirect, step};
use super::writes::Writes;
use crate::engine::ledger::{self, Locked};
use crate::engine::refusal::Listener;
use crate::engine::roster::Actor;
use crate::rules::save::{Access, Cache, Edit, EditCall, Event, HandleId, Manner, Source};
use crate::rules::{Result, SessionId};
use crate::system::caller::{Caller, ProcessId, Role};

pub struct Writer {
    pub(super) id: HandleId,
    /// A handle keeps the session that opened it, whichever process uses it.
    pub(super) actor: Actor,
    pub(super) access: Access,
    pub(super) file: Arc<std::fs::File>,
    pub(super) inode: Arc<Inode>,
    /// Its file has just been moved aside and made anew.
    pub(super) follows_backup: bool,
    /// Who hears of a refusal that comes at close, or with a page of a mapping. Take this lock after all the others.
    pub(super) late_listener: Mutex<Option<Listener>>,
}

/// How the next daemon will know a writer.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct WriterId {
    pub handle: HandleId,
    pub session: SessionId,
    /// The process that opened it.
    pub process: Option<ProcessId>,
}

pub(super) fn manner(caller: &Caller) -> Manner {
    Manner {
        checks_close: caller.habits.checks_close,
        formats: caller.formatter.is_some(),
        writes_at_once: caller.role == Role::Harness || caller.habits.is_shell,
        only_resizes: caller.habits.only_resizes,
    }
}

impl Writer {
    pub fn edit(&self, writes: &Writes, tid: u32, edit: Edit, source: Source) -> Result<Cache> {
        // The caller may have inherited the handle from the opener. The writeback of a mapping has none.
        let caller = if source == Source::Writeback { None } else { Some(writes.callers.identify(tid)) };
        let call = EditCall { edit, source, manner: caller.as_deref().map(manner).unwrap_or_default() };
        self.inode.state.lock().last_writer = caller.as_ref().map(|caller| caller.process.id);
        let listener = match &caller {
            Some(caller) => Listener::Process(Arc::clone(caller)),
            None => self.late_listener(),
        };
        let Some(result) = self.send(writes, Event::Edit(self.id, call), listener) else {
            return self.edit_unmounted(writes, self.access.interpret(edit, source));
        };
        // A draft may be refused at its close, when its program can no longer be found.
        let has_listener = self.late_listener.lock().is_some();
        if let Some(caller) = caller
            && !has_listener
            && self.is_drafting()
        {
            *self.late_listener.lock() = Some(writes.refusals.letters.listener_for_later(&caller));
        }
        result
    }

    /// Returns what the handle reads back, while its bytes are kept from the real file.
    pub fn read_draft(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        let state = self.inode.state.lock();
        let rest = state.saves.draft_of(self.id)?.get(usize::try_from(offset).ok()?..).unwrap_or_default();
        Some(rest[..length.min(rest.len())].to_vec())
    }

    pub fn flush(&self, writes: &Writes, tid: u32) -> Result<Cache> {
        let last_writer = self.inode.state.lock().last_writer;
        let by_writer = last_writer.is_none_or(|process| process.pid == tid || process.has_thread(tid));
        self.flush_or_sync(writes, Event::Flush { handle: self.id, by_writer })
    }

    pub fn sync(&self, writes: &Writes) -> Result<Cache> {
        let cache = self.flush_or_sync(writes, Event::Sync(self.id))?;
        writes.journal.sync()?;
        Ok(cache)
    }

    /// Nobody hears of a release's errors, so they are logged.
    pub fn release(&self, writes: &Writes) -> Cache {
        let saved = if self.follows_backup { self.inode.names().files.first().copied() } else { None };
        let released = match self.send(writes, Event::Release(self.id), self.late_listener()) {
            Some(released) => released,
            None => Ok(self.release_unmounted(writes)),
        };
        if let Some(saved) = saved
            && let Err(error) = backups::after_save(writes, saved)
        {
            tracing::warn!("after a save with a backup: {error}");
        }
        writes.note_release();
        released.unwrap_or_else(|error| {
            tracing::warn!("at the close of a file: {error}");
            Cache::Stale
        })
    }

    /// A write through the handle has failed, with nobody knowing how far it got.
    pub fn cut(&self, writes: &Writes) -> Result<Cache> {
        self.send(writes, Event::Cut(self.id), Listener::Nobody).unwrap_or(Ok(Cache::Kept))
    }

    pub fn identity(&self) -> WriterId {
        WriterId { handle: self.id, session: self.actor.session, process: self.actor.process() }
    }

    pub fn draft_length(&self) -> Option<usize> {
        self.inode.state.lock().saves.draft_length(self.actor.session)
    }

    fn is_drafting(&self) -> bool {
        self.inode.state.lock().saves.draft_of(self.id).is_some()
    }

    /// Fails if the handle has been refused.
    fn check(&self) -> Result<()> {
        self.inode.state.lock().saves.check(self.id)
    }

    fn late_listener(&self) -> Listener {
        self.late_listener.lock().clone().unwrap_or_default()
    }

    fn flush_or_sync(&self, writes: &Writes, event: Event) -> Result<Cache> {
        if let Some(result) = self.send(writes, event, self.late_listener()) {
            return result;
        }
        self.check()?;
        Ok(Cache::Kept)
    }

    /// Gives the inode's saves an event of this handle's. It returns `None` once the checkout is unmounted.
    fn send(&self, writes: &Writes, event: Event, listener: Listener) -> Option<Result<Cache>> {
        let mut locked = match writes.lock_inode(&self.inode) {
            Ok(locked) => locked,
            Err(_) if writes.ledger.is_closed() => return None,
            Err(error) => return Some(Err(error)),
        };
        let result = self.send_locked(writes, &mut locked, event, listener);
        writes.refusals.settle(&mut locked);
        if result.is_err() && self.check().is_err() {
            // The listener holds a pipe open, whose reader is waiting for its end.
            *self.late_listener.lock() = Some(Listener::Nobody);
        }
        Some(result)
    }

    fn send_locked(&self, writes: &Writes, locked: &mut Locked, event: Event, listener: Listener) -> Result<Cache> {
        if matches!(event, Event::Edit(..)) || self.is_drafting() {
            let noticed = self.notice_changes_beneath(writes, locked);
            // A released handle must go, whatever else fails.
            if !matches!(event, Event::Release(_)) {
                noticed?;
            }
        }
        let is_repeated = matches!(event, Event::Edit(_, EditCall { source: Source::Open, .. }));
        let acting = Acting { actor: &self.actor, file: &self.file, listener, is_repeated };
        step(writes, locked, &self.inode, &acting, event)
    }

    /// An edit would otherwise pass such a change off as its own, or go to an inode that is no longer the file.
    fn notice_changes_beneath(&self, writes: &Writes, locked: &mut Locked) -> Result<()> {
        for id in self.inode.names().files {
            ledger::touch_file(locked, id)?;
            if locked.file(id)?.inode() != self.inode.ino {
                redirect(writes, locked, id, None, SessionId::UNKNOWN)?;
            }
        }
        Ok(())
    }

    /// There is no gate any more. A save that was under way keeps its author.
    fn edit_unmounted(&self, writes: &Writes, edit: Edit) -> Result<Cache> {
        self.check()?;
        let performed = perform(edit, &self.file);
        for save in &self.inode.state.lock().handed_off {
            if save.session == self.actor.session {
                writes.ledger.in_flight.lock().stamp(save.file, save.session, save.rev);
            }
        }
        performed?;
        Ok(Cache::Kept)
    }

    /// Once the last handle of a save has gone, whoever opens the store next may land that save.
    fn release_unmounted(&self, writes: &Writes) -> Cache {
        let mut state = self.inode.state.lock();
        state.saves.forget(self.id);
        if !state.saves.has_handle_in_a_save() {
            for save in state.handed_off.drain(..) {
                writes.ledger.in_flight.lock().stop_serving(save.file);
            }
        }
        Cache::Kept
    }
}
