//! A tree in the making: a commit's files, and the changes to them.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use git2::{MergeFileInput, ObjectType, Oid};

use super::repo::Repo;
use crate::rules::weave::{self, Body, Mode, Snapshot};
use crate::rules::{RepoPath, Result};
use crate::system::content::Content;
use crate::system::git::{Entry, tree};

/// What a path holds: a file, or nothing.
pub type Slot = Option<Entry>;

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
        self.changes.get(path).map_or_else(|| self.repo.entry(self.start, path), |&slot| Ok(slot))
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
        let added =
            self.changes.range(path.join(b"")..).map(|(path, _)| path).take_while(|other| other.below(path).is_some());
        for below in self.repo.project.files_under(self.start, path)?.iter().chain(added) {
            if self.get(below)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Writes the tree.
    pub fn write(&self) -> Result<Oid> {
        let objects = self.repo.objects.odb()?;
        let root = self.start.map(|commit| tree::of_commit(&objects, commit)).transpose()?;
        let changes: Vec<_> = self.changes.iter().map(|(path, &slot)| (path.as_bytes(), slot)).collect();
        Ok(objects.write(ObjectType::Tree, &rewrite(&objects, self.repo.project.name_width(), root, &changes)?)?)
    }
}

fn rewrite(objects: &git2::Odb, width: usize, folder: Option<Oid>, changes: &[(&[u8], Slot)]) -> Result<Vec<u8>> {
    let mut bytes =
        folder.map(|oid| tree::read_object(objects, oid, ObjectType::Tree)).transpose()?.unwrap_or_default();
    let (mut here, mut deeper) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for &(path, slot) in changes {
        match path.split_once_str("/") {
            Some((name, rest)) => deeper.entry(name).or_default().push((rest, slot)),
            None => here.push((path, slot)),
        }
    }
    for (name, changes) in deeper {
        let old = tree::find(&bytes, width, name).filter(Entry::is_folder);
        let new = rewrite(objects, width, old.map(|entry| entry.oid), &changes)?;
        if !new.is_empty() {
            tree::set(
                &mut bytes,
                width,
                name,
                Some(Entry { oid: objects.write(ObjectType::Tree, &new)?, mode: tree::FOLDER }),
            );
        } else if old.is_some() {
            tree::set(&mut bytes, width, name, None);
        }
    }
    for (name, slot) in here {
        // A removed file's name may be a folder's by now.
        if slot.is_some() || tree::find(&bytes, width, name).is_some_and(|entry| entry.is_file()) {
            tree::set(&mut bytes, width, name, slot);
        }
    }
    Ok(bytes)
}

/// The side that changed, where only one did or both did the same.
fn pick<T: PartialEq>(old: T, ours: T, theirs: T) -> Option<T> {
    if ours == old || ours == theirs { Some(theirs) } else { (theirs == old).then_some(ours) }
}

impl Repo<'_> {
    /// Both sides' changes to one file. `None` is a conflict.
    pub fn merge(&self, old: Slot, ours: Slot, theirs: Slot) -> Result<Option<Slot>> {
        if let Some(slot) = pick(old, ours, theirs) {
            return Ok(Some(slot));
        }
        let (Some(old), Some(ours), Some(theirs)) = (old, ours, theirs) else { return Ok(None) };
        let Some(mode) = pick(old.mode, ours.mode, theirs.mode) else { return Ok(None) };
        if let Some(oid) = pick(old.oid, ours.oid, theirs.oid) {
            return Ok(Some(Some(Entry { oid, mode })));
        }
        let texts = [self.blob(old.oid)?, self.blob(ours.oid)?, self.blob(theirs.oid)?];
        if mode == tree::SYMLINK || texts.iter().any(|text| text.contains(&0)) {
            return Ok(None);
        }
        let [old, ours, theirs] = texts.each_ref().map(|text| {
            let mut input = MergeFileInput::new();
            input.content(text);
            input
        });
        let merged = git2::merge_file(&old, &ours, &theirs, None)?;
        if !merged.is_automergeable() {
            return Ok(None);
        }
        Ok(Some(Some(Entry { oid: self.objects.blob(merged.content())?, mode })))
    }

    /// As [`Self::merge`], for a result that goes on a branch. git's diff may pair one function's brace with another's,
    /// so the lines are those of ortak's own merge wherever that has an answer.
    pub fn merge_work(&self, old: Slot, ours: Slot, theirs: Slot) -> Result<Option<Slot>> {
        let merged = self.merge(old, ours, theirs)?;
        let Some(Some(Entry { mode, .. })) = merged else { return Ok(merged) };
        if pick(old, ours, theirs).is_some() || merged == Some(ours) || merged == Some(theirs) {
            return Ok(merged);
        }
        match weave::merge(&self.snapshot(old)?, &self.snapshot(ours)?, &self.snapshot(theirs)?, true) {
            Ok(Snapshot { body: Body::Text(text), .. }) => {
                Ok(Some(Some(Entry { oid: self.objects.blob(&text)?, mode })))
            }
            _ => Ok(merged),
        }
    }

    /// Whether `there` has the change, be it with a reviewer's lines right next to it.
    fn has_change(&self, old: Slot, new: Slot, there: Slot) -> Result<bool> {
        if self.merge(old, there, new)? == Some(there) {
            return Ok(true);
        }
        let [old, new, there] = [self.snapshot(old)?, self.snapshot(new)?, self.snapshot(there)?];
        Ok(weave::merge(&old, &new, &there, false).is_ok_and(|merged| merged == there))
    }

    /// With no path.
    pub fn snapshot(&self, slot: Slot) -> Result<Snapshot> {
        let Some(Entry { oid, mode }) = slot else { return Ok(Snapshot::absent(RepoPath::root())) };
        Ok(Content::new(&RepoPath::root(), Mode::from_bits(mode), self.blob(oid)?).snapshot)
    }

    /// Whether `base` has this commit's work, by a merge, a squash, a rebase or the same edits.
    pub fn has_reached(&self, commit: Oid, base: Oid) -> Result<bool> {
        if self.objects.find_commit(commit).is_err() {
            return Ok(false);
        }
        let fork = self.objects.merge_base(commit, base).ok();
        if fork == Some(commit) || fork == Some(base) {
            return Ok(fork == Some(commit));
        }
        let mut changes = Vec::new();
        for path in self.project.changed_paths(fork, Some(commit))? {
            let old = self.entry(fork, &path)?;
            // The last field remembers a version that was found to lack the change.
            changes.push((old, self.entry(Some(commit), &path)?, path, old));
        }
        // The base may have changed those lines again since it took them, so every commit since the fork is asked.
        let mut later = self.objects.revwalk()?;
        later.push(base)?;
        fork.map_or(Ok(()), |fork| later.hide(fork))?;
        'commits: for candidate in later {
            let candidate = Some(candidate?);
            for (old, new, path, lacking) in &mut changes {
                let there = self.entry(candidate, path)?;
                if there == *lacking || !self.has_change(*old, *new, there)? {
                    *lacking = there;
                    continue 'commits;
                }
            }
            // One from beside the fork lacks what came before the fork, and may only seem to have removed that.
            if fork.zip(candidate).is_none_or(|(fork, candidate)| self.contains(candidate, fork)) {
                return Ok(!changes.is_empty());
            }
        }
        Ok(false)
    }
}
