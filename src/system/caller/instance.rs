//! One running harness among a caller's ancestors, and whether it serves more than the one who started it.

use std::path::Path;

use super::process::Status;
use super::{Harness, Process, ProcessId, names, program};
use crate::rules::SessionName;

/// One running harness: its helpers, its main process and its launcher.
pub struct Instance {
    pub harness: Harness,
    /// The innermost comes first. There is always at least one.
    members: Vec<Member>,
    /// If it is shared, its outermost member has the environment of whoever first started it, and not the caller's.
    pub sharing: Option<Sharing>,
}

/// One of an instance's processes.
#[derive(Clone, Copy)]
pub struct Member {
    pub id: ProcessId,
    /// Its index in the caller's lineage.
    pub depth: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    /// It runs the conversations of all its clients, as Codex's daemon and `opencode serve` do.
    Server,
    /// It runs one conversation for Claude Code's background service.
    Worker,
}

impl Sharing {
    pub fn of(harness: Harness, process: &Process) -> Option<Self> {
        match harness {
            Harness::Claude if is_claudes_worker(process) => Some(Self::Worker),
            Harness::Codex if is_codex_server(process) => Some(Self::Server),
            Harness::OpenCode if is_opencode_server(process) => Some(Self::Server),
            _ => None,
        }
    }
}

/// Claude Code's workers write a title over their command line, so one argument may hold several words.
fn is_claudes_worker(process: &Process) -> bool {
    let mut words = process.args.iter().flat_map(|arg| arg.split(|&byte| byte == b' '));
    matches!(words.nth(1), Some(b"bg-spare" | b"--bg-spare"))
}

fn is_codex_server(process: &Process) -> bool {
    process.has_any_argument(&["app-server"])
        && process.has_any_argument(&["--listen"])
        && !process.has_any_argument(&["stdio://"])
}

/// With `--stdio` it serves only the terminal that started it.
fn is_opencode_server(process: &Process) -> bool {
    process.args.get(1).is_some_and(|command| command == "serve" || command == "web")
        && !process.has_any_argument(&["--stdio"])
}

impl Instance {
    /// The nearest harness at or above `first`, which is the process at the start of the lineage.
    pub fn nearest(first: &Process, lineage: &[Status]) -> Option<Self> {
        let mut found: Option<Self> = None;
        for (depth, status) in lineage.iter().enumerate() {
            let process = if depth == 0 { first.clone() } else { Process::read(status) };
            // Above a shell is whoever started this harness, except that Codex runs its own helpers from its shell.
            if let Some(instance) = &found
                && instance.harness != Harness::Codex
                && program::is_shell(&process)
            {
                break;
            }
            let Some(harness) = Harness::of(&process) else { continue };
            let instance = found.get_or_insert(Self { harness, members: Vec::new(), sharing: None });
            if harness != instance.harness {
                continue;
            }
            instance.members.push(Member { id: process.id, depth });
            if !status.is_fork {
                instance.sharing = Sharing::of(harness, &process);
            }
            if instance.sharing.is_some() {
                break;
            }
        }
        found
    }

    pub fn members(&self) -> impl Iterator<Item = Member> {
        self.members.iter().copied()
    }

    pub fn innermost(&self) -> Member {
        self.members[0]
    }

    pub fn outermost(&self) -> Member {
        self.members[self.members.len() - 1]
    }

    /// A process whose working folder can't be read is taken to work there.
    pub fn works_in(&self, root: &Path) -> bool {
        self.members().any(|member| member.id.cwd().is_none_or(|cwd| cwd.starts_with(root)))
    }

    pub fn generated_name(&self) -> SessionName {
        names::process_name(self.harness.name(), self.outermost().id)
    }
}
