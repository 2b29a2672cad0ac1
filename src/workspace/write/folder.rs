//! Moving a folder, which moves every file in it or none.

use crate::base::{RepoPath, Result};
use crate::journal::FileId;
use crate::workspace::{Actor, Content, Workspace};

impl Workspace {
    pub(super) fn move_folder(
        &mut self,
        actor: &Actor,
        from: &RepoPath,
        to: &RepoPath,
        exchanges: bool,
        act: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let ways = [(from, to), (to, from)];
        let ways = &ways[..if exchanges { 2 } else { 1 }];
        let mut moving: Vec<(FileId, RepoPath)> = Vec::new();
        for &(from, to) in ways {
            for path in self.tracked_files(from)? {
                let id = self.claim(actor, &path)?;
                let new_path =
                    path.below(from).filter(|rest| !rest.is_empty()).map_or_else(|| to.clone(), |rest| to.join(rest));
                let moved = Content::from(self.loaded(id).weave.current()).at(&new_path);
                self.pass(actor, id, &path, moved)?;
                moving.push((id, new_path));
            }
        }
        act()?;
        // What is tracked at the new place depends on ignore files that have just moved there.
        [from, to].into_iter().for_each(|path| self.tracked.changed(path));
        self.transact(|workspace| {
            for (id, new_path) in &moving {
                if workspace.tracked.file(new_path) {
                    workspace.absorb(*id, new_path, actor, None)?;
                } else {
                    let deleted = Content::absent(workspace.file(*id)?.path());
                    let standing = workspace.standing(*id, actor, true)?.ungated();
                    if let Ok(deletion) = workspace.judge(*id, &standing, deleted, None)? {
                        workspace.remove(actor, deletion, false, None)?;
                    }
                }
            }
            for &(_, to) in ways {
                for path in workspace.tracked_files(to)? {
                    match workspace.file_at(&path) {
                        Some(id) if workspace.file(id)?.exists() => {}
                        Some(id) => workspace.absorb(id, &path, actor, None)?,
                        None => drop(workspace.first_touch(&path, actor)?),
                    }
                }
            }
            Ok(())
        })
    }

    /// The tracked files on the disk at or under a path.
    fn tracked_files(&self, path: &RepoPath) -> Result<Vec<RepoPath>> {
        let mut paths = if self.tracked.folder(path) {
            self.disk.walk(path, |folder| self.tracked.folder(folder))
        } else {
            Vec::new()
        };
        paths.push(path.clone());
        paths.retain(|path| self.tracked.file(path) && self.disk.fingerprint(path).is_ok_and(|found| found.is_file()));
        paths.sort_unstable();
        Ok(paths)
    }
}
