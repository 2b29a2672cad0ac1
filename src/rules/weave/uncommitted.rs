//! Finds the lines in which a weave may differ from `HEAD`.

use std::num::Wrapping;

use super::long_lines::weight;
use super::unsettled::Unsettled;
use super::{LineId, Weave};

impl Weave {
    pub(super) fn find_unsettled(&self) -> Unsettled {
        let (mut runs, mut place) = (Unsettled::default(), 0);
        for line in self.all().map(|id| self.line(id)) {
            if line.differs_from_head() || !line.pending().is_empty() {
                runs.push(place..place + 1);
            }
            place += usize::from(line.is_live());
        }
        runs
    }

    pub(super) fn weight_of_head(&self) -> Wrapping<u64> {
        let committed = || self.all().filter(|&id| self.line(id).in_head);
        *self.unsettled.1.get_or_init(|| committed().map(|id| weight(self.brief(id))).sum())
    }

    /// In order, every index at which a live line or its [gap](Self::gap) may hold uncommitted work.
    pub fn unsettled_places(&self) -> impl Iterator<Item = usize> + '_ {
        self.unsettled.0.iter().cloned().flatten()
    }

    /// The lines at those places, live or not.
    pub(super) fn unsettled_lines(&self) -> impl Iterator<Item = LineId> + '_ {
        self.unsettled_places().flat_map(|place| self.gap(place).chain(self.live.get(place).copied()))
    }
}
