//! Works out again, when `HEAD` moves, which lines are committed.

mod evidence;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::evidence::Evidence;
use super::arrival::Record;
use super::incoming::Carried;
use super::snapshot::{Normalized, Part};
use super::version::Wanted;
use super::{Author, EDGE, Epoch, Hunk, LineId, Mark, Origin, Shape, Snapshot, Weave};
use crate::rules::{Revision, SessionId};

/// How many commits back a reset is recognised as one.
const REMEMBERED_MOVES: usize = 16;

/// How `HEAD`'s version differs from the file. A stored format, like a patch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alignment {
    epoch: Epoch,
    head: Shape,
    pub(super) hunks: Vec<Hunk>,
    /// Lines that have come and gone, or gone and come back, each with how many of its marks `HEAD` has caught up with.
    /// For any other such line, its surroundings tell.
    caught_up: Vec<(LineId, u32)>,
    /// The parts of the shape, by number, that have changed and changed back, and that `HEAD` hasn't caught up with.
    open_parts: Vec<u8>,
}

impl Weave {
    /// For a file of which nothing has been published, and which no sync has prepared.
    pub fn alignment(&self, head: &Snapshot, epoch: Epoch) -> Alignment {
        self.alignment_knowing(head, epoch, &|_| None, None)
    }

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
            wanted.push(id.map_or(Wanted::New(text), Wanted::Known));
            if let Some(id) = id {
                in_head[id.0 as usize] = true;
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
        let has_marks =
            |&(id, count): &(LineId, u32)| self.find(id).is_some_and(|line| count as usize <= line.marks().len());
        self.hunks_fit(&alignment.hunks) && alignment.caught_up.iter().all(has_marks)
    }

    pub fn align(&mut self, alignment: &Alignment) {
        let in_head = self.lines_in_head(alignment);
        let is_in_head = |id: LineId| in_head[id.0 as usize];
        let order: Vec<_> = self.all().collect();
        // A line that came and went without reaching `HEAD` is history once `HEAD` has what replaced it,
        // or agrees with the file all around it.
        let mut overtaken = in_head.clone();
        for &id in order.iter().rev() {
            if let Some(old) = self.line(id).replaces().filter(|_| overtaken[id.0 as usize]) {
                overtaken[old.0 as usize] = true;
            }
        }
        for run in order.split(|&id| self.line(id).is_live() && is_in_head(id)) {
            if run.iter().all(|&id| !self.line(id).is_live() && !is_in_head(id)) {
                run.iter().for_each(|id| overtaken[id.0 as usize] = true);
            }
        }
        let caught_up: FxHashMap<_, _> = alignment.caught_up.iter().copied().collect();
        if self.head_moves.len() == REMEMBERED_MOVES {
            self.head_moves.pop_front();
        }
        let moving = order.iter().copied().filter(|&id| self.line(id).in_head != is_in_head(id)).collect();
        self.head_moves.push_back(moving);
        for id in order {
            let line = self.line_mut(id);
            let (marks, moved) = (line.marks().len(), line.in_head != is_in_head(id));
            line.in_head = is_in_head(id);
            let committed = match line.in_head == line.is_live() {
                true if moved || overtaken[id.0 as usize] => marks,
                false if moved => marks.saturating_sub(1),
                _ => line.committed(),
            };
            let committed = caught_up.get(&id).map_or(committed, |&count| count as usize);
            if committed != line.committed() {
                self.edit(id, |history| {
                    (history.committed, history.committed_at) = (committed as u32, alignment.epoch)
                });
            }
        }
        self.unsettled = self.find_unsettled();
        self.long_lines.note_litter();
        self.align_shape(alignment);
    }

    /// Indexed by line. Adds to the weave the lines that only `HEAD` has.
    fn lines_in_head(&mut self, alignment: &Alignment) -> Vec<bool> {
        let (mut kept, mut next) = (Vec::with_capacity(self.live.len()), 0);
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
        kept.iter().for_each(|id| in_head[id.0 as usize] = true);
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
        let committed_more = |(mark, old, new): (&Mark, &Shape, &Shape)| {
            Part::ALL.iter().any(|&part| {
                part.differs(old, new)
                    && before[part as usize] < mark.rev
                    && mark.rev <= self.shape_committed[part as usize]
            })
        };
        if self.reshapings().any(committed_more) {
            self.shape_committed_at = alignment.epoch;
        }
        self.head = alignment.head.clone();
    }

    pub(super) fn part_is_pending(&self, part: Part, (mark, before, after): (&Mark, &Shape, &Shape)) -> bool {
        part.differs(before, after) && mark.rev > self.shape_committed[part as usize]
    }

    /// The changes of shape that `HEAD` hasn't caught up with.
    pub fn pending_reshapings(&self) -> impl DoubleEndedIterator<Item = (&Mark, &Shape, &Shape)> {
        self.reshapings().filter(|&change| Part::ALL.iter().any(|&part| self.part_is_pending(part, change)))
    }

    /// Whether that change of shape was committed by `epoch`.
    pub fn reshaping_committed_by(&self, change: (&Mark, &Shape, &Shape), epoch: Epoch) -> bool {
        self.shape_committed_at <= epoch && !Part::ALL.iter().any(|&part| self.part_is_pending(part, change))
    }

    /// Every mark, on a line or on the shape, that `HEAD` hasn't caught up with.
    pub fn pending_marks(&self) -> impl Iterator<Item = &Mark> {
        self.unsettled_lines()
            .flat_map(|id| self.line(id).pending())
            .chain(self.pending_reshapings().map(|(mark, ..)| mark))
    }

    /// The marks that a commit of this content would commit, and whether it takes along a difference that has none
    /// because `HEAD` moved.
    pub fn marks_in(&self, content: &Snapshot) -> (Vec<Mark>, bool) {
        let mut committed = self.clone();
        committed.align(&self.alignment(content, Epoch(0)));
        let changed = self.lines.iter().zip(&committed.lines).filter(|(now, then)| now.in_head != then.in_head);
        let has_unmarked = changed.clone().any(|(now, _)| now.differs_from_head() && now.pending().is_empty());
        let on_lines = changed.filter_map(|(now, _)| now.uncommitted().or(now.pending().first()));
        let still_pending: Vec<_> = committed.pending_reshapings().map(|(mark, ..)| mark.rev).collect();
        let on_shape = self.uncommitted_reshapings().filter(|mark| !still_pending.contains(&mark.rev));
        (on_lines.chain(on_shape).copied().collect(), has_unmarked)
    }

    /// The changes of shape that still make the file differ from `HEAD`.
    fn uncommitted_reshapings(&self) -> impl Iterator<Item = &Mark> {
        let differs = |part: &Part| part.differs(&self.head, self.shape()) && (self.head.exists || self.shape().exists);
        let last =
            |part: Part| self.reshapings().rfind(|&change| self.part_is_pending(part, change)).map(|(mark, ..)| mark);
        [Part::Exists, Part::Path, Part::Mode].into_iter().filter(differs).filter_map(last)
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
                    marks.extend(self.line(form).pending().iter().nth_back(1).map(|added| (Some(form), added)));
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
