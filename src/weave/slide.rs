//! Chooses among the places at which an insertion or a deletion gives the same file.

use std::cmp::Reverse;
use std::ops::Range;

use super::diff::Change;
use super::revive::Search;
use super::{Author, Weave};
use crate::base::Revision;

/// How far an ambiguous hunk may slide.
pub(super) const MAX_SLIDE: usize = 200;

impl Weave {
    /// Moves each change to its best place, and none above live line `start`.
    pub(super) fn slide(&self, start: usize, changes: &mut [Change], new: &[&[u8]], author: &Author) {
        for index in 0..changes.len() {
            let floor = index.checked_sub(1).map_or(start, |index| changes[index].old.end + 1);
            let ceiling = changes.get(index + 1).map_or(self.live.len(), |change| change.old.start - 1);
            let places = self.places(&changes[index], new, floor..ceiling);
            if places.len() > 1
                && let Some(best) = places.into_iter().rev().min_by_key(|place| self.awkwardness(place, new, author))
            {
                changes[index] = best;
            }
        }
    }

    /// Every place, top to bottom, that a pure insertion or deletion can take within these live lines.
    fn places(&self, change: &Change, new: &[&[u8]], room: Range<usize>) -> Vec<Change> {
        if !change.old.is_empty() && !change.new.is_empty() {
            return Vec::new();
        }
        let span = if change.old.is_empty() { &change.new } else { &change.old };
        let line = |index| self.changed_line(change, new, index);
        // Each place is scored in time that grows with the hunk.
        let limit = (MAX_SLIDE * 1000 / span.len()).clamp(4, MAX_SLIDE);
        let up = (1..=limit.min(change.old.start.saturating_sub(room.start)))
            .take_while(|by| line(span.start - by) == line(span.end - by))
            .count();
        let down = (0..limit.min(room.end.saturating_sub(change.old.end)))
            .take_while(|by| line(span.start + by) == line(span.end + by))
            .count();
        let moved = |range: &Range<usize>, by: usize| range.start + by - up..range.end + by - up;
        (0..=up + down).map(|by| Change { old: moved(&change.old, by), new: moved(&change.new, by) }).collect()
    }

    /// A line of the new file for an insertion, and of the old one for a deletion.
    fn changed_line<'a>(&'a self, change: &Change, new: &[&'a [u8]], index: usize) -> &'a [u8] {
        if change.old.is_empty() { new[index] } else { self.text(self.live[index]) }
    }

    /// Ranks the places that an ambiguous hunk could have; the least is taken.
    fn awkwardness(&self, place: &Change, new: &[&[u8]], author: &Author) -> impl Ord + use<> {
        let me = author.session;
        let mark = |index: usize| self.line(self.live[index]).uncommitted();
        let owner = |index: usize| mark(index).map(|mark| mark.credit.author);
        // Splitting someone's lines is worst, and a border between owners is better than none.
        let cut = |index: usize| match index {
            _ if index == 0 || index == self.live.len() || owner(index - 1) != owner(index) => 0,
            _ if owner(index).is_none_or(|owner| owner == me) => 1,
            _ => 2,
        };
        let mixed = place.old.clone().skip(1).filter(|&index| owner(index - 1) != owner(index)).count();
        let not_mine = place.old.clone().filter(|&index| owner(index) != Some(me)).count();
        // Of two equal lines the newer one goes: an overwrite that drops a copy has dropped the added one.
        let born =
            |index: usize| self.line(self.live[index]).marks().last().map_or(Revision::BASELINE, |mark| mark.rev);
        let oldest = place.old.clone().map(born).min();
        let revived = self.revivals(place.old.clone(), &new[place.new.clone()], author, Search::Near).len();
        let span = if place.old.is_empty() { &place.new } else { &place.old };
        let is_blank = |index| self.changed_line(place, new, index).trim_ascii().is_empty();
        let blank_edge = is_blank(span.start) || is_blank(span.end - 1);
        (Reverse(revived), mixed, not_mine, Reverse(oldest), cut(place.old.start) + cut(place.old.end), !blank_edge)
    }
}
