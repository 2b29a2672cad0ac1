//! Text that reached a model, read as lines that may be a file's, with what tools put in front of them taken off.

use bstr::ByteSlice;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// What a tool puts in front of a line ends within this many bytes.
const MAX_PREFIX: usize = 300;

/// In how many ways one row is read.
const MAX_READINGS: usize = 6;

const REPORT: &[u8] = b"ortak: refused";

pub struct Transcript<'a> {
    pub(super) rows: Vec<Row<'a>>,
}

/// One line of the text, in each way that it can be read.
pub(super) type Row<'a> = SmallVec<[Reading<'a>; 2]>;

#[derive(Clone, Copy, Default)]
pub(super) struct Reading<'a> {
    /// With no space at its end.
    pub text: &'a [u8],
    /// The line's number, and the name of its file, where the tool gave them.
    pub number: Option<usize>,
    pub name: Option<&'a [u8]>,
    /// The space in front of it may have been cut off.
    pub is_trimmed: bool,
}

#[derive(Clone, Copy)]
enum Part<'a> {
    Plain,
    /// A diff, with the name of its file where that is plain.
    Diff(Option<&'a [u8]>),
    /// It follows one of ortak's refusals, whose diffs count for nothing.
    Report,
}

impl<'a> Transcript<'a> {
    /// Lines as the file has them. `first` is the number of the first, if that is known.
    pub fn of_file(text: &'a str, first: Option<usize>) -> Self {
        let row = |(index, line): (usize, &'a [u8])| {
            let (number, is_trimmed) =
                (first.and_then(|first| first.checked_add(index)), index == 0 && first.is_none());
            Row::from_iter([Reading { text: line.trim_ascii_end(), number, name: None, is_trimmed }])
        };
        Self { rows: text.as_bytes().lines().enumerate().map(row).collect() }
    }

    /// What any tool printed. `reports` are ortak's own, of which the text may hold pieces.
    pub fn of_output(text: &'a str, reports: &[impl AsRef<str>]) -> Self {
        let reported: FxHashSet<_> = reports.iter().flat_map(|report| report.as_ref().as_bytes().lines()).collect();
        let (mut rows, mut part) = (Vec::<Row>::new(), Part::Plain);
        for whole in text.as_bytes().lines() {
            let line = whole.trim_ascii_end();
            part = match part {
                _ if line.contains_str(REPORT) => Part::Report,
                _ if line.starts_with(b"+++ ") => Part::Diff((!line.contains(&b'"')).then(|| last_name(&line[4..]))),
                Part::Diff(_) if !matches!(line, [] | [b' ' | b'+' | b'-' | b'@' | b'\\', ..]) => Part::Plain,
                part => part,
            };
            let plain = Reading { text: line, is_trimmed: rows.is_empty(), ..Reading::default() };
            rows.push(match (part, line) {
                // What a diff removes doesn't part the lines around it.
                (Part::Diff(_), [b'-' | b'\\', ..]) => continue,
                (Part::Diff(name), [b' ' | b'+', text @ ..]) => Row::from_iter([Reading { text, name, ..plain }]),
                (Part::Plain, [b'+', text @ ..]) if !reported.contains(whole) => {
                    Row::from_iter([plain, Reading { text, ..plain }])
                }
                _ => std::iter::once(plain).chain(after_prefixes(line)).take(MAX_READINGS).collect(),
            });
        }
        Self { rows }
    }
}

fn last_name(path: &[u8]) -> &[u8] {
    path.rsplit_once_str("/").map_or(path, |(_, name)| name)
}

/// The line after each prefix that it may have: `12:`, `12\t`, `src/a.c:`, `src/a.c-12-`, `Line 12: `, `(… 12) `.
fn after_prefixes(line: &[u8]) -> impl Iterator<Item = Reading<'_>> {
    let head = &line[..line.len().min(MAX_PREFIX)];
    let is_digit = |at: usize| head.get(at).is_some_and(u8::is_ascii_digit);
    let numbered = (0..head.len()).filter(move |&at| is_digit(at) && !is_digit(at + 1)).filter_map(move |last| {
        let start = head[..last].iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |before| before + 1);
        let (before, rest) = (&head[..start], &line[last + 1..]);
        let text =
            [":", "-", "\t", "|", " |", ")", "→", " │"].iter().find_map(|mark| rest.strip_prefix(mark.as_bytes()));
        let name = match before {
            [path @ .., b':' | b'-'] if rest.first() == before.last() => Some(last_name(path)),
            _ if matches!(before.trim_ascii(), b"" | b"Line" | b"L") => None,
            [.., b' '] if rest.starts_with(b")") && before.contains(&b'(') => None,
            _ => return None,
        };
        // An empty line has lost its prefix's tab with the rest of its spacing.
        let text = text.or(rest.is_empty().then_some(rest))?;
        Some(Reading { text, number: head[start..=last].to_str().ok()?.parse().ok(), name, is_trimmed: false })
    });
    let named = head.find_byte(b':').filter(|&end| head[..end].contains(&b'.') || head[..end].contains(&b'/'));
    let named =
        named.map(|end| Reading { text: &line[end + 1..], name: Some(last_name(&head[..end])), ..Reading::default() });
    let unspaced = |reading: Reading| reading.name.is_none() && reading.text.starts_with(b" ");
    numbered
        .flat_map(move |it| [Some(it), unspaced(it).then(|| Reading { text: &it.text[1..], ..it })])
        .flatten()
        .chain(named)
}
