//! Finds the lines in which a weave may differ from `HEAD`.

use std::num::Wrapping;

use super::long_lines::weight;
use super::unsettled::Unsettled;
use super::{LineId, Weave};

impl Weave {
    pub(super) fn find_unsettled(&self) -> Unsettled {
        let mut unsettled = Unsettled::default();
        let mut place = 0;
        for id in self.all() {
            let line = self.line(id);
            if line.differs_from_head() || !line.pending().is_empty() {
                unsettled.push(place..place + 1);
            }
            if line.is_live() {
                place += 1;
            }
        }
        unsettled
    }

    pub(super) fn weight_of_head(&self) -> Wrapping<u64> {
        *self.unsettled.head_weight.get_or_init(|| self.committed_lines().map(|id| weight(self.text_or_stub(id))).sum())
    }

    /// Gives, in order, every index at which a live line or its [gap](Self::gap) may hold uncommitted work.
    pub fn unsettled_places(&self) -> impl Iterator<Item = usize> + '_ {
        self.unsettled.runs.iter().cloned().flatten()
    }

    /// The lines at those places, live or not.
    pub fn unsettled_lines(&self) -> impl Iterator<Item = LineId> + '_ {
        self.unsettled_places().flat_map(|place| self.gap(place).chain(self.live.get(place).copied()))
    }
}
