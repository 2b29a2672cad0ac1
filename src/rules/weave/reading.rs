//! Which uncommitted work a program got when it read a file.

use serde::{Deserialize, Serialize};

use super::{LineId, Mark, Weave, is_stub};
use crate::rules::Revision;

/// The first and the last revision at which a file was read. This is a stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    pub first: Revision,
    pub last: Revision,
}

/// An uncommitted mark whose effect a reader got.
#[derive(Clone, Copy)]
pub struct Effect<'a> {
    pub mark: &'a Mark,
    /// This is absent for a mark on the file's shape.
    pub line: Option<LineId>,
    /// The line, or the file, was there after the mark.
    pub adds: bool,
}

impl Span {
    #[must_use]
    pub fn join(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }
}

impl Weave {
    /// Returns a line's text, or nothing for a long line that a detached weave may have shed.
    pub fn text_at_hand(&self, id: LineId) -> &[u8] {
        if is_stub(self.text_or_stub(id)) && !self.line(id).is_present() { &[] } else { self.text(id) }
    }

    /// Lists the uncommitted work that was in the file at any of these revisions. What its own task had taken back before
    /// the first of them is left out.
    pub fn effects_within(&self, span: Span) -> Vec<Effect<'_>> {
        let mut effects = Vec::new();
        for id in self.unsettled_lines() {
            let line = self.line(id);
            let start = effects.len();
            for mark in line.pending().iter().take_while(|mark| mark.rev <= span.last) {
                let takes_back = |earlier: &Effect| earlier.mark.credit.ships_with == mark.credit.ships_with;
                if mark.rev <= span.first && effects[start..].last().is_some_and(takes_back) {
                    effects.pop();
                } else {
                    effects.push(Effect { mark, line: Some(id), adds: line.was_live_at(mark.rev) });
                }
            }
        }
        for (mark, before, after) in self.pending_reshapings() {
            if mark.rev <= span.last && (before.exists != after.exists || before.path != after.path) {
                effects.push(Effect { mark, line: None, adds: after.exists });
            }
        }
        effects
    }
}
