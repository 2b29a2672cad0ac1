//! The calls that give a path a file: a create, a symlink and a hard link. A change of mode is here too.

use std::os::unix::fs::MetadataExt;
use std::slice;
use std::sync::Arc;

use super::backups::{self, add_backup};
use super::entering;
use super::handle::Writer;
use super::open::add_writer;
use super::operation::{Call, Operation};
use super::stopped_patch::after_failure;
use super::untracked;
use crate::engine::ledger::{self, Purpose};
use crate::rules::gate::Objection;
use crate::rules::save::{Access, Arrival, Event, Reason, Way};
use crate::rules::weave::{Mode, Snapshot};
use crate::rules::{LIMITS, RepoPath, Result, Time};
use crate::store::journal::FileId;
use crate::system::Fingerprint;
use crate::system::content::is_placeholder_name;

/// An empty path that the gate has let a session fill.
#[derive(Clone, Copy, PartialEq)]
pub enum Vacancy {
    /// The session has just deleted this file, or moved it to a backup, so it is saving it.
    MidSave(FileId),
    Free,
}

/// Returns a writer if the new file is tracked.
pub fn create(
    call: Call,
    path: &RepoPath,
    flags: i32,
    act: impl FnOnce() -> Result<Arc<std::fs::File>>,
) -> Result<Option<Arc<Writer>>> {
    let Call { writes, tid, .. } = call;
    ledger::check_backup(&writes.ledger, &writes.callers, tid, path);
    writes.keeper.before_create(&|| writes.callers.writer(tid, &[path]), path)?;
    writes.ledger.outputs.forget(path);
    if !writes.ledger.is_tracked(path) {
        writes.guard.check_create(tid, path)?;
        let file = call.untracked(path, act)?;
        untracked::note_made(call, path, || Ok(file.metadata()?.ino()));
        return Ok(None);
    }
    writes.sources.ignored_reads.note_write(&writes.callers, tid, || Some(path.clone()));
    if flags & libc::O_EXCL != 0 && writes.refusals.may_bar() {
        admit_for_replaced_file(call, path)?;
    }
    let created = call.tracked(slice::from_ref(path), |operation| {
        let Some(operation) = operation else {
            act()?;
            return Ok(None);
        };
        let (id, file) = fill(operation, path, act)?;
        Ok(Some(add_writer(operation, &[id], &file, Access::of(flags), Event::Create)?))
    });
    created.inspect_err(|error| after_failure(call, error))
}

/// A refusal of a temporary file is made about the file that its program means to replace, whose landing will settle it.
fn admit_for_replaced_file(call: Call, temporary: &RepoPath) -> Result<()> {
    let callers = &call.writes.callers;
    let Some(meant) = callers.is_replacing(&callers.identify(call.tid), temporary) else { return Ok(()) };
    if !call.writes.ledger.is_tracked(&meant) {
        return Ok(());
    }
    call.tracked(slice::from_ref(&meant), |operation| match operation {
        Some(operation) => operation.admit(&meant),
        None => Ok(()),
    })
}

pub fn symlink(call: Call, path: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
    if !call.writes.ledger.is_tracked(path) {
        call.untracked(path, act)?;
        untracked::note_made(call, path, || Ok(call.writes.sources.disk.fingerprint(path)?.ino));
        return Ok(());
    }
    let made = call.tracked(slice::from_ref(path), |operation| match operation {
        Some(operation) => fill_and_land(operation, path, act),
        None => act(),
    });
    made.inspect_err(|error| after_failure(call, error))
}

pub fn link(call: Call, from: &RepoPath, to: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
    entering::before_naming(call, from, to)?;
    let act = || {
        act()?;
        call.writes.ledger.outputs.note_link(from, to);
        Ok(())
    };
    let tracks_from = call.writes.ledger.is_tracked(from);
    let tracks_to = call.writes.ledger.is_tracked(to);
    if !tracks_from && !tracks_to {
        return call.untracked(to, act);
    }
    call.tracked(&[to.clone(), from.clone()], |operation| {
        let Some(operation) = operation else { return act() };
        // With a history, the file is found by its inode when it is opened under the new name.
        if tracks_from {
            ledger::prepare(&mut operation.locked, from)?;
        }
        if tracks_to { fill_and_land(operation, to, act) } else { act() }
    })
}

pub fn chmod(call: Call, path: &RepoPath, mode: u32, act: impl FnOnce() -> Result<()>) -> Result<()> {
    let writes = call.writes;
    let mode = Mode::from_bits(mode & !libc::S_IFMT);
    if !writes.ledger.is_tracked(path) {
        return act();
    }
    // The history knows no more of a mode than git does.
    let Some(found) = writes.sources.disk.stat(path)?.filter(|found| Mode::from_bits(found.st_mode) != mode) else {
        return act();
    };
    // Its tracked hard links change with it.
    let mut paths = vec![path.clone()];
    if found.st_nlink > 1 {
        paths.extend(writes.hard_links.others(&writes.ledger, &writes.sources, path, found.st_ino));
    }
    call.tracked(&paths, |operation| match operation {
        Some(operation) => change_mode(operation, path, &paths[1..], mode, act),
        None => act(),
    })
}

fn change_mode(
    operation: &mut Operation,
    path: &RepoPath,
    hard_links: &[RepoPath],
    mode: Mode,
    act: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if let Some(id) = operation.ledger.file_at(path)
        && let Some(file) = operation.locked.if_in_memory(id)
        && let Some(unlanded) = &file.activity.unlanded
        && unlanded.actor.session == operation.actor.session
        && unlanded.way != Way::Update
    {
        // The mode will land with the bytes that the session is writing.
        return act();
    }
    let mut linked = Vec::new();
    for name in hard_links {
        linked.push((ledger::prepare(&mut operation.locked, name)?, name));
    }
    let id = operation.secure(path)?;
    let file = operation.locked.file(id)?;
    // A program such as `install` sets the mode as the last step of its save.
    let save = match &file.last {
        Some(last) if last.process == operation.actor.process() && last.landing.time.age() < LIMITS.next_step => {
            last.save
        }
        _ => None,
    };
    let snapshot = Snapshot { mode: Some(mode), ..file.weave.current() };
    let proposal = operation.pass(id, path, snapshot.into())?;
    act()?;
    for (other, name) in linked {
        operation.absorb(other, name)?;
    }
    if save.is_some() {
        ledger::absorb(&mut operation.locked, id, path, &operation.actor, save)
    } else {
        operation.land(proposal)
    }
}

/// Lets `act` put a file at an empty path, and says which file that is. It hasn't landed yet.
fn fill<T>(operation: &mut Operation, path: &RepoPath, act: impl FnOnce() -> Result<T>) -> Result<(FileId, T)> {
    let vacancy = vacancy(operation, path)?;
    let id = match vacancy {
        Vacancy::MidSave(id) => id,
        Vacancy::Free => {
            // A sandbox's placeholder is no work, so such a file is admitted only with its first byte.
            if !is_placeholder_name(path) {
                operation.admit(path)?;
            }
            ledger::prepare(&mut operation.locked, path)?
        }
    };
    let made = act()?;
    operation.sources.tracked.changed_by_name(path);
    resume_save(operation, vacancy)?;
    Ok((id, made))
}

fn fill_and_land(operation: &mut Operation, path: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
    if is_placeholder_name(path) {
        operation.admit(path)?;
    }
    let (id, ()) = fill(operation, path, act)?;
    if let Err(error) = operation.absorb(id, path) {
        return ledger::land_later(&mut operation.locked, id, &operation.actor, &error);
    }
    backups::settle(operation, id);
    Ok(())
}

/// Asks whether the session may put a file at an empty path.
pub fn vacancy(operation: &mut Operation, path: &RepoPath) -> Result<Vacancy> {
    operation.ledger.room.check(0)?;
    ledger::look_at(&mut operation.locked, path)?;
    let Some(id) = operation.ledger.find(path)? else { return Ok(Vacancy::Free) };
    if arrival(operation, id, path)?.is_some() {
        // What a handle has written to the moved file must not pass for part of a backup, and go with it.
        ledger::land_unlanded(&mut operation.locked, id)?;
    }
    let arrival = arrival(operation, id, path)?;
    if arrival == Some(Arrival::Resumes) {
        return Ok(Vacancy::MidSave(id));
    }
    if operation.locked.file(id)?.is_free_to_make() {
        return Ok(Vacancy::Free);
    }
    warn_of_deletion(operation, id, path)?;
    if let Some(Arrival::Interrupts(saver)) = arrival
        && !operation.actor.is(|caller| caller.forced)
    {
        return Err(operation.refuse(id, path, &Reason::Busy(saver)));
    }
    Ok(Vacancy::Free)
}

/// Says what it would mean to fill the path, if that file has just left it.
pub fn arrival(operation: &mut Operation, id: FileId, path: &RepoPath) -> Result<Option<Arrival>> {
    let actor = &operation.actor;
    let file = operation.locked.file(id)?;
    let Some(departure) = file.departure_from(path) else { return Ok(None) };
    let mover = file.last.as_ref().and_then(|last| last.process).or(file.activity.changer);
    let is_mover = mover.is_some() && mover == actor.process();
    let after_pause = departure.across(operation.writes.pauses.lock().all());
    let departure = after_pause.unwrap_or(departure);
    // After a pause its landing may have become final, which forgets the process.
    Ok(Some(departure.meet(
        actor.session,
        is_mover,
        || mover.map_or(after_pause.is_some(), |it| it.exists()),
        Time::now(),
    )))
}

/// Refuses, once, to bring back a file that the session has read and another has deleted or moved.
fn warn_of_deletion(operation: &mut Operation, id: FileId, path: &RepoPath) -> Result<()> {
    let Operation { writes, sources, locked, actor, .. } = operation;
    let file = locked.file(id)?;
    let warned = file.bookmark(actor.session).warned;
    if !file.may_have_been_read(&writes.roster, actor.session) || sources.disk.fingerprint(path)?.is_file() {
        return Ok(());
    }
    let purpose = Purpose { takes_file: true, skips_regions: true, save: None };
    let missed = ledger::ask(locked, id, actor, purpose, |standing, weave| standing.missed_departure(weave, path))?;
    let Some(departure) = missed else { return Ok(()) };
    // The kernel repeats a refused call by itself, and that is no second try of the program's.
    if warned >= departure && !writes.refusals.is_repeat(actor, path, false) {
        return Ok(());
    }
    locked.file(id)?.note_warning(actor);
    locked.set_bookmark(id, actor.session, |bookmark| bookmark.warned = departure)?;
    Err(operation.refuse(id, path, &Reason::Gate(Objection::Stale(vec![departure]))))
}

/// Takes back the delete or the move that began a save, so that the save is one landing.
pub fn resume_save(operation: &mut Operation, vacancy: Vacancy) -> Result<()> {
    let Vacancy::MidSave(id) = vacancy else { return Ok(()) };
    let file = operation.locked.file(id)?;
    let backup_path = if file.exists() { Some(file.path().clone()) } else { None };
    operation.transact(|operation| {
        ledger::take_back(&mut operation.locked, id, &operation.actor)?;
        operation.locked.save_row(id, Fingerprint::UNREAD)?;
        if let Some(backup_path) = backup_path {
            let backup = add_backup(operation, id, &backup_path)?;
            operation.redirect(id, Some(backup))?;
        }
        Ok(())
    })
}
