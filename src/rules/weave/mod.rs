//! A *weave* is one file's history: every line that has been in it, in order, with who added and removed it.
//!
//! # Terms
//!
//! - A *landing* is one change to the file, and makes its next *revision*. Revision 0 is the *baseline*.
//! - A line is *live* if the file has it now. The removed lines between two live ones are a *gap*.
//! - A [`Mark`] is one landing's effect on one line. A line's marks add and remove it by turns.
//! - A mark's [`Credit`] names its author, and the session whose branch it *ships* with.
//! - A mark is *pending* until `HEAD` has caught up with it.
//! - A line that comes back is *revived*. It is the same line again, and not a new one with the same text.
//! - A file's [`Shape`] is all that it is apart from its lines: whether it exists, its path, its mode and its ending.
//! - A [`Patch`] is a landing as the journal stores it, and an [`Alignment`] is a move of `HEAD`.
//! - A *stub* stands for a long line whose text the journal has, and a line's *weight* is a quick hash of it.
//!
//! # Where things are
//!
//! - `plan` turns new content into a patch, with `source`, `slide`, `revive`, `follow`, `host` and `credit`. `tidy` and
//!   `formatting` find the parts that leave lines with their owners. `patch` applies it.
//! - `align` follows `HEAD`, with `identify` and `arrival`. `incoming` plans a sync.
//! - `split` gives `HEAD` with some of the pending marks, which is how a line gets onto a branch. `undo` takes marks
//!   back.
//! - `diff`, `borders`, `blocks` and `merge` work on plain texts, and know nothing of owners.
//!
//! # Assumptions
//!
//! - Applying the journal's patches and alignments in order rebuilds the weave exactly. That runs no diff, so planning
//!   may change between releases, but what a stored patch or alignment does may not.
//! - Every search is bounded by work and never by time, so an answer depends on the input alone.
//! - A binary or very large file is one line, which is a token for its content and has no newline.
//! - Nothing here does I/O. The text of a long line comes through a [`Loader`] that the weave's owner gives it.

mod align;
mod append;
mod arrival;
mod blocks;
mod borders;
mod bytes;
mod censor;
mod claim;
mod commas;
mod credit;
pub mod diff;
mod distance;
mod edits;
mod follow;
mod formatting;
mod forms;
mod headings;
mod host;
mod identify;
mod incoming;
mod landings;
mod line;
#[cfg(test)]
mod lives;
mod long_lines;
mod merge;
mod packed;
mod patch;
mod plan;
mod reading;
mod rebase;
mod revive;
mod rewrite;
mod slide;
mod snapshot;
mod source;
mod split;
mod steps;
#[cfg(test)]
pub(crate) mod tests;
mod tidy;
mod uncommitted;
mod undo;
mod unsettled;
mod version;

use std::collections::VecDeque;
use std::ops::Range;

use crate::rules::Revision;
use line::{EDGE, History};
use long_lines::LongLines;
use steps::Steps;
use unsettled::Unsettled;

pub use align::{Alignment, CommittedWork};
pub use arrival::Published;
pub use censor::{Censor, FORGOTTEN};
pub use claim::Claim;
pub use credit::Author;
pub use edits::{Edit, Handover};
pub use incoming::{Carried, Merger};
pub use line::{Credit, Epoch, Line, LineId, Mark};
pub use long_lines::{Among, Loader, is_stub};
pub use merge::{Clash, Side, merge, merge_for};
pub use patch::{Added, Hunk, Origin, Patch, Removed};
pub use reading::Span;
pub use rebase::Basis;
pub use snapshot::{Body, Mode, Normalized, Shape, Snapshot};
pub use split::{Need, Share, Split};
pub use steps::Step;
pub use tidy::{Tidying, reads_the_same};
pub use undo::{Reach, TakenBack};

/// A change of shape: its mark, the shape before it, and the shape after.
pub type Reshaping<'a> = (&'a Mark, &'a Shape, &'a Shape);

#[derive(Debug, Clone)]
pub struct Weave {
    /// The texts of the lines stand here one after the other, with a stub for each long one.
    texts: Vec<u8>,
    long_lines: LongLines,
    lines: Vec<Line>,
    live: Vec<LineId>,
    steps: Steps,
    baseline: Shape,
    /// The landings that changed the shape, each with the shape that it left.
    shapes: Vec<(Mark, Shape)>,
    head: Shape,
    /// `HEAD` has caught up with each part of the shape up to its revision here.
    shape_committed: [Revision; 4],
    shape_committed_at: Epoch,
    /// The length of the live lines together.
    live_bytes: usize,
    unsettled: Unsettled,
    /// These lines entered or left `HEAD` in each of its last few moves. A checkpoint doesn't keep them,
    /// since they only help to recognise a commit that is taken back.
    head_moves: VecDeque<Vec<LineId>>,
}

/// The comparison leaves out what only makes questions quicker.
impl PartialEq for Weave {
    fn eq(&self, other: &Self) -> bool {
        self.texts == other.texts
            && self.lines == other.lines
            && self.live == other.live
            && self.steps == other.steps
            && self.baseline == other.baseline
            && self.shapes == other.shapes
            && self.head == other.head
            && self.shape_committed == other.shape_committed
            && self.shape_committed_at == other.shape_committed_at
    }
}

/// Gives a capacity with room to spare. With none, the first edit would copy everything.
fn roomy(length: usize) -> usize {
    length + length / 16 + 1
}

impl Weave {
    /// Starts from what `HEAD` has.
    pub fn new(baseline: &Snapshot) -> Self {
        let (shape, text) = baseline.normalized();
        let lines = snapshot::lines(&baseline.body, &text);
        let mut weave = Self {
            texts: Vec::with_capacity(roomy(text.len())),
            long_lines: LongLines::default(),
            lines: Vec::with_capacity(roomy(lines.len())),
            live: Vec::with_capacity(roomy(lines.len())),
            steps: Steps::default(),
            baseline: shape.clone(),
            shapes: Vec::new(),
            head: shape,
            shape_committed: Default::default(),
            shape_committed_at: Epoch::default(),
            live_bytes: text.len(),
            unsettled: Unsettled::default(),
            head_moves: VecDeque::new(),
        };
        let mut last = weave.insert_after(EDGE, b"");
        for text in lines {
            last = weave.insert_after(last, text);
            let line = weave.line_mut(last);
            line.in_baseline = true;
            line.in_head = true;
            weave.live.push(last);
        }
        weave
    }

    pub fn line(&self, id: LineId) -> &Line {
        &self.lines[id.index()]
    }

    /// Looks up an id that may come from a damaged journal.
    fn find(&self, id: LineId) -> Option<&Line> {
        self.lines.get(id.index())
    }

    fn line_mut(&mut self, id: LineId) -> &mut Line {
        &mut self.lines[id.index()]
    }

    fn edit(&mut self, id: LineId, change: impl FnOnce(&mut History)) {
        let (earlier, later) = self.lines.split_at_mut(id.index());
        later[0].edit(earlier.last(), change);
    }

    pub fn text(&self, id: LineId) -> &[u8] {
        let stored = self.text_or_stub(id);
        if is_stub(stored) { self.long_text(id, stored) } else { stored }
    }

    fn texts_of(&self, ids: &[LineId]) -> Vec<&[u8]> {
        ids.iter().map(|&id| self.text(id)).collect()
    }

    fn text_range(&self, id: LineId) -> Range<usize> {
        let start = if id == EDGE { 0 } else { self.lines[id.index() - 1].end };
        start..self.line(id).end
    }

    /// The lines that are in the file now.
    pub fn live(&self) -> &[LineId] {
        &self.live
    }

    /// Gives the live lines that a hunk removes.
    pub fn removed_by(&self, hunk: &Hunk) -> &[LineId] {
        &self.live[hunk.at..][..hunk.removed.len()]
    }

    /// Gives the file's size, which is 0 if there is no file. A file that counts as one line has none, since its
    /// content isn't here.
    pub fn byte_len(&self) -> Option<usize> {
        let is_text = self.live.last().is_none_or(|&id| self.text(id).ends_with(b"\n"));
        if !is_text {
            return None;
        }
        Some(self.live_bytes.saturating_sub(self.shape().unterminated.into()))
    }

    /// Every line that has been in the file or in `HEAD`, in order.
    pub fn all(&self) -> impl Iterator<Item = LineId> + '_ {
        self.between(EDGE, EDGE)
    }

    /// How many live lines stand above this one.
    pub fn place_of(&self, id: LineId) -> usize {
        self.all().take_while(|&other| other != id).filter(|&other| self.line(other).is_live()).count()
    }

    /// The line, the one that it was written in place of, and so on back.
    pub fn lineage(&self, id: LineId) -> impl Iterator<Item = LineId> + '_ {
        std::iter::successors(Some(id), |&id| self.line(id).replaces())
    }

    /// The removed lines just above live line `index`, or below the last one.
    pub fn gap(&self, index: usize) -> impl DoubleEndedIterator<Item = LineId> + '_ {
        self.between(self.above(index), self.live.get(index).copied().unwrap_or(EDGE))
    }

    /// Gives a [gap](Self::gap), without its middle if it is longer than twice `reach`.
    pub fn gap_ends(&self, index: usize, reach: usize) -> Vec<LineId> {
        let mut gap = self.gap(index);
        let mut ends: Vec<_> = gap.by_ref().take(reach).collect();
        let front = ends.len();
        ends.extend(gap.rev().take(reach));
        ends[front..].reverse();
        ends
    }

    /// Gives the live line above live line `index`, or the edge at the top of the file.
    fn above(&self, index: usize) -> LineId {
        index.checked_sub(1).map_or(EDGE, |index| self.live[index])
    }

    fn between(&self, after: LineId, before: LineId) -> Between<'_> {
        Between { weave: self, after, before }
    }

    pub fn shape(&self) -> &Shape {
        self.shapes.last().map_or(&self.baseline, |(_, shape)| shape)
    }

    pub fn shape_at(&self, rev: Revision) -> &Shape {
        let known = self.shapes.partition_point(|(mark, _)| mark.rev <= rev);
        self.shapes[..known].last().map_or(&self.baseline, |(_, shape)| shape)
    }

    /// Where and how `HEAD` has this file.
    pub fn head_shape(&self) -> &Shape {
        &self.head
    }

    /// Each change of shape, with the shape before it and the shape after.
    pub fn reshapings(&self) -> impl DoubleEndedIterator<Item = Reshaping<'_>> {
        self.shapes.iter().enumerate().map(|(index, (mark, after))| {
            let before = if index == 0 { &self.baseline } else { &self.shapes[index - 1].1 };
            (mark, before, after)
        })
    }

    pub fn current(&self) -> Snapshot {
        Snapshot::from_lines(self.shape(), self.live.iter().map(|&id| self.text(id)))
    }

    pub fn at(&self, rev: Revision) -> Snapshot {
        let lines = self.all().filter(|&id| self.line(id).was_live_at(rev));
        Snapshot::from_lines(self.shape_at(rev), lines.map(|id| self.text(id)))
    }

    /// Roughly how much memory this takes.
    pub fn footprint(&self) -> usize {
        let lines = self.lines.len() * (size_of::<Line>() + 2 * size_of::<LineId>());
        self.texts.len()
            + self.long_lines.bytes_held()
            + lines
            + self.steps.all.len() * (size_of::<Step>() + size_of::<History>())
    }

    /// Links in a line that isn't live yet. The very first call makes the edge itself.
    fn insert_after(&mut self, previous: LineId, text: &[u8]) -> LineId {
        let id = LineId(self.lines.len() as u32);
        let next = self.lines.get(previous.index()).map_or(EDGE, |line| line.next);
        let stub = self.long_lines.add(id, text);
        self.texts.extend_from_slice(stub.as_deref().unwrap_or(text));
        self.lines.push(Line {
            end: self.texts.len(),
            previous,
            next,
            in_baseline: false,
            in_head: false,
            replaces: EDGE,
            history: None,
        });
        self.line_mut(previous).next = id;
        self.line_mut(next).previous = id;
        id
    }
}

/// Walks the lines between two others, and gives neither of those.
struct Between<'a> {
    weave: &'a Weave,
    after: LineId,
    before: LineId,
}

impl Iterator for Between<'_> {
    type Item = LineId;

    fn next(&mut self) -> Option<LineId> {
        let next = self.weave.line(self.after).next;
        if next == self.before {
            return None;
        }
        self.after = next;
        Some(next)
    }
}

impl DoubleEndedIterator for Between<'_> {
    fn next_back(&mut self) -> Option<LineId> {
        let previous = self.weave.line(self.before).previous;
        if previous == self.after {
            return None;
        }
        self.before = previous;
        Some(previous)
    }
}
