//! Recognises content that was made from an earlier state of the file, and plans it from there.
//!
//! A diff against the file as it is may pair the copy's braces with another block's, and so hide
//! that the copy brings lines back. A diff against what it was copied from can't.

use std::cmp::Reverse;
use std::num::Wrapping;

use rustc_hash::FxHashSet;

use super::borders::Texts;
use super::diff::{self, Change};
use super::distance::{Balance, Measure};
use super::long_lines::{Among, weight};
use super::revive::Revival;
use super::{Author, Basis, Hunk, Line, LineId, Weave};
use crate::rules::{Revision, SessionId};

/// This many of the likeliest revisions are compared line by line.
const MAX_COMPARED: usize = 4;

/// What git or `ortak restore` writes is looked for this many landings back.
const RESTORED_DEPTH: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(super) enum Source {
    Head,
    Revision(Revision),
    /// The content comes from that session's copy. Its own later landings are in the copy, or it may drop them.
    Copy(Basis, SessionId),
}

impl Weave {
    /// What `new` was made from, if not the file as it is, from which it differs by `changes`.
    pub(super) fn source(&self, changes: &[Change], new: &[&[u8]], author: &Author) -> Option<Source> {
        if changes.is_empty() || new.is_empty() {
            return None;
        }
        // Making a file anew that one has deleted oneself comes to the same as writing over it.
        let has_deleted_it =
            !self.shape().exists && self.step(self.rev()).is_some_and(|step| step.actor == author.session);
        if has_deleted_it && author.session.is_agent() && !author.is_restoring {
            return Some(Source::Revision(self.rev().previous()));
        }
        if let Some(seen) = author.behind
            && let Some(rev) = self.copied_from(changes, new, seen, author.session)
        {
            return Some(self.copy(rev, author.session));
        }
        if let Some(began_at) = author.began_at {
            return Some(Source::Revision(began_at));
        }
        if author.behind.is_some() {
            return None;
        }
        self.restored(changes, new, if author.is_restoring { RESTORED_DEPTH } else { 1 })
    }

    /// Finds the revision from `seen` on that `new` is a copy of, by either measure.
    pub(super) fn copied_from(
        &self,
        changes: &[Change],
        new: &[&[u8]],
        seen: Revision,
        session: SessionId,
    ) -> Option<Revision> {
        self.nearest_copy(Measure::Changed, changes, new, seen, session)
            .or_else(|| self.nearest_copy(Measure::Typed, changes, new, seen, session))
    }

    fn copy(&self, rev: Revision, session: SessionId) -> Source {
        Source::Copy(Basis { rev, own_up_to: self.rev() }, session)
    }

    pub(super) fn lines_of(&self, basis: Basis, session: SessionId) -> impl Iterator<Item = &[u8]> {
        self.lines_in(Source::Copy(basis, session)).map(|id| self.text(id))
    }

    fn has(&self, source: Source, line: &Line) -> bool {
        match source {
            Source::Head => line.in_head,
            Source::Revision(rev) => line.was_live_at(rev),
            Source::Copy(Basis { rev, own_up_to }, session) => {
                let last = line.marks().iter().rposition(|mark| {
                    mark.rev <= rev
                        || (mark.rev <= own_up_to && self.step(mark.rev).is_some_and(|step| step.actor == session))
                });
                line.live_after(last.map_or(0, |index| index + 1))
            }
        }
    }

    fn lines_in(&self, source: Source) -> impl Iterator<Item = LineId> {
        self.all().filter(move |&id| self.has(source, self.line(id)))
    }

    fn is_exactly(&self, source: Source, new: &[&[u8]]) -> bool {
        let among = Among::new(new);
        self.lines_in(source).map(|id| self.text_if_among(id, &among)).eq(new.iter().copied())
    }

    /// Gives `HEAD` or one of the last `depth` revisions, if `new` is exactly that.
    fn restored(&self, changes: &[Change], new: &[&[u8]], depth: usize) -> Option<Source> {
        // Sums of weights rule out nearly all of them, with no walk through the history.
        if self.weight_of_head() == new.iter().map(|text| weight(text)).sum() && self.is_exactly(Source::Head, new) {
            return Some(Source::Head);
        }
        let mut wanted_growth = Wrapping(0);
        for change in changes {
            for &id in &self.live[change.old.clone()] {
                wanted_growth -= weight(self.text_or_stub(id));
            }
            for text in &new[change.new.clone()] {
                wanted_growth += weight(text);
            }
        }
        // This is how much more the revision before each landing weighs than the file does now.
        let mut growth = Wrapping(0);
        for (rev, step) in self.steps_after(Revision::BASELINE).rev().take(depth) {
            for &id in &step.touched {
                if self.line(id).was_live_at(rev) {
                    growth -= weight(self.text_or_stub(id));
                } else {
                    growth += weight(self.text_or_stub(id));
                }
            }
            let source = Source::Revision(rev.previous());
            if growth == wanted_growth && self.is_exactly(source, new) {
                return Some(source);
            }
        }
        None
    }

    /// The revision from `seen` on that `new` is nearest to, if it is nearer to that than to the file as it is.
    fn nearest_copy(
        &self,
        measure: Measure,
        changes: &[Change],
        new: &[&[u8]],
        seen: Revision,
        session: SessionId,
    ) -> Option<Revision> {
        let mut least = measure.distance(changes, new);
        if least == 0 {
            return None;
        }
        let mut balance = Balance::new(measure, changes);
        for change in changes {
            for &id in &self.live[change.old.clone()] {
                balance.count(self.text_or_stub(id), 1);
            }
            for text in &new[change.new.clone()] {
                balance.count(text, -1);
            }
        }
        let mut likely = Vec::new();
        let mut own = FxHashSet::default();
        let (first, _) = self.steps_by_others(session, seen).next()?;
        for (rev, step) in self.steps_after(first.previous()).rev() {
            if step.actor == session {
                own.extend(step.touched.iter().copied());
                continue;
            }
            for &id in step.touched.iter().filter(|id| !own.contains(*id)) {
                balance.count(self.text_or_stub(id), if self.line(id).was_live_at(rev) { -1 } else { 1 });
            }
            if balance.total < least {
                likely.push((balance.total, Reverse(rev.previous())));
            }
        }
        // Moved lines leave the balance as it is, so the oldest is compared whatever its rank.
        let oldest = likely.last().copied();
        likely.sort_unstable();
        likely.truncate(MAX_COMPARED);
        if let Some(oldest) = oldest
            && !likely.contains(&oldest)
        {
            likely.push(oldest);
        }
        let among = Among::new(new);
        let mut nearest = None;
        for (at_least, Reverse(rev)) in likely {
            if at_least < least {
                let lines = self.lines_in(self.copy(rev, session));
                let old: Vec<_> = lines.map(|id| self.text_if_among(id, &among)).collect();
                let found = measure.distance(&diff::changes(&old, new), new);
                if found < least {
                    nearest = Some(rev);
                    least = found;
                }
            }
        }
        nearest
    }

    /// The hunks that turn the file into `new`, in which the source's lines are the very lines that it had.
    pub(super) fn hunks_from(&self, source: Source, new: &[&[u8]], author: &Author) -> Vec<Hunk> {
        let order: Vec<_> = self.all().collect();
        let pairs = self.match_between(&[], &order, new, |id| self.has(source, self.line(id)));
        let pairs = self.match_between(&pairs, &order, new, |id| self.line(id).is_live());
        let pairs = self.match_between(&pairs, &order, new, |id| {
            let missed = author.behind.zip(self.line(id).marks().last());
            missed.is_some_and(|(seen, mark)| self.may_have_missed(mark, seen, author))
                && diff::is_significant(self.text_or_stub(id))
        });
        let mut hunks = Vec::new();
        let mut revivals = Vec::new();
        // The hunk that is being gathered starts at these indexes among the live lines and in `new`.
        let mut old_start = 0;
        let mut new_start = 0;
        let mut live_above = 0;
        let mut counted = 0;
        for (position, new_at) in pairs.into_iter().chain([(order.len(), new.len())]) {
            live_above += order[counted..position].iter().filter(|&&id| self.line(id).is_live()).count();
            counted = position;
            if let Some(&line) = order.get(position)
                && !self.line(line).is_live()
            {
                revivals.push(Revival { line, after_removed: live_above - old_start, added: new_at - new_start });
                continue;
            }
            if old_start != live_above || new_start != new_at {
                hunks.push(self.hunk(old_start..live_above, &new[new_start..new_at], &revivals, author));
                revivals.clear();
            }
            old_start = live_above + 1;
            new_start = new_at + 1;
        }
        hunks
    }

    /// Adds to the pairs of indexes in `order` and in `new` the candidates that match between them.
    pub(super) fn match_between(
        &self,
        pairs: &[(usize, usize)],
        order: &[LineId],
        new: &[&[u8]],
        is_candidate: impl Fn(LineId) -> bool,
    ) -> Vec<(usize, usize)> {
        let among = Among::new(new);
        let mut more = Vec::with_capacity(new.len() + 1);
        let mut next_old = 0;
        let mut next_new = 0;
        for &(old_end, new_end) in pairs.iter().chain([&(order.len(), new.len())]) {
            if next_old < old_end && next_new < new_end {
                let candidates: Vec<_> = (next_old..old_end).filter(|&index| is_candidate(order[index])).collect();
                let texts: Vec<_> = candidates.iter().map(|&index| self.text_if_among(order[index], &among)).collect();
                for (candidate, line) in (Texts { old: &texts, new: &new[next_new..new_end] }).matches() {
                    more.push((candidates[candidate], next_new + line));
                }
            }
            more.push((old_end, new_end));
            next_old = old_end + 1;
            next_new = new_end + 1;
        }
        // The last pair only stood for the end of the two lists.
        more.pop();
        more
    }
}
