//! A terminal multiplexer's server hands the environment of whoever started it to every pane, whoever opens that.

use super::known::{MULTIPLEXERS, Multiplexer};
use super::process::Status;

/// Whoever starts a server has its first pane open within this many seconds.
const FIRST_PANE: u64 = 5;

/// Only the server is a fork, of the client that started it.
fn multiplexer(server: &Status) -> Option<&'static Multiplexer> {
    MULTIPLEXERS.iter().find(|known| server.is_fork && known.servers.contains(&&*server.name))
}

pub fn is_server(status: &Status) -> bool {
    multiplexer(status).is_some()
}

/// Whether a process in this lineage has that value only because a server above it does.
pub fn is_lent(lineage: &[Status], variable: &str, value: &[u8]) -> bool {
    lineage.windows(2).any(|pair| {
        let (pane, server) = (&pair[0], &pair[1]);
        multiplexer(server).is_some_and(|known| {
            let is_first = pane.id.variable(known.pane).as_deref() == Some(known.first.as_bytes())
                && pane.id.started <= server.id.started + FIRST_PANE * procfs::ticks_per_second();
            !is_first && server.id.variable(variable).as_deref() == Some(value)
        })
    })
}
