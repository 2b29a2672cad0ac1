//! Lists the changes that a session hasn't seen. They count as seen only once the command has printed them all, so it
//! sends [`Catchup`] first and [`Seen`] afterwards.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::files::files_for;
use crate::engine::ledger::{self, File, Ledger, Sighting};
use crate::engine::live::{Live, Request};
use crate::engine::report;
use crate::rules::{RepoPath, Result, Revision, SessionId};
use crate::store::journal::RefusalKind;
use crate::system::caller::Caller;

/// How far back to look for refusals that still stand.
const RECENT_REFUSALS: u32 = 50;

#[derive(Serialize, Deserialize)]
pub struct Catchup {
    pub path: Option<RepoPath>,
    pub session: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Missed {
    pub path: RepoPath,
    /// The revision that the file is at.
    pub rev: Revision,
    pub unseen: Vec<Revision>,
    pub report: String,
}

/// Moves the caller's bookmarks.
#[derive(Serialize, Deserialize)]
pub struct Seen(Vec<Sighting>);

impl Request for Catchup {
    type Reply = (Vec<Missed>, Seen);
    const NAME: &str = "catchup";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let actor = live.command(caller)?;
        let ledger = &live.ledger;
        let session = live.roster.named_or_own(self.session.as_deref(), &actor)?;
        ledger.save_unsaved()?;
        let files = match &self.path {
            Some(path) => files_for(ledger, path)?,
            None => live.journal.read()?.files_behind(session)?,
        };
        let mut all_missed = Vec::new();
        let mut seen = Vec::new();
        for id in files {
            ledger.with_file(id, |file| {
                all_missed.extend(missed(ledger, file, session)?);
                // Looking at what another session missed moves nobody's bookmark.
                if session == actor.session {
                    seen.push(Sighting::of(file));
                }
                Ok(())
            })?;
        }
        all_missed.extend(standing_refusals(ledger, session, self.path.as_ref())?);
        Ok((all_missed, Seen(seen)))
    }
}

impl Request for Seen {
    type Reply = ();
    const NAME: &str = "seen";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        let actor = live.command(caller)?;
        for sighting in self.0 {
            sighting.confirm(&live.ledger, actor.session)?;
        }
        Ok(())
    }
}

fn missed(ledger: &Ledger, file: &File, session: SessionId) -> Result<Option<Missed>> {
    let unseen: Vec<_> = file.sight(&ledger.roster, session).unseen(&file.weave).collect();
    if unseen.is_empty() {
        return Ok(None);
    }
    let landings = ledger.history().show(file.id(), &unseen, &[], None)?.text;
    let rev = file.weave.rev();
    let report =
        format!("{} changed. {}\n\n{landings}", file.path(), report::position(file.bookmark(session).seen, rev));
    Ok(Some(Missed { path: file.path().clone(), rev, unseen, report }))
}

/// For each file in which another's region refused the session, returns the last report, if others still hold regions
/// there.
fn standing_refusals(ledger: &Ledger, session: SessionId, under: Option<&RepoPath>) -> Result<Vec<Missed>> {
    let refusals = ledger.journal.read()?.refusals(Some(session), None, RECENT_REFUSALS)?;
    let mut standing: Vec<Missed> = Vec::new();
    for refusal in refusals {
        if refusal.kind != RefusalKind::Region || refusal.settled_by.is_some() {
            continue;
        }
        let is_elsewhere = under.is_some_and(|folder| refusal.path.below(folder).is_none());
        if is_elsewhere || standing.iter().any(|known| known.path == refusal.path) {
            continue;
        }
        let Some(id) = ledger.file_at(&refusal.path) else { continue };
        ledger.with_file(id, |file| {
            if !ledger::regions(ledger, file, Some(session)).is_empty() {
                let report = format!("At {}:\n{}", refusal.time, refusal.report);
                standing.push(Missed { path: refusal.path, rev: file.weave.rev(), unseen: Vec::new(), report });
            }
            Ok(())
        })?;
    }
    Ok(standing)
}
