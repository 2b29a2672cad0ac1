//! The system calls that `nix` has no safe wrapper for.
//!
//! ortak makes its system calls through `nix`, as fuser does. This folder is the only place that uses `rustix`, which
//! has the rest. Its functions fail with `nix`'s `Errno`, so their callers deal with one library.

pub mod addresses;
pub mod listeners;
pub mod locks;
pub mod mounts;
pub mod peer;
pub mod seccomp;
pub mod socket;
pub mod xattr;

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::errno::Errno;
use rustix::fs::{AtFlags, CWD, FileType, RawDir, StatxAttributes, StatxFlags};
use rustix::io::ReadWriteFlags;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags};

fn to_nix(errno: rustix::io::Errno) -> Errno {
    Errno::from_raw(errno.raw_os_error())
}

/// What the kernel remembers of a file.
pub struct CachedStat {
    pub device: u64,
    pub is_file: bool,
    pub changed: SystemTime,
}

/// This asks no FUSE daemon or file server, so a hung one can't hold it up. It follows symlinks.
pub fn cached_stat(path: &Path) -> nix::Result<CachedStat> {
    let wanted = StatxFlags::TYPE | StatxFlags::CTIME;
    let stat = rustix::fs::statx(CWD, path, AtFlags::STATX_DONT_SYNC, wanted).map_err(to_nix)?;
    let seconds = u64::try_from(stat.stx_ctime.tv_sec).unwrap_or_default();
    Ok(CachedStat {
        device: libc::makedev(stat.stx_dev_major, stat.stx_dev_minor),
        is_file: FileType::from_raw_mode(stat.stx_mode.into()).is_file(),
        changed: UNIX_EPOCH + Duration::from_secs(seconds) + Duration::from_nanos(stat.stx_ctime.tv_nsec.into()),
    })
}

/// What can stop a rename of a file or a folder, apart from permissions.
pub struct Placement {
    pub mount_id: u64,
    /// It is immutable or append-only, as after `chattr +i` or `chattr +a`.
    pub is_fixed: bool,
}

pub fn placement(file: impl AsFd) -> nix::Result<Placement> {
    let stat = rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID).map_err(to_nix)?;
    Ok(Placement {
        mount_id: stat.stx_mnt_id,
        is_fixed: stat.stx_attributes.intersects(StatxAttributes::IMMUTABLE | StatxAttributes::APPEND),
    })
}

/// Reads into the spare capacity of `data`, which needn't be zeroed first. Returns how many bytes it added.
pub fn read_more(file: impl AsFd, data: &mut Vec<u8>, offset: u64) -> nix::Result<usize> {
    rustix::io::pread(file, rustix::buffer::spare_capacity(data), offset).map_err(to_nix)
}

/// Writes at the file's end, whether or not it was opened with `O_APPEND`. Returns how many bytes it wrote.
pub fn write_at_end(file: impl AsFd, data: &[u8]) -> nix::Result<usize> {
    rustix::io::pwritev2(file, &[IoSlice::new(data)], 0, ReadWriteFlags::APPEND).map_err(to_nix)
}

/// Reads a folder from its descriptor's offset on, one buffer at a time.
pub struct FolderReader<'a>(RawDir<'a, BorrowedFd<'a>>);

pub struct FolderEntry<'a>(rustix::fs::RawDirEntry<'a>);

impl<'a> FolderReader<'a> {
    pub fn new(folder: &'a impl AsFd, buffer: &'a mut [MaybeUninit<u8>]) -> Self {
        Self(RawDir::new(folder.as_fd(), buffer))
    }

    pub fn next_entry(&mut self) -> Option<nix::Result<FolderEntry<'_>>> {
        Some(self.0.next()?.map(FolderEntry).map_err(to_nix))
    }
}

impl FolderEntry<'_> {
    pub fn name(&self) -> &[u8] {
        self.0.file_name().to_bytes()
    }

    /// The bits of a mode that give the entry's type.
    pub fn type_bits(&self) -> u32 {
        self.0.file_type().as_raw_mode()
    }

    /// The offset at which a listing goes on after this entry.
    pub fn next_offset(&self) -> u64 {
        self.0.next_entry_cookie()
    }
}

/// A descriptor that stays tied to the process even if its number is reused. It becomes readable when the process ends.
pub fn open_pidfd(pid: u32) -> nix::Result<OwnedFd> {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(Errno::ESRCH)?;
    rustix::process::pidfd_open(pid, PidfdFlags::empty()).map_err(to_nix)
}

/// How the process has ended, once its parent has collected it. Only Linux 6.15 and later tell.
pub fn exit_status(pidfd: impl AsFd) -> nix::Result<Option<ExitStatus>> {
    let wanted = u64::from(libc::PIDFD_INFO_EXIT);
    // SAFETY: the struct has only numbers.
    let mut info: libc::pidfd_info = unsafe { std::mem::zeroed() };
    info.mask = wanted;
    // SAFETY: the request's number has the size of this struct, and the kernel writes no more than that.
    Errno::result(unsafe { libc::ioctl(pidfd.as_fd().as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info) })?;
    Ok(if info.mask & wanted == 0 { None } else { Some(ExitStatus::from_raw(info.exit_code)) })
}

/// A copy of another process's descriptor, which shares its offset. The kernel allows this only where it allows ptrace.
pub fn copy_descriptor_of(pid: u32, number: RawFd) -> nix::Result<OwnedFd> {
    rustix::process::pidfd_getfd(open_pidfd(pid)?, number, PidfdGetfdFlags::empty()).map_err(to_nix)
}

pub fn take_lowest_priority() -> nix::Result<()> {
    rustix::process::nice(19).map_err(to_nix)?;
    Ok(())
}

/// Keeps a descriptor that this process has inherited from the programs that it starts.
pub fn close_on_exec(number: RawFd) -> nix::Result<()> {
    // SAFETY: the call takes only integers, and fails for a number that isn't open.
    Errno::result(unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) })?;
    Ok(())
}
