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

/// For each word or sign that survives from `old` to `new`, the indexes of its line in both, in order.
pub fn word_links(old: &[&[u8]], new: &[&[u8]]) -> Vec<(usize, usize)> {
    fn placed<'a>(lines: &[&'a [u8]]) -> (Vec<usize>, Vec<&'a [u8]>) {
        let of_line = |(index, line): (usize, &&'a [u8])| words(line).map(move |word| (index, word));
        lines.iter().enumerate().flat_map(of_line).unzip()
    }
    if old.iter().chain(new).map(|line| line.len()).sum::<usize>() > MAX_WORDED_BYTES {
        return (0..old.len()).zip(0..new.len()).collect();
    }
    let ((old_lines, old_words), (new_lines, new_words)) = (placed(old), placed(new));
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
