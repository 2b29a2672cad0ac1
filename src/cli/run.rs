use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::out;
use super::place::{Place, become_command};
use crate::cli::harness::Launch;
use crate::rules::{Error, Result, SessionName};
use crate::system::caller::{Harness, RunMark, SESSION_VARIABLE, generate_name};
use crate::work::apart::{self, RequireFree};
use crate::work::queries;
use crate::work::view::{Fate, Job};

/// Run a command as an agent's session, mounting first if need be
///
/// The session ends, and its regions come free, when the command exits. Run inside a session, it starts a teammate.
/// claude, codex, copilot, gemini, opencode and pi get ortak's hooks for this run, with no setup.
///
/// With --apart the command gets a view that lasts: the checkout's path, with HEAD, the caches and only this session's
/// work. `diff`, `try`, `publish` and `drop` reach that work from outside, and `unpark` brings it into the checkout.
/// However the command ends, its work is kept, and the next run with that name takes it up again.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ortak run bob -- codex\n  ortak run erin --apart -- claude\n  ortak run fix --apart --base release/1.5 -- codex"
)]
pub struct Run {
    /// The session's name [default: a generated one]
    name: Option<String>,
    /// Work in a view of its own, which lasts until its work is unparked or dropped
    #[arg(long)]
    apart: bool,
    /// Start that view from this branch, tag or commit instead of HEAD, and publish onto it
    #[arg(long, value_name = "REF", requires = "apart")]
    base: Option<String>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        if self.apart { self.start().map_err(in_one_line) } else { self.start() }
    }

    fn start(self) -> Result<ExitCode> {
        let name: SessionName = match &self.name {
            Some(name) => name.parse()?,
            None => {
                let harness = self.command.first().and_then(|program| Harness::started_by(program.as_ref()));
                generate_name(harness.map_or("agent", |harness| harness.name()))
            }
        };
        let place = Place::revived(None)?;
        let client = place.step_on()?;
        let connect = || place.client_again();
        if self.apart {
            apart::check_start(&place.checkout, &connect, &name, self.base.as_deref())?;
        } else {
            client.ask(RequireFree { name: name.clone(), is_apart: false })?;
        }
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
        if !self.apart {
            return become_command(&launch.words, |command| {
                command.envs(packages).envs(launch.variables).env(SESSION_VARIABLE, name.as_str())
            });
        }
        let opened = apart::open(&place.checkout, &connect, &name, self.base.as_deref())?;
        for note in &opened.notes {
            super::view_host::tell(note);
        }
        // The host takes over the lock along with this process.
        fcntl(&opened.lock, FcntlArg::F_SETFD(FdFlag::empty()))?;
        Job::new(opened.view, &place.checkout.root, &place.folder, launch.words, Fate::Ignore).launch(|host| {
            host.arg("--apart").arg(&opened.folder).arg("--lock").arg(opened.lock.as_raw_fd().to_string());
            Err(host.envs(packages).envs(launch.variables).env(SESSION_VARIABLE, name.as_str()).exec())
        })
    }
}

/// Puts an error's next step on the line of its cause, for a launcher that shows only one.
pub fn in_one_line(error: Error) -> Error {
    match error.next_step() {
        Some(next_step) if !error.is_usage() => Error::with_errno(error.errno(), format!("{error}. {next_step}")),
        _ => error,
    }
}
