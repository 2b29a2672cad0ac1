use std::ffi::OsString;

use super::out::{self, Format};
use super::place::Place;
use crate::rules::{Error, Result};
use crate::work::queries;

/// Merge your last refused save onto the file as it is now
///
/// It goes through the gate like any write, and prints what it now sits on. A conflict changes nothing, and shows
/// both sides.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak retry src/server.go")]
pub struct Retry {
    /// [default: the file that you were last refused on]
    path: Option<OsString>,
    #[command(flatten)]
    format: Format,
}

impl Retry {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let path = place.optional_path(self.path.as_deref())?;
        let client = place.client()?;
        let retried = client.ask_to_change(queries::Retry { path })?;
        self.format.print(&retried, |out| if retried.conflicts { Ok(()) } else { out::diff(out, &retried.report) })?;
        if !retried.conflicts {
            return Ok(());
        }
        anstream::eprint!("{}", retried.report);
        Err(Error::new(format!("your save conflicts with a later change to {}, so nothing was written", retried.path))
            .hint(format!("Run `ortak catchup {}`, then redo your change on top.", retried.path.quoted())))
    }
}
