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
    /// Take this lock after all the others.
    open: Mutex<BTreeMap<RepoPath, Submodule>>,
}

struct Submodule {
    refs: Refs,
    /// The project's object database reaches the submodule's objects through this descriptor.
    objects: Folder,
}

/// The repository of the nested checkout in this folder, if it lies within the covered folder.
pub(super) fn git_dir(disk: &Disk, root: &std::path::Path, folder: &RepoPath) -> Option<Folder> {
    let mut path = folder.join(b".git");
    let mut pointer = Vec::new();
    // If `.git` is a folder the read fails, and that folder is the repository. A file says where the repository is.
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
        if let Some(known) = open.get(folder)
            && let Ok(head) = known.refs.head(&[])
        {
            return head.commit;
        }
        let git_dir = git_dir(&self.disk, &self.root, folder)?;
        let submodule =
            Submodule { objects: git_dir.inner(b"objects").ok()?, refs: Refs::new(git_dir.inner(b".").ok()?, git_dir) };
        let head = submodule.refs.head(&[]).ok()?.commit;
        objects.add_disk_alternate(&format!("{}/", submodule.objects.path())).ok()?;
        if let Some(replaced) = open.insert(folder.clone(), submodule) {
            // The object database still has this descriptor's number in a path, so no other file may get that number.
            std::mem::forget(replaced.objects);
        }
        head
    }
}
