//! Finds the passages of a file that a transcript holds.
//!
//! A passage grows from a line that can stand in only one place: by its number, or because the file has it once.
//! So short common lines count only with their neighbours.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Passage;
use super::transcript::{Reading, Transcript};
use crate::rules::LIMITS;
use crate::rules::weave::{Weave, diff};

/// This many removed lines at an end of the file are compared with what the text has there.
const EDGE_REACH: usize = 64;

/// A file in which no line stands once is looked for as a whole, at no more than this many rows.
const WHOLE_TRIES: usize = 16;

struct PassageFinder<'a, 't> {
    transcript: &'a Transcript<'t>,
    weave: &'a Weave,
    name: &'a [u8],
    lines: &'a [Cow<'a, str>],
    /// This has the index of each line by its trimmed text, or `None` for a text that the file has more than once.
    places: FxHashMap<&'a [u8], Option<usize>>,
    whole_tries_left: usize,
}

/// A line of the file that a row of the transcript is, and from which a passage can grow.
struct Seed {
    index: usize,
    /// The tool gave the line's number or its file's name.
    is_placed: bool,
}

/// Gives a line as a model gets it.
fn as_text(line: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii_end())
}

impl Transcript<'_> {
    /// Finds the passages of the file that the text holds. `is_source` says that the text is known to come from this
    /// file, if from any.
    pub fn passages(&self, weave: &Weave, is_source: bool) -> Vec<Passage> {
        if weave.byte_len().is_none() {
            return Vec::new();
        }
        let lines: Vec<_> = weave.live().iter().map(|&id| as_text(weave.text(id))).collect();
        let mut places = FxHashMap::default();
        for (index, line) in lines.iter().enumerate() {
            places.entry(line.trim_ascii().as_bytes()).and_modify(|place| *place = None).or_insert(Some(index));
        }
        let name = weave.shape().path.name();
        let mut finder =
            PassageFinder { transcript: self, weave, name, lines: &lines, places, whole_tries_left: WHOLE_TRIES };
        let mut passages = Vec::new();
        let mut row = 0;
        while row < self.rows.len() {
            let Some(seed) = finder.seed_at(row) else {
                row += 1;
                continue;
            };
            let (passage, next_row) = finder.grow(row, seed.index);
            if is_source || seed.is_placed || finder.is_distinct(passage.lines.clone()) {
                passages.push(passage);
            }
            row = next_row;
        }
        passages
    }
}

impl<'t> PassageFinder<'_, 't> {
    fn readings(&self, row: usize) -> impl Iterator<Item = &Reading<'t>> {
        let readings = self.transcript.rows.get(row).into_iter().flatten();
        readings.filter(|reading| reading.name.is_none_or(|name| name == self.name))
    }

    fn holds(&self, row: usize, line: &str) -> bool {
        self.readings(row).any(|reading| {
            let text = reading.text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(reading.text);
            text == line.as_bytes() || (reading.is_trimmed && text == line.trim_ascii().as_bytes())
        })
    }

    fn fits(&self, row: usize, index: usize) -> bool {
        self.lines.get(index).is_some_and(|line| self.holds(row, line))
    }

    /// Says which line a row is: by its number, because the file has it once, or because all of the file starts there.
    fn seed_at(&mut self, row: usize) -> Option<Seed> {
        for reading in self.readings(row) {
            if let Some(number @ 1..) = reading.number
                && self.fits(row, number - 1)
            {
                return Some(Seed { index: number - 1, is_placed: true });
            }
        }
        for reading in self.readings(row) {
            if diff::is_significant(reading.text)
                && let Some(&Some(index)) = self.places.get(reading.text.trim_ascii())
                && self.fits(row, index)
            {
                return Some(Seed { index, is_placed: reading.name.is_some() });
            }
        }
        if self.whole_tries_left > 0 && self.fits(row, 0) {
            self.whole_tries_left -= 1;
            if (0..self.lines.len()).all(|index| self.fits(row + index, index)) {
                return Some(Seed { index: 0, is_placed: false });
            }
        }
        None
    }

    /// Whether these lines say too much to be any file's.
    fn is_distinct(&self, lines: Range<usize>) -> bool {
        let bytes = self.lines[lines].iter().flat_map(|line| line.bytes());
        bytes.filter(|byte| !byte.is_ascii_whitespace()).nth(LIMITS.distinct_passage - 1).is_some()
    }

    /// Gives the passage around a row that is this line, and the row after it.
    fn grow(&self, row: usize, index: usize) -> (Passage, usize) {
        let above = (1..=row.min(index)).take_while(|back| self.fits(row - back, index - back)).count();
        let below = (0..).take_while(|ahead| self.fits(row + ahead, index + ahead)).count();
        let rows = row - above..row + below;
        let mut lines = index - above..index + below;
        let count = self.lines.len();
        // A harness cuts the blank lines off both ends of an output.
        if rows.start == 0 && self.lines[..lines.start].iter().all(|line| line.is_empty()) {
            lines.start = 0;
        }
        if rows.end == self.transcript.rows.len() && self.lines[lines.end..].iter().all(|line| line.is_empty()) {
            lines.end = count;
        }
        // An old copy holds all of today's lines too, and then those that were removed.
        let is_whole_file = lines.len() == count;
        let has_first_number = lines.start == 0 && self.readings(rows.start).any(|reading| reading.number == Some(1));
        let from_top =
            has_first_number || (is_whole_file && (rows.start == 0 || !self.holds_removed_line(rows.start - 1, 0)));
        let to_end = is_whole_file && !self.holds_removed_line(rows.end, count);
        (Passage { lines, from_top, to_end }, rows.end)
    }

    /// Whether the row is one of the lines that were removed just above live line `gap`.
    fn holds_removed_line(&self, row: usize, gap: usize) -> bool {
        if row >= self.transcript.rows.len() {
            return false;
        }
        self.weave.gap_ends(gap, EDGE_REACH).into_iter().any(|id| self.holds(row, &as_text(self.weave.text(id))))
    }
}
