//! How far new content is from a state of the file that it may have been made from.

use super::diff::{self, Change};
use super::long_lines::weight;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Measure {
    /// The lines that its writer would have removed or added.
    Changed,
    /// The lines with words that its writer would have typed. This knows a copy from which much was cut.
    Typed,
}

impl Measure {
    pub fn distance(self, changes: &[Change], new: &[&[u8]]) -> usize {
        let of_change = |change: &Change| match self {
            Self::Changed => change.old.len() + change.new.len(),
            Self::Typed => new[change.new.clone()].iter().filter(|text| diff::is_significant(text)).count(),
        };
        changes.iter().map(of_change).sum()
    }
}

/// The least that a distance can be, kept up without a diff as lines come and go. It ignores their
/// order, and texts that share a slot can cancel out, so it never says too much.
pub(super) struct Balance {
    measure: Measure,
    /// How many more lines the file has than the new content, by hash.
    surplus: Vec<i32>,
    pub total: usize,
}

impl Balance {
    /// Even at first, with room for the lines of these changes.
    pub fn new(measure: Measure, changes: &[Change]) -> Self {
        Self { measure, surplus: vec![0; (2 * Measure::Changed.distance(changes, &[])).max(4096)], total: 0 }
    }

    pub fn count(&mut self, text: &[u8], by: i32) {
        if self.measure == Measure::Typed && !diff::is_significant(text) {
            return;
        }
        let cost = |surplus: i32| match self.measure {
            Measure::Changed => surplus.unsigned_abs() as usize,
            Measure::Typed => surplus.min(0).unsigned_abs() as usize,
        };
        let slot = weight(text).0 as usize % self.surplus.len();
        self.total = self.total + cost(self.surplus[slot] + by) - cost(self.surplus[slot]);
        self.surplus[slot] += by;
    }
}
