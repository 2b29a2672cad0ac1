//! Tells the kernel to drop caches, from threads that share no descriptor with the daemon.
//!
//! Such a call can wait, deaf even to `SIGKILL`, for a lock that a caller holds until its request is answered. A killed
//! daemon's thread that waits there must not hold the store's lock, or the next daemon could never give that answer.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::mpsc;

use fuser::{Filesystem, Session};
use tokio::runtime::{Builder, Runtime};

use super::connection::replace_with_clone;

pub struct Notifier {
    /// Only the calls that wait for nothing may go through this.
    pub direct: fuser::Notifier,
    threads: Runtime,
}

impl Notifier {
    pub fn new(session: &Session<impl Filesystem>) -> io::Result<Self> {
        let channel = session.as_fd().as_raw_fd();
        let threads = Builder::new_current_thread()
            .thread_name("notify")
            .max_blocking_threads(1 << 20)
            // SAFETY: these threads run nothing that owns a descriptor, and the channel is open while they run.
            .on_thread_start(move || unsafe { keep_only(channel) })
            .build()?;
        Ok(Self { direct: session.notifier(), threads })
    }

    /// Returns when the kernel has done it.
    pub fn tell(&self, call: impl FnOnce(&fuser::Notifier) -> io::Result<()> + Send + 'static) -> io::Result<()> {
        let kernel = self.direct.clone();
        let (sender, result) = mpsc::sync_channel(1);
        self.threads.spawn_blocking(move || sender.send(call(&kernel)).is_ok());
        result.recv().map_err(io::Error::other)?
    }
}

/// Gives this thread a descriptor table of its own, which has only a new channel, under the number of `channel`.
///
/// # Safety
///
/// `channel` must be open, and the thread must never use or close any other descriptor afterwards.
unsafe fn keep_only(channel: RawFd) {
    // SAFETY: the caller has promised all that these calls need.
    unsafe {
        if libc::syscall(libc::SYS_close_range, channel + 1, libc::c_uint::MAX, libc::CLOSE_RANGE_UNSHARE) == 0 {
            libc::syscall(libc::SYS_close_range, 0, channel - 1, 0);
            let _ = replace_with_clone(BorrowedFd::borrow_raw(channel), BorrowedFd::borrow_raw(channel));
        }
    }
}
