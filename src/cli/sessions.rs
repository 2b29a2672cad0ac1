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
            let mut left = children(&sessions, None, 0);
            while let Some((session, depth)) = left.pop() {
                let lines = match session.unpublished_lines {
                    Some(0) | None => String::new(),
                    Some(lines) => format!("  [{} unpublished]", text::count(lines, "line")),
                };
                writeln!(out, "{}{}{DIM}{lines}{DIM:#}", "  ".repeat(depth), summary(session))?;
                left.extend(children(&sessions, Some(&session.name), depth + 1));
            }
            Ok(())
        })
    }
}

/// Returns the sessions under a parent, each with its depth in the tree. The oldest is last, so that a stack pops it first.
fn children<'a>(sessions: &'a [SessionInfo], parent: Option<&str>, depth: usize) -> Vec<(&'a SessionInfo, usize)> {
    sessions
        .iter()
        .rev()
        .filter(|session| session.parent.as_deref() == parent)
        .map(|session| (session, depth))
        .collect()
}

/// Describes a session in one line, such as "alice (active, claude, seen 5 s ago): fix the port".
pub fn summary(session: &SessionInfo) -> String {
    let harness = session.harness.as_ref().map(|harness| format!(", {harness}")).unwrap_or_default();
    let details = match &session.name[..] {
        "human" => "every process with no session".to_owned(),
        "unknown" => "changes that went around the mount, or came from upstream".to_owned(),
        _ => format!("{}{harness}, seen {} ago", session.state, text::duration(session.last_active.age())),
    };
    let is_in_own_task = session.task == session.name || session.parent.as_ref() == Some(&session.task);
    let task = if is_in_own_task { String::new() } else { format!(" in the task {}", session.task) };
    format!("{BOLD}{}{BOLD:#}{task} {DIM}({details}){DIM:#}{}", session.name, report::reason(session.intent.as_deref()))
}
