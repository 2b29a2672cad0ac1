//! Takes some marks back, line for line, everyone else's lines staying.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::snapshot::Part;
use super::{Added, Author, Credit, Hunk, LineId, Mark, Need, Origin, Patch, Removed, Shape, Snapshot, Weave};
use crate::rules::SessionId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Uncommitted,
    /// Also the marks that `HEAD` has caught up with, such as those that set work aside.
    All,
}

pub struct TakenBack {
    pub patch: Patch,
    pub then: Snapshot,
    /// Others' work that builds on what is taken back. With any, the result is unsound.
    pub obstacles: Vec<Need>,
    /// Others' changes to lines whose replacements come back. The result has both.
    pub rivals: Vec<Need>,
    /// Others' lines, for whose sake a file stays that was to be uncreated.
    pub lodgers: Vec<Need>,
}

/// The marks on a line, or on a part of the shape, less those that stay and cancel each other.
/// Each is its index among all the marks, and whether it is undone.
#[derive(Default)]
struct Pile(SmallVec<[(usize, bool); 4]>);

impl Pile {
    fn push(&mut self, index: usize, is_undone: bool, cancels: impl FnOnce(usize) -> bool) {
        match self.0.last() {
            Some(&(top, false)) if !is_undone && cancels(top) => _ = self.0.pop(),
            _ => self.0.push((index, is_undone)),
        }
    }

    /// The undone marks on top. Another's later word stands, and what lies beneath it is beside the point.
    fn run(&self) -> &[(usize, bool)] {
        &self.0[self.0.iter().rposition(|(_, is_undone)| !is_undone).map_or(0, |at| at + 1)..]
    }

    fn first_undone(&self) -> Option<usize> {
        self.0.iter().find(|(_, is_undone)| *is_undone).map(|(index, _)| *index)
    }

    fn standing(&self) -> Option<usize> {
        self.0.iter().rfind(|(_, is_undone)| !is_undone).map(|(index, _)| *index)
    }

    /// The mark that stays on top of an undone one.
    fn overruling(&self) -> Option<usize> {
        self.standing().filter(|&standing| self.first_undone().is_some_and(|undone| undone < standing))
    }
}

fn need(mark: &Mark, line: Option<usize>) -> Need {
    Need { owner: mark.credit.author, rev: mark.rev, line }
}

impl Weave {
    /// Fails with the work that others have built on those marks.
    pub fn without(&self, undone: impl Fn(&Mark) -> bool) -> Result<Snapshot, Vec<Need>> {
        let back = self.take_back(Reach::Uncommitted, |_, mark| undone(mark));
        if back.obstacles.is_empty() { Ok(back.then) } else { Err(back.obstacles) }
    }

    /// `undone` gets the line that a mark is on, unless it is on the shape.
    pub fn take_back(&self, reach: Reach, undone: impl Fn(Option<LineId>, &Mark) -> bool) -> TakenBack {
        let pile = |id| self.pile(id, reach, &undone);
        // The landing that brought a line in, where that is taken back.
        let withdrawal = |id| {
            let (line, first) = (self.line(id), pile(id).first_undone()?);
            (!line.in_head && !line.live_after(first)).then(|| line.marks()[first].rev)
        };
        let (mut withdrawn, mut hunks) = (FxHashMap::default(), Vec::<Hunk>::new());
        let (mut kept, mut obstacles, mut rivals, mut others, mut at) = (vec![], vec![], vec![], vec![], 0);
        for (id, line) in self.all().map(|id| (id, self.line(id))) {
            let (own, marks, here) = (pile(id), line.marks(), Some(at + 1));
            // A replacement always follows the line that it replaces.
            let since =
                withdrawal(id).into_iter().chain(line.replaces().and_then(|old| withdrawn.get(&old).copied())).min();
            withdrawn.extend(since.map(|since| (id, since)));
            let flips = own.run().len() % 2 == 1;
            if line.is_live() != flips {
                kept.push(id);
                let around =
                    self.hosts_of(id).and_then(|[above, below]| Some(withdrawal(above)?.max(withdrawal(below)?)));
                let standing = own.standing().filter(|_| !line.in_head).map(|index| need(&marks[index], here));
                obstacles.extend(standing.filter(|it| since.or(around).is_some_and(|since| since < it.rev)));
                others.extend(standing);
            }
            if flips {
                if hunks.last().is_none_or(|hunk| hunk.at + hunk.removed.len() < at) {
                    hunks.push(Hunk { at, removed: Vec::new(), added: Vec::new() });
                }
                let (run, last) = (own.run(), hunks.len() - 1);
                let prior = marks[..run[0].0].last().filter(|_| line.is_live() == line.in_head);
                let (text, credit) = (self.text(id).to_vec(), self.reversing(&marks[run[run.len() - 1].0], prior));
                if line.is_live() {
                    hunks[last].removed.push(Removed { text, credit });
                } else {
                    hunks[last].added.push(Added { text, credit, origin: Origin::Revives(id) });
                    let replaced = self.lineage(id).skip(1).filter(|&old| !self.line(old).is_live());
                    let mut removals =
                        replaced.filter_map(|old| Some(&self.line(old).marks()[pile(old).overruling()?]));
                    rivals.extend(removals.next().map(|mark| need(mark, here)));
                }
            }
            at += usize::from(line.is_live());
        }

        let (mut shape, reshaper, overruled) = self.shape_without(reach, &undone);
        let returns = hunks.iter().any(|hunk| !hunk.added.is_empty());
        obstacles.extend(overruled.filter(|_| returns).map(|mark| need(mark, None)));
        if kept.len() > 1 && kept.iter().any(|&id| !self.text(id).ends_with(b"\n")) {
            let last = self.step(self.rev()).map(|step| Need { owner: step.actor, rev: self.rev(), line: None });
            obstacles.extend(others.first().copied().or(last));
        }
        let lodgers = if shape.exists { Vec::new() } else { others };
        shape.exists |= !kept.is_empty();
        if !shape.exists {
            shape = Shape { exists: false, unterminated: 0, ..self.shape().clone() };
        }
        let first =
            hunks.first().and_then(|it| it.removed.first().map(|it| it.credit).or(Some(it.added.first()?.credit)));
        let credit = reshaper.or(first).unwrap_or(self.own_credit(&Author::plain(SessionId::UNKNOWN)));
        let (patch, then) = self.sound(Patch { hunks, before: self.shape().clone(), after: shape, credit }, &kept);
        TakenBack { patch, then, obstacles, rivals, lodgers }
    }

    fn pile(&self, id: LineId, reach: Reach, undone: &impl Fn(Option<LineId>, &Mark) -> bool) -> Pile {
        let (line, mut pile) = (self.line(id), Pile::default());
        let marks = line.marks();
        for index in if reach == Reach::All { 0 } else { line.committed() }..marks.len() {
            // Giving a line back to another is the work of whoever took it.
            let credit = marks[index - usize::from(line.gives_back(index))].credit;
            let cancels = |top: usize| marks[top].credit.ships_with == credit.ships_with;
            pile.push(index, undone(Some(id), &Mark { credit, ..marks[index] }), cancels);
        }
        pile
    }

    /// The credit of a mark that reverses `top`, and so brings back the work of `prior` or what `HEAD` has.
    /// It ships with `top`, so that the two cancel.
    fn reversing(&self, top: &Mark, prior: Option<&Mark>) -> Credit {
        match prior {
            Some(prior) => Credit { ships_with: top.credit.ships_with, ..prior.credit },
            None if top.credit.reformat.is_some() => top.credit,
            None => Credit { since: self.rev().next(), ..top.credit },
        }
    }

    /// Also the credit for that change, and the other's deletion or creation of the file that it comes up against.
    fn shape_without(
        &self,
        reach: Reach,
        undone: &impl Fn(Option<LineId>, &Mark) -> bool,
    ) -> (Shape, Option<Credit>, Option<&Mark>) {
        let (mut shape, mut credit, mut overruled) = (self.shape().clone(), None, None);
        for part in Part::ALL {
            let is_within = |change: (&Mark, &Shape, &Shape)| match reach {
                Reach::Uncommitted => self.part_is_pending(part, change),
                Reach::All => part.differs(change.1, change.2),
            };
            let (changes, mut pile) = (Vec::from_iter(self.reshapings().filter(|&it| is_within(it))), Pile::default());
            for (index, (mark, _, after)) in changes.iter().enumerate() {
                let cancels = |top: usize| {
                    changes[top].0.credit.ships_with == mark.credit.ships_with && !part.differs(changes[top].1, after)
                };
                pile.push(index, undone(None, mark), cancels);
            }
            if let [(first, _), ..] = *pile.run()
                && let [.., (top, _)] = *pile.run()
                && part.differs(changes[first].1, &shape)
            {
                part.copy(changes[first].1, &mut shape);
                let prior = changes[..first].last().filter(|_| part.differs(&shape, &self.head));
                credit = credit.or(Some(self.reversing(changes[top].0, prior.map(|change| change.0))));
            }
            if part == Part::Exists {
                let is_deleted = !self.shape().exists && !shape.exists;
                let deletion = self.reshapings().rfind(|(_, before, after)| before.exists && !after.exists);
                let rival = pile.overruling().map(|index| changes[index]).or(deletion.filter(|_| is_deleted));
                overruled = rival.map(|(mark, ..)| mark);
            }
        }
        (shape, credit, overruled)
    }

    /// The file that these lines make, and the patch for it. That is planned anew where commas or the last line's
    /// ending have to change too.
    fn sound(&self, mut patch: Patch, kept: &[LineId]) -> (Patch, Snapshot) {
        let exact = Snapshot::from_lines(&patch.after, kept.iter().map(|&id| self.text(id)));
        let is_as_committed = kept.iter().copied().eq(self.all().filter(|&id| self.line(id).in_head));
        let then = if is_as_committed || patch.hunks.is_empty() { exact } else { self.parsing(exact) };
        let (shape, text) = then.normalized();
        if *text == *self.texts_of(kept).concat() {
            patch.after.unterminated = shape.unterminated;
        } else {
            let Credit { author, ships_with, .. } = patch.credit;
            patch = self.plan(&then, &Author { ships_with, is_restoring: true, ..Author::plain(author) });
        }
        drop(text);
        (patch, then)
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
        weave.apply(&back.patch, BOB, Time::now());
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
