//! A version of the file that is made of the weave's own lines, such as `HEAD` with some of the uncommitted work.

use rustc_hash::FxHashMap;

use super::diff::Change;
use super::revive::Revival;
use super::snapshot::Text;
use super::{
    Added, Credit, Hunk, LineId, Mark, Origin, Removed, Shape, Share, Snapshot, Weave, blocks, plan, snapshot,
};

#[derive(Clone)]
pub(super) struct Version {
    pub shape: Shape,
    /// The lines are in the weave's order.
    pub ids: Vec<LineId>,
    /// The lines that have gained or lost a comma, as they do on a branch of a JSON file.
    mended: FxHashMap<LineId, Vec<u8>>,
}

impl Version {
    pub fn new(shape: Shape, ids: Vec<LineId>) -> Self {
        Self { shape, ids, mended: FxHashMap::default() }
    }

    pub fn text<'a>(&'a self, weave: &'a Weave) -> Text<'a> {
        let lines = self.ids.iter().map(|id| self.mended.get(id).map_or(weave.text(*id), Vec::as_slice));
        Text { shape: self.shape.clone(), lines: lines.collect() }
    }

    pub fn snapshot(&self, weave: &Weave) -> Snapshot {
        Snapshot::from_lines(&self.shape, self.text(weave).lines.into_iter())
    }

    /// Gives this version with one of its [`Weave::changes_since`] made.
    pub fn with(&self, change: &Change, weave: &Weave) -> Self {
        let mut version = self.clone();
        for id in version.ids.splice(change.old.clone(), weave.live[change.new.clone()].iter().copied()) {
            version.mended.remove(&id);
        }
        if !version.ids.is_empty() {
            version.shape.exists = true;
        }
        version
    }
}

/// One line of the file that some hunks are to make.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    Known(LineId),
    New(&'a [u8]),
    /// A removed line that stays so. It only tells where among the removed lines the new ones go.
    Absent(LineId),
}

impl Weave {
    /// `HEAD` with the work that is `taken`, as a branch would have it.
    pub(super) fn version(&self, taken: impl Fn(&Mark) -> bool) -> Version {
        let (shape, ids) = self.shipped_lines(|_, mark| if taken(mark) { Share::Shipping } else { Share::LeftOut });
        let mut version = Version::new(shape, ids);
        if version.ids.iter().all(|&id| self.line(id).in_head) && version.ids.len() == self.committed_lines().count() {
            return version;
        }
        let parsing = self.parsing(version.snapshot(self));
        let (_, text) = parsing.normalized();
        for (&id, line) in version.ids.iter().zip(snapshot::lines(&parsing.body, &text)) {
            if line.trim_ascii_end() != self.text(id).trim_ascii_end() {
                version.mended.insert(id, line.to_vec());
            }
        }
        version
    }

    pub(super) fn committed_lines(&self) -> impl Iterator<Item = LineId> + '_ {
        self.all().filter(|&id| self.line(id).in_head)
    }

    /// Each line's place among all the lines, by its number.
    pub(super) fn positions(&self) -> Vec<usize> {
        let mut positions = vec![0; self.lines.len()];
        for (position, id) in self.all().enumerate() {
            positions[id.index()] = position;
        }
        positions
    }

    /// How `new` differs from `old`, by the lines' identity.
    pub(super) fn changes_between(&self, old: &Version, new: &Version) -> Vec<Change> {
        let positions = self.positions();
        let mut changes = Vec::new();
        let mut open = Change { old: 0..0, new: 0..0 };
        loop {
            match (old.ids.get(open.old.end), new.ids.get(open.new.end)) {
                (None, None) => break,
                (Some(a), Some(b)) if a == b && old.mended.get(a) == new.mended.get(b) => {
                    let next =
                        Change { old: open.old.end + 1..open.old.end + 1, new: open.new.end + 1..open.new.end + 1 };
                    if !open.is_empty() {
                        changes.push(open);
                    }
                    open = next;
                }
                // The line is the same, but has another comma.
                (Some(a), Some(b)) if a == b => {
                    open.old.end += 1;
                    open.new.end += 1;
                }
                (Some(a), Some(b)) if positions[a.index()] < positions[b.index()] => open.old.end += 1,
                (Some(_), None) => open.old.end += 1,
                (_, Some(_)) => open.new.end += 1,
            }
        }
        if !open.is_empty() {
            changes.push(open);
        }
        changes
    }

    /// Whether two neighbouring lines belong to separate changes. Where whole blocks change, each landing is one.
    fn are_separate_work(&self, above: LineId, below: LineId, is_about_blocks: bool) -> bool {
        let Some(upper) = self.line(above).marks().last() else { return false };
        let Some(lower) = self.line(below).marks().last() else { return false };
        let is_other_work =
            upper.credit.ships_with != lower.credit.ships_with || (is_about_blocks && upper.rev != lower.rev);
        let is_replacement = self.line(below).is_live() && self.line(below).replaces().is_some();
        is_other_work && !is_replacement
    }

    /// What has been done to a version since, as changes that give the live lines. Work that only touches other work is
    /// a change of its own, if it is another session's or is about other blocks.
    pub(super) fn changes_since(&self, base: &Version) -> Vec<Change> {
        let positions = self.positions();
        let old_texts = base.text(self).lines;
        let mut changes = Vec::new();
        for run in self.changes_between(base, &Version::new(self.shape().clone(), self.live.clone())) {
            let removed = &old_texts[run.old.clone()];
            let added = self.texts_of(&self.live[run.new.clone()]);
            if added == removed {
                continue;
            }
            let is_about_blocks = blocks::has_body(removed) && !blocks::share_a_heading(removed, &added);
            let mut lines = [&base.ids[run.old.clone()], &self.live[run.new.clone()]].concat();
            lines.sort_by_key(|id| positions[id.index()]);
            lines.dedup();
            let mut last = Change { old: run.old.start..run.old.start, new: run.new.start..run.new.start };
            for part in lines.chunk_by(|&above, &below| !self.are_separate_work(above, below, is_about_blocks)) {
                last = Change { old: last.old.end..last.old.end, new: last.new.end..last.new.end };
                for id in part {
                    if base.ids.get(last.old.end) == Some(id) {
                        last.old.end += 1;
                    }
                    if self.live.get(last.new.end) == Some(id) {
                        last.new.end += 1;
                    }
                }
                changes.push(last.clone());
            }
        }
        changes
    }

    pub(super) fn is_in_order(&self, wanted: &[Wanted]) -> bool {
        let positions = self.positions();
        let known = wanted.iter().filter_map(|line| match *line {
            Wanted::Known(id) | Wanted::Absent(id) => Some(positions[id.index()]),
            Wanted::New(_) => None,
        });
        known.is_sorted_by(|a, b| a < b)
    }

    /// Counts the live lines above a line, given the [`Self::positions`] of all.
    fn live_above(&self, id: LineId, positions: &[usize]) -> usize {
        self.live.partition_point(|live| positions[live.index()] < positions[id.index()])
    }

    /// The hunks that leave just these lines, of which the known ones must be in the weave's order.
    pub(super) fn hunks_for(&self, wanted: &[Wanted], credit: Credit) -> Vec<Hunk> {
        let positions = self.positions();
        let mut hunks = Vec::new();
        let mut next_live = 0;
        let mut next_wanted = 0;
        for index in 0..=wanted.len() {
            let kept = match wanted.get(index) {
                None => self.live.len(),
                Some(&Wanted::Known(id)) if self.live.get(next_live) == Some(&id) => next_live,
                Some(&Wanted::Known(id)) if self.line(id).is_live() => self.live_above(id, &positions),
                Some(_) => continue,
            };
            let between = &wanted[next_wanted..index];
            if next_live < kept || between.iter().any(|line| !matches!(line, Wanted::Absent(_))) {
                let removed = self.texts_of(&self.live[next_live..kept]);
                let added = self.additions(&removed, between, |id| self.live_above(id, &positions) - next_live, credit);
                let removed = removed.iter().map(|text| Removed { text: text.to_vec(), credit }).collect();
                hunks.push(Hunk { at: next_live, removed, added });
            }
            next_live = kept + 1;
            next_wanted = index + 1;
        }
        hunks
    }

    /// Makes one hunk's added lines. `removed_above` says how many of its removed lines stand above a line of the
    /// weave.
    fn additions(
        &self,
        removed: &[&[u8]],
        wanted: &[Wanted],
        removed_above: impl Fn(LineId) -> usize,
        credit: Credit,
    ) -> Vec<Added> {
        let mut texts = Vec::new();
        let mut revivals = Vec::new();
        for (index, &line) in wanted.iter().enumerate() {
            match line {
                Wanted::New(text) => texts.push(text),
                Wanted::Known(id) | Wanted::Absent(id) => {
                    texts.push(self.text(id));
                    revivals.push(Revival { line: id, after_removed: removed_above(id), added: index });
                }
            }
        }
        let mut added = Vec::new();
        let mut absent_above = None;
        for ((line, text), origin) in wanted.iter().zip(&texts).zip(plan::origins(removed, &texts, &revivals)) {
            if let Wanted::Absent(id) = *line {
                absent_above = Some(id);
                continue;
            }
            let origin = match (origin, absent_above.take()) {
                (Origin::New, Some(absent)) => Origin::Follows(absent),
                _ => origin,
            };
            added.push(Added { text: text.to_vec(), credit, origin });
        }
        added
    }
}
