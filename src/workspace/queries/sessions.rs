//! Joining, starting and describing sessions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, SessionId, SessionName, Time, text};
use crate::caller::{Caller, Harness};
use crate::journal::{Hooks, Session};
use crate::workspace::{Live, Request, SessionState, Workspace};

#[derive(Serialize, Deserialize)]
pub struct SessionInfo {
    pub name: String,
    pub parent: Option<String>,
    pub state: SessionState,
    pub harness: Option<String>,
    pub hooks: Hooks,
    pub intent: Option<String>,
    pub started: Time,
    pub last_active: Time,
    /// Added and removed. Only `sessions` counts them.
    pub unpublished_lines: Option<usize>,
}

impl SessionInfo {
    pub fn is_agent(&self) -> bool {
        self.name.parse::<SessionName>().is_ok()
    }
}

impl Workspace {
    pub fn describe(&self, id: SessionId) -> Result<SessionInfo> {
        let session = self.session(id).ok_or_else(|| Error::new(format!("the journal has no session {}", id.0)))?;
        Ok(SessionInfo {
            name: session.name.clone(),
            parent: session.parent.map(|parent| self.name(parent).to_owned()),
            unpublished_lines: None,
            state: self.state(id),
            harness: session.harness.clone(),
            hooks: session.hooks,
            intent: session.intent.clone(),
            started: session.started,
            last_active: session.last_active,
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct WhoAmI;

impl Request for WhoAmI {
    type Reply = SessionInfo;
    const NAME: &str = "whoami";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<SessionInfo> {
        live.command(caller, |workspace, actor| workspace.describe(actor.session))
    }
}

/// Every agent, oldest first.
#[derive(Serialize, Deserialize)]
pub struct Sessions;

impl Request for Sessions {
    type Reply = Vec<SessionInfo>;
    const NAME: &str = "sessions";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller, |workspace, _| {
            let work = workspace.overview()?.sessions;
            let lines = |name: &str| {
                work.iter()
                    .filter(|work| work.session.name == name)
                    .flat_map(|work| &work.files)
                    .map(|file| file.added + file.removed)
                    .sum()
            };
            let describe = |session: &Session| {
                Ok(SessionInfo { unpublished_lines: Some(lines(&session.name)), ..workspace.describe(session.id)? })
            };
            workspace.agents().into_iter().map(describe).collect()
        })
    }
}

/// Starts a session that lasts as long as the calling process, which is about to become the command.
#[derive(Serialize, Deserialize)]
pub struct Run {
    pub name: SessionName,
    /// The harness that the command is, if it is given hooks.
    pub hooked: Option<Harness>,
}

impl Request for Run {
    type Reply = ();
    const NAME: &str = "run";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        live.with(|workspace| {
            workspace.follow_head()?;
            let starter = workspace.actor(caller.clone(), caller.process.id.pid).ok().map(|actor| actor.session);
            let id = workspace.enter(&self.name, self.hooked.map(|harness| harness.name()))?;
            let is_above = |starter| {
                std::iter::successors(Some(starter), |&id| workspace.session(id)?.parent).all(|above| above != id)
            };
            let parent = starter.filter(|&starter| starter.is_agent() && is_above(starter));
            workspace.update_session(id, |session| {
                if !session.is_subagent {
                    session.parent = parent.or(session.parent);
                }
                if self.hooked.is_some() && session.hooks == Hooks::Unheard {
                    session.hooks = Hooks::Supplied;
                }
            });
            workspace.tie(id, caller.process.id);
            workspace.save_unsaved()
        })
    }
}

/// Puts the shell that started the calling process into a session.
#[derive(Serialize, Deserialize)]
pub struct Join(pub SessionName);

impl Request for Join {
    type Reply = ();
    const NAME: &str = "join";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        let shell = caller.process.id.parent().ok_or_else(|| {
            Error::new("can't find the shell that is joining").hint("Start one instead: ortak run NAME -- bash")
        })?;
        live.with(|workspace| {
            workspace.enter(&self.0, None).and_then(|_| workspace.journal.add_shell(shell, &self.0))
        })?;
        live.callers.register_shell(shell, self.0);
        Ok(())
    }
}

/// Lets the calling process, which is about to become the command, and its children past the gate.
#[derive(Serialize, Deserialize)]
pub struct Force;

impl Request for Force {
    type Reply = ();
    const NAME: &str = "force";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        live.command(caller, |workspace, actor| workspace.require_person(actor, "go past the gate"))?;
        live.callers.register_force(caller.process.id);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct SetIntent {
    pub session: Option<String>,
    /// Empty clears it.
    pub text: String,
}

impl Request for SetIntent {
    type Reply = SessionInfo;
    const NAME: &str = "intent";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<SessionInfo> {
        text::check_length("an intent", &self.text)?;
        live.command(caller, |workspace, actor| {
            let id = workspace.session_or_own(self.session.as_deref(), actor)?;
            if id != actor.session {
                workspace.require_person(actor, "set another session's intent")?;
            }
            workspace.update_session(id, |session| {
                session.intent = Some(self.text.trim().to_owned()).filter(|text| !text.is_empty());
                session.intent_is_prompt = false;
            });
            workspace.save_unsaved()?;
            workspace.describe(id)
        })
    }
}
