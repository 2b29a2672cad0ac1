//! What is known of a checkout's daemons when none of them can be asked. It is a small file in the store.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::rules::{Result, Time};
use crate::store::journal::Store;
use crate::system::caller::ProcessId;

/// The file always has this size and is written in place, so that a full disk can't keep a crash out of it.
const SIZE: usize = 4096;
const MAX_DEVICES: usize = 32;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub supervisor: Option<ProcessId>,
    /// This is the last crash since `ortak mount`.
    pub crash: Option<Crash>,
    /// These are the devices of the latest mounts, oldest first. A process left on one of them is known by it.
    pub devices: Vec<u64>,
    /// This is the latest daemon to serve.
    pub daemon: Option<ProcessId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Crash {
    pub time: Time,
    /// How many there have been since `ortak mount`.
    pub count: usize,
    pub cause: String,
    /// Why the daemon wasn't started again.
    pub gave_up: Option<String>,
}

fn file(store: &Store) -> PathBuf {
    store.folder.join("daemon.record")
}

impl Record {
    /// Finds the checkout's store and its record. This reads nothing from the checkout, which may be under a dead mount.
    pub fn find(root: &Path) -> Option<(Store, Self)> {
        let stores = Store::made_for(root).into_iter();
        let store = stores.max_by_key(|store| file(store).metadata().and_then(|found| found.modified()).ok())?;
        let record = Self::of(&store);
        Some((store, record))
    }

    pub fn of(store: &Store) -> Self {
        fs::read(file(store)).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default()
    }

    /// The pid of the daemon that serves the mount which `founder` made.
    pub fn serving(&self, founder: u32) -> u32 {
        self.daemon.map_or(founder, |daemon| daemon.pid)
    }

    pub fn is_supervised(&self) -> bool {
        self.supervisor.is_some_and(|supervisor| supervisor.is_alive())
    }

    /// A failure costs `status` its explanation, and must cost no more.
    pub(super) fn update(store: &Store, change: impl FnOnce(&mut Self)) {
        let mut record = Self::of(store);
        change(&mut record);
        record.devices.drain(..record.devices.len().saturating_sub(MAX_DEVICES));
        if let Err(error) = record.save(store) {
            tracing::warn!("can't write {}: {error}", file(store).display());
        }
    }

    fn save(&self, store: &Store) -> Result<()> {
        let mut bytes = [0; SIZE];
        postcard::to_slice(self, &mut bytes)?;
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(file(store))?;
        Ok(file.write_all_at(&bytes, 0)?)
    }
}
