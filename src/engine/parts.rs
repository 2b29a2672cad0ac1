//! The parts that depend on no other part of the engine. Each of the others is given those that it uses.

use std::sync::Arc;

use super::chores::Chores;
use super::roster::Roster;
use crate::store::journal::SharedJournal;
use crate::system::caller::Callers;
use crate::system::config::Config;
use crate::system::content::Sources;

pub struct Parts {
    pub config: Arc<Config>,
    pub journal: Arc<SharedJournal>,
    pub roster: Arc<Roster>,
    /// The disk and git, and which paths are tracked.
    pub sources: Arc<Sources>,
    pub callers: Arc<Callers>,
    pub chores: Chores,
}
