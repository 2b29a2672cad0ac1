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
        let note = Some(self.text.join(" ")).filter(|note| !note.trim().is_empty());
        let noted = note.is_some();
        let events = place.client()?.ask(why::Why { path, line, note })?;
        self.format.page(&events, |out| match &events[..] {
            _ if noted => writeln!(out, "Noted."),
            [] => writeln!(out, "It is as ortak first found it. `git log` and `git blame` go further back."),
            events => events.iter().try_for_each(|event| print(out, event)),
        })
    }
}

fn print(out: Out, event: &Event) -> std::io::Result<()> {
    let Event { time, session, .. } = event;
    let indented = |words: &str| text::block(words.trim_end()).replace('\n', "\n    ");
    let note = event.note.as_deref().map(indented);
    write!(out, "{DIM}{time}{DIM:#} {BOLD}{session}{BOLD:#} ")?;
    match (event.kind, event.op.zip(event.rev)) {
        (EventKind::Landing, Some((op, rev))) => {
            writeln!(out, "landed rev {rev} ({op}){}", note.map(|note| format!(": {note}")).unwrap_or_default())?
        }
        (EventKind::Refusal, _) => writeln!(out, "was refused ({})", note.unwrap_or_default())?,
        _ => return writeln!(out, "noted: {}", note.unwrap_or_default()),
    }
    event
        .intent
        .iter()
        .filter(|&intent| Some(intent) != event.note.as_ref())
        .try_for_each(|intent| writeln!(out, "    working on: {}", indented(intent)))?;
    event
        .command
        .iter()
        .try_for_each(|command| writeln!(out, "    {DIM}$ {}{DIM:#}", text::clip(&text::line(command), 300)))?;
    event.text.iter().try_for_each(|line| writeln!(out, "    | {line}"))
}
