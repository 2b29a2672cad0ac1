//! Whether a process still lives, mostly without `/proc`.
//!
//! Reading a process's `stat` waits for its `exec`, which may be waiting for the daemon to flush a file.
//! So `stat` is read once, to tie a pidfd to the process, and the pidfd answers from then on.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};

use nix::poll::{self, PollFd, PollFlags, PollTimeout};
use parking_lot::Mutex;

use super::ProcessId;
use crate::system::syscalls;

const MAX_WATCHED: usize = 128;

/// A pidfd for each process that has been asked about, by its pid and its start time.
static WATCHED: Mutex<BTreeMap<(u32, u64), OwnedFd>> = Mutex::new(BTreeMap::new());

fn has_exited(pidfd: &OwnedFd) -> bool {
    poll::poll(&mut [PollFd::new(pidfd.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
}

impl ProcessId {
    /// This is safe to ask while the process is in `exec` and waiting for the daemon, which its status is not.
    pub fn has_thread(&self, tid: u32) -> bool {
        std::path::Path::new(&format!("/proc/{}/task/{tid}", self.pid)).exists()
    }

    /// Unlike [`Self::is_alive`], this is also true of a zombie and of a later process with the same number. It is as
    /// safe to ask as [`Self::has_thread`].
    pub fn exists(&self) -> bool {
        self.has_thread(self.pid)
    }

    pub fn is_alive(&self) -> bool {
        let key = (self.pid, self.started);
        if let Some(pidfd) = WATCHED.lock().get(&key) {
            return !has_exited(pidfd);
        }
        let pidfd = syscalls::open_pidfd(self.pid).ok();
        let is_alive = self.status().is_some_and(|status| !status.exited);
        let mut watched = WATCHED.lock();
        watched.retain(|_, pidfd| !has_exited(pidfd));
        if is_alive
            && watched.len() < MAX_WATCHED
            && let Some(pidfd) = pidfd
        {
            watched.insert(key, pidfd);
        }
        is_alive
    }
}
