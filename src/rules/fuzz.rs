//! Input for fuzzing the parsers: their own words, spliced with stray bytes. `PROPTEST_CASES` sets how many.

use bstr::BString;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// `words` are separated by `|`.
pub fn bytes(words: &str, most: usize) -> impl Strategy<Value = Vec<u8>> + use<> {
    let words = words.split('|').chain(["\n", "\r\n", " ", "é", "\u{feff}", "\u{202e}"]).map(Vec::from);
    let piece = prop_oneof![5 => select(Vec::from_iter(words)), 1 => vec(any::<u8>(), 0..3)];
    vec(piece, 0..=most).prop_map(|pieces| pieces.concat())
}

/// A command's arguments, which hold no NUL.
pub fn arguments(words: &str) -> impl Strategy<Value = Vec<BString>> + use<> {
    vec(bytes(words, 2).prop_map(|word| word.into_iter().filter(|&byte| byte != 0).collect()), 0..8)
}

pub fn is_printable(text: &str) -> bool {
    text.chars().all(|c| c == '\t' || c == '\n' || !c.is_control())
}
