//! A session's landings as steps, and how far it has rewound through them.

use rustc_hash::FxHashMap;

use crate::rules::{LIMITS, SessionId, Time};
use crate::store::journal::{PastLanding, TakeBack};
use crate::system::caller::ProcessId;

pub struct Timeline<'a> {
    /// The session's landings, except for those that it had rewound when it did later work.
    work: Vec<&'a PastLanding>,
    /// How many of those landings are in the checkout. The rest have been rewound.
    done: usize,
}

impl<'a> Timeline<'a> {
    pub fn new(landings: &'a [PastLanding], session: SessionId) -> Self {
        let mut work = Vec::<&PastLanding>::new();
        let mut done = 0;
        for landing in landings {
            match landing.take_back {
                Some((whose, TakeBack::Rewind(point) | TakeBack::Forward(point))) if whose == session => {
                    done = work.partition_point(|it| it.id < point)
                }
                _ if is_step(landing) => {
                    work.truncate(done);
                    work.push(landing);
                    done += 1;
                }
                _ => {}
            }
        }
        Self { work, done }
    }

    pub fn done(&self) -> &[&'a PastLanding] {
        &self.work[..self.done]
    }

    pub fn rewound(&self) -> &[&'a PastLanding] {
        &self.work[self.done..]
    }
}

/// Whether a landing is work or a rewind. Parking and dropping are no steps.
pub fn is_step(landing: &PastLanding) -> bool {
    matches!(landing.take_back, None | Some((_, TakeBack::Rewind(_) | TakeBack::Forward(_))))
}

/// Groups landings into steps. A step is a tool call, or else the outermost process of a command that has ended.
pub fn steps<'d, 'a>(
    landings: &'d [&'a PastLanding],
    is_alive: impl Fn(&ProcessId) -> bool,
) -> Vec<&'d [&'a PastLanding]> {
    let mut alive = FxHashMap::default();
    let steps = landings.chunk_by(|earlier, later| {
        let earlier_command = ended_command(earlier, &mut alive, &is_alive);
        let later_command = ended_command(later, &mut alive, &is_alive);
        if earlier.origin.call.is_some() || later.origin.call.is_some() {
            earlier.origin.call == later.origin.call
        } else if earlier_command.is_some() || later_command.is_some() {
            earlier_command == later_command
        } else {
            earlier.origin == later.origin && later.time.since(earlier.time) < LIMITS.rewind_step
        }
    });
    steps.collect()
}

/// Returns the outermost process behind a landing that has ended. `alive` remembers the answers of `is_alive`.
fn ended_command(
    landing: &PastLanding,
    alive: &mut FxHashMap<ProcessId, bool>,
    is_alive: impl Fn(&ProcessId) -> bool,
) -> Option<ProcessId> {
    landing.origin.chain.iter().copied().find(|process| !*alive.entry(*process).or_insert_with(|| is_alive(process)))
}

/// Groups landings into turns. A turn is the work between one prompt and the next, so what came before the first prompt
/// is in none.
pub fn turns<'d, 'a>(landings: &'d [&'a PastLanding], prompts: &[Time]) -> Vec<&'d [&'a PastLanding]> {
    let groups = landings.chunk_by(|a, b| prompts_before(a, prompts) == prompts_before(b, prompts));
    groups.filter(|group| prompts_before(group[0], prompts) > 0).collect()
}

fn prompts_before(landing: &PastLanding, prompts: &[Time]) -> usize {
    prompts.partition_point(|&prompt| prompt <= landing.time)
}
