//! The workspace behind its lock, from opening to closing.

use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use super::background::ShadowWriter;
use super::index::Index;
use super::reads::WaitingReads;
use super::write::{Handle, WriterId};
use super::{Actor, Unsaved, Workspace};
use crate::base::{Context, Disk, Error, RepoPath, Result};
use crate::caller::{Caller, Callers};
use crate::config::Config;
use crate::git::{Checkout, Project, Tracked};
use crate::journal::{InFlight, Journal, Shadow, Store, StoreLock};

pub struct Live {
    /// Lock order: `shadow`, `state`, `index`.
    pub(super) shadow: Mutex<Option<ShadowWriter>>,
    pub(super) state: Mutex<State>,
    pub(super) index: Arc<Mutex<Index>>,
    pub(super) waiting_reads: WaitingReads,
    /// Signalled when a writer closes its handle.
    pub(super) turn: Condvar,
    /// Signalled when there is something for the background thread.
    pub(super) chores: Condvar,
    closed: AtomicBool,
    pub(super) tracked: Arc<Tracked>,
    disk: Arc<Disk>,
    pub callers: Callers,
    pub checkout: Checkout,
    pub config: Arc<Config>,
    pub store: Store,
}

pub(super) enum State {
    Open(Box<Workspace>),
    /// The handles that were open at the time, which now pass straight through.
    Closed(FxHashMap<WriterId, Handle>),
}

impl Workspace {
    /// Takes in every landing that has finished. A full disk must not keep anyone from reading the history.
    pub fn bring_up_to_date(&mut self) {
        if let Err(error) = self.land_flushed().and(self.clear_backlog()).and(self.follow_head()) {
            tracing::warn!("can't bring the journal up to date: {error}");
        }
    }
}

impl Live {
    /// How long to wait for another command, or a daemon that is stopping, to let go of the store.
    pub const STORE_WAIT: Duration = Duration::from_secs(30);

    /// Must be called before the checkout is mounted.
    pub fn open(checkout: &Checkout, config: Config, store: Store) -> Result<Arc<Self>> {
        let lock = store.lock(Self::STORE_WAIT)?;
        Self::open_locked(checkout, config, store, lock)
    }

    pub fn open_locked(checkout: &Checkout, config: Config, store: Store, lock: StoreLock) -> Result<Arc<Self>> {
        let (config, disk) = (Arc::new(config), Arc::new(Disk::open(&checkout.root)?));
        let tracked = Arc::new(Tracked::new(checkout, disk.clone(), &config)?);
        let journal = store.open_journal()?;
        if !store.shadow().exists() {
            Shadow::open(&store.shadow(), None)?;
        }
        let index = Arc::new(Mutex::new(Index::new(journal.files()?)));
        let callers = Callers::new(&checkout.root, &config);
        for (shell, name) in journal.shells()?.into_iter().filter(|(shell, _)| shell.is_alive()) {
            callers.register_shell(shell, name.parse()?);
        }
        let sessions = journal.sessions()?;
        let waiting_reads = WaitingReads::default();
        let (epoch, head) = journal.head()?.unwrap_or_default();
        let applying = std::fs::File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(store.applying());
        let workspace = Workspace {
            errors: journal.errors(true)?,
            appeals: Default::default(),
            journal,
            config: config.clone(),
            disk: disk.clone(),
            project: Project::open(checkout)?,
            tracked: tracked.clone(),
            store: Disk::open(&store.folder)?,
            applying: applying.context(format_args!("can't write in {}", store.folder.display()))?,
            in_flight: InFlight::open(&store.in_flight())?,
            backlog: Default::default(),
            waiting_reads: waiting_reads.clone(),
            index: index.clone(),
            head,
            epoch,
            mounted: false,
            names: sessions.iter().map(|session| (session.name.clone(), session.id)).collect(),
            sessions: sessions.into_iter().map(|session| (session.id, session)).collect(),
            files: FxHashMap::default(),
            altered: None,
            writers: FxHashMap::default(),
            last_writer: 0,
            hard_links: None,
            refusals: Default::default(),
            untold: Default::default(),
            grants: Default::default(),
            incoming: FxHashMap::default(),
            unsaved: Unsaved { landings: true, ..Unsaved::default() },
            _lock: lock,
        };
        Ok(Arc::new(Self {
            shadow: Mutex::new(None),
            state: Mutex::new(State::Open(Box::new(workspace))),
            index,
            waiting_reads,
            turn: Condvar::new(),
            chores: Condvar::new(),
            closed: AtomicBool::new(false),
            tracked,
            disk,
            callers,
            checkout: checkout.clone(),
            config,
            store,
        }))
    }

    pub fn disk(&self) -> &Arc<Disk> {
        &self.disk
    }

    pub fn identify(&self, tid: u32) -> Arc<Caller> {
        self.callers.identify(tid)
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    pub fn is_tracked(&self, path: &RepoPath) -> bool {
        !self.is_closed() && self.tracked.file(path)
    }

    pub fn folder_is_tracked(&self, path: &RepoPath) -> bool {
        !self.is_closed() && self.tracked.folder(path)
    }

    pub fn relink(&self) -> Result<()> {
        self.store.link(&self.disk)
    }

    /// Takes no lock, so that nobody else waits for the disk.
    pub fn sync_journal(&self) -> Result<()> {
        // Closing has made the journal durable, and removed its log.
        Journal::sync(&self.store.database()).or_else(|error| if self.is_closed() { Ok(()) } else { Err(error) })
    }

    /// Whether a call that needs the workspace would have to wait for it now.
    pub fn is_busy(&self) -> bool {
        self.state.is_locked()
    }

    pub fn comes_free_within(&self, limit: Duration) -> bool {
        self.state.try_lock_for(limit).is_some()
    }

    /// Runs `work` under the lock.
    pub fn with<T>(&self, work: impl FnOnce(&mut Workspace) -> Result<T>) -> Result<T> {
        self.locked(self.state.lock(), |state| match state {
            State::Open(workspace) => work(workspace),
            State::Closed(_) => {
                Err(Error::new("the checkout has just been unmounted").hint("Run `cd .`, then the command again."))
            }
        })
    }

    /// Runs a command's work, which sees every landing that finished before it started.
    pub fn command<T>(
        &self,
        caller: &Arc<Caller>,
        work: impl FnOnce(&mut Workspace, &Actor) -> Result<T>,
    ) -> Result<T> {
        self.with(|workspace| {
            workspace.bring_up_to_date();
            let actor = workspace.actor(caller.clone(), caller.process.id.pid)?;
            work(workspace, &actor)
        })
    }

    /// Every use of the state goes through here, so that what must follow it always does.
    pub(super) fn locked<T>(&self, mut guard: MutexGuard<'_, State>, work: impl FnOnce(&mut State) -> T) -> T {
        if let State::Open(workspace) = &mut *guard {
            // Still open only after a panic in another request.
            workspace.abandon_transaction();
            workspace.refusals.begin_call();
            workspace.note_waiting_reads();
        }
        let result = work(&mut guard);
        let State::Open(workspace) = &mut *guard else { return result };
        workspace.note_waiting_reads();
        if workspace.has_chores() {
            self.chores.notify_one();
        }
        let reports = workspace.refusals.take_outbox();
        drop(guard);
        reports.into_iter().for_each(|report| report.deliver(&self.checkout.root));
        result
    }

    /// Lands what is in flight, writes everything out and lets go of the store.
    pub fn close(&self) -> Result<()> {
        if self.is_closed() {
            return Ok(());
        }
        let mounted = self.with(|workspace| Ok(workspace.mounted))?;
        let shadowed = if mounted { self.flush_shadow() } else { Ok(()) };
        let mut shadow = self.shadow.lock();
        let saved = self.locked(self.state.lock(), |state| {
            let State::Open(workspace) = state else { return Ok(()) };
            let handles = workspace.detach_writers();
            let saved = workspace.land_everything().and(workspace.save_unsaved()).and(workspace.save_checkpoints());
            self.closed.store(true, Ordering::Release);
            *shadow = None;
            *state = State::Closed(handles);
            saved
        });
        self.turn.notify_all();
        self.chores.notify_all();
        saved.and(shadowed)
    }
}

/// Turns a panic, which its hook has logged, into `EIO`, so that what follows an error follows it too.
pub(super) fn surviving_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Error::new("ortak ran into a bug of its own, which its log describes")
            .hint("`ortak doctor` checks whether the journal is sound."))
    })
}
