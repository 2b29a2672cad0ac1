//! Groups a file's uncommitted marks into edits, and says which earlier edits each builds on.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{LineId, Mark, Weave, blocks};
use crate::rules::words::words;
use crate::rules::{Revision, SessionId};

/// What one landing did at one place for one task. A landing that made, moved or deleted the file is a single edit.
#[derive(Debug, Clone, PartialEq)]
pub struct Edit {
    pub ships_with: SessionId,
    pub rev: Revision,
    /// The lines that it added or removed, in the weave's order.
    pub lines: Vec<LineId>,
    /// It made, moved or deleted the file, or changed its mode.
    pub reshapes: bool,
    /// The earlier edits without which it makes no sense, by their places in the list.
    pub on: Vec<usize>,
    /// It lies wholly within uncommitted new lines, and adds no definition beside them.
    pub is_within: bool,
}

/// From now on one edit ships with another task, or rides. Its authors stay. This is a stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Handover {
    pub from: SessionId,
    pub to: SessionId,
    pub rev: Revision,
    pub lines: Vec<LineId>,
    pub reshapes: bool,
}

impl Edit {
    fn new(mark: &Mark, reshapes: bool) -> Self {
        let ships_with = mark.credit.ships_with;
        Self { ships_with, rev: mark.rev, lines: Vec::new(), reshapes, on: Vec::new(), is_within: false }
    }

    pub fn handed_to(&self, to: SessionId) -> Handover {
        Handover { from: self.ships_with, to, rev: self.rev, lines: self.lines.clone(), reshapes: self.reshapes }
    }
}

/// Finds the edit that left a mark on a line.
type EditsByMark = FxHashMap<(LineId, Revision), usize>;

impl Weave {
    /// Returns the edits, oldest first. A formatter's rewrite of nobody's lines is none.
    pub fn edits(&self) -> Vec<Edit> {
        let mut edits: Vec<_> = self.unlinked_edits().into_iter().flat_map(|edit| self.split_rename(edit)).collect();
        edits.sort_by_key(|edit| edit.rev);
        let mut by_mark = EditsByMark::default();
        for (index, edit) in edits.iter().enumerate() {
            for &line in &edit.lines {
                by_mark.insert((line, edit.rev), index);
            }
        }
        // A file that `HEAD` lacks is there only because of the edit that made it.
        let mut creation = None;
        let mut last_reshaping = None;
        for (index, edit) in edits.iter_mut().enumerate() {
            let mut on = self.edits_beneath(edit, &by_mark);
            on.extend(creation);
            if edit.reshapes {
                on.extend(last_reshaping);
                last_reshaping = Some(index);
                if !self.head.exists && !self.shape_at(edit.rev.previous()).exists {
                    creation = Some(index);
                }
            }
            on.retain(|&other| other < index);
            on.sort_unstable();
            on.dedup();
            edit.on = on;
            edit.is_within = !edit.reshapes && self.lies_within_new_lines(edit);
        }
        self.tie_moves(&mut edits);
        edits
    }

    /// Where a landing has moved or merged committed lines into new ones, its removal of them doesn't work alone. So that
    /// edit doesn't count as lying within the new lines.
    fn tie_moves(&self, edits: &mut [Edit]) {
        for landing in edits.chunk_by_mut(|a, b| a.rev == b.rev) {
            if !landing.iter().any(|edit| edit.is_within) {
                continue;
            }
            let mut removed = Vec::new();
            for edit in landing.iter().filter(|edit| self.added_by(edit).next().is_none()) {
                for &id in edit.lines.iter().filter(|&&id| self.line(id).in_head) {
                    removed.push(words(self.text_or_stub(id)).collect::<Vec<_>>());
                }
            }
            // A lone bracket or keyword is in any code.
            removed.retain(|words| words.len() > 1);
            for edit in landing.iter_mut().filter(|edit| edit.is_within) {
                let added: FxHashSet<_> = self.added_by(edit).flat_map(|id| words(self.text_or_stub(id))).collect();
                edit.is_within = !removed.iter().any(|line| line.iter().all(|word| added.contains(word)));
            }
        }
    }

    fn added_by(&self, edit: &Edit) -> impl Iterator<Item = LineId> {
        edit.lines.iter().copied().filter(|&id| self.line(id).was_live_at(edit.rev))
    }

    fn unlinked_edits(&self) -> Vec<Edit> {
        let mut edits = Vec::new();
        let mut reshapings = FxHashMap::default();
        for (mark, before, after) in self.pending_reshapings() {
            if before.exists != after.exists || before.path != after.path || before.mode != after.mode {
                reshapings.insert((mark.rev, mark.credit.ships_with), edits.len());
                edits.push(Edit::new(mark, true));
            }
        }
        // These edits may go on at the next line. A line that an edit left in place ends it.
        let mut open = FxHashMap::<(Revision, SessionId), usize>::default();
        for id in self.all() {
            let line = self.line(id);
            open.retain(|&(rev, _), _| !(line.was_live_at(rev) && line.was_live_at(rev.previous())));
            for mark in line.pending().iter().filter(|mark| mark.credit.reformat.is_none()) {
                let key = (mark.rev, mark.credit.ships_with);
                let index = match reshapings.get(&key).or(open.get(&key)) {
                    Some(&index) => index,
                    None => {
                        open.insert(key, edits.len());
                        edits.push(Edit::new(mark, false));
                        edits.len() - 1
                    }
                };
                edits[index].lines.push(id);
            }
        }
        edits
    }

    /// A rename is an edit of each line by itself, since a new line and a committed one may stand side by side.
    fn split_rename(&self, edit: Edit) -> Vec<Edit> {
        let (pairs, rest) = edit.lines.as_chunks::<2>();
        let is_renamed = |&[old, new]: &[LineId; 2]| self.line(new).replaces() == Some(old) && self.is_swap([old, new]);
        if edit.reshapes || pairs.len() < 2 || !rest.is_empty() || !pairs.iter().all(is_renamed) {
            return vec![edit];
        }
        pairs.iter().map(|pair| Edit { lines: pair.to_vec(), on: Vec::new(), ..edit }).collect()
    }

    /// Returns the edits that had the last word on this one's lines, and those that began the blocks which it adds to.
    fn edits_beneath(&self, edit: &Edit, by_mark: &EditsByMark) -> Vec<usize> {
        let mut beneath = Vec::new();
        for &id in &edit.lines {
            // Two marks of one task in a row cancel each other.
            let mut standing = Vec::<&Mark>::new();
            for mark in self.line(id).pending().iter().take_while(|mark| mark.rev < edit.rev) {
                if standing.last().is_some_and(|last| last.credit.ships_with == mark.credit.ships_with) {
                    standing.pop();
                } else {
                    standing.push(mark);
                }
            }
            for mark in standing {
                beneath.extend(by_mark.get(&(id, mark.rev)));
            }
            for host in self.hosts_of(id).into_iter().flatten() {
                if let Some(birth) = self.line(host).marks().first() {
                    beneath.extend(by_mark.get(&(host, birth.rev)));
                }
            }
        }
        beneath
    }

    fn lies_within_new_lines(&self, edit: &Edit) -> bool {
        let mut added = Vec::new();
        for &id in &edit.lines {
            if self.lineage(id).any(|form| self.line(form).in_head) {
                return false;
            }
            if self.line(id).was_live_at(edit.rev) {
                added.push(self.text_or_stub(id));
            }
        }
        let removed = edit.lines.len() - added.len();
        if added.len() > removed && blocks::outermost(&added) == Some(0) && blocks::has_body(&added) {
            return false;
        }
        removed > 0 || edit.lines.iter().any(|&id| self.hosts_of(id).is_some())
    }

    /// It is safe to repeat this at any later revision.
    pub fn hand_edit_over(&mut self, handover: &Handover) {
        for &id in &handover.lines {
            if self.find(id).is_some() {
                self.edit(id, |history| {
                    for mark in &mut history.marks {
                        handover.take(mark);
                    }
                });
            }
        }
        if handover.reshapes {
            for (mark, _) in &mut self.shapes {
                handover.take(mark);
            }
        }
    }
}

impl Handover {
    fn take(&self, mark: &mut Mark) {
        if mark.rev == self.rev && mark.credit.ships_with == self.from {
            mark.credit.ships_with = self.to;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::weave::tests::{ALICE, BOB, file, save};

    const COMMITTED: &str = "fn a() {\n    one();\n}\n\n";
    const ALICES: &str = "fn a() {\n    alice();\n}\n\nfn b() {\n    one();\n}\n";

    /// Returns, for each of bob's edits, whether it is within new lines and whether it builds on another.
    fn bobs_edits(text: &str) -> Vec<(bool, bool)> {
        let mut weave = Weave::new(&file(COMMITTED));
        save(&mut weave, ALICE, ALICES);
        save(&mut weave, BOB, text);
        let edits = weave.edits().into_iter().filter(|edit| edit.ships_with == BOB);
        edits.map(|edit| (edit.is_within, !edit.on.is_empty())).collect()
    }

    #[test]
    fn one_landing_is_an_edit_for_each_place() {
        let both = ALICES.replace("alice", "bob").replace("one", "two");
        assert_eq!(bobs_edits(&both), [(false, true), (true, true)]);
    }

    #[test]
    fn a_statement_is_within_a_new_function_and_a_sibling_is_not() {
        assert_eq!(bobs_edits(&ALICES.replace("one();\n", "one();\n    two();\n")), [(true, true)]);
        assert_eq!(bobs_edits(&format!("{ALICES}\nfn c() {{\n    one();\n}}\n")), [(false, false)]);
    }

    #[test]
    fn a_handover_takes_one_edit_of_a_landing() {
        let mut weave = Weave::new(&file("a\nb\nc\n"));
        save(&mut weave, ALICE, "A\nb\nC\n");
        weave.hand_edit_over(&weave.edits()[1].handed_to(BOB));
        assert_eq!(weave.without(|mark| mark.credit.ships_with == BOB), Ok(file("A\nb\nc\n")));
    }
}
