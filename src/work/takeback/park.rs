//! Sets a session's unpublished work aside, and brings it back.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::reversal::{announce, begin_on_task, built_on, label, places, rewrite};
use crate::engine::ledger::{self, File, Ledger, Unmerged};
use crate::engine::live::{Live, Request};
use crate::engine::write::{Changed, Rewrite, together};
use crate::rules::weave::{LineId, Mark, Reach, TakenBack};
use crate::rules::{Error, Result, Revision, SessionId, Time, text};
use crate::store::journal::{Cleaning, FileId, Loan, TakeBack};
use crate::system::caller::Caller;

#[derive(Serialize, Deserialize)]
pub struct Park {
    pub session: Option<String>,
    pub dry_run: bool,
    pub as_of: Option<Time>,
}

#[derive(Serialize, Deserialize)]
pub struct Unpark {
    pub session: Option<String>,
    /// Keep both versions where another session has changed a line that the parked work changes too.
    pub keep_both: bool,
    pub dry_run: bool,
}

/// Why a session's work is taken out of the checkout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Park,
    /// A drop also takes out the lines that the session was given when another's work was dropped.
    Drop,
}

/// Plans to take out the marks that `is_chosen` picks for a task, unless someone has borrowed them. It fails if the
/// task's session has done any work since `as_of`, and names all the work that others have built on those marks.
pub(super) fn take_out(
    live: &Live,
    session: SessionId,
    as_of: Option<Time>,
    purpose: Purpose,
    is_chosen: impl Fn(&File, Option<LineId>, &Mark) -> bool,
) -> Result<Vec<Rewrite>> {
    let ledger = &live.ledger;
    let mut rewrites = Vec::new();
    let mut obstacles = Vec::new();
    ledger.each_pending(|file| {
        let is_gone = !file.weave.shape().exists && !file.weave.head_shape().exists;
        if is_gone && file.loans.iter().any(|loan| is_cancelled(file, loan.line, session)) {
            return Ok(());
        }
        if file.loans.is_empty() && !file.weave.pending_marks().any(|mark| is_chosen(file, None, mark)) {
            return Ok(());
        }
        let mut back = file.weave.take_back(Reach::Uncommitted, |line, mark| {
            if line.is_some_and(|line| is_cancelled(file, line, session)) {
                false
            } else if file.is_lent(line, mark) {
                purpose == Purpose::Drop
                    && Loan::of(&file.loans, line, mark).all(|loan| loan.is_given && loan.session == session)
            } else {
                is_chosen(file, line, mark)
            }
        });
        back.obstacles.append(&mut back.others_in_new_file);
        back.obstacles.append(&mut back.rivals);
        if back.obstacles.is_empty() || ledger.sources.is_generated(&file.weave) {
            rewrites.extend(rewrite(ledger, file, back)?);
        } else {
            obstacles.push(places(ledger, file, &back.obstacles));
        }
        Ok(())
    })?;
    if !obstacles.is_empty() {
        return Err(built_on(&text::clip(&obstacles.join(", "), 4000)));
    }
    live.require_no_work_since(live.roster.lead(session), as_of)?;
    Ok(rewrites)
}

/// Whether all that has happened to a line is that the session has reversed a dropped session's change, which it was
/// given. Taking that back would bring the dropped work back.
pub(super) fn is_cancelled(file: &File, line: LineId, session: SessionId) -> bool {
    let [dropped, own] = file.weave.line(line).pending() else { return false };
    own.credit.ships_with == session
        && Loan::of(&file.loans, Some(line), dropped).any(|loan| loan.is_given && loan.session == session)
}

/// Whether a mark is work in the checkout that no branch has.
pub(super) fn is_unpublished(file: &File, mark: &Mark) -> bool {
    file.publish_of(mark).is_none() && !file.is_parked(mark)
}

impl Request for Park {
    type Reply = Vec<Changed>;
    const NAME: &str = "park";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let (actor, scope) = begin_on_task(live, caller, self.session.as_deref(), "park")?;
        let session = scope.task;
        // A rider has been published, though no branch has it yet.
        let is_chosen = |file: &File, _, mark: &Mark| {
            scope.covers(file, mark) && is_unpublished(file, mark) && !mark.credit.ships_with.is_riding()
        };
        let plan = || take_out(live, session, self.as_of, Purpose::Park, is_chosen);
        together(&live.writes, &actor, self.dry_run, plan, |locked, landings| {
            announce(
                locked,
                &actor,
                session,
                landings,
                "parked your unpublished work. It is kept, so don't write it again.",
            )?;
            label(locked, landings, session, TakeBack::Parked)
        })
    }
}

impl Request for Unpark {
    type Reply = Vec<Changed>;
    const NAME: &str = "unpark";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let (actor, scope) = begin_on_task(live, caller, self.session.as_deref(), "unpark")?;
        let session = scope.task;
        let plan = || self.plan(&live.ledger, session);
        together(&live.writes, &actor, self.dry_run, plan, |locked, landings| {
            announce(locked, &actor, session, landings, "brought your parked work back.")?;
            label(locked, landings, session, TakeBack::Unparked)?;
            for &(id, _) in landings {
                ledger::end_cleanings(locked, id, |cleaning| cleaning.session.task() == session)?;
            }
            locked.write(move |journal| journal.end_parking(session, TakeBack::WasParked))
        })
    }
}

/// Returns the cleanings of a file that are undone when the session's work comes back. Those are its own, and those of
/// other sessions whose work is entangled with its own.
fn cleanings_to_undo(file: &File, session: SessionId, unmerged: &mut Unmerged) -> Vec<Cleaning> {
    let mut parked = file.parked();
    let mut own = parked.clone();
    own.retain(|cleaning| cleaning.session.task() == session && unmerged.still_have(file, cleaning));
    parked.retain(|other| own.iter().any(|own| own == other || (own.is_entangled && own.last == other.last)));
    parked
}

impl Unpark {
    fn plan(&self, ledger: &Ledger, session: SessionId) -> Result<Vec<Rewrite>> {
        let mut parkings = BTreeMap::<FileId, Vec<Revision>>::new();
        for (owner, id, rev) in ledger.journal.read()?.parked()? {
            if owner == session {
                parkings.entry(id).or_default().push(rev);
            }
        }
        for id in ledger.journal.read()?.cleaned_files()? {
            parkings.entry(id).or_default();
        }
        let mut unmerged = Unmerged::new(ledger)?;
        let mut rewrites = Vec::new();
        for (id, revs) in parkings {
            ledger.with_file(id, |file| {
                let cleanings = cleanings_to_undo(file, session, &mut unmerged);
                if revs.is_empty() && cleanings.is_empty() {
                    return Ok(());
                }
                let back = file.weave.take_back(Reach::All, |line, mark| {
                    // A cleaning's marks are committed where the work has been merged since.
                    let is_pending =
                        line.is_none_or(|line| file.weave.line(line).pending().iter().any(|it| it.rev == mark.rev));
                    revs.contains(&mark.rev) || (is_pending && cleanings.iter().any(|cleaning| cleaning.made(mark)))
                });
                rewrites.extend(self.bring_back(ledger, file, back)?);
                Ok(())
            })?;
        }
        Ok(rewrites)
    }

    fn bring_back(&self, ledger: &Ledger, file: &mut File, back: TakenBack) -> Result<Option<Rewrite>> {
        if ledger.sources.is_generated(&file.weave) {
            return rewrite(ledger, file, back);
        }
        if !back.obstacles.is_empty() {
            let path = file.path().quoted();
            return Err(stays_parked(&places(ledger, file, &back.obstacles))
                .hint(format!("`ortak log -p {path}` shows both. Take the other change back, then unpark.")));
        }
        if !back.rivals.is_empty() && !self.keep_both {
            return Err(stays_parked(&places(ledger, file, &back.rivals))
                .hint("With --keep-both, the file gets both versions."));
        }
        rewrite(ledger, file, TakenBack { rivals: Vec::new(), ..back })
    }
}

fn stays_parked(places: &str) -> Error {
    Error::new(format!("the work stays parked, because others have changed the same places since: {places}"))
}
