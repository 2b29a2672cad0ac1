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

/// Asks whether the daemon answers at all. It waits for no file, since a busy daemon is not a hung one.
/// The reply is always `true`, and keeps that shape because it crosses to other builds.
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
        None => Some(Trouble::Hung { pid: serving_pid(root, founder) }),
        Some(Err(_)) if state::state(root) == MountState::Dead => Some(Trouble::Dead),
        // A daemon that turns this caller away is alive too.
        Some(_) => None,
    }
}

/// The pid of the daemon that now serves the mount which `founder` made.
pub(super) fn serving_pid(root: &Path, founder: u32) -> u32 {
    match Record::find(root) {
        Some((_, record)) => record.serving(founder),
        None => founder,
    }
}

/// The pid and program of each process whose working folder is on a dead mount with one of these devices.
pub fn stranded(devices: &[u64]) -> Vec<(u32, String)> {
    working_on(devices, state::is_dead)
}

/// The pid and program of each process that works on an earlier, detached mount of this checkout. Its daemon passes
/// their calls through with no gate. `devices` are those of the checkout's latest mounts.
pub fn left_behind(root: &Path, devices: &[u64]) -> Vec<(u32, String)> {
    let mounted = state::mounts().unwrap_or_default();
    let mut earlier = devices.to_vec();
    earlier.retain(|device| mounted.iter().all(|mount| mount.device != *device));
    // A device's number is used again once its mount is gone, so it may be another checkout's by now.
    working_on(&earlier, |folder| has_same_journal(root, folder))
}

/// Whether the working folder of a process, given as `/proc/PID/cwd`, lies on a mount of the checkout at `root`.
fn has_same_journal(root: &Path, folder: &Path) -> bool {
    // On a detached mount the link gives the path from that mount's root.
    let depth = folder.read_link().map_or(0, |inside| inside.components().count().saturating_sub(1));
    let our_link = root.join(".ortak/db.sqlite");
    let their_link = folder.join("../".repeat(depth)).join(".ortak/db.sqlite");
    let is_same = within(Duration::from_secs(1), move || {
        let ours = our_link.read_link().ok();
        ours.is_some() && ours == their_link.read_link().ok()
    });
    is_same == Some(true)
}

/// The processes whose working folder is on one of these devices. `is_such` is given one such folder for each device,
/// and says whether that device counts.
pub(super) fn working_on(devices: &[u64], is_such: impl Fn(&Path) -> bool) -> Vec<(u32, String)> {
    // Each device is asked once, since a hung one takes a while to not answer.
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

/// Whether the path of the process's working folder is at or below `root`.
pub(super) fn works_inside(pid: u32, root: &Path) -> bool {
    std::fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|folder| folder.starts_with(root))
}

/// Kills the daemon, and says whether it could.
pub(super) fn kill_daemon(pid: u32) -> bool {
    serves_fuse(pid) && signal::kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL).is_ok()
}

/// A daemon's number means another process to a caller in another pid namespace.
fn serves_fuse(pid: u32) -> bool {
    caller::descriptors(pid).any(|descriptor| descriptor.target().is_some_and(|file| file == Path::new("/dev/fuse")))
}
