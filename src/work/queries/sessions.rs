//! Joining, starting and describing sessions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::session_info::SessionInfo;
use super::status::overview;
use crate::engine::ledger;
use crate::engine::live::{Live, Request};
use crate::rules::{Error, Result, SessionName, text};
use crate::store::journal::{Hooks, Joined, Session};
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

/// Every agent, oldest first.
#[derive(Serialize, Deserialize)]
pub struct Sessions;

impl Request for Sessions {
    type Reply = Vec<SessionInfo>;
    const NAME: &str = "sessions";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller)?;
        let insight = live.roster.insight(caller);
        let work = overview(&live.ledger, &insight)?.sessions;
        let lines = |name: &str| {
            work.iter()
                .filter(|work| work.session.name == name)
                .flat_map(|work| &work.files)
                .map(|file| file.added + file.removed)
                .sum()
        };
        let describe = |session: Arc<Session>| {
            Ok(SessionInfo {
                unpublished_lines: Some(lines(&session.name)),
                ..SessionInfo::of(&live.roster, session.id, &insight)?
            })
        };
        live.roster.agents().into_iter().map(describe).collect()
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
        let is_above = |starter| {
            std::iter::successors(Some(starter), |&id| live.roster.session(id)?.parent).all(|above| above != id)
        };
        let parent = starter.filter(|&starter| starter.is_agent() && is_above(starter));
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
    /// Empty clears it.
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
            session.intent = Some(self.text.trim().to_owned()).filter(|text| !text.is_empty());
            session.intent_is_prompt = false;
        });
        live.ledger.save_unsaved()?;
        SessionInfo::of(&live.roster, id, &live.roster.insight(caller))
    }
}
