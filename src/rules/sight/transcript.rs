//! Text that reached a model, read as lines that may be a file's, with what tools put in front of them taken off.

use std::ops::Range;

use bstr::ByteSlice;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// What a tool puts in front of a line ends within this many bytes.
const MAX_PREFIX: usize = 300;

/// One row is read in at most this many ways.
const MAX_READINGS: usize = 6;

/// Tools put one of these between a line's number and its text.
const AFTER_NUMBERS: [&str; 8] = [":", "-", "\t", "|", " |", ")", "→", " │"];

const REPORT: &[u8] = b"ortak: refused";

pub struct Transcript<'a> {
    pub(super) rows: Vec<Row<'a>>,
}

/// One line of the text, in each way that it can be read.
pub(super) type Row<'a> = SmallVec<[Reading<'a>; 2]>;

#[derive(Clone, Copy, Default)]
pub(super) struct Reading<'a> {
    /// The text has no space at its end.
    pub text: &'a [u8],
    /// The tool may have given the line's number, and the name of its file.
    pub number: Option<usize>,
    pub name: Option<&'a [u8]>,
    /// The space in front of it may have been cut off.
    pub is_trimmed: bool,
}

#[derive(Clone, Copy)]
enum Section<'a> {
    Plain,
    /// This part is a diff. It has the name of its file where that is plain.
    Diff(Option<&'a [u8]>),
    /// It follows one of ortak's refusals, whose diffs count for nothing.
    Report,
}

impl<'a> Transcript<'a> {
    /// Reads lines as the file has them. `first` is the number of the first, if that is known.
    pub fn of_file(text: &'a str, first: Option<usize>) -> Self {
        let mut rows = Vec::new();
        for (index, line) in text.as_bytes().lines().enumerate() {
            rows.push(Row::from_iter([Reading {
                text: line.trim_ascii_end(),
                number: first.and_then(|first| first.checked_add(index)),
                name: None,
                is_trimmed: index == 0 && first.is_none(),
            }]));
        }
        Self { rows }
    }

    /// Reads what any tool printed. `reports` are ortak's own, of which the text may hold pieces.
    pub fn of_output(text: &'a str, reports: &[impl AsRef<str>]) -> Self {
        let reported: FxHashSet<_> = reports.iter().flat_map(|report| report.as_ref().as_bytes().lines()).collect();
        let mut rows = Vec::new();
        let mut part = Section::Plain;
        for whole in text.as_bytes().lines() {
            let line = whole.trim_ascii_end();
            part = part.at(line);
            let plain = Reading { text: line, is_trimmed: rows.is_empty(), ..Reading::default() };
            let row = match (part, line) {
                // What a diff removes doesn't part the lines around it.
                (Section::Diff(_), [b'-' | b'\\', ..]) => continue,
                (Section::Diff(name), [b' ' | b'+', text @ ..]) => Row::from_iter([Reading { text, name, ..plain }]),
                (Section::Plain, [b'+', text @ ..]) if !reported.contains(whole) => {
                    Row::from_iter([plain, Reading { text, ..plain }])
                }
                _ => with_prefixes_taken_off(plain),
            };
            rows.push(row);
        }
        Self { rows }
    }
}

impl<'a> Section<'a> {
    /// Gives the part that a line is in, when the line above it is in this one.
    fn at(self, line: &'a [u8]) -> Self {
        if line.contains_str(REPORT) {
            return Self::Report;
        }
        if let Some(path) = line.strip_prefix(b"+++ ") {
            let is_quoted = path.contains(&b'"');
            return Self::Diff(if is_quoted { None } else { Some(last_name(path)) });
        }
        match self {
            Self::Diff(_) if !matches!(line, [] | [b' ' | b'+' | b'-' | b'@' | b'\\', ..]) => Self::Plain,
            part => part,
        }
    }
}

fn last_name(path: &[u8]) -> &[u8] {
    path.rsplit_once_str("/").map_or(path, |(_, name)| name)
}

/// Reads a line as it is, and after each prefix that it may have: `12:`, `12\t`, `src/a.c:`, `src/a.c-12-`, `Line 12: `
/// or `(… 12) `.
fn with_prefixes_taken_off(plain: Reading<'_>) -> Row<'_> {
    let line = plain.text;
    let head = &line[..line.len().min(MAX_PREFIX)];
    let mut row = Row::from_iter([plain]);
    let mut start = 0;
    while start < head.len() && row.len() < MAX_READINGS {
        let digits = head[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        if digits > 0
            && let Some(reading) = after_number(line, start..start + digits)
        {
            row.push(reading);
            if reading.name.is_none()
                && let Some(text) = reading.text.strip_prefix(b" ")
            {
                row.push(Reading { text, ..reading });
            }
        }
        start += digits + 1;
    }
    if let Some(colon) = head.find_byte(b':') {
        let path = &head[..colon];
        if path.contains(&b'.') || path.contains(&b'/') {
            row.push(Reading { text: &line[colon + 1..], name: Some(last_name(path)), ..Reading::default() });
        }
    }
    row.truncate(MAX_READINGS);
    row
}

/// Reads the rest of a line, if these digits may be the number that a tool has put in front of it.
fn after_number(line: &[u8], digits: Range<usize>) -> Option<Reading<'_>> {
    let before = &line[..digits.start];
    let rest = &line[digits.end..];
    let name = match before {
        [path @ .., b':' | b'-'] if rest.first() == before.last() => Some(last_name(path)),
        _ if matches!(before.trim_ascii(), b"" | b"Line" | b"L") => None,
        [.., b' '] if rest.starts_with(b")") && before.contains(&b'(') => None,
        _ => return None,
    };
    let text = if rest.is_empty() {
        // An empty line has lost its prefix's tab with the rest of its spacing.
        rest
    } else {
        AFTER_NUMBERS.iter().find_map(|mark| rest.strip_prefix(mark.as_bytes()))?
    };
    Some(Reading { text, number: line[digits].to_str().ok()?.parse().ok(), name, is_trimmed: false })
}
