//! How an inode's saves go on under another daemon. They travel serialized, and their drafts' bytes travel separately.

use std::time::Instant;

use nix::errno::Errno;

use super::Saves;
use crate::rules::save::advance::Stop;
use crate::rules::save::draft::Draft;
use crate::rules::save::edit::{HandleId, SaveId};
use crate::rules::save::handle::Part;
use crate::rules::save::lease::Lease;
use crate::rules::save::state::State;
use crate::rules::save::target::{Cache, Target, Way};
use crate::rules::{Error, Result, SessionId};

impl Saves {
    /// Starts every lease afresh, since no program could make a call while there was no daemon.
    pub fn take_over(&mut self, now: Instant) {
        for handle in &mut self.handles {
            handle.opened = Some(now);
        }
        for save in &mut self.saves {
            save.lease = Lease::new(now);
        }
    }

    pub fn drafts(&mut self) -> impl Iterator<Item = (SaveId, &mut Draft)> {
        self.saves.iter_mut().filter_map(|save| match &mut save.state {
            State::Drafting(draft, _) | State::Applied(draft) => Some((save.id, draft)),
            _ => None,
        })
    }

    /// The length of the draft that an append by this session would go to.
    pub fn draft_length(&self, session: SessionId) -> Option<usize> {
        self.saves.iter().find_map(|save| match &save.state {
            State::Drafting(draft, _) | State::Applied(draft) if save.session == session => Some(draft.bytes.len()),
            _ => None,
        })
    }

    pub fn lost_to(&self) -> Option<SessionId> {
        self.lost_to
    }

    pub fn has_handle(&self, id: HandleId) -> bool {
        self.find_handle(id).is_some()
    }

    /// Forgets the handles that no program has been given.
    pub fn keep_handles(&mut self, is_open: impl Fn(HandleId) -> bool) {
        self.handles.retain(|handle| is_open(handle.id));
    }

    /// Finds the save for bytes of this session's that are in the file and have no landing. The daemon may have died
    /// before it had recorded that save, which then begins here. It returns `None` where the bytes are whole, or where
    /// nobody is left to go on with them.
    pub fn owner_of_unlanded(&mut self, session: SessionId, size: u64, is_text: bool, now: Instant) -> Option<SaveId> {
        let rewrite = self.saves.iter().find(|save| save.session == session && save.way() == Way::Rewrite);
        let id = match rewrite {
            Some(save) => save.id,
            None if !is_text || self.saves.iter().any(|save| save.session == session) => return None,
            None => self.begin_unrecorded(session, now)?,
        };
        let state = &mut self.save(id).ok()?.state;
        if matches!(state, State::Whole | State::Emptied | State::Written) {
            *state = if size == 0 { State::Emptied } else { State::Writing };
        }
        Some(id)
    }

    /// Begins a save through the session's newest handle that has the turn and no save.
    fn begin_unrecorded(&mut self, session: SessionId, now: Instant) -> Option<SaveId> {
        let newest = self
            .handles
            .iter()
            .rposition(|handle| handle.session == session && handle.has_turn && matches!(handle.part, Part::Idle))?;
        let id = self.begin(self.handles[newest].id, session, State::Whole, now);
        self.handles[newest].part = Part::In(id);
        Some(id)
    }

    /// A rewrite may lack a piece, so it is taken back. Any other handle goes on as it would after a disk's error.
    pub(super) fn cut<T: Target>(&mut self, id: HandleId, target: &mut T) -> Result<Cache> {
        let Some(save) = self.handle(id)?.save() else { return Ok(Cache::Kept) };
        if !self.save(save)?.is_under_way() {
            return Ok(Cache::Kept);
        }
        let error = Error::with_errno(Errno::ECONNABORTED, "the daemon died during this save, so it was taken back");
        self.conclude(id, Err(Stop::Failed(error)), target)
    }
}
