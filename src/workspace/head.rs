//! Follows `HEAD`, working out again what is uncommitted whenever it moves.

use git2::Oid;

use super::file::has_uncommitted;
use super::{Actor, Workspace};
use crate::base::{RepoPath, Result, SessionId};
use crate::journal::FileId;
use crate::weave::Epoch;

impl Workspace {
    pub fn head(&self) -> Option<Oid> {
        self.head
    }

    /// Cheap when `HEAD` hasn't moved, so it comes before every decision.
    pub fn follow_head(&mut self) -> Result<()> {
        let new = self.project.head()?.commit;
        if new == self.head {
            return Ok(());
        }
        let changed = match self.project.changed_paths(self.head, new) {
            Ok(changed) => changed,
            // The old commit has been pruned, so any file may have changed.
            Err(_) => {
                self.head = new;
                self.files_under(&RepoPath::root()).into_iter().map(|(path, _)| path).collect()
            }
        };
        self.save_unsaved()?;
        let epoch = Epoch(self.epoch.0 + 1);
        self.transact(|workspace| {
            let mut homes = Vec::new();
            for path in &changed {
                workspace.catch_incoming(path)?;
                let holder = workspace
                    .file_at(path)
                    .filter(|_| workspace.project.entry(new, path).is_ok_and(|entry| entry.is_some()));
                let former = workspace.journal.file_from_head(path)?.filter(|&former| Some(former) != holder);
                homes.extend(former.map(|id| (id, path, false)).into_iter().chain(holder.map(|id| (id, path, true))));
            }
            // A file that `HEAD` has at its new path hasn't left `HEAD` with its old one.
            homes.sort_by_key(|&(id, _, is_there)| (id, !is_there));
            homes.dedup_by_key(|(id, ..)| *id);
            for (id, path, is_there) in homes {
                let stays =
                    is_there || (workspace.file_at(path).is_none() && workspace.project.entry(new, path)?.is_some());
                workspace.align(id, path, new.filter(|_| stays), epoch)?;
            }
            workspace.journal.add_head(epoch, new)
        })?;
        (self.head, self.epoch) = (new, epoch);
        self.incoming.clear();
        Ok(())
    }

    /// A change that came with the move must land, if a session could have read what it replaced.
    fn catch_incoming(&mut self, path: &RepoPath) -> Result<()> {
        if self.file_at(path).is_some() {
            self.touch(path)?;
        } else if (self.mounted || self.journal.was_read(path)?)
            && self.tracked.file(path)
            && !self.project.is_sparse(path)
            && self.journal.file_from_head(path)?.is_none()
        {
            self.first_touch(path, &Actor::found(SessionId::UNKNOWN))?;
        }
        Ok(())
    }

    /// Aligns a file with what `commit` has at `path`.
    fn align(&mut self, id: FileId, path: &RepoPath, commit: Option<Oid>, epoch: Epoch) -> Result<()> {
        self.land_unlanded(id)?;
        let entry = self.project.entry(commit, path)?;
        let known = entry.and_then(|entry| self.incoming.remove(&(path.clone(), entry.oid)));
        let mut content = known.map_or_else(|| self.checked_out(path, entry), Ok)?;
        self.keep_blob(&content)?;
        let file = self.alter(id)?;
        if file.weave.live().first().is_some_and(|&line| content.looks_like(file.weave.text(line))) {
            content.snapshot.body = file.weave.current().body;
        }
        let alignment = file.weave.alignment(&content.snapshot, epoch);
        file.seal();
        file.weave.align(&alignment);
        file.pending = has_uncommitted(&file.weave);
        let fingerprint = file.row.fingerprint;
        self.journal.add_alignment(id, &self.loaded(id).weave, &alignment)?;
        self.save_row(id, fingerprint)
    }
}
