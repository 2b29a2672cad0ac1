use super::out::{BOLD, DIM, Format, Out, RED};
use super::place::Place;
use crate::rules::{Result, text};
use crate::work::team::errors::{self, ErrorInfo};

const MAX_CLOSED: usize = 10;

/// List the open errors with their owners and output, and the last few closed ones
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak errors")]
pub struct Errors {
    #[command(flatten)]
    format: Format,
}

impl Errors {
    pub fn run(self) -> Result<()> {
        let errors = Place::here()?.client()?.ask(errors::Errors { only_open: false })?;
        self.format.print(&errors, |out| {
            let (open, closed): (Vec<_>, Vec<_>) = errors.iter().partition(|error| error.open);
            for error in &closed[closed.len().saturating_sub(MAX_CLOSED)..] {
                describe(out, error)?;
            }
            for error in &open {
                describe(out, error)?;
                if let Some(command) = &error.command {
                    writeln!(out, "    $ {}", text::line(command))?;
                }
                for line in text::block(&error.text).lines() {
                    writeln!(out, "    {line}")?;
                }
            }
            if open.is_empty() { writeln!(out, "No error is open.") } else { Ok(()) }
        })
    }
}

pub fn describe(out: Out, error: &ErrorInfo) -> std::io::Result<()> {
    let ErrorInfo { id, owner, state, reporter, time, .. } = error;
    let style = if error.open { RED } else { DIM };
    writeln!(out, "{BOLD}Error {}{BOLD:#} ({style}{state}{style:#}): {}", id.0, text::line(&error.headline))?;
    writeln!(out, "  Reported by {reporter} at {time}. Its owner is {owner}: {}.", text::line(&error.reason))
}
