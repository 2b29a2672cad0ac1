//! What each racer tried, and what it was told.

use std::collections::HashSet;

use serde::Deserialize;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum Ending {
    #[default]
    Done,
    /// By the gate, or for a command with one of its own reasons.
    Refused,
    /// Another had deleted or made the file first, as can happen on a plain disk.
    Overtaken,
    /// The writer was killed, and may have got anywhere.
    Killed,
    /// The same for the daemon.
    Cut,
    /// Any other error, a missing mount included. It is always a fault.
    Failed,
}

impl Ending {
    /// Whether it may have changed a file.
    pub fn took_effect(self) -> bool {
        self == Self::Done || self.is_unsure()
    }

    pub fn is_unsure(self) -> bool {
        matches!(self, Self::Killed | Self::Cut)
    }
}

#[derive(Clone, Default)]
pub struct Record {
    pub agent: String,
    pub how: String,
    pub ending: Ending,
    pub error: String,
    /// Empty for a take-back, which reaches every file.
    pub file: &'static str,
    pub adds: Option<String>,
    /// The lines that it left out of the file on purpose: its victim, and any pieces that a killed writer had left.
    pub deletes: Vec<String>,
    /// What it had seen of a file that it deleted, replaced by a move, or was stopped half way through rewriting.
    /// Each of these may be gone only if the journal says that this agent took it.
    pub clears: HashSet<String>,
    /// Where it moved the file, and what it had seen of that one.
    pub moves: Option<(&'static str, HashSet<String>)>,
    /// It may have written some lines a second time.
    pub leaves_tail: bool,
    /// It may have taken out the agent's own lines, and with `brings_back` returned them.
    pub takes_back: bool,
    pub brings_back: bool,
}

impl Record {
    /// Which of ortak's commands it was, if any.
    pub fn command(&self) -> Option<&str> {
        self.how.strip_prefix("ortak ")?.split(' ').next()
    }

    /// The file that `clears` is about.
    pub fn cleared_file(&self) -> &'static str {
        self.moves.as_ref().map_or(self.file, |(target, _)| target)
    }
}

impl std::fmt::Display for Record {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { ending, agent, file, how, adds, deletes, .. } = self;
        let said = self.error.lines().next().unwrap_or_default();
        let target = self.moves.as_ref().map(|(target, _)| target);
        write!(out, "{ending:?}: {agent} on {file}: {how} {target:?} +{adds:?} -{deletes:.40?} {said}")
    }
}
