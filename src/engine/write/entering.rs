//! Files that come into the gate. One that was ignored, or came from an ignored one, stays out until `git add` names it.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use super::change::Call;
use super::desk::Writes;
use crate::engine::ledger::{self, Ledger};
use crate::engine::roster::Actor;
use crate::rules::{RepoPath, Result, SessionId};
use crate::store::kept::Place;
use crate::system::caller::Caller;
use crate::system::git::{Hold, Invocation, Staging, is_dependency_folder};

/// Whether a file at this path may hold secrets. A build's files don't.
fn is_private(writes: &Writes, path: &RepoPath) -> bool {
    !path.parts().any(is_dependency_folder)
        && writes.ledger.sources.tracked.is_ignored(path)
        && !matches!(writes.keeper.place_of(path), Place::Replaceable | Place::Build)
}

/// Whether the file that is at `place` now is a temporary one of the caller's command.
fn is_temporary(writes: &Writes, caller: &Caller, place: &RepoPath) -> bool {
    writes.ledger.sources.disk.fingerprint(place).is_ok_and(|found| writes.keeper.is_made_by(caller, &found))
}

/// Called at each open of a file that can be read.
pub fn note_open(writes: &Writes, tid: u32, path: &RepoPath) {
    let reads = &writes.ledger.sources.ignored_reads;
    reads.note_any(tid);
    if !writes.ledger.is_closed() && is_private(writes, path) {
        let reader = writes.callers.reader(tid, path).unwrap_or_else(|| writes.callers.identify(tid));
        if !is_temporary(writes, &reader, path) {
            reads.note(path, reader, tid);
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

/// Called when a program lets go of git's index, whether or not it has changed it. No path may be locked.
pub fn after_index(call: Call) {
    let ledger = &call.writes.ledger;
    if ledger.is_closed() || ledger.sources.tracked.withheld().is_empty() {
        return;
    }
    let caller = call.writes.callers.identify(call.tid);
    let is_named = |path: &RepoPath| adds_by_name(ledger, &caller, path);
    if let Err(error) = follow_index(ledger, is_named, || Ok(call.actor(&caller)?.session)) {
        tracing::warn!("can't follow a change to git's index: {error}");
    }
}

/// As [`after_index`], for changes that the mount hasn't seen. Nothing tells how those were made.
pub fn catch_up_with_index(ledger: &Ledger) -> Result<()> {
    let sees_index =
        ledger.is_mounted.load(Ordering::Relaxed) && ledger.sources.disk.fingerprint(&".git".into())?.is_folder();
    let tracked = &ledger.sources.tracked;
    let unstaged: BTreeSet<_> =
        tracked.withheld().into_iter().filter(|(_, hold)| hold.staging == Staging::Unstaged).map(|it| it.0).collect();
    follow_index(ledger, |path| !sees_index && unstaged.contains(path), || Ok(SessionId::UNKNOWN))
}

/// A folder names its files only if it holds nothing else.
fn adds_by_name(ledger: &Ledger, caller: &Caller, path: &RepoPath) -> bool {
    let args = &caller.process.args;
    if !caller.process.is_git() || !matches!(&Invocation::parse(args).verb[..], "add" | "stage" | "update-index") {
        return false;
    }
    let is_argument = |path: &RepoPath| args.iter().skip(2).any(|arg| path.may_be_named_by(arg));
    let holds_no_other = |folder: &RepoPath| {
        let tracked = &ledger.sources.tracked;
        let files = ledger.sources.disk.walk(folder, |inner| tracked.folder(inner));
        files.iter().all(|file| !tracked.file(file) || tracked.is_listed_as_withheld(file))
    };
    let folders = std::iter::successors(Some(path.parent()), |folder| Some(folder.parent()));
    is_argument(path) || folders.take_while(|it| !it.is_root()).any(|it| is_argument(&it) && holds_no_other(&it))
}

/// Journals the withheld files that have been named or committed, each as the work of whoever put it there or else of
/// `adder`.
fn follow_index(
    ledger: &Ledger,
    is_named: impl Fn(&RepoPath) -> bool,
    adder: impl Fn() -> Result<SessionId>,
) -> Result<()> {
    let tracked = &ledger.sources.tracked;
    for (path, hold) in tracked.withheld() {
        if !tracked.is_in_index(&path) {
            tracked.set_hold(&path, Hold { staging: Staging::Unstaged, ..hold });
        } else if ledger.sources.project.entry(ledger.head(), &path)?.is_some() {
            tracked.release(&path);
        } else if hold.staging != Staging::Named && is_named(&path) {
            tracked.set_hold(&path, Hold { staging: Staging::Named, ..hold });
            let actor = Actor::found(hold.session.map_or_else(&adder, Ok)?);
            let mut locked = ledger.lock_path(&path)?;
            match ledger.file_at(&path) {
                Some(id) => ledger::absorb(&mut locked, id, &path, &actor, None)?,
                None => _ = ledger::first_touch(&mut locked, &path, &actor)?,
            }
        } else if hold.staging == Staging::Unstaged {
            tracked.set_hold(&path, Hold { staging: Staging::Swept, ..hold });
        }
    }
    ledger::save_withheld(ledger)
}
