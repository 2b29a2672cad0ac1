//! Works out whose uncommitted block an insertion is part of, if anyone's. Without that block it makes no sense, so its
//! branch needs the block's. An insertion that only stands between two of another's blocks or lines, as their
//! sibling, needs neither.

use super::blocks;
use super::{EDGE, Hunk, LineId, Origin, Weave};

/// At most this many lines are looked at around one insertion, and the total around all those of one patch.
const REACH: usize = 2000;
const TOTAL_REACH: usize = 400_000;

impl Weave {
    /// Notes the answer in each pure insertion for which the neighbours alone would give another.
    pub(super) fn note_hosts(&self, hunks: &mut [Hunk]) {
        let reach = (TOTAL_REACH / hunks.len().max(1)).clamp(16, REACH);
        for hunk in hunks {
            if !hunk.removed.is_empty() || hunk.revived().next().is_some() || !self.touches_uncommitted(hunk.at) {
                continue;
            }
            let after = match hunk.added.first().map(|first| first.origin) {
                Some(Origin::Follows(removed)) => Some(removed),
                Some(_) => None,
                None => continue,
            };
            let lines: Vec<_> = hunk.added_texts().collect();
            let insertion = Insertion { weave: self, at: hunk.at, after, lines: &lines, reach };
            let by_neighbours = self.enclosure(hunk);
            let inside = match by_neighbours {
                Some(_) if insertion.is_sibling() => None,
                Some(pair) => Some(pair),
                None => insertion.new_parent().or_else(|| insertion.new_subject()).map(|line| [line, line]),
            };
            if inside != by_neighbours {
                hunk.added[0].origin = Origin::Placed { after, inside };
            }
        }
    }

    /// The lines without which this one has no place. Once `HEAD` has some form of it, it has a place there.
    pub(super) fn hosts_of(&self, id: LineId) -> Option<[LineId; 2]> {
        let hosts = self.line(id).inside()?;
        if self.is_new(id) { Some(hosts) } else { None }
    }

    fn touches_uncommitted(&self, at: usize) -> bool {
        self.live[at.saturating_sub(1)..self.live.len().min(at + 1)].iter().any(|&id| !self.line(id).in_head)
    }

    /// Whether the line is uncommitted, and isn't a later form of a committed one.
    fn is_new(&self, id: LineId) -> bool {
        self.lineage(id).all(|form| !self.line(form).in_head)
    }
}

impl Hunk {
    /// Whether it puts whole blocks between two of someone's blocks, and is part of neither.
    pub fn is_block_between_siblings(&self) -> bool {
        let is_sibling = self.added.first().is_some_and(|it| matches!(it.origin, Origin::Placed { inside: None, .. }));
        is_sibling && blocks::has_body(&self.added_texts().collect::<Vec<_>>())
    }
}

struct Insertion<'a> {
    weave: &'a Weave,
    /// The live line that it goes above.
    at: usize,
    /// The removed line that it follows, if any.
    after: Option<LineId>,
    lines: &'a [&'a [u8]],
    reach: usize,
}

impl Insertion<'_> {
    /// The uncommitted lines just above it, nearest first.
    fn run_above(&self) -> impl Iterator<Item = LineId> {
        let above = self.weave.live[..self.at].iter().rev().take(self.reach);
        above.copied().take_while(|&id| !self.weave.line(id).in_head)
    }

    fn next_live(&self) -> Option<&[u8]> {
        let below = self.weave.live[self.at..].iter().take(self.reach);
        below.map(|&id| self.weave.text(id)).find(|text| !blocks::is_blank(text))
    }

    /// The line that would follow it on a branch that has no other work.
    fn next_committed(&self) -> Option<&[u8]> {
        let weave = self.weave;
        let below = weave.between(self.after.unwrap_or(weave.above(self.at)), EDGE).take(self.reach);
        below.filter(|&id| weave.line(id).in_head).map(|id| weave.text(id)).find(|text| !blocks::is_blank(text))
    }

    /// Whether it is whole, and is as much in its place without the uncommitted lines around it as with them.
    fn is_sibling(&self) -> bool {
        let Some(outer) = blocks::outermost(self.lines) else { return false };
        if !self.weave.head.exists
            || blocks::starts_inside(self.lines)
            || blocks::leave_something_open(self.lines, outer)
        {
            return false;
        }
        if self.next_live().into_iter().chain(self.next_committed()).any(|next| blocks::continues(next, outer)) {
            return false;
        }
        let mut above: Vec<_> = self.run_above().map(|id| self.weave.text(id)).collect();
        above.reverse();
        let has_parent_above = blocks::outermost(&above).is_some_and(|depth| depth < outer);
        !has_parent_above && !blocks::leave_something_open(&above, outer)
    }

    /// The line that opens the block which it is in, if all of that block is new.
    fn new_parent(&self) -> Option<LineId> {
        let own_depth = blocks::depth(blocks::first_text(self.lines)?).filter(|&depth| depth > 0)?;
        let (parent, outer) = self.first_above_with_less_depth(own_depth)?;
        let has_committed_lines = self.next_committed().is_some_and(|next| blocks::continues(next, outer));
        if self.weave.is_new(parent) && !has_committed_lines { Some(parent) } else { None }
    }

    /// Finds the nearest uncommitted line above it that is less deep than `limit`, and gives that line's depth too.
    fn first_above_with_less_depth(&self, limit: usize) -> Option<(LineId, usize)> {
        for id in self.run_above() {
            if let Some(depth) = blocks::depth(self.weave.text(id))
                && depth < limit
            {
                return Some((id, depth));
            }
        }
        None
    }

    /// The new line below it, if it is an attribute or a decorator of that.
    fn new_subject(&self) -> Option<LineId> {
        let below = *self.weave.live.get(self.at)?;
        if blocks::leads_in(self.lines.last()?) && self.weave.is_new(below) { Some(below) } else { None }
    }
}
