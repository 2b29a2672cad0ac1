//! Chooses where new lines stand among the removed ones at their place. A branch that leaves the removal out has both,
//! so their order matters there.
//!
//! A line that is added below a replacement follows every line that the replacement removed. A new block follows the
//! removed end of the block above it.

use smallvec::SmallVec;

use super::blocks;
use super::{Author, EDGE, LineId, Origin, Weave};
use crate::rules::SessionId;

/// The search ends after this many unrelated removed lines.
const REACH: usize = 256;

/// At most this many removed lines at one place are searched for those that `HEAD` has.
const MAX_GAP: usize = 2000;

/// At most this many of a line's earlier forms are asked what they replaced.
const MAX_FORMS: usize = 64;

impl Weave {
    /// Puts the new lines of a hunk at live line `at` after the removed lines that the line above them has replaced.
    pub(super) fn follow_replacements(&self, at: usize, origins: &mut [Origin], author: &Author) {
        let mut above = Some(self.above(at));
        for index in 0..origins.len() {
            match origins[index] {
                Origin::Replaces(removed) => above = Some(self.live[at + removed]),
                Origin::Revives(id) => above = Some(id),
                Origin::New | Origin::Follows(_) | Origin::Placed { .. } => {
                    let Some(above) = above.take() else { continue };
                    // The search ends at a live line or at one that comes back, which keeps the weave in order.
                    let end = match origins[index..].iter().find(|&&origin| origin != Origin::New) {
                        Some(&Origin::Revives(id)) => id,
                        _ => EDGE,
                    };
                    origins[index] = self.last_replaced(above, end, author).map_or(Origin::New, Origin::Follows);
                }
            }
        }
    }

    /// Gives the origin for the first line of a pure insertion above live line `at`, which has this `origin` so far.
    pub(super) fn follow_block(&self, at: usize, added: &[&[u8]], origin: Origin) -> Origin {
        let above = self.above(at);
        let start = if let Origin::Follows(removed) = origin { removed } else { above };
        let below = self.live.get(at).copied();
        let gap = self.between(start, below.unwrap_or(EDGE)).take(MAX_GAP);
        let committed: Vec<_> = gap.filter(|&id| self.line(id).in_head).collect();
        if committed.is_empty() {
            return origin;
        }
        let above = if above == EDGE { None } else { Some(self.text(above)) };
        match blocks::count_above(added, &self.texts_of(&committed), above, below.map(|id| self.text(id))) {
            0 => origin,
            count => Origin::Follows(committed[count - 1]),
        }
    }

    /// The last of the removed lines between `line` and `end` that went to make way for it.
    fn last_replaced(&self, line: LineId, end: LineId, author: &Author) -> Option<LineId> {
        let mut gap = self.between(line, end).take_while(|&id| !self.line(id).is_live()).peekable();
        gap.peek()?;
        let forms = self.lineage(line).take(MAX_FORMS);
        let landings: SmallVec<[_; 4]> =
            forms.flat_map(|id| self.line(id).marks().iter().rev().take(2)).map(|mark| mark.rev).collect();
        // To anyone else, a deletion and an insertion at one place are a replacement, in however many landings.
        let other_owner = self.ships_with(line).filter(|&owner| owner != author.ships_with);
        let mut last = None;
        let mut unrelated = 0;
        for id in gap {
            let went_with_it = self.line(id).marks().last().is_some_and(|mark| landings.contains(&mark.rev));
            if went_with_it || (other_owner.is_some() && self.ships_with(id) == other_owner) {
                last = Some(id);
                unrelated = 0;
            } else if unrelated == REACH {
                break;
            } else {
                unrelated += 1;
            }
        }
        last
    }

    fn ships_with(&self, id: LineId) -> Option<SessionId> {
        self.uncommitted_credit(id).map(|credit| credit.ships_with)
    }
}
