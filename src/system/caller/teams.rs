//! A teammate of Claude Code's that has a process of its own, in a pane. Only its arguments say who it is.

use super::instance::Instance;
use super::process::Status;
use super::{Caller, Callers, Harness, Process};
use crate::rules::SessionName;

pub struct PaneTeammate {
    /// What its team calls it.
    pub name: String,
    /// The id of its lead's conversation.
    pub lead: String,
    /// The session that its hooks and shells are handed, by its lead's settings or by the multiplexer's server.
    pub variable: Option<SessionName>,
}

impl Callers {
    /// The teammate that this hook was run by, if it was.
    pub fn pane_teammate(&self, hook: &Caller) -> Option<PaneTeammate> {
        if hook.harness != Some(Harness::Claude) {
            return None;
        }
        let lineage = Status::lineage(hook.process.id);
        let instance = Instance::nearest(&hook.process, &lineage)?;
        let harness = Process::read(&lineage[instance.outermost().depth]);
        Some(PaneTeammate {
            name: value_of(&harness, "--agent-name")?,
            lead: value_of(&harness, "--parent-session-id")?,
            variable: hook.process.id.session_variable().and_then(|name| String::from_utf8(name).ok()?.parse().ok()),
        })
    }
}

fn value_of(process: &Process, option: &str) -> Option<String> {
    let at = process.args.iter().position(|word| word == option)?;
    Some(process.args.get(at + 1)?.to_string())
}
