//! Deleting a file, and forgetting a save's temporary file.

use nix::errno::Errno;

use super::ONE_SAVE;
use crate::base::{Error, RepoPath, Result, Revision};
use crate::journal::FileId;
use crate::workspace::land::Proposal;
use crate::workspace::{Actor, Content, File, Live, Workspace};

impl Live {
    pub fn unlink(&self, tid: u32, path: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
        if !self.is_tracked(path) {
            return self.untracked(&[path], act);
        }
        self.change(
            tid,
            &[path],
            act,
            |act| act(),
            |workspace, actor, act| {
                if !workspace.disk.fingerprint(path)?.is_file() {
                    return act();
                }
                let id = match workspace.claim(actor, path) {
                    Err(full) if full.errno() == Errno::ENOSPC => return workspace.make_room(actor, path, act, full),
                    claimed => claimed?,
                };
                let file = workspace.loaded(id);
                let is_scratch =
                    file.activity.is_leftover || (file.activity.creator == actor.process() && file.is_young());
                let is_temporary = is_scratch && file.is_only_from(actor);
                let deletion = workspace.pass(actor, id, path, Content::absent(path))?;
                act()?;
                workspace.tracked.changed_by_name(path);
                let landed = workspace.remove(actor, deletion, is_temporary, None);
                landed.or_else(|error| workspace.land_later(id, actor, &error))
            },
        )
    }
}

impl File {
    pub(super) fn is_young(&self) -> bool {
        self.weave.step(Revision(1)).is_some_and(|step| step.time.age() < ONE_SAVE)
    }

    /// Whether forgetting the file would forget no more than one save by this session.
    pub(super) fn is_only_from(&self, actor: &Actor) -> bool {
        let steps = || self.weave.steps_after(Revision::BASELINE).map(|(_, step)| step);
        let is_new = !self.weave.shape_at(Revision::BASELINE).exists
            && !self.weave.head_shape().exists
            && self.published.is_empty();
        is_new
            && self.editors.keys().all(|&editor| editor == actor.session)
            && (self.is_young() || steps().filter(|step| !step.touched.is_empty()).nth(1).is_none())
    }
}

impl Workspace {
    /// Deleting a file may be the only way to make room for the journal, so it goes ahead of its landing
    /// where the journal already has all that it would keep of the file.
    fn make_room(
        &mut self,
        actor: &Actor,
        path: &RepoPath,
        act: impl FnOnce() -> Result<()>,
        full: Error,
    ) -> Result<()> {
        let Some(id) = self.file_at(path) else { return Err(full) };
        let (found, limit) = (self.disk.fingerprint(path)?, self.config.max_file_bytes());
        let file = self.file(id)?;
        let is_own = file.activity.unlanded.as_ref().is_some_and(|unlanded| unlanded.actor.session == actor.session);
        if file.row.fingerprint != found && !(found.size > limit && (is_own || actor.is(|caller| caller.forced))) {
            return Err(full);
        }
        self.guard_file(actor, id)?;
        self.pass(actor, id, path, Content::absent(path))?;
        act()?;
        self.tracked.changed_by_name(path);
        self.redirect_writers(id, None, actor.session)?;
        self.land_later(id, actor, &full)
    }

    /// Records that a file has left its path. Its open handles follow its inode to `successor`.
    pub(super) fn remove(
        &mut self,
        actor: &Actor,
        deletion: Proposal,
        is_temporary: bool,
        successor: Option<FileId>,
    ) -> Result<()> {
        let id = deletion.file;
        self.transact(|workspace| {
            workspace.redirect_writers(id, successor, actor.session)?;
            let file = workspace.alter(id)?;
            file.activity.is_leftover = false;
            let path = file.path().clone();
            if is_temporary && workspace.journal.erase_file(id)? {
                workspace.files.remove(&id);
            } else {
                workspace.land(actor, deletion)?;
                if !is_temporary {
                    return Ok(());
                }
                // A later file at this path starts a history of its own.
                let file = workspace.file(id)?;
                file.seal();
                file.row.holds_path = false;
                workspace.save_row(id, crate::base::Fingerprint::ABSENT)?;
            }
            workspace.index.lock().take(&path, id);
            Ok(())
        })
    }
}
