//! Works out which uncommitted work a newer commit has, so that the rest of its difference from `HEAD` is known to be
//! upstream's own.
//!
//! Published work is known by its record. Other work counts only if it is there line for line and in its place, since
//! a function that merely looks like it is someone else's.

use std::collections::BTreeMap;
use std::num::Wrapping;

use rustc_hash::{FxHashMap, FxHashSet};

use super::borders::Texts;
use super::diff::{self, Change};
use super::long_lines::weight;
use super::snapshot::Text;
use super::version::Version;
use super::{Mark, Weave, blocks};
use crate::rules::{Revision, SessionId};

/// All the trials for one file compare at most this many lines, though a few trials are made on a file of any size.
/// Work that gets no trial is still recognised where a merge finds the same change on both sides.
const MAX_COMPARED: usize = 4_000_000;
const MIN_TRIALS: usize = 4;

/// One session's work may stand within another's, and so be found only after it.
const ROUNDS: usize = 3;

/// What is on record about a mark that has been published.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Published {
    /// Later publishes have higher numbers.
    pub number: i64,
    /// The newer commit's history has that publish.
    pub is_merged: bool,
}

/// Looks a mark up in the record of publishes.
pub type Record<'a> = &'a dyn Fn(&Mark) -> Option<Published>;

/// A piece is what one publish took of a session's work, or all that the session hasn't published.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Piece {
    pub session: SessionId,
    pub published: Option<Published>,
}

impl Piece {
    pub fn of(mark: &Mark, record: Record) -> Self {
        Self { session: mark.credit.ships_with, published: record(mark) }
    }

    pub fn is_merged(self) -> bool {
        self.published.is_some_and(|published| published.is_merged)
    }
}

/// The marks of one landing that ship with one session.
type Work = (Revision, SessionId);

fn work(mark: &Mark) -> Work {
    (mark.rev, mark.credit.ships_with)
}

/// A version of the file, and what a newer commit has done to that.
pub(super) struct Arrival {
    pub base: Version,
    pub changes: Vec<Change>,
    /// This many of the changes put lines into another block. A diff from the wrong version often does that.
    torn: usize,
}

impl Arrival {
    pub fn from_base(weave: &Weave, base: Version, theirs: &Text) -> Self {
        let old = base.text(weave).lines;
        let texts = Texts { old: &old, new: &theirs.lines };
        let changes = texts.changes();
        let torn = changes.iter().filter(|change| !texts.keeps_nesting(change)).count();
        Self { base, changes, torn }
    }

    /// Counts the commit's lines that the version lacks, and then those that it has to spare. Less is nearer.
    fn distance(&self) -> (usize, usize) {
        let lacking = self.changes.iter().map(|change| change.new.len()).sum();
        (lacking, self.changes.iter().map(|change| change.old.len()).sum())
    }
}

/// A search for the version of the file that is nearest to the commit's. Each trial compares one version with it.
struct ArrivalSearch<'a> {
    weave: &'a Weave,
    theirs: &'a Text<'a>,
    /// This work has arrived, as far as the trials have shown.
    taken: FxHashSet<Work>,
    best: Arrival,
    trials_left: usize,
}

impl Weave {
    pub(super) fn arrival(&self, theirs: &Text, record: Record) -> Arrival {
        let mut pieces = FxHashMap::<Work, Piece>::default();
        for mark in self.pending_marks() {
            pieces.entry(work(mark)).or_insert_with(|| Piece::of(mark, record));
        }
        // This has each session's pieces, oldest first.
        let mut sessions = BTreeMap::<SessionId, BTreeMap<i64, Vec<Work>>>::new();
        for (&work, piece) in &pieces {
            let number = piece.published.map_or(i64::MAX, |published| published.number);
            sessions.entry(piece.session).or_default().entry(number).or_default().push(work);
        }
        let taken: FxHashSet<_> = pieces.iter().filter(|(_, piece)| piece.is_merged()).map(|(&work, _)| work).collect();
        let best = Arrival::from_base(self, self.version(|mark| taken.contains(&work(mark))), theirs);
        let trials_left = (MAX_COMPARED / (self.lines.len() + theirs.lines.len())).max(MIN_TRIALS);
        let mut search = ArrivalSearch { weave: self, theirs, taken, best, trials_left };
        let sessions: Vec<Vec<Vec<Work>>> = sessions.into_values().map(|it| it.into_values().collect()).collect();
        search.leave_out_reverted(&sessions);
        search.take_in_pieces(&sessions);
        search.take_in_hunks();
        search.best
    }
}

impl ArrivalSearch<'_> {
    /// Work that was merged and is wholly gone again hasn't arrived, and so stays in the checkout.
    fn leave_out_reverted(&mut self, sessions: &[Vec<Vec<Work>>]) {
        for pieces in sessions {
            for first in 0..pieces.len() {
                let later = pieces[first..].concat();
                let rest = self.taken.iter().filter(|work| !later.contains(work)).copied().collect();
                self.try_work(rest);
            }
        }
    }

    /// A squash may hold several of a session's publishes, and a commit made here any number of sessions' work.
    fn take_in_pieces(&mut self, sessions: &[Vec<Vec<Work>>]) {
        let everything: Vec<_> = sessions.iter().flatten().flatten().copied().collect();
        // What git has just written in a pull or a checkout may have changed the rest of what arrives with it.
        let rev = self.weave.rev();
        let is_a_persons = self.weave.step(rev).is_some_and(|step| !step.actor.is_agent());
        let latest: Vec<_> = everything.iter().copied().filter(|work| is_a_persons && work.0 == rev).collect();
        let mut groups = vec![latest.clone()];
        for pieces in sessions {
            for count in (1..=pieces.len()).rev() {
                groups.push(pieces[..count].concat());
                if !latest.is_empty() {
                    groups.push([pieces[..count].concat(), latest.clone()].concat());
                }
            }
        }
        groups.push(everything);
        for _ in 0..ROUNDS {
            let known = self.taken.len();
            for group in &groups {
                self.try_work(self.taken.iter().chain(group).copied().collect());
            }
            if self.taken.len() == known {
                break;
            }
        }
    }

    /// A commit may have taken only some hunks, and two people may make the same change.
    fn take_in_hunks(&mut self) {
        if self.best.changes.is_empty() {
            return;
        }
        let weave = self.weave;
        let mut hunks = weave.changes_since(&self.best.base);
        let base = self.best.base.clone();
        let texts = base.text(weave).lines;
        let changed = changed_lines(&self.best, &texts, self.theirs);
        hunks.retain(|hunk| {
            let added = weave.texts_of(&weave.live[hunk.new.clone()]);
            added.iter().chain(&texts[hunk.old.clone()]).any(|line| changed.contains(&weight(line)))
        });
        // They are tried from the bottom up, so that the indexes of those above stay right.
        for hunk in hunks.iter().rev() {
            if self.trials_left > 0 && !self.best.changes.is_empty() {
                self.try_version(self.best.base.with(hunk, weave));
            }
        }
    }

    fn try_work(&mut self, taken: FxHashSet<Work>) {
        if self.trials_left == 0 || self.best.changes.is_empty() || !self.may_matter(&taken) {
            return;
        }
        if self.try_version(self.weave.version(|mark| taken.contains(&work(mark)))) {
            self.taken = taken;
        }
    }

    /// Whether the work in which this differs from what is taken has any line that upstream's change has too.
    fn may_matter(&self, taken: &FxHashSet<Work>) -> bool {
        let weave = self.weave;
        let mut differing = self.taken.symmetric_difference(taken).filter_map(|work| weave.step(work.0)).peekable();
        if differing.peek().is_none() {
            return false;
        }
        let base = self.best.base.text(weave);
        let changed = changed_lines(&self.best, &base.lines, self.theirs);
        differing.any(|step| step.touched.iter().any(|&id| changed.contains(&weight(weave.text_or_stub(id)))))
    }

    /// Makes the version the best so far if it is better, and says whether it was.
    fn try_version(&mut self, version: Version) -> bool {
        self.trials_left -= 1;
        let trial = Arrival::from_base(self.weave, version, self.theirs);
        let is_nearer = trial.distance() < self.best.distance() && !self.lacks_more(&trial);
        let is_better = (is_nearer || trial.torn < self.best.torn) && self.is_intact(&trial);
        if is_better {
            self.best = trial;
        }
        is_better
    }

    /// Whether the trial lacks any line of the commit's that the best so far has.
    fn lacks_more(&self, trial: &Arrival) -> bool {
        let mut lacking = FxHashMap::<&[u8], i64>::default();
        for (arrival, count) in [(&self.best, 1), (trial, -1)] {
            for line in arrival.changes.iter().flat_map(|change| &self.theirs.lines[change.new.clone()]) {
                *lacking.entry(line).or_default() += count;
            }
        }
        lacking.values().any(|&count| count < 0)
    }

    /// Whether the commit has each change by which the trial differs from the best so far, as it is and where it is.
    fn is_intact(&self, trial: &Arrival) -> bool {
        let base = trial.base.text(self.weave);
        let texts = Texts { old: &base.lines, new: &self.theirs.lines };
        let known = self.best.base.text(self.weave).lines;
        for Change { old: removed, new: own } in self.weave.changes_between(&self.best.base, &trial.base) {
            let is_deletion = blocks::first_text(&base.lines[own.clone()]).is_none();
            // A hunk may have taken the blank lines on either side of its block.
            let top = own.start - base.lines[..own.start].iter().rev().take_while(|it| blocks::is_blank(it)).count();
            let bottom = own.end + base.lines[own.end..].iter().take_while(|it| blocks::is_blank(it)).count();
            let first = trial.changes.partition_point(|change| change.old.end < top);
            for change in trial.changes[first..].iter().take_while(|change| change.old.start <= bottom) {
                let mut overlap = change.old.start.max(own.start)..change.old.end.min(own.end);
                let alters = overlap.any(|index| !blocks::is_blank(base.lines[index]));
                // What stands where lines were deleted may be upstream's edit of them.
                let refills = is_deletion
                    && blocks::first_text(&base.lines[change.old.clone()]).is_none()
                    && blocks::first_text(&self.theirs.lines[change.new.clone()]).is_some();
                let restores = blocks::share_a_heading(&known[removed.clone()], &self.theirs.lines[change.new.clone()]);
                if alters || refills || restores || !texts.keeps_nesting(change) {
                    return false;
                }
            }
        }
        true
    }
}

/// Gives the weights of the lines that upstream's change removes or adds. Blank lines and braces count only in a change
/// that has no other lines.
fn changed_lines(arrival: &Arrival, base: &[&[u8]], theirs: &Text) -> FxHashSet<Wrapping<u64>> {
    let mut found = FxHashSet::default();
    for change in &arrival.changes {
        let lines = base[change.old.clone()].iter().chain(&theirs.lines[change.new.clone()]);
        let has_words = lines.clone().any(|line| diff::is_significant(line));
        found.extend(lines.filter(|line| !has_words || diff::is_significant(line)).map(|line| weight(line)));
    }
    found
}
