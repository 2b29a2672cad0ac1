//! Whether a checkout is mounted. The mount table answers, since a dead mount still serves cached attributes.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use bstr::ByteSlice;
use nix::errno::Errno;
use nix::sys::statfs;

pub const MOUNT_TABLE: &str = "/proc/self/mountinfo";

/// A daemon that takes longer is busy or hung, but not dead.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MountState {
    Unmounted,
    Serving { pid: u32 },
    Dead,
}

#[derive(Debug, PartialEq)]
pub struct Mount {
    pub place: PathBuf,
    /// Absent for other filesystems.
    pub daemon: Option<u32>,
}

/// A mount's source names its daemon, so that no daemon takes a later mount for its own.
pub fn source(pid: u32) -> String {
    format!("ortak:{pid}")
}

pub fn state(root: &Path) -> MountState {
    match daemon_at(root) {
        None => MountState::Unmounted,
        Some(_) if is_dead(root) => MountState::Dead,
        Some(pid) => MountState::Serving { pid },
    }
}

/// The root of the dead mount that `dir` lies in, which can't be found by reading folders.
pub fn dead_mount_above(dir: &Path) -> Option<PathBuf> {
    let dir = std::path::absolute(dir).ok()?;
    // Resolving stops at the dead mount, so take the longest part of the path that does resolve.
    let resolved =
        dir.ancestors().find_map(|part| Some(part.canonicalize().ok()?.join(dir.strip_prefix(part).ok()?)))?;
    let ours = mounts().ok()?.into_iter().filter(|mount| mount.daemon.is_some()).map(|mount| mount.place);
    ours.filter(|place| resolved.starts_with(place)).find(|place| state(place) == MountState::Dead)
}

/// The daemon, dead or alive, of the topmost mount at `root`.
pub fn daemon_at(root: &Path) -> Option<u32> {
    mounts().ok()?.into_iter().rfind(|mount| mount.place == root)?.daemon
}

pub fn mounts() -> std::io::Result<Vec<Mount>> {
    Ok(fs::read(MOUNT_TABLE)?.split_str("\n").filter_map(parse).collect())
}

/// The kernel never caches `statfs`.
fn is_dead(root: &Path) -> bool {
    let (sender, answer) = mpsc::channel();
    let root = root.to_owned();
    let asked = thread::Builder::new().spawn(move || sender.send(statfs::statfs(&root).err()));
    asked.is_ok() && matches!(answer.recv_timeout(PATIENCE), Ok(Some(Errno::ENOTCONN | Errno::ECONNABORTED)))
}

/// By hand, because a mount point is bytes and the procfs crate takes only UTF-8.
fn parse(line: &[u8]) -> Option<Mount> {
    let mut fields = line.split_str(" ");
    let place = PathBuf::from(OsString::from_vec(unescape(fields.nth(4)?)));
    let mut fields = fields.skip_while(|field| *field != b"-").skip(1);
    let (kind, source) = (fields.next()?, fields.next()?);
    let pid = source.strip_prefix(b"ortak:").and_then(|pid| pid.to_str().ok()?.parse().ok());
    Some(Mount { place, daemon: pid.filter(|_| kind == b"fuse.ortak") })
}

fn unescape(mut field: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(field.len());
    while let Some((&first, rest)) = field.split_first() {
        let octal = rest.get(..3).filter(|_| first == b'\\');
        let escaped = octal.and_then(|digits| u8::from_str_radix(digits.to_str().ok()?, 8).ok());
        bytes.push(escaped.unwrap_or(first));
        field = if escaped.is_some() { &rest[3..] } else { rest };
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mount_table_names_place_and_daemon() {
        let ours = parse(b"41 25 0:38 / /a\\040b/\xff\\134 rw shared:1 - fuse.ortak ortak:77 rw,user_id=0").unwrap();
        assert_eq!(ours, Mount { place: OsString::from_vec(b"/a b/\xff\\".into()).into(), daemon: Some(77) });
        assert_eq!(parse(b"1 1 0:1 / /x rw - tmpfs ortak:77 rw").unwrap().daemon, None);
        assert_eq!(parse(b"1 1 0:1 / /x\\4"), None);
    }
}
