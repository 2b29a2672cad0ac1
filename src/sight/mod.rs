//! What a session has seen of a file, and what of the rest a patch would undo. Pure.

use crate::base::{Revision, SessionId};
use crate::weave::{Epoch, Line, Mark, Patch, Shape, Step, Weave};

#[derive(Debug, Clone)]
pub struct Sight {
    pub session: SessionId,
    pub bookmark: Option<Revision>,
    /// The revision of which the session may have been shown some lines.
    pub glance: Revision,
    /// Without a bookmark, the session has seen what was committed by this epoch.
    pub started: Epoch,
}

impl Sight {
    fn has_seen(&self, weave: &Weave, mark: &Mark) -> bool {
        Some(mark.rev) <= self.bookmark
            || (mark.credit.author == self.session && mark.credit.reformat.is_none())
            || weave.step(mark.rev).is_some_and(|step| step.actor == self.session)
    }

    /// The line's last mark, if this session hasn't seen it, and whether the line looked different before.
    fn missed<'a>(&self, weave: &Weave, line: &'a Line) -> Option<(&'a Mark, bool)> {
        let marks = line.marks();
        let committed = self.committed(line);
        let seen = marks[committed..]
            .iter()
            .rposition(|mark| self.has_seen(weave, mark))
            .map_or(committed, |index| committed + index + 1);
        marks[seen..].last().map(|mark| (mark, line.live_after(seen) != line.is_live()))
    }

    /// Whether this session hasn't seen the line's last mark. Unlike [`Self::missed`], it reads no other.
    fn has_missed(&self, weave: &Weave, line: &Line) -> bool {
        line.marks()
            .get(self.committed(line)..)
            .and_then(<[Mark]>::last)
            .is_some_and(|mark| !self.has_seen(weave, mark))
    }

    /// How many of the line's marks count as seen for having been committed.
    fn committed(&self, line: &Line) -> usize {
        if self.bookmark.is_none() { line.committed_by(self.started) } else { 0 }
    }

    /// Whether a live line is one that this session hasn't seen.
    pub fn is_unseen(&self, weave: &Weave, line: &Line) -> bool {
        self.missed(weave, line).is_some_and(|(_, shows)| shows)
    }

    /// Others' landings above the bookmark, as far as they still show in the file, oldest first.
    pub fn unseen<'a>(&'a self, weave: &'a Weave) -> impl DoubleEndedIterator<Item = Revision> + 'a {
        let reshaped = self.unseen_reshaping(weave);
        let shows = move |(rev, step): &(Revision, &Step)| {
            // Only a line's last landing reads its history, or a long one would be read once for each.
            let shows_in =
                |line: &Line| line.marks().last().is_some_and(|mark| mark.rev == *rev) && self.is_unseen(weave, line);
            reshaped == Some(*rev) || step.touched.iter().any(|&id| shows_in(weave.line(id)))
        };
        weave.steps_by_others(self.session, self.bookmark.unwrap_or_default()).filter(shows).map(|(rev, _)| rev)
    }

    /// Whether no write by this session could undo anything unseen.
    pub fn is_complete(&self, weave: &Weave) -> bool {
        !self.has_missed_a_line(weave) && self.unseen(weave).next().is_none()
    }

    /// Whether a line has come and gone unseen. It shows no longer, but a read that didn't count may have caught it.
    fn has_missed_a_line(&self, weave: &Weave) -> bool {
        let others = weave.steps_by_others(self.session, self.bookmark.unwrap_or_default());
        let mut lines = others.rev().flat_map(|(_, step)| &step.touched).map(|&id| weave.line(id));
        lines.any(|line| !line.is_live() && self.has_missed(weave, line))
    }

    /// The changes of shape since the last one that this session has seen, newest first.
    fn missed_reshapings<'a>(&'a self, weave: &'a Weave) -> impl Iterator<Item = (&'a Mark, &'a Shape, &'a Shape)> {
        let committed = |change| self.bookmark.is_none() && weave.reshaping_committed_by(change, self.started);
        weave.reshapings().rev().take_while(move |&change| !self.has_seen(weave, change.0) && !committed(change))
    }

    /// The last unseen create, delete, move or change of mode, unless the file is back to how it was.
    fn unseen_reshaping(&self, weave: &Weave) -> Option<Revision> {
        let mut missed = self.missed_reshapings(weave);
        let last = missed.next()?;
        let (_, known, _) = missed.last().unwrap_or(last);
        (known != weave.shape()).then_some(last.0.rev)
    }

    /// The unseen landing that gave the last line its newline or took it away, if the patch reverses just that.
    /// Whoever writes a new last line chooses how it ends, and anyone may end a line that another began.
    fn undone_ending(&self, weave: &Weave, patch: &Patch) -> Option<Revision> {
        let changes = |before: &Shape, after: &Shape| (before.unterminated == 0) != (after.unterminated == 0);
        let writes_the_end = patch.hunks.last().is_some_and(|hunk| hunk.at + hunk.removed.len() == weave.live().len());
        if !changes(&patch.before, &patch.after)
            || writes_the_end
            || self.is_unseen(weave, weave.line(*weave.live().last()?))
        {
            return None;
        }
        self.missed_reshapings(weave).find(|(_, before, after)| changes(before, after)).map(|(mark, ..)| mark.rev)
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
                let missed = self.missed(weave, weave.line(id));
                undone.extend(
                    missed
                        .filter(|(mark, shows)| {
                            *shows && !(alters && mark.rev <= self.glance && weave.text(id).ends_with(b"\n"))
                        })
                        .map(|(mark, _)| mark.rev),
                );
            }
            undone.extend(hunk.revived().filter_map(|id| self.missed(weave, weave.line(id))).map(|(mark, _)| mark.rev));
        }
        undone
    }
}
