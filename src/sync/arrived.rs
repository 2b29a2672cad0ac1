//! What a sync asks once it has moved `HEAD`.
//!
//! Work that upstream has merged is committed by then. Any of it that isn't has been reverted there, or taken out
//! before the merge. It stays in the checkout and counts as unpublished again, for its owner to publish or drop.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{RepoPath, Result, SessionId};
use crate::caller::Caller;
use crate::journal::PublishId;
use crate::ledger::{self, File};
use crate::live::{Live, Request};
use crate::publish;

#[derive(Serialize, Deserialize)]
pub struct Arrived {
    /// The publishes that the new `HEAD`'s history has.
    pub merged: BTreeSet<PublishId>,
}

/// A file in which upstream merged a session's work, and no longer has it.
#[derive(Serialize, Deserialize)]
pub struct Reverted {
    pub path: RepoPath,
    pub session: String,
}

impl Arrived {
    /// The merged publishes whose work still makes the file differ from `HEAD`.
    fn missing_from(&self, file: &File) -> BTreeSet<(SessionId, PublishId)> {
        let mut missing = BTreeSet::new();
        for (line, mark) in file.weave.deciding_marks() {
            if let Some(published) = file.publish_of(mark)
                && self.merged.contains(&published.publish)
                && mark.credit.reformat.is_none()
                && !file.is_lent(line, mark)
            {
                missing.insert((published.session, published.publish));
            }
        }
        missing
    }
}

impl Request for Arrived {
    type Reply = Vec<Reverted>;
    const NAME: &str = "arrived";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let ledger = &live.ledger;
        live.command(caller)?;
        ledger::follow_head(ledger)?;
        let mut found = Vec::new();
        if !self.merged.is_empty() {
            ledger.each_pending(|file| {
                // A branch has its own form of a generated file.
                if !ledger.sources.is_generated(&file.weave) {
                    found.extend(self.missing_from(file).into_iter().map(|it| (file.id(), file.path().clone(), it)));
                }
                Ok(())
            })?;
        }
        let mut reverted = Vec::new();
        let mut named = BTreeSet::new();
        for (id, path, (session, publish)) in found {
            live.journal.write(|journal| journal.remove_publish_marks(id, publish))?;
            publish::reread(ledger, [id])?;
            if named.insert((id, session)) {
                let news = format!(
                    "Upstream merged your work in {path}, and no longer has it. It is still in the checkout, unpublished. `ortak publish` ships it again, and `ortak drop` takes out all your work."
                );
                live.roster.send(live.roster.heir(session), None, &news)?;
                reverted.push(Reverted { path, session: live.roster.name(session) });
            }
        }
        Ok(reverted)
    }
}
