//! Tells a model whose command has failed that it had read others' unpublished work, and how to run it without that.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::HookCall;
use crate::engine::inputs::{self, Run, Work};
use crate::engine::live::Live;
use crate::rules::weave::Span;
use crate::rules::{Result, SessionId, text};
use crate::store::journal::FileId;
use crate::system::caller::ToolCall;

/// The most characters that the list of files, and the command, may take.
const MAX_PART: usize = 400;

/// What a tool call came to, as far as its harness says.
pub struct Ending<'a> {
    pub call: &'a str,
    /// What the call asked for, which stands in for a command line that no hook has announced.
    pub request: &'a str,
    pub has_failed: Option<bool>,
    pub output: &'a str,
}

impl HookCall<'_> {
    /// Works out what the model is to hear of a command that has ended. `calls` were under way until then.
    pub(super) fn note_ending(&self, session: SessionId, calls: &[ToolCall], ending: &Ending) -> Result<()> {
        let command = match calls.iter().find(|call| call.id == ending.call) {
            Some(ToolCall { command: None, .. }) => return Ok(()),
            Some(ToolCall { command: Some(command), .. }) => command,
            None => ending.request,
        };
        let live = self.live;
        let others: Vec<_> = calls.iter().filter(|call| call.id != ending.call && call.command.is_some()).collect();
        let began = self.conversation(|own| own.start_of(ending.call)).flatten().unwrap_or_default();
        let mut runs = live.writes.processes.runs.take(&self.speaker.own.name, |run| {
            let is_anothers =
                others.iter().any(|other| run.call.as_deref().is_some_and(|label| other.has_label(label)));
            !is_anothers && (others.is_empty() || run.process.started >= began)
        });
        // An earlier call may have left a program running.
        runs.retain(|run| run.process.started >= began && has_failed(run, ending));
        // A refused command has its own report.
        if runs.is_empty() || !live.refusals.untold.of(session).refusals().is_empty() {
            return Ok(());
        }
        let causes = causes(live, session, &runs)?;
        let news = in_words(live, &causes, command, ending.output);
        live.writes.processes.runs.offer(
            session,
            causes.iter().map(|(&(owner, file), work)| (owner, file, work.rev)),
            news,
        );
        Ok(())
    }
}

/// Finds the latest unpublished work of each other session in each file that these runs have read.
fn causes(live: &Live, session: SessionId, runs: &[Run]) -> Result<BTreeMap<(SessionId, FileId), Work>> {
    let mut spans = BTreeMap::<FileId, Span>::new();
    for run in runs {
        for (&file, &span) in &run.files {
            let known = spans.entry(file).or_insert(span);
            *known = known.join(span);
        }
    }
    let own = live.roster.lead(session);
    let mut causes = BTreeMap::new();
    for (id, span) in spans {
        for work in live.ledger.with_file(id, |file| Ok(inputs::work_in(file, span)))?.unwrap_or_default() {
            let owner = live.roster.lead(work.ships_with.task());
            if owner != own && !work.is_published {
                causes.insert((owner, work.file), work);
            }
        }
    }
    Ok(causes)
}

/// A program's own status counts too, since `make test | tail` exits with 0. Where neither the harness nor the kernel
/// tells, the output has to.
fn has_failed(run: &Run, ending: &Ending) -> bool {
    static FAILURE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"Traceback|FAIL|panicked|[Ee]rror[:\[]|\b[1-9]\d* (failed|failing|errors?)\b").ok()
    });
    match (ending.has_failed, run.has_failed()) {
        (Some(true), _) | (_, Some(true)) => true,
        (None, None) => FAILURE.as_ref().is_some_and(|failure| failure.is_match(ending.output)),
        _ => false,
    }
}

fn in_words(live: &Live, causes: &BTreeMap<(SessionId, FileId), Work>, command: &str, output: &str) -> String {
    // The files that the output names come first, since the list may be cut short.
    let mut ordered: Vec<_> = causes.iter().collect();
    ordered.sort_by_key(|(_, work)| (!output.contains(&text::line(work.path.name())), &work.path));
    let mut files = Vec::new();
    for ((owner, _), work) in ordered {
        files.push(format!("{} ({})", work.path, live.roster.name(*owner)));
    }
    format!(
        "ortak: this failed after reading others' unpublished changes, which may be the cause:\n  {}\n\
         To run it on your work alone: ortak try -- {}",
        text::clip(&files.join(", "), MAX_PART),
        as_arguments(command.trim())
    )
}

/// Returns the words that run the command line after a `--`.
fn as_arguments(command: &str) -> String {
    if command.is_empty() || command.len() > MAX_PART || command.contains('\n') {
        return "COMMAND".to_owned();
    }
    let is_plain = command.chars().all(|c| c.is_alphanumeric() || " -_./:=,@+".contains(c));
    let first = command.split(' ').next().unwrap_or_default();
    if is_plain && !first.contains('=') && !matches!(first, "." | "source" | "time") {
        return command.to_owned();
    }
    format!("bash -c {}", text::shell_word(command.as_bytes()))
}
