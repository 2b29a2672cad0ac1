//! Turns FUSE requests into calls on the covered folder and on the write path (`engine::write`). It decides nothing.
//! A request comes in through `adapter`, and its answer leaves through `reply`.
//!
//! - A *node* is an inode as the kernel knows it, under the covered inode's number. The kernel counts how often it has
//!   been told of a node (its *lookups*), and *forgets* it in the end.
//! - A *handle* is a file that is open for writing. On a tracked file it has a *writer*, through which the gate judges
//!   its edits. A read-only open is only counted.
//! - A *pin* is a descriptor on a node that has lost its last name, which keeps it usable and its number from reuse.
//! - A *stamp* is a hash of a file's attributes, which tells whether it has changed since the kernel was told.
//! - An *echo* is the inotify event that one of the daemon's own changes causes.
//! - A *receipt* is a memo of what a call is doing, so that the next daemon makes it once only (`receipt`, `resume`).
//! - Work goes *aside*, to a thread of its own, if it may wait. Only a few threads take requests.
//!
//! The kernel has checked each caller's permissions. It is told to cache names, attributes and pages for a day, so every
//! change that it didn't make itself must be told to it (`cache`, `beneath`, `front`). Telling it can wait for a lock
//! that it holds until some request is answered, so that is never done on a thread that takes requests.
//!
//! A path can change at any moment beneath the mount. So a file is reached by one name at a time in open folders
//! (`reach`), and `ESTALE` has the kernel look a path up again.

mod adapter;
pub mod attr;
mod beneath;
mod cache;
mod commit_hook;
pub mod connection;
mod control;
mod create;
mod exchange;
mod front;
mod handles;
mod io;
pub mod listen;
mod lookup;
mod nodes;
mod notifier;
mod open;
mod reach;
mod receipt;
mod remove;
mod reply;
mod resume;
mod ruling;
mod setattr;
mod watches;
pub mod window;
mod xattr;

use std::os::fd::AsFd;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use fuser::{Filesystem, Owner, Session};
use nix::sys::resource::{self, Resource};
use nix::sys::stat::{self, Mode};
use nix::unistd;
use parking_lot::{Mutex, RwLock};

pub use adapter::Adapter;
pub use exchange::Answerer;
pub use handles::HoldDeleted;
pub use resume::Unanswered;

use crate::engine::live::Live;
use crate::rules::{Context, Error, Result};
use crate::system::Disk;

/// Locks are taken in this order: the ledger's, `names`, then any one of the rest.
/// None is held while the kernel is notified.
pub struct Fs {
    live: Arc<Live>,
    disk: Arc<Disk>,
    ids: attr::Ids,
    /// Take this after the ledger's locks. It is held exclusively while a name changes on disk and in `nodes`, so the
    /// two agree for whoever shares it.
    names: RwLock<()>,
    /// No other of these locks is taken while this one is held.
    nodes: Mutex<nodes::Nodes>,
    /// No other of these locks is taken while this one is held.
    handles: Mutex<handles::Handles>,
    control: exchange::Control,
    inotify: Option<Arc<nix::sys::inotify::Inotify>>,
    kernel: OnceLock<notifier::Notifier>,
    /// What recovery has changed, until there is a way to the kernel. No other lock is taken while this is held.
    unannounced: Mutex<Vec<front::Announcement>>,
    kernel_info: OnceLock<connection::KernelInfo>,
    listener: OnceLock<listen::Listener>,
    /// The kernel lets a direct-I/O handle be mapped.
    maps_direct_io: AtomicBool,
    /// The mount has been taken away, and serves only those who are still inside.
    detached: AtomicBool,
    descriptor_limit: u64,
    user: Owner,
    /// The daemon keeps its umask for its stores and children, and makes up for it on callers' files.
    umask: u32,
}

impl Fs {
    /// Call it before starting other threads that create files: the umask can't be read without being set.
    pub fn new(live: Arc<Live>, answerer: Answerer) -> Result<Arc<Self>> {
        let disk = Arc::clone(&live.sources.disk);
        let root = stat::fstat(disk.root()).context("can't read the checkout's folder")?;
        let umask = stat::umask(Mode::S_IRWXG | Mode::S_IRWXO);
        stat::umask(umask);
        let inotify = watches::start();
        let mut nodes = nodes::Nodes::new(watches::Watches::new(inotify.clone()));
        nodes.watch(attr::ROOT, disk.root(), b".", watches::Need::Changes);
        let fs = Arc::new(Self {
            live,
            disk,
            ids: attr::Ids::new(&root),
            names: RwLock::default(),
            nodes: Mutex::new(nodes),
            handles: handles::Handles::new().into(),
            control: exchange::Control::new(answerer),
            inotify,
            kernel: OnceLock::new(),
            unannounced: Mutex::default(),
            kernel_info: OnceLock::new(),
            listener: OnceLock::new(),
            maps_direct_io: AtomicBool::new(false),
            detached: AtomicBool::new(false),
            descriptor_limit: resource::getrlimit(Resource::RLIMIT_NOFILE)?.0,
            user: Owner { uid: unistd::geteuid().as_raw(), gid: unistd::getegid().as_raw() },
            umask: umask.bits(),
        });
        let _ = fs.live.ledger.front.set(Arc::<Self>::downgrade(&fs));
        Ok(fs)
    }

    /// Gives the way to the kernel, which exists only once the mount does. Call it before the session runs.
    pub fn connect(self: &Arc<Self>, session: &Session<impl Filesystem>) -> Result<connection::KernelInfo> {
        let _ = self.kernel.set(notifier::Notifier::new(session)?);
        let _ = self.listener.set(listen::Listener::new(session.as_fd().try_clone_to_owned()?));
        self.announce_recovered();
        self.kernel_info.get().copied().ok_or_else(|| Error::new("the kernel hasn't greeted the mount"))
    }

    pub fn keep_deleted_files_with(&self, supervisor: HoldDeleted) {
        self.handles.lock().supervisor = Some(supervisor);
    }

    /// Gives the commands and calls under way a while to finish, and takes no new ones. A request thread that is
    /// asleep stops only after one more request.
    pub fn stop_taking_calls(&self, threads: usize) {
        wait_until(Duration::from_secs(5), || !self.control.is_working());
        wait_until(Duration::from_secs(1), || {
            let have_stopped = self.listener.get().is_none_or(|listener| listener.leave() >= threads);
            have_stopped && !reply::has_work_aside()
        });
    }
}

fn wait_until(limit: Duration, is_over: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_over() && start.elapsed() < limit {
        std::thread::sleep(Duration::from_micros(200));
    }
}
