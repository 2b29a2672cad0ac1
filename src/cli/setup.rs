use std::path::Path;
use std::process::ExitCode;

use super::out;
use super::place::Place;
use crate::cli::harness::{self, Scope};
use crate::engine::roster::SessionState;
use crate::rules::{Error, Result, text};
use crate::store::journal::Hooks;
use crate::system::caller::{self, Harness};
use crate::work::queries::Overview;

/// Install ortak's hooks in the agents that are installed
///
/// Hooks bring a refusal's report, messages and a briefing to the model, and tell ortak what it has read.
/// Every other setting and hook is kept, and it is safe to repeat.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak setup\n  ortak setup codex --project")]
pub struct Setup {
    /// [default: every one that is found]
    harness: Option<Harness>,
    /// Use the repository's settings instead of your own
    #[arg(long)]
    project: bool,
    /// Take the hooks out
    #[arg(long)]
    remove: bool,
}

impl Setup {
    pub fn run(self) -> Result<ExitCode> {
        let place = if self.project { Some(Place::here()?) } else { None };
        let root = place.as_ref().map(|place| place.checkout.root.as_path());
        let harnesses = match self.harness {
            Some(harness) => vec![harness],
            None if self.remove => Harness::ALL.to_vec(),
            None => harness::found(),
        };
        if harnesses.is_empty() {
            return Err(Error::new(format!(
                "found none of {} on the PATH",
                Harness::ALL.map(|it| it.name()).join(", ")
            ))
            .hint("Name the one to set up, such as: ortak setup claude"));
        }
        let mut status = ExitCode::SUCCESS;
        for harness in harnesses {
            if let Err(error) = self.set_up(harness, root) {
                out::error(&super::sandbox::explain(error));
                status = ExitCode::FAILURE;
            }
        }
        Ok(status)
    }

    fn set_up(&self, harness: Harness, root: Option<&Path>) -> Result<()> {
        let scope = root.map_or(Scope::User, Scope::Project);
        let change = if self.remove { harness::remove(harness, scope) } else { harness::install(harness, scope) }?;
        let done = match (self.remove, change.changed) {
            (false, true) => "installed ortak's hooks in",
            (false, false) => "ortak's hooks are already in",
            (true, true) => "removed ortak's hooks from",
            (true, false) => "there are no hooks of ortak's in",
        };
        let title = harness.title();
        let file = text::line(change.file.as_os_str().as_encoded_bytes());
        out::say(format_args!("{title}: {done} {file}"))?;
        if self.remove {
            return Ok(());
        }
        let checkup = harness::check(harness, root);
        match checkup.problem {
            Some(problem) if harness == Harness::Codex => {
                let project = if self.project { " It must trust this project too." } else { "" };
                out::say(format_args!("  Codex skips them until you trust them: {}.{project}", problem.fix))
            }
            Some(problem) if checkup.file.is_some() => {
                out::say(format_args!("  But {}: {}.", problem.cause, problem.fix))
            }
            Some(_) => out::say("  They run `ortak`, so put it on the PATH."),
            None if change.changed => out::say(format_args!("  Restart {title} if it is running.")),
            None => Ok(()),
        }
    }
}

/// Returns a line for each harness that is at work in the checkout with no hooks.
pub fn missing_hooks(root: &Path, overview: &Overview) -> Vec<String> {
    let running = caller::running_harnesses(root);
    let mut lines = Vec::new();
    for harness in Harness::ALL {
        let sessions = overview.sessions.iter().filter(|work| {
            work.session.state != SessionState::Ended && work.session.harness.as_deref() == Some(harness.name())
        });
        let (unheard, hooked): (Vec<_>, Vec<_>) = sessions.partition(|work| work.session.hooks == Hooks::Unheard);
        let runs_unhooked = hooked.is_empty() && running.contains(&harness);
        if unheard.is_empty() && !runs_unhooked {
            continue;
        }
        let fix = match harness::check(harness, Some(root)).problem {
            Some(problem) => format!("{}, then restart it", problem.fix),
            // Hooks are first called at a prompt, and always before an edit. So until an edit, silence means nothing.
            None if unheard.iter().all(|work| work.files.is_empty()) => continue,
            None => "restart it, with its hooks turned on".to_owned(),
        };
        let names: Vec<_> = unheard.iter().map(|work| &work.session.name[..]).collect();
        let who = if names.is_empty() { String::new() } else { format!(" ({})", text::clip(&names.join(", "), 200)) };
        let title = harness.title();
        lines.push(format!("{title}{who} has no hooks, so its model won't hear why an edit is refused. Fix: {fix}."));
    }
    lines
}
