//! The handles that are open on one inode and their saves: the events that they take, and what can be asked of them.

mod closing;
mod editing;
mod resume;

use std::time::Instant;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::edit::{Access, EditCall, HandleId, SaveId};
use super::handle::{Handle, Part};
use super::state::{Save, State};
use super::target::{Cache, Target, Way};
use crate::rules::{LIMITS, Result, SessionId};

#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    /// A session opens the file. Other sessions' handles that have had the turn for `LIMITS.turn_wait` lose it.
    Open(HandleId, SessionId, Access),
    Create(HandleId, SessionId, Access),
    Edit(HandleId, EditCall<'a>),
    Flush {
        handle: HandleId,
        /// The flush comes from the process that last wrote.
        by_writer: bool,
    },
    Sync(HandleId),
    Release(HandleId),
    /// A command is about to look at the history, and may have overtaken a release.
    Look,
    /// That session is about to rename, replace or delete the file.
    Intrude(SessionId),
    /// That session has taken the inode's last tracked name.
    Lose(SessionId),
    Unmount,
    /// Another daemon has taken over. Nothing changes, but the state is set down for the one after it.
    Resume,
    /// A write through the handle has failed, with nobody knowing how far it got.
    Cut(HandleId),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Saves {
    handles: Vec<Handle>,
    saves: Vec<Save>,
    /// How many saves the inode has had.
    begun: u64,
    /// The session that took the inode out of the checkout.
    lost_to: Option<SessionId>,
}

/// A rewrite that a handle is keeping open.
pub struct UnderWay {
    pub save: SaveId,
    pub session: SessionId,
    /// After this it has been silent for too long to be worth waiting for.
    pub end_expected_by: Instant,
}

impl Saves {
    /// Takes one event, and says whether the kernel's cache of the file still holds. A refusal is an error.
    pub fn step<T: Target>(&mut self, event: Event, now: Instant, target: &mut T) -> Result<Cache> {
        let result = self.dispatch(event, now, target);
        debug_assert!(self.every_handles_save_exists(), "a handle is left in a save that is over: {event:?}");
        result
    }

    fn dispatch<T: Target>(&mut self, event: Event, now: Instant, target: &mut T) -> Result<Cache> {
        match event {
            Event::Open(id, session, access) => self.open(Handle::new(id, session, access, now), now, target)?,
            Event::Create(id, session, access) => self.create(Handle::new(id, session, access, now), now, target)?,
            Event::Edit(id, call) => return self.edit(id, call, now, target),
            Event::Flush { handle, by_writer } => {
                return self.on_close(handle, now, target, |save, target| save.flush(by_writer, target));
            }
            Event::Sync(id) => return self.on_close(id, now, target, Save::sync),
            Event::Release(id) => return self.release(id, now, target),
            Event::Look => self.look(target)?,
            Event::Intrude(session) => self.intrude(session, now, target)?,
            Event::Lose(session) => self.lost_to = Some(session),
            Event::Unmount => self.unmount(target)?,
            Event::Resume => {}
            Event::Cut(id) => return self.cut(id, target),
        }
        Ok(Cache::Kept)
    }

    /// Whether nothing of it is needed any more.
    pub fn is_over(&self) -> bool {
        self.handles.is_empty() && self.saves.is_empty()
    }

    /// Whether an open by this session has to wait.
    pub fn is_taken(&self, session: SessionId) -> bool {
        self.handles_of_others(session).any(|handle| handle.has_turn)
    }

    /// The other session that is half way through a save, if its lease hasn't run out.
    pub fn rival(&self, session: SessionId, now: Instant) -> Option<SessionId> {
        for handle in self.handles_of_others(session) {
            if handle.has_turn && self.save_of(handle).is_some_and(|save| save.lease.is_live(now)) {
                return Some(handle.session);
            }
        }
        None
    }

    /// Whether another session's release may be on its way. The kernel sends it after `close` has returned.
    pub fn may_be_closing(&self, session: SessionId, now: Instant) -> bool {
        self.handles_of_others(session).any(|handle| match self.save_of(handle) {
            Some(save) => now < save.lease.end_expected_by(now),
            None => handle.open_for(now) < LIMITS.turn_wait,
        })
    }

    pub fn under_way(&self, now: Instant) -> Vec<UnderWay> {
        let mut under_way = Vec::new();
        for save in &self.saves {
            if save.is_under_way() && self.is_open(save.id) {
                let end_expected_by = save.lease.end_expected_by(now);
                under_way.push(UnderWay { save: save.id, session: save.session, end_expected_by });
            }
        }
        under_way
    }

    /// Whether [`Event::Look`] would do anything.
    pub fn awaits_look(&self) -> bool {
        self.saves.iter().any(|save| self.lands_at_look(save))
    }

    /// The file as this handle must see it, while the real one has something else.
    pub fn draft_of(&self, id: HandleId) -> Option<&[u8]> {
        match &self.save_of(self.find_handle(id)?)?.state {
            State::Drafting(draft, _) => Some(&draft.bytes),
            _ => None,
        }
    }

    /// Fails if the handle has been refused.
    pub fn check(&self, id: HandleId) -> Result<()> {
        match self.find_handle(id) {
            Some(Handle { part: Part::Refused(error), .. }) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Takes the place of a release after the unmount.
    pub fn forget(&mut self, id: HandleId) {
        self.handles.retain(|handle| handle.id != id);
    }

    pub fn has_handle_in_a_save(&self) -> bool {
        self.handles.iter().any(|handle| handle.save().is_some())
    }

    pub fn is_open_to_another(&self, session: SessionId) -> bool {
        self.handles_of_others(session).next().is_some()
    }

    fn handles_of_others(&self, session: SessionId) -> impl Iterator<Item = &Handle> {
        self.handles.iter().filter(move |handle| handle.session != session)
    }

    fn handles_in(&mut self, save: SaveId) -> impl Iterator<Item = &mut Handle> {
        self.handles.iter_mut().filter(move |handle| handle.is_in(save))
    }

    fn find_handle(&self, id: HandleId) -> Option<&Handle> {
        self.handles.iter().find(|handle| handle.id == id)
    }

    fn find_save(&self, id: SaveId) -> Option<&Save> {
        self.saves.iter().find(|save| save.id == id)
    }

    fn save_of(&self, handle: &Handle) -> Option<&Save> {
        self.find_save(handle.save()?)
    }

    fn handle(&mut self, id: HandleId) -> Result<&mut Handle> {
        Ok(self.handles.iter_mut().find(|handle| handle.id == id).ok_or(Errno::EBADF)?)
    }

    /// The save must not be over.
    fn save(&mut self, id: SaveId) -> Result<&mut Save> {
        let found = self.saves.iter_mut().find(|save| save.id == id);
        debug_assert!(found.is_some(), "{id:?} is used after its end");
        Ok(found.ok_or(Errno::EIO)?)
    }

    fn saves_where(&self, test: impl Fn(&Save) -> bool) -> Vec<SaveId> {
        self.saves.iter().filter(|save| test(save)).map(|save| save.id).collect()
    }

    /// Whether a handle keeps the save going. A log that is merely appended to during a rewrite doesn't.
    fn is_open(&self, id: SaveId) -> bool {
        let is_rewrite = self.find_save(id).is_some_and(|save| save.way() == Way::Rewrite);
        self.handles.iter().any(|handle| {
            let is_log = is_rewrite && handle.access.appends && !id.began_with(handle.id);
            handle.is_in(id) && !is_log
        })
    }

    fn every_handles_save_exists(&self) -> bool {
        self.handles.iter().filter_map(Handle::save).all(|save| self.find_save(save).is_some())
    }
}
