//! Takes a session's work to just before one of its landings, by taking back that one and all that came later,
//! earlier rewinds included. Going forward is the same, with a later landing.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::reversal::{announce, begin, label, rewrite};
use super::timeline::{Timeline, steps, turns};
use crate::engine::ledger::{File, Ledger};
use crate::engine::live::{Live, Request};
use crate::engine::write::{Changed, Rewrite, together};
use crate::rules::weave::{Mark, Reach};
use crate::rules::{Error, Result, Revision, SessionId, Time};
use crate::store::journal::{Deed, FileId, LandingId, TakeBack};
use crate::system::caller::{Caller, ProcessId};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Way {
    Back,
    Forward,
}

#[derive(Serialize, Deserialize)]
pub struct Rewind {
    pub session: Option<String>,
    pub count: u32,
    pub way: Way,
    pub by_prompt: bool,
    pub dry_run: bool,
    pub as_of: Option<Time>,
}

#[derive(Serialize, Deserialize)]
pub struct Rewound {
    /// In the order in which they were taken back or made again.
    pub steps: Vec<StepInfo>,
    pub files: Vec<Changed>,
}

#[derive(Serialize, Deserialize)]
pub struct StepInfo {
    pub time: Time,
    /// The program that made its first landing.
    pub command: Option<String>,
}

/// Each file's landings that can be taken back, in order.
type ByFile = BTreeMap<FileId, Vec<(LandingId, Revision)>>;

impl Request for Rewind {
    type Reply = Rewound;
    const NAME: &str = "rewind";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Rewound> {
        let (actor, session) = begin(live, caller, self.session.as_deref(), "rewind")?;
        if live.journal.read()?.parked_sessions()?.contains(&session) {
            let name = live.roster.name(session);
            return Err(Error::new(format!("{name}'s work is parked")).hint(format!("First: ortak unpark {name}")));
        }
        let reached = Mutex::default();
        let plan = || {
            let rewrites = self.plan(&live.ledger, session, &mut reached.lock())?;
            live.require_no_work_since(session, self.as_of).map(|()| rewrites)
        };
        let files = together(&live.writes, &actor, self.dry_run, plan, |locked, landings| {
            let deed = match self.way {
                Way::Back => "rewound your latest work. Ask before you write it again.",
                Way::Forward => "brought your rewound work back.",
            };
            announce(locked, &actor, session, landings, deed)?;
            label(locked, landings, session, TakeBack::Rewind(reached.lock().0))
        })?;
        Ok(Rewound { steps: reached.into_inner().1, files })
    }
}

impl Rewind {
    fn plan(
        &self,
        ledger: &Ledger,
        session: SessionId,
        reached: &mut (LandingId, Vec<StepInfo>),
    ) -> Result<Vec<Rewrite>> {
        let subagents =
            ledger.roster.agents().into_iter().map(|it| it.id).filter(|&id| ledger.roster.lead(id) == session);
        let deeds = ledger.journal.read()?.deeds(&Vec::from_iter(subagents.chain([session])))?;
        let (timeline, mut by_file) = (Timeline::new(&deeds, session), ByFile::new());
        for deed in deeds.iter().filter(|it| matches!(it.take_back, None | Some((_, TakeBack::Rewind(_))))) {
            by_file.entry(deed.file).or_default().push((deed.id, deed.rev));
        }
        let mut steps =
            self.steps(ledger, session, if self.way == Way::Back { timeline.done() } else { timeline.rewound() })?;
        if self.way == Way::Back {
            steps.reverse();
        }
        let mut rewrites = BTreeMap::<FileId, Option<Rewrite>>::new();
        reached.1.clear();
        for step in steps {
            if reached.1.len() == self.count as usize {
                break;
            }
            let point = if self.way == Way::Back { step[0].id } else { LandingId(step[step.len() - 1].id.0 + 1) };
            let mut has_effect = false;
            for id in step.iter().map(|deed| deed.file).collect::<std::collections::BTreeSet<_>>() {
                let revs = by_file[&id].iter().filter(|(id, _)| *id >= point).map(|(_, rev)| *rev).collect::<Vec<_>>();
                let rewrite = ledger.with_file(id, |file| self.rewrite(ledger, file, &revs))?.flatten();
                let result = |rewrite: &Option<Rewrite>| rewrite.as_ref().map(|it| it.then.snapshot.clone());
                has_effect |= result(&rewrite) != rewrites.get(&id).and_then(result);
                rewrites.insert(id, rewrite);
            }
            reached.0 = point;
            reached.1.extend(has_effect.then(|| StepInfo { time: step[0].time, command: step[0].command.clone() }));
        }
        Ok(rewrites.into_values().flatten().collect())
    }

    fn steps<'d, 'a>(&self, ledger: &Ledger, session: SessionId, deeds: &'d [&'a Deed]) -> Result<Vec<&'d [&'a Deed]>> {
        if !self.by_prompt {
            return Ok(steps(deeds, ProcessId::is_alive));
        }
        let prompts = ledger.journal.read()?.prompts(session)?;
        if prompts.is_empty() {
            return Err(Error::new(format!("no hook has told of a prompt to {}", ledger.roster.name(session)))
                .hint("Go back by commands, without --prompt. `ortak setup` installs the hooks."));
        }
        Ok(turns(deeds, &prompts))
    }

    /// `revs` are in order.
    fn rewrite(&self, ledger: &Ledger, file: &mut File, revs: &[Revision]) -> Result<Option<Rewrite>> {
        let is_later = |mark: &Mark| [mark.rev, mark.credit.since].iter().any(|rev| revs.binary_search(rev).is_ok());
        let without = |reach| file.weave.take_back(reach, |line, mark| is_later(mark) && !file.is_lent(line, mark));
        let back = without(Reach::All);
        if self.way == Way::Back {
            let is_published = file.weave.pending_marks().any(|mark| is_later(mark) && file.publish_of(mark).is_some());
            let (fate, hint) = match () {
                () if is_published => {
                    ("published", "Edit the lines and publish again, or take it all out with `ortak drop SESSION`.")
                }
                () if without(Reach::Uncommitted).then != back.then => {
                    ("committed", "Take it back with git revert or ortak restore.")
                }
                () => return rewrite(ledger, file, back),
            };
            return Err(Error::new(format!(
                "nothing was changed, because that work on {} has been {fate}",
                file.path()
            ))
            .hint(hint));
        }
        rewrite(ledger, file, back)
    }
}
