//! The kept copies of the files that agents have deleted or changed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::ledger;
use crate::engine::live::{Live, Request};
use crate::rules::{RepoPath, Result, SessionId};
use crate::store::kept::Kept;
use crate::system::caller::Caller;

/// Asks for the copies at or under this path, oldest first.
#[derive(Serialize, Deserialize)]
pub struct Deleted(pub RepoPath);

impl Request for Deleted {
    type Reply = Vec<Kept>;
    const NAME: &str = "deleted";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<Self::Reply> {
        live.writes.keeper.under(&self.0)
    }
}

/// The caller sends this before it puts a kept copy at this path. Any file that is there now is kept in its turn.
#[derive(Serialize, Deserialize)]
pub struct MakeWay {
    pub path: RepoPath,
    /// The size of the copy, in bytes.
    pub size: u64,
}

impl Request for MakeWay {
    type Reply = ();
    const NAME: &str = "make-way";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        let actor = live.command(caller)?;
        let is_there = live.sources.disk.fingerprint(&self.path)?.is_file();
        let is_small = self.size <= live.config.max_file_bytes();
        if is_there {
            live.writes.keeper.displace(caller, &self.path)?;
        }
        let tracked = &live.sources.tracked;
        if is_small && !is_there && live.ledger.is_tracked(&self.path) && !tracked.is_in_index(&self.path) {
            // The file was outside the gate when it was kept, so it may hold secrets. Keep it out of the journal.
            tracked.withhold(&self.path, None);
            ledger::save_withheld(&live.ledger)?;
        }
        // A person who names the file means to undo what was done to it, and a file with no lines has nothing to show.
        // So it counts as seen.
        if actor.session == SessionId::HUMAN && live.ledger.is_tracked(&self.path) {
            let mut locked = live.ledger.lock_path(&self.path)?;
            let id = ledger::prepare(&mut locked, &self.path)?;
            let rev = locked.file(id)?.weave.rev();
            locked.set_bookmark(id, actor.session, |bookmark| bookmark.seen = Some(rev))?;
        }
        Ok(())
    }
}
