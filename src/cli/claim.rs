use std::ffi::OsString;

use super::out::Format;
use super::place::Place;
use crate::rules::Result;
use crate::work::team::handover;

/// Adopt the unpublished lines of human or unknown, so that they ship on your branch
///
/// It never takes another agent's, and blame keeps the real author.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak claim src/generated")]
pub struct Claim {
    /// A file or a folder
    path: OsString,
    /// For another session; for a person only
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Claim {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let claimed = place.client()?.ask(handover::Claim { path: place.path(&self.path)?, session: self.session })?;
        self.format.print(&claimed, |out| {
            for file in &claimed {
                writeln!(out, "Claimed {}'s lines in {}.", file.session, file.path)?;
            }
            Ok(())
        })
    }
}
