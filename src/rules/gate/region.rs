//! The region check: where active agents are working, and whether a hunk goes there.

use std::ops::Range;
use std::time::Duration;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::rules::weave::{Among, Hunk, Line, LineId, Mark, Weave, diff};
use crate::rules::{Revision, SessionId, Time, code};

/// A deletion that matters is among the first or the last made at its place.
const GAP_REACH: usize = 32;

/// The terms on which an active agent keeps its lines in one file.
#[derive(Debug, Clone, Copy)]
pub struct Tenure {
    /// Its landings up to here are published, released, or from a session that has ended.
    pub freed: Revision,
    /// This many lines on either side of its regions are guarded too.
    pub margin: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub owner: SessionId,
    /// These are indexes of live lines. The range is empty at the place of a deletion.
    pub lines: Range<usize>,
    pub edited: Time,
    /// This is the last landing that wrote in it.
    pub rev: Revision,
    pub margin: usize,
    freed: Revision,
}

/// The mark by which a line, or the place of a removed one, belongs to somebody.
fn owning_mark(line: &Line) -> Option<&Mark> {
    let mark = match line.pending() {
        [.., written, removed] if !line.is_live() && written.credit.author != removed.credit.author => Some(removed),
        _ => line.uncommitted(),
    };
    mark.filter(|mark| mark.credit.reformat.is_none())
}

/// The mark by which an agent wrote a line in which another has since renamed a word. That leaves the line in its
/// writer's region.
fn before_rename(weave: &Weave, id: LineId) -> Option<&Mark> {
    let (pair, written) = weave.replacement(id)?;
    let renamer = owning_mark(weave.line(id))?.credit.author;
    let is_anothers = renamer.is_agent() && written.credit.author != renamer && written.credit.reformat.is_none();
    let is_uncommitted = weave.line(pair[0]).pending().len() > 1;
    if is_anothers && is_uncommitted && code::is_code(&weave.shape().path) && weave.is_swap(pair) {
        Some(written)
    } else {
        None
    }
}

/// The regions of the agents for which `tenure` answers, in file order.
pub fn regions(
    weave: &Weave,
    now: Time,
    presence: Duration,
    tenure: impl Fn(SessionId) -> Option<Tenure>,
) -> Vec<Region> {
    let mut found = Vec::new();
    for index in weave.unsettled_places() {
        let mut gap = weave.gap(index);
        for _ in 0..GAP_REACH {
            let Some(first) = gap.next() else { break };
            add_region(&mut found, Region::of_line(weave, first, index..index, &tenure));
            if let Some(last) = gap.next_back() {
                add_region(&mut found, Region::of_line(weave, last, index..index, &tenure));
            }
        }
        if let Some(&id) = weave.live().get(index) {
            add_region(&mut found, Region::of_line(weave, id, index..index + 1, &tenure));
        }
    }
    found.retain(|region| now.since(region.edited) < presence);
    found
}

/// Adds the region of one line, if it has one, to those above it. It joins a region of the same owner's that it
/// touches.
fn add_region(found: &mut Vec<Region>, next: Option<Region>) {
    let Some(next) = next else { return };
    let mut touching = found.iter_mut().rev().take_while(|region| region.lines.end == next.lines.start);
    match touching.find(|region| region.owner == next.owner) {
        Some(region) => {
            region.lines.end = next.lines.end;
            region.edited = region.edited.max(next.edited);
            region.rev = region.rev.max(next.rev);
        }
        None => found.push(next),
    }
}

impl Region {
    /// Makes a region of one line, which is at `lines`, if an agent still holds that line.
    fn of_line(
        weave: &Weave,
        id: LineId,
        lines: Range<usize>,
        tenure: &impl Fn(SessionId) -> Option<Tenure>,
    ) -> Option<Self> {
        let mut credit = owning_mark(weave.line(id))?.credit;
        if let Some(written) = before_rename(weave, id) {
            credit = written.credit;
        }
        let Tenure { freed, margin } = tenure(credit.author)?;
        if credit.since <= freed {
            return None;
        }
        let edited = weave.step(credit.since)?.time;
        Some(Self { owner: credit.author, lines, edited, rev: credit.since, margin, freed })
    }

    /// Those of a patch's hunks that reach the region or its margin. Trying each hunk on each region would be
    /// quadratic.
    pub(super) fn hunks_near<'a>(&self, hunks: &'a [Hunk]) -> impl Iterator<Item = &'a Hunk> + use<'a> {
        let guarded = self.guarded();
        let above = hunks.partition_point(|hunk| hunk.at + hunk.removed.len() < guarded.start);
        hunks[above..].iter().take_while(move |hunk| hunk.at <= guarded.end)
    }

    fn guarded(&self) -> Range<usize> {
        self.lines.start.saturating_sub(self.margin)..self.lines.end.saturating_add(self.margin)
    }

    /// Whether the hunk alters a guarded line that isn't the writer's own, inserts lines within the region, or undoes
    /// one of its deletions.
    pub(super) fn is_entered_by(&self, weave: &Weave, hunk: &Hunk, writer: SessionId) -> bool {
        let guarded = self.guarded();
        let removed = hunk.at..hunk.at + hunk.removed.len();
        for index in removed.start.max(guarded.start)..removed.end.min(guarded.end) {
            let id = weave.live()[index];
            let owner = before_rename(weave, id).or(owning_mark(weave.line(id))).map(|mark| mark.credit.author);
            if owner != Some(writer) {
                return true;
            }
        }
        let is_within = self.lines.start < hunk.at && hunk.at < self.lines.end;
        if removed.is_empty() && is_within && !hunk.is_block_between_siblings() {
            return true;
        }
        let touches = self.lines.start <= removed.end && removed.start <= self.lines.end;
        touches && (hunk.revived().any(|id| self.holds(weave, id)) || self.is_retyped_by(weave, hunk))
    }

    /// Whether this line, or its deletion, is work that the region's owner still holds.
    fn holds(&self, weave: &Weave, id: LineId) -> bool {
        owning_mark(weave.line(id))
            .is_some_and(|mark| mark.credit.author == self.owner && mark.credit.since > self.freed)
    }

    /// Part of a removed hunk counts as new lines, but with nothing else beside it, it undoes the deletion too.
    fn is_retyped_by(&self, weave: &Weave, hunk: &Hunk) -> bool {
        let places = hunk.at.max(self.lines.start)..=(hunk.at + hunk.removed.len()).min(self.lines.end);
        let gaps = places.flat_map(|place| weave.gap_ends(place, GAP_REACH + hunk.added.len()));
        let added: Vec<_> = hunk.added_texts().collect();
        let among = Among::new(&added);
        let deleted: FxHashSet<_> =
            gaps.filter(|&id| self.holds(weave, id)).map(|id| weave.text_if_among(id, &among)).collect();
        added.iter().all(|text| deleted.contains(text)) && added.iter().any(|text| diff::is_significant(text))
    }

    /// Says where it is, such as "line 30", "lines 30-34" or "the deletion after line 29".
    pub fn place(&self) -> String {
        match (self.lines.start, self.lines.len()) {
            (0, 0) => "the deletion at the top".to_owned(),
            (start, 0) => format!("the deletion after line {start}"),
            (start, 1) => format!("line {}", start + 1),
            (start, length) => format!("lines {}-{}", start + 1, start + length),
        }
    }
}
