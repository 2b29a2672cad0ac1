//! Opening a file for writing: finding its tracked names, waiting for its turn, and making the writer.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use nix::errno::Errno;
use parking_lot::Mutex;

use super::handle::{Writer, manner};
use super::inodes::Inode;
use super::noting::note_open;
use super::operation::{Call, Operation};
use super::target::{Acting, redirect, step};
use super::untracked;
use super::writes::Writes;
use crate::engine::ledger::{self, Purpose};
use crate::engine::refusal::Listener;
use crate::rules::gate::Standing;
use crate::rules::save::{Access, Edit, EditCall, Event, HandleId, Source};
use crate::rules::{LIMITS, RepoPath, Result, SessionId};
use crate::store::journal::FileId;
use crate::store::kept::Harm;
use crate::system::caller::Caller;
use crate::system::clock;

pub enum Opened {
    Untracked,
    /// Another session is rewriting the file.
    Busy,
    Writer {
        writer: Arc<Writer>,
        /// The handle can read, and its writes may be refused.
        is_contested: bool,
    },
}

/// The tracked paths of an open file. The one that it was opened by comes first.
pub fn names(writes: &Writes, path: &RepoPath, file: &std::fs::File) -> Result<Vec<RepoPath>> {
    let found = file.metadata()?;
    let mut names = Vec::new();
    if !found.is_file() {
        return Ok(names);
    }
    if writes.ledger.is_tracked(path) {
        names.push(path.clone());
    }
    if found.nlink() > 1 && !writes.ledger.is_closed() {
        names.extend(writes.hard_links.others(&writes.ledger, &writes.sources, path, found.ino()));
    }
    Ok(names)
}

/// With `wait`, it waits for its turn instead of answering [`Opened::Busy`].
pub fn open(call: Call, path: &RepoPath, file: &Arc<std::fs::File>, flags: i32, wait: bool) -> Result<Opened> {
    let Call { writes, tid, .. } = call;
    ledger::check_backup(&writes.ledger, &writes.callers, tid, path);
    let access = Access::of(flags);
    let names = names(writes, path, file)?;
    if access.reads
        && let Some(unnoted) = note_open(writes, tid, path)
    {
        unnoted.note(writes, false);
    }
    if names.is_empty() {
        writes.guard.check_log(tid, path)?;
        return Ok(Opened::Untracked);
    }
    writes.sources.ignored_reads.note_write(&writes.callers, tid, || Some(path.clone()));
    let caller = writes.callers.writer(tid, &[path]);
    let opened = match lock_in_turn(call, &caller, &names, wait) {
        Ok(Some(mut operation)) => open_now(&mut operation, path, &names, file, access),
        Ok(None) => Ok(Opened::Busy),
        Err(error) => Err(error),
    };
    match opened {
        Err(_) if writes.ledger.is_closed() => Ok(Opened::Untracked),
        Err(error) => Err(writes.refusals.explain(&caller, path, error)),
        Ok(opened) => {
            // A write through a mapping is refused with no program waiting to be told.
            if let Opened::Writer { writer, is_contested: true } = &opened {
                *writer.late_listener.lock() = Some(writes.refusals.letters.listener_for_later(&caller));
            }
            Ok(opened)
        }
    }
}

/// Locks the names once no other session has the turn, or the wait for that is over. Without `wait` it returns `None`
/// instead of waiting.
fn lock_in_turn<'a>(
    call: Call<'a>,
    caller: &Arc<Caller>,
    names: &[RepoPath],
    wait: bool,
) -> Result<Option<Operation<'a>>> {
    let writes = call.writes;
    let actor = call.actor(caller)?;
    let deadline = clock::now() + LIMITS.turn_wait;
    loop {
        let is_overdue = wait && !writes.wait_while(deadline, || is_taken(writes, names, actor.session));
        let operation = call.lock(actor.clone(), names)?;
        if is_overdue || !is_taken(writes, names, actor.session) {
            return Ok(Some(operation));
        }
        if !wait {
            return Ok(None);
        }
    }
}

fn is_taken(writes: &Writes, names: &[RepoPath], session: SessionId) -> bool {
    let mut inodes = names.iter().filter_map(|name| writes.inode_at(name));
    inodes.any(|inode| inode.state.lock().saves.is_taken(session))
}

fn open_now(
    operation: &mut Operation,
    path: &RepoPath,
    names: &[RepoPath],
    file: &Arc<std::fs::File>,
    access: Access,
) -> Result<Opened> {
    let files = touch_names(operation, path, names, file)?;
    let mut is_contested = false;
    // Only a handle that can also read is opened differently when it is contested.
    if access.reads {
        let Operation { ledger, locked, actor, .. } = operation;
        // Where nothing could refuse a formatter, its reads may never reach the daemon.
        if let Some(caller) = &actor.caller
            && caller.formatter.is_some()
        {
            ledger.note_scan(path, file.metadata()?.ino(), caller);
        }
        for &id in &files {
            if !locked.file(id)?.is_one_line() {
                is_contested |= ledger::ask(locked, id, actor, Purpose::default(), Standing::is_contested)?;
            }
        }
    }
    let writer = add_writer(operation, &files, file, access, Event::Open)?;
    Ok(Opened::Writer { writer, is_contested })
}

/// Gives each name a history. An `ESTALE` from here is no refusal: it has the kernel look the path up again.
fn touch_names(
    operation: &mut Operation,
    path: &RepoPath,
    names: &[RepoPath],
    file: &std::fs::File,
) -> Result<Vec<FileId>> {
    let found = file.metadata()?;
    let is_replaced = operation.sources.disk.fingerprint(path)?.ino != found.ino();
    if is_replaced {
        return Err(Errno::ESTALE.into());
    }
    operation.ledger.room.check(found.size())?;
    let mut files = Vec::new();
    for name in names {
        files.push(ledger::touch(&mut operation.locked, name)?);
    }
    // The kernel doesn't say by which name the open came, and a save may have moved the file aside since the lookup.
    // A thread that comes back after a fresh lookup means the backup.
    let tid = operation.actor.tid;
    let first = operation.locked.file(files[0])?;
    if first.is_backup() && !first.activity.turned_back.remove(&tid) {
        first.activity.turned_back.insert(tid);
        return Err(Errno::ESTALE.into());
    }
    Ok(files)
}

/// Finds or adds the inode that these files are the names of.
fn inode_for(operation: &mut Operation, files: &[FileId], file: &Arc<std::fs::File>) -> Result<Arc<Inode>> {
    let writes = operation.writes;
    let ino = file.metadata()?.ino();
    let known = files.iter().filter_map(|&id| writes.inode_of(id)).find(|inode| inode.ino == ino);
    let inode = known.unwrap_or_else(|| writes.inodes.lock().add(ino, Arc::clone(file)));
    for &id in files {
        // Another inode that is open under this name has been replaced beneath the mount.
        if writes.inode_of(id).is_some_and(|other| !Arc::ptr_eq(&other, &inode)) {
            redirect(writes, &mut operation.locked, id, None, SessionId::UNKNOWN)?;
        }
        writes.inodes.lock().name(&inode, id);
        operation.locked.note_writer(id)?;
    }
    Ok(inode)
}

/// `event` is [`Event::Open`] or [`Event::Create`].
pub fn add_writer(
    operation: &mut Operation,
    files: &[FileId],
    file: &Arc<std::fs::File>,
    access: Access,
    event: fn(HandleId, SessionId, Access) -> Event<'static>,
) -> Result<Arc<Writer>> {
    let id = operation.writes.next_handle();
    let inode = inode_for(operation, files, file)?;
    let actor = operation.actor.clone();
    let acting = Acting { actor: &actor, file, listener: Listener::Nobody, is_repeated: false };
    step(operation.writes, &mut operation.locked, &inode, &acting, event(id, actor.session, access))?;
    let follows_backup = operation.locked.file(files[0])?.activity.backup.is_some();
    let file = Arc::clone(file);
    Ok(Arc::new(Writer { id, actor, access, file, inode, follows_backup, late_listener: Mutex::default() }))
}

/// Carries out `truncate(2)`, as a save through a handle of its own.
pub fn truncate(call: Call, path: &RepoPath, file: &Arc<std::fs::File>, size: u64) -> Result<()> {
    let edit = Edit::Truncate(size);
    let names = names(call.writes, path, file)?;
    if names.is_empty() {
        untracked::before_write(call.writes, call.tid, path, Harm::of(edit, file.metadata()?.size()))?;
        return Ok(file.set_len(size)?);
    }
    call.tracked(&names, |operation| {
        let Some(operation) = operation else { return Ok(file.set_len(size)?) };
        for name in &names {
            operation.take_turn(name)?;
        }
        let files = touch_names(operation, path, &names, file)?;
        // An appending handle takes no turn, and this one is gone before the paths are free.
        let writer = add_writer(operation, &files, file, Access { appends: true, reads: false }, Event::Open)?;
        let manner = writer.actor.caller.as_deref().map(manner).unwrap_or_default();
        let acting = Acting { actor: &writer.actor, file, listener: Listener::of(&writer.actor), is_repeated: true };
        let Operation { writes, locked, .. } = operation;
        let event = Event::Edit(writer.id, EditCall { edit, source: Source::Path, manner });
        let truncated = step(writes, locked, &writer.inode, &acting, event);
        if let Err(error) = step(writes, locked, &writer.inode, &acting, Event::Release(writer.id)) {
            tracing::warn!("after a truncation: {error}");
        }
        truncated?;
        Ok(())
    })
}
