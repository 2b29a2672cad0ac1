//! Turns a weave into bytes and back, for a checkpoint or for another process. The bytes hold only the values of the
//! fields below, in their order.
//!
//! Earlier formats' checkpoints have this layout without its last fields. They fail to load rather than load
//! wrongly, and the journal replays the history instead. So a new field goes at the end.

use std::ops::Range;

use bstr::{BStr, BString};
use serde::de::{Error, SeqAccess, Visitor};
use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use super::line::{EDGE, Ends, History};
use super::long_lines::{LongLines, PackedLong};
use super::{Epoch, Line, LineId, Mark, Shape, Step, Steps, Unsettled, Weave};
use crate::rules::Revision;

/// The fields are borrowed for packing and owned when unpacked, which is why their types are parameters.
#[derive(Serialize, Deserialize)]
struct PackedWeave<Text, AllLines, Live, Landings, Reshapings> {
    texts: Text,
    lines: AllLines,
    live: Live,
    steps: Landings,
    baseline: Shape,
    shapes: Reshapings,
    head: Shape,
    shape_committed: [Revision; 4],
    shape_committed_at: Epoch,
    hunk_ends: Vec<HunkEnd>,
    long_lines: Vec<PackedLong<Text>>,
}

type UnpackedWeave = PackedWeave<BString, Lines<Vec<Line>>, Vec<LineId>, Vec<Step>, Vec<(Mark, Shape)>>;

#[derive(Serialize, Deserialize)]
struct PackedLine<Marks> {
    text: Range<usize>,
    previous: LineId,
    next: LineId,
    in_baseline: bool,
    in_head: bool,
    marks: Marks,
    committed: u32,
    committed_at: Epoch,
    replaces: Option<LineId>,
    inside: Option<[LineId; 2]>,
}

/// One of a line's marks removed it as the first or the last line of a hunk.
#[derive(Serialize, Deserialize)]
struct HunkEnd {
    line: LineId,
    mark: usize,
    ends: Ends,
}

impl Serialize for Weave {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut hunk_ends = Vec::new();
        for (line, id) in self.lines.iter().zip(0..) {
            for (index, mark) in line.marks().iter().enumerate() {
                if mark.ends != Ends::default() {
                    hunk_ends.push(HunkEnd { line: LineId(id), mark: index, ends: mark.ends });
                }
            }
        }
        let packed = PackedWeave {
            texts: BStr::new(&self.texts),
            lines: Lines(&self.lines[..]),
            live: &self.live,
            steps: &self.steps.all,
            baseline: self.baseline.clone(),
            shapes: &self.shapes,
            head: self.head.clone(),
            shape_committed: self.shape_committed,
            shape_committed_at: self.shape_committed_at,
            hunk_ends,
            long_lines: self.long_lines.pack(),
        };
        packed.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Weave {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let packed = UnpackedWeave::deserialize(deserializer)?;
        let mut steps = Steps::default();
        for step in packed.steps {
            steps.push(step);
        }
        let mut weave = Self {
            texts: packed.texts.into(),
            lines: packed.lines.0,
            live: packed.live,
            steps,
            baseline: packed.baseline,
            shapes: packed.shapes,
            head: packed.head,
            shape_committed: packed.shape_committed,
            shape_committed_at: packed.shape_committed_at,
            live_bytes: 0,
            long_lines: LongLines::unpack(packed.long_lines),
            unsettled: Unsettled::default(),
            head_moves: Default::default(),
        };
        let has_the_marks =
            packed.hunk_ends.iter().all(|end| weave.find(end.line).is_some_and(|line| end.mark < line.marks().len()));
        if !weave.is_linked() || !has_the_marks {
            return Err(D::Error::custom("a weave's lines don't link up"));
        }
        for end in packed.hunk_ends {
            weave.edit(end.line, |history| history.marks[end.mark].ends = end.ends);
        }
        weave.live_bytes = weave.live.iter().map(|&id| weave.length_of(id)).sum();
        weave.unsettled = weave.find_unsettled();
        Ok(weave)
    }
}

impl Weave {
    /// Whether the lines form a ring, whose live lines are the file's.
    fn is_linked(&self) -> bool {
        if self.find(EDGE).is_none() {
            return false;
        }
        for (line, id) in self.lines.iter().zip(0..) {
            if self.find(line.next).is_none_or(|next| next.previous != LineId(id)) {
                return false;
            }
        }
        self.all().filter(|&id| self.line(id).is_live()).eq(self.live.iter().copied())
    }
}

/// Packs and unpacks one line at a time, so that a long file's lines are never all unshared.
struct Lines<T>(T);

impl Serialize for Lines<&[Line]> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut lines = serializer.serialize_seq(Some(self.0.len()))?;
        let mut start = 0;
        for line in self.0 {
            lines.serialize_element(&PackedLine {
                text: start..line.end,
                previous: line.previous,
                next: line.next,
                in_baseline: line.in_baseline,
                in_head: line.in_head,
                marks: line.marks(),
                committed: line.committed() as u32,
                committed_at: line.history.as_ref().map(|history| history.committed_at).unwrap_or_default(),
                replaces: line.replaces(),
                inside: line.inside(),
            })?;
            start = line.end;
        }
        lines.end()
    }
}

impl<'de> Deserialize<'de> for Lines<Vec<Line>> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Lines<Vec<Line>> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a weave's lines")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut lines: A) -> Result<Self, A::Error> {
        while let Some(packed) = lines.next_element::<PackedLine<SmallVec<[Mark; 2]>>>()? {
            let PackedLine {
                text,
                previous,
                next,
                in_baseline,
                in_head,
                marks,
                committed,
                committed_at,
                replaces,
                inside,
            } = packed;
            let replaces = replaces.unwrap_or(EDGE);
            let mut line = Line { end: text.end, previous, next, replaces, in_baseline, in_head, history: None };
            line.edit(self.0.last(), |history| *history = History { marks, committed, committed_at, inside });
            self.0.push(line);
        }
        Ok(self)
    }
}
