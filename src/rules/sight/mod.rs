//! A session's *sight* of a file is which of its lines the session has been shown. From that follows what of the rest a
//! patch would undo.
//!
//! # Terms
//!
//! - A *bookmark* is a revision of which the session has seen everything. [`Shown`] is what it has seen above that.
//! - A session has *missed* a mark that another made and that it hasn't been shown.
//! - A missed change *shows* if the file still differs by it. A line that came and went again doesn't show.
//! - A [`Transcript`] is text that reached a model, and a [`Passage`] is a run of the file's lines that it holds.
//!
//! # Assumptions
//!
//! - A session knows its own changes. To tidy another's line is not to see it.
//! - A deletion has been seen only if the lines on both sides of it were shown together.
//! - Whoever calls this has decided that the text did reach the model. Nothing here knows of programs or harnesses.

mod finding;
mod passage;
mod shown;
#[cfg(test)]
mod tests;
mod transcript;

use smallvec::SmallVec;

use crate::rules::weave::{Credit, Epoch, Line, LineId, Mark, Patch, Reshaping, Shape, Weave};
use crate::rules::{Revision, SessionId};

pub use passage::Passage;
pub use shown::Shown;
pub use transcript::Transcript;

/// At most this many lines of a landing are searched for one line's replacement, so that a verdict's work stays linear.
const REPLACEMENT_SEARCH: usize = 256;

/// A line that a session hasn't seen is known as such through this many of its renames.
const MAX_RENAMES: usize = 16;

#[derive(Debug, Clone)]
pub struct Sight {
    pub session: SessionId,
    /// It has seen all of this revision.
    pub bookmark: Option<Revision>,
    pub shown: Shown,
    /// The writing shell has taken this much into a variable.
    pub captured: Shown,
    /// A harness with no hooks read this revision after its refusal, and its model may have got any part of it.
    pub reread: Revision,
    /// Without a bookmark, the session has seen what was committed by this epoch.
    pub started: Epoch,
}

/// A line's last change, which a session hasn't seen.
struct Missed {
    rev: Revision,
    /// The line isn't as the session last knew it.
    shows: bool,
}

impl Sight {
    pub fn new(session: SessionId, bookmark: Option<Revision>) -> Self {
        Self {
            session,
            bookmark,
            shown: Shown::default(),
            captured: Shown::default(),
            reread: Revision::BASELINE,
            started: Epoch::default(),
        }
    }

    /// Gives the landing above the bookmark in which this session would have had to see the mark. To tidy another's
    /// line is not to see it, and nor is to rename a word in it. `line` is absent for a mark on the shape.
    fn news_of(&self, weave: &Weave, line: Option<LineId>, mark: &Mark) -> Option<Revision> {
        let Credit { author, since, reformat, .. } = mark.credit;
        let made_it = weave.step(mark.rev).is_some_and(|step| step.actor == self.session);
        let rev = if !made_it {
            mark.rev
        } else if author != self.session && reformat.is_none() && since < mark.rev {
            since
        } else if Some(mark.rev) > self.bookmark {
            self.renamed_unseen(weave, line?, mark)?
        } else {
            return None;
        };
        if Some(rev) > self.bookmark { Some(rev) } else { None }
    }

    /// Gives the landing in which another wrote the line that this mark of the session's own has renamed a word in, if
    /// the session hadn't seen that line.
    fn renamed_unseen(&self, weave: &Weave, id: LineId, mark: &Mark) -> Option<Revision> {
        let is_new_form = weave.line(id).marks().first()?.rev == mark.rev;
        let mut old = if is_new_form { weave.lineage(id).nth(1)? } else { id };
        let mut rev = mark.rev;
        let mut swaps = SmallVec::<[_; MAX_RENAMES]>::new();
        for _ in 0..MAX_RENAMES {
            let (pair, written) = weave.replacement(old)?;
            let marks = weave.line(old).marks();
            if pair[0] != old || marks.last()?.rev != rev || marks.len() - 1 <= self.committed(weave.line(old)) {
                return None;
            }
            swaps.push(pair);
            if weave.step(written.rev)?.actor != self.session {
                let is_unseen = !self.has_seen(weave, old, written);
                return if is_unseen && swaps.iter().all(|&pair| weave.is_swap(pair)) {
                    Some(written.rev)
                } else {
                    None
                };
            }
            old = weave.lineage(old).nth(1)?;
            rev = written.rev;
        }
        None
    }

    fn has_seen(&self, weave: &Weave, id: LineId, mark: &Mark) -> bool {
        self.news_of(weave, Some(id), mark).is_none() || self.shown.has(mark.rev, id) || self.captured.has(mark.rev, id)
    }

    /// Describes the line's last mark, if this session hasn't seen it. Another's tidying of its own lines doesn't show:
    /// it may go on changing them, but not put them back as they were.
    fn missed(&self, weave: &Weave, id: LineId) -> Option<Missed> {
        let line = weave.line(id);
        let marks = line.marks();
        let committed = self.committed(line);
        let last_seen = marks[committed..].iter().rposition(|mark| self.has_seen(weave, id, mark));
        let seen = last_seen.map_or(committed, |index| committed + index + 1);
        let rev = self.news_of(weave, Some(id), marks[seen..].last()?)?;
        let last_own = marks[seen..].iter().rposition(|mark| {
            let is_anothers_landing = weave.step(mark.rev).is_some_and(|step| step.actor != self.session);
            mark.credit.author == self.session && mark.credit.reformat.is_none() && is_anothers_landing
        });
        let known = last_own.map_or(seen, |index| seen + index + 1);
        Some(Missed { rev, shows: line.live_after(known) != line.is_live() })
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
        self.missed(weave, id).is_some_and(|missed| missed.shows)
    }

    /// Others' landings above the bookmark, as far as they still show in the file, oldest first.
    pub fn unseen<'a>(&'a self, weave: &'a Weave) -> impl DoubleEndedIterator<Item = Revision> + 'a {
        let reshaped = self.unseen_reshaping(weave);
        let others = weave.steps_by_others(self.session, self.bookmark.unwrap_or_default());
        let showing = others.filter(move |&(rev, step)| {
            reshaped == Some(rev) || step.touched.iter().any(|&id| self.shows_in(weave, rev, id))
        });
        showing.map(|(rev, _)| rev)
    }

    /// Whether a landing still shows, unseen, in one of the lines that it touched.
    fn shows_in(&self, weave: &Weave, rev: Revision, id: LineId) -> bool {
        match weave.line(id).marks().last() {
            // Only a line's last landing reads its history, or a long one would be read once for each.
            Some(last) if last.rev == rev => self.is_unseen(weave, id),
            // It lives on in the form that this session's tidying gave it.
            Some(last) => self.news_of(weave, Some(id), last) == Some(rev) && self.has_missed(weave, id),
            None => false,
        }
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
        let mut touched = weave.step(gone.rev)?.touched.iter().take(REPLACEMENT_SEARCH);
        let was_replaced =
            touched.any(|&other| weave.lineage(other).nth(1) == Some(id) || weave.lineage(id).nth(1) == Some(other));
        if was_replaced { None } else { Some(back.rev) }
    }

    /// Whether a line has come and gone unseen, or gone and come back. That doesn't show, but a read that didn't count
    /// may have caught it.
    pub fn has_missed_a_line(&self, weave: &Weave) -> bool {
        let others = weave.steps_by_others(self.session, self.bookmark.unwrap_or_default());
        let mut lines = others.rev().flat_map(|(_, step)| &step.touched);
        lines.any(|&id| {
            if weave.line(id).is_live() { self.missed_return(weave, id).is_some() } else { self.has_missed(weave, id) }
        })
    }

    /// The changes of shape since the last one that this session has seen, newest first.
    fn missed_reshapings<'a>(&'a self, weave: &'a Weave) -> impl Iterator<Item = Reshaping<'a>> {
        weave.reshapings().rev().take_while(move |&change @ (mark, ..)| {
            let was_there_at_start = self.bookmark.is_none() && weave.reshaping_committed_by(change, self.started);
            self.news_of(weave, None, mark).is_some() && !was_there_at_start
        })
    }

    /// The last unseen create, delete, move or change of mode, unless the file is back to how it was.
    fn unseen_reshaping(&self, weave: &Weave) -> Option<Revision> {
        let mut missed = self.missed_reshapings(weave);
        let last @ (mark, ..) = missed.next()?;
        let (_, known, _) = missed.last().unwrap_or(last);
        if known == weave.shape() { None } else { Some(mark.rev) }
    }

    /// The unseen landing that gave the last line its newline or took it away.
    fn missed_ending(&self, weave: &Weave) -> Option<Revision> {
        self.missed_reshapings(weave)
            .find(|(_, before, after)| changes_ending(before, after))
            .map(|(mark, ..)| mark.rev)
    }

    /// Gives that landing, if the patch reverses just it. Whoever writes a new last line chooses how it ends, and
    /// anyone may end a line that another began.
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
        let mut undone = Vec::new();
        undone.extend(self.undone_mode(weave, patch));
        undone.extend(self.undone_ending(weave, patch));
        for hunk in &patch.hunks {
            // With fewer new lines than old ones, some line is deleted outright.
            let only_alters = hunk.fresh() >= hunk.removed.len();
            for &id in weave.removed_by(hunk) {
                if let Some(Missed { rev, shows: true }) = self.missed(weave, id)
                    && !(only_alters && self.has_reread(weave, id, rev))
                {
                    undone.push(rev);
                }
                if let Some(rev) = self.missed_return(weave, id)
                    && !(only_alters && self.has_reread(weave, id, rev))
                {
                    undone.push(rev);
                }
            }
            for id in hunk.revived() {
                if let Some(missed) = self.missed(weave, id) {
                    undone.push(missed.rev);
                }
            }
        }
        undone
    }

    /// Whether a harness's read after its refusal had this line of text, which came in landing `rev`.
    fn has_reread(&self, weave: &Weave, id: LineId, rev: Revision) -> bool {
        rev <= self.reread && weave.text(id).ends_with(b"\n")
    }

    /// Gives the unseen landing that changed the file's mode, if the patch changes that again.
    fn undone_mode(&self, weave: &Weave, patch: &Patch) -> Option<Revision> {
        if !patch.before.exists || patch.before.mode == patch.after.mode {
            return None;
        }
        let rev = self.unseen_reshaping(weave)?;
        let before = weave.shape_at(rev.previous());
        if before.exists && before.mode != weave.shape_at(rev).mode { Some(rev) } else { None }
    }
}

fn changes_ending(before: &Shape, after: &Shape) -> bool {
    (before.unterminated == 0) != (after.unterminated == 0)
}
