//! Tells a file of the saves that write to it, and its readers of what that means for them. What the saves have put
//! into its history is kept by `rules::save::FileSaves`.

use super::file::{File, Unlanded};
use super::land::retract;
use super::locked::Locked;
use super::shared::Ledger;
use crate::engine::roster::Actor;
use crate::rules::save::{Beginning, Edit, SaveId, Since, Way};
use crate::rules::{Result, Revision, SessionId};
use crate::store::journal::FileId;
use crate::system::{Fingerprint, clock};

/// A file whose save goes on after the unmount.
#[derive(Clone, Copy)]
pub struct HandedOff {
    pub file: FileId,
    pub session: SessionId,
    /// The last revision that the journal has.
    pub rev: Revision,
}

/// Marks a rewrite as under way, unless it is already.
pub fn begin_save(locked: &mut Locked, id: FileId, actor: &Actor, save: SaveId) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    if file.saving(save).is_some() {
        return Ok(());
    }
    let follows_sync = file.amendable_by(Some(save)).is_some();
    let beginning = Beginning {
        id: save,
        session: actor.session,
        actor: actor.clone(),
        rev: file.weave.rev(),
        is_text: !file.weave.live().is_empty() && !file.is_one_line(),
        follows_sync,
        synced: if follows_sync { ledger.bytes_of(file.weave.current())? } else { None },
    };
    file.activity.saving.begin(beginning, clock::now());
    Ok(())
}

/// What the save has landed is a revision like any other from now on.
pub fn end_save(locked: &mut Locked, id: FileId, save: SaveId) {
    let ledger = locked.ledger;
    // A temporary file may have been erased under its handle.
    let Some(file) = locked.if_in_memory(id) else { return };
    file.activity.saving.end(save);
    tell_readers_if_none_saves(ledger, file);
    if file.last.is_some() {
        // The shadow repository has been waiting for that landing.
        ledger.call_for_chores();
    }
}

pub(super) fn tell_readers_if_none_saves(ledger: &Ledger, file: &File) {
    if file.activity.saving.is_empty()
        && let Some(slot) = ledger.index.lock().of(&file.row)
    {
        slot.readers.stop_saving();
    }
}

/// A save is about to change the real file, so whoever has read it since the save began has read only a part.
pub fn tear_reads(locked: &mut Locked, id: FileId, actor: &Actor) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    // A viewer that opened the file just before may be shown this change, and be gone by the time it is rolled back.
    let is_being_viewed = file.is_being_viewed(actor.session);
    if let Some(slot) = ledger.index.lock().of(&file.row) {
        slot.readers.go_on_saving(actor);
        slot.readers.has_caught_save |= is_being_viewed;
    }
    Ok(())
}

/// Call this before an edit goes straight to the inode. `edit` is `None` for the file's creation.
pub fn note_write(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    save: SaveId,
    way: Way,
    edit: Option<Edit>,
) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    let left = *file.last_fingerprint();
    let earlier = file.activity.unlanded.take();
    // Updates in place by several sessions can't be told apart.
    let is_shared = earlier.as_ref().is_some_and(|earlier| earlier.actor.session != actor.session);
    let author = if is_shared { SessionId::UNKNOWN } else { actor.session };
    // A file that its save has deleted and made anew has none of its old bytes.
    let is_made_anew = edit.is_none() && file.exists();
    file.activity.unlanded = Some(Unlanded {
        actor: Actor { session: author, ..actor.clone() },
        save: Some(save),
        way,
        left,
        is_only_appended: way == Way::Append && !is_made_anew && earlier.is_none_or(|it| it.is_only_appended),
        is_orphan: false,
    });
    let pads = edit.is_some_and(|edit| edit.pads(left.size));
    file.activity.saving.note_edit(save, actor.session, pads, clock::now());
    ledger.in_flight.lock().stamp(id, author, file.weave.rev());
    if way == Way::Rewrite {
        tear_reads(locked, id, actor)?;
    }
    if matches!(edit, Some(Edit::Truncate(0))) {
        interrupt_viewers(locked, id, actor.session)?;
    }
    Ok(())
}

/// Call this after that edit, with what it left. The stamp keeps its author if the daemon dies before it lands.
pub fn note_left(locked: &mut Locked, id: FileId, left: Fingerprint) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    let Some(unlanded) = &mut file.activity.unlanded else {
        debug_assert!(false, "{} has been written to with no note of that beforehand", file.path());
        return Ok(());
    };
    unlanded.left = left;
    ledger.in_flight.lock().stamp(id, unlanded.actor.session, file.weave.rev());
    if let Some(slot) = ledger.index.lock().of(&file.row) {
        slot.readers.unlanded_ino = Some(left.ino);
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
    if let Some(file) = locked.if_in_memory(id)
        && let Some(unlanded) = &mut file.activity.unlanded
    {
        unlanded.is_orphan = true;
    }
    // The cache learns of an orphan only when the file is put back.
    let chores = locked.ledger.chores.clone();
    locked.afterwards(move || chores.call());
}

/// A viewer that has only just opened a file which is now being emptied may never be shown its lines.
fn interrupt_viewers(locked: &mut Locked, id: FileId, writer: SessionId) -> Result<()> {
    let ledger = locked.ledger;
    for viewing in std::mem::take(&mut locked.file(id)?.activity.viewings) {
        if !viewing.is_under_way(writer) {
            continue;
        }
        locked.set_bookmark(id, viewing.session, |bookmark| bookmark.go_back_to(viewing.before))?;
        let row = &locked.file(id)?.row;
        if let Some(slot) = ledger.index.lock().of(row) {
            slot.readers.catch_midway(viewing.process);
        }
    }
    Ok(())
}

/// Leaves a save under way out of the history at the unmount. Whoever opens the store next finds its stamp, and
/// lands it once it has ended. It returns `None` for a save that something else has changed the file after.
pub fn hand_off(locked: &mut Locked, id: FileId, save: SaveId) -> Result<Option<HandedOff>> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    let session = match file.saving(save) {
        Some(saving) if saving.since == Since::Nothing => saving.session,
        _ => return Ok(None),
    };
    let has_landing = file.amendable_by(Some(save)).is_some();
    ledger.in_flight.lock().keep_serving(id)?;
    locked.transact(|locked| {
        if has_landing {
            retract(locked, id)?;
        }
        locked.save_row(id, Fingerprint::UNREAD)
    })?;
    let file = locked.file(id)?;
    file.activity.unlanded = None;
    let rev = file.weave.rev();
    ledger.in_flight.lock().stamp(id, session, rev);
    Ok(Some(HandedOff { file: id, session, rev }))
}
