//! A landing as the journal stores it, and how it enters and leaves a weave.
//!
//! These types are a stored format: changing one needs a new schema version and a migration, but for a
//! variant added at the end of an enum. What a stored patch does to a weave must never change.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::diff::Change;
use super::line::{Ends, History};
use super::long_lines::{is_stub, weight};
use super::{Credit, EDGE, LineId, Mark, Shape, Snapshot, Step, Weave, snapshot};
use crate::rules::{SessionId, Time};

/// Every choice is already made in a patch, so that replaying it never depends on a diff.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    pub hunks: Vec<Hunk>,
    pub before: Shape,
    pub after: Shape,
    /// The change of shape is this session's work.
    pub credit: Credit,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hunk {
    /// This is the index in the old file of the first removed line, or of the line that an insertion goes above.
    pub at: usize,
    pub removed: Vec<Removed>,
    pub added: Vec<Added>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Removed {
    #[serde(with = "super::bytes")]
    pub text: Vec<u8>,
    pub credit: Credit,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Added {
    #[serde(with = "super::bytes")]
    pub text: Vec<u8>,
    pub credit: Credit,
    pub origin: Origin,
}

/// An added line's origin says where it goes in the weave.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// The line is new, and stands right after the line above it.
    New,
    /// The line takes the place of this one of the hunk's removed lines.
    Replaces(usize),
    /// A removed line comes back.
    Revives(LineId),
    /// The line is new, and stands after this removed line rather than right after the line above it.
    Follows(LineId),
    /// The line is new, and begins a pure insertion whose neighbours don't show what it is part of. It follows the
    /// removed line `after`, if there is one, and the whole insertion needs the lines `inside`.
    Placed { after: Option<LineId>, inside: Option<[LineId; 2]> },
}

impl Hunk {
    pub fn removed_texts(&self) -> impl Iterator<Item = &[u8]> {
        self.removed.iter().map(|line| &line.text[..])
    }

    pub fn added_texts(&self) -> impl Iterator<Item = &[u8]> {
        self.added.iter().map(|line| &line.text[..])
    }

    pub fn revived(&self) -> impl Iterator<Item = LineId> + '_ {
        self.added.iter().filter_map(|added| match added.origin {
            Origin::Revives(id) => Some(id),
            _ => None,
        })
    }

    /// Counts the added lines that have never been in the file.
    pub fn fresh(&self) -> usize {
        self.added.len() - self.revived().count()
    }
}

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.hunks.is_empty() && self.before == self.after
    }

    pub fn credits_mut(&mut self) -> impl Iterator<Item = &mut Credit> {
        let lines = self.hunks.iter_mut().flat_map(|Hunk { removed, added, .. }| {
            removed.iter_mut().map(|it| &mut it.credit).chain(added.iter_mut().map(|it| &mut it.credit))
        });
        lines.chain([&mut self.credit])
    }

    /// Whether the file leaves its path, by a delete or a move.
    pub fn takes_file(&self) -> bool {
        self.before.exists && (!self.after.exists || self.before.path != self.after.path)
    }

    /// Each hunk with the index at which its added lines start in the new file.
    pub fn placed_hunks(&self) -> impl Iterator<Item = (&Hunk, usize)> {
        let mut removed = 0;
        let mut added = 0;
        self.hunks.iter().map(move |hunk| {
            let new_at = hunk.at - removed + added;
            removed += hunk.removed.len();
            added += hunk.added.len();
            (hunk, new_at)
        })
    }

    /// Shares out the lines that the patch has touched among its hunks.
    fn landed_hunks<'a>(&self, mut touched: &'a [LineId]) -> impl Iterator<Item = LandedHunk<'a>> {
        self.placed_hunks().map_while(move |(hunk, new_at)| {
            let added = touched.split_off(..hunk.added.len())?;
            let removed = touched.split_off(..hunk.removed.len())?;
            let change = Change { old: hunk.at..hunk.at + removed.len(), new: new_at..new_at + added.len() };
            Some(LandedHunk { change, added, removed })
        })
    }

    /// Applies the patch without a weave. It returns `None` when `old` isn't what the patch was made from.
    pub fn applied_to(&self, old: &Snapshot) -> Option<Snapshot> {
        let (_, text) = old.normalized();
        let old = snapshot::lines(&old.body, &text);
        let mut new = Vec::with_capacity(old.len());
        let mut next = 0;
        for hunk in &self.hunks {
            new.extend_from_slice(old.get(next..hunk.at)?);
            next = hunk.at + hunk.removed.len();
            for (text, removed) in old.get(hunk.at..next)?.iter().zip(&hunk.removed) {
                if *text != removed.text && !(is_stub(&removed.text) && weight(text) == weight(&removed.text)) {
                    return None;
                }
            }
            new.extend(hunk.added_texts());
        }
        new.extend_from_slice(old.get(next..)?);
        Some(Snapshot::from_lines(&self.after, new.into_iter()))
    }
}

/// A hunk's place among the live lines, with the lines of the weave that it has added and removed.
struct LandedHunk<'a> {
    change: Change,
    added: &'a [LineId],
    removed: &'a [LineId],
}

impl Weave {
    /// Whether applying this patch, which may come from a damaged journal, would stay in bounds.
    pub fn fits(&self, patch: &Patch) -> bool {
        self.hunks_fit(&patch.hunks)
    }

    pub(super) fn hunks_fit(&self, hunks: &[Hunk]) -> bool {
        let mut next = 0;
        for hunk in hunks {
            if hunk.at < next {
                return false;
            }
            next = hunk.at.saturating_add(hunk.removed.len());
            if next > self.live.len()
                || !hunk.added.iter().all(|added| self.origin_fits(added.origin, hunk.removed.len()))
            {
                return false;
            }
        }
        true
    }

    fn origin_fits(&self, origin: Origin, removed: usize) -> bool {
        match origin {
            Origin::New => true,
            Origin::Replaces(index) => index < removed,
            Origin::Revives(id) | Origin::Follows(id) => {
                id != EDGE && self.find(id).is_some_and(|line| !line.is_live())
            }
            Origin::Placed { after, inside } => {
                after.is_none_or(|id| self.origin_fits(Origin::Follows(id), removed))
                    && inside.into_iter().flatten().all(|id| self.find(id).is_some())
            }
        }
    }

    /// Lands a patch that was planned on this very revision.
    pub fn apply(&mut self, patch: &Patch, actor: SessionId, time: Time) {
        let rev = self.rev().next();
        let mut touched =
            SmallVec::with_capacity(patch.hunks.iter().map(|hunk| hunk.added.len() + hunk.removed.len()).sum());
        for hunk in &patch.hunks {
            let inside = match hunk.added.first().map(|first| first.origin) {
                Some(Origin::Placed { inside, .. }) => inside,
                _ => self.enclosure(hunk),
            };
            let mut cursor = self.above(hunk.at);
            for added in &hunk.added {
                cursor = self.place(cursor, hunk.at, added.origin, &added.text);
                let inside = match added.origin {
                    Origin::Revives(id) => self.line(id).inside(),
                    _ => self.line(cursor).replaces().map_or(inside, |old| self.line(old).inside()),
                };
                self.toggle(cursor, |history| {
                    history.marks.push(Mark { rev, credit: added.credit, ends: Ends::default() });
                    history.inside = inside;
                });
                touched.push(cursor);
            }
            for (offset, removed) in hunk.removed.iter().enumerate() {
                let id = self.live[hunk.at + offset];
                let ends = Ends { first: offset == 0, last: offset + 1 == hunk.removed.len() };
                self.toggle(id, |history| history.marks.push(Mark { rev, credit: removed.credit, ends }));
                touched.push(id);
                if is_stub(&removed.text) {
                    self.long_lines.note_stored(id);
                }
            }
        }
        self.splice(patch.landed_hunks(&touched).map(|hunk| (hunk.change, hunk.added)));
        if patch.after != patch.before {
            self.shapes.push((Mark { rev, credit: patch.credit, ends: Ends::default() }, patch.after.clone()));
        }
        self.steps.push(Step { actor, time, touched });
    }

    /// Adds or removes a line, by a change that gives it one mark more or one fewer.
    fn toggle(&mut self, id: LineId, change: impl FnOnce(&mut History)) {
        self.edit(id, change);
        if self.line(id).is_live() {
            self.live_bytes += self.length_of(id);
        } else {
            self.live_bytes -= self.length_of(id);
        }
    }

    /// Puts lines in the place of live ones, and moves only what stands below the first of them.
    fn splice<'a>(&mut self, changes: impl Iterator<Item = (Change, &'a [LineId])>) {
        let (splices, lines): (Vec<_>, Vec<_>) = changes.unzip();
        let Some(last) = splices.last() else { return };
        let first = &splices[0];
        let mut middle = Vec::with_capacity(last.new.end - first.new.start);
        let mut next = first.old.start;
        for (splice, lines) in splices.iter().zip(lines) {
            middle.extend_from_slice(&self.live[next..splice.old.start]);
            middle.extend_from_slice(lines);
            next = splice.old.end;
        }
        self.live.splice(first.old.start..next, middle);
        self.unsettled.follow(&splices);
    }

    /// An insertion attaches to the line above it, and a replacement follows the line it replaces.
    pub(super) fn place(&mut self, cursor: LineId, at: usize, origin: Origin, text: &[u8]) -> LineId {
        match origin {
            Origin::New => self.insert_after(cursor, text),
            Origin::Follows(removed) => self.insert_after(removed, text),
            Origin::Placed { after, .. } => self.insert_after(after.unwrap_or(cursor), text),
            Origin::Revives(id) => id,
            Origin::Replaces(index) => {
                let old = self.live[at + index];
                let id = self.insert_after(old, text);
                self.line_mut(id).replaces = old;
                id
            }
        }
    }

    /// The neighbours of a pure insertion, where both are uncommitted lines of one owner.
    pub(super) fn enclosure(&self, hunk: &Hunk) -> Option<[LineId; 2]> {
        if !hunk.removed.is_empty() {
            return None;
        }
        let above = *self.live.get(hunk.at.checked_sub(1)?)?;
        let below = *self.live.get(hunk.at)?;
        let upper = self.line(above).last_uncommitted()?.credit;
        let lower = self.line(below).last_uncommitted()?.credit;
        if upper.ships_with == lower.ships_with && upper.reformat == lower.reformat {
            Some([above, below])
        } else {
            None
        }
    }

    /// Takes back the last landing, which was `patch`, as if it had never been made.
    /// There must have been no alignment since.
    pub fn retract(&mut self, patch: &Patch) {
        let Some(step) = self.steps.pop() else { return };
        self.splice(patch.landed_hunks(&step.touched).map(|hunk| (hunk.change.reversed(), hunk.removed)));
        for &id in &step.touched {
            self.toggle(id, |history| {
                history.marks.pop();
            });
        }
        for _ in 0..patch.hunks.iter().map(Hunk::fresh).sum() {
            if let Some(line) = self.lines.pop() {
                self.long_lines.remove(LineId(self.lines.len() as u32));
                self.line_mut(line.previous).next = line.next;
                self.line_mut(line.next).previous = line.previous;
                self.texts.truncate(self.lines.last().map_or(0, |earlier| earlier.end));
            }
        }
        if patch.after != patch.before {
            self.shapes.pop();
        }
    }
}
