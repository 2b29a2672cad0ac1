//! `ortak forget`: takes a file's past content out of both stores. After a failure or a kill it can be run again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use bstr::ByteSlice;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::engine::ledger::{self, File, Ledger, Locked};
use crate::engine::live::{Live, Request};
use crate::engine::roster::Actor;
use crate::rules::weave::{Censor, LineId};
use crate::rules::{Error, RepoPath, Result, Revision, SessionId, text};
use crate::store::journal::{FileId, Journal, Loan};
use crate::system::Fingerprint;
use crate::system::caller::Caller;
use crate::system::content::Content;

/// A shorter word is no key.
const SHORTEST_KEY: usize = 12;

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
    /// Different prompts and command lines.
    pub prompts_and_commands: usize,
    pub spared: Vec<Spared>,
}

/// Past lines of one file that a session's work still needs.
#[derive(Serialize, Deserialize)]
pub struct Spared {
    pub path: RepoPath,
    pub session: String,
    pub need: Need,
    pub lines: usize,
}

impl Spared {
    /// What they are needed for, and the command that would let them go.
    pub fn explain(&self) -> String {
        let Self { path, session, .. } = self;
        let name = text::shell_word(session.as_bytes());
        let (reason, command) = match self.need {
            Need::Parked => (format!("{session}'s parked work has them"), format!("ortak drop {name}")),
            Need::Due => (
                format!("{session}'s branch still takes them"),
                format!("ortak borrow {} --removals --session {name}", path.quoted()),
            ),
            Need::Removal => (format!("{session}'s branch has yet to lose them"), format!("ortak publish {name}")),
        };
        let lines = text::count(self.lines, "past line");
        format!("kept {lines} of {path}, because {reason}. To let them go, run this and then forget again: {command}")
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    Parked,
    /// Another has removed them, so the session's branch still takes them.
    Due,
    /// The session has published them, and its branch has yet to lose them.
    Removal,
}

impl Request for Forget {
    type Reply = Forgotten;
    const NAME: &str = "forget";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Forgotten> {
        let (actor, ledger) = (live.command(caller)?, &live.ledger);
        live.roster.require_person(&actor, "make ortak forget")?;
        let kept_files = live.writes.keeper.forget(&self.0)?;
        ledger.save_unsaved()?;
        let is_mentioned = !live.journal.read()?.private_texts(&[], |text| mentions(text, &self.0))?.is_empty();
        if files_to_forget(ledger, &self.0)?.is_empty() && !is_mentioned {
            if kept_files > 0 {
                return Ok(Forgotten { kept_files, ..Forgotten::default() });
            }
            return Err(Error::new(format!("the journal has nothing of {}", self.0))
                .hint("Check the path; `ortak log` lists the files that have a history."));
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
    Ok(files)
}

/// Whether a prompt or a command line names the file or folder. All of them are about the whole checkout.
fn mentions(text: &str, path: &RepoPath) -> bool {
    let text = text.as_bytes();
    let name = path.name();
    let is_in_name = |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte));
    path.is_root()
        || text.find_iter(name).any(|at| !is_in_name(text[..at].last()) && !is_in_name(text.get(at + name.len())))
}

/// The words of these lines that could be a key, which a prompt may hold without the rest of its line.
fn keys_in(lines: &FxHashSet<Vec<u8>>) -> FxHashSet<&[u8]> {
    lines.iter().flat_map(|line| words(line)).filter(|word| word.len() >= SHORTEST_KEY).collect()
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| !byte.is_ascii_alphanumeric() && !b"_-+".contains(byte))
}

/// Who needs a line that is neither in the file nor in `HEAD`. `parkings` are the file's landings that parked work.
fn needs_of(file: &File, id: LineId, parkings: &[(SessionId, RangeInclusive<Revision>)]) -> Vec<(SessionId, Need)> {
    let line = file.weave.line(id);
    let mut needs = Vec::new();
    for (session, revs) in parkings {
        if line.marks().iter().any(|mark| revs.contains(&mark.rev) && mark.credit.ships_with == *session) {
            needs.push((*session, Need::Parked));
        }
    }
    if !needs.is_empty() {
        return needs;
    }
    // The marks add and remove the line by turns. A branch takes its session's own and those that it has borrowed.
    let mut on_branch = BTreeMap::<SessionId, (bool, bool)>::new();
    let committed = line.marks().len() - line.pending().len();
    for (place, mark) in line.pending().iter().enumerate() {
        let adds = line.live_after(committed + place + 1);
        let own = (mark.credit.ships_with, file.publish_of(mark).is_some());
        let loans = Loan::of(&file.loans, Some(id), mark).map(|loan| (loan.session, loan.commit.is_some()));
        for (session, is_published) in loans.chain([own]) {
            let (is_due, is_there) = on_branch.entry(session).or_default();
            *is_due = adds;
            if is_published {
                *is_there = adds;
            }
        }
    }
    for (session, (is_due, is_there)) in on_branch {
        if is_due && session.is_agent() {
            needs.push((session, Need::Due));
        }
        if is_there && (!is_due || session.is_agent()) {
            needs.push((session, Need::Removal));
        }
    }
    needs
}

/// A censor for the file that leaves what anyone's work still needs.
fn censor_for(live: &Live, file: &File, spared: &mut Vec<Spared>) -> Result<Censor> {
    let journal = live.journal.read()?;
    let mut parkings = Vec::new();
    for (session, id, rev) in journal.parked()? {
        if id == file.id() {
            parkings.push((session, rev..=rev));
        }
    }
    parkings.extend(journal.cleanings(file.id())?.iter().map(|it| (it.session, it.first..=it.last)));
    let mut censor = Censor::sparing(&file.weave);
    let mut counts = BTreeMap::<_, usize>::new();
    for id in file.weave.all() {
        let line = file.weave.line(id);
        if line.is_live() || line.differs_from_head() {
            continue;
        }
        for need in needs_of(file, id, &parkings) {
            censor.spare(file.weave.text(id));
            *counts.entry(need).or_default() += 1;
        }
    }
    for ((session, need), lines) in counts {
        spared.push(Spared { path: file.path().clone(), session: live.roster.name(session), need, lines });
    }
    Ok(censor)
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
        censors.push((id, file.path().clone(), censor_for(live, file, &mut forgotten.spared)?));
    }
    let temporary = live.journal.write(|journal| censor(journal, path, censors, &mut forgotten))?;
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
    named: &RepoPath,
    censors: Vec<(FileId, RepoPath, Censor)>,
    forgotten: &mut Forgotten,
) -> Result<Vec<FileId>> {
    journal.unlink_commits()?;
    let (mut taken, mut tokens) = (FxHashSet::default(), Vec::new());
    let files: Vec<_> = censors.iter().map(|(id, ..)| *id).collect();
    for (id, path, mut censor) in censors {
        journal.censor_history(id, &mut censor)?;
        tokens.extend(journal.censor_mentions(id, &path)?);
        taken.extend(censor.taken);
    }
    (forgotten.lines, forgotten.refused_writes) = (taken.len(), tokens.len());
    let keys = keys_in(&taken);
    let is_suspect = |text: &str| mentions(text, named) || words(text.as_bytes()).any(|word| keys.contains(word));
    let texts = journal.private_texts(&files, is_suspect)?;
    forgotten.prompts_and_commands = texts.len();
    journal.censor_private(&texts)?;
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
