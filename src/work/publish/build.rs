//! Makes the commits: the parent that a branch's new work goes on, and the tree with that work in it.

use git2::Oid;

use super::Connect;

use super::clean::{self, Version};
use super::draft::{Draft, Slot};
use super::outcome::{FileStat, Reason};
use super::repo::Repo;
use super::requests::Pending;
use super::select::Change;
use crate::rules::Result;
use crate::rules::weave::{Share, Snapshot};
use crate::system::git::{Entry, tree};

/// Past this size a file's lines aren't counted for the diffstat.
const MAX_COUNTED_BYTES: u64 = 16 << 20;

pub struct Builder<'a> {
    pub repo: &'a Repo<'a>,
    pub connect: Connect<'a>,
    pub head: Option<Oid>,
}

/// The tree with every change that fits, and for each change why it didn't.
pub struct Applied {
    pub tree: Oid,
    pub failures: Vec<Option<Reason>>,
    pub files: Vec<FileStat>,
}

impl Builder<'_> {
    /// The entries for versions of files. `None` where the content is gone.
    pub fn slots(&self, parent: Option<Oid>, versions: &[(&Pending, &Snapshot)]) -> Result<Vec<Option<Slot>>> {
        let (mut slots, mut unknown) = (Vec::new(), Vec::new());
        for &(file, snapshot) in versions {
            let in_head = file.weave.split(|_| Share::LeftOut).before;
            let committed = if in_head.mode.is_some() { self.repo.entry(self.head, &in_head.path)? } else { None };
            // Content that nobody changed is the committed blob, whatever filters would make of it today.
            let blob = committed.filter(|_| in_head.body == snapshot.body).map(|entry| entry.oid);
            if blob.is_none() && snapshot.mode.is_some() {
                unknown.push(Version {
                    file: file.id,
                    snapshot,
                    committed: committed.or(self.repo.entry(parent, &snapshot.path)?),
                });
            }
            // Where the disk's modes aren't trusted, `git add` keeps the committed one.
            let ignores_modes = self.repo.setting("core.filemode").is_some() && !self.repo.is_on("core.filemode");
            let mode = snapshot.mode.map(|mode| match mode.git_bits() {
                tree::FILE | tree::EXECUTABLE if ignores_modes => {
                    committed.map(|entry| entry.mode).filter(|&mode| mode != tree::SYMLINK).unwrap_or(tree::FILE)
                }
                bits => bits,
            });
            slots.push((mode, blob));
        }
        let mut cleaned = clean::blobs(self.repo, self.connect, &unknown)?.into_iter();
        let slot = |(mode, blob): (Option<u32>, Option<Oid>)| match mode {
            Some(mode) => blob.or_else(|| cleaned.next().flatten()).map(|oid| Some(Entry { oid, mode })),
            None => Some(None),
        };
        Ok(slots.into_iter().map(slot).collect())
    }

    pub fn apply(&self, parent: Option<Oid>, changes: &[&Change]) -> Result<Applied> {
        let sides = changes.iter().flat_map(|change| [(change.file, &change.before), (change.file, &change.after)]);
        let slots = self.slots(parent, &sides.collect::<Vec<_>>())?;
        let mut results = Vec::new();
        for (change, sides) in changes.iter().zip(slots.chunks(2)) {
            results.push(self.merge(parent, change, sides[0], sides[1])?);
        }
        // A file that stays behind may be in the way of another, which then stays too.
        let draft = 'again: loop {
            let mut draft = Draft::new(self.repo, parent);
            for (change, _) in
                changes.iter().zip(&results).filter(|(change, result)| result.is_ok() && change.before.mode.is_some())
            {
                draft.set(&change.before.path, None);
            }
            for (change, result) in changes.iter().zip(&mut results) {
                let Ok((_, Some(entry))) = *result else { continue };
                let path = &change.after.path;
                if change.arrives() && (draft.get(path)?.is_some_and(|there| there != entry) || draft.clashes(path)?) {
                    *result = Err(Reason::Conflict);
                    continue 'again;
                }
                draft.set(path, Some(entry));
            }
            break draft;
        };
        let mut files = Vec::new();
        for (change, result) in changes.iter().zip(&results) {
            if let &Ok((old, new)) = result
                && (old != new || (new.is_some() && change.arrives()))
            {
                files.push(self.stat(change, old, new)?);
            }
        }
        Ok(Applied { tree: draft.write()?, failures: results.into_iter().map(Result::err).collect(), files })
    }

    /// What the parent has of the file, and what it is to have.
    fn merge(
        &self,
        parent: Option<Oid>,
        change: &Change,
        before: Option<Slot>,
        after: Option<Slot>,
    ) -> Result<Result<(Slot, Slot), Reason>> {
        let there = if change.before.mode.is_some() { self.repo.entry(parent, &change.before.path)? } else { None };
        // A large file that was published earlier lives on only in the parent.
        let before = before.unwrap_or(there);
        let moved = before.zip(change.after.mode).filter(|_| change.before.body == change.after.body);
        let Some(after) = after.or(moved.map(|(entry, mode)| Some(Entry { mode: mode.git_bits(), ..entry }))) else {
            return Ok(Err(Reason::TooLarge));
        };
        let oid = |slot: Slot| slot.map(|entry| entry.oid);
        if change.file.is_generated && oid(there) != oid(before) && oid(there) != oid(after) {
            return Ok(Err(Reason::Generated));
        }
        if change.arrives() && there.is_none() && self.repo.entry(parent, &change.after.path)? == after {
            return Ok(Ok((None, after)));
        }
        Ok(self.repo.merge_work(before, there, after)?.map(|merged| (there, merged)).ok_or(Reason::Conflict))
    }

    fn stat(&self, change: &Change, old: Slot, new: Slot) -> Result<FileStat> {
        let text = |slot: Slot| match slot {
            Some(entry) if self.repo.project.blob_size(entry.oid).is_ok_and(|size| size > MAX_COUNTED_BYTES) => {
                Ok(None)
            }
            Some(entry) => self.repo.blob(entry.oid).map(|bytes| Some(bytes).filter(|bytes| !bytes.contains(&0))),
            None => Ok(Some(Vec::new())),
        };
        let texts = text(old)?.zip(text(new)?);
        let (_, added, removed) = match &texts {
            Some((old, new)) => git2::Patch::from_buffers(old, None, new, None, None)?.line_stats()?,
            None => (0, 0, 0),
        };
        let from = (old.is_some() && new.is_some() && change.arrives()).then(|| change.before.path.clone());
        let op = match (old, new) {
            (None, _) => "create",
            (_, None) => "delete",
            _ if from.is_some() => "rename",
            _ => "edit",
        };
        Ok(FileStat { path: change.path().clone(), from, op, added, removed, binary: texts.is_none() })
    }
}
