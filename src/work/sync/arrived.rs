//! What a sync asks once it has moved `HEAD`.
//!
//! Work that upstream has merged is committed by then. Any of it that isn't has been reverted there, or taken out
//! before the merge. It stays in the checkout and counts as unpublished again, for its owner to publish or drop.
//! So does the published work that builds on it, which no branch can have alone.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::ledger::{self, File};
use crate::engine::live::{Live, Request};
use crate::rules::weave::{Mark, Share};
use crate::rules::{RepoPath, Result, SessionId};
use crate::store::journal::PublishId;
use crate::system::caller::Caller;
use crate::work::publish;

type Publishes = BTreeSet<(SessionId, PublishId)>;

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
    fn missing_from(&self, file: &File) -> Publishes {
        let mut missing = BTreeSet::new();
        for (line, mark) in file.weave.deciding_marks() {
            if let Some(published) = file.publish_of(mark)
                && self.merged.contains(&published.publish)
                && mark.credit.reformat.is_none()
                && !file.is_lent(line, mark)
                && !file.is_parked(mark)
            {
                missing.insert((published.session, published.publish));
            }
        }
        missing
    }
}

/// The other publishes whose work in the file needs that of the `missing` ones.
fn building_on(file: &File, missing: &Publishes) -> Publishes {
    let mut gone = missing.clone();
    // A publish can only build on earlier ones.
    for published in &file.published {
        let share = |mark: &Mark| match file.publish_of(mark).map(|it| (it.session, it.publish)) {
            Some(other) if gone.contains(&other) => Share::LeftOut,
            Some((_, publish)) if publish == published.publish => Share::Shipping,
            _ => Share::Present,
        };
        if !file.weave.split(share).needs.is_empty() {
            gone.insert((published.session, published.publish));
        }
    }
    &gone - missing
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
                let missing = self.missing_from(file);
                // A branch has its own form of a generated file.
                if !missing.is_empty() && !ledger.sources.is_generated(&file.weave) {
                    found.push((file.id(), file.path().clone(), building_on(file, &missing), missing));
                }
                Ok(())
            })?;
        }
        let mut reverted = Vec::new();
        for (id, path, dependent, missing) in found {
            for &(_, publish) in missing.union(&dependent) {
                live.journal.write(|journal| journal.remove_publish_marks(id, publish))?;
            }
            publish::reread(ledger, [id])?;
            let owners: BTreeSet<_> = missing.iter().map(|&(session, _)| session).collect();
            for &session in &owners {
                let news = format!(
                    "Upstream merged your work in {path}, and no longer has it. It is still in the checkout, unpublished. `ortak publish` ships it again, and `ortak drop` takes out all your work."
                );
                live.roster.send(live.roster.heir(session), None, &news)?;
                reverted.push(Reverted { path: path.clone(), session: live.roster.name(session) });
            }
            for &session in dependent.iter().map(|&(session, _)| session).collect::<BTreeSet<_>>().difference(&owners) {
                let news = format!(
                    "Your published work in {path} builds on work that upstream merged and no longer has. `ortak publish --stack` ships both again."
                );
                live.roster.send(live.roster.heir(session), None, &news)?;
            }
        }
        Ok(reverted)
    }
}
