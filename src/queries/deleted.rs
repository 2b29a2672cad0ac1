//! The ignored files that agents have deleted, and that are kept.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{RepoPath, Result, Time};
use crate::caller::Caller;
use crate::live::{Live, Request};

/// Asks for the last that was kept of each path at or under this one.
#[derive(Serialize, Deserialize)]
pub struct Deleted(pub RepoPath);

#[derive(Serialize, Deserialize)]
pub struct DeletedFile {
    pub path: RepoPath,
    pub session: String,
    pub time: Time,
    pub size: u64,
    pub mode: u32,
}

impl Request for Deleted {
    /// Each with the file that has its content.
    type Reply = Vec<(DeletedFile, OsString)>;
    const NAME: &str = "deleted";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<Self::Reply> {
        let keeper = &live.writes.keeper;
        let last: BTreeMap<_, _> = keeper.under(&self.0)?.into_iter().map(|kept| (kept.path.clone(), kept)).collect();
        let files = last.into_iter().map(|(path, kept)| {
            let session = live.roster.name(kept.session);
            (
                DeletedFile { path, session, time: kept.time, size: kept.size, mode: kept.mode },
                keeper.place_of(&kept).into(),
            )
        });
        Ok(files.collect())
    }
}
