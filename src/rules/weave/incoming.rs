//! Brings upstream's own change into the weave line by line, so that every other line stays the line that it was.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::arrival::{Arrival, Record};
use super::diff::{self, Change};
use super::merge::{Merge, Merged, Pick};
use super::snapshot::Text;
use super::version::Wanted;
use super::{
    Added, Author, Clash, Credit, Hunk, LineId, Mark, Normalized, Origin, Patch, Removed, Shape, Side, Snapshot, Weave,
};
use crate::rules::{Revision, SessionId, Time};

/// The file beside a newer commit's version of it.
pub struct Merger<'a> {
    weave: &'a Weave,
    ours: Text<'a>,
    theirs: Text<'a>,
    arrival: Arrival,
    our_changes: Vec<Change>,
    /// Whether the work of a mark may be upstream in another form, so that it can't stay beside upstream's insertion.
    may_be_upstream: &'a dyn Fn(&Mark) -> bool,
}

/// What a sync makes of one file.
pub struct SyncPlan {
    pub content: Snapshot,
    pub patches: Vec<Patch>,
    pub carried: Carried,
}

/// What a sync knows of the new `HEAD`'s lines, for the moment when `HEAD` has moved.
#[derive(Debug, Clone)]
pub struct Carried {
    pub(super) lines: Vec<LineId>,
    /// The uncommitted lines that upstream has taken, whether or not it still has them.
    pub(super) passed: FxHashSet<LineId>,
    /// The sync's own landings are those after the first of these revisions, up to the second.
    pub(super) revs: [Revision; 2],
}

impl<'a> Merger<'a> {
    pub fn new(
        weave: &'a Weave,
        theirs: &'a Normalized<'a>,
        record: Record,
        may_be_upstream: &'a dyn Fn(&Mark) -> bool,
    ) -> Self {
        let theirs = theirs.text();
        let arrival = weave.arrival(&theirs, record);
        Self::from_arrival(weave, theirs, arrival, may_be_upstream)
    }

    pub(super) fn from_arrival(
        weave: &'a Weave,
        theirs: Text<'a>,
        arrival: Arrival,
        may_be_upstream: &'a dyn Fn(&Mark) -> bool,
    ) -> Self {
        let ours = Text { shape: weave.shape().clone(), lines: weave.texts_of(&weave.live) };
        Self { weave, ours, theirs, our_changes: weave.changes_since(&arrival.base), arrival, may_be_upstream }
    }

    /// `HEAD` with the uncommitted work that the commit has.
    pub fn base(&self) -> Snapshot {
        self.arrival.base.snapshot(self.weave)
    }

    /// Each as lines of the file, and as lines of the commit's version.
    pub fn clashes(&self) -> Vec<[Clash; 2]> {
        self.merge(Side::Ours).clashes
    }

    /// The uncommitted work in these lines of the file.
    pub fn marks_at(&self, Clash(lines): &Clash) -> Vec<&'a Mark> {
        let weave = self.weave;
        let mut ids = Vec::new();
        if let Some(lines) = lines {
            ids.extend(&weave.live[lines.clone()]);
            ids.extend((lines.start..=lines.end).flat_map(|at| weave.gap(at)));
        }
        let marks: Vec<_> = ids.into_iter().filter_map(|id| weave.line(id).uncommitted()).collect();
        if marks.is_empty() { weave.uncommitted().flatten().collect() } else { marks }
    }

    pub(super) fn merge(&self, winner: Side) -> Merged {
        let may_keep_both = |lines: Range<usize>| {
            let mut marks = self.weave.live[lines].iter().filter_map(|&id| self.weave.line(id).uncommitted());
            !marks.any(self.may_be_upstream)
        };
        let merge = Merge {
            base: &self.arrival.base.text(self.weave),
            ours: &self.ours,
            theirs: &self.theirs,
            our_changes: &self.our_changes,
            their_changes: &self.arrival.changes,
            may_keep_both: &may_keep_both,
        };
        merge.run(winner)
    }

    /// Which line of the weave each of the commit's lines is, if any.
    pub(super) fn their_ids(&self, merged: &Merged) -> Vec<Option<LineId>> {
        let base = &self.arrival.base.ids;
        let mut ids = vec![None; self.theirs.lines.len()];
        for (old, new) in diff::unchanged(&self.arrival.changes, base.len()) {
            ids[new] = Some(base[old]);
        }
        for pick in &merged.picks {
            if let Pick::Both { ours, theirs } = *pick {
                ids[theirs] = Some(self.weave.live[ours]);
            }
        }
        ids
    }

    /// Where our side wins, upstream's lines land and are then replaced by the owners of ours, whose branches then
    /// replace them too.
    pub fn sync(&self, winner: Side) -> SyncPlan {
        let upstream = Author { is_restoring: true, ..Author::plain(SessionId::UNKNOWN) };
        let taken = self.merge(Side::Theirs);
        let mut their_ids = self.their_ids(&taken);
        let mut plan = Plan { weave: self.weave.clone(), patches: Vec::new() };
        let wanted = self.wanted(&taken, &their_ids);
        let first_new = self.weave.lines.len() as u32;
        let is_exact = plan.land(plan.weave.patch_for(&wanted, taken.shape, &upstream));
        if is_exact {
            let new =
                taken.picks.iter().filter_map(|pick| if let Pick::Theirs(line) = pick { Some(*line) } else { None });
            let new: Vec<_> = new.filter(|&line| their_ids[line].is_none()).collect();
            for (line, number) in new.into_iter().zip(first_new..) {
                their_ids[line] = Some(LineId(number));
            }
        }
        if winner == Side::Ours && !taken.clashes.is_empty() {
            let back = self.patch_back(&plan.weave, &their_ids, is_exact);
            plan.land(back);
        }
        plan.keep_commas_apart(&mut their_ids, &self.theirs);
        let content = plan.weave.current();
        let revs = [self.weave.rev(), plan.weave.rev()];
        let passed = self.arrival.base.ids.iter().copied().filter(|&id| !self.weave.line(id).in_head).collect();
        let carried = Carried { lines: their_ids.into_iter().flatten().collect(), passed, revs };
        SyncPlan { content, patches: plan.patches, carried }
    }

    /// The merged file's lines, with the commit's lines that are deleted here in their places among them.
    fn wanted(&self, merged: &Merged, their_ids: &[Option<LineId>]) -> Vec<Wanted<'a>> {
        let weave = self.weave;
        let positions = weave.positions();
        let mut is_picked = vec![false; their_ids.len()];
        for pick in &merged.picks {
            if let Pick::Theirs(line) | Pick::Both { theirs: line, .. } = *pick {
                is_picked[line] = true;
            }
        }
        let absent = their_ids.iter().enumerate().filter_map(|(line, id)| Some((line, (*id)?)));
        let mut absent = absent.filter(|&(line, id)| !is_picked[line] && !weave.line(id).is_live()).peekable();
        let mut wanted = Vec::with_capacity(merged.picks.len());
        for pick in &merged.picks {
            let (id, their_line) = match *pick {
                Pick::Ours(ours) | Pick::Both { ours, .. } => (Some(weave.live[ours]), 0),
                Pick::Theirs(line) => (their_ids[line], line),
            };
            let is_above = |&(line, other): &(usize, LineId)| match id {
                Some(id) => positions[other.0 as usize] < positions[id.0 as usize],
                None => line < their_line,
            };
            while let Some((_, other)) = absent.next_if(is_above) {
                wanted.push(Wanted::Absent(other));
            }
            wanted.push(id.map_or_else(|| Wanted::New(self.theirs.lines[their_line]), Wanted::Known));
        }
        wanted
    }

    /// The landing that puts our side of each clash back into a `weave` that has taken upstream's.
    fn patch_back(&self, weave: &Weave, their_ids: &[Option<LineId>], is_exact: bool) -> (Patch, bool) {
        let kept = self.merge(Side::Ours);
        let owners: Vec<_> =
            kept.clashes.iter().filter_map(|[ours, _]| Some(self.marks_at(ours).first()?.credit)).collect();
        let first = owners.first().copied().unwrap_or(weave.own_credit(&Author::plain(SessionId::UNKNOWN)));
        let author = Author { ships_with: first.ships_with, is_restoring: true, ..Author::plain(first.author) };
        let line = |pick: &Pick| match *pick {
            Pick::Ours(ours) | Pick::Both { ours, .. } if is_exact => Wanted::Known(self.weave.live[ours]),
            Pick::Ours(ours) | Pick::Both { ours, .. } => Wanted::New(self.ours.lines[ours]),
            Pick::Theirs(line) => match their_ids[line] {
                Some(id) if is_exact => Wanted::Known(id),
                _ => Wanted::New(self.theirs.lines[line]),
            },
        };
        let (mut back, is_exact) =
            weave.patch_for(&kept.picks.iter().map(line).collect::<Vec<_>>(), kept.shape, &author);
        let is_one_each = back.hunks.len() == owners.len();
        for (number, hunk) in back.hunks.iter_mut().enumerate() {
            let revived = hunk.added.iter().find(|it| matches!(it.origin, Origin::Revives(_))).map(|it| it.credit);
            let owner = if is_one_each { owners[number] } else { revived.unwrap_or(first) };
            let fresh = hunk.added.iter_mut().filter(|it| !matches!(it.origin, Origin::Revives(_)));
            for credit in hunk.removed.iter_mut().map(|it| &mut it.credit).chain(fresh.map(|it| &mut it.credit)) {
                credit.author = owner.author;
                credit.ships_with = owner.ships_with;
            }
        }
        (back, is_exact)
    }
}

/// A copy of the weave, and the patches that have been applied to it.
struct Plan {
    weave: Weave,
    patches: Vec<Patch>,
}

impl Plan {
    fn land(&mut self, (patch, is_exact): (Patch, bool)) -> bool {
        if !patch.is_empty() {
            self.weave.apply(&patch, SessionId::UNKNOWN, Time(0));
            self.patches.push(patch);
        }
        is_exact
    }

    /// A branch of a JSON file may have a line with another comma than the checkout's. Once that is merged, the line
    /// is `HEAD`'s, and the checkout's comma is only tidying. Two landings, which leave the file as it is, say so.
    fn keep_commas_apart(&mut self, their_ids: &mut [Option<LineId>], theirs: &Text) {
        let weave = &self.weave;
        let credit = weave.own_credit(&Author::plain(SessionId::UNKNOWN));
        let first_new = weave.lines.len() as u32;
        let mut there = Vec::new();
        let mut back = Vec::new();
        for (id, their_text) in their_ids.iter_mut().zip(&theirs.lines) {
            let Some(line) = id.filter(|&id| weave.text(id) != *their_text && weave.line(id).is_live()) else {
                continue;
            };
            let at = weave.place_of(line);
            let tidied = Credit { since: credit.since.next(), reformat: Some(there.len() as u32 + 1), ..credit };
            *id = Some(LineId(first_new + there.len() as u32));
            there.push(replacement(at, weave.text(line), their_text, credit));
            back.push(replacement(at, their_text, weave.text(line), tidied));
        }
        for hunks in [there, back] {
            let shape = self.weave.shape().clone();
            self.land((Patch { hunks, before: shape.clone(), after: shape, credit }, true));
        }
    }
}

fn replacement(at: usize, old: &[u8], new: &[u8], credit: Credit) -> Hunk {
    let added = vec![Added { text: new.to_vec(), credit, origin: Origin::Replaces(0) }];
    Hunk { at, removed: vec![Removed { text: old.to_vec(), credit }], added }
}

impl Weave {
    /// The patch that leaves these lines in a file of that shape, and whether it keeps to their identity. It doesn't
    /// where a last line with no ending needs another in the weave, or where the lines' order isn't the weave's.
    /// Those take a diff.
    fn patch_for(&self, wanted: &[Wanted], shape: Shape, author: &Author) -> (Patch, bool) {
        let mut lines = Vec::new();
        for line in wanted {
            match *line {
                Wanted::Known(id) => lines.push(self.text(id)),
                Wanted::New(text) => lines.push(text),
                Wanted::Absent(_) => {}
            }
        }
        let content = Snapshot::from_lines(&shape, lines.iter().copied());
        let (mut after, text) = content.normalized();
        if *text != *lines.concat() || !self.is_in_order(wanted) {
            return (self.plan(&content, author), false);
        }
        if !after.exists {
            after.mode = self.shape().mode;
        }
        let mut patch = Patch {
            hunks: self.hunks_for(wanted, self.own_credit(author)),
            before: self.shape().clone(),
            after,
            credit: self.own_credit(author),
        };
        self.assign_credit(&mut patch, author);
        (patch, true)
    }
}
