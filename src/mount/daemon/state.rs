//! Whether a checkout is mounted. The mount table answers, since a dead mount still serves cached attributes.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use bstr::ByteSlice;
use nix::errno::Errno;
use nix::sys::statfs;
use serde::{Deserialize, Serialize};

use crate::rules::normalize;
use crate::system::mount_table;

pub const MOUNT_TABLE: &str = "/proc/self/mountinfo";

/// A daemon that takes longer is busy or hung, but not dead.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MountState {
    Unmounted,
    /// A daemon serves the mount, or the next one is about to.
    Serving {
        founder: u32,
    },
    Dead,
}

#[derive(Debug, PartialEq)]
pub struct Mount {
    pub place: PathBuf,
    pub device: u64,
    /// The pid of the daemon that made it. It is absent for other filesystems.
    pub founder: Option<u32>,
}

/// A device's number alone isn't enough: another checkout's mount can get it before this one's daemon has exited.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct MountId {
    pub device: u64,
    founder: Option<u32>,
}

impl Mount {
    pub fn id(&self) -> MountId {
        MountId { device: self.device, founder: self.founder }
    }
}

/// The source that the mount table shows for a mount which this process makes.
pub fn source(pid: u32) -> String {
    format!("ortak:{pid}")
}

pub fn state(root: &Path) -> MountState {
    match topmost(root).and_then(|mount| mount.founder) {
        None => MountState::Unmounted,
        Some(_) if is_dead(root) => MountState::Dead,
        Some(founder) => MountState::Serving { founder },
    }
}

/// The root of the dead mount that `dir` lies in, which can't be found by reading folders.
pub fn dead_mount_above(dir: &Path) -> Option<PathBuf> {
    mounts_above(dir).into_iter().find(|place| state(place) == MountState::Dead)
}

/// The roots of ortak's mounts that `dir` lies in, outermost first. It looks into none of them.
pub fn mounts_above(dir: &Path) -> Vec<PathBuf> {
    let ours = mounts().unwrap_or_default().into_iter().filter(|mount| mount.founder.is_some());
    let mut places: Vec<_> = ours.map(|mount| mount.place).collect();
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(dir).unwrap_or_default().components() {
        resolved = normalize(&resolved.join(part));
        if !places.iter().any(|place| resolved.starts_with(place)) && resolved.is_symlink() {
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    places.retain(|place| resolved.starts_with(place));
    places.sort_unstable();
    places
}

/// That mount, wherever it has been moved to.
pub fn find(id: MountId) -> std::io::Result<Option<Mount>> {
    // A line can be missed while the table changes under the reader.
    for _ in 0..3 {
        if let Some(mount) = mounts()?.into_iter().find(|mount| mount.id() == id) {
            return Ok(Some(mount));
        }
    }
    Ok(None)
}

/// The topmost mount at `root`, dead or alive, if it is ortak's.
pub fn topmost(root: &Path) -> Option<Mount> {
    mounts().ok()?.into_iter().rfind(|mount| mount.place == root).filter(|mount| mount.founder.is_some())
}

pub fn mounts() -> std::io::Result<Vec<Mount>> {
    Ok(parse(&fs::read(MOUNT_TABLE)?))
}

/// Whether the mount has lost its connection. It is asked with `statfs`, which the kernel never caches.
pub fn is_dead(place: &Path) -> bool {
    let place = place.to_owned();
    // A call that is under way when its daemon dies gets `ECONNABORTED`, whether or not another daemon follows. Only a
    // second call tells.
    let answer = within(PATIENCE, move || statfs::statfs(&place).or_else(|_| statfs::statfs(&place)));
    matches!(answer, Some(Err(Errno::ENOTCONN)))
}

/// Asks a mount something from another thread, which is left behind if no answer comes.
pub fn within<T: Send + 'static>(limit: Duration, ask: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (sender, answer) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(ask()).is_ok()).ok()?;
    answer.recv_timeout(limit).ok()
}

fn parse(table: &[u8]) -> Vec<Mount> {
    let mut mounts = Vec::new();
    for entry in mount_table::parse(table) {
        let pid = entry.source.strip_prefix(b"ortak:").and_then(|pid| pid.to_str().ok()?.parse().ok());
        let founder = if entry.kind == b"fuse.ortak" { pid } else { None };
        mounts.push(Mount { place: entry.place, device: entry.device, founder });
    }
    mounts
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;
    use std::os::unix::ffi::OsStringExt;

    use super::*;

    #[test]
    fn a_mount_that_has_taken_over_a_devices_number_is_another() {
        let id = |place, pid| parse(format!("41 25 0:38 / {place} rw - fuse.ortak ortak:{pid} rw").as_bytes())[0].id();
        assert_eq!(id("/a", 77), id("/moved", 77));
        assert_ne!(id("/a", 77), id("/a", 78));
    }

    #[test]
    fn the_mount_table_names_place_and_daemon() {
        let ours = parse(b"41 25 0:38 / /a\\040b/\xff\\134 rw shared:1 - fuse.ortak ortak:77 rw,user_id=0").remove(0);
        assert_eq!(
            ours,
            Mount { place: OsString::from_vec(b"/a b/\xff\\".into()).into(), device: 38, founder: Some(77) }
        );
        assert_eq!(parse(b"1 1 0:1 / /x rw - tmpfs ortak:77 rw")[0].founder, None);
        assert_eq!(parse(b"1 1 0:1 / /x\\4"), []);
    }
}
