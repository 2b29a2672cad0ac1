use super::out::{BOLD, DIM, Format};
use super::place::Place;
use crate::engine::report;
use crate::rules::{Result, text};
use crate::work::queries::{self, SessionInfo};

/// Show the tree of agents, each with its state, harness, intent and unpublished lines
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
            let under = |parent: Option<&String>, depth| {
                sessions
                    .iter()
                    .rev()
                    .filter(|session| session.parent.as_ref() == parent)
                    .map(|session| (session, depth))
                    .collect::<Vec<_>>()
            };
            let mut left = under(None, 0);
            while let Some((session, depth)) = left.pop() {
                let lines = session
                    .unpublished_lines
                    .filter(|&lines| lines > 0)
                    .map(|lines| format!("  [{} unpublished]", text::count(lines, "line")))
                    .unwrap_or_default();
                writeln!(out, "{}{}{DIM}{lines}{DIM:#}", "  ".repeat(depth), summary(session))?;
                left.extend(under(Some(&session.name), depth + 1));
            }
            Ok(())
        })
    }
}

/// "alice (active, claude, seen 5 s ago): fix the port"
pub fn summary(session: &SessionInfo) -> String {
    let harness = session.harness.as_ref().map(|harness| format!(", {harness}")).unwrap_or_default();
    let details = match &session.name[..] {
        "human" => "every process with no session".to_owned(),
        "unknown" => "changes that went around the mount, or came from upstream".to_owned(),
        _ => format!("{}{harness}, seen {} ago", session.state, text::duration(session.last_active.age())),
    };
    format!("{BOLD}{}{BOLD:#} {DIM}({details}){DIM:#}{}", session.name, report::reason(session.intent.as_deref()))
}
