//! Where a file may differ from `HEAD`, so that questions about uncommitted work skip the rest.
//!
//! Place `n` is live line `n` with the removed lines just above it. The last place has only those.

use std::hash::BuildHasher;
use std::num::Wrapping;
use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxBuildHasher;

use super::{LineId, Weave};

/// Runs of places, in order. They cover every line that has a pending mark or differs from `HEAD`, and may cover more.
/// With them is the weight of `HEAD`'s lines, since both are made anew when it moves.
#[derive(Debug, Clone, Default)]
pub(super) struct Unsettled(Vec<Range<usize>>, OnceLock<Wrapping<u64>>);

/// Live lines that a landing replaces, and those that stand for them afterwards.
pub(super) struct Splice {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl Unsettled {
    pub fn of(weave: &Weave) -> Self {
        let (mut runs, mut place) = (Self::default(), 0);
        for line in weave.all().map(|id| weave.line(id)) {
            if line.differs_from_head() || !line.pending().is_empty() {
                runs.push(place..place + 1);
            }
            place += usize::from(line.is_live());
        }
        runs
    }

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

    fn push(&mut self, run: Range<usize>) {
        match self.0.last_mut() {
            Some(last) if run.start <= last.end => last.end = last.end.max(run.end),
            _ => self.0.push(run),
        }
    }
}

/// Sums of these tell most contents apart.
pub(super) fn weight(text: &[u8]) -> Wrapping<u64> {
    Wrapping(FxBuildHasher.hash_one(text))
}

impl Weave {
    pub(super) fn weight_of_head(&self) -> Wrapping<u64> {
        let committed = || self.all().filter(|&id| self.line(id).in_head);
        *self.unsettled.1.get_or_init(|| committed().map(|id| weight(self.text(id))).sum())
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
