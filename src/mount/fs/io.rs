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
use super::cache::Changing;
use super::handles::{COMMIT_HOOK, Handle, HandleId, VIEWER, is_reader};
use super::reach::open_in;
use super::receipt::{Append, Effect, Receipted, digest};
use super::reply::{self, Reply};
use super::ruling::Locked;
use super::setattr::drop_privileges;
use crate::engine::ledger;
use crate::engine::refusal::patiently;
use crate::engine::write::Writer;
use crate::rules::save::{Cache, Edit, Source};
use crate::rules::{Error, Result};
use crate::system::syscalls;

pub struct Write<'a> {
    pub tid: u32,
    pub offset: u64,
    pub data: &'a [u8],
    pub append: bool,
    /// The writeback of a mapping.
    pub from_page_cache: bool,
    pub drops_privileges: bool,
}

/// How a change went, and the invalidation that it calls for.
pub struct Outcome {
    result: Result<()>,
    stale: Option<Changing>,
}

impl Outcome {
    /// For requests during which the kernel holds what an invalidation needs.
    pub fn invalidate_later(self) -> Result<()> {
        if let Some(stale) = self.stale {
            stale.invalidate(|| ());
        }
        self.result
    }

    fn invalidate_first(self, reply: impl FnOnce(Result<()>) + Send + 'static) {
        match self.stale {
            Some(stale) => stale.invalidate(|| reply(self.result)),
            None => reply(self.result),
        }
    }
}

impl Fs {
    pub(super) fn handle(&self, id: HandleId) -> Result<Handle> {
        let lost =
            || Error::with_errno(Errno::ESTALE, "a file that was open when the daemon died couldn't be opened again");
        self.handles.lock().use_handle(id).ok_or_else(lost)
    }

    pub(super) fn change(
        self: &Arc<Self>,
        handle: &Handle,
        change: impl FnOnce(Option<&Writer>, &FileStat) -> Result<Cache>,
    ) -> Outcome {
        let changing = self.changing(handle.node);
        let result = self.own_change(handle.node, &handle.file, |before| change(handle.writer.as_deref(), before));
        if handle.writer.is_none() {
            handle.watch.after_edit(&self.live.writes, || self.path(handle.node));
        }
        Outcome { stale: (!matches!(result, Ok(Cache::Kept))).then_some(changing), result: result.map(drop) }
    }

    pub(super) fn before_untracked_edit(&self, handle: &Handle, tid: u32, before: &FileStat, edit: Edit) -> Result<()> {
        let file = (&*handle.file, before.st_size.unsigned_abs());
        handle.watch.before_edit(&self.live.writes, tid, file, edit, || self.path(handle.node))
    }

    pub(super) fn read(
        self: &Arc<Self>,
        tid: u32,
        (node, id): (NodeId, HandleId),
        offset: u64,
        length: usize,
        reply: ReplyData,
    ) {
        let Some(path) = (id == VIEWER && offset == 0).then(|| self.path(node)).flatten() else {
            return reply.send(self.read_now(tid, (node, id), offset, length));
        };
        let fs = Arc::clone(self);
        reply::aside(move || {
            ledger::check_viewer(&fs.live.ledger, &fs.live.callers, tid, &path);
            reply.send(fs.read_now(tid, (node, id), offset, length));
        });
    }

    fn read_now(&self, tid: u32, (node, id): (NodeId, HandleId), offset: u64, length: usize) -> Result<Vec<u8>> {
        if id == COMMIT_HOOK {
            return Ok(super::commit_hook::script(offset, length));
        } else if is_reader(id) {
            return read_at(&*self.readable(node)?, offset, length);
        }
        let handle = self.handle(id)?;
        let drafted = handle.writer.as_ref().and_then(|writer| writer.read_draft(offset, length));
        if let Some(path) =
            (handle.writer.is_some() && drafted.is_none() && offset == 0).then(|| self.path(node)).flatten()
        {
            ledger::note_scan(&self.live.ledger, &self.live.callers, tid, &path, self.ino(node));
        }
        drafted.map_or_else(|| read_at(&handle.file, offset, length), Ok)
    }

    pub(super) fn write(self: &Arc<Self>, id: HandleId, write: &Write<'_>, reply: Receipted<ReplyWrite>) {
        self.try_write(id, write, reply, true);
    }

    fn try_write(self: &Arc<Self>, id: HandleId, write: &Write<'_>, reply: Receipted<ReplyWrite>, may_wait: bool) {
        let handle = match self.handle(id) {
            Ok(handle) => handle,
            Err(error) => return reply.send(Err(error)),
        };
        let Write { tid, offset, data, from_page_cache, .. } = *write;
        let source = if from_page_cache { Source::Writeback } else { Source::Handle };
        let change = |writer: Option<&Writer>, before: &FileStat| {
            let append = (write.append && !from_page_cache).then(|| Append {
                size: before.st_size.unsigned_abs(),
                draft: writer.and_then(Writer::draft_length),
                digest: digest(data),
            });
            let appends = append.is_some();
            if writer.is_some() || appends {
                reply.receipt.note(Effect::Writes { handle: id, length: data.len() as u64, append });
            }
            if writer.is_none() {
                let edit =
                    if write.append && !from_page_cache { Edit::Append(data) } else { Edit::Write { offset, data } };
                self.before_untracked_edit(&handle, tid, before, edit)?;
            }
            let cache = match writer {
                Some(writer) => writer.edit(&self.live.writes, tid, Edit::Write { offset, data }, source)?,
                None if self.live.writes.guard.judges(&handle.file) => {
                    let edit = if appends { Edit::Append(data) } else { Edit::Write { offset, data } };
                    self.live.writes.guard.edit_in_place(tid, &handle.file, edit, source)?;
                    Cache::Stale
                }
                None if write.append && !from_page_cache => {
                    self::append(&handle.file, data)?;
                    if before.st_size.unsigned_abs() == offset { Cache::Kept } else { Cache::Stale }
                }
                None => handle.file.write_all_at(data, offset).map(|()| Cache::Kept)?,
            };
            if write.drops_privileges && drop_privileges(&handle.file, before)? {
                self.drop_attributes(handle.node);
            }
            Ok(cache)
        };
        let (outcome, hearing) =
            if may_wait { patiently(|| self.change(&handle, change)) } else { (self.change(&handle, change), None) };
        if let Some(hearing) = hearing {
            let _ = outcome.invalidate_later();
            let (data, write) = (data.to_vec(), Write { data: &[], ..*write });
            let again = move |fs: &Arc<Self>| fs.try_write(id, &Write { data: &data, ..write }, reply, false);
            return self.after_ruling(hearing, Locked::File, again);
        }
        let length = data.len();
        let send = move |result: Result<()>| reply.send(result.map(|()| length));
        if !handle.direct || from_page_cache {
            return send(outcome.invalidate_later());
        }
        // Not every kernel drops the pages under a direct write, and a reader can fetch them again meanwhile.
        if let Some(node) = self.nodes.lock().get_mut(handle.node) {
            node.doubtful = true;
        }
        if outcome.stale.is_none() && self.handles.lock().has_cached_opens(handle.node) {
            self.changing(handle.node).invalidate_range(offset, length, || send(outcome.result));
        } else {
            outcome.invalidate_first(send);
        }
    }

    pub(super) fn allocate(self: &Arc<Self>, tid: u32, id: HandleId, offset: u64, len: u64, mode: i32) -> Result<()> {
        let handle = self.handle(id)?;
        let edit = Edit::Allocate { offset, length: len, mode };
        let outcome = self.change(&handle, |writer, before| match writer {
            Some(writer) => writer.edit(&self.live.writes, tid, edit, Source::Handle),
            None => {
                self.before_untracked_edit(&handle, tid, before, edit)?;
                let mode = FallocateFlags::from_bits_retain(mode);
                fcntl::fallocate(&handle.file, mode, offset.cast_signed(), len.cast_signed())?;
                Ok(Cache::Kept)
            }
        });
        outcome.invalidate_later()
    }

    pub(super) fn flush(self: &Arc<Self>, id: HandleId, reply: Receipted<ReplyEmpty>) {
        let tid = reply.receipt.tid;
        match self.handle(id) {
            Ok(handle @ Handle { writer: Some(_), .. }) => {
                reply.receipt.note(Effect::Flushes(id));
                let flush = move |fs: &Arc<Self>| {
                    fs.change(&handle, |writer, _| writer.map_or(Ok(Cache::Kept), |it| it.flush(&fs.live.writes, tid)))
                };
                let send = |outcome: Outcome| outcome.invalidate_first(|result| reply.send(result));
                match patiently(|| flush(self)) {
                    (outcome, None) => send(outcome),
                    (_, Some(hearing)) => self.after_ruling(hearing, Locked::File, move |fs| send(flush(fs))),
                }
            }
            Err(error) if !is_reader(id) => reply.send(Err(error)),
            // Older kernels flush every handle.
            _ => reply.send(Ok(())),
        }
    }

    /// Waits for the disk on a side thread, so that a few busy databases don't hold up the mount.
    pub(super) fn fsync(self: &Arc<Self>, node: NodeId, id: HandleId, data_only: bool, reply: ReplyEmpty) {
        let fs = Arc::clone(self);
        let sync = move |fs: &Arc<Self>| {
            let file = fs.prepare_sync(node, id)?;
            Ok(if data_only { file.sync_data() } else { file.sync_all() }?)
        };
        reply::aside(move || fs.answer_patiently(Locked::File, reply, sync));
    }

    fn prepare_sync(self: &Arc<Self>, node: NodeId, id: HandleId) -> Result<Arc<File>> {
        if !is_reader(id) {
            let handle = self.handle(id)?;
            if let Some(writer) = &handle.writer {
                self.change(&handle, |_, _| writer.sync(&self.live.writes)).invalidate_later()?;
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

/// The kernel takes a short read for the end of the file.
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

/// At the real end, which a writer beneath the mount may have moved.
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
