//! Handing work over: it ships with another session, and keeps its author.

use super::{Mark, Weave};
use crate::base::{Revision, SessionId};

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
        let marks =
            self.lines.iter_mut().flat_map(|line| &mut line.marks).chain(self.shapes.iter_mut().map(|(mark, _)| mark));
        marks.filter(|mark| claim.covers(mark)).for_each(|mark| mark.credit.ships_with = claim.by);
    }
}
