//! Measures how far new content is from a state of the file that it may have been made from.

use super::diff::{self, Change};
use super::long_lines::weight;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Measure {
    /// This counts the lines that the writer would have removed or added.
    Changed,
    /// This counts the lines with words that the writer would have typed. It recognises a copy from which much was cut.
    Typed,
}

impl Measure {
    pub fn distance(self, changes: &[Change], new: &[&[u8]]) -> usize {
        match self {
            Self::Changed => diff::size(changes),
            Self::Typed => {
                let added = changes.iter().flat_map(|change| &new[change.new.clone()]);
                added.filter(|text| diff::is_significant(text)).count()
            }
        }
    }

    /// Gives the distance that comes of the file having `surplus` more copies of one line than the new content.
    fn cost(self, surplus: i32) -> usize {
        match self {
            Self::Changed => surplus.unsigned_abs() as usize,
            Self::Typed => surplus.min(0).unsigned_abs() as usize,
        }
    }
}

/// The least that a distance can be, kept up without a diff as lines come and go. It ignores their
/// order, and texts that share a slot can cancel out, so it never says too much.
pub(super) struct Balance {
    measure: Measure,
    /// Each slot has how many more lines with its hash the file has than the new content.
    surplus: Vec<i32>,
    pub total: usize,
}

impl Balance {
    /// Starts at zero, with room for the lines of these changes.
    pub fn new(measure: Measure, changes: &[Change]) -> Self {
        Self { measure, surplus: vec![0; (2 * diff::size(changes)).max(4096)], total: 0 }
    }

    pub fn count(&mut self, text: &[u8], by: i32) {
        if self.measure == Measure::Typed && !diff::is_significant(text) {
            return;
        }
        let slot = weight(text).0 as usize % self.surplus.len();
        self.total = self.total + self.measure.cost(self.surplus[slot] + by) - self.measure.cost(self.surplus[slot]);
        self.surplus[slot] += by;
    }
}
