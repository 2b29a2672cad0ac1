//! Changes size, owner, mode and times. The kernel has already checked the caller's permission.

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
use super::io::EditCall;
use super::receipt::{Effect, Receipt};
use super::{Fs, attr};
use crate::engine::standstill::Upcoming;
use crate::engine::write::{self, by_name};
use crate::rules::Result;
use crate::rules::save::{Edit, Source};
use crate::system::by_descriptor;

pub const SET_ID_BITS: u32 = libc::S_ISUID | libc::S_ISGID;

/// What a `setattr` request asks for. Whatever is `None` stays as it is.
pub struct NewAttributes {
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
        changes: &NewAttributes,
    ) -> Result<(FileAttr, Duration)> {
        let tid = by.tid;
        if node == CONTROL {
            return Err(Errno::EPERM.into());
        }
        let upcoming =
            if changes.size.is_some() || changes.modified.is_some() { Upcoming::Edit } else { Upcoming::Naming };
        self.live.standstills.before(upcoming, || self.path(node));
        if let Some(size) = changes.size {
            self.truncate(by, node, changes.handle, size)?;
        }
        let file = self.reach(node)?;
        self.own_change(node, &file, |before| {
            let sets_owner = changes.uid.is_some() || changes.gid.is_some();
            let sets_times = changes.accessed.is_some() || changes.modified.is_some();
            // `chown(-1, -1)` arrives with nothing to set, and still drops set-id bits and moves ctime.
            let sets_nothing_else = changes.size.is_none() && changes.mode.is_none() && !sets_times;
            if sets_owner || sets_nothing_else {
                let uid = changes.uid.map(Uid::from_raw);
                let gid = changes.gid.map(Gid::from_raw);
                unistd::fchownat(&file, "", uid, gid, AtFlags::AT_EMPTY_PATH)?;
            }
            if changes.drops_privileges {
                drop_privileges(&file, before)?;
            }
            if let Some(mode) = changes.mode {
                self.chmod(tid, node, &file, attr::kind(before.st_mode), mode)?;
            }
            // A truncation sets the times itself, unless it went to a draft.
            if changes.size.is_none() && sets_times {
                let accessed = time(changes.accessed);
                let modified = time(changes.modified);
                let path = by_descriptor(&file);
                stat::utimensat(AT_FDCWD, path.as_str(), &accessed, &modified, UtimensatFlags::FollowSymlink)?;
            }
            Ok(())
        })?;
        let attributes = attr::of(node, &stat::fstat(&file)?);
        Ok((attributes, self.lifetime(&self.nodes.lock(), node)))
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
            let _stale = self.mark_stale(node);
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
        let call = EditCall { tid, edit: Edit::Truncate(size), source, appends: false };
        self.change(handle, |before| self.edit(handle, before, call)).invalidate_later()
    }

    fn chmod(&self, tid: u32, node: NodeId, file: &File, kind: FileType, mode: u32) -> Result<()> {
        // Whoever has a file open may go on reading it, so open it while the daemon still can.
        let needed = if kind == FileType::Directory { libc::S_IXUSR } else { libc::S_IRUSR };
        if mode & needed == 0 {
            let unread = self.handles.lock().unread();
            for open in unread {
                if open == node || kind == FileType::Directory {
                    let _ = self.readable(open);
                }
            }
        }
        if kind != FileType::RegularFile {
            return set_mode(file, mode);
        }
        by_name(&self.live.writes, tid, |call| match self.path(node) {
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
    // Set-group-id grants nothing on a file that its group can't run, and the kernel leaves it there.
    let privileges = if before.st_mode & libc::S_IXGRP == 0 { libc::S_ISUID } else { SET_ID_BITS };
    let bits = before.st_mode & privileges;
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
