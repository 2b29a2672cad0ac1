//! Works each task's branch out in memory. `HEAD` and the index don't move, and no file changes but for a review.
//!
//! A branch is never patched. Each time, its tree is its **floor** (the base, with the branches that it needs), plus its
//! own lines, plus its **extras** (what no weave has). ortak then adds whichever commits make the branch hold that tree.
//!
//! | Step | Files | |
//! |---|---|---|
//! | Ask | `survey`, `surveying` | The daemon hands over the uncommitted weaves, and the journal's record of publishes. |
//! | Look | `branches`, `base`, `review` | Which publishes are merged, what each base is now, and what others have pushed. |
//! | Choose | `select`, `riders`, `stack`, `words` | Which marks the branch has, and which branches it needs. The first two are pure. |
//! | Complete | `meaning`, `examination`, `lending`, `committed` | Which imports it borrows, and whose definitions it needs. |
//! | Build | `trees`, `apart`, `commits` | The wanted trees, with any work apart, and then the commits. |
//! | Settle | `plan`, `record`, `refs`, `push` | The journal is told, the refs move, and they are pushed. |
//!
//! `ship` takes one branch through those steps, and `run` has the commands. All of it happens in the command's own
//! process, with none of the daemon's locks held.
//!
//! A **need** is another task's work without which a change makes no sense. A **rider** is an edit within another task's
//! new lines, which is no need. A file is **carried** when the weave can't give its published form, so that it is taken
//! from the branch as it was.

mod apart;
mod apply;
mod arrivals;
mod base;
mod batch;
mod borrow;
mod branches;
mod check;
mod choosing;
mod clean;
mod commits;
mod committed;
mod common;
mod draft;
mod dropping;
mod examination;
mod explain;
pub(super) mod extras;
mod forge;
mod intents;
mod lending;
mod listing;
mod lockfiles;
mod meaning;
mod merging;
mod message;
mod outcome;
mod past;
mod plan;
mod preview;
mod push;
mod record;
mod refs;
mod regenerate;
mod repo;
mod review;
mod reworked;
mod riders;
mod run;
mod seal;
mod select;
mod ship;
mod squash;
mod stack;
pub(super) mod stats;
mod survey;
mod surveying;
mod take_review;
mod tracing;
mod trees;
mod views;
mod words;

use crate::engine::live::Client;
use crate::rules::{RepoPath, Result};

pub use arrivals::{Arrivals, MergedBranch, arrivals, require_shared, with_local_commits};
pub use borrow::Borrow;
pub use choosing::{WithParkedBack, chosen_view};
pub use dropping::drop_task;
pub use listing::{BranchInfo, State, TaskRow, list_branches};
pub use outcome::{FileStat, LeftOut, Outcome, Reason, Rider, Shipment};
pub use past::{Moment, Since};
pub use preview::{Foreseen, preview};
pub use record::{Record, reread};
pub use refs::RefUpdate;
pub use reworked::reworked_merges;
pub use run::{publish, publish_everyone, refresh_branches};
pub use seal::{RecordCheck, own_check, seal};
pub use surveying::{BareSurvey, Contents, PeekSurvey, TakeSurvey};
pub use take_review::TakeReview;
pub use tracing::{Traced, Tracer};
pub use views::{Choice, Composer, survey_for_view};

// Work apart is read and merged as trees, with the same tools.
pub(super) use {
    base::Trunk,
    branches::Branches,
    draft::Draft,
    repo::{Difference, Repo, Slot, parse_oid},
    ship::listed,
    survey::Survey,
};

#[derive(Default)]
pub struct Options {
    /// The name of a task or a session. The caller's current task is meant when it is absent.
    pub session: Option<String>,
    pub branch: Option<String>,
    pub base: Option<String>,
    pub message: Option<String>,
    /// This must pass in a view of the branch.
    pub trial: Option<String>,
    pub explain: bool,
    pub hooks: bool,
    /// This runs in a view of the branch, and what it changes is committed there.
    pub run: Option<String>,
    pub exclude: Vec<RepoPath>,
    pub only: Vec<RepoPath>,
    pub intent: Option<String>,
    pub stack: bool,
    pub push: bool,
    /// The task is to go on the shared branch as one commit.
    pub merge: bool,
    pub dry_run: bool,
    /// Nothing is published unless the branches get the trees that this [`seal()`] stands for.
    pub seal: Option<String>,
}

/// Reaches the ledger for one request. Unmounted, a client holds the store's lock, for which a check
/// or a hook that runs `ortak` would wait.
pub type Connect<'a> = &'a dyn Fn() -> Result<Client>;

/// Is shown the outcome once the branches have moved, and before anything is pushed.
pub type Announce<'a> = &'a dyn Fn(&Outcome);
