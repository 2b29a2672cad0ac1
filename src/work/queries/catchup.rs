//! What a session has missed. It counts as seen only once the command has printed it all.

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
        let (actor, ledger) = (live.command(caller)?, &live.ledger);
        let session = live.roster.named_or_own(self.session.as_deref(), &actor)?;
        ledger.save_unsaved()?;
        let files = match &self.path {
            Some(path) => files_for(ledger, path)?,
            None => live.journal.read()?.files_behind(session)?,
        };
        let (mut all_missed, mut seen) = (Vec::new(), Vec::new());
        for id in files {
            ledger.with_file(id, |file| {
                all_missed.extend(missed(ledger, file, session)?);
                // Looking at what another session missed moves nobody's bookmark.
                seen.extend((session == actor.session).then(|| Sighting::of(file)));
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
        self.0.into_iter().try_for_each(|sighting| sighting.confirm(&live.ledger, actor.session))
    }
}

fn missed(ledger: &Ledger, file: &File, session: SessionId) -> Result<Option<Missed>> {
    let unseen: Vec<_> = file.sight(&ledger.roster, session).unseen(&file.weave).collect();
    if unseen.is_empty() {
        return Ok(None);
    }
    let ((landings, _), rev) = (ledger.history().landings(file.id(), &unseen, &[], None)?, file.weave.rev());
    let report =
        format!("{} changed. {}\n\n{landings}", file.path(), report::position(file.bookmark(session).seen, rev));
    Ok(Some(Missed { path: file.path().clone(), rev, unseen, report }))
}

/// The last region report on each file where those lines are still another's.
fn standing_refusals(ledger: &Ledger, session: SessionId, under: Option<&RepoPath>) -> Result<Vec<Missed>> {
    let (mut standing, refusals) =
        (Vec::<Missed>::new(), ledger.journal.read()?.refusals(Some(session), None, RECENT_REFUSALS)?);
    for refusal in refusals.into_iter().filter(|it| it.kind == RefusalKind::Region && it.settled_by.is_none()) {
        let is_wanted = under.is_none_or(|folder| refusal.path.below(folder).is_some())
            && standing.iter().all(|known| known.path != refusal.path);
        let Some(id) = ledger.file_at(&refusal.path).filter(|_| is_wanted) else { continue };
        let stands =
            |file: &mut File| Ok((!ledger::regions(ledger, file, Some(session)).is_empty()).then(|| file.weave.rev()));
        if let Some(rev) = ledger.with_file(id, stands)?.flatten() {
            let report = format!("At {}:\n{}", refusal.time, refusal.report);
            standing.push(Missed { path: refusal.path, rev, unseen: Vec::new(), report });
        }
    }
    Ok(standing)
}
