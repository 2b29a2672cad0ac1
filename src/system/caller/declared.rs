//! The session that a process was given by `ORTAK_SESSION`, `ortak run` or `ortak env`, itself or through an ancestor.

use rustc_hash::FxHashMap;

use super::panes::{is_from_server, is_server};
use super::process::Status;
use super::{Callers, Identity, ProcessId, RunMark, SESSION_VARIABLE};
use crate::rules::{Context, SessionName};
use crate::system::memo::Memo;

/// What ortak's commands have told the daemon about processes.
#[derive(Default)]
pub(super) struct Registered {
    /// The shells that have joined a session with `ortak env`.
    pub shells: FxHashMap<ProcessId, RegisteredShell>,
    /// The processes that `ortak run` has become.
    pub runs: FxHashMap<ProcessId, SessionName>,
    /// The processes that `ortak force` has become.
    pub forced: FxHashMap<ProcessId, Memo>,
    /// The sessions whose mark a process may have.
    pub marks: FxHashMap<RunMark, SessionName>,
}

pub(super) struct RegisteredShell {
    pub name: SessionName,
    /// While its memory layout is still this one, the shell has run no other program in its place.
    pub layout: [u64; 3],
}

impl Registered {
    pub fn forget_ended(&mut self) {
        self.shells.retain(|shell, _| shell.is_alive());
        self.runs.retain(|process, _| process.is_alive());
        self.forced.retain(|process, _| process.is_alive());
    }

    fn session_of(&self, process: ProcessId) -> Option<&SessionName> {
        match self.runs.get(&process) {
            Some(name) => Some(name),
            None => Some(&self.shells.get(&process)?.name),
        }
    }
}

impl Callers {
    /// The nearest declaration in the lineage.
    pub(super) fn declared(&self, lineage: &[Status]) -> Option<Identity> {
        for (at, status) in lineage.iter().enumerate() {
            if let Some(name) = self.shell_session(&lineage[at..]) {
                return Some(Identity::Agent(name));
            }
            if let Some(value) = status.id.session_variable() {
                return Some(self.identity_by_variable(lineage, at, &value));
            }
            if let Some(name) = self.registered.read().runs.get(&status.id) {
                return Some(Identity::Agent(name.clone()));
            }
        }
        None
    }

    /// The nearest declaration in the lineage, if it names a session.
    pub(super) fn declared_session(&self, lineage: &[Status]) -> Option<SessionName> {
        self.declared(lineage)?.into_agent()
    }

    /// The process at that place in the lineage has this value in `ORTAK_SESSION`.
    fn identity_by_variable(&self, lineage: &[Status], at: usize, value: &[u8]) -> Identity {
        let name = String::from_utf8_lossy(value).parse::<SessionName>();
        if is_from_server(&lineage[at.saturating_sub(1)..], SESSION_VARIABLE, value) {
            let has_joined = name.as_ref().is_ok_and(|name| self.has_joined_in_pane(lineage, name));
            if !has_joined {
                return Identity::Unknown;
            }
        }
        match name.context(format_args!("{SESSION_VARIABLE} is unusable")) {
            Ok(name) => Identity::Agent(name),
            Err(error) => Identity::Unusable(error),
        }
    }

    /// Finds whose run a process comes from when it has neither a variable nor an ancestor left to say so.
    pub(super) fn identity_by_mark(&self, lineage: &[Status]) -> Option<Identity> {
        let mark = RunMark::of_process(lineage.first()?.id)?;
        // Anyone may have opened a multiplexer's pane.
        if lineage.iter().any(is_server) {
            return Some(Identity::Unknown);
        }
        match self.registered.read().marks.get(&mark) {
            Some(name) => Some(Identity::Agent(name.clone())),
            None => Some(Identity::Unknown),
        }
    }

    /// Whether a process in the lineage runs under `ortak force`.
    pub(super) fn is_forced(&self, lineage: &[Status]) -> bool {
        let registered = self.registered.read();
        lineage.iter().any(|status| registered.forced.contains_key(&status.id))
    }

    /// Whether `ortak run` or `ortak env` has given this name inside the pane that the lineage starts in.
    fn has_joined_in_pane(&self, lineage: &[Status], name: &SessionName) -> bool {
        let registered = self.registered.read();
        let mut in_pane = lineage.iter().take_while(|status| !is_server(status));
        in_pane.any(|status| registered.session_of(status.id) == Some(name))
    }

    /// The session of the registered shell that the first process is, or is a subshell of.
    fn shell_session(&self, lineage: &[Status]) -> Option<SessionName> {
        let registered = self.registered.read();
        let layout = lineage.first()?.layout;
        for status in lineage {
            if let Some(shell) = registered.shells.get(&status.id)
                && shell.layout == layout
            {
                return Some(shell.name.clone());
            }
            if !status.is_fork {
                break;
            }
        }
        None
    }
}
