use std::ffi::OsString;

use super::out::{self, BOLD, DIM, Format, GREEN, Out, RED, YELLOW};
use super::place::Place;
use crate::engine::report;
use crate::rules::{Result, Time, text};
use crate::work::queries::{self, LogEntry};

/// List the changes, oldest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak log -p src/server.go")]
pub struct Log {
    /// Only this file's, or this folder's
    path: Option<OsString>,
    /// Show each change's command and diff
    #[arg(short, long)]
    patch: bool,
    /// Only this session's
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Only those since then: an age such as 30m or "2 days", a date, or a date and time
    #[arg(long, value_name = "WHEN")]
    since: Option<Time>,
    /// Only those with this text in their reason, command, path or changed lines
    #[arg(long, visible_alias = "text", value_name = "TEXT")]
    grep: Option<String>,
    /// Only the last N
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u32>,
    #[command(flatten)]
    format: Format,
}

impl Log {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let path = place.optional_path(self.path.as_deref())?;
        let entries = place.client()?.ask(queries::Log {
            path,
            session: self.session,
            since: self.since,
            text: self.grep,
            limit: self.limit,
            with_diffs: self.patch,
        })?;
        self.format.page(&entries, |out| {
            for entry in &entries {
                print(out, entry)?;
            }
            Ok(())
        })
    }
}

fn print(out: Out, entry: &LogEntry) -> std::io::Result<()> {
    let LogEntry { time, path, rev, session, op, added, removed, .. } = entry;
    let program = match &entry.program {
        Some(program) if entry.forced => format!(" ({}, forced)", text::line(program)),
        Some(program) => format!(" ({})", text::line(program)),
        None => String::new(),
    };
    let from = entry.renamed_from.as_ref().map(|from| format!(" from {from}")).unwrap_or_default();
    let reason = report::reason(entry.note.as_deref());
    writeln!(
        out,
        "{DIM}{time}{DIM:#} {YELLOW}{path}@{rev}{YELLOW:#} {op}{from} {GREEN}+{added}{GREEN:#} {RED}-{removed}{RED:#} {BOLD}{session}{BOLD:#}{program}{reason}"
    )?;
    let Some(diff) = &entry.diff else { return Ok(()) };
    if let Some(command) = &entry.command {
        writeln!(out, "{DIM}$ {}{DIM:#}", text::line(command))?;
    }
    out::diff(out, diff)?;
    writeln!(out)
}
