//! Sets a session's unpublished work aside, and brings it back.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::reversal::{announce, begin, label, places, require_lead, rewrite};
use crate::engine::ledger::{self, File, Ledger, Locked, Unmerged};
use crate::engine::live::{Live, Request};
use crate::engine::write::{Changed, Landings, Rewrite, together};
use crate::rules::weave::{LineId, Mark, Reach, TakenBack};
use crate::rules::{Error, Result, SessionId, Time};
use crate::store::journal::{Cleaning, Loan, TakeBack};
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
    /// Where another has changed a line that the parked work changes too.
    pub keep_both: bool,
    pub dry_run: bool,
}

/// Takes out the marks that would go on the session's branch, as far as `leaves` says and nobody has borrowed them.
/// `is_final` takes those too that only its own loans keep in the checkout.
pub(super) fn take_out(
    live: &Live,
    (session, as_of): (SessionId, Option<Time>),
    is_final: bool,
    leaves: impl Fn(&File, &Mark) -> bool,
) -> Result<Vec<Rewrite>> {
    let (ledger, mut rewrites) = (&live.ledger, Vec::new());
    let is_its = |file: &File, mark: &Mark| mark.credit.ships_with == session && leaves(file, mark);
    ledger.each_pending(|file| {
        let is_gone = !file.weave.shape().exists && !file.weave.head_shape().exists;
        if is_gone && file.loans.iter().any(|loan| is_cancelled(file, loan.line, session)) {
            return Ok(());
        }
        if !file.loans.is_empty() || file.weave.pending_marks().any(|mark| is_its(file, mark)) {
            let undone = |line: Option<LineId>, mark: &Mark| match file.is_lent(line, mark) {
                _ if line.is_some_and(|line| is_cancelled(file, line, session)) => false,
                true => {
                    is_final && Loan::of(&file.loans, line, mark).all(|loan| loan.is_given && loan.session == session)
                }
                false => is_its(file, mark),
            };
            let mut back = file.weave.take_back(Reach::Uncommitted, undone);
            back.obstacles.append(&mut back.lodgers);
            rewrites.extend(rewrite(ledger, file, back)?);
        }
        Ok(())
    })?;
    live.require_no_work_since(session, as_of).map(|()| rewrites)
}

/// Whether all that has happened to a line is that the session has reversed a dropped session's change, which it was
/// given. Taking that back would bring the dropped work back.
pub(super) fn is_cancelled(file: &File, line: LineId, session: SessionId) -> bool {
    let [dropped, own] = file.weave.line(line).pending() else { return false };
    own.credit.ships_with == session
        && Loan::of(&file.loans, Some(line), dropped).any(|loan| loan.is_given && loan.session == session)
}

/// Whether it is work in the checkout that no branch has.
pub(super) fn is_unpublished(file: &File, mark: &Mark) -> bool {
    file.publish_of(mark).is_none() && !file.is_parked(mark)
}

impl Request for Park {
    type Reply = Vec<Changed>;
    const NAME: &str = "park";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let (actor, session) = begin(live, caller, self.session.as_deref(), "park")?;
        require_lead(live, session)?;
        let plan = || take_out(live, (session, self.as_of), false, is_unpublished);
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
        let ((actor, session), ledger) = (begin(live, caller, self.session.as_deref(), "unpark")?, &live.ledger);
        let plan = || {
            let (mut parked, mut rewrites) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
            for (_, id, rev) in ledger.journal.read()?.parked()?.into_iter().filter(|row| row.0 == session) {
                parked.entry(id).or_default().push(rev);
            }
            for id in ledger.journal.read()?.cleaned_files()? {
                parked.entry(id).or_default();
            }
            let mut unmerged = Unmerged::new(ledger)?;
            for (id, revs) in parked {
                let bring_back = |file: &mut File| {
                    let cleanings = returning(file, session, &mut unmerged);
                    if revs.is_empty() && cleanings.is_empty() {
                        return Ok(None);
                    }
                    let back = file.weave.take_back(Reach::All, |line, mark| {
                        // A cleaning's marks are committed where the work has been merged since.
                        let is_pending =
                            line.is_none_or(|line| file.weave.line(line).pending().iter().any(|it| it.rev == mark.rev));
                        revs.contains(&mark.rev) || (is_pending && cleanings.iter().any(|it| it.made(mark)))
                    });
                    self.bring_back(ledger, file, back)
                };
                rewrites.extend(ledger.with_file(id, bring_back)?.flatten());
            }
            Ok(rewrites)
        };
        let settle = |locked: &mut Locked, landings: Landings| {
            announce(locked, &actor, session, landings, "brought your parked work back.")?;
            label(locked, landings, session, TakeBack::Settled)?;
            for &(id, _) in landings {
                ledger::end_cleanings(locked, id, |cleaning| cleaning.session == session)?;
            }
            locked.write(move |journal| journal.end_parking(session))
        };
        together(&live.writes, &actor, self.dry_run, plan, settle)
    }
}

/// The cleanings of a file that are undone when the session's work comes back.
fn returning(file: &File, session: SessionId, unmerged: &mut Unmerged) -> Vec<Cleaning> {
    let parked = file.parked();
    let own: Vec<_> =
        parked.iter().copied().filter(|it| it.session == session && unmerged.still_have(file, it)).collect();
    let goes_along = |other: &Cleaning| own.iter().any(|it| it == other || (it.is_entangled && it.last == other.last));
    parked.into_iter().filter(goes_along).collect()
}

impl Unpark {
    fn bring_back(&self, ledger: &Ledger, file: &mut File, back: TakenBack) -> Result<Option<Rewrite>> {
        if ledger.sources.is_generated(&file.weave) {
            return rewrite(ledger, file, back);
        }
        let (needs, hint) = match (&back.obstacles[..], &back.rivals[..]) {
            ([_, ..], _) => {
                let path = file.path().quoted();
                (&back.obstacles, format!("`ortak log -p {path}` shows both. Take the other change back, then unpark."))
            }
            (_, [_, ..]) if !self.keep_both => {
                (&back.rivals, "With --keep-both, the file gets both versions.".to_owned())
            }
            _ => return rewrite(ledger, file, TakenBack { rivals: Vec::new(), ..back }),
        };
        let places = places(ledger, file, needs);
        Err(Error::new(format!("the work stays parked, because others have changed the same places since: {places}"))
            .hint(hint))
    }
}
