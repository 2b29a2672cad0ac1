//! Writes and truncations on an open handle. Where nothing could refuse them they go straight through.

use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

use nix::errno::Errno;
use nix::fcntl::FallocateFlags;

use super::{Cache, Clear, Handle, ONE_SAVE, Opened, Writer, WriterId};
use crate::base::{RepoPath, Result, SessionId};
use crate::caller::{Caller, Stderr};
use crate::workspace::file::Unlanded;
use crate::workspace::live::{State, surviving_panic};
use crate::workspace::refuse::{Attempt, Listener, Reason};
use crate::workspace::{Actor, File, Live, Workspace};

#[derive(Debug, Clone, Copy)]
pub(super) enum Edit<'a> {
    Write { offset: u64, data: &'a [u8] },
    Append(&'a [u8]),
    Truncate(u64),
    Allocate { offset: u64, length: u64, mode: i32 },
}

/// How an edit came about, which decides how it is judged and who hears of a refusal.
pub(super) struct Call<'a> {
    pub live: &'a Live,
    /// Found before the lock is taken, since reading `/proc` can wait for a process that waits for the lock.
    pub caller: Arc<Caller>,
    pub source: Source,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Handle,
    /// `O_TRUNC`.
    Open,
    /// `truncate(2)`.
    Path,
    /// A dirty page of a mapping, with no program waiting.
    Writeback,
}

impl Edit<'_> {
    pub fn perform(self, file: &std::fs::File) -> Result<()> {
        match self {
            Self::Write { offset, data } => file.write_all_at(data, offset)?,
            Self::Append(data) => file.write_all_at(data, file.metadata()?.len())?,
            Self::Truncate(size) => file.set_len(size)?,
            Self::Allocate { offset, length, mode } => nix::fcntl::fallocate(
                file,
                FallocateFlags::from_bits_retain(mode),
                offset.cast_signed(),
                length.cast_signed(),
            )?,
        }
        Ok(())
    }

    /// The size that it leaves a file of `size` bytes with.
    pub fn size_after(self, size: u64) -> u64 {
        match self {
            Self::Write { offset, data } => size.max(offset.saturating_add(data.len() as u64)),
            Self::Append(data) => size + data.len() as u64,
            Self::Truncate(size) => size,
            Self::Allocate { mode, .. } if mode & libc::FALLOC_FL_KEEP_SIZE != 0 => size,
            Self::Allocate { offset, length, .. } => size.max(offset.saturating_add(length)),
        }
    }

    /// Does to bytes in memory what [`Self::perform`] does to a file. The caller has checked the size.
    pub fn apply_to(self, bytes: &mut Vec<u8>) {
        let old = bytes.len();
        bytes.resize(self.size_after(old as u64) as usize, 0);
        match self {
            Self::Write { offset, data } => bytes[offset as usize..][..data.len()].copy_from_slice(data),
            Self::Append(data) => bytes[old..].copy_from_slice(data),
            Self::Allocate { offset, length, mode }
                if mode & (libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_ZERO_RANGE) != 0 =>
            {
                bytes.iter_mut().skip(offset as usize).take(length as usize).for_each(|byte| *byte = 0);
            }
            Self::Truncate(_) | Self::Allocate { .. } => {}
        }
    }

    pub fn data(&self) -> Option<&[u8]> {
        match self {
            Self::Write { data, .. } | Self::Append(data) => Some(data),
            _ => None,
        }
    }

    fn on(self, handle: &Handle, source: Source) -> Self {
        match self {
            Self::Write { data, .. } if handle.appends && source == Source::Handle => Self::Append(data),
            other => other,
        }
    }
}

impl Call<'_> {
    /// The program that makes the call, which may have inherited the handle from the opener.
    pub fn listener(&self) -> Listener {
        Listener::Process(self.caller.clone())
    }

    /// At close it is too late to look at the program.
    pub fn listener_for_later(&self) -> Listener {
        Stderr::of(&self.caller, &self.live.checkout.root)
            .map_or(Listener::Nobody, |stderr| Listener::Opened(Arc::new(stderr)))
    }
}

impl Live {
    pub fn write(&self, id: WriterId, tid: u32, offset: u64, data: &[u8], from_page_cache: bool) -> Result<Cache> {
        self.edit(
            id,
            tid,
            if from_page_cache { Source::Writeback } else { Source::Handle },
            Edit::Write { offset, data },
        )
    }

    pub fn truncate(&self, id: WriterId, tid: u32, size: u64, opening: bool) -> Result<Cache> {
        self.edit(id, tid, if opening { Source::Open } else { Source::Handle }, Edit::Truncate(size))
    }

    pub fn allocate(&self, id: WriterId, tid: u32, offset: u64, length: u64, mode: i32) -> Result<Cache> {
        self.edit(id, tid, Source::Handle, Edit::Allocate { offset, length, mode })
    }

    pub fn truncate_path(&self, tid: u32, path: &RepoPath, file: &Arc<std::fs::File>, size: u64) -> Result<()> {
        let call = Call { live: self, caller: self.identify(tid), source: Source::Path };
        match self.open_writer(tid, path, file, libc::O_WRONLY | libc::O_APPEND, false)? {
            Opened::Untracked => Ok(file.set_len(size)?),
            Opened::Busy => self.change(
                tid,
                &[path],
                (),
                |()| Err(Errno::EBUSY.into()),
                |workspace, actor, ()| {
                    let id = workspace.claim(actor, path)?;
                    let writer = workspace.add_writer(actor.clone(), file.clone(), [id].into(), libc::O_WRONLY)?.id;
                    let cut = workspace
                        .with_writer(writer, |workspace, writer| workspace.edit(writer, &call, Edit::Truncate(size)));
                    workspace.release(writer);
                    cut.map(drop)
                },
            ),
            Opened::Writer { id, .. } => {
                let cut = self.edit(id, tid, Source::Path, Edit::Truncate(size));
                self.release(id);
                cut.map(drop)
            }
        }
    }

    /// What a handle with held bytes reads back.
    pub fn read_own(&self, id: WriterId, offset: u64, length: usize) -> Option<Vec<u8>> {
        let State::Open(workspace) = &*self.state.lock() else { return None };
        let held = workspace.writers.get(&id)?.draft.as_ref()?.held()?;
        Some(held.iter().skip(usize::try_from(offset).ok()?).take(length).copied().collect())
    }

    fn edit(&self, id: WriterId, tid: u32, source: Source, edit: Edit) -> Result<Cache> {
        let call = Call { live: self, caller: self.identify(tid), source };
        self.locked(self.state.lock(), |state| match state {
            State::Open(workspace) => {
                workspace.with_writer(id, |workspace, writer| workspace.edit(writer, &call, edit))
            }
            State::Closed(handles) => {
                let handle = handles.get(&id).ok_or(Errno::EBADF)?;
                handle
                    .refused
                    .clone()
                    .map_or_else(|| edit.on(handle, source).perform(&handle.file), Err)
                    .map(|()| Cache::Kept)
            }
        })
    }
}

impl Workspace {
    pub(super) fn with_writer<T>(
        &mut self,
        id: WriterId,
        work: impl FnOnce(&mut Self, &mut Writer) -> Result<T>,
    ) -> Result<T> {
        let mut writer = self.writers.remove(&id).ok_or(Errno::EIO)?;
        let result = surviving_panic(|| work(self, &mut writer));
        self.writers.insert(id, writer);
        result
    }

    fn edit(&mut self, writer: &mut Writer, call: &Call, edit: Edit) -> Result<Cache> {
        if let Some(refused) = &writer.handle.refused {
            return Err(refused.clone());
        }
        let (edit, session) = (edit.on(&writer.handle, call.source), writer.actor.session);
        writer.active = Instant::now();
        self.notice_changes_beneath(writer)?;
        let Some(&id) = writer.files.first() else { return self.edit_nameless(writer, call, edit) };
        // An open that raced with the start of a save meant the file, and has reached its backup.
        let is_fresh = !writer.changed && writer.opened.elapsed() < ONE_SAVE;
        let saver = self.files.get(&id).filter(|_| is_fresh).and_then(File::backed_up_by).filter(|&by| by != session);
        if let Some(rewriter) = saver.or_else(|| writer.files.iter().find_map(|&id| self.rewriter(id, session))) {
            return Err(self.refuse_writer(writer, id, &Reason::Busy(rewriter), Some(call), edit.data(), false));
        }
        let replaces = matches!(edit, Edit::Truncate(0))
            || (writer.write_only && !writer.changed && matches!(edit, Edit::Write { offset: 0, .. }));
        writer.rewrites |= replaces;
        let in_place = !(replaces || (writer.rewrites && (writer.write_only || writer.draft.is_some())))
            && call.source != Source::Path
            && self.is_one_line(id)?;
        if !in_place && (!writer.changed || (writer.handle.appends && !writer.rewrites)) {
            let path = self.file(id)?.path().clone();
            self.admit(&writer.actor, &path).inspect_err(|error| writer.handle.refused = Some(error.clone()))?;
        }
        self.land_others(writer, in_place)?;
        if writer.origin.is_none() {
            writer.origin = Some(self.file(id)?.weave.rev());
        }
        writer.claims = !in_place && (!writer.handle.appends || (writer.claims && writer.rewrites) || replaces);
        if !in_place && (writer.draft.is_some() || !self.is_clear(writer, edit)?) {
            return self.edit_contested(writer, call, edit);
        }
        self.write_through(writer, edit, in_place)
    }

    /// Lands what other handles have written, unless this edit is part of the same change.
    fn land_others(&mut self, writer: &Writer, in_place: bool) -> Result<()> {
        for &id in &writer.files {
            self.file(id)?;
            let Some(unlanded) = &self.loaded(id).activity.unlanded else { continue };
            let is_under_way =
                unlanded.writer == writer.id || self.writers.get(&unlanded.writer).is_some_and(|other| !other.flushed);
            let joins = match unlanded.in_place {
                true => in_place,
                false => unlanded.actor.session == writer.actor.session && is_under_way,
            };
            if !joins {
                self.land_unlanded(id)?;
            }
        }
        Ok(())
    }

    fn is_clear(&mut self, writer: &mut Writer, edit: Edit) -> Result<bool> {
        if writer.clear == Clear::All || (writer.clear == Clear::Appends && matches!(edit, Edit::Append(_))) {
            return Ok(true);
        }
        self.follow_head()?;
        for &id in &writer.files {
            if self.standing(id, &writer.actor, false)?.is_contested(&self.loaded(id).weave) {
                return Ok(false);
            }
        }
        writer.clear = Clear::All;
        Ok(true)
    }

    /// The old content is in the journal, so the edit goes to the inode itself and lands at the next flush.
    pub(super) fn write_through(&mut self, writer: &mut Writer, edit: Edit, in_place: bool) -> Result<Cache> {
        for &id in &writer.files {
            let file = self.file(id)?;
            let unlanded = file.activity.unlanded.as_ref();
            // Updates in place by several sessions can't be told apart.
            let is_shared = unlanded.is_some_and(|unlanded| unlanded.actor.session != writer.actor.session);
            let actor = if is_shared {
                Actor { session: SessionId::UNKNOWN, ..writer.actor.clone() }
            } else {
                writer.actor.clone()
            };
            let left = unlanded.map_or((writer.inode, file.row.fingerprint.size), |unlanded| unlanded.left);
            file.activity.unlanded = Some(Unlanded { actor, writer: writer.id, in_place, left });
            self.unsettle_writers(id, writer.actor.session, Some(writer.id));
            if matches!(edit, Edit::Truncate(0)) {
                self.interrupt_viewers(id, writer.actor.session)?;
            }
            self.stamp_unlanded(id, left);
        }
        (writer.changed, writer.flushed) = (true, false);
        writer.wrote |= !matches!(edit, Edit::Truncate(0));
        let performed = edit.perform(&writer.handle.file);
        let left = (writer.inode, writer.handle.file.metadata()?.len());
        writer.files.iter().for_each(|&id| self.stamp_unlanded(id, left));
        performed.map(|()| Cache::Kept)
    }

    /// A refused handle stays refused, and what it had applied is rolled back.
    pub(super) fn refuse_writer(
        &mut self,
        writer: &mut Writer,
        id: crate::journal::FileId,
        reason: &Reason,
        call: Option<&Call>,
        content: Option<&[u8]>,
        is_partial: bool,
    ) -> crate::base::Error {
        if let Err(error) = self.roll_back(writer) {
            tracing::warn!("can't roll back a refused write: {error}");
        }
        let path = self.file(id).map(|file| file.path().clone()).unwrap_or_default();
        let attempt = Attempt {
            actor: &writer.actor,
            path: &path,
            content,
            is_repeated: call.is_some_and(|call| matches!(call.source, Source::Open | Source::Path)),
            is_partial,
            listener: call
                .filter(|call| call.source != Source::Writeback)
                .map_or_else(|| writer.listener_at_close.clone(), Call::listener),
        };
        let error = self.refuse(id, reason, attempt);
        (writer.handle.refused, writer.draft, writer.claims) = (Some(error.clone()), None, false);
        writer.listener_at_close = Listener::Nobody;
        error
    }
}
