//! Deleting a file, and forgetting a save's temporary file.

use std::sync::Arc;

use nix::errno::Errno;

use super::entering;
use super::operation::{Call, Operation};
use super::stopped_patch::note_deletion;
use super::untracked;
use super::writes::Writes;
use crate::engine::ledger::{self, Proposal};
use crate::rules::{Error, RepoPath, Result};
use crate::store::journal::FileId;
use crate::store::kept::Harm;
use crate::system::Fingerprint;
use crate::system::caller::Caller;
use crate::system::content::Content;

/// A file that may leave its path.
pub enum Removal {
    Deletion(Box<Proposal>),
    /// It holds one save by the actor and nothing else, so it needs no verdict and leaves no trace.
    Temporary(FileId),
}

pub fn pass_removal(operation: &mut Operation, id: FileId, path: &RepoPath, is_temporary: bool) -> Result<Removal> {
    if is_temporary {
        return Ok(Removal::Temporary(id));
    }
    let deletion = operation.pass(id, path, Content::absent(path))?;
    Ok(Removal::Deletion(Box::new(deletion)))
}

pub fn unlink(call: Call, path: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
    let writes = call.writes;
    let act = || {
        act()?;
        writes.ledger.outputs.forget(path);
        Ok(())
    };
    if !writes.ledger.is_tracked(path) {
        return unlink_untracked(call, path, act);
    }
    call.tracked(std::slice::from_ref(path), |operation| {
        let found = writes.sources.disk.fingerprint(path)?;
        let Some(operation) = operation else { return act() };
        if !found.is_file() {
            return act();
        }
        let caller = operation.actor.caller.clone();
        unlink_tracked(operation, path, found, || {
            keep_if_large(writes, caller, path, Harm::Delete, act)?;
            writes.sources.tracked.changed_by_name(path);
            Ok(())
        })
    })
}

fn unlink_untracked(call: Call, path: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
    let Call { writes, tid, .. } = call;
    writes.guard.check_removal(tid, path)?;
    writes.sources.tracked.will_delete(path, tid);
    call.untracked(path, || {
        writes.guard.watch_ref(tid, path, None, || {
            untracked::remove(call, path, Harm::Delete, act)?;
            writes.sources.tracked.release_copy(path);
            Ok(())
        })
    })?;
    if path.as_bytes() == b".git/index.lock" {
        entering::after_index(call);
    }
    Ok(())
}

fn unlink_tracked(
    operation: &mut Operation,
    path: &RepoPath,
    found: Fingerprint,
    act: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let id = match operation.secure(path) {
        Err(full) if full.is(Errno::ENOSPC) => return make_room(operation, path, act, full),
        secured => secured?,
    };
    let actor = &operation.actor;
    let file = operation.locked.file(id)?;
    let is_scratch = file.leftover().is_some() || (file.activity.creator == actor.process() && file.is_young());
    let is_temporary = is_scratch && file.is_only_from(actor.session) && operation.is_spare_name(path)?;
    let removal = pass_removal(operation, id, path, is_temporary)?;
    act()?;
    if let Err(error) = remove(operation, removal, None) {
        return ledger::land_later(&mut operation.locked, id, &operation.actor, &error);
    }
    note_deletion(operation, id, path, found);
    Ok(())
}

/// Runs the deletion of a tracked file, or a rename over it. A large one is kept first, since the journal lacks it.
pub fn keep_if_large(
    writes: &Writes,
    caller: Option<Arc<Caller>>,
    path: &RepoPath,
    harm: Harm,
    act: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let is_large = writes.sources.disk.fingerprint(path)?.size > writes.config.max_file_bytes();
    match caller {
        Some(caller) if is_large => writes.keeper.remove(&|| Arc::clone(&caller), path, harm, act),
        _ => act(),
    }
}

/// Deleting a file may be the only way to make room for the journal, so it goes ahead of its landing
/// where the journal already has all that it would keep of the file. Otherwise the call fails with `full`.
fn make_room(operation: &mut Operation, path: &RepoPath, act: impl FnOnce() -> Result<()>, full: Error) -> Result<()> {
    let writes = operation.writes;
    let actor = operation.actor.clone();
    let Some(id) = operation.ledger.file_at(path) else { return Err(full) };
    let found = operation.sources.disk.fingerprint(path)?;
    let file = operation.locked.file(id)?;
    let is_own = file.unlanded_session() == Some(actor.session);
    let is_never_kept = found.size > writes.config.max_file_bytes() && (is_own || actor.is(|caller| caller.forced));
    if file.row.fingerprint != found && !is_never_kept {
        return Err(full);
    }
    writes.guard.check_file(&mut operation.locked, &actor, id)?;
    operation.pass(id, path, Content::absent(path))?;
    act()?;
    operation.redirect(id, None)?;
    ledger::land_later(&mut operation.locked, id, &actor, &full)
}

/// Records that a file has left its path. Its open handles follow its inode to `successor`.
pub fn remove(operation: &mut Operation, removal: Removal, successor: Option<FileId>) -> Result<()> {
    let id = match &removal {
        Removal::Deletion(deletion) => deletion.file,
        Removal::Temporary(id) => *id,
    };
    // If another session still has it open, the refusal of that one's next write will have to name the file.
    let session = operation.session();
    let is_needed = successor.is_none()
        && operation.writes.inode_of(id).is_some_and(|inode| inode.state.lock().saves.is_open_to_another(session));
    operation.redirect(id, successor)?;
    let actor = &operation.actor;
    operation.locked.transact(|locked| {
        locked.alter(id)?.set_leftover(None);
        if let Removal::Deletion(deletion) = removal {
            return ledger::land(locked, actor, *deletion);
        }
        if locked.erase(id, is_needed)? {
            return Ok(());
        }
        let absent = Content::absent(locked.file(id)?.path());
        let deletion = ledger::acknowledge(locked, id, actor, absent, None)?;
        ledger::land(locked, actor, deletion)?;
        // A later file at this path starts a history of its own.
        let file = locked.file(id)?;
        file.seal_regardless();
        file.row.holds_path = false;
        locked.save_row(id, Fingerprint::ABSENT)
    })
}
