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
use std::ops::Range;

use rustc_hash::FxHashMap;

use change::trimmed;
pub use change::{Change, size};
pub use unified::unified;
pub use words::{is_significant, pair, word_links, words};

/// Lists the changes that turn `old` into `new`. They are in order, with at least one common item between any two.
pub fn changes<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<Change> {
    let whole = trimmed(old, new, Change { old: 0..old.len(), new: 0..new.len() });
    if whole.is_empty() {
        return Vec::new();
    }
    if whole.old.is_empty() || whole.new.is_empty() || whole.old.len() + whole.new.len() == 2 {
        return vec![whole];
    }
    let prefix = whole.old.start;
    let items = Numbered::new(&old[whole.old], &new[whole.new]);
    let mut kept = patience::common(&items.old, &items.new, items.symbols);
    compact::gather(&items.old, &mut kept.old, &kept.new);
    compact::gather(&items.new, &mut kept.new, &kept.old);

    let mut found = Vec::new();
    let mut next_old = 0;
    let mut next_new = 0;
    while next_old <= kept.old.len() && next_new <= kept.new.len() {
        let change = Change { old: changed_run(&kept.old, next_old), new: changed_run(&kept.new, next_new) };
        next_old = change.old.end + 1;
        next_new = change.new.end + 1;
        if !change.is_empty() {
            found.push(change.shifted(prefix, prefix));
        }
    }
    found
}

/// Gives the run of changed items that starts at `start`, which may be empty.
fn changed_run(kept: &[bool], start: usize) -> Range<usize> {
    start..start + kept[start..].iter().take_while(|&&kept| !kept).count()
}

/// Lists the [`changes`] within one stretch of the two sides.
pub fn changes_within<T: Eq + Hash>(old: &[T], new: &[T], stretch: &Change) -> Vec<Change> {
    let mut found = changes(&old[stretch.old.clone()], &new[stretch.new.clone()]);
    for change in &mut found {
        *change = change.shifted(stretch.old.start, stretch.new.start);
    }
    found
}

/// Lists the index pairs of the items that `old` and `new` have in common, in order.
pub fn matches<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<(usize, usize)> {
    unchanged(&changes(old, new), old.len())
}

/// Lists the index pairs of the items that lie between these changes to `old_length` items.
pub fn unchanged(changes: &[Change], old_length: usize) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    let mut next_old = 0;
    let mut next_new = 0;
    for change in changes {
        pairs.extend((next_old..change.old.start).zip(next_new..));
        next_old = change.old.end;
        next_new = change.new.end;
    }
    pairs.extend((next_old..old_length).zip(next_new..));
    pairs
}

/// The two sides as numbers, which are quicker to compare. An old item and a new one are equal if their numbers are.
struct Numbered {
    old: Vec<u32>,
    new: Vec<u32>,
    /// Every number is below this.
    symbols: usize,
}

impl Numbered {
    fn new<T: Eq + Hash>(old_items: &[T], new_items: &[T]) -> Self {
        let mut numbers = FxHashMap::default();
        let mut old = Vec::with_capacity(old_items.len());
        for item in old_items {
            let next = numbers.len() as u32;
            old.push(*numbers.entry(item).or_insert(next));
        }
        let mut symbols = numbers.len();
        let mut new = Vec::with_capacity(new_items.len());
        for item in new_items {
            if let Some(&number) = numbers.get(item) {
                new.push(number);
            } else {
                // What only the new side has can match nothing, so it needs no room in the table.
                new.push(symbols as u32);
                symbols += 1;
            }
        }
        Self { old, new, symbols }
    }
}
