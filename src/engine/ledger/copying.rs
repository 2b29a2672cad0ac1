//! Gives a file's history to those who work on it with no lock held.

use std::sync::mpsc::Receiver;

use super::file::File;
use super::shared::Ledger;
use crate::rules::weave::{Line, Weave};
use crate::rules::{Result, Revision};
use crate::store::journal::FileId;
use crate::system::Fingerprint;

impl Ledger {
    /// Copies the weave as of the file's last whole save. It has the long lines that are wanted, and those that the file
    /// or `HEAD` has.
    pub fn whole_weave(&self, file: &File, is_wanted: impl Fn(&Line) -> bool) -> Result<Weave> {
        if file.whole_rev() == file.weave.rev() {
            return file.weave.detached(is_wanted);
        }
        let mut weave = self.journal.read()?.replay_until(file.id(), file.whole_rev())?;
        weave.set_loader(self.loader(file.id()));
        weave.detached(is_wanted)
    }

    /// Returns a receiver that hears whenever a file may have changed, and when the ledger closes.
    pub fn listen(&self) -> Receiver<()> {
        self.chores.listen()
    }

    /// Returns something that changes whenever the file does, unless it no longer holds its path.
    pub fn stamp(&self, id: FileId) -> Option<(Revision, Fingerprint)> {
        let index = self.index.lock();
        index.get(index.path_of(id)?).map(|slot| (slot.rev, slot.fingerprint))
    }
}
