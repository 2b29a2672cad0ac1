//! Plans how a rewrite is taken back out of a file, leaving what was there before it and what others have landed since.

use super::file_saves::Saving;
use crate::rules::weave::{Body, Snapshot, Weave};
use crate::rules::{Result, Revision, SessionId};

/// One content that the file's history goes through on its way back. Only the last is written to the disk.
pub struct RollbackStep {
    /// The other session whose lines this step moves. It is `None` for the step that takes the save itself out.
    pub by: Option<SessionId>,
    pub content: Vec<u8>,
}

impl<A> Saving<A> {
    /// The steps that take the save out. There are none where it has to stay, such as when what it replaced was too
    /// large to keep. `bytes_of` gives a snapshot's bytes, if they were kept.
    pub fn way_back(
        &self,
        weave: &Weave,
        bytes_of: impl FnOnce(Snapshot) -> Result<Option<Vec<u8>>>,
    ) -> Result<Vec<RollbackStep>> {
        let origin = self.revs.first().map_or(weave.rev(), |first| first.previous());
        let last = self.revs.last().copied().unwrap_or(origin);
        let is_one_run = (last.0 - origin.0) as usize == self.revs.len();
        if is_one_run && last == weave.rev() {
            // Nobody else has landed since the save began.
            let before = match &self.synced {
                Some(synced) => Some(synced.clone()),
                None => bytes_of(weave.at(origin))?,
            };
            return Ok(match before {
                Some(content) => vec![RollbackStep { by: None, content }],
                None => Vec::new(),
            });
        }

        // Others' changes can be told from the save's only line by line.
        if self.synced.is_some() || text(weave.current()).is_none() {
            return Ok(Vec::new());
        }
        let Some(before) = text(weave.at(origin)) else { return Ok(Vec::new()) };
        let Some(left_by_save) = text(weave.at(last)) else { return Ok(Vec::new()) };
        if is_one_run && let Some(steps) = carry_appends_over(weave, last, &left_by_save, before) {
            return Ok(steps);
        }
        let undone = weave.without(|mark| self.revs.contains(&mark.rev)).ok().and_then(text);
        let content = undone.unwrap_or_else(|| beside_what_was_built_on(weave, &self.revs));
        Ok(vec![RollbackStep { by: None, content }])
    }
}

fn text(snapshot: Snapshot) -> Option<Vec<u8>> {
    match snapshot.body {
        Body::Text(text) => Some(text),
        Body::Whole(_) => None,
    }
}

/// What others appended to half of a file belongs at the end of the whole one. So each of them takes its own lines
/// out, the save goes, and each appends its lines again. That way they stay theirs, and leave nothing at their old
/// place on a branch. This returns `None` if anyone has done more than append since revision `last`.
fn carry_appends_over(weave: &Weave, last: Revision, half: &[u8], whole: Vec<u8>) -> Option<Vec<RollbackStep>> {
    let later: Vec<_> = weave.steps_after(last).collect();
    let mut steps = Vec::new();
    let mut appends_again = Vec::new();
    for run in later.chunk_by(|(_, a), (_, b)| a.actor == b.actor) {
        let (first_rev, first_step) = run.first()?;
        let (last_rev, _) = run.last()?;
        let without = text(weave.at(first_rev.previous()))?;
        let with = text(weave.at(*last_rev))?;
        if !with.starts_with(&without) {
            return None;
        }
        let appended = with.strip_prefix(half)?;
        let by = Some(first_step.actor);
        appends_again.push(RollbackStep { by, content: [&whole[..], appended].concat() });
        steps.push(RollbackStep { by, content: without });
    }
    steps.reverse();
    steps.push(RollbackStep { by: None, content: whole });
    steps.append(&mut appends_again);
    Some(steps)
}

/// Where others have changed the save's own lines, theirs stay, and the lines that it had replaced come back too.
fn beside_what_was_built_on(weave: &Weave, revs: &[Revision]) -> Vec<u8> {
    let mut content = Vec::new();
    for id in weave.all() {
        let line = weave.line(id);
        let undone = line.marks().iter().rev().take_while(|mark| revs.contains(&mark.rev)).count();
        if line.live_after(line.marks().len() - undone) {
            content.extend_from_slice(weave.text(id));
        }
    }
    content
}
