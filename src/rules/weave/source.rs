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

/// How many of the likeliest revisions are compared line by line.
const MAX_COMPARED: usize = 4;

/// How many landings back git's and `ortak restore`'s content is looked for.
const RESTORED_DEPTH: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(super) enum Source {
    Head,
    Revision(Revision),
    /// That session's own later landings are in its copy, or it may drop them.
    Copy(Basis, SessionId),
}

impl Weave {
    /// What `new` was made from, if not the file as it is, from which it differs by `changes`.
    pub(super) fn source(&self, changes: &[Change], new: &[&[u8]], author: &Author) -> Option<Source> {
        match author.behind {
            _ if changes.is_empty() || new.is_empty() => None,
            // Making a file anew that one has deleted oneself comes to the same as writing over it.
            _ if !self.shape().exists
                && self.step(self.rev()).is_some_and(|step| step.actor == author.session)
                && author.session.is_agent()
                && !author.is_restoring =>
            {
                Some(Source::Revision(self.rev().previous()))
            }
            Some(seen) => match self.copied_from(changes, new, seen, author.session) {
                Some(rev) => Some(self.copy(rev, author.session)),
                None => author.began_at.map(Source::Revision),
            },
            None if author.began_at.is_some() => author.began_at.map(Source::Revision),
            None => self.restored(changes, new, if author.is_restoring { RESTORED_DEPTH } else { 1 }),
        }
    }

    pub(super) fn copied_from(
        &self,
        changes: &[Change],
        new: &[&[u8]],
        seen: Revision,
        session: SessionId,
    ) -> Option<Revision> {
        [Measure::Changed, Measure::Typed]
            .into_iter()
            .find_map(|measure| self.nearest_copy(measure, changes, new, seen, session))
    }

    fn copy(&self, rev: Revision, session: SessionId) -> Source {
        Source::Copy(Basis { rev, own_up_to: self.rev() }, session)
    }

    pub(super) fn lines_of(&self, basis: Basis, session: SessionId) -> impl Iterator<Item = &[u8]> {
        self.texts_in(Source::Copy(basis, session))
    }

    fn has(&self, source: Source, line: &Line) -> bool {
        match source {
            Source::Head => line.in_head,
            Source::Revision(rev) => line.was_live_at(rev),
            Source::Copy(Basis { rev, own_up_to }, session) => {
                let is_own = |rev| rev <= own_up_to && self.step(rev).is_some_and(|step| step.actor == session);
                let last = line.marks().iter().rposition(|mark| mark.rev <= rev || is_own(mark.rev));
                line.live_after(last.map_or(0, |index| index + 1))
            }
        }
    }

    fn texts_in(&self, source: Source) -> impl Iterator<Item = &[u8]> {
        self.all().filter(move |&id| self.has(source, self.line(id))).map(|id| self.text(id))
    }

    /// `HEAD` or one of the last few revisions, if `new` is exactly that.
    fn restored(&self, changes: &[Change], new: &[&[u8]], depth: usize) -> Option<Source> {
        // A sum over the lines that differ rules out nearly all, with no walk through the history.
        let growth = |id: LineId, arrives: bool| if arrives { weight(self.brief(id)) } else { -weight(self.brief(id)) };
        let leaving = changes.iter().flat_map(|it| &self.live[it.old.clone()]).map(|&id| growth(id, false));
        let arriving = changes.iter().flat_map(|it| &new[it.new.clone()]).map(|text| weight(text));
        let wanted: Wrapping<u64> = leaving.chain(arriving).sum();
        let head =
            (self.weight_of_head() == new.iter().map(|text| weight(text)).sum()).then_some((Source::Head, wanted));
        let revisions =
            self.steps_after(Revision::BASELINE).rev().take(depth).scan(Wrapping(0), |grown, (rev, step)| {
                *grown +=
                    step.touched.iter().map(|&id| growth(id, !self.line(id).was_live_at(rev))).sum::<Wrapping<_>>();
                Some((Source::Revision(rev.previous()), *grown))
            });
        let alike = head.into_iter().chain(revisions).filter(|&(_, grown)| grown == wanted);
        alike.map(|(source, _)| source).find(|&source| self.texts_in(source).eq(new.iter().copied()))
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
        let (mut nearest, mut least) = (None, measure.distance(changes, new));
        if least == 0 {
            return None;
        }
        let mut balance = Balance::new(measure, changes);
        for change in changes {
            for &id in &self.live[change.old.clone()] {
                balance.count(self.brief(id), 1);
            }
            for text in &new[change.new.clone()] {
                balance.count(text, -1);
            }
        }
        let (mut likely, mut own) = (Vec::new(), FxHashSet::default());
        let first = self.steps_by_others(session, seen).next()?.0;
        for (rev, step) in self.steps_after(first.previous()).rev() {
            if step.actor == session {
                own.extend(step.touched.iter().copied());
                continue;
            }
            for &id in step.touched.iter().filter(|id| !own.contains(*id)) {
                balance.count(self.brief(id), if self.line(id).was_live_at(rev) { -1 } else { 1 });
            }
            if balance.total < least {
                likely.push((balance.total, Reverse(rev.previous())));
            }
        }
        // Moved lines leave the balance as it is, so the oldest is compared whatever its rank.
        let oldest = likely.last().copied();
        likely.sort_unstable();
        likely.truncate(MAX_COMPARED);
        likely.extend(oldest.filter(|oldest| !likely.contains(oldest)));
        let among = Among::new(new);
        for (at_least, Reverse(rev)) in likely {
            if at_least < least {
                let source = self.copy(rev, session);
                let lines = self.all().filter(|&id| self.has(source, self.line(id)));
                let old: Vec<_> = lines.map(|id| self.text_if_among(id, &among)).collect();
                let found = measure.distance(&diff::changes(&old, new), new);
                if found < least {
                    (nearest, least) = (Some(rev), found);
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
                && diff::is_significant(self.brief(id))
        });
        let (mut hunks, mut revivals) = (Vec::new(), Vec::new());
        let (mut start, mut place, mut passed) = ((0, 0), 0, 0);
        for (a, b) in pairs.into_iter().chain([(order.len(), new.len())]) {
            place += order[std::mem::replace(&mut passed, a)..a].iter().filter(|&&id| self.line(id).is_live()).count();
            if let Some(&line) = order.get(a).filter(|&&id| !self.line(id).is_live()) {
                revivals.push(Revival { line, after_removed: place - start.0, added: b - start.1 });
                continue;
            }
            if start != (place, b) {
                hunks.push(self.hunk(start.0..place, &new[start.1..b], &std::mem::take(&mut revivals), author));
            }
            start = (place + 1, b + 1);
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
        let (mut more, mut next) = (Vec::with_capacity(new.len() + 1), (0, 0));
        for &(a, b) in pairs.iter().chain([&(order.len(), new.len())]) {
            if next.0 < a && next.1 < b {
                let candidates: Vec<_> = (next.0..a).filter(|&index| is_candidate(order[index])).collect();
                let texts: Vec<_> = candidates.iter().map(|&index| self.text_if_among(order[index], &among)).collect();
                let found = Texts { old: &texts, new: &new[next.1..b] }.matches();
                more.extend(found.into_iter().map(|(a, b)| (candidates[a], next.1 + b)));
            }
            more.push((a, b));
            next = (a + 1, b + 1);
        }
        more.pop();
        more
    }
}
