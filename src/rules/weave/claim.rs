//! Handing work over: it ships with another session, and keeps its author.

use super::{LineId, Mark, Weave};
use crate::rules::{Revision, SessionId};

/// The work that was to ship with `from`, in the landings above `after` and up to `up_to`.
#[derive(Debug, Clone, Copy)]
pub struct Claim {
    pub from: SessionId,
    pub after: Revision,
    pub up_to: Revision,
    pub by: SessionId,
}

impl Claim {
    pub fn covers(&self, mark: &Mark) -> bool {
        mark.credit.ships_with == self.from && self.after < mark.rev && mark.rev <= self.up_to
    }
}

impl Weave {
    /// Safe to repeat, at any later revision.
    pub fn hand_over(&mut self, claim: &Claim) {
        let give = |mark: &mut Mark| {
            if claim.covers(mark) {
                mark.credit.ships_with = claim.by;
            }
        };
        for id in (0..self.lines.len() as u32).map(LineId) {
            if self.line(id).marks().iter().any(|mark| claim.covers(mark)) {
                self.edit(id, |history| history.marks.iter_mut().for_each(give));
            }
        }
        self.shapes.iter_mut().for_each(|(mark, _)| give(mark));
    }
}
