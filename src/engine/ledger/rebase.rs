//! Stale copies that can be merged: what a refused one was made from, and merging one unasked.

use super::judge::{Proposal, Purpose, ask};
use super::locked::Locked;
use crate::engine::roster::Actor;
use crate::rules::Result;
use crate::rules::gate::{Objection, Subject};
use crate::rules::save::SaveId;
use crate::rules::weave::{Basis, Body, Snapshot, Weave};
use crate::store::journal::FileId;
use crate::system::config::StaleMode;

/// The content that a writer sent.
#[derive(Clone, Copy)]
pub struct Sent<'a> {
    pub bytes: &'a [u8],
    /// No more of it could have come.
    pub is_whole: bool,
}

/// What can be said of a refused content.
#[derive(Default)]
pub struct Study {
    /// The lines that it was about.
    pub subject: Subject,
    /// The revision that it was made from, where that can be told.
    pub basis: Option<Basis>,
    /// It would land now if it were merged.
    pub can_retry: bool,
}

/// A stale copy with others' changes merged in.
pub struct Merged {
    pub proposal: Proposal,
    pub bytes: Vec<u8>,
    pub basis: Basis,
}

/// Takes the bytes for a copy of the file, provided that both are text.
fn as_copy(weave: &Weave, bytes: &[u8]) -> Option<Snapshot> {
    if !Body::is_text(bytes) || weave.byte_len().is_none() {
        return None;
    }
    let shape = weave.shape();
    Some(Snapshot { path: shape.path.clone(), mode: Some(shape.mode), body: Body::Text(bytes.to_vec()) })
}

pub fn study(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    objection: &Objection,
    sent: Option<Sent>,
) -> Result<Study> {
    let weave = &locked.file(id)?.weave;
    if let Some(sent) = sent
        && let Some(copy) = as_copy(weave, sent.bytes)
    {
        return ask(locked, id, actor, Purpose::default(), |standing, weave| {
            let basis = standing.basis(weave, &copy, objection, sent.is_whole);
            let can_retry = matches!(objection, Objection::Stale(_))
                && basis.is_some_and(|basis| standing.judge_rebased(weave, &copy, basis).is_some());
            Study { subject: Subject::of_patch(weave, &standing.plan(weave, &copy)), basis, can_retry }
        });
    }
    let subject = match objection {
        Objection::Stale(revs) => Subject::of_unseen(weave, revs),
        _ => Subject::Anything,
    };
    Ok(Study { subject, ..Study::default() })
}

/// Merges content that has met this objection, where `gate.stale` says to and the merge is clean.
pub fn merge(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    objection: &Objection,
    sent: Sent,
    save: Option<SaveId>,
) -> Result<Option<Merged>> {
    if locked.ledger.config.gate.stale != StaleMode::Merge || !matches!(objection, Objection::Stale(_)) {
        return Ok(None);
    }
    let rebased = ask(locked, id, actor, Purpose { save, ..Purpose::default() }, |standing, weave| {
        if !standing.may_be_behind() {
            return None;
        }
        let copy = as_copy(weave, sent.bytes)?;
        let basis = standing.basis(weave, &copy, objection, sent.is_whole)?;
        let (accepted, merged) = standing.judge_rebased(weave, &copy, basis)?;
        Some((accepted, merged.body, basis))
    })?;
    let Some((accepted, Body::Text(bytes), basis)) = rebased else { return Ok(None) };
    Ok(Some(Merged { proposal: Proposal::new(locked.file(id)?, accepted, save), bytes, basis }))
}
