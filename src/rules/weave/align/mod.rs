//! Works out again, when `HEAD` moves, which lines are committed.

mod evidence;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::evidence::Evidence;
use super::arrival::Record;
use super::incoming::Carried;
use super::snapshot::{Normalized, Part};
use super::version::Wanted;
use super::{Author, EDGE, Epoch, Hunk, LineId, Mark, Origin, Reshaping, Shape, Snapshot, Weave};
use crate::rules::{Revision, SessionId};

/// A reset is recognised as one if it goes back no more than this many commits.
const REMEMBERED_MOVES: usize = 16;

/// An alignment says how `HEAD`'s version differs from the file. Like a patch, it is a stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alignment {
    epoch: Epoch,
    head: Shape,
    pub(super) hunks: Vec<Hunk>,
    /// These lines have come and gone, or gone and come back. Each has the count of its marks that `HEAD` has caught up
    /// with.
    /// For any other such line, its surroundings tell.
    caught_up: Vec<(LineId, u32)>,
    /// These parts of the shape have changed and changed back, and `HEAD` hasn't caught up with that.
    open_parts: Vec<u8>,
}

/// The uncommitted work that a commit would take.
pub struct CommittedWork {
    pub marks: Vec<Mark>,
    /// It also takes along a difference that has no mark, because that came of a move of `HEAD`.
    pub has_unmarked: bool,
}

impl Weave {
    /// Works out the alignment for a file of which nothing has been published, and which no sync has prepared.
    pub fn alignment(&self, head: &Snapshot, epoch: Epoch) -> Alignment {
        self.alignment_knowing(head, epoch, &|_| None, None)
    }

    /// Works out the alignment, with the `record` of what was published and with what a sync has `carried` over.
    pub fn alignment_knowing(
        &self,
        head: &Snapshot,
        epoch: Epoch,
        record: Record,
        carried: Option<&Carried>,
    ) -> Alignment {
        let normalized = Normalized::new(head);
        let text = normalized.text();
        let mut shape = text.shape.clone();
        if !shape.exists {
            shape.mode = self.shape().mode;
        }
        let lines = text.lines.clone();
        let mut wanted = Vec::with_capacity(lines.len());
        let mut in_head = vec![false; self.lines.len()];
        for (id, text) in self.identify(text, record, carried).into_iter().zip(lines) {
            match id {
                Some(id) => {
                    wanted.push(Wanted::Known(id));
                    in_head[id.index()] = true;
                }
                None => wanted.push(Wanted::New(text)),
            }
        }
        let mut hunks = self.hunks_for(&wanted, self.own_credit(&Author::plain(SessionId(0))));
        // Only the number of removed lines matters here.
        for removed in hunks.iter_mut().flat_map(|hunk| &mut hunk.removed) {
            removed.text.clear();
        }
        let evidence = Evidence::new(self, record, carried, &in_head);
        Alignment {
            epoch,
            hunks,
            caught_up: evidence.caught_up(&in_head),
            open_parts: evidence.open_parts(&shape),
            head: shape,
        }
    }

    /// Whether this alignment, which may come from a damaged journal, would stay in bounds.
    pub fn fits_alignment(&self, alignment: &Alignment) -> bool {
        if !self.hunks_fit(&alignment.hunks) {
            return false;
        }
        alignment
            .caught_up
            .iter()
            .all(|&(id, count)| self.find(id).is_some_and(|line| count as usize <= line.marks().len()))
    }

    /// Moves `HEAD`. What a stored alignment does to a weave must never change.
    pub fn align(&mut self, alignment: &Alignment) {
        let in_head = self.lines_in_head(alignment);
        let order: Vec<_> = self.all().collect();
        let overtaken = self.overtaken_lines(&order, &in_head);
        let caught_up: FxHashMap<_, _> = alignment.caught_up.iter().copied().collect();
        if self.head_moves.len() == REMEMBERED_MOVES {
            self.head_moves.pop_front();
        }
        let moving = order.iter().copied().filter(|&id| self.line(id).in_head != in_head[id.index()]).collect();
        self.head_moves.push_back(moving);
        for id in order {
            let line = self.line_mut(id);
            let has_moved = line.in_head != in_head[id.index()];
            line.in_head = in_head[id.index()];
            let committed = if let Some(&count) = caught_up.get(&id) {
                count as usize
            } else if !line.differs_from_head() && (has_moved || overtaken[id.index()]) {
                line.marks().len()
            } else if has_moved {
                line.marks().len().saturating_sub(1)
            } else {
                line.committed()
            };
            if committed != line.committed() {
                self.edit(id, |history| {
                    history.committed = committed as u32;
                    history.committed_at = alignment.epoch;
                });
            }
        }
        self.unsettled = self.find_unsettled();
        self.long_lines.ask_for_full_sweep();
        self.align_shape(alignment);
    }

    /// Says, by each line's number, whether its past is settled. A line that came and went without reaching `HEAD` is
    /// history once `HEAD` has what replaced it, or agrees with the file all around it.
    fn overtaken_lines(&self, order: &[LineId], in_head: &[bool]) -> Vec<bool> {
        let mut overtaken = in_head.to_vec();
        for &id in order.iter().rev() {
            if overtaken[id.index()]
                && let Some(old) = self.line(id).replaces()
            {
                overtaken[old.index()] = true;
            }
        }
        for run in order.split(|&id| self.line(id).is_live() && in_head[id.index()]) {
            if run.iter().all(|&id| !self.line(id).is_live() && !in_head[id.index()]) {
                for id in run {
                    overtaken[id.index()] = true;
                }
            }
        }
        overtaken
    }

    /// Adds to the weave the lines that only the new `HEAD` has, and says by each line's number whether `HEAD` has it.
    fn lines_in_head(&mut self, alignment: &Alignment) -> Vec<bool> {
        let mut kept = Vec::with_capacity(self.live.len());
        let mut next = 0;
        for hunk in &alignment.hunks {
            kept.extend_from_slice(&self.live[next..hunk.at]);
            next = hunk.at + hunk.removed.len();
            let mut cursor = self.above(hunk.at);
            for added in &hunk.added {
                cursor = self.place(cursor, hunk.at, added.origin, &added.text);
                if matches!(added.origin, Origin::Replaces(_)) {
                    self.line_mut(cursor).replaces = EDGE;
                }
                kept.push(cursor);
            }
        }
        kept.extend_from_slice(&self.live[next..]);
        let mut in_head = vec![false; self.lines.len()];
        for id in kept {
            in_head[id.index()] = true;
        }
        in_head
    }

    fn align_shape(&mut self, alignment: &Alignment) {
        let before = self.shape_committed;
        for part in Part::ALL {
            if alignment.open_parts.contains(&(part as u8)) {
                continue;
            }
            if !part.differs(&alignment.head, self.shape()) {
                self.shape_committed[part as usize] = self.rev();
            } else if part.differs(&alignment.head, &self.head) {
                let last = self.reshapings().rfind(|(_, before, after)| part.differs(before, after));
                self.shape_committed[part as usize] = last.map_or(Revision::BASELINE, |(mark, ..)| mark.rev.previous());
            }
        }
        let has_committed_more = self.reshapings().any(|(mark, old, new)| {
            Part::ALL.iter().any(|&part| {
                part.differs(old, new)
                    && before[part as usize] < mark.rev
                    && mark.rev <= self.shape_committed[part as usize]
            })
        });
        if has_committed_more {
            self.shape_committed_at = alignment.epoch;
        }
        self.head = alignment.head.clone();
    }

    pub(super) fn part_is_pending(&self, part: Part, (mark, before, after): Reshaping) -> bool {
        part.differs(before, after) && mark.rev > self.shape_committed[part as usize]
    }

    /// The changes of shape that `HEAD` hasn't caught up with.
    pub fn pending_reshapings(&self) -> impl DoubleEndedIterator<Item = Reshaping<'_>> {
        self.reshapings().filter(|&change| Part::ALL.iter().any(|&part| self.part_is_pending(part, change)))
    }

    /// Whether that change of shape was committed by `epoch`.
    pub fn reshaping_committed_by(&self, change: Reshaping, epoch: Epoch) -> bool {
        self.shape_committed_at <= epoch && !Part::ALL.iter().any(|&part| self.part_is_pending(part, change))
    }

    /// Every mark, on a line or on the shape, that `HEAD` hasn't caught up with.
    pub fn pending_marks(&self) -> impl Iterator<Item = &Mark> {
        self.unsettled_lines()
            .flat_map(|id| self.line(id).pending())
            .chain(self.pending_reshapings().map(|(mark, ..)| mark))
    }

    /// Says what a commit of this content would commit.
    pub fn marks_in(&self, content: &Snapshot) -> CommittedWork {
        let mut committed = self.clone();
        committed.align(&self.alignment(content, Epoch(0)));
        let mut marks = Vec::new();
        let mut has_unmarked = false;
        for (now, then) in self.lines.iter().zip(&committed.lines) {
            if now.in_head == then.in_head {
                continue;
            }
            if now.differs_from_head() && now.pending().is_empty() {
                has_unmarked = true;
            }
            if let Some(mark) = now.uncommitted().or(now.pending().first()) {
                marks.push(*mark);
            }
        }
        let still_pending: Vec<_> = committed.pending_reshapings().map(|(mark, ..)| mark.rev).collect();
        marks.extend(self.uncommitted_reshapings().filter(|mark| !still_pending.contains(&mark.rev)));
        CommittedWork { marks, has_unmarked }
    }

    /// The changes of shape that still make the file differ from `HEAD`.
    fn uncommitted_reshapings(&self) -> impl Iterator<Item = &Mark> {
        [Part::Exists, Part::Path, Part::Mode].into_iter().filter_map(|part| self.uncommitted_change_of(part))
    }

    fn uncommitted_change_of(&self, part: Part) -> Option<&Mark> {
        let exists_anywhere = self.head.exists || self.shape().exists;
        if !exists_anywhere || !part.differs(&self.head, self.shape()) {
            return None;
        }
        let (mark, ..) = self.reshapings().rfind(|&change| self.part_is_pending(part, change))?;
        Some(mark)
    }

    /// What makes the file differ from `HEAD`. `None` stands for a line that differs only because `HEAD` moved.
    pub fn uncommitted(&self) -> impl Iterator<Item = Option<&Mark>> {
        let lines = self.unsettled_lines().map(|id| self.line(id)).filter(|line| line.differs_from_head());
        lines.map(|line| line.uncommitted()).chain(self.uncommitted_reshapings().map(Some))
    }

    /// The last mark on each line, and on each part of the shape, in which the file differs from `HEAD`. With them are
    /// the marks that added the uncommitted lines which today's have replaced.
    pub fn deciding_marks(&self) -> Vec<(Option<LineId>, &Mark)> {
        let mut marks: Vec<_> = self.uncommitted_reshapings().map(|mark| (None, mark)).collect();
        for id in self.unsettled_lines() {
            let Some(mark) = self.line(id).last_uncommitted() else { continue };
            marks.push((Some(id), mark));
            if self.line(id).is_live() {
                for form in self.lineage(id).skip(1).take_while(|&form| !self.line(form).in_head) {
                    if let Some(added) = self.line(form).pending().iter().nth_back(1) {
                        marks.push((Some(form), added));
                    }
                }
            }
        }
        marks
    }

    pub fn equals_head(&self) -> bool {
        let same_shape = self.shape() == &self.head || !(self.shape().exists || self.head.exists);
        same_shape && !self.unsettled_lines().any(|id| self.line(id).differs_from_head())
    }
}
