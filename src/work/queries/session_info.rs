//! A session as commands describe it.

use serde::{Deserialize, Serialize};

use crate::engine::roster::{Roster, SessionState};
use crate::rules::{Error, Insight, Result, SessionId, SessionName, Time};
use crate::store::journal::Hooks;

#[derive(Serialize, Deserialize)]
pub struct SessionInfo {
    pub name: String,
    pub parent: Option<String>,
    pub state: SessionState,
    pub harness: Option<String>,
    pub hooks: Hooks,
    pub intent: Option<String>,
    /// The task that its writes go to.
    pub task: String,
    pub started: Time,
    pub last_active: Time,
    /// How many lines it has added and removed. Only `ortak sessions` counts them.
    pub unpublished_lines: Option<usize>,
}

impl SessionInfo {
    pub fn is_agent(&self) -> bool {
        self.name.parse::<SessionName>().is_ok()
    }

    pub fn of(roster: &Roster, id: SessionId, insight: &Insight) -> Result<Self> {
        let session = roster.session(id).ok_or_else(|| Error::new(format!("the journal has no session {}", id.0)))?;
        Ok(Self {
            name: session.name.clone(),
            parent: session.parent.map(|parent| roster.name(parent)),
            unpublished_lines: None,
            state: roster.state(id),
            harness: session.harness.clone(),
            hooks: session.hooks,
            intent: roster.intent_for(id, insight),
            task: roster.name(roster.task_of(id)),
            started: session.started,
            last_active: session.last_active,
        })
    }
}
