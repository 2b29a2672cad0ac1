//! A tracked file that is open for writing.

use std::sync::Arc;

use parking_lot::Mutex;

use super::backups;
use super::desk::Writes;
use super::inodes::Inode;
use super::target::{Acting, perform, redirect, step};
use crate::engine::ledger::{self, Locked};
use crate::engine::refusal::Listener;
use crate::engine::roster::Actor;
use crate::rules::save::{Access, Cache, Call, Edit, Event, HandleId, Manner, Source};
use crate::rules::{Result, SessionId};
use crate::system::caller::{Caller, ProcessId, Role};

pub struct Writer {
    pub(super) id: HandleId,
    /// It keeps the session that opened it.
    pub(super) actor: Actor,
    pub(super) access: Access,
    pub(super) file: Arc<std::fs::File>,
    pub(super) inode: Arc<Inode>,
    /// Its file has just been moved aside and made anew.
    pub(super) follows_backup: bool,
    /// Who hears of a refusal that comes at close, or with a page of a mapping. Last.
    pub(super) late_listener: Mutex<Option<Listener>>,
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
        // It may have inherited the handle from the opener.
        let caller = (source != Source::Writeback).then(|| writes.callers.identify(tid));
        let call = Call { edit, source, manner: caller.as_deref().map(manner).unwrap_or_default() };
        *self.inode.last_writer.lock() = caller.as_ref().map(|caller| caller.process.id);
        let listener = caller.clone().map_or_else(|| self.late_listener(), Listener::Process);
        let Some(result) = self.send(writes, Event::Edit(self.id, call), listener) else {
            return self.edit_unmounted(writes, self.access.interpret(edit, source));
        };
        let is_drafting = || self.inode.saves.lock().draft_of(self.id).is_some();
        if let Some(caller) = caller.filter(|_| self.late_listener.lock().is_none() && is_drafting()) {
            *self.late_listener.lock() = Some(writes.refusals.letters.listener_for_later(&caller));
        }
        result
    }

    /// What it reads back, while its bytes are kept from the real file.
    pub fn read_draft(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        let saves = self.inode.saves.lock();
        let rest = saves.draft_of(self.id)?.get(usize::try_from(offset).ok()?..).unwrap_or_default();
        Some(rest[..length.min(rest.len())].to_vec())
    }

    pub fn flush(&self, writes: &Writes, tid: u32) -> Result<Cache> {
        let last_writer = *self.inode.last_writer.lock();
        let by_writer = last_writer.is_none_or(|process| process.pid == tid || process.has_thread(tid));
        self.on_close(writes, Event::Flush(self.id, by_writer))
    }

    pub fn sync(&self, writes: &Writes) -> Result<Cache> {
        let cache = self.on_close(writes, Event::Sync(self.id))?;
        writes.ledger.journal.sync().map(|()| cache)
    }

    pub fn release(&self, writes: &Writes) -> Cache {
        let saved = if self.follows_backup { self.inode.names().files.first().copied() } else { None };
        let released = self.send(writes, Event::Release(self.id), self.late_listener()).unwrap_or_else(|| {
            if self.inode.saves.lock().forget(self.id) {
                let handed_off = std::mem::take(&mut *self.inode.handed_off.lock());
                handed_off.into_iter().for_each(|(id, ..)| writes.ledger.in_flight.lock().stop_serving(id));
            }
            Ok(Cache::Kept)
        });
        if let Some(saved) = saved
            && let Err(error) = backups::after_save(writes, saved)
        {
            tracing::warn!("after a save with a backup: {error}");
        }
        writes.note_release();
        released.inspect_err(|error| tracing::warn!("at the close of a file: {error}")).unwrap_or(Cache::Stale)
    }

    /// See [`Event::Cut`].
    pub fn cut(&self, writes: &Writes) -> Result<Cache> {
        self.send(writes, Event::Cut(self.id), Listener::Nobody).unwrap_or(Ok(Cache::Kept))
    }

    /// How the next daemon will know it: its id, its session, and the process that opened it.
    pub fn identity(&self) -> (HandleId, SessionId, Option<ProcessId>) {
        (self.id, self.actor.session, self.actor.process())
    }

    pub fn draft_length(&self) -> Option<usize> {
        self.inode.saves.lock().draft_length(self.actor.session)
    }

    fn late_listener(&self) -> Listener {
        self.late_listener.lock().clone().unwrap_or_default()
    }

    fn on_close(&self, writes: &Writes, event: Event) -> Result<Cache> {
        let unmounted = || self.inode.saves.lock().check(self.id).map(|()| Cache::Kept);
        self.send(writes, event, self.late_listener()).unwrap_or_else(unmounted)
    }

    /// `None` once the checkout is unmounted.
    fn send(&self, writes: &Writes, event: Event, listener: Listener) -> Option<Result<Cache>> {
        let mut locked = match writes.lock_inode(&self.inode) {
            Err(_) if writes.ledger.is_closed() => return None,
            Err(error) => return Some(Err(error)),
            Ok(locked) => locked,
        };
        let is_edit = matches!(event, Event::Edit(..));
        let may_change = is_edit || self.inode.saves.lock().draft_of(self.id).is_some();
        let noticed = if may_change { self.notice_changes_beneath(writes, &mut locked) } else { Ok(()) };
        let is_repeated = matches!(event, Event::Edit(_, Call { source: Source::Open, .. }));
        let acting = Acting { actor: &self.actor, file: &self.file, listener, is_repeated };
        // A handle must go, whatever else fails.
        let noticed = noticed.or_else(|error| matches!(event, Event::Release(_)).then_some(()).ok_or(error));
        let result = noticed.and_then(|()| step(writes, &mut locked, &self.inode, &acting, event));
        writes.refusals.settle(&mut locked);
        if result.is_err() && self.inode.saves.lock().check(self.id).is_err() {
            // The reader of that pipe is waiting for its end.
            *self.late_listener.lock() = Some(Listener::Nobody);
        }
        Some(result)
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
        self.inode.saves.lock().check(self.id)?;
        let performed = perform(edit, &self.file);
        for &(id, saver, rev) in self.inode.handed_off.lock().iter().filter(|it| it.1 == self.actor.session) {
            writes.ledger.in_flight.lock().stamp(id, saver, rev);
        }
        performed.map(|()| Cache::Kept)
    }
}
