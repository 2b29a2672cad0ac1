use super::out::{BOLD, DIM, Format};
use super::place::Place;
use crate::base::{Result, text};
use crate::workspace::queries::{self, SessionInfo};
use crate::workspace::report;

/// List the agents, each with its state and intent
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak sessions --json")]
pub struct Sessions {
    #[command(flatten)]
    format: Format,
}

impl Sessions {
    pub fn run(self) -> Result<()> {
        let sessions = Place::here()?.client()?.ask(queries::Sessions)?;
        self.format.print(&sessions, |out| {
            if sessions.is_empty() {
                writeln!(out, "No agent has worked here yet. Start one with: ortak run NAME -- COMMAND")?;
            }
            sessions.iter().try_for_each(|session| writeln!(out, "{}", summary(session)))
        })
    }
}

/// "alice (active, claude, seen 5 s ago): fix the port"
pub fn summary(session: &SessionInfo) -> String {
    let harness = session.harness.as_ref().map(|harness| format!(", {harness}")).unwrap_or_default();
    let details = match &session.name[..] {
        "human" => "every process with no session".to_owned(),
        "unknown" => "changes that went around the mount".to_owned(),
        _ => format!("{}{harness}, seen {} ago", session.state, text::duration(session.last_active.age())),
    };
    format!("{BOLD}{}{BOLD:#} {DIM}({details}){DIM:#}{}", session.name, report::reason(session.intent.as_deref()))
}
