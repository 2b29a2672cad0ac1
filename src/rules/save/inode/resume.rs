//! How an inode's saves go on under another daemon. They travel serialized, but for the bytes of their drafts.

use std::time::Instant;

use nix::errno::Errno;

use super::{Part, Saves};
use crate::rules::save::advance::Stop;
use crate::rules::save::draft::Draft;
use crate::rules::save::edit::{HandleId, SaveId};
use crate::rules::save::state::State;
use crate::rules::save::target::{Cache, Target, Way};
use crate::rules::{Error, Result, SessionId};

impl SaveId {
    pub fn began_with(self, handle: HandleId) -> bool {
        self.0 == handle
    }
}

impl Saves {
    pub fn drafts(&mut self) -> impl Iterator<Item = (SaveId, &mut Draft)> {
        self.saves.iter_mut().filter_map(|save| match &mut save.state {
            State::Drafting(draft, _) | State::Applied(draft) => Some((save.id, draft)),
            _ => None,
        })
    }

    /// The length of the draft that an append by this session would go to.
    pub fn draft_length(&mut self, session: SessionId) -> Option<usize> {
        let own = self.chosen(|save| save.session == session);
        self.drafts().find(|(id, _)| own.contains(id)).map(|(_, draft)| draft.bytes.len())
    }

    pub fn lost_to(&self) -> Option<SessionId> {
        self.lost_to
    }

    pub fn is_open_to_another(&self, session: SessionId) -> bool {
        self.handles.iter().any(|handle| handle.session != session)
    }

    pub fn has_handle(&self, id: HandleId) -> bool {
        self.handles.iter().any(|handle| handle.id == id)
    }

    /// Forgets the handles that no program has been given.
    pub fn keep_handles(&mut self, is_open: impl Fn(HandleId) -> bool) {
        self.handles.retain(|handle| is_open(handle.id));
    }

    /// The file holds bytes of this session's that have no landing. Returns the save that they belong to, which their
    /// first edit may have died before recording. `None` where they are whole, or nobody is left to go on with them.
    pub fn owner_of_unlanded(&mut self, session: SessionId, size: u64, is_text: bool, now: Instant) -> Option<SaveId> {
        let own = |save: &&super::Save| save.session == session;
        let id = match self.saves.iter().filter(own).find(|save| save.way() == Way::Rewrite) {
            Some(save) => save.id,
            None if !is_text || self.saves.iter().any(|save| own(&save)) => return None,
            None => {
                let is_ready = |it: &&super::Handle| it.has_turn && matches!(it.part, Part::Idle);
                let handle = self.handles.iter().filter(is_ready).rfind(|it| it.session == session)?.id;
                let id = self.begin(handle, session, State::Whole, now);
                self.handle(handle).ok()?.part = Part::In(id);
                id
            }
        };
        let state = &mut self.save(id).ok()?.state;
        if matches!(state, State::Whole | State::Emptied | State::Written) {
            *state = if size == 0 { State::Emptied } else { State::Writing };
        }
        Some(id)
    }

    /// A rewrite may lack a piece, so it is taken back. Any other handle goes on as it would after a disk's error.
    pub(super) fn cut<T: Target>(&mut self, id: HandleId, target: &mut T) -> Result<Cache> {
        let save = self.handle(id)?.save();
        if !self.saves.iter().any(|known| Some(known.id) == save && known.is_under_way()) {
            return Ok(Cache::Kept);
        }
        let error = Error::with_errno(Errno::ECONNABORTED, "the daemon died during this save, so it was taken back");
        self.conclude(id, Err(Stop::Failed(error)), target)
    }
}
