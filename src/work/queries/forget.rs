//! `ortak forget` takes a file's past content out of the journal and the shadow repository. After a failure or a kill
//! it can be run again.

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

/// A word that is shorter than this isn't taken for a secret key.
const SHORTEST_KEY: usize = 12;

#[derive(Serialize, Deserialize)]
pub struct Forget(pub RepoPath);

#[derive(Default, Serialize, Deserialize)]
pub struct Forgotten {
    /// How many different lines were erased. A binary file's content counts as one.
    pub lines: usize,
    pub refused_writes: usize,
    /// How many copies were erased of ignored files that agents had deleted.
    pub kept_files: usize,
    /// The files that are still there, whose present content stays in the stores.
    pub present: Vec<RepoPath>,
    /// The files that `HEAD` has, whose committed content stays too.
    pub committed: Vec<RepoPath>,
    /// The branches that shipped any of it.
    pub branches: BTreeSet<String>,
    /// How many different prompts and command lines were erased.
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
    /// Says what the lines are needed for, and gives the command that would let them go.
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
    /// The lines are part of the session's parked work.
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
        let actor = live.command(caller)?;
        let ledger = &live.ledger;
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
        // This locks the whole checkout. A quote may be anywhere in the journal, and compacting the journal keeps every
        // save waiting in any case.
        let forgotten = live.shadow.discard(|| {
            let locked = &mut ledger.lock_with([RepoPath::root()].into(), || Ok(Vec::new()))?;
            ledger.save_unsaved()?;
            let forgotten = forget(live, locked, &actor, &self.0)?;
            ledger.applying.drain(|_| Ok(()))?;
            Ok(forgotten)
        })?;
        live.journal.maintain(Journal::compact)?;
        live.shadow.flush()?;
        Ok(Forgotten { kept_files, ..forgotten })
    }
}

fn files_to_forget(ledger: &Ledger, path: &RepoPath) -> Result<BTreeSet<FileId>> {
    let mut files = BTreeSet::from_iter(ledger.journal.read()?.files_ever_at(path)?);
    files.extend(ledger.files_under(path).into_iter().map(|(_, id)| id));
    files.extend(ledger.find(path)?);
    Ok(files)
}

/// Whether a prompt or a command line names the file or folder. Every text counts as naming the checkout's root.
fn mentions(text: &str, path: &RepoPath) -> bool {
    if path.is_root() {
        return true;
    }
    let text = text.as_bytes();
    let name = path.name();
    text.find_iter(name).any(|at| !continues_a_name(text[..at].last()) && !continues_a_name(text.get(at + name.len())))
}

fn continues_a_name(byte: Option<&u8>) -> bool {
    byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte))
}

/// The words of these lines that could be a key, which a prompt may hold without the rest of its line.
fn keys_in(lines: &FxHashSet<Vec<u8>>) -> FxHashSet<&[u8]> {
    lines.iter().flat_map(|line| words(line)).filter(|word| word.len() >= SHORTEST_KEY).collect()
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| !byte.is_ascii_alphanumeric() && !b"_-+".contains(byte))
}

/// Where one line stands with one session's branch.
#[derive(Default)]
struct OnBranch {
    /// The branch would have the line if the session published now.
    is_due: bool,
    /// The branch has the line, as of the session's last publish.
    is_there: bool,
}

impl OnBranch {
    fn take_mark(&mut self, adds: bool, is_published: bool) {
        self.is_due = adds;
        if is_published {
            self.is_there = adds;
        }
    }
}

/// Says who needs a line that is neither in the file nor in `HEAD`. `parkings` are the file's landings that parked work.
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
    let mut branches = BTreeMap::<SessionId, OnBranch>::new();
    let committed = line.marks().len() - line.pending().len();
    for (place, mark) in line.pending().iter().enumerate() {
        let adds = line.live_after(committed + place + 1);
        for loan in Loan::of(&file.loans, Some(id), mark) {
            branches.entry(loan.session).or_default().take_mark(adds, loan.commit.is_some());
        }
        branches.entry(mark.credit.ships_with).or_default().take_mark(adds, file.publish_of(mark).is_some());
    }
    for (session, OnBranch { is_due, is_there }) in branches {
        if is_due && session.is_agent() {
            needs.push((session, Need::Due));
        }
        if is_there && (!is_due || session.is_agent()) {
            needs.push((session, Need::Removal));
        }
    }
    needs
}

/// Makes a censor for the file that spares the lines which anyone's work still needs, and lists those in `spared`.
fn censor_for(live: &Live, file: &File, spared: &mut Vec<Spared>) -> Result<Censor> {
    let journal = live.journal.read()?;
    let mut parkings = Vec::new();
    for (session, id, rev) in journal.parked()? {
        if id == file.id() {
            parkings.push((session, rev..=rev));
        }
    }
    for cleaning in journal.cleanings(file.id())? {
        parkings.push((cleaning.session, cleaning.first..=cleaning.last));
    }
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
    let files = files_to_forget(&live.ledger, path)?;
    let publishes = live.journal.read()?.publishes()?;
    let mut forgotten = Forgotten::default();
    let mut censors = Vec::new();
    for &id in &files {
        settle_before_forgetting(locked, id, actor)?;
        let file = locked.file(id)?;
        if file.exists() {
            forgotten.present.push(file.path().clone());
        }
        let in_head = file.weave.head_shape();
        if in_head.exists {
            forgotten.committed.push(in_head.path.clone());
        }
        for publish in &publishes {
            if file.published.iter().any(|mark| mark.publish == publish.id) {
                forgotten.branches.insert(publish.branch.clone());
            }
        }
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

/// Erases from the journal, and returns the temporary files. Those lose their content too, because any of them may have
/// been a copy and no command shows them.
fn censor(
    journal: &Journal,
    named: &RepoPath,
    censors: Vec<(FileId, RepoPath, Censor)>,
    forgotten: &mut Forgotten,
) -> Result<Vec<FileId>> {
    journal.unlink_commits()?;
    let mut taken = FxHashSet::default();
    let mut tokens = Vec::new();
    let files: Vec<_> = censors.iter().map(|(id, ..)| *id).collect();
    for (id, path, mut censor) in censors {
        journal.censor_history(id, &mut censor)?;
        tokens.extend(journal.censor_mentions(id, &path)?);
        taken.extend(censor.taken);
    }
    forgotten.lines = taken.len();
    forgotten.refused_writes = tokens.len();
    let keys = keys_in(&taken);
    let texts = journal.private_texts(&files, |text| {
        mentions(text, named) || words(text.as_bytes()).any(|word| keys.contains(word))
    })?;
    forgotten.prompts_and_commands = texts.len();
    journal.censor_private(&texts)?;
    journal.censor_quotes(&taken)?;
    let temporary = journal.temporary_files()?;
    let mut censor = Censor::default();
    for &id in &temporary {
        journal.censor_history(id, &mut censor)?;
    }
    for line in taken.into_iter().chain(censor.taken) {
        // A line with no newline is the token under which a binary file's whole content is stored.
        if !line.ends_with(b"\n")
            && let Ok(token) = String::from_utf8(line)
        {
            tokens.push(token);
        }
    }
    journal.drop_blobs(&tokens)?;
    Ok(temporary)
}

/// Brings the file up to date. One that is no longer tracked leaves the journal as if it were deleted.
fn settle_before_forgetting(locked: &mut Locked, id: FileId, actor: &Actor) -> Result<()> {
    let path = locked.file(id)?.path().clone();
    if locked.ledger.file_at(&path) != Some(id) {
        return Ok(());
    }
    if locked.ledger.is_tracked(&path) {
        ledger::prepare(locked, &path)?;
        return Ok(());
    }
    let mut deletion = ledger::acknowledge(locked, id, actor, Content::absent(&path), None)?;
    deletion.fingerprint = Some(Fingerprint::ABSENT);
    ledger::land(locked, actor, deletion)
}
