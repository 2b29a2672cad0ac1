//! Three-way merges of files and trees in the repository, and telling whether a commit's work has reached another.

use git2::{MergeFileInput, Oid};

use super::draft::Draft;
use super::repo::{Repo, Slot};
use crate::rules::weave::{self, Body, Mode, Side, Snapshot};
use crate::rules::{RepoPath, Result};
use crate::system::content::Content;
use crate::system::git::{Entry, tree};

/// Returns the side that changed, where only one did or both did the same.
fn pick<T: PartialEq>(old: T, ours: T, theirs: T) -> Option<T> {
    if ours == old || ours == theirs {
        Some(theirs)
    } else if theirs == old {
        Some(ours)
    } else {
        None
    }
}

impl Repo<'_> {
    /// Merges both sides' changes to one file as git would. `None` is a conflict.
    pub fn merge(&self, old: Slot, ours: Slot, theirs: Slot) -> Result<Option<Slot>> {
        if let Some(slot) = pick(old, ours, theirs) {
            return Ok(Some(slot));
        }
        let (Some(old), Some(ours), Some(theirs)) = (old, ours, theirs) else { return Ok(None) };
        let Some(mode) = pick(old.mode, ours.mode, theirs.mode) else { return Ok(None) };
        if let Some(oid) = pick(old.oid, ours.oid, theirs.oid) {
            return Ok(Some(Some(Entry { oid, mode })));
        }
        if ![old, ours, theirs].iter().all(is_regular) {
            return Ok(None);
        }
        let texts = [self.blob(old.oid)?, self.blob(ours.oid)?, self.blob(theirs.oid)?];
        if texts.iter().any(|text| text.contains(&0)) {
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
        if merged.is_none() || merged == Some(ours) || merged == Some(theirs) {
            return Ok(merged);
        }
        Ok(self.merge_lines(old, ours, theirs)?.or(merged))
    }

    /// As [`Self::merge_work`], and changes that only touch don't conflict.
    pub fn merge_touching(&self, old: Slot, ours: Slot, theirs: Slot) -> Result<Option<Slot>> {
        match self.merge_work(old, ours, theirs)? {
            Some(slot) => Ok(Some(slot)),
            None => self.merge_lines(old, ours, theirs),
        }
    }

    /// As [`Self::merge_touching`], and `theirs` wins where the two clash.
    pub fn merge_for_theirs(&self, old: Slot, ours: Slot, theirs: Slot) -> Result<Slot> {
        if let Some(slot) = self.merge_touching(old, ours, theirs)? {
            return Ok(slot);
        }
        let Some([old, ours, wanted]) = self.regular_snapshots([old, ours, theirs])? else { return Ok(theirs) };
        Ok(self.store_text(weave::merge_for(Side::Theirs, &old, &ours, &wanted))?.unwrap_or(theirs))
    }

    fn merge_lines(&self, old: Slot, ours: Slot, theirs: Slot) -> Result<Option<Slot>> {
        let Some([old, ours, theirs]) = self.regular_snapshots([old, ours, theirs])? else { return Ok(None) };
        match weave::merge(&old, &ours, &theirs, true) {
            Ok(merged) => self.store_text(merged),
            Err(_) => Ok(None),
        }
    }

    fn store_text(&self, snapshot: Snapshot) -> Result<Option<Slot>> {
        let Snapshot { mode: Some(mode), body: Body::Text(text), .. } = snapshot else { return Ok(None) };
        Ok(Some(Some(Entry { oid: self.objects.blob(&text)?, mode: mode.git_bits() })))
    }

    /// Returns their contents, with no path, if all three are regular files.
    fn regular_snapshots(&self, slots: [Slot; 3]) -> Result<Option<[Snapshot; 3]>> {
        if !slots.iter().all(|slot| slot.as_ref().is_some_and(is_regular)) {
            return Ok(None);
        }
        Ok(Some([self.snapshot(slots[0])?, self.snapshot(slots[1])?, self.snapshot(slots[2])?]))
    }

    fn snapshot(&self, slot: Slot) -> Result<Snapshot> {
        let Some(Entry { oid, mode }) = slot else { return Ok(Snapshot::absent(RepoPath::root())) };
        Ok(Content::new(&RepoPath::root(), Mode::from_bits(mode), self.blob(oid)?).snapshot)
    }

    /// Returns the tree of `onto` with the change from `old` to `new`, or else the paths that conflict.
    pub fn replay(&self, old: Option<Oid>, new: Oid, onto: Option<Oid>) -> Result<Result<Oid, Vec<RepoPath>>> {
        let mut draft = Draft::new(self, onto);
        let mut conflicts = Vec::new();
        for change in self.differences(old, Some(new))? {
            match self.merge_touching(change.old, change.new, draft.get(&change.path)?)? {
                Some(slot) => draft.set(&change.path, slot),
                None => conflicts.push(change.path),
            }
        }
        conflicts.extend(draft.clashing()?);
        if conflicts.is_empty() { Ok(Ok(draft.write()?)) } else { Ok(Err(conflicts)) }
    }

    /// Whether `there` has the change, be it with a reviewer's lines right next to it.
    pub fn has_change(&self, old: Slot, new: Slot, there: Slot) -> Result<bool> {
        if self.merge(old, there, new)? == Some(there) {
            return Ok(true);
        }
        if [old, new, there].iter().flatten().any(|entry| !entry.is_file()) {
            return Ok(false);
        }
        let there = self.snapshot(there)?;
        Ok(weave::merge(&self.snapshot(old)?, &self.snapshot(new)?, &there, false).is_ok_and(|merged| merged == there))
    }

    /// Whether `base` has this commit's work, by a merge, a squash, a rebase or the same edits.
    pub fn has_reached(&self, commit: Oid, base: Oid) -> Result<bool> {
        if let Some(&known) = self.reached.borrow().get(&(commit, base)) {
            return Ok(known);
        }
        let found = self.find_work(commit, base)?;
        self.reached.borrow_mut().insert((commit, base), found);
        Ok(found)
    }

    fn find_work(&self, commit: Oid, base: Oid) -> Result<bool> {
        if self.objects.find_commit(commit).is_err() {
            return Ok(false);
        }
        let fork = self.fork(commit, base);
        if fork == Some(commit) || fork == Some(base) {
            return Ok(fork == Some(commit));
        }
        let changes = self.differences(fork, Some(commit))?;
        if changes.is_empty() {
            return Ok(false);
        }
        // For each change, this remembers a version of the file that was found to lack it.
        let mut lacking: Vec<_> = changes.iter().map(|change| change.old).collect();
        // The base may have changed those lines again since it took them, so every commit since the fork is asked.
        let mut later = self.objects.revwalk()?;
        later.push(base)?;
        if let Some(fork) = fork {
            later.hide(fork)?;
        }
        'commits: for candidate in later {
            let candidate = candidate?;
            for (change, lacking) in changes.iter().zip(&mut lacking) {
                let there = self.entry(Some(candidate), &change.path)?;
                if there == *lacking || !self.has_change(change.old, change.new, there)? {
                    *lacking = there;
                    continue 'commits;
                }
            }
            // One from beside the fork lacks what came before the fork, and may only seem to have removed that.
            if fork.is_none_or(|fork| self.contains(candidate, fork)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn is_regular(entry: &Entry) -> bool {
    matches!(entry.mode, tree::FILE | tree::EXECUTABLE)
}
