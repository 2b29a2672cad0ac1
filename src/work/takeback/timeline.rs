//! A session's landings as steps, and how far it has rewound through them.

use rustc_hash::FxHashMap;

use crate::rules::{LIMITS, SessionId, Time};
use crate::store::journal::{Deed, TakeBack};
use crate::system::caller::ProcessId;

pub struct Timeline<'a> {
    /// Its work, without what was rewound before later work was done.
    work: Vec<&'a Deed>,
    /// How much of that is in the checkout.
    done: usize,
}

impl<'a> Timeline<'a> {
    pub fn new(deeds: &'a [Deed], session: SessionId) -> Self {
        let (mut work, mut done) = (Vec::<&Deed>::new(), 0);
        for deed in deeds {
            match deed.take_back {
                Some((whose, TakeBack::Rewind(point))) if whose == session => {
                    done = work.partition_point(|it| it.id < point)
                }
                Some((_, TakeBack::Parked | TakeBack::Settled)) => {}
                _ => {
                    work.truncate(done);
                    work.push(deed);
                    done += 1;
                }
            }
        }
        Self { work, done }
    }

    pub fn done(&self) -> &[&'a Deed] {
        &self.work[..self.done]
    }

    pub fn rewound(&self) -> &[&'a Deed] {
        &self.work[self.done..]
    }
}

/// A step is a tool call, or else the outermost process of a command that has ended.
pub fn steps<'d, 'a>(deeds: &'d [&'a Deed], is_alive: impl Fn(&ProcessId) -> bool) -> Vec<&'d [&'a Deed]> {
    let mut known = FxHashMap::default();
    let mut command =
        |deed: &Deed| deed.origin.chain.iter().copied().find(|it| !*known.entry(*it).or_insert_with(|| is_alive(it)));
    let is_one_step = |a: &&Deed, b: &&Deed| match ((&a.origin.call, command(a)), (&b.origin.call, command(b))) {
        ((None, None), (None, None)) => a.origin == b.origin && b.time.since(a.time) < LIMITS.rewind_step,
        ((None, first), (None, second)) => first == second,
        ((first, _), (second, _)) => first == second,
    };
    deeds.chunk_by(is_one_step).collect()
}

/// The work between one prompt and the next. What came before the first is in no turn.
pub fn turns<'d, 'a>(deeds: &'d [&'a Deed], prompts: &[Time]) -> Vec<&'d [&'a Deed]> {
    let turn = |deed: &Deed| prompts.partition_point(|&prompt| prompt <= deed.time);
    deeds.chunk_by(|a, b| turn(a) == turn(b)).filter(|deeds| turn(deeds[0]) > 0).collect()
}
