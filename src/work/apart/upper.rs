//! Reads an overlay's upper layer as a tree: the lower commit's files, with what has been written and deleted since.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use git2::Oid;
use nix::errno::Errno;

use crate::rules::{Context, LIMITS, RepoPath, Result, Time};
use crate::system::config::Config;
use crate::system::content::is_placeholder_name;
use crate::system::git::{self, Checkout, Covered, Project, Tracked, is_dependency_folder, tree};
use crate::system::syscalls::{locks, xattr};
use crate::system::{Disk, Fingerprint, by_descriptor, clock};
use crate::work::publish::{Draft, Reason, Repo, parse_oid};

/// The overlay's mark on a folder that hides the lower one, as it does on one that was removed and made anew.
pub const OPAQUE: &str = "user.overlay.opaque";

const POLL: Duration = Duration::from_millis(50);

/// How often to read a running view again when git can't, as it can't a file that shrinks meanwhile.
const ATTEMPTS: usize = 4;

/// What to make of a file that a program in the view is still writing.
#[derive(Clone, Copy, PartialEq)]
pub enum Saves {
    AsTheyAre,
    /// It is waited for, and else counts as it was at the last stage. No branch is to get half a file.
    OnlyWhole,
}

pub struct Upper<'a> {
    pub repo: &'a Repo<'a>,
    pub path: &'a Path,
    pub lower: Oid,
    /// The last stage's tree. Its files are work whatever the ignore rules say.
    pub last_stage: Oid,
    /// A way to the covered folder, while the checkout is mounted.
    pub beneath: Option<&'a str>,
}

pub struct Files {
    pub tree: Oid,
    /// What has been written and isn't in the tree, though no rule of the view's ignores it.
    pub left_out: Vec<(RepoPath, Reason)>,
    /// When the last of the tree's files was written.
    pub changed: Time,
}

struct Walk<'a> {
    upper: &'a Upper<'a>,
    disk: Arc<Disk>,
    /// These are the view's own rules, for which the upper layer has a copy of every `.gitignore`.
    rules: Tracked,
    checkout_disk: Arc<Disk>,
    checkout_rules: Tracked,
    written: BTreeMap<RepoPath, Fingerprint>,
    removed: Vec<RepoPath>,
    /// Those of the written files that git has never been given.
    new: Vec<RepoPath>,
    left_out: Vec<(RepoPath, Reason)>,
}

impl Upper<'_> {
    pub fn read(&self, saves: Saves) -> Result<Files> {
        let deadline = clock::now() + LIMITS.turn_wait;
        let mut failures = 0;
        loop {
            let walk = self.walk()?;
            let mut unfinished = Vec::new();
            if saves == Saves::OnlyWhole {
                unfinished
                    .extend(walk.written.keys().filter(|path| walk.disk.reader(path).is_ok_and(locks::has_writer)));
            }
            let tree = match self.write_tree(&walk) {
                Ok(tree) => tree,
                Err(error) if failures == ATTEMPTS => return Err(error),
                Err(_) => {
                    failures += 1;
                    continue;
                }
            };
            if saves == Saves::OnlyWhole {
                for (path, before) in &walk.written {
                    if walk.disk.fingerprint(path)? != *before && !unfinished.contains(&path) {
                        unfinished.push(path);
                    }
                }
            }
            if unfinished.is_empty() || clock::now() > deadline {
                return self.files(&walk, tree, &unfinished);
            }
            clock::sleep(POLL);
        }
    }

    fn files(&self, walk: &Walk, tree: Oid, unfinished: &[&RepoPath]) -> Result<Files> {
        let mut left_out = walk.left_out.clone();
        let mut draft = Draft::new(self.repo, Some(tree));
        for &path in unfinished {
            draft.set(path, self.repo.entry(Some(self.last_stage), path)?);
            left_out.push((path.clone(), Reason::Unfinished));
        }
        left_out.sort_by(|a, b| a.0.cmp(&b.0));
        let (seconds, nanoseconds) = walk.written.values().map(|found| found.changed).max().unwrap_or_default();
        Ok(Files { tree: draft.write()?, left_out, changed: Time(seconds * 1000 + nanoseconds / 1_000_000) })
    }

    fn walk(&self) -> Result<Walk<'_>> {
        let checkout = self.repo.checkout;
        let (config, _) = Config::load(&checkout.root)?;
        let covered = checkout.covered();
        let disk = Arc::new(Disk::open(self.path)?);
        let own = Covered {
            paths: Checkout { git_dir: self.path.join(".git"), ..checkout.clone() },
            excludes: covered.excludes.clone(),
        };
        // A sandbox with its own `/proc` has only the mount.
        let checkout_disk = match self.beneath.map(|path| Disk::open(path.as_ref())) {
            Some(Ok(disk)) => Arc::new(disk),
            _ => Arc::new(Disk::open(&checkout.root)?),
        };
        let mut walk = Walk {
            upper: self,
            rules: Tracked::new(&own, Arc::clone(&disk), &config)?,
            checkout_rules: Tracked::new(&covered, Arc::clone(&checkout_disk), &config)?,
            disk,
            checkout_disk,
            written: BTreeMap::new(),
            removed: Vec::new(),
            new: Vec::new(),
            left_out: Vec::new(),
        };
        let mut folders = vec![RepoPath::root()];
        while let Some(folder) = folders.pop() {
            walk.list(&folder, &mut folders)
                .context(format_args!("can't read {}", self.path.join(folder.as_path()).display()))?;
        }
        walk.withhold_copies()?;
        if !walk.removed.is_empty() {
            // A sparse checkout's other files were never in the view, so nobody has deleted them.
            let project = Project::open(checkout)?;
            walk.removed.retain(|path| !project.is_sparse(path));
        }
        Ok(walk)
    }

    /// git makes the blobs, so that filters and line endings are as `git add` would have them.
    fn write_tree(&self, walk: &Walk) -> Result<Oid> {
        if walk.written.is_empty() && walk.removed.is_empty() {
            return self.repo.tree_of(Some(self.lower));
        }
        let index = ScratchIndex::of(self.repo, self.lower, self.path)?;
        if !walk.removed.is_empty() {
            index.run_on_paths(&["update-index", "--force-remove"], &walk.removed)?;
        }
        index.run_on_paths(&["update-index", "--add", "--replace"], walk.written.keys())?;
        parse_oid(&git::run(index.git().args(["write-tree", "--missing-ok"]))?)
    }
}

impl Walk<'_> {
    /// Takes in a folder's files, and adds the folders in it that may hold work to `due`.
    fn list(&mut self, folder: &RepoPath, due: &mut Vec<RepoPath>) -> Result<()> {
        let entries = match self.disk.list(folder) {
            Err(error) if error.is(Errno::ENOENT) || error.is(Errno::ENOTDIR) => return Ok(()),
            listed => listed?,
        };
        for entry in entries {
            let path = entry.path;
            if path.is_private() {
                continue;
            }
            let found = self.disk.fingerprint(&path)?;
            if found.is_folder() {
                if self.enter(&path)? {
                    due.push(path);
                }
            } else if found != Fingerprint::ABSENT {
                // Whatever it is, it hides what the lower layer has there. A deleted name is marked by a device file.
                self.remove_lower(&path)?;
                if found.is_file() && self.is_work(&path, &found)? {
                    self.written.insert(path, found);
                }
            }
        }
        Ok(())
    }

    fn remove_lower(&mut self, path: &RepoPath) -> Result<()> {
        let Upper { repo, lower, .. } = self.upper;
        self.removed.extend(repo.files_under(Some(*lower), path)?);
        let is_replaced = self.disk.fingerprint(path)?.is_file();
        if !is_replaced && repo.entry(Some(*lower), path)?.is_some() {
            self.removed.push(path.clone());
        }
        Ok(())
    }

    /// Notes what a folder hides, and says whether it may hold work.
    fn enter(&mut self, folder: &RepoPath) -> Result<bool> {
        let Upper { repo, lower, last_stage, .. } = self.upper;
        let replaced = repo.entry(Some(*lower), folder)?;
        if replaced.is_some_and(|entry| entry.mode == tree::SUBMODULE) {
            if self.disk.list(folder)?.iter().any(|entry| !entry.path.is_private()) {
                self.left_out.push((folder.clone(), Reason::Submodule));
            }
            return Ok(false);
        }
        if replaced.is_some() || is_opaque(&self.disk, folder) {
            self.remove_lower(folder)?;
        }
        if self.rules.folder(folder) && !self.ignores_itself(folder)? {
            return Ok(true);
        }
        if self.rules.repository_of(&folder.join(b"file")).as_ref() == Some(folder) {
            self.left_out.push((folder.clone(), Reason::Repository));
        }
        for tree in [*lower, *last_stage] {
            if !repo.files_under(Some(tree), folder)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the checkout has the folder with a `.gitignore` that ignores itself, as many tools' output has. The view
    /// shows that file, and the upper layer lacks it.
    fn ignores_itself(&self, folder: &RepoPath) -> Result<bool> {
        let file = folder.join(b".gitignore");
        Ok(self.checkout_disk.fingerprint(&file)?.is_file()
            && self.checkout_rules.folder(folder)
            && !self.checkout_rules.file(&file)
            && self.disk.fingerprint(&file)? == Fingerprint::ABSENT)
    }

    fn is_work(&mut self, path: &RepoPath, found: &Fingerprint) -> Result<bool> {
        let Upper { repo, lower, last_stage, .. } = self.upper;
        if repo.entry(Some(*lower), path)?.is_some() || repo.entry(Some(*last_stage), path)?.is_some() {
            return Ok(true);
        }
        if self.rules.is_in_index(path) {
            return Ok(true);
        }
        if !self.rules.file(path) || (found.size == 0 && is_placeholder_name(path)) {
            return Ok(false);
        }
        // Another branch may not ignore the checkout's `.env`, and the rule may have been taken out in the view.
        if self.checkout_rules.is_ignored(path) {
            self.left_out.push((path.clone(), Reason::Withheld));
            return Ok(false);
        }
        if found.size > 0 {
            self.new.push(path.clone());
        }
        Ok(true)
    }

    /// Leaves out each new file that has the same bytes as an ignored one, in the view or in the checkout. It doesn't look
    /// into ignored folders, which hold dependencies and build output.
    fn withhold_copies(&mut self) -> Result<()> {
        if self.new.is_empty() {
            return Ok(());
        }
        let mut by_size = BTreeMap::<_, Vec<_>>::new();
        for path in &self.new {
            by_size.entry(self.written[path].size).or_default().push(path);
        }
        for (disk, rules) in [(&self.disk, &self.rules), (&self.checkout_disk, &self.checkout_rules)] {
            for ignored in disk.walk(&RepoPath::root(), |folder| rules.folder(folder)) {
                if !rules.is_ignored(&ignored) {
                    continue;
                }
                for &path in by_size.get(&disk.fingerprint(&ignored)?.size).into_iter().flatten() {
                    let Some(bytes) = contents(&self.disk, path) else { continue };
                    if contents(disk, &ignored) == Some(bytes) && self.written.remove(path).is_some() {
                        self.left_out.push((path.clone(), Reason::Withheld));
                    }
                }
            }
        }
        Ok(())
    }
}

/// Returns `None` for a symlink, and for a file that has gone.
fn contents(disk: &Disk, path: &RepoPath) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    disk.reader(path).ok()?.read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

pub fn is_opaque(disk: &Disk, folder: &RepoPath) -> bool {
    let Ok(opened) = disk.open_at(folder, nix::fcntl::OFlag::O_PATH) else { return false };
    let mut value = [0];
    xattr::get(by_descriptor(&opened), OPAQUE.as_ref(), &mut value).is_ok() && value == *b"y"
}

/// Whether a folder holds only what a program can make again.
pub fn is_cache(disk: &Disk, folder: &RepoPath) -> bool {
    is_dependency_folder(folder.name()) || disk.fingerprint(&folder.join(b"CACHEDIR.TAG")).is_ok_and(|it| it.is_file())
}

/// A temporary index, with which git reads or writes the files of some other folder than the checkout.
pub struct ScratchIndex<'a> {
    repo: &'a Repo<'a>,
    holder: tempfile::TempDir,
    work_tree: &'a Path,
}

impl<'a> ScratchIndex<'a> {
    /// `root` is the commit or the tree that it starts with.
    pub fn of(repo: &'a Repo<'a>, root: Oid, work_tree: &'a Path) -> Result<Self> {
        let index = Self { repo, holder: tempfile::tempdir()?, work_tree };
        git::run(index.git().args(["read-tree", &root.to_string()]))?;
        Ok(index)
    }

    fn git(&self) -> Command {
        let mut git = git_with_index(self.repo, &self.holder.path().join("index"));
        git.current_dir(self.work_tree)
            .env("GIT_DIR", &self.repo.checkout.git_dir)
            .env("GIT_WORK_TREE", self.work_tree);
        git
    }

    pub fn run_on_paths<'p>(&self, words: &[&str], paths: impl IntoIterator<Item = &'p RepoPath>) -> Result<()> {
        let mut list = Vec::new();
        for path in paths {
            list.extend(path.as_bytes());
            list.push(0);
        }
        git::run_with_input(self.git().args(words).args(["-z", "--stdin"]), &list)?;
        Ok(())
    }
}

/// Returns a git command for another index than the checkout's, with none of the settings that are about that one.
pub fn git_with_index(repo: &Repo, index: &Path) -> Command {
    let mut git = repo.git();
    git.env("GIT_INDEX_FILE", index);
    for setting in
        ["core.fsmonitor=false", "core.sparseCheckout=false", "core.safecrlf=false", "core.hooksPath=/dev/null"]
    {
        git.args(["-c", setting]);
    }
    git
}
