//! Finds the sessions whose recent edits an error points at.

use std::collections::BTreeSet;
use std::ops::Range;

use super::matcher::{Mention, Origin, Output};
use crate::engine::ledger::File;
use crate::engine::live::Live;
use crate::engine::refusal::{MAX_PARTIES, Party};
use crate::rules::weave::{Mark, Weave};
use crate::rules::{Result, SessionId, Time};
use crate::store::journal::{FileId, RecentEdit};

/// An edit this many lines from a blamed line is suspect too, since a tool often points a line or two past the cause.
const NEAR: usize = 3;

/// How many of a suspect's files the arbiter hears of.
const MAX_FILES: usize = 5;

pub struct Suspicion {
    pub suspects: BTreeSet<SessionId>,
    /// The recently edited places that the error names.
    pub places: Vec<String>,
    named: Vec<FileId>,
    edits: Vec<RecentEdit>,
    since: Time,
}

/// Lines that a session wrote, as indexes of live lines. The range is empty at the place of a deletion.
struct Span {
    author: SessionId,
    lines: Range<usize>,
}

impl Suspicion {
    pub fn of(live: &Live, output: &Output, origin: &Origin) -> Result<Self> {
        let since = Time(Time::now().0 - live.config.blame_lookback().as_millis() as i64);
        let edits = live.journal.read()?.edits_since(since)?;
        let mut at_lines = Vec::new();
        let mut in_files = Vec::new();
        let mut places = Vec::new();
        let mut named = Vec::new();
        let paths: BTreeSet<_> = edits.iter().map(|edit| &edit.path).collect();
        for Mention { path, lines } in output.mentions(paths, origin) {
            let Some(id) = live.ledger.find(&path)? else { continue };
            let mut locked = live.ledger.lock_files(&[id])?;
            let Some(File { weave, .. }) = locked.try_file(id)? else { continue };
            let spans = spans(weave, since);
            // Whoever only ran a formatter, or has been written over, has no lines left to be wrong.
            let reshapers = weave.reshapings().filter_map(|(mark, ..)| author_since(weave, mark, since));
            let mut editors: BTreeSet<_> = spans.iter().map(|span| span.author).chain(reshapers).collect();
            editors.retain(|&editor| {
                editor != SessionId::HUMAN || edits.iter().any(|edit| (edit.file, edit.session) == (id, editor))
            });
            for &line in &lines {
                at_lines.extend(nearest(&spans, &editors, line));
                places.push(format!("{path}:{line}"));
            }
            if lines.is_empty() {
                places.push(path.to_string());
            }
            in_files.extend(editors);
            named.push(id);
        }
        // The owner of a named line comes before whoever has only touched a named file.
        let suspects = if at_lines.is_empty() { in_files } else { at_lines };
        let suspects = suspects.into_iter().map(|suspect| live.roster.heir(suspect)).collect();
        Ok(Self { suspects, places, named, edits, since })
    }

    pub fn last_write(&self, session: SessionId) -> Option<Time> {
        self.edits.iter().find(|edit| edit.session == session).map(|edit| edit.time)
    }

    /// Returns the sessions that the arbiter may choose from. They are the suspects, or with none the latest editors of
    /// any file.
    pub fn candidates(&self, live: &Live) -> Vec<SessionId> {
        let mut seen = BTreeSet::new();
        let mut candidates = Vec::new();
        for edit in &self.edits {
            if candidates.len() == MAX_PARTIES {
                break;
            }
            let editor = live.roster.heir(edit.session);
            let is_suspected = self.suspects.is_empty() || self.suspects.contains(&editor);
            if seen.insert(editor) && is_suspected && live.roster.is_present(editor) {
                candidates.push(editor);
            }
        }
        candidates.sort_unstable();
        candidates
    }

    /// Describes a session and its edits for the arbiter. The files that the error names come first.
    pub fn party(&self, live: &Live, session: SessionId) -> Result<Party> {
        let mut own: Vec<_> = self.edits.iter().filter(|edit| edit.session == session).collect();
        own.sort_by_key(|edit| !self.named.contains(&edit.file));
        let mut edits = Vec::new();
        for edit in own.into_iter().take(MAX_FILES) {
            let spans = live.ledger.with_file(edit.file, |file| Ok(spans(&file.weave, self.since)))?;
            let spans = spans.into_iter().flatten().filter(|span| span.author == session);
            let ranges =
                spans.map(|Span { lines, .. }| format!(" {}-{}", lines.start + 1, lines.end.max(lines.start + 1)));
            edits.push((format!("{}, lines{}", edit.path, ranges.take(10).collect::<String>()), edit.time));
        }
        Ok(Party::of(&live.roster, session, edits))
    }
}

fn author_since(weave: &Weave, mark: &Mark, since: Time) -> Option<SessionId> {
    let credit = mark.credit;
    if credit.reformat.is_some() || weave.step(credit.since)?.time <= since {
        return None;
    }
    Some(credit.author)
}

fn spans(weave: &Weave, since: Time) -> Vec<Span> {
    let mut spans = Vec::<Span>::new();
    let mut index = 0;
    for line in weave.all().map(|id| weave.line(id)) {
        let lines = index..index + usize::from(line.is_live());
        index = lines.end;
        let Some(author) = line.marks().last().and_then(|mark| author_since(weave, mark, since)) else { continue };
        match spans.last_mut() {
            Some(span) if span.author == author && span.lines.end == lines.start => span.lines.end = lines.end,
            _ => spans.push(Span { author, lines }),
        }
    }
    spans
}

/// Returns the editor who wrote that line, or else those who wrote near it.
fn nearest(spans: &[Span], editors: &BTreeSet<SessionId>, line: usize) -> Vec<SessionId> {
    let mut authors = Vec::new();
    for reach in [0, NEAR] {
        for span in spans {
            if span.lines.start < line + reach && line <= span.lines.end + reach && editors.contains(&span.author) {
                authors.push(span.author);
            }
        }
        if !authors.is_empty() {
            break;
        }
    }
    authors
}
