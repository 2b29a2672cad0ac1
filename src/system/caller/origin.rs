//! Which command a change was part of.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::ProcessId;
use super::process::Status;

/// The most processes that are kept of a chain, from its outer end.
const MAX_CHAIN: usize = 12;

/// The journal stores this, so its fields are part of the store's format.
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

    /// Whether the two are known to be different commands.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        match (&self.call, &other.call) {
            (Some(call), Some(other)) => call != other,
            _ => self.chain.first() != other.chain.first(),
        }
    }

    /// `lineage` must stop short of any harness.
    pub(super) fn of(lineage: &[Status]) -> Self {
        let Some((own, ancestors)) = lineage.split_first() else { return Self::default() };
        let variable = own.id.session_variable();
        let mut chain = vec![own.id];
        for ancestor in ancestors {
            if ancestor.job != own.job || ancestor.id.session_variable() != variable {
                break;
            }
            chain.push(ancestor.id);
        }
        chain.reverse();
        chain.truncate(MAX_CHAIN);
        Self { call: None, chain }
    }
}
