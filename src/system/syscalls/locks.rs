//! Asking about a file's locks and writers without getting in their way.

use std::fs::File;
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

/// The libc crate lacks this one. It has the same number on every architecture that Rust supports.
const F_SETSIG: libc::c_int = 10;

fn whole_file() -> libc::flock {
    // SAFETY: the struct has only integers, and zeros mean "from the start to the end".
    let mut range: libc::flock = unsafe { std::mem::zeroed() };
    range.l_type = libc::F_WRLCK as libc::c_short;
    range
}

/// Takes a lock that lasts until the last copy of this descriptor is closed. Returns whether it was free.
pub fn try_lock(file: &File) -> nix::Result<bool> {
    match fcntl(file, FcntlArg::F_OFD_SETLK(&whole_file())) {
        Ok(_) => Ok(true),
        Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
        Err(errno) => Err(errno),
    }
}

/// Whether anyone else has the lock of [`try_lock`].
pub fn is_locked(file: &File) -> bool {
    let mut range = whole_file();
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut range)).is_ok() && range.l_type != libc::F_UNLCK as libc::c_short
}

/// Whether any process has the file open for writing, in which case the kernel grants no lease on it. The file must be
/// open for reading only. A filesystem with no leases has no writers, as far as this can tell.
pub fn has_writer(file: File) -> bool {
    // A writer that comes before the file is closed here breaks the lease. The usual signal for that would end this
    // process, and `SIGURG` is ignored.
    // SAFETY: both calls take an open descriptor and an integer.
    let answer = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG);
        libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK)
    };
    Errno::result(answer) == Err(Errno::EAGAIN)
}
