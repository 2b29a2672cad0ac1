//! The daemon's part of a review: its lines land as the branch's published work, in one step with the record.
//!
//! A change that can't come into the checkout whole stays on the branch as an extra.

use std::sync::Arc;

use bstr::ByteSlice;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::record::{Record, reread};
use crate::engine::ledger::{self, File, Ledger, Locked};
use crate::engine::live::{Live, Request};
use crate::engine::report;
use crate::engine::roster::Actor;
use crate::engine::write::{Changed, Landings, Rewrite, together};
use crate::rules::weave::{Author, Body, Clash, Snapshot, merge};
use crate::rules::{Error, RepoPath, Result, SessionId, WorkPath};
use crate::store::journal::{Extra, Publish, PublishMark};
use crate::system::caller::Caller;
use crate::system::content::Content;
use crate::work::view::Version;

#[derive(Serialize, Deserialize)]
pub struct TakeReview {
    pub(super) files: Vec<ReviewedFile>,
    pub(super) row: Publish,
    pub(super) dry_run: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ReviewedFile {
    pub path: WorkPath,
    /// The file before the review and after it. A submodule has no such versions.
    pub versions: Option<[Option<Version>; 2]>,
    pub extra: Extra,
}

#[derive(Serialize, Deserialize)]
pub struct ReviewTaken {
    pub changed: Vec<Changed>,
    /// The files whose changes are only on the branch.
    pub stayed: Vec<RepoPath>,
}

/// What becomes of one file's change.
enum Fate {
    Lands(Option<Rewrite>),
    /// The checkout has some of it already, perhaps as work that this branch doesn't take.
    LandsInPart(Option<Rewrite>),
    Stays,
}

/// What the latest attempt has planned and done.
#[derive(Default)]
struct Notes {
    extras: Vec<Extra>,
    stayed: Vec<RepoPath>,
    marks: Record,
}

impl Request for TakeReview {
    type Reply = ReviewTaken;
    const NAME: &str = "take-review";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<ReviewTaken> {
        let actor = Actor { session: SessionId::UNKNOWN, ..live.command(caller)? };
        let notes = Mutex::new(Notes::default());
        let changed = together(
            &live.writes,
            &actor,
            self.dry_run,
            || self.plan(&live.ledger, &mut notes.lock()),
            |locked, landings| self.record(locked, landings, &mut notes.lock()),
        )?;
        let notes = notes.into_inner();
        reread(&live.ledger, notes.marks.marks.iter().map(|(id, _)| *id))?;
        Ok(ReviewTaken { changed, stayed: notes.stayed })
    }
}

impl TakeReview {
    fn plan(&self, ledger: &Ledger, notes: &mut Notes) -> Result<Vec<Rewrite>> {
        *notes = Notes::default();
        let mut rewrites = Vec::new();
        for file in &self.files {
            match self.fate(ledger, file)? {
                Fate::Lands(rewrite) => rewrites.extend(rewrite),
                Fate::LandsInPart(rewrite) => {
                    rewrites.extend(rewrite);
                    notes.extras.push(file.extra.clone());
                }
                Fate::Stays => {
                    notes.extras.push(file.extra.clone());
                    notes.stayed.push(file.extra.path.clone());
                }
            }
        }
        Ok(rewrites)
    }

    fn record(&self, locked: &mut Locked, landings: Landings, notes: &mut Notes) -> Result<()> {
        let mut row = self.row.clone();
        if let Some(details) = &mut row.details {
            details.extras.extend(notes.extras.iter().cloned());
        }
        let mut marks = Vec::new();
        for &(file, rev) in landings {
            marks.push((file, PublishMark { session: row.task, first: rev, rev, publish: row.id }));
        }
        notes.marks.marks.clone_from(&marks);
        let record = Record { publishes: vec![row], marks, ..Record::default() };
        locked.write(move |journal| record.save(journal))
    }

    fn fate(&self, ledger: &Ledger, reviewed: &ReviewedFile) -> Result<Fate> {
        let path: &RepoPath = &reviewed.path;
        let Some(versions) = &reviewed.versions else { return Ok(Fate::Stays) };
        if !ledger.is_tracked(path) {
            return Ok(Fate::Stays);
        }
        let locked = &mut ledger.lock_path(path)?;
        let mut moved = None;
        if versions[0].is_some() && ledger.file_at(path).is_none() {
            moved = ledger.journal.read()?.former_file(path)?;
        }
        let id = match moved {
            Some(id) => id,
            None => ledger::prepare(locked, path)?,
        };
        let file = locked.file(id)?;
        // The branch has its own form of a generated file, and parked work isn't there to be changed.
        if ledger.sources.is_generated(&file.weave) || !file.parked().is_empty() {
            return Ok(Fate::Stays);
        }
        let current = file.weave.current();
        let [before, after] = versions.clone().map(|version| match version {
            Some(version) => Content::new(&current.path, version.mode, version.bytes.into()),
            None => Content::absent(&current.path),
        });
        let merged = match merge(&before.snapshot, &current, &after.snapshot, true) {
            Ok(merged) => merged,
            Err(clashes) if clashes.iter().any(|clash| is_own(file, self.row.task, clash)) => {
                return Err(self.conflict(&before.snapshot, &current, &after.snapshot, &clashes));
            }
            Err(_) => return Ok(Fate::Stays),
        };
        let is_whole = is_same_change([&before.snapshot, &after.snapshot], [&current, &merged]);
        let merged = if merged == after.snapshot { after } else { merged.into() };
        let mut patch = file.weave.plan(&merged.snapshot, &Author::plain(SessionId::UNKNOWN));
        for credit in patch.credits_mut() {
            credit.ships_with = self.row.task;
        }
        let rewrite = Rewrite::new(file, merged, vec![patch]);
        Ok(if is_whole { Fate::Lands(rewrite) } else { Fate::LandsInPart(rewrite) })
    }

    fn conflict(&self, before: &Snapshot, here: &Snapshot, theirs: &Snapshot, clashes: &[Clash]) -> Error {
        let sides = report::merge::sides(before, [("Here", here), ("Theirs", theirs)], clashes);
        Error::new(format!(
            "others' commits on {} conflict with {} as it is here:\n{}",
            self.row.branch,
            here.path,
            sides.trim_end()
        ))
        .hint("Nothing was changed. Make those lines as they have them, and publish again. After that, you can change them.")
    }
}

/// Whether the task had the last word on any of the lines that clash.
fn is_own(file: &File, task: SessionId, clash: &Clash) -> bool {
    let weave = &file.weave;
    let Some(range) = clash.0.clone() else {
        return weave.pending_marks().max_by_key(|mark| mark.rev).is_some_and(|it| it.credit.ships_with.task() == task);
    };
    let mut lines = weave.live().get(range.clone()).unwrap_or_default().to_vec();
    if lines.is_empty() {
        lines.extend(weave.gap(range.start.min(weave.live().len())));
    }
    lines.into_iter().filter_map(|id| weave.line(id).pending().last()).any(|it| it.credit.ships_with.task() == task)
}

/// Whether the second pair gains and loses the same lines as the first.
fn is_same_change([before, after]: [&Snapshot; 2], [current, merged]: [&Snapshot; 2]) -> bool {
    if (before.mode != after.mode) != (current.mode != merged.mode) {
        return false;
    }
    let mut counts = FxHashMap::<&[u8], i64>::default();
    for (snapshot, sign) in [(before, -1), (after, 1), (current, 1), (merged, -1)] {
        match &snapshot.body {
            Body::Text(text) => {
                for line in text.lines_with_terminator() {
                    *counts.entry(line).or_default() += sign;
                }
            }
            Body::Whole(token) => *counts.entry(token.as_bytes()).or_default() += sign,
        }
    }
    counts.values().all(|&count| count == 0) && (before.body == after.body) == (current.body == merged.body)
}
