//! Takes sessions' work apart again: `HEAD` with some landings' lines and none of the others'.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::snapshot::Part;
use super::{LineId, Mark, Shape, Snapshot, Weave};
use crate::rules::{Revision, SessionId};

/// Where an uncommitted mark stands towards the commit being built.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Share {
    /// In the commit's parent already.
    Present,
    Shipping,
    LeftOut,
}

/// Work that is left out, though the work that ships builds on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Need {
    pub owner: SessionId,
    pub rev: Revision,
    /// Counted from 1 in the file as it is now; `None` for the file itself.
    pub line: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub before: Snapshot,
    /// Sound only where there are no needs.
    pub after: Snapshot,
    pub needs: Vec<Need>,
}

impl Need {
    fn of(mark: &Mark, line: Option<usize>) -> Self {
        Self { owner: mark.credit.ships_with, rev: mark.rev, line }
    }
}

impl Weave {
    pub fn split(&self, share: impl Fn(&Mark) -> Share) -> Split {
        self.split_by_line(|_, mark| share(mark))
    }

    /// `share` gets the line that a mark is on, unless it is on the shape.
    pub fn split_by_line(&self, share: impl Fn(Option<LineId>, &Mark) -> Share) -> Split {
        let share = self.with_reformats(share);
        Split {
            before: self.view(&share, Share::Present),
            after: self.view(&share, Share::Shipping),
            needs: self.needs(&share),
        }
    }

    /// The shape and the lines of what [`Split::after`] would be, before any comma is put right.
    pub fn shipped_lines(&self, share: impl Fn(Option<LineId>, &Mark) -> Share) -> (Shape, Vec<LineId>) {
        let View { shape, kept, .. } = self.select(&self.with_reformats(share), Share::Shipping);
        (shape, kept)
    }

    /// Lists the lines that [`Split::before`] and [`Split::after`] are made of.
    pub fn split_lines(&self, share: impl Fn(Option<LineId>, &Mark) -> Share) -> [Vec<LineId>; 2] {
        let share = self.with_reformats(share);
        [Share::Present, Share::Shipping].map(|upto| self.select(&share, upto).kept)
    }

    /// The same shares, with each rewrite of a formatter's going wherever the work that builds on it goes.
    fn with_reformats(
        &self,
        share: impl Fn(Option<LineId>, &Mark) -> Share,
    ) -> impl Fn(Option<LineId>, &Mark) -> Share {
        let present = self.reformats_built_on(&share, Share::Present);
        let shipping = self.reformats_built_on(&share, Share::Shipping);
        move |line, mark: &Mark| match mark.credit.reformat {
            Some(group) if present.contains(&(mark.credit.since, group)) => Share::Present,
            Some(group) if shipping.contains(&(mark.credit.since, group)) => Share::Shipping,
            _ => share(line, mark),
        }
    }

    /// A formatter's rewrite makes no dependency: whoever builds on it takes that much of it along.
    fn reformats_built_on(
        &self,
        share: &impl Fn(Option<LineId>, &Mark) -> Share,
        upto: Share,
    ) -> FxHashSet<(Revision, u32)> {
        let key = |mark: &Mark| mark.credit.reformat.map(|group| (mark.credit.since, group));
        let commas = self.commas_before(|id, mark| share(Some(id), mark) <= upto);
        let mut borrowed: FxHashSet<_> =
            commas.into_iter().filter(|mark| share(None, mark) > upto).filter_map(key).collect();
        loop {
            let known = borrowed.len();
            for (id, line) in self.unsettled_lines().map(|id| (Some(id), self.line(id))) {
                let taken =
                    |mark: &Mark| share(id, mark) <= upto || key(mark).is_some_and(|key| borrowed.contains(&key));
                let Some(last) = line.pending().iter().rposition(taken) else { continue };
                let around = line.inside().into_iter().flatten().filter_map(|id| self.line(id).pending().first());
                borrowed.extend(
                    line.pending()[..last].iter().chain(around).filter(|mark| share(None, mark) > upto).filter_map(key),
                );
            }
            if borrowed.len() == known {
                return borrowed;
            }
        }
    }

    fn view(&self, share: &impl Fn(Option<LineId>, &Mark) -> Share, upto: Share) -> Snapshot {
        let View { shape, kept, has_work } = self.select(share, upto);
        let view = Snapshot::from_lines(&shape, kept.into_iter().map(|id| self.text(id)));
        if has_work { self.parsing(view) } else { view }
    }

    fn select(&self, share: &impl Fn(Option<LineId>, &Mark) -> Share, upto: Share) -> View {
        let mut newest = None;
        let mut kept = Vec::new();
        for id in self.all() {
            let line = self.line(id);
            let last = self.kept_marks(id, share).into_iter().rfind(|it| it.share <= upto);
            newest = newest.max(last.map(|it| it.mark.rev));
            if last.map_or(line.in_head, |it| it.adds) {
                kept.push(id);
            }
        }
        let mut shape = self.shape_with(|mark| share(None, mark) <= upto);
        // Lines of a new file whose making is left out stand where that file was made.
        if let Some((_, made)) = self.creation_left_out(|mark| share(None, mark) <= upto).filter(|_| !kept.is_empty()) {
            shape = made.clone();
        }
        if let (Some(&last), Some(newest)) = (kept.last(), newest)
            && !self.line(last).in_head
        {
            shape.unterminated = self.shape_at(newest).unterminated;
        }
        View { shape, kept, has_work: newest.is_some() }
    }

    /// The landing that made a file which `HEAD` lacks, and the shape it made, unless included work makes or deletes it.
    fn creation_left_out(&self, included: impl Fn(&Mark) -> bool) -> Option<(&Mark, &Shape)> {
        let changes = || self.pending_reshapings().filter(|(_, before, after)| before.exists != after.exists);
        let (mark, _, made) = changes().find(|(_, _, after)| after.exists)?;
        (!self.head.exists && !changes().any(|(mark, ..)| included(mark))).then_some((mark, made))
    }

    /// Returns the shape that `HEAD` would have with these marks.
    pub fn shape_with(&self, included: impl Fn(&Mark) -> bool) -> Shape {
        let mut shape = self.head.clone();
        for change @ (_, before, after) in self.reshapings().filter(|(mark, ..)| included(mark)) {
            for part in Part::ALL.into_iter().filter(|&part| self.part_is_pending(part, change)) {
                if part == Part::Exists && !before.exists && !self.head.exists {
                    shape = after.clone();
                }
                part.copy(after, &mut shape);
            }
        }
        shape
    }

    fn needs(&self, share: &impl Fn(Option<LineId>, &Mark) -> Share) -> Vec<Need> {
        let mut needs = Vec::new();
        let mut number = 1;
        let mut ships_a_line = false;
        for id in self.all() {
            let marks = self.kept_marks(id, share);
            if let Some(last) = marks.iter().rposition(|it| it.share == Share::Shipping) {
                ships_a_line = true;
                let here = Some(number.min(self.live.len()).max(1));
                for earlier in marks[..last].iter().filter(|it| it.share == Share::LeftOut) {
                    needs.push(Need::of(earlier.mark, here));
                }
                if marks[last].adds
                    && let Some([above, below]) = self.hosts_of(id)
                    && let Some(birth) = self.birth_left_out(above, share)
                    && self.birth_left_out(below, share).is_some()
                {
                    needs.push(Need::of(birth, here));
                }
            }
            number += usize::from(self.line(id).is_live());
        }
        // No branch holds a fragment of a file.
        if ships_a_line
            && needs.is_empty()
            && let Some((creation, _)) = self.creation_left_out(|mark| share(None, mark) != Share::LeftOut)
        {
            needs.push(Need::of(creation, None));
        }
        needs.extend(self.needs_of_reshapings(share));
        needs
    }

    /// Returns the mark that added an uncommitted line, if it is left out.
    fn birth_left_out(&self, id: LineId, share: &impl Fn(Option<LineId>, &Mark) -> Share) -> Option<&Mark> {
        let line = self.line(id);
        let birth = line.marks().first()?;
        if line.committed() == 0 && share(Some(id), birth) == Share::LeftOut { Some(birth) } else { None }
    }

    /// Moving, deleting or making a file again builds on whoever made or deleted it. Moving or deleting it also builds
    /// on whoever put it where it was.
    fn needs_of_reshapings(&self, share: &impl Fn(Option<LineId>, &Mark) -> Share) -> Vec<Need> {
        let mut needs = Vec::new();
        let mut maker: Option<&Mark> = None;
        let mut mover = None;
        let mut path = &self.head.path;
        for change @ (mark, before, after) in self.reshapings() {
            let [changes_existence, moves, changes_mode] =
                [Part::Exists, Part::Path, Part::Mode].map(|part| self.part_is_pending(part, change));
            let share = share(None, mark);
            if share == Share::LeftOut {
                if changes_existence {
                    maker = maker.xor(Some(mark));
                }
                if moves {
                    mover = Some(mark);
                }
                continue;
            }
            if share == Share::Shipping && (changes_existence || moves || changes_mode) {
                needs.extend(maker.map(|mark| Need::of(mark, None)));
            }
            if share == Share::Shipping && (changes_existence || moves) && before.exists && before.path != *path {
                needs.extend(mover.map(|mark| Need::of(mark, None)));
            }
            if moves || !before.exists {
                path = &after.path;
            }
        }
        needs
    }

    /// A line's pending marks, less those that their own session took back.
    fn kept_marks(&self, id: LineId, share: &impl Fn(Option<LineId>, &Mark) -> Share) -> SmallVec<[KeptMark<'_>; 4]> {
        let line = self.line(id);
        let mut marks = SmallVec::<[KeptMark; 4]>::new();
        for (index, mark) in line.pending().iter().enumerate() {
            let share = share(Some(id), mark);
            if marks
                .last()
                .is_some_and(|last| last.mark.credit.ships_with == mark.credit.ships_with && last.share == share)
            {
                marks.pop();
            } else {
                marks.push(KeptMark { mark, share, adds: line.live_after(line.committed() + index + 1) });
            }
        }
        marks
    }
}

struct View {
    shape: Shape,
    kept: Vec<LineId>,
    /// Some of its lines aren't as `HEAD` has them.
    has_work: bool,
}

#[derive(Clone, Copy)]
struct KeptMark<'a> {
    mark: &'a Mark,
    share: Share,
    adds: bool,
}
