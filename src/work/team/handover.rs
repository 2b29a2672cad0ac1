//! `ortak release` frees a session's regions, and `ortak claim` adopts the lines of `human` and `unknown`.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::ledger::{self, Locked};
use crate::engine::live::{Live, Request};
use crate::rules::weave;
use crate::rules::{Error, RepoPath, Result, SessionId};
use crate::store::journal::FileId;
use crate::system::caller::Caller;
use crate::work::queries::pending_files_for;

#[derive(Serialize, Deserialize)]
pub struct Release {
    /// A file or a folder.
    pub path: RepoPath,
    /// Whose regions to free. By default they are the caller's, or everyone's if the caller is a person.
    pub session: Option<String>,
}

/// One session's work in one file that has changed hands.
#[derive(Serialize, Deserialize)]
pub struct Handed {
    pub path: RepoPath,
    pub session: String,
}

impl Request for Release {
    type Reply = Vec<Handed>;
    const NAME: &str = "release";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let actor = &live.command(caller)?;
        let whose = live.roster.named_or_own(self.session.as_deref(), actor)?;
        if whose != actor.session {
            live.roster.require_person(actor, "release another session's lines")?;
        }
        let mut released = Vec::new();
        for id in pending_files_for(&live.ledger, &self.path)? {
            let mut locked = live.ledger.lock_files(&[id])?;
            let Some(file) = locked.try_file(id)? else { continue };
            let path = file.path().clone();
            let rev = file.weave.rev();
            let owners: BTreeSet<_> =
                ledger::regions(&live.ledger, file, None).iter().map(|region| region.owner).collect();
            for owner in owners {
                let is_named = owner == whose || live.roster.lead(owner) == whose;
                if !is_named && whose != SessionId::HUMAN {
                    continue;
                }
                locked.file(id)?.seal_regardless();
                locked.set_bookmark(id, owner, |bookmark| bookmark.freed = rev)?;
                if owner != actor.session && live.roster.heir(owner) != actor.session {
                    let text = format!(
                        "I released your lines in {path}. They are still your work, and others may now change them."
                    );
                    live.roster.send(owner, Some(actor.session), &text)?;
                }
                released.push(Handed { path: path.clone(), session: live.roster.name(owner) });
            }
        }
        live.ledger.save_unsaved()?;
        Ok(released)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Claim {
    /// A file or a folder.
    pub path: RepoPath,
    pub session: Option<String>,
}

impl Request for Claim {
    type Reply = Vec<Handed>;
    const NAME: &str = "claim";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let actor = &live.command(caller)?;
        let by = live.roster.shipper(self.session.as_deref(), actor)?;
        if live.roster.lead(by) != live.roster.lead(actor.session) {
            live.roster.require_person(actor, "claim lines for another session")?;
        }
        ledger::land_everything(&live.ledger)?;
        let files = pending_files_for(&live.ledger, &self.path)?;
        let claimed = live.ledger.lock_files(&files)?.transact(|locked| {
            let mut claimed = Vec::new();
            for &id in &files {
                for from in [SessionId::UNKNOWN, SessionId::HUMAN] {
                    if from != by
                        && let Some(path) = claim_in_file(locked, id, from, by)?
                    {
                        claimed.push(Handed { path, session: live.roster.name(from) });
                    }
                }
            }
            Ok(claimed)
        })?;
        if claimed.is_empty() {
            let place = if self.path.is_root() { "the checkout".to_owned() } else { self.path.to_string() };
            return Err(Error::new(format!("{place} has no unpublished lines of human or unknown to claim"))
                .hint("Another agent's lines can't be claimed. `ortak blame` shows whose they are."));
        }
        Ok(claimed)
    }
}

/// Gives `by` the marks that `from` has made in a file since its last publish. It returns the path if there were any.
fn claim_in_file(locked: &mut Locked, id: FileId, from: SessionId, by: SessionId) -> Result<Option<RepoPath>> {
    let file = locked.alter(id)?;
    let last_published = file.published.iter().filter(|mark| mark.session == from).map(|mark| mark.rev).max();
    let claim = weave::Claim { from, after: last_published.unwrap_or_default(), up_to: file.weave.rev(), by };
    if !file.weave.pending_marks().any(|mark| claim.covers(mark)) {
        return Ok(None);
    }
    file.seal_regardless();
    file.weave.hand_over(&claim);
    let path = file.path().clone();
    locked.write(move |journal| journal.add_claim(id, &claim))?;
    Ok(Some(path))
}
