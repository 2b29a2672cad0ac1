//! The live state of one checkout: sessions, bookmarks and landings.
//!
//! [`Workspace`] holds it all and is used under one lock, which makes each check atomic with its
//! write. [`Live`] owns that lock and is what `fs/` and the daemon call. Nothing here resolves a path
//! through the mount or starts a child while the lock is held.

mod admit;
mod appeal;
mod around;
mod audit;
mod background;
mod client;
mod content;
mod file;
mod forecast;
mod forget;
mod grant;
mod guard;
mod head;
mod hearing;
mod index;
mod judge;
mod land;
mod line;
mod live;
mod mail;
pub mod queries;
mod reads;
mod recover;
mod refuse;
pub mod report;
mod rewrite;
mod sessions;
mod untold;
mod write;

use std::sync::Arc;

use git2::Oid;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::{Disk, RepoPath, SessionId};
use crate::config::Config;
use crate::git::{Project, Tracked};
use crate::journal::{FileId, InFlight, Journal, ReportedError, Session, StoreLock};
use crate::weave::Epoch;

pub use appeal::{Appeal, MAX_PARTIES, Party};
pub use audit::Audit;
pub use client::{Client, Request, answer, serve};
pub use content::Content;
pub use file::File;
pub use forget::Forget;
pub use grant::Grant;
pub use hearing::{Hearing, patiently};
pub use live::Live;
pub use reads::Offer;
pub use rewrite::{Rewrite, Staging};
pub use sessions::{Actor, SessionState};
pub use untold::Refused;
pub use write::{Cache, MAX_WRITE, Opened, WriterId};

pub struct Workspace {
    pub journal: Journal,
    pub config: Arc<Config>,
    pub disk: Arc<Disk>,
    pub project: Project,
    pub tracked: Arc<Tracked>,
    /// The store's folder, for asking how much room is left.
    store: Disk,
    /// Holds a rewrite's new content while it is being applied.
    applying: std::fs::File,
    in_flight: InFlight,
    waiting_reads: reads::WaitingReads,
    backlog: recover::Backlog,
    /// Taken after the workspace's lock, or alone.
    index: Arc<Mutex<index::Index>>,
    head: Option<Oid>,
    epoch: Epoch,
    /// False in a command's own process.
    mounted: bool,
    sessions: FxHashMap<SessionId, Session>,
    names: FxHashMap<String, SessionId>,
    /// The files whose weaves are in memory.
    files: FxHashMap<FileId, File>,
    /// The files that the open transaction has changed; `None` outside one.
    altered: Option<Vec<FileId>>,
    writers: FxHashMap<WriterId, write::Writer>,
    last_writer: u64,
    /// Untouched files that had hard links, by inode. Found when first needed.
    hard_links: Option<FxHashMap<u64, Vec<RepoPath>>>,
    refusals: refuse::Recent,
    pub untold: untold::Untold,
    grants: grant::Grants,
    /// The open ones, as the journal has them.
    errors: Vec<ReportedError>,
    appeals: appeal::Appeals,
    /// Blobs as git checked them out for a sync, until `HEAD` moves.
    incoming: FxHashMap<(RepoPath, Oid), Content>,
    unsaved: Unsaved,
    _lock: StoreLock,
}

/// What is written behind the request path. Losing it in a crash can cost a needless refusal, no more.
#[derive(Default)]
struct Unsaved {
    sessions: FxHashSet<SessionId>,
    bookmarks: FxHashSet<(FileId, SessionId)>,
    reads: Vec<(RepoPath, SessionId, bool)>,
    /// The shadow repository may lack a landing.
    landings: bool,
}
