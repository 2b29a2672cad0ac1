//! Looks through every process for those that matter to a mount, and through a process's open files.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::process::Status;
use super::{Process, ProcessId};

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
    let is_beneath = |link: &Path| {
        fs::read_link(link).is_ok_and(|file| file.starts_with(root))
            && link.symlink_metadata().is_ok_and(|link| link.mode() & libc::S_IWUSR != 0)
            && link.metadata().is_ok_and(|file| file.dev() == covered_dev && file.nlink() > 0)
    };
    let links = |pid| fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let mut found = processes_where(|pid| links(pid).any(|link| is_beneath(&link.path())));
    found.retain(|(_, program)| program != "ortak");
    found
}

/// The pid and program of each other process that passes the test.
pub fn processes_where(mut test: impl FnMut(u32) -> bool) -> Vec<(u32, String)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    pids.filter(|&pid| pid != std::process::id() && test(pid))
        .filter_map(|pid| Some((pid, Process::read(&Status::of(pid)?).program)))
        .collect()
}

/// The numbers of the inodes, on any filesystem, that a process in sight has open for writing or mapped shared.
/// This asks no filesystem but `/proc`.
pub fn inodes_open_for_writing() -> FxHashSet<u64> {
    let mut inodes = FxHashSet::default();
    let entries = |folder| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let text = |file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    let is_another = |folder: &PathBuf| {
        folder
            .file_name()
            .and_then(|name| name.to_str()?.parse().ok())
            .is_some_and(|pid: u32| pid != std::process::id())
    };
    for process in entries(PathBuf::from("/proc")).filter(is_another) {
        for info in entries(process.join("fdinfo")).map(text) {
            let field = |name, radix| {
                u64::from_str_radix(info.lines().find_map(|it| it.strip_prefix(name))?.trim(), radix).ok()
            };
            inodes.extend(field("ino:", 10).filter(|_| field("flags:", 8).is_some_and(|flags| flags & 3 != 0)));
        }
        let maps = text(process.join("maps"));
        let shared = maps
            .lines()
            .map(|line| Vec::from_iter(line.split(' ').take(5)))
            .filter(|it| it.get(1).is_some_and(|mode| mode.ends_with('s')));
        inodes.extend(shared.filter_map(|fields| fields.get(4)?.parse::<u64>().ok()));
    }
    inodes
}

/// The locks that a process holds on a file, by which a database can be told from a program that saves.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Locks {
    pub has_any: bool,
    /// One of them leaves out the file's start, as SQLite's do.
    pub has_range: bool,
}

impl ProcessId {
    /// This resolves no path, and waits for nothing that the process holds.
    pub fn locks_on(&self, ino: u64) -> Locks {
        let mut locks = Locks::default();
        for entry in fs::read_dir(format!("/proc/{}/fdinfo", self.pid)).into_iter().flatten().flatten() {
            let info = fs::read_to_string(entry.path()).unwrap_or_default();
            // Such as `lock: 1: POSIX  ADVISORY  WRITE 1234 00:2d:5678 1073741824 1073742335`.
            for line in info.lines().filter(|line| line.starts_with("lock:")) {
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
