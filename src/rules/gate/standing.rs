//! Where one writer stands with one file: which checks bind it, and the verdict on each kind of change.

use super::rename::{self, CommittedNames, Reading};
use super::{Gate, Objection, Prefix, Region};
use crate::rules::sight::Sight;
use crate::rules::weave::{
    Author, Basis, Hunk, LineId, Origin, Patch, Shape, Snapshot, Tidying, Weave, diff, reads_the_same,
};
use crate::rules::{RepoPath, Revision, SessionId};

/// What kind of change a command is making for its caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grant {
    /// Lines that come back have their first owners.
    Restore,
    /// The change is a commit hook's fix, merged onto the file as it is. It is judged as a formatter's.
    Format,
}

/// The latest revisions that were read, whether or not the reads were seeing.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reads {
    pub by_process: Option<Revision>,
    pub by_session: Option<Revision>,
    /// The last read came in the middle of that session's save.
    pub torn_by: Option<SessionId>,
}

#[derive(Debug, Clone, Copy)]
pub struct Writer {
    pub session: SessionId,
    /// The task that its lines ship with.
    pub task: SessionId,
    pub is_forced: bool,
    pub is_formatter: bool,
    pub is_git: bool,
    /// It reads a file again just before it writes, whatever its model knows.
    pub is_harness: bool,
    pub grant: Option<Grant>,
    pub reads: Reads,
}

/// What the settings and the file's history say about this change.
#[derive(Debug, Clone, Copy, Default)]
pub struct Terms {
    /// Refuse every write to a file with unseen changes.
    pub is_strict: bool,
    pub is_generated: bool,
    /// The change is a delete or a move, which no formatter or generator is excused for.
    pub takes_file: bool,
    /// Nothing of anyone else's would be lost by git's replacing the file.
    pub git_may_replace: bool,
    /// ortak has merged the content onto the file as it is, so it lacks nothing by accident.
    pub is_merged: bool,
    /// The last landing by another that the writer hasn't seen, if there is one.
    pub last_foreign: Option<Revision>,
    /// See [`Author::began_at`].
    pub began_at: Option<Revision>,
}

#[derive(Debug)]
pub struct Standing {
    /// A writer that is excused has no gate.
    gate: Option<Gate>,
    author: Author,
    torn_by: Option<SessionId>,
    /// Another session that has saved the file since anything in the writer's session last opened it to read.
    overtaken_by: Option<SessionId>,
    last_read: Revision,
    /// Something in its session has read every change that others made.
    has_read: bool,
    /// The writing program itself has read every such change, and its content comes from that read.
    has_read_itself: bool,
    /// Its changes of spacing leave lines their owners. A formatter's do already, and git only brings in what is
    /// committed.
    tidies: bool,
    /// Without these, a rename is a change like any other.
    names: Option<CommittedNames>,
}

/// A change that may land. Only a verdict makes one, or a plan of ortak's own.
#[derive(Debug)]
pub struct Accepted(Patch);

impl Writer {
    /// Whether the writing program has read the file since the last change that another made.
    fn program_has_read(&self, weave: &Weave) -> bool {
        // A read of a file with no landings leaves no record, and can have missed nothing.
        weave.rev() == Revision::BASELINE
            || self.reads.by_process.is_some_and(|read| weave.last_by_another(self.session, Some(read)).is_none())
    }
}

impl Standing {
    /// Works out which exemptions the writer has. `regions` are the other agents'.
    pub fn new(weave: &Weave, sight: Sight, mut regions: Vec<Region>, writer: &Writer, terms: &Terms) -> Self {
        let Writer { session, reads, grant, .. } = *writer;
        let program_has_read = writer.program_has_read(weave);
        let is_fix = grant == Some(Grant::Format);
        let has_lines = weave.shape().exists && weave.byte_len().is_some();
        let is_formatter = has_lines && !terms.takes_file && (is_fix || (writer.is_formatter && program_has_read));
        let regenerates = terms.is_generated
            && !terms.takes_file
            && terms.last_foreign.is_some()
            && (is_fix || (!writer.is_harness && reads.by_process >= terms.last_foreign));
        let is_unbound = writer.is_forced || (writer.is_git && terms.git_may_replace);
        let is_excused = is_unbound || regenerates;
        let may_be_behind = terms.last_foreign.is_some() && !is_excused && !is_formatter;
        let author = Author {
            began_at: terms.began_at,
            session,
            ships_with: writer.task,
            is_formatter,
            is_restoring: writer.is_git || grant == Some(Grant::Restore),
            behind: if may_be_behind { Some(sight.bookmark.unwrap_or_default()) } else { None },
        };
        if !session.is_agent() {
            regions.clear();
        }
        let has_read = reads.by_session >= terms.last_foreign;
        let mut torn_by = None;
        let mut overtaken_by = None;
        if !is_unbound && grant.is_none() && !terms.takes_file {
            torn_by = reads.torn_by;
            if may_be_behind && !has_read && !writer.is_git && !terms.is_merged {
                overtaken_by = terms.last_foreign.and_then(|rev| weave.step(rev)).map(|step| step.actor);
            }
        }
        Self {
            gate: if is_excused { None } else { Some(Gate { sight, strict: terms.is_strict, regions }) },
            author,
            torn_by,
            overtaken_by,
            last_read: reads.by_session.unwrap_or_default(),
            has_read,
            has_read_itself: !writer.is_harness && program_has_read,
            tidies: !is_formatter && !writer.is_git,
            names: None,
        }
    }

    /// git brings in what was written earlier, and a formatter has a rule of its own, so neither renames.
    pub fn allow_renames(&mut self, names: CommittedNames) {
        if self.tidies {
            self.names = Some(names);
        }
    }

    fn is_rename(&self, weave: &Weave, patch: &Patch) -> bool {
        let (Some(gate), Some(names)) = (&self.gate, &self.names) else { return false };
        let reading = if self.has_read_itself {
            Reading::ByProgram
        } else if self.has_read {
            Reading::BySession
        } else {
            Reading::None
        };
        gate.is_rename(weave, patch, reading, names)
    }

    /// The unseen landing by which another session took the file from this path. Making it anew would undo that.
    pub fn missed_departure(&self, weave: &Weave, path: &RepoPath) -> Option<Revision> {
        let sight = &self.gate.as_ref()?.sight;
        let (left, ..) = weave.reshapings().rfind(|(_, before, after)| is_at(before, path) && !is_at(after, path))?;
        let is_anothers = weave.step(left.rev)?.actor != sight.session;
        if is_anothers && sight.bookmark < Some(left.rev) { Some(left.rev) } else { None }
    }

    /// Whether some write could be refused. If none could, writes go straight through.
    pub fn is_contested(&self, weave: &Weave) -> bool {
        self.torn_by.is_some() || self.gate.as_ref().is_some_and(|gate| gate.is_contested(weave))
    }

    /// Gives the verdict on turning the file into `next`.
    pub fn judge(&self, weave: &Weave, next: &Snapshot) -> Result<Accepted, Objection> {
        let accepted = self.judge_patch(weave, self.plan(weave, next))?;
        // Only opens are on record, so a read that began before a save may have gone on in the middle of it. Content
        // that agrees with that save and lacks the file's end is what such a read leaves.
        if let Some(saver) = self.overtaken_by
            && hunk_at_end(weave, &accepted.0).is_some_and(|hunk| hunk.removed.len() > hunk.added.len())
            && !self.cuts_only_its_own(weave, &accepted.0)
        {
            return Err(Objection::Torn(saver));
        }
        Ok(accepted)
    }

    /// Gives the verdict on an append, in time that doesn't grow with the file. It returns `None` where that takes the
    /// whole content.
    pub fn judge_append(&self, weave: &Weave, bytes: &[u8]) -> Option<Result<Accepted, Objection>> {
        Some(self.judge_patch(weave, weave.plan_append(bytes, &self.author)?))
    }

    /// Finds the parts of a patch that are tidying which this writer may do, and which therefore need no verdict.
    fn tidying(&self, weave: &Weave, patch: &Patch) -> Option<Tidying> {
        if !self.tidies {
            return None;
        }
        if let Some(gate) = &self.gate
            && gate.strict
            && gate.sight.unseen(weave).next().is_some()
        {
            return None;
        }
        Some(weave.tidying(patch, |id, is_only_tidying| self.may_tidy(weave, id, is_only_tidying)))
    }

    /// Anyone may tidy a line whose words and spacing they can't have taken from an earlier revision.
    fn may_tidy(&self, weave: &Weave, id: LineId, is_only_tidying: bool) -> bool {
        let is_unseen = self.gate.as_ref().is_some_and(|gate| gate.sight.has_missed(weave, id));
        if !is_unseen {
            true
        } else if weave.line(id).is_live() {
            self.has_read_itself || (self.has_read && has_new_words(weave, id))
        } else {
            self.has_read_itself && is_only_tidying
        }
    }

    fn judge_patch(&self, weave: &Weave, mut patch: Patch) -> Result<Accepted, Objection> {
        let tidying = self.tidying(weave, &patch);
        // Only what is more than formatting or tidying is judged.
        let rest = if self.author.is_formatter {
            Some(weave.credit_edits(&mut patch, &self.author))
        } else {
            tidying.as_ref().and_then(|tidying| tidying.rest(&patch))
        };
        if let Some(gate) = &self.gate
            && let Err(objection) = gate.judge(weave, rest.as_ref().unwrap_or(&patch))
        {
            if !self.is_rename(weave, &patch) {
                return Err(objection);
            }
            rename::pair_lines(&mut patch);
        } else if let Some(tidying) = &tidying {
            weave.credit_tidying(&mut patch, tidying, &self.author);
        }
        if let Some(saver) = self.torn_by
            && !self.cuts_only_its_own(weave, &patch)
        {
            return Err(Objection::Torn(saver));
        }
        Ok(Accepted(patch))
    }

    /// Whether the patch cuts nothing off the file's end but what the writer has added since its last read. That was in
    /// no read, and an example is the tail that its own save is about to cut.
    fn cuts_only_its_own(&self, weave: &Weave, patch: &Patch) -> bool {
        let cut_end = hunk_at_end(weave, patch).map_or(&[][..], |hunk| &weave.live()[hunk.at..]);
        cut_end.iter().all(|&id| {
            let added = weave.line(id).marks().last();
            added.is_some_and(|mark| mark.rev > self.last_read && mark.credit.author == self.author.session)
        })
    }

    /// Works out what a refused content was made from. It returns `None` where that may be only the start of a file.
    pub fn basis(&self, weave: &Weave, copy: &Snapshot, objection: &Objection, is_whole: bool) -> Option<Basis> {
        let seen = self.author.behind.unwrap_or(weave.rev());
        let otherwise = if matches!(objection, Objection::Stale(_)) { seen } else { weave.rev() };
        if !weave.shape().exists || matches!(objection, Objection::Torn(_)) {
            return None;
        }
        weave.basis(copy, self.author.session, [seen, otherwise], is_whole)
    }

    /// Makes what a copy changed on the file as it is. It returns `None` if that clashes, is refused or changes
    /// nothing.
    pub fn judge_rebased(&self, weave: &Weave, copy: &Snapshot, basis: Basis) -> Option<(Accepted, Snapshot)> {
        let merged = weave.rebase(copy, basis, self.author.session).ok()?;
        let accepted = self.judge_patch(weave, self.plan(weave, &merged)).ok()?;
        if accepted.0.is_empty() { None } else { Some((accepted, merged)) }
    }

    /// Whether its content may be a stale copy. A program that has just read the file means what it writes.
    pub fn may_be_behind(&self) -> bool {
        !self.has_read_itself
    }

    pub fn plan(&self, weave: &Weave, next: &Snapshot) -> Patch {
        weave.plan(next, &self.author)
    }

    /// Gives the verdict on cutting the file to nothing. That is mostly left to the content that follows. But a shell's
    /// `>` can't be trusted to hear an error later, and a session that hasn't read the file can't be about to write its
    /// changes back.
    pub fn judge_emptying(&self, weave: &Weave, by_shell: bool) -> Result<(), Objection> {
        if self.author.is_formatter {
            return Ok(());
        }
        let Some(gate) = &self.gate else { return Ok(()) };
        if self.has_read && !by_shell && !gate.strict {
            return Ok(());
        }
        let unseen: Vec<_> = gate.sight.unseen(weave).collect();
        if unseen.is_empty() { Ok(()) } else { Err(Objection::Stale(unseen)) }
    }

    /// Gives the verdict on the start of a file whose rest may still be on its way.
    pub fn judge_start(&self, weave: &Weave, start: &[u8]) -> Result<Prefix, Objection> {
        let Some(gate) = &self.gate else { return Ok(Prefix::MoreToCome) };
        if self.author.is_formatter {
            return Ok(Prefix::of_formatted(weave, start));
        }
        let prefix = gate.judge_prefix(weave, start, &self.author, |patch| {
            let rest = self.tidying(weave, patch).and_then(|tidying| tidying.rest(patch));
            match gate.judge(weave, rest.as_ref().unwrap_or(patch)) {
                Err(_) if self.is_rename(weave, patch) => Ok(()),
                verdict => verdict,
            }
        })?;
        // A writer that has read only a part has no more to send.
        Ok(if self.torn_by.is_some() && start.ends_with(b"\n") { Prefix::MayBeAll } else { prefix })
    }

    /// How many bytes of lines at the end of the file the writer hasn't seen.
    pub fn unseen_ending(&self, weave: &Weave) -> usize {
        let Some(gate) = &self.gate else { return 0 };
        let unseen = weave.live().iter().rev().take_while(|&&id| gate.sight.is_unseen(weave, id));
        unseen.map(|&id| weave.text(id).len()).sum()
    }

    /// Accepts a change that is on the disk already, because it was let through as uncontested or went around the
    /// mount. Refusing it would only keep it out of the history.
    pub fn acknowledge(&self, weave: &Weave, found: &Snapshot) -> Accepted {
        let mut patch = self.plan(weave, found);
        if self.tidies {
            let tidying = weave.tidying(&patch, |_, _| true);
            weave.credit_tidying(&mut patch, &tidying, &self.author);
        } else if self.author.is_formatter {
            weave.credit_edits(&mut patch, &self.author);
        }
        Accepted(patch)
    }

    pub fn acknowledge_append(&self, weave: &Weave, bytes: &[u8]) -> Option<Accepted> {
        weave.plan_append(bytes, &self.author).map(Accepted)
    }

    /// Accepts taking a save back out, which brings back the lines that it removed.
    pub fn acknowledge_rollback(&self, weave: &Weave, before: &Snapshot) -> Accepted {
        let author = Author { is_restoring: true, is_formatter: false, behind: None, ..self.author };
        Accepted(weave.plan(before, &author))
    }
}

fn is_at(shape: &Shape, path: &RepoPath) -> bool {
    shape.exists && &shape.path == path
}

/// Whether a line has words, and is more than a respacing of the line that it replaced.
fn has_new_words(weave: &Weave, id: LineId) -> bool {
    let text = weave.text(id);
    if !diff::is_significant(text) {
        return false;
    }
    match weave.lineage(id).nth(1) {
        Some(old) => !reads_the_same([weave.text(old)].into_iter(), [text].into_iter()),
        None => true,
    }
}

fn hunk_at_end<'a>(weave: &Weave, patch: &'a Patch) -> Option<&'a Hunk> {
    patch.hunks.last().filter(|hunk| hunk.at + hunk.removed.len() == weave.live().len())
}

impl Accepted {
    /// A patch that ortak has worked out itself, from the very lines that it lands on, can have missed nothing.
    pub fn planned(patch: Patch) -> Self {
        Self(patch)
    }

    pub fn patch(&self) -> &Patch {
        &self.0
    }

    pub fn into_patch(self) -> Patch {
        self.0
    }

    /// Names the authors of new lines that were written elsewhere, each given by its index in the new file and its
    /// text. No verdict depends on that.
    pub fn credit(&mut self, author_of: impl Fn(usize, &[u8]) -> Option<SessionId>) {
        let starts: Vec<_> = self.0.placed_hunks().map(|(_, start)| start).collect();
        for (hunk, start) in self.0.hunks.iter_mut().zip(starts) {
            for (added, index) in hunk.added.iter_mut().zip(start..) {
                if !matches!(added.origin, Origin::Revives(_))
                    && let Some(author) = author_of(index, &added.text)
                {
                    added.credit.author = author;
                }
            }
        }
    }
}
