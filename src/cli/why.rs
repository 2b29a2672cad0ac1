use std::ffi::OsString;

use super::out::{BOLD, DIM, Format, Out};
use super::place::Place;
use crate::rules::{Result, text};
use crate::work::team::why::{self, Event, EventKind};

/// Tell the story of a line or a file, or attach a note to it
///
/// A note follows its line through moves and rewrites.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ortak why src/server.go:12\n  ortak why src/server.go:12 'Port 80 needs root'")]
pub struct Why {
    #[arg(value_name = "PATH[:LINE]")]
    path: OsString,
    /// A note to attach
    text: Vec<String>,
    #[command(flatten)]
    format: Format,
}

impl Why {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let (path, line) = place.numbered_path(&self.path, ":")?;
        let words = self.text.join(" ");
        let note = if words.trim().is_empty() { None } else { Some(words) };
        let noted = note.is_some();
        let events = place.client()?.ask(why::Why { path, line, note })?;
        self.format.page(&events, |out| {
            if noted {
                return writeln!(out, "Noted.");
            }
            if events.is_empty() {
                writeln!(out, "It is as ortak first found it. `git log` and `git blame` go further back.")?;
            }
            for event in &events {
                print(out, event)?;
            }
            Ok(())
        })
    }
}

fn print(out: Out, event: &Event) -> std::io::Result<()> {
    let Event { time, session, .. } = event;
    let note = event.note.as_deref().map(indented);
    write!(out, "{DIM}{time}{DIM:#} {BOLD}{session}{BOLD:#} ")?;
    match (event.kind, event.op.zip(event.rev)) {
        (EventKind::Landing, Some((op, rev))) => {
            writeln!(out, "landed rev {rev} ({op}){}", note.map(|note| format!(": {note}")).unwrap_or_default())?
        }
        (EventKind::Refusal, _) => writeln!(out, "was refused ({})", note.unwrap_or_default())?,
        _ => return writeln!(out, "noted: {}", note.unwrap_or_default()),
    }
    if let Some(intent) = &event.intent
        && event.intent != event.note
    {
        writeln!(out, "    working on: {}", indented(intent))?;
    }
    if let Some(command) = &event.command {
        writeln!(out, "    {DIM}$ {}{DIM:#}", text::clip(&text::line(command), 300))?;
    }
    if let Some(line) = &event.text {
        writeln!(out, "    | {line}")?;
    }
    Ok(())
}

fn indented(words: &str) -> String {
    text::block(words.trim_end()).replace('\n', "\n    ")
}
