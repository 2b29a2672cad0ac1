//! A view's still files as the nodes of a read-only filesystem, which is the lower layer of its overlay.
//!
//! A host serves them on a mount of its own (`host::serve`). In a sandbox, which has no FUSE device, the daemon serves
//! them in a folder of its mount (`fs::window`).

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use fuser::{FileAttr, Generation, ReplyDirectoryPlus};
use nix::errno::Errno;
use nix::unistd::{getegid, geteuid};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::fs::attr::{self, NodeId, ROOT};
use crate::rules::{RepoPath, Result};
use crate::work::view::{Found, Still};

const FOR_GOOD: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const BRIEFLY: Duration = Duration::from_secs(1);

/// This is above any number that a disk gives, and still exact as a floating-point number, which Node makes of it.
const FIRST_MADE_UP: NodeId = 1 << 52;

/// A view is short-lived, so no node is ever forgotten.
pub struct Served {
    still: Arc<Still>,
    root: NodeId,
    user: (u32, u32),
    /// No other lock is taken while this one is held.
    table: RwLock<Table>,
}

#[derive(Default)]
struct Table {
    nodes: FxHashMap<NodeId, Arc<Node>>,
    ids: FxHashMap<RepoPath, NodeId>,
}

struct Node {
    id: NodeId,
    path: RepoPath,
    found: Found,
    /// No other lock is taken while this one is held.
    listing: Mutex<Option<Arc<[Arc<Node>]>>>,
}

/// What the kernel is told of a name. The node 0 says that there is no such name.
pub struct Told {
    pub attr: FileAttr,
    pub attr_lifetime: Duration,
    pub name_lifetime: Duration,
}

impl Served {
    /// The nodes of a mount of its own have `root` 1. Any others are numbered upwards from their `root`.
    pub fn new(still: Arc<Still>, root: NodeId) -> Result<Self> {
        let path = RepoPath::root();
        let found = still.find(&path)?.ok_or(Errno::ENOENT)?;
        let mut table = Table::default();
        table.nodes.insert(root, Arc::new(Node { id: root, path, found, listing: Mutex::default() }));
        Ok(Self { still, root, user: (geteuid().as_raw(), getegid().as_raw()), table: RwLock::new(table) })
    }

    pub fn still(&self) -> &Still {
        &self.still
    }

    fn node(&self, id: NodeId) -> Result<Arc<Node>> {
        Ok(self.table.read().nodes.get(&id).cloned().ok_or(Errno::ESTALE)?)
    }

    pub fn is_at(&self, id: NodeId, path: &str) -> bool {
        self.node(id).is_ok_and(|node| node.path.as_bytes() == path.as_bytes())
    }

    fn lifetime(&self, path: &RepoPath) -> Duration {
        if self.still.stands_still(path) { FOR_GOOD } else { BRIEFLY }
    }

    /// A file keeps its inode's number where it can, or git would read every file again.
    fn admit(&self, table: &mut Table, path: RepoPath, found: Found) -> Arc<Node> {
        let mut id = None;
        if let Some(known) = table.ids.get(&path).and_then(|id| table.nodes.get(id)) {
            if known.found.stat == found.stat || self.still.stands_still(&path) {
                return Arc::clone(known);
            }
            // A file of git's that has changed is another node, since the kernel keeps the old one's pages.
            if known.found.is_folder() && found.is_folder() {
                id = Some(known.id);
            }
        }
        let ino = found.stat.ino;
        let count = table.nodes.len() as u64;
        let id = match id {
            Some(id) => id,
            None if self.root != ROOT => self.root + count,
            None if (1..FIRST_MADE_UP).contains(&ino) && !table.nodes.contains_key(&ino) => ino,
            None => FIRST_MADE_UP + count,
        };
        let node = Arc::new(Node { id, path: path.clone(), found, listing: Mutex::default() });
        table.ids.insert(path, id);
        table.nodes.insert(id, Arc::clone(&node));
        node
    }

    /// Only the user's own ids mean anything in the view's namespace.
    fn attr(&self, node: &Node) -> FileAttr {
        let stat = &node.found.stat;
        let modified = attr::time(stat.modified.0, stat.modified.1);
        FileAttr {
            size: stat.size,
            blocks: stat.size.div_ceil(512),
            atime: modified,
            mtime: modified,
            ctime: attr::time(stat.changed.0, stat.changed.1),
            perm: (stat.mode & 0o7777) as u16,
            uid: self.user.0,
            gid: self.user.1,
            ..attr::blank(node.id, attr::kind(stat.mode))
        }
    }

    /// An entry's inode number is always its node's. Where that isn't the file's own, the kernel is made to ask again.
    fn told(&self, node: &Node) -> Told {
        let name_lifetime = self.lifetime(&node.path);
        let attr_lifetime = if self.root == ROOT { name_lifetime } else { Duration::ZERO };
        Told { attr: self.attr(node), attr_lifetime, name_lifetime }
    }

    pub fn root(&self) -> Result<Told> {
        Ok(self.told(&*self.node(self.root)?))
    }

    pub fn look_up(&self, parent: NodeId, name: &[u8]) -> Result<Told> {
        let path = self.node(parent)?.path.join(name);
        if self.still.stands_still(&path) {
            let table = self.table.read();
            if let Some(known) = table.ids.get(&path).and_then(|id| table.nodes.get(id)) {
                return Ok(self.told(known));
            }
        }
        let Some(found) = self.still.find(&path)? else {
            let lifetime = self.lifetime(&path);
            return Ok(Told { attr: attr::blank(0, attr::kind(0)), attr_lifetime: lifetime, name_lifetime: lifetime });
        };
        let node = self.admit(&mut self.table.write(), path, found);
        Ok(self.told(&node))
    }

    pub fn attributes(&self, id: NodeId) -> Result<(FileAttr, Duration)> {
        let node = self.node(id)?;
        let mut attr = self.attr(&node);
        if self.root != ROOT {
            let ino = node.found.stat.ino;
            attr.ino.0 = if ino == 0 { FIRST_MADE_UP + (id - self.root) } else { ino };
        }
        Ok((attr, self.lifetime(&node.path)))
    }

    pub fn link_target(&self, id: NodeId) -> Result<Vec<u8>> {
        let node = self.node(id)?;
        self.still.content(&node.path, &node.found)
    }

    pub fn read(&self, id: NodeId, offset: u64, length: usize) -> Result<Vec<u8>> {
        let node = self.node(id)?;
        self.still.read(&node.path, &node.found, offset, length)
    }

    fn listing(&self, folder: &Node) -> Result<Arc<[Arc<Node>]>> {
        if let Some(listing) = &*folder.listing.lock() {
            return Ok(Arc::clone(listing));
        }
        let entries = self.still.list(&folder.path)?;
        let mut table = self.table.write();
        let listing = entries.into_iter().map(|(path, found)| self.admit(&mut table, path, found)).collect();
        drop(table);
        Ok(Arc::clone(folder.listing.lock().get_or_insert(listing)))
    }

    pub fn list(&self, id: NodeId, offset: u64, reply: &mut ReplyDirectoryPlus) -> Result<()> {
        let folder = self.node(id)?;
        if offset == 0 && !self.still.stands_still(&folder.path) {
            *folder.listing.lock() = None;
        }
        let listing = self.listing(&folder)?;
        let dots = [&b"."[..], b".."].map(|name| (name, &*folder));
        let entries = dots.into_iter().chain(listing.iter().map(|node| (node.path.name(), &**node)));
        for (index, (name, node)) in entries.enumerate().skip(offset as usize) {
            let Told { attr, attr_lifetime, name_lifetime } = self.told(node);
            let next = index as u64 + 1;
            let name = OsStr::from_bytes(name);
            if reply.add_with_ttls(attr.ino, next, name, &attr_lifetime, &name_lifetime, &attr, Generation(0)) {
                break;
            }
        }
        Ok(())
    }
}
