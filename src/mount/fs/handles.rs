//! The files that are open on the mount. A read-only open is only counted, and has no handle of its own.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::attr::NodeId;
use crate::engine::inputs::Feed;
use crate::engine::write::{Watch, Writer, WriterId};
use crate::rules::Time;
use crate::system::memo::{Memo, Topic};

pub type HandleId = u64;

/// Most read-only opens get this id.
pub const READER: HandleId = 0;

/// A pager or an editor gets this one, since its first read tells whether it shows the file or copies it.
pub const VIEWER: HandleId = HandleId::MAX;

/// A program that git starts for a commit or a push is opened with this one, and reads as the script in `commit_hook`.
pub const COMMIT_HOOK: HandleId = HandleId::MAX - 1;

/// With this one, git's settings read with the lines that `commit_hook` adds.
pub const GIT_SETTINGS: HandleId = HandleId::MAX - 2;

pub fn is_reader(id: HandleId) -> bool {
    matches!(id, READER | VIEWER | COMMIT_HOOK | GIT_SETTINGS)
}

#[derive(Clone)]
pub struct Handle {
    pub id: HandleId,
    pub node: NodeId,
    pub file: Arc<File>,
    /// This is absent for an untracked file.
    pub writer: Option<Arc<Writer>>,
    /// It matters only where there is no writer.
    pub watch: Arc<Watch>,
    pub feed: Arc<Feed>,
    /// Its reads and writes go around the page cache.
    pub direct: bool,
    /// This keeps its [`Opening`] for the next daemon.
    pub _memo: Arc<Memo>,
}

/// How a handle came to be, which is all that another daemon needs to open it again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Opening {
    pub id: HandleId,
    pub node: NodeId,
    pub flags: i32,
    pub direct: bool,
    /// The id of the request that opened it.
    pub call: u64,
    /// The thread whose truncation may follow as part of the same `open` call. A create has none.
    pub opener: Option<u32>,
    pub writer: Option<WriterId>,
}

/// Gives the supervisor a file to hold, or with `None` takes it back.
pub type HoldDeleted = Box<dyn Fn(NodeId, Option<BorrowedFd>) + Send + Sync>;

/// What is going on with a node. It exists only while the node is open or being changed.
#[derive(Default)]
pub struct Activity {
    /// This counts the readers and the writers.
    pub opens: u32,
    /// This counts the edits and invalidations that are under way.
    pub changes: u32,
    /// The readers share this descriptor, which is opened when the first of them misses the page cache.
    pub readable: Option<Arc<File>>,
    /// The thread whose open for writing was last sent back to look the name up again.
    pub sent_back: Option<u32>,
    /// The last daemon counted some of the readers.
    pub is_inherited: bool,
    /// The supervisor holds the file, which has lost its name or is about to.
    is_held: bool,
    /// This tells the next daemon how many readers there are.
    memo: Memo,
    writers: SmallVec<[HandleId; 1]>,
    /// Handles that nothing has been done with yet, each with the thread that opened it.
    unused: SmallVec<[(u32, HandleId); 1]>,
}

#[derive(Default)]
pub struct Handles {
    handles: FxHashMap<HandleId, Handle>,
    active: FxHashMap<NodeId, Activity>,
    last: HandleId,
    pub supervisor: Option<HoldDeleted>,
}

impl Handles {
    /// A daemon's handles have other numbers than any earlier one's.
    pub fn new() -> Self {
        Self { last: Time::now().0.unsigned_abs() << 20, ..Self::default() }
    }

    pub fn next_id(&mut self) -> HandleId {
        self.last += 1;
        self.last
    }

    pub fn count_readers(&mut self, node: NodeId, change: i32) {
        self.update(node, |activity| {
            let writers = activity.writers.len() as u32;
            let readers = (activity.opens - writers).saturating_add_signed(change);
            activity.opens = readers + writers;
            activity.memo.set(Topic::Readers, &(node, readers));
        });
    }

    /// Has the supervisor hold a file that is losing its name, for as long as it is open. The next daemon would have no
    /// other way to it.
    pub fn hold_deleted(&mut self, node: NodeId, file: &File) {
        if let Some(activity) = self.active.get_mut(&node)
            && activity.opens > 0
            && !activity.is_held
            && let Some(supervisor) = &self.supervisor
        {
            activity.is_held = true;
            supervisor(node, Some(file.as_fd()));
        }
    }

    /// The kernel has forgotten the node, so nobody has it open. The count can say otherwise if a daemon died between
    /// counting an open and answering it, since the next one then counts it too.
    pub fn forget(&mut self, node: NodeId) {
        if self.activity(node).is_some_and(|activity| activity.is_inherited) {
            self.count_readers(node, i32::MIN);
        }
    }

    pub fn all(&self) -> Vec<(NodeId, HandleId)> {
        self.handles.values().map(|handle| (handle.node, handle.id)).collect()
    }

    pub fn activity(&self, node: NodeId) -> Option<&Activity> {
        self.active.get(&node)
    }

    /// Changes the node's activity, and drops it if nothing is going on any more.
    pub fn update<T>(&mut self, node: NodeId, change: impl FnOnce(&mut Activity) -> T) -> T {
        let activity = self.active.entry(node).or_default();
        let result = change(activity);
        if activity.opens == 0 && activity.changes == 0 {
            let was_held = activity.is_held;
            self.active.remove(&node);
            if was_held && let Some(supervisor) = &self.supervisor {
                supervisor(node, None);
            }
        }
        result
    }

    pub fn add(&mut self, opening: &Opening, file: Arc<File>, writer: Option<Arc<Writer>>) {
        let &Opening { id, node, direct, opener, .. } = opening;
        self.update(node, |activity| {
            activity.opens += 1;
            activity.writers.push(id);
            if let Some(opener) = opener {
                activity.unused.retain(|(thread, _)| *thread != opener);
                activity.unused.push((opener, id));
            }
        });
        let watch = Watch::new(opener).into();
        self.handles.insert(
            id,
            Handle {
                id,
                node,
                file,
                writer,
                watch,
                feed: Arc::default(),
                direct,
                _memo: Memo::of(Topic::Handle, opening).into(),
            },
        );
    }

    /// Returns the handle, which from now on doesn't count as just opened.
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
        if is_reader(id) {
            self.count_readers(node, -1);
            self.update(node, |activity| {
                // An inherited count may be too high and never reach zero. So the descriptor is closed now, if the file
                // still has a name to be opened by.
                if activity.is_inherited && !activity.is_held {
                    activity.readable = None;
                }
            });
        }
        let handle = self.handles.remove(&id)?;
        self.update(node, |activity| {
            activity.opens -= 1;
            activity.writers.retain(|writer| *writer != id);
            activity.unused.retain(|(_, unused)| *unused != id);
        });
        Some(handle)
    }

    /// Any descriptor that is open on the node.
    pub fn descriptor(&self, node: NodeId) -> Option<Arc<File>> {
        let activity = self.activity(node)?;
        if let Some(readable) = &activity.readable {
            return Some(Arc::clone(readable));
        }
        let writer = self.handles.get(activity.writers.first()?)?;
        Some(Arc::clone(&writer.file))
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
