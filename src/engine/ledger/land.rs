//! Records accepted changes, and takes the last one back.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::cleaning::{end_cleanings, note_cleaning, ship_with_move};
use super::file::{File, Last};
use super::judge::{Proposal, ProposalKind, Purpose, acknowledge, ask};
use super::locked::{Landed, Locked};
use super::saving::tell_readers_if_none_saves;
use super::shared::Ledger;
use super::watcher::ship_with_cause;
use crate::engine::report::notices;
use crate::engine::roster::{Actor, Roster};
use crate::rules::save::SaveId;
use crate::rules::sight::Shown;
use crate::rules::weave::Patch;
use crate::rules::{Result, SessionId, Time};
use crate::store::journal::{FileId, Landing};

/// A weave is checkpointed once this many landings, and a quarter of its history, would need replaying.
const CHECKPOINT_AFTER: u32 = 1000;

/// What else goes into the journal with a landing.
#[derive(Default)]
struct Consequences {
    /// The sessions whose lines it removes, each with the message that tells it so.
    losses: Vec<(SessionId, String)>,
    /// The rows of the refusals that it settles.
    settled: Vec<i64>,
}

/// Journals a change that has just been made on the disk.
pub fn land(locked: &mut Locked, actor: &Actor, mut proposal: Proposal) -> Result<()> {
    let ledger = locked.ledger;
    let Proposal { file: id, save, amends, .. } = proposal;
    let patch = proposal.accepted.patch();
    let is_change = !patch.is_empty();
    let fingerprint = match proposal.fingerprint {
        Some(fingerprint) => fingerprint,
        None => ledger.sources.disk.fingerprint(&patch.after.path)?,
    };
    locked.transact(|locked| {
        if amends {
            retract(locked, id)?;
        }
        let mut landed = None;
        if is_change {
            locked.keep_blob(proposal.blob.take())?;
            landed = record(locked, actor, proposal)?;
        }
        locked.note_journaled(id, landed);
        locked.save_row(id, fingerprint)
    })?;
    if !is_change && let Some(save) = save {
        let file = locked.file(id)?;
        file.activity.saving.note_unchanged(save, file.weave.rev());
    }
    if amends || is_change {
        let file = locked.file(id)?;
        file.activity.saving.note_change(actor.session, save);
        tell_readers_if_none_saves(ledger, file);
    }
    Ok(())
}

/// Makes a landing that changes nothing, as `ortak forget` leaves.
pub fn land_nothing(locked: &mut Locked, id: FileId, actor: &Actor) -> Result<()> {
    let file = locked.file(id)?;
    let current = file.weave.current();
    let fingerprint = file.row.fingerprint;
    let proposal = acknowledge(locked, id, actor, current.into(), None)?;
    locked.transact(|locked| {
        record(locked, actor, proposal)?;
        locked.save_row(id, fingerprint)
    })
}

/// Adds a landing to the open transaction and to the file in memory. It returns `None` for a rollback.
fn record(locked: &mut Locked, actor: &Actor, proposal: Proposal) -> Result<Option<Landed>> {
    let ledger = locked.ledger;
    let session = actor.session;
    let Proposal { file: id, accepted, save, kind, .. } = proposal;
    let time = Time::now();
    let mut patch = accepted.into_patch();
    let file = locked.alter(id)?;
    if kind == ProposalKind::Written {
        ship_with_cause(ledger, file, actor, &mut patch)?;
        ship_with_move(file, actor, &mut patch);
    }
    let before = file.weave.rev();
    let mut sight = file.sight(&ledger.roster, session);
    let is_up_to_date = actor.caller.is_some() && sight.is_complete(&file.weave);
    let consequences = match kind {
        ProposalKind::Rollback => Consequences::default(),
        ProposalKind::Written | ProposalKind::Planned => consequences(ledger, file, session, &patch, is_up_to_date)?,
    };
    let landing = Arc::new(new_landing(&ledger.roster, file, actor, time, patch));
    if before.0.saturating_sub(file.checkpoint.0) > CHECKPOINT_AFTER.max(before.0 / 4) {
        locked.save_checkpoint(id)?;
    }
    write_landing(locked, actor, Arc::clone(&landing), consequences)?;
    if kind == ProposalKind::Written {
        write_inputs(locked, actor, &landing)?;
    }

    let patch = &landing.patch;
    if patch.before.path != patch.after.path {
        ledger.moves.fetch_add(1, Ordering::Relaxed);
    }
    if !session.is_agent() && kind != ProposalKind::Planned && patch.before.exists != patch.after.exists {
        ledger.may_have_returns.store(true, Ordering::Release);
    }
    ledger.call_for_chores();
    let file = locked.file(id)?;
    apply_landing(file, actor, &landing, save);

    if !is_up_to_date && actor.caller.is_some() {
        sight.follow_tidying(&file.weave, patch);
    }
    if is_up_to_date {
        // A session's own landing needs no bookmark. Moving it just keeps later checks short.
        locked.set_bookmark(id, session, |bookmark| {
            bookmark.seen = Some(before);
            bookmark.shown = Shown::default();
            bookmark.has_read = true;
        })?;
    } else if sight.shown.up_to() == landing.rev {
        locked.set_bookmark(id, session, |bookmark| bookmark.shown = sight.shown)?;
    }

    match kind {
        ProposalKind::Rollback => return Ok(None),
        ProposalKind::Written => note_cleaning(locked, id, actor)?,
        ProposalKind::Planned => {}
    }
    Ok(Some(Landed { file: id, path: patch.after.path.clone(), actor: actor.clone(), rev: landing.rev }))
}

fn new_landing(roster: &Roster, file: &File, actor: &Actor, time: Time, patch: Patch) -> Landing {
    let caller = actor.caller.as_deref();
    Landing {
        file: file.id(),
        rev: file.weave.rev().next(),
        session: actor.session,
        time,
        program: caller.map(|caller| caller.process.program.clone()),
        command: caller.map(|caller| caller.process.command_line()),
        note: caller.and_then(|caller| caller.note.clone().or_else(|| roster.intent(actor.session))),
        forced: actor.is(|caller| caller.forced),
        commit: None,
        patch,
    }
}

fn write_landing(locked: &mut Locked, actor: &Actor, landing: Arc<Landing>, consequences: Consequences) -> Result<()> {
    let roster = &locked.ledger.roster;
    let lead = roster.session(roster.lead(actor.session));
    let caller = actor.caller.clone();
    locked.write(move |journal| {
        let Patch { before, after, .. } = &landing.patch;
        if before.path != after.path {
            journal.vacate(&before.path, landing.file)?;
        }
        let row = journal.add_landing(&landing, caller.as_ref().map(|caller| &caller.origin), lead.as_deref())?;
        for (loser, text) in &consequences.losses {
            let topic = format!("lost {} {}", landing.file.0, landing.session.0);
            journal.add_message(*loser, None, text, Some(&topic), Some(row))?;
        }
        for &refusal in &consequences.settled {
            journal.settle_refusal(refusal, landing.rev)?;
        }
        Ok(())
    })
}

/// Records what the landing's program had read in other files. A formatter brings no words from there.
fn write_inputs(locked: &mut Locked, actor: &Actor, landing: &Landing) -> Result<()> {
    let &Landing { file, rev, ref patch, .. } = landing;
    let Some(caller) = &actor.caller else { return Ok(()) };
    if caller.formatter.is_some() || patch.hunks.is_empty() || !patch.after.exists {
        return Ok(());
    }
    let command = caller.origin.chain.first().copied();
    let Some(inputs) = locked.ledger.outputs.of_landing(&patch.after.path, command) else { return Ok(()) };
    let inputs = inputs.without(file);
    if inputs.is_empty() {
        return Ok(());
    }
    locked.write(move |journal| journal.set_inputs(file, rev, &inputs))
}

fn apply_landing(file: &mut File, actor: &Actor, landing: &Arc<Landing>, save: Option<SaveId>) {
    let patch = &landing.patch;
    file.weave.apply(patch, landing.session, landing.time);
    file.editors.insert(landing.session, landing.time);
    file.pending = true;
    if patch.before.path != patch.after.path {
        file.set_leftover(None);
        file.activity.turned_back.clear();
    }
    if !patch.before.exists {
        file.activity.creator = actor.process();
    }
    file.activity.changer = actor.process();
    file.last = Some(Last::new(Arc::clone(landing), actor.process(), save));
    if let Some(save) = save {
        file.activity.saving.note_landing(save, landing.rev);
    }
}

fn consequences(
    ledger: &Ledger,
    file: &mut File,
    session: SessionId,
    patch: &Patch,
    has_seen_all: bool,
) -> Result<Consequences> {
    let mut losses = notices::losses(&ledger.roster, &file.weave, patch, session);
    if !losses.is_empty() && ledger.sources.is_generated(&file.weave) {
        losses.clear();
    }
    let mut settled = Vec::new();
    if file.refused.contains(&session) {
        let open = ledger.journal.read()?.open_refusals(file.id(), session)?;
        if open.is_empty() {
            file.refused.remove(&session);
        }
        for (row, subject) in open {
            if subject.is_settled_by(&file.weave, patch, has_seen_all) {
                settled.push(row);
            }
        }
    }
    Ok(Consequences { losses, settled })
}

/// Takes back the file's last landing: it is retracted, or if it has been sealed, undone by a landing of the actor's.
pub fn take_back(locked: &mut Locked, id: FileId, actor: &Actor) -> Result<()> {
    if locked.file(id)?.last.is_some() {
        return retract(locked, id);
    }
    let purpose = Purpose { skips_regions: true, ..Purpose::default() };
    let accepted = ask(locked, id, actor, purpose, |standing, weave| {
        standing.acknowledge_rollback(weave, &weave.at(weave.rev().previous()))
    })?;
    let proposal = Proposal { kind: ProposalKind::Rollback, ..Proposal::new(locked.file(id)?, accepted, None) };
    record(locked, actor, proposal)?;
    Ok(())
}

/// Removes the file's last landing, which must not be sealed. The open transaction goes on to save the file's row.
pub(super) fn retract(locked: &mut Locked, id: FileId) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.alter(id)?;
    let Some(Last { landing, viewers, .. }) = file.last.take() else {
        debug_assert!(false, "the last landing of {} is sealed, and can't be retracted", file.path());
        return Ok(());
    };
    file.weave.retract(&landing.patch);
    let rev = file.weave.rev();
    file.activity.saving.forget_landings_after(rev);
    file.activity.captures.retain(|capture| capture.rev <= rev);
    if let Some(slot) = ledger.index.lock().of(&file.row) {
        slot.readers.unread_above(rev);
    }

    let mut knew_of_it = vec![landing.session];
    for (&session, bookmark) in &file.bookmarks {
        if bookmark.warned > rev {
            knew_of_it.push(session);
        }
    }
    for session in knew_of_it {
        locked.set_bookmark(id, session, |bookmark| bookmark.forget_above(rev))?;
    }
    for (session, before) in viewers {
        locked.set_bookmark(id, session, |now| now.go_back_to(before))?;
        // A crash must not leave the amendment counting as seen.
        locked.save_bookmark(id, session)?;
    }
    let retracted = landing.rev;
    end_cleanings(locked, id, |cleaning| cleaning.last == retracted)?;
    locked.write(move |journal| journal.remove_landing(id, retracted))
}
