//! Puts held bytes into the real file, so that neither a full disk nor a crash leaves it torn.

use std::io::Read;
use std::os::unix::fs::FileExt;

use bstr::BStr;
use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};

use super::Writer;
use crate::base::{Error, Result, Revision, SessionId};
use crate::journal::FileId;
use crate::workspace::live::surviving_panic;
use crate::workspace::{Actor, Workspace};

/// What the store's `applying` file holds during a rewrite. It starts with a zero byte at other times.
#[derive(Serialize, Deserialize)]
struct Applying<'a> {
    file: FileId,
    rev: Revision,
    session: SessionId,
    #[serde(borrow)]
    new: &'a BStr,
    /// What the file held, where the journal doesn't have it: the bytes of a write that is being taken back.
    #[serde(borrow)]
    unlanded: Option<&'a BStr>,
}

/// Whether [`overwrite`] could have left `found` on its way between the other two, in either direction.
fn is_mixture(found: &[u8], old: &[u8], new: &[u8]) -> bool {
    found.len() >= old.len().min(new.len())
        && found.iter().enumerate().all(|(at, byte)| old.get(at) == Some(byte) || new.get(at) == Some(byte))
}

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
        writer: &Writer,
        old: &[u8],
        new: &[u8],
        land: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let journaled = self.file(id)?;
        let unlanded = journaled.activity.unlanded.as_ref().map(|_| old.into());
        let applying =
            Applying { file: id, rev: journaled.weave.rev(), session: writer.actor.session, new: new.into(), unlanded };
        self.applying.write_all_at(&postcard::to_stdvec(&applying)?, 0)?;
        let file = &writer.handle.file;
        let result = surviving_panic(|| overwrite(file, old, new)).and_then(|()| self.transact(land));
        if result.is_err() {
            // The cut comes first, since it gives back the room that the write may need.
            file.set_len(old.len() as u64).and_then(|()| file.write_all_at(old, 0))?;
        }
        // No file has the id 0. If this fails the write has still happened, and recovery finds nothing to do.
        if let Err(error) = self.applying.write_all_at(&[0], 0) {
            tracing::warn!("can't note the end of a write: {error}");
        }
        result
    }

    /// After a crash in the middle of [`Self::rewrite`]. A write that got all the way is kept, also because its
    /// program may have made it again since. A torn one was never acknowledged, and is rolled back.
    pub(in crate::workspace) fn settle_torn_write(&mut self) -> Result<()> {
        let mut record = Vec::new();
        (&self.applying).read_to_end(&mut record)?;
        if let Ok(Applying { file: id, rev, session, new, unlanded }) = postcard::from_bytes(&record)
            && let Some(row) = self.journal.file(id)?.filter(|row| row.rev == rev && row.holds_path)
            && self.disk.fingerprint(&row.path)?.is_file()
            && let Some(found) = self.on_disk(&row.path)?.0.into_bytes()
        {
            let journaled = self.file(id)?.weave.current();
            let old = unlanded.map(|bytes| bytes.to_vec()).or(self.bytes_of(journaled)?);
            let settled = match &old {
                _ if found == **new => Some(&**new),
                Some(old) if is_mixture(&found, old, new) => Some(if unlanded.is_some() { &**new } else { &old[..] }),
                _ => None,
            };
            if let Some(settled) = settled {
                if found != settled {
                    let file = self.disk.open_at(&row.path, OFlag::O_WRONLY | OFlag::O_NONBLOCK)?;
                    overwrite(&file.into(), &found, settled)?;
                }
                self.absorb(id, &row.path, &Actor::found(session), None)?;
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
        if file.activity.viewings.iter().any(|viewing| viewing.is_under_way(writer.actor.session)) {
            // The viewer may have caught those bytes, and only their history can keep it from saving them again.
            self.land_unlanded(id)?;
            self.file(id)?.seal();
        }
        let Some(original) = self.bytes_of(snapshot)? else { return Ok(()) };
        let current = self.bytes_on_disk(id)?;
        self.rewrite(id, writer, &current, &original, |workspace| workspace.absorb_writes(writer))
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
