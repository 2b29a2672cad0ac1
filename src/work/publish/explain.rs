//! Narrows a check that fails on a branch, and passes with everyone's work, down to the others' lines that it needs.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;

use super::survey::{Pending, Survey};
use super::views::Composer;
use crate::rules::weave::diff::{self, Change};
use crate::rules::{RepoPath, Result, SessionId, text};
use crate::work::view::{Item, Version, View};

/// It stops narrowing after this many runs, with what it has by then.
const MAX_RUNS: usize = 40;

const MAX_SHOWN: usize = 30;

/// One way in which everyone's work differs from the branch's.
#[derive(Clone)]
struct Piece<'a> {
    path: &'a RepoPath,
    /// This is `None` where the whole file is the piece.
    lines: Option<Change>,
}

/// Returns what to tell whoever published the task.
pub fn explain(composer: &Composer, task: SessionId, passes: impl Fn(View) -> Result<bool>) -> Result<String> {
    let (own, _) = composer.of_group(BTreeSet::from([task]))?;
    let (all, _) = composer.of_group(composer.everyone())?;
    if !passes(all.clone())? {
        return Ok("It fails with everyone's work too, so it lacks nobody's lines.".into());
    }
    if passes(own.clone())? {
        return Ok(
            "It passes in `ortak try`, so the cause is an ignored file, the branch's base, or what was left out of it."
                .into(),
        );
    }
    let mut runs = 0;
    let mut passes_with = |pieces: &[Piece]| {
        runs += 1;
        if runs > MAX_RUNS { Ok(false) } else { passes(with_pieces(&own, &all, pieces)) }
    };
    let by_change = narrow(pieces_between(&own, &all), &mut passes_with)?;
    let by_line = narrow(split_insertions(by_change), &mut passes_with)?;
    let mut findings = Findings { survey: composer.survey, task, rows: Vec::new(), owners: BTreeMap::new() };
    for piece in &by_line {
        findings.add(&all, piece);
    }
    Ok(findings.report())
}

fn text_lines<'a>(view: &'a View, path: &RepoPath) -> Option<Vec<&'a [u8]>> {
    match view.files.get(path)? {
        Item::Bytes(Version { bytes, .. }) if !bytes.contains(&0) => Some(bytes.lines_with_terminator().collect()),
        _ => None,
    }
}

fn pieces_between<'a>(own: &View, all: &'a View) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    for (path, item) in &all.files {
        if own.files.get(path) == Some(item) {
            continue;
        }
        let changes = match (text_lines(own, path), text_lines(all, path)) {
            (Some(old), Some(new)) => diff::changes(&old, &new),
            _ => Vec::new(),
        };
        if changes.is_empty() {
            pieces.push(Piece { path, lines: None });
        }
        for change in changes {
            pieces.push(Piece { path, lines: Some(change) });
        }
    }
    pieces
}

/// Makes each inserted line a piece of its own.
fn split_insertions(pieces: Vec<Piece>) -> Vec<Piece> {
    let mut split = Vec::new();
    for piece in pieces {
        match &piece.lines {
            Some(Change { old, new }) if old.is_empty() => {
                for at in new.clone() {
                    split.push(Piece { path: piece.path, lines: Some(Change { old: old.clone(), new: at..at + 1 }) });
                }
            }
            _ => split.push(piece),
        }
    }
    split
}

fn with_pieces(own: &View, all: &View, pieces: &[Piece]) -> View {
    let mut view = own.clone();
    for of_file in pieces.chunk_by(|a, b| a.path == b.path) {
        let path = of_file[0].path;
        let Some(mut item) = all.files.get(path).cloned() else { continue };
        if of_file[0].lines.is_some()
            && let Item::Bytes(version) = &mut item
            && let Some(old) = text_lines(own, path)
            && let Some(new) = text_lines(all, path)
        {
            let mut mixed = Vec::new();
            let mut next = 0;
            for change in of_file.iter().filter_map(|piece| piece.lines.as_ref()) {
                mixed.extend_from_slice(&old[next..change.old.start]);
                mixed.extend_from_slice(&new[change.new.clone()]);
                next = change.old.end;
            }
            mixed.extend_from_slice(&old[next..]);
            version.bytes = mixed.concat().into();
        }
        view.files.insert(path.clone(), item);
    }
    view
}

/// Leaves out ever smaller runs of them, for as long as the rest passes.
fn narrow<T: Clone>(mut needed: Vec<T>, passes: &mut impl FnMut(&[T]) -> Result<bool>) -> Result<Vec<T>> {
    let mut size = needed.len();
    while size > 1 {
        size = size.min(needed.len()).div_ceil(2);
        let mut start = 0;
        while start < needed.len() && size < needed.len() {
            let rest = [&needed[..start], needed.get(start + size..).unwrap_or_default()].concat();
            if passes(&rest)? {
                needed = rest;
            } else {
                start += size;
            }
        }
    }
    Ok(needed)
}

/// The needed pieces, in words.
struct Findings<'a> {
    survey: &'a Survey,
    task: SessionId,
    rows: Vec<String>,
    /// How many of the rows are each task's.
    owners: BTreeMap<SessionId, usize>,
}

impl Findings<'_> {
    fn add(&mut self, all: &View, piece: &Piece) {
        let path = piece.path;
        let is_there = |file: &&Pending| file.path() == path || file.weave.head_shape().path == *path;
        let Some(file) = self.survey.files.iter().rfind(is_there) else { return };
        if file.is_generated {
            self.rows.push(format!("{path}, which is generated: make it again on the branch with --run"));
            self.rows.dedup();
            return;
        }
        match &piece.lines {
            Some(change) if change.new.is_empty() => {
                self.add_unplaced(file, path, &format!("the deletion above line {}", change.new.start + 1));
            }
            Some(change) => {
                let lines = text_lines(all, path).unwrap_or_default();
                for at in change.new.clone() {
                    self.add_line(file, path, at, lines[at]);
                }
            }
            None => self.add_unplaced(file, path, "the whole file"),
        }
    }

    fn add_line(&mut self, file: &Pending, path: &RepoPath, at: usize, line: &[u8]) {
        let mark = file.weave.live().get(at).and_then(|&id| file.weave.line(id).uncommitted());
        let owner = mark.filter(|mark| mark.credit.reformat.is_none()).map(|mark| mark.credit.ships_with.task());
        let whose = match owner {
            None => "nobody's",
            Some(owner) if owner == self.task => "this task's own edit within those lines",
            Some(owner) => {
                *self.owners.entry(owner).or_default() += 1;
                self.survey.name(owner)
            }
        };
        let line = text::clip(&text::line(line.trim_ascii_end()), 200);
        self.rows.push(format!("{path}:{} ({whose}): {line}", at + 1));
    }

    /// Adds a change that has no line to tell its owner by.
    fn add_unplaced(&mut self, file: &Pending, path: &RepoPath, what: &str) {
        let mut others: BTreeSet<_> = file.weave.pending_marks().map(|mark| mark.credit.ships_with.task()).collect();
        others.remove(&self.task);
        let names: Vec<_> = others.iter().map(|&id| self.survey.name(id)).collect();
        self.rows.push(format!("{path} (changed by {}): {what}", names.join(", ")));
        for other in others {
            *self.owners.entry(other).or_default() += 1;
        }
    }

    fn report(&self) -> String {
        let mut out = "It passes with this work of others:".to_owned();
        for row in self.rows.iter().take(MAX_SHOWN) {
            out += &format!("\n  {row}");
        }
        if self.rows.len() > MAX_SHOWN {
            out += &format!("\n  and {} more", self.rows.len() - MAX_SHOWN);
        }
        let agents = self.owners.iter().filter(|(owner, _)| owner.is_agent());
        let Some((&owner, _)) = agents.max_by_key(|&(_, count)| count) else { return out };
        let branch = match self.survey.publishes.iter().rfind(|row| row.task == owner) {
            Some(row) => &row.branch,
            None => self.survey.default_branch(owner),
        };
        format!(
            "{out}\nShip such lines on this branch too with `ortak borrow PATH:LINE`. Or build on {}'s branch with --base {}, provided that it has them.",
            self.survey.name(owner),
            text::shell_word(branch.as_bytes())
        )
    }
}
