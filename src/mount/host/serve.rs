//! Serves a view's still files over FUSE, read-only, as the lower layer of its overlay.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use fuser::{
    FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, LockOwner, OpenFlags, ReplyAttr,
    ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyOpen, Request, Session, SessionACL,
};
use nix::errno::Errno;
use nix::unistd::{getegid, geteuid};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::mount::fs::attr::{self, NodeId, ROOT};
use crate::rules::{Error, RepoPath, Result};
use crate::work::view::{Found, Source, Still};

const FOR_GOOD: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const BRIEFLY: Duration = Duration::from_secs(1);

/// Above any number that a disk gives.
const FIRST_MADE_UP: NodeId = 1 << 62;

struct Server(Mutex<Nodes>);

/// A view is short-lived, so nothing is forgotten.
struct Nodes {
    still: Arc<Still>,
    found: FxHashMap<NodeId, (RepoPath, Found)>,
    ids: FxHashMap<RepoPath, NodeId>,
    listings: FxHashMap<NodeId, Vec<(NodeId, FileType, Vec<u8>)>>,
    open: FxHashMap<u64, File>,
    last_handle: u64,
}

/// Returns when the mount has gone.
pub fn run(still: Arc<Still>, device: OwnedFd) -> Result<()> {
    let root = still.find(&RepoPath::root())?.ok_or(Errno::ENOENT)?;
    let (found, (ids, listings, open)) = (FxHashMap::from_iter([(ROOT, (RepoPath::root(), root))]), Default::default());
    let server = Server(Mutex::new(Nodes { still, found, ids, listings, open, last_handle: 0 }));
    Ok(Session::from_fd(server, device, SessionACL::All, fuser::Config::default())?.run()?)
}

/// The command gets only a number, so a cause that has words is printed.
fn errno(error: Error) -> fuser::Errno {
    if !error.is_bare_errno() {
        anstream::eprintln!("ortak: {error}");
    }
    fuser::Errno::from_i32(error.errno() as i32)
}

impl Nodes {
    fn get(&self, id: NodeId) -> Result<&(RepoPath, Found)> {
        Ok(self.found.get(&id).ok_or(Errno::ESTALE)?)
    }

    /// A file keeps its inode's number where it can, or git would read every file again.
    fn look_up(&mut self, path: &RepoPath) -> Result<NodeId> {
        let known = self.ids.get(path).and_then(|id| Some((*id, &self.found.get(id)?.1)));
        if let Some((id, _)) = known.filter(|(_, found)| !matches!(found.source, Source::Live(_))) {
            return Ok(id);
        }
        let found = self.still.find(path)?.ok_or(Errno::ENOENT)?;
        let is_same_kind =
            |(_, earlier): &(NodeId, &Found)| attr::kind(earlier.stat.st_mode) == attr::kind(found.stat.st_mode);
        let own =
            Some(found.stat.st_ino).filter(|ino| (1..FIRST_MADE_UP).contains(ino) && !self.found.contains_key(ino));
        let id =
            known.filter(is_same_kind).map(|(id, _)| id).or(own).unwrap_or(FIRST_MADE_UP + self.found.len() as u64);
        self.ids.insert(path.clone(), id);
        self.found.insert(id, (path.clone(), found));
        Ok(id)
    }

    /// Only the user's own ids mean anything in the namespace.
    fn attributes(&self, id: NodeId) -> Result<(Duration, FileAttr)> {
        let (_, Found { stat, source }) = self.get(id)?;
        let lifetime = if matches!(source, Source::Live(_)) { BRIEFLY } else { FOR_GOOD };
        Ok((lifetime, FileAttr { nlink: 1, uid: geteuid().as_raw(), gid: getegid().as_raw(), ..attr::of(id, stat) }))
    }

    fn read(&mut self, id: NodeId, handle: u64, offset: u64, length: usize) -> Result<Vec<u8>> {
        if let Some(file) = self.open.get(&handle) {
            let mut bytes = vec![0; length];
            let read = file.read_at(&mut bytes, offset)?;
            bytes.truncate(read);
            return Ok(bytes);
        }
        let (path, found) = self.found.get_mut(&id).ok_or(Errno::ESTALE)?;
        if let Source::Bytes(bytes) = &found.source {
            let rest = bytes.get(offset as usize..).unwrap_or_default();
            return Ok(rest[..length.min(rest.len())].to_vec());
        }
        if let Some(bytes) = self.still.read_unchanged(path, &found.stat, offset, length) {
            return Ok(bytes);
        }
        found.source = Source::Bytes(self.still.content(path, found)?.into());
        self.read(id, handle, offset, length)
    }

    fn list(&mut self, id: NodeId, offset: u64, reply: &mut ReplyDirectory) -> Result<()> {
        if offset == 0 {
            let mut listing = Vec::from([".", ".."].map(|name| (id, FileType::Directory, Vec::from(name))));
            for path in self.still.candidates(&self.get(id)?.0)? {
                match self.look_up(&path) {
                    Ok(child) => {
                        listing.push((child, attr::kind(self.get(child)?.1.stat.st_mode), path.name().to_vec()))
                    }
                    Err(error) if error.errno() == Errno::ENOENT && error.is_bare_errno() => {}
                    Err(error) => return Err(error),
                }
            }
            self.listings.insert(id, listing);
        }
        let rest = (1..).zip(self.listings.get(&id).into_iter().flatten()).skip(offset as usize);
        for (next, (child, kind, name)) in rest {
            if reply.add(INodeNo(*child), next, *kind, OsStr::from_bytes(name)) {
                break;
            }
        }
        Ok(())
    }
}

impl Filesystem for Server {
    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let nodes = &mut *self.0.lock();
        let path = nodes.get(parent.0).map(|(folder, _)| folder.join(name.as_bytes()));
        match path.and_then(|path| nodes.look_up(&path)).and_then(|id| nodes.attributes(id)) {
            Ok((lifetime, attr)) => reply.entry(&lifetime, &attr, Generation(0)),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn getattr(&self, _: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let nodes = &mut *self.0.lock();
        if let Some(path) = nodes.get(node.0).ok().filter(|_| node.0 != ROOT).map(|(path, _)| path.clone()) {
            // A file that has gone keeps its last attributes, for whoever has it open.
            let _ = nodes.look_up(&path);
        }
        match nodes.attributes(node.0) {
            Ok((lifetime, attr)) => reply.attr(&lifetime, &attr),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn readlink(&self, _: &Request, node: INodeNo, reply: ReplyData) {
        let nodes = self.0.lock();
        match nodes.get(node.0).and_then(|(path, found)| nodes.still.content(path, found)) {
            Ok(target) => reply.data(&target),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn open(&self, _: &Request, node: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        let nodes = &mut *self.0.lock();
        let Ok((_, Found { source: Source::Live(path), .. })) = nodes.get(node.0) else {
            return reply.opened(FileHandle(0), FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_NOFLUSH);
        };
        match nodes.still.open_live(path) {
            Ok(file) => {
                nodes.last_handle += 1;
                nodes.open.insert(nodes.last_handle, file);
                reply.opened(FileHandle(nodes.last_handle), FopenFlags::FOPEN_NOFLUSH)
            }
            Err(error) => reply.error(errno(error)),
        }
    }

    fn read(
        &self,
        _: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        match self.0.lock().read(node.0, handle.0, offset, length as usize) {
            Ok(bytes) => reply.data(&bytes),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.0.lock().open.remove(&handle.0);
        reply.ok();
    }

    fn readdir(&self, _: &Request, node: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        match self.0.lock().list(node.0, offset, &mut reply) {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(errno(error)),
        }
    }
}
