//! Pins the items that stand once on each side, which keeps braces with their own blocks, and
//! leaves the stretches between them to Myers's search.

use super::change::{Change, trimmed};
use super::myers;

/// How often a long stretch is searched again for items that stand once within it.
const MAX_DEPTH: usize = 4;

/// The search of one stretch looks this many edits ahead, and fewer as the input grows.
const FORESIGHT: std::ops::RangeInclusive<usize> = 64..=1024;
const STEPS: usize = 1 << 25;

/// For each side, which items the other has too. Items are numbers below `symbols`.
pub(super) fn common(items: &[Vec<u32>; 2], symbols: usize) -> [Vec<bool>; 2] {
    let [old, new] = items;
    let mut search = Search {
        old,
        new,
        kept: [vec![true; old.len()], vec![true; new.len()]],
        tallies: vec![Tally::default(); symbols],
        foresight: (STEPS / (old.len() + new.len()).max(1)).clamp(*FORESIGHT.start(), *FORESIGHT.end()),
    };
    search.stretch(Change { old: 0..old.len(), new: 0..new.len() }, 0);
    search.kept
}

#[derive(Clone, Copy, Default)]
struct Tally {
    in_old: u8,
    in_new: u8,
    new_at: u32,
}

struct Search<'a> {
    old: &'a [u32],
    new: &'a [u32],
    kept: [Vec<bool>; 2],
    /// By item, and blank between stretches.
    tallies: Vec<Tally>,
    foresight: usize,
}

impl Search<'_> {
    fn stretch(&mut self, stretch: Change, depth: usize) {
        let Change { old, new } = trimmed(self.old, self.new, stretch);
        for &item in &self.old[old.clone()] {
            let tally = &mut self.tallies[item as usize];
            tally.in_old = tally.in_old.saturating_add(1);
        }
        for at in new.clone() {
            let tally = &mut self.tallies[self.new[at] as usize];
            (tally.in_new, tally.new_at) = (tally.in_new.saturating_add(1), at as u32);
        }
        let is_pinned = depth == 0 || (depth < MAX_DEPTH && old.len() + new.len() > self.foresight);
        let once = |at: usize| {
            let tally = self.tallies[self.old[at] as usize];
            (is_pinned && tally.in_old == 1 && tally.in_new == 1).then_some((at as u32, tally.new_at))
        };
        let pins = longest_rising(&old.clone().filter_map(once).collect::<Vec<_>>());
        if pins.is_empty() {
            self.search(Change { old: old.clone(), new: new.clone() });
        }
        for &item in self.old[old.clone()].iter().chain(&self.new[new.clone()]) {
            self.tallies[item as usize] = Tally::default();
        }
        if pins.is_empty() {
            return;
        }
        let mut next = (old.start, new.start);
        for (a, b) in pins.into_iter().map(|(a, b)| (a as usize, b as usize)).chain([(old.end, new.end)]) {
            if next != (a, b) {
                self.stretch(Change { old: next.0..a, new: next.1..b }, depth + 1);
            }
            next = (a + 1, b + 1);
        }
    }

    /// Leaves out what only one side has, so that a rewrite costs no search.
    fn search(&mut self, Change { old, new }: Change) {
        self.kept[0][old.clone()].fill(false);
        self.kept[1][new.clone()].fill(false);
        let [(old_at, old), (new_at, new)] = [(self.old, old), (self.new, new)].map(|(items, range)| {
            let is_shared = |&(_, item): &(u32, u32)| {
                let tally = self.tallies[item as usize];
                tally.in_old > 0 && tally.in_new > 0
            };
            range.map(|at| (at as u32, items[at])).filter(is_shared).unzip::<_, _, Vec<_>, Vec<_>>()
        });
        myers::common(&old, &new, self.foresight, |a, b| {
            self.kept[0][old_at[a] as usize] = true;
            self.kept[1][new_at[b] as usize] = true;
        });
    }
}

/// The most pairs, in their order, whose second numbers rise too.
fn longest_rising(pairs: &[(u32, u32)]) -> Vec<(u32, u32)> {
    let (mut ends, mut before) = (Vec::<u32>::new(), Vec::with_capacity(pairs.len()));
    for (index, pair) in pairs.iter().enumerate() {
        let length = ends.partition_point(|&end| pairs[end as usize].1 < pair.1);
        before.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        match ends.get_mut(length) {
            Some(end) => *end = index as u32,
            None => ends.push(index as u32),
        }
    }
    let chain = std::iter::successors(ends.last().copied(), |&index| before[index as usize]);
    let mut rising: Vec<_> = chain.map(|index| pairs[index as usize]).collect();
    rising.reverse();
    rising
}
