//! Chooses among the places at which an insertion or a deletion gives the same file. The code's blocks count first,
//! and then whose the lines are.

use std::cmp::Reverse;

use super::blocks;
use super::borders::{MAX_SLIDE, Texts};
use super::diff::Change;
use super::revive::RevivalScope;
use super::{Author, Weave};
use crate::rules::{Revision, SessionId};

impl Weave {
    /// Moves each change to its best place, and none above live line `start`, at which `new` begins.
    pub(super) fn slide(&self, start: usize, changes: Vec<Change>, new: &[&[u8]], author: &Author) -> Vec<Change> {
        if changes.iter().all(|change| change.old.len() == 1 && change.new.len() == 1) {
            return changes;
        }
        let old = self.texts_of(&self.live[start..]);
        let texts = Texts { old: &old, new };
        let in_window =
            changes.into_iter().map(|it| Change { old: it.old.start - start..it.old.end - start, new: it.new });
        let settled = texts.settle(in_window.collect(), |place| {
            let ownership = self.ownership(&place.shifted(start, 0), new, author);
            let breaks_habit = texts.starts_blank(place) != self.run_starts_blank(start + place.old.start);
            (!ownership.takes_back, texts.fit(place), ownership.awkwardness, breaks_habit)
        });
        settled.into_iter().map(|change| change.shifted(start, 0)).collect()
    }

    fn owner_of(&self, index: usize) -> Option<SessionId> {
        self.line(self.live[index]).uncommitted().map(|mark| mark.credit.author)
    }

    /// Whether this place is within uncommitted lines that begin with a blank one, as blocks that were appended do.
    /// A further block then needs its blank line above it too, or it would lack one on its own branch.
    fn run_starts_blank(&self, place: usize) -> bool {
        let run = (0..place).rev().take(MAX_SLIDE).take_while(|&index| self.owner_of(index).is_some());
        run.last().is_some_and(|top| blocks::is_blank(self.text(self.live[top])))
    }

    /// Whether live line `index` has another owner than the line above it. The file's two ends are borders too.
    fn is_border(&self, index: usize) -> bool {
        index == 0 || index == self.live.len() || self.owner_of(index - 1) != self.owner_of(index)
    }

    /// Rates a hunk's end above live line `index`. Splitting another's lines is worst, and a border between owners is
    /// best.
    fn cost_of_cut(&self, index: usize, writer: SessionId) -> usize {
        if self.is_border(index) {
            0
        } else if self.owner_of(index).is_none_or(|owner| owner == writer) {
            1
        } else {
            2
        }
    }

    fn added_in(&self, index: usize) -> Revision {
        self.line(self.live[index]).marks().last().map_or(Revision::BASELINE, |mark| mark.rev)
    }

    fn ownership(&self, place: &Change, new: &[&[u8]], author: &Author) -> Ownership {
        let me = author.session;
        let revived = self.revivals(place.old.clone(), &new[place.new.clone()], author, RevivalScope::Near).len();
        let awkwardness = Awkwardness {
            revived: Reverse(revived),
            owner_changes: place.old.clone().skip(1).filter(|&index| self.is_border(index)).count(),
            not_mine: place.old.clone().filter(|&index| self.owner_of(index) != Some(me)).count(),
            oldest: Reverse(place.old.clone().map(|index| self.added_in(index)).min()),
            cuts: self.cost_of_cut(place.old.start, me) + self.cost_of_cut(place.old.end, me),
        };
        let takes_back = if place.old.is_empty() {
            revived == place.new.len()
        } else {
            self.owner_of(place.old.start).is_some() && awkwardness.owner_changes == 0 && awkwardness.cuts == 0
        };
        Ownership { takes_back, awkwardness }
    }
}

/// What the lines' history says of one place for a hunk.
struct Ownership {
    /// There the hunk is exactly the reverse of an earlier change, wherever that had its borders.
    takes_back: bool,
    awkwardness: Awkwardness,
}

/// Less is better, and the first field counts most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Awkwardness {
    revived: Reverse<usize>,
    owner_changes: usize,
    not_mine: usize,
    /// Of two equal lines the newer one goes: an overwrite that drops a copy has dropped the added one.
    oldest: Reverse<Option<Revision>>,
    cuts: usize,
}
