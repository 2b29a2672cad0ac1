//! Takes a save back out of a file, on the disk and in the journal. `rules::save` says which save and by what steps.

use std::os::unix::fs::MetadataExt;

use nix::fcntl::OFlag;

use super::applying::Record;
use super::file::File;
use super::judge::{Proposal, ProposalKind, Purpose, ask};
use super::land::land;
use super::locked::Locked;
use super::saving::{end_save, tear_reads};
use super::touch::{land_unlanded, touch_file};
use crate::engine::roster::Actor;
use crate::rules::Result;
use crate::rules::save::{RollbackStep, SaveId, Saving};
use crate::store::journal::FileId;
use crate::system::content::Content;

/// The record of a save, if some of it is in the file.
fn saving_in_file(file: &File, save: SaveId) -> Option<&Saving<Actor>> {
    file.saving(save).filter(|saving| !saving.revs.is_empty() || file.unlanded_save() == Some(save))
}

/// Takes the save out, and says whether that changed the file. The save stays under way. `open` is a descriptor of
/// the inode that it wrote to.
pub fn roll_back(locked: &mut Locked, id: FileId, save: SaveId, open: &std::fs::File) -> Result<bool> {
    let ledger = locked.ledger;
    let Some(file) = locked.if_in_memory(id).filter(|file| file.row.holds_path) else { return Ok(false) };
    let Some(saving) = saving_in_file(file, save) else { return Ok(false) };
    let actor = saving.actor.clone();
    keep_what_must_stay_on_record(locked, id, save, &actor)?;

    let file = locked.file(id)?;
    let Some(saving) = saving_in_file(file, save) else { return Ok(false) };
    let steps = saving.way_back(&file.weave, |snapshot| ledger.bytes_of(snapshot))?;
    let (found, fingerprint) = ledger.sources.on_disk(file.path())?;
    let Some(last_step) = steps.last() else { return Ok(false) };
    let Some(old) = found.into_bytes() else { return Ok(false) };
    if !fingerprint.is_file() || fingerprint.is_symlink() {
        return Ok(false);
    }
    let inode = if open.metadata().is_ok_and(|open| open.ino() == fingerprint.ino) {
        open.try_clone()?
    } else {
        ledger.sources.disk.open_at(file.path(), OFlag::O_WRONLY | OFlag::O_NONBLOCK)?.into()
    };
    let record = Record {
        file: id,
        rev: file.weave.rev(),
        session: actor.session,
        new: last_step.content[..].into(),
        unlanded: if file.unlanded_save() == Some(save) { Some(old[..].into()) } else { None },
    };

    tear_reads(locked, id, &actor)?;
    ledger.applying.apply(&record, &inode, &old, || {
        locked.transact(|locked| {
            for step in &steps {
                land_step(locked, id, save, &actor, step)?;
            }
            Ok(())
        })
    })?;
    let file = locked.file(id)?;
    file.activity.unlanded = None;
    file.activity.saving.note_rolled_back(save);
    if file.amendable_by(Some(save)).is_some() {
        file.seal_regardless();
    }
    Ok(true)
}

/// Lands what others have put in the file. If a reader has caught the save, the save lands and is sealed too, because
/// only its history can keep that reader from saving what it read.
fn keep_what_must_stay_on_record(locked: &mut Locked, id: FileId, save: SaveId, saver: &Actor) -> Result<()> {
    let ledger = locked.ledger;
    touch_file(locked, id)?;
    let file = locked.file(id)?;
    let was_scanned = ledger.index.lock().of(&file.row).is_some_and(|slot| slot.readers.has_caught_save);
    let was_caught = was_scanned || file.is_being_viewed(saver.session);
    if was_caught || file.unlanded_save() != Some(save) {
        land_unlanded(locked, id)?;
    }
    let file = locked.file(id)?;
    // A reader that has found the file empty is known by its torn read.
    if was_caught && !file.weave.live().is_empty() {
        file.seal_regardless();
    }
    Ok(())
}

fn land_step(locked: &mut Locked, id: FileId, save: SaveId, saver: &Actor, step: &RollbackStep) -> Result<()> {
    let (actor, save) = match step.by {
        Some(other) => (Actor::found(other), None),
        None => (saver.clone(), Some(save)),
    };
    let file = locked.file(id)?;
    let content = Content::new(file.path(), file.weave.shape().mode, step.content.clone());
    let mut content = file.without_placeholder(content);
    let purpose = Purpose { save, takes_file: false, skips_regions: true };
    let accepted =
        ask(locked, id, &actor, purpose, |standing, weave| standing.acknowledge_rollback(weave, &content.snapshot))?;
    let proposal = Proposal::new(locked.file(id)?, accepted, save);
    land(locked, &actor, Proposal { blob: content.take_blob(), kind: ProposalKind::Rollback, ..proposal })
}

/// Marks the save as refused and rolls it back if it can be yet. It says whether that changed the file.
pub fn abandon(locked: &mut Locked, id: FileId, save: SaveId, open: &std::fs::File) -> Result<bool> {
    if let Some(file) = locked.if_in_memory(id) {
        file.activity.saving.abandon(save);
    }
    settle_abandoned(locked, id, open)
}

/// Rolls back the refused saves that no later save is under way on top of. It says whether that changed the file.
pub fn settle_abandoned(locked: &mut Locked, id: FileId, open: &std::fs::File) -> Result<bool> {
    let mut has_changed = false;
    while let Some(file) = locked.if_in_memory(id)
        && let Some(save) = file.activity.saving.next_to_roll_back(file.unlanded_save())
    {
        // The save ends even if its rollback fails, or it would be tried for ever.
        let rolled_back = roll_back(locked, id, save, open);
        end_save(locked, id, save);
        has_changed |= rolled_back?;
    }
    Ok(has_changed)
}
