//! A landing as the journal stores it, and how it enters and leaves a weave.
//!
//! These types are a stored format: changing one needs a new schema version and a migration, but for a
//! variant added at the end of an enum. What a stored patch does to a weave must never change.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::line::{Ends, History};
use super::long_lines::{is_stub, weight};
use super::unsettled::Splice;
use super::{Credit, EDGE, LineId, Mark, Shape, Snapshot, Step, Weave, snapshot};
use crate::rules::{SessionId, Time};

/// Every choice is already made in a patch, so that replaying it never depends on a diff.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    pub hunks: Vec<Hunk>,
    pub before: Shape,
    pub after: Shape,
    /// Whose work the change of shape is.
    pub credit: Credit,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hunk {
    /// Index of the first removed line in the old file, or of the line that the insertion goes above.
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    New,
    /// Takes the place of this one of the hunk's removed lines.
    Replaces(usize),
    /// A removed line comes back.
    Revives(LineId),
    /// New, and stands after this removed line rather than right after the line above it.
    Follows(LineId),
    /// New, and the first line of a pure insertion whose neighbours don't show what it is part of. It follows the
    /// removed line `after`, if there is one, and the whole insertion needs the lines `inside`.
    Placed {
        after: Option<LineId>,
        inside: Option<[LineId; 2]>,
    },
}

impl Hunk {
    pub fn revived(&self) -> impl Iterator<Item = LineId> + '_ {
        self.added.iter().filter_map(|added| match added.origin {
            Origin::Revives(id) => Some(id),
            _ => None,
        })
    }

    /// How many added lines have never been in the file.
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
        let (mut removed, mut added) = (0, 0);
        self.hunks.iter().map(move |hunk| {
            let new_at = hunk.at - removed + added;
            (removed, added) = (removed + hunk.removed.len(), added + hunk.added.len());
            (hunk, new_at)
        })
    }

    /// Each hunk's place, with the lines that it added and those that it removed, out of all that the patch touched.
    fn splices<'a>(&self, mut touched: &'a [LineId]) -> impl Iterator<Item = (Splice, &'a [LineId], &'a [LineId])> {
        self.placed_hunks().map_while(move |(hunk, new_at)| {
            let (added, removed) = (touched.split_off(..hunk.added.len())?, touched.split_off(..hunk.removed.len())?);
            let splice = Splice { old: hunk.at..hunk.at + removed.len(), new: new_at..new_at + added.len() };
            Some((splice, added, removed))
        })
    }

    /// Applies the patch without a weave. `None` when `old` isn't what it was made from.
    pub fn applied_to(&self, old: &Snapshot) -> Option<Snapshot> {
        let (_, text) = old.normalized();
        let old = snapshot::lines(&old.body, &text);
        let (mut new, mut next) = (Vec::with_capacity(old.len()), 0);
        for hunk in &self.hunks {
            new.extend_from_slice(old.get(next..hunk.at)?);
            next = hunk.at + hunk.removed.len();
            for (text, removed) in old.get(hunk.at..next)?.iter().zip(&hunk.removed) {
                if *text != removed.text && !(is_stub(&removed.text) && weight(text) == weight(&removed.text)) {
                    return None;
                }
            }
            new.extend(hunk.added.iter().map(|line| &line.text[..]));
        }
        new.extend_from_slice(old.get(next..)?);
        Some(Snapshot::from_lines(&self.after, new.into_iter()))
    }
}

impl Weave {
    /// Whether applying this patch, which may come from a damaged journal, would stay in bounds.
    pub fn fits(&self, patch: &Patch) -> bool {
        self.hunks_fit(&patch.hunks)
    }

    pub(super) fn hunks_fit(&self, hunks: &[Hunk]) -> bool {
        let mut next = 0;
        hunks.iter().all(|hunk| {
            let in_order = std::mem::replace(&mut next, hunk.at.saturating_add(hunk.removed.len())) <= hunk.at;
            in_order
                && next <= self.live.len()
                && hunk.added.iter().all(|added| self.origin_fits(added.origin, hunk.removed.len()))
        })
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
        self.splice(patch.splices(&touched).map(|(splice, added, _)| (splice, added)));
        if patch.after != patch.before {
            self.shapes.push((Mark { rev, credit: patch.credit, ends: Ends::default() }, patch.after.clone()));
        }
        self.steps.push(Step { actor, time, touched });
    }

    /// Adds or removes a line, by a change that gives it one mark more or one fewer.
    fn toggle(&mut self, id: LineId, change: impl FnOnce(&mut History)) {
        self.edit(id, change);
        match self.line(id).is_live() {
            true => self.live_bytes += self.length_of(id),
            false => self.live_bytes -= self.length_of(id),
        }
    }

    /// Puts lines in the place of live ones, and moves only what stands below the first of them.
    fn splice<'a>(&mut self, changes: impl Iterator<Item = (Splice, &'a [LineId])>) {
        let (splices, lines): (Vec<_>, Vec<_>) = changes.unzip();
        let (Some(first), Some(last)) = (splices.first(), splices.last()) else { return };
        let (mut middle, mut next) = (Vec::with_capacity(last.new.end - first.new.start), first.old.start);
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
        let pair = [*self.live.get(hunk.at.checked_sub(1)?)?, *self.live.get(hunk.at)?];
        let [above, below] =
            pair.map(|id| self.line(id).last_uncommitted().map(|mark| (mark.credit.ships_with, mark.credit.reformat)));
        (hunk.removed.is_empty() && above? == below?).then_some(pair)
    }

    /// Takes back the last landing, which was `patch`, as if it had never been made.
    /// There must have been no alignment since.
    pub fn retract(&mut self, patch: &Patch) {
        let Some(step) = self.steps.pop() else { return };
        let reversed = |(Splice { old, new }, _, removed)| (Splice { old: new, new: old }, removed);
        self.splice(patch.splices(&step.touched).map(reversed));
        for &id in &step.touched {
            self.toggle(id, |history| _ = history.marks.pop());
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
