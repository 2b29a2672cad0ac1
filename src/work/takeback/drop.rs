//! Takes a task's work out for good, published or not, with the riders on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::park::{Purpose, is_cancelled, take_out};
use super::reversal::{begin_on_task, label, tell};
use crate::engine::ledger::{self, File};
use crate::engine::live::{Live, Request};
use crate::engine::write::{Changed, Landings, together};
use crate::rules::weave::{Edit, Handover, LineId, Mark};
use crate::rules::{RepoPath, Result, Revision, SessionId, Time, text};
use crate::store::journal::{AgentCommit, FileId, Journal, Loan, PublishId, TakeBack};
use crate::system::caller::Caller;
use crate::work::queries::Scope;

const ASK_FIRST: &str = "Ask before you write it again.";

#[derive(Serialize, Deserialize)]
pub struct DropWork {
    pub session: String,
    /// The task's publishes that haven't reached the base. The work in its other publishes stays.
    pub publishes: Vec<PublishId>,
    /// Its commits on the shared branch, as they are to be on record from now on.
    pub commits: Vec<AgentCommit>,
    pub dry_run: bool,
    pub as_of: Option<Time>,
}

#[derive(Serialize, Deserialize)]
pub struct DroppedWork {
    pub files: Vec<Changed>,
    /// The files that the task's parked work was in. That work goes too, though no file changes for it.
    pub parked: Vec<RepoPath>,
}

/// What a drop does beside changing files.
#[derive(Default)]
struct Aftermath {
    loans: Vec<(FileId, Loan)>,
    /// Other tasks' edits that go with the work that they lie within.
    riders: BTreeMap<FileId, Vec<Edit>>,
    rider_marks: BTreeSet<(FileId, LineId, Revision)>,
    /// For each task that loses riders, their files.
    losses: BTreeMap<SessionId, BTreeSet<RepoPath>>,
}

impl Request for DropWork {
    type Reply = DroppedWork;
    const NAME: &str = "drop";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let (actor, scope) = begin_on_task(live, caller, Some(&self.session), "drop")?;
        let task = scope.task;
        let ledger = &live.ledger;
        let mut aftermath = Aftermath::default();
        ledger.each_pending(|file| {
            // A generated file that others have built on is left to its generator.
            if !ledger.sources.is_generated(&file.weave) {
                aftermath.add_riders(file, self.riders_in(file, &scope));
            }
            self.find_loans(file, &scope, &mut aftermath);
            Ok(())
        })?;
        let parked = parked_paths(live, &scope)?;
        let is_chosen = |file: &File, line: Option<LineId>, mark: &Mark| {
            self.drops(file, &scope, mark) || aftermath.has_rider(file, line, mark)
        };
        let plan = || take_out(live, task, self.as_of, Purpose::Drop, is_chosen);
        let changed = together(&live.writes, &actor, self.dry_run, plan, |locked, landings| {
            if !parked.is_empty() {
                let paths = listed(&parked);
                tell(
                    locked,
                    &actor,
                    task,
                    &format!("dropped your work, with what was parked in {paths}. {ASK_FIRST}"),
                )?;
            } else if !landings.is_empty() || !self.publishes.is_empty() {
                tell(locked, &actor, task, &format!("dropped your work. {ASK_FIRST}"))?;
            }
            label(locked, landings, task, TakeBack::Dropped)?;
            let record = DropRecord {
                task,
                is_whole: scope.has_unpublished,
                publishes: self.publishes.clone(),
                commits: self.commits.clone(),
                loans: aftermath.loans.clone(),
                handovers: aftermath.handovers(task, landings),
            };
            locked.write(move |journal| record.save(journal))
        })?;
        let dropped = DroppedWork { files: changed, parked: Vec::from_iter(parked) };
        if self.dry_run {
            return Ok(dropped);
        }
        let cleaned = ledger.journal.read()?.cleaned_files()?;
        for id in cleaned {
            ledger::end_cleanings(&mut ledger.lock_files(&[id])?, id, |cleaning| cleaning.session.task() == task)?;
        }
        ledger.each_pending(|file| file.reread_shipping(&*ledger.journal.read()?))?;
        for (loser, paths) in &aftermath.losses {
            let paths = listed(paths);
            let news = format!(
                "{} dropped {}'s work. Your edits within those lines went with it, in {paths}. `ortak log -p` still has them.",
                live.roster.name(actor.session),
                live.roster.name(task)
            );
            live.roster.send(*loser, None, &news)?;
        }
        Ok(dropped)
    }
}

fn listed(paths: &BTreeSet<RepoPath>) -> String {
    text::clip(&paths.iter().map(RepoPath::to_string).collect::<Vec<_>>().join(", "), 1000)
}

/// Returns the files in which a drop ends work that `ortak park` or a cleaning has parked.
fn parked_paths(live: &Live, scope: &Scope) -> Result<BTreeSet<RepoPath>> {
    let mut paths = BTreeSet::new();
    let parkings = live.journal.read()?.parked()?;
    for (task, id, _) in parkings {
        if task == scope.task && scope.has_unpublished {
            paths.extend(live.ledger.home(id)?);
        }
    }
    let cleaned = live.journal.read()?.cleaned_files()?;
    for id in cleaned {
        live.ledger.with_file(id, |file| {
            if file.parked().iter().any(|cleaning| cleaning.session.task() == scope.task) {
                paths.insert(file.path().clone());
            }
            Ok(())
        })?;
    }
    Ok(paths)
}

impl DropWork {
    /// Whether one of the task's marks goes, which it does unless its publish has reached the base.
    fn drops(&self, file: &File, scope: &Scope, mark: &Mark) -> bool {
        match file.publish_of(mark) {
            Some(published) => self.publishes.contains(&published.publish),
            None => scope.covers(file, mark),
        }
    }

    fn find_loans(&self, file: &File, scope: &Scope, aftermath: &mut Aftermath) {
        let mut loans = Vec::new();
        // What others have borrowed from the task becomes their own.
        for loan in &file.loans {
            let marks = file.weave.line(loan.line).pending();
            if marks.iter().any(|mark| mark.rev == loan.rev && self.drops(file, scope, mark)) {
                loans.push(Loan { is_given: true, ..loan.clone() });
            }
        }
        loans.extend(overruled(file, |line, mark| {
            self.drops(file, scope, mark) || aftermath.has_rider(file, Some(line), mark)
        }));
        // Where the task has reversed what an earlier drop gave it, the two marks go on cancelling each other.
        for loan in &file.loans {
            if loan.session == scope.task && is_cancelled(file, loan.line, scope.task) {
                loans.push(Loan { commit: None, common: None, ..loan.clone() });
            }
        }
        aftermath.loans.extend(loans.into_iter().map(|loan| (file.id(), loan)));
    }

    /// Returns others' edits that lie wholly within lines which go.
    fn riders_in(&self, file: &File, scope: &Scope) -> Vec<Edit> {
        let weave = &file.weave;
        let mut going = BTreeSet::new();
        for mark in weave.pending_marks().filter(|mark| self.drops(file, scope, mark)) {
            going.insert((mark.rev, mark.credit.ships_with));
        }
        if going.is_empty() {
            return Vec::new();
        }
        let mut riders = Vec::new();
        // For each edit so far, whether it goes.
        let mut goes = Vec::<bool>::new();
        for edit in weave.edits() {
            let is_lent = file.loans.iter().any(|loan| loan.rev == edit.rev && edit.lines.contains(&loan.line));
            if going.contains(&(edit.rev, edit.ships_with)) {
                goes.push(!is_lent);
            } else if edit.is_within && !is_lent && edit.on.iter().any(|&other| goes[other]) {
                goes.push(true);
                riders.push(edit);
            } else {
                goes.push(false);
            }
        }
        riders
    }
}

impl Aftermath {
    fn add_riders(&mut self, file: &File, riders: Vec<Edit>) {
        for rider in riders {
            self.rider_marks.extend(rider.lines.iter().map(|&line| (file.id(), line, rider.rev)));
            self.losses.entry(rider.ships_with.task()).or_default().insert(file.path().clone());
            self.riders.entry(file.id()).or_default().push(rider);
        }
    }

    fn has_rider(&self, file: &File, line: Option<LineId>, mark: &Mark) -> bool {
        line.is_some_and(|line| self.rider_marks.contains(&(file.id(), line, mark.rev)))
    }

    /// The riders become the dropped task's, and so do the marks that reverse them. They then cancel within its work, and
    /// no branch has them.
    fn handovers(&self, task: SessionId, landings: Landings) -> Vec<(FileId, Handover)> {
        let mut handovers = Vec::new();
        for (&file, riders) in &self.riders {
            let reversal = landings.iter().find(|(id, _)| *id == file).map(|&(_, rev)| rev);
            for rider in riders {
                handovers.push((file, rider.handed_to(task)));
                handovers.extend(reversal.map(|rev| (file, Handover { rev, ..rider.handed_to(task) })));
            }
        }
        handovers
    }
}

struct DropRecord {
    task: SessionId,
    /// The task's unpublished work goes too, and not just one of its branches.
    is_whole: bool,
    publishes: Vec<PublishId>,
    commits: Vec<AgentCommit>,
    loans: Vec<(FileId, Loan)>,
    handovers: Vec<(FileId, Handover)>,
}

impl DropRecord {
    fn save(&self, journal: &Journal) -> Result<()> {
        for &publish in &self.publishes {
            journal.drop_publish(publish)?;
        }
        if self.is_whole {
            journal.end_loans(self.task)?;
            journal.end_parking(self.task, TakeBack::Discarded)?;
        }
        for (file, loan) in &self.loans {
            journal.save_loan(*file, loan)?;
        }
        for (file, handover) in &self.handovers {
            journal.add_handover(*file, handover)?;
        }
        for made in &self.commits {
            journal.save_agent_commit(made)?;
        }
        Ok(())
    }
}

/// Returns the dropped changes to lines that another has changed back since. The file has nothing of them to take out,
/// so each goes to that other task, in whose work the two cancel.
fn overruled(file: &File, is_dropped: impl Fn(LineId, &Mark) -> bool) -> Vec<Loan> {
    let mut loans = Vec::new();
    for line in file.weave.all() {
        let mut standing = Vec::<&Mark>::new();
        for mark in file.weave.line(line).pending() {
            let is_reversal = standing.last().is_some_and(|last| last.credit.ships_with == mark.credit.ships_with);
            if is_reversal && !is_dropped(line, mark) {
                standing.pop();
            } else {
                standing.push(mark);
            }
        }
        let mut heir = None;
        for mark in standing.into_iter().rev() {
            if !is_dropped(line, mark) {
                heir = Some(mark.credit.ships_with.task());
            } else if let Some(heir) = heir
                && !file.is_lent(Some(line), mark)
            {
                loans.push(Loan { line, rev: mark.rev, session: heir, commit: None, common: None, is_given: true });
            }
        }
    }
    loans
}
