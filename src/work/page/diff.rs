//! Lines as a page shows them: a file at one revision with what that revision changed, cut to size.

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::rules::weave::{Author, LineId, Mode, Shape, Snapshot, Weave};
use crate::rules::{RepoPath, Revision, SessionId, Time, text};
use crate::system::content::Content;

const MAX_DIFF_ROWS: usize = 400;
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
    pub ends_with_crlf: bool,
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
    /// How many rows were skipped before these, and whether any follow.
    pub skipped: usize,
    pub has_more: bool,
    /// Where a moved file was.
    pub from: Option<RepoPath>,
    /// Whether the file is there before and after.
    pub exists: [bool; 2],
    /// Sentences on what the lines don't show.
    pub remarks: Vec<String>,
}

impl Row {
    pub fn new(change: Change, number: usize, line: &[u8], follows_gap: bool) -> Self {
        let line = line.strip_prefix(b"\xef\xbb\xbf").filter(|_| number == 1).unwrap_or(line);
        // Only the start of a minified file's one line is worth escaping.
        let text = text::clip(&text::content_line(&line[..line.len().min(MAX_LINE_BYTES + 8)]), MAX_LINE_BYTES);
        Self { change, number, text, follows_gap, ends_with_crlf: line.ends_with(b"\r\n") }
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

/// In each changed stretch the removed lines come first, as in any diff. A binary file has none.
pub(super) fn lines_at(weave: &Weave, rev: Revision) -> Vec<Placed> {
    let placed = |id| {
        let change = match [rev.previous(), rev].map(|rev| weave.line(id).was_live_at(rev)) {
            [true, true] => Change::Kept,
            [false, true] => Change::Added,
            [true, false] => Change::Removed,
            [false, false] => return None,
        };
        weave.text(id).ends_with(b"\n").then_some(Placed { id, change, number: 0 })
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

/// What kind of content a revision has.
fn body_at(weave: &Weave, rev: Revision) -> (Body, Option<LineId>) {
    let first = weave.all().find(|&id| weave.line(id).was_live_at(rev));
    (first.map_or(Body::Text, |id| Body::of_line(weave.text(id))), first)
}

fn kind(shape: &Shape, body: Body) -> &'static str {
    match (shape.mode, body) {
        (Mode::Symlink, _) => "a symlink",
        (_, Body::Text) => "text",
        (_, Body::Binary) => "binary",
        (_, Body::TooLarge) => "too large to show",
    }
}

fn remarks(weave: &Weave, rev: Revision, lines: &[Placed]) -> Vec<String> {
    let [before, after] = [rev.previous(), rev].map(|rev| weave.shape_at(rev));
    let [(was, first_before), (is, first)] = [rev.previous(), rev].map(|rev| body_at(weave, rev));
    let (was_kind, is_kind, stays) = (kind(before, was), kind(after, is), before.exists && after.exists);
    let changed = |change| lines.iter().filter(move |line| line.change == change).map(|line| weave.text(line.id));
    let bare = |change| changed(change).map(|line| line.lines().next());
    let is_crlf = |change| changed(change).next().map(|line| line.ends_with(b"\r\n"));
    let is_executable = |shape: &Shape| shape.exists && shape.mode == Mode::Executable;
    let lacks_newline = |shape: &Shape| shape.exists && shape.unterminated > 0 && shape.mode != Mode::Symlink;
    let mut remarks = Vec::new();
    let mut remark =
        |holds: bool, words: &str| remarks.extend((holds && rev > Revision::BASELINE).then(|| words.to_owned()));
    remark(stays && before.path != after.path, &format!("Moved from {}.", before.path));
    remark(stays && was_kind != is_kind, &format!("It was {was_kind}, and is {is_kind} now."));
    remark(
        after.mode == Mode::Symlink && after.exists && !before.exists,
        "It is a symlink, and its line is where it leads.",
    );
    remark(stays && was_kind == is_kind && is != Body::Text && first_before != first, "Its content changed.");
    remark(after.exists && is_executable(after) && !is_executable(before), "It is executable now.");
    remark(stays && is_executable(before) && after.mode == Mode::Regular, "It is no longer executable.");
    remark(lacks_newline(after) && !lacks_newline(before), "Its last line has no newline now.");
    remark(
        stays && lacks_newline(before) && !lacks_newline(after) && is_kind == "text",
        "Its last line has a newline now.",
    );
    if let [Some(old), Some(new)] = [Change::Removed, Change::Added].map(is_crlf) {
        let (only, name) =
            (bare(Change::Removed).eq(bare(Change::Added)), |is_crlf| if is_crlf { "CRLF" } else { "LF" });
        let what = if only { "Only the line endings changed" } else { "Line endings changed" };
        remark(old != new, &format!("{what}, from {} to {}.", name(old), name(new)));
    }
    let marks =
        [Change::Removed, Change::Added].map(|change| changed(change).next().map(|it| it.starts_with(b"\xef\xbb\xbf")));
    remark(marks == [Some(false), Some(true)], "It has a byte order mark now.");
    remark(marks == [Some(true), Some(false)], "It has no byte order mark now.");
    remarks
}

impl Diff {
    /// All but the rows.
    pub(super) fn summary(weave: &Weave, rev: Revision, lines: &[Placed]) -> Self {
        let count = |change| lines.iter().filter(|line| line.change == change).count();
        let [before, after] = [rev.previous(), rev].map(|rev| weave.shape_at(rev));
        Self {
            path: after.path.clone(),
            body: body_at(weave, if after.exists { rev } else { rev.previous() }).0,
            added: count(Change::Added),
            removed: count(Change::Removed),
            rows: Vec::new(),
            skipped: 0,
            has_more: false,
            from: (before.exists && before.path != after.path).then(|| before.path.clone()),
            exists: [before.exists, after.exists],
            remarks: remarks(weave, rev, lines),
        }
    }

    /// The changed lines and those near them, after the first `skipped`.
    pub(super) fn of_landing(weave: &Weave, rev: Revision, skipped: usize) -> Self {
        let lines = lines_at(weave, rev);
        let mut diff = Self { skipped, ..Self::summary(weave, rev, &lines) };
        let is_near_change = |&index: &usize| {
            let near = &lines[index.saturating_sub(CONTEXT)..lines.len().min(index + CONTEXT + 1)];
            near.iter().any(|line| line.change != Change::Kept)
        };
        let mut near = (0..lines.len()).filter(is_near_change).skip(skipped).peekable();
        let mut next = near.peek().copied().unwrap_or_default();
        for index in near.by_ref().take(MAX_DIFF_ROWS) {
            diff.rows.push(lines[index].row(weave, std::mem::replace(&mut next, index + 1) != index));
        }
        Self { has_more: near.next().is_some(), ..diff }
    }

    /// As if one landing had made the one of the other, so that a branch's change reads as a file's does.
    pub(super) fn between(old: &Snapshot, new: &Snapshot, skipped: usize) -> Self {
        let mut weave = Weave::new(old);
        let patch = weave.plan(new, &Author::plain(SessionId::UNKNOWN));
        weave.apply(&patch, SessionId::UNKNOWN, Time::default());
        Self::of_landing(&weave, weave.rev(), skipped)
    }

    /// The same rows a page earlier.
    pub fn skipped_before(&self) -> usize {
        self.skipped.saturating_sub(MAX_DIFF_ROWS)
    }
}
