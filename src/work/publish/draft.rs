//! A tree in the making: the files of a commit or a tree, and the changes to them.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use git2::{ObjectType, Oid};

use super::batch::Batch;
use super::repo::{Repo, Slot};
use crate::rules::{RepoPath, Result};
use crate::system::git::{Entry, tree};

pub struct Draft<'a> {
    repo: &'a Repo<'a>,
    start: Option<Oid>,
    changes: BTreeMap<RepoPath, Slot>,
}

impl<'a> Draft<'a> {
    pub fn new(repo: &'a Repo<'a>, start: Option<Oid>) -> Self {
        Self { repo, start, changes: BTreeMap::new() }
    }

    pub fn get(&self, path: &RepoPath) -> Result<Slot> {
        match self.changes.get(path) {
            Some(&slot) => Ok(slot),
            None => self.repo.entry(self.start, path),
        }
    }

    pub fn set(&mut self, path: &RepoPath, slot: Slot) {
        self.changes.insert(path.clone(), slot);
    }

    /// Whether a file at this path would lie under another file, or in place of a folder that isn't empty.
    pub fn clashes(&self, path: &RepoPath) -> Result<bool> {
        let mut above = path.parent();
        while !above.is_root() {
            if self.get(&above)?.is_some() {
                return Ok(true);
            }
            above = above.parent();
        }
        let changed = self.changes.range(path.join(b"")..).map(|(path, _)| path);
        let added = changed.take_while(|other| other.below(path).is_some());
        for below in self.repo.files_under(self.start, path)?.iter().chain(added) {
            if self.get(below)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the paths that have been given a file which can't be there.
    pub fn clashing(&self) -> Result<Vec<RepoPath>> {
        let mut paths = Vec::new();
        for (path, slot) in &self.changes {
            if slot.is_some() && self.clashes(path)? {
                paths.push(path.clone());
            }
        }
        Ok(paths)
    }

    /// Writes the tree.
    pub fn write(&self) -> Result<Oid> {
        let root = self.repo.tree_of(self.start)?;
        if self.changes.is_empty() {
            return Ok(root);
        }
        let mut batch = Batch::new(&self.repo.objects)?;
        let changes: Vec<_> = self.changes.iter().map(|(path, &slot)| (path.as_bytes(), slot)).collect();
        let bytes = rewrite(self.repo, &mut batch, Some(root), &changes)?;
        let tree = batch.add(ObjectType::Tree, &bytes)?;
        batch.write()?;
        Ok(tree)
    }
}

/// Returns the bytes of a folder's tree with these changes, whose paths are relative to it.
fn rewrite(repo: &Repo, batch: &mut Batch, folder: Option<Oid>, changes: &[(&[u8], Slot)]) -> Result<Vec<u8>> {
    let width = repo.name_width();
    let mut bytes = match folder {
        Some(oid) => tree::read_object(&repo.objects.odb()?, oid, ObjectType::Tree)?,
        None => Vec::new(),
    };
    let mut here = Vec::new();
    let mut deeper = BTreeMap::<_, Vec<_>>::new();
    for &(path, slot) in changes {
        match path.split_once_str("/") {
            Some((name, rest)) => deeper.entry(name).or_default().push((rest, slot)),
            None => here.push((path, slot)),
        }
    }
    for (name, changes) in deeper {
        let old = tree::find(&bytes, width, name).filter(Entry::is_folder);
        let new = rewrite(repo, batch, old.map(|entry| entry.oid), &changes)?;
        if !new.is_empty() {
            let entry = Entry { oid: batch.add(ObjectType::Tree, &new)?, mode: tree::FOLDER };
            tree::set(&mut bytes, width, name, Some(entry));
        } else if old.is_some() {
            tree::set(&mut bytes, width, name, None);
        }
    }
    for (name, slot) in here {
        // A removed file's name may be a folder's by now.
        if slot.is_some() || tree::find(&bytes, width, name).is_some_and(|entry| !entry.is_folder()) {
            tree::set(&mut bytes, width, name, slot);
        }
    }
    Ok(bytes)
}
