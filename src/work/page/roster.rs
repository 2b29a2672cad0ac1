//! Lists the sessions, and says whether anything has changed since the page last asked.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::ledger;
use crate::engine::live::{Live, Request};
use crate::rules::{Result, SessionId};
use crate::system::caller::Caller;
use crate::work::queries::SessionInfo;

#[derive(Serialize, Deserialize)]
pub struct TakeRoster;

#[derive(Default, Serialize, Deserialize)]
pub struct Roster {
    /// Every session, oldest first, with `human` and `unknown` among them.
    pub sessions: Vec<(SessionId, SessionInfo)>,
    pub parked: Vec<SessionId>,
    /// This number differs after any change to the journal, for as long as one daemon runs.
    pub changes: u64,
}

impl Roster {
    pub fn get(&self, id: SessionId) -> Option<&SessionInfo> {
        self.sessions.binary_search_by_key(&id, |(id, _)| *id).ok().map(|index| &self.sessions[index].1)
    }

    pub fn name(&self, id: SessionId) -> &str {
        self.get(id).map_or("unknown", |session| &session.name)
    }

    pub fn named(&self, name: &str) -> Option<SessionId> {
        self.sessions.iter().find(|(_, session)| session.name == name).map(|(id, _)| *id)
    }
}

impl Request for TakeRoster {
    type Reply = Roster;
    const NAME: &str = "roster";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Roster> {
        live.journal.check_open()?;
        // A full disk must not keep anyone from reading the history.
        let _ = ledger::keep_up_with_head(&live.ledger);
        let agents = live.roster.agents().into_iter().map(|session| session.id);
        let ids = [SessionId::HUMAN, SessionId::UNKNOWN].into_iter().chain(agents);
        let insight = live.roster.insight(caller);
        let sessions = ids.map(|id| Ok((id, SessionInfo::of(&live.roster, id, &insight)?))).collect::<Result<_>>()?;
        Ok(Roster {
            sessions,
            parked: Vec::from_iter(ledger::parked_sessions(&live.ledger)?),
            changes: live.journal.commits(),
        })
    }
}
