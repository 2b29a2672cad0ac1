//! Looks through every process for those that matter to a mount, and through a process's open files.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustc_hash::FxHashSet;

use super::descriptors::{Descriptor, descriptors};
use super::process::{self, Status};
use super::{Process, ProcessId, known};

/// The pid and program of each other process whose working folder is in the covered folder, not on the mount.
///
/// This looks at folders on the mount, so the daemon must not call it.
pub fn processes_beneath(root: &Path, covered_dev: u64) -> Vec<(u32, String)> {
    processes_where(|pid| {
        let cwd = format!("/proc/{pid}/cwd");
        fs::read_link(&cwd).is_ok_and(|folder| folder.starts_with(root))
            && fs::metadata(&cwd).is_ok_and(|folder| folder.dev() == covered_dev && folder.nlink() > 0)
    })
}

/// The processes that have a file on that device, under the root, open for writing. ortak's own are left out.
pub fn writers_beneath(root: &Path, covered_dev: u64) -> Vec<(u32, String)> {
    let mut found = processes_where(|pid| descriptors(pid).any(|open| writes_beneath(open, root, covered_dev)));
    found.retain(|(_, program)| program != known::ORTAK);
    found
}

fn writes_beneath(descriptor: Descriptor, root: &Path, covered_dev: u64) -> bool {
    descriptor.target().is_some_and(|file| file.starts_with(root))
        && descriptor.is_writable()
        && descriptor.link().metadata().is_ok_and(|file| file.dev() == covered_dev && file.nlink() > 0)
}

/// The pid and program of each other process that passes the test.
pub fn processes_where(mut test: impl FnMut(u32) -> bool) -> Vec<(u32, String)> {
    let mut found = Vec::new();
    for pid in other_processes() {
        if test(pid)
            && let Some(status) = Status::of(pid)
        {
            found.push((pid, Process::read(&status).program));
        }
    }
    found
}

pub(super) fn other_processes() -> impl Iterator<Item = u32> {
    process::numbered_entries("/proc").filter(|&pid| pid != std::process::id())
}

/// The numbers of the inodes, on any filesystem, that a process in sight has open for writing or mapped shared.
/// This asks no filesystem but `/proc`.
pub fn inodes_open_for_writing() -> FxHashSet<u64> {
    let mut inodes = FxHashSet::default();
    for pid in other_processes() {
        for info in descriptors(pid).filter_map(Descriptor::info) {
            if info.flags().is_some_and(|flags| flags & libc::O_ACCMODE != libc::O_RDONLY) {
                inodes.extend(info.inode());
            }
        }
        let maps = process::read(pid, "maps").unwrap_or_default();
        inodes.extend(String::from_utf8_lossy(&maps).lines().filter_map(inode_if_shared));
    }
    inodes
}

/// A line of `/proc/PID/maps` starts with the addresses, the permissions, the offset, the device and the inode.
fn inode_if_shared(mapping: &str) -> Option<u64> {
    let mut fields = mapping.split(' ');
    let permissions = fields.nth(1)?;
    if !permissions.ends_with('s') {
        return None;
    }
    fields.nth(2)?.parse().ok()
}

/// The locks that a process holds on a file, by which a database can be told from a program that saves.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Locks {
    pub has_any: bool,
    /// Whether one of them leaves out the file's start, as SQLite's do.
    pub has_range: bool,
}

impl ProcessId {
    /// This resolves no path, and waits for nothing that the process holds.
    pub fn locks_on(&self, ino: u64) -> Locks {
        let mut locks = Locks::default();
        for info in descriptors(self.pid).filter_map(Descriptor::info) {
            for line in info.locks() {
                // The line ends with the file, as `major:minor:inode`, and the first and last bytes that are locked.
                let fields: Vec<_> = line.split_whitespace().collect();
                if let [.., file, start, _] = fields[..]
                    && file.rsplit(':').next() == Some(&ino.to_string())
                {
                    locks.has_any = true;
                    locks.has_range |= start != "0";
                }
            }
        }
        locks
    }
}
