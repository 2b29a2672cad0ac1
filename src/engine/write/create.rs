//! A path gets a file: by a create, a symlink or a hard link. Also a change of mode.

use std::os::unix::fs::MetadataExt;
use std::slice;
use std::sync::Arc;

use super::backups::{self, add_backup};
use super::change::{Call, Change};
use super::entering;
use super::handle::Writer;
use super::open::add_writer;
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
    /// The session has just deleted this file, or moved it to a backup: it is saving it.
    MidSave(FileId),
    Free,
}

pub fn create(
    call: Call,
    path: &RepoPath,
    flags: i32,
    act: impl FnOnce() -> Result<Arc<std::fs::File>>,
) -> Result<Option<Arc<Writer>>> {
    ledger::check_backup(&call.writes.ledger, &call.writes.callers, call.tid, path);
    call.writes.keeper.before_create(&|| call.writes.callers.writer(call.tid, &[path]), path)?;
    if !call.writes.ledger.is_tracked(path) {
        call.writes.guard.check_create(call.tid, path)?;
        let file = call.untracked(path, act)?;
        untracked::note_made(call, path, || Ok(file.metadata()?.ino()));
        return Ok(None);
    }
    if flags & libc::O_EXCL != 0 && call.writes.refusals.may_bar() {
        // A refusal is about the file that its program meant, whose landing will settle it.
        let callers = &call.writes.callers;
        let meant = callers.is_replacing(&callers.identify(call.tid), path);
        if let Some(meant) = meant.filter(|meant| call.writes.ledger.is_tracked(meant)) {
            call.change(slice::from_ref(&meant), |change| change.map_or(Ok(()), |change| change.admit(&meant)))?;
        }
    }
    call.change(slice::from_ref(path), |change| {
        let Some(change) = change else { return act().map(|_| None) };
        let (id, file) = fill(change, path, act)?;
        add_writer(change, &[id], &file, Access::of(flags), Event::Create).map(Some)
    })
    .inspect_err(|error| after_failure(call, error))
}

pub fn symlink(call: Call, path: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
    if !call.writes.ledger.is_tracked(path) {
        call.untracked(path, act)?;
        untracked::note_made(call, path, || Ok(call.writes.ledger.sources.disk.fingerprint(path)?.ino));
        return Ok(());
    }
    call.change(slice::from_ref(path), |change| match change {
        Some(change) => fill_and_land(change, path, act),
        None => act(),
    })
    .inspect_err(|error| after_failure(call, error))
}

pub fn link(call: Call, from: &RepoPath, to: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
    entering::before_naming(call, from, to)?;
    let [tracks_from, tracks_to] = [from, to].map(|path| call.writes.ledger.is_tracked(path));
    if !tracks_from && !tracks_to {
        return call.untracked(to, act);
    }
    call.change(&[to.clone(), from.clone()], |change| {
        let Some(change) = change else { return act() };
        // With a history, the file is found by its inode when it is opened under the new name.
        if tracks_from {
            ledger::prepare(&mut change.locked, from)?;
        }
        if tracks_to { fill_and_land(change, to, act) } else { act() }
    })
}

pub fn chmod(call: Call, path: &RepoPath, mode: u32, act: impl FnOnce() -> Result<()>) -> Result<()> {
    let (ledger, mode) = (&call.writes.ledger, Mode::from_bits(mode & !libc::S_IFMT));
    let found = if ledger.is_tracked(path) { ledger.sources.disk.stat(path)? } else { None };
    let Some(found) = found.filter(|found| Mode::from_bits(found.st_mode) != mode) else { return act() };
    // Its tracked hard links change with it.
    let twins = if found.st_nlink > 1 { call.writes.hard_links.others(ledger, path, found.st_ino) } else { Vec::new() };
    call.change(&[slice::from_ref(path), &twins].concat(), |change| {
        let Some(change) = change else { return act() };
        let actor = change.actor.clone();
        let unlanded = ledger.file_at(path).and_then(|id| change.locked.if_in_memory(id)?.activity.unlanded.as_ref());
        if unlanded.is_some_and(|unlanded| unlanded.actor.session == actor.session && unlanded.way != Way::Update) {
            return act();
        }
        let others = twins.iter().map(|name| ledger::prepare(&mut change.locked, name)).collect::<Result<Vec<_>>>()?;
        let id = change.secure(path)?;
        let file = change.locked.file(id)?;
        // A program such as `install` sets the mode as the last step of its save.
        let last = file.last.as_ref().filter(|last| last.process == actor.process());
        let save = last.filter(|last| last.landing.time.age() < LIMITS.next_step).and_then(|last| last.save);
        let snapshot = Snapshot { mode: Some(mode), ..file.weave.current() };
        let (proposal, locked) = (change.pass(id, path, snapshot.into())?, &mut change.locked);
        act()?;
        others.into_iter().zip(&twins).try_for_each(|(twin, name)| ledger::absorb(locked, twin, name, &actor, None))?;
        if save.is_some() {
            ledger::absorb(locked, id, path, &actor, save)
        } else {
            ledger::land(locked, &actor, proposal)
        }
    })
}

/// Lets `act` put a file at an empty path, and says which file that is. It hasn't landed yet.
fn fill<T>(change: &mut Change, path: &RepoPath, act: impl FnOnce() -> Result<T>) -> Result<(FileId, T)> {
    let vacancy = vacancy(change, path)?;
    let id = match vacancy {
        Vacancy::MidSave(id) => id,
        // Its first byte is asked instead.
        Vacancy::Free if is_placeholder_name(path) => ledger::prepare(&mut change.locked, path)?,
        Vacancy::Free => change.admit(path).and_then(|()| ledger::prepare(&mut change.locked, path))?,
    };
    let made = act()?;
    change.ledger.sources.tracked.changed_by_name(path);
    resume_save(change, vacancy).map(|()| (id, made))
}

fn fill_and_land(change: &mut Change, path: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
    if is_placeholder_name(path) {
        change.admit(path)?;
    }
    let ((id, ()), locked, actor) = (fill(change, path, act)?, &mut change.locked, &change.actor);
    if let Err(error) = ledger::absorb(locked, id, path, actor, None) {
        return ledger::land_later(locked, id, actor, &error);
    }
    backups::settle(change, id);
    Ok(())
}

/// Asks whether the session may put a file at an empty path.
pub fn vacancy(change: &mut Change, path: &RepoPath) -> Result<Vacancy> {
    change.ledger.check_room(0)?;
    ledger::look_at(&mut change.locked, path)?;
    let Some(id) = change.ledger.find(path)? else { return Ok(Vacancy::Free) };
    if arrival(change, id, path)?.is_some() {
        // What a handle has written to the moved file must not pass for part of a backup, and go with it.
        ledger::land_unlanded(&mut change.locked, id)?;
    }
    let arrival = arrival(change, id, path)?;
    if arrival == Some(Arrival::Resumes) {
        return Ok(Vacancy::MidSave(id));
    }
    if change.locked.file(id)?.is_free_to_make() {
        return Ok(Vacancy::Free);
    }
    warn_of_deletion(change, id, path)?;
    match arrival.filter(|_| !change.actor.is(|caller| caller.forced)) {
        Some(Arrival::Interrupts(saver)) => Err(change.refuse(id, path, &Reason::Busy(saver))),
        _ => Ok(Vacancy::Free),
    }
}

/// What filling the path would come to, if that file has left it.
pub fn arrival(change: &mut Change, id: FileId, path: &RepoPath) -> Result<Option<Arrival>> {
    let (actor, file) = (&change.actor, change.locked.file(id)?);
    let Some(departure) = file.departure_from(path) else { return Ok(None) };
    let mover = file.last.as_ref().and_then(|last| last.process).or(file.activity.changer);
    let resumed = departure.across(&change.writes.pauses.lock().0);
    // After a pause its landing may have become final, which forgets the process.
    let mover_runs = || mover.map_or(resumed.is_some(), |it| it.exists());
    let is_mover = mover.is_some() && mover == actor.process();
    Ok(Some(resumed.unwrap_or(departure).meet(actor.session, is_mover, mover_runs, Time::now())))
}

/// Refuses, once, to bring back a file that the session has read and another has deleted or moved.
fn warn_of_deletion(change: &mut Change, id: FileId, path: &RepoPath) -> Result<()> {
    let (locked, actor) = (&mut change.locked, &change.actor);
    let file = locked.file(id)?;
    let bookmark = file.bookmark(actor.session);
    if !file.may_have_been_read(&change.ledger.roster, actor.session)
        || change.ledger.sources.disk.fingerprint(path)?.is_file()
    {
        return Ok(());
    }
    let purpose = Purpose { takes_file: true, skips_regions: true, save: None };
    let missed = ledger::ask(locked, id, actor, purpose, |standing, weave| standing.missed_departure(weave, path))?.0;
    let Some(left) =
        missed.filter(|&left| bookmark.warned < left || change.writes.refusals.is_repeat(actor, path, false))
    else {
        return Ok(());
    };
    locked.file(id)?.note_warning(actor);
    locked.set_bookmark(id, actor.session, |bookmark| bookmark.warned = left)?;
    Err(change.refuse(id, path, &Reason::Gate(Objection::Stale(vec![left]))))
}

/// Takes back the delete or the move that began a save, so that the save is one landing.
pub fn resume_save(change: &mut Change, vacancy: Vacancy) -> Result<()> {
    let Vacancy::MidSave(id) = vacancy else { return Ok(()) };
    let backup = Some(change.locked.file(id)?).filter(|file| file.exists()).map(|file| file.path().clone());
    change.transact(|change| {
        ledger::take_back(&mut change.locked, id, &change.actor)?;
        change.locked.save_row(id, Fingerprint::UNREAD)?;
        let Some(backup) = backup else { return Ok(()) };
        let copy = add_backup(change, id, &backup)?;
        change.redirect(id, Some(copy))
    })
}
