//! Takes up the handles and the calls that the last daemon of this mount left, before any request is served.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;

use super::create::{Vacancy, arrival, resume_save};
use super::handle::{Writer, WriterId};
use super::memory::{self, SavesMemo};
use super::open::names;
use super::operation::{Operation, by_name};
use super::rename::{absorb_from, is_folder};
use super::target::notify;
use super::writes::Writes;
use crate::engine::ledger::{self, Locked};
use crate::engine::roster::Actor;
use crate::rules::save::{Access, Arrival, Event, Saves};
use crate::rules::{RepoPath, Result, SessionId, Time};
use crate::store::journal::FileId;
use crate::system::caller::ProcessId;
use crate::system::clock;
use crate::system::memo::Inherited;

/// The saves that the last daemon had under way.
pub struct Left {
    inodes: Vec<SavesMemo>,
}

/// A handle of the last daemon's, with its file open again.
pub struct Reopened {
    pub identity: WriterId,
    pub access: Access,
    pub file: Arc<File>,
    /// The daemon died in an edit through it.
    pub was_editing: bool,
}

impl Left {
    /// `ended` is when that daemon did.
    pub fn recall(writes: &Writes, left: &Inherited, ended: Time) -> Result<Self> {
        // A handle's id is part of its saves', and none of the last daemon's may come again.
        writes.next_handle.store(Time::now().0.unsigned_abs() << 20, Ordering::Relaxed);
        writes.pauses.lock().recall(left, ended)?;
        Ok(Self { inodes: memory::recall(left)? })
    }

    /// Takes the latest memo of the inode that these handles are open on.
    fn take(&mut self, handles: &[Reopened]) -> Option<SavesMemo> {
        let mut memos = self.inodes.iter();
        let position = memos.rposition(|memo| handles.iter().any(|it| memo.saves.has_handle(it.identity.handle)))?;
        Some(self.inodes.remove(position))
    }
}

/// Call this when the daemon begins to serve, which ends the pause in which the mount had none.
pub fn pause_until_now(writes: &Writes) {
    writes.pauses.lock().extend_until_now();
}

/// Lands what that thread's call has done to these names. With two, a file went from the second to the first.
pub fn claim_names(writes: &Writes, tid: u32, paths: &[RepoPath]) -> Result<()> {
    if !paths.iter().any(|path| writes.ledger.is_tracked(path))
        || paths.iter().any(|path| is_folder(&writes.sources, path))
        || paths.iter().any(ledger::staging::is_staged)
    {
        return Ok(());
    }
    by_name(writes, tid, |call| {
        let actor = call.actor(&writes.callers.writer(tid, &Vec::from_iter(paths)))?;
        let operation = &mut call.lock(actor, paths)?;
        claim_arrival(operation, &paths[0], paths.get(1))?;
        for path in paths {
            ledger::claim(&mut operation.locked, path, &operation.actor)?;
        }
        Ok(())
    })
}

/// Gives a file that has arrived at `to` the history that it would have had if the daemon had lived.
fn claim_arrival(operation: &mut Operation, to: &RepoPath, from: Option<&RepoPath>) -> Result<()> {
    let ledger = operation.ledger;
    let found = operation.sources.disk.fingerprint(to)?;
    if !found.is_file() || !ledger.is_tracked(to) {
        return Ok(());
    }
    let earlier = ledger.find(to)?;
    if existing_file(operation, Some(to))?.is_none() {
        if let Some(id) = earlier
            && Some(id) != from.and_then(|from| ledger.file_at(from))
            && arrival(operation, id, to)? == Some(Arrival::Resumes)
        {
            resume_save(operation, Vacancy::MidSave(id))?;
        } else if let Some(source) = existing_file(operation, from)? {
            ledger::land_move(&mut operation.locked, source, to, &operation.actor)?;
        }
    }
    if let Some(target) = ledger.file_at(to)
        && let Some(source) = existing_file(operation, from)?
        && operation.locked.file(target)?.row.fingerprint != found
    {
        absorb_from(operation, Some(source), target, to)?;
    }
    Ok(())
}

/// The file that the journal has at this path, unless that is a deleted one.
fn existing_file(operation: &mut Operation, path: Option<&RepoPath>) -> Result<Option<FileId>> {
    match path.and_then(|path| operation.ledger.file_at(path)) {
        Some(id) if operation.locked.file(id)?.exists() => Ok(Some(id)),
        _ => Ok(None),
    }
}

/// Makes a writer of each handle that is open on one inode, whose name is `path` unless it has lost that. A handle
/// whose release had been carried out gets none.
pub fn resume(
    writes: &Writes,
    left: &mut Left,
    path: Option<&RepoPath>,
    mut handles: Vec<Reopened>,
) -> Result<Vec<Arc<Writer>>> {
    let ledger = &writes.ledger;
    let Some(SavesMemo { mut saves, file: former, rewrites, .. }) = left.take(&handles) else { return Ok(Vec::new()) };
    handles.retain(|handle| saves.has_handle(handle.identity.handle));
    let Some(first) = handles.first() else { return Ok(Vec::new()) };
    saves.keep_handles(|id| handles.iter().any(|handle| handle.identity.handle == id));
    let actors: Vec<_> = handles.iter().map(|handle| opener(writes, handle.identity)).collect();

    let found = first.file.metadata()?;
    let paths = match path {
        Some(path) => names(writes, path, &first.file)?,
        None => Vec::new(),
    };
    let locked = &mut ledger.lock(&[&paths[..], &ledger.homes(former.as_slice())?].concat())?;
    let inode = writes.inodes.lock().add(found.ino(), Arc::clone(&first.file));
    for path in &paths {
        let id = match ledger.file_at(path) {
            Some(id) => id,
            None => ledger::touch(locked, path)?,
        };
        writes.inodes.lock().name(&inode, id);
        ledger::resume_rewrites(locked, id, &rewrites, |session| actor_of(&actors, session))?;
        resume_last_edit(locked, id, &mut saves, &handles, &actors, found.size())?;
        locked.note_writer(id)?;
    }

    let had_name = saves.lost_to().is_none();
    inode.state.lock().saves = saves;
    let mut event = Event::Resume;
    if paths.is_empty() {
        inode.names.lock().former = former;
        if had_name && let Some(former) = former {
            // It lost its name in the call that the daemon died in, which has landed since.
            let taker = locked.try_file(former)?.and_then(|file| Some(file.weave.step(file.weave.rev())?.actor));
            event = Event::Lose(taker.unwrap_or(SessionId::UNKNOWN));
        }
    }
    notify(writes, locked, &inode, event)?;

    let mut writers = Vec::new();
    for (handle, actor) in handles.into_iter().zip(actors) {
        writers.push(Arc::new(Writer {
            id: handle.identity.handle,
            actor,
            access: handle.access,
            file: handle.file,
            inode: Arc::clone(&inode),
            follows_backup: false,
            late_listener: Mutex::default(),
        }));
    }
    Ok(writers)
}

/// Gives what is in the file and not on record to the save that wrote it. `size` is the file's.
fn resume_last_edit(
    locked: &mut Locked,
    id: FileId,
    saves: &mut Saves,
    handles: &[Reopened],
    actors: &[Actor],
    size: u64,
) -> Result<()> {
    let is_text = !locked.file(id)?.is_one_line();
    if let Some(session) = ledger::unlanded_writer(locked, id, handles.iter().any(|handle| handle.was_editing))? {
        let actor = actor_of(actors, session);
        if let Some(save) = saves.owner_of_unlanded(session, size, is_text, clock::now()) {
            return ledger::resume_unlanded(locked, id, &actor, save);
        }
        let path = locked.file(id)?.path().clone();
        return ledger::claim(locked, &path, &actor);
    }
    let rewriting = handles.iter().filter(|handle| handle.was_editing && !handle.access.appends);
    let editors: Vec<_> = rewriting.map(|handle| (handle.identity.handle, handle.identity.session)).collect();
    if let Some(session) = ledger::unrecorded_saver(locked, id, &editors)?
        && let Some(save) = saves.owner_of_unlanded(session, size, is_text, clock::now())
    {
        ledger::adopt_last_landing(locked, id, &actor_of(actors, session), save)?;
    }
    Ok(())
}

fn opener(writes: &Writes, writer: WriterId) -> Actor {
    Actor {
        tid: writer.process.map_or(0, |process| process.pid),
        caller: writer.process.filter(ProcessId::is_alive).map(|process| writes.callers.identify(process.pid)),
        ..Actor::found(writer.session)
    }
}

fn actor_of(actors: &[Actor], session: SessionId) -> Actor {
    actors.iter().find(|actor| actor.session == session).cloned().unwrap_or_else(|| Actor::found(session))
}
