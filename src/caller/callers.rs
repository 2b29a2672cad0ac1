//! Finds a caller's session by walking up through its ancestors.

use std::iter::successors;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cache::{Cache, Thread};
use super::process::Status;
use super::{Caller, Harness, Identity, Process, ProcessId, Role, SESSION_VARIABLE, names, program};
use crate::base::{Context, SessionName};
use crate::config::Config;

/// Far more than any real chain of processes; it only keeps the walk finite.
const MAX_ANCESTORS: usize = 4096;

pub struct Callers {
    root: PathBuf,
    viewers: Vec<String>,
    formatters: Vec<String>,
    cache: Cache,
    /// Held only for a look-up or an update, and with no other lock.
    registered: RwLock<Registered>,
}

#[derive(Default)]
struct Registered {
    /// Each shell's session, with the memory layout that shows it has run no other program since.
    shells: FxHashMap<ProcessId, (SessionName, [u64; 3])>,
    forced: FxHashSet<ProcessId>,
}

impl Callers {
    pub fn new(root: &Path, config: &Config) -> Self {
        Self {
            root: root.to_owned(),
            viewers: config.gate.viewers.clone(),
            formatters: config.gate.formatters.clone(),
            cache: Cache::default(),
            registered: RwLock::default(),
        }
    }

    pub fn identify(&self, tid: u32) -> Arc<Caller> {
        match self.thread(tid) {
            Some(thread) => Arc::clone(thread.caller.get_or_init(|| Arc::new(self.describe(&thread)))),
            None => Arc::new(Caller::unknown()),
        }
    }

    /// The caller's role alone, without a look at its ancestors.
    pub fn read_role(&self, tid: u32) -> Role {
        self.thread(tid).map_or(Role::Other, |thread| thread.role)
    }

    /// Gives a running shell a session, since a variable that it exports doesn't show in `/proc`.
    pub fn register_shell(&self, shell: ProcessId, name: SessionName) {
        if let Some(status) = shell.status() {
            self.register(|registered| _ = registered.shells.insert(shell, (name, status.layout)));
        }
    }

    /// Lets a process and its descendants past the gate, as far as they are a person's.
    pub fn register_force(&self, process: ProcessId) {
        self.register(|registered| _ = registered.forced.insert(process));
    }

    fn register(&self, add: impl FnOnce(&mut Registered)) {
        let mut registered = self.registered.write();
        registered.shells.retain(|shell, _| shell.is_alive());
        registered.forced.retain(ProcessId::is_alive);
        add(&mut registered);
        drop(registered);
        self.cache.clear();
    }

    fn thread(&self, tid: u32) -> Option<Arc<Thread>> {
        self.cache.get(tid, |process| Role::of(process, &self.viewers))
    }

    fn describe(&self, thread: &Thread) -> Caller {
        // The parent may have changed since the thread was first seen.
        let Some(status) = thread.status.id.status() else { return Caller::unknown() };
        let lineage: Vec<_> = successors(Some(status), Status::parent).take(MAX_ANCESTORS).collect();
        let processes = std::iter::once(thread.process.clone()).chain(lineage.iter().skip(1).map(Process::read));
        let instance = Instance::nearest(processes);
        let identity = self
            .declared(&lineage)
            .or_else(|| instance.as_ref()?.session(&self.root).map(Identity::Agent))
            .unwrap_or(Identity::Human);
        let is_forced = |status: &Status| self.registered.read().forced.contains(&status.id);
        Caller {
            forced: matches!(identity, Identity::Human) && lineage.iter().any(is_forced),
            identity,
            harness: instance.map(|instance| instance.harness),
            role: thread.role,
            is_shell: program::is_shell(&thread.process),
            is_formatter: program::is_listed(&thread.process, &self.formatters),
            process: thread.process.clone(),
        }
    }

    /// The nearest session that was given by `ortak env` or by the variable.
    fn declared(&self, lineage: &[Status]) -> Option<Identity> {
        lineage.iter().enumerate().find_map(|(at, status)| {
            if let Some(name) = self.shell_session(&lineage[at..]) {
                return Some(Identity::Agent(name));
            }
            let name = String::from_utf8_lossy(&status.id.session_variable()?).parse::<SessionName>();
            Some(
                name.context(format_args!("{SESSION_VARIABLE} is unusable"))
                    .map_or_else(Identity::Unusable, Identity::Agent),
            )
        })
    }

    /// The session of the registered shell that the first process is, or is a subshell of.
    fn shell_session(&self, lineage: &[Status]) -> Option<SessionName> {
        let registered = self.registered.read();
        let layout = lineage.first()?.layout;
        let forks = lineage.iter().take_while(|status| status.is_fork).count();
        let mut shells = lineage.iter().take(forks + 1).filter_map(|status| registered.shells.get(&status.id));
        shells.find(|(_, registered)| *registered == layout).map(|(name, _)| name.clone())
    }
}

/// One running harness: its helpers, its main process and its launcher, innermost first.
struct Instance {
    harness: Harness,
    processes: Vec<ProcessId>,
}

impl Instance {
    fn nearest(mut lineage: impl Iterator<Item = Process>) -> Option<Self> {
        let (harness, first) = lineage.find_map(|process| Some((Harness::of(&process)?, process.id)))?;
        // Above a shell is whoever started this harness, except that Codex runs its own helpers from its shell.
        let outer = lineage.take_while(|process| harness == Harness::Codex || !program::is_shell(process));
        let outer = outer.filter(|process| Harness::of(process) == Some(harness)).map(|process| process.id);
        Some(Self { harness, processes: std::iter::once(first).chain(outer).collect() })
    }

    /// A generated session, if the harness works in the checkout. One that hides its folder is taken to.
    fn session(&self, root: &Path) -> Option<SessionName> {
        let is_inside = self.processes.iter().any(|process| process.cwd().is_none_or(|cwd| cwd.starts_with(root)));
        self.processes.last().filter(|_| is_inside).map(|&outermost| names::harness_name(self.harness, outermost))
    }
}
