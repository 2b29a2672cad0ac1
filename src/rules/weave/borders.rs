//! Puts the borders of a diff's changes where the code's blocks begin and end.
//!
//! Where lines repeat, several diffs of one size turn one text into another. Most of them give a new function its
//! neighbour's closing brace.

use std::ops::Range;

use super::blocks::{self, Fit};
use super::diff::{self, Change};
use super::headings::keep_headings;

/// An ambiguous hunk may slide by at most this many lines.
pub(super) const MAX_SLIDE: usize = 200;

/// At most this many cuts of one change are tried.
const MAX_CUTS: usize = 32;

/// A change may take in this many common lines, so that it can be cut.
const MAX_WIDENING: usize = 8;

/// The two texts of a diff.
#[derive(Clone, Copy)]
pub(super) struct Texts<'a> {
    pub old: &'a [&'a [u8]],
    pub new: &'a [&'a [u8]],
}

impl<'a> Texts<'a> {
    /// The diff, with each change starting after a blank line where it can.
    pub fn changes(self) -> Vec<Change> {
        self.settle(diff::changes(self.old, self.new), |place| (self.fit(place), self.starts_blank(place)))
    }

    /// The index pairs of the lines that [`Self::changes`] leaves as they are.
    pub fn matches(self) -> Vec<(usize, usize)> {
        diff::unchanged(&self.changes(), self.old.len())
    }

    /// Gives each change the place that has the least `rank`, and of those the lowest.
    pub fn settle<R: Ord>(self, changes: Vec<Change>, rank: impl Fn(&Change) -> R) -> Vec<Change> {
        let mut changes = keep_headings(self, changes);
        self.slide(&mut changes, &rank);
        let mut parts = Vec::with_capacity(changes.len());
        for (index, change) in changes.iter().enumerate() {
            match self.cut(change, self.ceiling(&changes, index)) {
                Some(cut) => parts.extend(cut),
                None => parts.push(change.clone()),
            }
        }
        if parts != changes {
            self.slide(&mut parts, &rank);
        }
        parts
    }

    /// The text that has the lines of a pure insertion or deletion, and where it has them.
    pub fn side(self, change: &Change) -> (&'a [&'a [u8]], Range<usize>) {
        if change.old.is_empty() { (self.new, change.new.clone()) } else { (self.old, change.old.clone()) }
    }

    pub fn fit(self, change: &Change) -> Fit {
        let (text, span) = self.side(change);
        Fit::of(text, span)
    }

    pub fn starts_blank(self, change: &Change) -> bool {
        let (text, span) = self.side(change);
        blocks::is_blank(text[span.start])
    }

    /// Whether the lines around a change are in the same blocks before and after it.
    pub fn keeps_nesting(self, change: &Change) -> bool {
        match (blocks::outermost(&self.old[change.old.clone()]), blocks::outermost(&self.new[change.new.clone()])) {
            (Some(before), Some(after)) => before == after,
            (Some(_), None) => Fit::of(self.old, change.old.clone()).is_whole(),
            (None, Some(_)) => Fit::of(self.new, change.new.clone()).is_whole(),
            (None, None) => true,
        }
    }

    /// The old line at which a change has to end, so that a common line stays between it and the next.
    fn ceiling(self, changes: &[Change], index: usize) -> usize {
        changes.get(index + 1).map_or(self.old.len(), |next| next.old.start - 1)
    }

    fn slide<R: Ord>(self, changes: &mut [Change], rank: &impl Fn(&Change) -> R) {
        for index in 0..changes.len() {
            let floor = if index == 0 { 0 } else { changes[index - 1].old.end + 1 };
            let places = self.places(&changes[index], floor..self.ceiling(changes, index));
            if places.len() > 1
                && let Some(best) = places.into_iter().rev().min_by_key(rank)
            {
                changes[index] = best;
            }
        }
    }

    /// Every place, top to bottom, that a pure insertion or deletion can take within these old lines.
    fn places(self, change: &Change, room: Range<usize>) -> Vec<Change> {
        if !change.old.is_empty() && !change.new.is_empty() {
            return Vec::new();
        }
        let (text, span) = self.side(change);
        // Each place is ranked in time that grows with the hunk.
        let limit = (MAX_SLIDE * 1000 / span.len()).clamp(8, MAX_SLIDE);
        let up = (1..=limit.min(change.old.start.saturating_sub(room.start)))
            .take_while(|by| text[span.start - by] == text[span.end - by])
            .count();
        let down = (0..limit.min(room.end.saturating_sub(change.old.end)))
            .take_while(|by| text[span.start + by] == text[span.end + by])
            .count();
        let mut places = Vec::with_capacity(up + down + 1);
        for by in 0..=up + down {
            places.push(Change {
                old: change.old.start + by - up..change.old.end + by - up,
                new: change.new.start + by - up..change.new.end + by - up,
            });
        }
        places
    }

    /// Makes two changes of one that edits the end of a block and adds or removes whole blocks below it. The lines that
    /// follow such a change are the end of the first block, though the diff has paired them with the end of the last.
    fn cut(self, change: &Change, ceiling: usize) -> Option<Vec<Change>> {
        let room = ceiling.saturating_sub(change.old.end).min(MAX_SLIDE);
        if let Some(parts) = self.cut_added(change, room) {
            return Some(parts);
        }
        let parts = Self { old: self.new, new: self.old }.cut_added(&change.reversed(), room)?;
        Some(parts.iter().map(Change::reversed).collect())
    }

    /// Cuts as [`Self::cut`] does, where the whole blocks are among the new lines. `room` common lines follow the
    /// change.
    fn cut_added(self, change: &Change, room: usize) -> Option<Vec<Change>> {
        let added = &self.new[change.new.clone()];
        if added.len() < 2 || !blocks::starts_inside(added) {
            return None;
        }
        // The last new block may end as the first one did before the edit. Those lines are its own too, as far as the
        // first block has got others in their place.
        let outer = blocks::outermost(added)?;
        let stand_ins = added.iter().take_while(|line| blocks::depth(line).is_none_or(|depth| depth > outer)).count();
        for wider in 0..=stand_ins.min(room).min(MAX_WIDENING) {
            let change =
                Change { old: change.old.start..change.old.end + wider, new: change.new.start..change.new.end + wider };
            if let Some([edit, blocks]) = cut_side(self.new, &change, &self.old[change.old.clone()], room - wider) {
                let mut parts = diff::changes_within(self.old, self.new, &edit);
                parts.push(blocks);
                return Some(parts);
            }
        }
        None
    }
}

/// The edit and the whole new blocks that a change comes to, if it can be cut so within `room` of the lines after it.
fn cut_side(new: &[&[u8]], change: &Change, removed: &[&[u8]], room: usize) -> Option<[Change; 2]> {
    let span = change.new.clone();
    let outer = blocks::outermost(&new[span.clone()])?;
    if blocks::outermost(removed).is_some_and(|depth| depth <= outer) {
        return None;
    }
    let mut tries = 0;
    for start in span.start + usize::from(removed.is_empty())..span.end {
        let longest = room.min(span.end - start - 1);
        for common in (1..=longest).take_while(|common| new[start + common - 1] == new[span.end + common - 1]) {
            let blocks = start + common..span.end + common;
            if blocks::outermost(&new[blocks.clone()]) == Some(outer) && Fit::of(new, blocks.clone()).is_whole() {
                let place = change.old.end + common;
                let edit = Change { old: change.old.clone(), new: span.start..start };
                return Some([edit, Change { old: place..place, new: blocks }]);
            }
            tries += 1;
            if tries == MAX_CUTS {
                return None;
            }
        }
    }
    None
}
