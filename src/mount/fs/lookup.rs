//! Looking names up, listing folders, reading attributes, and forgetting.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::time::Duration;

use fuser::{FileAttr, FileType, Generation, ReplyDirectoryPlus};
use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat::FileStat;

use super::attr::{NodeId, ROOT};
use super::control::{self, CONTROL};
use super::reach::{open_in, stat_in};
use super::reply::Entry;
use super::watches::Need;
use super::{Fs, attr, window};
use crate::rules::Result;
use crate::system::syscalls::FolderReader;

/// The size of `fuse_direntplus` before its name.
const LISTED_ENTRY_BYTES: usize = 152;

impl Entry {
    /// An entry that the table has no node for. Node 0 says that the name doesn't exist.
    pub fn bare(attr: FileAttr, lifetime: Duration) -> Self {
        Self { attr, generation: Generation(0), attr_lifetime: lifetime, name_lifetime: lifetime }
    }

    /// An entry in a listing of which the kernel caches nothing.
    fn name_only(id: NodeId, kind: FileType) -> Self {
        Self::bare(attr::blank(id, kind), Duration::ZERO)
    }
}

impl Fs {
    pub(super) fn lookup(&self, parent: NodeId, name: &[u8]) -> Result<Entry> {
        if self.is_control(parent, name) {
            return Ok(Entry::bare(self.control_attr(), Duration::ZERO));
        }
        if let Some(entry) = self.look_up_in_window(parent, name) {
            return entry;
        }
        let folder = self.folder(parent)?;
        // Commands reach the daemon through `.ortak`, so that is made again if it has been deleted.
        if parent == ROOT && name == control::FOLDER && !self.is_detached() && stat_in(&folder, name).is_err() {
            self.live.store.link(&self.disk)?;
        }
        let _names = self.names.read_recursive();
        match stat_in(&folder, name) {
            Ok(stat) => self.admit(parent, &folder, name, &stat),
            Err(Errno::ENOENT) => {
                let lifetime = self.lifetime(&self.nodes.lock(), parent);
                Ok(Entry::bare(attr::blank(0, FileType::RegularFile), lifetime))
            }
            Err(errno) => Err(errno.into()),
        }
    }

    /// Counts one lookup, so the entry must reach the kernel. The caller holds `names`.
    pub(super) fn admit(&self, parent: NodeId, folder: &File, name: &[u8], stat: &FileStat) -> Result<Entry> {
        let id = self.ids.of(stat);
        if id == ROOT {
            // The checkout is bound to a folder inside itself.
            return Err(Errno::ELOOP.into());
        }
        let is_open = self.handles.lock().descriptor(id).is_some();
        let mut nodes = self.nodes.lock();
        let node = nodes.admit(parent, name, id, stat, is_open);
        node.lookups += 1;
        let generation = Generation(node.generation.into());
        nodes.note(id);
        nodes.watch(id, folder.as_fd(), name, Need::Speed);
        let attr_lifetime = self.lifetime(&nodes, id);
        let name_lifetime = self.lifetime(&nodes, parent);
        Ok(Entry { attr: attr::of(id, stat), generation, attr_lifetime, name_lifetime })
    }

    pub(super) fn forget(&self, id: NodeId, lookups: u64) {
        if id == ROOT {
            return;
        }
        let mut nodes = self.nodes.lock();
        let Some(node) = nodes.get_mut(id) else { return };
        node.lookups = node.lookups.saturating_sub(lookups);
        let is_known = node.lookups > 0;
        nodes.note(id);
        if is_known {
            return;
        }
        if nodes.is_folder(id)
            && let Some(path) = nodes.path(id)
        {
            // A tracked folder stays, for its watch.
            drop(nodes);
            if self.live.ledger.folder_is_tracked(&path) {
                return;
            }
            nodes = self.nodes.lock();
        }
        // It may have been looked up again while the lock was free.
        if nodes.get(id).is_none_or(|node| node.lookups > 0) {
            return;
        }
        let pin = nodes.remove(id);
        drop(nodes);
        self.handles.lock().forget(id);
        drop(pin);
    }

    pub(super) fn getattr(&self, node: NodeId) -> Result<(FileAttr, Duration)> {
        if node == CONTROL {
            return Ok((self.control_attr(), Duration::ZERO));
        }
        if window::owns(node) {
            return window::served(node)?.attributes(node);
        }
        let attributes = attr::of(node, &self.stat(node)?);
        Ok((attributes, self.lifetime(&self.nodes.lock(), node)))
    }

    pub(super) fn readlink(&self, node: NodeId) -> Result<Vec<u8>> {
        if window::owns(node) {
            return window::served(node)?.link_target(node);
        }
        Ok(fcntl::readlinkat(self.reach(node)?, "")?.into_vec())
    }

    /// The offsets are the covered folder's own, so they stay valid while it changes and need no open handle.
    pub(super) fn list(&self, node: NodeId, offset: u64, reply: &mut ReplyDirectoryPlus) -> Result<()> {
        if window::owns(node) {
            return window::served(node)?.list(node, offset, reply);
        }
        let mut folder = open_in(&*self.folder(node)?, b".", OFlag::O_DIRECTORY)?;
        if offset != 0 {
            folder.seek(SeekFrom::Start(offset))?;
        }
        // The covered entries are about a quarter of the size of ours; reading more would be wasted.
        let room = reply.remaining_capacity();
        let mut buffer = vec![MaybeUninit::uninit(); (room / 4).clamp(1024, 32 * 1024)];
        let mut entries = FolderReader::new(&folder, &mut buffer);
        while let Some(found) = entries.next_entry() {
            let found = match found {
                Ok(found) => found,
                // The entries so far have been counted as lookups. The next request meets the error.
                Err(_) if reply.remaining_capacity() < room => break,
                Err(errno) => return Err(errno.into()),
            };
            let name = found.name();
            if (LISTED_ENTRY_BYTES + name.len()).next_multiple_of(8) > reply.remaining_capacity() {
                break;
            }
            let kind = attr::kind(found.type_bits());
            let Some(entry) = self.listed(node, &folder, name, kind) else { continue };
            let Entry { attr, generation, attr_lifetime, name_lifetime } = entry;
            let next = found.next_offset();
            let name = OsStr::from_bytes(name);
            let is_full = reply.add_with_ttls(attr.ino, next, name, &attr_lifetime, &name_lifetime, &attr, generation);
            if is_full {
                break;
            }
        }
        Ok(())
    }

    /// The entry for one name in the listing of the folder `node`, or `None` to leave it out.
    fn listed(&self, node: NodeId, folder: &File, name: &[u8], kind: FileType) -> Option<Entry> {
        if name == b"." {
            return Some(Entry::name_only(node, kind));
        }
        if name == b".." {
            return Some(Entry::name_only(self.nodes.lock().parent(node).unwrap_or(ROOT), kind));
        }
        if self.is_control(node, name) {
            return None;
        }
        let _names = self.names.read_recursive();
        match stat_in(folder, name) {
            Ok(stat) => Some(self.admit(node, folder, name, &stat).unwrap_or_else(|_| Entry::name_only(0, kind))),
            Err(Errno::ENOENT) => None,
            Err(_) => Some(Entry::name_only(0, kind)),
        }
    }
}
