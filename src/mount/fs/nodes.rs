//! The node table: what the kernel has been told, by inode and by name.
//! It also holds the tracked folders that the kernel doesn't know, so that their watches have paths.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use fuser::FileType;
use nix::sys::inotify::WatchDescriptor;
use nix::sys::stat::FileStat;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::attr::{self, NodeId, ROOT};
use super::watches::{Need, Watches};
use crate::rules::{RepoPath, Result};
use crate::system::memo::{Inherited, Memo, Topic};

pub type Name = Arc<[u8]>;

/// At most this many folders are kept open, which leaves most of a descriptor limit of 1,024 for open files.
const OPEN_FOLDERS: usize = 256;

pub struct Node {
    /// Each name comes with its folder. Hard links give a node several, and it has none once it is deleted or replaced.
    pub names: SmallVec<[(NodeId, Name); 1]>,
    pub lookups: u64,
    /// The stamp of the file that the kernel's caches reflect.
    pub told: u64,
    pub generation: u32,
    pub kind: FileType,
    /// The next open must drop the cached pages.
    pub doubtful: bool,
    /// The inode is known to be deleted, so whatever next shows its number is another.
    gone: bool,
    folder: Option<Box<Folder>>,
    memo: Memo,
}

/// What the next daemon is told of a node. Its names are borrowed when it is written, and owned when it is read.
#[derive(Serialize, Deserialize)]
struct NodeMemo<Names> {
    id: NodeId,
    generation: u32,
    /// These are only the bits that give the file's type.
    mode: u32,
    lookups: u64,
    is_watched: bool,
    names: Names,
}

#[derive(Default)]
struct Folder {
    children: FxHashMap<Name, NodeId>,
    watch: Option<WatchDescriptor>,
    /// An earlier daemon had a watch, so the kernel may keep what it was told for long.
    was_watched: bool,
    /// How many inotify events our own changes to each name are yet to cause.
    echoes: FxHashMap<Box<[u8]>, u32>,
}

impl Node {
    fn new(kind: FileType, told: u64) -> Self {
        let folder = if kind == FileType::Directory { Some(Box::default()) } else { None };
        Self {
            names: SmallVec::new(),
            lookups: 0,
            told,
            generation: 0,
            kind,
            doubtful: false,
            gone: false,
            folder,
            memo: Memo::default(),
        }
    }

    /// Neither the kernel nor a folder refers to it.
    fn is_unused(&self) -> bool {
        self.lookups == 0 && self.names.is_empty()
    }
}

pub struct Nodes {
    nodes: FxHashMap<NodeId, Node>,
    /// Nodes that lost their last name through the mount, held until the kernel forgets them.
    pins: FxHashMap<NodeId, Arc<File>>,
    open_folders: FxHashMap<NodeId, Arc<File>>,
    pub watches: Watches,
}

impl Nodes {
    pub fn new(watches: Watches) -> Self {
        let nodes = [(ROOT, Node::new(FileType::Directory, 0))].into_iter().collect();
        Self { nodes, pins: FxHashMap::default(), open_folders: FxHashMap::default(), watches }
    }

    /// Takes over the last daemon's table. `deleted` are the open files that it had left with the supervisor.
    pub fn inherit(&mut self, left: &Inherited, deleted: &BTreeMap<NodeId, Arc<File>>) -> Result<()> {
        let memos = left.all::<NodeMemo<Vec<(NodeId, Vec<u8>)>>>(Topic::Node)?;
        // Every folder must be there before names are put in it.
        for &NodeMemo { id, generation, mode, lookups, is_watched, .. } in &memos {
            let mut node = Node { generation, lookups, doubtful: true, ..Node::new(attr::kind(mode), 0) };
            if let Some(folder) = &mut node.folder {
                folder.was_watched = is_watched;
            }
            self.nodes.insert(id, node);
        }
        for NodeMemo { id, names, .. } in memos {
            for (parent, name) in &names {
                self.name(*parent, name, id);
            }
            // A file may have lost its name in the call that the daemon died in.
            if let Some(file) = deleted.get(&id) {
                self.pins.insert(id, Arc::clone(file));
            }
            if let Some(node) = self.nodes.get_mut(&id)
                && node.names.is_empty()
            {
                node.gone = !deleted.contains_key(&id);
                self.note(id);
            }
        }
        Ok(())
    }

    /// Sets the node's memo. Call it after each change to what the kernel relies on.
    pub fn note(&mut self, id: NodeId) {
        if id == ROOT {
            return;
        }
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let memo = NodeMemo {
            id,
            generation: node.generation,
            mode: attr::mode(node.kind),
            lookups: node.lookups,
            is_watched: node.folder.as_ref().is_some_and(|folder| folder.watch.is_some() || folder.was_watched),
            names: &node.names,
        };
        node.memo.set(Topic::Node, &memo);
    }

    pub fn get(&self, node: NodeId) -> Option<&Node> {
        self.nodes.get(&node)
    }

    pub fn get_mut(&mut self, node: NodeId) -> Option<&mut Node> {
        self.nodes.get_mut(&node)
    }

    pub fn ids(&self) -> Vec<NodeId> {
        self.nodes.keys().copied().collect()
    }

    fn folder(&self, node: NodeId) -> Option<&Folder> {
        self.get(node)?.folder.as_deref()
    }

    fn folder_mut(&mut self, node: NodeId) -> Option<&mut Folder> {
        self.get_mut(node)?.folder.as_deref_mut()
    }

    pub fn is_folder(&self, node: NodeId) -> bool {
        self.folder(node).is_some()
    }

    pub fn child(&self, parent: NodeId, name: &[u8]) -> Option<NodeId> {
        self.folder(parent)?.children.get(name).copied()
    }

    pub fn children(&self, parent: NodeId) -> Vec<Name> {
        self.folder(parent).map(|folder| folder.children.keys().cloned().collect()).unwrap_or_default()
    }

    pub fn parent(&self, node: NodeId) -> Option<NodeId> {
        Some(self.get(node)?.names.first()?.0)
    }

    /// Returns `None` for a node that has lost its name, or lies in a folder that has.
    pub fn path(&self, mut node: NodeId) -> Option<RepoPath> {
        let mut parts = SmallVec::<[&[u8]; 16]>::new();
        while node != ROOT {
            // Renames beneath the mount, noticed out of order, can make a loop for a moment.
            if parts.len() >= self.nodes.len() {
                return None;
            }
            let (parent, name) = self.get(node)?.names.first()?;
            parts.push(name);
            node = *parent;
        }
        parts.reverse();
        RepoPath::new(parts.join(&b'/')).ok()
    }

    /// Records that `name` is this inode. `is_open` says that a descriptor keeps the node's number from reuse.
    pub fn admit(&mut self, parent: NodeId, name: &[u8], id: NodeId, stat: &FileStat, is_open: bool) -> &mut Node {
        let kind = attr::kind(stat.st_mode);
        let stamp = attr::stamp(stat);
        let is_held = is_open || self.pins.contains_key(&id) || kind == FileType::Directory;
        if let Some(old) = self.get(id)
            && (old.gone || old.kind != kind || (old.names.is_empty() && !is_held))
        {
            // The disk has given the number to another inode, which a new generation tells the kernel.
            let Node { lookups, generation, .. } = *old;
            self.remove(id);
            // The kernel still owes a forget for the lookups of the earlier inode.
            self.nodes.insert(id, Node { lookups, generation: generation.wrapping_add(1), ..Node::new(kind, stamp) });
        }
        self.nodes.entry(id).or_insert_with(|| Node::new(kind, stamp));
        if self.child(parent, name) != Some(id) {
            if kind == FileType::Directory || stat.st_nlink == 1 {
                self.unname_all(id);
            }
            self.name(parent, name, id);
        }
        let node = self.nodes.entry(id).or_insert_with(|| Node::new(kind, stamp));
        node.doubtful |= node.told != stamp;
        node
    }

    /// As [`Self::admit`], for an inode that is known to be the node's even if that has lost its name.
    pub fn readmit(&mut self, parent: NodeId, name: &[u8], id: NodeId, stat: &FileStat) {
        if let Some(node) = self.get_mut(id) {
            node.gone = false;
        }
        self.admit(parent, name, id, stat, true);
    }

    /// Gives a node one more name, taking it from whichever node had it.
    pub fn name(&mut self, parent: NodeId, name: &[u8], id: NodeId) {
        let displaced = self.unname(parent, name);
        if self.is_folder(parent)
            && let Some(node) = self.get_mut(id)
        {
            let name = Name::from(name);
            node.names.push((parent, Arc::clone(&name)));
            if let Some(folder) = self.folder_mut(parent) {
                folder.children.insert(name, id);
            }
            self.pins.remove(&id);
            self.note(id);
        }
        if let Some(displaced) = displaced {
            self.drop_if_unused(displaced);
        }
    }

    /// Returns the node that had the name, for the caller to name again or pass to `drop_if_unused`.
    pub fn unname(&mut self, parent: NodeId, name: &[u8]) -> Option<NodeId> {
        let id = self.folder_mut(parent)?.children.remove(name)?;
        self.get_mut(id)?.names.retain(|(folder, known)| *folder != parent || **known != *name);
        self.note(id);
        Some(id)
    }

    fn unname_all(&mut self, id: NodeId) {
        for (parent, name) in self.get(id).map(|node| node.names.clone()).unwrap_or_default() {
            self.unname(parent, &name);
        }
    }

    pub fn drop_if_unused(&mut self, id: NodeId) {
        if id != ROOT && self.get(id).is_some_and(Node::is_unused) {
            self.remove(id);
        }
    }

    /// Removes a node, and whatever below it the kernel doesn't know.
    /// Returns the node's pin, since closing that frees the file's blocks and is best done without the lock.
    pub fn remove(&mut self, id: NodeId) -> Option<Arc<File>> {
        self.unname_all(id);
        let pin = self.pins.remove(&id);
        let mut doomed = SmallVec::<[NodeId; 4]>::from_slice(&[id]);
        while let Some(id) = doomed.pop() {
            let Some(folder) = self.nodes.remove(&id).and_then(|node| node.folder) else { continue };
            self.open_folders.remove(&id);
            if let Some(watch) = folder.watch {
                self.watches.remove(watch);
            }
            for child in folder.children.into_values() {
                let Some(node) = self.get_mut(child) else { continue };
                node.names.retain(|(parent, _)| *parent != id);
                if node.is_unused() {
                    doomed.push(child);
                }
                self.note(child);
            }
        }
        pin
    }

    pub fn pin(&mut self, id: NodeId, file: File) {
        if self.get(id).is_some_and(|node| node.names.is_empty() && node.lookups > 0) {
            self.pins.insert(id, Arc::new(file));
        }
    }

    /// A descriptor that is already open on the node, good for `fstat` and the `*at` calls.
    pub fn descriptor(&self, id: NodeId) -> Option<Arc<File>> {
        self.open_folders.get(&id).or_else(|| self.pins.get(&id)).cloned()
    }

    pub fn pinned(&self, id: NodeId) -> Option<Arc<File>> {
        self.pins.get(&id).cloned()
    }

    pub fn keep_open(&mut self, id: NodeId, folder: &Arc<File>) {
        // Without a watch on its parent, nothing would tell that the folder has left the checkout.
        if id == ROOT || self.parent(id).is_some_and(|parent| self.is_watched(parent)) {
            if self.open_folders.len() >= OPEN_FOLDERS {
                self.close_folders();
            }
            self.open_folders.insert(id, Arc::clone(folder));
        }
    }

    pub fn close_folders(&mut self) {
        self.open_folders.clear();
    }

    /// Watches the folder `id`, which is `name` in `parent`.
    pub fn watch(&mut self, id: NodeId, parent: BorrowedFd<'_>, name: &[u8], need: Need) {
        if let Some(Node { folder: Some(folder), .. }) = self.nodes.get_mut(&id)
            && folder.watch.is_none()
        {
            let need = if folder.was_watched { Need::Changes } else { need };
            folder.watch = self.watches.add(id, parent, name, need);
            if folder.watch.is_some() {
                self.note(id);
            }
        }
    }

    pub fn was_watched(&self, id: NodeId) -> bool {
        self.folder(id).is_some_and(|folder| folder.was_watched)
    }

    pub fn unwatch(&mut self, id: NodeId) {
        if let Some(folder) = self.folder_mut(id)
            && let Some(watch) = folder.watch.take()
        {
            folder.echoes = FxHashMap::default();
            self.watches.remove(watch);
        }
    }

    pub fn mark_gone(&mut self, id: NodeId) {
        self.unwatch(id);
        if let Some(node) = self.get_mut(id) {
            node.gone = id != ROOT;
        }
    }

    /// Whether a change to the node beneath the mount would be reported.
    pub fn is_watched(&self, id: NodeId) -> bool {
        let folder = self.folder(id).or_else(|| self.folder(self.parent(id)?));
        folder.is_some_and(|folder| folder.watch.is_some())
    }

    pub fn expect_echo(&mut self, parent: NodeId, name: &[u8]) {
        if let Some(folder) = self.folder_mut(parent)
            && folder.watch.is_some()
        {
            *folder.echoes.entry(name.into()).or_default() += 1;
        }
    }

    /// Whether an event about this name was our own doing.
    pub fn take_echo(&mut self, parent: NodeId, name: &[u8]) -> bool {
        let Some(echoes) = self.folder_mut(parent).map(|folder| &mut folder.echoes) else { return false };
        let Some(count) = echoes.get_mut(name) else { return false };
        *count -= 1;
        if *count == 0 {
            echoes.remove(name);
        }
        if echoes.is_empty() {
            echoes.shrink_to_fit();
        }
        true
    }

    pub fn clear_echoes(&mut self) {
        for folder in self.nodes.values_mut().filter_map(|node| node.folder.as_mut()) {
            folder.echoes = FxHashMap::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit(nodes: &mut Nodes, parent: NodeId, name: &str, id: NodeId, mode: u32, links: u8) -> u32 {
        let mut stat = nix::sys::stat::stat("/").unwrap();
        (stat.st_mode, stat.st_nlink) = (mode, links.into());
        let node = nodes.admit(parent, name.as_bytes(), id, &stat, false);
        node.lookups += 1;
        node.generation
    }

    #[test]
    fn paths_follow_a_folder_that_moved() {
        let mut nodes = Nodes::new(Watches::default());
        admit(&mut nodes, ROOT, "old", 2, libc::S_IFDIR, 2);
        admit(&mut nodes, 2, "file", 3, libc::S_IFREG, 1);
        admit(&mut nodes, ROOT, "new", 2, libc::S_IFDIR, 2);
        assert_eq!((nodes.path(3), nodes.child(ROOT, b"old")), (Some("new/file".into()), None));
    }

    #[test]
    fn hard_links_share_a_node_and_a_reused_number_does_not() {
        let mut nodes = Nodes::new(Watches::default());
        assert_eq!(admit(&mut nodes, ROOT, "a", 2, libc::S_IFREG, 2), 0);
        assert_eq!(admit(&mut nodes, ROOT, "b", 2, libc::S_IFREG, 2), 0);
        nodes.unname(ROOT, b"a");
        assert_eq!(nodes.path(2), Some("b".into()));
        nodes.unname(ROOT, b"b");
        assert_eq!(admit(&mut nodes, ROOT, "c", 2, libc::S_IFREG, 1), 1);
        assert_eq!(nodes.get(2).unwrap().lookups, 3);
    }

    #[test]
    fn a_loop_of_folders_has_no_path() {
        let mut nodes = Nodes::new(Watches::default());
        admit(&mut nodes, ROOT, "a", 2, libc::S_IFDIR, 2);
        admit(&mut nodes, 2, "b", 3, libc::S_IFDIR, 2);
        admit(&mut nodes, 3, "a", 2, libc::S_IFDIR, 2);
        assert_eq!(nodes.path(2), None);
    }
}
