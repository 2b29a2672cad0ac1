//! Keeps track of where a file may differ from `HEAD`, so that questions about uncommitted work skip the rest.
//!
//! Place `n` is live line `n` with the removed lines just above it. The last place has only those.

use std::num::Wrapping;
use std::ops::Range;
use std::sync::OnceLock;

use super::diff::Change;

/// Both fields are made anew when `HEAD` moves.
#[derive(Debug, Clone, Default)]
pub(super) struct Unsettled {
    /// These runs of places are in order. They cover every line that has a pending mark or differs from `HEAD`, and may
    /// cover more.
    pub runs: Vec<Range<usize>>,
    pub head_weight: OnceLock<Wrapping<u64>>,
}

/// Gives the place that `place` has after these changes to the live lines.
fn moved(place: usize, changes: &[Change]) -> usize {
    match changes[..changes.partition_point(|change| change.old.start <= place)].last() {
        Some(above) => above.new.end + place.saturating_sub(above.old.end),
        None => place,
    }
}

impl Unsettled {
    /// Moves the runs past a landing's changes to the live lines, which are in order, and covers those too.
    pub fn follow(&mut self, changes: &[Change]) {
        let Some(first) = changes.first() else { return };
        let mut later = self.runs.split_off(self.runs.partition_point(|run| run.end <= first.old.start));
        for run in &mut later {
            *run = moved(run.start, changes)..moved(run.end - 1, changes) + 1;
        }
        later.extend(changes.iter().map(|change| change.new.start..change.new.end + 1));
        later.sort_by_key(|run| run.start);
        for run in later {
            self.push(run);
        }
    }

    pub fn push(&mut self, run: Range<usize>) {
        match self.runs.last_mut() {
            Some(last) if run.start <= last.end => last.end = last.end.max(run.end),
            _ => self.runs.push(run),
        }
    }
}
