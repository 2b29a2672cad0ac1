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
    landed: Option<Time>,
}

/// A file as it was when a harness's read tool was about to run. What lands later, the model may not get.
pub struct Offer {
    path: RepoPath,
    /// `None` for a file with no history yet.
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
    /// The session's latest refusals.
    pub reports: &'a [String],
}

impl Sighting {
    pub fn of(file: &mut File) -> Self {
        file.seal();
        let rev = file.weave.rev();
        Self { file: file.id(), rev, landed: file.weave.step(rev).map(|step| step.time) }
    }

    /// The session got all of it.
    pub fn confirm(self, ledger: &Ledger, session: SessionId) -> Result<()> {
        let Self { file: id, rev, landed } = self;
        let mut locked = ledger.lock_files(&[id])?;
        // The caller sends this back, and nobody has seen a revision that is still to come.
        let stands = locked
            .try_file(id)?
            .is_some_and(|file| rev <= file.weave.rev() && file.weave.step(rev).map(|step| step.time) == landed);
        if stands { see(&mut locked, id, session, rev) } else { Ok(()) }
    }
}

/// `None` where the read can't count.
pub fn offer(ledger: &Ledger, path: &RepoPath, reader: SessionId) -> Result<Option<Offer>> {
    keep_up_with_head(ledger)?;
    let mut locked = ledger.lock_with([path.clone()].into(), || Ok(Vec::new()))?;
    let Some(id) = ledger.file_at(path) else {
        return Ok(ledger.is_tracked(path).then(|| Offer { path: path.clone(), at: None }));
    };
    if is_half_written(locked.file(id)?, reader) {
        return Ok(None);
    }
    prepare(&mut locked, path)?;
    Ok(Some(Offer { path: path.clone(), at: Some(Sighting::of(locked.file(id)?)) }))
}

/// The model got all of the file that was on offer.
pub fn accept(ledger: &Ledger, offer: Offer, session: SessionId) -> Result<()> {
    if offer.at.is_none() && note_early_read(ledger, &offer.path, session, true) {
        return Ok(());
    }
    // A file that has gained a history meanwhile was read no later than at its baseline, for all that is known.
    let baseline = || Some(Sighting { file: ledger.file_at(&offer.path)?, rev: Revision::BASELINE, landed: None });
    offer.at.or_else(baseline).map_or(Ok(()), |sighting| sighting.confirm(ledger, session))
}

pub fn take_excerpt(
    ledger: &Ledger,
    session: SessionId,
    Excerpt { path, text, first, is_last }: &Excerpt,
) -> Result<()> {
    let is_early = ledger.is_tracked(path) && note_early_read(ledger, path, session, false);
    let Some(id) = ledger.file_at(path).filter(|_| !is_early) else { return Ok(()) };
    take_passages(ledger, id, session, |weave| {
        let (mut passages, count) = (Transcript::of_file(text, *first).passages(weave, true), weave.live().len());
        let ends_alike = *is_last && first.is_some_and(|first| first.saturating_add(text.lines().count()) == count + 1);
        passages.iter_mut().for_each(|passage| passage.to_end |= ends_alike && passage.lines.end == count);
        passages
    })
}

/// It is searched for the lines of the files that it or its request names, and of those that the session has opened since.
pub fn take_output(ledger: &Ledger, session: SessionId, output: &Output) -> Result<()> {
    if output.text.is_empty() {
        return Ok(());
    }
    let [printed, asked] =
        [output.text, output.request].map(|text| names_in(text.as_bytes()).collect::<FxHashSet<_>>());
    let (name, root) = (ledger.roster.name(session), RepoPath::root());
    let index = ledger.index.lock();
    let candidates = index.under(&root).filter(|(_, slot)| slot.rev > Revision::BASELINE).filter_map(|(path, slot)| {
        let word = names_in(path.name()).next_back().unwrap_or_default();
        let is_meant = asked.contains(word) || slot.readers.has_read_since(&name, output.since);
        (is_meant || printed.contains(word)).then_some((slot.file, is_meant))
    });
    let candidates: Vec<_> = candidates.collect();
    drop(index);
    let mut transcript = None;
    for &(id, is_meant) in &candidates {
        take_passages(ledger, id, session, |weave| {
            let transcript = transcript.get_or_insert_with(|| Transcript::of_output(output.text, output.reports));
            transcript.passages(weave, is_meant && candidates.len() == 1)
        })?;
    }
    Ok(())
}

/// The stretches that may be a file's name, or the last word of one.
fn names_in(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let words = text.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"_.".contains(byte));
    words.map(|word| word.trim_end_with(|c| c == '.')).filter(|word| !word.is_empty())
}

fn take_passages(
    ledger: &Ledger,
    id: FileId,
    session: SessionId,
    find: impl FnOnce(&Weave) -> Vec<Passage>,
) -> Result<()> {
    let mut locked = ledger.lock_files(&[id])?;
    let Some(file) = locked.try_file(id)?.filter(|file| !file.sight(&ledger.roster, session).is_complete(&file.weave))
    else {
        return Ok(());
    };
    let passages = find(&file.weave);
    if passages.is_empty() { Ok(()) } else { show(&mut locked, id, session, &passages) }
}
