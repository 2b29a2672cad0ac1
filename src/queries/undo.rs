//! Works out what `undo` and `restore` must write. The command then writes it through the gate.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::rewrites::rewrites;
use super::show::revision;
use crate::base::{Error, RepoPath, Result, Revision, SessionId};
use crate::caller::Caller;
use crate::gate::Grant;
use crate::journal::{FileId, LandingFilter};
use crate::ledger::{self, File, Ledger};
use crate::live::{Live, Request, Rewrite};
use crate::weave::{Mark, Snapshot};
use crate::write;

/// How far back to look for a landing that still shows.
const RECENT_LANDINGS: u32 = 200;

#[derive(Serialize, Deserialize)]
pub struct Undo {
    pub session: Option<String>,
    /// All unpublished work, rather than the last landing.
    pub all: bool,
}

impl Request for Undo {
    type Reply = Vec<Rewrite>;
    const NAME: &str = "undo";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let actor = &live.command(caller)?;
        let session = live.roster.named_or_own(self.session.as_deref(), actor)?;
        if session != actor.session {
            live.roster.require_person(actor, "undo another session's work")?;
        }
        let ledger = &live.ledger;
        write::await_saves(&live.writes);
        ledger::land_everything(ledger)?;
        let undone = if self.all { undo_all(ledger, session)? } else { Vec::from_iter(undo_last(ledger, session)?) };
        ledger.grants.allow(actor, undone.iter().map(|undoing| (undoing.file, Grant::Undo(undoing.rev))));
        let mut rewrites: Vec<_> = undone.into_iter().flat_map(|undoing| undoing.rewrites).collect();
        check_paths_are_free(ledger, &rewrites)?;
        // A path is emptied before it is filled.
        rewrites
            .sort_by_key(|rewrite| (!matches!(rewrite, Rewrite::Delete(_)), matches!(rewrite, Rewrite::Write { .. })));
        Ok(rewrites)
    }
}

/// What takes work back out of a file that is at this revision.
struct Undoing {
    file: FileId,
    rev: Revision,
    rewrites: Vec<Rewrite>,
}

fn undo_all(ledger: &Ledger, session: SessionId) -> Result<Vec<Undoing>> {
    let (mut undone, is_its) =
        (Vec::new(), |file: &File, mark: &Mark| mark.credit.author == session && file.publish_of(mark).is_none());
    ledger.each_pending(|file| undo(ledger, file, is_its).map(|undoing| undone.extend(undoing)))?;
    Ok(undone)
}

fn undo_last(ledger: &Ledger, session: SessionId) -> Result<Option<Undoing>> {
    let filter = LandingFilter { session: Some(session), limit: Some(RECENT_LANDINGS), ..LandingFilter::default() };
    let landings = ledger.journal.read()?.landings(&filter)?;
    for landing in landings.into_iter().rev().filter(|landing| !landing.patch.is_empty()) {
        let is_its = |mark: &Mark| mark.rev == landing.rev || mark.credit.since == landing.rev;
        let undoing = ledger.with_file(landing.file, |file| {
            if file.weave.pending_marks().any(is_its) {
                return undo(ledger, file, |_, mark| is_its(mark));
            }
            let (name, path) = (ledger.roster.name(session), &landing.patch.after.path);
            Err(Error::new(format!("{name}'s last landing, {path}@{}, has been committed", landing.rev)).hint(
                "Take it back with git revert or ortak restore. ortak undo --all takes back what isn't committed.",
            ))
        })?;
        if let Some(undoing) = undoing.flatten() {
            return Ok(Some(undoing));
        }
    }
    Ok(None)
}

fn undo(ledger: &Ledger, file: &mut File, undone: impl Fn(&File, &Mark) -> bool) -> Result<Option<Undoing>> {
    let (now, path) = (file.weave.current(), file.path());
    let then = file.weave.without(|mark| undone(file, mark)).map_err(|obstacles| {
        let places = obstacles.iter().take(5).map(|need| {
            format!(
                "{} at {path}{}",
                ledger.roster.name(need.owner),
                need.line.map(|line| format!(":{line}")).unwrap_or_default()
            )
        });
        Error::new(format!(
            "nothing was undone, because others have built on that work: {}",
            places.collect::<Vec<_>>().join(", ")
        ))
        .hint("Their work has to be undone first, or edit the lines instead.")
    })?;
    let rewrites = rewrites(ledger, &now, then)?;
    if rewrites.is_empty() {
        return Ok(None);
    }
    file.seal();
    Ok(Some(Undoing { file: file.id(), rev: file.weave.rev(), rewrites }))
}

/// Moving a file back must not replace one that has taken its place.
fn check_paths_are_free(ledger: &Ledger, rewrites: &[Rewrite]) -> Result<()> {
    let is_emptied = |path| {
        rewrites
            .iter()
            .any(|rewrite| matches!(rewrite, Rewrite::Delete(from) | Rewrite::Move { from, .. } if from == path))
    };
    for rewrite in rewrites {
        if let Rewrite::Move { from, to } = rewrite
            && ledger.sources.disk.stat(to)?.is_some()
            && !is_emptied(to)
        {
            return Err(Error::new(format!(
                "nothing was undone, because {from} can't move back to {to}: another file is there now"
            ))
            .hint("Move that one away first."));
        }
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct Restore {
    pub path: RepoPath,
    pub rev: Revision,
}

impl Request for Restore {
    type Reply = Vec<Rewrite>;
    const NAME: &str = "restore";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let actor = &live.command(caller)?;
        ledger::land_everything(&live.ledger)?;
        let then = revision(&live.ledger, &self.path, Some(self.rev))?.0;
        let (now, _) = live.ledger.sources.on_disk(&self.path)?;
        let id = live.ledger.file_at(&self.path);
        // Sealed, so that restoring a file just deleted doesn't count as one save with the delete.
        let seal = |file: &mut File| {
            file.seal();
            Ok(())
        };
        id.map(|id| live.ledger.with_file(id, seal)).transpose()?;
        live.ledger.grants.allow(actor, id.map(|id| (id, Grant::Restore)));
        rewrites(&live.ledger, &now.snapshot, Snapshot { path: self.path, ..then })
    }
}
