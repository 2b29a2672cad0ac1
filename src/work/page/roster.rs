//! Lists the sessions, and says whether anything has changed since the page last asked.

use std::collections::BTreeSet;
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
    /// The sessions that could take on an error now.
    pub present: Vec<SessionId>,
    pub parked: Vec<ParkedTask>,
    /// This number differs after any change to the journal, for as long as one daemon runs.
    pub changes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct ParkedTask {
    pub task: String,
    pub owner: SessionId,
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
        let sessions: Vec<_> =
            ids.map(|id| Ok((id, SessionInfo::of(&live.roster, id, &insight)?))).collect::<Result<_>>()?;
        let tasks: BTreeSet<_> = ledger::parked_sessions(&live.ledger)?.into_iter().map(SessionId::task).collect();
        let parked = tasks.into_iter().map(|id| ParkedTask { task: live.roster.name(id), owner: live.roster.lead(id) });
        Ok(Roster {
            present: sessions.iter().map(|(id, _)| *id).filter(|&id| live.roster.is_present(id)).collect(),
            sessions,
            parked: parked.collect(),
            changes: live.journal.commits(),
        })
    }
}
