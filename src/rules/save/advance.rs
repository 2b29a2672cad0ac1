//! How one save moves from state to state.
//!
//! A verdict comes as early as it can, since most programs ignore an error from `close`. It waits only where more
//! of the content is likely to follow.

use super::draft::Draft;
use super::edit::{Access, Call, Edit, MAX_WRITE, Source};
use super::pace::Pace;
use super::state::{Awaits, Save, State};
use super::target::{Cache, Reason, Refusal, Target, Way};
use crate::rules::gate::Prefix;
use crate::rules::{Error, LIMITS, Result};

/// The kernel splits a larger write at a page's edge.
const SPLIT_PIECE: usize = MAX_WRITE - 4096;

/// Why a call fails.
pub enum Stop<O> {
    /// The save is rolled back, and its handles fail from now on.
    Refused(Refusal<O>),
    /// The same, for a cause that isn't the gate's or that has been reported.
    Failed(Error),
    /// Only this call fails, as it would on a disk.
    Error(Error),
}

pub type Outcome<T, V = Cache> = Result<V, Stop<<T as Target>::Objection>>;

/// When a draft is judged as the whole file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum When {
    /// Nothing more will come.
    Last,
    /// This may be its last verdict, though zeros that it has added may yet be filled.
    Flushed,
    Now,
    /// Now if it passes, and else later.
    Hopefully,
    Later(Awaits),
}

impl<O> From<Error> for Stop<O> {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl<O> Stop<O> {
    /// An error that leaves a draft unlike what its program was told must end the save.
    fn spoiling(self) -> Self {
        match self {
            Self::Error(error) if !error.is_adjourned() => Self::Failed(error),
            stop => stop,
        }
    }
}

impl Save {
    pub fn edit<T: Target>(&mut self, call: &Call, access: Access, beside_another: bool, target: &mut T) -> Outcome<T> {
        let is_first = matches!(self.state, State::Whole | State::Appending);
        if is_first {
            target.admit().map_err(Stop::Failed)?;
        }
        target.make_way(self.id, self.way())?;
        let cache = match self.state {
            State::Updating => self.update(call.edit, target)?,
            State::Appending => self.append(call.edit, beside_another, target)?,
            State::Drafting(..) | State::Applied(_) => self.draft(call, access, target).map_err(Stop::spoiling)?,
            _ if target.is_clear(self.id)? => self.write_through(call.edit, target)?,
            _ => self.draft(call, access, target).map_err(Stop::spoiling)?,
        };
        self.end = match call.edit {
            Edit::Write { offset, data } => offset + data.len() as u64,
            Edit::Append(data) => self.end + data.len() as u64,
            Edit::Truncate(size) => self.end.min(size),
            Edit::Allocate { .. } => self.end,
        };
        self.is_flushed = false;
        Ok(cache)
    }

    /// A flush comes with every dup and fork, so it lands what was written and later writes amend that.
    pub fn flush<T: Target>(&mut self, by_writer: bool, target: &mut T) -> Outcome<T> {
        let cache = match self.state {
            // A child that inherited the handle says nothing about whether its parent has finished.
            State::Drafting(_, Awaits::More) if !by_writer => return Ok(Cache::Kept),
            State::Drafting(_, Awaits::Bytes) | State::Emptied => Cache::Kept,
            _ => self.land(target)?,
        };
        self.is_flushed = true;
        Ok(cache)
    }

    /// Lands all that the save has done so far, unless that leaves text padded.
    pub fn land<T: Target>(&mut self, target: &mut T) -> Outcome<T> {
        match self.state {
            State::Drafting(..) => return self.finish_draft(When::Flushed, target).map_err(Stop::spoiling),
            State::Grown | State::Writing if target.land(self.id)? => self.state = State::Written,
            State::Emptied | State::Appending => drop(target.land(self.id)?),
            _ => {}
        }
        Ok(Cache::Kept)
    }

    /// As [`Self::land`], once no handle will add to it.
    pub fn close<T: Target>(&mut self, target: &mut T) -> Outcome<T> {
        match self.state {
            State::Drafting(..) => self.finish_draft(When::Last, target).map_err(Stop::spoiling),
            _ => self.land(target),
        }
    }

    /// Another session goes ahead. What the save has written stays beneath that one's change, since it may be all
    /// that there will be. What is plainly unfinished leaves the file, and waits as a draft.
    pub fn yield_turn<T: Target>(&mut self, target: &mut T) -> Result<()> {
        match self.state {
            State::Grown | State::Writing if target.land(self.id)? => self.state = State::Written,
            State::Emptied | State::Grown | State::Writing => {
                let is_empty = matches!(self.state, State::Emptied);
                let draft = Draft::new(target.read()?, Some(self.end as usize), !is_empty);
                target.roll_back(self.id)?;
                self.state = State::Drafting(draft, if is_empty { Awaits::Bytes } else { Awaits::More });
            }
            State::Drafting(..) => target.roll_back(self.id)?,
            _ => {}
        }
        Ok(())
    }

    /// Its own session has taken the inode out of the checkout, where it needs no gate.
    pub fn write_out<T: Target>(&mut self, target: &mut T) -> Result<Cache> {
        let State::Drafting(draft, _) = std::mem::take(&mut self.state) else { return Ok(Cache::Kept) };
        draft.edits().into_iter().try_for_each(|edit| target.write_plainly(edit)).map(|()| Cache::Stale)
    }

    fn update<T: Target>(&mut self, edit: Edit, target: &mut T) -> Outcome<T> {
        if let Err(objection) = target.judge_update(self.id, edit)? {
            // Its earlier edits are gone, so it can't wait for the arbiter and be made again.
            return Err(Stop::Refused(Refusal { reason: Reason::Gate(objection), content: None, is_partial: false }));
        }
        Ok(target.write(self.id, edit, Way::Update).map(|()| Cache::Kept)?)
    }

    fn append<T: Target>(&mut self, edit: Edit, beside_another: bool, target: &mut T) -> Outcome<T> {
        let data = edit.data().unwrap_or_default();
        if !target.is_clear(self.id)?
            && let Err(objection) = target.judge_append(self.id, data, beside_another)?
        {
            let mut content = (target.size()? <= target.size_limit()).then(|| target.read()).transpose()?;
            content.iter_mut().for_each(|content| content.extend_from_slice(data));
            return self.object(objection, content.as_deref(), false, target);
        }
        Ok(target.write(self.id, edit, Way::Append).map(|()| Cache::Kept)?)
    }

    fn write_through<T: Target>(&mut self, edit: Edit, target: &mut T) -> Result<Cache> {
        let grows = edit.data().is_none() && edit.pads(target.size()?);
        self.state = match (edit, &self.state) {
            (Edit::Truncate(0), _) => State::Emptied,
            (_, State::Whole | State::Emptied | State::Grown) if grows => State::Grown,
            (_, State::Emptied) if edit.reserves() => State::Emptied,
            _ => State::Writing,
        };
        target.write(self.id, edit, Way::Rewrite).map(|()| Cache::Kept)
    }

    fn draft<T: Target>(&mut self, call: &Call, access: Access, target: &mut T) -> Outcome<T> {
        let is_all = call.source == Source::Path || (call.manner.only_resizes && call.edit.data().is_none());
        if matches!(call.edit, Edit::Truncate(0)) && !is_all {
            if matches!(self.state, State::Whole)
                && let Err(objection) = target.judge_emptying(self.id)?
            {
                return self.object(objection, None, false, target);
            }
            // A program that cuts its open file has finished when it closes it. Only a shell flushes before it writes.
            let awaits = if call.source == Source::Open { Awaits::Bytes } else { Awaits::More };
            self.state = State::Drafting(Draft::new(Vec::new(), Some(0), false), awaits);
            return Ok(Cache::Kept);
        }
        let on_disk = target.size()?;
        let size = match &self.state {
            State::Drafting(draft, _) | State::Applied(draft) => draft.bytes.len() as u64,
            _ => on_disk,
        };
        if on_disk.max(call.edit.size_after(size)) > target.size_limit() {
            self.go_large(target)?;
            return Ok(self.write_through(call.edit, target).map(|_| Cache::Stale)?);
        }
        let (mut draft, awaits) = match std::mem::take(&mut self.state) {
            State::Drafting(draft, awaits) => (draft, awaits),
            State::Applied(draft) => (draft, Awaits::More),
            State::Whole => {
                let mut draft = Draft::new(target.read()?, Some(0), false);
                draft.will_be_cut = !access.reads && matches!(call.edit, Edit::Write { offset: 0, .. });
                (draft, Awaits::More)
            }
            State::Emptied => (Draft::new(Vec::new(), Some(0), false), Awaits::More),
            _ => (Draft::new(target.read()?, Some(self.end as usize), true), Awaits::More),
        };
        let progress = draft.progress();
        let pads = call.edit.pads(size);
        draft.apply(call);
        let when = match call.edit.data() {
            _ if is_all => Ok(When::Last),
            None if pads => self.leave_room(&draft, access, on_disk, target),
            None if call.edit.reserves() => Ok(When::Later(awaits)),
            None => Ok(When::Now),
            Some(data) => self.after_write(&mut draft, call, data.len(), target),
        };
        let judged = when.and_then(|when| self.judge(&draft, when, target));
        if judged.is_err() {
            draft.go_back(progress);
        }
        self.settle(draft, judged, awaits)
    }

    /// A mapping can't reach past the size of the real file. Zeros at its end harm no line.
    fn leave_room<T: Target>(&self, draft: &Draft, access: Access, on_disk: u64, target: &mut T) -> Outcome<T, When> {
        let size = draft.bytes.len() as u64;
        if access.reads && size > on_disk {
            target.write(self.id, Edit::Truncate(size), Way::Rewrite)?;
        }
        Ok(When::Later(Awaits::More))
    }

    fn after_write<T: Target>(&self, draft: &mut Draft, call: &Call, size: usize, target: &mut T) -> Outcome<T, When> {
        let is_writeback = call.source == Source::Writeback;
        if is_writeback || draft.start().is_none() {
            return Ok(match () {
                () if draft.is_padded() => When::Later(Awaits::More),
                // No program waits for a page. The one that syncs or closes hears the verdict.
                () if is_writeback => When::Hopefully,
                () => When::Now,
            });
        }
        let is_large = size >= if call.manner.writes_at_once { SPLIT_PIECE } else { LIMITS.full_buffer };
        if !is_large && call.manner.formats {
            // One write that brings whole lines is more likely the file than its first word or line.
            let start = draft.start().unwrap_or_default();
            let has_several_lines = memchr::memchr_iter(b'\n', start).nth(1).is_some();
            let is_much = has_several_lines || 2 * size as u64 > target.size()?;
            if start.len() != size || !start.ends_with(b"\n") || !is_much {
                return Ok(When::Later(Awaits::More));
            }
        }
        if !is_large && !call.manner.checks_close {
            return Ok(When::Now);
        }
        if draft.pace.is_none() {
            draft.pace = Some(Pace::new(target.known(self.id)?));
        }
        let is_only_piece = size < SPLIT_PIECE && draft.start().is_some_and(|start| start.len() == size);
        if !(draft.is_due() || (is_only_piece && 2 * size as u64 > target.size()?)) {
            return Ok(When::Later(Awaits::More));
        }
        match target.judge_start(self.id, draft.start().unwrap_or_default())? {
            Err(objection) => self.object(objection, draft.start(), is_large, target),
            // This is more often a whole file than a buffer, and its program may never hear of a later verdict.
            Ok(Prefix::NearlyAll) if is_only_piece && !call.manner.checks_close => {
                let start = draft.start().unwrap_or_default();
                match target.judge_whole(self.id, start)? {
                    Ok(_) => Ok(When::Later(Awaits::More)),
                    Err(objection) => self.object(objection, Some(start), true, target),
                }
            }
            Ok(Prefix::MoreToCome | Prefix::NearlyAll) if is_large => Ok(When::Later(Awaits::More)),
            Ok(_) if call.manner.checks_close => Ok(When::Hopefully),
            Ok(_) => Ok(When::Now),
        }
    }

    /// Applies the draft if it passes. Otherwise says what it waits for, or refuses it.
    fn judge<T: Target>(&self, draft: &Draft, when: When, target: &mut T) -> Outcome<T, Option<Awaits>> {
        if let When::Later(awaits) = when {
            return Ok(Some(awaits));
        }
        let start = draft.start_before_tail().filter(|_| !matches!(when, When::Last | When::Flushed));
        // Zeros that are still to be filled, and old bytes that are about to be cut off, are no content.
        let content = start.filter(|_| draft.is_padded() || draft.will_be_cut);
        let mut verdict = target.judge_whole(self.id, content.unwrap_or(&draft.bytes))?;
        if verdict.is_ok() && draft.is_padded() && (content.is_some() || when == When::Flushed) {
            return Ok(Some(Awaits::More));
        }
        let start_has_passed = verdict.is_ok() && content.is_some();
        if start_has_passed {
            verdict = target.judge_whole(self.id, &draft.bytes)?;
        }
        let objection = match verdict {
            Ok(pass) => return Ok(target.replace(self.id, pass, &draft.bytes).map(|()| None)?),
            Err(objection) => objection,
        };
        // Where only the old file's tail is in the way, a truncation is about to remove it.
        let mut start_passes = |start| target.judge_whole(self.id, start).map(|verdict| verdict.is_ok());
        if when == When::Hopefully
            || start_has_passed
            || start.filter(|_| content.is_none()).map_or(Ok(false), &mut start_passes)?
        {
            return Ok(Some(Awaits::More));
        }
        let on_disk = target.size()?;
        let is_partial = draft
            .start()
            .is_some_and(|start| start.len() >= LIMITS.cut_off_start || 2 * (start.len() as u64) < on_disk);
        self.object(objection, Some(content.unwrap_or(&draft.bytes)), is_partial, target)
    }

    fn settle<O>(
        &mut self,
        draft: Draft,
        judged: Result<Option<Awaits>, Stop<O>>,
        awaited: Awaits,
    ) -> Result<Cache, Stop<O>> {
        self.state = match judged {
            Ok(None) => State::Applied(draft),
            Ok(Some(awaits)) => State::Drafting(draft, awaits),
            Err(_) => State::Drafting(draft, awaited),
        };
        judged.map(|awaits| if awaits.is_some() { Cache::Kept } else { Cache::Stale })
    }

    fn finish_draft<T: Target>(&mut self, when: When, target: &mut T) -> Outcome<T> {
        target.make_way(self.id, Way::Rewrite)?;
        if target.size()? > target.size_limit() {
            self.go_large(target)?;
            return self.land(target).map(|_| Cache::Stale);
        }
        match std::mem::take(&mut self.state) {
            State::Drafting(draft, awaits) => {
                let judged = self.judge(&draft, when, target);
                self.settle(draft, judged, awaits)
            }
            state => {
                self.state = state;
                Ok(Cache::Kept)
            }
        }
    }

    /// A file past the size limit counts as one line, so all that was there goes with the first such edit.
    fn go_large<T: Target>(&mut self, target: &mut T) -> Outcome<T, ()> {
        if let Err(objection) = target.judge_large(self.id)? {
            return self.object(objection, None, false, target);
        }
        if let State::Drafting(draft, _) = std::mem::replace(&mut self.state, State::Writing) {
            draft.edits().into_iter().try_for_each(|edit| target.write(self.id, edit, Way::Rewrite))?;
        }
        Ok(())
    }

    fn object<T: Target, V>(
        &self,
        objection: T::Objection,
        content: Option<&[u8]>,
        is_partial: bool,
        target: &mut T,
    ) -> Outcome<T, V> {
        target.appeal(self.id, &objection)?;
        let content = content.map(<[u8]>::to_vec);
        Err(Stop::Refused(Refusal { reason: Reason::Gate(objection), content, is_partial }))
    }
}
