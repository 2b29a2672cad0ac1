//! `undo` and `restore`, whose landings are work like any other.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::park::is_unpublished;
use super::reversal::{begin, label, rewrite};
use crate::engine::ledger::{self, File, Ledger};
use crate::engine::live::{Live, Request};
use crate::engine::roster::Actor;
use crate::engine::write::{Changed, Rewrite, together};
use crate::rules::gate::Grant;
use crate::rules::weave::{Mark, Reach};
use crate::rules::{Error, RepoPath, Result, Revision, SessionId};
use crate::store::journal::{LandingFilter, TakeBack};
use crate::system::caller::Caller;
use crate::system::content::Content;
use crate::work::queries::revision;

/// How far back to look for a landing that still shows.
const RECENT_LANDINGS: u32 = 200;

#[derive(Serialize, Deserialize)]
pub struct Undo {
    pub session: Option<String>,
    /// Take back all unpublished work, rather than the last landing.
    pub all: bool,
    pub dry_run: bool,
}

impl Request for Undo {
    type Reply = Vec<Changed>;
    const NAME: &str = "undo";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let (actor, session) = begin(live, caller, self.session.as_deref(), "undo")?;
        let ledger = &live.ledger;
        let plan = || if self.all { undo_all(ledger, session) } else { undo_last(ledger, session).map(Vec::from_iter) };
        together(&live.writes, &actor, self.dry_run, plan, |locked, landings| {
            label(locked, landings, session, TakeBack::Undo)
        })
    }
}

fn undo_all(ledger: &Ledger, session: SessionId) -> Result<Vec<Rewrite>> {
    let mut rewrites = Vec::new();
    ledger.each_pending(|file| {
        if file.weave.pending_marks().any(|mark| is_unpublished_by(file, mark, session)) {
            rewrites.extend(undo(ledger, file, |file, mark| is_unpublished_by(file, mark, session))?);
        }
        Ok(())
    })?;
    Ok(rewrites)
}

fn is_unpublished_by(file: &File, mark: &Mark, author: SessionId) -> bool {
    mark.credit.author == author && is_unpublished(file, mark)
}

/// Whether the landing made the mark, or is the one that it is credited to.
fn is_from(mark: &Mark, rev: Revision) -> bool {
    mark.rev == rev || mark.credit.since == rev
}

/// Plans to take back the session's latest landing that still shows in its file.
fn undo_last(ledger: &Ledger, session: SessionId) -> Result<Option<Rewrite>> {
    let filter = LandingFilter { session: Some(session), limit: Some(RECENT_LANDINGS), ..LandingFilter::default() };
    let landings = ledger.journal.read()?.landings(&filter)?;
    for landing in landings.into_iter().rev().filter(|landing| !landing.patch.is_empty()) {
        let rewrite = ledger.with_file(landing.file, |file| {
            if file.weave.pending_marks().any(|mark| is_from(mark, landing.rev)) {
                return undo(ledger, file, |_, mark| is_from(mark, landing.rev));
            }
            let name = ledger.roster.name(session);
            let path = &landing.patch.after.path;
            Err(Error::new(format!("{name}'s last change, {path}@{}, has been committed", landing.rev)).hint(
                "Take it back with git revert or ortak restore. ortak undo --all takes back what isn't committed.",
            ))
        })?;
        if let Some(rewrite) = rewrite.flatten() {
            return Ok(Some(rewrite));
        }
    }
    Ok(None)
}

fn undo(ledger: &Ledger, file: &mut File, undone: impl Fn(&File, &Mark) -> bool) -> Result<Option<Rewrite>> {
    let back = file.weave.take_back(Reach::Uncommitted, |line, mark| undone(file, mark) && !file.is_lent(line, mark));
    rewrite(ledger, file, back)
}

#[derive(Serialize, Deserialize)]
pub struct Restore {
    pub path: RepoPath,
    pub rev: Revision,
}

impl Request for Restore {
    type Reply = Vec<Changed>;
    const NAME: &str = "restore";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let actor = Actor { grant: Some(Grant::Restore), ..live.command(caller)? };
        let ledger = &live.ledger;
        let plan = || {
            let (snapshot, _) = revision(ledger, &self.path, Some(self.rev))?;
            let then = Content::from(snapshot).at(&self.path);
            let locked = &mut ledger.lock_path(&self.path)?;
            let id = ledger::prepare(locked, &self.path)?;
            Ok(Vec::from_iter(Rewrite::new(locked.file(id)?, then, Vec::new())))
        };
        together(&live.writes, &actor, false, plan, |_, _| Ok(()))
    }
}
