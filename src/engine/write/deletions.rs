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
    pub found: Fingerprint,
    pub rev: Revision,
    /// `git am` commits each patch before it begins the next.
    pub epoch: Epoch,
}

/// What each running git has deleted. Its lock comes last.
#[derive(Default)]
pub struct Deletions(pub Mutex<FxHashMap<ProcessId, Vec<Deleted>>>);
