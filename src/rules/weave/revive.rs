//! Which of a hunk's added lines are removed ones that come back.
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

/// How many removed lines at each end of a gap are candidates for coming back, beyond the hunk's size.
const REACH: usize = 256;

/// Up to this many added lines are quicker to compare with each removed one than to look up.
const FEW: usize = 16;

/// At how many places among the added lines a removed hunk is looked for.
const MAX_TRIES: usize = 8;

/// How hard to look for lines that come back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Search {
    /// Among those removed first and last at each place, so that a long history costs nothing.
    Near,
    /// Everywhere, taking any line with a word in it that another removed above this revision.
    Behind(Revision),
}

impl Search {
    pub fn of(author: &Author) -> Self {
        author.behind.map_or(Self::Near, Self::Behind)
    }
}

pub(super) struct Revival {
    pub line: LineId,
    /// How many of the hunk's removed lines stand above it in the weave.
    pub after_removed: usize,
    pub added: usize,
}

/// Indexes of a removed line and of the added line that it is, in order.
type Returns = Vec<(usize, usize)>;

/// A hunk's added lines, and the removed lines that lie where they go.
struct Site<'a> {
    weave: &'a Weave,
    dead: Vec<LineId>,
    /// Those of the removed lines.
    texts: Vec<&'a [u8]>,
    added: &'a [&'a [u8]],
    only_inserts: bool,
    /// For each text among the removed lines, where the added lines have it.
    arrivals: FxHashMap<&'a [u8], SmallVec<[u32; 4]>>,
}

impl Weave {
    /// In order, the removed lines that come back when `added` takes the place of these live lines.
    pub(super) fn revivals(&self, old: Range<usize>, added: &[&[u8]], author: &Author, search: Search) -> Vec<Revival> {
        if added.is_empty() {
            return Vec::new();
        }
        let reach = if search == Search::Near { REACH + 2 * added.len() } else { usize::MAX };
        let gaps = (old.start..=old.end).enumerate();
        let (offsets, dead): (Vec<_>, Vec<_>) = gaps
            .flat_map(|(offset, index)| self.gap_ends(index, reach).into_iter().map(move |id| (offset, id)))
            .unzip();
        // Most edits are a few new lines, and must not pay for sorting out what was removed there before.
        let among = Among::new(added);
        let may_return = |&id: &LineId| added.len() > FEW || added.contains(&self.text_if_among(id, &among));
        if !dead.iter().any(may_return) {
            return Vec::new();
        }
        let texts: Vec<_> = dead.iter().map(|&id| self.text_if_among(id, &among)).collect();
        let mut arrivals: FxHashMap<_, SmallVec<_>> = texts.iter().map(|&text| (text, SmallVec::new())).collect();
        for (text, index) in added.iter().zip(0..) {
            arrivals.get_mut(text).into_iter().for_each(|places| places.push(index));
        }
        let site = Site { weave: self, dead, texts, added, only_inserts: old.is_empty(), arrivals };
        let returns = match search {
            Search::Behind(seen) => site.missed(seen, author).unwrap_or_else(|| site.knowingly(author)),
            Search::Near => site.knowingly(author),
        };
        returns.into_iter().map(|(a, b)| Revival { line: site.dead[a], after_removed: offsets[a], added: b }).collect()
    }

    /// Whether another session made this mark above the revision that the author has seen.
    pub(super) fn may_have_missed(&self, mark: &Mark, seen: Revision, author: &Author) -> bool {
        mark.rev > seen && self.step(mark.rev).is_some_and(|step| step.actor != author.session)
    }
}

impl Site<'_> {
    fn text(&self, index: usize) -> &[u8] {
        self.texts[index]
    }

    fn removal(&self, index: usize) -> Option<&Mark> {
        self.weave.line(self.dead[index]).marks().last()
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

    /// As many of these removed lines as the added ones hold in order.
    fn matching(&self, is_candidate: impl Fn(usize) -> bool) -> Returns {
        let candidates: Vec<_> =
            (0..self.dead.len()).filter(|&index| is_candidate(index) && !self.arrivals(index).is_empty()).collect();
        let texts: Vec<_> = candidates.iter().map(|&index| self.text(index)).collect();
        diff::matches(&texts, self.added).into_iter().map(|(a, b)| (candidates[a], b)).collect()
    }

    /// The lines whose removal the author may have missed, unless they are only a brace or two among new lines.
    fn missed(&self, seen: Revision, author: &Author) -> Option<Returns> {
        let is_missed = |index| self.removal(index).is_some_and(|mark| self.weave.may_have_missed(mark, seen, author));
        let mut found = self.matching(is_missed);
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
        (!found.is_empty()).then_some(found)
    }

    /// What an author brings back that has seen it go.
    fn knowingly(&self, author: &Author) -> Returns {
        let hunks = self.whole_hunks();
        if hunks.len() == self.added.len() || !self.added.iter().all(|text| self.arrivals.contains_key(text)) {
            return hunks;
        }
        // With nothing new among them, hunks may lie within one another. Part of one will do from git, and
        // from whoever takes back some of their own change to `HEAD`'s lines, which have no owner to get back.
        let found = self.matching(|_| true);
        let (whole, says_something) = (self.whole_among(&found), self.says_something());
        let takes_back = |index: usize| {
            self.weave.line(self.dead[index]).in_head
                && self.removal(index).is_some_and(|mark| mark.credit.author == author.session)
        };
        let returns =
            |&(a, _): &(usize, usize)| whole.contains(&a) || (says_something && (author.is_restoring || takes_back(a)));
        if found.len() == self.added.len() && found.iter().all(returns) { found } else { hunks }
    }

    /// The found lines whose hunks were found whole.
    fn whole_among(&self, found: &Returns) -> FxHashSet<usize> {
        let is_found = |index: &usize| found.binary_search_by_key(index, |&(a, _)| a).is_ok();
        self.removed_hunks().into_iter().filter(|hunk| hunk.iter().all(is_found)).flatten().collect()
    }

    /// The removed hunks that lie wholly here, from the top.
    fn removed_hunks(&self) -> Vec<Vec<usize>> {
        let (mut open, mut hunks) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for index in 0..self.dead.len() {
            let Some(mark) = self.removal(index) else { continue };
            if mark.ends.first {
                open.insert(mark.rev, Vec::new());
            }
            open.get_mut(&mark.rev).into_iter().for_each(|hunk| hunk.push(index));
            hunks.extend(mark.ends.last.then(|| open.remove(&mark.rev)).flatten());
        }
        hunks.sort_unstable_by_key(|hunk| hunk[0]);
        hunks
    }

    /// The removed hunks that stand in one piece among the added lines. The longest go first, then the latest.
    fn whole_hunks(&self) -> Returns {
        let mut hunks = self.removed_hunks();
        // Among new lines a brace is chance, and so is a body that was removed before the function around it.
        let mut around = (0, None);
        let outer = if self.only_inserts { blocks::outermost(self.added) } else { None };
        hunks.retain(|hunk| {
            let (last, rev) = (hunk[hunk.len() - 1], self.removed_in(hunk[0]));
            let is_inner = last < around.0 && rev < around.1;
            around = around.max((last, rev));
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
        within.iter().take(MAX_TRIES).map(|&place| place as usize - offset).find(|&start| {
            start + hunk.len() <= room.end && hunk.iter().zip(&self.added[start..]).all(|(&a, b)| self.text(a) == *b)
        })
    }
}
