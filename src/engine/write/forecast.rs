//! Asks the gate about a save before it is tried, for a harness that can't pass a report on afterwards.

use bstr::BString;

use super::desk::Writes;
use crate::engine::ledger::{self, Sent};
use crate::engine::refusal::Attempt;
use crate::engine::roster::Actor;
use crate::rules::gate::Objection;
use crate::rules::save::Reason;
use crate::rules::{RepoPath, Result};
use crate::system::content::Content;

/// A refusal is journaled and reported like any other. Where the mount might yet let the save through,
/// the answer is no. `bytes: None` is a delete.
pub fn would_refuse(writes: &Writes, actor: &Actor, path: &RepoPath, bytes: Option<&BString>) -> Result<bool> {
    let ledger = &writes.ledger;
    if !ledger.is_tracked(path) {
        return Ok(false);
    }
    let locked = &mut ledger.lock_path(path)?;
    if writes.refusals.admit(locked, actor, path).is_err() {
        return Ok(true);
    }
    if ledger.file_at(path).is_none() {
        return Ok(false);
    }
    let id = ledger::prepare(locked, path)?;
    let weave = &locked.file(id)?.weave;
    let Some(shape) = Some(weave.shape()).filter(|shape| shape.exists && !ledger.sources.is_generated(weave)) else {
        return Ok(false);
    };
    let content = bytes.map_or_else(|| Content::absent(path), |bytes| Content::new(path, shape.mode, bytes.to_vec()));
    match ledger::judge(locked, id, actor, content, None)? {
        Ok(_) => Ok(false),
        Err((Objection::Regions(_), _)) if ledger.config.arbiter.enabled => Ok(false),
        Err((objection, _)) => {
            let content = bytes.map(|bytes| &bytes[..]);
            if let Some(bytes) = content
                && ledger::merge(locked, id, actor, &objection, (Sent { bytes, is_whole: false }, None))?.is_some()
            {
                return Ok(false);
            }
            let attempt = Attempt {
                content,
                is_repeated: false,
                is_whole: true,
                takes_file: bytes.is_none(),
                ..Attempt::by_path(actor, path)
            };
            let _ = writes.refusals.refuse(locked, id, &Reason::Gate(objection), attempt);
            Ok(true)
        }
    }
}
