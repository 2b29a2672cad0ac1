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

/// What a refused content comes to.
#[derive(Default)]
pub struct Study {
    pub subject: Subject,
    pub basis: Option<Basis>,
    /// Merged, it would land now.
    pub can_retry: bool,
}

/// A stale copy with others' changes merged in.
pub struct Merged {
    pub proposal: Proposal,
    pub bytes: Vec<u8>,
    pub basis: Basis,
}

/// `None` unless it and the file are both text.
fn as_copy(weave: &Weave, bytes: &[u8]) -> Option<Snapshot> {
    let shape = weave.shape();
    let copy = || Snapshot { path: shape.path.clone(), mode: Some(shape.mode), body: Body::Text(bytes.to_vec()) };
    (Body::is_text(bytes) && weave.byte_len().is_some()).then(copy)
}

pub fn study(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    objection: &Objection,
    sent: Option<Sent>,
) -> Result<Study> {
    let weave = &locked.file(id)?.weave;
    let Some((copy, sent)) = sent.and_then(|sent| Some((as_copy(weave, sent.bytes)?, sent))) else {
        let subject =
            if let Objection::Stale(revs) = objection { Subject::of_unseen(weave, revs) } else { Subject::Anything };
        return Ok(Study { subject, ..Study::default() });
    };
    let (study, _) = ask(locked, id, actor, Purpose::default(), |standing, weave| {
        let basis = standing.basis(weave, &copy, objection, sent.is_whole);
        let is_stale = |_: &Basis| matches!(objection, Objection::Stale(_));
        let can_retry = basis.filter(is_stale).and_then(|basis| standing.judge_rebased(weave, &copy, basis)).is_some();
        Study { subject: Subject::of_patch(weave, &standing.plan(weave, &copy)), basis, can_retry }
    })?;
    Ok(study)
}

/// For content that has met this objection, where `gate.stale` says to merge.
pub fn merge(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    objection: &Objection,
    (sent, save): (Sent, Option<SaveId>),
) -> Result<Option<Merged>> {
    if locked.ledger.config.gate.stale != StaleMode::Merge || !matches!(objection, Objection::Stale(_)) {
        return Ok(None);
    }
    let (merged, amends) = ask(locked, id, actor, Purpose { save, ..Purpose::default() }, |standing, weave| {
        let copy = as_copy(weave, sent.bytes).filter(|_| standing.may_be_behind())?;
        let basis = standing.basis(weave, &copy, objection, sent.is_whole)?;
        Some((standing.judge_rebased(weave, &copy, basis)?, basis))
    })?;
    Ok(merged.and_then(|((accepted, merged), basis)| {
        let Body::Text(bytes) = merged.body else { return None };
        Some(Merged { proposal: Proposal::new(id, (accepted, amends), save), bytes, basis })
    }))
}
