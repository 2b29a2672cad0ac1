//! Handles whose inode has left the checkout, or has been changed beneath the mount.

use nix::errno::Errno;

use super::edit::{Call, Edit, Source};
use super::{Cache, Clear, Writer};
use crate::base::{Result, SessionId};
use crate::workspace::Workspace;
use crate::workspace::refuse::Reason;

impl Workspace {
    /// Comes before a handle's edit, which would otherwise pass such a change off as its own, or go to an inode
    /// that is no longer the file.
    pub(super) fn notice_changes_beneath(&mut self, writer: &mut Writer) -> Result<()> {
        for id in writer.files.clone() {
            self.file(id)?;
            let file = self.loaded(id);
            if let Some(unlanded) = &file.activity.unlanded
                && unlanded.is_disturbed(&self.disk.fingerprint(file.path())?)
            {
                self.land_unlanded(id)?;
                writer.clear = Clear::None;
            }
            let file = self.file(id)?;
            if file.inode() != writer.inode {
                file.activity.writers.retain(|other| *other != writer.id);
                writer.files.retain(|other| *other != id);
                (writer.replaced, writer.origin) = (Some((id, SessionId::UNKNOWN)), None);
            }
        }
        Ok(())
    }

    /// Bytes written to an inode that another session has taken out of the checkout would vanish unnoticed.
    pub(super) fn edit_nameless(&mut self, writer: &mut Writer, call: &Call, edit: Edit) -> Result<Cache> {
        match writer.replaced.filter(|&(_, by)| by != writer.actor.session) {
            None => writer.write_draft_out().and_then(|cache| edit.perform(&writer.handle.file).map(|()| cache)),
            // The kernel opens the path again.
            Some(_) if call.source == Source::Open => Err(Errno::ESTALE.into()),
            Some((id, by)) => {
                Err(self.refuse_writer(writer, id, &Reason::Replaced(by), Some(call), edit.data(), false))
            }
        }
    }

    pub(super) fn finish_nameless(&mut self, writer: &mut Writer, call: Option<&Call>, draft: &[u8]) -> Result<Cache> {
        match writer.replaced.filter(|&(_, by)| by != writer.actor.session) {
            None => writer.write_draft_out(),
            Some((id, by)) => Err(self.refuse_writer(writer, id, &Reason::Replaced(by), call, Some(draft), false)),
        }
    }
}

impl Writer {
    /// Its own session took the name away. The inode may live on under an untracked one, and needs no gate there.
    fn write_draft_out(&mut self) -> Result<Cache> {
        let Some(draft) = self.draft.take().filter(|draft| !draft.applied) else { return Ok(Cache::Kept) };
        draft.edits().try_for_each(|edit| edit.perform(&self.handle.file)).map(|()| Cache::Stale)
    }
}
