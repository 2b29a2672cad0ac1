//! Lines as a page shows them: a file at one revision with what that revision changed, cut to size.

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::base::{RepoPath, Revision, text};
use crate::content::Content;
use crate::weave::{LineId, Weave};

pub(super) const MAX_DIFF_ROWS: usize = 400;
const MAX_LINE_BYTES: usize = 1000;
const CONTEXT: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Change {
    Removed,
    Added,
    Kept,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub change: Change,
    /// In the file after the change, counted from 1. A removed line has the number of the line below it.
    pub number: usize,
    pub text: String,
    /// Lines were left out above this one.
    pub follows_gap: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Body {
    Text,
    Binary,
    TooLarge,
}

#[derive(Serialize, Deserialize)]
pub struct Diff {
    pub path: RepoPath,
    pub body: Body,
    pub added: usize,
    pub removed: usize,
    pub rows: Vec<Row>,
}

impl Row {
    pub(super) fn new(change: Change, number: usize, line: &[u8], follows_gap: bool) -> Self {
        let line = line.strip_prefix(b"\xef\xbb\xbf").filter(|_| number == 1).unwrap_or(line);
        // Only the start of a minified file's one line is worth escaping.
        let text = text::clip(&text::content_line(&line[..line.len().min(MAX_LINE_BYTES + 8)]), MAX_LINE_BYTES);
        Self { change, number, text, follows_gap }
    }
}

impl Body {
    pub(super) fn of_line(line: &[u8]) -> Self {
        match () {
            () if line.ends_with_str("\n") => Self::Text,
            () if Content::is_large(line) => Self::TooLarge,
            () => Self::Binary,
        }
    }
}

/// One line of a file at some revision, or one that the revision removed.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub id: LineId,
    pub change: Change,
    pub number: usize,
}

impl Placed {
    pub fn row(&self, weave: &Weave, follows_gap: bool) -> Row {
        Row::new(self.change, self.number, weave.text(self.id), follows_gap)
    }
}

/// In each changed stretch the removed lines come first, as in any diff.
pub(super) fn lines_at(weave: &Weave, rev: Revision) -> Vec<Placed> {
    let placed = |id| {
        let change = match [rev.previous(), rev].map(|rev| weave.line(id).was_live_at(rev)) {
            [true, true] => Change::Kept,
            [false, true] => Change::Added,
            [true, false] => Change::Removed,
            [false, false] => return None,
        };
        Some(Placed { id, change, number: 0 })
    };
    let mut lines: Vec<_> = weave.all().filter_map(placed).collect();
    lines.split_mut(|line| line.change == Change::Kept).for_each(|stretch| stretch.sort_by_key(|line| line.change));
    let mut number = 1;
    for line in &mut lines {
        line.number = number;
        number += usize::from(line.change != Change::Removed);
    }
    lines
}

impl Diff {
    /// The counts, with no rows yet.
    pub(super) fn summary(weave: &Weave, rev: Revision, lines: &[Placed]) -> Self {
        let count = |change| lines.iter().filter(|line| line.change == change).count();
        let shown = lines.iter().rfind(|line| line.change != Change::Removed).or(lines.first());
        Self {
            path: weave.shape_at(rev).path.clone(),
            body: shown.map_or(Body::Text, |line| Body::of_line(weave.text(line.id))),
            added: count(Change::Added),
            removed: count(Change::Removed),
            rows: Vec::new(),
        }
    }

    pub(super) fn of_landing(weave: &Weave, rev: Revision) -> Self {
        let lines = lines_at(weave, rev);
        let mut diff = Self::summary(weave, rev, &lines);
        let is_near_change = |&index: &usize| {
            let near = &lines[index.saturating_sub(CONTEXT)..lines.len().min(index + CONTEXT + 1)];
            diff.body == Body::Text && near.iter().any(|line| line.change != Change::Kept)
        };
        let shown: Vec<_> = (0..lines.len()).filter(is_near_change).take(MAX_DIFF_ROWS).collect();
        let mut next = shown.first().copied().unwrap_or_default();
        for index in shown {
            diff.rows.push(lines[index].row(weave, std::mem::replace(&mut next, index + 1) != index));
        }
        diff
    }

    /// How many changed lines the rows leave out.
    pub fn omitted(&self) -> usize {
        (self.added + self.removed).saturating_sub(self.rows.iter().filter(|row| row.change != Change::Kept).count())
    }
}
