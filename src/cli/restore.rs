use std::ffi::OsString;

use super::changes::print_changes;
use super::out::Format;
use super::place::Place;
use crate::base::{Error, Result, Revision};
use crate::takeback;

/// Bring back a file as it was at a revision, a deleted file too
///
/// It goes through the gate as a new landing, so `ortak undo` takes it back.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak restore src/server.go@7")]
pub struct Restore {
    /// Revision 0 is the baseline
    #[arg(value_name = "PATH@REV")]
    path: OsString,
    #[command(flatten)]
    format: Format,
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let (path, rev) = place.numbered_path(&self.path, "@")?;
        let unnumbered = || {
            Error::usage("there is no revision after the path")
                .hint(format!("Write PATH@REV; `ortak log {}` lists the revisions.", path.quoted()))
        };
        let (rev, client) = (Revision(rev.ok_or_else(unnumbered)?), place.client()?);
        let changed = client.ask_to_change(takeback::Restore { path, rev })?;
        self.format.print(&changed, |out| print_changes(out, &changed, false, "The file is like that already."))
    }
}
