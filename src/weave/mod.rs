//! One file's line history: every line that has been in it, in order, with the landings that
//! added and removed it. Pure data, rebuilt by applying the journal's patches and alignments in order.

mod align;
mod append;
mod censor;
mod claim;
mod credit;
pub mod diff;
mod merge;
mod patch;
mod plan;
mod snapshot;
mod split;
#[cfg(test)]
pub(crate) mod tests;
mod undo;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::base::{Revision, SessionId, Time};

pub use align::{Alignment, Epoch};
pub use censor::{Censor, FORGOTTEN};
pub use claim::Claim;
pub use credit::{Author, Credit};
pub use merge::{Clash, merge};
pub use patch::{Added, Hunk, Origin, Patch, Removed};
pub use snapshot::{Body, Mode, Shape, Snapshot};
pub use split::{Need, Share, Split};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LineId(u32);

/// Stands before the first line and after the last, closing the ring.
const EDGE: LineId = LineId(0);

/// One landing's effect on one line. A line's marks alternate between adding and removing it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub rev: Revision,
    pub credit: Credit,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Line {
    text: Range<usize>,
    previous: LineId,
    next: LineId,
    in_baseline: bool,
    in_head: bool,
    marks: SmallVec<[Mark; 2]>,
    /// How many of the marks `HEAD` has caught up with, and when it last did.
    committed: u32,
    committed_at: Epoch,
    replaces: Option<LineId>,
    /// The two lines of one other owner between which this was inserted.
    inside: Option<[LineId; 2]>,
}

impl Line {
    /// Whether the line was in the file after its first `marks` marks.
    pub fn live_after(&self, marks: usize) -> bool {
        self.in_baseline != (marks % 2 == 1)
    }

    pub fn is_live(&self) -> bool {
        self.live_after(self.marks.len())
    }

    pub fn marks(&self) -> &[Mark] {
        &self.marks
    }

    /// The marks that `HEAD` hasn't caught up with.
    pub fn pending(&self) -> &[Mark] {
        &self.marks[self.committed as usize..]
    }

    /// How many marks were committed by `epoch`.
    pub fn committed_by(&self, epoch: Epoch) -> usize {
        if self.committed_at <= epoch { self.committed as usize } else { 0 }
    }

    /// The mark by which this line differs from `HEAD`, as an addition or as a deletion.
    pub fn uncommitted(&self) -> Option<&Mark> {
        self.pending().last().filter(|_| self.is_live() != self.in_head)
    }

    pub fn was_live_at(&self, rev: Revision) -> bool {
        self.live_after(self.marks.partition_point(|mark| mark.rev <= rev))
    }
}

/// What the weave keeps of a landing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The session that made the landing, whoever its lines are credited to.
    pub actor: SessionId,
    pub time: Time,
    pub touched: SmallVec<[LineId; 2]>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Weave {
    #[serde(with = "patch::bytes")]
    texts: Vec<u8>,
    lines: Vec<Line>,
    live: Vec<LineId>,
    steps: Vec<Step>,
    baseline: Shape,
    /// The landings that changed the shape, each with the shape that it left.
    shapes: Vec<(Mark, Shape)>,
    head: Shape,
    /// For each part of the shape, the revision up to which `HEAD` has caught up with it.
    shape_committed: [Revision; 4],
    shape_committed_at: Epoch,
    /// The length of the live lines together.
    #[serde(skip)]
    live_bytes: usize,
}

impl Serialize for Weave {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Weave {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let weave = Self::deserialize(deserializer)?;
        let live_bytes = weave.lines.iter().filter(|line| line.is_live()).map(|line| line.text.len()).sum();
        Ok(Self { live_bytes, ..weave })
    }
}

impl Weave {
    /// Starts from what `HEAD` has.
    pub fn new(baseline: &Snapshot) -> Self {
        let (shape, text) = baseline.normalized();
        let mut weave = Self {
            texts: Vec::new(),
            lines: Vec::new(),
            live: Vec::new(),
            steps: Vec::new(),
            baseline: shape.clone(),
            shapes: Vec::new(),
            head: shape,
            shape_committed: Default::default(),
            shape_committed_at: Epoch::default(),
            live_bytes: text.len(),
        };
        let mut last = weave.insert_after(EDGE, b"");
        for text in snapshot::lines(&baseline.body, &text) {
            last = weave.insert_after(last, text);
            let line = weave.line_mut(last);
            (line.in_baseline, line.in_head) = (true, true);
            weave.live.push(last);
        }
        weave
    }

    pub fn rev(&self) -> Revision {
        Revision(self.steps.len() as u32)
    }

    pub fn line(&self, id: LineId) -> &Line {
        &self.lines[id.0 as usize]
    }

    fn line_mut(&mut self, id: LineId) -> &mut Line {
        &mut self.lines[id.0 as usize]
    }

    pub fn text(&self, id: LineId) -> &[u8] {
        &self.texts[self.line(id).text.clone()]
    }

    /// The lines that are in the file now.
    pub fn live(&self) -> &[LineId] {
        &self.live
    }

    /// The file's size, 0 if there is no file. `None` for one that counts as one line, whose content isn't here.
    pub fn byte_len(&self) -> Option<usize> {
        let is_text = self.live.last().is_none_or(|&id| self.text(id).ends_with(b"\n"));
        is_text.then(|| self.live_bytes.saturating_sub(self.shape().unterminated.into()))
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
        std::iter::successors(Some(id), |&id| self.line(id).replaces)
    }

    /// The removed lines just above live line `index`, or below the last one.
    pub fn gap(&self, index: usize) -> impl DoubleEndedIterator<Item = LineId> + '_ {
        self.between(self.above(index), self.live.get(index).copied().unwrap_or(EDGE))
    }

    /// As [`Self::gap`], without the middle of a gap longer than twice `reach`.
    pub fn gap_ends(&self, index: usize, reach: usize) -> Vec<LineId> {
        let mut gap = self.gap(index);
        let mut ends: Vec<_> = gap.by_ref().take(reach).collect();
        let front = ends.len();
        ends.extend(gap.rev().take(reach));
        ends[front..].reverse();
        ends
    }

    fn above(&self, index: usize) -> LineId {
        index.checked_sub(1).map_or(EDGE, |index| self.live[index])
    }

    fn between(&self, after: LineId, before: LineId) -> Between<'_> {
        Between { weave: self, after, before }
    }

    /// `None` for the baseline and for a revision that doesn't exist yet.
    pub fn step(&self, rev: Revision) -> Option<&Step> {
        self.steps.get((rev.0 as usize).checked_sub(1)?)
    }

    /// The landings above `rev`, oldest first.
    pub fn steps_after(&self, rev: Revision) -> impl DoubleEndedIterator<Item = (Revision, &Step)> {
        let later = self.steps.get(rev.0 as usize..).unwrap_or_default();
        later.iter().enumerate().map(move |(index, step)| (Revision(rev.0 + 1 + index as u32), step))
    }

    /// The revision that the file had at `time`.
    pub fn rev_at(&self, time: Time) -> Revision {
        Revision(self.steps.partition_point(|step| step.time <= time) as u32)
    }

    /// The last landing above `rev` that a session other than this one made.
    pub fn last_by_another(&self, session: SessionId, rev: Option<Revision>) -> Option<Revision> {
        self.steps_after(rev.unwrap_or_default()).rfind(|(_, step)| step.actor != session).map(|(rev, _)| rev)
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
    pub fn reshapings(&self) -> impl DoubleEndedIterator<Item = (&Mark, &Shape, &Shape)> {
        self.shapes.iter().enumerate().map(|(index, (mark, after))| {
            (mark, index.checked_sub(1).map_or(&self.baseline, |index| &self.shapes[index].1), after)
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
        self.texts.len() + self.lines.len() * size_of::<Line>() + self.steps.len() * size_of::<Step>()
    }

    /// Links in a line that isn't live yet. The very first call makes the edge itself.
    fn insert_after(&mut self, previous: LineId, text: &[u8]) -> LineId {
        let id = LineId(self.lines.len() as u32);
        let next = self.lines.get(previous.0 as usize).map_or(EDGE, |line| line.next);
        let start = self.texts.len();
        self.texts.extend_from_slice(text);
        self.lines.push(Line {
            text: start..self.texts.len(),
            previous,
            next,
            in_baseline: false,
            in_head: false,
            marks: SmallVec::new(),
            committed: 0,
            committed_at: Epoch::default(),
            replaces: None,
            inside: None,
        });
        self.line_mut(previous).next = id;
        self.line_mut(next).previous = id;
        id
    }
}

struct Between<'a> {
    weave: &'a Weave,
    after: LineId,
    before: LineId,
}

impl Iterator for Between<'_> {
    type Item = LineId;

    fn next(&mut self) -> Option<LineId> {
        self.after = Some(self.weave.line(self.after).next).filter(|&id| id != self.before)?;
        Some(self.after)
    }
}

impl DoubleEndedIterator for Between<'_> {
    fn next_back(&mut self) -> Option<LineId> {
        self.before = Some(self.weave.line(self.before).previous).filter(|&id| id != self.after)?;
        Some(self.before)
    }
}
