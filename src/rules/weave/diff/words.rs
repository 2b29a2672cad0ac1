//! Compares lines word by word, to tell which new line stands in for which old one.

use super::matches;

/// A longer hunk isn't compared word by word.
const MAX_WORDED_BYTES: usize = 64 * 1024;

/// Whether a line says something, unlike a blank line or a lone brace.
pub fn is_significant(line: &[u8]) -> bool {
    line.iter().any(is_word_byte)
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii()
}

/// A line's words and signs, without the space between them.
pub fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.chunk_by(|a, b| is_word_byte(a) && is_word_byte(b)).filter(|word| !word[0].is_ascii_whitespace())
}

/// Gives each word of these lines, and the index of the line that it is in.
fn words_with_lines<'a>(lines: &[&'a [u8]]) -> (Vec<&'a [u8]>, Vec<usize>) {
    let mut found = Vec::new();
    let mut indexes = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        for word in words(line) {
            found.push(word);
            indexes.push(index);
        }
    }
    (found, indexes)
}

/// Lists, in order, the old and the new line of each word or sign that survives from `old` to `new`.
pub fn word_links(old: &[&[u8]], new: &[&[u8]]) -> Vec<(usize, usize)> {
    if old.iter().chain(new).map(|line| line.len()).sum::<usize>() > MAX_WORDED_BYTES {
        return (0..old.len()).zip(0..new.len()).collect();
    }
    let (old_words, old_lines) = words_with_lines(old);
    let (new_words, new_lines) = words_with_lines(new);
    matches(&old_words, &new_words).into_iter().map(|(a, b)| (old_lines[a], new_lines[b])).collect()
}

/// An old line and a new line that have some words in common.
struct Likeness {
    old: usize,
    new: usize,
    words: usize,
}

/// Says which new line stands in for which old one. It pairs those that share most words, and then the rest in order.
pub fn pair(old: &[&[u8]], new: &[&[u8]]) -> Vec<(usize, usize)> {
    let mut anchors: Vec<Likeness> = Vec::new();
    if old.len() != new.len() && !old.is_empty() && !new.is_empty() {
        for run in word_links(old, new).chunk_by(|a, b| a == b) {
            let likeness = Likeness { old: run[0].0, new: run[0].1, words: run.len() };
            match anchors.last_mut() {
                Some(last) if last.old == likeness.old || last.new == likeness.new => {
                    if likeness.words > last.words {
                        *last = likeness;
                    }
                }
                _ => anchors.push(likeness),
            }
        }
    }
    let mut pairs = Vec::new();
    let mut next_old = 0;
    let mut next_new = 0;
    for anchor in anchors {
        pairs.extend((next_old..anchor.old).zip(next_new..anchor.new));
        pairs.push((anchor.old, anchor.new));
        next_old = anchor.old + 1;
        next_new = anchor.new + 1;
    }
    pairs.extend((next_old..old.len()).zip(next_new..new.len()));
    pairs
}
