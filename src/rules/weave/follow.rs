//! Chooses where new lines stand among the removed ones at their place. A branch that leaves the removal out has both,
//! so their order matters there.
//!
//! A line that is added below a replacement follows every line that the replacement removed. A new block follows the
//! removed end of the block above it.

use smallvec::SmallVec;

use super::blocks;
use super::{Author, EDGE, LineId, Mark, Origin, Weave};

/// How many unrelated removed lines end the search.
const REACH: usize = 256;

/// How many removed lines at one place are searched for those that `HEAD` has.
const MAX_GAP: usize = 2000;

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

    /// For a pure insertion of new lines above live line `at`, whose first line has this origin so far.
    pub(super) fn follow_block(&self, at: usize, added: &[&[u8]], origin: Origin) -> Origin {
        let above = self.above(at);
        let start = if let Origin::Follows(removed) = origin { removed } else { above };
        let below = self.live.get(at).copied();
        let gap = self.between(start, below.unwrap_or(EDGE)).take(MAX_GAP);
        let committed: Vec<_> = gap.filter(|&id| self.line(id).in_head).collect();
        if committed.is_empty() {
            return origin;
        }
        let above = (above != EDGE).then(|| self.text(above));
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
