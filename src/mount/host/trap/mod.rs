//! Watches the few system calls by which a view's programs could reach the real checkout's work.
//!
//! The kernel stops each such call and asks the host, which lets it through, refuses it, or makes it in another way.
//! `network` has the calls that reach a server, and `files` those that name a path.
//!
//! The host is inside whatever sandbox its command is in, and under the same filters. So a call that it makes for the
//! command can do nothing that the command couldn't.

mod files;
mod network;

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;

pub use files::{Fence, Files};
pub use network::Network;

use super::namespace::on_own_thread;
use crate::rules::{Error, Result, normalize};
use crate::system::syscalls::seccomp::{Call, Listener};

pub struct Trap {
    pub network: Network,
    pub files: Files,
}

/// A thread that waits to answer the calls of one command.
pub struct Answerer {
    trap: Arc<Trap>,
    listener: mpsc::Sender<Listener>,
}

impl Answerer {
    /// Call this from a thread that has the real checkout, and no filter of the view's.
    pub fn start(trap: &Arc<Trap>) -> Result<Self> {
        let (listener, receiver) = mpsc::channel();
        let own = Arc::clone(trap);
        thread::Builder::new().spawn(move || receiver.recv().map(|listener| own.answer_all(&Arc::new(listener))))?;
        Ok(Self { trap: Arc::clone(trap), listener })
    }

    /// Has the calls of this thread trapped from now on, and those of all that it starts.
    pub fn watch_this_thread(self) -> Result<()> {
        let mut rules = Network::rules();
        rules.extend(self.trap.files.rules());
        let listener = Listener::install(&rules).map_err(cannot_watch)?;
        self.listener.send(listener).map_err(|_| Error::new("the thread that watches the view has ended"))
    }
}

fn cannot_watch(errno: nix::errno::Errno) -> Error {
    Error::new(format!("seccomp can't watch a view's programs here ({})", errno.desc()))
}

/// Fails where no calls can be trapped, as in a container that traps some itself.
pub fn probe() -> Result<()> {
    on_own_thread(|| Listener::install(&Network::rules()).map(drop).map_err(cannot_watch))
}

impl Trap {
    fn answer_all(&self, listener: &Arc<Listener>) {
        while let Some(call) = listener.next_call() {
            if Network::rules().iter().any(|rule| rule.number == call.number) {
                self.network.answer(listener, call);
            } else {
                listener.answer(&call, self.files.answer(&call));
            }
        }
    }
}

/// Returns a path that a caller has given, from `/`. `folder` is the descriptor that a relative one starts from.
fn absolute(call: &Call, folder: i32, path: &[u8]) -> Option<PathBuf> {
    let path: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(path);
    if path.as_encoded_bytes().starts_with(b"/") {
        return Some(path.into());
    }
    let start = if folder == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{folder}") };
    let start = std::fs::read_link(format!("/proc/{}/{start}", call.tid)).ok()?;
    Some(normalize(&start).join(path))
}
