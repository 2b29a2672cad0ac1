//! Renaming a file, which may be a move, a delete, or the last step of a save.

use std::cell::Cell;

use nix::fcntl::OFlag;

use super::backups;
use super::create::{Vacancy, resume_save, vacancy};
use super::entering;
use super::folder::{exchange_folders, move_folder};
use super::operation::{Call, Operation};
use super::remove::{keep_if_large, pass_removal, remove};
use super::stopped_patch::after_failure;
use super::untracked;
use super::writes::Writes;
use crate::engine::ledger::{self, Judgement, Leftover, Merged, Proposal, Sent};
use crate::engine::refusal::Listener;
use crate::rules::{RepoPath, Result, Revision};
use crate::store::journal::FileId;
use crate::store::kept::Harm;
use crate::system::config::StaleMode;
use crate::system::content::{Content, Sources};

/// One rename, as its caller asked for it.
#[derive(Clone, Copy)]
struct Renaming<'a> {
    from: &'a RepoPath,
    to: &'a RepoPath,
    flags: u32,
}

/// `answer` may be called to report success early.
pub fn rename(
    call: Call,
    from: &RepoPath,
    to: &RepoPath,
    flags: u32,
    act: impl FnOnce() -> Result<()>,
    answer: &dyn Fn(),
) -> Result<()> {
    let is_done = Cell::new(false);
    route(call, Renaming { from, to, flags }, &is_done, answer, || {
        act()?;
        is_done.set(true);
        call.writes.ledger.outputs.note_rename(from, to, flags & libc::RENAME_EXCHANGE != 0);
        call.writes.sources.tracked.changed_by_name(from);
        call.writes.sources.tracked.changed_by_name(to);
        Ok(())
    })
}

/// Sends a rename to the relay, past the keeper or through the gate. `is_done` says whether `act` has succeeded.
fn route(
    call: Call,
    renaming: Renaming,
    is_done: &Cell<bool>,
    answer: &dyn Fn(),
    act: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let writes = call.writes;
    let Renaming { from, to, .. } = renaming;
    if ledger::staging::is_staged(from) || ledger::staging::is_staged(to) {
        return writes.relay.pass(from, to, act);
    }
    writes.guard.check_removal(call.tid, from)?;
    entering::before_naming(call, from, to)?;
    untracked::before_move(call, from, to)?;
    if !may_be_tracked(writes, from, from) && !may_be_tracked(writes, from, to) {
        return rename_untracked(call, renaming, act);
    }
    let renamed = call.tracked(&[to.clone(), from.clone()], |operation| {
        let Some(operation) = operation else { return act() };
        match rename_tracked(operation, renaming, act, answer) {
            // The names have changed, so the call has succeeded whatever the journal does.
            Err(error) if is_done.get() => {
                writes.ledger.look_later(from, &error);
                writes.ledger.look_later(to, &error);
                Ok(())
            }
            result => result,
        }
    });
    renamed.inspect_err(|error| after_failure(call, error))
}

/// Whether one end of a rename from `from` is a tracked file, or a folder that may hold some.
fn may_be_tracked(writes: &Writes, from: &RepoPath, end: &RepoPath) -> bool {
    writes.ledger.is_tracked(end)
        || (writes.ledger.folder_is_tracked(end)
            && (is_folder(&writes.sources, from) || is_folder(&writes.sources, end)))
}

pub fn is_folder(sources: &Sources, path: &RepoPath) -> bool {
    sources.disk.fingerprint(path).is_ok_and(|found| found.is_folder())
}

fn is_tracked_file(sources: &Sources, path: &RepoPath) -> Result<bool> {
    Ok(sources.tracked.file(path) && sources.disk.fingerprint(path)?.is_file())
}

fn rename_untracked(call: Call, renaming: Renaming, act: impl FnOnce() -> Result<()>) -> Result<()> {
    let Renaming { from, to, flags } = renaming;
    call.untracked(to, || {
        call.writes.guard.watch_ref(call.tid, to, Some(from), || {
            // With any flag, a rename destroys nothing.
            if flags == 0 { untracked::remove(call, to, Harm::Replace, act) } else { act() }
        })
    })?;
    untracked::let_go(call, from);
    if to.as_bytes() == b".git/index" {
        entering::after_index(call);
    }
    Ok(())
}

fn rename_tracked(
    operation: &mut Operation,
    renaming: Renaming,
    act: impl FnOnce() -> Result<()>,
    answer: &dyn Fn(),
) -> Result<()> {
    let Operation { writes, sources, .. } = *operation;
    let Renaming { from, to, flags } = renaming;
    let source = sources.disk.fingerprint(from)?;
    let target = sources.disk.fingerprint(to)?;
    let will_fail = source.ino == 0 || (flags & libc::RENAME_NOREPLACE != 0 && target.ino != 0);
    // The kernel does nothing for two names of one inode.
    if will_fail || source.ino == target.ino {
        return act();
    }
    if flags & libc::RENAME_EXCHANGE != 0 {
        if source.is_folder() || target.is_folder() {
            return exchange_folders(operation, from, to, act);
        }
        return exchange(operation, from, to, act);
    }
    if source.is_folder() {
        return move_folder(operation, from, to, act, answer);
    }
    let caller = operation.actor.caller.clone();
    let target_is_tracked = sources.tracked.file(to);
    rename_file(operation, from, to, || match caller {
        Some(caller) if !target_is_tracked => writes.keeper.remove(&|| caller.clone(), to, Harm::Replace, act),
        caller => keep_if_large(writes, caller, to, Harm::Replace, act),
    })
}

fn rename_file(
    operation: &mut Operation,
    from: &RepoPath,
    to: &RepoPath,
    act: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let sources = operation.sources;
    let session = operation.session();
    let replaces = is_tracked_file(sources, to)?;
    let source = if is_tracked_file(sources, from)? { Some(secure_source(operation, from, replaces)?) } else { None };
    let result = if sources.tracked.file(to) {
        rename_onto(operation, source, from, to, replaces, act)
    } else if let Some(source) = source {
        // A temporary file that replaces an ignored one may hold that one's secrets, so it leaves no trace.
        let file = operation.locked.file(source)?;
        let is_new = file.is_only_from(session) && (file.is_young() || !file.exists());
        let is_temporary = is_new && operation.is_spare_name(from)?;
        let removal = pass_removal(operation, source, from, is_temporary)?;
        act().and_then(|()| remove(operation, removal, None))
    } else {
        act()
    };
    if result.is_err()
        && let Some(source) = source
        && let Some(file) = operation.locked.if_in_memory(source)
        && file.is_young()
        && file.is_only_from(session)
    {
        // Its program will probably delete it, however much later.
        file.set_leftover(file.leftover().or(Some(Leftover::Unrenamed)));
    }
    result
}

/// Secures the file that is renamed. A temporary file that has no landing yet needs none.
fn secure_source(operation: &mut Operation, from: &RepoPath, replaces: bool) -> Result<FileId> {
    if replaces && let Some(id) = operation.ledger.file_at(from) {
        let session = operation.session();
        operation.take_turn(from)?;
        ledger::touch_file(&mut operation.locked, id)?;
        let file = operation.locked.file(id)?;
        if file.may_land_late(session) && file.is_only_from(session) {
            return Ok(id);
        }
    }
    operation.secure(from)
}

/// Renames a file to a tracked path. `source` is `None` for one that isn't tracked itself, and `replaces` is whether a
/// file is at that path now.
fn rename_onto(
    operation: &mut Operation,
    source: Option<FileId>,
    from: &RepoPath,
    to: &RepoPath,
    replaces: bool,
    act: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let session = operation.session();
    let mut vacancy = if replaces { Vacancy::Free } else { vacancy(operation, to)? };
    if source.map(Vacancy::MidSave) == Some(vacancy) {
        // Moving a file back to where it just was is no save.
        vacancy = Vacancy::Free;
    }
    let is_save = replaces || vacancy != Vacancy::Free;
    let is_spare = !is_save && operation.is_spare_name(from)?;
    let mut is_temporary = false;
    if let Some(id) = source {
        let is_passing = is_spare && is_on_its_way(operation, id, to)?;
        let file = operation.locked.file(id)?;
        is_temporary = file.is_only_from(session) && (is_save || !file.exists() || is_passing);
        if !is_save && !is_temporary {
            // It is a plain move, and the file keeps its history.
            let moved = Content::from(file.weave.current()).at(to);
            let proposal = operation.pass(id, from, moved)?;
            act()?;
            return operation.land(proposal);
        }
    }
    save_by_rename(operation, SaveByRename { source, is_temporary, from, to, replaces, vacancy }, act)
}

/// Whether a file was made just now only to be renamed: by this very command, or to bring a deleted file back. Whatever
/// else an earlier command made is a step of its own, which `rewind` must be able to go back to.
fn is_on_its_way(operation: &mut Operation, id: FileId, to: &RepoPath) -> Result<bool> {
    if !operation.locked.file(id)?.is_young() {
        return Ok(false);
    }
    if operation.ledger.file_at(to).is_some() {
        return Ok(true);
    }
    let maker = operation.writes.journal.read()?.origin_of(id, Revision(1))?;
    Ok(!maker.is_some_and(|maker| operation.actor.is(|caller| caller.origin.is_apart_from(&maker))))
}

/// A rename that gives the file at `to` a new content, and ends the history of its source.
struct SaveByRename<'a> {
    source: Option<FileId>,
    is_temporary: bool,
    from: &'a RepoPath,
    to: &'a RepoPath,
    replaces: bool,
    vacancy: Vacancy,
}

fn save_by_rename(operation: &mut Operation, save: SaveByRename, act: impl FnOnce() -> Result<()>) -> Result<()> {
    let SaveByRename { source, is_temporary, from, to, replaces, vacancy } = save;
    let Operation { writes, ledger, sources, .. } = *operation;
    let actor = operation.actor.clone();
    let removal = match source {
        Some(id) => Some(pass_removal(operation, id, from, is_temporary)?),
        None => None,
    };
    let target = match vacancy {
        Vacancy::MidSave(id) => id,
        Vacancy::Free => operation.secure(to)?,
    };
    let (content, found) = sources.on_disk(from)?;
    ledger.room.check(found.size)?;
    let content = content.at(to);

    // A save that began by taking the file away was judged then.
    let is_judged = replaces
        || (vacancy == Vacancy::Free
            && operation.locked.file(target)?.judges_new_content(&writes.roster, actor.session));
    // Such a source holds no lines of anyone else's that could be taken for the actor's.
    let is_plain_save = replaces && (is_temporary || source.is_none());
    let mut merged_from = None;
    let mut proposal = None;
    if is_plain_save && let Some(merged) = merge_into(operation, target, from, &content)? {
        merged_from = Some(merged.basis);
        proposal = Some(merged.proposal);
    } else if is_judged {
        proposal = Some(operation.pass(target, to, content)?);
    }
    if let Some(proposal) = &mut proposal
        && let Some(source) = source
    {
        keep_authors(operation, source, proposal)?;
    }

    act()?;
    if is_plain_save {
        let rev = operation.locked.file(target)?.weave.rev();
        ledger.in_flight.lock().stamp(target, actor.session, rev);
    }
    let landed = operation.transact(|operation| {
        resume_save(operation, vacancy)?;
        operation.redirect(target, None)?;
        match proposal {
            Some(proposal) => operation.land(proposal)?,
            None => absorb_from(operation, if is_temporary { None } else { source }, target, to)?,
        }
        if let Some(removal) = removal {
            remove(operation, removal, Some(target))?;
        }
        Ok(())
    });
    if landed.is_ok() {
        backups::settle(operation, target);
    }
    if let Some(basis) = merged_from {
        writes.refusals.tell_of_merge(&mut operation.locked, target, &actor, basis, Listener::of(&actor));
    }
    match landed {
        Err(error) if is_plain_save => {
            for id in source.into_iter().chain([target]) {
                ledger::land_later(&mut operation.locked, id, &actor, &error)?;
            }
            Ok(())
        }
        landed => landed,
    }
}

/// Where `gate.stale` says so, puts others' changes into the stale copy that is about to replace a file.
fn merge_into(operation: &mut Operation, target: FileId, copy: &RepoPath, content: &Content) -> Result<Option<Merged>> {
    let Operation { writes, sources, locked, actor, .. } = operation;
    if writes.config.gate.stale != StaleMode::Merge {
        return Ok(None);
    }
    let Some(stat) = sources.disk.stat(copy)? else { return Ok(None) };
    if stat.st_nlink != 1 || stat.st_mode & libc::S_IFMT != libc::S_IFREG {
        return Ok(None);
    }
    let Judgement::Refused { objection, .. } = ledger::judge(locked, target, actor, content.clone(), None)? else {
        return Ok(None);
    };
    let Some(bytes) = content.bytes() else { return Ok(None) };
    if content.snapshot.mode != Some(locked.file(target)?.weave.shape().mode) {
        return Ok(None);
    }
    let Some(merged) = ledger::merge(locked, target, actor, &objection, Sent { bytes, is_whole: true }, None)? else {
        return Ok(None);
    };
    let Ok(file) = sources.disk.open_at(copy, OFlag::O_WRONLY) else { return Ok(None) };
    ledger::overwrite(&file.into(), bytes, &merged.bytes)?;
    Ok(Some(merged))
}

/// Lands what is at `to`, with no verdict, as the content that has come there from `source`.
pub fn absorb_from(operation: &mut Operation, source: Option<FileId>, target: FileId, to: &RepoPath) -> Result<()> {
    let (content, found) = operation.sources.on_disk(to)?;
    let content = ledger::unless_withheld(&mut operation.locked, target, &operation.actor, None, content, found.size)?;
    let mut proposal = ledger::acknowledge(&mut operation.locked, target, &operation.actor, content, None)?;
    proposal.fingerprint = Some(found);
    if let Some(source) = source {
        keep_authors(operation, source, &mut proposal)?;
    }
    operation.land(proposal)
}

/// Others' lines in a file that is moved over another keep their authors.
fn keep_authors(operation: &mut Operation, source: FileId, proposal: &mut Proposal) -> Result<()> {
    let session = operation.session();
    let weave = &operation.locked.file(source)?.weave;
    proposal.accepted.credit(|index, text| {
        let line = *weave.live().get(index)?;
        let author = weave.line(line).uncommitted()?.credit.author;
        if weave.text(line) == text && author != session { Some(author) } else { None }
    });
    Ok(())
}

/// Each of the two files is saved with the other's content.
fn exchange(operation: &mut Operation, a: &RepoPath, b: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
    let sources = operation.sources;
    let mut proposals = Vec::new();
    for (path, other) in [(a, b), (b, a)] {
        if sources.tracked.file(path) {
            let id = operation.secure(path)?;
            let (content, _) = sources.on_disk(other)?;
            proposals.push(operation.pass(id, path, content.at(path))?);
        }
    }
    if let [first, second] = &mut proposals[..] {
        keep_authors(operation, second.file, first)?;
        keep_authors(operation, first.file, second)?;
    }
    act()?;
    match &proposals[..] {
        [first, second] => operation.writes.inodes.lock().exchange(first.file, second.file),
        [only] => operation.redirect(only.file, None)?,
        _ => {}
    }
    operation.transact(|operation| {
        for proposal in proposals {
            operation.land(proposal)?;
        }
        Ok(())
    })
}
