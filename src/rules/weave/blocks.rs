//! The blocks of a text, as its indentation, blank lines and brackets show them. Nothing here knows a language.
//!
//! A line's *depth* is its indentation. A run of lines is *whole* if it starts at its outermost depth, and what
//! follows it is neither the rest of its body nor its closing bracket.

use std::ops::Range;

use bstr::ByteSlice;
use rustc_hash::FxHashSet;

use super::diff;

/// At most this many blank lines are passed over in search of a neighbour.
const MAX_BLANKS: usize = 16;

/// The words that end or continue a block in languages which use no bracket for that.
const CLOSING_WORDS: [&[u8]; 8] = [b"end", b"fi", b"done", b"esac", b"else", b"elif", b"except", b"finally"];

pub fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii_start().is_empty()
}

/// Measures the indentation, in which a tab counts as eight spaces. A blank line has no depth.
pub fn depth(line: &[u8]) -> Option<usize> {
    let mut depth = 0;
    for &byte in line {
        match byte {
            b'\t' => depth += 8,
            b' ' => depth += 1,
            b'\r' | b'\n' | b'\x0c' => {}
            _ => return Some(depth),
        }
    }
    None
}

/// Gives the least depth among these lines, or `None` if they are all blank.
pub fn outermost(lines: &[&[u8]]) -> Option<usize> {
    lines.iter().filter_map(|line| depth(line)).min()
}

/// Whether the line ends or continues a block that began above it.
pub fn closes(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    if matches!(line, [b')' | b']' | b'}', ..] | [b'<', b'/', ..]) {
        return true;
    }
    let word_length = line.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let (word, rest) = line.split_at(word_length);
    CLOSING_WORDS.contains(&word) && (rest.is_empty() || rest.ends_with(b":") || rest == b";")
}

/// Whether the line belongs to the one below it, as an attribute, a decorator or a doc comment does.
pub fn leads_in(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    line.starts_with(b"#[") || line.starts_with(b"///") || (line.starts_with(b"@") && !line.ends_with(b";"))
}

/// The first of these lines that isn't blank.
pub fn first_text<'a>(lines: &[&'a [u8]]) -> Option<&'a [u8]> {
    lines.iter().copied().find(|line| !is_blank(line))
}

/// Whether the line is part of a block whose outermost lines are at this depth and stand above it.
pub fn continues(line: &[u8], outer: usize) -> bool {
    depth(line).is_some_and(|depth| depth > outer || (depth == outer && closes(line)))
}

/// Whether these lines begin in the middle of a block, and go on beyond its end.
pub fn starts_inside(lines: &[&[u8]]) -> bool {
    first_text(lines).zip(outermost(lines)).is_some_and(|(first, outer)| continues(first, outer))
}

/// How a run of lines lies among the blocks of its text. Less is better.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    /// This many of its two ends cut through a block.
    torn_ends: u8,
    /// It ends with a line that belongs to the one below.
    parts_a_lead_in: bool,
    lacks_a_blank_edge: bool,
}

impl Fit {
    pub fn of(text: &[&[u8]], span: Range<usize>) -> Self {
        let lines = &text[span.clone()];
        let next = first_text(&text[span.end..text.len().min(span.end + MAX_BLANKS)]);
        let ends_inside = next.zip(outermost(lines)).is_some_and(|(next, outer)| continues(next, outer));
        Self {
            torn_ends: u8::from(starts_inside(lines)) + u8::from(ends_inside),
            parts_a_lead_in: lines.last().is_some_and(|last| leads_in(last)),
            lacks_a_blank_edge: !lines.first().into_iter().chain(lines.last()).any(|line| is_blank(line)),
        }
    }

    pub fn is_whole(self) -> bool {
        self.torn_ends == 0
    }
}

/// Whether any of these lines is nested in another of them.
pub fn has_body(lines: &[&[u8]]) -> bool {
    outermost(lines).is_some_and(|outer| lines.iter().any(|line| depth(line) > Some(outer)))
}

/// The lines that say what a run of blocks is: those at its outermost depth, such as `fn total() {` or `import os`.
/// Closing lines and attributes say nothing, and nor does the comment above a block.
fn headings<'a>(lines: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let outer = outermost(lines);
    let mut found = Vec::new();
    // These are the outermost lines since the last blank line or body.
    let mut recent = Vec::new();
    for &line in lines {
        if is_blank(line) {
            found.append(&mut recent);
        } else if depth(line) > outer {
            found.extend(recent.pop());
            recent.clear();
        } else if diff::is_significant(line) && !closes(line) && !leads_in(line) {
            recent.push(line);
        }
    }
    found.append(&mut recent);
    found
}

/// Whether two runs of lines define or state the same thing, so that a text with both would have it twice.
pub fn share_a_heading(a: &[&[u8]], b: &[&[u8]]) -> bool {
    let known: FxHashSet<_> = headings(a).into_iter().collect();
    headings(b).iter().any(|line| known.contains(line))
}

/// How many of the `others` go above `inserted`, when both are put between the lines `above` and `below`.
/// It is none, unless the blocks or the paragraphs say otherwise.
pub fn count_above(inserted: &[&[u8]], others: &[&[u8]], above: Option<&[u8]>, below: Option<&[u8]>) -> usize {
    let (Some(&first), Some(&last), Some(outer)) = (inserted.first(), inserted.last(), outermost(inserted)) else {
        return 0;
    };
    if starts_inside(inserted) || below.is_some_and(|below| continues(below, outer)) {
        return 0;
    }
    // The rest of the block above stays with that block.
    let block = others.iter().take_while(|line| is_blank(line) || continues(line, outer)).count();
    let mut count = others[..block].iter().rposition(|line| !is_blank(line)).map_or(0, |index| index + 1);
    let follows_text = above.is_some_and(|above| !is_blank(above));
    if count > 0 && !follows_text {
        count = block;
    }
    if is_blank(first) && follows_text {
        // It starts a paragraph, so it comes after the end of the paragraph above.
        count += others[count..].iter().take_while(|line| !is_blank(line)).count();
    } else if leads_in(last) {
        count = others.len();
    } else if !follows_text && !is_blank(last) && below.is_some_and(|below| !is_blank(below)) {
        // It is the top of the paragraph below.
        count = count.max(others.iter().rposition(|line| is_blank(line)).map_or(0, |index| index + 1));
    }
    count
}

/// Whether these lines leave a bracket, a string, a comment or a statement open that their indentation doesn't show.
/// `outer` is the depth of the outermost of them.
pub fn leave_something_open(lines: &[&[u8]], outer: usize) -> bool {
    let mut brackets = 0_i64;
    let mut comments = 0_i64;
    let mut open_quotes = [false; 3];
    for line in lines {
        let text = line.trim_ascii();
        if depth(line) == Some(outer) {
            if matches!(text, [.., b'(' | b'[' | b'{']) || text.starts_with(b"#if") {
                brackets += 1;
            }
            if matches!(text, [b')' | b']' | b'}', ..]) || text.starts_with(b"#endif") {
                brackets -= 1;
            }
        }
        if text.starts_with(b"/*") || text.starts_with(b"<!--") {
            comments += 1;
        }
        if text.ends_with(b"*/") || text.ends_with(b"-->") {
            comments -= 1;
        }
        for (is_open, quote) in open_quotes.iter_mut().zip(["\"\"\"", "'''", "`"]) {
            if text.find_iter(quote).count() % 2 == 1 {
                *is_open = !*is_open;
            }
        }
    }
    let last = lines.last().map_or(&[][..], |line| line.trim_ascii());
    brackets > 0 || comments > 0 || open_quotes.contains(&true) || last.ends_with(b"\\") || leads_in(last)
}
