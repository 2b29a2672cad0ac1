//! The sessions: who is acting, and who is still at work. Anyone can read them without waiting for a file.

use std::sync::Arc;
use std::time::Instant;

use nix::errno::Errno;
use parking_lot::{Mutex, RwLock};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::chores::Chores;
use crate::engine::tasks::Tasks;
use crate::rules::gate::Grant;
use crate::rules::weave::Epoch;
use crate::rules::{Error, Insight, Result, SessionId, SessionName, Time, text};
use crate::store::journal::{Batch, Hooks, Session, SharedJournal};
use crate::system::caller::{Caller, Identity, ProcessId};
use crate::system::clock;
use crate::system::config::Config;

/// Whoever is making a change or asking a question.
#[derive(Clone)]
pub struct Actor {
    pub session: SessionId,
    /// This is `None` for a change that was found on the disk.
    pub caller: Option<Arc<Caller>>,
    pub tid: u32,
    /// When its call, or the open of its handle, arrived.
    pub arrived: Instant,
    pub grant: Option<Grant>,
    /// ortak has merged its content onto the file as it is.
    pub is_merged: bool,
    pub client: Client,
}

/// Whether a program that isn't git is doing git's work just now, as one built on libgit2 does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Client {
    No,
    /// It has opened the index or an object, or taken a lock in `.git`.
    Likely,
    /// It has read objects as well as one of the others, so what it writes comes from there.
    CheckingOut,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SessionState {
    Active,
    /// It is waiting for its next prompt.
    Idle,
    Ended,
}

pub struct Roster {
    pub tasks: Tasks,
    journal: Arc<SharedJournal>,
    config: Arc<Config>,
    /// It keeps a session's rows in order. Take this lock before `sessions` and the journal's.
    saving: Mutex<()>,
    /// Take this lock after all the others.
    sessions: RwLock<Sessions>,
    /// The chores run [`Self::save`].
    chores: Chores,
}

#[derive(Default)]
struct Sessions {
    by_id: FxHashMap<SessionId, Arc<Session>>,
    by_name: FxHashMap<String, SessionId>,
    unsaved: FxHashSet<SessionId>,
}

impl Actor {
    /// Stands for a session whose change was found on the disk, with no call to go by.
    pub fn found(session: SessionId) -> Self {
        Self { session, caller: None, tid: 0, arrived: clock::now(), grant: None, is_merged: false, client: Client::No }
    }

    pub fn process(&self) -> Option<ProcessId> {
        self.caller.as_ref().map(|caller| caller.process.id)
    }

    /// Whether it has a caller, and that passes the test.
    pub fn is(&self, test: impl FnOnce(&Caller) -> bool) -> bool {
        self.caller.as_deref().is_some_and(test)
    }
}

impl Sessions {
    fn insert(&mut self, session: Session) {
        self.by_name.insert(session.name.clone(), session.id);
        self.by_id.insert(session.id, Arc::new(session));
    }
}

/// Makes a session as it is at its first start, or at a later one.
fn started(id: SessionId, name: &SessionName, earlier: Option<&Session>, epoch: Epoch) -> Session {
    let now = Time::now();
    Session {
        id,
        name: name.to_string(),
        intent: earlier.and_then(|session| session.intent.clone()),
        parent: earlier.and_then(|session| session.parent),
        harness: None,
        started: now,
        start_epoch: epoch,
        last_active: now,
        // Whatever it wrote before this start holds no region.
        ended: earlier.map(|session| last_end(session).min(Time(now.0 - 1))),
        runners: Vec::new(),
        intent_is_prompt: earlier.is_some_and(|session| session.intent_is_prompt),
        is_subagent: earlier.is_some_and(|session| session.is_subagent),
        is_idle: false,
        hooks: Hooks::Unheard,
    }
}

/// When a session that is starting again had ended. One that just went quiet ended with its last activity.
fn last_end(session: &Session) -> Time {
    match session.ended {
        Some(ended) if ended >= session.started => ended,
        _ => session.last_active,
    }
}

impl Roster {
    pub fn open(journal: Arc<SharedJournal>, config: Arc<Config>, chores: Chores) -> Result<Self> {
        let mut sessions = Sessions::default();
        let stored = journal.read()?.sessions()?;
        for session in stored {
            // The first look at a process reads `/proc`, which must not happen later under a file's lock.
            for runner in &session.runners {
                runner.is_alive();
            }
            sessions.insert(session);
        }
        let tasks = Tasks::open(&journal)?;
        Ok(Self { tasks, journal, config, saving: Mutex::default(), sessions: sessions.into(), chores })
    }

    /// Notes activity of an agent, making or restarting its session. `epoch` is asked for only then.
    pub fn enter(
        &self,
        name: &SessionName,
        harness: Option<&str>,
        epoch: impl FnOnce() -> Result<Epoch>,
    ) -> Result<SessionId> {
        let id = match self.find_running(name) {
            Some(id) => id,
            None => self.start(name, epoch()?)?,
        };
        self.update(id, |session| {
            session.last_active = Time::now();
            if session.harness.is_none() {
                session.harness = harness.map(str::to_owned);
            }
        });
        Ok(id)
    }

    fn find_running(&self, name: &SessionName) -> Option<SessionId> {
        self.find(name.as_str()).filter(|&id| self.state(id) != SessionState::Ended)
    }

    fn start(&self, name: &SessionName, epoch: Epoch) -> Result<SessionId> {
        let _saving = self.saving.lock();
        // Another thread may have started it meanwhile.
        if let Some(id) = self.find_running(name) {
            return Ok(id);
        }
        let id = self.find(name.as_str()).unwrap_or_else(|| SessionId(self.sessions.read().by_id.len() as u32 + 1));
        let session = started(id, name, self.session(id).as_deref(), epoch);
        self.journal.write(|journal| journal.save_session(&session))?;
        self.sessions.write().insert(session);
        Ok(id)
    }

    /// The change is saved behind the request path; [`Self::save`] saves it now.
    pub fn update(&self, id: SessionId, change: impl FnOnce(&mut Session)) {
        let mut sessions = self.sessions.write();
        let Some(session) = sessions.by_id.get_mut(&id) else {
            debug_assert!(false, "{id:?} is no session");
            return;
        };
        change(Arc::make_mut(session));
        if sessions.unsaved.insert(id) {
            self.chores.call();
        }
    }

    pub fn save(&self) -> Result<()> {
        let _saving = self.saving.lock();
        let unsaved = std::mem::take(&mut self.sessions.write().unsaved);
        let mut batch = Batch::default();
        for session in unsaved.iter().filter_map(|&id| self.session(id)) {
            batch.add(move |journal| journal.save_session(&session));
        }
        let committed = self.journal.commit(batch);
        if committed.is_err() {
            self.sessions.write().unsaved.extend(unsaved);
        }
        committed
    }

    /// Makes a session last as long as this process, or as any other that it is tied to.
    pub fn tie(&self, id: SessionId, process: ProcessId) {
        let Some(session) = self.session(id).filter(|session| !session.runners.contains(&process)) else { return };
        let gone: Vec<_> = session.runners.iter().chain([&process]).filter(|runner| !runner.is_alive()).collect();
        self.update(id, |session| {
            session.runners.retain(|runner| !gone.contains(&runner) && *runner != process);
            session.runners.push(process);
        });
    }

    /// Whether the session is tied to a living process other than this one, such as a shell that `ortak run` started.
    pub fn outlasts(&self, id: SessionId, process: ProcessId) -> bool {
        self.session(id)
            .is_some_and(|session| session.runners.iter().any(|other| *other != process && other.is_alive()))
    }

    /// Ends a session, which frees its regions. Its next activity starts it again.
    pub fn end(&self, id: SessionId) {
        self.update(id, |session| session.ended = Some(Time::now().max(session.started)));
    }

    pub fn session(&self, id: SessionId) -> Option<Arc<Session>> {
        self.sessions.read().by_id.get(&id).cloned()
    }

    pub fn name(&self, id: SessionId) -> String {
        let id = id.task();
        if id.is_named_task()
            && let Some(task) = self.tasks.get(id)
        {
            return task.name;
        }
        self.session(id).map_or_else(|| "unknown".to_owned(), |session| session.name.clone())
    }

    /// What a session has said that it is working on. Anyone may hear it, so it is never a prompt.
    pub fn intent(&self, id: SessionId) -> Option<String> {
        for id in [id, self.lead(id)] {
            if let Some(session) = self.session(id)
                && !session.intent_is_prompt
            {
                return session.intent.clone();
            }
        }
        None
    }

    /// As [`Self::intent`], or else the start of its prompt for a reader that may see that.
    pub fn intent_for(&self, id: SessionId, insight: &Insight) -> Option<String> {
        if insight.covers(id) { self.session(id)?.intent.clone() } else { self.intent(id) }
    }

    /// A person sees every prompt and command line. A lead and its subagents see each other's.
    pub fn insight(&self, reader: &Caller) -> Insight {
        let own = match &reader.identity {
            Identity::Human => return Insight::Everyone,
            Identity::Agent(name) => self.find(name.as_str()).map(|id| self.lead(id)),
            Identity::Unusable(_) | Identity::Unknown => None,
        };
        Insight::Only(self.agents().iter().map(|agent| agent.id).filter(|&id| Some(self.lead(id)) == own).collect())
    }

    /// Returns a caller's session, if it has one yet. Unlike a command, this counts as no activity.
    pub fn session_of(&self, caller: &Caller) -> Option<SessionId> {
        match &caller.identity {
            Identity::Human => Some(SessionId::HUMAN),
            Identity::Agent(name) => self.find(name.as_str()),
            Identity::Unusable(_) | Identity::Unknown => None,
        }
    }

    /// The session that a subagent works for. Any other leads itself.
    pub fn lead(&self, id: SessionId) -> SessionId {
        let id = self.tasks.owner(id);
        self.session(id).filter(|session| session.is_subagent).and_then(|session| session.parent).unwrap_or(id)
    }

    /// Who answers for a session's work: a subagent that has finished leaves it to its lead.
    pub fn heir(&self, id: SessionId) -> SessionId {
        let id = self.tasks.owner(id);
        if self.state(id) == SessionState::Ended { self.lead(id) } else { id }
    }

    /// A session that is tied to processes lasts as long as they do; any other, while it shows activity.
    pub fn state(&self, id: SessionId) -> SessionState {
        let id = self.tasks.owner(id);
        let Some(session) = self.session(id) else { return SessionState::Ended };
        if id.is_agent() && !self.is_running(&session) {
            return SessionState::Ended;
        }
        if session.is_idle { SessionState::Idle } else { SessionState::Active }
    }

    fn is_running(&self, agent: &Session) -> bool {
        if agent.ended >= Some(agent.started) {
            return false;
        }
        if agent.runners.is_empty() {
            return agent.last_active.age() < self.config.presence();
        }
        agent.runners.iter().any(ProcessId::is_alive)
    }

    /// Whether the session could take on an error now.
    pub fn is_present(&self, id: SessionId) -> bool {
        let is_heard_from = self.session(id).is_some_and(|session| session.last_active.age() < self.config.presence());
        id == SessionId::HUMAN || (id.is_agent() && is_heard_from && self.state(id) != SessionState::Ended)
    }

    /// Lists the agents, oldest first.
    pub fn agents(&self) -> Vec<Arc<Session>> {
        let mut agents: Vec<_> = self.sessions.read().by_id.values().filter(|it| it.id.is_agent()).cloned().collect();
        agents.sort_unstable_by_key(|session| session.id);
        agents
    }

    pub fn find(&self, name: &str) -> Option<SessionId> {
        self.sessions.read().by_name.get(name).copied()
    }

    pub fn named(&self, name: &str) -> Result<SessionId> {
        self.find(name).ok_or_else(|| {
            let agents = self.agents();
            let known: Vec<_> = agents.iter().rev().map(|agent| &agent.name[..]).chain(["human", "unknown"]).collect();
            Error::new(format!("there is no session named {}", text::clip(&text::line(name), 100)))
                .hint(format!("The sessions are: {}", text::clip(&known.join(", "), 1000)))
        })
    }

    /// The session with this name, or the actor's own.
    pub fn named_or_own(&self, name: Option<&str>, actor: &Actor) -> Result<SessionId> {
        match name {
            Some(name) => self.named(name),
            None => Ok(actor.session),
        }
    }

    /// Returns the task that a session's writes go to. A subagent's go to its lead's.
    pub fn task_of(&self, session: SessionId) -> SessionId {
        self.tasks.current(self.lead(session))
    }

    /// Returns what a task is for. While it is current, its session has that. This is never a prompt.
    pub fn intent_of_task(&self, task: SessionId) -> Option<String> {
        let owner = self.lead(task);
        if self.tasks.current(owner) == task { self.intent(owner) } else { self.tasks.get(task)?.intent }
    }

    /// Returns the task with this name, or the actor's current one. A subagent's name stands for its lead's current task.
    pub fn shipper(&self, name: Option<&str>, actor: &Actor) -> Result<SessionId> {
        let Some(name) = name else { return Ok(self.task_of(actor.session)) };
        // A session may have been given the name of a task since. Only the task's owner then means the task.
        if let Some(task) = self.tasks.named(name)
            && (task.owner == self.lead(actor.session) || self.find(name).is_none())
        {
            return Ok(task.id);
        }
        let session = self.named(name)?;
        Ok(if self.lead(session) == session { session } else { self.task_of(session) })
    }

    pub fn require_person(&self, actor: &Actor, to: &str) -> Result<()> {
        if actor.session == SessionId::HUMAN {
            return Ok(());
        }
        let cause = format!("only a person can {to}, and this is the session {}", self.name(actor.session));
        Err(Error::with_errno(Errno::EPERM, cause).hint("Ask the person you work for."))
    }

    /// Leaves a message for a session, or for its heir. `from: None` is ortak itself.
    pub fn send(&self, to: SessionId, from: Option<SessionId>, text: &str) -> Result<()> {
        let to = self.heir(to);
        self.journal.write(|journal| journal.add_message(to, from, text, None, None))
    }
}
