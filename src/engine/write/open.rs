//! Opening a file for writing: finding its tracked names, waiting for its turn, and making the writer.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use nix::errno::Errno;

use super::change::{Call, Change};
use super::entering;
use super::handle::{Writer, manner};
use super::inodes::Inode;
use super::target::{Acting, redirect, step};
use super::untracked;
use crate::engine::ledger::{self, Purpose};
use crate::engine::refusal::Listener;
use crate::rules::gate::Standing;
use crate::rules::save::{self, Access, Edit, Event, HandleId, Source};
use crate::rules::{LIMITS, RepoPath, Result, SessionId};
use crate::store::journal::FileId;
use crate::store::kept::Harm;
use crate::system::clock;

pub enum Opened {
    Untracked,
    /// Another session is rewriting the file.
    Busy,
    /// With whether it can read, and its writes may be refused.
    Writer(Arc<Writer>, bool),
}

/// The tracked paths of an open file, the one that it was opened by first.
pub fn names(call: Call, path: &RepoPath, file: &std::fs::File) -> Result<Vec<RepoPath>> {
    let (ledger, found) = (&call.writes.ledger, file.metadata()?);
    let mut names = Vec::from_iter((found.is_file() && ledger.is_tracked(path)).then(|| path.clone()));
    if found.is_file() && found.nlink() > 1 && !ledger.is_closed() {
        names.extend(call.writes.hard_links.others(ledger, path, found.ino()));
    }
    Ok(names)
}

/// With `wait`, it waits for its turn instead of answering [`Opened::Busy`].
pub fn open(call: Call, path: &RepoPath, file: &Arc<std::fs::File>, flags: i32, wait: bool) -> Result<Opened> {
    ledger::check_backup(&call.writes.ledger, &call.writes.callers, call.tid, path);
    let (writes, names) = (call.writes, names(call, path, file)?);
    if names.is_empty() {
        if Access::of(flags).reads {
            entering::note_open(writes, call.tid, path);
        }
        return writes.guard.check_log(call.tid, path).map(|()| Opened::Untracked);
    }
    let (caller, access) = (writes.callers.writer(call.tid, &[path]), Access::of(flags));
    let opened = call.actor(&caller).and_then(|actor| {
        let inodes = || names.iter().filter_map(|name| writes.inode_at(name));
        let is_taken = || inodes().any(|inode| inode.saves.lock().is_taken(actor.session));
        let deadline = clock::now() + LIMITS.turn_wait;
        loop {
            let is_overdue = wait && !writes.wait_while(is_taken, deadline);
            let mut change = call.lock(actor.clone(), &names)?;
            if is_overdue || !is_taken() {
                return open_now(&mut change, path, &names, file, access);
            } else if !wait {
                return Ok(Opened::Busy);
            }
        }
    });
    match opened {
        Err(_) if writes.ledger.is_closed() => Ok(Opened::Untracked),
        Err(error) => Err(writes.refusals.explain(&caller, path, error)),
        Ok(opened) => {
            // A write through a mapping is refused with no program waiting to be told.
            if let Opened::Writer(writer, true) = &opened {
                *writer.late_listener.lock() = Some(writes.refusals.letters.listener_for_later(&caller));
            }
            Ok(opened)
        }
    }
}

fn open_now(
    change: &mut Change,
    path: &RepoPath,
    names: &[RepoPath],
    file: &Arc<std::fs::File>,
    access: Access,
) -> Result<Opened> {
    let files = touch_names(change, path, names, file)?;
    let mut is_contested = false;
    // Where nothing could refuse it, its reads may never reach the daemon.
    if let Some(formatter) = change.actor.caller.as_ref().filter(|caller| access.reads && caller.formatter.is_some()) {
        change.ledger.note_scan(path, file.metadata()?.ino(), formatter);
    }
    // Only a handle that can also read is opened differently when it is contested.
    for &id in files.iter().filter(|_| access.reads) {
        let (locked, actor) = (&mut change.locked, &change.actor);
        is_contested |= !locked.file(id)?.is_one_line()
            && ledger::ask(locked, id, actor, Purpose::default(), Standing::is_contested)?.0;
    }
    Ok(Opened::Writer(add_writer(change, &files, file, access, Event::Open)?, is_contested))
}

fn touch_names(change: &mut Change, path: &RepoPath, names: &[RepoPath], file: &std::fs::File) -> Result<Vec<FileId>> {
    let found = file.metadata()?;
    if change.ledger.sources.disk.fingerprint(path)?.ino != found.ino() {
        // It was replaced since the lookup. The kernel looks it up again.
        return Err(Errno::ESTALE.into());
    }
    change.ledger.check_room(found.size())?;
    let files = names.iter().map(|name| ledger::touch(&mut change.locked, name)).collect::<Result<Vec<_>>>()?;
    // The kernel doesn't say by which name it came, and a save may have moved the file aside since the lookup.
    // Whoever comes back after a fresh one means the backup.
    let (file, tid) = (change.locked.file(files[0])?, change.actor.tid);
    if file.is_backup() && !file.activity.turned_back.remove(&tid) {
        file.activity.turned_back.insert(tid);
        return Err(Errno::ESTALE.into());
    }
    Ok(files)
}

/// The inode that these files are the names of.
fn inode_for(change: &mut Change, files: &[FileId], file: &Arc<std::fs::File>) -> Result<Arc<Inode>> {
    let (writes, ino) = (change.writes, file.metadata()?.ino());
    let known = files.iter().filter_map(|&id| writes.inode_of(id)).find(|inode| inode.ino == ino);
    let inode = known.unwrap_or_else(|| writes.inodes.lock().add(ino, Arc::clone(file)));
    for &id in files {
        if writes.inode_of(id).is_some_and(|other| !Arc::ptr_eq(&other, &inode)) {
            redirect(writes, &mut change.locked, id, None, SessionId::UNKNOWN)?;
        }
        writes.inodes.lock().name(&inode, id);
        change.locked.stir(id)?;
    }
    Ok(inode)
}

pub fn add_writer(
    change: &mut Change,
    files: &[FileId],
    file: &Arc<std::fs::File>,
    access: Access,
    event: fn(HandleId, SessionId, Access) -> Event<'static>,
) -> Result<Arc<Writer>> {
    let (id, inode, actor) = (change.writes.next_handle(), inode_for(change, files, file)?, change.actor.clone());
    let acting = Acting { actor: &actor, file, listener: Listener::Nobody, is_repeated: false };
    step(change.writes, &mut change.locked, &inode, &acting, event(id, actor.session, access))?;
    let follows_backup = change.locked.file(files[0])?.activity.backup.is_some();
    let file = Arc::clone(file);
    Ok(Arc::new(Writer { id, actor, access, file, inode, follows_backup, late_listener: Default::default() }))
}

/// `truncate(2)`, as a save through a handle of its own.
pub fn truncate(call: Call, path: &RepoPath, file: &Arc<std::fs::File>, size: u64) -> Result<()> {
    let names = names(call, path, file)?;
    if names.is_empty() {
        untracked::before_write(call.writes, call.tid, path, Harm::of(Edit::Truncate(size), file.metadata()?.size()))?;
        return Ok(file.set_len(size)?);
    }
    call.change(&names, |change| {
        let Some(change) = change else { return Ok(file.set_len(size)?) };
        names.iter().try_for_each(|name| change.take_turn(name))?;
        let files = touch_names(change, path, &names, file)?;
        let writer = add_writer(change, &files, file, Access { appends: true, reads: false }, Event::Open)?;
        let manner = writer.actor.caller.as_deref().map(manner).unwrap_or_default();
        let cut = Event::Edit(writer.id, save::Call { edit: Edit::Truncate(size), source: Source::Path, manner });
        let acting = Acting { actor: &writer.actor, file, listener: Listener::of(&writer.actor), is_repeated: true };
        let [cut, released] = [cut, Event::Release(writer.id)]
            .map(|event| step(change.writes, &mut change.locked, &writer.inode, &acting, event));
        released.inspect_err(|error| tracing::warn!("after a truncation: {error}")).ok();
        cut.map(drop)
    })
}
