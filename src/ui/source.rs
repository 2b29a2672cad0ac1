//! The way to a checkout that may be mounted or unmounted at any moment. Nothing stays open between two pages.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use parking_lot::Mutex;

use crate::engine::live::{Client, Live};
use crate::mount::daemon::{self, MountState};
use crate::rules::{Error, Result};
use crate::store::journal::Store;
use crate::system::config::Config;
use crate::system::git::Checkout;
use crate::work::page::TakeRoster;

/// How long to wait for a mount that is starting, or for another command.
const PATIENCE: Duration = Duration::from_secs(10);

/// A daemon that doesn't answer a small question in this time counts as hung.
const HUNG_AFTER: Duration = Duration::from_secs(2);

pub struct Source {
    pub checkout: Checkout,
    /// Whether the page offers actions.
    pub can_act: bool,
    /// When each look at the mount began that hasn't come back. No more are started while one is overdue.
    probes: Mutex<Vec<Instant>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Is(MountState),
    Hung,
}

pub fn hung() -> Error {
    Error::new("ortak's daemon isn't answering, so every agent is waiting")
        .hint("If that lasts, replace it: ortak restart")
}

impl Source {
    pub fn new(checkout: Checkout, can_act: bool) -> Self {
        Self { checkout, can_act, probes: Mutex::default() }
    }

    /// With a stamp that differs whenever a page might. It never waits for long.
    pub fn pulse(self: &Arc<Self>) -> (Health, String) {
        let (source, began, mut probes) = (Arc::clone(self), Instant::now(), self.probes.lock());
        let is_hung = probes.iter().any(|probe| probe.elapsed() >= HUNG_AFTER);
        probes.extend((!is_hung).then_some(began));
        drop(probes);
        let probe = move || {
            let state = source.state();
            let stamp = source.stamp(state);
            source.probes.lock().retain(|probe| *probe != began);
            (Health::Is(state), stamp)
        };
        (!is_hung).then(|| daemon::within(HUNG_AFTER, probe)).flatten().unwrap_or((Health::Hung, "hung".to_owned()))
    }

    /// Runs work that may wait for the daemon, and leaves it behind if that hangs.
    pub fn unless_hung<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (source, (sender, result)) = (Arc::clone(self), mpsc::channel());
        std::thread::Builder::new().spawn(move || sender.send(work(&source)).is_ok())?;
        loop {
            match result.recv_timeout(HUNG_AFTER / 4) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) if self.pulse().0 != Health::Hung => {}
                Err(RecvTimeoutError::Timeout) => return Err(hung()),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::new("ortak ui failed; its terminal says why"));
                }
            }
        }
    }

    pub fn used_client(&self) -> Result<Client> {
        self.client()?.ok_or_else(|| Error::new("ortak hasn't been used in this checkout"))
    }

    fn state(&self) -> MountState {
        daemon::state(&self.checkout.root)
    }

    /// Runs `look` again if a mount or an unmount got in its way.
    pub fn steadily<T>(&self, look: impl Fn() -> Result<T>) -> Result<T> {
        let before = self.state();
        look().or_else(|error| if self.state() == before { Err(error) } else { look() })
    }

    /// `None` for a checkout that ortak hasn't been used in. Unmounted, a client holds the store's lock, so drop it soon.
    pub fn client(&self) -> Result<Option<Client>> {
        let (root, start) = (&self.checkout.root, Instant::now());
        let mut found = None;
        loop {
            match self.state() {
                MountState::Serving { .. } => return Ok(Some(Client::control(root))),
                MountState::Dead => {
                    return Err(Error::new("ortak's daemon has died").hint("Run `ortak mount` to start it again."));
                }
                MountState::Unmounted => {}
            }
            let Some(store) = found.take().map_or_else(|| Store::find(&self.checkout), |store| Ok(Some(store)))? else {
                return Ok(None);
            };
            // Waiting for the lock itself won't do: its holder may be a daemon that is about to serve.
            match store.lock(Duration::from_millis(30)) {
                Ok(lock) => {
                    let live = Live::open_locked(&self.checkout, Config::load(root)?.0, store, lock)?;
                    return Ok(Some(Client::Local(live)));
                }
                Err(error) if error.errno() == Errno::EWOULDBLOCK && start.elapsed() < PATIENCE => found = Some(store),
                Err(error) => return Err(error),
            }
        }
    }

    /// It is asked for several times a second, so it never takes the store's lock.
    fn stamp(&self, state: MountState) -> String {
        let mut hasher = DefaultHasher::new();
        match state {
            MountState::Serving { founder } => {
                let roster = Client::control(&self.checkout.root).ask(TakeRoster).unwrap_or_default();
                (founder, roster.changes).hash(&mut hasher);
                roster.sessions.iter().for_each(|(_, session)| session.state.to_string().hash(&mut hasher));
            }
            MountState::Dead => {}
            MountState::Unmounted => {
                let changed = |path: &Path| path.metadata().map(|found| (found.mtime(), found.mtime_nsec())).ok();
                // The last connection to close moves its changes into the database.
                let journal = Store::recorded(&self.checkout).map(|store| changed(&store.database()));
                (journal, changed(&self.checkout.git_dir)).hash(&mut hasher);
            }
        }
        format!("{:x}", hasher.finish())
    }
}
