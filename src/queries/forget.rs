//! `ortak forget`: takes a file's past content out of both stores. After a failure or a kill it can be run again.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::base::{Error, Fingerprint, RepoPath, Result};
use crate::caller::Caller;
use crate::content::Content;
use crate::journal::{FileId, Journal};
use crate::ledger::{self, Ledger, Locked};
use crate::live::{Live, Request};
use crate::roster::Actor;
use crate::weave::Censor;

#[derive(Serialize, Deserialize)]
pub struct Forget(pub RepoPath);

#[derive(Default, Serialize, Deserialize)]
pub struct Forgotten {
    /// Different lines; a binary file's content counts as one.
    pub lines: usize,
    pub refused_writes: usize,
    /// Copies of ignored files that agents had deleted.
    pub kept_files: usize,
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
        let (actor, ledger) = (live.command(caller)?, &live.ledger);
        live.roster.require_person(&actor, "make ortak forget")?;
        let kept_files = live.writes.keeper.forget(&self.0)?;
        if let Err(error) = files_to_forget(ledger, &self.0) {
            return if kept_files > 0 { Ok(Forgotten { kept_files, ..Forgotten::default() }) } else { Err(error) };
        }
        ledger::land_everything(ledger)?;
        // A quote may be anywhere in the journal, and compacting it keeps every save waiting in any case.
        let forgotten = live.shadow.discard(|| {
            let locked = &mut ledger.lock_with([RepoPath::root()].into(), || Ok(Vec::new()))?;
            ledger.save_unsaved()?;
            let forgotten = forget(live, locked, &actor, &self.0)?;
            ledger.applying.drain(|_| Ok(())).map(|()| forgotten)
        })?;
        live.journal.maintain(Journal::compact)?;
        live.shadow.flush().map(|()| Forgotten { kept_files, ..forgotten })
    }
}

fn files_to_forget(ledger: &Ledger, path: &RepoPath) -> Result<BTreeSet<FileId>> {
    let mut files = BTreeSet::from_iter(ledger.journal.read()?.files_ever_at(path)?);
    files.extend(ledger.files_under(path).into_iter().map(|(_, id)| id).chain(ledger.find(path)?));
    if files.is_empty() {
        return Err(Error::new(format!("the journal has nothing of {path}"))
            .hint("Check the path; `ortak log` lists the files that have a history."));
    }
    Ok(files)
}

fn forget(live: &Live, locked: &mut Locked, actor: &Actor, path: &RepoPath) -> Result<Forgotten> {
    let (files, publishes) = (files_to_forget(&live.ledger, path)?, live.journal.read()?.publishes()?);
    let (mut forgotten, mut censors) = (Forgotten::default(), Vec::new());
    for &id in &files {
        settle_before_forgetting(locked, id, actor)?;
        let file = locked.file(id)?;
        forgotten.present.extend(file.exists().then(|| file.path().clone()));
        forgotten.committed.extend(file.weave.head_shape().exists.then(|| file.weave.head_shape().path.clone()));
        let shipped = publishes.iter().filter(|publish| file.published.iter().any(|mark| mark.publish == publish.id));
        forgotten.branches.extend(shipped.map(|publish| publish.branch.clone()));
        censors.push((id, file.path().clone(), Censor::sparing(&file.weave)));
    }
    let temporary = live.journal.write(|journal| censor(journal, censors, &mut forgotten))?;
    // What is in memory would otherwise be shown, or saved again, as it was.
    locked.reload(files.iter().copied().chain(temporary).collect());
    live.refusals.errors.reread()?;
    for saved in live.journal.read()?.sessions()? {
        live.roster.update(saved.id, |session| session.intent = saved.intent);
    }
    for id in files {
        if locked.file(id)?.row.holds_path {
            ledger::land_nothing(locked, id, actor)?;
        }
    }
    Ok(forgotten)
}

/// Returns the temporary files, which lose their content too: any may have been a copy, and nothing shows them.
fn censor(
    journal: &Journal,
    censors: Vec<(FileId, RepoPath, Censor)>,
    forgotten: &mut Forgotten,
) -> Result<Vec<FileId>> {
    journal.unlink_commits()?;
    let (mut taken, mut tokens) = (FxHashSet::default(), Vec::new());
    for (id, path, mut censor) in censors {
        journal.censor_history(id, &mut censor)?;
        tokens.extend(journal.censor_mentions(id, &path)?);
        taken.extend(censor.taken);
    }
    (forgotten.lines, forgotten.refused_writes) = (taken.len(), tokens.len());
    journal.censor_quotes(&taken)?;
    let (temporary, mut censor) = (journal.temporary_files()?, Censor::default());
    temporary.iter().try_for_each(|&id| journal.censor_history(id, &mut censor))?;
    let whole = taken.into_iter().chain(censor.taken).filter(|line| !line.ends_with(b"\n"));
    tokens.extend(whole.filter_map(|token| String::from_utf8(token).ok()));
    journal.drop_blobs(&tokens).map(|()| temporary)
}

/// Brings the file up to date. One that is no longer tracked leaves the journal as if it were deleted.
fn settle_before_forgetting(locked: &mut Locked, id: FileId, actor: &Actor) -> Result<()> {
    let path = locked.file(id)?.path().clone();
    if locked.ledger.file_at(&path) != Some(id) {
        return Ok(());
    }
    if locked.ledger.is_tracked(&path) {
        return ledger::prepare(locked, &path).map(drop);
    }
    let mut deletion = ledger::acknowledge(locked, id, actor, Content::absent(&path), None)?;
    deletion.fingerprint = Some(Fingerprint::ABSENT);
    ledger::land(locked, actor, deletion)
}
