//! Tells by its words whether a program's output has taken in work that the program had read, in any language.

use std::sync::LazyLock;

use regex::bytes::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

static WORD: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?-u)[\w\x80-\xff]+").ok());

/// A shorter word is as likely to be a minifier's own.
const SHORTEST_TERM: usize = 3;

pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    WORD.iter().flat_map(|word| word.find_iter(text)).map(|found| found.as_bytes())
}

/// Lists the words that could be a name, and each two words with one space between them, as a message has. A number alone
/// says nothing, since dates and sizes are in many outputs.
pub fn terms(text: &[u8]) -> Vec<&[u8]> {
    let mut terms = Vec::new();
    let mut previous: Option<(usize, usize)> = None;
    for found in WORD.iter().flat_map(|word| word.find_iter(text)) {
        if found.as_bytes().iter().all(u8::is_ascii_digit) {
            previous = None;
            continue;
        }
        if found.len() >= SHORTEST_TERM {
            terms.push(found.as_bytes());
        }
        if let Some((start, end)) = previous
            && &text[end..found.start()] == b" "
        {
            terms.push(&text[start..found.end()]);
        }
        previous = Some((found.start(), found.end()));
    }
    terms
}

/// How much more often each word stands in a text after some changes than before.
#[derive(Default)]
pub struct Tally<'a>(FxHashMap<&'a [u8], i64>);

impl<'a> Tally<'a> {
    pub fn count(&mut self, text: &'a [u8], is_added: bool) {
        for word in words(text) {
            *self.0.entry(word).or_default() += if is_added { 1 } else { -1 };
        }
    }

    pub fn of(&self, word: &[u8]) -> i64 {
        self.0.get(word).copied().unwrap_or_default()
    }
}

/// Whether an output's words have come or gone as those of one added or removed line of its source have. `source` is all
/// of that work, and `explained` says how far the writer's own work accounts for a word.
pub fn is_mirrored<'a>(
    line: impl Iterator<Item = &'a [u8]>,
    is_added: bool,
    source: &Tally,
    output: &Tally,
    explained: impl Fn(&[u8]) -> i64,
) -> bool {
    let sign = if is_added { 1 } else { -1 };
    let mut changed = line.filter(|word| source.of(word) * sign > 0).peekable();
    changed.peek().is_some()
        && changed.all(|word| output.of(word) * sign > 0 && (output.of(word) - explained(word)) * sign > 0)
}

/// Whether four in five of the source's words are in the output, as they are in a bundle.
pub fn is_contained(source: &FxHashSet<&[u8]>, output: &FxHashSet<&[u8]>) -> bool {
    !source.is_empty() && 5 * source.iter().filter(|word| output.contains(*word)).count() >= 4 * source.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_are_names_and_pairs_of_words() {
        let found = terms("_('Größe ändern', x) 2027 0002_shop".as_bytes());
        assert_eq!(found, ["Größe", "ändern", "Größe ändern", "0002_shop"].map(str::as_bytes));
    }

    #[test]
    fn a_change_is_mirrored_only_by_all_of_its_words_that_nothing_else_explains() {
        let tally = |before: &'static str, after: &'static str| {
            let mut tally = Tally::default();
            tally.count(before.as_bytes(), false);
            tally.count(after.as_bytes(), true);
            tally
        };
        let source = tally("wait = 30", "wait = 60 * n");
        let line = b"wait = 60 * n";
        assert!(is_mirrored(words(line), true, &source, &tally("e=30", "e=60*n"), |_| 0));
        assert!(!is_mirrored(words(line), true, &source, &tally("e=30", "e=60"), |_| 0));
        assert!(!is_mirrored(words(line), true, &source, &tally("e=30", "e=60*n"), |_| 1));
        assert!(is_mirrored(words(b"wait = 30"), false, &source, &tally("e=30", "e=1"), |_| 0));
    }
}
