//! The shadow repository: a bare git repository with a commit for each landing, whose tree holds only touched files.
//!
//! Commits gather in memory and reach the disk a pack at a time. After any error, drop it and open it again.

mod delta;
mod names;
mod objects;
mod pack;
mod repository;
#[cfg(test)]
mod tests;
mod trees;

use std::fmt::Write;
use std::path::Path;
use std::{fs, io};

use git2::{ObjectType, Oid};
use nix::errno::Errno;
use rustc_hash::FxHashSet;

use self::objects::Objects;
use self::repository::Repository;
use self::trees::TreeEdit;
use crate::rules::{Context, Error, RepoPath, Result, Time, text};
use crate::system::git::{self, Entry, tree};

/// A path with its new git mode and content, or `None` to delete it.
pub type FileUpdate = (RepoPath, Option<(u32, Vec<u8>)>);

pub struct Shadow {
    repository: Repository,
    objects: Objects,
    tip: Option<Oid>,
    /// This is the tree of the tip.
    root: Option<Oid>,
}

impl Shadow {
    /// Creates the repository if need be, and moves its branch to `tip`, the last commit that the journal recorded.
    /// Fails with `ENOENT` if it doesn't have that commit.
    pub fn open(folder: &Path, tip: Option<Oid>) -> Result<Self> {
        let repository = Repository::open(folder)?;
        if tip.is_none() {
            // They may hold what was to be forgotten, if the daemon died before it could discard them.
            repository.remove_packs()?;
        }
        let stored = repository.objects()?;
        let root = tip.map(|tip| tree::of_commit(&stored, tip)).transpose().map_err(|error| {
            Error::with_errno(Errno::ENOENT, format!("the shadow repository {} is damaged: {error}", folder.display()))
        })?;
        repository.set_branch(tip)?;
        Ok(Self { repository, objects: Objects::new(stored), tip, root })
    }

    /// Deletes the repository. One that is only half deleted never stands in its place.
    pub fn discard(folder: &Path) -> Result<()> {
        let doomed = folder.with_extension("discarded");
        remove_through(folder, &doomed).context(format_args!("can't remove {}", folder.display()))
    }

    /// Whether stock git finds the repository sound, with all of these commits on its branch.
    pub fn check(folder: &Path, commits: &[String]) -> Result<()> {
        git::run(repository::git_in(folder).args(["fsck", "--strict", "--no-dangling", "--no-progress"]))?;
        let listed = git::run(repository::git_in(folder).args(["rev-list", "--ignore-missing", "refs/heads/main"]))?;
        let listed: FxHashSet<_> = listed.split(|&byte| byte == b'\n').collect();
        match commits.iter().filter(|commit| !listed.contains(commit.as_bytes())).count() {
            0 => Ok(()),
            missing => Err(Error::new(format!("its branch lacks the commits of {}", text::count(missing, "change")))),
        }
    }

    /// The file as of the last commit, flushed or not.
    pub fn content(&self, path: &RepoPath) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.entry(path)? else { return Ok(None) };
        Ok(Some(self.objects.read(path, file.oid, ObjectType::Blob)?.into_owned()))
    }

    fn entry(&self, path: &RepoPath) -> Result<Option<Entry>> {
        let mut at = RepoPath::root();
        let mut entry = self.root.map(|oid| Entry { oid, mode: tree::FOLDER });
        for name in path.parts() {
            let Some(folder) = entry.filter(Entry::is_folder) else { return Ok(None) };
            entry = tree::find(&self.objects.read(&at, folder.oid, ObjectType::Tree)?, tree::SHA1_BYTES, name);
            at = at.join(name);
        }
        Ok(entry.filter(Entry::is_file))
    }

    /// Makes a commit in memory. A file that `git fsck` would object to is left out of its tree.
    pub fn commit(&mut self, author: &str, time: Time, message: &str, changes: Vec<FileUpdate>) -> Result<Oid> {
        let mut edit = TreeEdit::new(&mut self.objects, self.root)?;
        for (path, file) in changes {
            match file.map(|(mode, content)| (tree::canonical_mode(mode), content)) {
                Some((mode, content)) if names::is_allowed(&path, mode, &content) => edit.put(&path, mode, content)?,
                _ => edit.delete(&path)?,
            }
        }
        let root = edit.finish()?;
        let commit = self.objects.write_commit(commit_text(root, self.tip, author, time, message).as_bytes())?;
        self.tip = Some(commit);
        self.root = Some(root);
        Ok(commit)
    }

    /// Makes every commit so far durable: first their pack, then the branch.
    pub fn flush(&mut self) -> Result<()> {
        self.objects.flush(|pack| {
            self.repository.add_pack(pack)?;
            self.repository.set_branch(self.tip)
        })
    }

    /// The memory that the next flush makes free to reuse.
    pub fn unflushed_bytes(&self) -> usize {
        self.objects.unflushed_bytes()
    }

    /// Merges packs once they pile up, and otherwise does nothing.
    pub fn tidy(&mut self) -> Result<()> {
        if self.repository.repack_if_crowded()? {
            // The old handle would keep the removed packs open.
            self.objects.reopen(self.repository.objects()?);
        }
        Ok(())
    }
}

/// Removes a folder by first renaming it to `doomed`, where an earlier try may have left something.
fn remove_through(folder: &Path, doomed: &Path) -> io::Result<()> {
    allow_missing(fs::remove_dir_all(doomed))?;
    allow_missing(fs::rename(folder, doomed))?;
    allow_missing(fs::remove_dir_all(doomed))
}

fn allow_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

fn commit_text(root: Oid, parent: Option<Oid>, author: &str, time: Time, message: &str) -> String {
    let author = author.replace(|c: char| c.is_control() || "<>".contains(c), "");
    let author = if author.trim().is_empty() { "unknown" } else { author.trim() };
    let signature = format!("{author} <{author}@ortak> {} +0000", time.0.max(0) / 1000);
    let mut text = format!("tree {root}\n");
    if let Some(parent) = parent {
        let _ = writeln!(text, "parent {parent}");
    }
    let _ = writeln!(text, "author {signature}\ncommitter {signature}\n\n{}", message.replace('\0', "").trim_end());
    text
}
