//! Turns FUSE requests into calls on the covered folder and on the write path.
//! It decides nothing. `adapter` is the way in; `beneath` keeps the kernel's long-lived caches true.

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
mod listen;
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
pub use handles::Safe;

use crate::engine::live::Live;
use crate::rules::{Context, Error, Result};
use crate::system::Disk;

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
    control: exchange::Control,
    inotify: Option<Arc<nix::sys::inotify::Inotify>>,
    kernel: OnceLock<notifier::Notifier>,
    /// What recovery has changed, until there is a way to the kernel. Its lock comes last.
    unannounced: Mutex<Vec<front::Announcement>>,
    greeting: OnceLock<connection::Greeting>,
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
            greeting: OnceLock::new(),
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
    pub fn connect(self: &Arc<Self>, session: &Session<impl Filesystem>) -> Result<connection::Greeting> {
        let _ = self.kernel.set(notifier::Notifier::new(session)?);
        let _ = self.listener.set(listen::Listener::new(session.as_fd().try_clone_to_owned()?));
        self.announce_recovered();
        self.greeting.get().copied().ok_or_else(|| Error::new("the kernel hasn't greeted the mount"))
    }

    pub fn keep_deleted_files_in(&self, safe: Safe) {
        self.handles.lock().safe = Some(safe);
    }

    /// Gives the commands and calls under way a while to finish, and takes no new ones. A request thread that is
    /// asleep stops only after one more request.
    pub fn fall_silent(&self, threads: usize) {
        let wait = |limit, is_over: &dyn Fn() -> bool| {
            let start = Instant::now();
            while !is_over() && start.elapsed() < Duration::from_secs(limit) {
                std::thread::sleep(Duration::from_micros(200));
            }
        };
        wait(5, &|| !self.control.is_working());
        wait(1, &|| self.listener.get().is_none_or(|it| it.leave() >= threads) && !reply::has_work_aside());
    }
}
