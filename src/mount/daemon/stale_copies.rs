//! Has each stale copy that lands from beneath the mount merged, and tells those who may have saved it.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::health::{working_on, works_inside};
use super::record::Record;
use super::state;
use crate::engine::ledger;
use crate::engine::live::Live;
use crate::rules::{Result, Revision, SessionId, SessionName, Time};
use crate::store::journal::{FileId, LandingId};
use crate::system::caller::Identity;
use crate::work::takeback::{Found, Outcome, merge_stale_copy};

/// A landing's id is used again once it has been amended, so each look starts this far before where the last one ended.
const OVERLAP: i64 = 64;

pub struct StaleCopies {
    /// Earlier landings were made with no mount, or an earlier daemon has seen to them.
    since: Time,
    looked_at: LandingId,
    /// Each file's last landing that has been dealt with, or that is among `waiting`.
    known: BTreeMap<FileId, Revision>,
    waiting: BTreeMap<FileId, Found>,
    /// The agents that have been seen with a process beneath. One that has written may have ended by now.
    agents: FxHashSet<SessionName>,
}

impl StaleCopies {
    pub fn new(since: Time) -> Self {
        Self {
            since,
            looked_at: LandingId(0),
            known: BTreeMap::new(),
            waiting: BTreeMap::new(),
            agents: FxHashSet::default(),
        }
    }

    /// Whether [`Self::merge`] is due again even if nothing more changes.
    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn merge(&mut self, live: &Live) -> Result<()> {
        self.take_in_landings(live)?;
        for found in std::mem::take(&mut self.waiting).into_values() {
            match merge_stale_copy(live, found) {
                Ok(Outcome::Left) => {}
                Ok(Outcome::TooEarly) => {
                    self.waiting.insert(found.file, found);
                }
                Ok(Outcome::Merged(news)) => self.tell(live, &news)?,
                Err(error) => tracing::warn!("can't merge a copy that was saved beneath the mount: {error}"),
            }
        }
        Ok(())
    }

    fn take_in_landings(&mut self, live: &Live) -> Result<()> {
        let journal = live.journal.read()?;
        let last = journal.last_landing()?;
        for (file, rev) in journal.found_landings(LandingId(self.looked_at.0 - OVERLAP), self.since)? {
            if self.known.get(&file).is_some_and(|&known| known >= rev) {
                continue;
            }
            self.known.insert(file, rev);
            // Landings in a row may be parts of one copy.
            let first = match self.waiting.get(&file) {
                Some(earlier) if earlier.last.next() == rev => earlier.first,
                _ => rev,
            };
            self.waiting.insert(file, Found { file, first, last: rev });
        }
        self.looked_at = last;
        Ok(())
    }

    /// Notes the agents that work in the covered folder or on an earlier mount. It makes no call on this mount.
    pub fn look_for_agents(&mut self, live: &Live) -> Result<()> {
        let covered = nix::sys::stat::fstat(live.sources.disk.root())?.st_dev;
        for (pid, _) in working_on(&[covered], |_| true) {
            if works_inside(pid, &live.checkout.root)
                && let Identity::Agent(name) = &live.callers.identify(pid).identity
            {
                self.agents.insert(name.clone());
            }
        }

        let mounted = state::mounts()?;
        let mut earlier = Record::of(&live.store).devices;
        earlier.retain(|device| mounted.iter().all(|mount| mount.device != *device));
        for (pid, _) in working_on(&earlier, |_| true) {
            // Another checkout's mount may have had that device since, and its agents are strangers here.
            if let Identity::Agent(name) = &live.callers.identify(pid).identity
                && live.roster.find(name.as_str()).is_some()
            {
                self.agents.insert(name.clone());
            }
        }
        Ok(())
    }

    fn tell(&mut self, live: &Live, news: &str) -> Result<()> {
        self.look_for_agents(live)?;
        live.roster.send(SessionId::HUMAN, None, news)?;
        for name in std::mem::take(&mut self.agents) {
            let session = match live.roster.find(name.as_str()) {
                Some(known) => known,
                None => ledger::enter(&live.ledger, &name, None)?,
            };
            live.roster.send(session, None, news)?;
        }
        self.look_for_agents(live)
    }
}
