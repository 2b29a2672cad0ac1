//! A terminal multiplexer's server hands the environment of whoever started it to every pane, whoever opens that.

use super::known::{MULTIPLEXERS, Multiplexer};
use super::process::Status;

/// Whoever starts a server has its first pane open within this many seconds.
const FIRST_PANE: u64 = 5;

/// The multiplexer whose server this is. A client has the same name, but only the server is a fork.
fn multiplexer(server: &Status) -> Option<&'static Multiplexer> {
    if !server.is_fork {
        return None;
    }
    MULTIPLEXERS.iter().find(|known| known.servers.contains(&server.name.as_str()))
}

pub fn is_server(status: &Status) -> bool {
    multiplexer(status).is_some()
}

/// Whether a process in this lineage has that value only because a server above it does.
pub fn is_from_server(lineage: &[Status], variable: &str, value: &[u8]) -> bool {
    for (pane, server) in lineage.iter().zip(lineage.iter().skip(1)) {
        if let Some(multiplexer) = multiplexer(server)
            && !is_first_pane(multiplexer, pane, server)
            && server.id.variable(variable).as_deref() == Some(value)
        {
            return true;
        }
    }
    false
}

/// The first pane was opened by whoever started the server, so the server's environment is rightly its own.
fn is_first_pane(multiplexer: &Multiplexer, pane: &Status, server: &Status) -> bool {
    pane.id.variable(multiplexer.pane).as_deref() == Some(multiplexer.first.as_bytes())
        && pane.id.started <= server.id.started + FIRST_PANE * procfs::ticks_per_second()
}
