//! Questions about a weave's landings.

use super::Weave;
use super::steps::{Step, Steps};
use crate::rules::{Revision, SessionId, Time};

impl Weave {
    pub fn rev(&self) -> Revision {
        Revision(self.steps.all.len() as u32)
    }

    /// Gives the landing that made this revision. The baseline has none, and nor has a revision that doesn't exist yet.
    pub fn step(&self, rev: Revision) -> Option<&Step> {
        self.steps.all.get((rev.0 as usize).checked_sub(1)?)
    }

    /// The landings above `rev`, oldest first.
    pub fn steps_after(&self, rev: Revision) -> impl DoubleEndedIterator<Item = (Revision, &Step)> {
        (rev.0 as usize..self.steps.all.len()).map(|index| self.numbered_step(index))
    }

    /// The landings above `rev` that sessions other than this one made, oldest first.
    pub fn steps_by_others(
        &self,
        session: SessionId,
        rev: Revision,
    ) -> impl DoubleEndedIterator<Item = (Revision, &Step)> {
        let Steps { all, turns } = &self.steps;
        let from = rev.0 as usize;
        let first = turns.partition_point(|&start| start <= from).saturating_sub(1);
        (first..turns.len())
            .filter(move |&turn| all[turns[turn]].actor != session)
            .flat_map(move |turn| turns[turn].max(from)..turns.get(turn + 1).copied().unwrap_or(all.len()))
            .map(|index| self.numbered_step(index))
    }

    /// The last landing above `rev` that a session other than this one made.
    pub fn last_by_another(&self, session: SessionId, rev: Option<Revision>) -> Option<Revision> {
        self.steps_by_others(session, rev.unwrap_or_default()).next_back().map(|(rev, _)| rev)
    }

    /// The revision that the file had at `time`.
    pub fn rev_at(&self, time: Time) -> Revision {
        Revision(self.steps.all.partition_point(|step| step.time <= time) as u32)
    }

    fn numbered_step(&self, index: usize) -> (Revision, &Step) {
        (Revision(index as u32 + 1), &self.steps.all[index])
    }
}
