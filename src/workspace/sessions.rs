//! Sessions: who is acting, and who is still at work.

use std::sync::Arc;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::Workspace;
use crate::base::{Error, Result, SessionId, SessionName, Time, text};
use crate::caller::{Caller, Identity, ProcessId, SESSION_VARIABLE};
use crate::journal::Session;

/// Whoever is making a change or asking a question.
#[derive(Clone)]
pub struct Actor {
    pub session: SessionId,
    /// Absent for a change that was found on the disk.
    pub caller: Option<Arc<Caller>>,
    pub(super) tid: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SessionState {
    Active,
    Ended,
}

impl Actor {
    pub(super) fn found(session: SessionId) -> Self {
        Self { session, caller: None, tid: 0 }
    }

    pub fn process(&self) -> Option<ProcessId> {
        self.caller.as_ref().map(|caller| caller.process.id)
    }

    pub fn is(&self, test: impl FnOnce(&Caller) -> bool) -> bool {
        self.caller.as_deref().is_some_and(test)
    }
}

impl Workspace {
    /// Counts as activity of the caller's session, which starts if it must.
    pub fn actor(&mut self, caller: Arc<Caller>, tid: u32) -> Result<Actor> {
        let session = match &caller.identity {
            _ if self.grants.is_syncing(caller.process.id) => SessionId::UNKNOWN,
            Identity::Human => SessionId::HUMAN,
            Identity::Unknown => SessionId::UNKNOWN,
            Identity::Agent(name) => self.enter(name, caller.harness.map(|harness| harness.name()))?,
            Identity::Unusable(error) => {
                let next_step = error.next_step().unwrap_or_default();
                return Err(Error::with_errno(Errno::EACCES, format!("{SESSION_VARIABLE} is unusable: {error}"))
                    .hint(next_step));
            }
        };
        Ok(Actor { session, caller: Some(caller), tid })
    }

    /// Notes activity of an agent, making or restarting its session.
    pub fn enter(&mut self, name: &SessionName, harness: Option<&str>) -> Result<SessionId> {
        let known = self.names.get(name.as_str()).copied();
        let id = known.unwrap_or(SessionId(self.sessions.len() as u32 + 1));
        if known.is_none_or(|id| self.state(id) == SessionState::Ended) {
            self.follow_head()?;
            let now = Time::now();
            let earlier = self.sessions.get(&id);
            let session = Session {
                id,
                name: name.to_string(),
                intent: earlier.and_then(|session| session.intent.clone()),
                parent: earlier.and_then(|session| session.parent),
                harness: None,
                started: now,
                start_epoch: self.epoch,
                last_active: now,
                // Whatever it wrote before this start holds no region.
                ended: earlier.map(|session| {
                    session
                        .ended
                        .filter(|&ended| ended >= session.started)
                        .unwrap_or(session.last_active)
                        .min(Time(now.0 - 1))
                }),
                runners: Vec::new(),
            };
            self.journal.save_session(&session)?;
            self.names.insert(session.name.clone(), id);
            self.sessions.insert(id, session);
        }
        self.update_session(id, |session| {
            session.last_active = Time::now();
            if session.harness.is_none() {
                session.harness = harness.map(str::to_owned);
            }
        });
        Ok(id)
    }

    /// The change is saved behind the request path; [`Self::save_unsaved`] saves it now.
    pub fn update_session(&mut self, id: SessionId, change: impl FnOnce(&mut Session)) {
        self.sessions.get_mut(&id).map(change);
        self.unsaved.sessions.insert(id);
    }

    /// A session that `ortak run` started lasts as long as its command; any other, while it shows activity.
    pub fn state(&self, id: SessionId) -> SessionState {
        let is_active = self.sessions.get(&id).is_some_and(|session| match &session.runners[..] {
            _ if !id.is_agent() => true,
            _ if session.ended >= Some(session.started) => false,
            [] => session.last_active.age() < self.config.presence(),
            runners => runners.iter().any(ProcessId::is_alive),
        });
        if is_active { SessionState::Active } else { SessionState::Ended }
    }

    pub fn session(&self, id: SessionId) -> Option<&Session> {
        self.sessions.get(&id)
    }

    /// Oldest first.
    pub fn agents(&self) -> Vec<&Session> {
        let mut agents: Vec<_> = self.sessions.values().filter(|session| session.id.is_agent()).collect();
        agents.sort_unstable_by_key(|session| session.id);
        agents
    }

    pub fn name(&self, id: SessionId) -> &str {
        self.sessions.get(&id).map_or("unknown", |session| &session.name)
    }

    pub fn require_person(&self, actor: &Actor, to: &str) -> Result<()> {
        if actor.session == SessionId::HUMAN {
            return Ok(());
        }
        Err(Error::with_errno(
            Errno::EPERM,
            format!("only a person can {to}, and this is the session {}", self.name(actor.session)),
        )
        .hint("Ask the person you work for."))
    }

    /// The session with this name, or the actor's own.
    pub fn session_or_own(&self, name: Option<&str>, actor: &Actor) -> Result<SessionId> {
        name.map_or(Ok(actor.session), |name| self.session_named(name))
    }

    pub fn session_named(&self, name: &str) -> Result<SessionId> {
        self.names.get(name).copied().ok_or_else(|| {
            let known: Vec<_> =
                self.agents().iter().rev().map(|session| &session.name[..]).chain(["human", "unknown"]).collect();
            Error::new(format!("there is no session named {}", text::clip(&text::line(name), 100)))
                .hint(format!("The sessions are: {}", text::clip(&known.join(", "), 1000)))
        })
    }
}
