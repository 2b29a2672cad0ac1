//! `ortak forget`: takes a file's past content out of both stores. After a failure or a kill it can be run again.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::land::Proposal;
use super::{Actor, Content, Live, Request, Workspace};
use crate::base::{Error, Fingerprint, RepoPath, Result};
use crate::caller::Caller;
use crate::journal::FileId;
use crate::weave::{Author, Censor};

#[derive(Serialize, Deserialize)]
pub struct Forget(pub RepoPath);

#[derive(Default, Serialize, Deserialize)]
pub struct Forgotten {
    /// Different lines; a binary file's content counts as one.
    pub lines: usize,
    pub refused_writes: usize,
    /// The files that are still there, whose present content stays in the stores.
    pub present: Vec<RepoPath>,
    /// The files that `HEAD` has, whose committed content stays too.
    pub committed: Vec<RepoPath>,
    /// The branches that shipped any of it.
    pub branches: BTreeSet<String>,
}

impl Request for Forget {
    type Reply = Forgotten;
    const NAME: &str = "forget";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Forgotten> {
        let actor = live.command(caller, |workspace, actor| {
            workspace.require_person(actor, "make ortak forget")?;
            workspace.files_to_forget(&self.0)?;
            workspace.land_everything().and_then(|()| workspace.save_unsaved()).map(|()| actor.clone())
        })?;
        let forgotten = live.discard_shadow(|workspace| workspace.forget(&actor, &self.0))?;
        live.with(|workspace| {
            workspace.applying.set_len(0)?;
            workspace.journal.compact()
        })?;
        live.flush_shadow().map(|()| forgotten)
    }
}

impl Workspace {
    fn files_to_forget(&self, path: &RepoPath) -> Result<BTreeSet<FileId>> {
        let mut files = BTreeSet::from_iter(self.journal.files_ever_at(path)?);
        files.extend(self.files_under(path).into_iter().map(|(_, id)| id).chain(self.find(path)?));
        if files.is_empty() {
            return Err(Error::new(format!("the journal has nothing of {path}"))
                .hint("Check the path; `ortak log` lists the files that have a history."));
        }
        Ok(files)
    }

    fn forget(&mut self, actor: &Actor, path: &RepoPath) -> Result<Forgotten> {
        let (files, publishes) = (self.files_to_forget(path)?, self.journal.publishes()?);
        let (mut forgotten, mut taken, mut tokens) = (Forgotten::default(), FxHashSet::default(), Vec::new());
        for &id in &files {
            self.settle_before_forgetting(id, actor)?;
            let file = self.alter(id)?;
            let (mut censor, path) = (Censor::sparing(&file.weave), file.path().clone());
            forgotten.present.extend(file.exists().then(|| path.clone()));
            forgotten.committed.extend(file.weave.head_shape().exists.then(|| file.weave.head_shape().path.clone()));
            let shipped =
                publishes.iter().filter(|publish| file.published.iter().any(|mark| mark.publish == publish.id));
            forgotten.branches.extend(shipped.map(|publish| publish.branch.clone()));
            self.journal.censor_history(id, &mut censor)?;
            tokens.extend(self.journal.censor_mentions(id, &path)?);
            taken.extend(censor.taken);
        }
        (forgotten.lines, forgotten.refused_writes) = (taken.len(), tokens.len());
        self.journal.censor_quotes(&taken)?;
        self.reread_prose()?;
        // Any of them may have been a copy, and nothing shows them.
        let (temporary, mut censor) = (self.journal.temporary_files()?, Censor::default());
        temporary.iter().try_for_each(|&id| self.journal.censor_history(id, &mut censor))?;
        let whole = taken.into_iter().chain(censor.taken).filter(|line| !line.ends_with(b"\n"));
        tokens.extend(whole.filter_map(|token| String::from_utf8(token).ok()));
        self.journal.drop_blobs(&tokens)?;
        self.reload(files.iter().copied().chain(temporary).collect());
        files.into_iter().try_for_each(|id| self.record_forgetting(id, actor)).map(|()| forgotten)
    }

    /// Brings the file up to date. One that is no longer tracked leaves the journal as if it were deleted.
    fn settle_before_forgetting(&mut self, id: FileId, actor: &Actor) -> Result<()> {
        let path = self.file(id)?.path().clone();
        if self.file_at(&path) != Some(id) {
            return Ok(());
        }
        if self.tracked.file(&path) {
            return self.prepare(&path).map(drop);
        }
        let standing = self.standing(id, actor, true)?.ungated();
        let Ok(deletion) = self.judge(id, &standing, Content::absent(&path), None)? else { return Ok(()) };
        self.land(actor, Proposal { fingerprint: Some(Fingerprint::ABSENT), ..deletion })
    }

    /// As a landing that changes nothing.
    fn record_forgetting(&mut self, id: FileId, actor: &Actor) -> Result<()> {
        let file = self.file(id)?;
        if !file.row.holds_path {
            return Ok(());
        }
        let patch = file.weave.plan(&file.weave.current(), &Author::plain(actor.session));
        let fingerprint = file.row.fingerprint;
        self.record(id, actor, patch, None)?;
        self.save_row(id, fingerprint)
    }

    /// What is in memory would otherwise be shown, or saved again, as it was.
    fn reread_prose(&mut self) -> Result<()> {
        self.errors = self.journal.errors(true)?;
        for saved in self.journal.sessions()? {
            self.update_session(saved.id, |session| session.intent = saved.intent);
        }
        Ok(())
    }
}
