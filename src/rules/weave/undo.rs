//! Takes some marks back, line for line, and leaves everyone else's lines as they are.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::snapshot::Part;
use super::{
    Added, Author, Credit, Hunk, LineId, Mark, Need, Origin, Patch, Removed, Reshaping, Shape, Snapshot, Weave,
};
use crate::rules::{Revision, SessionId};

/// Which marks a take-back may undo.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Uncommitted,
    /// It may also undo the marks that `HEAD` has caught up with, such as those that set work aside.
    All,
}

pub struct TakenBack {
    pub patch: Patch,
    /// The file is like this once the patch has landed.
    pub then: Snapshot,
    /// This is others' work that builds on what is taken back. If there is any, the result is unsound.
    pub obstacles: Vec<Need>,
    /// These are others' changes to lines whose replacements come back. The result has both.
    pub rivals: Vec<Need>,
    /// These are others' lines in a file whose creation is taken back. The file stays for their sake.
    pub others_in_new_file: Vec<Need>,
}

#[derive(Clone, Copy)]
struct StackedMark {
    /// The mark has this index among all the marks of its line, or of its part of the shape.
    index: usize,
    is_undone: bool,
}

/// The marks on a line, or on a part of the shape, less those that stay and cancel each other. The latest is on top.
#[derive(Default)]
struct MarkStack(SmallVec<[StackedMark; 4]>);

impl MarkStack {
    /// `cancels` is asked whether the new mark cancels the one with that index.
    fn push(&mut self, mark: StackedMark, cancels: impl FnOnce(usize) -> bool) {
        if let Some(top) = self.0.last()
            && !top.is_undone
            && !mark.is_undone
            && cancels(top.index)
        {
            self.0.pop();
        } else {
            self.0.push(mark);
        }
    }

    /// Gives the undone marks on top. Another's later mark stands, so it doesn't matter what lies beneath that.
    fn undone_on_top(&self) -> &[StackedMark] {
        let start = self.0.iter().rposition(|mark| !mark.is_undone).map_or(0, |at| at + 1);
        &self.0[start..]
    }

    fn first_undone(&self) -> Option<usize> {
        self.0.iter().find(|mark| mark.is_undone).map(|mark| mark.index)
    }

    /// Gives the last mark that stays.
    fn standing(&self) -> Option<usize> {
        self.0.iter().rfind(|mark| !mark.is_undone).map(|mark| mark.index)
    }

    /// Gives the mark that stays on top of an undone one.
    fn overruling(&self) -> Option<usize> {
        let standing = self.standing()?;
        if self.first_undone()? < standing { Some(standing) } else { None }
    }
}

fn need(mark: &Mark, line: Option<usize>) -> Need {
    Need { owner: mark.credit.author, rev: mark.rev, line }
}

/// What a take-back does to the lines.
#[derive(Default)]
struct LinesWithout {
    hunks: Vec<Hunk>,
    /// The file has these lines afterwards.
    kept: Vec<LineId>,
    obstacles: Vec<Need>,
    rivals: Vec<Need>,
    /// These are the uncommitted lines that stay.
    others: Vec<Need>,
}

impl LinesWithout {
    /// Gives the hunk for a change at live line `at`, which is the last one if that reaches so far.
    fn hunk_at(&mut self, at: usize) -> &mut Hunk {
        if self.hunks.last().is_none_or(|hunk| hunk.at + hunk.removed.len() < at) {
            self.hunks.push(Hunk { at, removed: Vec::new(), added: Vec::new() });
        }
        let last = self.hunks.len() - 1;
        &mut self.hunks[last]
    }

    /// Gives the credit of the first hunk's first line. A hunk that only removes lines gives none.
    fn first_credit(&self) -> Option<Credit> {
        let hunk = self.hunks.first()?;
        let added = hunk.added.first()?;
        Some(hunk.removed.first().map_or(added.credit, |removed| removed.credit))
    }
}

/// What a take-back does to the shape.
struct ShapeWithout<'a> {
    shape: Shape,
    /// The change of shape gets this credit, if there is a change.
    credit: Option<Credit>,
    /// The take-back comes up against this deletion or creation of the file, which stays.
    overruled_by: Option<&'a Mark>,
}

/// A weave, and the choice of the marks that are to be undone in it.
struct Undoing<'a, F> {
    weave: &'a Weave,
    reach: Reach,
    is_undone: F,
}

impl<'a, F: Fn(Option<LineId>, &Mark) -> bool> Undoing<'a, F> {
    fn stack(&self, id: LineId) -> MarkStack {
        let line = self.weave.line(id);
        let marks = line.marks();
        let first = if self.reach == Reach::All { 0 } else { line.committed() };
        let mut stack = MarkStack::default();
        for index in first..marks.len() {
            // Giving a line back to another is the work of whoever took it.
            let credit = if line.gives_back(index) { marks[index - 1].credit } else { marks[index].credit };
            let is_undone = (self.is_undone)(Some(id), &Mark { credit, ..marks[index] });
            stack.push(StackedMark { index, is_undone }, |top| marks[top].credit.ships_with == credit.ships_with);
        }
        stack
    }

    /// Gives the landing that brought a line in, if that is taken back.
    fn withdrawal(&self, id: LineId) -> Option<Revision> {
        let line = self.weave.line(id);
        let first = self.stack(id).first_undone()?;
        if line.in_head || line.live_after(first) {
            return None;
        }
        Some(line.marks()[first].rev)
    }

    /// Gives the later of the landings that brought in the two lines around this one, if both are taken back.
    fn withdrawal_of_hosts(&self, id: LineId) -> Option<Revision> {
        let [above, below] = self.weave.hosts_of(id)?;
        Some(self.withdrawal(above)?.max(self.withdrawal(below)?))
    }

    /// Finds a line that this one, which comes back, was written in place of, and another's removal of that.
    fn rival_of(&self, id: LineId) -> Option<(LineId, &'a Mark)> {
        for old in self.weave.lineage(id).skip(1) {
            let line = self.weave.line(old);
            if !line.is_live()
                && let Some(index) = self.stack(old).overruling()
            {
                return Some((old, &line.marks()[index]));
            }
        }
        None
    }

    fn lines(&self) -> LinesWithout {
        let weave = self.weave;
        let mut found = LinesWithout::default();
        // This has each line that is withdrawn or replaces a withdrawn one, with the first landing that is taken back.
        let mut withdrawn = FxHashMap::default();
        // This has the number of the live line below each line whose removal is overruled. Its replacement is there.
        let mut overruled = FxHashMap::default();
        let mut at = 0;
        for id in weave.all() {
            let line = weave.line(id);
            let marks = line.marks();
            let stack = self.stack(id);
            let number = Some(at + 1);
            if stack.overruling().is_some() {
                overruled.insert(id, at + 1);
            }
            // A replacement always follows the line that it replaces, so that one has been looked at.
            let inherited = line.replaces().and_then(|old| withdrawn.get(&old).copied());
            let withdrawn_since = self.withdrawal(id).into_iter().chain(inherited).min();
            if let Some(since) = withdrawn_since {
                withdrawn.insert(id, since);
            }
            let undone = stack.undone_on_top();
            let flips = undone.len() % 2 == 1;
            if line.is_live() != flips {
                found.kept.push(id);
                if !line.in_head
                    && let Some(index) = stack.standing()
                {
                    let other = need(&marks[index], number);
                    if withdrawn_since.or_else(|| self.withdrawal_of_hosts(id)).is_some_and(|since| since < other.rev) {
                        found.obstacles.push(other);
                    }
                    found.others.push(other);
                }
            }
            if flips {
                let prior = if line.differs_from_head() { None } else { marks[..undone[0].index].last() };
                let credit = weave.reversing(&marks[undone[undone.len() - 1].index], prior);
                let text = weave.text(id).to_vec();
                if line.is_live() {
                    found.hunk_at(at).removed.push(Removed { text, credit });
                } else {
                    found.hunk_at(at).added.push(Added { text, credit, origin: Origin::Revives(id) });
                    if let Some((old, rival)) = self.rival_of(id) {
                        found.rivals.push(need(rival, overruled.get(&old).copied().or(number)));
                    }
                }
            }
            if line.is_live() {
                at += 1;
            }
        }
        found
    }

    /// Lists the changes of one part of the shape that are within reach.
    fn changes_of(&self, part: Part) -> Vec<Reshaping<'a>> {
        let within_reach = self.weave.reshapings().filter(|&change @ (_, before, after)| match self.reach {
            Reach::Uncommitted => self.weave.part_is_pending(part, change),
            Reach::All => part.differs(before, after),
        });
        within_reach.collect()
    }

    fn shape(&self) -> ShapeWithout<'a> {
        let weave = self.weave;
        let mut found = ShapeWithout { shape: weave.shape().clone(), credit: None, overruled_by: None };
        for part in Part::ALL {
            let changes = self.changes_of(part);
            let mut stack = MarkStack::default();
            for (index, (mark, _, after)) in changes.iter().enumerate() {
                stack.push(StackedMark { index, is_undone: (self.is_undone)(None, mark) }, |top| {
                    let (top_mark, before_top, _) = changes[top];
                    top_mark.credit.ships_with == mark.credit.ships_with && !part.differs(before_top, after)
                });
            }
            let undone = stack.undone_on_top();
            if let Some(top) = undone.last() {
                let first = undone[0].index;
                let (_, restored, _) = changes[first];
                if part.differs(restored, &found.shape) {
                    part.copy(restored, &mut found.shape);
                    let prior = if part.differs(&found.shape, &weave.head) { changes[..first].last() } else { None };
                    let (top_mark, ..) = changes[top.index];
                    found.credit.get_or_insert(weave.reversing(top_mark, prior.map(|&(mark, ..)| mark)));
                }
            }
            if part == Part::Exists {
                let mut rival = stack.overruling().map(|index| changes[index]);
                if rival.is_none() && !weave.shape().exists && !found.shape.exists {
                    rival = weave.reshapings().rfind(|(_, before, after)| before.exists && !after.exists);
                }
                found.overruled_by = rival.map(|(mark, ..)| mark);
            }
        }
        found
    }
}

impl Weave {
    /// Gives the file without these uncommitted marks, or fails with the work that others have built on them.
    pub fn without(&self, undone: impl Fn(&Mark) -> bool) -> Result<Snapshot, Vec<Need>> {
        let back = self.take_back(Reach::Uncommitted, |_, mark| undone(mark));
        if back.obstacles.is_empty() { Ok(back.then) } else { Err(back.obstacles) }
    }

    /// Plans the landing that undoes the chosen marks. `undone` gets the line that a mark is on, unless it is on the
    /// shape.
    pub fn take_back(&self, reach: Reach, undone: impl Fn(Option<LineId>, &Mark) -> bool) -> TakenBack {
        let undoing = Undoing { weave: self, reach, is_undone: undone };
        let lines = undoing.lines();
        let ShapeWithout { mut shape, credit, overruled_by } = undoing.shape();
        let credit = credit.or(lines.first_credit()).unwrap_or(self.own_credit(&Author::plain(SessionId::UNKNOWN)));
        let LinesWithout { hunks, kept, mut obstacles, rivals, others } = lines;

        let brings_lines_back = hunks.iter().any(|hunk| !hunk.added.is_empty());
        if brings_lines_back && let Some(mark) = overruled_by {
            obstacles.push(need(mark, None));
        }
        // The token of a file that counts as one line can't stand beside other lines.
        if kept.len() > 1 && kept.iter().any(|&id| !self.text(id).ends_with(b"\n")) {
            if let Some(&other) = others.first() {
                obstacles.push(other);
            } else if let Some(last) = self.step(self.rev()) {
                obstacles.push(Need { owner: last.actor, rev: self.rev(), line: None });
            }
        }
        let others_in_new_file = if shape.exists { Vec::new() } else { others };
        if !kept.is_empty() {
            shape.exists = true;
        }
        if !shape.exists {
            shape = Shape { exists: false, unterminated: 0, ..self.shape().clone() };
        }
        let mut patch = Patch { hunks, before: self.shape().clone(), after: shape, credit };
        let then = self.finish_take_back(&mut patch, &kept);
        TakenBack { patch, then, obstacles, rivals, others_in_new_file }
    }

    /// Gives the credit of a mark that reverses `top`, and so brings back the work of `prior` or what `HEAD` has. It
    /// ships with `top`, so that the two cancel.
    fn reversing(&self, top: &Mark, prior: Option<&Mark>) -> Credit {
        match prior {
            Some(prior) => Credit { ships_with: top.credit.ships_with, ..prior.credit },
            None if top.credit.reformat.is_some() => top.credit,
            None => Credit { since: self.rev().next(), ..top.credit },
        }
    }

    /// Gives the file that the `kept` lines make. Where commas or the last line's ending have to change too, it plans
    /// the patch anew.
    fn finish_take_back(&self, patch: &mut Patch, kept: &[LineId]) -> Snapshot {
        let exact = Snapshot::from_lines(&patch.after, kept.iter().map(|&id| self.text(id)));
        let is_as_committed = kept.iter().copied().eq(self.committed_lines());
        let then = if is_as_committed || patch.hunks.is_empty() { exact } else { self.parsing(exact) };
        let (shape, text) = then.normalized();
        if *text == *self.texts_of(kept).concat() {
            patch.after.unterminated = shape.unterminated;
        } else {
            let Credit { author, ships_with, .. } = patch.credit;
            *patch = self.plan(&then, &Author { ships_with, is_restoring: true, ..Author::plain(author) });
        }
        drop(text);
        then
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::Time;
    use crate::rules::weave::tests::{ALICE, BOB, file, save};

    fn alices(mark: &Mark) -> bool {
        mark.credit.author == ALICE
    }

    #[test]
    fn others_lines_stay_even_next_door() {
        let mut weave = Weave::new(&file("a\nb\nc\n"));
        save(&mut weave, ALICE, "A\nc\nalice\n");
        save(&mut weave, BOB, "A\nbob\nc\nalice\nbob\n");
        save(&mut weave, ALICE, "A2\nbob\nc\nalice\nbob\n");
        assert_eq!(weave.without(alices), Ok(file("a\nb\nbob\nc\nbob\n")));
        assert_eq!(weave.without(|mark| mark.rev.0 == 3), Ok(file("A\nbob\nc\nalice\nbob\n")));
    }

    fn take_back(weave: &mut Weave, reach: Reach, undone: impl Fn(&Mark) -> bool) -> TakenBack {
        let back = weave.take_back(reach, |_, mark| undone(mark));
        weave.apply(&back.patch, BOB, Time(0));
        assert_eq!(weave.current(), back.then);
        back
    }

    #[test]
    fn a_line_that_is_given_back_is_its_owners_again() {
        let mut weave = Weave::new(&file("a\n"));
        save(&mut weave, ALICE, "a\nalice\n");
        save(&mut weave, BOB, "a\nbob\n");
        take_back(&mut weave, Reach::Uncommitted, |mark| mark.credit.author == BOB);
        assert_eq!(weave.line(weave.live()[1]).uncommitted().map(|mark| mark.rev.0), Some(1));
        assert_eq!(weave.without(|mark| alices(mark) && mark.rev.0 > 1), Ok(file("a\nalice\n")));
        assert_eq!(weave.without(|mark| mark.credit.author == BOB), Ok(file("a\nalice\n")));
        assert_eq!(weave.without(alices), Ok(file("a\n")));
    }

    #[test]
    fn work_that_was_set_aside_meets_a_later_change_of_its_line() {
        let mut weave = Weave::new(&file("a\nb\n"));
        save(&mut weave, BOB, "bob\nb\n");
        take_back(&mut weave, Reach::Uncommitted, |_| true);
        save(&mut weave, ALICE, "alice\nb\n");
        let back = take_back(&mut weave, Reach::All, |mark| mark.rev.0 == 2);
        assert_eq!((back.rivals[0].owner, back.then), (ALICE, file("alice\nbob\nb\n")));
    }

    #[test]
    fn work_built_on_top_is_named() {
        for text in ["a\nx\n Y\n", "a\nx\n bob\n y\n"] {
            let mut weave = Weave::new(&file("a\n"));
            save(&mut weave, ALICE, "a\nx\n y\n");
            save(&mut weave, BOB, text);
            assert!(weave.without(alices).is_err_and(|needs| needs[0].owner == BOB && needs[0].line == Some(3)));
        }
    }
}
