//! Gives a file its history back when a person's git undoes its move, or makes it again.
//!
//! git never renames. It deletes the file at one path and writes it at the other, in either order and perhaps days
//! apart, which the journal first takes for a deletion and a new file.

use std::sync::atomic::Ordering;

use super::operation::Operation;
use super::remove::{Removal, remove};
use super::writes::Writes;
use crate::engine::ledger::{self, File, Proposal};
use crate::engine::roster::Actor;
use crate::rules::weave::{Patch, Reach, Snapshot, Weave};
use crate::rules::{RepoPath, Result, Revision};
use crate::store::journal::FileId;

/// Looks at every path that a file has moved away from and that has a file again. No path may be locked.
pub fn follow_returns(writes: &Writes) -> Result<()> {
    let ledger = &writes.ledger;
    if !ledger.may_have_returns.swap(false, Ordering::AcqRel) {
        return Ok(());
    }
    let vacated = writes.journal.read()?.vacated_paths()?;
    for (path, mover) in vacated {
        if ledger.file_at(&path) != Some(mover) && writes.sources.disk.fingerprint(&path).is_ok_and(|it| it.is_file()) {
            follow_return(writes, &path, mover)?;
        }
    }
    Ok(())
}

fn follow_return(writes: &Writes, path: &RepoPath, mover: FileId) -> Result<()> {
    let ledger = &writes.ledger;
    let Some(home) = ledger.home(mover)? else { return Ok(()) };
    let mut locked = writes.lock(&[path.clone(), home])?;
    // A scan passes over a file that is as `HEAD` has it.
    ledger::look_at(&mut locked, path)?;
    let Some(newcomer) = ledger.file_at(path).filter(|&newcomer| newcomer != mover) else { return Ok(()) };
    if writes.inode_of(newcomer).is_some() {
        // It is still being written.
        ledger.may_have_returns.store(true, Ordering::Release);
        return Ok(());
    }
    ledger::prepare(&mut locked, path)?;
    if !is_made_by_a_person(locked.file(newcomer)?) {
        return Ok(());
    }
    let found = locked.file(newcomer)?.weave.current();
    let Some(file) = locked.try_file(mover)? else { return Ok(()) };
    if file.exists() {
        return ledger::note_refill(&mut locked, newcomer, mover);
    }
    let Some(deletion) = file.weave.step(file.weave.rev()).filter(|it| !it.actor.is_agent()) else { return Ok(()) };
    let actor = Actor::found(deletion.actor);
    let Some(patch) = way_back(&file.weave, &found) else { return Ok(()) };
    Operation::new(writes, locked, actor).transact(|operation| {
        ledger::end_cleanings(&mut operation.locked, newcomer, |_| true)?;
        remove(operation, Removal::Temporary(newcomer), Some(mover))?;
        operation.land(Proposal::planned(mover, patch, None))?;
        operation.locked.file(mover)?.seal_regardless();
        ledger::note_cleaning(&mut operation.locked, mover, &operation.actor)
    })
}

fn is_made_by_a_person(file: &File) -> bool {
    let weave = &file.weave;
    let is_new = !weave.shape_at(Revision::BASELINE).exists && !weave.head_shape().exists;
    let has_agents = weave.steps_after(Revision::BASELINE).any(|(_, step)| step.actor.is_agent());
    file.exists() && is_new && !has_agents && file.published.is_empty()
}

/// The patch that takes a deleted file to `found`, if that is as `HEAD` has it or as it last was at that path.
fn way_back(weave: &Weave, found: &Snapshot) -> Option<Patch> {
    let back = if weave.head_shape().exists && weave.head_shape().path == found.path {
        weave.take_back(Reach::Uncommitted, |_, _| true)
    } else {
        let (left, ..) = weave.reshapings().rfind(|(_, before, _)| before.exists && before.path == found.path)?;
        if weave.steps_after(left.rev.previous()).any(|(_, step)| step.actor.is_agent()) {
            return None;
        }
        weave.take_back(Reach::All, |_, mark| mark.rev >= left.rev)
    };
    if back.then == *found { Some(back.patch) } else { None }
}
