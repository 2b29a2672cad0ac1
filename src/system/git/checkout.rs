//! Where a checkout and its repository are, and whether ortak can work with them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use bstr::{ByteSlice, ByteVec};
use git2::ObjectFormat;

use super::{command, run};
use crate::rules::{Error, RepoPath, Result};

/// All three paths are absolute and free of symlinks.
#[derive(Debug, Clone)]
pub struct Checkout {
    pub root: PathBuf,
    /// This folder holds `HEAD` and the index.
    pub git_dir: PathBuf,
    /// This folder holds the objects and branches. It differs from `git_dir` in a linked worktree.
    pub common_dir: PathBuf,
}

/// What it takes to open a checkout with no call on its mount, and with no git to ask.
pub struct Covered {
    /// These may lead through a descriptor, so git can't be run on them.
    pub paths: Checkout,
    /// The content of `core.excludesFile`.
    pub excludes: Vec<u8>,
}

impl Checkout {
    /// This runs git, so call it only when there is no mount or a daemon is serving it.
    pub fn covered(&self) -> Covered {
        let excludes = self.global_excludes().and_then(|file| fs::read(file).ok()).unwrap_or_default();
        Covered { paths: self.clone(), excludes }
    }

    /// The same checkout by another way to its root.
    #[must_use]
    pub fn at_root(&self, root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            git_dir: self.moved_with_root(&self.git_dir, root),
            common_dir: self.moved_with_root(&self.common_dir, root),
        }
    }

    fn moved_with_root(&self, path: &Path, new_root: &Path) -> PathBuf {
        match path.strip_prefix(&self.root) {
            Ok(rest) => new_root.join(rest),
            Err(_) => path.to_owned(),
        }
    }

    fn global_excludes(&self) -> Option<PathBuf> {
        if let Ok(setting) = run(self.git().args(["config", "--path", "--get", "core.excludesFile"])) {
            return Some(self.root.join(setting.lines().next()?.to_vec().into_path_buf().ok()?));
        }
        let settings_folder = match std::env::var_os("XDG_CONFIG_HOME") {
            Some(folder) if !folder.is_empty() => PathBuf::from(folder),
            _ => std::env::home_dir()?.join(".config"),
        };
        Some(settings_folder.join("git/ignore"))
    }

    /// The nearest checkout at or above `dir` that ortak has been used in, or else the nearest one.
    pub fn discover(dir: &Path) -> Result<Self> {
        let dir = dir.canonicalize().map_err(|error| cannot_enter(dir, error))?;
        let mut nearest = None;
        for folder in dir.ancestors() {
            match Self::at(folder) {
                Ok(Some(checkout)) if checkout.store_pointer().exists() => return Ok(checkout),
                Ok(found) => nearest = nearest.or(found),
                Err(error) if nearest.is_none() => return Err(error),
                Err(_) => {}
            }
        }
        nearest.ok_or_else(|| {
            Error::new(format!("{} is not in a git checkout", dir.display()))
                .hint("Go to a checkout, or make this folder one with `git init`.")
        })
    }

    /// The checkout whose root is this folder, if it is one.
    fn at(root: &Path) -> Result<Option<Self>> {
        let dot_git = root.join(".git");
        let git_dir = match fs::metadata(&dot_git) {
            Ok(found) if found.is_dir() => dot_git.canonicalize()?,
            Ok(found) if found.is_file() => follow(&dot_git, "gitdir: ").ok_or_else(|| {
                Error::new(format!("{} doesn't lead to a git repository", dot_git.display())).hint(
                    "If this worktree or its repository was moved, run `git worktree repair` in the main checkout.",
                )
            })?,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(cannot_enter(root, error)),
            _ => return Ok(None),
        };
        let common_dir = follow(&git_dir.join("commondir"), "").unwrap_or_else(|| git_dir.clone());
        if git_dir.join("HEAD").symlink_metadata().is_err() {
            return Ok(None);
        }
        Ok(Some(Self { root: root.to_owned(), git_dir, common_dir }))
    }

    /// The file that names the checkout's store. Here `git clean` leaves it alone and no clone gets it.
    pub fn store_pointer(&self) -> PathBuf {
        self.git_dir.join("ortak-store")
    }

    /// A git command that runs in the root.
    pub fn git(&self) -> Command {
        let mut git = command();
        git.current_dir(&self.root);
        git
    }

    fn extension(&self, name: &str) -> Option<String> {
        git2::Config::open(&self.common_dir.join("config")).ok()?.get_string(&format!("extensions.{name}")).ok()
    }

    pub fn object_format(&self) -> ObjectFormat {
        if self.extension("objectformat").is_some_and(|format| format == "sha256") {
            ObjectFormat::Sha256
        } else {
            ObjectFormat::Sha1
        }
    }

    pub fn has_reftable(&self) -> bool {
        self.extension("refstorage").is_some_and(|format| format == "reftable")
    }

    pub fn open_index(&self, file: &Path) -> Result<git2::Index> {
        Ok(git2::Index::open_ext(file, self.object_format())?)
    }

    /// Refuses a repository that libgit2 can't read, naming the command that converts it.
    pub fn check_supported(&self) -> Result<()> {
        let settings = run(self.git().args(["config", "--list", "-z"]))?;
        let index_error = self.open_index(&self.git_dir.join("index")).err();
        // libgit2's message names the extension of the index that it lacks.
        let complaint = index_error.as_ref().map(Error::to_string).unwrap_or_default();
        if is_on(&settings, "core.splitindex") || complaint.contains("'link'") {
            return Err(unsupported("a split index")
                .hint("Convert it with `git config core.splitIndex false && git update-index --no-split-index`."));
        }
        let is_sparse = is_on(&settings, "index.sparse") && is_on(&settings, "core.sparsecheckout");
        if is_sparse || complaint.contains("'sdir'") {
            return Err(unsupported("a sparse index")
                .hint("Convert it with `git sparse-checkout reapply --no-sparse-index`. The checkout stays sparse."));
        }
        if let Some(error) = index_error {
            return Err(Error::new(format!("can't read git's index: {error}")).hint(
                "If `git status` fails too, remove the index and rebuild it with `git reset`, which unstages everything.",
            ));
        }
        Ok(())
    }

    /// Every file that is modified, deleted or untracked, in order. Call it only while unmounted.
    pub fn dirty_paths(&self) -> Result<Vec<RepoPath>> {
        let status = run(self.git().args([
            "--no-optional-locks",
            "-c",
            "core.fsmonitor=false",
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
            "--ignore-submodules=all",
        ]))?;
        // Only a nested repository is listed as a folder.
        let paths = status.split_str("\0").filter_map(|line| line.get(3..)).filter(|path| !path.ends_with(b"/"));
        let mut paths = paths.map(RepoPath::new).collect::<Result<Vec<_>>>()?;
        paths.sort();
        paths.dedup();
        Ok(paths)
    }
}

/// Whether a setting is true, by the output of `git config --list -z`. Its last value counts.
fn is_on(settings: &[u8], key: &str) -> bool {
    let value = settings.rsplit_str("\0").find_map(|entry| entry.strip_prefix(key.as_bytes())?.strip_prefix(b"\n"));
    value.is_some_and(|value| git2::Config::parse_bool(value.to_vec()).unwrap_or(false))
}

fn unsupported(feature: &str) -> Error {
    Error::new(format!("this repository uses {feature}, which ortak can't read"))
}

/// The folder that one of git's one-line pointer files names.
fn follow(file: &Path, prefix: &str) -> Option<PathBuf> {
    let line = fs::read(file).ok()?;
    let target = line.strip_prefix(prefix.as_bytes())?.trim_end_with(|c| c == '\n' || c == '\r');
    file.parent()?.join(target.to_vec().into_path_buf().ok()?).canonicalize().ok()
}

fn cannot_enter(dir: &Path, error: std::io::Error) -> Error {
    let hint = match error.kind() {
        ErrorKind::NotConnected => "Its daemon has stopped. Run `ortak mount`, then `cd .`.",
        _ => "Name a folder in a git checkout that you may enter.",
    };
    let error = Error::from(error);
    Error::with_errno(error.errno(), format!("can't enter {}: {error}", dir.display())).hint(hint)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::git::scratch::Scratch;

    #[test]
    fn finds_worktrees_and_prefers_an_outer_checkout_in_use() {
        let repo =
            Scratch::new("git commit --allow-empty -m one; git worktree add -b side '../side tree'; git init nested");
        let side = Checkout::discover(&repo.checkout.root.join("../side tree")).unwrap();
        assert!(side.common_dir == repo.checkout.git_dir && side.git_dir != side.common_dir);
        let nested = repo.checkout.root.join("nested");
        assert_eq!(Checkout::discover(&nested).unwrap().root, nested);
        fs::write(repo.checkout.store_pointer(), "").unwrap();
        assert_eq!(Checkout::discover(&nested).unwrap().root, repo.checkout.root);
    }

    #[test]
    fn lists_dirty_files_and_no_nested_repository() {
        let repo = Scratch::new(
            "touch a b c; git add .; git commit -m one; git mv a moved; echo >b; mkdir d; touch 'd/e f'; git init nested",
        );
        assert_eq!(repo.checkout.dirty_paths().unwrap(), ["a", "b", "d/e f", "moved"].map(RepoPath::from));
    }

    #[test]
    fn the_hint_converts_an_unsupported_index() {
        for setup in ["git update-index --split-index", "git sparse-checkout set --cone --sparse-index a"] {
            let repo = Scratch::new(&format!("mkdir a b; touch a/f b/f; git add .; git commit -m one; {setup}"));
            let error = repo.checkout.check_supported().unwrap_err();
            repo.sh(error.next_step().unwrap().split('`').nth(1).unwrap());
            repo.checkout.check_supported().unwrap();
        }
    }
}
