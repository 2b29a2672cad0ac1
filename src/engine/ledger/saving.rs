//! What a file's record keeps of the saves that are writing to it.

use super::file::{Saving, Unlanded};
use super::land::retract;
use super::locked::Locked;
use crate::engine::roster::Actor;
use crate::rules::save::{Edit, SaveId, Since, Way};
use crate::rules::{Result, SessionId};
use crate::store::journal::FileId;
use crate::system::{Fingerprint, clock};

/// Marks a rewrite as under way, unless it is already.
pub fn begin_save(locked: &mut Locked, id: FileId, actor: &Actor, save: SaveId) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    if file.saving(save).is_some() {
        return Ok(());
    }
    let is_resumed = file.last.as_ref().is_some_and(|last| last.save == Some(save));
    let saving = Saving {
        id: save,
        actor: actor.clone(),
        revs: Vec::from_iter(is_resumed.then(|| file.weave.rev())),
        began_at: file.weave.rev(),
        since: Since::Nothing,
        active: clock::now(),
        began_as_text: !file.weave.live().is_empty() && !file.is_one_line(),
        has_padded: false,
        synced: is_resumed.then(|| ledger.bytes_of(file.weave.current())).transpose()?.flatten(),
        is_abandoned: false,
    };
    file.activity.saving.push(saving);
    Ok(())
}

/// What the save has landed is a revision like any other from now on.
pub fn end_save(locked: &mut Locked, id: FileId, save: SaveId) -> Result<()> {
    let ledger = locked.ledger;
    let Some(file) = locked.if_in_memory(id) else { return Ok(()) };
    file.activity.saving.retain(|saving| saving.id != save);
    if let Some(slot) = ledger.index.lock().of(&file.row).filter(|_| file.activity.saving.is_empty()) {
        slot.readers.stop_saving();
    }
    // The shadow repository has been waiting for it.
    if file.last.is_some() {
        ledger.call_for_chores();
    }
    Ok(())
}

/// A save is about to change the real file, so whoever has read it since the save began has read only a part.
pub fn tear_reads(locked: &mut Locked, id: FileId, actor: &Actor) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    // A viewer that opened the file just before may be shown this change, and be gone by the time it is rolled back.
    let is_watched = file.activity.viewings.iter().any(|viewing| viewing.is_under_way(actor.session));
    if let Some(slot) = ledger.index.lock().of(&file.row) {
        slot.readers.go_on_saving(actor);
        slot.readers.has_caught_save |= is_watched;
    }
    Ok(())
}

/// Comes before an edit goes straight to the inode. Its creation counts as one.
pub fn note_write(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    (save, way): (SaveId, Way),
    edit: Option<Edit>,
) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    let earlier = file.activity.unlanded.take();
    let left = earlier.as_ref().map_or(file.row.fingerprint, |earlier| earlier.left);
    // Updates in place by several sessions can't be told apart.
    let is_shared = earlier.as_ref().is_some_and(|earlier| earlier.actor.session != actor.session);
    let session = if is_shared { SessionId::UNKNOWN } else { actor.session };
    // A file that its save has deleted and made anew has none of its old bytes.
    let is_made_anew = edit.is_none() && file.exists();
    let is_only_appended =
        way == Way::Append && !is_made_anew && earlier.is_none_or(|earlier| earlier.is_only_appended);
    let by = Actor { session, ..actor.clone() };
    file.activity.unlanded =
        Some(Unlanded { actor: by, save: Some(save), way, left, is_only_appended, is_orphan: false });
    file.unsettle(actor.session, Some(save));
    if let Some(saving) = file.saving_mut(save) {
        saving.active = clock::now();
        saving.has_padded |= edit.is_some_and(|edit| edit.pads(left.size));
    }
    ledger.in_flight.lock().stamp(id, session, file.weave.rev());
    if way == Way::Rewrite {
        tear_reads(locked, id, actor)?;
    }
    if matches!(edit, Some(Edit::Truncate(0))) { interrupt_viewers(locked, id, actor.session) } else { Ok(()) }
}

/// Comes after that edit, with what it left. The stamp keeps its author if the daemon dies before it lands.
pub fn note_left(locked: &mut Locked, id: FileId, left: Fingerprint) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    if let Some(unlanded) = &mut file.activity.unlanded {
        unlanded.left = left;
        ledger.in_flight.lock().stamp(id, unlanded.actor.session, file.weave.rev());
        ledger.index.lock().of(&file.row).into_iter().for_each(|slot| slot.readers.unlanded_ino = Some(left.ino));
    }
    Ok(())
}

/// The file's inode has been put back under another of its names, which is no change from beneath the mount.
pub fn note_rolled_back(locked: &mut Locked, id: FileId, left: Fingerprint) -> Result<()> {
    let file = locked.file(id)?;
    match &mut file.activity.unlanded {
        Some(unlanded) => unlanded.left = left,
        None => file.row.fingerprint = left,
    }
    Ok(())
}

/// Leaves unlanded bytes to the chores, or to the next command, which try until they reach the journal.
pub fn land_when_able(locked: &mut Locked, id: FileId) {
    let unlanded = locked.if_in_memory(id).and_then(|file| file.activity.unlanded.as_mut());
    unlanded.into_iter().for_each(|unlanded| unlanded.is_orphan = true);
    let chores = locked.ledger.chores.clone();
    locked.afterwards(move || _ = chores.try_send(()));
}

/// A viewer that has only just opened a file which is now being emptied may never be shown its lines.
fn interrupt_viewers(locked: &mut Locked, id: FileId, writer: SessionId) -> Result<()> {
    let ledger = locked.ledger;
    for viewing in std::mem::take(&mut locked.file(id)?.activity.viewings) {
        if viewing.is_under_way(writer) {
            locked.set_bookmark(id, viewing.session, |bookmark| bookmark.go_back_to(viewing.before))?;
            let row = &locked.file(id)?.row;
            ledger.index.lock().of(row).into_iter().for_each(|slot| slot.readers.catch_midway(viewing.process));
        }
    }
    Ok(())
}

/// Leaves a save under way out of the history at the unmount. Whoever opens the store next finds its stamp, and
/// lands it once it has ended. Returns whose it is.
pub fn hand_off(locked: &mut Locked, id: FileId, save: SaveId) -> Result<Option<SessionId>> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    let Some(session) = file.saving(save).filter(|it| it.since == Since::Nothing).map(|it| it.actor.session) else {
        return Ok(None);
    };
    let amends = file.last.as_ref().is_some_and(|last| last.save == Some(save));
    ledger.in_flight.lock().keep_serving(id)?;
    locked.transact(|locked| {
        if amends {
            retract(locked, id)?;
        }
        locked.save_row(id, Fingerprint::UNREAD)
    })?;
    let file = locked.file(id)?;
    file.activity.unlanded = None;
    ledger.in_flight.lock().stamp(id, session, file.weave.rev());
    Ok(Some(session))
}
