//! A touched file in memory, and the transactions that keep memory and journal in step.

use std::time::Instant;

use rustc_hash::FxHashMap;

use super::{Actor, Workspace, WriterId};
use crate::base::{Error, Fingerprint, RepoPath, Result, Revision, SessionId, Time};
use crate::caller::ProcessId;
use crate::journal::{Bookmark, FileId, FileRow, LandingId, PublishMark};
use crate::weave::{Mark, Patch, Weave};

/// Weaves beyond this leave memory, the least recently used first.
const MEMORY_BUDGET: usize = 48 << 20;

/// What a file takes beside its weave, roughly.
const FILE_OVERHEAD: usize = 1024;

pub struct File {
    pub(super) row: FileRow,
    pub weave: Weave,
    /// Oldest first.
    pub published: Vec<PublishMark>,
    pub(super) bookmarks: FxHashMap<SessionId, Bookmark>,
    /// When each session last landed here.
    pub(super) editors: FxHashMap<SessionId, Time>,
    pub(super) pending: bool,
    pub(super) checkpoint: Revision,
    /// The last landing, for as long as it may be amended.
    pub(super) last: Option<Last>,
    pub(super) activity: Activity,
}

/// What only the running daemon knows of a file.
#[derive(Default)]
pub(super) struct Activity {
    pub writers: Vec<WriterId>,
    pub unlanded: Option<Unlanded>,
    pub viewings: Vec<super::reads::Viewing>,
    /// The process that created it.
    pub creator: Option<ProcessId>,
    /// A save left it behind: as its backup, or because its rename was refused.
    pub is_leftover: bool,
    pub used: Option<Instant>,
}

pub(super) struct Last {
    pub id: LandingId,
    pub patch: Patch,
    pub session: SessionId,
    pub time: Time,
    pub process: Option<ProcessId>,
    pub writer: Option<WriterId>,
}

/// Bytes that went straight through to the disk and aren't journaled yet.
#[derive(Clone)]
pub(super) struct Unlanded {
    pub actor: Actor,
    pub writer: WriterId,
    /// An update in place to a file that counts as one line, which lands only when it has to.
    pub in_place: bool,
    /// The inode and size that its last write left.
    pub left: (u64, u64),
}

impl Unlanded {
    /// Whether something beneath the mount has changed the file too, so that its bytes are no longer one writer's.
    pub fn is_disturbed(&self, found: &Fingerprint) -> bool {
        self.left != (found.ino, found.size)
    }
}

impl File {
    pub fn id(&self) -> FileId {
        self.row.id
    }

    pub fn path(&self) -> &RepoPath {
        &self.weave.shape().path
    }

    pub fn exists(&self) -> bool {
        self.weave.shape().exists
    }

    pub fn bookmark(&self, session: SessionId) -> Bookmark {
        self.bookmarks.get(&session).copied().unwrap_or_default()
    }

    /// The publish that shipped this mark.
    pub fn publish_of(&self, mark: &Mark) -> Option<&PublishMark> {
        self.published.iter().find(|published| {
            published.session == mark.credit.ships_with && (published.first..=published.rev).contains(&mark.rev)
        })
    }

    /// From now on the last landing stays as it is.
    pub fn seal(&mut self) {
        self.last = None;
    }

    /// The inode that was last known to be at its path.
    pub(super) fn inode(&self) -> u64 {
        self.activity.unlanded.as_ref().map_or(self.row.fingerprint.ino, |unlanded| unlanded.left.0)
    }

    fn is_idle(&self) -> bool {
        self.activity.writers.is_empty() && self.activity.unlanded.is_none() && self.last.is_none()
    }
}

impl Workspace {
    /// Loads the file if need be. It stays in memory for as long as the lock is held.
    pub fn file(&mut self, id: FileId) -> Result<&mut File> {
        if !self.files.contains_key(&id) {
            let file = self.read_file(id)?;
            self.files.insert(id, file);
        }
        let file = self.files.get_mut(&id).ok_or_else(|| Error::new("a file left memory while in use"))?;
        file.activity.used = Some(Instant::now());
        Ok(file)
    }

    /// For a file that [`Self::file`] has loaded under this same hold of the lock.
    pub fn loaded(&self, id: FileId) -> &File {
        &self.files[&id]
    }

    /// The file that is at this path, or that was there when it was deleted.
    pub fn file_at(&self, path: &RepoPath) -> Option<FileId> {
        self.index.lock().get(path).map(|slot| slot.file)
    }

    /// The files at or under this path, deleted ones too.
    pub fn files_under(&self, folder: &RepoPath) -> Vec<(RepoPath, FileId)> {
        self.index.lock().under(folder).map(|(path, slot)| (path.clone(), slot.file)).collect()
    }

    fn read_file(&self, id: FileId) -> Result<File> {
        let row = self.journal.file(id)?.ok_or_else(|| Error::new(format!("the journal has no file {}", id.0)))?;
        let (weave, checkpoint) = self.journal.weave(id)?;
        // A bookmark that was saved for a landing since amended must not cover its successor.
        let within = |(session, bookmark): (SessionId, Bookmark)| {
            (
                session,
                Bookmark {
                    seen: bookmark.seen.min(Some(weave.rev())),
                    glance: bookmark.glance.min(weave.rev()),
                    ..bookmark
                },
            )
        };
        Ok(File {
            row,
            published: self.journal.publish_marks(id)?,
            bookmarks: self.journal.bookmarks(id)?.into_iter().map(within).collect(),
            editors: weave.steps_after(Revision::BASELINE).map(|(_, step)| (step.actor, step.time)).collect(),
            pending: has_uncommitted(&weave),
            checkpoint,
            last: None,
            activity: Activity::default(),
            weave,
        })
    }

    pub fn set_bookmark(&mut self, id: FileId, session: SessionId, change: impl FnOnce(&mut Bookmark)) -> Result<()> {
        let file = self.file(id)?;
        let mut bookmark = file.bookmark(session);
        change(&mut bookmark);
        if file.bookmarks.insert(session, bookmark) != Some(bookmark) {
            self.unsaved.bookmarks.insert((id, session));
        }
        Ok(())
    }

    /// All of `work` reaches the journal, or none of it does and the files that it altered are read again.
    pub fn transact<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.altered.is_some() {
            return work(self);
        }
        self.journal.begin()?;
        self.altered = Some(Vec::new());
        let result =
            super::live::surviving_panic(|| work(self)).and_then(|value| self.journal.commit().map(|()| value));
        match result {
            Ok(_) => self.altered = None,
            Err(_) => self.abandon_transaction(),
        }
        result
    }

    /// Loads a file that the open transaction is about to change.
    pub fn alter(&mut self, id: FileId) -> Result<&mut File> {
        self.altered.iter_mut().for_each(|altered| altered.push(id));
        self.file(id)
    }

    /// Writes an altered file's row and puts it in the index, where it now stands for that fingerprint.
    pub(super) fn save_row(&mut self, id: FileId, fingerprint: Fingerprint) -> Result<()> {
        let file = self.alter(id)?;
        let (path, rev) = (file.path().clone(), file.weave.rev());
        let old_path = std::mem::replace(&mut file.row.path, path);
        (file.row.rev, file.row.fingerprint) = (rev, fingerprint);
        file.row.holds_path |= file.exists();
        let (row, pending) = (file.row.clone(), file.pending);
        self.journal.update_file(&row, pending)?;
        if !row.holds_path {
            return Ok(());
        }
        if let Some(displaced) = self.file_at(&row.path).filter(|&holder| holder != id) {
            let displaced = self.alter(displaced)?;
            displaced.row.holds_path = false;
            let (row, pending) = (displaced.row.clone(), displaced.pending);
            self.journal.update_file(&row, pending)?;
        }
        let mut index = self.index.lock();
        let scans = index.take(&old_path, id);
        index.put(&row, scans);
        Ok(())
    }

    pub(super) fn abandon_transaction(&mut self) {
        let Some(altered) = self.altered.take() else { return };
        self.journal.roll_back();
        self.reload(altered);
    }

    /// Reads files again from the journal, keeping what only the running daemon knows of them.
    pub(super) fn reload(&mut self, mut altered: Vec<FileId>) {
        altered.sort_unstable();
        altered.dedup();
        let mut restored = Vec::new();
        for id in altered {
            let old = self.files.remove(&id);
            old.iter().for_each(|old| drop(self.index.lock().take(&old.row.path, id)));
            restored.extend(
                self.read_file(id)
                    .ok()
                    .map(|file| File { activity: old.map(|old| old.activity).unwrap_or_default(), ..file }),
            );
        }
        for file in restored {
            if file.row.holds_path {
                self.index.lock().put(&file.row, Vec::new());
            }
            self.files.insert(file.id(), file);
        }
    }

    /// Saves the weaves that would take long to replay.
    pub(super) fn save_checkpoints(&mut self) -> Result<()> {
        let long = self.files.values_mut().filter(|file| file.weave.rev().0.saturating_sub(file.checkpoint.0) > 200);
        for file in long {
            file.seal();
            self.journal.save_checkpoint(file.row.id, &file.weave)?;
            file.checkpoint = file.weave.rev();
        }
        Ok(())
    }

    /// Call only with the bookmarks saved.
    pub(super) fn trim_memory(&mut self) {
        let size = |file: &File| file.weave.footprint() + FILE_OVERHEAD;
        let mut total: usize = self.files.values().map(size).sum();
        if total <= MEMORY_BUDGET {
            return;
        }
        let mut idle: Vec<_> =
            self.files.values().filter(|file| file.is_idle()).map(|file| (file.activity.used, file.id())).collect();
        idle.sort_unstable();
        // The file in use stays, however large it is.
        idle.pop();
        for (_, id) in idle {
            if total > MEMORY_BUDGET / 2 {
                total -= self.files.remove(&id).as_ref().map_or(0, size);
            }
        }
    }
}

pub(super) fn has_uncommitted(weave: &Weave) -> bool {
    weave.pending_marks().next().is_some() || !weave.equals_head()
}
