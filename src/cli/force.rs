use std::ffi::OsString;
use std::process::ExitCode;

use super::place::{Place, become_command};
use crate::rules::Result;
use crate::work::queries;

/// Run a command past the gate; for a person, and no agent
///
/// Its writes are journaled like any others.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak force -- git checkout -- src/main.rs")]
pub struct Force {
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Force {
    pub fn run(self) -> Result<ExitCode> {
        let place = Place::here()?;
        place.client()?.ask(queries::Force)?;
        std::env::set_current_dir(&place.folder)?;
        become_command(&self.command, |command| command)
    }
}
