//! Picks up what a daemon that died had begun, and what a full disk kept out of the journal.
//!
//! Each step leaves a state from which it can be run again, so recovery is itself safe to kill.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::around::skip_unreadable;
use super::file::Unlanded;
use super::{Actor, Workspace, WriterId};
use crate::base::{Error, Fingerprint, RepoPath, Result, SessionId};
use crate::journal::{FileId, Stamp};

/// What is on the disk and failed to reach the journal. It is tried again until it does.
#[derive(Default)]
pub(super) struct Backlog {
    /// Their writers have left.
    pub files: Vec<FileId>,
    /// They changed beneath the mount.
    pub paths: BTreeSet<RepoPath>,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.paths.is_empty()
    }
}

impl Workspace {
    /// Comes before anything else looks at the files, which would take these changes for `unknown`'s.
    pub(super) fn recover(&mut self) -> Result<()> {
        self.settle_torn_write().or_else(|error| skip_unreadable("a half-applied write", error))?;
        for stamp in self.in_flight.stamps() {
            self.land_interrupted(&stamp).or_else(|error| skip_unreadable("an unfinished write", error))?;
            self.in_flight.clear(stamp.file);
        }
        Ok(())
    }

    /// Lands what a session had written straight through, if nothing has changed the file since.
    fn land_interrupted(&mut self, stamp: &Stamp) -> Result<()> {
        let row = self.journal.file(stamp.file)?;
        let Some(row) = row.filter(|row| row.holds_path && row.rev == stamp.rev) else { return Ok(()) };
        let found = self.disk.fingerprint(&row.path)?;
        if !found.is_file() || found.changed > stamp.time || self.session(stamp.session).is_none() {
            return Ok(());
        }
        self.transact(|workspace| {
            workspace.absorb(row.id, &row.path, &Actor::found(stamp.session), None)?;
            if workspace.file(row.id)?.weave.rev() == row.rev || stamp.session == SessionId::UNKNOWN {
                return Ok(());
            }
            let text = format!(
                "ortak's daemon died while you were writing {}, so it may be incomplete.\nSee what got there: ortak log -p --limit 1 {}",
                row.path,
                row.path.quoted()
            );
            workspace.send(stamp.session, None, text)
        })
    }

    /// A file that has moved with no landing is known by its inode, so that its lines keep their owners.
    pub(super) fn follow_moves(&mut self, changed: &[RepoPath]) -> Result<()> {
        let identity = |file: Fingerprint| (file.ino, file.size, file.modified);
        let mut arrivals = FxHashMap::default();
        for path in changed {
            let is_known = self.index.lock().get(path).is_some_and(|slot| slot.fingerprint.is_file());
            if !is_known && let Some(found) = self.disk.fingerprint(path).ok().filter(Fingerprint::is_file) {
                arrivals.insert(identity(found), path);
            }
        }
        let (index, root) = (self.index.lock(), RepoPath::root());
        let moves: Vec<_> = (index.under(&root))
            .filter_map(|(from, slot)| Some((slot.file, from.clone(), arrivals.remove(&identity(slot.fingerprint))?)))
            .collect();
        drop(index);
        for (id, from, to) in moves {
            let replaces_committed = self.project.entry(self.head, to)?.is_some();
            if self.tracked.file(to) && !replaces_committed && !self.disk.fingerprint(&from)?.is_file() {
                self.absorb(id, to, &Actor::found(SessionId::UNKNOWN), None)?;
            }
        }
        Ok(())
    }

    /// Notes what a handle's write has left, and whose it is, in case the daemon dies before it lands.
    pub(super) fn stamp_unlanded(&mut self, id: FileId, left: (u64, u64)) {
        let Some(file) = self.files.get_mut(&id) else { return };
        if let Some(unlanded) = &mut file.activity.unlanded {
            unlanded.left = left;
            self.in_flight.stamp(id, unlanded.actor.session, file.weave.rev());
        }
    }

    /// For a change of the actor's that is on the disk. Its call must succeed whatever the journal does,
    /// since the kernel would otherwise go on showing the old names.
    pub(super) fn land_later(&mut self, id: FileId, actor: &Actor, cause: &Error) -> Result<()> {
        let path = self.file(id)?.path().clone();
        tracing::warn!("can't journal a change to {path} yet: {cause}");
        let found = self.disk.fingerprint(&path)?;
        let left = (found.ino, found.size);
        self.file(id)?.activity.unlanded =
            Some(Unlanded { actor: actor.clone(), writer: WriterId::NONE, in_place: false, left });
        self.stamp_unlanded(id, left);
        self.backlog.files.push(id);
        Ok(())
    }

    /// As [`Self::land_later`], for changes that will be `unknown`'s.
    pub(super) fn look_later(&mut self, paths: &[&RepoPath], cause: &Error) {
        for &path in paths {
            tracing::warn!("can't journal a change to {path} yet: {cause}");
            self.backlog.paths.insert(path.clone());
        }
    }

    pub(super) fn clear_backlog(&mut self) -> Result<()> {
        while let Some(&id) = self.backlog.files.last() {
            // A temporary file may have been erased, and another handle may be writing by now.
            let unlanded = self.files.get(&id).and_then(|file| file.activity.unlanded.as_ref());
            if unlanded.is_some_and(|unlanded| !self.writers.contains_key(&unlanded.writer)) {
                self.land_unlanded(id)?;
            }
            self.backlog.files.pop();
        }
        while let Some(path) = self.backlog.paths.first().cloned() {
            let paths = self.paths_under(&path)?;
            self.look_at_each(&paths)?;
            self.backlog.paths.remove(&path);
        }
        Ok(())
    }
}
