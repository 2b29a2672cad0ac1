//! Who needs the person. The script counts them in the title, and raises a notification for each new one.

use serde::Serialize;

use crate::engine::roster::SessionState;
use crate::rules::{Result, text};
use crate::ui::source::Source;
use crate::work::page::{TakeBoard, TakeRoster};

#[derive(Serialize)]
pub struct Call {
    /// This stays the same for as long as the agent needs the person for the same reason.
    key: String,
    text: String,
}

pub fn attention(source: &Source) -> Result<Vec<Call>> {
    let mut calls = Vec::new();
    let Some(client) = source.client()? else { return Ok(calls) };
    let roster = client.ask(TakeRoster)?;
    for (id, load) in client.ask(TakeBoard { is_hurried: false })?.work {
        let Some(session) = roster.get(id).filter(|session| session.is_agent()) else { continue };
        let name = &session.name;
        if let Some(refusal) = load.blocked_by {
            let place = refusal.path.map(|path| format!(" at {path}")).unwrap_or_default();
            calls.push(Call { key: format!("{name} blocked"), text: format!("{name} is blocked{place}") });
        } else if session.state != SessionState::Active && !load.tasks.is_empty() {
            let files = text::count(load.count, "file");
            calls.push(Call {
                key: format!("{name} finished"),
                text: format!("{name} has finished, with {files} to review"),
            });
        }
    }
    Ok(calls)
}
