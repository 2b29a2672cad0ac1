//! Shows one file at any revision, with who wrote each line and why.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::diff::{Diff, Placed, Row, RowKind, lines_at};
use super::feed::Item;
use crate::engine::live::{Live, Request};
use crate::rules::weave::Weave;
use crate::rules::{Error, RepoPath, Result, Revision, SessionId, Time};
use crate::store::journal::{Event, FileId, Note};
use crate::system::caller::Caller;
use crate::work::queries::with_weave;
use crate::work::team::comments;

pub const PAGE_LINES: usize = 1000;
/// A page shows at most this many of the lines that the revision removed from it.
const MAX_REMOVED: usize = 1000;

/// How many revisions are listed on each side of the one that is shown.
const NEIGHBOURS: u32 = 12;

#[derive(Serialize, Deserialize)]
pub struct ReadFile {
    pub path: RepoPath,
    /// Tells apart the files that have had this path.
    pub id: Option<FileId>,
    /// By default the last revision is shown.
    pub rev: Option<Revision>,
    /// Pages are counted from 1. By default the one with the revision's first change is shown.
    pub page: Option<usize>,
    pub has_whole_lines: bool,
}

#[derive(Serialize, Deserialize)]
pub struct FilePage {
    /// This is `None` for a file with no history.
    pub id: Option<FileId>,
    pub rev: Revision,
    pub last_rev: Revision,
    pub exists: bool,
    pub page: usize,
    pub pages: usize,
    /// Not all of the removed lines are among the rows.
    pub is_cut: bool,
    /// Every line of the page, changed or not.
    pub diff: Diff,
    /// For each row, who wrote it and in which revision.
    pub authors: Vec<Option<(SessionId, Revision)>>,
    /// The landings that those revisions stand for.
    pub reasons: BTreeMap<Revision, Event>,
    pub notes: Vec<PlacedNote>,
    /// The agents' tasks that have uncommitted work in the file.
    pub tasks: Vec<String>,
    /// The revisions around this one, newest first.
    pub history: Vec<Item>,
}

#[derive(Serialize, Deserialize)]
pub struct PlacedNote {
    /// This is `None` for a note on the whole file.
    pub row: Option<usize>,
    pub session: SessionId,
    pub time: Time,
    pub text: String,
}

impl Request for ReadFile {
    type Reply = FilePage;
    const NAME: &str = "file";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<FilePage> {
        let journal = live.journal.read()?;
        let id = match self.id {
            Some(id) => Some(journal.file(id)?.ok_or_else(|| no_history(&self.path))?.id),
            None => live.ledger.find(&self.path)?,
        };
        let Some(id) = id else {
            let unchanged =
                with_weave(&live.ledger, &self.path, |weave| Ok(self.page_of(live, None, weave, Vec::new())));
            return unchanged.map_err(|error| {
                let cause =
                    if error.is_bare_errno() { format!("there is no file {}", self.path) } else { error.to_string() };
                Error::usage(cause).hint("Look for it under File.")
            })?;
        };
        let insight = &live.roster.insight(caller);
        let notes = journal.notes(id)?;
        let mut page = self.page_of(live, Some(id), &live.ledger.lock_files(&[id])?.file(id)?.weave, notes)?;
        for rev in page.authors.iter().flatten().map(|&(_, rev)| rev).collect::<BTreeSet<_>>() {
            page.reasons.extend(journal.landing_events(insight, id, rev..=rev)?.pop().map(|landing| (rev, landing)));
        }
        let around = Revision(page.rev.0.saturating_sub(NEIGHBOURS))..=Revision(page.rev.0.saturating_add(NEIGHBOURS));
        for landing in journal.landing_events(insight, id, around)? {
            page.history.push(Item::new(live, &journal, insight, landing)?);
        }
        Ok(page)
    }
}

fn no_history(path: &RepoPath) -> Error {
    Error::usage(format!("{path} has no history by that number")).hint("Look for it under File.")
}

impl ReadFile {
    fn page_of(&self, live: &Live, id: Option<FileId>, weave: &Weave, notes: Vec<Note>) -> Result<FilePage> {
        let rev = self.rev.unwrap_or(weave.rev());
        if rev > weave.rev() {
            return Err(Error::usage(format!("{} has no revision {rev}", self.path))
                .hint(format!("Its last is {}.", weave.rev())));
        }
        let lines = lines_at(weave, rev);
        let mut diff = Diff::summary(weave, rev, &lines);
        // A page is a range of line numbers, so that a line stays on its page whatever a revision removes.
        let length = lines.iter().filter(|line| line.change != RowKind::Removed).count();
        let pages = length.div_ceil(PAGE_LINES).max(1);
        let first_change = lines.iter().find(|line| line.change != RowKind::Kept).map(|line| page_with(line, pages));
        let page = self.page.or(first_change).unwrap_or(1).clamp(1, pages);
        let mut removed = 0;
        let mut shown = Vec::new();
        for line in lines.iter().filter(|line| page_with(line, pages) == page) {
            if line.change == RowKind::Removed {
                removed += 1;
                if removed > MAX_REMOVED {
                    continue;
                }
            }
            shown.push(*line);
        }
        let is_cut = removed > MAX_REMOVED;
        for (index, line) in shown.iter().enumerate() {
            let mut row = Row::new(weave, &shown, index, self.has_whole_lines);
            row.identify(weave, line.id);
            diff.rows.push(row);
        }
        Ok(FilePage {
            id,
            rev,
            last_rev: weave.rev(),
            exists: weave.shape_at(rev).exists,
            page,
            pages,
            is_cut,
            diff,
            authors: shown.iter().map(|line| author_of(weave, rev, line)).collect(),
            reasons: BTreeMap::new(),
            notes: notes.into_iter().filter_map(|note| place_note(weave, &shown, note)).collect(),
            tasks: comments::tasks_in(weave).into_iter().map(|task| live.roster.name(task)).collect(),
            history: Vec::new(),
        })
    }
}

fn page_with(line: &Placed, pages: usize) -> usize {
    line.number.div_ceil(PAGE_LINES).min(pages)
}

/// Says who wrote a line and in which revision. A removed line is shown with the author that it had.
fn author_of(weave: &Weave, rev: Revision, line: &Placed) -> Option<(SessionId, Revision)> {
    let rev = if line.change == RowKind::Removed { rev.previous() } else { rev };
    let credit = weave.line(line.id).author_at(rev)?;
    Some((credit.author, credit.since))
}

/// Returns `None` for a note on a line that isn't among those shown. A note follows its line through rewrites.
fn place_note(weave: &Weave, shown: &[Placed], note: Note) -> Option<PlacedNote> {
    let mut row = None;
    if let Some(noted) = note.line {
        let index = shown
            .iter()
            .position(|line| line.change != RowKind::Removed && weave.lineage(line.id).any(|id| id == noted))?;
        row = Some(index);
    }
    Some(PlacedNote { row, session: note.session, time: note.time, text: note.text })
}
