//! When a draft is judged, and what becomes of it then.
//!
//! A verdict comes as early as it can, since most programs ignore an error from `close`. It waits only where more
//! of the content is likely to follow.

use super::advance::{Outcome, Stop};
use super::draft::Draft;
use super::edit::{Access, Edit, EditCall, MAX_WRITE, Source};
use super::pace::Pace;
use super::state::{Awaits, Save, State};
use super::target::{Cache, Refusal, Target, Way};
use crate::rules::gate::Prefix;
use crate::rules::{LIMITS, Result};

/// The kernel splits a write that is larger than [`MAX_WRITE`] at a page's edge, so its pieces are at least this long.
const SPLIT_PIECE: usize = MAX_WRITE - 4096;

/// When a draft is judged as the whole file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    /// It is judged now, and nothing more will come.
    Last,
    /// It is judged now, perhaps for the last time, though zeros that it has added may yet be filled.
    Flushed,
    Now,
    /// It is applied now if it passes, and otherwise judged again later.
    NowIfItPasses,
    Later(Awaits),
}

/// What has become of a draft that wasn't refused.
enum Judged {
    Applied,
    Waiting(Awaits),
}

impl<O> Stop<O> {
    /// Says whether a refusal was for a draft of which more might have come.
    fn partial_if(self, is_partial: bool) -> Self {
        match self {
            Self::Refused(refusal) => Self::Refused(Refusal { is_partial, ..refusal }),
            stop => stop,
        }
    }
}

impl Save {
    /// Makes an edit in the save's draft, starting one if there is none, and has it judged if that is due.
    pub(super) fn edit_draft<T: Target>(&mut self, call: &EditCall, access: Access, target: &mut T) -> Outcome<T> {
        let is_whole_save = call.source == Source::Path || (call.manner.only_resizes && call.edit.data().is_none());
        if matches!(call.edit, Edit::Truncate(0)) && !is_whole_save {
            return self.empty_draft(call.source, target);
        }
        let on_disk = target.size()?;
        let size = match &self.state {
            State::Drafting(draft, _) | State::Applied(draft) => draft.bytes.len() as u64,
            _ => on_disk,
        };
        if on_disk.max(call.edit.size_after(size)) > target.size_limit() {
            self.go_large(target)?;
            self.write_through(call.edit, target)?;
            return Ok(Cache::Stale);
        }

        let awaited = match self.state {
            State::Drafting(_, awaits) => awaits,
            _ => Awaits::More,
        };
        let mut draft = self.take_draft(call.edit, access, target)?;
        let progress = draft.progress();
        draft.apply(call);
        let when = match call.edit.data() {
            _ if is_whole_save => Ok(When::Last),
            None if call.edit.pads(size) => self.after_padding(&draft, access, on_disk, target),
            None if call.edit.reserves() => Ok(When::Later(awaited)),
            None => Ok(When::Now),
            Some(data) => self.after_write(&mut draft, call, data.len(), target),
        };
        let judged = when.and_then(|when| self.judge(&draft, when, target));
        if judged.is_err() {
            draft.go_back(progress);
        }
        self.keep_draft(draft, judged, awaited)
    }

    /// Has the draft judged at a flush, a sync or a release.
    pub(super) fn finish_draft<T: Target>(&mut self, when: When, target: &mut T) -> Outcome<T> {
        target.make_way(self.id, Way::Rewrite)?;
        if target.size()? > target.size_limit() {
            self.go_large(target)?;
            self.land(target)?;
            return Ok(Cache::Stale);
        }
        match std::mem::take(&mut self.state) {
            State::Drafting(draft, awaited) => {
                let judged = self.judge(&draft, when, target);
                self.keep_draft(draft, judged, awaited)
            }
            state => {
                self.state = state;
                debug_assert!(false, "a save with no draft was asked to finish one");
                Ok(Cache::Kept)
            }
        }
    }

    fn empty_draft<T: Target>(&mut self, source: Source, target: &mut T) -> Outcome<T> {
        if matches!(self.state, State::Whole)
            && let Err(objection) = target.judge_emptying(self.id)?
        {
            return Err(self.object(objection, None, target));
        }
        // A program that cuts its open file has finished when it closes it. Only a shell flushes before it writes.
        let awaits = if source == Source::Open { Awaits::Bytes } else { Awaits::More };
        self.state = State::Drafting(Draft::empty(), awaits);
        Ok(Cache::Kept)
    }

    /// Takes the draft out of the save's state, or starts one from the real file.
    fn take_draft<T: Target>(&mut self, edit: Edit, access: Access, target: &mut T) -> Result<Draft> {
        match std::mem::take(&mut self.state) {
            State::Drafting(draft, _) | State::Applied(draft) => Ok(draft),
            State::Whole => {
                let mut draft = Draft::new(target.read()?, 0);
                draft.will_be_cut = !access.reads && matches!(edit, Edit::Write { offset: 0, .. });
                Ok(draft)
            }
            State::Emptied => Ok(Draft::empty()),
            _ => Ok(Draft::maybe_padded(target.read()?, self.end as usize)),
        }
    }

    /// Puts the draft back in the save's state. After a failure it waits for what it `awaited` before.
    fn keep_draft<O>(
        &mut self,
        draft: Draft,
        judged: Result<Judged, Stop<O>>,
        awaited: Awaits,
    ) -> Result<Cache, Stop<O>> {
        match judged {
            Ok(Judged::Applied) => {
                self.state = State::Applied(draft);
                Ok(Cache::Stale)
            }
            Ok(Judged::Waiting(awaits)) => {
                self.state = State::Drafting(draft, awaits);
                Ok(Cache::Kept)
            }
            Err(stop) => {
                self.state = State::Drafting(draft, awaited);
                Err(stop)
            }
        }
    }

    /// Extends the real file too, because a mapping can't reach past its size. Zeros at its end harm no line.
    fn after_padding<T: Target>(
        &self,
        draft: &Draft,
        access: Access,
        on_disk: u64,
        target: &mut T,
    ) -> Outcome<T, When> {
        let size = draft.bytes.len() as u64;
        if access.reads && size > on_disk {
            target.write(self.id, Edit::Truncate(size), Way::Rewrite)?;
        }
        Ok(When::Later(Awaits::More))
    }

    /// Decides when to judge a draft that has just taken a write of `size` bytes. It may refuse its start at once.
    fn after_write<T: Target>(
        &self,
        draft: &mut Draft,
        call: &EditCall,
        size: usize,
        target: &mut T,
    ) -> Outcome<T, When> {
        let is_writeback = call.source == Source::Writeback;
        if is_writeback || draft.start().is_none() {
            if draft.is_padded() {
                return Ok(When::Later(Awaits::More));
            }
            // No program waits for a page. The one that syncs or closes hears the verdict.
            return Ok(if is_writeback { When::NowIfItPasses } else { When::Now });
        }

        let full_piece = if call.manner.writes_at_once { SPLIT_PIECE } else { LIMITS.full_buffer };
        let is_full_piece = size >= full_piece;
        if !is_full_piece && call.manner.formats && !is_likely_all(draft, size, target)? {
            return Ok(When::Later(Awaits::More));
        }
        if !is_full_piece && !call.manner.checks_close {
            return Ok(When::Now);
        }

        if draft.pace.is_none() {
            draft.pace = Some(Pace::new(target.known(self.id)?));
        }
        let is_only_piece = size < SPLIT_PIECE && draft.start().is_some_and(|start| start.len() == size);
        let is_due = draft.is_due() || (is_only_piece && 2 * size as u64 > target.size()?);
        if !is_due {
            return Ok(When::Later(Awaits::More));
        }
        let start = draft.start().unwrap_or_default();
        match target.judge_start(self.id, start)? {
            Err(objection) => Err(self.object(objection, Some(start), target).partial_if(is_full_piece)),
            // This is more often a whole file than a buffer, and its program may never hear of a later verdict.
            Ok(Prefix::NearlyAll) if is_only_piece && !call.manner.checks_close => {
                match target.judge_whole(self.id, start)? {
                    Ok(_) => Ok(When::Later(Awaits::More)),
                    Err(objection) => Err(self.object(objection, Some(start), target).partial_if(true)),
                }
            }
            Ok(Prefix::MoreToCome | Prefix::NearlyAll) if is_full_piece => Ok(When::Later(Awaits::More)),
            Ok(_) if call.manner.checks_close => Ok(When::NowIfItPasses),
            Ok(_) => Ok(When::Now),
        }
    }

    /// Applies the draft if it passes. Otherwise it says what the draft waits for, or refuses it.
    fn judge<T: Target>(&self, draft: &Draft, when: When, target: &mut T) -> Outcome<T, Judged> {
        let start = match when {
            When::Later(awaits) => return Ok(Judged::Waiting(awaits)),
            When::Last | When::Flushed => None,
            When::Now | When::NowIfItPasses => draft.start_before_tail(),
        };
        // Zeros that are still to be filled, and old bytes that are about to be cut off, are no content.
        let (content, has_left_out_tail) = match start {
            Some(start) if draft.is_padded() || draft.will_be_cut => (start, true),
            _ => (&draft.bytes[..], false),
        };
        let mut verdict = target.judge_whole(self.id, content)?;
        if verdict.is_ok() && draft.is_padded() && (has_left_out_tail || when == When::Flushed) {
            return Ok(Judged::Waiting(Awaits::More));
        }
        let start_has_passed = verdict.is_ok() && has_left_out_tail;
        if start_has_passed {
            verdict = target.judge_whole(self.id, &draft.bytes)?;
        }
        let objection = match verdict {
            Ok(pass) => {
                target.replace(self.id, pass, &draft.bytes)?;
                return Ok(Judged::Applied);
            }
            Err(objection) => objection,
        };
        if when == When::NowIfItPasses || start_has_passed {
            return Ok(Judged::Waiting(Awaits::More));
        }
        // Where only the old file's tail is in the way, a truncation is about to remove it.
        if let Some(start) = start
            && !has_left_out_tail
            && target.judge_whole(self.id, start)?.is_ok()
        {
            return Ok(Judged::Waiting(Awaits::More));
        }
        let on_disk = target.size()?;
        let is_partial = draft
            .start()
            .is_some_and(|start| start.len() >= LIMITS.cut_off_start || 2 * (start.len() as u64) < on_disk);
        Err(self.object(objection, Some(content), target).partial_if(is_partial))
    }

    /// Gives up the draft for a file past the size limit. Such a file counts as one line, so all that was there goes
    /// with the first such edit.
    fn go_large<T: Target>(&mut self, target: &mut T) -> Outcome<T, ()> {
        if let Err(objection) = target.judge_large(self.id)? {
            return Err(self.object(objection, None, target));
        }
        if let State::Drafting(draft, _) = std::mem::replace(&mut self.state, State::Writing) {
            for edit in draft.edits() {
                target.write(self.id, edit, Way::Rewrite)?;
            }
        }
        Ok(())
    }
}

/// Whether a formatter's small write is likely the whole file. One write that brings whole lines is more likely that
/// than the file's first word or line.
fn is_likely_all<T: Target>(draft: &Draft, size: usize, target: &mut T) -> Result<bool> {
    let start = draft.start().unwrap_or_default();
    let has_several_lines = memchr::memchr_iter(b'\n', start).nth(1).is_some();
    let is_much = has_several_lines || 2 * size as u64 > target.size()?;
    Ok(start.len() == size && start.ends_with(b"\n") && is_much)
}
