//! Checks that the files, the journal and the shadow repository agree, and repairs what can be made again.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::ledger::{self, Ledger, skip_unreadable};
use crate::engine::live::{Live, Request};
use crate::engine::roster::Actor;
use crate::rules::{RepoPath, Result, SessionId, surviving_panic};
use crate::store::journal::{FileId, Journal};
use crate::system::caller::Caller;

/// This request fails with an error that is marked as damage if the journal itself is unsound.
#[derive(Serialize, Deserialize)]
pub struct Audit {
    pub repair: bool,
}

/// The faults that an audit found. If `repair` was asked for, they have all been mended.
#[derive(Default, Serialize, Deserialize)]
pub struct Audited {
    pub files: usize,
    /// The files whose checkpoints don't match their histories.
    pub bad_checkpoints: Vec<RepoPath>,
    /// The files whose content isn't what their last revision says.
    pub differing: Vec<RepoPath>,
    pub shadow_fault: Option<String>,
}

impl Request for Audit {
    type Reply = Audited;
    const NAME: &str = "audit";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Audited> {
        live.command(caller)?;
        let mut audited = Audited::default();
        // The audit reads one moment of the journal on a connection of its own, so that writers go on meanwhile.
        let journal = Journal::connect(&live.store.database())?;
        journal.begin_reading()?;
        journal.check()?;
        let mut sound = Vec::new();
        for row in journal.files()? {
            audited.files += 1;
            let replayed = journal.replay(row.id)?.current();
            let agrees = surviving_panic(|| Ok(journal.weave(row.id)?.0.current() == replayed)).unwrap_or(false);
            if !agrees {
                audited.bad_checkpoints.push(row.path);
                if !self.repair {
                    continue;
                }
                drop_checkpoint(&live.ledger, row.id)?;
            }
            sound.push(row.id);
        }
        drop(journal);
        for id in sound {
            match compare_with_disk(&live.ledger, id, self.repair) {
                Ok(Some(path)) => audited.differing.push(path),
                Ok(None) => {}
                Err(error) => skip_unreadable("a file", error)?,
            }
        }
        audited.shadow_fault = live.shadow.check().err().map(|error| error.to_string());
        if self.repair && audited.shadow_fault.is_some() {
            live.shadow.discard(|| live.journal.write(Journal::unlink_commits))?;
            live.shadow.check()?;
        }
        Ok(audited)
    }
}

fn drop_checkpoint(ledger: &Ledger, id: FileId) -> Result<()> {
    let mut locked = ledger.lock_files(&[id])?;
    locked.write(move |journal| journal.drop_checkpoint(id))?;
    locked.reload(vec![id]);
    Ok(())
}

/// Reads the file whole, whatever its size and times say. Returns its path if it differs.
fn compare_with_disk(ledger: &Ledger, id: FileId, repair: bool) -> Result<Option<RepoPath>> {
    let locked = &mut ledger.lock_files(&[id])?;
    let Some(path) = ledger.home(id)? else { return Ok(None) };
    if ledger.file_at(&path) != Some(id) || !ledger.is_tracked(&path) {
        return Ok(None);
    }
    if ledger.in_flight.lock().is_served_elsewhere(id) {
        return Ok(None);
    }
    // A change that shows in the file's size or times is no fault. The ledger just hasn't heard of it yet.
    ledger::touch(locked, &path)?;
    let (content, _) = ledger.sources.on_disk(&path)?;
    let file = locked.file(id)?;
    let content = file.without_placeholder(content);
    let agrees =
        file.activity.unlanded.is_some() || content.snapshot == file.weave.current() || content.looks_like(&file.weave);
    if agrees {
        return Ok(None);
    }
    if repair {
        ledger::absorb(locked, id, &path, &Actor::found(SessionId::UNKNOWN), None)?;
    }
    Ok(Some(path))
}
