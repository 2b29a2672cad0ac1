//! Which marks a branch has, file by file, and whose work they need. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet};

use super::meaning::ByName;
use super::outcome::Reason;
use super::riders::Riders;
use super::survey::{Pending, Survey};
use crate::rules::weave::{LineId, Mark, Need, Share, Snapshot, Split};
use crate::rules::{RepoPath, Revision, SessionId};
use crate::store::journal::{FileId, Loan, PublishId};

pub type Publishes = BTreeSet<PublishId>;

/// Where a mark stands towards one branch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// The base has it, or a branch that this one is stacked on.
    Beneath,
    /// It has been published to this branch.
    Held,
    /// It is unpublished, but a sync has made it part of the branch's work by settling a conflict.
    Settled,
    /// It ships now.
    New,
    Elsewhere,
}

/// A branch's tree is made in two stages.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// What has been published goes onto the floor.
    Held,
    /// The new work goes on top of that.
    New,
}

/// Which part of a task's unpublished work ships.
#[derive(Clone, Default)]
pub struct Narrowing {
    pub exclude: Vec<RepoPath>,
    /// Unless this is empty, all other paths are excluded.
    pub only: Vec<RepoPath>,
    /// Only the work under these intents ships. `None` among them stands for having no intent.
    pub intents: Option<BTreeSet<Option<String>>>,
}

/// What one branch is made of.
pub struct Selection<'a> {
    pub survey: &'a Survey,
    pub beneath: Publishes,
    pub held: Publishes,
    /// The work of these publishes counts as unpublished.
    pub forgotten: Publishes,
    /// The tasks whose unpublished work ships.
    pub tasks: Vec<SessionId>,
    pub narrowing: Narrowing,
    /// For each file, the last of the syncs whose marks are [`Place::Settled`], and the task that they ship with.
    pub settled: BTreeMap<FileId, (SessionId, Revision)>,
    pub riders: BTreeMap<FileId, Riders>,
    pub by_name: ByName,
}

/// What one stage does to one file.
pub struct Change<'a> {
    pub file: &'a Pending,
    pub before: Snapshot,
    pub after: Snapshot,
    /// Each comes with the file in which the needed work was done.
    pub needs: Vec<(&'a Pending, Need)>,
    /// Why it stays behind whatever the branch is stacked on.
    pub left_out: Option<Reason>,
    /// A program has put others' work into it.
    pub has_taken_in: bool,
}

impl Narrowing {
    pub fn is_whole(&self) -> bool {
        self.exclude.is_empty() && self.only.is_empty() && self.intents.is_none()
    }

    pub fn excludes(&self, paths: [&RepoPath; 2]) -> bool {
        let is_among =
            |folders: &[RepoPath]| folders.iter().any(|it| paths.iter().any(|path| path.below(it).is_some()));
        is_among(&self.exclude) || !(self.only.is_empty() || is_among(&self.only))
    }

    fn intends(&self, file: &Pending, mark: &Mark) -> bool {
        let Some(intents) = &self.intents else { return true };
        let revs = [mark.rev, mark.credit.since];
        revs.into_iter().any(|rev| intents.contains(&file.intent_at(rev).map(|intent| intent.text.clone())))
    }
}

impl Change<'_> {
    pub fn path(&self) -> &RepoPath {
        if self.after.mode.is_none() && self.before.mode.is_some() { &self.before.path } else { &self.after.path }
    }

    pub fn paths(&self) -> [&RepoPath; 2] {
        [&self.before.path, &self.after.path]
    }

    /// Whether the file ends up at a path where it wasn't.
    pub fn arrives(&self) -> bool {
        self.after.mode.is_some() && (self.before.mode.is_none() || self.before.path != self.after.path)
    }

    pub fn is_empty(&self) -> bool {
        is_same(&self.before, &self.after)
    }
}

fn is_same(a: &Snapshot, b: &Snapshot) -> bool {
    a == b || a.mode.or(b.mode).is_none()
}

impl Stage {
    pub fn share(self, place: Place) -> Share {
        match (self, place) {
            (_, Place::Beneath) | (Self::New, Place::Held | Place::Settled) => Share::Present,
            (Self::Held, Place::Held | Place::Settled) | (Self::New, Place::New) => Share::Shipping,
            (Self::Held, Place::New) | (_, Place::Elsewhere) => Share::LeftOut,
        }
    }
}

impl<'a> Selection<'a> {
    /// Selects these tasks' unpublished work, for a branch that has nothing yet.
    pub fn new(survey: &'a Survey, tasks: Vec<SessionId>) -> Self {
        Self {
            survey,
            beneath: Publishes::new(),
            held: Publishes::new(),
            forgotten: Publishes::new(),
            tasks,
            narrowing: Narrowing::default(),
            settled: BTreeMap::new(),
            riders: BTreeMap::new(),
            by_name: ByName::default(),
        }
    }

    /// Returns where one of these publishes puts its work, or `None` if it is unpublished.
    pub fn place_of_publishes(&self, publishes: impl Iterator<Item = PublishId>) -> Option<Place> {
        let mut best = None;
        for publish in publishes {
            let place = if self.beneath.contains(&publish) {
                Place::Beneath
            } else if self.held.contains(&publish) {
                Place::Held
            } else if self.forgotten.contains(&publish) {
                continue;
            } else {
                Place::Elsewhere
            };
            best = Some(best.map_or(place, |best: Place| best.min(place)));
        }
        best
    }

    /// Returns a mark's place, leaving aside loans and what has been decided about riders.
    pub fn own_place(&self, file: &Pending, mark: &Mark) -> Place {
        let ships_with = mark.credit.ships_with;
        if let Some(place) = self.place_of_publishes(file.publishes_with(ships_with, mark.rev)) {
            return place;
        }
        if ships_with.is_riding() || file.parked.iter().any(|cleaning| cleaning.covers(mark)) {
            return Place::Elsewhere;
        }
        if self.settled.get(&file.id).is_some_and(|&(task, rev)| task == ships_with.task() && mark.rev <= rev) {
            return Place::Settled;
        }
        if self.tasks.contains(&ships_with.task()) && self.narrowing.intends(file, mark) {
            Place::New
        } else {
            Place::Elsewhere
        }
    }

    fn loan_place(&self, loan: &Loan) -> Place {
        let publish = loan.commit.as_ref().and_then(|commit| self.survey.publish_of_commit(commit));
        match self.place_of_publishes(publish.map(|it| it.id).into_iter()) {
            Some(place) => place,
            None if self.tasks.contains(&loan.session.task()) => Place::New,
            None => Place::Elsewhere,
        }
    }

    /// `line` is the line that the mark is on, unless it is on the file's shape.
    pub fn place(&self, file: &Pending, line: Option<LineId>, mark: &Mark) -> Place {
        if Loan::of(self.unasked_loans(file), line, mark).next().is_some() {
            return Place::New;
        }
        if let Some(place) = self.riders.get(&file.id).and_then(|riders| riders.place(line, mark)) {
            return place;
        }
        let line = Loan::deciding_line(&file.loans, &file.weave, line, mark);
        let mut place = self.own_place(file, mark);
        if Loan::of(&file.loans, line, mark).any(|loan| loan.is_given) {
            place = Place::Elsewhere;
        }
        for loan in Loan::of(&file.loans, line, mark) {
            place = place.min(self.loan_place(loan));
        }
        place
    }

    pub fn unasked_loans(&self, file: &Pending) -> &[Loan] {
        self.by_name.loans.get(&file.id).map_or(&[], Vec::as_slice)
    }

    /// Returns the file's loans that ship now.
    pub fn new_loans<'s>(&'s self, file: &'s Pending) -> impl Iterator<Item = &'s Loan> {
        let asked =
            file.loans.iter().filter(|loan| self.loan_place(loan) == Place::New && file.lent_mark(loan).is_some());
        asked.chain(self.unasked_loans(file))
    }

    pub fn split(&self, file: &Pending, stage: Stage) -> Split {
        file.weave.split_by_line(|line, mark| stage.share(self.place(file, line, mark)))
    }

    pub fn has_work(&self, file: &'a Pending, stage: Stage) -> bool {
        if stage == Stage::Held {
            return file.shipped.iter().any(|run| self.held.contains(&run.publish))
                || file.loans.iter().any(|loan| self.loan_place(loan) == Place::Held);
        }
        if self.riders.contains_key(&file.id) || self.new_loans(file).next().is_some() {
            return true;
        }
        file.shippers.iter().any(|shipper| self.tasks.contains(&shipper.task()))
            && file.weave.pending_marks().any(|mark| self.own_place(file, mark) == Place::New)
    }

    /// Lets the marks with which a sync has settled a conflict with this branch's lines join those lines. Without them
    /// the two sides would stand side by side. Returns the files in which that would take unfinished work along.
    pub fn take_settlements(&mut self, task: SessionId) -> BTreeSet<FileId> {
        let mut unsettled = BTreeSet::new();
        for file in &self.survey.files {
            if file.settlements.is_empty() || !self.has_work(file, Stage::Held) {
                continue;
            }
            let mut unpublished = BTreeSet::new();
            for mark in file.weave.pending_marks() {
                if mark.credit.ships_with.task() == task && !file.is_published(mark) {
                    unpublished.insert(mark.rev);
                }
            }
            let Some(&last) = file.settlements.iter().rfind(|rev| unpublished.contains(rev)) else { continue };
            let has_older_work = unpublished.range(..last).any(|rev| !file.settlements.contains(rev));
            let all_ships = self.tasks.contains(&task) && self.narrowing.is_whole();
            if !has_older_work || (all_ships && self.split(file, Stage::New).needs.is_empty()) {
                self.settled.insert(file.id, (task, last));
            } else {
                unsettled.insert(file.id);
            }
        }
        unsettled
    }

    pub fn changes(&self, stage: Stage) -> Vec<Change<'a>> {
        let mut changes = Vec::new();
        for file in &self.survey.files {
            if self.has_work(file, stage) {
                changes.push(self.change(file, stage));
            }
        }
        self.need_room(&mut changes, stage);
        changes
    }

    fn change(&self, file: &'a Pending, stage: Stage) -> Change<'a> {
        let mut split = self.split(file, stage);
        let mut left_out = None;
        if !is_same(&split.before, &split.after) || !split.needs.is_empty() {
            if file.is_generated && stage == Stage::New {
                split = self.whole_generated(file);
            }
            left_out = self.reason_to_stay(file, &split, stage);
        }
        let mut needs = Vec::new();
        if left_out.is_none() {
            needs.extend(split.needs.into_iter().map(|need| (file, need)));
        }
        Change { file, before: split.before, after: split.after, needs, left_out, has_taken_in: false }
    }

    /// A generated file ships whole, with whatever its writer put on earlier branches.
    fn whole_generated(&self, file: &Pending) -> Split {
        file.weave.split(|mark| match Stage::New.share(self.own_place(file, mark)) {
            Share::LeftOut if self.tasks.contains(&mark.credit.ships_with.task()) => Share::Shipping,
            share => share,
        })
    }

    fn reason_to_stay(&self, file: &Pending, split: &Split, stage: Stage) -> Option<Reason> {
        let Split { before, after, needs } = split;
        if stage == Stage::Held {
            // Its lines can't be told apart, so the branch has its own form of it.
            return if file.is_generated { Some(Reason::Generated) } else { None };
        }
        let needs_parked =
            needs.iter().any(|need| file.parked.iter().any(|it| it.session == need.owner && need.rev <= it.last));
        let has_parked = file.parked.iter().any(|cleaning| self.tasks.contains(&cleaning.session.task()));
        if self.narrowing.excludes([&before.path, &after.path]) {
            Some(Reason::Excluded)
        } else if file.is_in_submodule {
            Some(Reason::Submodule)
        } else if file.is_ignored && after.mode.is_some() && after.path == *file.path() {
            Some(Reason::Ignored)
        } else if file.is_leftover {
            Some(Reason::Leftover)
        } else if needs_parked || (file.is_generated && has_parked) {
            Some(Reason::Parked)
        } else if file.is_generated && !(needs.is_empty() && is_same(after, &file.weave.current())) {
            Some(Reason::Generated)
        } else {
            None
        }
    }

    /// A file can't take a path until whoever cleared it has shipped that.
    fn need_room(&self, changes: &mut [Change<'a>], stage: Stage) {
        if !changes.iter().any(Change::arrives) {
            return;
        }
        let uncleared = self.uncleared_paths(stage);
        for change in changes.iter_mut().filter(|change| change.left_out.is_none() && change.arrives()) {
            let mut in_the_way = Vec::new();
            let mut path = change.after.path.clone();
            for (_, files) in uncleared.range(path.join(b"")..).take_while(|(other, _)| other.below(&path).is_some()) {
                in_the_way.extend(files);
            }
            while !path.is_root() {
                in_the_way.extend(uncleared.get(&path).into_iter().flatten());
                path = path.parent();
            }
            change.needs.extend(in_the_way.into_iter().filter(|(file, _)| file.id != change.file.id));
        }
    }

    /// Returns the paths at which the branch keeps a file that others have moved or deleted, each with that work.
    fn uncleared_paths(&self, stage: Stage) -> BTreeMap<RepoPath, Vec<(&'a Pending, Need)>> {
        let mut uncleared = BTreeMap::<_, Vec<_>>::new();
        for file in &self.survey.files {
            let leaving = file.weave.pending_reshapings().find(|(mark, before, after)| {
                let is_gone = before.exists && (!after.exists || before.path != after.path);
                is_gone && stage.share(self.place(file, None, mark)) == Share::LeftOut
            });
            let Some((mark, ..)) = leaving else { continue };
            let stays = self.split(file, stage).after;
            if stays.mode.is_some() {
                let need = Need { owner: mark.credit.ships_with, rev: mark.rev, line: None };
                uncleared.entry(stays.path).or_default().push((file, need));
            }
        }
        uncleared
    }

    /// Returns the stretches of revisions in which the file's marks have this place, with what each ships with.
    pub fn runs(&self, file: &Pending, place: Place) -> Vec<(SessionId, Revision, Revision)> {
        let mut landings = BTreeSet::new();
        for mark in file.weave.pending_marks() {
            landings.insert((mark.credit.ships_with, mark.rev, self.own_place(file, mark) == place));
        }
        let mut runs = Vec::new();
        let mut open: Option<(SessionId, Revision, Revision)> = None;
        for (ships_with, rev, is_there) in landings {
            match &mut open {
                Some((owner, _, last)) if is_there && *owner == ships_with => *last = rev,
                _ => {
                    runs.extend(open.take());
                    if is_there {
                        open = Some((ships_with, rev, rev));
                    }
                }
            }
        }
        runs.extend(open);
        runs
    }

    /// Returns the tasks whose unpublished work in the file is selected.
    pub fn tasks_in(&self, file: &'a Pending) -> BTreeSet<SessionId> {
        let mut tasks: BTreeSet<_> = self.runs(file, Place::New).into_iter().map(|(owner, ..)| owner.task()).collect();
        tasks.extend(self.new_loans(file).map(|loan| loan.session));
        tasks
    }
}
