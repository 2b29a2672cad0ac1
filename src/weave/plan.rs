//! Works out what new content would do to the lines: which go, which come, and which come back.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::diff::{self, Change};
use super::{Added, Author, Hunk, LineId, Origin, Patch, Removed, Snapshot, Weave, snapshot};
use crate::base::{Revision, SessionId};

/// How far an ambiguous hunk may slide.
const MAX_SLIDE: usize = 200;

/// How many removed lines at each end of a gap are candidates for coming back, beyond the hunk's size.
const REACH: usize = 256;

/// How hard to look for lines that come back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Search {
    /// Among those removed first and last at each place, so that a long history costs nothing.
    Near,
    /// Everywhere, taking any line with a word in it that was removed above this revision.
    Behind(Revision),
    /// Everywhere, taking even a lone brace: the content is known to hold old lines.
    AnyMatch,
}

impl Weave {
    /// The patch that would turn the file into `next`.
    pub fn plan(&self, next: &Snapshot, author: &Author) -> Patch {
        let (mut after, text) = next.normalized();
        if !after.exists {
            after.mode = self.shape().mode;
        }
        let search = author.behind.map_or(Search::Near, Search::Behind);
        let hunks = self.hunks(&snapshot::lines(&next.body, &text), author, search);
        let mut patch = Patch { hunks, before: self.shape().clone(), after, credit: self.own_credit(author) };
        self.assign_credit(&mut patch, author);
        patch
    }

    pub(super) fn hunks(&self, new: &[&[u8]], author: &Author, search: Search) -> Vec<Hunk> {
        let old: Vec<&[u8]> = self.live.iter().map(|&id| self.text(id)).collect();
        let mut changes = diff::changes(&old, new);
        for index in 0..changes.len() {
            let floor = index.checked_sub(1).map_or(0, |index| changes[index].old.end + 1);
            let ceiling = changes.get(index + 1).map_or(old.len(), |change| change.old.start - 1);
            let places = places(&changes[index], &old, new, floor, ceiling);
            if places.len() > 1 {
                let best =
                    places.into_iter().rev().min_by_key(|place| self.awkwardness(place, &old, new, author.session));
                changes[index] = best.unwrap_or_else(|| changes[index].clone());
            }
        }
        changes.into_iter().map(|change| self.hunk(change.old, &new[change.new], author, search)).collect()
    }

    /// The hunk that puts `added` in the place of these live lines.
    pub(super) fn hunk(&self, old: Range<usize>, added: &[&[u8]], author: &Author, search: Search) -> Hunk {
        let credit = self.own_credit(author);
        let removed: Vec<_> = self.live[old.clone()].iter().map(|&id| self.text(id)).collect();
        let origins = self.origins(old.start, &removed, added, search);
        Hunk {
            at: old.start,
            removed: removed.iter().map(|text| Removed { text: text.to_vec(), credit }).collect(),
            added: added
                .iter()
                .zip(origins)
                .map(|(text, origin)| Added { text: text.to_vec(), credit, origin })
                .collect(),
        }
    }

    /// Ranks the places that an ambiguous hunk could have; the least is taken.
    fn awkwardness(&self, place: &Change, old: &[&[u8]], new: &[&[u8]], me: SessionId) -> impl Ord + use<> {
        let mark = |index: usize| self.line(self.live[index]).uncommitted();
        let owner = |index: usize| mark(index).map(|mark| mark.credit.author);
        // Splitting someone's lines is worst, and a border between owners is better than none.
        let cut = |index: usize| match index {
            _ if index == 0 || index == old.len() || owner(index - 1) != owner(index) => 0,
            _ if owner(index).is_none_or(|owner| owner == me) => 1,
            _ => 2,
        };
        let mixed = place.old.clone().skip(1).filter(|&index| owner(index - 1) != owner(index)).count();
        let not_mine = place.old.clone().filter(|&index| owner(index) != Some(me)).count();
        // Of two equal lines the newer one goes: an overwrite that drops a copy has dropped the added one.
        let born = |index: usize| self.line(self.live[index]).marks.last().map_or(Revision::BASELINE, |mark| mark.rev);
        let oldest = place.old.clone().map(born).min();
        let revived = self.revivals(place.old.clone(), &new[place.new.clone()], Search::Near).len();
        let lines = if place.old.is_empty() { &new[place.new.clone()] } else { &old[place.old.clone()] };
        let blank_edge = [lines.first(), lines.last()].iter().flatten().any(|line| line.trim_ascii().is_empty());
        (Reverse(revived), mixed, not_mine, Reverse(oldest), cut(place.old.start) + cut(place.old.end), !blank_edge)
    }

    fn origins(&self, at: usize, old: &[&[u8]], new: &[&[u8]], search: Search) -> Vec<Origin> {
        let mut origins = vec![Origin::New; new.len()];
        let revivals = self.revivals(at..at + old.len(), new, search);
        let ends = revivals.iter().map(|revival| (revival.after_removed, revival.added));
        let mut next = (0, 0);
        // Replacements are paired between the lines that come back, which keeps the weave in order.
        for (removed, added) in ends.chain([(old.len(), new.len())]) {
            let pairs = diff::pair(&old[next.0..removed], &new[next.1..added]);
            for (a, b) in pairs {
                origins[next.1 + b] = Origin::Replaces(next.0 + a);
            }
            next = (removed, added + 1);
        }
        for revival in revivals {
            origins[revival.added] = Origin::Revives(revival.line);
        }
        origins
    }

    /// The removed lines that a hunk brings back. Sharing a line or two with a removed block is chance.
    fn revivals(&self, old: Range<usize>, added: &[&[u8]], search: Search) -> Vec<Revival> {
        if added.is_empty() {
            return Vec::new();
        }
        let reach = if search == Search::Near { REACH + 2 * added.len() } else { usize::MAX };
        let gaps = (old.start..=old.end).enumerate();
        let dead: Vec<_> = gaps
            .flat_map(|(offset, index)| self.gap_ends(index, reach).into_iter().map(move |id| (offset, id)))
            .collect();
        if dead.is_empty() {
            return Vec::new();
        }
        let wanted: FxHashSet<_> = added.iter().copied().collect();
        let mut candidates: Vec<_> = dead.iter().filter(|(_, id)| wanted.contains(self.text(*id))).collect();
        let removal = |id: LineId| self.line(id).marks.last().map(|mark| mark.rev);
        if let Search::Behind(seen) = search {
            // An equal line that went earlier must not stand in for the one whose removal was missed.
            let is_missed = |id: LineId| removal(id) > Some(seen);
            let missed: FxHashSet<_> =
                candidates.iter().filter(|(_, id)| is_missed(*id)).map(|(_, id)| self.text(*id)).collect();
            candidates.retain(|(_, id)| is_missed(*id) || !missed.contains(self.text(*id)));
        }
        let texts: Vec<_> = candidates.iter().map(|(_, id)| self.text(*id)).collect();
        let revival =
            |(a, b): (usize, usize)| Revival { after_removed: candidates[a].0, line: candidates[a].1, added: b };
        let mut found: Vec<_> = diff::matches(&texts, added).into_iter().map(revival).collect();
        if search == Search::AnyMatch || found.is_empty() {
            return found;
        }
        let tally = |ids: &mut dyn Iterator<Item = LineId>| {
            let mut counts = FxHashMap::<_, (usize, usize)>::default();
            for id in ids {
                let count = counts.entry(removal(id)).or_default();
                *count = (count.0 + 1, count.1 + usize::from(diff::is_significant(self.text(id))));
            }
            counts
        };
        let (removed, back) =
            (tally(&mut dead.iter().map(|(_, id)| *id)), tally(&mut found.iter().map(|revival| revival.line)));
        let significant = added.iter().filter(|line| diff::is_significant(line)).count();
        let nothing_fresh = found.len() == added.len();
        found.retain(|revival| {
            let rev = removal(revival.line);
            let (removed, back) = (removed[&rev], back[&rev]);
            let missed = matches!(search, Search::Behind(seen) if rev > Some(seen));
            (back.1 > 0 && (missed || 2 * back.1 >= removed.1.min(significant)))
                || (nothing_fresh && (significant > 0 || back.0 == removed.0))
        });
        found
    }
}

struct Revival {
    line: LineId,
    /// How many of the hunk's removed lines stand above it in the weave.
    after_removed: usize,
    added: usize,
}

/// Every place, top to bottom, at which a pure insertion or deletion gives the same file.
fn places(change: &Change, old: &[&[u8]], new: &[&[u8]], floor: usize, ceiling: usize) -> Vec<Change> {
    let (lines, span) = match (change.old.is_empty(), change.new.is_empty()) {
        (true, _) => (new, &change.new),
        (_, true) => (old, &change.old),
        _ => return Vec::new(),
    };
    // Each place is scored in time that grows with the hunk.
    let limit = (MAX_SLIDE * 1000 / span.len()).clamp(4, MAX_SLIDE);
    let up = (1..=limit.min(change.old.start.saturating_sub(floor)))
        .take_while(|by| lines[span.start - by] == lines[span.end - by])
        .count();
    let down = (0..limit.min(ceiling.saturating_sub(change.old.end)))
        .take_while(|by| lines[span.start + by] == lines[span.end + by])
        .count();
    let moved = |range: &Range<usize>, by: usize| range.start + by - up..range.end + by - up;
    (0..=up + down).map(|by| Change { old: moved(&change.old, by), new: moved(&change.new, by) }).collect()
}
