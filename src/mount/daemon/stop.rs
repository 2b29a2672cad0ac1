//! Ends the one mount that this process serves.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use nix::errno::Errno;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::detach;
use super::state::MountId;
use crate::engine::live::{Live, Request};
use crate::engine::roster::SessionState;
use crate::mount::fs::Fs;
use crate::rules::{Error, Result, text};
use crate::system::caller::{Caller, Identity};

/// A process serves one mount. The request to stop finds it here.
static SERVING: OnceLock<Serving> = OnceLock::new();

struct Serving {
    fs: Arc<Fs>,
    live: Arc<Live>,
    mount: MountId,
    /// How closing the store went. Take this before every other lock, and hold it while stopping.
    stopped: Mutex<Option<Result<()>>>,
}

#[derive(Serialize, Deserialize)]
pub struct Stop;

impl Request for Stop {
    type Reply = ();
    const NAME: &str = "stop";
    const IS_FOR_ANY_BUILD: bool = true;

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        check_may_stop(live, caller)?;
        stop()
    }
}

/// Fails where an agent would take the gate away from others who are at work.
fn check_may_stop(live: &Live, caller: &Caller) -> Result<()> {
    let roster = &live.roster;
    let own = match &caller.identity {
        Identity::Human => return Ok(()),
        Identity::Agent(name) => roster.find(name.as_str()).map(|id| roster.lead(id)),
        Identity::Unusable(_) | Identity::Unknown => None,
    };
    let mut others = BTreeSet::new();
    for agent in roster.agents() {
        if roster.state(agent.id) != SessionState::Ended && Some(roster.lead(agent.id)) != own {
            others.insert(agent.name.clone());
        }
    }
    require_nobody(&others, "`ortak publish` ships your own work.")
}

/// Fails if any others are at work. `instead` says what the agent can do.
pub(super) fn require_nobody(others: &BTreeSet<String>, instead: &str) -> Result<()> {
    if others.is_empty() {
        return Ok(());
    }
    let names = text::clip(&Vec::from_iter(others.iter().map(String::as_str)).join(", "), 300);
    Err(Error::with_errno(Errno::EPERM, format!("only a person can unmount while others are at work: {names}"))
        .hint(format!("{instead} Leave the unmount to the person you work for.")))
}

pub(super) fn register(fs: &Arc<Fs>, live: &Arc<Live>, mount: MountId) -> Result<()> {
    live.callers.set_mount_device(mount.device);
    let serving = Serving { fs: Arc::clone(fs), live: Arc::clone(live), mount, stopped: Mutex::new(None) };
    SERVING.set(serving).map_err(|_| Error::new("this process already serves a mount"))
}

/// Detaches the mount and closes the store, once.
pub(super) fn stop() -> Result<()> {
    let serving = SERVING.get().ok_or_else(|| Error::new("this process serves no mount"))?;
    let mut stopped = serving.stopped.lock();
    if let Some(closed) = &*stopped {
        return closed.clone();
    }
    // This comes first, so that a failure leaves the mount as it was, gate and all.
    detach::detach_mount(serving.mount)?;
    let closed = serving.live.close();
    serving.fs.stop_caching();
    tracing::info!("unmounted");
    *stopped = Some(closed.clone());
    closed
}
