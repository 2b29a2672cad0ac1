//! A watcher's output goes on the branch of the session whose change set it off, whoever started the watcher.
//!
//! A watcher is a program such as `tsc --watch`, which keeps running and writes generated files when others change.

use std::collections::BTreeSet;
use std::time::Duration;

use super::file::File;
use super::index::Index;
use super::shared::Ledger;
use crate::engine::roster::Actor;
use crate::rules::weave::{Patch, Weave};
use crate::rules::{LIMITS, Result, SessionId};
use crate::store::journal::{Cause, Op};
use crate::system::caller::Origin;
use crate::system::config::is_lockfile;

/// How many of the latest landings are looked at for a cause.
const RECENT_LANDINGS: u32 = 200;

/// If the patch is a watcher's output, this has it ship with the session that caused it.
pub fn ship_with_cause(ledger: &Ledger, file: &File, actor: &Actor, patch: &mut Patch) -> Result<()> {
    let Some(caller) = &actor.caller else { return Ok(()) };
    // A dev server is a watcher too, also when nobody can be told to be using it.
    let is_stranger = actor.session == SessionId::UNKNOWN && !caller.is_serving;
    if caller.formatter.is_some() || is_stranger || actor.grant.is_some() {
        return Ok(());
    }
    // A command that has only just started was run for this output, and waits for nobody's change.
    let Some(age) = caller.origin.age().filter(|&age| age >= LIMITS.next_step) else { return Ok(()) };
    if is_lockfile(&patch.after.path) || !is_generated(ledger, file, patch) {
        return Ok(());
    }
    if let Some(cause) = causing_session(ledger, file, actor.session, &caller.origin, age)? {
        for credit in patch.credits_mut() {
            credit.ships_with = ledger.roster.task_of(cause);
        }
    }
    Ok(())
}

fn is_generated(ledger: &Ledger, file: &File, patch: &Patch) -> bool {
    if file.exists() {
        return ledger.sources.is_generated(&file.weave);
    }
    patch.applied_to(&file.weave.current()).is_some_and(|new| ledger.sources.is_generated(&Weave::new(&new)))
}

/// The lead of the session whose change has set off a watcher that is `age` old. Where several sessions may have, it
/// is `unknown`, and the output goes on no branch.
fn causing_session(
    ledger: &Ledger,
    file: &File,
    starter: SessionId,
    watcher: &Origin,
    age: Duration,
) -> Result<Option<SessionId>> {
    let roster = &ledger.roster;
    let starter = roster.lead(starter);
    let mut causes = ledger.journal.read()?.landings_since(file.id(), file.weave.rev(), RECENT_LANDINGS)?;
    causes.retain(|cause| {
        !is_same_command(&cause.origin, watcher)
            && (roster.lead(cause.session) == starter || cause.time.age() < age.min(LIMITS.watcher_answer))
    });
    let mut sessions: BTreeSet<_> = causes.iter().map(|cause| roster.lead(cause.session)).collect();
    if sessions.len() <= 1 {
        return Ok(sessions.pop_first());
    }

    // A watcher learns of a change by reading the file, or from the names in a folder.
    sessions.clear();
    let index = ledger.index.lock();
    for cause in &causes {
        let lead = roster.lead(cause.session);
        if lead == starter || cause.op != Op::Edit || has_read(&index, watcher, cause) {
            sessions.insert(lead);
        }
    }
    Ok(if sessions.len() == 1 { sessions.pop_first() } else { Some(SessionId::UNKNOWN) })
}

fn is_same_command(a: &Origin, b: &Origin) -> bool {
    a.chain.first() == b.chain.first()
}

fn has_read(index: &Index, watcher: &Origin, cause: &Cause) -> bool {
    let Some(slot) = index.get(&cause.path) else { return false };
    slot.readers.scans.iter().any(|scan| is_same_command(&scan.caller.origin, watcher) && scan.rev >= cause.rev)
}
