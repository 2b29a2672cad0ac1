//! The daemon's read-only view of the project's repository.
//!
//! Open it before mounting. After that it starts no process and resolves no path through the mount.

use std::collections::BTreeMap;
use std::sync::Arc;

use bstr::ByteSlice;
use git2::{ObjectFormat, ObjectType, Odb, Oid};
use nix::errno::Errno;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::folder::Folder;
use super::index::Index;
use super::refs::{Refs, parse_oid};
use super::submodules::Submodules;
use super::{Checkout, Entry, Head, tree};
use crate::rules::{Context, RepoPath, Result, Time};
use crate::system::{Disk, Fingerprint};

/// How many tree entries to keep parsed, at about 100 bytes each.
const MAX_CACHED_ENTRIES: usize = 100_000;

pub type Tree = BTreeMap<Vec<u8>, Entry>;

pub struct Project {
    objects: Odb<'static>,
    /// `objects` reaches its files through this descriptor.
    objects_folder: Folder,
    format: ObjectFormat,
    /// With these, a commit's submodules are folders like any other.
    submodules: Option<Submodules>,
    refs: Refs,
    git_dir: Folder,
    /// Take this lock and the next two after all the others, and only one of them at a time.
    index: Mutex<Index>,
    next_index: Mutex<Index>,
    trees: Mutex<Trees>,
}

#[derive(Default)]
struct Trees {
    /// The key is the name of the tree, or of the commit that holds it.
    parsed: FxHashMap<Oid, Arc<Tree>>,
    /// About how many entries those trees have together.
    entries: usize,
}

fn objects_in(folder: &Folder, format: ObjectFormat) -> Result<Odb<'static>> {
    let objects = Odb::new_ext(format)?;
    objects.add_disk_alternate(&format!("{}/", folder.path()))?;
    Ok(objects)
}

impl Project {
    pub fn open(checkout: &Checkout) -> Result<Self> {
        let folder = Folder::open(&checkout.common_dir.join("objects"))?;
        let format = checkout.object_format();
        Ok(Self {
            objects: objects_in(&folder, format)?,
            objects_folder: folder,
            format,
            submodules: None,
            refs: Refs::open(checkout)?,
            git_dir: Folder::open(&checkout.git_dir)?,
            index: Index::open(checkout)?.into(),
            next_index: Index::next(checkout)?.into(),
            trees: Mutex::default(),
        })
    }

    #[must_use]
    pub fn with_submodules(self, checkout: &Checkout, disk: Arc<Disk>) -> Self {
        Self { submodules: Some(Submodules::new(disk, checkout.root.clone())), ..self }
    }

    /// The length of an object's name, in bytes.
    pub fn name_width(&self) -> usize {
        if self.format == ObjectFormat::Sha256 { 32 } else { tree::SHA1_BYTES }
    }

    /// The submodule of that commit's that this path is in.
    pub fn submodule_of(&self, commit: Option<Oid>, path: &RepoPath) -> Option<RepoPath> {
        let mut folder = RepoPath::root();
        let mut tree = self.folder(commit, &folder).ok()?;
        for name in path.parent().parts() {
            let entry = *tree.get(name)?;
            folder = folder.join(name);
            if entry.mode == tree::SUBMODULE {
                return Some(folder);
            }
            tree = self.subtree(&folder, Some(&entry)).ok()?;
        }
        None
    }

    /// What a submodule's own `HEAD` has at this path of the checkout's. The outer `None` means that this can't be told.
    pub fn entry_in_submodule(&self, folder: &RepoPath, path: &RepoPath) -> Option<Option<Entry>> {
        let head = self.submodules.as_ref()?.attach(folder, &self.objects)?;
        self.entry(Some(head), &RepoPath::cleaned(path.below(folder)?)).ok()
    }

    pub fn head(&self) -> Result<Head> {
        self.refs.head(&[])
    }

    pub fn refs(&self) -> &Refs {
        &self.refs
    }

    /// Makes the commits of the submodule in this folder readable like the project's own.
    pub fn attach_submodule(&self, folder: &RepoPath) {
        if let Some(submodules) = &self.submodules {
            submodules.attach(folder, &self.objects);
        }
    }

    /// When it was committed, in seconds.
    pub(super) fn commit_time(&self, commit: Oid) -> Result<i64> {
        let text = tree::read_object(&self.objects, commit, ObjectType::Commit)?;
        let committer = text.lines().find(|line| line.starts_with(b"committer ")).unwrap_or_default();
        // The line ends with the time and its zone.
        let time = committer.rsplit_str(" ").nth(1).unwrap_or_default();
        Ok(time.to_str_lossy().parse().unwrap_or_default())
    }

    /// The commit that this is, or that this tag names.
    pub(super) fn peeled(&self, oid: Oid) -> Option<Oid> {
        let object = self.objects.read(oid).ok()?;
        match object.kind() {
            ObjectType::Commit => Some(oid),
            ObjectType::Tag => parse_oid(object.data().strip_prefix(b"object ")?),
            _ => None,
        }
    }

    /// The one object whose name starts with these digits.
    pub(super) fn abbreviated(&self, digits: &[u8]) -> Option<Oid> {
        let start = Oid::from_str_ext(digits.to_str().ok()?, self.format).ok()?;
        self.objects.exists_prefix(start, digits.len()).ok()
    }

    /// The newest commit that `commit` shares with each of the others, where there is one.
    pub fn forks(&self, commit: Oid, others: &[Oid]) -> Result<Vec<Oid>> {
        let history = git2::Repository::from_odb(objects_in(&self.objects_folder, self.format)?)?;
        Ok(others.iter().filter_map(|&other| history.merge_base(commit, other).ok()).collect())
    }

    pub fn has_ref(&self, short_name: &[u8]) -> bool {
        self.refs.exists(short_name)
    }

    pub fn parents(&self, commit: Oid) -> Result<Vec<Oid>> {
        tree::parents(&self.objects, commit)
    }

    /// The first line of a commit's message.
    pub fn subject(&self, commit: Oid) -> Result<String> {
        let text = tree::read_object(&self.objects, commit, ObjectType::Commit)?;
        let subject = text.lines().skip_while(|line| !line.is_empty()).nth(1);
        Ok(subject.unwrap_or_default().to_str_lossy().into_owned())
    }

    pub fn is_index_locked(&self) -> bool {
        self.git_dir.fingerprint("index.lock").is_file()
    }

    /// Whether a lock or any other name has come or gone in git's folder since a file was written. git holds the
    /// index's lock while it writes working files.
    pub fn has_worked_since(&self, file: &Fingerprint) -> bool {
        self.git_dir.fingerprint(".").modified >= file.modified
    }

    /// When the working file was written with what the index has at `path`.
    pub fn staged_at(&self, path: &RepoPath) -> Option<Time> {
        let (seconds, nanoseconds) = self.index.lock().modified(path)?;
        Some(Time(seconds * 1000 + nanoseconds / 1_000_000))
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
        let (size, _) = self.objects.read_header(blob).context(format_args!("can't read blob {blob}"))?;
        Ok(size as u64)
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
        let Ok(size) = self.blob_size(blob) else { return false };
        [&self.index, &self.next_index].iter().any(|index| index.lock().vouches(path, blob, size, found))
    }

    /// Whether the file is that entry by the index alone, as `git status` would find without reading it.
    pub fn index_has_as_it_is(&self, path: &RepoPath, entry: Entry, found: &Fingerprint) -> bool {
        let mut index = self.index.lock();
        index.entry(path) == Some(entry) && index.vouches(path, entry.oid, found.size, found)
    }

    /// The size that the index recorded for this blob after git's filters.
    pub fn checked_out_size(&self, path: &RepoPath, blob: Oid) -> Option<u64> {
        [&self.index, &self.next_index].iter().find_map(|index| index.lock().checked_out_size(path, blob))
    }

    /// Whether git leaves this file out of the checkout on purpose.
    pub fn is_sparse(&self, path: &RepoPath) -> bool {
        self.index.lock().is_sparse(path)
    }

    fn differences(&self, top: &RepoPath, old: Arc<Tree>, new: Arc<Tree>) -> Result<Vec<RepoPath>> {
        let mut files = Vec::new();
        let mut folders = vec![(top.clone(), old, new)];
        while let Some((folder, old, new)) = folders.pop() {
            for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
                let before = old.get(name);
                let after = new.get(name);
                if before == after {
                    continue;
                }
                if before.into_iter().chain(after).any(Entry::is_file) {
                    files.push(folder.join(name));
                }
                if before.into_iter().chain(after).any(|entry| self.is_folder(entry)) {
                    let path = folder.join(name);
                    folders.push((path.clone(), self.subtree(&path, before)?, self.subtree(&path, after)?));
                }
            }
        }
        files.sort();
        Ok(files)
    }

    /// The entries of a commit's folder. There are none where the commit has no such folder.
    pub fn folder(&self, commit: Option<Oid>, path: &RepoPath) -> Result<Arc<Tree>> {
        let Some(commit) = commit else { return Ok(Arc::default()) };
        let mut tree = self.cached(commit, || tree::of_commit(&self.objects, commit))?;
        let mut folder = RepoPath::root();
        for name in path.parts() {
            folder = folder.join(name);
            tree = self.subtree(&folder, tree.get(name))?;
        }
        Ok(tree)
    }

    fn is_folder(&self, entry: &Entry) -> bool {
        entry.is_folder() || (entry.mode == tree::SUBMODULE && self.submodules.is_some())
    }

    /// The entries below the entry at `path`. A file has none, and nor has a submodule whose commit isn't here.
    fn subtree(&self, path: &RepoPath, entry: Option<&Entry>) -> Result<Arc<Tree>> {
        let Some(entry) = entry else { return Ok(Arc::default()) };
        if entry.is_folder() {
            return self.cached(entry.oid, || Ok(entry.oid));
        }
        if entry.mode == tree::SUBMODULE
            && let Some(submodules) = &self.submodules
        {
            let tree = self.cached(entry.oid, || {
                submodules.attach(path, &self.objects).ok_or(Errno::ENOENT)?;
                tree::of_commit(&self.objects, entry.oid)
            });
            return Ok(tree.unwrap_or_default());
        }
        Ok(Arc::default())
    }

    /// Returns the tree that is known by this key, or else reads the one that `tree_name` gives and remembers it.
    fn cached(&self, key: Oid, tree_name: impl FnOnce() -> Result<Oid>) -> Result<Arc<Tree>> {
        if let Some(known) = self.trees.lock().parsed.get(&key) {
            return Ok(Arc::clone(known));
        }
        let bytes = tree::read_object(&self.objects, tree_name()?, ObjectType::Tree)?;
        // git would never check these names out, and a `RepoPath` must not hold them.
        let records = tree::records(&bytes, self.name_width())
            .filter(|record| !matches!(record.name, b"" | b"." | b"..") && !record.name.contains(&b'/'));
        let entries = records.filter_map(|record| Some((record.name.to_vec(), record.entry()?)));
        let parsed = Arc::new(Tree::from_iter(entries));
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
    use crate::system::git::scratch::Scratch;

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
