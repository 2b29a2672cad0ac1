//! What git has been used for inside a view that lasts. The upper layer's `.git` has only the files that were written.

use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use git2::{Oid, Repository};

use super::upper::git_with_index;
use crate::rules::{RepoPath, Result};
use crate::system::Disk;
use crate::system::git::{self, Checkout, Refs};
use crate::work::publish::Repo;

pub struct PrivateGit<'a> {
    repo: &'a Repo<'a>,
    folder: PathBuf,
    /// The branch that the view starts on.
    branch: String,
}

/// Returns the branch that a task's view starts on. No branch outside has that name, so all of those show through.
pub fn own_branch(task: &str) -> String {
    format!("apart/{task}")
}

impl<'a> PrivateGit<'a> {
    pub fn new(repo: &'a Repo<'a>, upper: &Path, task: &str) -> Self {
        Self { repo, folder: upper.join(".git"), branch: own_branch(task) }
    }

    /// Returns the view's `HEAD`, unless that can't be read from outside.
    fn head(&self, lower: Oid) -> Option<git::Head> {
        let untouched = git::Head { commit: Some(lower), branch: Some(self.branch.as_str().into()) };
        if !self.folder.join("HEAD").exists() {
            return Some(untouched);
        }
        let paths =
            Checkout { git_dir: self.folder.clone(), common_dir: self.folder.clone(), root: self.folder.clone() };
        let mut head = Refs::open(&paths).ok()?.head(&[]).ok()?;
        if head.commit.is_none() && head.branch == untouched.branch {
            return Some(untouched);
        }
        if head.commit.is_none() {
            head.commit = self.repo.tip(head.branch.as_ref()?.to_str().ok()?);
        }
        Some(head)
    }

    /// Returns the newest commit that the view's `HEAD` shares with one of the base's `tips`, if that is after `lower`.
    pub fn floor(&self, lower: Oid, tips: &[Oid]) -> Result<Oid> {
        let Some(head) = self.head(lower).and_then(|head| head.commit).filter(|&head| head != lower) else {
            return Ok(lower);
        };
        // libgit2 writes no object that an alternate has, so the repository that is published from must not get this one.
        let both = Repository::open_bare(&self.repo.checkout.common_dir)?;
        let own = self.folder.join("objects");
        if own.is_dir() {
            both.odb()?.add_disk_alternate(&own.to_string_lossy())?;
        }
        let mut floor = lower;
        for &tip in tips {
            if let Ok(fork) = both.merge_base(head, tip)
                && self.repo.contains(fork, floor)
            {
                floor = fork;
            }
        }
        Ok(floor)
    }

    /// Whether the view is on its first branch and commit, so that it can be given another commit from outside.
    pub fn is_at_start(&self, lower: Oid) -> bool {
        // Such a view has its own copy of all the refs, in which `HEAD` stays where it is.
        if self.folder.join("reftable").exists() {
            return false;
        }
        self.head(lower)
            .is_some_and(|head| head.commit == Some(lower) && head.branch.is_some_and(|it| it == self.branch))
    }

    /// Whether it has a stash or another branch, whose work may be nowhere else.
    pub fn has_other_work(&self) -> bool {
        let Ok(disk) = Disk::open(&self.folder) else { return false };
        let mut refs = disk.walk(&"refs/heads".into(), |_| true);
        refs.push("refs/stash".into());
        let own = RepoPath::cleaned(format!("refs/heads/{}", self.branch).as_bytes());
        refs.iter().any(|name| *name != own && disk.fingerprint(name).is_ok_and(|found| found.is_file()))
    }

    /// Makes the index and the branch follow a change of the lower commit. What is staged stays so. It fails, and
    /// changes nothing, if the commits differ in a file that is staged.
    pub fn follow(&self, old: Oid, new: Oid, dry_run: bool) -> Result<()> {
        let index = self.folder.join("index");
        if index.is_file() {
            let mut git = git_with_index(self.repo, &index);
            git.args(["read-tree", "-i", "-m"]);
            if dry_run {
                git.arg("--dry-run");
            }
            git::run(git.arg(old.to_string()).arg(new.to_string()))?;
        }
        let branch = self.folder.join("refs/heads").join(&self.branch);
        if !dry_run && branch.is_file() {
            fs::remove_file(branch)?;
        }
        Ok(())
    }

    /// Removes the locks of a git that was killed with the last run. Call it only while the view isn't running.
    pub fn clear_locks(&self) -> Result<()> {
        let disk = Disk::open(&self.folder)?;
        for file in disk.walk(&RepoPath::root(), |folder| folder.name() != b"objects") {
            if file.name().ends_with(b".lock") && disk.fingerprint(&file)?.is_file() {
                fs::remove_file(self.folder.join(file.as_path()))?;
            }
        }
        Ok(())
    }
}
