//! The way to a checkout that may be mounted or unmounted at any moment. Nothing stays open between two pages.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use crate::base::{Error, Result};
use crate::config::Config;
use crate::daemon::{self, MountState};
use crate::git::Checkout;
use crate::journal::Store;
use crate::live::{Client, Live};
use crate::story::TakeRoster;

/// How long to wait for a mount that is starting, or for another command.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Source {
    pub checkout: Checkout,
}

impl Source {
    pub fn new(checkout: Checkout) -> Self {
        Self { checkout }
    }

    pub fn state(&self) -> MountState {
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

    /// Differs whenever a page might. It is asked for several times a second, so it never takes the store's lock.
    pub fn stamp(&self) -> String {
        let mut hasher = DefaultHasher::new();
        match self.state() {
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
