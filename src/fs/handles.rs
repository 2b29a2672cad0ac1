//! The files that are open on the mount. A read-only open is only counted, and has no handle of its own.

use std::fs::File;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::attr::NodeId;
use crate::write::Writer;

pub type HandleId = u64;

/// What a read-only open gets.
pub const READER: HandleId = 0;

/// But for a viewer's, whose first read tells whether it shows the file or copies it.
pub const VIEWER: HandleId = HandleId::MAX;

/// And for a program that `git commit` starts, which reads as another.
pub const COMMIT_HOOK: HandleId = HandleId::MAX - 1;

pub fn is_reader(id: HandleId) -> bool {
    matches!(id, READER | VIEWER | COMMIT_HOOK)
}

#[derive(Clone)]
pub struct Handle {
    pub node: NodeId,
    pub file: Arc<File>,
    /// Absent for an untracked file.
    pub writer: Option<Arc<Writer>>,
    /// Its reads and writes go around the page cache.
    pub direct: bool,
}

/// Exists while a node is open or being changed.
#[derive(Default)]
pub struct Activity {
    pub opens: u32,
    /// Tracked writes and invalidations in flight.
    pub changes: u32,
    /// Shared by the readers, and opened when the first of them misses the page cache.
    pub readable: Option<Arc<File>>,
    /// The thread whose open for writing was last sent back to look the name up again.
    pub bounced: Option<u32>,
    writers: SmallVec<[HandleId; 1]>,
    /// Handles that nothing has been done with yet, each with the thread that opened it.
    unused: SmallVec<[(u32, HandleId); 1]>,
}

#[derive(Default)]
pub struct Handles {
    handles: FxHashMap<HandleId, Handle>,
    active: FxHashMap<NodeId, Activity>,
    last: HandleId,
}

impl Handles {
    pub fn activity(&self, node: NodeId) -> Option<&Activity> {
        self.active.get(&node)
    }

    pub fn update<T>(&mut self, node: NodeId, change: impl FnOnce(&mut Activity) -> T) -> T {
        let activity = self.active.entry(node).or_default();
        let result = change(activity);
        if activity.opens == 0 && activity.changes == 0 {
            self.active.remove(&node);
        }
        result
    }

    /// `opener` is the thread whose truncation may follow as part of the same `open` call.
    pub fn add(&mut self, handle: Handle, opener: Option<u32>) -> HandleId {
        self.last += 1;
        let id = self.last;
        self.update(handle.node, |activity| {
            activity.opens += 1;
            activity.writers.push(id);
            activity.unused.retain(|(thread, _)| Some(*thread) != opener);
            activity.unused.extend(opener.map(|thread| (thread, id)));
        });
        self.handles.insert(id, handle);
        id
    }

    /// From now on the handle doesn't count as just opened.
    pub fn use_handle(&mut self, id: HandleId) -> Option<Handle> {
        let handle = self.handles.get(&id)?.clone();
        self.update(handle.node, |activity| activity.unused.retain(|(_, unused)| *unused != id));
        Some(handle)
    }

    pub fn just_opened(&mut self, node: NodeId, tid: u32) -> Option<Handle> {
        let &(_, id) = self.activity(node)?.unused.iter().find(|(thread, _)| *thread == tid)?;
        self.use_handle(id)
    }

    pub fn close(&mut self, node: NodeId, id: HandleId) -> Option<Handle> {
        self.update(node, |activity| {
            activity.opens = activity.opens.saturating_sub(1);
            activity.writers.retain(|writer| *writer != id);
            activity.unused.retain(|(_, unused)| *unused != id);
        });
        self.handles.remove(&id)
    }

    /// Any descriptor that is open on the node.
    pub fn descriptor(&self, node: NodeId) -> Option<Arc<File>> {
        let activity = self.activity(node)?;
        let written = || Some(&self.handles.get(activity.writers.first()?)?.file);
        activity.readable.as_ref().or_else(written).cloned()
    }

    /// Whether anyone has the node open through the page cache.
    pub fn has_cached_opens(&self, node: NodeId) -> bool {
        self.activity(node).is_some_and(|activity| {
            let direct = activity.writers.iter().filter(|id| self.handles.get(id).is_some_and(|handle| handle.direct));
            activity.opens as usize > direct.count()
        })
    }

    /// Open nodes whose covered file hasn't been opened for reading yet.
    pub fn unread(&self) -> Vec<NodeId> {
        self.active.iter().filter(|(_, activity)| activity.readable.is_none()).map(|(node, _)| *node).collect()
    }
}
