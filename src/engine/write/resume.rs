//! Takes up the handles and the calls that the last daemon of this mount left, before any request is served.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::change::{Call, Change, by_name};
use super::create::{Vacancy, arrival, resume_save};
use super::desk::Writes;
use super::handle::Writer;
use super::memory::{self, Remembered};
use super::open::names;
use super::rename::absorb_from;
use super::target::notify;
use crate::engine::ledger;
use crate::engine::roster::Actor;
use crate::rules::save::{Access, Arrival, Event, HandleId};
use crate::rules::{RepoPath, Result, SessionId, Time};
use crate::store::journal::FileId;
use crate::system::caller::ProcessId;
use crate::system::clock;
use crate::system::memo::{Inherited, Topic};

const MAX_PAUSES: usize = 16;

/// The saves that the last daemon had under way.
pub struct Left(Vec<Remembered>);

/// A handle of the last daemon's, with its file open again.
pub struct Reopened {
    pub identity: (HandleId, SessionId, Option<ProcessId>),
    pub access: Access,
    pub file: Arc<File>,
    /// The daemon died in an edit through it.
    pub was_editing: bool,
}

impl Left {
    /// `ended` is when that daemon did.
    pub fn recall(writes: &Writes, left: &Inherited, ended: Time) -> Result<Self> {
        // A handle's id is part of its saves', and none of the last daemon's may come again.
        writes.handles.store(Time::now().0.unsigned_abs() << 20, Ordering::Relaxed);
        let mut pauses = left.all::<Vec<(i64, i64)>>(Topic::Pauses)?.pop().unwrap_or_default();
        pauses.drain(..pauses.len().saturating_sub(MAX_PAUSES));
        writes.pauses.lock().0 = pauses.iter().map(|it| Time(it.0)..Time(it.1)).chain([ended..ended]).collect();
        pause_until_now(writes);
        memory::recall(left).map(Self)
    }
}

pub fn pause_until_now(writes: &Writes) {
    let (pauses, memo) = &mut *writes.pauses.lock();
    pauses.last_mut().into_iter().for_each(|pause| pause.end = Time::now());
    memo.set(Topic::Pauses, &Vec::from_iter(pauses.iter().map(|pause| (pause.start.0, pause.end.0))));
}

/// Lands what that thread's call has done to these names. With two, a file went from the second to the first.
pub fn claim_names(writes: &Writes, tid: u32, paths: &[RepoPath]) -> Result<()> {
    let (ledger, disk) = (&writes.ledger, &writes.ledger.sources.disk);
    let is_folder = |path| disk.fingerprint(path).is_ok_and(|found| found.is_folder());
    if !paths.iter().any(|path| ledger.is_tracked(path))
        || paths.iter().any(is_folder)
        || paths.iter().any(ledger::staging::is_staged)
    {
        return Ok(());
    }
    let claim = |call: Call| {
        let change = &mut call.lock(call.actor(&writes.callers.writer(tid, &Vec::from_iter(paths)))?, paths)?;
        let (to, found) = (&paths[0], disk.fingerprint(&paths[0])?);
        let (earlier, source) = (ledger.find(to)?, paths.get(1).and_then(|from| ledger.file_at(from)));
        let is_vacant = found.is_file() && ledger.is_tracked(to) && !exists(change, ledger.file_at(to))?;
        if let Some(id) = earlier.filter(|&id| is_vacant && Some(id) != source)
            && arrival(change, id, to)? == Some(Arrival::Resumes)
        {
            resume_save(change, Vacancy::MidSave(id))?;
        } else if let Some(id) = source.filter(|_| is_vacant)
            && exists(change, source)?
        {
            ledger::land_move(&mut change.locked, id, to, &change.actor)?;
        }
        if let Some(from) = paths.get(1).filter(|_| found.is_file() && ledger.is_tracked(to))
            && let (Some(source), Some(target)) = (ledger.file_at(from), ledger.file_at(to))
            && exists(change, Some(source))?
            && change.locked.file(target)?.row.fingerprint != found
        {
            absorb_from(change, Some(source), target, to)?;
        }
        paths.iter().try_for_each(|path| ledger::claim(&mut change.locked, path, &change.actor))
    };
    by_name(writes, tid, claim)
}

fn exists(change: &mut Change, id: Option<FileId>) -> Result<bool> {
    id.map_or(Ok(false), |id| Ok(change.locked.file(id)?.exists()))
}

/// Makes a writer of each handle that is open on one inode, whose name is `path` unless it has lost that. A handle
/// whose release had been carried out gets none.
pub fn resume(
    writes: &Writes,
    left: &mut Left,
    path: Option<&RepoPath>,
    mut handles: Vec<Reopened>,
) -> Result<Vec<Arc<Writer>>> {
    let is_its = |known: &Remembered| handles.iter().any(|handle| known.saves.has_handle(handle.identity.0));
    let Some(at) = left.0.iter().rposition(is_its) else { return Ok(Vec::new()) };
    let Remembered { mut saves, rewrites, former } = left.0.remove(at);
    handles.retain(|handle| saves.has_handle(handle.identity.0));
    let Some(first) = handles.first() else { return Ok(Vec::new()) };
    saves.keep_handles(|id| handles.iter().any(|handle| handle.identity.0 == id));
    let actors = Vec::from_iter(handles.iter().map(|handle| {
        let (_, session, process) = handle.identity;
        let caller = process.filter(ProcessId::is_alive).map(|process| writes.callers.identify(process.pid));
        Actor { tid: process.map_or(0, |process| process.pid), caller, ..Actor::found(session) }
    }));
    let actor = |session| actors.iter().find(|it| it.session == session).cloned().unwrap_or(Actor::found(session));

    let (ledger, found) = (&writes.ledger, first.file.metadata()?);
    let paths = path.map(|path| by_name(writes, 0, |call| names(call, path, &first.file))).transpose()?;
    let paths = paths.unwrap_or_default();
    let locked = &mut ledger.lock(&[&paths[..], &ledger.homes(&Vec::from_iter(former))?].concat())?;
    let inode = writes.inodes.lock().add(found.ino(), Arc::clone(&first.file));
    let editing = handles.iter().filter(|handle| handle.was_editing && !handle.access.appends);
    let editors = Vec::from_iter(editing.map(|handle| (handle.identity.0, handle.identity.1)));
    for path in &paths {
        let id = ledger.file_at(path).map_or_else(|| ledger::touch(locked, path), Ok)?;
        writes.inodes.lock().name(&inode, id);
        ledger::resume_rewrites(locked, id, &rewrites, actor)?;
        let is_text = !locked.file(id)?.is_one_line();
        if let Some(session) = ledger::unlanded_writer(locked, id, handles.iter().any(|it| it.was_editing))? {
            match saves.owner_of_unlanded(session, found.size(), is_text, clock::now()) {
                Some(save) => ledger::resume_unlanded(locked, id, &actor(session), save)?,
                None => ledger::claim(locked, path, &actor(session))?,
            }
        } else if let Some(session) = ledger::unrecorded_saver(locked, id, &editors)?
            && let Some(save) = saves.owner_of_unlanded(session, found.size(), is_text, clock::now())
        {
            ledger::adopt_last_landing(locked, id, &actor(session), save)?;
        }
        locked.stir(id)?;
    }
    let was_named = saves.lost_to().is_none();
    *inode.saves.lock() = saves;
    inode.names.lock().former = former.filter(|_| paths.is_empty());
    match former.filter(|_| paths.is_empty() && was_named) {
        // It lost its name in the call that the daemon died in, which has landed since.
        Some(former) => {
            let by = locked.try_file(former)?.and_then(|file| Some(file.weave.step(file.weave.rev())?.actor));
            let by = by.unwrap_or(SessionId::UNKNOWN);
            notify(writes, locked, &inode, Event::Lose(by))?;
        }
        None => notify(writes, locked, &inode, Event::Resume)?,
    }
    let writer = |(Reopened { identity, access, file, .. }, actor)| {
        let late_listener = Default::default();
        let inode = Arc::clone(&inode);
        Arc::new(Writer { id: identity.0, actor, access, file, inode, follows_backup: false, late_listener })
    };
    Ok(handles.into_iter().zip(actors).map(writer).collect())
}
