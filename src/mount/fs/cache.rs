//! How long the kernel may keep what it is told, and taking it back.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use fuser::INodeNo;
use nix::sys::stat::{self, FileStat};

use super::attr::NodeId;
use super::nodes::Nodes;
use super::{Fs, attr, reply};
use crate::rules::Result;

/// The kernel may keep what it is told for this long where a change beneath the mount would be reported.
const WATCHED: Duration = Duration::from_secs(24 * 60 * 60);
/// Elsewhere it may keep it for no longer than the watcher takes to hear of a change.
const UNWATCHED: Duration = Duration::from_millis(10);

/// While one exists, the node's cached pages may be behind the file.
pub struct StalePages {
    fs: Arc<Fs>,
    node: NodeId,
}

impl Drop for StalePages {
    fn drop(&mut self) {
        self.fs.handles.lock().update(self.node, |activity| activity.changes -= 1);
    }
}

impl StalePages {
    /// Drops the node's caches on a side thread, and then calls `then`. A request that the kernel sends with a page
    /// locked or writeback stopped (a cached write, a truncation) must not wait for `then`: that deadlocks.
    pub fn invalidate(self, then: impl FnOnce() + Send + 'static) {
        self.invalidate_range(0, 0, then);
    }

    /// As [`Self::invalidate`], for some of the pages. A length of 0 runs to the end.
    pub fn invalidate_range(self, offset: u64, length: usize, then: impl FnOnce() + Send + 'static) {
        reply::aside(move || {
            self.fs.notify_inode(self.node, offset.cast_signed(), length as i64);
            drop(self);
            then();
        });
    }
}

impl Fs {
    pub(super) fn lifetime(&self, nodes: &Nodes, node: NodeId) -> Duration {
        if self.is_detached() {
            Duration::ZERO
        } else if nodes.is_watched(node) {
            WATCHED
        } else {
            UNWATCHED
        }
    }

    /// Has the next open of the node drop its cached pages.
    pub(super) fn doubt_pages(&self, node: NodeId) {
        if let Some(node) = self.nodes.lock().get_mut(node) {
            node.doubtful = true;
        }
    }

    pub(super) fn is_detached(&self) -> bool {
        self.detached.load(Ordering::SeqCst)
    }

    pub(super) fn mark_stale(self: &Arc<Self>, node: NodeId) -> StalePages {
        self.handles.lock().update(node, |activity| activity.changes += 1);
        StalePages { fs: Arc::clone(self), node }
    }

    /// Runs a change that the kernel knows of, so that its inotify echo finds nothing to invalidate.
    pub(super) fn own_change<T>(
        &self,
        node: NodeId,
        file: &File,
        change: impl FnOnce(&FileStat) -> Result<T>,
    ) -> Result<T> {
        let before = stat::fstat(file)?;
        let result = change(&before);
        if let Ok(after) = stat::fstat(file) {
            self.restamp(node, &before, &after);
        }
        result
    }

    /// A change from beneath that came first and hasn't been noticed yet must stay noticeable.
    pub(super) fn restamp(&self, node: NodeId, before: &FileStat, after: &FileStat) {
        if let Some(node) = self.nodes.lock().get_mut(node)
            && node.told == attr::stamp(before)
        {
            node.told = attr::stamp(after);
        }
    }

    /// Whether the file differs from what the kernel holds, in which case the caller must invalidate it.
    pub(super) fn take_difference(&self, node: NodeId) -> bool {
        let Ok(stat) = self.stat(node) else { return false };
        let stamp = attr::stamp(&stat);
        let mut nodes = self.nodes.lock();
        let Some(node) = nodes.get_mut(node) else { return false };
        let differs = node.told != stamp;
        node.told = stamp;
        differs
    }

    /// This waits for no request, so it is safe while answering one.
    pub(super) fn drop_attributes(&self, node: NodeId) {
        if let Some(kernel) = self.kernel.get()
            && let Err(error) = kernel.direct.inval_inode(INodeNo(node), -1, 0)
        {
            tracing::debug!("can't drop the attributes of node {node}: {error}");
        }
    }

    /// Drops the node's attributes, and its pages or its listing. Never call it from a thread that answers requests.
    pub(super) fn drop_content(&self, node: NodeId) {
        self.notify_inode(node, 0, 0);
    }

    /// Drops a name. Never call it from a thread that answers requests.
    pub(super) fn drop_entry(&self, parent: NodeId, name: &[u8]) {
        let name = OsStr::from_bytes(name).to_owned();
        self.notify(move |kernel| kernel.inval_entry(INodeNo(parent), &name));
    }

    /// Has the kernel ask again, without cutting off whoever works in a folder that is still there.
    pub(super) fn expire_entry(&self, parent: NodeId, name: &[u8]) {
        let owned = OsStr::from_bytes(name).to_owned();
        if !self.notify(move |kernel| kernel.expire_entry(INodeNo(parent), &owned)) {
            // Before Linux 6.2 a name can only be dropped, which would do that to a folder.
            let nodes = self.nodes.lock();
            let is_folder = nodes.child(parent, name).is_some_and(|child| nodes.is_folder(child));
            drop(nodes);
            if !is_folder {
                self.drop_entry(parent, name);
            }
        }
    }

    fn notify_inode(&self, node: NodeId, offset: i64, length: i64) {
        self.notify(move |kernel| kernel.inval_inode(INodeNo(node), offset, length));
    }

    /// Tells the kernel something, and says whether that worked. Before the mount exists, it has nothing cached.
    fn notify(&self, call: impl FnOnce(&fuser::Notifier) -> std::io::Result<()> + Send + 'static) -> bool {
        if let Some(kernel) = self.kernel.get()
            && let Err(error) = kernel.tell(call)
        {
            tracing::debug!("can't drop a cache of the kernel's: {error}");
            return false;
        }
        true
    }
}
