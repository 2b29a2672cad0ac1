//! Opens and edits: whose turn it is, and which save an edit belongs to.

use std::time::Instant;

use nix::errno::Errno;

use super::Saves;
use crate::rules::save::advance::Stop;
use crate::rules::save::draft::Draft;
use crate::rules::save::edit::{Access, Edit, EditCall, HandleId, SaveId, Source};
use crate::rules::save::handle::{Handle, Part};
use crate::rules::save::lease::Lease;
use crate::rules::save::state::{Awaits, Save, State};
use crate::rules::save::target::{Cache, Reason, Refusal, Since, Target, Way};
use crate::rules::{LIMITS, Result, SessionId};

impl Saves {
    pub(super) fn open<T: Target>(&mut self, mut handle: Handle, now: Instant, target: &mut T) -> Result<()> {
        // A handle that only got its turn while this open waited keeps it.
        let mut overdue = Vec::new();
        for other in self.handles_of_others(handle.session) {
            if other.has_turn && other.open_for(now) >= LIMITS.turn_wait {
                overdue.push(other.id);
            }
        }
        for id in overdue {
            let other = self.handle(id)?;
            other.has_turn = false;
            if let Some(save) = other.save() {
                self.save(save)?.yield_turn(target)?;
            }
        }
        handle.has_turn = !handle.access.appends && !target.is_binary()?;
        self.handles.push(handle);
        Ok(())
    }

    pub(super) fn create<T: Target>(&mut self, mut handle: Handle, now: Instant, target: &mut T) -> Result<()> {
        let state = if handle.access.appends { State::Appending } else { State::Emptied };
        let save = self.begin(handle.id, handle.session, state, now);
        handle.part = Part::In(save);
        handle.has_turn = !handle.access.appends;
        self.handles.push(handle);
        target.created(save, self.save(save)?.way())
    }

    pub(super) fn begin(&mut self, first_handle: HandleId, session: SessionId, state: State, now: Instant) -> SaveId {
        self.begun += 1;
        let id = SaveId { first_handle, number: self.begun };
        self.saves.push(Save { id, session, state, end: 0, is_flushed: false, lease: Lease::new(now) });
        id
    }

    pub(super) fn edit<T: Target>(
        &mut self,
        id: HandleId,
        call: EditCall,
        now: Instant,
        target: &mut T,
    ) -> Result<Cache> {
        self.check(id)?;
        let handle = self.handle(id)?;
        let current = handle.save();
        let Handle { session, access, intruder, .. } = *handle;
        let call = EditCall { edit: access.interpret(call.edit, call.source), ..call };

        if let Some(taker) = self.lost_to {
            if taker == session {
                return self.edit_outside_checkout(current, call.edit, target);
            }
            if call.source == Source::Open {
                // The kernel answers this by opening the path again.
                return Err(Errno::ESTALE.into());
            }
            // Bytes written to an inode that has left the checkout would vanish unnoticed.
            return self.refuse_edit(id, call.edit, Reason::Replaced(taker), target);
        }
        if let Some(intruder) = intruder
            && current.is_none()
            && target.is_backup()?
        {
            // An open that raced with the start of a save meant the file, and has reached its backup.
            return self.refuse_edit(id, call.edit, Reason::Busy(intruder), target);
        }
        if let Some(rival) = self.rival(session, now) {
            return self.refuse_edit(id, call.edit, Reason::Busy(rival), target);
        }

        self.go_ahead_of_others(session, target)?;
        let save_id = self.save_for(id, &call, now, target)?;
        let beside_another = self.saves.iter().any(|other| other.id != save_id && other.way() == Way::Append);
        let save = self.save(save_id)?;
        save.lease = Lease::new(now);
        let has_turn = save.way() == Way::Rewrite;
        let outcome = save.edit(&call, access, beside_another, target);
        let handle = self.handle(id)?;
        handle.part = Part::In(save_id);
        handle.has_turn = has_turn;
        self.conclude(id, outcome, target)
    }

    /// Edits an inode that the editor's own session has taken out of the checkout, where it needs no gate.
    fn edit_outside_checkout<T: Target>(&mut self, save: Option<SaveId>, edit: Edit, target: &mut T) -> Result<Cache> {
        let cache = match save {
            Some(save) => self.save(save)?.write_out(target)?,
            None => Cache::Kept,
        };
        target.write_plainly(edit)?;
        Ok(cache)
    }

    fn refuse_edit<T: Target>(
        &mut self,
        id: HandleId,
        edit: Edit,
        reason: Reason<T::Objection>,
        target: &mut T,
    ) -> Result<Cache> {
        let session = self.handle(id)?.session;
        // A truncation that was waiting for this write must not happen without it, so its save is refused too.
        let unfinished = self.saves_where(|save| save.session == session && save.is_open_to(Way::Rewrite));
        let handle = self.handle(id)?;
        if let Some(&save) = unfinished.first()
            && handle.save().is_none()
        {
            handle.part = Part::In(save);
        }
        let refusal = Refusal { reason, content: edit.data().map(<[u8]>::to_vec), is_partial: false };
        self.conclude(id, Err(Stop::Refused(refusal)), target)
    }

    /// Finds the save that an edit belongs to: the handle's own, one that its session has left unfinished, or a new
    /// one. It ends the saves that the edit leaves behind.
    fn save_for<T: Target>(&mut self, id: HandleId, call: &EditCall, now: Instant, target: &mut T) -> Result<SaveId> {
        let handle = self.handle(id)?;
        let current = handle.save();
        let Handle { session, access, .. } = *handle;
        let replaces_file = match call.edit {
            Edit::Truncate(size) => size == 0 || call.source == Source::Path,
            Edit::Write { offset, .. } => offset == 0 && !access.reads && current.is_none(),
            Edit::Append(_) | Edit::Allocate { .. } => false,
        };
        let way = if !replaces_file && target.is_binary()? {
            Way::Update
        } else if matches!(call.edit, Edit::Append(_)) {
            Way::Append
        } else {
            Way::Rewrite
        };

        if let Some(save) = current
            && self.save(save)?.goes_on_with(id, access, call.edit, way, target)?
        {
            return Ok(save);
        }

        let unfinished =
            self.saves.iter().find(|save| save.session == session && Some(save.id) != current && save.is_open_to(way));
        if let Some(joined) = unfinished.map(|save| save.id) {
            if let Some(current) = current {
                self.end(current, target)?;
            }
            return Ok(joined);
        }

        let left_behind = self
            .saves_where(|save| Some(save.id) == current || (save.session == session && save.way() == Way::Rewrite));
        for save in left_behind {
            self.end(save, target)?;
        }
        let state = match way {
            Way::Rewrite => State::Whole,
            Way::Append => State::Appending,
            Way::Update => State::Updating,
        };
        Ok(self.begin(id, session, state, now))
    }

    pub(super) fn intrude<T: Target>(&mut self, session: SessionId, now: Instant, target: &mut T) -> Result<()> {
        for handle in &mut self.handles {
            if handle.session != session && handle.open_for(now) < LIMITS.next_step {
                handle.intruder = Some(session);
            }
        }
        for save in self.saves_where(|save| save.way() == Way::Rewrite) {
            self.give_way(save, session, target)?;
        }
        Ok(())
    }

    /// Has every other session's rewrite give way to this session.
    pub(super) fn go_ahead_of_others<T: Target>(&mut self, session: SessionId, target: &mut T) -> Result<()> {
        for save in self.saves_where(|save| save.way() == Way::Rewrite && save.session != session) {
            self.give_way(save, session, target)?;
        }
        Ok(())
    }

    fn give_way<T: Target>(&mut self, save: SaveId, to: SessionId, target: &mut T) -> Result<()> {
        if !self.is_open(save) {
            // Zeros that nobody has the file open to fill are final.
            return self.end(save, target);
        }
        if self.save(save)?.session == to {
            return Ok(());
        }
        if self.handles_in(save).any(|handle| handle.has_turn) {
            self.save(save)?.yield_turn(target)?;
        }
        for handle in self.handles_in(save) {
            handle.has_turn = false;
        }
        Ok(())
    }
}

impl Save {
    /// Whether an edit through one of the save's handles is part of it. If others have changed the file meanwhile, the
    /// save goes on as a draft of its own bytes, which are never spliced into theirs.
    fn goes_on_with<T: Target>(
        &mut self,
        handle: HandleId,
        access: Access,
        edit: Edit,
        way: Way,
        target: &mut T,
    ) -> Result<bool> {
        let since = target.since(self.id)?;
        match self.state {
            State::Drafting(..) => return Ok(true),
            State::Appending | State::Updating => return Ok(self.way() == way),
            // The file is a database that this handle has created or replaced, and now updates.
            State::Whole | State::Written if way == Way::Update && access.reads => return Ok(false),
            State::Whole => return Ok(true),
            _ => {}
        }
        match since {
            Since::Nothing => return Ok(true),
            Since::Own => return Ok(false),
            Since::Another => {}
        }
        if !self.is_continued_by(handle, edit) {
            return Ok(false);
        }
        if !matches!(self.state, State::Applied(_)) {
            let Some(own_bytes) = target.left_by(self.id)? else { return Ok(false) };
            self.state = State::Drafting(Draft::new(own_bytes, self.end as usize), Awaits::More);
        }
        Ok(true)
    }
}
