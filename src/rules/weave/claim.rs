//! Hands work over, so that it ships with another session and keeps its author.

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

    fn apply_to(&self, mark: &mut Mark) {
        if self.covers(mark) {
            mark.credit.ships_with = self.by;
        }
    }
}

impl Weave {
    /// Makes the claimed work ship with the claimant. It is safe to repeat this at any later revision.
    pub fn hand_over(&mut self, claim: &Claim) {
        for id in (0..self.lines.len() as u32).map(LineId) {
            if self.line(id).marks().iter().any(|mark| claim.covers(mark)) {
                self.edit(id, |history| {
                    for mark in &mut history.marks {
                        claim.apply_to(mark);
                    }
                });
            }
        }
        for (mark, _) in &mut self.shapes {
            claim.apply_to(mark);
        }
    }
}
