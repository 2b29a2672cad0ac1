//! Keeps the files that may hold an ignored file's secrets out of the journal, and stores which those are.

use std::sync::Arc;

use super::locked::Locked;
use super::shared::Ledger;
use crate::engine::roster::Actor;
use crate::rules::save::SaveId;
use crate::rules::{RepoPath, Result, Revision};
use crate::store::journal::FileId;
use crate::system::caller::Caller;
use crate::system::content::Content;

/// Call this once, before anything asks whether a path is tracked.
pub fn recall_withheld(ledger: &Arc<Ledger>) -> Result<()> {
    let records = ledger.journal.read()?.withheld()?;
    let weak = Arc::downgrade(ledger);
    let has_history = move |path: &RepoPath| weak.upgrade().is_some_and(|ledger| has_history(&ledger, path));
    ledger.sources.tracked.remember(records, Box::new(has_history));
    Ok(())
}

/// The history of a file that was deleted at this path isn't that of the one that is there now.
fn has_history(ledger: &Ledger, path: &RepoPath) -> bool {
    ledger.index.lock().get(path).is_some_and(|slot| {
        slot.fingerprint.is_file() || slot.rev == Revision::BASELINE || slot.readers.unlanded_ino.is_some()
    })
}

pub fn save_withheld(ledger: &Ledger) -> Result<()> {
    ledger.sources.tracked.save_withheld(|records| {
        ledger.journal.write(|journal| records.iter().try_for_each(|record| journal.save_withheld(record)))
    })
}

/// What the history is to make of the content found in a file: nothing, if that is a new copy of an ignored file.
pub fn unless_withheld(
    locked: &mut Locked,
    id: FileId,
    (actor, save): (&Actor, Option<SaveId>),
    (content, size): (Content, u64),
) -> Result<Content> {
    let ledger = locked.ledger;
    let tracked = &ledger.sources.tracked;
    let file = locked.file(id)?;
    if file.weave.head_shape().exists || content.snapshot.mode.is_none() || content.snapshot.path != *file.path() {
        return Ok(content);
    }
    let is_being_made =
        file.last.as_ref().is_some_and(|it| save.is_some() && it.save == save && !it.landing.patch.before.exists);
    if !file.weave.live().is_empty() && !is_being_made {
        return Ok(content);
    }
    let path = file.path();
    let is_made_of_one = |caller: &Caller| {
        let fed = ledger.sources.ignored_reads.fed_to(caller, actor.arrived);
        size > 0 && save.is_some() && fed.iter().any(|source| source != path)
    };
    let is_copy =
        actor.is(|caller| is_made_of_one(caller) || ledger.sources.is_copy_of_ignored(&content, size, caller));
    if is_copy && !tracked.is_in_index(path) {
        tracked.withhold(path, Some(actor.session));
        save_withheld(ledger)?;
    }
    Ok(if tracked.is_withheld(path) { Content::absent(path) } else { content })
}
