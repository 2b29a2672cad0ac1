//! The repositories of the checkout's submodules, opened from beneath the mount when they are first needed.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use bstr::ByteSlice;
use git2::{Odb, Oid};
use parking_lot::Mutex;

use super::folder::Folder;
use super::refs::Refs;
use crate::rules::{RepoPath, normalize};
use crate::system::Disk;

/// The longest that a `.git` file can sensibly be.
const MAX_POINTER: u64 = 8192;

pub(super) struct Submodules {
    disk: Arc<Disk>,
    root: PathBuf,
    /// Taken last. The project's object database reaches each one's objects through its descriptor.
    open: Mutex<BTreeMap<RepoPath, (Refs, Folder)>>,
}

/// The repository of the nested checkout in this folder, if it lies within the covered folder.
pub(super) fn git_dir(disk: &Disk, root: &std::path::Path, folder: &RepoPath) -> Option<Folder> {
    let (mut path, mut pointer) = (folder.join(b".git"), Vec::new());
    if disk.reader(&path).ok()?.take(MAX_POINTER).read_to_end(&mut pointer).is_ok() {
        let target = pointer.strip_prefix(b"gitdir: ")?.trim_ascii_end().to_path().ok()?;
        let whole = normalize(&root.join(folder.as_path()).join(target));
        path = RepoPath::new(whole.strip_prefix(root).ok()?.as_os_str().as_bytes()).ok()?;
    }
    Folder::open_from(disk.root(), path.as_bytes()).ok()
}

impl Submodules {
    pub fn new(disk: Arc<Disk>, root: PathBuf) -> Self {
        Self { disk, root, open: Mutex::default() }
    }

    /// Makes a submodule's objects readable through `objects`, and returns its `HEAD`.
    pub fn attach(&self, folder: &RepoPath, objects: &Odb) -> Option<Oid> {
        let mut open = self.open.lock();
        if let Some(head) = open.get(folder).and_then(|(refs, _)| refs.head(&[]).ok()) {
            return head.commit;
        }
        let git_dir = git_dir(&self.disk, &self.root, folder)?;
        let (own, refs) = (git_dir.inner(b"objects").ok()?, Refs::new(git_dir.inner(b".").ok()?, git_dir));
        let head = refs.head(&[]).ok()?.commit;
        objects.add_disk_alternate(&format!("{}/", own.path())).ok()?;
        // The descriptor of a repository that has been replaced must keep its number.
        std::mem::forget(open.insert(folder.clone(), (refs, own)).map(|(_, earlier)| earlier));
        head
    }
}
