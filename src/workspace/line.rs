//! Stop-the-line: the open errors, who owns each, and who may write meanwhile.
//!
//! An owner's absence is noticed when somebody asks, so nothing here needs a timer.

use std::fmt::Write;

use super::{SessionState, Workspace};
use crate::base::{RepoPath, Result, SessionId, Time, text};
use crate::journal::{ErrorId, ErrorState, ReportedError};

const MAX_REPORTED: usize = 3;
const MAX_EXCERPT: usize = 1200;

impl ReportedError {
    /// The command and the start of its output, indented and safe to print.
    pub fn excerpt(&self) -> String {
        let command = self.command.iter().map(|command| format!("$ {}\n", text::clip(&text::line(command), 200)));
        let whole = text::clip(&command.chain([text::block(&self.text)]).collect::<String>(), MAX_EXCERPT);
        whole.lines().map(|line| format!("  {line}\n")).collect()
    }
}

impl Workspace {
    /// Oldest first, each with an owner who is still there.
    pub fn open_errors(&mut self) -> Result<&[ReportedError]> {
        let orphans: Vec<_> = self.errors.iter().filter(|error| self.has_left(error)).cloned().collect();
        for error in orphans {
            let gone = format!("{} ended or went silent", self.name(error.owner));
            let lead = self.lead(error.owner);
            if lead != error.owner && self.is_present(lead) {
                self.assign_error(error, lead, format!("its subagent {gone}"), None)?;
            } else if error.owner != error.reporter && self.is_present(error.reporter) {
                let reporter = error.reporter;
                self.assign_error(error, reporter, format!("it falls to its reporter, since {gone}"), None)?;
            } else {
                self.close_error(ReportedError { reason: gone, ..error }, ErrorState::Lapsed)?;
            }
        }
        Ok(&self.errors)
    }

    /// Whether the session could take on an error now.
    pub fn is_present(&self, id: SessionId) -> bool {
        let is_heard_from = self.session(id).is_some_and(|session| session.last_active.age() < self.config.presence());
        id == SessionId::HUMAN || (id.is_agent() && is_heard_from && self.state(id) != SessionState::Ended)
    }

    /// A person's activity isn't followed, so theirs counts from the time they got the error.
    fn has_left(&self, error: &ReportedError) -> bool {
        self.session(error.owner).is_none_or(|owner| {
            self.state(owner.id) == SessionState::Ended
                || owner.started > error.assigned
                || owner.last_active.max(error.assigned).age() >= self.config.presence()
        })
    }

    /// Opens an error or hands it on. Its owner gets a message, unless that is who asked.
    pub fn assign_error(
        &mut self,
        error: ReportedError,
        owner: SessionId,
        reason: String,
        by: Option<SessionId>,
    ) -> Result<ReportedError> {
        let mut error = ReportedError { owner, reason, assigned: Time::now(), ..error };
        error.id = self.journal.save_error(&error)?;
        self.errors = self.journal.errors(true)?;
        if by != Some(owner) {
            let ErrorId(id) = error.id;
            let message = format!(
                "Error {id}, reported by {}, is yours: {}.\n{}Other agents can't write until you fix it and run \
                 `ortak resolved`. If it isn't yours: ortak assign {id} SESSION",
                self.name(error.reporter),
                text::line(&error.reason),
                error.excerpt()
            );
            self.send(owner, None, message)?;
        }
        Ok(error)
    }

    /// With the last open error, those who were refused hear that they can go on.
    pub fn close_error(&mut self, error: ReportedError, state: ErrorState) -> Result<ReportedError> {
        let error = ReportedError { state, closed: Some(Time::now()), ..error };
        self.journal.save_error(&error)?;
        self.errors = self.journal.errors(true)?;
        if self.errors.is_empty() {
            for waiting in self.journal.take_stopped()? {
                let message = format!("Error {} is {state}, and no other is open. You can write again.", error.id.0);
                self.send(waiting, None, message)?;
            }
        }
        Ok(error)
    }

    /// The line check: the report for an agent that must stop.
    pub(super) fn line_report(&mut self, session: SessionId, path: &RepoPath) -> Result<Option<String>> {
        if self.errors.is_empty() {
            return Ok(None);
        }
        self.open_errors()?;
        if self.errors.is_empty() || self.errors.iter().any(|error| self.lead(error.owner) == self.lead(session)) {
            return Ok(None);
        }
        self.journal.add_stopped(session)?;
        let mut out = format!(
            "ortak: refused: the line is stopped for an error, so {} can't be changed. Nothing was written.\n",
            text::clip(&path.to_string(), 250)
        );
        for error in self.errors.iter().take(MAX_REPORTED) {
            let intent = self.session(error.owner).and_then(|owner| owner.intent.as_deref());
            let _ = write!(
                out,
                "\nError {}, reported by {} {} ago, belongs to {}{}\n{}",
                error.id.0,
                self.name(error.reporter),
                text::duration(error.time.age()),
                self.name(error.owner),
                super::report::reason(intent),
                text::clip(&error.excerpt(), 2000)
            );
        }
        if self.errors.len() > MAX_REPORTED {
            let _ = writeln!(out, "\n({} more; see ortak errors)", self.errors.len() - MAX_REPORTED);
        }
        out.push_str(
            "\nWays forward:\n\
             - Wait with ortak inbox --wait 300, which returns when you can write again. Reading and building still work.\n\
             - If the fix is yours to make, take the error over: ortak assign ID YOUR_SESSION\n",
        );
        Ok(Some(out))
    }
}
