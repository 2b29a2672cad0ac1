//! Records accepted changes, and takes the last one back.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::cleaning::{end_cleanings, note_cleaning, ship_with_move};
use super::file::{File, Last};
use super::judge::{Proposal, Purpose, acknowledge, ask};
use super::locked::{Landed, Locked};
use super::shared::Ledger;
use super::watcher::ship_with_cause;
use crate::engine::report::notices;
use crate::engine::roster::Actor;
use crate::rules::sight::Shown;
use crate::rules::weave::Patch;
use crate::rules::{Result, SessionId, Time};
use crate::store::journal::{FileId, Landing};

/// A weave is checkpointed once this many landings, and a quarter of its history, would need replaying.
const CHECKPOINT_AFTER: u32 = 1000;

/// Journals a change that has just been made on the disk.
pub fn land(locked: &mut Locked, actor: &Actor, mut proposal: Proposal) -> Result<()> {
    let (id, save, patch) = (proposal.file, proposal.save, proposal.accepted.patch());
    let disk = &locked.ledger.sources.disk;
    let fingerprint = proposal.fingerprint.map_or_else(|| disk.fingerprint(&patch.after.path), Ok)?;
    let (amends, is_change) = (proposal.amends, !patch.is_empty());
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
    if amends || is_change {
        let ledger = locked.ledger;
        let file = locked.file(id)?;
        file.unsettle(actor.session, save);
        if let Some(slot) = ledger.index.lock().of(&file.row).filter(|_| file.activity.saving.is_empty()) {
            slot.readers.stop_saving();
        }
    }
    Ok(())
}

/// A landing that changes nothing, as `ortak forget` leaves.
pub fn land_nothing(locked: &mut Locked, id: FileId, actor: &Actor) -> Result<()> {
    let file = locked.file(id)?;
    let (current, fingerprint) = (file.weave.current(), file.row.fingerprint);
    let proposal = acknowledge(locked, id, actor, current.into(), None)?;
    locked.transact(|locked| record(locked, actor, proposal).and_then(|_| locked.save_row(id, fingerprint)))
}

fn record(locked: &mut Locked, actor: &Actor, proposal: Proposal) -> Result<Option<Landed>> {
    let Proposal { file: id, accepted, save, is_rollback, is_planned, .. } = proposal;
    let (ledger, session, time, mut patch) = (locked.ledger, actor.session, Time::now(), accepted.into_patch());
    let file = locked.alter(id)?;
    if !is_rollback && !is_planned {
        ship_with_cause(ledger, file, actor, &mut patch)?;
        ship_with_move(file, actor, &mut patch);
    }
    let (before, rev, path) = (file.weave.rev(), file.weave.rev().next(), patch.after.path.clone());
    let mut sight = file.sight(&ledger.roster, session);
    let is_up_to_date = actor.caller.is_some() && sight.is_complete(&file.weave);
    let (mut losses, mut settled) = (Vec::new(), Vec::new());
    if !is_rollback {
        losses = notices::losses(&ledger.roster, &file.weave, &patch, session);
        settled = settled_refusals(ledger, file, session, &patch, is_up_to_date)?;
    }
    if !losses.is_empty() && ledger.sources.is_generated(&file.weave) {
        losses.clear();
    }
    if before.0.saturating_sub(file.checkpoint.0) > CHECKPOINT_AFTER.max(before.0 / 4) {
        locked.save_checkpoint(id)?;
    }
    let caller = actor.caller.as_deref();
    let landing = Arc::new(Landing {
        file: id,
        rev,
        session,
        time,
        program: caller.map(|caller| caller.process.program.clone()),
        command: caller.map(|caller| caller.process.command_line()),
        note: caller.and_then(|caller| caller.note.clone().or_else(|| ledger.roster.intent(session))),
        forced: actor.is(|caller| caller.forced),
        commit: None,
        patch,
    });
    let (row, moves) = (Arc::clone(&landing), landing.patch.before.path != path);
    let (caller, lead) = (actor.caller.clone(), ledger.roster.session(ledger.roster.lead(session)));
    locked.write(move |journal| {
        if moves {
            journal.vacate(&row.patch.before.path, id)?;
        }
        let landing = journal.add_landing(&row, caller.as_ref().map(|it| &it.origin), lead.as_deref())?;
        for (loser, text) in &losses {
            journal.add_message(*loser, None, text, Some(&format!("lost {} {}", id.0, session.0)), Some(landing))?;
        }
        settled.iter().try_for_each(|&refusal| journal.settle_refusal(refusal, rev))
    })?;
    ledger.moves.fetch_add(moves.into(), Ordering::Relaxed);
    ledger.call_for_chores();

    let file = locked.file(id)?;
    file.weave.apply(&landing.patch, session, time);
    file.editors.insert(session, time);
    file.pending = true;
    if moves {
        file.set_leftover(None);
        file.activity.turned_back.clear();
    }
    if !landing.patch.before.exists {
        file.activity.creator = actor.process();
    }
    if !is_up_to_date && actor.caller.is_some() {
        sight.follow_tidying(&file.weave, &landing.patch);
    }
    if !session.is_agent() && !is_planned && landing.patch.before.exists != landing.patch.after.exists {
        ledger.may_have_returns.store(true, Ordering::Release);
    }
    file.activity.changer = actor.process();
    file.last = Some(Last::new(landing, actor.process(), save));
    save.and_then(|save| file.saving_mut(save)).into_iter().for_each(|saving| saving.revs.push(rev));
    // One's own landing needs no bookmark; moving it just keeps later checks short.
    if is_up_to_date {
        let moved = (Some(before), Shown::default(), true);
        locked.set_bookmark(id, session, |bookmark| (bookmark.seen, bookmark.shown, bookmark.has_read) = moved)?;
    } else if sight.shown.up_to() == rev {
        locked.set_bookmark(id, session, |bookmark| bookmark.shown = sight.shown)?;
    }
    if !is_rollback && !is_planned {
        note_cleaning(locked, id, actor)?;
    }
    Ok((!is_rollback).then(|| Landed { file: id, path, actor: actor.clone(), rev }))
}

/// The rows of the session's refusals that this patch is about.
fn settled_refusals(
    ledger: &Ledger,
    file: &mut File,
    session: SessionId,
    patch: &Patch,
    has_seen_all: bool,
) -> Result<Vec<i64>> {
    if !file.refused.contains(&session) {
        return Ok(Vec::new());
    }
    let open = ledger.journal.read()?.open_refusals(file.id(), session)?;
    if open.is_empty() {
        file.refused.remove(&session);
    }
    let settled = open.into_iter().filter(|(_, subject)| subject.is_settled_by(&file.weave, patch, has_seen_all));
    Ok(settled.map(|(row, _)| row).collect())
}

/// As [`retract`], or by a landing of the actor's where the last one has become final.
pub fn take_back(locked: &mut Locked, id: FileId, actor: &Actor) -> Result<()> {
    if locked.file(id)?.last.is_some() {
        return retract(locked, id);
    }
    let purpose = Purpose { skips_regions: true, ..Purpose::default() };
    let answer =
        ask(locked, id, actor, purpose, |it, weave| it.acknowledge_rollback(weave, &weave.at(weave.rev().previous())))?;
    record(locked, actor, Proposal { is_rollback: true, ..Proposal::new(id, answer, None) }).map(drop)
}

/// Takes back the file's last landing, within a transaction that goes on to save its row.
pub(super) fn retract(locked: &mut Locked, id: FileId) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.alter(id)?;
    let Some(Last { landing, viewers, .. }) = file.last.take() else { return Ok(()) };
    file.weave.retract(&landing.patch);
    let (rev, taken) = (file.weave.rev(), landing.rev);
    file.activity.saving.iter_mut().for_each(|saving| saving.revs.retain(|&landed| landed != taken));
    ledger.index.lock().of(&file.row).into_iter().for_each(|slot| slot.readers.unread_above(rev));
    file.activity.captures.retain(|capture| capture.rev <= rev);
    let warned = file.bookmarks.iter().filter(|(_, bookmark)| bookmark.warned > rev).map(|(&session, _)| session);
    for session in Vec::from_iter(warned.chain([landing.session])) {
        locked.set_bookmark(id, session, |bookmark| bookmark.forget_above(rev))?;
    }
    for (session, before) in viewers {
        locked.set_bookmark(id, session, |now| now.go_back_to(before))?;
        // With the amendment itself, since a crash must not leave it counting as seen.
        let bookmark = locked.file(id)?.bookmark(session);
        locked.write(move |journal| journal.save_bookmark(id, session, &bookmark))?;
    }
    end_cleanings(locked, id, |cleaning| cleaning.last == taken)?;
    locked.write(move |journal| journal.remove_landing(id, taken))
}
