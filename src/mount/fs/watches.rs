//! The inotify watches on covered folders, and the node that each belongs to.
//!
//! All of a user's programs share one limit on watches, so the daemon takes only a part of it.

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Events, InitFlags, Inotify, WatchDescriptor};
use rustc_hash::FxHashMap;

use super::attr::NodeId;
use crate::system::by_descriptor;

/// These events say that a name came or went.
pub const NAME_EVENTS: Events = Events::IN_CREATE.union(Events::IN_DELETE).union(Events::IN_MOVE);

pub fn start() -> Option<Arc<Inotify>> {
    match Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK) {
        Ok(inotify) => Some(Arc::new(inotify)),
        Err(errno) => {
            tracing::warn!("can't watch for changes beneath the mount: {errno}; raise fs.inotify.max_user_instances");
            None
        }
    }
}

/// What a folder is watched for.
#[derive(Clone, Copy)]
pub enum Need {
    /// A change beneath the mount must reach the journal, or the kernel has been told to cache the folder for long.
    Changes,
    /// The kernel could cache it for longer.
    Speed,
}

/// The lower of the user's limit on watches and the user namespace's.
fn limit() -> usize {
    let settings = ["/proc/sys/fs/inotify/max_user_watches", "/proc/sys/user/max_inotify_watches"];
    let limits = settings.iter().filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok());
    limits.min().unwrap_or(usize::MAX)
}

#[derive(Default)]
pub struct Watches {
    limit: usize,
    inotify: Option<Arc<Inotify>>,
    folders: FxHashMap<WatchDescriptor, NodeId>,
    warned: bool,
}

impl Watches {
    pub fn new(inotify: Option<Arc<Inotify>>) -> Self {
        Self { inotify, limit: limit(), ..Self::default() }
    }

    pub fn add(&mut self, node: NodeId, parent: BorrowedFd<'_>, name: &[u8], need: Need) -> Option<WatchDescriptor> {
        let share = match need {
            Need::Changes => self.limit / 2,
            Need::Speed => self.limit / 4,
        };
        if self.folders.len() >= share {
            self.warn();
            return None;
        }
        // A write through a mapping shows only as a close.
        let events = NAME_EVENTS | Events::IN_MODIFY | Events::IN_ATTRIB | Events::IN_CLOSE_WRITE;
        let how = Events::IN_ONLYDIR | Events::IN_DONT_FOLLOW | Events::from_bits_retain(libc::IN_EXCL_UNLINK);
        let path = [by_descriptor(parent).as_bytes(), b"/", name].concat();
        match self.inotify.as_ref()?.add_watch(&path[..], events | how) {
            Ok(watch) => {
                // The name may have just come to mean a folder that another node watches.
                let watcher = *self.folders.entry(watch).or_insert(node);
                if watcher == node { Some(watch) } else { None }
            }
            Err(errno) => {
                if errno == Errno::ENOSPC {
                    self.warn();
                }
                None
            }
        }
    }

    fn warn(&mut self) {
        if self.inotify.is_some() && !self.warned {
            self.warned = true;
            tracing::warn!("some folders aren't watched, and are slower; raise fs.inotify.max_user_watches");
        }
    }

    pub fn remove(&mut self, watch: WatchDescriptor) {
        let was_known = self.folders.remove(&watch).is_some();
        if was_known && let Some(inotify) = &self.inotify {
            // The kernel has already removed the watch of a deleted folder.
            let _ = inotify.rm_watch(watch);
        }
    }

    pub fn folder(&self, watch: WatchDescriptor) -> Option<NodeId> {
        self.folders.get(&watch).copied()
    }

    pub fn stop_adding(&mut self) {
        self.inotify = None;
    }
}
