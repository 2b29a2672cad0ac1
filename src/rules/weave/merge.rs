//! A three-way merge of lines in which, unlike in git's, changes that only touch don't conflict.
//!
//! Its result names each line by its place in the two sides, so that a weave can keep those lines' identity.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::borders::Texts;
use super::diff::{self, Change};
use super::snapshot::{Normalized, Part, Text};
use super::{Shape, Snapshot, blocks};

/// One insertion is looked for at no more than this many places within another.
const MAX_TRIES: usize = 8;

/// A clash is some lines of one side, by index, that the other side changed differently. `None` stands for the whole
/// file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Clash(pub Option<Range<usize>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    Ours,
    Theirs,
}

/// Merges two versions, or fails with the lines of our side that clash. With `keep_both`, unrelated insertions at one
/// place both stay, theirs first.
pub fn merge(base: &Snapshot, ours: &Snapshot, theirs: &Snapshot, keep_both: bool) -> Result<Snapshot, Vec<Clash>> {
    let (merged, clashes) = merge_texts([base, ours, theirs], Side::Ours, keep_both);
    if clashes.is_empty() { Ok(merged) } else { Err(clashes) }
}

/// Merges as [`merge`] does, and settles each clash for the `winner`.
pub fn merge_for(winner: Side, base: &Snapshot, ours: &Snapshot, theirs: &Snapshot) -> Snapshot {
    merge_texts([base, ours, theirs], winner, true).0
}

fn merge_texts(snapshots: [&Snapshot; 3], winner: Side, keep_both: bool) -> (Snapshot, Vec<Clash>) {
    let normalized = snapshots.map(Normalized::new);
    let [base, ours, theirs] = normalized.each_ref().map(Normalized::text);
    let merge = Merge {
        base: &base,
        ours: &ours,
        theirs: &theirs,
        our_changes: &Texts { old: &base.lines, new: &ours.lines }.changes(),
        their_changes: &Texts { old: &base.lines, new: &theirs.lines }.changes(),
        may_keep_both: &|_| keep_both,
    };
    let merged = merge.run(winner);
    (merge.snapshot(&merged), merged.clashes.into_iter().map(|[ours, _]| ours).collect())
}

/// A line of the result, by its index in the sides that have it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pick {
    Ours(usize),
    Theirs(usize),
    Both { ours: usize, theirs: usize },
}

pub(super) struct Merged {
    pub shape: Shape,
    pub picks: Vec<Pick>,
    /// Each clash is given as lines of our side, and as lines of theirs.
    pub clashes: Vec<[Clash; 2]>,
}

pub(super) struct Merge<'a> {
    pub base: &'a Text<'a>,
    pub ours: &'a Text<'a>,
    pub theirs: &'a Text<'a>,
    /// These are what each side did to the base, in order. Two changes of one side may touch.
    pub our_changes: &'a [Change],
    pub their_changes: &'a [Change],
    /// Whether these inserted lines of ours may stay beside unrelated ones of theirs.
    pub may_keep_both: &'a dyn Fn(Range<usize>) -> bool,
}

/// Changes that have to be settled together, and the lines that each version has in their place.
struct ChangeGroup<'a> {
    changes: &'a [(&'a Change, Side)],
    base: Range<usize>,
    ours: Range<usize>,
    theirs: Range<usize>,
}

impl Merge<'_> {
    pub fn snapshot(&self, merged: &Merged) -> Snapshot {
        let lines = merged.picks.iter().map(|pick| match *pick {
            Pick::Ours(ours) | Pick::Both { ours, .. } => self.ours.lines[ours],
            Pick::Theirs(theirs) => self.theirs.lines[theirs],
        });
        Snapshot::from_lines(&merged.shape, lines)
    }

    /// Merges the two sides. The `winner`'s lines stand in the place of each clash.
    pub fn run(&self, winner: Side) -> Merged {
        let Self { base, ours, theirs, .. } = self;
        let have_both_changed = !base.is_same_as(ours) && !base.is_same_as(theirs);
        let has_lines = !(base.is_one_token() || ours.is_one_token() || theirs.is_one_token());
        let differ_as_wholes = ours.shape.exists != theirs.shape.exists
            || (!has_lines && ours.lines != theirs.lines && ours.lines != base.lines && theirs.lines != base.lines);
        if have_both_changed && differ_as_wholes {
            return self.whole_file(winner);
        }
        let mut merged = Merged { shape: ours.shape.clone(), picks: Vec::new(), clashes: Vec::new() };
        for part in [Part::Exists, Part::Mode, Part::Ending] {
            if part.differs(&base.shape, &theirs.shape) {
                part.copy(&theirs.shape, &mut merged.shape);
            }
        }
        if merged.shape.exists {
            self.merge_lines(winner, &mut merged);
        }
        merged
    }

    fn whole_file(&self, winner: Side) -> Merged {
        let clashes = vec![[Clash(None), Clash(None)]];
        match winner {
            Side::Ours => Merged {
                shape: self.ours.shape.clone(),
                picks: (0..self.ours.lines.len()).map(Pick::Ours).collect(),
                clashes,
            },
            Side::Theirs => Merged {
                shape: Shape { path: self.ours.shape.path.clone(), ..self.theirs.shape.clone() },
                picks: (0..self.theirs.lines.len()).map(Pick::Theirs).collect(),
                clashes,
            },
        }
    }

    fn merge_lines(&self, winner: Side, merged: &mut Merged) {
        let mut changes: Vec<_> = self.their_changes.iter().map(|change| (change, Side::Theirs)).collect();
        changes.extend(self.our_changes.iter().map(|change| (change, Side::Ours)));
        changes.sort_by_key(|(change, _)| (change.old.start, change.old.end));
        let mut last = ChangeGroup { changes: &[], base: 0..0, ours: 0..0, theirs: 0..0 };
        let mut rest = &changes[..];
        while !rest.is_empty() {
            let group = self.next_group(rest, &last);
            merged.picks.extend(both(last.ours.end..group.ours.start, last.theirs.end));
            if let Some(picks) = self.settle(&group) {
                merged.picks.extend(picks);
            } else {
                merged.clashes.push([Clash(Some(group.ours.clone())), Clash(Some(group.theirs.clone()))]);
                match winner {
                    Side::Ours => merged.picks.extend(group.ours.clone().map(Pick::Ours)),
                    Side::Theirs => merged.picks.extend(group.theirs.clone().map(Pick::Theirs)),
                }
            }
            rest = &rest[group.changes.len()..];
            last = group;
        }
        merged.picks.extend(both(last.ours.end..self.ours.lines.len(), last.theirs.end));
    }

    /// Gathers the group that starts with the first of these changes.
    fn next_group<'a>(&self, changes: &'a [(&'a Change, Side)], last: &ChangeGroup) -> ChangeGroup<'a> {
        let mut base = changes[0].0.old.clone();
        let mut length = 1;
        while let Some(&(next, side)) = changes.get(length) {
            let overlaps = next.old.start < base.end || next.old == base;
            let belongs = overlaps
                || changes[..length].iter().rev().take(2).any(|&(above, other)| {
                    other != side && above.old.end == next.old.start && self.are_entangled((above, other), (next, side))
                });
            if !belongs {
                break;
            }
            base.end = base.end.max(next.old.end);
            length += 1;
        }
        let changes = &changes[..length];
        let common_above = base.start - last.base.end;
        let ours = lines_on_side(Side::Ours, changes, last.ours.end + common_above, base.len());
        let theirs = lines_on_side(Side::Theirs, changes, last.theirs.end + common_above, base.len());
        ChangeGroup { changes, base, ours, theirs }
    }

    fn added(&self, (change, side): (&Change, Side)) -> &[&[u8]] {
        match side {
            Side::Ours => &self.ours.lines[change.new.clone()],
            Side::Theirs => &self.theirs.lines[change.new.clone()],
        }
    }

    /// Whether two changes that only touch would spoil each other: an insertion would lose the block that it belongs
    /// to, or state again what the other change does.
    fn are_entangled(&self, upper: (&Change, Side), lower: (&Change, Side)) -> bool {
        let upper_lines = self.added(upper);
        let lower_lines = self.added(lower);
        if lower.0.old.is_empty() {
            let left_behind = match blocks::outermost(upper_lines) {
                None => blocks::outermost(&self.base.lines[upper.0.old.clone()]),
                Some(outer) if blocks::starts_inside(upper_lines) => Some(outer),
                Some(_) => None,
            };
            let first = blocks::first_text(lower_lines);
            let is_orphan = first.zip(left_behind).is_some_and(|(first, outer)| blocks::depth(first) > Some(outer));
            return is_orphan || blocks::share_a_heading(upper_lines, lower_lines);
        }
        let loses_its_subject = upper_lines.last().is_some_and(|last| blocks::leads_in(last)) && lower_lines.is_empty();
        upper.0.old.is_empty() && (loses_its_subject || blocks::share_a_heading(upper_lines, lower_lines))
    }

    /// Picks the lines that stand for a group of changes, or returns `None` if they clash.
    fn settle(&self, group: &ChangeGroup) -> Option<Vec<Pick>> {
        if group.changes.iter().all(|(_, side)| *side == Side::Ours) {
            Some(group.ours.clone().map(Pick::Ours).collect())
        } else if group.changes.iter().all(|(_, side)| *side == Side::Theirs) {
            Some(group.theirs.clone().map(Pick::Theirs).collect())
        } else if self.ours.lines[group.ours.clone()] == self.theirs.lines[group.theirs.clone()] {
            Some(both(group.ours.clone(), group.theirs.start).collect())
        } else if group.base.is_empty() {
            self.one_within_the_other(group).or_else(|| self.side_by_side(group))
        } else {
            self.between_deleted_blocks(group)
        }
    }

    /// Settles two insertions at one place, if one of them has all of the other.
    fn one_within_the_other(&self, group: &ChangeGroup) -> Option<Vec<Pick>> {
        let ChangeGroup { ours, theirs, .. } = group;
        let our_lines = &self.ours.lines[ours.clone()];
        let their_lines = &self.theirs.lines[theirs.clone()];
        let mut picks = Vec::new();
        if let Some(offset) = find_blocks(our_lines, their_lines) {
            let shared = ours.start + offset..ours.start + offset + theirs.len();
            picks.extend((ours.start..shared.start).map(Pick::Ours));
            picks.extend(both(shared.clone(), theirs.start));
            picks.extend((shared.end..ours.end).map(Pick::Ours));
        } else {
            let start = theirs.start + find_blocks(their_lines, our_lines)?;
            picks.extend((theirs.start..start).map(Pick::Theirs));
            picks.extend(both(ours.clone(), start));
            picks.extend((start + ours.len()..theirs.end).map(Pick::Theirs));
        }
        Some(picks)
    }

    /// Settles two insertions at one place, if they are unrelated.
    fn side_by_side(&self, group: &ChangeGroup) -> Option<Vec<Pick>> {
        let ours = &self.ours.lines[group.ours.clone()];
        let theirs = &self.theirs.lines[group.theirs.clone()];
        if !self.base.shape.exists || blocks::share_a_heading(ours, theirs) || !(self.may_keep_both)(group.ours.clone())
        {
            return None;
        }
        let theirs_ends_our_block = blocks::starts_inside(theirs)
            && blocks::first_text(ours).and_then(blocks::depth) > blocks::outermost(theirs);
        let count = if !theirs_ends_our_block {
            let above = self.base.lines[..group.base.start].last().copied();
            blocks::count_above(theirs, ours, above, self.base.lines.get(group.base.end).copied())
        } else if blocks::starts_inside(ours) {
            return None;
        } else {
            ours.len()
        };
        let middle = group.ours.start + count;
        let mut picks: Vec<_> = (group.ours.start..middle).map(Pick::Ours).collect();
        picks.extend(group.theirs.clone().map(Pick::Theirs));
        picks.extend((middle..group.ours.end).map(Pick::Ours));
        Some(picks)
    }

    /// Keeps the blocks that one side has put between blocks which the other has deleted. They are all that stays.
    fn between_deleted_blocks(&self, group: &ChangeGroup) -> Option<Vec<Pick>> {
        let ((deletion, deleter), insertions) = group.changes.split_first()?;
        let outer = blocks::outermost(&self.base.lines[group.base.clone()]);
        if !deletion.new.is_empty() || deletion.old != group.base {
            return None;
        }
        let mut picks = Vec::new();
        for &(insertion, side) in insertions {
            let lines = self.added((insertion, side));
            let is_sibling = insertion.old.is_empty()
                && blocks::has_body(lines)
                && blocks::outermost(lines) == outer
                && !blocks::starts_inside(lines)
                && blocks::Fit::of(&self.base.lines, group.base.start..insertion.old.start).is_whole();
            if !is_sibling || side == *deleter {
                return None;
            }
            picks.extend(insertion.new.clone().map(if side == Side::Ours { Pick::Ours } else { Pick::Theirs }));
        }
        Some(picks)
    }
}

/// Gives the lines that one side has in the place of `base_length` lines of the base, which begin at `start` on that
/// side.
fn lines_on_side(side: Side, changes: &[(&Change, Side)], start: usize, base_length: usize) -> Range<usize> {
    let mut end = start + base_length;
    for &(change, changer) in changes {
        if changer == side {
            end = end + change.new.len() - change.old.len();
        }
    }
    start..end
}

/// Picks these lines of ours, which their side has too from line `theirs` on.
fn both(ours: Range<usize>, theirs: usize) -> impl Iterator<Item = Pick> {
    ours.zip(theirs..).map(|(ours, theirs)| Pick::Both { ours, theirs })
}

/// Where `whole` has `part` as blocks of its own. A blank line, a brace or a statement that happens to be in one of
/// its blocks isn't the same change.
fn find_blocks(whole: &[&[u8]], part: &[&[u8]]) -> Option<usize> {
    if part.len() > whole.len() || !part.iter().any(|line| diff::is_significant(line)) {
        return None;
    }
    // Joined, they can be searched in linear time. Each line ends in a newline, so one in front anchors the match.
    let joined_whole = [&b"\n"[..], &whole.concat()].concat();
    let joined_part = [&b"\n"[..], &part.concat()].concat();
    for found in memchr::memmem::find_iter(&joined_whole, &joined_part).take(MAX_TRIES) {
        let start = memchr::memchr_iter(b'\n', &joined_whole[..found]).count();
        let end = start + part.len();
        let is_nested = blocks::outermost(&whole[..start]).is_some_and(|above| Some(above) < blocks::outermost(part));
        let is_cut_short = end < whole.len() && blocks::leads_in(whole[end - 1]);
        if !is_nested && !is_cut_short && blocks::Fit::of(whole, start..end).is_whole() {
            return Some(start);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::weave::Body;
    use crate::rules::weave::tests::file;

    /// Merges files that have one line for each character.
    fn merged(base: &str, ours: &str, theirs: &str) -> Option<String> {
        let [base, ours, theirs] = [base, ours, theirs]
            .map(|letters| file(letters.chars().flat_map(|letter| [letter, '\n']).collect::<String>()));
        let Body::Text(text) = merge(&base, &ours, &theirs, true).ok()?.body else { return None };
        String::from_utf8(text).ok().map(|text| text.replace('\n', ""))
    }

    #[test]
    fn changes_that_touch_or_agree_merge() {
        for (ours, theirs, both) in [
            ("aBcd", "abCd", "aBCd"),
            ("aBcd", "aBcD", "aBcD"),
            ("abcdxy", "abcdx", "abcdxy"),
            ("abxcd", "abycd", "abyxcd"),
            ("abxcd", "abd", "abxd"),
        ] {
            assert_eq!(merged("abcd", ours, theirs).as_deref(), Some(both));
        }
    }

    #[test]
    fn different_changes_to_one_line_clash() {
        for (ours, theirs) in [("aXcd", "aYcd"), ("acd", "aYcd"), ("abxcd", "ad"), ("abcdxy", "abcdxz")] {
            assert_eq!(merged("abcd", ours, theirs), None, "{ours} {theirs}");
        }
    }
}
