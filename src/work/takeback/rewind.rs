//! Takes a session's work to just before one of its landings, by taking back that one and all that came later,
//! earlier rewinds included. Going forward is the same, with a later landing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::reversal::{announce, begin, label, rewrite};
use super::timeline::{Timeline, steps, turns};
use crate::engine::ledger::{File, Ledger};
use crate::engine::live::{Live, Request};
use crate::engine::write::{Changed, Rewrite, together};
use crate::rules::weave::{Mark, Reach, TakenBack};
use crate::rules::{Error, Result, Revision, SessionId, Time};
use crate::store::journal::{FileId, LandingId, PastLanding, TakeBack};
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
    /// The steps, in the order in which they were taken back or made again.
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

/// How far a planned rewind gets.
#[derive(Default)]
struct Reached {
    /// The session's landings before this one are in the checkout afterwards, and the rest are not.
    point: LandingId,
    /// The steps on the way that change a file.
    steps: Vec<StepInfo>,
}

impl Request for Rewind {
    type Reply = Rewound;
    const NAME: &str = "rewind";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Rewound> {
        let (actor, session) = begin(live, caller, self.session.as_deref(), "rewind")?;
        if live.journal.read()?.parked_sessions()?.contains(&session) {
            let name = live.roster.name(session);
            return Err(Error::new(format!("{name}'s work is parked")).hint(format!("First: ortak unpark {name}")));
        }
        let reached = Mutex::new(Reached::default());
        let plan = || {
            let rewrites = self.plan(&live.ledger, session, &mut reached.lock())?;
            live.require_no_work_since(session, self.as_of)?;
            Ok(rewrites)
        };
        let files = together(&live.writes, &actor, self.dry_run, plan, |locked, landings| {
            let done = match self.way {
                Way::Back => "rewound your latest work. Ask before you write it again.",
                Way::Forward => "brought your rewound work back.",
            };
            announce(locked, &actor, session, landings, done)?;
            label(locked, landings, session, TakeBack::Rewind(reached.lock().point))
        })?;
        Ok(Rewound { steps: reached.into_inner().steps, files })
    }
}

impl Rewind {
    fn plan(&self, ledger: &Ledger, session: SessionId, reached: &mut Reached) -> Result<Vec<Rewrite>> {
        let mut authors: Vec<_> = ledger.roster.agents().into_iter().map(|agent| agent.id).collect();
        // A take-back is on record under its task.
        authors.extend(ledger.roster.tasks.all().iter().map(|task| task.id).filter(|id| id.is_named_task()));
        authors.retain(|&id| ledger.roster.lead(id) == session);
        authors.push(session);
        let landings = ledger.journal.read()?.past_landings(&authors)?;
        let mut by_file = ByFile::new();
        for landing in &landings {
            if matches!(landing.take_back, None | Some((_, TakeBack::Rewind(_)))) {
                by_file.entry(landing.file).or_default().push((landing.id, landing.rev));
            }
        }
        let timeline = Timeline::new(&landings, session);
        let steps = match self.way {
            Way::Back => self.steps(ledger, session, timeline.done())?.into_iter().rev().collect(),
            Way::Forward => self.steps(ledger, session, timeline.rewound())?,
        };
        let mut rewrites = BTreeMap::<FileId, Option<Rewrite>>::new();
        reached.steps.clear();
        for step in steps {
            if reached.steps.len() == self.count as usize {
                break;
            }
            let point = match self.way {
                Way::Back => step[0].id,
                Way::Forward => LandingId(step[step.len() - 1].id.0 + 1),
            };
            let files: BTreeSet<FileId> = step.iter().map(|landing| landing.file).collect();
            let mut has_effect = false;
            for id in files {
                let revs: Vec<_> = by_file[&id].iter().filter(|(id, _)| *id >= point).map(|(_, rev)| *rev).collect();
                let rewrite = ledger.with_file(id, |file| self.rewrite(ledger, file, &revs))?.flatten();
                let with_step = rewrite.as_ref().map(|rewrite| &rewrite.then.snapshot);
                let without_step = rewrites.get(&id).and_then(Option::as_ref).map(|rewrite| &rewrite.then.snapshot);
                if with_step != without_step {
                    has_effect = true;
                }
                rewrites.insert(id, rewrite);
            }
            reached.point = point;
            if has_effect {
                reached.steps.push(StepInfo { time: step[0].time, command: step[0].command.clone() });
            }
        }
        Ok(rewrites.into_values().flatten().collect())
    }

    fn steps<'d, 'a>(
        &self,
        ledger: &Ledger,
        session: SessionId,
        landings: &'d [&'a PastLanding],
    ) -> Result<Vec<&'d [&'a PastLanding]>> {
        if !self.by_prompt {
            return Ok(steps(landings, ProcessId::is_alive));
        }
        let prompts = ledger.journal.read()?.prompts(session)?;
        if prompts.is_empty() {
            return Err(Error::new(format!("no hook has told of a prompt to {}", ledger.roster.name(session)))
                .hint("Go back by commands, without --prompt. `ortak setup` installs the hooks."));
        }
        Ok(turns(landings, &prompts))
    }

    /// Plans one file without the landings in `revs`, which are in order.
    fn rewrite(&self, ledger: &Ledger, file: &mut File, revs: &[Revision]) -> Result<Option<Rewrite>> {
        let back = without(file, revs, Reach::All);
        if self.way == Way::Back {
            let path = file.path();
            if file.weave.pending_marks().any(|mark| is_among(mark, revs) && file.publish_of(mark).is_some()) {
                return Err(Error::new(format!("nothing was changed, because that work on {path} has been published"))
                    .hint("Edit the lines and publish again, or take it all out with `ortak drop SESSION`."));
            }
            if without(file, revs, Reach::Uncommitted).then != back.then {
                return Err(Error::new(format!("nothing was changed, because that work on {path} has been committed"))
                    .hint("Take it back with git revert or ortak restore."));
            }
        }
        rewrite(ledger, file, back)
    }
}

/// Takes back the landings in `revs`, except for the lines that another session has borrowed.
fn without(file: &File, revs: &[Revision], reach: Reach) -> TakenBack {
    file.weave.take_back(reach, |line, mark| is_among(mark, revs) && !file.is_lent(line, mark))
}

/// Whether one of `revs` made the mark, or is the landing that it is credited to.
fn is_among(mark: &Mark, revs: &[Revision]) -> bool {
    revs.binary_search(&mark.rev).is_ok() || revs.binary_search(&mark.credit.since).is_ok()
}
