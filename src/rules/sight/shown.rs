//! What a session has seen above its bookmark: all up to some revision, but for the marks that are listed.
//!
//! It is a stored format. Its size follows what is unseen, and a hunk's lines share one entry.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::rules::Revision;
use crate::rules::weave::LineId;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shown {
    up_to: Revision,
    /// Each entry is a landing, and the numbers of some lines that it added or removed. The entries are in order.
    but: Arc<[(Revision, Range<u32>)]>,
}

impl Shown {
    pub(super) fn new(up_to: Revision, mut hidden: Vec<(Revision, LineId)>) -> Self {
        hidden.sort_unstable();
        let runs = hidden.chunk_by(|a, b| a.0 == b.0 && a.1.number() + 1 == b.1.number());
        Self { up_to, but: runs.map(|run| (run[0].0, run[0].1.number()..run[run.len() - 1].1.number() + 1)).collect() }
    }

    pub(super) fn has(&self, rev: Revision, line: LineId) -> bool {
        if rev > self.up_to {
            return false;
        }
        let at = self.but.partition_point(|(listed, lines)| (*listed, lines.end) <= (rev, line.number()));
        let is_listed =
            self.but.get(at).is_some_and(|(listed, lines)| *listed == rev && lines.contains(&line.number()));
        !is_listed
    }

    pub fn up_to(&self) -> Revision {
        self.up_to
    }

    /// The landings that have a mark listed, oldest first.
    pub(super) fn gaps(&self) -> impl Iterator<Item = Revision> + '_ {
        self.but.chunk_by(|a, b| a.0 == b.0).map(|runs| runs[0].0)
    }

    /// Goes back to `rev`, because the landings above that are being rewritten.
    pub fn forget_above(&mut self, rev: Revision) {
        if self.up_to > rev {
            *self = Self { up_to: rev, but: self.but.iter().filter(|(listed, _)| *listed <= rev).cloned().collect() };
        }
    }

    #[cfg(test)]
    pub(super) fn entries(&self) -> usize {
        self.but.len()
    }
}
