//! Takes a session's work out for good, published or not.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::park::{is_cancelled, take_out};
use super::reversal::{announce, begin, label, require_lead};
use crate::engine::ledger::{self, File, Locked};
use crate::engine::live::{Live, Request};
use crate::engine::write::{Changed, Landings, together};
use crate::rules::weave::Mark;
use crate::rules::{Result, SessionId, Time};
use crate::store::journal::{Loan, PublishId, TakeBack};
use crate::system::caller::Caller;

#[derive(Serialize, Deserialize)]
pub struct DropWork {
    pub session: String,
    /// Those of its publishes that haven't reached the base. The work of the others stays.
    pub publishes: Vec<PublishId>,
    pub dry_run: bool,
    pub as_of: Option<Time>,
}

impl Request for DropWork {
    type Reply = Vec<Changed>;
    const NAME: &str = "drop";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let ((actor, session), ledger) = (begin(live, caller, Some(&self.session), "drop")?, &live.ledger);
        require_lead(live, session)?;
        let leaves =
            |file: &File, mark: &Mark| file.publish_of(mark).is_none_or(|it| self.publishes.contains(&it.publish));
        let mut given = Vec::new();
        ledger.each_pending(|file| {
            let is_its = |loan: &&Loan| {
                let mut marks = file.weave.line(loan.line).pending().iter();
                marks.any(|mark| mark.rev == loan.rev && mark.credit.ships_with == session && leaves(file, mark))
            };
            given.extend(
                file.loans.iter().filter(is_its).map(|loan| (file.id(), Loan { is_given: true, ..loan.clone() })),
            );
            for loan in overruled(file, session, |mark| leaves(file, mark)) {
                given.push((file.id(), loan));
            }
            for loan in file.loans.iter().filter(|loan| is_cancelled(file, loan.line, session)) {
                if loan.session == session {
                    given.push((file.id(), Loan { commit: None, common: None, ..loan.clone() }));
                }
            }
            Ok(())
        })?;
        let settle = |locked: &mut Locked, landings: Landings| {
            announce(locked, &actor, session, landings, "dropped your work. Ask before you write it again.")?;
            label(locked, landings, session, TakeBack::Settled)?;
            let (publishes, given) = (self.publishes.clone(), given.clone());
            locked.write(move |journal| {
                publishes.iter().try_for_each(|&publish| journal.drop_publish(publish))?;
                journal.end_loans(session)?;
                given.iter().try_for_each(|(id, loan)| journal.save_loan(*id, loan))?;
                journal.end_parking(session)
            })
        };
        let changed = together(
            &live.writes,
            &actor,
            self.dry_run,
            || take_out(live, (session, self.as_of), true, leaves),
            settle,
        )?;
        let cleaned = ledger.journal.read()?.cleaned_files()?;
        for id in cleaned {
            ledger::end_cleanings(&mut ledger.lock_files(&[id])?, id, |cleaning| cleaning.session == session)?;
        }
        ledger.each_pending(|file| file.reread_shipping(&*ledger.journal.read()?)).map(|()| changed)
    }
}

/// The session's changes to lines that another has changed back since. The file has nothing of them to take out, so each
/// goes to that other session, in whose work the two cancel.
fn overruled(file: &File, session: SessionId, leaves: impl Fn(&Mark) -> bool) -> Vec<Loan> {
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
                && leaves(mark)
                && !file.is_lent(Some(line), mark)
            {
                loans.push(Loan { line, rev: mark.rev, session: heir, commit: None, common: None, is_given: true });
            }
        }
    }
    loans
}
