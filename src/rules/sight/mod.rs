//! Which lines of a file a session has been shown, and what of the rest a patch would undo. Pure.

mod finding;
mod passage;
mod shown;
#[cfg(test)]
mod tests;
mod transcript;

use crate::rules::weave::{Epoch, Line, LineId, Mark, Patch, Shape, Step, Weave};
use crate::rules::{Revision, SessionId};

pub use passage::Passage;
pub use shown::Shown;
pub use transcript::Transcript;

/// How many lines of a landing are searched for one line's replacement, so that a verdict's work stays linear.
const REPLACEMENT_SEARCH: usize = 256;

#[derive(Debug, Clone)]
pub struct Sight {
    pub session: SessionId,
    /// It has seen all of this revision.
    pub bookmark: Option<Revision>,
    pub shown: Shown,
    /// What the writing shell has taken into a variable.
    pub captured: Shown,
    /// The revision that a harness with no hooks read after its refusal, of which its model may have got any part.
    pub reread: Revision,
    /// Without a bookmark, the session has seen what was committed by this epoch.
    pub started: Epoch,
}

impl Sight {
    pub fn new(session: SessionId, bookmark: Option<Revision>) -> Self {
        let (shown, captured, reread, started) = Default::default();
        Self { session, bookmark, shown, captured, reread, started }
    }

    /// The landing in which this session would have had to see the mark. To tidy another's line is not to see it.
    fn news_of(&self, weave: &Weave, mark: &Mark) -> Option<Revision> {
        let is_own = mark.credit.author == self.session;
        let rev = match weave.step(mark.rev).is_some_and(|step| step.actor == self.session) {
            true => {
                (!is_own && mark.credit.reformat.is_none() && mark.credit.since < mark.rev).then_some(mark.credit.since)
            }
            false => Some(mark.rev),
        };
        rev.filter(|&rev| Some(rev) > self.bookmark)
    }

    fn has_seen(&self, weave: &Weave, id: LineId, mark: &Mark) -> bool {
        self.news_of(weave, mark).is_none() || self.shown.has(mark.rev, id) || self.captured.has(mark.rev, id)
    }

    /// The landing of the line's last mark, if this session hasn't seen it, and whether the line looked different before.
    /// Another's tidying of its own lines doesn't show: it may go on changing them, but not put them back as they were.
    fn missed(&self, weave: &Weave, id: LineId) -> Option<(Revision, bool)> {
        let line = weave.line(id);
        let (marks, committed) = (line.marks(), self.committed(line));
        let seen = marks[committed..]
            .iter()
            .rposition(|mark| self.has_seen(weave, id, mark))
            .map_or(committed, |index| committed + index + 1);
        let is_tidying = |mark: &Mark| mark.credit.author == self.session && mark.credit.reformat.is_none();
        let known = marks[seen..].iter().rposition(is_tidying).map_or(seen, |index| seen + index + 1);
        Some((self.news_of(weave, marks[seen..].last()?)?, line.live_after(known) != line.is_live()))
    }

    /// Whether this session hasn't seen the line's last mark. Unlike [`Self::missed`], it reads no other.
    pub fn has_missed(&self, weave: &Weave, id: LineId) -> bool {
        let line = weave.line(id);
        let last = line.marks().get(self.committed(line)..).and_then(<[Mark]>::last);
        last.is_some_and(|mark| !self.has_seen(weave, id, mark))
    }

    /// How many of the line's marks count as seen for having been committed.
    fn committed(&self, line: &Line) -> usize {
        if self.bookmark.is_none() { line.committed_by(self.started) } else { 0 }
    }

    /// Whether a live line is one that this session hasn't seen.
    pub fn is_unseen(&self, weave: &Weave, id: LineId) -> bool {
        self.missed(weave, id).is_some_and(|(_, shows)| shows)
    }

    /// Others' landings above the bookmark, as far as they still show in the file, oldest first.
    pub fn unseen<'a>(&'a self, weave: &'a Weave) -> impl DoubleEndedIterator<Item = Revision> + 'a {
        let reshaped = self.unseen_reshaping(weave);
        let shows = move |(rev, step): &(Revision, &Step)| {
            // Only a line's last landing reads its history, or a long one would be read once for each.
            let shows_in = |&id: &LineId| match weave.line(id).marks().last() {
                Some(last) if last.rev == *rev => self.is_unseen(weave, id),
                // It lives on in the form that this session's tidying gave it.
                Some(last) => self.news_of(weave, last) == Some(*rev) && self.has_missed(weave, id),
                None => false,
            };
            reshaped == Some(*rev) || step.touched.iter().any(shows_in)
        };
        weave.steps_by_others(self.session, self.bookmark.unwrap_or_default()).filter(shows).map(|(rev, _)| rev)
    }

    /// Whether no write by this session could undo anything unseen.
    pub fn is_complete(&self, weave: &Weave) -> bool {
        !self.has_missed_a_line(weave) && self.unseen(weave).next().is_none()
    }

    /// The landing in which a live line came back, if another had deleted it and this session has seen neither.
    /// A read that didn't count may have found the file without it. Had the line been replaced, such a copy would give
    /// itself away by the replacement.
    fn missed_return(&self, weave: &Weave, id: LineId) -> Option<Revision> {
        let line = weave.line(id);
        let [.., gone, back] = &line.marks()[self.committed(line)..] else { return None };
        let is_missed = line.is_live() && !self.has_seen(weave, id, gone) && !self.has_seen(weave, id, back);
        if !is_missed || gone.credit.author == self.session {
            return None;
        }
        // A replacement follows the line that it replaces, or that line follows it when it returns.
        let is_its_replacement =
            |&other: &LineId| weave.lineage(other).nth(1) == Some(id) || weave.lineage(id).nth(1) == Some(other);
        let was_replaced = weave.step(gone.rev)?.touched.iter().take(REPLACEMENT_SEARCH).any(is_its_replacement);
        (!was_replaced).then_some(back.rev)
    }

    /// Whether a line has come and gone unseen, or gone and come back. That doesn't show, but a read that didn't count
    /// may have caught it.
    pub fn has_missed_a_line(&self, weave: &Weave) -> bool {
        let others = weave.steps_by_others(self.session, self.bookmark.unwrap_or_default());
        let mut lines = others.rev().flat_map(|(_, step)| &step.touched);
        lines.any(|&id| match weave.line(id).is_live() {
            true => self.missed_return(weave, id).is_some(),
            false => self.has_missed(weave, id),
        })
    }

    /// The changes of shape since the last one that this session has seen, newest first.
    fn missed_reshapings<'a>(&'a self, weave: &'a Weave) -> impl Iterator<Item = (&'a Mark, &'a Shape, &'a Shape)> {
        let committed = |change| self.bookmark.is_none() && weave.reshaping_committed_by(change, self.started);
        weave
            .reshapings()
            .rev()
            .take_while(move |&change| self.news_of(weave, change.0).is_some() && !committed(change))
    }

    /// The last unseen create, delete, move or change of mode, unless the file is back to how it was.
    fn unseen_reshaping(&self, weave: &Weave) -> Option<Revision> {
        let mut missed = self.missed_reshapings(weave);
        let last = missed.next()?;
        let (_, known, _) = missed.last().unwrap_or(last);
        (known != weave.shape()).then_some(last.0.rev)
    }

    /// The unseen landing that gave the last line its newline or took it away.
    fn missed_ending(&self, weave: &Weave) -> Option<Revision> {
        self.missed_reshapings(weave)
            .find(|(_, before, after)| changes_ending(before, after))
            .map(|(mark, ..)| mark.rev)
    }

    /// That landing, if the patch reverses just it. Whoever writes a new last line chooses how it ends, and anyone
    /// may end a line that another began.
    fn undone_ending(&self, weave: &Weave, patch: &Patch) -> Option<Revision> {
        let writes_the_end = patch.hunks.last().is_some_and(|hunk| hunk.at + hunk.removed.len() == weave.live().len());
        if !changes_ending(&patch.before, &patch.after)
            || writes_the_end
            || self.is_unseen(weave, *weave.live().last()?)
        {
            return None;
        }
        self.missed_ending(weave)
    }

    /// The unseen landings whose lines the patch would remove, alter or bring back.
    pub fn undone_by(&self, weave: &Weave, patch: &Patch) -> Vec<Revision> {
        let sets_mode = |&rev: &Revision| {
            weave.shape_at(rev.previous()).exists && weave.shape_at(rev.previous()).mode != weave.shape_at(rev).mode
        };
        let resets_mode = patch.before.exists && patch.before.mode != patch.after.mode;
        let mut undone = Vec::from_iter(resets_mode.then(|| self.unseen_reshaping(weave)).flatten().filter(sets_mode));
        undone.extend(self.undone_ending(weave, patch));
        for hunk in &patch.hunks {
            // With fewer new lines than old ones, some line is deleted outright.
            let alters = hunk.fresh() >= hunk.removed.len();
            for &id in &weave.live()[hunk.at..][..hunk.removed.len()] {
                let may_alter = |rev| alters && rev <= self.reread && weave.text(id).ends_with(b"\n");
                undone.extend(
                    self.missed(weave, id).filter(|&(rev, shows)| shows && !may_alter(rev)).map(|(rev, _)| rev),
                );
                undone.extend(self.missed_return(weave, id).filter(|&rev| !may_alter(rev)));
            }
            undone.extend(hunk.revived().filter_map(|id| self.missed(weave, id)).map(|(rev, _)| rev));
        }
        undone
    }
}

fn changes_ending(before: &Shape, after: &Shape) -> bool {
    (before.unterminated == 0) != (after.unterminated == 0)
}
