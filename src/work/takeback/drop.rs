//! Takes a session's work out for good, published or not.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::park::{Purpose, is_cancelled, take_out};
use super::reversal::{announce, begin, label, require_lead};
use crate::engine::ledger::{self, File};
use crate::engine::live::{Live, Request};
use crate::engine::write::{Changed, together};
use crate::rules::weave::Mark;
use crate::rules::{Result, SessionId, Time};
use crate::store::journal::{FileId, Loan, PublishId, TakeBack};
use crate::system::caller::Caller;

#[derive(Serialize, Deserialize)]
pub struct DropWork {
    pub session: String,
    /// The session's publishes that haven't reached the base. The work in its other publishes stays.
    pub publishes: Vec<PublishId>,
    pub dry_run: bool,
    pub as_of: Option<Time>,
}

impl Request for DropWork {
    type Reply = Vec<Changed>;
    const NAME: &str = "drop";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let (actor, session) = begin(live, caller, Some(&self.session), "drop")?;
        let ledger = &live.ledger;
        require_lead(live, session)?;
        let mut loans: Vec<(FileId, Loan)> = Vec::new();
        ledger.each_pending(|file| {
            for loan in self.remaining_loans(file, session) {
                loans.push((file.id(), loan));
            }
            Ok(())
        })?;
        let plan = || take_out(live, session, self.as_of, Purpose::Drop, |file, mark| self.drops(file, mark));
        let changed = together(&live.writes, &actor, self.dry_run, plan, |locked, landings| {
            announce(locked, &actor, session, landings, "dropped your work. Ask before you write it again.")?;
            label(locked, landings, session, TakeBack::Settled)?;
            let publishes = self.publishes.clone();
            let loans = loans.clone();
            locked.write(move |journal| {
                for &publish in &publishes {
                    journal.drop_publish(publish)?;
                }
                journal.end_loans(session)?;
                for (id, loan) in &loans {
                    journal.save_loan(*id, loan)?;
                }
                journal.end_parking(session)
            })
        })?;
        let cleaned = ledger.journal.read()?.cleaned_files()?;
        for id in cleaned {
            ledger::end_cleanings(&mut ledger.lock_files(&[id])?, id, |cleaning| cleaning.session == session)?;
        }
        ledger.each_pending(|file| file.reread_shipping(&*ledger.journal.read()?))?;
        Ok(changed)
    }
}

impl DropWork {
    /// Whether one of the session's marks goes, which it does unless its publish has reached the base.
    fn drops(&self, file: &File, mark: &Mark) -> bool {
        file.publish_of(mark).is_none_or(|published| self.publishes.contains(&published.publish))
    }

    /// Returns the loans that have to be recorded for a file once the session's work is gone.
    fn remaining_loans(&self, file: &File, session: SessionId) -> Vec<Loan> {
        let mut loans = Vec::new();
        // What others have borrowed from the session becomes their own.
        for loan in &file.loans {
            let marks = file.weave.line(loan.line).pending();
            if marks
                .iter()
                .any(|mark| mark.rev == loan.rev && mark.credit.ships_with == session && self.drops(file, mark))
            {
                loans.push(Loan { is_given: true, ..loan.clone() });
            }
        }
        loans.extend(overruled(file, session, |mark| self.drops(file, mark)));
        // Where the session has reversed what an earlier drop gave it, the two marks go on cancelling each other.
        for loan in &file.loans {
            if loan.session == session && is_cancelled(file, loan.line, session) {
                loans.push(Loan { commit: None, common: None, ..loan.clone() });
            }
        }
        loans
    }
}

/// The session's changes to lines that another has changed back since. The file has nothing of them to take out, so each
/// goes to that other session, in whose work the two cancel.
fn overruled(file: &File, session: SessionId, is_dropped: impl Fn(&Mark) -> bool) -> Vec<Loan> {
    let mut loans = Vec::new();
    for line in file.weave.all() {
        let mut standing = Vec::<&Mark>::new();
        for mark in file.weave.line(line).pending() {
            let owner = mark.credit.ships_with;
            if owner != session && standing.last().is_some_and(|last| last.credit.ships_with == owner) {
                standing.pop();
            } else {
                standing.push(mark);
            }
        }
        let mut heir = None;
        for mark in standing.into_iter().rev() {
            if mark.credit.ships_with != session {
                heir = Some(mark.credit.ships_with);
            } else if let Some(heir) = heir
                && is_dropped(mark)
                && !file.is_lent(Some(line), mark)
            {
                loans.push(Loan { line, rev: mark.rev, session: heir, commit: None, common: None, is_given: true });
            }
        }
    }
    loans
}
