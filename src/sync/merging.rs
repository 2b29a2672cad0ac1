//! Merges one incoming file with everyone's uncommitted lines. No I/O.

use rustc_hash::FxHashSet;

use crate::base::{SessionId, Time};
use crate::ledger::File;
use crate::publish::Arrivals;
use crate::weave::{self, Author, Clash, Mark, Origin, Patch, Share, Side, Snapshot, Weave, diff};

/// How much of two insertions is compared, and the share of it by which one counts as an edit of the other.
const COMPARED: usize = 2000;
const ALIKE_PERCENT: usize = 85;

pub struct Merger<'a> {
    file: &'a File,
    arrivals: &'a Arrivals,
    /// `HEAD` plus the uncommitted work that upstream has already, so that a reviewer's change to it and others'
    /// lines beside it are no conflict.
    pub base: Snapshot,
    pub ours: Snapshot,
    pub theirs: &'a Snapshot,
}

impl<'a> Merger<'a> {
    pub fn new(file: &'a File, theirs: &'a Snapshot, arrivals: &'a Arrivals) -> Self {
        // A piece of work is one publish, or what one session hasn't published.
        let piece = |mark: &Mark| (file.publish_of(mark).map(|published| published.publish), mark.credit.ships_with);
        let view = |pieces: &[_]| {
            file.weave.split(|mark| if pieces.contains(&piece(mark)) { Share::Shipping } else { Share::LeftOut })
        };
        let mut pieces: Vec<_> = file.weave.pending_marks().map(piece).collect();
        pieces.sort_unstable_by_key(|&(publish, session)| (publish.is_none(), publish, session));
        pieces.dedup();
        let (mut arrived, others): (Vec<_>, Vec<_>) =
            pieces.iter().partition(|(publish, _)| publish.is_some_and(|it| arrivals.publishes.contains(&it)));
        // A squash merge leaves no ancestry, and may hold several of a session's publishes.
        for (index, (_, session)) in others.iter().enumerate() {
            let more: Vec<_> =
                arrived.iter().chain(others[..=index].iter().filter(|other| other.1 == *session)).copied().collect();
            let (base, with) = (view(&arrived).after, view(&more));
            if with.needs.is_empty()
                && weave::merge(&base, &with.after, theirs, false)
                    .is_ok_and(|both| (both.mode, &both.body) == (theirs.mode, &theirs.body))
            {
                arrived = more;
            }
        }
        Self { file, arrivals, base: view(&arrived).after, ours: file.weave.current(), theirs }
    }

    pub fn merge(&self, winner: Option<Side>) -> Result<Snapshot, Vec<Clash>> {
        let weave = &self.file.weave;
        // An insertion that was published may be upstream in another form.
        let keep_both = |at: usize, ours: &[&[u8]], theirs: &[&[u8]]| {
            let marks = weave.live().iter().skip(at).take(ours.len()).filter_map(|&id| weave.line(id).uncommitted());
            let mut published = marks.filter_map(|mark| self.file.publish_of(mark)).peekable();
            published.peek().is_none()
                || !(published.any(|it| self.arrivals.sessions.contains(&it.session)) || are_alike(ours, theirs))
        };
        weave::merge_with([&self.base, &self.ours, self.theirs], winner, keep_both)
    }

    /// The uncommitted work that clashes there.
    pub fn marks_at(&self, Clash(lines): &Clash) -> Vec<&'a Mark> {
        let weave = &self.file.weave;
        let ids = lines.iter().flat_map(|lines| {
            weave.live()[lines.clone()].iter().copied().chain((lines.start..=lines.end).flat_map(|at| weave.gap(at)))
        });
        let marks: Vec<_> = ids.filter_map(|id| weave.line(id).uncommitted()).collect();
        if marks.is_empty() { weave.uncommitted().flatten().collect() } else { marks }
    }

    /// The landings that get the file to `merged`. Where our side has won these clashes, upstream's lines land and
    /// are replaced again by the owners of ours, whose branches then replace them too.
    pub fn patches(&self, merged: &Snapshot, won: &[Clash]) -> Vec<Patch> {
        let incoming =
            |weave: &Weave, to| weave.plan(to, &Author { is_restoring: true, ..Author::plain(SessionId::UNKNOWN) });
        let owners: Vec<_> = won.iter().filter_map(|clash| Some(self.marks_at(clash).first()?.credit)).collect();
        let Some((first, lost)) = owners.first().and_then(|first| Some((first, self.merge(Some(Side::Theirs)).ok()?)))
        else {
            return vec![incoming(&self.file.weave, merged)];
        };
        let (mut weave, there) = (self.file.weave.clone(), incoming(&self.file.weave, &lost));
        weave.apply(&there, SessionId::UNKNOWN, Time::now());
        let author = Author { ships_with: first.ships_with, is_restoring: true, ..Author::plain(first.author) };
        let mut back = weave.plan(merged, &author);
        let is_one_each = back.hunks.len() == owners.len();
        for (number, hunk) in back.hunks.iter_mut().enumerate() {
            let revived = hunk.added.iter().find(|it| matches!(it.origin, Origin::Revives(_))).map(|it| it.credit);
            let owner = if is_one_each { owners[number] } else { revived.unwrap_or(*first) };
            let fresh = hunk.added.iter_mut().filter(|it| !matches!(it.origin, Origin::Revives(_)));
            for credit in hunk.removed.iter_mut().map(|it| &mut it.credit).chain(fresh.map(|it| &mut it.credit)) {
                (credit.author, credit.ships_with) = (owner.author, owner.ships_with);
            }
        }
        vec![there, back]
    }
}

/// Whether one has all the other's words, or nearly all its letters.
fn are_alike(ours: &[&[u8]], theirs: &[&[u8]]) -> bool {
    let [a, b] =
        [ours, theirs].map(|lines| lines.iter().copied().flatten().copied().take(COMPARED).collect::<Vec<_>>());
    let [our_words, their_words] =
        [&a, &b].map(|text| diff::words(text).filter(|word| diff::is_significant(word)).collect::<FxHashSet<_>>());
    let shared = our_words.intersection(&their_words).count();
    (shared > 0 && shared == our_words.len().min(their_words.len()))
        || diff::matches(&a, &b).len() * 100 >= a.len().max(b.len()) * ALIKE_PERCENT
}
