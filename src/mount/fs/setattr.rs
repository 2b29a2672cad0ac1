//! Changing size, owner, mode and times. The kernel has already checked the caller's permission.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use fuser::{FileAttr, FileType, TimeOrNow};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::stat::{self, FchmodatFlags, FileStat, Mode, UtimensatFlags};
use nix::sys::time::TimeSpec;
use nix::unistd::{self, Gid, Uid};

use super::attr::NodeId;
use super::control::CONTROL;
use super::handles::{Handle, HandleId};
use super::receipt::{Effect, Receipt};
use super::{Fs, attr};
use crate::engine::write::{self, by_name};
use crate::rules::Result;
use crate::rules::save::{Cache, Edit, Source};
use crate::system::by_descriptor;

pub const SET_ID_BITS: u32 = libc::S_ISUID | libc::S_ISGID;

pub struct Changes {
    pub handle: Option<HandleId>,
    pub size: Option<u64>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub mode: Option<u32>,
    pub accessed: Option<TimeOrNow>,
    pub modified: Option<TimeOrNow>,
    pub drops_privileges: bool,
}

impl Fs {
    pub(super) fn setattr(
        self: &Arc<Self>,
        by: &Receipt,
        node: NodeId,
        changes: &Changes,
    ) -> Result<(FileAttr, Duration)> {
        let tid = by.tid;
        if node == CONTROL {
            return Err(Errno::EPERM.into());
        }
        if let Some(size) = changes.size {
            self.truncate(by, node, changes.handle, size)?;
        }
        let file = self.reach(node)?;
        self.own_change(node, &file, |before| {
            // `chown(-1, -1)` arrives with nothing to set, and still drops set-id bits and moves ctime.
            let is_empty =
                changes.size.is_none() && changes.mode.is_none() && changes.accessed.or(changes.modified).is_none();
            if changes.uid.or(changes.gid).is_some() || is_empty {
                let (uid, gid) = (changes.uid.map(Uid::from_raw), changes.gid.map(Gid::from_raw));
                unistd::fchownat(&file, "", uid, gid, AtFlags::AT_EMPTY_PATH)?;
            }
            if changes.drops_privileges {
                drop_privileges(&file, before)?;
            }
            if let Some(mode) = changes.mode {
                self.chmod(tid, node, &file, attr::kind(before.st_mode), mode)?;
            }
            // A truncation sets the times itself, unless it went to a draft.
            if changes.size.is_none() && changes.accessed.or(changes.modified).is_some() {
                let (accessed, modified) = (time(changes.accessed), time(changes.modified));
                let path = by_descriptor(&file);
                stat::utimensat(AT_FDCWD, path.as_str(), &accessed, &modified, UtimensatFlags::FollowSymlink)?;
            }
            Ok(())
        })?;
        Ok((attr::of(node, &stat::fstat(&file)?), self.lifetime(&self.nodes.lock(), node)))
    }

    /// `open` with `O_TRUNC` arrives as an open, and then a truncation by the same thread with no handle.
    fn truncate(self: &Arc<Self>, by: &Receipt, node: NodeId, id: Option<HandleId>, size: u64) -> Result<()> {
        let tid = by.tid;
        let handle = match id {
            Some(id) => Some(self.handle(id)?),
            None if size == 0 => self.handles.lock().just_opened(node, tid),
            None => None,
        };
        if let Some(handle) = handle {
            let source = if id.is_none() { Source::Open } else { Source::Handle };
            by.note(Effect::Truncates { handle: handle.id, size, source });
            return self.truncate_through(&handle, tid, size, source);
        }
        by_name(&self.live.writes, tid, |call| {
            let (file, path) = self.writable(tid, node, libc::O_WRONLY)?;
            let _changing = self.changing(node);
            self.own_change(node, &file, |_| match path {
                Some(path) => write::truncate(call, &path, &file, size),
                None => Ok(file.set_len(size)?),
            })
        })
    }

    pub(super) fn truncate_through(
        self: &Arc<Self>,
        handle: &Handle,
        tid: u32,
        size: u64,
        source: Source,
    ) -> Result<()> {
        let outcome = self.change(handle, |writer, before| match writer {
            Some(writer) => writer.edit(&self.live.writes, tid, Edit::Truncate(size), source),
            None if self.live.writes.guard.judges(&handle.file) => {
                self.live.writes.guard.edit_in_place(tid, &handle.file, Edit::Truncate(size), source)?;
                Ok(Cache::Stale)
            }
            None => {
                self.before_untracked_edit(handle, tid, before, Edit::Truncate(size))?;
                Ok(handle.file.set_len(size).map(|()| Cache::Kept)?)
            }
        });
        outcome.invalidate_later()
    }

    fn chmod(&self, tid: u32, node: NodeId, file: &File, kind: FileType, mode: u32) -> Result<()> {
        // Whoever has a file open may go on reading it, so open it while the daemon still can.
        let needed = if kind == FileType::Directory { libc::S_IXUSR } else { libc::S_IRUSR };
        if mode & needed == 0 {
            let unread = self.handles.lock().unread();
            for open in unread.into_iter().filter(|open| *open == node || kind == FileType::Directory) {
                let _ = self.readable(open);
            }
        }
        by_name(&self.live.writes, tid, |call| match self.path(node).filter(|_| kind == FileType::RegularFile) {
            Some(path) => write::chmod(call, &path, mode, || set_mode(file, mode)),
            None => set_mode(file, mode),
        })
    }
}

/// The descriptor's link ends at the file itself, so no other symlink is followed.
pub fn set_mode(file: &File, mode: u32) -> Result<()> {
    let path = by_descriptor(file);
    Ok(stat::fchmodat(AT_FDCWD, path.as_str(), Mode::from_bits_truncate(mode), FchmodatFlags::FollowSymlink)?)
}

/// Clears the set-id bits, which the covered filesystem leaves for a daemon run by root. Says whether there were any.
pub fn drop_privileges(file: &File, before: &FileStat) -> Result<bool> {
    let bits = before.st_mode & if before.st_mode & libc::S_IXGRP == 0 { libc::S_ISUID } else { SET_ID_BITS };
    if bits != 0 && stat::fstat(file)?.st_mode & bits != 0 {
        set_mode(file, before.st_mode & !bits)?;
    }
    Ok(bits != 0)
}

fn time(time: Option<TimeOrNow>) -> TimeSpec {
    match time {
        None => TimeSpec::UTIME_OMIT,
        Some(TimeOrNow::Now) => TimeSpec::UTIME_NOW,
        Some(TimeOrNow::SpecificTime(time)) => {
            let nanoseconds = match time.duration_since(UNIX_EPOCH) {
                Ok(after) => after.as_nanos().cast_signed(),
                Err(before) => -before.duration().as_nanos().cast_signed(),
            };
            TimeSpec::new(nanoseconds.div_euclid(1_000_000_000) as i64, nanoseconds.rem_euclid(1_000_000_000) as i64)
        }
    }
}
