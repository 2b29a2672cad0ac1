//! Tells whether a new `HEAD` has caught up with changes that cancel each other, and so don't show in its text.

use rustc_hash::FxHashSet;

use crate::rules::weave::arrival::{Piece, Record};
use crate::rules::weave::snapshot::Part;
use crate::rules::weave::{Carried, Line, LineId, Mark, Shape, Weave};

/// What tells how much of a file's uncommitted work a new `HEAD` has.
pub(super) struct Evidence<'a> {
    weave: &'a Weave,
    record: Record<'a>,
    /// The new `HEAD` has something of each of these pieces that the old one lacked.
    arrived: FxHashSet<Piece>,
    carried: Option<&'a Carried>,
}

impl<'a> Evidence<'a> {
    /// `in_head` says, by each line's number, whether the new `HEAD` has that line.
    pub fn new(weave: &'a Weave, record: Record<'a>, carried: Option<&'a Carried>, in_head: &[bool]) -> Self {
        let mut evidence = Self { weave, record, arrived: FxHashSet::default(), carried };
        evidence.gather(in_head);
        evidence
    }

    fn has(&self, mark: &Mark) -> bool {
        let piece = Piece::of(mark, self.record);
        piece.is_merged() || self.arrived.contains(&piece)
    }

    /// Tells whether `HEAD` has caught up with these marks, or returns `None` where there is no evidence.
    ///
    /// It hasn't with alice's line that bob has deleted: her branch may yet bring that line, and his has to delete it.
    fn has_caught_up(&self, marks: &[&Mark]) -> Option<bool> {
        let first = marks.first()?;
        let last = marks.last()?;
        if self.is_the_syncs(last) || (self.has(first) && self.has(last)) {
            return Some(true);
        }
        let piece = Piece::of(first, self.record);
        // What a person has stashed may come back, and is then its first author's.
        let is_one_piece =
            marks.iter().all(|mark| Piece::of(mark, self.record) == piece && mark.credit.author == first.credit.author);
        let may_yet_come = !self.has(first) && (piece.published.is_some() || !self.has(last));
        if !is_one_piece && may_yet_come { Some(false) } else { None }
    }

    /// Lists the lines for which there is evidence, each with how many of its marks `HEAD` has caught up with.
    pub fn caught_up(&self, in_head: &[bool]) -> Vec<(LineId, u32)> {
        let weave = self.weave;
        // These are the earlier forms of the lines that have just entered `HEAD`.
        let mut replaced = FxHashSet::default();
        for id in weave.unsettled_lines() {
            if in_head[id.index()] && !weave.line(id).in_head {
                replaced.extend(weave.lineage(id).skip(1));
            }
        }
        let mut counts = Vec::new();
        for id in weave.unsettled_lines() {
            let line = weave.line(id);
            let count = if line.in_head != in_head[id.index()] {
                self.merged_marks(line, in_head[id.index()]).filter(|&count| count + 1 < line.marks().len())
            } else if self.carried.is_some_and(|carried| carried.passed.contains(&id)) && !line.in_head {
                // Only its coming back, where our side of a conflict has won, is still to be committed.
                Some(line.marks().len().saturating_sub(line.is_live().into()))
            } else if !line.differs_from_head() && !replaced.contains(&id) {
                match self.has_caught_up(&Vec::from_iter(line.pending())) {
                    Some(true) => Some(line.marks().len()),
                    Some(false) => Some(line.committed()),
                    None => None,
                }
            } else {
                None
            };
            if let Some(count) = count {
                counts.push((id, count as u32));
            }
        }
        counts
    }

    /// Counts the line's marks up to the last one that is merged, if that leaves the line as `HEAD` now has it. Later
    /// marks that cancel each other then haven't arrived.
    fn merged_marks(&self, line: &Line, is_in_head: bool) -> Option<usize> {
        let last = line.pending().iter().rposition(|mark| Piece::of(mark, self.record).is_merged())?;
        let count = line.committed() + last + 1;
        let is_followed_by_sync = line.pending()[last..].iter().any(|mark| self.is_the_syncs(mark));
        if line.live_after(count) == is_in_head && !is_followed_by_sync { Some(count) } else { None }
    }

    fn is_the_syncs(&self, mark: &Mark) -> bool {
        self.carried.is_some_and(|carried| carried.rev_before < mark.rev && mark.rev <= carried.rev_after)
    }

    /// Notes the pieces by whose marks lines have entered or left `HEAD`.
    fn gather(&mut self, in_head: &[bool]) {
        for id in self.weave.unsettled_lines() {
            let line = self.weave.line(id);
            let is_in_head = in_head[id.index()];
            if line.in_head != is_in_head && self.merged_marks(line, is_in_head).is_none() {
                let overruled = usize::from(line.is_live() != is_in_head);
                if let Some(mark) = line.pending().iter().nth_back(overruled) {
                    self.arrived.insert(Piece::of(mark, self.record));
                }
            }
        }
    }

    /// Lists the parts of the shape that have changed and changed back, and that `HEAD` hasn't caught up with.
    pub fn open_parts(&self, head: &Shape) -> Vec<u8> {
        let weave = self.weave;
        let mut open = Vec::new();
        for part in Part::ALL {
            let changes = weave.reshapings().filter(|&change| weave.part_is_pending(part, change));
            let marks: Vec<_> = changes.map(|(mark, ..)| mark).collect();
            if !part.differs(head, &weave.head) && self.has_caught_up(&marks) == Some(false) {
                open.push(part as u8);
            }
        }
        open
    }
}
