use clap::{Arg, Command, ValueHint};
use clap_complete::env::{Bash, EnvCompleter, Fish, Zsh};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};

use super::out;
use super::place::Place;
use crate::rules::{Result, SessionId, text};
use crate::store::journal::{Journal, Session, Store};

/// The printed script calls ortak with this set, at each Tab.
const VARIABLE: &str = "ORTAK_COMPLETE";

/// Print the script that makes a shell complete commands, options, paths and session names
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(ortak completions bash)   # in ~/.bashrc
  source <(ortak completions zsh)    # in ~/.zshrc, after compinit
  ortak completions fish | source    # in ~/.config/fish/config.fish")]
pub struct Completions {
    shell: Shell,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let shell: &dyn EnvCompleter = match self.shell {
            Shell::Bash => &Bash,
            Shell::Zsh => &Zsh,
            Shell::Fish => &Fish,
        };
        out::print(|out| shell.write_registration(VARIABLE, "ortak", "ortak", "ortak", out))
    }
}

/// Answers and exits, if it is that script which is calling. No other thread may be running yet.
pub fn answer_the_shell(parser: fn() -> Command) {
    let command = || parser().mut_subcommands(|command: Command| command.mut_args(with_candidates));
    CompleteEnv::with_factory(command).var(VARIABLE).complete();
}

/// An argument is known by its field's name, so a new command needs nothing here.
fn with_candidates(argument: Arg) -> Arg {
    match argument.get_id().as_str() {
        "session" | "name" => argument.add(ArgValueCandidates::new(sessions)),
        "to" => argument.add(ArgValueCandidates::new(recipients)),
        "path" => argument.value_hint(ValueHint::AnyPath),
        "dir" => argument.value_hint(ValueHint::DirPath),
        _ => argument,
    }
}

/// Reads the journal directly, because a Tab must not wait for a lock or a scan, or count as anyone's activity.
fn read_sessions() -> Option<Vec<Session>> {
    let database = Store::recorded(&Place::here().ok()?.checkout)?.database();
    if !database.exists() {
        return None;
    }
    Journal::connect(&database).ok()?.sessions().ok()
}

fn sessions() -> Vec<CompletionCandidate> {
    let mut candidates = Vec::new();
    for session in read_sessions().unwrap_or_default() {
        if session.id != SessionId::UNKNOWN {
            let help = session.intent.map(|intent| text::clip(&text::line(intent), 60).into());
            candidates.push(CompletionCandidate::new(session.name).help(help));
        }
    }
    candidates
}

fn recipients() -> Vec<CompletionCandidate> {
    let mut candidates = sessions();
    candidates.push("all".into());
    candidates
}
