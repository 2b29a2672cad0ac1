//! Finds which of a hunk's added lines are removed ones that come back.
//!
//! They come back when all that one hunk removed returns unchanged: new code that shares lines with
//! removed code is new. A writer that may have missed the removal gets no such benefit of the doubt.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::long_lines::Among;
use super::{Author, LineId, Mark, Weave, blocks, diff};
use crate::rules::Revision;

/// This many removed lines at each end of a gap are candidates for coming back, beyond the hunk's size.
const REACH: usize = 256;

/// Up to this many added lines are quicker to compare with each removed one than to look up.
const FEW: usize = 16;

/// A removed hunk is looked for at no more than this many places among the added lines.
const MAX_TRIES: usize = 8;

/// How hard to look for lines that come back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RevivalScope {
    /// Look among those removed first and last at each place, so that a long history costs nothing.
    Near,
    /// Look everywhere, and take any line with a word in it that another removed above this revision.
    Behind(Revision),
}

impl RevivalScope {
    pub fn of(author: &Author) -> Self {
        author.behind.map_or(Self::Near, Self::Behind)
    }
}

pub(super) struct Revival {
    pub line: LineId,
    /// This many of the hunk's removed lines stand above it in the weave.
    pub after_removed: usize,
    /// It has this index among the hunk's added lines.
    pub added: usize,
}

/// Each pair is the index of a removed line and that of the added line which it is. The pairs are in order.
type Returns = Vec<(usize, usize)>;

/// A hunk's added lines, and the removed lines that lie where they go.
struct Candidates<'a> {
    weave: &'a Weave,
    removed: Vec<LineId>,
    /// These are the texts of the removed lines.
    texts: Vec<&'a [u8]>,
    added: &'a [&'a [u8]],
    only_inserts: bool,
    /// The added lines have each of those texts at these indexes.
    arrivals: FxHashMap<&'a [u8], SmallVec<[u32; 4]>>,
}

impl Weave {
    /// Lists, in order, the removed lines that come back when `added` takes the place of these live lines.
    pub(super) fn revivals(
        &self,
        old: Range<usize>,
        added: &[&[u8]],
        author: &Author,
        scope: RevivalScope,
    ) -> Vec<Revival> {
        if added.is_empty() {
            return Vec::new();
        }
        let reach = if scope == RevivalScope::Near { REACH + 2 * added.len() } else { usize::MAX };
        let mut removed = Vec::new();
        let mut offsets = Vec::new();
        for (offset, index) in (old.start..=old.end).enumerate() {
            removed.extend(self.gap_ends(index, reach));
            offsets.resize(removed.len(), offset);
        }
        if removed.is_empty() {
            return Vec::new();
        }
        // Most edits are a few new lines, and must not pay for sorting out what was removed there before.
        let among = Among::new(added);
        if added.len() <= FEW && !removed.iter().any(|&id| added.contains(&self.text_if_among(id, &among))) {
            return Vec::new();
        }
        let texts: Vec<_> = removed.iter().map(|&id| self.text_if_among(id, &among)).collect();
        let mut arrivals: FxHashMap<_, SmallVec<_>> = texts.iter().map(|&text| (text, SmallVec::new())).collect();
        for (text, index) in added.iter().zip(0..) {
            if let Some(places) = arrivals.get_mut(text) {
                places.push(index);
            }
        }
        let candidates = Candidates { weave: self, removed, texts, added, only_inserts: old.is_empty(), arrivals };
        let returns = match scope {
            RevivalScope::Behind(seen) => {
                candidates.missed(seen, author).unwrap_or_else(|| candidates.knowingly(author))
            }
            RevivalScope::Near => candidates.knowingly(author),
        };
        returns
            .into_iter()
            .map(|(a, b)| Revival { line: candidates.removed[a], after_removed: offsets[a], added: b })
            .collect()
    }

    /// Whether another session made this mark above the revision that the author has seen.
    pub(super) fn may_have_missed(&self, mark: &Mark, seen: Revision, author: &Author) -> bool {
        mark.rev > seen && self.step(mark.rev).is_some_and(|step| step.actor != author.session)
    }
}

impl Candidates<'_> {
    fn text(&self, index: usize) -> &[u8] {
        self.texts[index]
    }

    fn removal(&self, index: usize) -> Option<&Mark> {
        self.weave.line(self.removed[index]).marks().last()
    }

    fn removed_in(&self, index: usize) -> Option<Revision> {
        self.removal(index).map(|mark| mark.rev)
    }

    fn arrivals(&self, index: usize) -> &[u32] {
        self.arrivals.get(self.text(index)).map_or(&[], |places| places)
    }

    fn says_something(&self) -> bool {
        self.added.iter().any(|line| diff::is_significant(line))
    }

    /// Finds as many of these removed lines as the added ones hold in order.
    fn matching(&self, is_candidate: impl Fn(usize) -> bool) -> Returns {
        let candidates: Vec<_> =
            (0..self.removed.len()).filter(|&index| is_candidate(index) && !self.arrivals(index).is_empty()).collect();
        let texts: Vec<_> = candidates.iter().map(|&index| self.text(index)).collect();
        diff::matches(&texts, self.added).into_iter().map(|(a, b)| (candidates[a], b)).collect()
    }

    /// The lines whose removal the author may have missed, unless they are only a brace or two among new lines.
    fn missed(&self, seen: Revision, author: &Author) -> Option<Returns> {
        let mut found = self
            .matching(|index| self.removal(index).is_some_and(|mark| self.weave.may_have_missed(mark, seen, author)));
        let nothing_fresh = found.len() == self.added.len();
        if nothing_fresh && self.says_something() {
            return Some(found);
        }
        let worded = found.iter().map(|&(a, _)| a).filter(|&index| diff::is_significant(self.text(index)));
        let mut landings: FxHashSet<_> = worded.map(|index| self.removed_in(index)).collect();
        if nothing_fresh {
            landings.extend(self.whole_among(&found).into_iter().map(|index| self.removed_in(index)));
        }
        found.retain(|&(a, _)| landings.contains(&self.removed_in(a)));
        if found.is_empty() { None } else { Some(found) }
    }

    /// Finds the lines that an author brings back after it has seen them go.
    fn knowingly(&self, author: &Author) -> Returns {
        let hunks = self.whole_hunks();
        if hunks.len() == self.added.len() || !self.added.iter().all(|text| self.arrivals.contains_key(text)) {
            return hunks;
        }
        // With nothing new among them, hunks may lie within one another. Part of one will do from git, and
        // from whoever takes back some of their own change to `HEAD`'s lines, which have no owner to get back.
        let found = self.matching(|_| true);
        let whole = self.whole_among(&found);
        let says_something = self.says_something();
        let all_return = found.len() == self.added.len()
            && found.iter().all(|&(index, _)| {
                whole.contains(&index)
                    || (says_something && (author.is_restoring || self.is_own_deletion(index, author)))
            });
        if all_return { found } else { hunks }
    }

    /// Whether this removed line is one of `HEAD`'s that the author removed itself.
    fn is_own_deletion(&self, index: usize, author: &Author) -> bool {
        self.weave.line(self.removed[index]).in_head
            && self.removal(index).is_some_and(|mark| mark.credit.author == author.session)
    }

    /// Picks the found lines whose hunks were found whole.
    fn whole_among(&self, found: &Returns) -> FxHashSet<usize> {
        let mut whole = FxHashSet::default();
        for hunk in self.removed_hunks() {
            if hunk.iter().all(|index| found.binary_search_by_key(index, |&(removed, _)| removed).is_ok()) {
                whole.extend(hunk);
            }
        }
        whole
    }

    /// The removed hunks that lie wholly here, from the top.
    fn removed_hunks(&self) -> Vec<Vec<usize>> {
        let mut open = FxHashMap::<_, Vec<_>>::default();
        let mut hunks = Vec::new();
        for index in 0..self.removed.len() {
            let Some(mark) = self.removal(index) else { continue };
            if mark.ends.first {
                open.insert(mark.rev, Vec::new());
            }
            if let Some(hunk) = open.get_mut(&mark.rev) {
                hunk.push(index);
            }
            if mark.ends.last
                && let Some(hunk) = open.remove(&mark.rev)
            {
                hunks.push(hunk);
            }
        }
        hunks.sort_unstable_by_key(|hunk| hunk[0]);
        hunks
    }

    /// The removed hunks that stand in one piece among the added lines. The longest go first, then the latest.
    fn whole_hunks(&self) -> Returns {
        let mut hunks = self.removed_hunks();
        // Among new lines a brace is chance, and so is a body that was removed before the function around it.
        let mut lowest_end = 0;
        let mut lowest_rev = None;
        let outer = if self.only_inserts { blocks::outermost(self.added) } else { None };
        hunks.retain(|hunk| {
            let last = hunk[hunk.len() - 1];
            let rev = self.removed_in(hunk[0]);
            let is_inner = last < lowest_end && rev < lowest_rev;
            // No two hunks share a line, so only the first can end at 0.
            if last >= lowest_end {
                lowest_end = last;
                lowest_rev = rev;
            }
            // Statements that left one block haven't come back by standing in a new one.
            let is_nested = outer.is_some_and(|outer| {
                hunk.iter().all(|&index| blocks::depth(self.text(index)).is_none_or(|depth| depth > outer))
            });
            hunk.len() == self.added.len()
                || (!is_inner && !is_nested && hunk.iter().any(|&index| diff::is_significant(self.text(index))))
        });
        hunks.sort_by_key(|hunk| Reverse((hunk.len(), self.removed_in(hunk[0]))));
        let mut back = BTreeMap::<usize, usize>::new();
        for hunk in hunks {
            let floor = back.range(..hunk[0]).next_back().map_or(0, |(_, &b)| b + 1);
            let ceiling = match back.range(hunk[0]..).next() {
                Some((&a, _)) if a < hunk[hunk.len() - 1] => continue,
                below => below.map_or(self.added.len(), |(_, &b)| b),
            };
            if let Some(start) = self.find(&hunk, floor..ceiling) {
                back.extend(hunk.into_iter().zip(start..));
            }
        }
        back.into_iter().collect()
    }

    /// Where these removed lines start, within that room among the added ones.
    fn find(&self, hunk: &[usize], room: Range<usize>) -> Option<usize> {
        let lines = hunk.iter().map(|&index| self.arrivals(index));
        let (offset, rarest) = lines.enumerate().min_by_key(|(_, places)| places.len())?;
        let within = &rarest[rarest.partition_point(|&place| (place as usize) < room.start + offset)..];
        for &place in within.iter().take(MAX_TRIES) {
            let start = place as usize - offset;
            if start + hunk.len() <= room.end
                && hunk.iter().zip(&self.added[start..]).all(|(&index, added)| self.text(index) == *added)
            {
                return Some(start);
            }
        }
        None
    }
}
