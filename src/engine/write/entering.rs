//! Files that come into the gate. One that was ignored, or came from an ignored one, stays out until `git add` names it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::operation::Call;
use super::writes::Writes;
use crate::engine::ledger;
use crate::engine::roster::Actor;
use crate::rules::{RepoPath, Result, SessionId};
use crate::store::kept::Place;
use crate::system::caller::Caller;
use crate::system::content::Sources;
use crate::system::git::{Hold, Invocation, Staging, is_dependency_folder};

/// Whether a file at this path may hold secrets. A build's files don't.
fn is_private(writes: &Writes, path: &RepoPath) -> bool {
    !path.parts().any(is_dependency_folder)
        && writes.sources.tracked.is_ignored(path)
        && !matches!(writes.keeper.place_of(path), Place::Replaceable | Place::Build)
}

/// Whether the file that is at `place` now is a temporary one of the caller's command.
fn is_temporary(writes: &Writes, caller: &Caller, place: &RepoPath) -> bool {
    writes.sources.disk.fingerprint(place).is_ok_and(|found| writes.keeper.is_made_by(caller, &found))
}

/// Notes an open for reading if the file may hold secrets. It returns a reader whose pipeline is still to be followed.
pub fn note_private_read(writes: &Writes, tid: u32, path: &RepoPath) -> Option<Arc<Caller>> {
    let reads = &writes.sources.ignored_reads;
    reads.note_any(tid);
    if writes.ledger.is_closed() || !is_private(writes, path) {
        return None;
    }
    let reader = writes.callers.reader(tid, path).unwrap_or_else(|| writes.callers.identify(tid));
    if is_temporary(writes, &reader, path) {
        return None;
    }
    let must_follow = reads.note(path, &reader, tid);
    if must_follow { Some(reader) } else { None }
}

/// Call this before a file gets the name `to` by a rename or a link. No path may be locked.
pub fn before_naming(call: Call, from: &RepoPath, to: &RepoPath) -> Result<()> {
    let writes = call.writes;
    let sources = &writes.sources;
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

/// Withholds a file with no history that has come from `from` to `to` with its folder, if it may hold secrets. It says
/// whether it did.
pub fn arrives_withheld(writes: &Writes, actor: &Actor, from: &RepoPath, to: &RepoPath) -> bool {
    let stays_out = is_private(writes, from) && !actor.is(|caller| is_temporary(writes, caller, to));
    if stays_out {
        writes.sources.tracked.withhold(to, Some(actor.session));
    }
    stays_out
}

/// Call this when a program lets go of git's index, whether or not it has changed it. No path may be locked.
pub fn after_index(call: Call) {
    let writes = call.writes;
    if writes.ledger.is_closed() || writes.sources.tracked.withheld().is_empty() {
        return;
    }
    let caller = writes.callers.identify(call.tid);
    let followed =
        follow_index(writes, |path| adds_by_name(&writes.sources, &caller, path), || Ok(call.actor(&caller)?.session));
    if let Err(error) = followed {
        tracing::warn!("can't follow a change to git's index: {error}");
    }
}

/// As [`after_index`], for changes that the mount hasn't seen. Nothing tells how those were made.
pub fn catch_up_with_index(writes: &Writes) -> Result<()> {
    let sees_index = writes.ledger.is_mounted() && writes.sources.disk.fingerprint(&".git".into())?.is_folder();
    let mut may_be_named = BTreeSet::new();
    if !sees_index {
        for (path, hold) in writes.sources.tracked.withheld() {
            if hold.staging == Staging::Unstaged {
                may_be_named.insert(path);
            }
        }
    }
    follow_index(writes, |path| may_be_named.contains(path), || Ok(SessionId::UNKNOWN))
}

/// Whether the caller is a `git add` that names this file. A folder names its files only if it holds nothing else.
fn adds_by_name(sources: &Sources, caller: &Caller, path: &RepoPath) -> bool {
    let args = &caller.process.args;
    if !caller.process.is_git() || !matches!(&Invocation::parse(args).verb[..], "add" | "stage" | "update-index") {
        return false;
    }
    if is_argument(caller, path) {
        return true;
    }
    let mut folder = path.parent();
    while !folder.is_root() {
        if is_argument(caller, &folder) && holds_only_withheld(sources, &folder) {
            return true;
        }
        folder = folder.parent();
    }
    false
}

fn is_argument(git: &Caller, path: &RepoPath) -> bool {
    git.process.args.iter().skip(2).any(|arg| path.may_be_named_by(arg))
}

fn holds_only_withheld(sources: &Sources, folder: &RepoPath) -> bool {
    let tracked = &sources.tracked;
    let files = sources.disk.walk(folder, |inner| tracked.folder(inner));
    files.iter().all(|file| !tracked.file(file) || tracked.is_listed_as_withheld(file))
}

/// Journals the withheld files that have been named or committed, each as the work of whoever put it there or else of
/// `adder`.
fn follow_index(
    writes: &Writes,
    is_named: impl Fn(&RepoPath) -> bool,
    adder: impl Fn() -> Result<SessionId>,
) -> Result<()> {
    let ledger = &writes.ledger;
    let tracked = &writes.sources.tracked;
    for (path, hold) in tracked.withheld() {
        if !tracked.is_in_index(&path) {
            tracked.set_hold(&path, Hold { staging: Staging::Unstaged, ..hold });
        } else if writes.sources.project.entry(ledger.head(), &path)?.is_some() {
            tracked.release(&path);
        } else if hold.staging != Staging::Named && is_named(&path) {
            tracked.set_hold(&path, Hold { staging: Staging::Named, ..hold });
            let actor = match hold.session {
                Some(session) => Actor::found(session),
                None => Actor::found(adder()?),
            };
            let mut locked = ledger.lock_path(&path)?;
            if let Some(id) = ledger.file_at(&path) {
                ledger::absorb(&mut locked, id, &path, &actor, None)?;
            } else {
                ledger::first_touch(&mut locked, &path, &actor)?;
            }
        } else if hold.staging == Staging::Unstaged {
            tracked.set_hold(&path, Hold { staging: Staging::Swept, ..hold });
        }
    }
    ledger::save_withheld(ledger)
}
