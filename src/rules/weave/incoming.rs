//! Brings upstream's own change into the weave line by line, so that every other line stays the line that it was.

use std::collections::VecDeque;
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
    /// The sync's own landings are those after `rev_before`, up to `rev_after`.
    pub(super) rev_before: Revision,
    pub(super) rev_after: Revision,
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

    /// Gives each clash as lines of the file, and as lines of the commit's version.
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
        let merge = Merge {
            base: &self.arrival.base.text(self.weave),
            ours: &self.ours,
            theirs: &self.theirs,
            our_changes: &self.our_changes,
            their_changes: &self.arrival.changes,
            may_keep_both: &|lines| !self.may_be_upstream_in(lines),
        };
        merge.run(winner)
    }

    fn may_be_upstream_in(&self, lines: Range<usize>) -> bool {
        let mut marks = self.weave.live[lines].iter().filter_map(|&id| self.weave.line(id).uncommitted());
        marks.any(self.may_be_upstream)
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

    /// Plans the sync. Where our side wins, upstream's lines land and are then replaced by the owners of ours, whose
    /// branches then replace them too.
    pub fn sync(&self, winner: Side) -> SyncPlan {
        let upstream = Author { is_restoring: true, ..Author::plain(SessionId::UNKNOWN) };
        let taken = self.merge(Side::Theirs);
        let mut their_ids = self.their_ids(&taken);
        let mut trial = Trial { weave: self.weave.clone(), patches: Vec::new() };
        let wanted = self.wanted(&taken, &their_ids);
        let Planned { patch, keeps_identity } = trial.weave.patch_for(&wanted, taken.shape, &upstream);
        trial.land(patch);
        if keeps_identity {
            // The weave has numbered upstream's new lines in their order.
            let mut next_id = self.weave.lines.len() as u32;
            for pick in &taken.picks {
                if let Pick::Theirs(line) = *pick
                    && their_ids[line].is_none()
                {
                    their_ids[line] = Some(LineId(next_id));
                    next_id += 1;
                }
            }
        }
        if winner == Side::Ours && !taken.clashes.is_empty() {
            let back = self.patch_back(&trial.weave, &their_ids, keeps_identity);
            trial.land(back);
        }
        trial.keep_commas_apart(&mut their_ids, &self.theirs);
        let carried = Carried {
            lines: their_ids.into_iter().flatten().collect(),
            passed: self.arrival.base.ids.iter().copied().filter(|&id| !self.weave.line(id).in_head).collect(),
            rev_before: self.weave.rev(),
            rev_after: trial.weave.rev(),
        };
        SyncPlan { content: trial.weave.current(), patches: trial.patches, carried }
    }

    /// Lists the merged file's lines, with the commit's lines that are deleted here in their places among them.
    fn wanted(&self, merged: &Merged, their_ids: &[Option<LineId>]) -> Vec<Wanted<'a>> {
        let weave = self.weave;
        let positions = weave.positions();
        let mut is_picked = vec![false; their_ids.len()];
        for pick in &merged.picks {
            if let Pick::Theirs(line) | Pick::Both { theirs: line, .. } = *pick {
                is_picked[line] = true;
            }
        }
        let mut absent = VecDeque::new();
        for (line, &id) in their_ids.iter().enumerate() {
            if let Some(id) = id
                && !is_picked[line]
                && !weave.line(id).is_live()
            {
                absent.push_back((line, id));
            }
        }
        let mut wanted = Vec::with_capacity(merged.picks.len());
        for pick in &merged.picks {
            let (id, their_line) = match *pick {
                Pick::Ours(ours) | Pick::Both { ours, .. } => (Some(weave.live[ours]), 0),
                Pick::Theirs(line) => (their_ids[line], line),
            };
            while let Some(&(absent_line, absent_id)) = absent.front() {
                let is_above = match id {
                    Some(id) => positions[absent_id.index()] < positions[id.index()],
                    None => absent_line < their_line,
                };
                if !is_above {
                    break;
                }
                wanted.push(Wanted::Absent(absent_id));
                absent.pop_front();
            }
            wanted.push(match id {
                Some(id) => Wanted::Known(id),
                None => Wanted::New(self.theirs.lines[their_line]),
            });
        }
        wanted
    }

    /// Plans the landing that puts our side of each clash back into a `weave` that has taken upstream's.
    fn patch_back(&self, weave: &Weave, their_ids: &[Option<LineId>], kept_identity: bool) -> Patch {
        let kept = self.merge(Side::Ours);
        let owners: Vec<_> =
            kept.clashes.iter().filter_map(|[ours, _]| Some(self.marks_at(ours).first()?.credit)).collect();
        let first = owners.first().copied().unwrap_or(weave.own_credit(&Author::plain(SessionId::UNKNOWN)));
        let author = Author { ships_with: first.ships_with, is_restoring: true, ..Author::plain(first.author) };
        let mut wanted = Vec::with_capacity(kept.picks.len());
        for pick in &kept.picks {
            wanted.push(match *pick {
                Pick::Ours(ours) | Pick::Both { ours, .. } if kept_identity => Wanted::Known(self.weave.live[ours]),
                Pick::Ours(ours) | Pick::Both { ours, .. } => Wanted::New(self.ours.lines[ours]),
                Pick::Theirs(line) => match their_ids[line] {
                    Some(id) if kept_identity => Wanted::Known(id),
                    _ => Wanted::New(self.theirs.lines[line]),
                },
            });
        }
        let mut back = weave.patch_for(&wanted, kept.shape, &author).patch;
        let is_one_each = back.hunks.len() == owners.len();
        for (number, hunk) in back.hunks.iter_mut().enumerate() {
            let revived = hunk.added.iter().find(|added| matches!(added.origin, Origin::Revives(_)));
            let owner = if is_one_each { owners[number] } else { revived.map_or(first, |added| added.credit) };
            for removed in &mut hunk.removed {
                removed.credit.author = owner.author;
                removed.credit.ships_with = owner.ships_with;
            }
            for added in &mut hunk.added {
                if !matches!(added.origin, Origin::Revives(_)) {
                    added.credit.author = owner.author;
                    added.credit.ships_with = owner.ships_with;
                }
            }
        }
        back
    }
}

/// A copy of the weave, and the patches that have been applied to it.
struct Trial {
    weave: Weave,
    patches: Vec<Patch>,
}

impl Trial {
    fn land(&mut self, patch: Patch) {
        if !patch.is_empty() {
            self.weave.apply(&patch, SessionId::UNKNOWN, Time(0));
            self.patches.push(patch);
        }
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
            let Some(line) = *id else { continue };
            if weave.text(line) == *their_text || !weave.line(line).is_live() {
                continue;
            }
            let at = weave.place_of(line);
            let tidied = Credit { since: credit.since.next(), reformat: Some(there.len() as u32 + 1), ..credit };
            *id = Some(LineId(first_new + there.len() as u32));
            there.push(replacement(at, weave.text(line), their_text, credit));
            back.push(replacement(at, their_text, weave.text(line), tidied));
        }
        for hunks in [there, back] {
            let shape = self.weave.shape().clone();
            self.land(Patch { hunks, before: shape.clone(), after: shape, credit });
        }
    }
}

fn replacement(at: usize, old: &[u8], new: &[u8], credit: Credit) -> Hunk {
    let added = vec![Added { text: new.to_vec(), credit, origin: Origin::Replaces(0) }];
    Hunk { at, removed: vec![Removed { text: old.to_vec(), credit }], added }
}

struct Planned {
    patch: Patch,
    /// Each known line is the very line that was asked for. That fails where a last line with no ending needs another
    /// in the weave, or where the lines' order isn't the weave's. The patch then comes from a diff.
    keeps_identity: bool,
}

impl Weave {
    /// Plans the patch that leaves these lines in a file of that shape.
    fn patch_for(&self, wanted: &[Wanted], shape: Shape, author: &Author) -> Planned {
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
            return Planned { patch: self.plan(&content, author), keeps_identity: false };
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
        Planned { patch, keeps_identity: true }
    }
}
