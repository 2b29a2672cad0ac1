use std::ffi::OsString;

use super::out::Format;
use super::place::Place;
use crate::rules::Result;
use crate::work::team::handover;

/// Free your regions, so that others may change those lines
///
/// The lines stay your work. A person frees everyone's, or with --session one agent's.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ortak release src/server.go\n  ortak release --all --session bob")]
pub struct Release {
    /// A file or a folder
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    path: Option<OsString>,
    /// In every file
    #[arg(long)]
    all: bool,
    /// Another session's; for a person only
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Release {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let path = place.optional_path(self.path.as_deref())?.unwrap_or_default();
        let released = place.client()?.ask(handover::Release { path, session: self.session })?;
        self.format.print(&released, |out| {
            if released.is_empty() {
                writeln!(out, "There was no region to release.")?;
            }
            for file in &released {
                writeln!(out, "Released {}'s lines in {}.", file.session, file.path)?;
            }
            Ok(())
        })
    }
}
