//! Decides which edits stay off a branch as riders, and which riders join it. There is no I/O here.
//!
//! A rider is an edit that lies wholly within another task's new lines. Unless its task needs the other anyway,
//! it waits, and joins whichever comes to have the other beneath it. An edit that would make two branches need each
//! other waits in the same way, and so joins the upper one.
//!
//! A waiting edit is handed over to an id of its own, and a joining one to yet another. So no record of a publish covers
//! an edit that its commit lacks, although one landing may have made several.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::select::{Place, Publishes, Selection, Stage};
use super::survey::Pending;
use crate::rules::weave::{Edit, Handover, LineId, Mark};
use crate::rules::{Revision, SessionId};

/// The work that is stacked on the branch, or is about to be.
#[derive(Default)]
pub struct Above {
    pub publishes: Publishes,
    /// Their unpublished work will be.
    pub tasks: Vec<SessionId>,
}

/// What has been decided about one file's edits.
#[derive(Default)]
pub struct Riders {
    pub waiting: Vec<Edit>,
    /// The tasks that those wait for.
    pub hosts: BTreeSet<SessionId>,
    pub joining: Vec<Edit>,
    /// The place of each of their marks. A mark on the file's shape has no line.
    places: FxHashMap<(Option<LineId>, Revision, SessionId), Place>,
}

impl Riders {
    pub fn place(&self, line: Option<LineId>, mark: &Mark) -> Option<Place> {
        self.places.get(&(line, mark.rev, mark.credit.ships_with)).copied()
    }

    fn put(&mut self, edit: &Edit, place: Place) {
        for &line in &edit.lines {
            self.places.insert((Some(line), edit.rev, edit.ships_with), place);
        }
        if edit.reshapes {
            self.places.insert((None, edit.rev, edit.ships_with), place);
        }
        if place == Place::New {
            self.joining.push(edit.clone());
        } else {
            self.waiting.push(edit.clone());
        }
    }

    /// Returns what puts these decisions on record, for a branch of `task`.
    pub fn handovers(&self, file: &Pending, task: SessionId) -> Vec<Handover> {
        let mut handovers: Vec<_> = self.waiting.iter().map(|edit| edit.handed_to(edit.ships_with.riding())).collect();
        let unused = task
            .joined_ids()
            .find(|&id| !file.shippers.contains(&id) && file.shipped.iter().all(|published| published.session != id));
        if let Some(id) = unused {
            handovers.extend(self.joining.iter().map(|edit| edit.handed_to(id)));
        }
        handovers
    }
}

impl Selection<'_> {
    /// Decides about every file. Riders ship with their own task where it has nothing else.
    pub fn place_riders(&mut self, above: &Above, has_commits: bool) {
        self.decide_everywhere(above, true);
        if has_commits || self.riders.values().all(|riders| riders.waiting.is_empty()) {
            return;
        }
        let mut changes = self.changes(Stage::New);
        changes.retain(|change| change.left_out.is_none());
        changes.extend(self.changes(Stage::Held));
        if changes.iter().all(|change| change.is_empty() && change.needs.is_empty()) {
            self.decide_everywhere(above, false);
        }
    }

    fn decide_everywhere(&mut self, above: &Above, may_ride: bool) {
        self.riders.clear();
        for file in &self.survey.files {
            // An edit builds on work that ships with something else, or that another branch has.
            let is_shared = file.shippers.len() > 1 || !file.shipped.is_empty();
            let has_riders = file.shippers.iter().any(|shipper| shipper.is_riding());
            let has_needs =
                is_shared && self.has_work(file, Stage::New) && !self.split(file, Stage::New).needs.is_empty();
            if file.is_generated || !(has_riders || has_needs) {
                continue;
            }
            let riders = Decision::new(self, file, above, may_ride, has_needs).make();
            if !riders.places.is_empty() {
                self.riders.insert(file.id, riders);
            }
        }
    }
}

/// Goes through one file's edits, oldest first.
struct Decision<'a> {
    selection: &'a Selection<'a>,
    file: &'a Pending,
    above: &'a Above,
    /// An edit may stay behind just for lying within another task's lines.
    may_ride: bool,
    /// The new work needs something, if all of it ships.
    has_needs: bool,
    edits: Vec<Edit>,
    /// Each edit's place before any decision, and as decided so far.
    given: Vec<Place>,
    places: Vec<Place>,
}

impl<'a> Decision<'a> {
    fn new(selection: &'a Selection, file: &'a Pending, above: &'a Above, may_ride: bool, has_needs: bool) -> Self {
        let edits = file.weave.edits();
        let given: Vec<_> = edits.iter().map(|edit| place_of(selection, file, edit)).collect();
        Self { selection, file, above, may_ride, has_needs, edits, places: given.clone(), given }
    }

    fn make(mut self) -> Riders {
        for index in 0..self.edits.len() {
            if self.given[index] == Place::New && self.has_needs {
                self.decide_on_new(index);
            } else if self.edits[index].ships_with.is_riding() && self.missing(index).is_empty() && self.is_due(index) {
                self.places[index] = Place::New;
            }
        }
        let mut riders = Riders::default();
        for (index, edit) in self.edits.iter().enumerate() {
            if self.places[index] != self.given[index] {
                riders.put(edit, self.places[index]);
                let hosts = self.missing(index).into_iter().map(|host| self.edits[host].ships_with.task());
                riders.hosts.extend(hosts.filter(|&host| host != edit.ships_with.task()));
            }
        }
        riders
    }

    /// Returns the edits that this one builds on and the branch lacks.
    fn missing(&self, index: usize) -> Vec<usize> {
        self.edits[index].on.iter().copied().filter(|&other| self.places[other] == Place::Elsewhere).collect()
    }

    fn is_own(&self, index: usize) -> bool {
        !matches!(self.places[index], Place::Beneath | Place::Elsewhere)
    }

    fn decide_on_new(&mut self, index: usize) {
        // A task that goes on from a rider in its own lines takes that rider.
        for other in self.missing(index) {
            if self.rides_on_this_branch(other) {
                self.places[other] = Place::New;
            }
        }
        let missing = self.missing(index);
        if missing.is_empty() {
            return;
        }
        let edit = &self.edits[index];
        let is_on_own_branch = missing
            .iter()
            .any(|&other| self.edits[other].ships_with == edit.ships_with && self.given[other] == Place::Elsewhere);
        if self.leads_above(index) || (edit.is_within && self.may_ride && !is_on_own_branch) {
            self.places[index] = Place::Elsewhere;
        } else {
            self.keep_own_riders_beneath(index);
        }
    }

    /// Whether another task's edit is a rider whose lines are all within this branch's.
    fn rides_on_this_branch(&self, index: usize) -> bool {
        let edit = &self.edits[index];
        let is_published = self.file.publishes_with(edit.ships_with, edit.rev).next().is_some();
        (edit.ships_with.is_riding() || (edit.is_within && !is_published))
            && self.missing(index).is_empty()
            && edit.on.iter().any(|&other| self.is_own(other))
    }

    /// Whether the edit builds, directly or through what the branch lacks, on work that is stacked on this branch.
    fn leads_above(&self, index: usize) -> bool {
        let mut seen = BTreeSet::new();
        let mut next = self.missing(index);
        while let Some(other) = next.pop() {
            if !seen.insert(other) {
                continue;
            }
            let Edit { ships_with, rev, .. } = self.edits[other];
            let is_above = match self.file.publishes_with(ships_with, rev).last() {
                Some(publish) => self.above.publishes.contains(&publish),
                None => !ships_with.is_riding() && self.above.tasks.contains(&ships_with.task()),
            };
            if is_above {
                return true;
            }
            next.extend(self.missing(other));
        }
        false
    }

    /// An edit that ships takes along the riders that it builds on. The branch then needs what those ride on.
    fn keep_own_riders_beneath(&mut self, index: usize) {
        let mut next = self.missing(index);
        while let Some(other) = next.pop() {
            let is_rider = self.given[other] == Place::New || self.edits[other].ships_with.is_riding();
            if is_rider && self.places[other] == Place::Elsewhere {
                self.places[other] = Place::New;
                next.extend(self.missing(other));
            }
        }
    }

    /// Whether a waiting rider, of which the branch has all that it builds on, joins this branch.
    fn is_due(&self, index: usize) -> bool {
        let edit = &self.edits[index];
        let task = edit.ships_with.task();
        // The publish that left it behind says which branch it belongs to.
        let left_by = self.file.shipped.iter().rfind(|run| run.session == task && run.first <= edit.rev);
        match self.selection.place_of_publishes(left_by.map(|run| run.publish).into_iter()) {
            Some(Place::Held) => true,
            Some(Place::Beneath) | None => {
                self.selection.tasks.contains(&task) || edit.on.iter().any(|&other| self.is_own(other))
            }
            Some(_) => false,
        }
    }
}

/// An edit counts as being there if the branch has any part of it, as it may through a loan.
pub fn place_of(selection: &Selection, file: &Pending, edit: &Edit) -> Place {
    let is_its = |mark: &&Mark| mark.rev == edit.rev && mark.credit.ships_with == edit.ships_with;
    let mut place = Place::Elsewhere;
    for &line in &edit.lines {
        if let Some(mark) = file.weave.line(line).pending().iter().find(is_its) {
            place = place.min(selection.place(file, Some(line), mark));
        }
    }
    if edit.reshapes
        && let Some(mark) = file.weave.pending_reshapings().map(|(mark, ..)| mark).find(is_its)
    {
        place = place.min(selection.place(file, None, mark));
    }
    place
}
