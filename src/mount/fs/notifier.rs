//! Tells the kernel to drop caches, from threads that share no descriptor with the daemon.
//!
//! Such a call can wait, deaf even to `SIGKILL`, for a lock that a caller holds until its request is answered. A killed
//! daemon's thread that waits there must not hold the store's lock, or no successor could give that answer.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::mpsc;

use fuser::{Filesystem, Session};
use tokio::runtime::{Builder, Runtime};

use super::connection::replace_with_clone;

pub struct Notifier {
    /// For the calls that wait for nothing.
    pub direct: fuser::Notifier,
    threads: Runtime,
}

impl Notifier {
    pub fn new(session: &Session<impl Filesystem>) -> io::Result<Self> {
        let line = session.as_fd().as_raw_fd();
        // SAFETY: the thread gets a table of its own, and runs nothing that owns a descriptor.
        let step_apart = move || unsafe {
            if libc::syscall(libc::SYS_close_range, line + 1, libc::c_uint::MAX, libc::CLOSE_RANGE_UNSHARE) == 0 {
                libc::syscall(libc::SYS_close_range, 0, line - 1, 0);
                let _ = replace_with_clone(BorrowedFd::borrow_raw(line), BorrowedFd::borrow_raw(line));
            }
        };
        let mut threads = Builder::new_current_thread();
        threads.thread_name("notify").max_blocking_threads(1 << 20).on_thread_start(step_apart);
        Ok(Self { direct: session.notifier(), threads: threads.build()? })
    }

    /// Returns when the kernel has done it.
    pub fn tell(&self, call: impl FnOnce(&fuser::Notifier) -> io::Result<()> + Send + 'static) -> io::Result<()> {
        let (kernel, (sender, result)) = (self.direct.clone(), mpsc::sync_channel(1));
        self.threads.spawn_blocking(move || sender.send(call(&kernel)).is_ok());
        result.recv().map_err(io::Error::other)?
    }
}
