//! What each agent's hooks have yet to tell its model, and to tell ortak. It is kept in memory only, since
//! `ortak catchup` has the same.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use crate::engine::ledger::Offer;
use crate::engine::roster::Actor;
use crate::rules::{LIMITS, RepoPath, SessionId};
use crate::store::journal::{ErrorId, FileId};
use crate::system::caller::ProcessId;
use crate::system::clock;

/// An agent with no hooks never collects anything, so its lists are cut to this length.
const MAX_KEPT: usize = 64;

const MAX_REPORTS: usize = 8;

pub struct UntoldRefusal {
    pub path: RepoPath,
    pub report: String,
    file: Option<FileId>,
    process: Option<ProcessId>,
    time: Instant,
}

/// What is kept for one session.
#[derive(Default)]
pub struct Pending {
    /// The oldest comes first.
    refusals: Vec<UntoldRefusal>,
    /// What each read tool's call was about to show, by the id of that call.
    offers: Vec<(String, Option<Offer>)>,
    /// When the tool calls that are under way began.
    pub calls_began: Option<Instant>,
    /// Its latest reports, which a tool may print in pieces.
    pub reports: Vec<String>,
    /// The open errors that the model knows of.
    pub known_errors: Vec<ErrorId>,
    /// This is held while a hook works out its answer. Take it before every path's lock.
    pub telling: Arc<Mutex<()>>,
}

/// No other lock is taken while this one is held.
#[derive(Default)]
pub struct Untold(Mutex<FxHashMap<SessionId, Pending>>);

impl Untold {
    pub fn of(&self, session: SessionId) -> MappedMutexGuard<'_, Pending> {
        MutexGuard::map(self.0.lock(), |all| all.entry(session).or_default())
    }

    pub fn forget(&self, session: SessionId) {
        self.0.lock().remove(&session);
    }

    pub(super) fn add(&self, actor: &Actor, path: &RepoPath, file: Option<FileId>, report: &str) {
        if !actor.session.is_agent() {
            return;
        }
        let mut pending = self.of(actor.session);
        push_bounded(&mut pending.reports, report.to_owned(), MAX_REPORTS);
        pending.refusals.retain(|known| known.report != report);
        let refusal = UntoldRefusal {
            path: path.clone(),
            report: report.to_owned(),
            file,
            process: actor.process(),
            time: clock::now(),
        };
        push_bounded(&mut pending.refusals, refusal, MAX_KEPT);
    }

    /// Drops the refusals of a process that has saved the file another way.
    pub(super) fn withdraw(&self, actor: &Actor, file: FileId) {
        if let Some(pending) = self.0.lock().get_mut(&actor.session) {
            pending.refusals.retain(|known| known.file != Some(file) || known.process != actor.process());
        }
    }
}

impl Pending {
    pub fn refusals(&self) -> &[UntoldRefusal] {
        &self.refusals
    }

    pub fn take_refusals(&mut self) -> Vec<UntoldRefusal> {
        self.refusals.drain(..).filter(|refused| clock::since(refused.time) < LIMITS.refusal_news).collect()
    }

    pub fn drop_refusals(&mut self, is_told: impl Fn(&UntoldRefusal) -> bool) {
        self.refusals.retain(|refused| !is_told(refused));
    }

    pub fn await_read(&mut self, call: &str, offer: Option<Offer>) {
        self.offers.retain(|(id, _)| id != call);
        push_bounded(&mut self.offers, (call.to_owned(), offer), MAX_KEPT);
    }

    /// Returns `None` for a call that wasn't announced. An offer is given out once, and after that it is `Some(None)`.
    pub fn take_offer(&mut self, call: &str) -> Option<Option<Offer>> {
        self.offers.iter_mut().find(|(id, _)| id == call).map(|(_, offer)| offer.take())
    }
}

/// Adds an item, and drops the oldest so that at most `limit` remain.
fn push_bounded<T>(list: &mut Vec<T>, item: T, limit: usize) {
    list.drain(..list.len().saturating_sub(limit - 1));
    list.push(item);
}
