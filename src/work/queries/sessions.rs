//! Joining, starting and describing sessions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::session_info::SessionInfo;
use super::status::overview;
use crate::engine::ledger;
use crate::engine::live::{Live, Request};
use crate::rules::{Error, Result, SessionId, SessionName, text};
use crate::store::journal::{Hooks, Joined};
use crate::system::caller::{Caller, Harness};

#[derive(Serialize, Deserialize)]
pub struct WhoAmI;

impl Request for WhoAmI {
    type Reply = SessionInfo;
    const NAME: &str = "whoami";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<SessionInfo> {
        let actor = &live.command(caller)?;
        SessionInfo::of(&live.roster, actor.session, &live.roster.insight(caller))
    }
}

/// Asks for every agent, oldest first.
#[derive(Serialize, Deserialize)]
pub struct Sessions;

impl Request for Sessions {
    type Reply = Vec<SessionInfo>;
    const NAME: &str = "sessions";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller)?;
        let insight = live.roster.insight(caller);
        let everyones_work = overview(&live.ledger, &insight, &Default::default())?.sessions;
        let mut sessions = Vec::new();
        for session in live.roster.agents() {
            let mut lines = 0;
            for work in everyones_work.iter().filter(|work| work.session.name == session.name) {
                lines += work.files.iter().map(|file| file.added + file.removed).sum::<usize>();
            }
            let info = SessionInfo::of(&live.roster, session.id, &insight)?;
            sessions.push(SessionInfo { unpublished_lines: Some(lines), ..info });
        }
        Ok(sessions)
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
        ledger::follow_head(&live.ledger)?;
        let starter =
            ledger::actor(&live.ledger, caller.clone(), caller.process.id.pid).ok().map(|actor| actor.session);
        let id = ledger::enter(&live.ledger, &self.name, self.hooked.map(|harness| harness.name()))?;
        // The agent that starts a session becomes its parent, unless that would make a session its own ancestor.
        let parent = starter.filter(|&starter| starter.is_agent() && !is_at_or_below(live, starter, id));
        live.roster.update(id, |session| {
            if !session.is_subagent {
                session.parent = parent.or(session.parent);
            }
            if self.hooked.is_some() && session.hooks == Hooks::Unheard {
                session.hooks = Hooks::Supplied;
            }
        });
        live.roster.tie(id, caller.process.id);
        live.journal.write(|journal| journal.add_member(Joined::Run, caller.process.id, &self.name))?;
        live.callers.register_run(caller.process.id, self.name);
        live.ledger.save_unsaved()
    }
}

fn is_at_or_below(live: &Live, session: SessionId, ancestor: SessionId) -> bool {
    std::iter::successors(Some(session), |&id| live.roster.session(id)?.parent).any(|id| id == ancestor)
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
        ledger::enter(&live.ledger, &self.0, None)?;
        live.journal.write(|journal| journal.add_member(Joined::Shell, shell, &self.0))?;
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
        live.roster.require_person(&live.command(caller)?, "go past the gate")?;
        live.callers.register_force(caller.process.id);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct SetIntent {
    pub session: Option<String>,
    /// An empty text clears the intent.
    pub text: String,
}

impl Request for SetIntent {
    type Reply = SessionInfo;
    const NAME: &str = "intent";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<SessionInfo> {
        text::check_length("an intent", &self.text)?;
        let actor = &live.command(caller)?;
        let id = live.roster.named_or_own(self.session.as_deref(), actor)?;
        if id != actor.session {
            live.roster.require_person(actor, "set another session's intent")?;
        }
        live.roster.update(id, |session| {
            let text = self.text.trim();
            session.intent = if text.is_empty() { None } else { Some(text.to_owned()) };
            session.intent_is_prompt = false;
        });
        live.ledger.save_unsaved()?;
        SessionInfo::of(&live.roster, id, &live.roster.insight(caller))
    }
}
