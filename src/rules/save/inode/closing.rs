//! How saves end: at a flush or a release, by a refusal, and at the unmount.

use std::time::Instant;

use nix::errno::Errno;

use super::Saves;
use crate::rules::save::advance::{Outcome, Stop};
use crate::rules::save::edit::{HandleId, SaveId};
use crate::rules::save::handle::Part;
use crate::rules::save::state::{Awaits, Save, State};
use crate::rules::save::target::{Cache, Reason, Refusal, Target, Way};
use crate::rules::{Error, Result};

impl Saves {
    /// Runs a flush, a sync or a close on the handle's save, unless another session stands in the way of its draft.
    pub(super) fn on_close<T: Target>(
        &mut self,
        id: HandleId,
        now: Instant,
        target: &mut T,
        work: impl FnOnce(&mut Save, &mut T) -> Outcome<T>,
    ) -> Result<Cache> {
        self.check(id)?;
        let Some(save_id) = self.handle(id)?.save() else { return Ok(Cache::Kept) };
        let session = self.save(save_id)?.session;
        let lost_to = self.lost_to;
        let rival = self.rival(session, now);
        if lost_to.is_none() && rival.is_none() && self.save(save_id)?.awaits_more() {
            self.go_ahead_of_others(session, target)?;
        }

        let save = self.save(save_id)?;
        save.lease.note_flush(now);
        let obstacle = match lost_to {
            Some(taker) if taker != session => Some(Reason::Replaced(taker)),
            Some(_) if save.awaits_more() => return save.write_out(target),
            Some(_) => return Ok(Cache::Kept),
            None => rival.map(Reason::Busy),
        };
        let outcome = match (obstacle, &save.state) {
            (Some(reason), State::Drafting(draft, Awaits::More)) => {
                Err(Stop::Refused(Refusal { reason, content: Some(draft.bytes.clone()), is_partial: false }))
            }
            (Some(_), State::Drafting(_, Awaits::Bytes)) => Ok(Cache::Kept),
            _ => work(save, target),
        };
        self.conclude(id, outcome, target)
    }

    pub(super) fn release<T: Target>(&mut self, id: HandleId, now: Instant, target: &mut T) -> Result<Cache> {
        let part = std::mem::replace(&mut self.handle(id)?.part, Part::Idle);
        let finished = match part {
            Part::In(save) if !self.is_open(save) => self.finish(id, save, now, target),
            Part::In(_) | Part::Idle => Ok(Cache::Kept),
            Part::Refused(_) => Ok(Cache::Stale),
        };
        self.handles.retain(|handle| handle.id != id);
        finished
    }

    /// Closes a save whose last handle is being released.
    fn finish<T: Target>(&mut self, last: HandleId, id: SaveId, now: Instant, target: &mut T) -> Result<Cache> {
        self.handle(last)?.part = Part::In(id);
        if let State::Drafting(_, awaits) = &mut self.save(id)?.state {
            *awaits = Awaits::More;
        }
        let landed = self.on_close(last, now, target, Save::close);
        let Some(save) = self.find_save(id) else {
            // It has just been refused.
            return landed;
        };
        let may_be_filled = matches!(save.state, State::Grown) && landed.is_ok() && self.lost_to.is_none();
        if !may_be_filled {
            self.end(id, target)?;
        }
        landed
    }

    /// Whether a command must see the save: no handle keeps it open, or it has emptied the file and may be closed.
    pub(super) fn lands_at_look(&self, save: &Save) -> bool {
        let may_stay_empty = save.is_flushed && matches!(save.state, State::Emptied);
        self.lost_to.is_none() && (!self.is_open(save.id) || may_stay_empty)
    }

    pub(super) fn look<T: Target>(&mut self, target: &mut T) -> Result<()> {
        for save in self.saves_where(|save| self.lands_at_look(save)) {
            if self.is_open(save) {
                target.land(save)?;
            } else {
                self.end(save, target)?;
            }
        }
        Ok(())
    }

    /// Settles every save, even after one has failed, and returns the first failure.
    pub(super) fn unmount<T: Target>(&mut self, target: &mut T) -> Result<()> {
        let mut result = Ok(());
        for id in self.saves_where(|_| true) {
            result = result.and(self.settle_at_unmount(id, target));
        }
        result
    }

    /// A draft can no longer be judged, so it is refused. A save in the real file goes on there.
    fn settle_at_unmount<T: Target>(&mut self, id: SaveId, target: &mut T) -> Result<()> {
        let is_open = self.is_open(id);
        let lost_to = self.lost_to;
        let save = self.save(id)?;
        if lost_to == Some(save.session) {
            save.write_out(target)?;
            return Ok(());
        }
        if matches!(save.state, State::Drafting(..)) {
            let error = Error::with_errno(Errno::ESTALE, "the checkout was unmounted during this save")
                .hint("Nothing was written. Save the file again.");
            let rolled_back = self.abandon(id, target);
            self.refuse_handles(id, &error);
            return rolled_back;
        }
        if is_open && save.is_under_way() && lost_to.is_none() {
            return target.hand_off(id);
        }
        self.end(id, target)
    }

    /// Ends a save that is whole as it stands.
    pub(super) fn end<T: Target>(&mut self, id: SaveId, target: &mut T) -> Result<()> {
        let way = self.save(id)?.way();
        self.saves.retain(|save| save.id != id);
        for handle in self.handles_in(id) {
            handle.part = Part::Idle;
        }
        target.end(id)?;
        if way != Way::Update {
            target.land(id)?;
        }
        Ok(())
    }

    /// Ends a save that is refused. Nothing of a rewrite stays, but each earlier append or update was whole by itself.
    fn abandon<T: Target>(&mut self, id: SaveId, target: &mut T) -> Result<()> {
        let way = self.save(id)?.way();
        self.saves.retain(|save| save.id != id);
        match way {
            Way::Rewrite => target.abandon(id)?,
            Way::Append => {
                target.land(id)?;
            }
            Way::Update => {}
        }
        Ok(())
    }

    fn refuse_handles(&mut self, save: SaveId, error: &Error) {
        for handle in self.handles_in(save) {
            handle.refuse(error);
        }
    }

    /// Turns the outcome of a call into its answer. This is the one place where a save through a handle is refused:
    /// it is rolled back, the refusal is reported, and its handles fail from now on.
    pub(super) fn conclude<T: Target>(&mut self, id: HandleId, outcome: Outcome<T>, target: &mut T) -> Result<Cache> {
        let stop = match outcome {
            Ok(cache) => return Ok(cache),
            Err(Stop::Error(error)) => return Err(error),
            Err(stop) => stop,
        };
        let save = self.handle(id)?.save();
        if let Some(save) = save
            && let Err(error) = self.abandon(save, target)
        {
            tracing::warn!("can't roll back a refused write: {error}");
        }
        let error = match stop {
            Stop::Refused(refusal) => target.refuse(refusal),
            Stop::Failed(error) | Stop::Error(error) => error,
        };
        if let Some(save) = save {
            self.refuse_handles(save, &error);
        }
        self.handle(id)?.refuse(&error);
        Err(error)
    }
}
