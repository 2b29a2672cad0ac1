use std::ffi::OsString;
use std::process::ExitCode;

use super::out;
use super::place::{Place, become_command};
use crate::cli::harness::Launch;
use crate::rules::{Result, SessionName};
use crate::system::caller::{Harness, RunMark, SESSION_VARIABLE, generate_name};
use crate::work::queries;

/// Run a command as an agent's session, mounting first if need be
///
/// The session ends, and its regions come free, when the command exits. Run inside a session, it starts a teammate.
/// claude, codex, copilot, gemini, opencode and pi get ortak's hooks for this run, with no setup.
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
            None => {
                let harness = self.command.first().and_then(|program| Harness::started_by(program.as_ref()));
                generate_name(harness.map_or("agent", |harness| harness.name()))
            }
        };
        let place = Place::revived(None)?;
        let client = place.step_on()?;
        let launch = Launch::of(&self.command, &name, &place.checkout).unwrap_or_else(|error| {
            out::warn(format_args!("running without ortak's hooks: {error}"));
            Launch::plain(&self.command)
        });
        client.ask(queries::Run { name: name.clone(), hooked: launch.hooked })?;
        if self.name.is_none() {
            anstream::eprintln!("ortak: this session is {name}");
        }
        if let Err(errno) = RunMark::of_session(&name).apply() {
            out::warn(format_args!(
                "can't set `ulimit -x` ({errno}), so a job that clears its environment and detaches will count as human"
            ));
        }
        let packages = super::packages::variables(&place.checkout);
        become_command(&launch.words, |command| {
            command.envs(packages).envs(launch.variables).env(SESSION_VARIABLE, name.as_str())
        })
    }
}
