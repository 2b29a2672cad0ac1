//! Takes a save back out of a file, leaving what was there before it and what others have landed since.

use nix::fcntl::OFlag;

use super::applying::Record;
use super::file::{File, Saving};
use super::judge::{Proposal, Purpose, ask};
use super::land::land;
use super::locked::Locked;
use super::saving::{end_save, tear_reads};
use super::touch::{land_unlanded, touch_file};
use crate::engine::roster::Actor;
use crate::rules::save::{SaveId, Since};
use crate::rules::weave::{Body, Snapshot, Weave};
use crate::rules::{Result, Revision, SessionId};
use crate::store::journal::FileId;
use crate::system::content::Content;

/// A content that the file goes through on its way back, and whose step that is.
type Step = (Option<SessionId>, Vec<u8>);

/// The save stays under way. `open` is a descriptor of the inode that it wrote to. Says whether the file changed.
pub fn roll_back(locked: &mut Locked, id: FileId, save: SaveId, open: Option<&std::fs::File>) -> Result<bool> {
    let ledger = locked.ledger;
    let Some(file) = locked.if_in_memory(id).filter(|file| file.row.holds_path) else { return Ok(false) };
    let is_its = |file: &File| file.activity.unlanded.as_ref().is_some_and(|unlanded| unlanded.save == Some(save));
    let Some(actor) = file.saving(save).filter(|it| !it.revs.is_empty() || is_its(file)).map(|it| it.actor.clone())
    else {
        return Ok(false);
    };
    touch_file(locked, id)?;
    let file = locked.file(id)?;
    let was_caught = ledger.index.lock().of(&file.row).is_some_and(|slot| slot.readers.has_caught_save)
        || file.activity.viewings.iter().any(|viewing| viewing.is_under_way(actor.session));
    if was_caught || !is_its(file) {
        land_unlanded(locked, id)?;
    }
    let file = locked.file(id)?;
    // A reader may have caught it, and only its history can keep that reader from saving what it read. One that has
    // found the file empty is known by its torn read.
    if was_caught && !file.weave.live().is_empty() {
        file.last = None;
    }
    let (path, mode, rev) = (file.path().clone(), file.weave.shape().mode, file.weave.rev());
    let has_unlanded = is_its(file);
    let Some(saving) = file.saving(save).filter(|saving| !saving.revs.is_empty() || has_unlanded) else {
        return Ok(false);
    };
    let steps = way_back(&file.weave, saving, |snapshot| ledger.bytes_of(snapshot))?;
    let (Some((_, new)), (found, fingerprint)) = (steps.last(), ledger.sources.on_disk(&path)?) else {
        return Ok(false);
    };
    let Some(old) = found.into_bytes().filter(|_| fingerprint.is_file() && !fingerprint.is_symlink()) else {
        return Ok(false);
    };
    let is_there = |file: &&std::fs::File| nix::sys::stat::fstat(file).is_ok_and(|stat| stat.st_ino == fingerprint.ino);
    let inode = match open.filter(is_there) {
        Some(open) => open.try_clone()?,
        None => ledger.sources.disk.open_at(&path, OFlag::O_WRONLY | OFlag::O_NONBLOCK)?.into(),
    };
    tear_reads(locked, id, &actor)?;
    let unlanded = has_unlanded.then(|| old[..].into());
    let record = Record { file: id, rev, session: actor.session, new: new[..].into(), unlanded };
    let land_step = |locked: &mut Locked, (by, bytes): &Step| {
        let (save, actor) = by.map_or_else(|| (Some(save), actor.clone()), |by| (None, Actor::found(by)));
        let mut content = locked.file(id)?.without_placeholder(Content::new(&path, mode, bytes.clone()));
        let purpose = Purpose { save, takes_file: false, skips_regions: true };
        let answer = ask(locked, id, &actor, purpose, |it, weave| it.acknowledge_rollback(weave, &content.snapshot))?;
        land(
            locked,
            &actor,
            Proposal { blob: content.take_blob(), is_rollback: true, ..Proposal::new(id, answer, save) },
        )
    };
    let land_steps = || locked.transact(|locked| steps.iter().try_for_each(|step| land_step(locked, step)));
    ledger.applying.apply(&record, &inode, &old, land_steps)?;
    let file = locked.file(id)?;
    (file.activity.unlanded, file.activity.cleared) = (None, None);
    file.last.take_if(|last| last.save == Some(save));
    if let Some(saving) = file.saving_mut(save) {
        (saving.revs, saving.since, saving.synced) = (Vec::new(), Since::Nothing, None);
    }
    Ok(true)
}

/// Empty where the save has to stay, such as when what it replaced was too large to keep.
fn way_back(
    weave: &Weave,
    saving: &Saving,
    bytes_of: impl Fn(Snapshot) -> Result<Option<Vec<u8>>>,
) -> Result<Vec<Step>> {
    let revs = &saving.revs;
    let origin = revs.first().map_or(weave.rev(), |first| first.previous());
    let last = revs.last().copied().unwrap_or(origin);
    let is_one_run = (last.0 - origin.0) as usize == revs.len();
    if is_one_run && last == weave.rev() {
        let before = saving.synced.clone().map_or_else(|| bytes_of(weave.at(origin)), |synced| Ok(Some(synced)))?;
        return Ok(Vec::from_iter(before.map(|before| (None, before))));
    }
    let text = |snapshot: Snapshot| if let Body::Text(text) = snapshot.body { Some(text) } else { None };
    let ([Some(before), Some(left), Some(_)], None) =
        ([origin, last, weave.rev()].map(|it| text(weave.at(it))), &saving.synced)
    else {
        return Ok(Vec::new());
    };
    // What others appended to the half belongs at the end of the whole. Each takes its own lines there, so that
    // they stay theirs, and leave nothing at their old place on a branch.
    let later: Vec<_> = weave.steps_after(last).map(|(rev, step)| (step.actor, rev)).collect();
    let (mut there, mut back) = (Vec::new(), Vec::new());
    for turn in later.chunk_by(|a, b| a.0 == b.0) {
        let (actor, ends) = (turn[0].0, [turn[0].1.previous(), turn[turn.len() - 1].1]);
        let [Some(without), Some(with)] = ends.map(|rev| text(weave.at(rev))) else { break };
        let Some(appended) = with.strip_prefix(&left[..]).filter(|_| with.starts_with(&without)) else { break };
        there.push((Some(actor), [&before[..], appended].concat()));
        back.push((Some(actor), without));
    }
    if is_one_run && there.len() == later.chunk_by(|a, b| a.0 == b.0).count() {
        return Ok(back.into_iter().rev().chain([(None, before)]).chain(there).collect());
    }
    let undone = weave.without(|mark| revs.contains(&mark.rev)).ok().and_then(text);
    Ok(vec![(None, undone.unwrap_or_else(|| beside_what_was_built_on(weave, revs)))])
}

/// Where others have changed the save's own lines, theirs stay, and the lines that it had replaced come back too.
fn beside_what_was_built_on(weave: &Weave, revs: &[Revision]) -> Vec<u8> {
    let stays = |&id: &_| {
        let line = weave.line(id);
        let undone = line.marks().iter().rev().take_while(|mark| revs.contains(&mark.rev)).count();
        line.live_after(line.marks().len() - undone)
    };
    weave.all().filter(stays).flat_map(|id| weave.text(id)).copied().collect()
}

/// The save was refused. Says whether the file changed.
pub fn abandon(locked: &mut Locked, id: FileId, save: SaveId, open: Option<&std::fs::File>) -> Result<bool> {
    let saving = locked.if_in_memory(id).and_then(|file| file.saving_mut(save));
    saving.into_iter().for_each(|saving| saving.is_abandoned = true);
    settle_abandoned(locked, id, open)
}

/// Rolls back the refused saves that no later save is under way on top of. Says whether the file changed.
pub fn settle_abandoned(locked: &mut Locked, id: FileId, open: Option<&std::fs::File>) -> Result<bool> {
    let mut has_changed = false;
    while let Some(save) = locked.if_in_memory(id).and_then(|file| next_to_settle(file)) {
        let rolled_back = roll_back(locked, id, save, open);
        end_save(locked, id, save)?;
        has_changed |= rolled_back?;
    }
    Ok(has_changed)
}

fn next_to_settle(file: &File) -> Option<SaveId> {
    let unlanded = file.activity.unlanded.as_ref().and_then(|unlanded| unlanded.save);
    let is_in_file = |saving: &Saving| !saving.revs.is_empty() || unlanded == Some(saving.id);
    let top = |saving: &Saving| if unlanded == Some(saving.id) { None } else { saving.revs.last().copied() };
    let is_above = |a: &Saving, b: &Saving| top(b).is_some_and(|below| top(a).is_none_or(|above| above > below));
    let saving = &file.activity.saving;
    let is_covered = |refused: &Saving| saving.iter().any(|other| is_in_file(other) && is_above(other, refused));
    saving.iter().find(|saving| saving.is_abandoned && !is_covered(saving)).map(|saving| saving.id)
}
