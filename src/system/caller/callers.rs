//! The way in: tells who a thread is, and takes in what commands and hooks say about processes.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use super::cache::{Cache, Thread};
use super::conversations::{Access, Conversations};
use super::declared::{Registered, RegisteredShell};
use super::launchers::Launchers;
use super::serving::Servers;
use super::{Caller, Identity, ProcessId, Role, RunMark};
use crate::rules::{RepoPath, Result, SessionName};
use crate::system::config::Config;
use crate::system::memo::{Inherited, Memo, Topic};

pub struct Callers {
    pub(super) root: PathBuf,
    pub(super) mount_device: OnceLock<u64>,
    viewers: Vec<String>,
    pub(super) formatters: Vec<String>,
    cache: Cache,
    /// This lock is held only for a look-up or an update, and with no other.
    pub(super) registered: RwLock<Registered>,
    /// Take this lock after all the others, and never hold it across a system call.
    pub conversations: Mutex<Conversations>,
    pub(super) launchers: Launchers,
    pub(super) servers: Servers,
    /// The processes that a test has described, by pid.
    #[cfg(test)]
    pretended: RwLock<rustc_hash::FxHashMap<u32, Arc<Caller>>>,
}

impl Callers {
    pub fn new(root: &Path, config: &Config) -> Self {
        Self {
            root: root.to_owned(),
            mount_device: OnceLock::new(),
            viewers: config.gate.viewers.clone(),
            formatters: config.gate.formatters.clone(),
            cache: Cache::default(),
            registered: RwLock::default(),
            conversations: Mutex::default(),
            launchers: Launchers::default(),
            servers: Servers::default(),
            #[cfg(test)]
            pretended: RwLock::default(),
        }
    }

    /// From now on the caller's process is taken to be as it says, whatever `/proc` shows.
    #[cfg(test)]
    pub fn pretend(&self, caller: Caller) {
        self.pretended.write().insert(caller.process.id.pid, Arc::new(caller));
    }

    /// Takes over what the last daemon was told.
    pub fn inherit(&self, left: &Inherited) -> Result<()> {
        for conversation in left.all(Topic::Conversation)? {
            self.add_conversation(conversation);
        }
        for process in left.all(Topic::Forced)? {
            self.register_force(process);
        }
        Ok(())
    }

    /// Describes a caller of the last daemon. If it has ended since, only its process id and its identity are known.
    pub fn recall(&self, process: ProcessId, identity: Identity) -> Arc<Caller> {
        let mut caller =
            if process.is_alive() { Caller::clone(&self.identify(process.pid)) } else { Caller::unknown() };
        caller.process.id = process;
        caller.identity = identity;
        Arc::new(caller)
    }

    pub fn identify(&self, tid: u32) -> Arc<Caller> {
        #[cfg(test)]
        if let Some(caller) = self.pretended.read().get(&tid) {
            return Arc::clone(caller);
        }
        match self.thread(tid) {
            Some(thread) => Arc::clone(thread.caller.get_or_init(|| Arc::new(self.describe(&thread)))),
            None => Arc::new(Caller::unknown()),
        }
    }

    /// Identifies the maker of a change to these paths. A harness makes all its agents' edits itself, and only the path
    /// tells whose this one is. A server makes its clients'.
    pub fn writer(&self, tid: u32, paths: &[&RepoPath]) -> Arc<Caller> {
        let caller = self.identify(tid);
        self.agent_by_paths(&caller, paths, Access::Write).or_else(|| self.as_its_client(&caller)).unwrap_or(caller)
    }

    /// Identifies the reader of a path. A read that a harness with hooks makes for no agent's tool call has none.
    pub fn reader(&self, tid: u32, path: &RepoPath) -> Option<Arc<Caller>> {
        let caller = self.identify(tid);
        if let Some(agent) = self.agent_by_paths(&caller, &[path], Access::Read) {
            return Some(agent);
        }
        if caller.host.is_some() && caller.role == Role::Harness {
            return None;
        }
        Some(caller)
    }

    /// The caller as the agent whose tool call names one of these paths, if the caller is a host.
    fn agent_by_paths(&self, caller: &Caller, paths: &[&RepoPath], access: Access) -> Option<Arc<Caller>> {
        let host = caller.host?;
        let found = self.conversations.lock().of_paths(host, paths, access)?;
        let mut caller = caller.clone();
        caller.credit(found);
        Some(Arc::new(caller))
    }

    /// Has every process looked at afresh.
    pub fn forget_threads(&self) {
        self.cache.clear();
    }

    /// Finds the caller's role alone, without a look at its ancestors.
    pub fn read_role(&self, tid: u32) -> Role {
        #[cfg(test)]
        if let Some(caller) = self.pretended.read().get(&tid) {
            return caller.role;
        }
        self.thread(tid).map_or(Role::Other, |thread| thread.role)
    }

    /// Gives a running shell a session, since a variable that it exports doesn't show in `/proc`.
    pub fn register_shell(&self, shell: ProcessId, name: SessionName) {
        let Some(status) = shell.status() else { return };
        self.register(|registered| {
            registered.shells.insert(shell, RegisteredShell { name, layout: status.layout });
        });
    }

    /// Keeps a process in its session even if it writes a title over its environment.
    pub fn register_run(&self, process: ProcessId, name: SessionName) {
        self.register_run_mark(name.clone());
        self.register(|registered| {
            registered.runs.insert(process, name);
        });
    }

    /// Lets the jobs that a run of this session has left behind be known as its own.
    pub fn register_run_mark(&self, name: SessionName) {
        self.registered.write().marks.insert(RunMark::of_session(&name), name);
    }

    /// Lets a process and its descendants past the gate, as far as they are a person's.
    pub fn register_force(&self, process: ProcessId) {
        self.register(|registered| {
            registered.forced.insert(process, Memo::of(Topic::Forced, &process));
        });
    }

    fn register(&self, add: impl FnOnce(&mut Registered)) {
        let mut registered = self.registered.write();
        registered.forget_ended();
        add(&mut registered);
        drop(registered);
        self.cache.clear();
    }

    fn thread(&self, tid: u32) -> Option<Arc<Thread>> {
        self.cache.get(tid, |process| Role::of(process, &self.viewers))
    }
}
