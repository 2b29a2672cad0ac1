//! Whether the files, the journal and the shadow repository agree, and mending what can be made again.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::around::skip_unreadable;
use super::live::surviving_panic;
use super::{Actor, Live, Request, Workspace};
use crate::base::{RepoPath, Result, SessionId};
use crate::caller::Caller;
use crate::journal::{FileId, Journal, Shadow};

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
        live.command(caller, |_, _| Ok(()))?;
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
                live.with(|workspace| workspace.drop_checkpoint(row.id))?;
            }
            sound.push(row.id);
        }
        drop(journal);
        for id in sound {
            live.with(|workspace| {
                let compared = workspace.compare_with_disk(id, self.repair);
                compared.map(|path| audited.differing.extend(path)).or_else(|error| skip_unreadable("a file", error))
            })?;
        }
        audited.shadow_fault = live.check_shadow().err().map(|error| error.to_string());
        if self.repair && audited.shadow_fault.is_some() {
            live.discard_shadow(|_| Ok(())).and_then(|()| live.check_shadow())?;
        }
        Ok(audited)
    }
}

impl Live {
    fn check_shadow(&self) -> Result<()> {
        self.flush_shadow()?;
        let _still = self.shadow.lock();
        Shadow::check(&self.store.shadow(), &self.with(|workspace| workspace.journal.linked_commits())?)
    }
}

impl Workspace {
    fn drop_checkpoint(&mut self, id: FileId) -> Result<()> {
        self.save_unsaved()?;
        self.journal.drop_checkpoint(id)?;
        self.reload(vec![id]);
        Ok(())
    }

    /// Reads the file whole, whatever its size and times say. Returns its path if it differs.
    fn compare_with_disk(&mut self, id: FileId, repair: bool) -> Result<Option<RepoPath>> {
        let Some(path) = self.journal.file(id)?.map(|row| row.path) else { return Ok(None) };
        if self.file_at(&path) != Some(id) || !self.tracked.file(&path) {
            return Ok(None);
        }
        // A change that shows in its size or times is only one that hasn't been heard of yet.
        self.touch(&path)?;
        let content = self.on_disk(&path)?.0;
        let file = self.file(id)?;
        let agrees = file.activity.unlanded.is_some()
            || content.snapshot == file.weave.current()
            || file.weave.live().first().is_some_and(|&line| content.looks_like(file.weave.text(line)));
        if !agrees && repair {
            self.absorb(id, &path, &Actor::found(SessionId::UNKNOWN), None)?;
        }
        Ok((!agrees).then_some(path))
    }
}
