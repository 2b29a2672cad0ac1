//! Turns FUSE requests into calls on the covered folder and on the write path.
//! It decides nothing. `adapter` is the way in; `beneath` keeps the kernel's long-lived caches true.

mod adapter;
pub mod attr;
mod beneath;
mod cache;
mod commit_hook;
mod control;
mod create;
mod handles;
mod io;
mod listen;
mod lookup;
mod nodes;
mod open;
mod reach;
mod remove;
mod reply;
mod ruling;
mod setattr;
mod watches;
mod xattr;

use std::os::fd::AsFd;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use fuser::{Notifier, Owner, Session};
use nix::sys::resource::{self, Resource};
use nix::sys::stat::{self, Mode};
use nix::unistd;
use parking_lot::{Mutex, RwLock};

pub use adapter::Adapter;
pub use control::Answerer;

use crate::base::{Context, Disk, Result};
use crate::live::Live;

/// Locks are taken in this order: the ledger's, `names`, then any one of the rest.
/// None is held while the kernel is notified.
pub struct Fs {
    live: Arc<Live>,
    disk: Arc<Disk>,
    ids: attr::Ids,
    /// After the ledger's. Exclusive while a name changes on disk and in `nodes`, so that they agree when shared.
    names: RwLock<()>,
    /// Last.
    nodes: Mutex<nodes::Nodes>,
    /// Last.
    handles: Mutex<handles::Handles>,
    control: control::Control,
    inotify: Option<Arc<nix::sys::inotify::Inotify>>,
    kernel: OnceLock<Notifier>,
    listener: OnceLock<listen::Listener>,
    /// The kernel lets a direct-I/O handle be mapped.
    maps_direct_io: AtomicBool,
    /// Unmounted, and serving only those who are still inside.
    detached: AtomicBool,
    descriptor_limit: u64,
    user: Owner,
    /// The daemon keeps its umask for its stores and children, and makes up for it on callers' files.
    umask: u32,
}

impl Fs {
    /// Call it before starting other threads that create files: the umask can't be read without being set.
    pub fn new(live: Arc<Live>, answerer: Answerer) -> Result<Arc<Self>> {
        let disk = Arc::clone(&live.ledger.sources.disk);
        let root = stat::fstat(disk.root()).context("can't read the checkout's folder")?;
        let umask = stat::umask(Mode::S_IRWXG | Mode::S_IRWXO);
        stat::umask(umask);
        let inotify = watches::start();
        let mut nodes = nodes::Nodes::new(watches::Watches::new(inotify.clone()));
        nodes.watch(attr::ROOT, disk.root(), b".");
        Ok(Arc::new(Self {
            live,
            disk,
            ids: attr::Ids::new(&root),
            names: RwLock::default(),
            nodes: Mutex::new(nodes),
            handles: Mutex::default(),
            control: control::Control::new(answerer),
            inotify,
            kernel: OnceLock::new(),
            listener: OnceLock::new(),
            maps_direct_io: AtomicBool::new(false),
            detached: AtomicBool::new(false),
            descriptor_limit: resource::getrlimit(Resource::RLIMIT_NOFILE)?.0,
            user: Owner { uid: unistd::geteuid().as_raw(), gid: unistd::getegid().as_raw() },
            umask: umask.bits(),
        }))
    }

    /// Gives the way to the kernel, which exists only once the mount does. Call it before the session runs.
    pub fn connect(&self, session: &Session<Adapter>) -> Result<()> {
        let _ = self.kernel.set(session.notifier());
        let _ = self.listener.set(listen::Listener::new(session.as_fd().try_clone_to_owned()?));
        Ok(())
    }
}
