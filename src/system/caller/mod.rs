//! Who is calling: from the thread id in a FUSE request to a session and a kind of program.
//!
//! Everything comes from `/proc`, and nothing here resolves a path on the mount.

mod alive;
mod brand;
mod cache;
mod callers;
mod census;
mod conversations;
mod copying;
mod descriptors;
mod habits;
mod harness;
mod instance;
mod known;
mod launchers;
mod names;
mod naming;
mod origin;
mod panes;
mod pipeline;
mod printer;
mod process;
mod program;
mod role;
mod sandbox;
mod stderr;
#[cfg(test)]
mod tests;

pub use brand::Brand;
pub use callers::Callers;
pub use census::{inodes_open_for_writing, processes_beneath, processes_where, writers_beneath};
pub use conversations::{Conversation, Phase, ToolCall};
pub use copying::COPYING_TIME;
pub use descriptors::descriptors;
pub use habits::Habits;
pub use harness::Harness;
pub use launchers::running_harnesses;
pub use names::generate_name;
pub use origin::Origin;
pub use pipeline::Printout;
pub use process::{ProcessId, SESSION_VARIABLE, has_own_proc};
pub use program::Process;
pub use role::Role;
pub use stderr::Stderr;

use crate::rules::{Error, SessionName};

#[derive(Debug, Clone)]
pub struct Caller {
    pub process: Process,
    pub identity: Identity,
    /// A person's process under `ortak force`.
    pub forced: bool,
    /// The nearest harness at or above the process.
    pub harness: Option<Harness>,
    /// That harness's process, where it has hooks and the caller is none of its agents' shells.
    pub host: Option<ProcessId>,
    /// The process that a generated session ends with.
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
    /// It is the program that its session was started with, which may be a harness that ortak doesn't know.
    pub is_first: bool,
    /// Hooks will tell what the model gets of its output.
    pub is_hooked: bool,
    /// The processes that it is a fork of, with no `exec` since.
    pub forked_from: Vec<ProcessId>,
}

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub enum Identity {
    Human,
    Agent(SessionName),
    /// The variable is set to something that can't name a session.
    Unusable(Error),
    /// The kernel gave no pid, the process is gone, or its name is only a multiplexer's.
    Unknown,
}

impl Identity {
    pub fn into_agent(self) -> Option<SessionName> {
        if let Self::Agent(name) = self { Some(name) } else { None }
    }
}

impl Caller {
    fn credit(&mut self, found: conversations::Attribution) {
        (self.identity, self.note, self.origin.call) = (Identity::Agent(found.name), found.note, found.call);
    }

    pub fn shares_session_with(&self, other: &Self) -> bool {
        match (&self.identity, &other.identity) {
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
            forked_from: Vec::new(),
        }
    }
}
