//! Whether the files, the journal and the shadow repository agree, and mending what can be made again.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::ledger::{self, Ledger, skip_unreadable};
use crate::engine::live::{Live, Request};
use crate::engine::roster::Actor;
use crate::rules::{RepoPath, Result, SessionId, surviving_panic};
use crate::store::journal::{FileId, Journal};
use crate::system::caller::Caller;

/// Fails as damage where the journal itself is unsound.
#[derive(Serialize, Deserialize)]
pub struct Audit {
    pub repair: bool,
}

/// With `repair`, every fault here has been mended.
#[derive(Default, Serialize, Deserialize)]
pub struct Audited {
    pub files: usize,
    /// Their checkpoints don't match their histories.
    pub bad_checkpoints: Vec<RepoPath>,
    /// They aren't what their last revision says.
    pub differing: Vec<RepoPath>,
    pub shadow_fault: Option<String>,
}

impl Request for Audit {
    type Reply = Audited;
    const NAME: &str = "audit";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Audited> {
        live.command(caller)?;
        let mut audited = Audited::default();
        // On a connection of its own, and as of one moment, so that writers go on meanwhile.
        let journal = Journal::connect(&live.store.database())?;
        journal.begin_reading()?;
        journal.check()?;
        let mut sound = Vec::new();
        for row in journal.files()? {
            audited.files += 1;
            let replayed = journal.replay(row.id)?.current();
            if !surviving_panic(|| Ok(journal.weave(row.id)?.0.current() == replayed)).unwrap_or(false) {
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
            let compared = compare_with_disk(&live.ledger, id, self.repair);
            compared.map(|path| audited.differing.extend(path)).or_else(|error| skip_unreadable("a file", error))?;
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
    locked.write(move |journal| journal.drop_checkpoint(id)).map(|()| locked.reload(vec![id]))
}

/// Reads the file whole, whatever its size and times say. Returns its path if it differs.
fn compare_with_disk(ledger: &Ledger, id: FileId, repair: bool) -> Result<Option<RepoPath>> {
    let locked = &mut ledger.lock_files(&[id])?;
    let is_there = |path: &RepoPath| ledger.file_at(path) == Some(id) && ledger.is_tracked(path);
    let Some(path) = ledger.home(id)?.filter(is_there) else { return Ok(None) };
    if ledger.in_flight.lock().is_served_elsewhere(id) {
        return Ok(None);
    }
    // A change that shows in its size or times is only one that hasn't been heard of yet.
    ledger::touch(locked, &path)?;
    let (content, file) = (ledger.sources.on_disk(&path)?.0, locked.file(id)?);
    let content = file.without_placeholder(content);
    let agrees =
        file.activity.unlanded.is_some() || content.snapshot == file.weave.current() || content.looks_like(&file.weave);
    if !agrees && repair {
        ledger::absorb(locked, id, &path, &Actor::found(SessionId::UNKNOWN), None)?;
    }
    Ok((!agrees).then_some(path))
}
