//! Lines as a page shows them: a file at one revision with what that revision changed, cut to size.

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::rules::weave::{Author, LineId, Mode, Shape, Snapshot, Weave};
use crate::rules::{RepoPath, Revision, SessionId, Time, text};
use crate::system::content::Content;

const MAX_DIFF_ROWS: usize = 400;
const MAX_LINE_BYTES: usize = 1000;
const CONTEXT: usize = 3;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RowKind {
    Removed,
    Added,
    Kept,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub change: RowKind,
    /// The line's number in the file after the change, counted from 1. A removed line has the number of the line below
    /// it.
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
    /// How many rows were skipped before these.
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
    pub fn new(change: RowKind, number: usize, line: &[u8], follows_gap: bool) -> Self {
        let line = if number == 1 { line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line) } else { line };
        // Only the start of a minified file's one line is worth escaping.
        let text = text::clip(&text::content_line(&line[..line.len().min(MAX_LINE_BYTES + 8)]), MAX_LINE_BYTES);
        Self { change, number, text, follows_gap, ends_with_crlf: line.ends_with(b"\r\n") }
    }
}

impl Body {
    pub(super) fn of_line(line: &[u8]) -> Self {
        if line.ends_with(b"\n") {
            Self::Text
        } else if Content::is_large(line) {
            Self::TooLarge
        } else {
            Self::Binary
        }
    }
}

/// One line of a file at some revision, or one that the revision removed.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub id: LineId,
    pub change: RowKind,
    pub number: usize,
}

impl Placed {
    pub fn row(&self, weave: &Weave, follows_gap: bool) -> Row {
        Row::new(self.change, self.number, weave.text(self.id), follows_gap)
    }
}

/// Returns a revision's lines together with those that it removed. In each changed stretch the removed lines come first,
/// as in any diff. A binary file has no lines.
pub(super) fn lines_at(weave: &Weave, rev: Revision) -> Vec<Placed> {
    let mut lines = Vec::new();
    for id in weave.all() {
        let line = weave.line(id);
        let change = match (line.was_live_at(rev.previous()), line.was_live_at(rev)) {
            (true, true) => RowKind::Kept,
            (false, true) => RowKind::Added,
            (true, false) => RowKind::Removed,
            (false, false) => continue,
        };
        if weave.text(id).ends_with(b"\n") {
            lines.push(Placed { id, change, number: 0 });
        }
    }
    for stretch in lines.split_mut(|line| line.change == RowKind::Kept) {
        stretch.sort_by_key(|line| line.change);
    }
    let mut number = 1;
    for line in &mut lines {
        line.number = number;
        if line.change != RowKind::Removed {
            number += 1;
        }
    }
    lines
}

/// Returns the kind of content that a revision has, and its first line.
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

fn is_executable(shape: &Shape) -> bool {
    shape.exists && shape.mode == Mode::Executable
}

fn lacks_newline(shape: &Shape) -> bool {
    shape.exists && shape.unterminated > 0 && shape.mode != Mode::Symlink
}

/// Says what a revision changed that its lines don't show.
fn remarks(weave: &Weave, rev: Revision, lines: &[Placed]) -> Vec<String> {
    if rev == Revision::BASELINE {
        return Vec::new();
    }
    let mut remarks = remarks_on_the_file(weave, rev);
    remarks.extend(remarks_on_the_encoding(weave, lines));
    remarks
}

fn remarks_on_the_file(weave: &Weave, rev: Revision) -> Vec<String> {
    let before = weave.shape_at(rev.previous());
    let after = weave.shape_at(rev);
    let (old_body, old_first_line) = body_at(weave, rev.previous());
    let (new_body, new_first_line) = body_at(weave, rev);
    let old_kind = kind(before, old_body);
    let new_kind = kind(after, new_body);
    let stays = before.exists && after.exists;
    let mut remarks = Vec::new();
    if stays && before.path != after.path {
        remarks.push(format!("Moved from {}.", before.path));
    }
    if stays && old_kind != new_kind {
        remarks.push(format!("It was {old_kind}, and is {new_kind} now."));
    }
    if after.mode == Mode::Symlink && after.exists && !before.exists {
        remarks.push("It is a symlink, and its line is where it leads.".to_owned());
    }
    if stays && old_kind == new_kind && new_body != Body::Text && old_first_line != new_first_line {
        remarks.push("Its content changed.".to_owned());
    }
    if is_executable(after) && !is_executable(before) {
        remarks.push("It is executable now.".to_owned());
    }
    if stays && is_executable(before) && after.mode == Mode::Regular {
        remarks.push("It is no longer executable.".to_owned());
    }
    if lacks_newline(after) && !lacks_newline(before) {
        remarks.push("Its last line has no newline now.".to_owned());
    }
    if stays && lacks_newline(before) && !lacks_newline(after) && new_kind == "text" {
        remarks.push("Its last line has a newline now.".to_owned());
    }
    remarks
}

/// Compares the first removed line with the first added one, for their line endings and byte order marks.
fn remarks_on_the_encoding(weave: &Weave, lines: &[Placed]) -> Vec<String> {
    let removed = lines.iter().filter(|line| line.change == RowKind::Removed).map(|line| weave.text(line.id));
    let added = lines.iter().filter(|line| line.change == RowKind::Added).map(|line| weave.text(line.id));
    let (Some(old), Some(new)) = (removed.clone().next(), added.clone().next()) else { return Vec::new() };
    let mut remarks = Vec::new();
    if line_ending(old) != line_ending(new) {
        let is_same_text = removed.map(|line| line.lines().next()).eq(added.map(|line| line.lines().next()));
        let what = if is_same_text { "Only the line endings changed" } else { "Line endings changed" };
        remarks.push(format!("{what}, from {} to {}.", line_ending(old), line_ending(new)));
    }
    match (old.starts_with(BYTE_ORDER_MARK), new.starts_with(BYTE_ORDER_MARK)) {
        (false, true) => remarks.push("It has a byte order mark now.".to_owned()),
        (true, false) => remarks.push("It has no byte order mark now.".to_owned()),
        _ => {}
    }
    remarks
}

fn line_ending(line: &[u8]) -> &'static str {
    if line.ends_with(b"\r\n") { "CRLF" } else { "LF" }
}

fn is_near_a_change(lines: &[Placed], index: usize) -> bool {
    let near = &lines[index.saturating_sub(CONTEXT)..lines.len().min(index + CONTEXT + 1)];
    near.iter().any(|line| line.change != RowKind::Kept)
}

impl Diff {
    /// Describes a revision, and leaves the rows empty.
    pub(super) fn summary(weave: &Weave, rev: Revision, lines: &[Placed]) -> Self {
        let before = weave.shape_at(rev.previous());
        let after = weave.shape_at(rev);
        let is_moved = before.exists && before.path != after.path;
        Self {
            path: after.path.clone(),
            body: body_at(weave, if after.exists { rev } else { rev.previous() }).0,
            added: lines.iter().filter(|line| line.change == RowKind::Added).count(),
            removed: lines.iter().filter(|line| line.change == RowKind::Removed).count(),
            rows: Vec::new(),
            skipped: 0,
            has_more: false,
            from: if is_moved { Some(before.path.clone()) } else { None },
            exists: [before.exists, after.exists],
            remarks: remarks(weave, rev, lines),
        }
    }

    /// Describes a landing with its changed lines and those near them, leaving out the first `skipped` of those rows.
    pub(super) fn of_landing(weave: &Weave, rev: Revision, skipped: usize) -> Self {
        let lines = lines_at(weave, rev);
        let mut diff = Self { skipped, ..Self::summary(weave, rev, &lines) };
        let mut previous = None;
        for index in (0..lines.len()).filter(|&index| is_near_a_change(&lines, index)).skip(skipped) {
            if diff.rows.len() == MAX_DIFF_ROWS {
                diff.has_more = true;
                break;
            }
            let follows_gap = previous.is_some_and(|previous| previous + 1 != index);
            diff.rows.push(lines[index].row(weave, follows_gap));
            previous = Some(index);
        }
        diff
    }

    /// Compares two snapshots as if one landing had made `new` of `old`, so that a branch's change reads as a file's
    /// does.
    pub(super) fn between(old: &Snapshot, new: &Snapshot, skipped: usize) -> Self {
        let mut weave = Weave::new(old);
        let patch = weave.plan(new, &Author::plain(SessionId::UNKNOWN));
        weave.apply(&patch, SessionId::UNKNOWN, Time::default());
        Self::of_landing(&weave, weave.rev(), skipped)
    }

    /// Returns how many rows to skip for the part before this one.
    pub fn skipped_before(&self) -> usize {
        self.skipped.saturating_sub(MAX_DIFF_ROWS)
    }
}
