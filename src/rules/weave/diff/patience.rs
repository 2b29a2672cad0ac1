//! Pins the items that stand once on each side, which keeps braces with their own blocks, and
//! leaves the stretches between them to Myers's search.

use std::ops::{Range, RangeInclusive};

use super::change::{Change, trimmed};
use super::myers;

/// A long stretch is searched again for items that stand once within it, at most this many times.
const MAX_DEPTH: usize = 4;

/// The search of one stretch looks this many edits ahead, and fewer as the input grows.
const FORESIGHT: RangeInclusive<usize> = 64..=1024;
const STEPS: usize = 1 << 25;

/// This says of each item on each side whether the other side has it too.
pub(super) struct Kept {
    pub old: Vec<bool>,
    pub new: Vec<bool>,
}

/// Finds the items that both sides have. Items are numbers below `symbols`.
pub(super) fn common(old: &[u32], new: &[u32], symbols: usize) -> Kept {
    let mut patience = Patience {
        old,
        new,
        kept: Kept { old: vec![true; old.len()], new: vec![true; new.len()] },
        tallies: vec![Tally::default(); symbols],
        foresight: (STEPS / (old.len() + new.len()).max(1)).clamp(*FORESIGHT.start(), *FORESIGHT.end()),
    };
    patience.compare(Change { old: 0..old.len(), new: 0..new.len() }, 0);
    patience.kept
}

/// How often an item stands on each side of a stretch, and where it last does on the new side.
#[derive(Clone, Copy, Default)]
struct Tally {
    in_old: u8,
    in_new: u8,
    new_at: u32,
}

/// The two indexes of an item that stands once on each side.
#[derive(Clone, Copy)]
struct Pin {
    old: u32,
    new: u32,
}

struct Patience<'a> {
    old: &'a [u32],
    new: &'a [u32],
    kept: Kept,
    /// Each item has a tally, which is blank between stretches.
    tallies: Vec<Tally>,
    foresight: usize,
}

impl Patience<'_> {
    fn compare(&mut self, stretch: Change, depth: usize) {
        let Change { old, new } = trimmed(self.old, self.new, stretch);
        for &item in &self.old[old.clone()] {
            let tally = &mut self.tallies[item as usize];
            tally.in_old = tally.in_old.saturating_add(1);
        }
        for at in new.clone() {
            let tally = &mut self.tallies[self.new[at] as usize];
            tally.in_new = tally.in_new.saturating_add(1);
            tally.new_at = at as u32;
        }
        let may_pin = depth == 0 || (depth < MAX_DEPTH && old.len() + new.len() > self.foresight);
        let pins = if may_pin { self.pins(old.clone()) } else { Vec::new() };
        if pins.is_empty() {
            self.search(Change { old: old.clone(), new: new.clone() });
        }
        for &item in self.old[old.clone()].iter().chain(&self.new[new.clone()]) {
            self.tallies[item as usize] = Tally::default();
        }
        if pins.is_empty() {
            return;
        }
        let mut next_old = old.start;
        let mut next_new = new.start;
        for (old_end, new_end) in
            pins.into_iter().map(|pin| (pin.old as usize, pin.new as usize)).chain([(old.end, new.end)])
        {
            let between = Change { old: next_old..old_end, new: next_new..new_end };
            if !between.is_empty() {
                self.compare(between, depth + 1);
            }
            next_old = old_end + 1;
            next_new = new_end + 1;
        }
    }

    fn pins(&self, old: Range<usize>) -> Vec<Pin> {
        let mut singles = Vec::new();
        for at in old {
            let tally = self.tallies[self.old[at] as usize];
            if tally.in_old == 1 && tally.in_new == 1 {
                singles.push(Pin { old: at as u32, new: tally.new_at });
            }
        }
        longest_rising(&singles)
    }

    /// Runs Myers's search on a stretch. It leaves out what only one side has, so that a rewrite costs no search.
    fn search(&mut self, Change { old, new }: Change) {
        self.kept.old[old.clone()].fill(false);
        self.kept.new[new.clone()].fill(false);
        let (old_indexes, old_items) = self.shared_items(self.old, old);
        let (new_indexes, new_items) = self.shared_items(self.new, new);
        myers::common(&old_items, &new_items, self.foresight, |old, new| {
            self.kept.old[old_indexes[old] as usize] = true;
            self.kept.new[new_indexes[new] as usize] = true;
        });
    }

    /// Gives the indexes and the items of one side's `range` that the other side of the stretch has too.
    fn shared_items(&self, side: &[u32], range: Range<usize>) -> (Vec<u32>, Vec<u32>) {
        let mut indexes = Vec::new();
        let mut items = Vec::new();
        for at in range {
            let tally = self.tallies[side[at] as usize];
            if tally.in_old > 0 && tally.in_new > 0 {
                indexes.push(at as u32);
                items.push(side[at]);
            }
        }
        (indexes, items)
    }
}

/// Picks as many of the pins as can be, so that they are in order on the new side too.
fn longest_rising(pins: &[Pin]) -> Vec<Pin> {
    // For each length, this has the pin that ends the best chain of that length so far.
    let mut ends = Vec::<u32>::new();
    // For each pin, this has the pin before it in its chain.
    let mut before = Vec::with_capacity(pins.len());
    for (index, pin) in pins.iter().enumerate() {
        let length = ends.partition_point(|&end| pins[end as usize].new < pin.new);
        before.push(ends[..length].last().copied());
        match ends.get_mut(length) {
            Some(end) => *end = index as u32,
            None => ends.push(index as u32),
        }
    }
    let mut rising = Vec::with_capacity(ends.len());
    let mut next = ends.last().copied();
    while let Some(index) = next {
        rising.push(pins[index as usize]);
        next = before[index as usize];
    }
    rising.reverse();
    rising
}
