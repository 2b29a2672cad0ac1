//! One line of a weave, and what has happened to it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::rules::{Revision, SessionId};

/// A longer history isn't shared, since every further mark would have to copy it.
const MAX_SHARED_MARKS: usize = 4;

/// Counts the moves of `HEAD`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credit {
    /// `blame` names this session, and the line is in its region.
    pub author: SessionId,
    /// This session's branch takes the line.
    pub ships_with: SessionId,
    /// The author wrote the line in this landing.
    pub since: Revision,
    /// Where a formatter has rewritten nobody's lines, those that were rewritten together share this number.
    pub reformat: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LineId(pub(super) u32);

impl LineId {
    /// Its place in the order of entering the weave.
    pub fn number(self) -> u32 {
        self.0
    }

    /// Gives its index in a list that has an entry for each line of the weave.
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

/// The lines form a ring, in which the edge stands before the first line and after the last.
pub(super) const EDGE: LineId = LineId(0);

/// One landing's effect on one line. A line's marks alternate between adding and removing it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub rev: Revision,
    pub credit: Credit,
    #[serde(skip)]
    pub(super) ends: Ends,
}

/// Whether a removed line was the first that its hunk removed, and whether the last.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ends {
    pub first: bool,
    pub last: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    /// Its text ends at this offset in the weave's texts, and starts where that of the line made before it ends.
    pub(super) end: usize,
    pub(super) previous: LineId,
    pub(super) next: LineId,
    /// The line was written in place of this one. A line that replaces nothing has the edge here.
    pub(super) replaces: LineId,
    pub(super) in_baseline: bool,
    pub(super) in_head: bool,
    /// Most lines have no history, and those of one hunk share theirs.
    pub(super) history: Option<Arc<History>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct History {
    pub marks: SmallVec<[Mark; 2]>,
    /// `HEAD` has caught up with this many of the marks, and last did so at `committed_at`.
    pub committed: u32,
    pub committed_at: Epoch,
    /// The line was inserted between these two lines, which have one owner.
    pub inside: Option<[LineId; 2]>,
}

impl Line {
    /// Whether the line was in the file after its first `marks` marks.
    pub fn live_after(&self, marks: usize) -> bool {
        self.in_baseline != (marks % 2 == 1)
    }

    pub fn is_live(&self) -> bool {
        self.live_after(self.marks().len())
    }

    pub fn marks(&self) -> &[Mark] {
        self.history.as_ref().map_or(&[], |history| &history.marks)
    }

    /// The marks that `HEAD` hasn't caught up with.
    pub fn pending(&self) -> &[Mark] {
        self.marks().get(self.committed()..).unwrap_or_default()
    }

    /// How many marks were committed by `epoch`.
    pub fn committed_by(&self, epoch: Epoch) -> usize {
        if self.history.as_ref().is_some_and(|history| history.committed_at <= epoch) { self.committed() } else { 0 }
    }

    /// The mark by which this line differs from `HEAD`, as an addition or as a deletion.
    pub fn uncommitted(&self) -> Option<&Mark> {
        self.last_uncommitted()?;
        self.marks().get(self.original_of(self.marks().len() - 1))
    }

    /// Says whose the line was at a revision at which it was there. It is nobody's once it is committed, or if it was
    /// only reformatted.
    pub fn author_at(&self, rev: Revision) -> Option<Credit> {
        let index = self.marks().partition_point(|mark| mark.rev <= rev).checked_sub(1)?;
        if self.in_head || index < self.committed() {
            return None;
        }
        let credit = self.marks().get(self.original_of(index))?.credit;
        if credit.reformat.is_some() { None } else { Some(credit) }
    }

    /// Goes back from a mark that only gave the line back to the pending mark whose work that is.
    fn original_of(&self, mut index: usize) -> usize {
        while self.gives_back(index) && index - 2 >= self.committed() {
            index -= 2;
        }
        index
    }

    /// Gives the last mark by which this line differs from `HEAD`, even if that mark only gave the line back.
    pub(super) fn last_uncommitted(&self) -> Option<&Mark> {
        if self.differs_from_head() { self.pending().last() } else { None }
    }

    /// Whether this mark reverses its session's previous one, and so brings back another session's work.
    pub(super) fn gives_back(&self, index: usize) -> bool {
        let [.., first, undone, mark] = &self.marks()[..=index] else { return false };
        mark.credit == Credit { ships_with: undone.credit.ships_with, ..first.credit }
            && first.credit.ships_with != undone.credit.ships_with
    }

    pub fn was_live_at(&self, rev: Revision) -> bool {
        self.live_after(self.marks().partition_point(|mark| mark.rev <= rev))
    }

    pub fn differs_from_head(&self) -> bool {
        self.is_live() != self.in_head
    }

    pub(super) fn committed(&self) -> usize {
        self.history.as_ref().map_or(0, |history| history.committed as usize)
    }

    pub(super) fn replaces(&self) -> Option<LineId> {
        if self.replaces == EDGE { None } else { Some(self.replaces) }
    }

    pub(super) fn inside(&self) -> Option<[LineId; 2]> {
        self.history.as_ref()?.inside
    }

    /// Changes the history, and shares it with `neighbour` if theirs are then alike.
    pub(super) fn edit(&mut self, neighbour: Option<&Line>, change: impl FnOnce(&mut History)) {
        let history = Arc::make_mut(self.history.get_or_insert_default());
        change(history);
        if *history == History::default() {
            self.history = None;
        } else if let Some(other) = neighbour.and_then(|line| line.history.as_ref())
            && history.marks.len() <= MAX_SHARED_MARKS
            && **other == *history
        {
            self.history = Some(other.clone());
        }
    }
}
