//! Who is active, on which files and lines, and what was refused lately.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::session_info::SessionInfo;
use crate::engine::ledger::{self, File, Ledger};
use crate::engine::live::{Live, Request};
use crate::engine::roster::SessionState;
use crate::rules::weave::{LineId, Mark};
use crate::rules::{Insight, RepoPath, Result, SessionId, Time};
use crate::store::journal::{Cleaning, Loan, PublishId, RefusalKind};
use crate::system::caller::Caller;
use crate::system::content::Content;

pub const LATELY: Duration = Duration::from_secs(3600);
const MAX_REFUSALS: u32 = 8;

#[derive(Default, Serialize, Deserialize)]
pub struct Status {
    /// The publishes whose branches have been deleted. Their work counts as unpublished.
    pub lost: BTreeSet<PublishId>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Overview {
    /// The active agents, and whoever has unpublished work.
    pub sessions: Vec<SessionWork>,
    /// The latest refusals, newest first.
    pub refusals: Vec<RefusalInfo>,
    /// Changed files whose content is too large for the journal to keep.
    pub large_files: Vec<RepoPath>,
    /// The sessions whose work is set aside.
    pub parked: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct SessionWork {
    pub session: SessionInfo,
    pub files: Vec<FileWork>,
}

/// One session's unpublished work in one file.
#[derive(Default, Serialize, Deserialize)]
pub struct FileWork {
    pub path: RepoPath,
    pub added: usize,
    pub removed: usize,
    /// The file is binary or too large, and counts as one line.
    pub binary: bool,
    /// The tasks that the work is in.
    pub tasks: BTreeSet<String>,
    /// Some of the work is a rider, which waits to join a branch.
    pub rides: bool,
    pub regions: Vec<RegionInfo>,
}

#[derive(Serialize, Deserialize)]
pub struct RegionInfo {
    /// Lines are counted from 1. At the place of a deletion, `last` is the line above it and `first` the one below.
    pub first: usize,
    pub last: usize,
    pub place: String,
    pub edited: Time,
}

#[derive(Serialize, Deserialize)]
pub struct RefusalInfo {
    pub time: Time,
    pub session: String,
    pub path: RepoPath,
    pub kind: RefusalKind,
    pub program: String,
    /// The session has made that change since.
    pub settled: bool,
}

impl Request for Status {
    type Reply = Overview;
    const NAME: &str = "status";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Overview> {
        live.command(caller)?;
        overview(&live.ledger, &live.roster.insight(caller), &self.lost)
    }
}

/// Asks whose work is parked.
#[derive(Serialize, Deserialize)]
pub struct Parked;

impl Request for Parked {
    type Reply = Vec<String>;
    const NAME: &str = "parked";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<Vec<String>> {
        live.bring_up_to_date()?;
        parked_names(&live.ledger)
    }
}

fn parked_names(ledger: &Ledger) -> Result<Vec<String>> {
    let tasks: BTreeSet<_> = ledger::parked_sessions(ledger)?.into_iter().map(SessionId::task).collect();
    Ok(tasks.into_iter().map(|id| ledger.roster.name(id)).collect())
}

pub fn overview(ledger: &Ledger, insight: &Insight, lost: &BTreeSet<PublishId>) -> Result<Overview> {
    let mut work = BTreeMap::<SessionId, Vec<FileWork>>::new();
    for session in ledger.roster.agents() {
        if ledger.roster.state(session.id) != SessionState::Ended {
            work.insert(session.id, Vec::new());
        }
    }
    let mut overview = Overview { parked: parked_names(ledger)?, ..Overview::default() };
    ledger.each_pending(|file| {
        for (session, in_file) in work_counting(ledger, file, lost) {
            work.entry(session).or_default().push(in_file);
        }
        if file.weave.live().first().is_some_and(|&line| Content::is_large(file.weave.text(line))) {
            overview.large_files.push(file.path().clone());
        }
        Ok(())
    })?;
    for (id, files) in work {
        overview.sessions.push(SessionWork { session: SessionInfo::of(&ledger.roster, id, insight)?, files });
    }
    let refusals = ledger.journal.read()?.refusals(None, None, MAX_REFUSALS)?;
    for refusal in refusals.into_iter().filter(|refusal| refusal.time.age() < LATELY) {
        overview.refusals.push(RefusalInfo {
            time: refusal.time,
            session: ledger.roster.name(refusal.session),
            path: refusal.path,
            kind: refusal.kind,
            program: refusal.program,
            settled: refusal.settled_by.is_some(),
        });
    }
    Ok(overview)
}

/// Tells a file's unpublished work from the rest.
struct Unpublished<'a> {
    file: &'a File,
    parked: Vec<Cleaning>,
    lost: &'a BTreeSet<PublishId>,
}

impl<'a> Unpublished<'a> {
    fn is_on_a_branch(&self, mark: &Mark) -> bool {
        let mut runs = self.file.published.iter();
        runs.any(|run| run.covers(mark.credit.ships_with, mark.rev) && !self.lost.contains(&run.publish))
    }

    /// Whether a mark is neither on a branch nor parked.
    fn has(&self, mark: &Mark) -> bool {
        !self.is_on_a_branch(mark) && !self.parked.iter().any(|cleaning| cleaning.covers(mark))
    }

    /// Whether all that has happened to a line since it was published cancels out.
    fn is_back_as_published(&self, marks: &[Mark]) -> bool {
        let Some(published) = marks.iter().rposition(|mark| self.is_on_a_branch(mark)) else { return false };
        let since = &marks[published + 1..];
        since.len().is_multiple_of(2)
            && since.iter().all(|it| it.credit.ships_with == marks[published].credit.ships_with)
    }

    /// Returns the mark by which a line counts as someone's unpublished work, if it does.
    fn mark_on(&self, id: LineId) -> Option<&'a Mark> {
        let line = self.file.weave.line(id);
        let pending = line.pending();
        if self.is_back_as_published(pending) {
            return None;
        }
        let mark = match line.uncommitted() {
            Some(mark) => mark,
            // A line that was published and then removed is as `HEAD` has it, but its branch has yet to lose it.
            None if self.is_on_a_branch(pending.first()?) && !line.is_live() => pending.last()?,
            None => return None,
        };
        if !self.has(mark) || Loan::of(&self.file.loans, Some(id), mark).any(|loan| loan.is_given) {
            return None;
        }
        Some(mark)
    }

    /// Whether the file's path, mode or existence is neither as committed nor as last published.
    fn is_reshaped(&self) -> bool {
        let weave = &self.file.weave;
        let shape = weave.shape();
        let in_head = weave.head_shape();
        if shape == in_head || (!shape.exists && !in_head.exists) {
            return false;
        }
        let last_published = weave.pending_reshapings().rfind(|(mark, ..)| self.is_on_a_branch(mark));
        last_published.is_none_or(|(.., published)| published != shape)
    }
}

impl FileWork {
    fn empty(file: &File) -> Self {
        Self { path: file.path().clone(), binary: file.is_one_line(), ..Self::default() }
    }
}

/// Returns each session's unpublished work in a file.
pub fn work_in(ledger: &Ledger, file: &File) -> BTreeMap<SessionId, FileWork> {
    work_counting(ledger, file, &BTreeSet::new())
}

/// As [`work_in`], with the work of the `lost` publishes.
fn work_counting(ledger: &Ledger, file: &File, lost: &BTreeSet<PublishId>) -> BTreeMap<SessionId, FileWork> {
    let unpublished = Unpublished { file, parked: file.parked(), lost };
    // These are the lines that were added and removed, for each id that marks ship with.
    let mut counts = BTreeMap::<SessionId, [usize; 2]>::new();
    for id in file.weave.all() {
        if let Some(mark) = unpublished.mark_on(id) {
            counts.entry(mark.credit.ships_with).or_default()[usize::from(!file.weave.line(id).is_live())] += 1;
        }
    }
    if unpublished.is_reshaped() {
        for (mark, ..) in file.weave.pending_reshapings().filter(|(mark, ..)| unpublished.has(mark)) {
            counts.entry(mark.credit.ships_with).or_default();
        }
    }
    let mut work = BTreeMap::new();
    for (ships_with, [added, removed]) in counts {
        let own = work.entry(ledger.roster.lead(ships_with)).or_insert_with(|| FileWork::empty(file));
        own.added += added;
        own.removed += removed;
        own.tasks.insert(ledger.roster.name(ships_with));
        own.rides |= ships_with.is_riding();
    }
    for region in ledger::regions(ledger, file, None) {
        let info = RegionInfo {
            first: region.lines.start + 1,
            last: region.lines.end,
            place: region.place(),
            edited: region.edited,
        };
        work.entry(region.owner).or_insert_with(|| FileWork::empty(file)).regions.push(info);
    }
    work
}
