//! Stop-the-line: the open errors, who owns each, and who may write meanwhile.
//!
//! An owner's absence is noticed when somebody asks, so nothing here needs a timer.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::engine::report;
use crate::engine::roster::{Roster, SessionState};
use crate::rules::{RepoPath, Result, SessionId, Time, text};
use crate::store::journal::{ErrorId, ErrorState, Journal, ReportedError, SharedJournal};
use crate::system::config::Config;

pub struct Errors {
    journal: Arc<SharedJournal>,
    roster: Arc<Roster>,
    config: Arc<Config>,
    /// This is a copy of the journal's open errors.
    /// Take it after any path's lock, and before the roster's and the journal's.
    open: Mutex<Vec<ReportedError>>,
}

/// The open errors, oldest first, each with an owner who is still there. It holds their lock, so don't lock a path
/// while it lives.
pub struct OpenErrors<'a> {
    errors: &'a Errors,
    open: MutexGuard<'a, Vec<ReportedError>>,
}

impl Errors {
    pub fn open(journal: Arc<SharedJournal>, roster: Arc<Roster>, config: Arc<Config>) -> Result<Self> {
        let open = journal.read()?.errors(true)?.into();
        Ok(Self { journal, roster, config, open })
    }

    /// Locks the open errors, and first passes on those whose owners have left.
    pub fn lock(&self) -> Result<OpenErrors<'_>> {
        let mut open = OpenErrors { errors: self, open: self.open.lock() };
        let orphans: Vec<_> = open.iter().filter(|error| self.has_left(error)).cloned().collect();
        for error in orphans {
            open.pass_on(error)?;
        }
        Ok(open)
    }

    pub fn is_any_open(&self) -> bool {
        !self.open.lock().is_empty()
    }

    /// Call this when the journal's rows have been rewritten.
    pub fn reread(&self) -> Result<()> {
        let mut open = self.open.lock();
        *open = self.journal.read()?.errors(true)?;
        Ok(())
    }

    /// Whether the error's owner has ended, started anew or gone silent. A person's activity isn't followed, so their
    /// silence counts from the time they got the error.
    fn has_left(&self, error: &ReportedError) -> bool {
        let Some(owner) = self.roster.session(error.owner) else { return true };
        self.roster.state(owner.id) == SessionState::Ended
            || owner.started > error.assigned
            || owner.last_active.max(error.assigned).age() >= self.config.presence()
    }
}

impl Deref for OpenErrors<'_> {
    type Target = [ReportedError];

    fn deref(&self) -> &[ReportedError] {
        &self.open
    }
}

impl OpenErrors<'_> {
    /// Gives an error whose owner has left to that one's lead, or else to its reporter. If they are gone too, it lapses.
    fn pass_on(&mut self, error: ReportedError) -> Result<()> {
        let roster = &self.errors.roster;
        let gone = format!("{} ended or went silent", roster.name(error.owner));
        let lead = roster.lead(error.owner);
        let reporter = error.reporter;
        if lead != error.owner && roster.is_present(lead) {
            self.assign(error, lead, format!("its subagent {gone}"), None)?;
        } else if reporter != error.owner && roster.is_present(reporter) {
            self.assign(error, reporter, format!("it falls to its reporter, since {gone}"), None)?;
        } else {
            self.close(ReportedError { reason: gone, ..error }, ErrorState::Lapsed, None)?;
        }
        Ok(())
    }

    /// Writes to the journal, and brings the copy of its open errors up to date.
    fn change<T>(&mut self, change: impl FnOnce(&Journal) -> Result<T>) -> Result<T> {
        let (value, open) = self.errors.journal.write(|journal| Ok((change(journal)?, journal.errors(true)?)))?;
        *self.open = open;
        Ok(value)
    }

    /// Opens an error or hands it on. Its owner gets a message, unless that is who asked.
    pub fn assign(
        &mut self,
        error: ReportedError,
        owner: SessionId,
        reason: String,
        by: Option<SessionId>,
    ) -> Result<ReportedError> {
        let error = ReportedError { owner, reason, assigned: Time::now(), ..error };
        let reporter = self.errors.roster.name(error.reporter);
        let heir = self.errors.roster.heir(owner);
        self.change(|journal| {
            let ErrorId(id) = journal.save_error(&error, by)?;
            if by != Some(owner) {
                let message = format!(
                    "Error {id}, reported by {reporter}, is yours: {}.\n{}Other agents can't write until you fix it \
                     and run `ortak resolved`. If it isn't yours: ortak assign {id} SESSION",
                    text::line(&error.reason),
                    error.excerpt()
                );
                journal.add_waking_message(heir, &message)?;
            }
            Ok(ReportedError { id: ErrorId(id), ..error })
        })
    }

    /// Closes an error. If it was the last one open, those who were refused hear that they can go on.
    pub fn close(&mut self, error: ReportedError, state: ErrorState, by: Option<SessionId>) -> Result<ReportedError> {
        let error = ReportedError { state, closed: Some(Time::now()), ..error };
        let roster = &self.errors.roster;
        let is_last = self.iter().all(|open| open.id == error.id);
        self.change(|journal| {
            journal.save_error(&error, by)?;
            if is_last {
                let message = format!("Error {} is {state}, and no other is open. You can write again.", error.id.0);
                for waiting in journal.take_stopped()? {
                    journal.add_waking_message(roster.heir(waiting), &message)?;
                }
            }
            Ok(error)
        })
    }

    /// Returns a report if the agent must stop, which it must while errors are open and it owns none of them.
    pub(super) fn stop(&self, session: SessionId, path: &RepoPath) -> Result<Option<String>> {
        let roster = &self.errors.roster;
        if self.is_empty() || self.iter().any(|error| roster.lead(error.owner) == roster.lead(session)) {
            return Ok(None);
        }
        self.errors.journal.write(|journal| journal.add_stopped(session))?;
        Ok(Some(report::line::stopped(roster, self, path)))
    }
}
