//! A weave as bytes, for a checkpoint or for another process.
//!
//! Earlier formats' checkpoints have this layout without its last fields. They fail to load rather than load
//! wrongly, and the journal replays the history instead. So a new field goes at the end.

use std::ops::Range;

use serde::de::{Error, SeqAccess, Visitor};
use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use super::line::{EDGE, Ends, History};
use super::long_lines::LongLines;
use super::{Epoch, Line, LineId, Mark, Shape, Step, Steps, Unsettled, Weave};
use crate::rules::Revision;

/// A line's text, its two neighbours, whether the baseline and `HEAD` have it, its marks, how many
/// were committed and when, what it replaces, and what it stands inside.
type PackedLine<Marks> = (Range<usize>, [LineId; 2], [bool; 2], Marks, (u32, Epoch), Option<LineId>, Enclosure);
type Enclosure = Option<[LineId; 2]>;

/// The baseline's shape, its changes, `HEAD`'s, and how far and when `HEAD` caught up with it.
type Shapes = (Shape, Vec<(Mark, Shape)>, Shape, [Revision; 4], Epoch);

/// A line, one of its marks, and which ends of its hunk that removed.
type HunkEnd = (LineId, usize, Ends);

impl Serialize for Weave {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let shapes = (&self.baseline, &self.shapes, &self.head, self.shape_committed, self.shape_committed_at);
        let mut ends: Vec<HunkEnd> = Vec::new();
        for (line, id) in self.lines.iter().zip(0..) {
            let marks = line.marks().iter().enumerate().filter(|(_, mark)| mark.ends != Ends::default());
            ends.extend(marks.map(|(index, mark)| (LineId(id), index, mark.ends)));
        }
        let texts = bstr::BStr::new(&self.texts);
        (texts, Lines(&self.lines[..]), &self.live, &self.steps.all, shapes, ends, self.long_lines.pack())
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Weave {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (texts, Lines(lines), live, landings, shapes, ends, long_lines) =
            <(bstr::BString, Lines<Vec<Line>>, Vec<LineId>, Vec<Step>, Shapes, Vec<HunkEnd>, _)>::deserialize(
                deserializer,
            )?;
        let (baseline, shapes, head, shape_committed, shape_committed_at) = shapes;
        let mut steps = Steps::default();
        landings.into_iter().for_each(|step| steps.push(step));
        let mut weave = Self {
            texts: texts.into(),
            lines,
            live,
            steps,
            baseline,
            shapes,
            head,
            shape_committed,
            shape_committed_at,
            live_bytes: 0,
            long_lines: LongLines::unpack(long_lines),
            unsettled: Unsettled::default(),
            head_moves: Default::default(),
        };
        let has_mark = |&(id, index, _): &HunkEnd| weave.find(id).is_some_and(|line| index < line.marks().len());
        if !weave.is_linked() || !ends.iter().all(has_mark) {
            return Err(D::Error::custom("a weave's lines don't link up"));
        }
        for (id, index, ends) in ends {
            weave.edit(id, |history| history.marks[index].ends = ends);
        }
        weave.live_bytes = weave.live.iter().map(|&id| weave.length_of(id)).sum();
        weave.unsettled = weave.find_unsettled();
        Ok(weave)
    }
}

impl Weave {
    /// Whether the lines form a ring, whose live lines are the file's.
    fn is_linked(&self) -> bool {
        let leads_back = |(line, id): (&Line, u32)| self.find(line.next).is_some_and(|next| next.previous.0 == id);
        self.find(EDGE).is_some()
            && self.lines.iter().zip(0..).all(leads_back)
            && self.all().filter(|&id| self.line(id).is_live()).eq(self.live.iter().copied())
    }
}

/// Packs and unpacks one line at a time, so that a long file's lines are never all unshared.
struct Lines<T>(T);

impl Serialize for Lines<&[Line]> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut lines, mut start) = (serializer.serialize_seq(Some(self.0.len()))?, 0);
        for line in self.0 {
            let committed = line.history.as_ref().map(|history| (history.committed, history.committed_at));
            lines.serialize_element::<PackedLine<_>>(&(
                std::mem::replace(&mut start, line.end)..line.end,
                [line.previous, line.next],
                [line.in_baseline, line.in_head],
                line.marks(),
                committed.unwrap_or_default(),
                line.replaces(),
                line.inside(),
            ))?;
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
            let (text, [previous, next], [in_baseline, in_head], marks, (committed, committed_at), replaces, inside) =
                packed;
            let replaces = replaces.unwrap_or(EDGE);
            let mut line = Line { end: text.end, previous, next, replaces, in_baseline, in_head, history: None };
            line.edit(self.0.last(), |history| *history = History { marks, committed, committed_at, inside });
            self.0.push(line);
        }
        Ok(self)
    }
}
