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

/// An agent with no hooks never collects anything.
const MAX_KEPT: usize = 64;

const MAX_REPORTS: usize = 8;

pub struct Refused {
    pub path: RepoPath,
    pub report: String,
    file: Option<FileId>,
    process: Option<ProcessId>,
    time: Instant,
}

#[derive(Default)]
pub struct Pending {
    /// Oldest first.
    refusals: Vec<Refused>,
    /// By the id of the read tool's call.
    offers: Vec<(String, Option<Offer>)>,
    /// When the tool calls that are under way began.
    pub calls_began: Option<Instant>,
    /// Its latest reports, which a tool may print in pieces.
    pub reports: Vec<String>,
    /// The open errors that the model knows of.
    pub known_errors: Vec<ErrorId>,
    /// Held while a hook works out its answer. It comes before every path's lock.
    pub telling: Arc<Mutex<()>>,
}

/// Its lock comes last.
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
        if actor.session.is_agent() {
            let Pending { refusals, reports, .. } = &mut *self.of(actor.session);
            reports.drain(..reports.len().saturating_sub(MAX_REPORTS - 1));
            reports.push(report.to_owned());
            refusals.retain(|known| known.report != report);
            let (path, report) = (path.clone(), report.to_owned());
            keep(refusals, Refused { path, report, file, process: actor.process(), time: clock::now() });
        }
    }

    /// The refused process has saved the file another way.
    pub(super) fn withdraw(&self, actor: &Actor, file: FileId) {
        if let Some(pending) = self.0.lock().get_mut(&actor.session) {
            pending.refusals.retain(|known| (known.file, known.process) != (Some(file), actor.process()));
        }
    }
}

impl Pending {
    pub fn refusals(&self) -> &[Refused] {
        &self.refusals
    }

    pub fn take_refusals(&mut self) -> Vec<Refused> {
        self.refusals.drain(..).filter(|refused| clock::since(refused.time) < LIMITS.refusal_news).collect()
    }

    pub fn drop_refusals(&mut self, is_told: impl Fn(&Refused) -> bool) {
        self.refusals.retain(|refused| !is_told(refused));
    }

    pub fn await_read(&mut self, call: &str, offer: Option<Offer>) {
        self.offers.retain(|(id, _)| id != call);
        keep(&mut self.offers, (call.to_owned(), offer));
    }

    /// `None` for a call that wasn't announced. An offer is given out once.
    pub fn take_offer(&mut self, call: &str) -> Option<Option<Offer>> {
        self.offers.iter_mut().find(|(id, _)| id == call).map(|(_, offer)| offer.take())
    }
}

fn keep<T>(list: &mut Vec<T>, item: T) {
    list.drain(..list.len().saturating_sub(MAX_KEPT - 1));
    list.push(item);
}
