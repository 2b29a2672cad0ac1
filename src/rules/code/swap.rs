//! Recognises a change that only puts one word for another, as a rename does.

use bstr::ByteSlice;

use super::words::word_places;

/// A longer line is data, and a longer word is no name.
const MAX_LINE_BYTES: usize = 16 << 10;
const MAX_WORD_BYTES: usize = 100;

/// A part of a word that is shorter than this says too little.
const MIN_PART_BYTES: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Swap {
    pub old: String,
    pub new: String,
}

impl Swap {
    /// Returns each swap that alone would turn every old line into its new one, the longest first.
    ///
    /// There may be several, since `sed` also replaces within longer words: `subtotal` may have become `subbasket`
    /// because `total` was renamed, or because it was itself.
    pub fn explaining<'a>(lines: impl Iterator<Item = [&'a [u8]; 2]> + Clone) -> Vec<Self> {
        let mut words = Vec::new();
        for [old, new] in lines.clone() {
            if !add_differing_words(old, new, &mut words) {
                return Vec::new();
            }
        }
        words.sort_unstable();
        words.dedup();
        let Some(&shortest) = words.iter().min_by_key(|[old, _]| old.len()) else { return Vec::new() };
        let mut swaps = Self::within(shortest);
        swaps.retain(|swap| {
            let is_whole = swap.old == shortest[0];
            // Whatever replaces a part of a word replaces it wherever it stands.
            let is_thorough = || lines.clone().all(|[old, new]| old.replace(&swap.old, &swap.new) == new);
            words.iter().all(|[old, new]| old.replace(&swap.old, &swap.new) == *new) && (is_whole || is_thorough())
        });
        swaps
    }

    /// Whether one line is another with a word swapped.
    pub fn turns(old: &[u8], new: &[u8]) -> bool {
        !Self::explaining([[old, new]].into_iter()).is_empty()
    }

    /// Returns the two words, and all that is left of them without some of what they start and end with alike.
    fn within([old, new]: [&str; 2]) -> Vec<Self> {
        let front = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
        let back = old.bytes().rev().zip(new.bytes().rev()).take_while(|(a, b)| a == b).count();
        let mut swaps = Vec::new();
        for start in 0..=front {
            for cut in 0..=back {
                if let Some(old_part) = old.get(start..old.len() - cut)
                    && let Some(new_part) = new.get(start..new.len() - cut)
                    && (old_part == old || old_part.len() >= MIN_PART_BYTES)
                    && is_name(old_part)
                    && is_name(new_part)
                {
                    swaps.push(Self { old: old_part.to_owned(), new: new_part.to_owned() });
                }
            }
        }
        swaps.sort_by_key(|swap| std::cmp::Reverse(swap.old.len()));
        swaps
    }
}

fn is_name(word: &str) -> bool {
    word.len() <= MAX_WORD_BYTES && word.starts_with(|c: char| !c.is_ascii_digit())
}

/// Says whether the lines differ only in words, and adds those.
fn add_differing_words<'a>(old: &'a [u8], new: &'a [u8], words: &mut Vec<[&'a str; 2]>) -> bool {
    if old.len().max(new.len()) > MAX_LINE_BYTES {
        return false;
    }
    let mut old_end = 0;
    let mut new_end = 0;
    for (old_word, new_word) in word_places(old).zip(word_places(new)) {
        if old[old_end..old_word.start] != new[new_end..new_word.start] {
            return false;
        }
        old_end = old_word.end;
        new_end = new_word.end;
        if old[old_word.clone()] != new[new_word.clone()] {
            match (old[old_word].to_str(), new[new_word].to_str()) {
                (Ok(old), Ok(new)) if is_name(old) && is_name(new) => words.push([old, new]),
                _ => return false,
            }
        }
    }
    old[old_end..] == new[new_end..]
}
