//! Finds the passages of a file that a transcript holds.
//!
//! A passage grows from a line that can stand in only one place: by its number, or because the file has it once.
//! So short common lines count only with their neighbours.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::Passage;
use super::transcript::{Reading, Transcript};
use crate::rules::LIMITS;
use crate::rules::weave::{Weave, diff};

/// How many removed lines at an end of the file are compared with what the text has there.
const EDGE_REACH: usize = 64;

/// At how many rows a file is looked for that has no line of its own kind.
const WHOLE_TRIES: usize = 16;

struct Search<'a, 't> {
    transcript: &'a Transcript<'t>,
    weave: &'a Weave,
    name: &'a [u8],
    lines: Vec<Cow<'a, str>>,
}

/// As a model gets it.
fn as_text(line: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii_end())
}

impl Transcript<'_> {
    /// `is_source` says that the text is known to come from this file, if from any.
    pub fn passages(&self, weave: &Weave, is_source: bool) -> Vec<Passage> {
        if weave.byte_len().is_none() {
            return Vec::new();
        }
        let lines = weave.live().iter().map(|&id| as_text(weave.text(id))).collect();
        let search = Search { transcript: self, weave, name: weave.shape().path.name(), lines };
        let mut places = FxHashMap::default();
        for (index, line) in search.lines.iter().enumerate() {
            places.entry(line.trim_ascii().as_bytes()).and_modify(|place| *place = None).or_insert(Some(index));
        }
        let (mut passages, mut row, mut tries) = (Vec::new(), 0, 0..WHOLE_TRIES);
        while row < self.rows.len() {
            let numbered = search.readings(row).filter_map(|it| Some((it.number?.checked_sub(1)?, true)));
            let worded = search.readings(row).filter(|it| diff::is_significant(it.text));
            let unique = worded.filter_map(|it| Some(((*places.get(it.text.trim_ascii())?)?, it.name.is_some())));
            let is_whole = || tries.next().is_some() && (0..search.lines.len()).all(|it| search.fits(row + it, it));
            let seed = numbered.chain(unique).find(|&(index, _)| search.fits(row, index));
            let seed = seed.or_else(|| Some((0, false)).filter(|_| search.fits(row, 0) && { is_whole }()));
            let Some((index, is_placed)) = seed else {
                row += 1;
                continue;
            };
            let (passage, next) = search.grow(row, index);
            let bytes = search.lines[passage.lines.clone()].iter().flat_map(|line| line.bytes());
            if is_source
                || is_placed
                || bytes.filter(|byte| !byte.is_ascii_whitespace()).nth(LIMITS.distinct_passage - 1).is_some()
            {
                passages.push(passage);
            }
            row = next;
        }
        passages
    }
}

impl<'t> Search<'_, 't> {
    fn readings(&self, row: usize) -> impl Iterator<Item = &Reading<'t>> {
        let readings = self.transcript.rows.get(row).into_iter().flatten();
        readings.filter(|reading| reading.name.is_none_or(|name| name == self.name))
    }

    fn holds(&self, row: usize, line: &str) -> bool {
        let is_it = |it: &Reading| {
            let text = it.text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(it.text);
            text == line.as_bytes() || (it.is_trimmed && text == line.trim_ascii().as_bytes())
        };
        self.readings(row).any(is_it)
    }

    fn fits(&self, row: usize, index: usize) -> bool {
        self.lines.get(index).is_some_and(|line| self.holds(row, line))
    }

    /// The passage around a row that is this line, and the row after it.
    fn grow(&self, row: usize, index: usize) -> (Passage, usize) {
        let above = (1..=row.min(index)).take_while(|back| self.fits(row - back, index - back)).count();
        let below = (0..).take_while(|ahead| self.fits(row + ahead, index + ahead)).count();
        let (rows, mut lines, count) = (row - above..row + below, index - above..index + below, self.lines.len());
        // A harness cuts the blank lines off both ends of an output.
        let is_blank = |lines: &[Cow<str>]| lines.iter().all(|line| line.is_empty());
        if rows.start == 0 && is_blank(&self.lines[..lines.start]) {
            lines.start = 0;
        }
        if rows.end == self.transcript.rows.len() && is_blank(&self.lines[lines.end..]) {
            lines.end = count;
        }
        // An old copy holds all of today's lines too, and then those that were removed.
        let is_edge = |row: Option<usize>, gap: usize| {
            let removed = self.weave.gap_ends(gap, EDGE_REACH).into_iter().map(|id| as_text(self.weave.text(id)));
            lines.len() == count && !{ removed }.any(|line| row.is_some_and(|row| self.holds(row, &line)))
        };
        let is_first = lines.start == 0 && self.readings(rows.start).any(|reading| reading.number == Some(1));
        let (from_top, to_end) = (is_first || is_edge(rows.start.checked_sub(1), 0), is_edge(Some(rows.end), count));
        (Passage { lines, from_top, to_end }, rows.end)
    }
}
