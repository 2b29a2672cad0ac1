//! Renaming a file, which may be a move, a delete, or the last step of a save.

use std::cell::Cell;

use nix::fcntl::OFlag;
use nix::sys::stat::FileStat;

use super::backups;
use super::change::{Call, Change};
use super::create::{Vacancy, resume_save, vacancy};
use super::entering;
use super::folder::{exchange_folders, move_folder};
use super::remove::{keep_if_large, pass_removal, remove};
use super::stopped_patch::after_failure;
use super::untracked;
use crate::engine::ledger::{self, Ledger, Leftover, Merged, Proposal, Sent};
use crate::engine::refusal::Listener;
use crate::rules::{RepoPath, Result};
use crate::store::journal::FileId;
use crate::store::kept::Harm;
use crate::system::config::StaleMode;
use crate::system::content::Content;

/// `answer` may be called to report success early.
pub fn rename(
    call: Call,
    (from, to): (&RepoPath, &RepoPath),
    flags: u32,
    act: impl FnOnce() -> Result<()>,
    answer: &dyn Fn(),
) -> Result<()> {
    let (ledger, sources) = (&call.writes.ledger, &call.writes.ledger.sources);
    let (exchanges, is_done) = (flags & libc::RENAME_EXCHANGE != 0, Cell::new(false));
    let act = || {
        act()?;
        is_done.set(true);
        [from, to].into_iter().for_each(|path| sources.tracked.changed_by_name(path));
        Ok(())
    };
    if [from, to].into_iter().any(ledger::staging::is_staged) {
        return call.writes.relay.pass(from, to, act);
    }
    call.writes.guard.check_removal(call.tid, from)?;
    entering::before_naming(call, from, to)?;
    untracked::before_move(call, from, to)?;
    if [from, to].into_iter().all(|path| !ledger.is_tracked(path) && !is_tracked_folder(ledger, from, path)) {
        let act = || if flags == 0 { untracked::remove(call, to, Harm::Replace, act) } else { act() };
        call.untracked(to, || call.writes.guard.watch_ref(call.tid, to, Some(from), act))?;
        untracked::let_go(call, from);
        if to.as_bytes() == b".git/index" {
            entering::after_index(call);
        }
        return Ok(());
    }
    call.change(&[to.clone(), from.clone()], |change| {
        let Some(change) = change else { return act() };
        let (source, target) = (sources.disk.fingerprint(from)?, sources.disk.fingerprint(to)?);
        // The kernel does nothing for two names of one inode, and refuses the other two.
        let landed = if source.ino == target.ino
            || source.ino == 0
            || (flags & libc::RENAME_NOREPLACE != 0 && target.ino != 0)
        {
            act()
        } else if exchanges && (source.is_folder() || target.is_folder()) {
            exchange_folders(change, from, to, act)
        } else if source.is_folder() {
            move_folder(change, (from, to), act, answer)
        } else if exchanges {
            exchange(change, from, to, act)
        } else {
            let caller = change.actor.caller.clone();
            let is_tracked = sources.tracked.file(to);
            rename_file(change, from, to, || match caller {
                Some(caller) if !is_tracked => call.writes.keeper.remove(&|| caller.clone(), to, Harm::Replace, act),
                caller => keep_if_large(call.writes, caller, (to, Harm::Replace), act),
            })
        };
        let look_later = |error: &_| [from, to].into_iter().for_each(|path| ledger.look_later(path, error));
        landed.or_else(|error| is_done.get().then(|| look_later(&error)).ok_or(error))
    })
    .inspect_err(|error| after_failure(call, error))
}

/// Whether `path` may hold tracked files, where what is renamed from `from` is a folder.
fn is_tracked_folder(ledger: &Ledger, from: &RepoPath, path: &RepoPath) -> bool {
    let is_folder = |path| ledger.sources.disk.fingerprint(path).is_ok_and(|found| found.is_folder());
    ledger.folder_is_tracked(path) && (is_folder(from) || is_folder(path))
}

fn rename_file(change: &mut Change, from: &RepoPath, to: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
    let sources = &change.ledger.sources;
    let is_file = |path| -> Result<_> { Ok(sources.tracked.file(path) && sources.disk.fingerprint(path)?.is_file()) };
    let replaces = is_file(to)?;
    let source = is_file(from)?.then(|| secure_source(change, from, replaces)).transpose()?;
    let result = match source {
        _ if sources.tracked.file(to) => rename_onto(change, source, (from, to), replaces, act),
        Some(source) => {
            // A temporary file that replaces an ignored one may hold that one's secrets.
            let file = change.locked.file(source)?;
            let is_new = file.is_only_from(change.actor.session) && (file.is_young() || !file.exists());
            let is_temporary = is_new && change.is_spare_name(from)?;
            let removal = pass_removal(change, source, from, is_temporary)?;
            act().and_then(|()| remove(change, removal, None))
        }
        None => act(),
    };
    let session = change.actor.session;
    if let Some(file) = source.filter(|_| result.is_err()).and_then(|id| change.locked.if_in_memory(id))
        && file.is_young()
        && file.is_only_from(session)
    {
        file.set_leftover(file.leftover().or(Some(Leftover::Unrenamed)));
    }
    result
}

/// A temporary file that has no landing yet needs none.
fn secure_source(change: &mut Change, from: &RepoPath, replaces: bool) -> Result<FileId> {
    if let Some(id) = change.ledger.file_at(from).filter(|_| replaces) {
        change.take_turn(from)?;
        ledger::touch_file(&mut change.locked, id)?;
        let file = change.locked.file(id)?;
        if file.may_land_late(change.actor.session) && file.is_only_from(change.actor.session) {
            return Ok(id);
        }
    }
    change.secure(from)
}

fn rename_onto(
    change: &mut Change,
    source: Option<FileId>,
    (from, to): (&RepoPath, &RepoPath),
    replaces: bool,
    act: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (ledger, actor) = (change.ledger, change.actor.clone());
    let vacancy = if replaces { Vacancy::Free } else { vacancy(change, to)? };
    // Moving a file back to where it just was is no save.
    let vacancy = if source.map(Vacancy::MidSave) == Some(vacancy) { Vacancy::Free } else { vacancy };
    let saves = replaces || vacancy != Vacancy::Free;
    let is_spare = !saves && change.is_spare_name(from)?;
    let moved = source.map(|id| change.locked.file(id)).transpose()?;
    let is_temporary = moved.is_some_and(|file| {
        file.is_only_from(actor.session) && (saves || !file.exists() || (is_spare && file.is_young()))
    });
    if let Some(id) = source.filter(|_| !saves && !is_temporary) {
        let moved = Content::from(change.locked.file(id)?.weave.current()).at(to);
        let proposal = change.pass(id, from, moved)?;
        return act().and_then(|()| ledger::land(&mut change.locked, &actor, proposal));
    }

    let removal = source.map(|id| pass_removal(change, id, from, is_temporary)).transpose()?;
    let target = match vacancy {
        Vacancy::MidSave(id) => id,
        Vacancy::Free => change.secure(to)?,
    };
    let (content, found) = ledger.sources.on_disk(from)?;
    ledger.check_room(found.size)?;
    let content = content.at(to);
    let is_judged =
        replaces || (!saves && change.locked.file(target)?.judges_new_content(&ledger.roster, actor.session));
    // Such a file holds no lines of anyone else's that could be taken for the actor's.
    let is_plain_save = replaces && (is_temporary || source.is_none());
    let merged = is_plain_save.then(|| merge_into(change, target, from, &content)).transpose()?.flatten();
    let basis = merged.as_ref().map(|merged| merged.basis);
    let mut save = match merged {
        Some(merged) => Some(merged.proposal),
        None => is_judged.then(|| change.pass(target, to, content)).transpose()?,
    };
    if let (Some(save), Some(source)) = (&mut save, source) {
        keep_authors(change, source, save)?;
    }
    act()?;
    if is_plain_save {
        let rev = change.locked.file(target)?.weave.rev();
        ledger.in_flight.lock().stamp(target, actor.session, rev);
    }
    let landed = change.transact(|change| {
        resume_save(change, vacancy)?;
        change.redirect(target, None)?;
        match save {
            Some(save) => ledger::land(&mut change.locked, &actor, save)?,
            None => absorb_from(change, source.filter(|_| !is_temporary), target, to)?,
        }
        removal.map_or(Ok(()), |removal| remove(change, removal, Some(target)))
    });
    if landed.is_ok() {
        backups::settle(change, target);
    }
    basis.into_iter().for_each(|it| {
        change.writes.refusals.tell_of_merge(&mut change.locked, target, &actor, it, Listener::of(&actor))
    });
    match landed {
        Err(error) if is_plain_save => source
            .into_iter()
            .chain([target])
            .try_for_each(|id| ledger::land_later(&mut change.locked, id, &actor, &error)),
        landed => landed,
    }
}

/// Where `gate.stale` says so, puts others' changes into the stale copy that is about to replace a file.
fn merge_into(change: &mut Change, target: FileId, copy: &RepoPath, content: &Content) -> Result<Option<Merged>> {
    let (ledger, locked, actor) = (change.ledger, &mut change.locked, &change.actor);
    let has_one_name = |stat: FileStat| stat.st_nlink == 1 && stat.st_mode & libc::S_IFMT == libc::S_IFREG;
    if ledger.config.gate.stale != StaleMode::Merge || !ledger.sources.disk.stat(copy)?.is_some_and(has_one_name) {
        return Ok(None);
    }
    let (Some(bytes), Err((objection, _))) =
        (content.bytes(), ledger::judge(locked, target, actor, content.clone(), None)?)
    else {
        return Ok(None);
    };
    let keeps_mode = content.snapshot.mode == Some(locked.file(target)?.weave.shape().mode);
    let merged = ledger::merge(locked, target, actor, &objection, (Sent { bytes, is_whole: true }, None))?;
    let Some((merged, Ok(file))) =
        merged.filter(|_| keeps_mode).map(|it| (it, ledger.sources.disk.open_at(copy, OFlag::O_WRONLY)))
    else {
        return Ok(None);
    };
    ledger::overwrite(&file.into(), bytes, &merged.bytes).map(|()| Some(merged))
}

/// Lands what is at `to`, with no verdict, as the content that has come there from `source`.
pub fn absorb_from(change: &mut Change, source: Option<FileId>, target: FileId, to: &RepoPath) -> Result<()> {
    let (content, found) = change.ledger.sources.on_disk(to)?;
    let content = ledger::unless_withheld(&mut change.locked, target, (&change.actor, None), (content, found.size))?;
    let mut save = ledger::acknowledge(&mut change.locked, target, &change.actor, content, None)?;
    save.fingerprint = Some(found);
    source.into_iter().try_for_each(|source| keep_authors(change, source, &mut save))?;
    ledger::land(&mut change.locked, &change.actor, save)
}

/// Others' lines in a file that is moved over another keep their authors.
fn keep_authors(change: &mut Change, source: FileId, save: &mut Proposal) -> Result<()> {
    let weave = &change.locked.file(source)?.weave;
    save.accepted.credit(|index, text| {
        let line = *weave.live().get(index).filter(|&&line| weave.text(line) == text)?;
        Some(weave.line(line).uncommitted()?.credit.author).filter(|&author| author != change.actor.session)
    });
    Ok(())
}

/// Each of the two files is saved with the other's content.
fn exchange(change: &mut Change, a: &RepoPath, b: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
    let (writes, sources, mut saves) = (change.writes, &change.ledger.sources, Vec::new());
    for (path, other) in [(a, b), (b, a)].into_iter().filter(|(path, _)| sources.tracked.file(path)) {
        let (id, content) = (change.secure(path)?, sources.on_disk(other)?.0.at(path));
        saves.push(change.pass(id, path, content)?);
    }
    if let [first, second] = &mut saves[..] {
        keep_authors(change, second.file, first)?;
        keep_authors(change, first.file, second)?;
    }
    act()?;
    match saves[..] {
        [Proposal { file: first, .. }, Proposal { file: second, .. }] => {
            let mut inodes = writes.inodes.lock();
            let swapped = [(inodes.unname(first), second), (inodes.unname(second), first)];
            swapped.into_iter().for_each(|(inode, name)| inode.iter().for_each(|inode| inodes.name(inode, name)));
        }
        [Proposal { file: only, .. }] => change.redirect(only, None)?,
        _ => {}
    }
    let actor = &change.actor;
    change.locked.transact(|locked| saves.into_iter().try_for_each(|save| ledger::land(locked, actor, save)))
}
