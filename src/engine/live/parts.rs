//! Puts the parts together, and takes them down. Each has its own locks, and none knows of this.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use parking_lot::Mutex;

use crate::engine::guard::Guard;
use crate::engine::keeper::Keeper;
use crate::engine::ledger::{self, Ledger, ShadowWriter};
use crate::engine::refusal::Refusals;
use crate::engine::roster::{Actor, Client, Roster};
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
    pub ledger: Arc<Ledger>,
    pub refusals: Arc<Refusals>,
    pub writes: Writes,
    pub shadow: ShadowWriter,
    /// Hears whenever there is work for behind the request path.
    pub(super) chores: Mutex<Receiver<()>>,
    /// Dropped last, once the journal has closed.
    store_lock: Mutex<Option<StoreLock>>,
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
        Self::open_covered(checkout, &checkout.covered(), config, store, lock)
    }

    /// This one makes no call on the mount, if there is one.
    pub fn open_covered(
        checkout: &Checkout,
        covered: &Covered,
        config: Config,
        store: Store,
        lock: StoreLock,
    ) -> Result<Arc<Self>> {
        let (config, root) = (Arc::new(config), &checkout.root);
        let sources = Sources::open(checkout, covered, config.clone())?;
        let journal = Arc::new(SharedJournal::new(store.open_journal()?)?);
        if !store.shadow().exists() {
            Shadow::open(&store.shadow(), None)?;
        }
        let callers = Arc::new(Callers::new(root, &config));
        for (shell, name) in journal.read()?.members(Joined::Shell)?.into_iter().filter(|(shell, _)| shell.is_alive()) {
            callers.register_shell(shell, name.parse()?);
        }
        for (process, name) in journal.read()?.members(Joined::Run)?.into_iter().filter(|(it, _)| it.is_alive()) {
            callers.register_run(process, name.parse()?);
        }
        let (call, chores) = mpsc::sync_channel(1);
        let roster = Arc::new(Roster::open(journal.clone(), config.clone(), call.clone())?);
        let ledger = Arc::new(Ledger::open(config.clone(), journal.clone(), roster.clone(), sources, &store, call)?);
        ledger::recall_withheld(&ledger)?;
        let refusals = Arc::new(Refusals::open(ledger.clone(), root.clone())?);
        let guard = Guard::new(refusals.clone(), ledger.clone(), callers.clone(), root.clone());
        Ok(Arc::new(Self {
            checkout: checkout.clone(),
            writes: Writes::new(guard, Keeper::new(ledger.clone(), &store)),
            shadow: ShadowWriter::new(ledger.clone(), store.clone()),
            chores: chores.into(),
            store_lock: Some(lock).into(),
            config,
            store,
            callers,
            journal,
            roster,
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
        write::follow_gate(&self.ledger)
    }

    /// As [`Self::scan`] while mounted, for the files that have a history.
    pub fn scan_known(&self) -> Result<()> {
        ledger::scan(&self.ledger, Vec::new(), SessionId::UNKNOWN)
    }

    /// Takes in every landing that has finished. A full disk must not keep anyone from reading the history.
    pub fn bring_up_to_date(&self) -> Result<()> {
        self.journal.check_open()?;
        let ledger = &self.ledger;
        let landed = write::look(&self.writes).and(ledger::clear_backlog(ledger));
        let followed = write::follow_returns(&self.writes).and(ledger::follow_head(ledger));
        if let Err(error) = landed.and(followed).and(write::follow_gate(ledger)) {
            tracing::warn!("can't bring the journal up to date: {error}");
        }
        Ok(())
    }

    /// Starts a command, which sees every landing that finished before it did.
    pub fn command(&self, caller: &Arc<Caller>) -> Result<Actor> {
        ledger::finish_moves(&self.ledger).unwrap_or_else(|error| tracing::warn!("can't journal a move yet: {error}"));
        self.bring_up_to_date()?;
        // ortak reads git's objects too, and is no client for that.
        Ok(Actor { client: Client::No, ..ledger::actor(&self.ledger, caller.clone(), caller.process.id.pid)? })
    }

    /// For a command that was decided on after a preview, taken at `as_of`. Call it once the command has its plan.
    pub fn require_no_work_since(&self, session: SessionId, as_of: Option<Time>) -> Result<()> {
        let edits = as_of.map(|time| self.journal.read()?.edits_since(time)).transpose()?.unwrap_or_default();
        let Some(edit) = edits.iter().find(|edit| [edit.session, self.roster.lead(edit.session)].contains(&session))
        else {
            return Ok(());
        };
        let cause = format!(
            "nothing was done, because {} has changed {} since the preview",
            self.roster.name(edit.session),
            edit.path
        );
        Err(Error::new(cause).hint("Look at a new preview."))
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
        let shadowed = if self.ledger.is_mounted.load(Ordering::Relaxed) { self.shadow.flush() } else { Ok(()) };
        let saved = self.shadow.while_closed(|| {
            let locked = &mut self.ledger.lock_with([RepoPath::root()].into(), || Ok(Vec::new()))?;
            let settled = write::unmount(&self.writes, locked);
            let landed = locked.unlanded().into_iter().try_for_each(|id| ledger::land_unlanded(locked, id).map(drop));
            let saved = settled.and(landed).and(self.ledger.save_unsaved()).and(locked.save_checkpoints());
            let saved = saved.and(ledger::save_withheld(&self.ledger));
            self.ledger.close();
            self.journal.close();
            saved
        });
        self.store_lock.lock().take();
        saved.and(shadowed)
    }
}
