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
use crate::work::apart;
use crate::work::page::TakeRoster;

/// How long to wait for a mount that is starting, or for another command.
const PATIENCE: Duration = Duration::from_secs(10);

/// A daemon that doesn't answer a small question in this time counts as hung.
const HUNG_AFTER: Duration = Duration::from_secs(2);

pub struct Source {
    pub checkout: Checkout,
    /// Whether the page offers actions.
    pub can_act: bool,
    /// The start of each look at the mount that hasn't come back yet. No more are started while one is overdue.
    probes: Mutex<Vec<Instant>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Is(MountState),
    Hung,
}

pub struct Condition {
    pub health: Health,
    /// This differs whenever a page might.
    pub stamp: String,
}

impl Condition {
    fn hung() -> Self {
        Self { health: Health::Hung, stamp: "hung".to_owned() }
    }
}

pub fn hung() -> Error {
    Error::new("ortak's daemon isn't answering, so every agent is waiting")
        .hint("If that lasts, replace it: ortak restart")
}

impl Source {
    pub fn new(checkout: Checkout, can_act: bool) -> Self {
        Self { checkout, can_act, probes: Mutex::default() }
    }

    /// Finds out how the daemon is, and never waits long for it.
    pub fn condition(self: &Arc<Self>) -> Condition {
        let began = Instant::now();
        let mut probes = self.probes.lock();
        if probes.iter().any(|probe| probe.elapsed() >= HUNG_AFTER) {
            return Condition::hung();
        }
        probes.push(began);
        drop(probes);
        let source = Arc::clone(self);
        let condition = daemon::within(HUNG_AFTER, move || {
            let state = source.state();
            let stamp = source.stamp(state);
            source.probes.lock().retain(|probe| *probe != began);
            Condition { health: Health::Is(state), stamp }
        });
        condition.unwrap_or_else(Condition::hung)
    }

    /// Runs work that may wait for the daemon, and leaves it behind if that hangs.
    pub fn unless_hung<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let source = Arc::clone(self);
        let (sender, result) = mpsc::channel();
        std::thread::Builder::new().spawn(move || sender.send(work(&source)).is_ok())?;
        loop {
            match result.recv_timeout(HUNG_AFTER / 4) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) if self.condition().health != Health::Hung => {}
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
        let result = look();
        if result.is_err() && self.state() != before { look() } else { result }
    }

    /// Returns `None` for a checkout that ortak hasn't been used in. Without a mount, a client holds the store's lock,
    /// so drop it soon.
    pub fn client(&self) -> Result<Option<Client>> {
        let root = &self.checkout.root;
        let start = Instant::now();
        let mut found = None;
        loop {
            match self.state() {
                MountState::Serving { .. } => return Ok(Some(Client::control(root))),
                MountState::Dead => {
                    return Err(Error::new("ortak's daemon has died").hint("Run `ortak mount` to start it again."));
                }
                MountState::Unmounted => {}
            }
            if found.is_none() {
                found = Store::find(&self.checkout)?;
            }
            let Some(store) = found.take() else {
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

    /// The page asks for the stamp several times a second, so this never takes the store's lock.
    fn stamp(&self, state: MountState) -> String {
        let mut hasher = DefaultHasher::new();
        apart::stamp(&self.checkout).hash(&mut hasher);
        match state {
            MountState::Serving { founder } => {
                let roster = Client::control(&self.checkout.root).ask(TakeRoster).unwrap_or_default();
                (founder, roster.changes).hash(&mut hasher);
                for (_, session) in &roster.sessions {
                    session.state.to_string().hash(&mut hasher);
                }
            }
            MountState::Dead => {}
            MountState::Unmounted => {
                // The last connection to close moves its changes into the database.
                let journal = Store::recorded(&self.checkout).map(|store| modified(&store.database()));
                (journal, modified(&self.checkout.git_dir)).hash(&mut hasher);
            }
        }
        format!("{:x}", hasher.finish())
    }
}

fn modified(path: &Path) -> Option<(i64, i64)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.mtime(), metadata.mtime_nsec()))
}
