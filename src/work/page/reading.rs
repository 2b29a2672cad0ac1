//! What a reviewer has read of each branch, and how each branch's check last went.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::live::{Live, Request};
use crate::rules::{RepoPath, Result};
use crate::store::journal::{CheckRun, FileRead};
use crate::system::caller::Caller;

#[derive(Serialize, Deserialize)]
pub struct TakeProgress;

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// The caller's own, by branch and then by path.
    read: BTreeMap<String, BTreeMap<RepoPath, FileRead>>,
    pub checks: Vec<CheckRun>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReadState {
    Unread,
    Read,
    /// Another version of it has been read.
    Changed,
}

/// Notes that the caller has read this version of a file. It has nothing to do with what the gate counts as seen.
#[derive(Serialize, Deserialize)]
pub struct MarkFileRead(pub FileRead);

impl Progress {
    pub(super) fn last_read(&self, branch: &str, path: &RepoPath) -> Option<&FileRead> {
        self.read.get(branch)?.get(path)
    }

    pub(super) fn state(&self, branch: &str, path: &RepoPath, version: &str) -> ReadState {
        match self.last_read(branch, path) {
            None => ReadState::Unread,
            Some(read) if read.version == version => ReadState::Read,
            Some(_) => ReadState::Changed,
        }
    }
}

impl Request for TakeProgress {
    type Reply = Progress;
    const NAME: &str = "progress";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Progress> {
        let journal = live.journal.read()?;
        let mut progress = Progress { checks: journal.check_runs()?, ..Progress::default() };
        if let Some(reader) = live.roster.session_of(caller) {
            for read in journal.files_read(reader)? {
                progress.read.entry(read.branch.clone()).or_default().insert(read.path.clone(), read);
            }
        }
        Ok(progress)
    }
}

impl Request for MarkFileRead {
    type Reply = ();
    const NAME: &str = "mark-file-read";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        let reader = live.command(caller)?.session;
        live.journal.write(|journal| journal.save_file_read(reader, &self.0))
    }
}
