//! Puts the parts together, and takes them down. Each has its own locks, and none knows of [`Live`].

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use parking_lot::Mutex;

use crate::engine::chores::Chores;
use crate::engine::guard::Guard;
use crate::engine::keeper::Keeper;
use crate::engine::ledger::{self, Ledger, Locked, ShadowWriter};
use crate::engine::outside_servers::OutsideServers;
use crate::engine::parts::Parts;
use crate::engine::refusal::Refusals;
use crate::engine::roster::{Actor, Client, Roster};
use crate::engine::standstill::Standstills;
use crate::engine::write::{self, Writes};
use crate::rules::{Error, RepoPath, Result, SessionId, Time};
use crate::store::journal::{Joined, Shadow, SharedJournal, Store, StoreLock};
use crate::system::caller::{Caller, Callers};
use crate::system::config::Config;
use crate::system::content::Sources;
use crate::system::git::{Checkout, Covered};

pub struct Live {
    pub checkout: Checkout,
    pub config: Arc<Config>,
    pub store: Store,
    pub callers: Arc<Callers>,
    pub journal: Arc<SharedJournal>,
    pub roster: Arc<Roster>,
    pub sources: Arc<Sources>,
    pub ledger: Arc<Ledger>,
    pub refusals: Arc<Refusals>,
    pub writes: Writes,
    pub shadow: ShadowWriter,
    pub standstills: Standstills,
    pub outside_servers: OutsideServers,
    /// It hears whenever there is work for behind the request path.
    pub(super) chores: Mutex<Receiver<()>>,
    /// This field comes last, so that the lock is dropped only once the journal has closed.
    store_lock: Mutex<Option<StoreLock>>,
}

impl Live {
    /// How long to wait for another command, or a daemon that is stopping, to let go of the store.
    pub const STORE_WAIT: Duration = Duration::from_secs(30);

    /// Call this only while the checkout isn't mounted.
    pub fn open(checkout: &Checkout, config: Config, store: Store) -> Result<Arc<Self>> {
        let lock = store.lock(Self::STORE_WAIT)?;
        Self::open_locked(checkout, config, store, lock)
    }

    pub fn open_locked(checkout: &Checkout, config: Config, store: Store, lock: StoreLock) -> Result<Arc<Self>> {
        Self::open_covered(checkout, &checkout.covered(), config, store, lock)
    }

    /// As [`Self::open_locked`], but it makes no call on the mount, if there is one.
    pub fn open_covered(
        checkout: &Checkout,
        covered: &Covered,
        config: Config,
        store: Store,
        lock: StoreLock,
    ) -> Result<Arc<Self>> {
        let root = &checkout.root;
        let config = Arc::new(config);
        let sources = Arc::new(Sources::open(checkout, covered, config.clone())?);
        let journal = Arc::new(SharedJournal::new(store.open_journal()?)?);
        if !store.shadow().exists() {
            Shadow::open(&store.shadow(), None)?;
        }
        let callers = Arc::new(recall_callers(root, &config, &journal)?);
        let (chores, calls_for_chores) = Chores::new();
        let roster = Arc::new(Roster::open(journal.clone(), config.clone(), chores.clone())?);
        let parts = Parts { config, journal, roster, sources, callers, chores };

        let ledger = Arc::new(Ledger::open(&parts, &store)?);
        ledger::recall_withheld(&ledger)?;
        let refusals = Arc::new(Refusals::open(&parts, ledger.clone(), root.clone())?);
        let guard = Guard::new(&parts, refusals.clone(), ledger.clone(), root.clone());
        let keeper = Keeper::new(&parts, ledger.clone(), &store);
        Ok(Arc::new(Self {
            checkout: checkout.clone(),
            writes: Writes::new(&parts, ledger.clone(), refusals.clone(), guard, keeper),
            shadow: ShadowWriter::new(ledger.clone(), store.clone()),
            standstills: Standstills::new(&store, parts.sources.clone()),
            outside_servers: OutsideServers::watching(root),
            chores: Mutex::new(calls_for_chores),
            store_lock: Mutex::new(Some(lock)),
            config: parts.config,
            callers: parts.callers,
            journal: parts.journal,
            roster: parts.roster,
            sources: parts.sources,
            store,
            ledger,
            refusals,
        }))
    }

    /// Brings the journal up to date with the checkout. It runs git, so the checkout must not be mounted.
    pub fn scan(&self) -> Result<()> {
        // A journal that takes a damaged one's place can't know whose the uncommitted work is.
        let finder = if self.store.damaged_journals().is_empty() { SessionId::HUMAN } else { SessionId::UNKNOWN };
        self.writes.keeper.sweep();
        ledger::scan(&self.ledger, self.checkout.dirty_paths()?, finder)?;
        write::follow_returns(&self.writes)?;
        write::follow_gate(&self.writes)
    }

    /// As [`Self::scan`] while mounted, for the files that have a history.
    pub fn scan_known(&self) -> Result<()> {
        ledger::scan(&self.ledger, Vec::new(), SessionId::UNKNOWN)
    }

    /// Takes in every landing that has finished. A full disk must not keep anyone from reading the history, so each
    /// step is tried whatever became of the others, and a failure is only logged.
    pub fn bring_up_to_date(&self) -> Result<()> {
        self.journal.check_open()?;
        let steps = [
            write::look(&self.writes),
            ledger::clear_backlog(&self.ledger),
            write::follow_returns(&self.writes),
            ledger::follow_head(&self.ledger),
            write::follow_gate(&self.writes),
        ];
        if let Some(error) = steps.into_iter().find_map(Result::err) {
            tracing::warn!("can't bring the journal up to date: {error}");
        }
        Ok(())
    }

    /// Starts a command, which sees every landing that finished before it did.
    pub fn command(&self, caller: &Arc<Caller>) -> Result<Actor> {
        if let Err(error) = ledger::finish_moves(&self.ledger) {
            tracing::warn!("can't journal a move yet: {error}");
        }
        self.bring_up_to_date()?;
        // ortak reads git's objects too, and is no git client for that.
        Ok(Actor { client: Client::No, ..ledger::actor(&self.ledger, caller.clone(), caller.process.id.pid)? })
    }

    /// Fails if the session has worked since a preview was taken at `as_of`. Call it once the command has its plan.
    pub fn require_no_work_since(&self, session: SessionId, as_of: Option<Time>) -> Result<()> {
        let Some(as_of) = as_of else { return Ok(()) };
        let edits = self.journal.read()?.edits_since(as_of)?;
        for edit in edits {
            if edit.session == session || self.roster.lead(edit.session) == session {
                let editor = self.roster.name(edit.session);
                let cause = format!("nothing was done, because {editor} has changed {} since the preview", edit.path);
                return Err(Error::new(cause).hint("Look at a new preview."));
            }
        }
        Ok(())
    }

    /// Lands what is in flight, writes everything out and lets go of the store.
    pub fn close(&self) -> Result<()> {
        if self.ledger.is_closed() {
            return Ok(());
        }
        write::await_saves(&self.writes);
        if let Err(error) = self.writes.keeper.tidy() {
            tracing::warn!("can't tidy the kept files: {error}");
        }
        let shadowed = if self.ledger.is_mounted() { self.shadow.flush() } else { Ok(()) };
        let saved = self.shadow.while_closed(|| self.save_and_close());
        self.store_lock.lock().take();
        saved.and(shadowed)
    }

    /// Each step is tried whatever became of the others, and the first failure is returned.
    fn save_and_close(&self) -> Result<()> {
        let locked = &mut self.ledger.lock_only(&RepoPath::root())?;
        let steps = [
            write::unmount(&self.writes, locked),
            land_all(locked),
            self.ledger.save_unsaved(),
            locked.save_checkpoints(),
            ledger::save_withheld(&self.ledger),
            self.ledger.outputs.save(&self.journal, self.ledger.epoch()),
        ];
        self.ledger.close();
        self.journal.close();
        steps.into_iter().collect()
    }
}

/// The shells and runs that joined a session under an earlier daemon stay in it.
fn recall_callers(root: &Path, config: &Config, journal: &SharedJournal) -> Result<Callers> {
    let callers = Callers::new(root, config);
    for (shell, name) in journal.read()?.members(Joined::Shell)? {
        if shell.is_alive() {
            callers.register_shell(shell, name.parse()?);
        }
    }
    for (process, name) in journal.read()?.members(Joined::Run)? {
        if process.is_alive() {
            callers.register_run(process, name.parse()?);
        }
    }
    Ok(callers)
}

fn land_all(locked: &mut Locked) -> Result<()> {
    for id in locked.unlanded() {
        ledger::land_unlanded(locked, id)?;
    }
    Ok(())
}
