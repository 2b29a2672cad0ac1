//! Puts a line that is added below a replacement after every line that the replacement removed. A
//! branch that leaves the replacement out then has the old lines together, and the new one below.

use smallvec::SmallVec;

use super::{Author, EDGE, LineId, Mark, Origin, Weave};

/// How many unrelated removed lines end the search.
const REACH: usize = 256;

/// How many of a line's earlier forms are asked what they replaced.
const MAX_FORMS: usize = 64;

impl Weave {
    /// `origins` are those of a hunk at live line `at`.
    pub(super) fn follow_replacements(&self, at: usize, origins: &mut [Origin], author: &Author) {
        let mut above = Some(self.above(at));
        for index in 0..origins.len() {
            match origins[index] {
                Origin::Replaces(removed) => above = Some(self.live[at + removed]),
                Origin::Revives(id) => above = Some(id),
                Origin::New | Origin::Follows(_) => {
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

    /// The last of the removed lines between `line` and `end` that went to make way for it.
    fn last_replaced(&self, line: LineId, end: LineId, author: &Author) -> Option<LineId> {
        let mut gap = self.between(line, end).take_while(|&id| !self.line(id).is_live()).peekable();
        gap.peek()?;
        let forms = self.lineage(line).take(MAX_FORMS);
        let landings: SmallVec<[_; 4]> =
            forms.flat_map(|id| self.line(id).marks().iter().rev().take(2)).map(|mark| mark.rev).collect();
        // To anyone else, a deletion and an insertion at one place are a replacement, in however many landings.
        let owner = |mark: &Mark| mark.credit.ships_with;
        let other = self.line(line).uncommitted().map(owner).filter(|&other| other != author.ships_with);
        let (mut last, mut unrelated) = (None, 0);
        for id in gap {
            let removed = self.line(id);
            if removed.marks().last().is_some_and(|mark| landings.contains(&mark.rev))
                || (other.is_some() && removed.uncommitted().map(owner) == other)
            {
                (last, unrelated) = (Some(id), 0);
            } else if unrelated == REACH {
                break;
            } else {
                unrelated += 1;
            }
        }
        last
    }
}
