//! Deleting a file, and forgetting a save's temporary file.

use std::sync::Arc;

use nix::errno::Errno;

use super::change::{Call, Change};
use super::desk::Writes;
use super::entering;
use super::inodes::Inode;
use super::stopped_patch::note_deletion;
use super::untracked;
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

pub fn pass_removal(change: &mut Change, id: FileId, path: &RepoPath, is_temporary: bool) -> Result<Removal> {
    if is_temporary {
        Ok(Removal::Temporary(id))
    } else {
        change.pass(id, path, Content::absent(path)).map(|deletion| Removal::Deletion(deletion.into()))
    }
}

pub fn unlink(call: Call, path: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
    let sources = &call.writes.ledger.sources;
    if !call.writes.ledger.is_tracked(path) {
        let (Writes { guard, .. }, tid) = (call.writes, call.tid);
        guard.check_removal(tid, path)?;
        sources.tracked.will_delete(path, tid);
        let delete = || untracked::remove(call, path, Harm::Delete, act).map(|()| sources.tracked.release_copy(path));
        call.untracked(path, || guard.watch_ref(tid, path, None, delete))?;
        if path.as_bytes() == b".git/index.lock" {
            entering::after_index(call);
        }
        return Ok(());
    }
    call.change(std::slice::from_ref(path), |change| {
        let found = sources.disk.fingerprint(path)?;
        let Some(change) = change.filter(|_| found.is_file()) else { return act() };
        let caller = change.actor.caller.clone();
        let act = || keep_if_large(call.writes, caller, (path, Harm::Delete), act);
        let act = || act().inspect(|()| sources.tracked.changed_by_name(path));
        let id = match change.secure(path) {
            Err(full) if full.errno() == Errno::ENOSPC => return make_room(change, path, act, full),
            secured => secured?,
        };
        let (file, actor) = (change.locked.file(id)?, &change.actor);
        let is_scratch = file.leftover().is_some() || (file.activity.creator == actor.process() && file.is_young());
        let is_temporary = is_scratch && file.is_only_from(actor.session) && change.is_spare_name(path)?;
        let removal = pass_removal(change, id, path, is_temporary)?;
        act()?;
        remove(change, removal, None)
            .map(|()| note_deletion(change, id, path, found))
            .or_else(|error| ledger::land_later(&mut change.locked, id, &change.actor, &error))
    })
}

/// Runs the deletion of a tracked file, or a rename over it. The journal has no content of a large one.
pub fn keep_if_large(
    writes: &Writes,
    caller: Option<Arc<Caller>>,
    (path, harm): (&RepoPath, Harm),
    act: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let is_large = writes.ledger.sources.disk.fingerprint(path)?.size > writes.ledger.config.max_file_bytes();
    match caller {
        Some(caller) if is_large => writes.keeper.remove(&|| Arc::clone(&caller), path, harm, act),
        _ => act(),
    }
}

/// Deleting a file may be the only way to make room for the journal, so it goes ahead of its landing
/// where the journal already has all that it would keep of the file.
fn make_room(change: &mut Change, path: &RepoPath, act: impl FnOnce() -> Result<()>, full: Error) -> Result<()> {
    let (ledger, actor) = (change.ledger, change.actor.clone());
    let Some(id) = ledger.file_at(path) else { return Err(full) };
    let (found, file) = (ledger.sources.disk.fingerprint(path)?, change.locked.file(id)?);
    let is_own = file.activity.unlanded.as_ref().is_some_and(|unlanded| unlanded.actor.session == actor.session);
    let is_never_kept = found.size > ledger.config.max_file_bytes() && (is_own || actor.is(|caller| caller.forced));
    if file.row.fingerprint != found && !is_never_kept {
        return Err(full);
    }
    change.writes.guard.check_file(&mut change.locked, &actor, id)?;
    change.pass(id, path, Content::absent(path))?;
    act()?;
    change.redirect(id, None)?;
    ledger::land_later(&mut change.locked, id, &actor, &full)
}

/// Records that a file has left its path. Its open handles follow its inode to `successor`.
pub fn remove(change: &mut Change, removal: Removal, successor: Option<FileId>) -> Result<()> {
    let id = match &removal {
        Removal::Deletion(deletion) => deletion.file,
        Removal::Temporary(id) => *id,
    };
    // The refusal of a write through such a handle will have to name the file.
    let is_held = |inode: Arc<Inode>| inode.saves.lock().is_open_to_another(change.actor.session);
    let is_needed = successor.is_none() && change.writes.inode_of(id).is_some_and(is_held);
    change.redirect(id, successor)?;
    let actor = &change.actor;
    change.locked.transact(|locked| {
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
