//! The daemon's read-only view of the project's repository.
//!
//! Open it before mounting. After that it starts no process and resolves no path through the mount.

use std::collections::BTreeMap;
use std::sync::Arc;

use git2::{ObjectType, Odb, Oid};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::folder::Folder;
use super::index::Index;
use super::refs::Refs;
use super::{Checkout, Entry, Head, tree};
use crate::base::{Context, Fingerprint, RepoPath, Result};

/// How many tree entries to keep parsed, at about 100 bytes each.
const MAX_CACHED_ENTRIES: usize = 100_000;

pub type Tree = BTreeMap<Vec<u8>, Entry>;

pub struct Project {
    objects: Odb<'static>,
    /// `objects` reaches its files through this descriptor.
    _objects_folder: Folder,
    refs: Refs,
    /// Taken last, like `trees`.
    index: Mutex<Index>,
    trees: Mutex<Trees>,
}

#[derive(Default)]
struct Trees {
    /// By the name of the tree, or of the commit that holds it.
    parsed: FxHashMap<Oid, Arc<Tree>>,
    entries: usize,
}

impl Project {
    pub fn open(checkout: &Checkout) -> Result<Self> {
        let folder = Folder::open(&checkout.common_dir.join("objects"))?;
        let objects = Odb::new()?;
        objects.add_disk_alternate(&format!("{}/", folder.path()))?;
        Ok(Self {
            objects,
            _objects_folder: folder,
            refs: Refs::open(checkout)?,
            index: Index::open(checkout)?.into(),
            trees: Mutex::default(),
        })
    }

    /// Finds objects in that folder too.
    pub fn also_read(&self, objects: &std::path::Path) -> Result<()> {
        Ok(self.objects.add_disk_alternate(&objects.to_string_lossy())?)
    }

    pub fn head(&self) -> Result<Head> {
        self.refs.head()
    }

    pub fn has_ref(&self, short_name: &[u8]) -> bool {
        self.refs.exists(short_name)
    }

    pub fn is_merge(&self, commit: Oid) -> Result<bool> {
        let bytes = tree::read_object(&self.objects, commit, ObjectType::Commit)?;
        Ok(bytes.split(|&byte| byte == b'\n').nth(2).is_some_and(|line| line.starts_with(b"parent ")))
    }

    /// What the index has at `path`.
    pub fn staged(&self, path: &RepoPath) -> Option<Entry> {
        self.index.lock().entry(path)
    }

    /// The file or symlink that a commit has at `path`.
    pub fn entry(&self, commit: Option<Oid>, path: &RepoPath) -> Result<Option<Entry>> {
        Ok(self.folder(commit, &path.parent())?.get(path.name()).copied().filter(Entry::is_file))
    }

    pub fn blob_size(&self, blob: Oid) -> Result<u64> {
        Ok(self.objects.read_header(blob).context(format_args!("can't read blob {blob}"))?.0 as u64)
    }

    pub fn blob(&self, blob: Oid) -> Result<Vec<u8>> {
        tree::read_object(&self.objects, blob, ObjectType::Blob)
    }

    /// The files that differ between two commits, in order.
    pub fn changed_paths(&self, old: Option<Oid>, new: Option<Oid>) -> Result<Vec<RepoPath>> {
        let root = RepoPath::root();
        self.differences(&root, self.folder(old, &root)?, self.folder(new, &root)?)
    }

    /// The files that a commit has anywhere below `folder`, in order.
    pub fn files_under(&self, commit: Option<Oid>, folder: &RepoPath) -> Result<Vec<RepoPath>> {
        self.differences(folder, Arc::default(), self.folder(commit, folder)?)
    }

    /// Whether the index shows that a working file with this fingerprint is that blob after git's filters.
    pub fn index_vouches(&self, path: &RepoPath, blob: Oid, found: &Fingerprint) -> bool {
        self.blob_size(blob).is_ok_and(|size| self.index.lock().vouches(path, blob, size, found))
    }

    /// The size that the index recorded for this blob after git's filters.
    pub fn checked_out_size(&self, path: &RepoPath, blob: Oid) -> Option<u64> {
        self.index.lock().checked_out_size(path, blob)
    }

    /// Whether git leaves this file out of the checkout on purpose.
    pub fn is_sparse(&self, path: &RepoPath) -> bool {
        self.index.lock().is_sparse(path)
    }

    fn differences(&self, top: &RepoPath, old: Arc<Tree>, new: Arc<Tree>) -> Result<Vec<RepoPath>> {
        let (mut files, mut folders) = (Vec::new(), vec![(top.clone(), old, new)]);
        while let Some((folder, old, new)) = folders.pop() {
            for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
                let (before, after) = (old.get(name), new.get(name));
                if before == after {
                    continue;
                }
                if before.into_iter().chain(after).any(Entry::is_file) {
                    files.push(folder.join(name));
                }
                if before.into_iter().chain(after).any(Entry::is_folder) {
                    folders.push((folder.join(name), self.subtree(before)?, self.subtree(after)?));
                }
            }
        }
        files.sort();
        Ok(files)
    }

    /// Empty where the commit has no such folder.
    pub fn folder(&self, commit: Option<Oid>, path: &RepoPath) -> Result<Arc<Tree>> {
        let Some(commit) = commit else { return Ok(Arc::default()) };
        let root = self.cached(commit, || tree::of_commit(&self.objects, commit))?;
        path.parts().try_fold(root, |folder, name| self.subtree(folder.get(name)))
    }

    fn subtree(&self, entry: Option<&Entry>) -> Result<Arc<Tree>> {
        entry
            .filter(|entry| entry.is_folder())
            .map_or_else(|| Ok(Arc::default()), |entry| self.cached(entry.oid, || Ok(entry.oid)))
    }

    fn cached(&self, key: Oid, tree_name: impl FnOnce() -> Result<Oid>) -> Result<Arc<Tree>> {
        if let Some(known) = self.trees.lock().parsed.get(&key) {
            return Ok(Arc::clone(known));
        }
        let bytes = tree::read_object(&self.objects, tree_name()?, ObjectType::Tree)?;
        // git would never check these names out, and a `RepoPath` must not hold them.
        let records = tree::records(&bytes)
            .filter(|record| !matches!(record.name, b"" | b"." | b"..") && !record.name.contains(&b'/'));
        let parsed: Arc<Tree> =
            Arc::new(records.filter_map(|record| Some((record.name.to_vec(), record.entry()?))).collect());
        let mut trees = self.trees.lock();
        if trees.entries > MAX_CACHED_ENTRIES {
            *trees = Trees::default();
        }
        trees.entries += parsed.len() + 1;
        trees.parsed.insert(key, Arc::clone(&parsed));
        Ok(parsed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Disk;
    use crate::git::scratch::Scratch;

    #[test]
    fn follows_the_repository_without_using_its_path() {
        let mut repo = Scratch::new("true");
        let project = Project::open(&repo.checkout).unwrap();
        repo.sh("mv ../repo ../moved");
        repo.checkout.root.set_file_name("moved");
        assert_eq!(project.head().unwrap(), Head { commit: None, branch: Some("main".into()) });

        repo.sh("mkdir d; echo one >d/f; echo same >g; touch -d 2020-01-01 g; git add .; git commit -m one");
        let first = project.head().unwrap().commit;
        assert_eq!(project.files_under(first, &"d".into()).unwrap(), ["d/f".into()]);
        let kept = project.entry(first, &"g".into()).unwrap().unwrap();
        let disk = Disk::open(&repo.checkout.root).unwrap();
        let is_vouched = || project.index_vouches(&"g".into(), kept.oid, &disk.fingerprint(&"g".into()).unwrap());
        assert!(is_vouched());

        repo.sh("rm -r d; echo two >d; git add .; git commit -m two; git gc; echo edit >g; git update-index --skip-worktree d");
        let second = project.head().unwrap().commit;
        assert_eq!(second.unwrap().to_string(), repo.sh("git rev-parse HEAD"));
        assert_eq!(project.changed_paths(first, second).unwrap(), ["d", "d/f"].map(RepoPath::from));
        let blob = project.entry(second, &"d".into()).unwrap().unwrap().oid;
        assert_eq!((project.blob_size(blob).unwrap(), project.blob(blob).unwrap()), (4, b"two\n".to_vec()));
        assert!(!is_vouched() && project.is_sparse(&"d".into()));

        repo.sh("git checkout --detach");
        assert_eq!(project.head().unwrap(), Head { commit: second, branch: None });
    }
}
