//! The files that a running git has deleted, in case it stops before it writes them again.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::rules::weave::Epoch;
use crate::rules::{RepoPath, Revision};
use crate::store::journal::FileId;
use crate::system::Fingerprint;
use crate::system::caller::ProcessId;

pub struct Deleted {
    pub file: FileId,
    pub path: RepoPath,
    /// The file as it was before its deletion.
    pub found: Fingerprint,
    /// The revision that the deletion landed as.
    pub rev: Revision,
    /// `git am` commits each patch before it begins the next, and a committed deletion stays.
    pub epoch: Epoch,
}

#[derive(Default)]
pub struct Deletions {
    /// Take this lock after all the others.
    by_process: Mutex<FxHashMap<ProcessId, Vec<Deleted>>>,
}

impl Deletions {
    pub fn add(&self, process: ProcessId, deleted: Deleted) {
        let mut by_process = self.by_process.lock();
        if !by_process.contains_key(&process) {
            by_process.retain(|other, _| other.exists());
        }
        by_process.entry(process).or_default().push(deleted);
    }

    pub fn take(&self, process: ProcessId) -> Vec<Deleted> {
        self.by_process.lock().remove(&process).unwrap_or_default()
    }
}
