//! Which lines `cat`, `nl`, `bat`, `head`, `tail` and `sed` print, by their arguments.
//!
//! Nothing here does any I/O. A command line that isn't wholly understood is taken to print nothing.

use std::ops::Range;

use bstr::{BString, ByteSlice};

use super::known::Kind;
use super::options::{Arguments, Syntax, number};
use super::{Process, program};

const CAT: Syntax = Syntax {
    flags: b"AbeEnstTuv",
    valued: b"",
    long: &[
        ("number", b'n'),
        ("number-nonblank", b'b'),
        ("show-all", b'A'),
        ("show-ends", b'E'),
        ("show-tabs", b'T'),
        ("show-nonprinting", b'v'),
        ("squeeze-blank", b's'),
    ],
    has_bare_count: false,
};

const NL: Syntax = Syntax {
    flags: b"p",
    valued: b"bnwivlSs",
    long: &[("body-numbering", b'b'), ("number-format", b'n'), ("number-width", b'w'), ("number-separator", b's')],
    has_bare_count: false,
};

/// The options that only change how lines look all stand for `-l`, whose value is ignored.
const BAT: Syntax = Syntax {
    flags: b"pnAP",
    valued: b"lr",
    long: &[
        ("plain", b'p'),
        ("number", b'n'),
        ("show-all", b'A'),
        ("no-pager", b'P'),
        ("language", b'l'),
        ("style", b'l'),
        ("paging", b'l'),
        ("color", b'l'),
        ("theme", b'l'),
        ("wrap", b'l'),
        ("line-range", b'r'),
    ],
    has_bare_count: false,
};

const HEAD_AND_TAIL: Syntax = Syntax {
    flags: b"qvfF",
    valued: b"n",
    long: &[("lines", b'n'), ("quiet", b'q'), ("silent", b'q'), ("verbose", b'v'), ("follow", b'f')],
    has_bare_count: true,
};

const SED: Syntax = Syntax {
    flags: b"nEru",
    valued: b"e",
    long: &[("quiet", b'n'), ("silent", b'n'), ("expression", b'e'), ("regexp-extended", b'E'), ("unbuffered", b'u')],
    has_bare_count: false,
};

/// A pager with no terminal copies its input, as `cat` does.
const PAGER: Syntax = Syntax { flags: b"FKNRSXr", valued: b"", long: &[], has_bare_count: false };

/// A place between lines, counted from one end of the input.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Edge {
    Top(usize),
    Bottom(usize),
}

const START: Edge = Edge::Top(0);
const END: Edge = Edge::Bottom(0);

/// The lines between two edges.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Span {
    from: Edge,
    to: Edge,
}

const ALL: Span = Span { from: START, to: END };

/// One program of a pipeline.
#[derive(Debug, PartialEq)]
pub struct Printer {
    spans: Vec<Span>,
    /// The line after which it stops reading, as with `sed 5q`.
    last_line: Option<usize>,
    /// Whether its output has lines added or left out, so that a later program's numbers mean something else.
    renumbers: bool,
    /// Whether it is given no file, and so reads its standard input.
    pub reads_its_input: bool,
}

impl Printer {
    pub fn of(process: &Process) -> Option<Self> {
        let args = program::call(process).args;
        program::binary_names(process).find_map(|name| Self::named(name, args))
    }

    fn named(name: &[u8], args: &[BString]) -> Option<Self> {
        if Kind::Cat.fits(name) {
            Self::whole(args, &CAT)
        } else if Kind::Nl.fits(name) {
            Self::whole(args, &NL)
        } else if Kind::Pager.fits(name) {
            Self::whole(args, &PAGER)
        } else if Kind::Bat.fits(name) {
            Self::bat(args)
        } else if Kind::Head.fits(name) {
            Self::head_or_tail(args, head_span)
        } else if Kind::Tail.fits(name) {
            Self::head_or_tail(args, tail_span)
        } else if Kind::Sed.fits(name) {
            Self::sed(args)
        } else {
            None
        }
    }

    fn new(spans: Vec<Span>, files: &[&[u8]]) -> Self {
        let renumbers = files.len() > 1 || spans.len() > 1;
        Self { spans, last_line: None, renumbers, reads_its_input: matches!(files, [] | [b"-"]) }
    }

    /// Reads the arguments of a program that prints every line.
    fn whole(args: &[BString], syntax: &Syntax) -> Option<Self> {
        let args = Arguments::parse(args, syntax)?;
        let mut printer = Self::new(vec![ALL], &args.operands);
        // `cat -s` leaves out repeated blank lines.
        if args.has_flag(b's') {
            printer.renumbers = true;
        }
        Some(printer)
    }

    fn bat(args: &[BString]) -> Option<Self> {
        let args = Arguments::parse(args, &BAT)?;
        let mut spans = args.values_of(b'r').map(bat_span).collect::<Option<Vec<_>>>()?;
        if spans.is_empty() {
            spans.push(ALL);
        }
        // Its settings may add a frame.
        Some(Self { renumbers: true, ..Self::new(spans, &args.operands) })
    }

    /// These two apply their count to each file that they are given, so several files are no obstacle.
    fn head_or_tail(args: &[BString], span_of: fn(&[u8]) -> Option<Span>) -> Option<Self> {
        let args = Arguments::parse(args, &HEAD_AND_TAIL)?;
        let span = span_of(args.values_of(b'n').last().unwrap_or(b"10"))?;
        // `tail +5` is an old way to say `-n +5`, which not every `tail` follows.
        if args.operands.iter().any(|operand| operand.starts_with(b"+")) {
            return None;
        }
        let mut printer = Self::new(vec![span], &args.operands);
        // `-v` adds a heading.
        if args.has_flag(b'v') {
            printer.renumbers = true;
        }
        Some(printer)
    }

    /// Only the commands `p` and `q` are understood, and only with line numbers.
    fn sed(args: &[BString]) -> Option<Self> {
        let mut args = Arguments::parse(args, &SED)?;
        let mut scripts: Vec<_> = args.values_of(b'e').collect();
        if scripts.is_empty() && !args.operands.is_empty() {
            scripts.push(args.operands.remove(0));
        }
        // sed counts the lines of all its files together.
        if args.operands.len() > 1 {
            return None;
        }
        let mut spans = if args.has_flag(b'n') { Vec::new() } else { vec![ALL] };
        let mut last_line: Option<usize> = None;
        for command in scripts.iter().flat_map(|script| script.split(|byte| b";\n".contains(byte))) {
            let Some((letter, address)) = command.trim_ascii().split_last() else { continue };
            match letter {
                b'p' if last_line.is_none() => spans.push(sed_span(address.trim_ascii())?),
                b'q' => {
                    let line = number(address.trim_ascii()).filter(|&line| line > 0)?;
                    last_line = Some(last_line.map_or(line, |earlier| earlier.min(line)));
                }
                _ => return None,
            }
        }
        Some(Self { last_line, ..Self::new(spans, &args.operands) })
    }

    fn prints_everything(&self) -> bool {
        self.spans == [ALL] && self.last_line.is_none()
    }

    /// How many lines lie before the edge, in an input that has `count` of them.
    fn position(&self, edge: Edge, count: usize) -> usize {
        let position = match edge {
            Edge::Top(lines) => count.min(lines),
            Edge::Bottom(lines) => count.saturating_sub(lines),
        };
        position.min(self.last_line.unwrap_or(count))
    }

    /// The lines that come out of an input that has `count` of them, in order.
    fn lines(&self, count: usize) -> Vec<Range<usize>> {
        let mut ranges: Vec<_> =
            self.spans.iter().map(|span| self.position(span.from, count)..self.position(span.to, count)).collect();
        ranges.retain(|range| !range.is_empty());
        ranges.sort_unstable_by_key(|range| range.start);
        let mut merged: Vec<Range<usize>> = Vec::new();
        for range in ranges {
            match merged.last_mut() {
                Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
                _ => merged.push(range),
            }
        }
        merged
    }
}

/// `head -n 5` prints the first five lines, and `head -n -5` all but the last five.
fn head_span(count: &[u8]) -> Option<Span> {
    let to = match count.strip_prefix(b"-") {
        Some(left_out) => Edge::Bottom(number(left_out)?),
        None => Edge::Top(number(count)?),
    };
    Some(Span { from: START, to })
}

/// `tail -n 5` and `tail -n -5` print the last five lines, and `tail -n +5` starts at the fifth.
fn tail_span(count: &[u8]) -> Option<Span> {
    let from = match count.strip_prefix(b"+") {
        Some(first) => Edge::Top(number(first)?.saturating_sub(1)),
        None => Edge::Bottom(number(count.strip_prefix(b"-").unwrap_or(count))?),
    };
    Some(Span { from, to: END })
}

/// Reads `3`, `3:7`, `3:` or `:7`.
fn bat_span(range: &[u8]) -> Option<Span> {
    let (first, last) = range.split_once_str(":").unwrap_or((range, range));
    let from = if first.is_empty() { START } else { Edge::Top(number(first)?.checked_sub(1)?) };
    let to = if last.is_empty() { END } else { Edge::Top(number(last)?) };
    Some(Span { from, to })
}

/// Reads `3`, `3,7`, `3,+4`, `3,$`, `$`, or no address at all.
fn sed_span(address: &[u8]) -> Option<Span> {
    if address.is_empty() {
        return Some(ALL);
    }
    let (first, last) = address.split_once_str(",").unwrap_or((address, address));
    if first.trim_ascii() == b"$" {
        return Some(Span { from: Edge::Bottom(1), to: END });
    }
    let first = number(first.trim_ascii())?;
    let to = match last.trim_ascii() {
        b"$" => END,
        [b'+', more @ ..] => Edge::Top(first.saturating_add(number(more)?)),
        last => Edge::Top(number(last)?.max(first)),
    };
    Some(Span { from: Edge::Top(first.checked_sub(1)?), to })
}

/// The lines that come out at the end of a pipeline, of a file that has `count` of them.
pub fn printed(pipeline: &[Printer], count: usize) -> Vec<Range<usize>> {
    let whole_file = 0..count;
    let mut lines = vec![whole_file];
    let mut is_renumbered = false;
    for printer in pipeline {
        if !printer.prints_everything() {
            if is_renumbered {
                return Vec::new();
            }
            // Nothing has been renumbered, so the input is at most one run of the file's lines.
            let Some(input) = lines.pop() else { return Vec::new() };
            let picked = printer.lines(input.len());
            lines = picked.into_iter().map(|range| input.start + range.start..input.start + range.end).collect();
        }
        if printer.renumbers {
            is_renumbered = true;
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fuzz;

    fn printer(words: Vec<BString>) -> Option<Printer> {
        Printer::of(&Process::new(Default::default(), format!("/bin/{}", words[0]).into(), words, ""))
    }

    /// The numbers of the lines that a pipeline prints of a file with 40.
    fn numbers(pipeline: &str) -> Option<Vec<usize>> {
        let printers =
            pipeline.split(" | ").map(|it| printer(shlex::split(it)?.into_iter().map(BString::from).collect()));
        Some(printed(&printers.collect::<Option<Vec<_>>>()?, 40).into_iter().flatten().map(|index| index + 1).collect())
    }

    #[test]
    fn it_agrees_with_the_programs() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("f"), (1..=40).map(|it| format!("row {it}\n")).collect::<String>()).unwrap();
        let pipelines = "cat -n f / nl -b a -w3 f / head f / head -3 f / head f -n 5 / head -qn7 f / head --lines=50 f / \
            head -n -35 f / head -n 0 f / tail f / tail -4 f / tail -n +38 f / tail --lines -2 -- f / sed -n 5p f / \
            sed -n '25,35p' f / sed -ne '1,3p;7,$p' f / sed -n -e 3,+2p -e '$p' f / sed --quiet '9,4p' f / sed 6q f / \
            sed -n '2,9p;5q' f / sed -n p f / sed -n '1,5p;4,8p' f / nl -ba f | sed -n 25,35p / cat f | head -32 | tail -3 / \
            tail -n +10 f | head -n -25 | cat -n / sed -n 50,60p f | head";
        for pipeline in pipelines.split(" / ") {
            let output = std::process::Command::new("sh").args(["-c", pipeline]).current_dir(&folder).output().unwrap();
            let mut real: Vec<_> =
                output.stdout.lines().map(|it| number(it.rsplit_once_str(" ").unwrap().1).unwrap()).collect();
            real.dedup();
            assert_eq!(numbers(pipeline), Some(real), "{pipeline}");
        }
    }

    #[test]
    fn what_is_not_certain_prints_nothing() {
        let pipelines = "head -c 99 f / head -n 1k f / tail +5 f / head -z f / sed -n /a/p f / sed s/a/b/ f / sed -n 1,5p f g / \
            sed -n 1~2p f / sed -f script f / sed -n '5q;p' f / sed -i p f / cat f | wc -l / cat f | grep . / cat f g | head / \
            cat -s f | head / head -v f | tail -1 / sed -n '1p;9p' f | head -1 / cat --help f / bat -d f / awk 1 f";
        for pipeline in pipelines.split(" / ") {
            assert_eq!(numbers(pipeline).unwrap_or_default(), [0; 0], "{pipeline}");
        }
        assert_eq!(numbers("bat --style plain -r 3:4 f"), Some(vec![3, 4]));
    }

    proptest::proptest! {
        #[test]
        fn fuzz_any_arguments_print_lines_of_the_file(
            name in "cat|nl|bat|head|tail|sed",
            args in fuzz::arguments("-|--|-n|-e|-r|lines|=|0|7|18446744073709551615|+|$|,|;|:|p|q"),
        ) {
            let pipeline = Vec::from_iter(printer([vec![name.into()], args].concat()));
            assert!(printed(&pipeline, 9).iter().all(|lines| lines.start < lines.end && lines.end <= 9));
        }
    }
}
