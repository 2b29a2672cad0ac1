//! Where a file may differ from `HEAD`, so that questions about uncommitted work skip the rest.
//!
//! Place `n` is live line `n` with the removed lines just above it. The last place has only those.

use std::num::Wrapping;
use std::ops::Range;
use std::sync::OnceLock;

/// Runs of places, in order. They cover every line that has a pending mark or differs from `HEAD`, and may cover more.
/// With them is the weight of `HEAD`'s lines, since both are made anew when it moves.
#[derive(Debug, Clone, Default)]
pub(super) struct Unsettled(pub Vec<Range<usize>>, pub OnceLock<Wrapping<u64>>);

/// Live lines that a landing replaces, and those that stand for them afterwards.
pub(super) struct Splice {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl Unsettled {
    /// Moves the runs past the splices, which are in order, and covers those too.
    pub fn follow(&mut self, splices: &[Splice]) {
        let Some(first) = splices.first() else { return };
        let moved = |place: usize| {
            let above = splices[..splices.partition_point(|splice| splice.old.start <= place)].last();
            above.map_or(place, |splice| splice.new.end + place.saturating_sub(splice.old.end))
        };
        let mut later = self.0.split_off(self.0.partition_point(|run| run.end <= first.old.start));
        later.iter_mut().for_each(|run| *run = moved(run.start)..moved(run.end - 1) + 1);
        later.extend(splices.iter().map(|splice| splice.new.start..splice.new.end + 1));
        later.sort_by_key(|run| run.start);
        later.into_iter().for_each(|run| self.push(run));
    }

    pub fn push(&mut self, run: Range<usize>) {
        match self.0.last_mut() {
            Some(last) if run.start <= last.end => last.end = last.end.max(run.end),
            _ => self.0.push(run),
        }
    }
}
