use std::ffi::OsString;

use super::out::{self, Format};
use super::place::Place;
use crate::rules::Result;
use crate::work::queries;

/// Print the changes that you haven't seen, which counts as seeing them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak catchup src/server.go")]
pub struct Catchup {
    /// A file or a folder [default: every file that you have read or been refused on]
    path: Option<OsString>,
    /// Show what another session hasn't seen; it doesn't count as seen
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Catchup {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let path = place.optional_path(self.path.as_deref())?;
        let client = place.client()?;
        let (missed, seen) = client.ask(queries::Catchup { path, session: self.session })?;
        self.format.print(&missed, |out| {
            if missed.is_empty() {
                writeln!(out, "You have missed nothing.")?;
            }
            out::diff(out, &missed.iter().map(|file| &file.report[..]).collect::<Vec<_>>().join("\n"))
        })?;
        client.ask(seen)
    }
}
