//! How one save moves from state to state. The moves of a save that has a draft are in `drafting.rs`.

use super::draft::Draft;
use super::drafting::When;
use super::edit::{Access, Edit, EditCall};
use super::state::{Awaits, Save, State};
use super::target::{Cache, Reason, Refusal, Target, Way};
use crate::rules::{Error, Result};

/// Why a call fails, and what becomes of its save.
pub enum Stop<O> {
    /// The save is refused. It is rolled back, and its handles fail from now on.
    Refused(Refusal<O>),
    /// The save ends in the same way, for a cause that isn't the gate's or that has been reported already.
    Failed(Error),
    /// Only this call fails, as it would on a disk.
    Error(Error),
}

pub type Outcome<T, V = Cache> = Result<V, Stop<<T as Target>::Objection>>;

impl<O> From<Error> for Stop<O> {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl<O> Stop<O> {
    /// Makes an error end the save, because it leaves a draft unlike what its program was told. An adjourned call is
    /// the exception, since it will be made again.
    fn ending_the_save(self) -> Self {
        match self {
            Self::Error(error) if !error.is_adjourned() => Self::Failed(error),
            stop => stop,
        }
    }
}

impl Save {
    /// `beside_another` is whether another save is appending to the same inode.
    pub fn edit<T: Target>(
        &mut self,
        call: &EditCall,
        access: Access,
        beside_another: bool,
        target: &mut T,
    ) -> Outcome<T> {
        if matches!(self.state, State::Whole | State::Appending) {
            target.admit().map_err(Stop::Failed)?;
        }
        target.make_way(self.id, self.way())?;
        let cache = match self.state {
            State::Updating => self.update(call.edit, target)?,
            State::Appending => self.append(call.edit, beside_another, target)?,
            _ => self.rewrite(call, access, target)?,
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

    /// Lands the save and makes it whole, since what has been reported as safe on the disk is never rolled back.
    pub fn sync<T: Target>(&mut self, target: &mut T) -> Outcome<T> {
        let cache = self.land(target)?;
        if matches!(self.state, State::Emptied | State::Written | State::Applied(_)) {
            target.end(self.id)?;
            self.state = State::Whole;
        }
        Ok(cache)
    }

    /// Lands all that the save has done so far, unless that leaves text padded with zeros.
    pub fn land<T: Target>(&mut self, target: &mut T) -> Outcome<T> {
        match self.state {
            State::Drafting(..) => return self.finish_draft(When::Flushed, target).map_err(Stop::ending_the_save),
            State::Grown | State::Writing => {
                if target.land(self.id)? {
                    self.state = State::Written;
                }
            }
            State::Emptied | State::Appending => {
                target.land(self.id)?;
            }
            State::Whole | State::Written | State::Applied(_) | State::Updating => {}
        }
        Ok(Cache::Kept)
    }

    /// Lands the save once no handle will add to it.
    pub fn close<T: Target>(&mut self, target: &mut T) -> Outcome<T> {
        match self.state {
            State::Drafting(..) => self.finish_draft(When::Last, target).map_err(Stop::ending_the_save),
            _ => self.land(target),
        }
    }

    /// Lets another session go ahead. What the save has written stays beneath that one's change, since it may be all
    /// that there will be. What is plainly unfinished leaves the file, and waits as a draft.
    pub fn yield_turn<T: Target>(&mut self, target: &mut T) -> Result<()> {
        match self.state {
            State::Grown | State::Writing => {
                if target.land(self.id)? {
                    self.state = State::Written;
                    return Ok(());
                }
                let draft = Draft::maybe_padded(target.read()?, self.end as usize);
                target.roll_back(self.id)?;
                self.state = State::Drafting(draft, Awaits::More);
            }
            State::Emptied => {
                let draft = Draft::new(target.read()?, self.end as usize);
                target.roll_back(self.id)?;
                self.state = State::Drafting(draft, Awaits::Bytes);
            }
            State::Drafting(..) => target.roll_back(self.id)?,
            State::Whole | State::Written | State::Applied(_) | State::Appending | State::Updating => {}
        }
        Ok(())
    }

    /// Puts the draft in the inode with no verdict. The save's own session has taken that inode out of the checkout,
    /// where it needs no gate.
    pub fn write_out<T: Target>(&mut self, target: &mut T) -> Result<Cache> {
        let State::Drafting(draft, _) = std::mem::take(&mut self.state) else { return Ok(Cache::Kept) };
        for edit in draft.edits() {
            target.write_plainly(edit)?;
        }
        Ok(Cache::Stale)
    }

    fn update<T: Target>(&mut self, edit: Edit, target: &mut T) -> Outcome<T> {
        if let Err(objection) = target.judge_update(self.id, edit)? {
            // Its earlier edits are gone, so it can't wait for the arbiter and be made again.
            return Err(Stop::Refused(Refusal { reason: Reason::Gate(objection), content: None, is_partial: false }));
        }
        target.write(self.id, edit, Way::Update)?;
        Ok(Cache::Kept)
    }

    fn append<T: Target>(&mut self, edit: Edit, beside_another: bool, target: &mut T) -> Outcome<T> {
        let data = edit.data().unwrap_or_default();
        if !target.is_clear(self.id)?
            && let Err(objection) = target.judge_append(self.id, data, beside_another)?
        {
            if target.size()? > target.size_limit() {
                return Err(self.object(objection, None, target));
            }
            let mut content = target.read()?;
            content.extend_from_slice(data);
            return Err(self.object(objection, Some(&content), target));
        }
        target.write(self.id, edit, Way::Append)?;
        Ok(Cache::Kept)
    }

    fn rewrite<T: Target>(&mut self, call: &EditCall, access: Access, target: &mut T) -> Outcome<T> {
        let has_draft = matches!(self.state, State::Drafting(..) | State::Applied(_));
        if !has_draft && target.is_clear(self.id)? {
            self.write_through(call.edit, target)?;
            return Ok(Cache::Kept);
        }
        self.edit_draft(call, access, target).map_err(Stop::ending_the_save)
    }

    /// Makes an edit in the real file, for a save that is clear.
    pub(super) fn write_through<T: Target>(&mut self, edit: Edit, target: &mut T) -> Result<()> {
        let grows = edit.data().is_none() && edit.pads(target.size()?);
        self.state = match (edit, &self.state) {
            (Edit::Truncate(0), _) => State::Emptied,
            (_, State::Whole | State::Emptied | State::Grown) if grows => State::Grown,
            (_, State::Emptied) if edit.reserves() => State::Emptied,
            _ => State::Writing,
        };
        target.write(self.id, edit, Way::Rewrite)
    }

    /// Refuses the save for the gate's objection, unless the arbiter is to hear it first.
    pub(super) fn object<T: Target>(
        &self,
        objection: T::Objection,
        content: Option<&[u8]>,
        target: &mut T,
    ) -> Stop<T::Objection> {
        if let Err(error) = target.appeal(self.id, &objection) {
            return Stop::Error(error);
        }
        let content = content.map(<[u8]>::to_vec);
        Stop::Refused(Refusal { reason: Reason::Gate(objection), content, is_partial: false })
    }
}
