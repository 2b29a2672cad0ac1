//! Tells a serving daemon from a hung one and a dead one, and never hangs with it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::record::Record;
use super::state::{self, MountState, within};
use crate::engine::live::{Client, Live, Request};
use crate::rules::Result;
use crate::system::caller::{self, Caller};
use crate::system::syscalls;

/// A daemon that doesn't answer for this long counts as hung.
const HEARTBEAT_LIMIT: Duration = Duration::from_secs(3);

/// Whether the daemon answers. It waits for no file, since a busy daemon is not a hung one. Older daemons may say no.
#[derive(Serialize, Deserialize)]
pub struct Heartbeat;

impl Request for Heartbeat {
    type Reply = bool;
    const NAME: &str = "heartbeat";
    const IS_FOR_ANY_BUILD: bool = true;

    fn run(self, _: &Live, _: &Arc<Caller>) -> Result<bool> {
        Ok(true)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    Dead,
    Hung { pid: u32 },
}

/// The mount that `dir` lies in, if nothing can be read through it.
pub fn trouble_above(dir: &Path) -> Option<(PathBuf, Trouble)> {
    state::mounts_above(dir).into_iter().find_map(|root| trouble(&root).map(|trouble| (root, trouble)))
}

pub(super) fn trouble(root: &Path) -> Option<Trouble> {
    let founder = state::topmost(root)?.founder?;
    let client = Client::control(root);
    match within(HEARTBEAT_LIMIT + Duration::from_millis(500), move || client.ask(Heartbeat)) {
        Some(Ok(true)) => None,
        Some(Ok(false)) | None => {
            Some(Trouble::Hung { pid: Record::find(root).map_or(founder, |(_, record)| record.serving(founder)) })
        }
        // A daemon that turns this caller away is alive.
        Some(Err(_)) => (state::state(root) == MountState::Dead).then_some(Trouble::Dead),
    }
}

/// The pid and program of each process whose working folder is on a dead mount with one of these devices.
pub fn stranded(devices: &[u64]) -> Vec<(u32, String)> {
    working_on(devices, state::is_dead)
}

/// The same for an earlier mount of this checkout, which gives them a plain passthrough.
pub fn left_behind(root: &Path, devices: &[u64]) -> Vec<(u32, String)> {
    let mounted = state::mounts().unwrap_or_default();
    let earlier = Vec::from_iter(devices.iter().copied().filter(|it| mounted.iter().all(|mount| mount.device != *it)));
    // A device's number is used again once its mount is gone.
    working_on(&earlier, |folder| {
        let depth = folder.read_link().map_or(0, |inside| inside.components().count().saturating_sub(1));
        let roots = [root.to_owned(), folder.join("../".repeat(depth))];
        let journals = move || roots.map(|root| root.join(".ortak/db.sqlite").read_link().ok());
        within(Duration::from_secs(1), journals).is_some_and(|[ours, its]| ours.is_some() && ours == its)
    })
}

pub(super) fn working_on(devices: &[u64], is_such: impl Fn(&Path) -> bool) -> Vec<(u32, String)> {
    // Each is asked once, since a hung one takes a while to not answer.
    let mut answers = FxHashMap::default();
    caller::processes_where(|pid| {
        if devices.is_empty() {
            return false;
        }
        let folder = PathBuf::from(format!("/proc/{pid}/cwd"));
        // This asks no filesystem, so another program's hung mount can't hold it up.
        let Ok(stat) = syscalls::cached_stat(&folder) else { return false };
        devices.contains(&stat.device) && *answers.entry(stat.device).or_insert_with(|| is_such(&folder))
    })
}

/// Says whether it could.
pub(super) fn kill_daemon(pid: u32) -> bool {
    serves_fuse(pid) && signal::kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL).is_ok()
}

/// A daemon's number means another process to a caller in another pid namespace.
fn serves_fuse(pid: u32) -> bool {
    caller::descriptors(pid).any(|descriptor| descriptor.target().is_some_and(|file| file == Path::new("/dev/fuse")))
}
