//! Whether the disk that holds the state folder has room to journal a change.

use std::path::Path;
use std::sync::Arc;

use nix::errno::Errno;

use crate::rules::{Error, LIMITS, Result};
use crate::store::journal::SharedJournal;
use crate::system::Disk;

pub struct Room {
    state_folder: Disk,
    journal: Arc<SharedJournal>,
    max_file_bytes: u64,
}

impl Room {
    pub fn open(state_folder: &Path, journal: Arc<SharedJournal>, max_file_bytes: u64) -> Result<Self> {
        Ok(Self { state_folder: Disk::open(state_folder)?, journal, max_file_bytes })
    }

    /// Ask this before a file of that size changes, since a change that can't be journaled must not be made.
    pub fn check(&self, bytes: u64) -> Result<()> {
        // The content of a large file isn't kept, and deleting one may be how room is made.
        let for_content = if bytes > self.max_file_bytes { 0 } else { 2 * bytes };
        let needed = LIMITS.journal_room + for_content;
        if self.has(needed)? {
            return Ok(());
        }
        // SQLite's log may be what has taken the room.
        if self.journal.maintain(|journal| journal.empty_log(false)).is_ok() && self.has(needed)? {
            return Ok(());
        }
        let cause = "the disk that holds ortak's state folder is full, so this change can't be journaled";
        Err(Error::with_errno(Errno::ENOSPC, cause).hint("Make room there, then try again. Nothing was changed."))
    }

    fn has(&self, needed: u64) -> Result<bool> {
        let room = nix::sys::statvfs::fstatvfs(self.state_folder.root())?;
        // A filesystem that sets no limit reports a total of zero.
        Ok(room.blocks() == 0 || room.blocks_available().saturating_mul(room.fragment_size()) >= needed)
    }
}
