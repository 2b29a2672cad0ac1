//! Says which line of the weave each line of a new `HEAD` is.
//!
//! A fresh diff against the file would pair one function's brace with another's. So the old `HEAD`'s lines are carried
//! through the commit's own change instead.

use std::num::Wrapping;

use rustc_hash::FxHashSet;

use super::arrival::{Arrival, Record};
use super::incoming::{Carried, Merger};
use super::long_lines::weight;
use super::snapshot::Text;
use super::version::Version;
use super::{Clash, Line, LineId, Side, Weave};
use crate::rules::Revision;

/// A committed state is looked for at most this many landings back.
const DEPTH: usize = 1000;

/// At most this many revisions that have the right lines are compared for their order.
const MAX_TRIES: usize = 8;

impl Weave {
    /// Gives the weave's line for each line of `head`, or `None` where the file has never had it. They are in the
    /// weave's order.
    pub(super) fn identify(&self, head: Text, record: Record, carried: Option<&Carried>) -> Vec<Option<LineId>> {
        if self.live.iter().map(|&id| self.text(id)).eq(head.lines.iter().copied()) {
            return self.live.iter().copied().map(Some).collect();
        }
        let known = match carried {
            Some(carried) => {
                let lines: FxHashSet<_> = carried.lines.iter().copied().collect();
                Some(self.all().filter(|id| lines.contains(id)).collect())
            }
            None => self.earlier_head(&head.lines).or_else(|| self.earlier_revision(&head.lines)),
        };
        let arrival = match known {
            Some(ids) => Arrival::from_base(self, Version::new(head.shape.clone(), ids), &head),
            None => self.arrival(&head, record),
        };
        let lines = head.lines.clone();
        let merger = Merger::from_arrival(self, head, arrival, &|_| false);
        let merged = merger.merge(Side::Theirs);
        let order: Vec<_> = self.all().collect();
        let positions = self.positions();
        let mut pairs = Vec::<(usize, usize)>::new();
        for (line, id) in merger.their_ids(&merged).into_iter().enumerate() {
            let Some(id) = id else { continue };
            if self.text(id) != lines[line] {
                continue;
            }
            let position = positions[id.index()];
            if pairs.last().is_none_or(|last| last.0 < position) {
                pairs.push((position, line));
            }
        }
        // Where the commit has another form of some work, as after an edited `git add -p`, it has the lines that match.
        let mut clashing = FxHashSet::default();
        for [Clash(ours), _] in merged.clashes {
            clashing.extend(self.live[ours.unwrap_or(0..self.live.len())].iter().copied());
        }
        let pairs = self.match_between(&pairs, &order, &lines, |id| clashing.contains(&id));
        let revived = self.match_between(&pairs, &order, &lines, |id| !self.line(id).is_live());
        let mut ids = ids_by_line(&pairs, &order, lines.len());
        let revived = ids_by_line(&revived, &order, lines.len());
        // Lines that `HEAD` gets back, as in a reset, are the removed ones only if all of a stretch is among those.
        let mut start = 0;
        for stretch in ids.chunk_by_mut(|a, b| a.is_none() == b.is_none()) {
            let found = &revived[start..start + stretch.len()];
            if !found.contains(&None) {
                stretch.copy_from_slice(found);
            }
            start += stretch.len();
        }
        ids
    }

    /// The lines of an earlier `HEAD` that had exactly this text, as when a commit is taken back.
    fn earlier_head(&self, wanted: &[&[u8]]) -> Option<Vec<LineId>> {
        let moves = self.head_moves.iter().rev().map(Vec::as_slice);
        self.state_with(wanted, |line| line.in_head, [&[][..]].into_iter().chain(moves))
    }

    /// The lines of a revision that had exactly this text, as when an earlier `git add` is committed.
    fn earlier_revision(&self, wanted: &[&[u8]]) -> Option<Vec<LineId>> {
        let landings = self.steps_after(Revision::BASELINE).rev().take(DEPTH);
        self.state_with(wanted, Line::is_live, landings.map(|(_, step)| &step.touched[..]))
    }

    /// Goes back from the state that `has` these lines, by `steps` that each add or remove some, until the text is the
    /// wanted one.
    fn state_with<'a>(
        &self,
        wanted: &[&[u8]],
        has: impl Fn(&Line) -> bool,
        steps: impl Iterator<Item = &'a [LineId]>,
    ) -> Option<Vec<LineId>> {
        let mut is_there: Vec<_> = self.lines.iter().map(has).collect();
        // A sum over the lines rules out nearly every state with no walk through the file.
        let wanted_sum: Wrapping<u64> = wanted.iter().map(|text| weight(text)).sum();
        let mut sum: Wrapping<u64> =
            self.all().filter(|id| is_there[id.index()]).map(|id| weight(self.text_or_stub(id))).sum();
        let mut tries = 0;
        for step in steps {
            for &id in step {
                is_there[id.index()] = !is_there[id.index()];
                if is_there[id.index()] {
                    sum += weight(self.text_or_stub(id));
                } else {
                    sum -= weight(self.text_or_stub(id));
                }
            }
            if sum == wanted_sum && tries < MAX_TRIES {
                tries += 1;
                let ids: Vec<_> = self.all().filter(|id| is_there[id.index()]).collect();
                if self.texts_of(&ids) == wanted {
                    return Some(ids);
                }
            }
        }
        None
    }
}

/// Turns pairs of an index in `order` and an index among `length` lines into the weave's line for each of those.
fn ids_by_line(pairs: &[(usize, usize)], order: &[LineId], length: usize) -> Vec<Option<LineId>> {
    let mut ids = vec![None; length];
    for &(position, line) in pairs {
        ids[line] = Some(order[position]);
    }
    ids
}
