//! Which lines `cat`, `nl`, `bat`, `head`, `tail` and `sed` print, by their arguments. Pure. What can't be parsed
//! prints nothing.

use std::ops::Range;

use bstr::{BString, ByteSlice};

use super::known::Trait;
use super::{Process, program};

/// A place between lines, counted from one end of the input.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Edge {
    Top(usize),
    Bottom(usize),
}

const ALL: (Edge, Edge) = (Edge::Top(0), Edge::Bottom(0));

/// One program of a pipeline.
#[derive(Debug, PartialEq)]
pub struct Printer {
    spans: Vec<(Edge, Edge)>,
    /// It reads no further.
    limit: usize,
    /// Its output has lines added or left out, so a later program's numbers mean something else.
    renumbers: bool,
    /// It is given no file.
    pub reads_its_input: bool,
}

/// The options, each with its value, and the operands.
type Words<'a> = (Vec<(u8, &'a [u8])>, Vec<&'a [u8]>);

/// `known` has the letters of the options, with `:` after one that takes a value. `long` gives other names for
/// those, as `name=letter`.
fn words<'a>(args: &'a [BString], known: &str, long: &str) -> Option<Words<'a>> {
    let takes_value = |letter: u8| known.as_bytes().find_byte(letter).map(|at| known[at + 1..].starts_with(':'));
    let (mut options, mut operands, mut args) = (Vec::new(), Vec::new(), args.iter().map(|arg| arg.as_slice()));
    while let Some(arg) = args.next() {
        match arg {
            b"--" => operands.extend(args.by_ref()),
            [b'-', b'-', option @ ..] => {
                let (name, value) = option.split_once_str("=").map_or((option, None), |(name, it)| (name, Some(it)));
                let letter =
                    long.split(' ').find_map(|it| it.as_bytes().strip_prefix(name)?.strip_prefix(b"=")?.first())?;
                options.push((*letter, if takes_value(*letter)? { value.or_else(|| args.next())? } else { &[] }));
            }
            [b'-', count @ ..] if known.contains('#') && number(count).is_some() => options.push((b'n', count)),
            [b'-', letters @ ..] if !letters.is_empty() => {
                for (at, &letter) in letters.iter().enumerate() {
                    if takes_value(letter).filter(|_| letter != b':')? {
                        options.push((
                            letter,
                            Some(&letters[at + 1..]).filter(|it| !it.is_empty()).or_else(|| args.next())?,
                        ));
                        break;
                    }
                    options.push((letter, &[]));
                }
            }
            _ => operands.push(arg),
        }
    }
    Some((options, operands))
}

fn number(text: &[u8]) -> Option<usize> {
    text.iter().all(u8::is_ascii_digit).then(|| text.to_str().ok()?.parse().ok())?
}

impl Printer {
    pub fn of(process: &Process) -> Option<Self> {
        let args = program::invocation(process).1;
        program::binary_names(process).find_map(|name| match name {
            _ if Trait::Cat.fits(name) => Self::copying(
                args,
                "AbeEnstTuv",
                "number=n number-nonblank=b show-all=A show-ends=E show-tabs=T show-nonprinting=v squeeze-blank=s",
            ),
            _ if Trait::Nl.fits(name) => Self::copying(
                args,
                "b:n:w:i:v:l:S:ps:",
                "body-numbering=b number-format=n number-width=w number-separator=s",
            ),
            _ if Trait::Bat.fits(name) => Self::bat(args),
            _ if Trait::Head.fits(name) => Self::end(args, true),
            _ if Trait::Tail.fits(name) => Self::end(args, false),
            _ if Trait::Sed.fits(name) => Self::sed(args),
            _ if Trait::Pager.fits(name) => Self::copying(args, "FKNRSXr", ""),
            _ => None,
        })
    }

    fn new(spans: Vec<(Edge, Edge)>, operands: &[&[u8]], renumbers: bool) -> Self {
        let renumbers = renumbers || operands.len() > 1 || spans.len() > 1;
        Self { spans, limit: usize::MAX, renumbers, reads_its_input: matches!(operands, [] | [b"-"]) }
    }

    fn copying(args: &[BString], known: &str, long: &str) -> Option<Self> {
        let (options, operands) = words(args, known, long)?;
        Some(Self::new(vec![ALL], &operands, options.contains(&(b's', &[]))))
    }

    fn bat(args: &[BString]) -> Option<Self> {
        let long =
            "plain=p number=n show-all=A no-pager=P language=l style=l paging=l color=l theme=l wrap=l line-range=r";
        let (options, operands) = words(args, "pnAPl:r:", long)?;
        let span = |range: &[u8]| {
            let (first, last) = range.split_once_str(":").unwrap_or((range, range));
            let first = if first.is_empty() { 0 } else { number(first)?.checked_sub(1)? };
            Some((Edge::Top(first), if last.is_empty() { ALL.1 } else { Edge::Top(number(last)?) }))
        };
        let spans: Vec<_> =
            options.iter().filter(|(letter, _)| *letter == b'r').map(|(_, it)| span(it)).collect::<Option<_>>()?;
        // Its settings may add a frame.
        Some(Self::new(if spans.is_empty() { vec![ALL] } else { spans }, &operands, true))
    }

    /// Each file that `head` or `tail` is given has its own end.
    fn end(args: &[BString], is_head: bool) -> Option<Self> {
        let (options, operands) = words(args, "#n:qvfF", "lines=n quiet=q silent=q verbose=v follow=f")?;
        let span = match (options.iter().rfind(|(letter, _)| *letter == b'n').map_or(&b"10"[..], |it| it.1), is_head) {
            ([b'-', count @ ..], true) => (ALL.0, Edge::Bottom(number(count)?)),
            (count, true) => (ALL.0, Edge::Top(number(count)?)),
            ([b'+', first @ ..], false) => (Edge::Top(number(first)?.saturating_sub(1)), ALL.1),
            (count, false) => (Edge::Bottom(number(count.strip_prefix(b"-").unwrap_or(count))?), ALL.1),
        };
        // `tail +5` is an old way to say `-n +5`.
        let is_plain = !operands.iter().any(|operand| operand.starts_with(b"+"));
        is_plain.then(|| Self::new(vec![span], &operands, options.contains(&(b'v', &[]))))
    }

    fn sed(args: &[BString]) -> Option<Self> {
        let (options, mut operands) =
            words(args, "ne:Eru", "quiet=n silent=n expression=e regexp-extended=E unbuffered=u")?;
        let mut scripts: Vec<_> =
            options.iter().filter(|(letter, _)| *letter == b'e').map(|(_, script)| *script).collect();
        if scripts.is_empty() && !operands.is_empty() {
            scripts.push(operands.remove(0));
        }
        let is_quiet = options.contains(&(b'n', &[]));
        let (mut spans, mut limit) = (Vec::from_iter((!is_quiet).then_some(ALL)), usize::MAX);
        let commands = scripts.iter().flat_map(|script| script.split(|byte| b";\n".contains(byte)));
        for command in commands.map(<[u8]>::trim_ascii).filter(|command| !command.is_empty()) {
            match command.split_last()? {
                (b'p', address) if limit == usize::MAX => spans.push(sed_span(address.trim_ascii())?),
                (b'q', address) => limit = limit.min(number(address.trim_ascii()).filter(|&line| line > 0)?),
                _ => return None,
            }
        }
        // It counts the lines of all its files together.
        (operands.len() <= 1).then(|| Self { limit, ..Self::new(spans, &operands, false) })
    }

    /// The lines that come out of an input with this many, in order.
    fn lines(&self, count: usize) -> Vec<Range<usize>> {
        let place = |edge| match edge {
            Edge::Top(lines) => count.min(lines).min(self.limit),
            Edge::Bottom(lines) => count.saturating_sub(lines).min(self.limit),
        };
        let mut ranges: Vec<_> = self.spans.iter().map(|&(from, to)| place(from)..place(to)).collect();
        ranges.retain(|range| !range.is_empty());
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, last| (next.start <= last.end).then(|| last.end = last.end.max(next.end)).is_some());
        ranges
    }
}

fn sed_span(address: &[u8]) -> Option<(Edge, Edge)> {
    let (first, last) = address.split_once_str(",").unwrap_or((address, address));
    let first = match first.trim_ascii() {
        b"" => return address.is_empty().then_some(ALL),
        b"$" => return Some((Edge::Bottom(1), ALL.1)),
        first => number(first)?,
    };
    let last = match last.trim_ascii() {
        b"$" => ALL.1,
        [b'+', more @ ..] => Edge::Top(first.saturating_add(number(more)?)),
        last => Edge::Top(number(last)?.max(first)),
    };
    Some((Edge::Top(first.checked_sub(1)?), last))
}

/// The lines of a file with this many that come out at the end of a pipeline.
pub fn printed(pipeline: &[Printer], count: usize) -> Vec<Range<usize>> {
    let (mut lines, mut is_renumbered) = (Vec::from_iter(Some(0..count)), false);
    for printer in pipeline {
        if printer.spans != [ALL] || printer.limit != usize::MAX {
            let Some(input) = lines.pop().filter(|_| !is_renumbered) else { return Vec::new() };
            lines =
                printer.lines(input.len()).into_iter().map(|it| input.start + it.start..input.start + it.end).collect();
        }
        is_renumbered |= printer.renumbers;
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
