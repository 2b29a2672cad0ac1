//! One running harness among a caller's ancestors, and whether it serves more than the one who started it.

use std::path::Path;

use super::process::Status;
use super::{Harness, Process, ProcessId, names, program};
use crate::rules::SessionName;

/// Its helpers, its main process and its launcher.
pub struct Instance {
    pub harness: Harness,
    /// Each with its place in the lineage, innermost first. Never empty.
    processes: Vec<(usize, ProcessId)>,
    /// The last of `processes` has the environment of whoever first started it.
    pub sharing: Option<Sharing>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    /// Runs the conversations of all its clients: Codex's daemon, `opencode serve`.
    Server,
    /// Runs one conversation, for Claude Code's background service.
    Worker,
}

impl Sharing {
    pub fn of(harness: Harness, process: &Process) -> Option<Self> {
        // Claude Code's workers write their command line over the real one.
        let words = || process.args.iter().flat_map(|arg| arg.split(|&byte| byte == b' '));
        let has = |word: &str| process.args.iter().any(|arg| arg == word);
        let command = process.args.get(1).map_or(&b""[..], |arg| arg);
        match harness {
            Harness::Claude => matches!(words().nth(1), Some(b"bg-spare" | b"--bg-spare")).then_some(Self::Worker),
            Harness::Codex => (has("app-server") && has("--listen") && !has("stdio://")).then_some(Self::Server),
            Harness::OpenCode => matches!(command, b"serve" | b"web").then_some(Self::Server),
            _ => None,
        }
    }
}

impl Instance {
    /// `first` is the process at the start of the lineage.
    pub fn nearest(first: &Process, lineage: &[Status]) -> Option<Self> {
        let mut processes = std::iter::once(first.clone()).chain(lineage.iter().skip(1).map(Process::read)).enumerate();
        let (harness, first) = processes.find_map(|(at, process)| Some((Harness::of(&process)?, (at, process))))?;
        // Above a shell is whoever started this harness, except that Codex runs its own helpers from its shell.
        let outer = processes.take_while(|(_, process)| harness == Harness::Codex || !program::is_shell(process));
        let outer = outer.filter(|(_, process)| Harness::of(process) == Some(harness));
        let mut instance = Self { harness, processes: Vec::new(), sharing: None };
        for (at, process) in std::iter::once(first).chain(outer) {
            instance.processes.push((at, process.id));
            instance.sharing = Sharing::of(harness, &process).filter(|_| !lineage[at].is_fork);
            if instance.sharing.is_some() {
                break;
            }
        }
        Some(instance)
    }

    pub fn processes(&self) -> impl Iterator<Item = (usize, ProcessId)> {
        self.processes.iter().copied()
    }

    pub fn outermost(&self) -> (usize, ProcessId) {
        self.processes[self.processes.len() - 1]
    }

    /// One that hides its folder is taken to.
    pub fn works_in(&self, root: &Path) -> bool {
        self.processes().any(|(_, process)| process.cwd().is_none_or(|cwd| cwd.starts_with(root)))
    }

    pub fn generated_name(&self) -> SessionName {
        names::process_name(self.harness.name(), self.outermost().1)
    }
}
