//! Follows a line forwards in time, through rewrites, moves within its file, and take-backs.

use super::{EDGE, LineId, Weave, diff};

/// At most this many of a line's earlier forms are looked at.
const MAX_FORMS: usize = 64;

/// A moved line is known by at most this many of its neighbours on each side.
const NEIGHBOURS: usize = 8;

/// Where one landing has put a line that it removed elsewhere.
struct Move {
    to: LineId,
    /// How many of the line's neighbours went there with it.
    company: usize,
}

impl Weave {
    /// Returns the line with this [number](LineId::number), which may come from outside.
    pub fn numbered(&self, number: u32) -> Option<LineId> {
        let id = LineId(number);
        if id != EDGE && self.find(id).is_some() { Some(id) } else { None }
    }

    /// Lists a line and those that have taken its place since, in order. The last one is live, unless the line has gone.
    pub fn later_forms(&self, id: LineId) -> Vec<LineId> {
        std::iter::successors(Some(id), |&form| self.successor(form)).collect()
    }

    /// Returns the line that the landing which last removed this one put in its place.
    fn successor(&self, id: LineId) -> Option<LineId> {
        let line = self.line(id);
        if line.is_live() {
            return None;
        }
        let rev = line.marks().last()?.rev;
        let touched = self.step(rev)?.touched.iter().copied();
        let (added, removed): (Vec<_>, Vec<_>) = touched.partition(|&other| self.line(other).was_live_at(rev));
        let rewritten = added.iter().copied().find(|&new| self.is_form_of(new, id) || self.is_form_of(id, new));
        match self.find_move(id, &removed, &added) {
            Some(moved) if moved.company > 0 => Some(moved.to),
            Some(moved) if rewritten.is_none() && diff::is_significant(self.text_or_stub(id)) => Some(moved.to),
            _ => rewritten,
        }
    }

    fn is_form_of(&self, later: LineId, earlier: LineId) -> bool {
        self.lineage(later).take(MAX_FORMS).any(|form| form == earlier)
    }

    /// Finds the added line that reads like this removed one, and has the most neighbours that do so too. It finds none
    /// where two are equally likely.
    fn find_move(&self, id: LineId, removed: &[LineId], added: &[LineId]) -> Option<Move> {
        let from = removed.iter().position(|&other| other == id)?;
        let mut best: Option<Move> = None;
        let mut is_tied = false;
        for (at, &to) in added.iter().enumerate() {
            if !self.read_alike(id, to) {
                continue;
            }
            let above = self.count_alike(removed[..from].iter().rev().zip(added[..at].iter().rev()));
            let below = self.count_alike(removed[from + 1..].iter().zip(&added[at + 1..]));
            let company = above + below;
            match &best {
                Some(other) if other.company > company => {}
                Some(other) if other.company == company => is_tied = true,
                _ => {
                    best = Some(Move { to, company });
                    is_tied = false;
                }
            }
        }
        if is_tied { None } else { best }
    }

    fn count_alike<'a>(&self, pairs: impl Iterator<Item = (&'a LineId, &'a LineId)>) -> usize {
        pairs.take(NEIGHBOURS).take_while(|&(&a, &b)| self.read_alike(a, b)).count()
    }

    fn read_alike(&self, a: LineId, b: LineId) -> bool {
        self.text_or_stub(a).trim_ascii() == self.text_or_stub(b).trim_ascii()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::weave::tests::{ALICE, BOB, file, save};

    /// Returns the number that a line of `before` has after these saves, if it is still there.
    fn followed(before: &str, number: usize, saves: &[&str]) -> Option<usize> {
        let mut weave = Weave::new(&file(""));
        save(&mut weave, ALICE, before);
        let id = weave.live()[number - 1];
        for text in saves {
            save(&mut weave, BOB, text);
        }
        let latest = weave.later_forms(id).pop()?;
        weave.live().iter().position(|&line| line == latest).map(|index| index + 1)
    }

    #[test]
    fn a_line_is_followed_through_rewrites_until_it_goes() {
        let before = "top\nport = 80\nend\n";
        assert_eq!(followed(before, 2, &["top\nport = 81\nend\n", "new\ntop\nport = 82\nend\n"]), Some(3));
        assert_eq!(followed(before, 2, &["top\nport = 81\nend\n", before]), Some(2));
        assert_eq!(followed(before, 2, &["top\nend\n"]), None);
    }

    #[test]
    fn every_line_of_a_moved_block_is_followed_and_never_mistaken_for_its_twin() {
        let first = "first() {\n  if (!line) return;\n}\n";
        let rest = "second() {\n  one();\n  two();\n  three();\n  four();\n  if (!line) return;\n}\n";
        for number in 1..=3 {
            let moved = followed(&format!("{first}{rest}"), number, &[&format!("{rest}{first}")]);
            assert_eq!(moved, Some(number + 7));
        }
    }
}
