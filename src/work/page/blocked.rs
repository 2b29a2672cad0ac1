//! Says who is blocked. An agent is, for as long as the write that it was refused would be refused again.

use std::collections::BTreeMap;

use crate::engine::ledger;
use crate::engine::live::Live;
use crate::engine::roster::SessionState;
use crate::rules::{Insight, Result, SessionId, Time};
use crate::store::journal::{Event, EventId, EventKind, RefusalKind};
use crate::work::queries::LATELY;

/// Returns each blocked agent's latest refusal that still stands.
pub fn blocked(live: &Live, insight: &Insight) -> Result<BTreeMap<SessionId, Event>> {
    let journal = live.journal.read()?;
    let mut blocked = BTreeMap::new();
    for (session, row) in journal.unsettled_refusals(Time(Time::now().0 - LATELY.as_millis() as i64))? {
        if !session.is_agent() || live.roster.state(session) == SessionState::Ended || blocked.contains_key(&session) {
            continue;
        }
        if let Some(refusal) = journal.event(insight, EventId { kind: EventKind::Refusal, row })?
            && stands(live, &refusal)?
        {
            blocked.insert(session, refusal);
        }
    }
    Ok(blocked)
}

fn stands(live: &Live, refusal: &Event) -> Result<bool> {
    let Live { roster, ledger, .. } = live;
    let session = refusal.session;
    let found = match (refusal.word.parse(), refusal.file) {
        (Ok(RefusalKind::Line), _) => {
            let open = live.refusals.errors.lock()?;
            Some(!open.is_empty() && open.iter().all(|error| roster.lead(error.owner) != roster.lead(session)))
        }
        (Ok(RefusalKind::Intent), _) => Some(roster.intent_for(session, &Insight::Everyone).is_none()),
        (Ok(RefusalKind::Stale), Some(id)) => {
            let causes = live.journal.read()?.refusal_causes(refusal.place)?;
            ledger.with_file(id, |file| {
                Ok(file
                    .sight(roster, session)
                    .unseen(&file.weave)
                    .any(|rev| causes.is_empty() || causes.contains(&rev)))
            })?
        }
        (Ok(RefusalKind::Region), Some(id)) => {
            let waits = live.journal.read()?.waits(session)?;
            ledger.with_file(id, |file| {
                let regions = ledger::binding_regions(ledger, file, session, false)?;
                Ok(waits.iter().any(|wait| wait.file == id && wait.is_held(&file.weave, &regions)))
            })?
        }
        // Another's save is over in a moment, and nothing says whether a git command is still wanted.
        _ => None,
    };
    Ok(found.unwrap_or(false))
}
