//! Finds a caller's session by walking up through its ancestors.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::cache::{Cache, Thread};
use super::conversations::Conversations;
use super::instance::Instance;
use super::launchers::Launchers;
use super::panes::{is_lent, is_server};
use super::process::Status;
use super::{Brand, Caller, Harness, Identity, Process, ProcessId, Role, SESSION_VARIABLE, program};
use crate::rules::{Context, RepoPath, Result, SessionName};
use crate::system::config::Config;
use crate::system::memo::{Inherited, Memo, Topic};

/// Far more than any real chain of processes; it only keeps the walk finite.
const MAX_ANCESTORS: usize = 4096;

impl Status {
    /// The process and its ancestors. Empty once it is gone.
    pub(super) fn lineage(process: ProcessId) -> Vec<Self> {
        std::iter::successors(process.status(), Self::parent).take(MAX_ANCESTORS).collect()
    }
}

/// The process, and the ancestors just above it that run the same executable, as a program and its workers do.
fn family(process: &Process, lineage: &[Status]) -> Vec<Process> {
    let above = lineage.iter().skip(1).map(Process::read).take_while(|above| above.exe == process.exe);
    std::iter::once(process.clone()).chain(above).collect()
}

pub struct Callers {
    pub(super) root: PathBuf,
    pub(super) mount_device: OnceLock<u64>,
    viewers: Vec<String>,
    formatters: Vec<String>,
    cache: Cache,
    /// Held only for a look-up or an update, and with no other lock.
    registered: RwLock<Registered>,
    /// Last of all locks, and never held across a system call.
    pub conversations: Mutex<Conversations>,
    pub(super) launchers: Launchers,
}

#[derive(Default)]
struct Registered {
    /// Each shell's session, with the memory layout that shows it has run no other program since.
    shells: FxHashMap<ProcessId, (SessionName, [u64; 3])>,
    /// The processes that `ortak run` has become.
    runs: FxHashMap<ProcessId, SessionName>,
    forced: FxHashMap<ProcessId, Memo>,
    /// The sessions whose mark a process may have.
    brands: FxHashMap<Brand, SessionName>,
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
        }
    }

    /// Takes over what the last daemon was told.
    pub fn inherit(&self, left: &Inherited) -> Result<()> {
        left.all(Topic::Conversation)?.into_iter().for_each(|conversation| self.welcome(conversation));
        left.all(Topic::Forced)?.into_iter().for_each(|process| self.register_force(process));
        Ok(())
    }

    /// A caller of the last daemon's. If it has ended since, no more is known of it than this.
    pub fn recall(&self, process: ProcessId, identity: Identity) -> Arc<Caller> {
        let mut caller =
            if process.is_alive() { Caller::clone(&self.identify(process.pid)) } else { Caller::unknown() };
        (caller.process.id, caller.identity) = (process, identity);
        Arc::new(caller)
    }

    pub fn identify(&self, tid: u32) -> Arc<Caller> {
        match self.thread(tid) {
            Some(thread) => Arc::clone(thread.caller.get_or_init(|| Arc::new(self.describe(&thread)))),
            None => Arc::new(Caller::unknown()),
        }
    }

    /// As [`Self::identify`], for a change to these paths. A harness makes all its agents' edits itself, and only
    /// the path tells whose this one is.
    pub fn writer(&self, tid: u32, paths: &[&RepoPath]) -> Arc<Caller> {
        let caller = self.identify(tid);
        self.by_paths(&caller, paths, false).unwrap_or(caller)
    }

    /// `None` for a read that a harness with hooks makes for no agent's tool call.
    pub fn reader(&self, tid: u32, path: &RepoPath) -> Option<Arc<Caller>> {
        let caller = self.identify(tid);
        let is_background = caller.host.is_some() && caller.role == Role::Harness;
        self.by_paths(&caller, &[path], true).or((!is_background).then_some(caller))
    }

    fn by_paths(&self, caller: &Caller, paths: &[&RepoPath], is_read: bool) -> Option<Arc<Caller>> {
        let host = caller.host?;
        let found = self.conversations.lock().of_paths(host, paths, is_read)?;
        let mut caller = caller.clone();
        caller.credit(found);
        Some(Arc::new(caller))
    }

    /// Every process is looked at afresh.
    pub fn forget_threads(&self) {
        self.cache.clear();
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

    /// Keeps a process in its session even if it writes a title over its environment.
    pub fn register_run(&self, process: ProcessId, name: SessionName) {
        self.register_brand(name.clone());
        self.register(|registered| _ = registered.runs.insert(process, name));
    }

    /// Lets the jobs that a run of this session has left behind be known as its own.
    pub fn register_brand(&self, name: SessionName) {
        self.registered.write().brands.insert(Brand::of_session(&name), name);
    }

    /// Lets a process and its descendants past the gate, as far as they are a person's.
    pub fn register_force(&self, process: ProcessId) {
        self.register(|registered| _ = registered.forced.insert(process, Memo::of(Topic::Forced, &process)));
    }

    fn register(&self, add: impl FnOnce(&mut Registered)) {
        let mut registered = self.registered.write();
        registered.shells.retain(|shell, _| shell.is_alive());
        registered.runs.retain(|process, _| process.is_alive());
        registered.forced.retain(|process, _| process.is_alive());
        add(&mut registered);
        drop(registered);
        self.cache.clear();
    }

    fn thread(&self, tid: u32) -> Option<Arc<Thread>> {
        self.cache.get(tid, |process| Role::of(process, &self.viewers))
    }

    fn describe(&self, thread: &Thread) -> Caller {
        // The parent may have changed since the thread was first seen.
        let lineage = Status::lineage(thread.status.id);
        if lineage.is_empty() {
            return Caller::unknown();
        }
        let instance = Instance::nearest(&thread.process, &lineage);
        let harness_at = instance.as_ref().and_then(|it| it.processes().next()).map_or(lineage.len(), |(at, _)| at);
        let family = family(&thread.process, &lineage);
        let mut caller = Caller {
            origin: super::Origin::of(&lineage[..harness_at]),
            identity: self.declared(&lineage).or_else(|| self.branded(&lineage)).unwrap_or(Identity::Human),
            harness: instance.as_ref().map(|instance| instance.harness),
            role: thread.role,
            habits: super::Habits::of(&thread.process),
            formatter: family.iter().rfind(|member| program::is_listed(member, &self.formatters)).map(|it| it.id),
            family: family.last().map_or(thread.process.id, |outermost| outermost.id),
            forked_from: lineage.windows(2).take_while(|pair| pair[0].is_fork).map(|pair| pair[1].id).collect(),
            process: thread.process.clone(),
            ..Caller::unknown()
        };
        if let Identity::Agent(name) = &caller.identity {
            // A shell's children are its commands, where another program's may be its workers.
            let above = if caller.habits.is_shell { 1 } else { family.len() };
            let outer = self.declared(&lineage[above..]).and_then(Identity::into_agent);
            caller.is_first = outer.as_ref() != Some(name);
        }
        if !matches!(caller.identity, Identity::Unusable(_)) {
            self.look_closer(&mut caller, &lineage, instance.as_ref());
        }
        let is_forced = |status: &Status| self.registered.read().forced.contains_key(&status.id);
        caller.forced = matches!(caller.identity, Identity::Human) && lineage.iter().any(is_forced);
        caller
    }

    /// The variable alone doesn't say which of a harness's agents is calling, and there may be none.
    fn look_closer(&self, caller: &mut Caller, lineage: &[Status], instance: Option<&Instance>) {
        let declared = caller.identity.clone().into_agent();
        if instance.is_some_and(|instance| self.follow_hooks(caller, declared.as_ref(), lineage, instance)) {
            caller.is_hooked = true;
            return;
        }
        let heir = instance.map_or(caller.process.id, |instance| instance.outermost().1);
        let mut name = self.inherited(heir, lineage, declared.as_ref()).or(declared.clone());
        let is_lent =
            |it: &Harness| it.tag_of(heir).is_some_and(|tag| is_lent(lineage, it.tag_variable(), tag.as_bytes()));
        if name.is_none() && !self.conversations.lock().is_empty() && Harness::ALL.iter().any(is_lent) {
            caller.identity = Identity::Unknown;
        }
        if let Some(instance) = instance.filter(|instance| instance.works_in(&self.root) || name.is_some()) {
            let (at, outermost) = instance.outermost();
            if instance.sharing.is_some() && declared == self.declared(&lineage[at..]).and_then(Identity::into_agent) {
                name = self.given_name(instance, name);
            }
            if name.is_none() {
                (name, caller.lifeline) = (Some(instance.generated_name()), Some(outermost));
            }
        }
        if let Some(name) = name {
            let (conversations, started) = (self.conversations.lock(), caller.process.id.started);
            caller.is_hooked = conversations.has_command_for(&name, started);
            caller.credit(conversations.of_session(name, started));
        }
    }

    /// Says whether the harness has hooks, and the caller no session of its own.
    fn follow_hooks(
        &self,
        caller: &mut Caller,
        declared: Option<&SessionName>,
        lineage: &[Status],
        instance: &Instance,
    ) -> bool {
        let hosting = |(at, host)| Some((at, host, self.conversations.lock().of_host(host)?));
        let Some((at, host, fallback)) = instance.processes().find_map(hosting) else { return false };
        let shell = at.checked_sub(1).map(|below| &lineage[below]);
        let tagged = shell.map(|shell| (instance.harness.tag_of(shell.id), Process::read(shell)));
        let conversations = self.conversations.lock();
        let hosted = conversations.hosted_by(host);
        if !hosted.clone().any(|known| known.hands_down(declared)) {
            return false;
        }
        let owner = |tag: Option<String>| {
            let leads = hosted.clone().filter(|known| known.name == fallback && !instance.harness.tags_every_shell());
            let named = hosted.clone().find(|known| Some(&known.id) == tag.as_ref());
            Some((named.or(leads.last())?, named.is_none() && tag.is_some()))
        };
        match tagged.and_then(|(tag, shell)| Some((owner(tag)?, shell))) {
            Some(((known, _), _)) if !known.hands_down(declared) => return false,
            Some(((known, is_delegated), shell)) => {
                caller.credit(conversations.of_shell(known, is_delegated, shell.id.started, &shell.args.concat()))
            }
            None => (caller.identity, caller.host) = (Identity::Agent(fallback), Some(host)),
        }
        true
    }

    /// The conversation from whose shell the process comes, though that may have exited since.
    pub(super) fn inherited(
        &self,
        process: ProcessId,
        lineage: &[Status],
        declared: Option<&SessionName>,
    ) -> Option<SessionName> {
        if self.conversations.lock().is_empty() {
            return None;
        }
        let tag = |it: &Harness| it.tag_of(process).filter(|tag| !is_lent(lineage, it.tag_variable(), tag.as_bytes()));
        let tags: Vec<_> = Harness::ALL.iter().filter_map(tag).collect();
        let conversations = self.conversations.lock();
        let newest = conversations.all().rfind(|known| tags.contains(&known.id) && known.hands_down(declared));
        newest.map(|known| known.name.clone())
    }

    /// The nearest session that was given by `ortak env`, `ortak run` or the variable.
    pub(super) fn declared(&self, lineage: &[Status]) -> Option<Identity> {
        lineage.iter().enumerate().find_map(|(at, status)| {
            if let Some(name) = self.shell_session(&lineage[at..]) {
                return Some(Identity::Agent(name));
            }
            let Some(value) = status.id.session_variable() else {
                return self.registered.read().runs.get(&status.id).cloned().map(Identity::Agent);
            };
            let name = String::from_utf8_lossy(&value).parse::<SessionName>();
            if is_lent(&lineage[at.saturating_sub(1)..], SESSION_VARIABLE, &value)
                && !self.has_joined(lineage, name.as_ref().ok())
            {
                return Some(Identity::Unknown);
            }
            Some(
                name.context(format_args!("{SESSION_VARIABLE} is unusable"))
                    .map_or_else(Identity::Unusable, Identity::Agent),
            )
        })
    }

    /// Whose run a process comes from that has neither a variable nor an ancestor left to say so.
    fn branded(&self, lineage: &[Status]) -> Option<Identity> {
        let brand = Brand::of_process(lineage.first()?.id)?;
        // Anyone may have opened a multiplexer's pane.
        if lineage.iter().any(is_server) {
            return Some(Identity::Unknown);
        }
        Some(self.registered.read().brands.get(&brand).cloned().map_or(Identity::Unknown, Identity::Agent))
    }

    /// Whether `ortak run` or `ortak env` has given this name inside the pane that the lineage starts in.
    fn has_joined(&self, lineage: &[Status], name: Option<&SessionName>) -> bool {
        let registered = self.registered.read();
        let given = |id| registered.runs.get(id).or_else(|| registered.shells.get(id).map(|(name, _)| name));
        name.is_some() && lineage.iter().take_while(|status| !is_server(status)).any(|status| given(&status.id) == name)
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
