//! Puts held bytes into the real file, so that neither a full disk nor a crash leaves it torn.

use std::io::Read;
use std::os::unix::fs::FileExt;

use bstr::BString;
use nix::fcntl::OFlag;

use super::Writer;
use crate::base::{Error, Result};
use crate::journal::FileId;
use crate::workspace::Workspace;

/// Turns a file that holds `old` into `new`. Growth comes first, since only that can run out of room.
fn overwrite(file: &std::fs::File, old: &[u8], new: &[u8]) -> Result<()> {
    let shared = old.len().min(new.len());
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    file.write_all_at(&new[shared..], shared as u64)?;
    file.write_all_at(&new[start..shared], start as u64)?;
    Ok(file.set_len(new.len() as u64)?)
}

impl Workspace {
    pub(super) fn bytes_on_disk(&mut self, id: FileId) -> Result<Vec<u8>> {
        let path = self.file(id)?.path().clone();
        self.on_disk(&path)?
            .0
            .into_bytes()
            .ok_or_else(|| Error::new(format!("{path} outgrew journal.max_file_mb during a write")))
    }

    /// Rewrites the file and runs `land`, or leaves the file as it was.
    pub(super) fn rewrite(
        &mut self,
        id: FileId,
        file: &std::fs::File,
        old: &[u8],
        new: &[u8],
        land: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.applying.write_all_at(&postcard::to_stdvec(&(id, bstr::BStr::new(new)))?, 0)?;
        let result = overwrite(file, old, new).and_then(|()| self.transact(land));
        if result.is_err() {
            file.write_all_at(old, 0).and_then(|()| file.set_len(old.len() as u64))?;
        }
        // No file has the id 0.
        self.applying.write_all_at(&[0, 0], 0)?;
        result
    }

    /// After a crash in the middle of [`Self::rewrite`], whose write was never acknowledged.
    pub(in crate::workspace) fn roll_back_torn_write(&mut self) -> Result<()> {
        let mut record = Vec::new();
        (&self.applying).read_to_end(&mut record)?;
        if let Ok((id, new)) = postcard::from_bytes::<(FileId, BString)>(&record)
            && self.journal.file(id)?.is_some()
        {
            let journaled = self.file(id)?.weave.current();
            let path = journaled.path.clone();
            if let (Some(old), Some(found)) = (self.bytes_of(journaled)?, self.on_disk(&path)?.0.into_bytes()) {
                let is_mixture = found.len() >= old.len().min(new.len())
                    && found
                        .iter()
                        .enumerate()
                        .all(|(at, byte)| old.get(at) == Some(byte) || new.get(at) == Some(byte));
                if is_mixture && found != old {
                    overwrite(&self.disk.open_at(&path, OFlag::O_WRONLY | OFlag::O_NONBLOCK)?.into(), &found, &old)?;
                }
            }
        }
        Ok(self.applying.set_len(0)?)
    }

    /// Takes back what a handle has written, unless another has landed on top. Appended lines stay.
    pub(super) fn roll_back(&mut self, writer: &mut Writer) -> Result<()> {
        let (Some(origin), Some(&id)) = (writer.origin.take(), writer.files.first()) else { return Ok(()) };
        let file = self.file(id)?;
        let has_applied = file.weave.rev() > origin
            || file.activity.unlanded.as_ref().is_some_and(|unlanded| unlanded.writer == writer.id);
        let is_built_on = file.weave.last_by_another(writer.actor.session, Some(origin)).is_some();
        if !has_applied || is_built_on || (writer.handle.appends && !writer.rewrites) {
            return Ok(());
        }
        let snapshot = file.weave.at(origin);
        let Some(original) = self.bytes_of(snapshot)? else { return Ok(()) };
        let current = self.bytes_on_disk(id)?;
        self.rewrite(id, &writer.handle.file, &current, &original, |workspace| workspace.absorb_writes(writer))
    }

    /// Lands what is on the disk as this handle's work.
    pub(super) fn absorb_writes(&mut self, writer: &Writer) -> Result<()> {
        for &id in &writer.files {
            let path = self.file(id)?.path().clone();
            self.absorb(id, &path, &writer.actor, Some(writer.id))?;
            self.file(id)?.activity.unlanded = None;
        }
        Ok(())
    }
}
