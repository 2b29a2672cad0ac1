use std::ffi::OsString;
use std::process::ExitCode;

use super::place::{Place, become_command};
use crate::base::{Result, SessionName};
use crate::caller::{SESSION_VARIABLE, generate_name};
use crate::workspace::queries;

/// Run a command as an agent's session, mounting first if need be
///
/// The session ends, and its regions come free, when the command exits. Run inside a session, it starts a teammate.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak run bob -- codex")]
pub struct Run {
    /// The session's name [default: a generated one]
    name: Option<String>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let name: SessionName = match &self.name {
            Some(name) => name.parse()?,
            None => generate_name("agent"),
        };
        Place::revived(None)?.step_on()?.ask(queries::Run(name.clone()))?;
        if self.name.is_none() {
            anstream::eprintln!("ortak: this session is {name}");
        }
        become_command(&self.command, |command| command.env(SESSION_VARIABLE, name.as_str()))
    }
}
