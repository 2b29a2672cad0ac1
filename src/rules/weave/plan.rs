//! Works out what new content would do to the lines: which go, which come, and which come back.

use std::ops::Range;

use super::diff::{self, Change};
use super::revive::{Revival, RevivalScope};
use super::{Added, Author, Hunk, Origin, Patch, Removed, Shape, Snapshot, Weave, snapshot};

impl Weave {
    /// The patch that would turn the file into `next`.
    pub fn plan(&self, next: &Snapshot, author: &Author) -> Patch {
        self.plan_lines(next, author, |new| {
            let changes = self.changes(0, new);
            match self.source(&changes, new, author) {
                Some(source) => {
                    self.withdrawal(changes, new, author).unwrap_or_else(|| self.hunks_from(source, new, author))
                }
                None => self.hunks(0, changes, new, author, RevivalScope::of(author)),
            }
        })
    }

    /// The hunks of a writer that is behind, if they need only take out lines of its own. Where another has written the
    /// same line, that looks just like a copy from before the other did, and does no harm.
    fn withdrawal(&self, changes: Vec<Change>, new: &[&[u8]], author: &Author) -> Option<Vec<Hunk>> {
        if author.behind.is_none() || changes.iter().any(|change| !change.new.is_empty()) {
            return None;
        }
        let hunks = self.hunks(0, changes, new, author, RevivalScope::Near);
        let mut removed = hunks.iter().flat_map(|hunk| self.removed_by(hunk));
        let are_own = removed.all(|&id| self.uncommitted_credit(id).is_some_and(|it| it.author == author.session));
        if are_own { Some(hunks) } else { None }
    }

    /// Plans content whose rest may follow. That it is short doesn't make it a copy of a shorter revision.
    pub fn plan_prefix(&self, start: &Snapshot, author: &Author) -> Patch {
        self.plan_lines(start, author, |new| self.hunks(0, self.changes(0, new), new, author, RevivalScope::of(author)))
    }

    fn plan_lines(&self, next: &Snapshot, author: &Author, hunks: impl FnOnce(&[&[u8]]) -> Vec<Hunk>) -> Patch {
        let (mut after, text) = next.normalized();
        if !after.exists {
            after.mode = self.shape().mode;
        }
        self.patch(hunks(&snapshot::lines(&next.body, &text)), after, author)
    }

    pub(super) fn patch(&self, mut hunks: Vec<Hunk>, after: Shape, author: &Author) -> Patch {
        self.note_hosts(&mut hunks);
        let mut patch = Patch { hunks, before: self.shape().clone(), after, credit: self.own_credit(author) };
        self.assign_credit(&mut patch, author);
        patch
    }

    /// How `new` differs from the live lines from index `start` on. Old lines are counted from the top of the file.
    pub(super) fn changes(&self, start: usize, new: &[&[u8]]) -> Vec<Change> {
        diff::changes(&self.texts_of(&self.live[start..]), new)
            .into_iter()
            .map(|change| change.shifted(start, 0))
            .collect()
    }

    /// Makes hunks of what [`Self::changes`] gave for that `start`.
    pub(super) fn hunks(
        &self,
        start: usize,
        changes: Vec<Change>,
        new: &[&[u8]],
        author: &Author,
        scope: RevivalScope,
    ) -> Vec<Hunk> {
        let mut changes = self.slide(start, changes, new, author);
        if author.is_formatter {
            changes = self.rejoined(&changes, new);
        }
        let mut hunks = Vec::with_capacity(changes.len());
        for change in changes {
            let added = &new[change.new];
            let revivals = self.revivals(change.old.clone(), added, author, scope);
            hunks.push(self.hunk(change.old, added, &revivals, author));
        }
        hunks
    }

    /// The hunk that puts `added` in the place of these live lines.
    pub(super) fn hunk(&self, old: Range<usize>, added: &[&[u8]], revivals: &[Revival], author: &Author) -> Hunk {
        let credit = self.own_credit(author);
        let removed = self.texts_of(&self.live[old.clone()]);
        let mut origins = origins(&removed, added, revivals);
        self.follow_replacements(old.start, &mut origins, author);
        if let Some(first) = origins.first_mut()
            && old.is_empty()
            && revivals.is_empty()
        {
            *first = self.follow_block(old.start, added, *first);
        }
        Hunk {
            at: old.start,
            removed: removed.iter().map(|text| Removed { text: text.to_vec(), credit }).collect(),
            added: added
                .iter()
                .zip(origins)
                .map(|(text, origin)| Added { text: text.to_vec(), credit, origin })
                .collect(),
        }
    }
}

/// Says of each of a hunk's `new` lines whether it comes back, replaces one of the `old` lines, or is simply new.
pub(super) fn origins(old: &[&[u8]], new: &[&[u8]], revivals: &[Revival]) -> Vec<Origin> {
    let mut origins = vec![Origin::New; new.len()];
    let ends = revivals.iter().map(|revival| (revival.after_removed, revival.added));
    let mut next_old = 0;
    let mut next_new = 0;
    // Replacements are paired between the lines that come back, which keeps the weave in order.
    for (old_end, new_end) in ends.chain([(old.len(), new.len())]) {
        for (removed, added) in diff::pair(&old[next_old..old_end], &new[next_new..new_end]) {
            origins[next_new + added] = Origin::Replaces(next_old + removed);
        }
        next_old = old_end;
        next_new = new_end + 1;
    }
    for revival in revivals {
        origins[revival.added] = Origin::Revives(revival.line);
    }
    origins
}
