//! The file as it would be without some landings, everyone else's lines staying.

use rustc_hash::FxHashSet;

use super::snapshot::Part;
use super::{LineId, Mark, Need, Snapshot, Weave};

impl Weave {
    /// Fails with the work that others have built on those landings.
    pub fn without(&self, undone: impl Fn(&Mark) -> bool) -> Result<Snapshot, Vec<Need>> {
        let mut withdrawn = FxHashSet::<LineId>::default();
        let (mut kept, mut obstacles, mut number) = (Vec::new(), Vec::new(), 0);
        let first_undone = |id: LineId| {
            let line = self.line(id);
            // Another's later word on a line stands, and one's own earlier marks are then beside the point.
            let run = line.pending().iter().rev().take_while(|mark| undone(mark)).count();
            (run > 0).then(|| line.marks().len() - run)
        };
        let written_by_undone =
            |id: LineId| !self.line(id).in_head && self.line(id).pending().first().is_some_and(&undone);
        for id in self.all() {
            let line = self.line(id);
            number += usize::from(line.is_live());
            // A replacement always follows the line that it replaces.
            if written_by_undone(id) || line.replaces().is_some_and(|old| withdrawn.contains(&old)) {
                withdrawn.insert(id);
            }
            if line.live_after(first_undone(id).unwrap_or(line.marks().len())) {
                let builds_on = withdrawn.contains(&id)
                    || line.inside().is_some_and(|pair| pair.into_iter().all(written_by_undone));
                match line.uncommitted().filter(|mark| builds_on && !undone(mark)) {
                    Some(mark) => obstacles.push(Need { owner: mark.credit.author, rev: mark.rev, line: Some(number) }),
                    None => kept.push(id),
                }
            }
        }
        let mut shape = self.shape().clone();
        for part in Part::ALL {
            let changes = self.reshapings().rev().filter(|&change| self.part_is_pending(part, change));
            changes.take_while(|(mark, ..)| undone(mark)).for_each(|(_, before, _)| part.copy(before, &mut shape));
        }
        let deleter =
            self.reshapings().next_back().map(|(mark, ..)| mark).filter(|mark| !shape.exists && !undone(mark));
        if let Some(mark) = deleter.filter(|_| !kept.is_empty()) {
            obstacles.push(Need { owner: mark.credit.author, rev: mark.rev, line: None });
        }
        // Others' lines keep a file that was to be uncreated.
        shape.exists |= !kept.is_empty();
        if obstacles.is_empty() {
            let is_as_committed = kept.iter().copied().eq(self.all().filter(|&id| self.line(id).in_head));
            let rest = Snapshot::from_lines(&shape, kept.into_iter().map(|id| self.text(id)));
            Ok(if is_as_committed { rest } else { self.parsing(rest) })
        } else {
            Err(obstacles)
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::weave::tests::{ALICE, BOB, file, save};
    use crate::weave::{Mark, Weave};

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

    #[test]
    fn work_built_on_top_is_named() {
        for text in ["a\nx\nY\n", "a\nx\nbob\ny\n"] {
            let mut weave = Weave::new(&file("a\n"));
            save(&mut weave, ALICE, "a\nx\ny\n");
            save(&mut weave, BOB, text);
            assert!(weave.without(alices).is_err_and(|needs| needs[0].owner == BOB && needs[0].line == Some(3)));
        }
    }
}
