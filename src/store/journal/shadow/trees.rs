//! Applies one commit's changes, then writes each touched folder once.

use std::collections::BTreeMap;

use git2::{ObjectType, Oid};

use super::objects::Objects;
use crate::rules::{RepoPath, Result};
use crate::system::git::{Entry, tree};

pub struct TreeEdit<'a> {
    objects: &'a mut Objects,
    root: Vec<u8>,
    /// These are the other trees being edited, with every folder above each. A folder sorts before what it holds.
    folders: BTreeMap<RepoPath, Vec<u8>>,
}

impl<'a> TreeEdit<'a> {
    pub fn new(objects: &'a mut Objects, root: Option<Oid>) -> Result<Self> {
        let root = root.map(|oid| objects.read(&RepoPath::root(), oid, ObjectType::Tree)).transpose()?;
        Ok(Self { root: root.unwrap_or_default().into_owned(), objects, folders: BTreeMap::new() })
    }

    /// Replaces a folder at `path`, and a file at any folder above it.
    pub fn put(&mut self, path: &RepoPath, mode: u32, content: Vec<u8>) -> Result<()> {
        let parent = path.parent();
        self.open(&parent, true)?;
        // `0` is the byte after `/`.
        let below = path.join(b"")..RepoPath::new([path.as_bytes(), b"0"].concat())?;
        while let Some((inner, _)) = self.folders.range(below.clone()).next() {
            self.folders.remove(&inner.clone());
        }
        self.folders.remove(path);
        let oid = self.objects.write(path, ObjectType::Blob, content)?;
        tree::set(self.tree(&parent), tree::SHA1_BYTES, path.name(), Some(Entry { oid, mode }));
        Ok(())
    }

    /// Leaves a folder at `path` alone: it has already taken the file's place.
    pub fn delete(&mut self, path: &RepoPath) -> Result<()> {
        let parent = path.parent();
        if self.open(&parent, false)?
            && tree::find(self.tree(&parent), tree::SHA1_BYTES, path.name()).is_some_and(|entry| entry.is_file())
        {
            tree::set(self.tree(&parent), tree::SHA1_BYTES, path.name(), None);
        }
        Ok(())
    }

    /// Returns the new root. Folders left empty disappear.
    pub fn finish(mut self) -> Result<Oid> {
        while let Some((path, bytes)) = self.folders.pop_last() {
            let entry = if bytes.is_empty() {
                None
            } else {
                Some(Entry { oid: self.objects.write(&path, ObjectType::Tree, bytes)?, mode: tree::FOLDER })
            };
            tree::set(self.tree(&path.parent()), tree::SHA1_BYTES, path.name(), entry);
        }
        self.objects.write(&RepoPath::root(), ObjectType::Tree, self.root)
    }

    /// Starts editing a folder and those above it. Returns whether it is there.
    fn open(&mut self, folder: &RepoPath, create: bool) -> Result<bool> {
        let mut parent = RepoPath::root();
        for name in folder.parts() {
            let path = parent.join(name);
            if !self.folders.contains_key(&path) {
                let bytes = match tree::find(self.tree(&parent), tree::SHA1_BYTES, name).filter(Entry::is_folder) {
                    Some(entry) => self.objects.read(&path, entry.oid, ObjectType::Tree)?.into_owned(),
                    None if create => Vec::new(),
                    None => return Ok(false),
                };
                self.folders.insert(path.clone(), bytes);
            }
            parent = path;
        }
        Ok(true)
    }

    fn tree(&mut self, folder: &RepoPath) -> &mut Vec<u8> {
        if folder.is_root() { &mut self.root } else { self.folders.entry(folder.clone()).or_default() }
    }
}
