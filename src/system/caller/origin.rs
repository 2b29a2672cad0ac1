//! Which command a change was part of.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::ProcessId;
use super::process::Status;

/// The most processes that are kept of a chain, from its outer end.
const MAX_CHAIN: usize = 12;

/// A stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The harness's id for the tool call, where hooks tell.
    pub call: Option<String>,
    /// The processes from the one that a terminal's shell, a harness or another session started down to the writer.
    pub chain: Vec<ProcessId>,
}

impl Origin {
    /// How long its command has been running.
    pub fn age(&self) -> Option<Duration> {
        let started = Duration::from_millis(self.chain.first()?.started * 1000 / procfs::ticks_per_second());
        Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?).checked_sub(started)
    }

    /// `lineage` stops short of any harness.
    pub(super) fn of(lineage: &[Status]) -> Self {
        let Some(own) = lineage.first() else { return Self::default() };
        let variable = own.id.session_variable();
        let length =
            1 + lineage[1..].iter().take_while(|it| it.job == own.job && it.id.session_variable() == variable).count();
        Self { call: None, chain: lineage.iter().take(length).rev().take(MAX_CHAIN).map(|status| status.id).collect() }
    }
}
