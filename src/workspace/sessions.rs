//! Sessions: who is acting, and who is still at work.

use std::sync::Arc;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::Workspace;
use crate::base::{Error, Result, SessionId, SessionName, Time, text};
use crate::caller::{Caller, Identity, ProcessId};
use crate::journal::{Hooks, Session};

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
    /// Waiting for its next prompt.
    Idle,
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
                return Err(Error::with_errno(Errno::EACCES, error.to_string()).hint(next_step));
            }
        };
        if let Some(lifeline) = caller.lifeline.filter(|_| session.is_agent()) {
            self.tie(session, lifeline);
        }
        Ok(Actor { session, caller: Some(caller), tid })
    }

    /// Makes a session last as long as this process, or as any other that it is tied to.
    pub fn tie(&mut self, id: SessionId, process: ProcessId) {
        if self.session(id).is_some_and(|session| !session.runners.contains(&process)) {
            self.update_session(id, |session| {
                session.runners.retain(ProcessId::is_alive);
                session.runners.push(process);
            });
        }
    }

    /// Whether the session is tied to a living process other than this one, such as a shell that `ortak run` started.
    pub fn outlasts(&self, id: SessionId, process: ProcessId) -> bool {
        self.session(id)
            .is_some_and(|session| session.runners.iter().any(|other| *other != process && other.is_alive()))
    }

    /// Frees its regions. Its next activity starts it again.
    pub fn end(&mut self, id: SessionId) {
        self.update_session(id, |session| session.ended = Some(Time::now().max(session.started)));
    }

    /// The session that a subagent works for. Any other leads itself.
    pub fn lead(&self, id: SessionId) -> SessionId {
        self.session(id).filter(|session| session.is_subagent).and_then(|session| session.parent).unwrap_or(id)
    }

    /// Who answers for a session's work: a subagent that has finished leaves it to its lead.
    pub fn heir(&self, id: SessionId) -> SessionId {
        if self.state(id) == SessionState::Ended { self.lead(id) } else { id }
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
                intent_is_prompt: earlier.is_some_and(|session| session.intent_is_prompt),
                is_subagent: earlier.is_some_and(|session| session.is_subagent),
                is_idle: false,
                hooks: Hooks::Unheard,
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

    /// A session that is tied to processes lasts as long as they do; any other, while it shows activity.
    pub fn state(&self, id: SessionId) -> SessionState {
        let present = self.sessions.get(&id).filter(|session| match &session.runners[..] {
            _ if !id.is_agent() => true,
            _ if session.ended >= Some(session.started) => false,
            [] => session.last_active.age() < self.config.presence(),
            runners => runners.iter().any(ProcessId::is_alive),
        });
        match present {
            Some(session) if session.is_idle => SessionState::Idle,
            Some(_) => SessionState::Active,
            None => SessionState::Ended,
        }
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

    /// As [`Self::session_or_own`], for work that ships: a subagent's is its lead's.
    pub fn shipper(&self, name: Option<&str>, actor: &Actor) -> Result<SessionId> {
        self.session_or_own(name, actor).map(|id| self.lead(id))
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
