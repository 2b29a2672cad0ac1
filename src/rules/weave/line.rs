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
    /// Who `blame` names, and whose region it is.
    pub author: SessionId,
    /// Whose branch takes it.
    pub ships_with: SessionId,
    /// The landing in which the author wrote it.
    pub since: Revision,
    /// For a formatter's rewrite of nobody's lines: a number shared by the lines that were rewritten together.
    pub reformat: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LineId(pub(super) u32);

impl LineId {
    /// Its place in the order of entering the weave.
    pub fn number(self) -> u32 {
        self.0
    }
}

/// Stands before the first line and after the last, closing the ring.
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
    /// Where its text ends. It starts where that of the line made before it ends.
    pub(super) end: usize,
    pub(super) previous: LineId,
    pub(super) next: LineId,
    /// The edge, if it replaces nothing.
    pub(super) replaces: LineId,
    pub(super) in_baseline: bool,
    pub(super) in_head: bool,
    /// Most lines have none, and those of one hunk share theirs.
    pub(super) history: Option<Arc<History>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct History {
    pub marks: SmallVec<[Mark; 2]>,
    /// How many of the marks `HEAD` has caught up with, and when it last did.
    pub committed: u32,
    pub committed_at: Epoch,
    /// The two lines of one other owner between which this was inserted.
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
        let mut index = self.marks().len().checked_sub(1).filter(|_| self.last_uncommitted().is_some())?;
        while self.gives_back(index) && index - 2 >= self.committed() {
            index -= 2;
        }
        self.marks().get(index)
    }

    /// Whose the line was at a revision at which it was there. Nobody's once it is committed, or only reformatted.
    pub fn author_at(&self, rev: Revision) -> Option<Credit> {
        let mut index = self.marks().partition_point(|mark| mark.rev <= rev).checked_sub(1)?;
        if self.in_head || index < self.committed() {
            return None;
        }
        while self.gives_back(index) && index - 2 >= self.committed() {
            index -= 2;
        }
        Some(self.marks().get(index)?.credit).filter(|credit| credit.reformat.is_none())
    }

    /// As [`Self::uncommitted`], even if that mark only gave the line back.
    pub(super) fn last_uncommitted(&self) -> Option<&Mark> {
        self.pending().last().filter(|_| self.differs_from_head())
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
        Some(self.replaces).filter(|&id| id != EDGE)
    }

    pub(super) fn inside(&self) -> Option<[LineId; 2]> {
        self.history.as_ref()?.inside
    }

    /// Changes the history, and shares it with `neighbour` if theirs are then alike.
    pub(super) fn edit(&mut self, neighbour: Option<&Line>, change: impl FnOnce(&mut History)) {
        let history = Arc::make_mut(self.history.get_or_insert_default());
        change(history);
        let is_alike = |other: &&Arc<History>| history.marks.len() <= MAX_SHARED_MARKS && ***other == *history;
        if *history == History::default() {
            self.history = None;
        } else if let Some(other) = neighbour.and_then(|line| line.history.as_ref()).filter(is_alike) {
            self.history = Some(other.clone());
        }
    }
}
