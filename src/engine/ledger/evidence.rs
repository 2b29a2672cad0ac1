//! What a harness's hooks say that a model has been given, and what that counts for.

use std::time::Instant;

use bstr::ByteSlice;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::bookmark::{see, show};
use super::file::File;
use super::head::keep_up_with_head;
use super::reads::{is_half_written, note_early_read};
use super::shared::Ledger;
use super::touch::prepare;
use crate::rules::sight::{Passage, Transcript};
use crate::rules::weave::Weave;
use crate::rules::{RepoPath, Result, Revision, SessionId, Time};
use crate::store::journal::FileId;

/// A revision that a session is about to be shown. If its save goes on meanwhile, that counts for nothing.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sighting {
    file: FileId,
    rev: Revision,
    /// The time of that revision's landing, which tells it from an amendment with the same number.
    landed: Option<Time>,
}

/// A file as it was when a harness's read tool was about to run. The model may not get what lands later.
pub struct Offer {
    path: RepoPath,
    /// This is `None` for a file with no history yet.
    at: Option<Sighting>,
}

/// Lines of one file, as a read tool gave them or an edit quotes them.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    pub path: RepoPath,
    pub text: String,
    /// The number of its first line.
    pub first: Option<usize>,
    /// The tool said that the file ends with it.
    pub is_last: bool,
}

/// What a model got from tools that may have printed any file.
pub struct Output<'a> {
    pub text: &'a str,
    /// What the tools were asked.
    pub request: &'a str,
    /// When the first of them began.
    pub since: Option<Instant>,
    /// The reports of the session's latest refusals.
    pub reports: &'a [String],
}

/// A file whose lines may be in an [`Output`].
struct Candidate {
    file: FileId,
    /// The tools were asked for it or have opened it. Otherwise they have only printed its name.
    is_meant: bool,
}

impl Sighting {
    pub fn of(file: &mut File) -> Self {
        file.seal();
        let rev = file.weave.rev();
        Self { file: file.id(), rev, landed: file.weave.step(rev).map(|step| step.time) }
    }

    /// The session got all of it.
    pub fn confirm(self, ledger: &Ledger, session: SessionId) -> Result<()> {
        let mut locked = ledger.lock_files(&[self.file])?;
        let Some(file) = locked.try_file(self.file)? else { return Ok(()) };
        // A command sends this value back, so it can't be trusted to name a revision that has been made.
        if self.rev <= file.weave.rev() && file.weave.step(self.rev).map(|step| step.time) == self.landed {
            see(&mut locked, self.file, session, self.rev)?;
        }
        Ok(())
    }
}

/// Notes the file as it is before a read tool runs. It returns `None` where the read can't count.
pub fn offer(ledger: &Ledger, path: &RepoPath, reader: SessionId) -> Result<Option<Offer>> {
    keep_up_with_head(ledger)?;
    let mut locked = ledger.lock_only(path)?;
    let Some(id) = ledger.file_at(path) else {
        return Ok(if ledger.is_tracked(path) { Some(Offer { path: path.clone(), at: None }) } else { None });
    };
    if is_half_written(locked.file(id)?, reader) {
        return Ok(None);
    }
    prepare(&mut locked, path)?;
    Ok(Some(Offer { path: path.clone(), at: Some(Sighting::of(locked.file(id)?)) }))
}

/// The model got all of the file that was on offer.
pub fn accept(ledger: &Ledger, offer: Offer, session: SessionId) -> Result<()> {
    if let Some(sighting) = offer.at {
        return sighting.confirm(ledger, session);
    }
    if note_early_read(ledger, &offer.path, session, true) {
        return Ok(());
    }
    // The file has gained a history meanwhile. For all that is known, it was read no later than at its baseline.
    match ledger.file_at(&offer.path) {
        Some(file) => Sighting { file, rev: Revision::BASELINE, landed: None }.confirm(ledger, session),
        None => Ok(()),
    }
}

pub fn take_excerpt(ledger: &Ledger, session: SessionId, excerpt: &Excerpt) -> Result<()> {
    if ledger.is_tracked(&excerpt.path) && note_early_read(ledger, &excerpt.path, session, false) {
        return Ok(());
    }
    let Some(id) = ledger.file_at(&excerpt.path) else { return Ok(()) };
    take_passages(ledger, id, session, |weave| {
        let mut passages = Transcript::of_file(&excerpt.text, excerpt.first).passages(weave, true);
        let count = weave.live().len();
        let line_after = excerpt.first.map(|first| first.saturating_add(excerpt.text.lines().count()));
        if excerpt.is_last && line_after == Some(count + 1) {
            for passage in &mut passages {
                passage.to_end |= passage.lines.end == count;
            }
        }
        passages
    })
}

/// Searches the output for the lines of the files that it or its request names, and of those that the session has
/// opened since the tools began.
pub fn take_output(ledger: &Ledger, session: SessionId, output: &Output) -> Result<()> {
    if output.text.is_empty() {
        return Ok(());
    }
    let candidates = candidates(ledger, session, output);
    let mut transcript = None;
    for candidate in &candidates {
        take_passages(ledger, candidate.file, session, |weave| {
            let transcript = transcript.get_or_insert_with(|| Transcript::of_output(output.text, output.reports));
            transcript.passages(weave, candidate.is_meant && candidates.len() == 1)
        })?;
    }
    Ok(())
}

fn candidates(ledger: &Ledger, session: SessionId, output: &Output) -> Vec<Candidate> {
    let printed: FxHashSet<_> = names_in(output.text.as_bytes()).collect();
    let asked: FxHashSet<_> = names_in(output.request.as_bytes()).collect();
    let name = ledger.roster.name(session);
    let mut candidates = Vec::new();
    for (path, slot) in ledger.index.lock().under(&RepoPath::root()) {
        if slot.rev == Revision::BASELINE {
            continue;
        }
        let word = names_in(path.name()).next_back().unwrap_or_default();
        let is_meant = asked.contains(word) || slot.readers.has_read_since(&name, output.since);
        if is_meant || printed.contains(word) {
            candidates.push(Candidate { file: slot.file, is_meant });
        }
    }
    candidates
}

/// The stretches that may be a file's name, or the last word of one.
fn names_in(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let words = text.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"_.".contains(byte));
    words.map(|word| word.trim_end_with(|c| c == '.')).filter(|word| !word.is_empty())
}

/// Shows the session the passages that `find` finds, which is asked only if something is unseen.
fn take_passages(
    ledger: &Ledger,
    id: FileId,
    session: SessionId,
    find: impl FnOnce(&Weave) -> Vec<Passage>,
) -> Result<()> {
    let mut locked = ledger.lock_files(&[id])?;
    let Some(file) = locked.try_file(id)? else { return Ok(()) };
    if file.sight(&ledger.roster, session).is_complete(&file.weave) {
        return Ok(());
    }
    let passages = find(&file.weave);
    if !passages.is_empty() {
        show(&mut locked, id, session, &passages)?;
    }
    Ok(())
}
