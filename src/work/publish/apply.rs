//! Puts the weaves' changes into a tree.

use std::collections::BTreeSet;

use git2::Oid;

use super::Connect;
use super::clean::{Cleaner, Version};
use super::draft::Draft;
use super::outcome::Reason;
use super::repo::{Repo, Slot};
use super::select::Change;
use super::survey::Pending;
use crate::rules::weave::{Share, Snapshot};
use crate::rules::{RepoPath, Result};
use crate::system::git::{Entry, tree};

pub struct Applier<'a> {
    repo: &'a Repo<'a>,
    cleaner: Cleaner<'a>,
    pub head: Option<Oid>,
}

/// The tree with every change that fits, and for each change why it didn't.
pub struct Applied {
    pub tree: Oid,
    pub failures: Vec<Option<Reason>>,
}

impl<'a> Applier<'a> {
    pub fn new(repo: &'a Repo<'a>, connect: Connect<'a>, head: Option<Oid>) -> Self {
        Self { repo, cleaner: Cleaner::new(repo, connect), head }
    }

    /// Finds out in one go how git treats these files, which saves a process for each branch.
    pub fn expect(&self, files: &[Pending]) -> Result<()> {
        self.cleaner.ask_about(files.iter().map(Pending::path))
    }

    /// At the `loose` paths, a change that only touches what `onto` has there is no conflict.
    pub fn apply(&self, onto: Option<Oid>, changes: &[&Change], loose: &BTreeSet<RepoPath>) -> Result<Applied> {
        let sides = self.entries(onto, changes)?;
        let mut results = Vec::new();
        for (change, sides) in changes.iter().zip(sides.chunks(2)) {
            results.push(self.merge(onto, change, sides[0], sides[1], loose.contains(&change.before.path))?);
        }
        // A file that stays behind may be in the way of another, which then stays too.
        let draft = 'again: loop {
            let mut draft = Draft::new(self.repo, onto);
            for (change, result) in changes.iter().zip(&results) {
                if result.is_ok() && change.before.mode.is_some() {
                    draft.set(&change.before.path, None);
                }
            }
            for (change, result) in changes.iter().zip(&mut results) {
                let Ok(Some(entry)) = *result else { continue };
                let path = &change.after.path;
                if change.arrives() && (draft.get(path)?.is_some_and(|there| there != entry) || draft.clashes(path)?) {
                    *result = Err(Reason::Conflict);
                    continue 'again;
                }
                draft.set(path, Some(entry));
            }
            break draft;
        };
        Ok(Applied { tree: draft.write()?, failures: results.into_iter().map(Result::err).collect() })
    }

    /// Returns each change's entry before it and after it, by turns. It is `None` where the content is gone.
    fn entries(&self, onto: Option<Oid>, changes: &[&Change]) -> Result<Vec<Option<Slot>>> {
        // Where the disk's modes aren't trusted, `git add` keeps the committed one.
        let ignores_modes = self.repo.setting("core.filemode").is_some() && !self.repo.is_on("core.filemode");
        let mut known = Vec::new();
        let mut unknown = Vec::new();
        for change in changes {
            let in_head = change.file.weave.split(|_| Share::LeftOut).before;
            let committed = if in_head.mode.is_some() { self.repo.entry(self.head, &in_head.path)? } else { None };
            for snapshot in [&change.before, &change.after] {
                // Content that nobody changed is the committed blob, whatever filters would make of it today.
                let blob = if in_head.body == snapshot.body { committed.map(|entry| entry.oid) } else { None };
                if blob.is_none() && snapshot.mode.is_some() {
                    let committed = committed.or(self.repo.entry(onto, &snapshot.path)?);
                    unknown.push(Version { file: change.file.id, snapshot, committed });
                }
                known.push((mode_of(snapshot, committed, ignores_modes), blob));
            }
        }
        let mut cleaned = self.cleaner.blobs(&unknown)?.into_iter();
        let mut entries = Vec::new();
        for (mode, blob) in known {
            entries.push(match mode {
                Some(mode) => blob.or_else(|| cleaned.next().flatten()).map(|oid| Some(Entry { oid, mode })),
                None => Some(None),
            });
        }
        Ok(entries)
    }

    /// Returns what the tree is to have of the file.
    fn merge(
        &self,
        onto: Option<Oid>,
        change: &Change,
        before: Option<Slot>,
        after: Option<Slot>,
        is_loose: bool,
    ) -> Result<Result<Slot, Reason>> {
        let there = if change.before.mode.is_some() { self.repo.entry(onto, &change.before.path)? } else { None };
        // A large file that was published earlier lives on only in the tree.
        let before = before.unwrap_or(there);
        let after = match (after, before, change.after.mode) {
            (Some(after), ..) => after,
            (None, Some(entry), Some(mode)) if change.before.body == change.after.body => {
                Some(Entry { mode: mode.git_bits(), ..entry })
            }
            _ => return Ok(Err(Reason::TooLarge)),
        };
        let is_anothers = [before, after].iter().all(|side| side.map(|it| it.oid) != there.map(|it| it.oid));
        if change.file.is_generated && is_anothers {
            return Ok(Err(Reason::Generated));
        }
        if change.arrives() && there.is_none() && self.repo.entry(onto, &change.after.path)? == after {
            return Ok(Ok(after));
        }
        let merged = if is_loose {
            self.repo.merge_touching(before, there, after)?
        } else {
            self.repo.merge_work(before, there, after)?
        };
        Ok(merged.ok_or(Reason::Conflict))
    }
}

fn mode_of(snapshot: &Snapshot, committed: Slot, ignores_modes: bool) -> Option<u32> {
    let bits = snapshot.mode?.git_bits();
    if !ignores_modes || bits == tree::SYMLINK {
        return Some(bits);
    }
    Some(committed.map(|entry| entry.mode).filter(|&mode| mode == tree::EXECUTABLE).unwrap_or(tree::FILE))
}
