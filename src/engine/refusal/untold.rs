//! What each agent's hooks have yet to tell its model, and to tell ortak. It is kept in memory only, since
//! `ortak catchup` has the same.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use crate::engine::ledger::Offer;
use crate::engine::roster::Actor;
use crate::rules::{LIMITS, RepoPath, SessionId};
use crate::store::journal::{ErrorId, FileId, MessageId};
use crate::system::caller::{Harness, ProcessId};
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

/// What one hook's answer holds. None of it counts as told until that hook says that it has passed the answer on.
#[derive(Default)]
pub struct Delivery {
    pub refusals: Vec<UntoldRefusal>,
    pub errors: Vec<ErrorId>,
    pub last_message: Option<MessageId>,
    pub has_briefing: bool,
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
    /// When the first call began whose result the harness's transcript has yet to show.
    pub unrecorded_since: Option<Instant>,
    /// The latest results from the transcript that have been counted, by their ids.
    counted: Vec<String>,
    /// Its latest call was made by a script of the model's.
    pub is_in_script: bool,
    pub needs_briefing: bool,
    /// The answers that are on their way, by the hook that carries each.
    deliveries: Vec<(ProcessId, Delivery)>,
    /// Its latest reports, which a tool may print in pieces.
    pub reports: Vec<String>,
    /// The open errors that the model knows of.
    pub known_errors: Vec<ErrorId>,
    /// The newest process that waits to wake each of its conversations, by that one's id.
    pub wakers: FxHashMap<String, ProcessId>,
    /// This is held while a hook works out its answer. Take it before every path's lock.
    pub telling: Arc<Mutex<()>>,
}

/// No other lock is taken while one of these is held.
#[derive(Default)]
pub struct Untold {
    sessions: Mutex<FxHashMap<SessionId, Pending>>,
    /// The last thing that each harness has sent and ortak couldn't make sense of, for `ortak doctor`.
    pub unknown_shapes: Mutex<FxHashMap<Harness, String>>,
}

impl Untold {
    pub fn of(&self, session: SessionId) -> MappedMutexGuard<'_, Pending> {
        MutexGuard::map(self.sessions.lock(), |all| all.entry(session).or_default())
    }

    pub fn forget(&self, session: SessionId) {
        self.sessions.lock().remove(&session);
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
        if let Some(pending) = self.sessions.lock().get_mut(&actor.session) {
            pending.refusals.retain(|known| known.file != Some(file) || known.process != actor.process());
        }
    }
}

impl Pending {
    pub fn refusals(&self) -> &[UntoldRefusal] {
        &self.refusals
    }

    pub fn drop_refusals(&mut self, is_told: impl Fn(&UntoldRefusal) -> bool) {
        self.refusals.retain(|refused| !is_told(refused));
    }

    /// Takes out the refusals that may be news, and that `is_due` picks.
    pub fn take_refusals(&mut self, mut is_due: impl FnMut(&UntoldRefusal) -> bool) -> Vec<UntoldRefusal> {
        self.refusals.retain(|refused| clock::since(refused.time) < LIMITS.refusal_news);
        self.refusals.extract_if(.., |refused| is_due(refused)).collect()
    }

    pub fn send(&mut self, hook: ProcessId, delivery: Delivery) {
        self.deliveries.push((hook, delivery));
    }

    /// Takes out what this hook carries.
    pub fn take_delivery(&mut self, hook: ProcessId) -> Option<Delivery> {
        let position = self.deliveries.iter().position(|(carrier, _)| *carrier == hook)?;
        Some(self.deliveries.remove(position).1)
    }

    pub fn carriers(&self) -> Vec<ProcessId> {
        self.deliveries.iter().map(|(hook, _)| *hook).collect()
    }

    pub fn has_messages_under_way(&self) -> bool {
        self.deliveries.iter().any(|(_, delivery)| delivery.last_message.is_some())
    }

    /// Makes all of it news again. Its messages were never marked as read.
    pub fn put_back(&mut self, mut delivery: Delivery) {
        delivery.refusals.retain(|refused| self.refusals.iter().all(|newer| newer.report != refused.report));
        self.refusals.splice(..0, delivery.refusals);
        self.known_errors.retain(|id| !delivery.errors.contains(id));
        self.needs_briefing |= delivery.has_briefing;
    }

    /// Says whether this is the first time that the transcript's result with this id is counted.
    pub fn note_counted(&mut self, id: &str) -> bool {
        if self.counted.iter().any(|known| known == id) {
            return false;
        }
        push_bounded(&mut self.counted, id.to_owned(), MAX_KEPT);
        true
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
