//! Who is calling: from the thread id in a FUSE request to a session and a kind of program.
//!
//! # Terms
//!
//! - A process's **lineage** is the process followed by its ancestors, nearest first.
//! - A session is **declared** by `ORTAK_SESSION`, `ortak run` or `ortak env`. The nearest declaration in a lineage wins.
//! - A **harness** is a program that runs agents, such as Claude Code. An **instance** is one running harness, which
//!   may be several processes. Its **host** is the one among them whose hooks call ortak.
//! - A **conversation** is one agent's exchange with a model, as hooks report it. One host may hold several. A subagent's
//!   **lead** is the session that it works for.
//! - A **tag** is the variable in which a harness tells a shell which conversation it was started for.
//! - A **lifeline** is the process whose end also ends a session.
//! - A **printer** is a program such as `cat` or `head`, whose arguments say which lines it prints.
//!
//! # Assumptions
//!
//! - Everything comes from `/proc` and from hooks. What the daemon calls here resolves no path on the mount, since the
//!   daemon would then wait for itself.
//! - A process can end, or run another program, between any two reads. What can't be read is `None`, never an error.
//! - Callers may be careless, but they don't lie about who they are.
//!
//! # Where to start
//!
//! [`Callers::identify`] is the way in. `describe.rs` works out a [`Caller`], and `cache.rs` remembers it. Programs are
//! recognised by the names in `known.rs`, and harnesses by those in `harness.rs`.

mod alive;
mod cache;
mod callers;
mod conversations;
mod copying;
mod declared;
mod describe;
mod descriptors;
mod flow;
mod habits;
mod harness;
mod instance;
mod known;
mod launchers;
mod names;
mod naming;
mod options;
mod origin;
mod panes;
mod pipeline;
mod printer;
mod process;
mod program;
mod role;
mod run_mark;
mod sandbox;
mod scan;
mod serving;
mod stderr;
mod teams;
#[cfg(test)]
mod tests;

pub use callers::Callers;
pub use conversations::{Conversation, Phase, ToolCall};
pub use descriptors::descriptors;
pub use flow::{Member, first_program};
pub use habits::Habits;
pub use harness::Harness;
pub use launchers::running_harnesses;
pub use names::generate_name;
pub use origin::Origin;
pub use pipeline::Printout;
pub use process::{ProcessId, SESSION_VARIABLE, has_own_proc};
pub use program::Process;
pub use role::Role;
pub use run_mark::RunMark;
pub use scan::{inodes_open_for_writing, processes_beneath, processes_where, writers_beneath};
pub use stderr::Stderr;

use crate::rules::{Error, SessionName};

#[derive(Debug, Clone)]
pub struct Caller {
    pub process: Process,
    pub identity: Identity,
    /// Whether it is a person's process under `ortak force`.
    pub forced: bool,
    /// The nearest harness at or above the process.
    pub harness: Option<Harness>,
    /// That harness's process, if it has hooks and the caller doesn't come from one of its agents' shells.
    pub host: Option<ProcessId>,
    /// If ortak made up the session's name, the process that the session ends with.
    pub lifeline: Option<ProcessId>,
    /// What the model said that the caller's tool call is for.
    pub note: Option<String>,
    pub origin: Origin,
    pub role: Role,
    pub habits: Habits,
    /// The formatter that it is, or is a worker of.
    pub formatter: Option<ProcessId>,
    /// The outermost of the process and the ancestors just above it that run the same executable.
    pub family: ProcessId,
    /// Whether it is the program that its session was started with, which may be a harness that ortak doesn't know.
    pub is_first: bool,
    /// Whether hooks will tell what the model gets of its output.
    pub is_hooked: bool,
    /// Whether it is a server, or a server's child, whose identity is its client's and not its starter's.
    pub is_serving: bool,
    /// The processes that it is a fork of, with no `exec` since.
    pub forked_from: Vec<ProcessId>,
}

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub enum Identity {
    Human,
    Agent(SessionName),
    /// The variable is set to something that can't name a session.
    Unusable(Error),
    /// The kernel gave no pid, the process is gone, or its session was only handed down by tmux or screen.
    Unknown,
}

impl Identity {
    pub fn into_agent(self) -> Option<SessionName> {
        if let Self::Agent(name) = self { Some(name) } else { None }
    }
}

impl Caller {
    fn credit(&mut self, found: conversations::Attribution) {
        self.identity = Identity::Agent(found.name);
        self.note = found.note;
        self.origin.call = found.call;
    }

    pub fn shares_session_with(&self, other: &Self) -> bool {
        self.has_identity(&other.identity)
    }

    /// Whether it is known to be that person or that agent.
    pub fn has_identity(&self, identity: &Identity) -> bool {
        match (&self.identity, identity) {
            (Identity::Human, Identity::Human) => true,
            (Identity::Agent(a), Identity::Agent(b)) => a == b,
            _ => false,
        }
    }

    pub fn unknown() -> Self {
        Self {
            process: Process { program: "unknown".to_owned(), ..Process::default() },
            identity: Identity::Unknown,
            forced: false,
            harness: None,
            host: None,
            lifeline: None,
            note: None,
            origin: Origin::default(),
            role: Role::Other,
            habits: Habits::default(),
            formatter: None,
            family: ProcessId::default(),
            is_first: false,
            is_hooked: false,
            is_serving: false,
            forked_from: Vec::new(),
        }
    }
}
