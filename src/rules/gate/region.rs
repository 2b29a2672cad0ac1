//! The region check: where active agents are working, and whether a hunk goes there.

use std::ops::Range;
use std::time::Duration;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::rules::weave::{Among, Hunk, Line, LineId, Mark, Weave, diff};
use crate::rules::{Revision, SessionId, Time};

/// A deletion that matters is among the first or the last made at its place.
const GAP_REACH: usize = 32;

/// The terms on which an active agent keeps its lines in one file.
#[derive(Debug, Clone, Copy)]
pub struct Tenure {
    /// Its landings up to here are published, released, or from a session that has ended.
    pub freed: Revision,
    pub margin: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub owner: SessionId,
    /// Indexes of live lines. Empty at the place of a deletion.
    pub lines: Range<usize>,
    pub edited: Time,
    /// The last landing that wrote in it.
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

/// The regions of the agents for which `tenure` answers, in file order.
pub fn regions(
    weave: &Weave,
    now: Time,
    presence: Duration,
    tenure: impl Fn(SessionId) -> Option<Tenure>,
) -> Vec<Region> {
    let mut found: Vec<Region> = Vec::new();
    let mut add = |id: LineId, lines: Range<usize>| {
        let credit = owning_mark(weave.line(id))?.credit;
        let Tenure { freed, margin } = tenure(credit.author).filter(|tenure| credit.since > tenure.freed)?;
        let edited = weave.step(credit.since)?.time;
        let mut touching = found.iter_mut().rev().take_while(|region| region.lines.end == lines.start);
        match touching.find(|region| region.owner == credit.author) {
            Some(region) => {
                region.lines.end = lines.end;
                (region.edited, region.rev) = (region.edited.max(edited), region.rev.max(credit.since));
            }
            None => found.push(Region { owner: credit.author, lines, edited, rev: credit.since, margin, freed }),
        }
        Some(())
    };
    for index in weave.unsettled_places() {
        let mut gap = weave.gap(index);
        for _ in 0..GAP_REACH {
            let Some(first) = gap.next() else { break };
            add(first, index..index);
            gap.next_back().and_then(|last| add(last, index..index));
        }
        weave.live().get(index).and_then(|&id| add(id, index..index + 1));
    }
    found.retain(|region| now.since(region.edited) < presence);
    found
}

impl Region {
    /// Those of a patch's hunks that reach the region or its margin. Trying each hunk on each region would be quadratic.
    pub(super) fn hunks_near<'a>(&self, hunks: &'a [Hunk]) -> impl Iterator<Item = &'a Hunk> + use<'a> {
        let guarded = self.guarded();
        let above = hunks.partition_point(|hunk| hunk.at + hunk.removed.len() < guarded.start);
        hunks[above..].iter().take_while(move |hunk| hunk.at <= guarded.end)
    }

    fn guarded(&self) -> Range<usize> {
        self.lines.start.saturating_sub(self.margin)..self.lines.end.saturating_add(self.margin)
    }

    pub(super) fn is_entered_by(&self, weave: &Weave, hunk: &Hunk, writer: SessionId) -> bool {
        let guarded = self.guarded();
        let is_own = |index: usize| {
            owning_mark(weave.line(weave.live()[index])).is_some_and(|mark| mark.credit.author == writer)
        };
        let removed = hunk.at..hunk.at + hunk.removed.len();
        let alters = (removed.start.max(guarded.start)..removed.end.min(guarded.end)).any(|index| !is_own(index));
        let is_within = self.lines.start < hunk.at && hunk.at < self.lines.end;
        let inserts_inside = removed.is_empty() && is_within && !hunk.is_block_between_siblings();
        let touches = self.lines.start <= removed.end && removed.start <= self.lines.end;
        let undoes = |id| {
            owning_mark(weave.line(id))
                .is_some_and(|mark| mark.credit.author == self.owner && mark.credit.since > self.freed)
        };
        // Part of a removed hunk counts as new lines, but with nothing else beside it, it undoes the deletion too.
        let retypes = || {
            let places = removed.start.max(self.lines.start)..=removed.end.min(self.lines.end);
            let gaps = places.flat_map(|place| weave.gap_ends(place, GAP_REACH + hunk.added.len()));
            let added: Vec<_> = hunk.added.iter().map(|added| &added.text[..]).collect();
            let among = Among::new(&added);
            let deleted: FxHashSet<_> =
                gaps.filter(|&id| undoes(id)).map(|id| weave.text_if_among(id, &among)).collect();
            hunk.added.iter().all(|added| deleted.contains(&added.text[..]))
                && hunk.added.iter().any(|added| diff::is_significant(&added.text))
        };
        alters || inserts_inside || (touches && (hunk.revived().any(undoes) || retypes()))
    }

    /// "line 30", "lines 30-34" or "the deletion after line 29".
    pub fn place(&self) -> String {
        match (self.lines.start, self.lines.len()) {
            (0, 0) => "the deletion at the top".to_owned(),
            (start, 0) => format!("the deletion after line {start}"),
            (start, 1) => format!("line {}", start + 1),
            (start, length) => format!("lines {}-{}", start + 1, start + length),
        }
    }
}
