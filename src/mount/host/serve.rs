//! Serves a view's still files on a FUSE mount of the host's own.
//!
//! A view starts with nothing in the kernel's caches, so its speed is the number of its requests. A listing brings the
//! attributes of its files along, and neither a file nor a folder is opened or closed here.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, mpsc};

use fuser::{
    FileHandle, Filesystem, Generation, INodeNo, InitFlags, KernelConfig, LockOwner, OpenFlags, ReplyAttr, ReplyData,
    ReplyDirectoryPlus, ReplyEntry, ReplyOpen, Request, Session, SessionACL,
};

use crate::mount::fs::attr::ROOT;
use crate::mount::fs::listen::Listener;
use crate::mount::served::Served;
use crate::rules::{Error, Result};
use crate::work::view::Still;

const WANTED: InitFlags =
    InitFlags::FUSE_DO_READDIRPLUS.union(InitFlags::FUSE_PARALLEL_DIROPS).union(InitFlags::FUSE_CACHE_SYMLINKS);

const MAX_THREADS: usize = 4;

struct Server {
    served: Served,
    listener: Listener,
    git_has_come: mpsc::Sender<()>,
}

/// Returns when the mount has gone. `git_has_come` hears when a program looks for git's index.
pub fn run(still: Arc<Still>, device: OwnedFd, git_has_come: mpsc::Sender<()>) -> Result<()> {
    let server =
        Server { served: Served::new(still, ROOT)?, listener: Listener::new(device.try_clone()?), git_has_come };
    let mut config = fuser::Config::default();
    config.n_threads = Some(std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS));
    Ok(Session::from_fd(server, device, SessionACL::All, config)?.run()?)
}

/// The command gets only a number, so a cause that has words is printed.
fn errno(error: &Error) -> fuser::Errno {
    if !error.is_bare_errno() {
        anstream::eprintln!("ortak: {error}");
    }
    fuser::Errno::from_i32(error.errno() as i32)
}

impl Server {
    fn send_data(&self, data: Result<Vec<u8>>, reply: ReplyData) {
        match data {
            Ok(bytes) => reply.data(&bytes),
            Err(error) => reply.error(errno(&error)),
        }
        self.listener.linger();
    }
}

impl Filesystem for Server {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        config.add_capabilities(WANTED & config.capabilities()).map_err(|_| io::ErrorKind::Unsupported.into())
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        if name == "index" && self.served.is_at(parent.0, ".git") {
            // Only the first time is waited for.
            let _ = self.git_has_come.send(());
        }
        match self.served.look_up(parent.0, name.as_bytes()) {
            Ok(told) => reply.entry_with_ttls(&told.attr_lifetime, &told.name_lifetime, &told.attr, Generation(0)),
            Err(error) => reply.error(errno(&error)),
        }
        self.listener.linger();
    }

    fn getattr(&self, _: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        match self.served.attributes(node.0) {
            Ok((attr, lifetime)) => reply.attr(&lifetime, &attr),
            Err(error) => reply.error(errno(&error)),
        }
    }

    fn readlink(&self, _: &Request, node: INodeNo, reply: ReplyData) {
        self.send_data(self.served.link_target(node.0), reply);
    }

    /// After this answer the kernel opens files without asking, and keeps their pages.
    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        reply.error(fuser::Errno::ENOSYS);
    }

    /// After this answer the kernel opens folders without asking, and keeps their listings.
    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.error(fuser::Errno::ENOSYS);
    }

    fn read(
        &self,
        _: &Request,
        node: INodeNo,
        _: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        self.send_data(self.served.read(node.0, offset, length as usize), reply);
    }

    fn readdirplus(&self, _: &Request, node: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectoryPlus) {
        match self.served.list(node.0, offset, &mut reply) {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(errno(&error)),
        }
        self.listener.linger();
    }
}
