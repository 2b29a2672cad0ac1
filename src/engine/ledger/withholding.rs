//! Keeps the files that may hold an ignored file's secrets out of the journal, and stores which those are. Such a file
//! is called withheld.

use std::sync::Arc;

use super::locked::Locked;
use super::shared::Ledger;
use crate::engine::roster::Actor;
use crate::rules::save::SaveId;
use crate::rules::{RepoPath, Result, Revision};
use crate::store::journal::FileId;
use crate::system::content::Content;

/// Call this once, before anything asks whether a path is tracked.
pub fn recall_withheld(ledger: &Arc<Ledger>) -> Result<()> {
    let records = ledger.journal.read()?.withheld()?;
    let weak = Arc::downgrade(ledger);
    ledger.sources.tracked.remember(
        records,
        Box::new(move |path: &RepoPath| weak.upgrade().is_some_and(|ledger| has_history(&ledger, path))),
    );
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
        ledger.journal.write(|journal| {
            for record in records {
                journal.save_withheld(record)?;
            }
            Ok(())
        })
    })
}

/// Returns the content that was found in a file of `size` bytes, or no file at all if it is a new copy of an ignored one.
pub fn unless_withheld(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    save: Option<SaveId>,
    content: Content,
    size: u64,
) -> Result<Content> {
    let ledger = locked.ledger;
    let sources = &ledger.sources;
    let file = locked.file(id)?;
    let path = file.path();
    if file.weave.head_shape().exists || content.snapshot.mode.is_none() || content.snapshot.path != *path {
        return Ok(content);
    }
    let is_being_made = file.amendable_by(save).is_some_and(|last| !last.landing.patch.before.exists);
    if !file.weave.live().is_empty() && !is_being_made {
        return Ok(content);
    }
    let has_been_written = size > 0 && save.is_some();
    let is_copy = (has_been_written && actor.is(|caller| sources.ignored_reads.has_fed(path, caller, actor.arrived)))
        || actor.is(|caller| sources.is_copy_of_ignored(&content, size, caller));
    if is_copy && !sources.tracked.is_in_index(path) {
        sources.tracked.withhold(path, Some(actor.session));
        save_withheld(ledger)?;
    }
    Ok(if sources.tracked.is_withheld(path) { Content::absent(path) } else { content })
}
