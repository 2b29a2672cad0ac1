//! Asks the gate about a save before it is tried, for a harness that can't pass a report on afterwards.

use bstr::BString;

use super::writes::Writes;
use crate::engine::ledger::{self, Judgement, Sent};
use crate::engine::refusal::Attempt;
use crate::engine::roster::Actor;
use crate::rules::gate::Objection;
use crate::rules::save::Reason;
use crate::rules::{RepoPath, Result};
use crate::system::content::Content;

/// A refusal is journaled and reported like any other. Where the mount might yet let the save through,
/// the answer is no. `bytes` is `None` for a delete.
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
    let file = locked.file(id)?;
    if !file.exists() || writes.sources.is_generated(&file.weave) {
        return Ok(false);
    }
    let bytes = bytes.map(|bytes| &bytes[..]);
    let content = match bytes {
        Some(bytes) => Content::new(path, file.weave.shape().mode, bytes.to_vec()),
        None => Content::absent(path),
    };
    let Judgement::Refused { objection, .. } = ledger::judge(locked, id, actor, content, None)? else {
        return Ok(false);
    };
    if matches!(objection, Objection::Regions(_)) && writes.config.arbiter.enabled {
        return Ok(false);
    }
    if let Some(bytes) = bytes
        && ledger::merge(locked, id, actor, &objection, Sent { bytes, is_whole: false }, None)?.is_some()
    {
        return Ok(false);
    }
    let attempt = Attempt {
        content: bytes,
        is_repeated: false,
        is_whole: true,
        takes_file: bytes.is_none(),
        ..Attempt::by_path(actor, path)
    };
    // No call is waiting for the error.
    let _ = writes.refusals.refuse(locked, id, &Reason::Gate(objection), attempt);
    Ok(true)
}
