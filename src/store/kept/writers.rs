//! Who has written the files that have no journal, as far as this daemon has seen.

use std::time::Instant;

use rustc_hash::FxHashMap;

use crate::rules::{LIMITS, RepoPath};
use crate::system::caller::{Caller, Identity, ProcessId};
use crate::system::clock;

/// Past this many files, all are forgotten. That costs only a copy and a message.
const MAX_FILES: usize = 200_000;

/// This many commands that update one file are told apart.
const MAX_UPDATERS: usize = 16;

/// One command of one session's.
#[derive(Clone, PartialEq)]
pub struct Command {
    pub session: String,
    run: Run,
}

#[derive(Clone, PartialEq)]
enum Run {
    ToolCall(String),
    Processes(ProcessId),
    /// A harness with no hooks, each of whose saves is a command.
    Harness(ProcessId),
}

impl Command {
    pub fn of(caller: &Caller) -> Self {
        let session = match &caller.identity {
            Identity::Agent(name) => name.as_str(),
            Identity::Human => "human",
            Identity::Unknown | Identity::Unusable(_) => "unknown",
        };
        let chain = &caller.origin.chain;
        let started_late = chain.windows(2).rfind(|pair| {
            pair[1].started > pair[0].started + LIMITS.starts_commands.as_secs() * procfs::ticks_per_second()
        });
        let run = if let Some(call) = &caller.origin.call {
            Run::ToolCall(call.clone())
        } else if let Some(pair) = started_late {
            Run::Processes(pair[1])
        } else if let Some(&first) = chain.first() {
            Run::Processes(first)
        } else {
            Run::Harness(caller.process.id)
        };
        Self { session: session.to_owned(), run }
    }

    #[cfg(test)]
    pub(super) fn of_tool_call(session: &str, call: &str) -> Self {
        Self { session: session.to_owned(), run: Run::ToolCall(call.to_owned()) }
    }

    pub fn is_persons(&self) -> bool {
        self.session == "human"
    }
}

/// A command that needs no further copy of a file, for a while.
#[derive(Clone)]
struct Lease {
    command: Command,
    since: Instant,
}

impl Lease {
    fn new(command: &Command) -> Self {
        Self { command: command.clone(), since: clock::now() }
    }

    fn is_held_by(&self, command: &Command) -> bool {
        let term = if matches!(command.run, Run::Harness(_)) { LIMITS.next_step } else { LIMITS.one_command };
        self.command == *command && clock::since(self.since) < term
    }
}

/// What is known of the writers of one file.
#[derive(Clone, Default)]
pub struct Written {
    /// This session wrote it last.
    pub last: Option<String>,
    /// This session wrote it before the last one.
    pub previous: Option<String>,
    /// The last one made it, and no other has written to it.
    pub is_sole: bool,
    /// It was that file before it was renamed as a backup would be.
    pub backup_of: Option<RepoPath>,
    /// The others know that this session has written over it.
    pub is_told: bool,
    /// The file as it was before this command is kept or didn't exist, and nobody else has written since.
    covered: Option<Lease>,
    /// There is a copy from before the last command that needed one.
    pub has_copy: bool,
    /// The covered command made it.
    is_new: bool,
    /// These commands have had their copy before an update in place.
    updaters: Vec<Lease>,
}

impl Written {
    pub fn made_by(command: &Command) -> Self {
        let last = Some(command.session.clone());
        Self { last, is_sole: true, covered: Some(Lease::new(command)), is_new: true, ..Self::default() }
    }

    /// Describes a file that was last written before this daemon knew of it.
    pub fn earlier_by(session: String, is_sole: bool) -> Self {
        Self { last: Some(session), is_sole, ..Self::default() }
    }

    pub fn is_last_by(&self, command: &Command) -> bool {
        self.last.as_ref() == Some(&command.session)
    }

    pub fn is_own(&self, command: &Command) -> bool {
        self.is_sole && self.is_last_by(command)
    }

    pub fn is_made_by(&self, command: &Command) -> bool {
        self.is_new && self.is_covered(command)
    }

    /// Whether the command can destroy nothing in it but its own work.
    pub fn is_covered(&self, command: &Command) -> bool {
        self.covered.as_ref().is_some_and(|lease| lease.is_held_by(command))
    }

    pub fn is_updated_by(&self, command: &Command) -> bool {
        self.updaters.iter().any(|lease| lease.is_held_by(command))
    }

    pub fn note_write(&mut self, command: &Command) {
        if !self.is_last_by(command) {
            self.previous = self.last.replace(command.session.clone());
            self.is_sole = false;
            self.is_told = false;
        }
        if !self.is_covered(command) {
            self.covered = None;
            self.is_new = false;
        }
    }

    /// Notes that the command has had its copy, or gone without.
    pub fn note_copy(&mut self, command: &Command, has_copy: bool) {
        self.has_copy = has_copy;
        self.covered = Some(Lease::new(command));
        self.updaters.drain(..self.updaters.len().saturating_sub(MAX_UPDATERS - 1));
        self.updaters.push(Lease::new(command));
    }
}

/// The files are known by inode, so that what is known follows a file and its folders wherever they move.
#[derive(Default)]
pub struct Writers(FxHashMap<u64, Written>);

impl Writers {
    pub fn get(&self, ino: u64) -> Option<&Written> {
        self.0.get(&ino)
    }

    pub fn set(&mut self, ino: u64, written: Written) {
        if self.0.len() >= MAX_FILES {
            self.0.clear();
        }
        self.0.insert(ino, written);
    }

    pub fn forget(&mut self, ino: u64) {
        self.0.remove(&ino);
    }
}
