//! Who is active, on which files and lines, and what was refused lately.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::session_info::SessionInfo;
use crate::engine::ledger::{self, File, Ledger};
use crate::engine::live::{Live, Request};
use crate::engine::roster::SessionState;
use crate::rules::weave::Mark;
use crate::rules::{Insight, RepoPath, Result, SessionId, Time};
use crate::store::journal::{Loan, RefusalKind};
use crate::system::caller::Caller;
use crate::system::content::Content;

pub const LATELY: Duration = Duration::from_secs(3600);
const MAX_REFUSALS: u32 = 8;

#[derive(Serialize, Deserialize)]
pub struct Status;

#[derive(Default, Serialize, Deserialize)]
pub struct Overview {
    /// The active agents, and whoever has unpublished work.
    pub sessions: Vec<SessionWork>,
    /// Newest first.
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
    /// It is binary or too large, and counts as one line.
    pub binary: bool,
    pub regions: Vec<RegionInfo>,
}

#[derive(Serialize, Deserialize)]
pub struct RegionInfo {
    /// Counted from 1. At the place of a deletion, `last` is the line above it and `first` the one below.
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
        overview(&live.ledger, &live.roster.insight(caller))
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
    Ok(ledger::parked_sessions(ledger)?.into_iter().map(|id| ledger.roster.name(id)).collect())
}

pub fn overview(ledger: &Ledger, insight: &Insight) -> Result<Overview> {
    let active = ledger
        .roster
        .agents()
        .into_iter()
        .map(|session| session.id)
        .filter(|&id| ledger.roster.state(id) != SessionState::Ended);
    let mut work: BTreeMap<_, _> = active.map(|id| (id, Vec::new())).collect();
    let mut overview = Overview { parked: parked_names(ledger)?, ..Overview::default() };
    ledger.each_pending(|file| {
        work_in(ledger, file).into_iter().for_each(|(session, in_file)| work.entry(session).or_default().push(in_file));
        if file.weave.live().first().is_some_and(|&line| Content::is_large(file.weave.text(line))) {
            overview.large_files.push(file.path().clone());
        }
        Ok(())
    })?;
    for (id, files) in work {
        overview.sessions.push(SessionWork { session: SessionInfo::of(&ledger.roster, id, insight)?, files });
    }
    for refusal in ledger
        .journal
        .read()?
        .refusals(None, None, MAX_REFUSALS)?
        .into_iter()
        .filter(|refusal| refusal.time.age() < LATELY)
    {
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

/// Whether all that has happened to a line since it was published cancels out.
fn is_back_as_published(file: &File, marks: &[Mark]) -> bool {
    let Some(published) = marks.iter().rposition(|mark| file.publish_of(mark).is_some()) else { return false };
    let since = &marks[published + 1..];
    since.len().is_multiple_of(2) && since.iter().all(|it| it.credit.ships_with == marks[published].credit.ships_with)
}

/// Each session's unpublished work in a file.
pub fn work_in(ledger: &Ledger, file: &File) -> BTreeMap<SessionId, FileWork> {
    let (weave, mut work) = (&file.weave, BTreeMap::new());
    let blank = || FileWork { path: file.path().clone(), binary: file.is_one_line(), ..FileWork::default() };
    let parked = file.parked();
    let is_unpublished = |mark: &Mark| file.publish_of(mark).is_none() && !parked.iter().any(|it| it.covers(mark));
    for (id, line) in weave.all().map(|id| (id, weave.line(id))) {
        if is_back_as_published(file, line.pending()) {
            continue;
        }
        let is_withdrawn = |mark| file.publish_of(mark).is_some() && !line.is_live();
        let mark =
            line.uncommitted().or(line.pending().last().filter(|_| line.pending().first().is_some_and(is_withdrawn)));
        let is_given = |mark| Loan::of(&file.loans, Some(id), mark).any(|loan| loan.is_given);
        if let Some(mark) = mark.filter(|mark| is_unpublished(mark) && !is_given(mark)) {
            let work = work.entry(mark.credit.ships_with).or_insert_with(blank);
            *(if line.is_live() { &mut work.added } else { &mut work.removed }) += 1;
        }
    }
    let is_reshaped = weave.shape() != weave.head_shape() && (weave.shape().exists || weave.head_shape().exists);
    let last_published = weave.pending_reshapings().rfind(|(mark, ..)| file.publish_of(mark).is_some());
    let is_reshaped = is_reshaped && last_published.is_none_or(|(.., published)| published != weave.shape());
    for (mark, ..) in weave.pending_reshapings().filter(|(mark, ..)| is_reshaped && is_unpublished(mark)) {
        work.entry(mark.credit.ships_with).or_insert_with(blank);
    }
    for region in ledger::regions(ledger, file, None) {
        let info = RegionInfo {
            first: region.lines.start + 1,
            last: region.lines.end,
            place: region.place(),
            edited: region.edited,
        };
        work.entry(region.owner).or_insert_with(blank).regions.push(info);
    }
    work
}
