//! Builds each session's branch in memory: `HEAD`, the index and the working files don't move.
//!
//! The ledger is asked once for its pending weaves, and told at the end what shipped. Everything
//! between happens in the command's own process, with no lock held.

mod aim;
mod arrivals;
mod borrow;
mod branches;
mod build;
mod check;
mod clean;
mod commit;
mod common;
mod draft;
mod dropping;
mod explain;
mod listing;
mod lockfiles;
mod message;
mod names;
mod order;
mod outcome;
mod parent;
mod past;
mod plan;
mod preview;
mod push;
mod record;
mod regenerate;
mod repo;
mod requests;
mod review;
mod run;
mod select;
mod ship;
mod target;
mod views;

use crate::engine::live::Client;
use crate::rules::{RepoPath, Result, Time};

pub use arrivals::{Arrivals, arrivals, require_shared};
pub use borrow::Borrow;
pub use dropping::drop_session;
pub use listing::{BranchInfo, State, list_branches};
pub use outcome::{LeftOut, Outcome, Reason, Shipment};
pub use past::{Moment, Since};
pub use preview::{Foreseen, preview};
pub use record::{Record, reread};
pub use requests::{BareSurvey, Contents, PeekSurvey, TakeSurvey};
pub use review::TakeReview;
pub use run::{publish, publish_everyone};
pub use views::{Choice, Composer, survey_for_view};

#[derive(Default)]
pub struct Options {
    /// The caller's own when absent.
    pub session: Option<String>,
    pub branch: Option<String>,
    pub base: Option<String>,
    pub message: Option<String>,
    pub check: Option<String>,
    /// As `check`, in a view at the checkout's path.
    pub trial: Option<String>,
    pub explain: bool,
    pub hooks: bool,
    /// Runs in a view of the branch, and what it changes is committed there.
    pub run: Option<String>,
    pub exclude: Vec<RepoPath>,
    pub only: Vec<RepoPath>,
    pub intent: Option<String>,
    pub stack: bool,
    pub push: bool,
    pub dry_run: bool,
    pub as_of: Option<Time>,
}

/// Reaches the ledger for one request. Unmounted, a client holds the store's lock, for which a check
/// or a hook that runs `ortak` would wait.
pub type Connect<'a> = &'a dyn Fn() -> Result<Client>;
