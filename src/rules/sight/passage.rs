//! Takes in lines that were shown. A deletion is seen when the lines on both sides of it were shown together.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::{Shown, Sight};
use crate::rules::weave::{LineId, Patch, Weave};

/// Live lines that were shown one after the other.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Passage {
    pub lines: Range<usize>,
    /// It showed that nothing comes before it in the file, or nothing after.
    pub from_top: bool,
    pub to_end: bool,
}

impl Passage {
    /// Gives its lines, and the removed ones between them.
    fn covered<'a>(&'a self, weave: &'a Weave) -> impl Iterator<Item = LineId> + 'a {
        let Range { start, end } = self.lines;
        let gaps = start + usize::from(!self.from_top)..end + usize::from(self.to_end);
        weave.live()[start..end].iter().copied().chain(gaps.flat_map(|index| weave.gap(index)))
    }
}

impl Sight {
    /// Adds these passages of the file as it is now. Once nothing is left, the bookmark moves.
    pub fn take_in(&mut self, weave: &Weave, passages: &[Passage]) {
        let covered = passages.iter().flat_map(|passage| passage.covered(weave));
        let has_end = passages.iter().any(|passage| passage.lines.end == weave.live().len());
        self.add(weave, &covered.filter(|&id| self.has_missed(weave, id)).collect());
        if self.shown.gaps().next().is_none() && (has_end || self.missed_ending(weave).is_none()) {
            self.bookmark = Some(weave.rev());
            self.shown = Shown::default();
        }
    }

    /// Follows a landing of the session's own that has tidied others' lines. It knows the new forms of those that it
    /// knew.
    pub fn follow_tidying(&mut self, weave: &Weave, patch: &Patch) {
        let mut touched = weave.step(weave.rev()).map_or(&[][..], |step| &step.touched);
        let mut known_hunks = Vec::new();
        // These landings wrote the lines which it didn't know. A formatter may have moved one into any hunk.
        let mut unknown = FxHashSet::default();
        for hunk in &patch.hunks {
            let Some(lines) = touched.split_off(..hunk.added.len() + hunk.removed.len()) else { break };
            let mut knew_all = true;
            for &id in &lines[hunk.added.len()..] {
                if let [.., before, _] = weave.line(id).marks()
                    && !self.has_seen(weave, id, before)
                {
                    unknown.insert(before.credit.since);
                    knew_all = false;
                }
            }
            if knew_all {
                known_hunks.push((hunk, lines));
            }
        }
        let mut known = FxHashSet::default();
        for (hunk, lines) in known_hunks {
            let replaced: FxHashSet<_> = hunk.removed.iter().map(|line| line.credit.since).collect();
            let has_arrival = hunk
                .added
                .iter()
                .map(|line| line.credit.since)
                .any(|since| unknown.contains(&since) && !replaced.contains(&since));
            if !has_arrival {
                known.extend(lines.iter().copied().filter(|&id| self.has_missed(weave, id)));
            }
        }
        if !known.is_empty() {
            self.add(weave, &known);
        }
    }

    /// Counts these lines as seen, and lists afresh the marks that are still unseen.
    fn add(&mut self, weave: &Weave, lines: &FxHashSet<LineId>) {
        let later = weave.steps_after(self.shown.up_to().max(self.bookmark.unwrap_or_default())).map(|(rev, _)| rev);
        let mut hidden = Vec::new();
        for rev in self.shown.gaps().chain(later) {
            let Some(step) = weave.step(rev) else { continue };
            for &id in &step.touched {
                if !self.has_missed(weave, id) || lines.contains(&id) {
                    continue;
                }
                let marks = weave.line(id).marks();
                let mark = marks.get(marks.partition_point(|mark| mark.rev < rev));
                if mark.is_some_and(|mark| !self.has_seen(weave, id, mark)) {
                    hidden.push((rev, id));
                }
            }
        }
        self.shown = Shown::new(weave.rev(), hidden);
    }
}
