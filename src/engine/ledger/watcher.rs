//! A watcher's output goes on the branch of the session whose change set it off, whoever started the watcher.

use std::collections::BTreeSet;

use super::file::File;
use super::shared::Ledger;
use crate::engine::roster::Actor;
use crate::rules::weave::{Patch, Weave};
use crate::rules::{LIMITS, Result, SessionId};
use crate::store::journal::{Cause, Op};
use crate::system::caller::Origin;
use crate::system::config::is_lockfile;

const RECENT_LANDINGS: u32 = 200;

/// Where several sessions may have set it off, it goes on no branch.
pub fn ship_with_cause(ledger: &Ledger, file: &File, actor: &Actor, patch: &mut Patch) -> Result<()> {
    let Some(origin) = actor.caller.as_ref().filter(|it| it.formatter.is_none()).map(|it| &it.origin) else {
        return Ok(());
    };
    let Some(age) = origin.age().filter(|&age| age >= LIMITS.next_step && actor.session != SessionId::UNKNOWN) else {
        return Ok(());
    };
    let is_generated = || match file.exists() {
        true => ledger.sources.is_generated(&file.weave),
        false => {
            patch.applied_to(&file.weave.current()).is_some_and(|new| ledger.sources.is_generated(&Weave::new(&new)))
        }
    };
    if actor.grant.is_some() || is_lockfile(&patch.after.path) || !is_generated() {
        return Ok(());
    }
    let (own, is_its) =
        (ledger.roster.lead(actor.session), |other: &Origin| other.chain.first() == origin.chain.first());
    let mut causes = ledger.journal.read()?.landings_since(file.id(), file.weave.rev(), RECENT_LANDINGS)?;
    let lead = |cause: &Cause| ledger.roster.lead(cause.session);
    causes.retain(|it| !is_its(&it.origin) && (lead(it) == own || it.time.age() < age.min(LIMITS.watcher_answer)));
    let mut sessions: BTreeSet<_> = causes.iter().map(lead).collect();
    if sessions.len() > 1 {
        // A watcher learns of a change by reading the file, or from the names in a folder.
        let index = ledger.index.lock();
        let was_read = |cause: &Cause| {
            let scans = index.get(&cause.path).into_iter().flat_map(|slot| &slot.readers.scans);
            scans.into_iter().any(|scan| is_its(&scan.caller.origin) && scan.rev >= cause.rev)
        };
        sessions = causes.iter().filter(|it| lead(it) == own || it.op != Op::Edit || was_read(it)).map(lead).collect();
        sessions.extend(sessions.is_empty().then_some(SessionId::UNKNOWN));
    }
    let cause = match Vec::from_iter(sessions)[..] {
        [] => return Ok(()),
        [only] => only,
        _ => SessionId::UNKNOWN,
    };
    patch.credits_mut().for_each(|credit| credit.ships_with = cause);
    Ok(())
}
