//! The project's repository as publishing uses it: libgit2 for objects, and the `git` program for whatever
//! depends on the user's setup. Answers are remembered, since every branch asks much the same.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::process::Command;
use std::rc::Rc;

use bstr::ByteSlice;
use git2::{ObjectFormat, ObjectType, Oid, Repository, RepositoryInitOptions, RepositoryOpenFlags};
use rustc_hash::FxHashMap;

use crate::rules::weave::Mode;
use crate::rules::{Context, Error, RepoPath, Result, text};
use crate::system::AsOid;
use crate::system::git::{self, Checkout, Entry, tree};
use crate::work::view::Version;

/// What a path holds: a file, a submodule, or nothing.
pub type Slot = Option<Entry>;

type Folder = Rc<BTreeMap<Vec<u8>, Entry>>;

/// How many folders to keep parsed.
const MAX_FOLDERS: usize = 20_000;

pub struct Repo<'a> {
    pub checkout: &'a Checkout,
    pub objects: Repository,
    settings: Vec<u8>,
    /// Commits are only looked at, so they need no identity and no signature.
    dry_run: bool,
    /// A bare repository that takes the new objects in place of the project's.
    scratch: Option<tempfile::TempDir>,
    /// These are found by the name of the tree, or of the commit that has it.
    folders: RefCell<FxHashMap<Oid, Folder>>,
    refs: RefCell<FxHashMap<String, Option<Oid>>>,
    forks: RefCell<FxHashMap<(Oid, Oid), Option<Oid>>>,
    pub(super) reached: RefCell<FxHashMap<(Oid, Oid), bool>>,
    worktrees: OnceCell<Vec<u8>>,
}

/// A path at which two trees differ.
pub struct Difference {
    pub path: RepoPath,
    pub old: Slot,
    pub new: Slot,
}

pub fn parse_oid(output: &[u8]) -> Result<Oid> {
    output.trim_ascii().to_str_lossy().oid()
}

impl<'a> Repo<'a> {
    pub fn open(checkout: &'a Checkout, dry_run: bool) -> Result<Self> {
        // `open_bare` wouldn't read where a shallow clone's history ends.
        let how = RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE;
        Ok(Self {
            checkout,
            objects: Repository::open_ext(&checkout.common_dir, how, [""; 0]).context("can't open the repository")?,
            settings: git::run(checkout.git().args(["config", "--list", "-z"]))?,
            dry_run,
            scratch: None,
            folders: RefCell::default(),
            refs: RefCell::default(),
            forks: RefCell::default(),
            reached: RefCell::default(),
            worktrees: OnceCell::new(),
        })
    }

    /// Opens it to be looked at. New objects go to a temporary folder, and last only as long as this value.
    pub fn for_looking(checkout: &'a Checkout) -> Result<Self> {
        let mut repo = Self::open(checkout, true)?;
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let scratch = tempfile::Builder::new().prefix("ortak-").permissions(private).tempdir()?;
        let mut options = RepositoryInitOptions::new();
        let bare =
            Repository::init_opts(scratch.path(), options.bare(true).object_format(repo.objects.object_format()))?;
        let own = checkout.common_dir.join("objects");
        std::fs::write(scratch.path().join("objects/info/alternates"), own.as_os_str().as_encoded_bytes())?;
        repo.objects.set_odb(&bare.odb()?)?;
        repo.scratch = Some(scratch);
        Ok(repo)
    }

    pub fn git(&self) -> Command {
        let mut git = self.checkout.git();
        if let Some(scratch) = &self.scratch {
            git.env("GIT_OBJECT_DIRECTORY", scratch.path().join("objects"));
        }
        git
    }

    /// A key with no value is true, as git has it.
    pub fn setting(&self, key: &str) -> Option<String> {
        for entry in self.settings.rsplit_str("\0") {
            let (name, value) = entry.split_once_str("\n").unwrap_or((entry, b"true"));
            if name == key.as_bytes() {
                return Some(value.to_str_lossy().into_owned());
            }
        }
        None
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.setting(key).is_some_and(|value| git2::Config::parse_bool(value).unwrap_or(false))
    }

    /// Returns the commit that a branch, a tag or any other revision names.
    pub fn resolve(&self, name: &str) -> Option<Oid> {
        self.remembered(name, || {
            let found =
                git::run(self.git().args(["rev-parse", "-q", "--verify", "--end-of-options"]).arg(name)).ok()?;
            Some(self.objects.find_object(parse_oid(&found).ok()?, None).ok()?.peel_to_commit().ok()?.id())
        })
    }

    /// `name` is a ref's full name.
    pub fn reference(&self, name: &str) -> Option<Oid> {
        self.remembered(name, || self.objects.refname_to_id(name).ok())
    }

    fn remembered(&self, name: &str, find: impl FnOnce() -> Option<Oid>) -> Option<Oid> {
        *self.refs.borrow_mut().entry(name.to_owned()).or_insert_with(find)
    }

    /// Call this when refs have moved.
    pub fn forget_refs(&self) {
        self.refs.borrow_mut().clear();
    }

    pub fn tip(&self, branch: &str) -> Option<Oid> {
        self.reference(&format!("refs/heads/{branch}"))
    }

    /// Returns where the remote had the branch when it was last fetched or pushed.
    pub fn remote_tip(&self, branch: &str) -> Option<Oid> {
        self.reference(&format!("refs/remotes/{}/{branch}", self.remote()))
    }

    /// Returns the remote that tasks' branches are pushed to.
    pub fn remote(&self) -> String {
        self.setting("ortak.remote").unwrap_or_else(|| "origin".to_owned())
    }

    /// Returns the command that every branch must pass. It is one of git's settings, which no clone brings along.
    pub fn own_check(&self) -> Option<String> {
        self.setting("ortak.check").filter(|command| !command.trim().is_empty())
    }

    /// Returns the remote that a local branch follows, and that branch's name there.
    pub fn upstream_of(&self, branch: &str) -> Option<(String, String)> {
        let remote = self.setting(&format!("branch.{branch}.remote")).filter(|remote| remote != ".")?;
        let merge = self.setting(&format!("branch.{branch}.merge"))?;
        Some((remote, merge.strip_prefix("refs/heads/")?.to_owned()))
    }

    pub fn upstream_tip(&self, branch: &str) -> Option<Oid> {
        let (remote, name) = self.upstream_of(branch)?;
        self.reference(&format!("refs/remotes/{remote}/{name}"))
    }

    /// Returns the commit of that name, unless it has been pruned.
    pub fn existing(&self, name: &str) -> Option<Oid> {
        Some(self.objects.find_commit(name.oid().ok()?).ok()?.id())
    }

    /// Returns the newest commit that both have.
    pub fn fork(&self, a: Oid, b: Oid) -> Option<Oid> {
        *self.forks.borrow_mut().entry((a.min(b), a.max(b))).or_insert_with(|| self.objects.merge_base(a, b).ok())
    }

    /// A commit contains itself. One that has been pruned is in nothing.
    pub fn contains(&self, commit: Oid, ancestor: Oid) -> bool {
        commit == ancestor || self.fork(commit, ancestor) == Some(ancestor)
    }

    /// Returns the commits that `new` has and the `old` ones lack, oldest first.
    pub fn commits_between(&self, old: &[Oid], new: Oid) -> Result<Vec<Oid>> {
        let mut walk = self.objects.revwalk()?;
        walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::REVERSE)?;
        walk.push(new)?;
        for &old in old {
            walk.hide(old)?;
        }
        Ok(walk.collect::<Result<_, _>>()?)
    }

    /// Returns the length of an object's name, in bytes.
    pub fn name_width(&self) -> usize {
        if self.objects.object_format() == ObjectFormat::Sha256 { 32 } else { tree::SHA1_BYTES }
    }

    /// `root` is a commit or a tree, as it is wherever files are looked up here. With none, the tree is empty.
    pub fn tree_of(&self, root: Option<Oid>) -> Result<Oid> {
        let objects = self.objects.odb()?;
        let Some(root) = root else { return Ok(objects.write(ObjectType::Tree, b"")?) };
        let (_, kind) = objects.read_header(root).context(format_args!("can't read {root}"))?;
        if kind == ObjectType::Tree { Ok(root) } else { tree::of_commit(&objects, root) }
    }

    fn folder(&self, root: Option<Oid>) -> Result<Folder> {
        let Some(root) = root else { return Ok(Folder::default()) };
        if let Some(known) = self.folders.borrow().get(&root) {
            return Ok(Rc::clone(known));
        }
        let objects = self.objects.odb()?;
        let object = objects.read(root).context(format_args!("can't read {root}"))?;
        let folder = if object.kind() == ObjectType::Tree {
            let mut entries = BTreeMap::new();
            for record in tree::records(object.data(), self.name_width()) {
                // git would never check the other names out, and a `RepoPath` must not hold them.
                if !matches!(record.name, b"" | b"." | b"..") && !record.name.contains(&b'/') {
                    entries.extend(record.entry().map(|entry| (record.name.to_vec(), entry)));
                }
            }
            Rc::new(entries)
        } else {
            self.folder(Some(tree::of_commit(&objects, root)?))?
        };
        let mut folders = self.folders.borrow_mut();
        if folders.len() > MAX_FOLDERS {
            folders.clear();
        }
        folders.insert(root, Rc::clone(&folder));
        Ok(folder)
    }

    /// Returns the tree of the folder at this path.
    fn subtree(&self, root: Option<Oid>, path: &RepoPath) -> Result<Option<Oid>> {
        let mut tree = root;
        for name in path.parts() {
            tree = as_tree(self.folder(tree)?.get(name));
        }
        Ok(tree)
    }

    pub fn entry(&self, root: Option<Oid>, path: &RepoPath) -> Result<Slot> {
        Ok(as_slot(self.folder(self.subtree(root, &path.parent())?)?.get(path.name())))
    }

    /// Returns them in the order of their paths.
    pub fn differences(&self, old: Option<Oid>, new: Option<Oid>) -> Result<Vec<Difference>> {
        self.differences_below(&RepoPath::root(), old, new)
    }

    pub fn files_under(&self, root: Option<Oid>, folder: &RepoPath) -> Result<Vec<RepoPath>> {
        let found = self.differences_below(folder, None, self.subtree(root, folder)?)?;
        Ok(found.into_iter().map(|difference| difference.path).collect())
    }

    fn differences_below(&self, top: &RepoPath, old: Option<Oid>, new: Option<Oid>) -> Result<Vec<Difference>> {
        let mut found = Vec::new();
        let mut folders = vec![(top.clone(), old, new)];
        while let Some((folder, old, new)) = folders.pop() {
            let old = self.folder(old)?;
            let new = self.folder(new)?;
            for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
                let before = old.get(name);
                let after = new.get(name);
                if as_slot(before) != as_slot(after) {
                    found.push(Difference { path: folder.join(name), old: as_slot(before), new: as_slot(after) });
                }
                if as_tree(before) != as_tree(after) {
                    folders.push((folder.join(name), as_tree(before), as_tree(after)));
                }
            }
        }
        found.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }

    /// git fetches a blob that a partial clone lacks.
    pub fn blob(&self, blob: Oid) -> Result<Vec<u8>> {
        tree::read_object(&self.objects.odb()?, blob, ObjectType::Blob)
            .or_else(|_| git::run(self.git().args(["cat-file", "blob", &blob.to_string()])))
    }

    /// Returns a file as git would check it out.
    pub fn checked_out(&self, slot: Slot, path: &RepoPath) -> Result<Option<Version>> {
        let Some(Entry { oid, mode }) = slot else { return Ok(None) };
        let mode = Mode::from_bits(mode);
        let bytes = if mode == Mode::Symlink {
            self.blob(oid)?
        } else {
            git::run(self.git().args(["cat-file", "--filters", "--path"]).arg(path.as_path()).arg(oid.to_string()))?
        };
        Ok(Some(Version { mode, bytes: bytes.into() }))
    }

    /// Stores a file as `git add` would.
    pub fn store(&self, path: &RepoPath, version: &Version) -> Result<Entry> {
        let mut git = self.git();
        git.args(["hash-object", "-w", "--stdin"]);
        if version.mode != Mode::Symlink {
            git.arg("--path").arg(path.as_path());
        }
        Ok(Entry { oid: parse_oid(&git::run_with_input(&mut git, &version.bytes)?)?, mode: version.mode.git_bits() })
    }

    /// Commits as `git commit` would, with the user's identity and signature.
    pub fn commit(&self, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        let mut git = self.git();
        git.args(["commit-tree", &tree.to_string()]);
        for parent in parents {
            git.args(["-p", &parent.to_string()]);
        }
        if self.dry_run {
            for key in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
                git.env(key, "ortak");
            }
        } else if self.is_on("commit.gpgsign") {
            // Unlike `git commit`, `commit-tree` doesn't read this setting.
            git.arg("-S");
        }
        let hint = "Publishing commits as `git commit` would: check user.name, user.email and any signing settings.";
        parse_oid(&git::run_with_input(&mut git, message.as_bytes()).map_err(|error| error.hint(hint))?)
    }

    /// Makes a commit with the author, committer and times of `like`, so that the same call gives the same commit again.
    pub fn commit_like(&self, like: Oid, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        let like = self.objects.find_commit(like)?;
        let parents = parents.iter().map(|&id| self.objects.find_commit(id)).collect::<Result<Vec<_>, _>>()?;
        let tree = self.objects.find_tree(tree)?;
        Ok(self.objects.commit(None, &like.author(), &like.committer(), message, &tree, &Vec::from_iter(&parents))?)
    }

    pub fn message(&self, commit: Oid) -> Result<String> {
        Ok(String::from_utf8_lossy(self.objects.find_commit(commit)?.message_bytes()).into_owned())
    }

    pub fn first_parent(&self, commit: Oid) -> Result<Option<Oid>> {
        Ok(self.objects.find_commit(commit)?.parent_ids().next())
    }

    /// Fails for a branch that any worktree has checked out, since moving it would change what `git status` says there.
    pub fn require_not_checked_out(&self, branch: &str) -> Result<()> {
        if self.worktrees.get().is_none() {
            let listed = git::run(self.git().args(["worktree", "list", "--porcelain"]))?;
            self.worktrees.get_or_init(|| listed);
        }
        let mut lines = self.worktrees.get().into_iter().flat_map(|listed| listed.lines());
        if lines.any(|line| line.strip_prefix(b"branch refs/heads/") == Some(branch.as_bytes())) {
            return Err(Error::new(format!("the branch {} is checked out, so it can't be moved", text::line(branch)))
                .hint("Switch that worktree to another branch, or publish with --branch NAME."));
        }
        Ok(())
    }
}

fn as_slot(entry: Option<&Entry>) -> Slot {
    entry.copied().filter(|entry| !entry.is_folder())
}

fn as_tree(entry: Option<&Entry>) -> Option<Oid> {
    entry.filter(|entry| entry.is_folder()).map(|entry| entry.oid)
}
