//! Keeps a block with its name. A diff may pair the body of one function with that of another which happens to have
//! the same statement, and then shows the first one's heading as removed here and added there.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::blocks;
use super::borders::Texts;
use super::diff::{self, Change};

/// A diff that keeps more headings may be this many times as large. One that is larger still is about moved blocks.
const MAX_GROWTH: usize = 3;

/// The diff, or another that keeps more of the headings which stand once in each text.
pub(super) fn keep_headings(texts: Texts, changes: Vec<Change>) -> Vec<Change> {
    let lost = lost_headings(texts, &changes);
    let Some(&depth) = lost.iter().min() else { return changes };
    let pinned = pinned_diff(texts, depth);
    let keeps_more = count_down_to(depth, &lost_headings(texts, &pinned)) < count_down_to(depth, &lost);
    if keeps_more && diff::size(&pinned) <= MAX_GROWTH * diff::size(&changes) { pinned } else { changes }
}

/// Counts the headings that are no deeper than `limit`. The blocks within them go where their outer blocks go.
fn count_down_to(limit: usize, depths: &[usize]) -> usize {
    depths.iter().filter(|&&depth| depth <= limit).count()
}

/// The indexes of those among these lines that open a block.
fn headings<'a>(text: &'a [&[u8]], span: Range<usize>) -> impl Iterator<Item = usize> + 'a {
    span.filter(|&index| {
        let opens = text.get(index + 1).is_some_and(|next| blocks::depth(next) > blocks::depth(text[index]));
        opens && diff::is_significant(text[index])
    })
}

/// The depth of each single heading that the diff both removes and adds.
fn lost_headings(texts: Texts, changes: &[Change]) -> Vec<usize> {
    let removed = changes.iter().flat_map(|change| headings(texts.old, change.old.clone()));
    let removed: FxHashSet<_> = removed.map(|index| texts.old[index]).collect();
    if removed.is_empty() {
        return Vec::new();
    }
    let added = changes.iter().flat_map(|change| headings(texts.new, change.new.clone()));
    let moved: FxHashSet<_> = added.map(|index| texts.new[index]).filter(|line| removed.contains(line)).collect();
    if moved.is_empty() {
        return Vec::new();
    }
    let single = single_headings(texts.old, usize::MAX).into_iter().map(|index| texts.old[index]);
    single.filter(|line| moved.contains(line)).filter_map(blocks::depth).collect()
}

/// The headings that stand once in the text, down to this depth.
fn single_headings(text: &[&[u8]], depth: usize) -> Vec<usize> {
    let mut counts = FxHashMap::<_, usize>::default();
    let mut found: Vec<_> = headings(text, 0..text.len()).collect();
    for &index in &found {
        *counts.entry(text[index]).or_default() += 1;
    }
    found.retain(|&index| counts[text[index]] == 1 && blocks::depth(text[index]) <= Some(depth));
    found
}

/// Pairs the single headings first, and then the lines between them.
fn pinned_diff(Texts { old, new }: Texts, depth: usize) -> Vec<Change> {
    let old_headings = single_headings(old, depth);
    let new_headings = single_headings(new, depth);
    let old_names: Vec<_> = old_headings.iter().map(|&index| old[index]).collect();
    let new_names: Vec<_> = new_headings.iter().map(|&index| new[index]).collect();
    let pins = diff::matches(&old_names, &new_names).into_iter().map(|(a, b)| (old_headings[a], new_headings[b]));
    let mut changes = Vec::new();
    let mut old_start = 0;
    let mut new_start = 0;
    for (old_end, new_end) in pins.chain([(old.len(), new.len())]) {
        changes.extend(diff::changes_within(old, new, &Change { old: old_start..old_end, new: new_start..new_end }));
        old_start = old_end + 1;
        new_start = new_end + 1;
    }
    changes
}
