//! Reading and writing open files. The write path does the writing for tracked handles.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use fuser::{ReplyData, ReplyEmpty, ReplyWrite};
use nix::errno::Errno;
use nix::fcntl::{self, FallocateFlags, OFlag};
use nix::sys::stat::FileStat;

use super::Fs;
use super::attr::NodeId;
use super::cache::StalePages;
use super::handles::{COMMIT_HOOK, GIT_SETTINGS, Handle, HandleId, VIEWER, is_reader};
use super::reach::open_in;
use super::receipt::{Append, Effect, Receipt, Receipted, digest};
use super::reply::{self, Reply};
use super::ruling::KernelLock;
use super::setattr::drop_privileges;
use crate::engine::ledger;
use crate::engine::refusal::patiently;
use crate::engine::standstill::Upcoming;
use crate::engine::write::{self, Writer};
use crate::rules::save::{Cache, Edit, Source};
use crate::rules::{Error, Result};
use crate::system::syscalls;

pub struct Write<'a> {
    pub tid: u32,
    pub offset: u64,
    pub data: &'a [u8],
    pub append: bool,
    /// It is the writeback of a mapping.
    pub from_page_cache: bool,
    pub drops_privileges: bool,
}

impl Write<'_> {
    /// The writeback of a mapping goes to its own offset, even through a handle that appends.
    fn appends(&self) -> bool {
        self.append && !self.from_page_cache
    }
}

/// One edit through a handle.
pub struct EditCall<'a> {
    pub tid: u32,
    pub edit: Edit<'a>,
    pub source: Source,
    /// The edit is a write that belongs at the file's end, which the kernel takes to be its offset.
    pub appends: bool,
}

/// How an edit went, and the invalidation that it calls for.
pub struct Edited {
    result: Result<()>,
    stale: Option<StalePages>,
}

impl Edited {
    /// Doesn't wait for the invalidation. This is for requests during which the kernel holds a lock that it needs.
    pub fn invalidate_later(self) -> Result<()> {
        if let Some(stale) = self.stale {
            stale.invalidate(|| ());
        }
        self.result
    }

    /// Replies once the kernel has dropped what is stale.
    fn invalidate_first(self, reply: impl FnOnce(Result<()>) + Send + 'static) {
        match self.stale {
            Some(stale) => stale.invalidate(|| reply(self.result)),
            None => reply(self.result),
        }
    }
}

impl Fs {
    pub(super) fn handle(&self, id: HandleId) -> Result<Handle> {
        self.handles.lock().use_handle(id).ok_or_else(|| {
            Error::with_errno(Errno::ESTALE, "a file that was open when the daemon died couldn't be opened again")
        })
    }

    /// Runs a change to the handle's file, which is given the file's attributes from before. Until it has been told of
    /// the change, the kernel's pages count as stale.
    pub(super) fn change(self: &Arc<Self>, handle: &Handle, change: impl FnOnce(&FileStat) -> Result<Cache>) -> Edited {
        self.live.standstills.before(Upcoming::Edit, || self.path(handle.node));
        let stale = self.mark_stale(handle.node);
        let result = self.own_change(handle.node, &handle.file, change);
        if handle.writer.is_none() {
            handle.watch.after_edit(&self.live.writes, || self.path(handle.node));
        }
        match result {
            Ok(Cache::Kept) => Edited { result: Ok(()), stale: None },
            Ok(Cache::Stale) => Edited { result: Ok(()), stale: Some(stale) },
            Err(error) => Edited { result: Err(error), stale: Some(stale) },
        }
    }

    /// Takes an edit to whoever must judge it: the gate for a tracked file, or the git guard for one of git's refs or
    /// settings. Any other is made at once, after a copy has been kept of what it would destroy.
    pub(super) fn edit(&self, handle: &Handle, before: &FileStat, call: EditCall) -> Result<Cache> {
        let writes = &self.live.writes;
        let EditCall { tid, source, .. } = call;
        write::note_edit(writes, &handle.feed, tid, call.edit, handle.writer.is_some(), || self.path(handle.node));
        if let Some(writer) = &handle.writer {
            return writer.edit(writes, tid, call.edit, source);
        }
        let size = before.st_size.unsigned_abs();
        let edit = match call.edit {
            Edit::Write { data, .. } if call.appends => Edit::Append(data),
            edit => edit,
        };
        handle.watch.before_edit(writes, tid, &handle.file, size, edit, || self.path(handle.node))?;
        // The guard works out a file's new content only from writes and truncations.
        if !matches!(edit, Edit::Allocate { .. }) && writes.guard.judges(&handle.file) {
            writes.guard.edit_in_place(tid, &handle.file, edit, source)?;
            return Ok(Cache::Stale);
        }
        edit_plainly(&handle.file, edit)?;
        match call.edit {
            // The file has changed its size beneath the mount, so the bytes aren't where the kernel thinks.
            Edit::Write { offset, .. } if call.appends && offset != size => Ok(Cache::Stale),
            _ => Ok(Cache::Kept),
        }
    }

    pub(super) fn read(
        self: &Arc<Self>,
        tid: u32,
        node: NodeId,
        id: HandleId,
        offset: u64,
        length: usize,
        reply: ReplyData,
    ) {
        // A viewer's first read tells whether it shows the file or copies it, and finding that out may wait.
        if id == VIEWER
            && offset == 0
            && let Some(path) = self.path(node)
        {
            let fs = Arc::clone(self);
            return reply::aside(move || {
                ledger::check_viewer(&fs.live.ledger, &fs.live.callers, tid, &path);
                reply.send(fs.read_now(tid, node, id, offset, length));
            });
        }
        reply.send(self.read_now(tid, node, id, offset, length));
    }

    fn read_now(&self, tid: u32, node: NodeId, id: HandleId, offset: u64, length: usize) -> Result<Vec<u8>> {
        if id == COMMIT_HOOK {
            return self.hook_script(offset, length);
        }
        if id == GIT_SETTINGS {
            let file = self.readable(node)?;
            let real = read_at(&file, 0, file.metadata()?.len() as usize)?;
            return Ok(self.git_settings(tid, &real, offset, length));
        }
        if is_reader(id) {
            return read_at(&*self.readable(node)?, offset, length);
        }
        let handle = self.handle(id)?;
        if let Some(writer) = &handle.writer {
            if let Some(drafted) = writer.read_draft(offset, length) {
                return Ok(drafted);
            }
            if offset == 0
                && let Some(path) = self.path(node)
            {
                ledger::note_scan(&self.live.ledger, &self.live.callers, tid, &path, self.ino(node));
            }
        }
        read_at(&handle.file, offset, length)
    }

    pub(super) fn write(self: &Arc<Self>, id: HandleId, write: &Write<'_>, reply: Receipted<ReplyWrite>) {
        self.try_write(id, write, reply, true);
    }

    /// With `may_wait`, a write that the arbiter is to rule on waits for that, and is then made again.
    fn try_write(self: &Arc<Self>, id: HandleId, write: &Write<'_>, reply: Receipted<ReplyWrite>, may_wait: bool) {
        let handle = match self.handle(id) {
            Ok(handle) => handle,
            Err(error) => return reply.send(Err(error)),
        };
        let (edited, hearing) = if may_wait {
            patiently(|| self.write_through(&handle, write, &reply.receipt))
        } else {
            (self.write_through(&handle, write, &reply.receipt), None)
        };
        let Some(hearing) = hearing else { return self.answer_write(&handle, write, edited, reply) };
        let _ = edited.invalidate_later();
        // The bytes lie in the request's buffer, which the next request will fill.
        let data = write.data.to_vec();
        let write = Write { data: &[], ..*write };
        self.after_ruling(hearing, KernelLock::File, move |fs| {
            fs.try_write(id, &Write { data: &data, ..write }, reply, false)
        });
    }

    fn write_through(self: &Arc<Self>, handle: &Handle, write: &Write<'_>, receipt: &Receipt) -> Edited {
        let Write { tid, offset, data, .. } = *write;
        let writer = handle.writer.as_deref();
        let appends = write.appends();
        let source = if write.from_page_cache { Source::Writeback } else { Source::Handle };
        self.change(handle, |before| {
            let mut append = None;
            if appends {
                let draft = writer.and_then(Writer::draft_length);
                append = Some(Append { size: before.st_size.unsigned_abs(), draft, digest: digest(data) });
            }
            // Any other write can simply be repeated.
            if writer.is_some() || appends {
                receipt.note(Effect::Writes { handle: handle.id, length: data.len() as u64, append });
            }
            let cache =
                self.edit(handle, before, EditCall { tid, edit: Edit::Write { offset, data }, source, appends })?;
            if write.drops_privileges && drop_privileges(&handle.file, before)? {
                self.drop_attributes(handle.node);
            }
            Ok(cache)
        })
    }

    /// Replies to a write, before or after the kernel's pages have been dropped, as that kind of write allows.
    fn answer_write(
        self: &Arc<Self>,
        handle: &Handle,
        write: &Write<'_>,
        edited: Edited,
        reply: Receipted<ReplyWrite>,
    ) {
        let length = write.data.len();
        if !handle.direct || write.from_page_cache {
            // The kernel keeps the page locked until the reply.
            return reply.send(edited.invalidate_later().map(|()| length));
        }
        // Not every kernel drops the pages under a direct write, and a reader can fetch them again meanwhile.
        self.doubt_pages(handle.node);
        if edited.stale.is_none() && self.handles.lock().has_cached_opens(handle.node) {
            let result = edited.result.map(|()| length);
            self.mark_stale(handle.node).invalidate_range(write.offset, length, || reply.send(result));
        } else {
            edited.invalidate_first(move |result| reply.send(result.map(|()| length)));
        }
    }

    pub(super) fn allocate(
        self: &Arc<Self>,
        tid: u32,
        id: HandleId,
        offset: u64,
        length: u64,
        mode: i32,
    ) -> Result<()> {
        let handle = self.handle(id)?;
        let call =
            EditCall { tid, edit: Edit::Allocate { offset, length, mode }, source: Source::Handle, appends: false };
        self.change(&handle, |before| self.edit(&handle, before, call)).invalidate_later()
    }

    pub(super) fn flush(self: &Arc<Self>, id: HandleId, reply: Receipted<ReplyEmpty>) {
        // Older kernels flush every handle, even where they were told not to.
        let handle = match self.handle(id) {
            Ok(handle) if handle.writer.is_some() => handle,
            Err(error) if !is_reader(id) => return reply.send(Err(error)),
            _ => return reply.send(Ok(())),
        };
        let tid = reply.receipt.tid;
        reply.receipt.note(Effect::Flushes(id));
        match patiently(|| self.flush_through(&handle, tid)) {
            (edited, None) => edited.invalidate_first(|result| reply.send(result)),
            (_, Some(hearing)) => self.after_ruling(hearing, KernelLock::File, move |fs| {
                fs.flush_through(&handle, tid).invalidate_first(|result| reply.send(result))
            }),
        }
    }

    pub(super) fn flush_through(self: &Arc<Self>, handle: &Handle, tid: u32) -> Edited {
        self.change(handle, |_| match &handle.writer {
            Some(writer) => writer.flush(&self.live.writes, tid),
            None => Ok(Cache::Kept),
        })
    }

    /// Waits for the disk on a side thread, so that a few busy databases don't hold up the mount.
    pub(super) fn fsync(self: &Arc<Self>, node: NodeId, id: HandleId, data_only: bool, reply: ReplyEmpty) {
        let fs = Arc::clone(self);
        reply::aside(move || {
            fs.answer_patiently(KernelLock::File, reply, move |fs| {
                let file = fs.prepare_sync(node, id)?;
                if data_only { Ok(file.sync_data()?) } else { Ok(file.sync_all()?) }
            })
        });
    }

    /// Makes the journal's part of an `fsync`, and returns the covered file that is still to be synced.
    fn prepare_sync(self: &Arc<Self>, node: NodeId, id: HandleId) -> Result<Arc<File>> {
        if !is_reader(id) {
            let handle = self.handle(id)?;
            if let Some(writer) = &handle.writer {
                self.change(&handle, |_| writer.sync(&self.live.writes)).invalidate_later()?;
            }
            return Ok(handle.file);
        }
        let is_folder = self.nodes.lock().is_folder(node);
        let place = self.path(node).map(|path| if is_folder { path } else { path.parent() });
        if place.is_some_and(|place| self.live.ledger.folder_is_tracked(&place)) {
            self.live.journal.sync()?;
        }
        if !is_folder {
            return self.readable(node);
        }
        Ok(Arc::new(open_in(&*self.folder(node)?, b".", OFlag::O_DIRECTORY)?))
    }

    /// The kernel asks only for the next data or hole. Nothing else uses the descriptor's position.
    pub(super) fn seek(&self, node: NodeId, id: HandleId, offset: i64, whence: i32) -> Result<i64> {
        let whence = match whence {
            libc::SEEK_DATA => nix::unistd::Whence::SeekData,
            libc::SEEK_HOLE => nix::unistd::Whence::SeekHole,
            _ => return Err(Errno::EINVAL.into()),
        };
        let file = if is_reader(id) { self.readable(node)? } else { self.handle(id)?.file };
        Ok(nix::unistd::lseek(&file, offset, whence)?)
    }
}

/// Reads all that there is of the range, since the kernel takes a short read for the end of the file.
pub fn read_at(file: &File, offset: u64, length: usize) -> Result<Vec<u8>> {
    let mut data = Vec::with_capacity(length);
    while data.len() < length {
        let position = offset.saturating_add(data.len() as u64);
        match syscalls::read_more(file, &mut data, position) {
            Ok(0) => break,
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    data.truncate(length);
    Ok(data)
}

fn edit_plainly(file: &File, edit: Edit) -> Result<()> {
    match edit {
        Edit::Write { offset, data } => file.write_all_at(data, offset)?,
        Edit::Append(data) => append(file, data)?,
        Edit::Truncate(size) => file.set_len(size)?,
        Edit::Allocate { offset, length, mode } => {
            fcntl::fallocate(file, FallocateFlags::from_bits_retain(mode), offset.cast_signed(), length.cast_signed())?
        }
    }
    Ok(())
}

/// Writes at the real end, which a writer beneath the mount may have moved.
fn append(file: &File, mut data: &[u8]) -> io::Result<()> {
    while !data.is_empty() {
        match syscalls::write_at_end(file, data) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => data = &data[written..],
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
