//! Diffs of lines and of words, which know nothing of owners.
//!
//! The answer depends on the input alone. Time and memory grow in step with its length, since a
//! stretch that is too tangled for that gets larger hunks rather than the smallest.

mod change;
mod compact;
mod myers;
mod patience;
#[cfg(test)]
mod tests;
mod unified;
mod words;

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub use change::Change;
use change::trimmed;
pub use unified::unified;
pub use words::{is_significant, pair, word_links, words};

/// In order, with at least one common item between any two.
pub fn changes<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<Change> {
    let whole = trimmed(old, new, Change { old: 0..old.len(), new: 0..new.len() });
    if whole.old.is_empty() && whole.new.is_empty() {
        return Vec::new();
    }
    if whole.old.is_empty() || whole.new.is_empty() || whole.old.len() + whole.new.len() == 2 {
        return vec![whole];
    }
    let start = whole.old.start;
    let (items, symbols) = numbered([&old[whole.old], &new[whole.new]]);
    let [mut old, mut new] = patience::common(&items, symbols);
    compact::gather(&items[0], &mut old, &new);
    compact::gather(&items[1], &mut new, &old);

    let changed = |kept: &[bool], at: usize| at..at + kept[at..].iter().take_while(|&&kept| !kept).count();
    let (mut found, mut next) = (Vec::new(), (0, 0));
    while next.0 <= old.len() && next.1 <= new.len() {
        let (old, new) = (changed(&old, next.0), changed(&new, next.1));
        next = (old.end + 1, new.end + 1);
        if !(old.is_empty() && new.is_empty()) {
            found.push(Change { old: start + old.start..start + old.end, new: start + new.start..start + new.end });
        }
    }
    found
}

/// As [`changes`], for one stretch of the two sides.
pub fn changes_within<T: Eq + Hash>(old: &[T], new: &[T], stretch: &Change) -> Vec<Change> {
    let mut found = changes(&old[stretch.old.clone()], &new[stretch.new.clone()]);
    for Change { old, new } in &mut found {
        *old = stretch.old.start + old.start..stretch.old.start + old.end;
        *new = stretch.new.start + new.start..stretch.new.start + new.end;
    }
    found
}

/// The index pairs of the items that `old` and `new` have in common, in order.
pub fn matches<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<(usize, usize)> {
    unchanged(&changes(old, new), old.len())
}

/// The index pairs of the items that lie between these changes to `old_length` items.
pub fn unchanged(changes: &[Change], old_length: usize) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    let mut next = (0, 0);
    for change in changes {
        pairs.extend((next.0..change.old.start).zip(next.1..));
        next = (change.old.end, change.new.end);
    }
    pairs.extend((next.0..old_length).zip(next.1..));
    pairs
}

/// Gives equal items one number, and says how many numbers there are.
fn numbered<T: Eq + Hash>(sides: [&[T]; 2]) -> ([Vec<u32>; 2], usize) {
    let mut numbers = FxHashMap::default();
    let mut number = |item| {
        let next = numbers.len() as u32;
        *numbers.entry(item).or_insert(next)
    };
    let old = sides[0].iter().map(&mut number).collect();
    // What only the new side has can match nothing, so it needs no room in the table.
    let mut symbols = numbers.len();
    let number = |item| {
        numbers.get(item).copied().unwrap_or_else(|| {
            symbols += 1;
            symbols as u32 - 1
        })
    };
    ([old, sides[1].iter().map(number).collect()], symbols)
}
