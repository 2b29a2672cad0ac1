//! Lines as a page shows them: a file at one revision with what that revision changed, cut to size.

use bstr::ByteSlice;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::rules::weave::{Author, LineId, Mode, Shape, Snapshot, Weave, diff};
use crate::rules::{RepoPath, Revision, SessionId, Time, text};
use crate::system::content::Content;
use crate::work::team::comments::{self, Anchor};

const MAX_DIFF_ROWS: usize = 400;
const MAX_LINE_BYTES: usize = 1000;
/// Where a long line first differs from its other form, this many bytes before that are shown.
const LEAD_IN_BYTES: usize = 200;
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
    /// The text is only a part of the line.
    pub is_cut: bool,
    /// Which line of the file's weave this is, where that is known.
    pub anchor: Option<Anchor>,
    /// An agent answers for the line, or for its removal.
    pub has_agent: bool,
}

/// Which part of a diff is wanted.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Extent {
    /// This many rows are left out at the start.
    pub skipped: usize,
    pub has_whole_lines: bool,
}

/// The lines of a weave that the two sides of a diff are thought to be made of.
pub(super) struct Identities<'a> {
    pub weave: &'a Weave,
    pub lines: [Vec<LineId>; 2],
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
    /// Makes the row for one of `lines`. Of a long line it shows the part where its change begins.
    pub(super) fn new(weave: &Weave, lines: &[Placed], index: usize, is_whole: bool) -> Self {
        let Placed { id, change, number } = lines[index];
        let mut line = weave.text(id);
        if number == 1 {
            line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        }
        let content = line.lines().next().unwrap_or_default();
        let is_cut = !is_whole && content.len() > MAX_LINE_BYTES;
        let text = if is_cut {
            let other = counterpart(weave, lines, index).map(|other| weave.text(other));
            excerpt(content, other.unwrap_or_default())
        } else {
            text::line(content)
        };
        let ends_with_crlf = line.ends_with(b"\r\n");
        Self { change, number, text, follows_gap: false, ends_with_crlf, is_cut, anchor: None, has_agent: false }
    }

    pub(super) fn identify(&mut self, weave: &Weave, id: LineId) {
        let is_removal = self.change == RowKind::Removed;
        self.anchor = Some(Anchor::new(weave, id, is_removal));
        self.has_agent = comments::has_agent(weave, id, is_removal);
    }
}

/// Returns the line that a changed one replaces, or is replaced by.
fn counterpart(weave: &Weave, lines: &[Placed], index: usize) -> Option<LineId> {
    let own = lines[index];
    if own.change == RowKind::Kept {
        return None;
    }
    let start = lines[..index].iter().rposition(|line| line.change == RowKind::Kept).map_or(0, |kept| kept + 1);
    let stretch = lines[start..].iter().take_while(|line| line.change != RowKind::Kept);
    let (alike, others): (Vec<&Placed>, Vec<_>) = stretch.partition(|line| line.change == own.change);
    let replaced = weave.lineage(own.id).nth(1);
    let paired =
        others.iter().find(|other| Some(other.id) == replaced || weave.lineage(other.id).nth(1) == Some(own.id));
    let ordinal = alike.iter().position(|line| line.id == own.id)?;
    paired.or(others.get(ordinal)).map(|line| line.id)
}

/// Cuts a long line down to the part in which it first differs from `other`.
fn excerpt(line: &[u8], other: &[u8]) -> String {
    let common = line.iter().zip(other).take_while(|(a, b)| a == b).count();
    let start = if common + LEAD_IN_BYTES > MAX_LINE_BYTES { character_start(line, common - LEAD_IN_BYTES) } else { 0 };
    let end = character_start(line, line.len().min(start + MAX_LINE_BYTES));
    let before = if start > 0 { "…" } else { "" };
    let after = if end < line.len() { "…" } else { "" };
    format!("{before}{}{after}", text::line(&line[start..end]))
}

/// Goes back from an offset to the start of the UTF-8 character that it is in.
fn character_start(line: &[u8], offset: usize) -> usize {
    let is_start = |at: &usize| line.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
    (offset.saturating_sub(3)..=offset).rfind(is_start).unwrap_or(offset)
}

impl Identities<'_> {
    /// Finds the line of the real weave for each line that one side of a comparison has in the weave `compared`.
    fn matched(&self, side: usize, compared: &Weave, lines: &[LineId]) -> FxHashMap<LineId, LineId> {
        let own = &self.lines[side];
        let shown: Vec<_> = lines.iter().map(|&id| without_ending(compared.text(id))).collect();
        let known: Vec<_> = own.iter().map(|&id| without_ending(self.weave.text(id))).collect();
        diff::matches(&shown, &known).into_iter().map(|(shown, known)| (lines[shown], own[known])).collect()
    }
}

/// A branch may have other line endings than the checkout, and other commas at the ends of lines.
fn without_ending(line: &[u8]) -> &[u8] {
    line.trim_end_with(|c| matches!(c, ',' | '\r' | '\n'))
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

    /// Describes a landing with its changed lines and those near them.
    pub(super) fn of_landing(weave: &Weave, rev: Revision, extent: Extent) -> Self {
        Self::with_lines(weave, rev, extent).0
    }

    /// As [`Self::of_landing`]. It also returns the line that each row shows.
    fn with_lines(weave: &Weave, rev: Revision, extent: Extent) -> (Self, Vec<LineId>) {
        let lines = lines_at(weave, rev);
        let mut diff = Self { skipped: extent.skipped, ..Self::summary(weave, rev, &lines) };
        let mut shown = Vec::new();
        let mut previous = None;
        for index in (0..lines.len()).filter(|&index| is_near_a_change(&lines, index)).skip(extent.skipped) {
            if diff.rows.len() == MAX_DIFF_ROWS {
                diff.has_more = true;
                break;
            }
            let follows_gap = previous.is_some_and(|previous| previous + 1 != index);
            diff.rows.push(Row { follows_gap, ..Row::new(weave, &lines, index, extent.has_whole_lines) });
            shown.push(lines[index].id);
            previous = Some(index);
        }
        (diff, shown)
    }

    /// Compares two snapshots as if one landing had made `new` of `old`, so that a branch's change reads as a file's
    /// does.
    pub(super) fn between(old: &Snapshot, new: &Snapshot, extent: Extent, identities: Option<Identities>) -> Self {
        let mut weave = Weave::new(old);
        let old_lines = weave.live().to_vec();
        let patch = weave.plan(new, &Author::plain(SessionId::UNKNOWN));
        weave.apply(&patch, SessionId::UNKNOWN, Time::default());
        let (mut diff, shown) = Self::with_lines(&weave, weave.rev(), extent);
        let Some(identities) = identities else { return diff };
        let before = identities.matched(0, &weave, &old_lines);
        let after = identities.matched(1, &weave, weave.live());
        for (row, line) in diff.rows.iter_mut().zip(shown) {
            let side = if row.change == RowKind::Removed { &before } else { &after };
            if let Some(&id) = side.get(&line) {
                row.identify(identities.weave, id);
            }
        }
        diff
    }

    pub fn has_cut_lines(&self) -> bool {
        self.rows.iter().any(|row| row.is_cut)
    }

    /// Returns how many rows to skip for the part before this one.
    pub fn skipped_before(&self) -> usize {
        self.skipped.saturating_sub(MAX_DIFF_ROWS)
    }
}
