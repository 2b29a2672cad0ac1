//! Answers the questions about a formatter's patch that take the file's language. It tells which parts are more than
//! formatting, and so are the edits of whoever ran it, and whose the imports are that it has regrouped.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::diff::{self, Change};
use super::rewrite::Rewrite;
use super::{Author, Credit, Hunk, Origin, Patch, Removed, Weave};
use crate::rules::syntax::{Edited, Formatting, Regrouping};

/// A part of a hunk, and where its lines stand in that hunk.
struct Edit {
    hunk: Hunk,
    first_removed: usize,
    added: Vec<usize>,
}

fn letters(lines: &[&[u8]]) -> isize {
    lines.iter().copied().flatten().filter(|byte| byte.is_ascii_alphanumeric()).count().cast_signed()
}

/// The credits of one side of a patch, by the index of each line in its file.
type CreditsByLine<'a> = BTreeMap<usize, &'a mut Credit>;

/// Sets a line's credit, if the patch has that line.
fn set_credit(credits: &mut CreditsByLine, line: usize, credit: Credit) {
    if let Some(known) = credits.get_mut(&line) {
        **known = credit;
    }
}

impl Weave {
    /// Where nearly every line is rewritten, a diff pairs one function's blank line or brace with another's, and words
    /// seem to leave one change and turn up in a later one. This joins such changes, so that the words can be followed.
    pub(super) fn rejoined(&self, changes: &[Change], new: &[&[u8]]) -> Vec<Change> {
        let old = self.texts_of(&self.live);
        let mut copies = FxHashMap::<_, usize>::default();
        for &line in &old {
            *copies.entry(line).or_default() += 1;
        }
        // For each change, this has the first from there on with which as many letters have come as have gone.
        let mut ends: Vec<_> = (0..changes.len()).collect();
        let mut lost = 0;
        let mut ends_by_loss = FxHashMap::default();
        for (index, change) in changes.iter().enumerate().rev() {
            let kept_below = &old[change.old.end..changes.get(index + 1).map_or(old.len(), |next| next.old.start)];
            // A line that stands once was paired rightly.
            if kept_below.iter().any(|line| copies[line] == 1 && diff::is_significant(line)) {
                ends_by_loss = FxHashMap::default();
            }
            ends_by_loss.insert(lost, index);
            lost += letters(&old[change.old.clone()]) - letters(&new[change.new.clone()]);
            ends[index] = ends_by_loss.get(&lost).copied().unwrap_or(index);
        }

        let mut joined = Vec::new();
        let mut index = 0;
        while let Some(first) = changes.get(index) {
            let last = &changes[ends[index]];
            joined.push(Change { old: first.old.start..last.old.end, new: first.new.start..last.new.end });
            index = ends[index] + 1;
        }
        joined
    }

    /// Credits a formatter's edits to its runner, and returns them for a verdict and never to be applied.
    pub fn credit_edits(&self, patch: &mut Patch, formatter: &Author) -> Patch {
        let Rewrite { language, old, new, replacements } = self.rewrite_by(patch);
        let Formatting { edited, regroupings } = Formatting::of(language, &old, &new, &replacements);
        self.follow_imports(patch, &regroupings);
        let mut hunks = Vec::new();
        let mut sources = Vec::new();
        for (index, (hunk, new_at)) in patch.placed_hunks().enumerate() {
            for edit in edits_in(hunk, new_at, &edited, patch.credit) {
                hunks.push(edit.hunk);
                sources.push((index, edit.first_removed, edit.added));
            }
        }

        // To end the last line is formatting too, and ships with that line.
        let mut after = patch.after.clone();
        after.unterminated = patch.before.unterminated;
        if after == patch.before
            && patch.after != patch.before
            && let Some(owner) = self.live.last().and_then(|&id| self.uncommitted_credit(id))
        {
            patch.credit.ships_with = owner.ships_with;
        }
        let edits = self.patch(hunks, after, &Author { is_formatter: false, ..*formatter });
        for (edit, (index, first_removed, added)) in edits.hunks.iter().zip(sources) {
            let hunk = &mut patch.hunks[index];
            for (line, credited) in hunk.removed[first_removed..].iter_mut().zip(&edit.removed) {
                line.credit = credited.credit;
            }
            for (index, credited) in added.into_iter().zip(&edit.added) {
                hunk.added[index].credit = credited.credit;
            }
        }
        edits
    }

    /// An import keeps its owner wherever it is sorted or merged to. Statements that were merged or split stand or fall
    /// together, or a branch would have an import twice or not at all.
    fn follow_imports(&self, patch: &mut Patch, regroupings: &[Regrouping]) {
        let starts: Vec<_> = patch.placed_hunks().map(|(_, start)| start).collect();
        let mut removed = BTreeMap::new();
        let mut added = BTreeMap::new();
        for (hunk, start) in patch.hunks.iter_mut().zip(starts) {
            removed.extend((hunk.at..).zip(hunk.removed.iter_mut().map(|line| &mut line.credit)));
            added.extend((start..).zip(hunk.added.iter_mut().map(|line| &mut line.credit)));
        }
        // These groups are numbered down from the top, so that they can't meet those that `keep_owners` counts up.
        for (regrouping, group) in regroupings.iter().zip((0..u32::MAX).rev()) {
            let old_lines = regrouping.old.iter().cloned().flatten();
            let gone: Vec<_> = old_lines.clone().filter(|line| removed.contains_key(line)).collect();
            if gone.is_empty() {
                continue;
            }
            // A line has one owner. So where two agents' imports come onto one, the later agent has rewritten them all
            // and builds on the other, whose branch keeps its own lines.
            if self.joins_two_authors(regrouping)
                && let Some(later) =
                    gone.iter().filter_map(|&line| self.writers_credit(line)).max_by_key(|credit| credit.since)
            {
                for &line in &gone {
                    set_credit(&mut removed, line, later);
                }
                for line in regrouping.new.iter().cloned().flatten() {
                    set_credit(&mut added, line, later);
                }
                continue;
            }
            let authors: Vec<_> = old_lines.map(|line| self.writers_credit(line).map(|credit| credit.author)).collect();
            let is_shared = authors.iter().any(|author| *author != authors[0]);
            // The lines of one statement that stays one have been followed by their words.
            if !(is_shared && regrouping.old.len() == 1 && regrouping.new.len() == 1) {
                let nobodys = Credit { reformat: Some(group), ..patch.credit };
                let common = gone.iter().find_map(|&line| self.writers_credit(line)).unwrap_or(nobodys);
                for &line in &gone {
                    set_credit(&mut removed, line, self.writers_credit(line).unwrap_or(common));
                }
                for line in regrouping.new.iter().cloned().flatten() {
                    set_credit(&mut added, line, common);
                }
            }
            for &(old, new) in regrouping.links.iter().rev() {
                if let Some(credit) = self.writers_credit(old)
                    && removed.contains_key(&old)
                {
                    set_credit(&mut added, new, credit);
                }
            }
        }
    }

    /// Gives the credit of live line `index`, if it is uncommitted and more than reformatted.
    fn writers_credit(&self, index: usize) -> Option<Credit> {
        self.uncommitted_credit(self.live[index]).filter(|credit| credit.reformat.is_none())
    }

    /// Whether imports that ship with two sessions come onto one line.
    fn joins_two_authors(&self, regrouping: &Regrouping) -> bool {
        let mut first_owners = FxHashMap::default();
        for &(old, new) in &regrouping.links {
            let Some(credit) = self.writers_credit(old) else { continue };
            if *first_owners.entry(new).or_insert(credit.ships_with) != credit.ships_with {
                return true;
            }
        }
        false
    }
}

impl Edit {
    fn new(hunk: &Hunk, first_removed: usize, removed: Vec<Removed>) -> Self {
        Self {
            hunk: Hunk { at: hunk.at + first_removed, removed, added: Vec::new() },
            first_removed,
            added: Vec::new(),
        }
    }
}

/// Makes one edit of each run of edited lines that the hunk removes.
fn edits_in(hunk: &Hunk, new_at: usize, edited: &Edited, credit: Credit) -> Vec<Edit> {
    let gone: Vec<_> = edited.old.range(hunk.at..hunk.at + hunk.removed.len()).map(|line| line - hunk.at).collect();
    let mut edits = Vec::new();
    for run in gone.chunk_by(|a, b| a + 1 == *b) {
        let mut removed = hunk.removed[run[0]..][..run.len()].to_vec();
        for line in &mut removed {
            line.credit = credit;
        }
        edits.push(Edit::new(hunk, run[0], removed));
    }

    // An added line joins the run of the last line that was replaced. With no run, it is an insertion after that line.
    let mut replaced = None;
    for (index, line) in hunk.added.iter().enumerate() {
        if let Origin::Replaces(old) = line.origin {
            replaced = Some(old);
        }
        if !edited.new.contains(&(new_at + index)) {
            continue;
        }
        let place = replaced.map_or(0, |old| old + 1);
        if gone.is_empty() && edits.last().is_none_or(|edit| edit.first_removed != place) {
            edits.push(Edit::new(hunk, place, Vec::new()));
        }
        let nearest =
            if gone.is_empty() { edits.len() } else { edits.partition_point(|edit| edit.first_removed < place) };
        let edit = &mut edits[nearest.saturating_sub(1)];
        let run = edit.first_removed..edit.first_removed + edit.hunk.removed.len();
        let mut line = line.clone();
        line.credit = credit;
        if let Origin::Replaces(old) = line.origin {
            line.origin = if run.contains(&old) { Origin::Replaces(old - run.start) } else { Origin::New };
        }
        edit.hunk.added.push(line);
        edit.added.push(index);
    }
    edits
}
