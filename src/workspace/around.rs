//! Finds the changes that went around the mount, or were made while there was none.

use std::collections::BTreeSet;

use super::{Actor, Live, Workspace};
use crate::base::{RepoPath, Result, SessionId, Time};
use crate::weave::Epoch;

/// How many files one transaction of a scan takes, which bounds its memory.
const BATCH: usize = 500;

impl Live {
    /// Brings the journal up to date with the checkout. It runs git, so the checkout must not be mounted.
    pub fn scan_at_mount(&self) -> Result<()> {
        let dirty = self.checkout.dirty_paths()?;
        // A journal that takes a damaged one's place can't know whose the uncommitted work is.
        let finder = if self.store.damaged_journals().is_empty() { SessionId::HUMAN } else { SessionId::UNKNOWN };
        self.with(|workspace| workspace.scan(dirty, finder))
    }

    /// Looks at files or folders that may have changed beneath the mount.
    pub fn look_around(&self, paths: &[RepoPath]) {
        paths.iter().for_each(|path| self.tracked.changed(path));
        for path in paths.iter().filter(|path| self.is_tracked(path) || self.folder_is_tracked(path)) {
            let is_known =
                |found| self.index.lock().get(path).is_some_and(|slot| slot.fingerprint == found && found.is_file());
            if !self.disk().fingerprint(path).is_ok_and(is_known)
                && let Err(error) = self.look_under(path)
            {
                let _ = self.with(|workspace| {
                    workspace.look_later(&[path], &error);
                    Ok(())
                });
            }
        }
    }

    /// Lets go of the lock between batches, so that a rescan doesn't hold up the mount.
    fn look_under(&self, path: &RepoPath) -> Result<()> {
        let paths = self.with(|workspace| workspace.paths_under(path))?;
        paths.chunks(BATCH).try_for_each(|batch| self.with(|workspace| workspace.look_at_each(batch)))
    }

    /// For when changes may have been missed.
    pub fn rescan(&self) {
        self.tracked.changed(&RepoPath::root());
        self.look_around(&[RepoPath::root()]);
    }
}

impl Workspace {
    fn scan(&mut self, dirty: Vec<RepoPath>, finder: SessionId) -> Result<()> {
        if self.journal.head()?.is_none() {
            return self.take_baseline(dirty, finder);
        }
        self.recover()?;
        self.follow_head()?;
        self.follow_moves(&dirty)?;
        let known = self.files_under(&RepoPath::root()).into_iter().map(|(path, _)| path);
        let paths: Vec<_> = known.chain(dirty).collect::<BTreeSet<_>>().into_iter().collect();
        for batch in paths.chunks(BATCH) {
            self.transact(|workspace| workspace.look_at_each(batch))?;
            self.trim_memory();
        }
        Ok(())
    }

    /// The uncommitted work that is there at the start is `finder`'s.
    fn take_baseline(&mut self, dirty: Vec<RepoPath>, finder: SessionId) -> Result<()> {
        self.head = self.project.head()?.commit;
        let finder = Actor::found(finder);
        for batch in dirty.chunks(BATCH) {
            self.transact(|workspace| {
                for path in batch {
                    if workspace.tracked.file(path) && workspace.file_at(path).is_none() {
                        workspace.first_touch(path, &finder).map(drop).or_else(|error| skip_unreadable(path, error))?;
                    }
                }
                Ok(())
            })?;
            self.trim_memory();
        }
        self.journal.add_head(Epoch::default(), self.head)
    }

    /// The person's session starts with the mount.
    pub(super) fn start_serving(&mut self) {
        self.mounted = true;
        let epoch = self.epoch;
        self.update_session(SessionId::HUMAN, |session| (session.started, session.start_epoch) = (Time::now(), epoch));
    }

    /// Every path there that the journal, `HEAD` or the disk has.
    pub(super) fn paths_under(&mut self, path: &RepoPath) -> Result<Vec<RepoPath>> {
        self.follow_head()?;
        let mut paths: BTreeSet<_> = self.files_under(path).into_iter().map(|(path, _)| path).collect();
        paths.extend(self.project.files_under(self.head, path)?);
        paths.extend(self.disk.walk(path, |folder| self.tracked.folder(folder)));
        paths.insert(path.clone());
        Ok(paths.into_iter().filter(|path| !path.is_root()).collect())
    }

    pub(super) fn look_at_each(&mut self, paths: &[RepoPath]) -> Result<()> {
        paths.iter().try_for_each(|path| self.look_at(path).or_else(|error| skip_unreadable(path, error)))
    }

    /// Reads the file only if it has moved, and starts its history only if it differs from `HEAD`.
    pub(super) fn look_at(&mut self, path: &RepoPath) -> Result<()> {
        if !self.tracked.file(path) {
            return Ok(());
        }
        let found = self.disk.fingerprint(path)?;
        let known = self.index.lock().get(path).map(|slot| slot.fingerprint);
        let is_unchanged = match known {
            Some(known) => known == found || !(known.is_file() || found.is_file()),
            None => match self
                .project
                .entry(self.head, path)?
                .filter(|_| self.journal.file_from_head(path).is_ok_and(|file| file.is_none()))
            {
                None => !found.is_file(),
                Some(_) if !found.is_file() => self.project.is_sparse(path),
                entry => self.checked_out(path, entry)?.snapshot == self.on_disk(path)?.0.snapshot,
            },
        };
        if is_unchanged { Ok(()) } else { self.touch(path).map(drop) }
    }
}

/// Another user's private file is no reason to refuse the mount.
pub(super) fn skip_unreadable(what: impl std::fmt::Display, error: crate::base::Error) -> Result<()> {
    if !matches!(error.errno(), nix::errno::Errno::EACCES | nix::errno::Errno::EPERM | nix::errno::Errno::ENOENT) {
        return Err(error);
    }
    tracing::warn!("{what} isn't journaled: {error}");
    Ok(())
}
