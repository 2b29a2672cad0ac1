//! Among diffs of one size, prefers the one with fewest hunks.

use std::ops::Range;

/// A run that has joined another may be able to slide again.
const MAX_ROUNDS: usize = 4;

/// Slides each run of changed items on one side until it joins another, or faces a change on the
/// other side. Failing both, it ends as low as it can go.
pub(super) fn gather(items: &[u32], kept: &mut [bool], other: &[bool]) {
    let faces_change: Vec<_> = other.split(|&kept| kept).map(|run| !run.is_empty()).collect();
    let mut run = Run { items, kept, span: 0..0, kept_above: 0 };
    while run.span.start < items.len() {
        run.grow();
        if !run.span.is_empty() {
            run.settle(&faces_change);
        }
        run.span = run.span.end + 1..run.span.end + 1;
        run.kept_above += 1;
    }
}

/// A run of changed items on one side of a diff.
struct Run<'a> {
    items: &'a [u32],
    kept: &'a mut [bool],
    span: Range<usize>,
    /// This many common items stand above the run.
    kept_above: usize,
}

impl Run<'_> {
    fn settle(&mut self, faces_change: &[bool]) {
        for _ in 0..MAX_ROUNDS {
            let length = self.span.len();
            while self.slide_up() {}
            let mut facing = None;
            loop {
                if faces_change[self.kept_above] {
                    facing = Some(self.kept_above);
                }
                if !self.slide_down() {
                    break;
                }
            }
            if self.span.len() == length {
                while facing.is_some_and(|place| place < self.kept_above) && self.slide_up() {}
                return;
            }
        }
    }

    /// Moves the run up by one item if the diff stays right, and says whether it did.
    fn slide_up(&mut self) -> bool {
        let Range { start, end } = self.span;
        if start == 0 || self.items[start - 1] != self.items[end - 1] {
            return false;
        }
        self.kept.swap(start - 1, end - 1);
        self.span = start - 1..end - 1;
        self.kept_above -= 1;
        self.grow();
        true
    }

    /// Moves the run down by one item if the diff stays right, and says whether it did.
    fn slide_down(&mut self) -> bool {
        let Range { start, end } = self.span;
        if self.items.get(end) != Some(&self.items[start]) {
            return false;
        }
        self.kept.swap(start, end);
        self.span = start + 1..end + 1;
        self.kept_above += 1;
        self.grow();
        true
    }

    /// Takes in the changed items on either side.
    fn grow(&mut self) {
        self.span.start -= self.kept[..self.span.start].iter().rev().take_while(|&&kept| !kept).count();
        self.span.end += self.kept[self.span.end..].iter().take_while(|&&kept| !kept).count();
    }
}
