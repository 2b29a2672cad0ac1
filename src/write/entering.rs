//! Files that come into the gate. One that was ignored, or came from an ignored one, stays out until git's index has it.

use super::change::Call;
use super::desk::Writes;
use crate::base::{RepoPath, Result, SessionId};
use crate::caller::Caller;
use crate::git::is_dependency_folder;
use crate::ledger::{self, Ledger};
use crate::roster::Actor;

/// Whether a file at this path may hold secrets. A build's files don't.
fn is_private(writes: &Writes, path: &RepoPath) -> bool {
    !path.parts().any(is_dependency_folder)
        && writes.ledger.sources.tracked.is_ignored(path)
        && !writes.keeper.place_of(path).is_built()
}

/// Whether the file that is at `place` now is a temporary one of the caller's command.
fn is_temporary(writes: &Writes, caller: &Caller, place: &RepoPath) -> bool {
    writes.ledger.sources.disk.fingerprint(place).is_ok_and(|found| writes.keeper.is_made_by(caller, &found))
}

/// Called at each open for reading.
pub fn note_open(writes: &Writes, tid: u32, path: &RepoPath) {
    if !writes.ledger.is_closed() && is_private(writes, path) {
        let reader = writes.callers.reader(tid, path).unwrap_or_else(|| writes.callers.identify(tid));
        if !is_temporary(writes, &reader, path) {
            writes.ledger.sources.ignored_reads.note(path, reader);
        }
    }
}

/// Comes before a file gets the name `to` by a rename or a link. No path may be locked.
pub fn before_naming(call: Call, from: &RepoPath, to: &RepoPath) -> Result<()> {
    let writes = call.writes;
    let sources = &writes.ledger.sources;
    if !writes.ledger.is_tracked(to) || !is_private(writes, from) || !sources.disk.fingerprint(from)?.is_file() {
        return Ok(());
    }
    if sources.disk.fingerprint(to)?.is_file() || sources.tracked.is_in_index(to) {
        // That is a save of a file which is in the gate already.
        return Ok(());
    }
    let caller = writes.callers.writer(call.tid, &[to, from]);
    if is_temporary(writes, &caller, from) && !sources.tracked.is_withheld(from) {
        return Ok(());
    }
    sources.tracked.withhold(to, Some(call.actor(&caller)?.session));
    ledger::save_withheld(&writes.ledger)
}

/// For a file with no history that has come from `from` to `to` with its folder. Says whether it stays out.
pub fn arrives_withheld(writes: &Writes, actor: &Actor, from: &RepoPath, to: &RepoPath) -> bool {
    let stays_out = is_private(writes, from) && !actor.is(|caller| is_temporary(writes, caller, to));
    if stays_out {
        writes.ledger.sources.tracked.withhold(to, Some(actor.session));
    }
    stays_out
}

/// Journals the withheld files that are in the index now, each as the work of whoever put it there or else of `adder`.
/// No path may be locked.
pub fn admit_added(ledger: &Ledger, adder: impl Fn() -> Result<SessionId>) -> Result<()> {
    let tracked = &ledger.sources.tracked;
    for (path, session) in tracked.withheld() {
        if !tracked.is_in_index(&path) {
            continue;
        }
        let actor = Actor::found(session.map_or_else(&adder, Ok)?);
        let mut locked = ledger.lock_path(&path)?;
        match ledger.file_at(&path) {
            Some(id) if locked.file(id)?.exists() => {}
            Some(id) => ledger::absorb(&mut locked, id, &path, &actor, None)?,
            None => _ = ledger::first_touch(&mut locked, &path, &actor)?,
        }
        tracked.release(&path);
    }
    ledger::save_withheld(ledger)
}
