//! Opening and closing files, and choosing how each handle is cached.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use fuser::{FopenFlags, ReplyOpen};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat;

use super::Fs;
use super::attr::{Ids, NodeId};
use super::handles::{Handle, HandleId, Handles, Opening, READER, VIEWER};
use super::receipt::Receipt;
use super::reply::{self, Granted, Reply};
use crate::engine::ledger::{self, Noted};
use crate::engine::write::{self, Opened, Writer, by_name};
use crate::rules::save::Cache;
use crate::rules::{RepoPath, Result};

/// All that the covered file's descriptor takes over from the caller's flags.
pub fn sync_flags(flags: i32) -> OFlag {
    OFlag::from_bits_truncate(flags & (libc::O_SYNC | libc::O_DSYNC))
}

impl Fs {
    /// Answers a read-only open. The covered file stays closed, since most reads are served from the page cache.
    pub(super) fn open_reader(self: &Arc<Self>, tid: u32, node: NodeId, mut reply: ReplyOpen) {
        let path = self.path(node);
        if let Some(path) = &path {
            if let Err(error) = self.live.outside_servers.check_open(tid, path, &self.live.sources.tracked) {
                return reply.send(Err(error));
            }
            if path.as_bytes() == b".git/config" {
                let Some(unused) = self.open_git_settings(tid, node, reply) else { return };
                reply = unused;
            }
        }
        if path.as_ref().is_some_and(|path| self.live.writes.guard.is_start(path)) {
            let fs = Arc::clone(self);
            return reply::aside(move || match fs.live.writes.guard.check_start(tid) {
                Ok(()) => fs.note_reader(tid, node, path, reply),
                Err(error) => reply.send(Err(error)),
            });
        }
        if path.as_ref().is_some_and(|path| ledger::read_may_wait(&self.live.ledger, &self.live.callers, tid, path)) {
            let fs = Arc::clone(self);
            return reply::aside(move || fs.note_reader(tid, node, path, reply));
        }
        self.note_reader(tid, node, path, reply);
    }

    /// A program's first read of uncommitted work, or of a file that may hold secrets, waits until its pipeline is known.
    fn note_reader(self: &Arc<Self>, tid: u32, node: NodeId, path: Option<RepoPath>, reply: ReplyOpen) {
        let Some(unnoted) = path.as_ref().and_then(|path| write::note_open(&self.live.writes, tid, path)) else {
            return self.grant_reader(tid, node, path, reply);
        };
        let fs = Arc::clone(self);
        reply::aside(move || {
            unnoted.note(&fs.live.writes, true);
            fs.grant_reader(tid, node, path, reply);
        });
    }

    pub(super) fn grant_reader(self: &Arc<Self>, tid: u32, node: NodeId, path: Option<RepoPath>, reply: ReplyOpen) {
        let mut is_in_motion = false;
        let mut noted = Noted::Nothing;
        if let Some(path) = &path {
            is_in_motion = self.live.ledger.is_in_motion(path);
            noted = ledger::note_read(&self.live.ledger, &self.live.callers, tid, path, self.ino(node));
        } else if self.stat(node).is_err() {
            // The kernel looks the name up again.
            return reply.send(Err(Errno::ESTALE.into()));
        }
        let is_viewed = noted == Noted::Viewed;
        // A read that counts as seeing must get what the ledger knows. That may be a landing, or a change from beneath,
        // of which the kernel hasn't been told yet.
        let is_outdated = noted != Noted::Nothing && (self.is_changing(node) || self.take_difference(node));
        self.count_open(node, |handles| handles.count_readers(node, 1));
        let mut flags = self.keep_cache(node) | FopenFlags::FOPEN_NOFLUSH;
        if (is_in_motion || is_viewed) && self.maps_direct_io.load(Ordering::Relaxed) {
            flags.insert(FopenFlags::FOPEN_DIRECT_IO);
        }
        if is_viewed {
            // A viewer's first read must reach the daemon.
            flags.remove(FopenFlags::FOPEN_KEEP_CACHE);
        }
        let granted = Ok(Granted { handle: if is_viewed { VIEWER } else { READER }, flags });
        if is_outdated {
            self.mark_stale(node).invalidate(|| reply.send(granted));
        } else {
            reply.send(granted);
        }
    }

    /// The supervisor must hold a file that is both open and deleted, so an open comes before a deletion or after it.
    fn count_open(&self, node: NodeId, count: impl FnOnce(&mut Handles)) {
        let _names = self.names.read_recursive();
        count(&mut self.handles.lock());
        let pin = self.nodes.lock().pinned(node);
        if let Some(pin) = pin {
            self.handles.lock().hold_deleted(node, &pin);
        }
    }

    /// The number of the node's covered inode, or 0 if that can't be found.
    pub(super) fn ino(&self, node: NodeId) -> u64 {
        if Ids::is_synthetic(node) { self.stat(node).map_or(0, |stat| stat.st_ino) } else { node }
    }

    /// Answers an open for writing. While another session rewrites the file, it waits for its turn on a side thread.
    pub(super) fn open_writer(self: &Arc<Self>, by: Arc<Receipt>, node: NodeId, flags: i32, reply: ReplyOpen) {
        match self.try_open_writer(&by, node, flags, false) {
            Ok(Some(granted)) => return reply.send(Ok(granted)),
            Err(error) => return reply.send(Err(error)),
            Ok(None) => {}
        }
        let fs = Arc::clone(self);
        reply::aside(move || {
            let granted = fs.try_open_writer(&by, node, flags, true);
            // Overtaking a slow writer can put back what it had truncated.
            fs.drop_attributes(node);
            debug_assert!(!matches!(granted, Ok(None)), "an open that may wait gets its turn in the end");
            reply.send(granted.and_then(|granted| granted.ok_or_else(|| Errno::ETXTBSY.into())));
        });
    }

    /// Returns `None` while another session rewrites the file, unless it may `wait`.
    fn try_open_writer(&self, by: &Receipt, node: NodeId, flags: i32, wait: bool) -> Result<Option<Granted>> {
        let tid = by.tid;
        self.check_descriptors()?;
        let (file, opened) = by_name(&self.live.writes, tid, |call| {
            let (file, path) = self.writable(tid, node, flags)?;
            let Some(path) = path else { return Ok((file, None)) };
            let opened = write::open(call, &path, &file, flags, wait)?;
            self.live.writes.guard.note_open(tid, &path, &file);
            Ok((file, Some(opened)))
        })?;
        let (writer, contested) = match opened {
            Some(Opened::Busy) => return Ok(None),
            Some(Opened::Writer { writer, is_contested }) => (Some(writer), is_contested),
            Some(Opened::Untracked) | None => (None, false),
        };
        let direct =
            flags & libc::O_ACCMODE == libc::O_WRONLY || (contested && self.maps_direct_io.load(Ordering::Relaxed));
        let opening = Opening { id: 0, node, flags, direct, call: by.id, opener: Some(tid), writer: None };
        Ok(Some(self.grant(opening, file, writer)))
    }

    /// The covered file and its path, which only a deleted file lacks.
    pub(super) fn writable(&self, tid: u32, node: NodeId, flags: i32) -> Result<(Arc<File>, Option<RepoPath>)> {
        let _names = self.names.read_recursive();
        let path = self.path(node);
        if path.as_ref().is_some_and(ledger::staging::is_staged) {
            // A command has taken the file from the path that the caller looked up. Nothing written there would stay.
            return Err(Errno::ESTALE.into());
        }
        // A caller that came by name has lost a race with a rename, and finds the new file when the kernel retries.
        // One that comes back to the same node came through /proc/self/fd, and means it.
        if path.is_none() {
            let last_sent_back = self.handles.lock().update(node, |activity| activity.sent_back.replace(tid));
            if last_sent_back != Some(tid) {
                return Err(Errno::ESTALE.into());
            }
        }
        let file = match self.open_node(node, OFlag::O_RDWR | sync_flags(flags)) {
            Err(error) if error.is(Errno::EACCES) && flags & libc::O_ACCMODE == libc::O_WRONLY => {
                self.open_node(node, OFlag::O_WRONLY | sync_flags(flags))
            }
            file => file,
        }?;
        if path.is_none() && stat::fstat(&file)?.st_nlink > 0 {
            // It has a name that we don't know, so a write would go around the gate.
            return Err(Errno::ESTALE.into());
        }
        Ok((Arc::new(file), path))
    }

    /// Makes the handle for an opening, whose id and writer are filled in here.
    pub(super) fn grant(&self, mut opening: Opening, file: Arc<File>, writer: Option<Arc<Writer>>) -> Granted {
        opening.writer = writer.as_ref().map(|writer| writer.identity());
        self.count_open(opening.node, |handles| {
            opening.id = handles.next_id();
            handles.add(&opening, file, writer);
        });
        self.granted(&opening)
    }

    pub(super) fn granted(&self, opening: &Opening) -> Granted {
        let mut flags = if opening.direct { FopenFlags::FOPEN_DIRECT_IO } else { self.keep_cache(opening.node) };
        flags.set(FopenFlags::FOPEN_NOFLUSH, opening.writer.is_none());
        Granted { handle: opening.id, flags }
    }

    pub(super) fn is_changing(&self, id: NodeId) -> bool {
        self.handles.lock().activity(id).is_some_and(|activity| activity.changes > 0)
    }

    /// The flag that lets an open keep the node's cached pages, if they can be trusted.
    fn keep_cache(&self, id: NodeId) -> FopenFlags {
        let settled = !self.is_changing(id);
        let mut nodes = self.nodes.lock();
        let doubtful = nodes.get_mut(id).is_none_or(|node| std::mem::take(&mut node.doubtful));
        if settled && !doubtful && nodes.is_watched(id) && !self.is_detached() {
            FopenFlags::FOPEN_KEEP_CACHE
        } else {
            FopenFlags::empty()
        }
    }

    pub(super) fn release(self: &Arc<Self>, node: NodeId, id: HandleId) {
        let handle = self.handles.lock().close(node, id);
        // A release comes after `close` has returned. Counting every one as a change in flight
        // would make the next reader's cache look stale.
        if let Some(Handle { writer: Some(writer), .. }) = &handle
            && matches!(writer.release(&self.live.writes), Cache::Stale)
        {
            self.mark_stale(node).invalidate(|| ());
        }
    }
}
