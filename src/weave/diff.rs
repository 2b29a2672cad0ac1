//! Diffs of lines and of words, which know nothing of owners.

use std::hash::Hash;
use std::ops::Range;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use similar::{Algorithm, DiffTag};

/// Past this a diff settles for larger hunks, so that a worst case can't stall other writers.
const PATIENCE: Duration = Duration::from_secs(1);

/// A longer hunk isn't compared word by word.
const MAX_WORDED_BYTES: usize = 64 * 1024;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// In order, with at least one common item between any two.
pub fn changes<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<Change> {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let whole = Change { old: start..old.len() - end, new: start..new.len() - end };
    if whole.old.is_empty() && whole.new.is_empty() {
        return Vec::new();
    }
    if whole.old.is_empty() || whole.new.is_empty() || whole.old.len() + whole.new.len() == 2 {
        return vec![whole];
    }
    let mut numbers = FxHashMap::default();
    let [old, new] = [&old[whole.old], &new[whole.new]].map(|items| {
        let number = |item| {
            let next = numbers.len();
            *numbers.entry(item).or_insert(next)
        };
        items.iter().map(number).collect::<Vec<_>>()
    });
    let (mut found, mut next) = (Vec::new(), (start, start));
    let common =
        similar::capture_diff_slices_deadline(Algorithm::Patience, &old, &new, Some(Instant::now() + PATIENCE));
    let common = common.iter().filter(|op| op.tag() == DiffTag::Equal).map(|op| (op.old_range(), op.new_range()));
    for (old, new) in common.filter(|(old, _)| !old.is_empty()).chain([(old.len()..old.len(), new.len()..new.len())]) {
        if next != (start + old.start, start + new.start) {
            found.push(Change { old: next.0..start + old.start, new: next.1..start + new.start });
        }
        next = (start + old.end, start + new.end);
    }
    found
}

/// The index pairs of the items that `old` and `new` have in common, in order.
pub fn matches<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<(usize, usize)> {
    let (mut pairs, mut next) = (Vec::new(), (0, 0));
    for change in changes(old, new) {
        pairs.extend((next.0..change.old.start).zip(next.1..));
        next = (change.old.end, change.new.end);
    }
    pairs.extend((next.0..old.len()).zip(next.1..));
    pairs
}

/// Whether a line says something, unlike a blank line or a lone brace.
pub fn is_significant(line: &[u8]) -> bool {
    line.iter().any(is_word_byte)
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii()
}

/// For each word or sign that survives from `old` to `new`, the indexes of its line in both, in order.
pub fn word_links(old: &[&[u8]], new: &[&[u8]]) -> Vec<(usize, usize)> {
    fn words<'a>(lines: &[&'a [u8]]) -> (Vec<usize>, Vec<&'a [u8]>) {
        let of_line = |(index, line): (usize, &&'a [u8])| {
            let pieces = line.chunk_by(|a, b| is_word_byte(a) && is_word_byte(b));
            pieces.filter(|word| !word[0].is_ascii_whitespace()).map(move |word| (index, word))
        };
        lines.iter().enumerate().flat_map(of_line).unzip()
    }
    if old.iter().chain(new).map(|line| line.len()).sum::<usize>() > MAX_WORDED_BYTES {
        return (0..old.len()).zip(0..new.len()).collect();
    }
    let ((old_lines, old_words), (new_lines, new_words)) = (words(old), words(new));
    matches(&old_words, &new_words).into_iter().map(|(a, b)| (old_lines[a], new_lines[b])).collect()
}

/// Says which new line stands in for which old one: those that share most words, then the rest in order.
pub fn pair(old: &[&[u8]], new: &[&[u8]]) -> Vec<(usize, usize)> {
    let mut anchors: Vec<(usize, usize, usize)> = Vec::new();
    if old.len() != new.len() && !old.is_empty() && !new.is_empty() {
        for run in word_links(old, new).chunk_by(|a, b| a == b) {
            let link = (run[0].0, run[0].1, run.len());
            match anchors.last_mut() {
                Some(last) if last.0 == link.0 || last.1 == link.1 => {
                    *last = if link.2 > last.2 { link } else { *last }
                }
                _ => anchors.push(link),
            }
        }
    }
    let (mut pairs, mut next) = (Vec::new(), (0, 0));
    for (a, b, _) in anchors {
        pairs.extend((next.0..a).zip(next.1..b));
        pairs.push((a, b));
        next = (a + 1, b + 1);
    }
    pairs.extend((next.0..old.len()).zip(next.1..new.len()));
    pairs
}
