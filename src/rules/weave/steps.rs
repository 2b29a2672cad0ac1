//! A weave's landings: who made each, when, and on which lines.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::line::LineId;
use crate::rules::{SessionId, Time};

/// What the weave keeps of a landing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The session that made the landing, whoever its lines are credited to.
    pub actor: SessionId,
    pub time: Time,
    /// This has each hunk's added lines and then its removed ones.
    pub touched: SmallVec<[LineId; 2]>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Steps {
    pub all: Vec<Step>,
    /// A run of one session's landings starts at each of these indexes, so that a session can skip its own.
    pub turns: Vec<usize>,
}

impl Steps {
    pub fn push(&mut self, step: Step) {
        if self.all.last().is_none_or(|last| last.actor != step.actor) {
            self.turns.push(self.all.len());
        }
        self.all.push(step);
    }

    pub fn pop(&mut self) -> Option<Step> {
        let step = self.all.pop()?;
        self.turns.pop_if(|start| *start == self.all.len());
        Some(step)
    }
}
