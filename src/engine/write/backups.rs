//! Tells a save that began with a backup from a move that a new file followed at once.
//!
//! Both start with a rename and a create, so they count as one save until the new content is whole. If that has little
//! of the old, it was the other file that carried on.

use rustc_hash::FxHashMap;

use super::operation::Operation;
use super::remove::{Removal, remove};
use super::rename::absorb_from;
use super::writes::Writes;
use crate::engine::ledger::{self, Backup, Leftover};
use crate::rules::weave::{Body, Snapshot, diff};
use crate::rules::{RepoPath, Result};
use crate::store::journal::FileId;

/// Starts the history of the backup that a save of `saved` has left at `path`. Others' lines keep their authors.
pub fn add_backup(operation: &mut Operation, saved: FileId, path: &RepoPath) -> Result<FileId> {
    let session = operation.session();
    let backup = ledger::first_touch(&mut operation.locked, path, &operation.actor)?;
    let weave = &operation.locked.file(saved)?.weave;
    let has_others_lines = weave.uncommitted().flatten().any(|mark| mark.credit.author != session);
    if has_others_lines && operation.locked.file(backup)?.last.is_some() {
        ledger::take_back(&mut operation.locked, backup, &operation.actor)?;
        absorb_from(operation, Some(saved), backup, path)?;
    }
    operation.locked.file(backup)?.set_leftover(Some(Leftover::Backup));
    // Editors give a name with a tilde to nothing but a backup, whatever the save changes.
    if !path.name().ends_with(b"~") {
        operation.locked.file(saved)?.activity.backup = Some(Backup { file: backup, saver: operation.actor.clone() });
    }
    Ok(backup)
}

/// Call this once a save of a file that has a backup may have ended. The thread must have no path locked.
pub fn after_save(writes: &Writes, saved: FileId) -> Result<()> {
    let backup = writes.ledger.with_file(saved, |file| Ok(file.activity.backup.clone()))?;
    let Some(backup) = backup.flatten() else { return Ok(()) };
    let locked = writes.lock(&writes.ledger.homes(&[saved, backup.file])?)?;
    let is_still_open = writes.inode_of(saved).is_some();
    if !is_still_open {
        settle(&mut Operation::new(writes, locked, backup.saver), saved);
    }
    Ok(())
}

/// Turns the save that has just landed into a move and a new file, if that is what it was. The backup must be locked.
/// After a failure it stays a save, which loses nothing.
pub fn settle(operation: &mut Operation, saved: FileId) {
    let Some(backup) = operation.locked.if_in_memory(saved).and_then(|file| file.activity.backup.take()) else {
        return;
    };
    if let Err(error) = make_it_a_move(operation, saved, backup.file) {
        tracing::warn!("can't journal a move as one: {error}");
    }
}

fn make_it_a_move(operation: &mut Operation, saved: FileId, backup: FileId) -> Result<()> {
    if operation.locked.if_in_memory(backup).is_none() || !was_a_move(operation, saved, backup)? {
        return Ok(());
    }
    let old_path = operation.locked.file(saved)?.path().clone();
    let new_path = operation.locked.file(backup)?.path().clone();
    operation.transact(|operation| {
        remove(operation, Removal::Temporary(backup), Some(saved))?;
        ledger::take_back(&mut operation.locked, saved, &operation.actor)?;
        operation.absorb(saved, &new_path)?;
        ledger::first_touch(&mut operation.locked, &old_path, &operation.actor)?;
        Ok(())
    })
}

fn was_a_move(operation: &mut Operation, saved: FileId, backup: FileId) -> Result<bool> {
    let session = operation.session();
    ledger::land_unlanded(&mut operation.locked, saved)?;
    ledger::land_unlanded(&mut operation.locked, backup)?;
    let backup = operation.locked.file(backup)?;
    if backup.leftover() != Some(Leftover::Backup) || !backup.is_only_from(session) {
        return Ok(false);
    }
    let old = backup.weave.current();
    let saved = operation.locked.file(saved)?;
    let is_last = saved.last.as_ref().is_some_and(|last| last.landing.session == session);
    let before = saved.weave.at(saved.weave.rev().previous());
    Ok(is_last && saved.exists() && before.body == old.body && !carries_on(&saved.weave.current(), &old))
}

/// Whether `new` has at least half of the words of `old`. Nothing tells that of a file with no lines.
fn carries_on(new: &Snapshot, old: &Snapshot) -> bool {
    let (Body::Text(new), Body::Text(old)) = (&new.body, &old.body) else { return false };
    let mut missing = FxHashMap::<_, usize>::default();
    for word in diff::words(old).filter(|word| diff::is_significant(word)) {
        *missing.entry(word).or_default() += 1;
    }
    let all: usize = missing.values().sum();
    for word in diff::words(new) {
        if let Some(count) = missing.get_mut(word) {
            *count = count.saturating_sub(1);
        }
    }
    2 * missing.values().sum::<usize>() <= all
}
