//! Takes a session's work to just before one of its landings, by taking back that one and all that came later,
//! earlier rewinds included. Going forward is the same, with a later landing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::reversal::{announce, begin, label, rewrite};
use super::timeline::{Timeline, is_step, steps, turns};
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

/// One file's landings that can be taken back.
#[derive(Default)]
struct FilePast {
    /// These are in order.
    steps: Vec<(LandingId, Revision)>,
    /// Each is a park with the unpark that ended it, and starts at that landing. The unpark wrote all earlier work once
    /// more, so none of that can be taken back without the two.
    round_trips: Vec<(LandingId, Vec<Revision>)>,
}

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
            let point = reached.lock().point;
            let (done, purpose) = match self.way {
                Way::Back => ("rewound your latest work. Ask before you write it again.", TakeBack::Rewind(point)),
                Way::Forward => ("brought your rewound work back.", TakeBack::Forward(point)),
            };
            announce(locked, &actor, session, landings, done)?;
            label(locked, landings, session, purpose)
        })?;
        Ok(Rewound { steps: reached.into_inner().steps, files })
    }
}

impl Rewind {
    fn plan(&self, ledger: &Ledger, session: SessionId, reached: &mut Reached) -> Result<Vec<Rewrite>> {
        let landings = ledger.journal.read()?.past_landings(&authors(ledger, session))?;
        let by_file = by_file(&landings);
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
                let rewrite = ledger.with_file(id, |file| self.rewrite(ledger, file, &by_file[&id], point))?.flatten();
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

    /// Plans one file without its landings from `point` on.
    fn rewrite(&self, ledger: &Ledger, file: &mut File, past: &FilePast, point: LandingId) -> Result<Option<Rewrite>> {
        let revs: &Vec<_> = &past.steps.iter().filter(|(id, _)| *id >= point).map(|(_, rev)| *rev).collect();
        let mut back = without(file, revs, Reach::All);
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
        let trips = past.round_trips.iter().filter(|(start, _)| *start >= point);
        let mut with_trips: Vec<_> = trips.flat_map(|(_, revs)| revs).copied().collect();
        if !with_trips.is_empty() {
            with_trips.extend(revs);
            with_trips.sort_unstable();
            back = without(file, &with_trips, Reach::All);
        }
        rewrite(ledger, file, back)
    }
}

/// Lists a session with its subagents, and its tasks, under which take-backs are on record.
fn authors(ledger: &Ledger, session: SessionId) -> Vec<SessionId> {
    let mut authors: Vec<_> = ledger.roster.agents().into_iter().map(|agent| agent.id).collect();
    authors.extend(ledger.roster.tasks.all().iter().map(|task| task.id).filter(|id| id.is_named_task()));
    authors.retain(|&id| ledger.roster.lead(id) == session);
    authors.push(session);
    authors
}

fn by_file(landings: &[PastLanding]) -> BTreeMap<FileId, FilePast> {
    let mut files = BTreeMap::<FileId, FilePast>::new();
    // For each file and task, this has the round trip whose unpark is yet to come.
    let mut parked = BTreeMap::new();
    for landing in landings {
        let past = files.entry(landing.file).or_default();
        match landing.take_back {
            Some((task, TakeBack::WasParked)) => {
                parked.entry((landing.file, task)).or_insert((landing.id, Vec::new())).1.push(landing.rev);
            }
            Some((task, TakeBack::Unparked)) => {
                if let Some((start, mut revs)) = parked.remove(&(landing.file, task)) {
                    revs.push(landing.rev);
                    past.round_trips.push((start, revs));
                }
            }
            _ if is_step(landing) => past.steps.push((landing.id, landing.rev)),
            _ => {}
        }
    }
    files
}

/// Lists the sessions that have a way forward, since they have been rewound and have done no work after that.
pub fn rewound_sessions(ledger: &Ledger) -> Result<Vec<SessionId>> {
    let journal = ledger.journal.read()?;
    let latest: BTreeMap<_, _> = journal.rewindings()?.into_iter().map(|rewind| (rewind.session, rewind)).collect();
    let mut sessions = Vec::new();
    for (session, rewind) in latest {
        if journal.last_work(&authors(ledger, session), rewind.point)?.is_some_and(|work| work < rewind.landing) {
            sessions.push(session);
        }
    }
    Ok(sessions)
}

/// Takes back the landings in `revs`, except for the lines that another session has borrowed.
fn without(file: &File, revs: &[Revision], reach: Reach) -> TakenBack {
    file.weave.take_back(reach, |line, mark| is_among(mark, revs) && !file.is_lent(line, mark))
}

/// Whether one of `revs` made the mark, or is the landing that it is credited to.
fn is_among(mark: &Mark, revs: &[Revision]) -> bool {
    revs.binary_search(&mark.rev).is_ok() || revs.binary_search(&mark.credit.since).is_ok()
}
