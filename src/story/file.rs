//! One file at any revision: whose each line is and why, and the files that have a history.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::diff::{Body, Change, Diff, Placed, lines_at};
use super::feed::Item;
use crate::base::{Error, RepoPath, Result, Revision, SessionId, Time};
use crate::caller::Caller;
use crate::journal::{Event, FileId, Note};
use crate::live::{Live, Request};
use crate::weave::Weave;

pub const PAGE_LINES: usize = 1000;
const MAX_LISTED: u32 = 200;

/// How many revisions are listed on each side of the one that is shown.
const NEIGHBOURS: u32 = 12;

/// The last landing of each file whose path has this in it.
#[derive(Serialize, Deserialize)]
pub struct ListFiles(pub RepoPath);

impl Request for ListFiles {
    /// And whether there are more.
    type Reply = (Vec<Event>, bool);
    const NAME: &str = "files";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<Self::Reply> {
        let journal = live.journal.read()?;
        let ids = journal.recent_files(&self.0, false, MAX_LISTED + 1)?;
        let mut landings = Vec::new();
        for &id in ids.iter().take(MAX_LISTED as usize) {
            let Some(file) = journal.file(id)? else { continue };
            landings.extend(journal.landing_events(id, file.rev..=file.rev)?);
        }
        Ok((landings, ids.len() > MAX_LISTED as usize))
    }
}

#[derive(Serialize, Deserialize)]
pub struct ReadFile {
    pub path: RepoPath,
    /// Tells apart the files that have had this path.
    pub id: Option<FileId>,
    /// By default the last.
    pub rev: Option<Revision>,
    /// Counted from 1. By default the one with the revision's first change.
    pub page: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct FilePage {
    pub id: FileId,
    pub rev: Revision,
    pub last_rev: Revision,
    pub exists: bool,
    pub page: usize,
    pub pages: usize,
    /// Every line of the page, changed or not.
    pub diff: Diff,
    /// For each row, who wrote it and in which revision.
    pub authors: Vec<Option<(SessionId, Revision)>>,
    /// The landings that those revisions stand for.
    pub reasons: BTreeMap<Revision, Event>,
    pub notes: Vec<PlacedNote>,
    /// The revisions around this one, newest first.
    pub history: Vec<Item>,
}

#[derive(Serialize, Deserialize)]
pub struct PlacedNote {
    /// `None` for a note on the whole file.
    pub row: Option<usize>,
    pub session: SessionId,
    pub time: Time,
    pub text: String,
}

impl Request for ReadFile {
    type Reply = FilePage;
    const NAME: &str = "file";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<FilePage> {
        let journal = live.journal.read()?;
        let id = match self.id {
            Some(id) => journal.file(id)?.map(|file| file.id),
            None => live.ledger.find(&self.path)?,
        };
        let id = id.ok_or_else(|| {
            Error::usage(format!("{} has no history", self.path)).hint("A file gets one with its first change.")
        })?;
        let notes = journal.notes(id)?;
        let mut page = self.page_of(id, &live.ledger.lock_files(&[id])?.file(id)?.weave, notes)?;
        for rev in page.authors.iter().flatten().map(|&(_, rev)| rev).collect::<BTreeSet<_>>() {
            page.reasons.extend(journal.landing_events(id, rev..=rev)?.pop().map(|landing| (rev, landing)));
        }
        let around = Revision(page.rev.0.saturating_sub(NEIGHBOURS))..=Revision(page.rev.0.saturating_add(NEIGHBOURS));
        for landing in journal.landing_events(id, around)? {
            page.history.push(Item::new(&journal, landing)?);
        }
        Ok(page)
    }
}

impl ReadFile {
    fn page_of(&self, id: FileId, weave: &Weave, notes: Vec<Note>) -> Result<FilePage> {
        let rev = self.rev.unwrap_or(weave.rev());
        if rev > weave.rev() {
            return Err(Error::usage(format!("{} has no revision {rev}", self.path))
                .hint(format!("Its last is {}.", weave.rev())));
        }
        let lines = lines_at(weave, rev);
        let mut diff = Diff::summary(weave, rev, &lines);
        let pages = lines.len().div_ceil(PAGE_LINES).max(1);
        let first_change = lines.iter().position(|line| line.change != Change::Kept).unwrap_or_default();
        let page = self.page.unwrap_or(first_change / PAGE_LINES + 1).clamp(1, pages);
        let shown = lines.chunks(PAGE_LINES).nth(page - 1).filter(|_| diff.body == Body::Text).unwrap_or_default();
        diff.rows = shown.iter().map(|line| line.row(weave, false)).collect();
        let author = |line: &Placed| {
            let until = if line.change == Change::Removed { rev.previous() } else { rev };
            let mark = weave.line(line.id).marks().iter().rfind(|mark| mark.rev <= until)?;
            mark.credit.reformat.is_none().then_some((mark.credit.author, mark.credit.since))
        };
        let place = |Note { line, session, time, text }| {
            let has_it =
                |noted, line: &Placed| line.change != Change::Removed && weave.lineage(line.id).any(|id| id == noted);
            let row = match line {
                Some(noted) => Some(shown.iter().position(|line| has_it(noted, line))?),
                None => None,
            };
            Some(PlacedNote { row, session, time, text })
        };
        Ok(FilePage {
            id,
            rev,
            last_rev: weave.rev(),
            exists: weave.shape_at(rev).exists,
            page,
            pages,
            diff,
            authors: shown.iter().map(author).collect(),
            reasons: BTreeMap::new(),
            notes: notes.into_iter().filter_map(place).collect(),
            history: Vec::new(),
        })
    }
}
