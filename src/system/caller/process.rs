//! One process, as `/proc` shows it.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;

use bstr::ByteSlice;
use procfs::FromRead;
use procfs::process::{Stat, StatFlags};
use serde::{Deserialize, Serialize};

/// The environment variable that names a session.
pub const SESSION_VARIABLE: &str = "ORTAK_SESSION";

/// This is far more than any real chain of processes has. It only keeps the walk finite.
const MAX_ANCESTORS: usize = 4096;

/// A pid with its start time, which tells it from a later process with the same number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// When it started, in clock ticks after boot.
    pub started: u64,
}

impl ProcessId {
    /// The process with this pid, or the one that has a thread with it.
    pub fn of(pid: u32) -> Option<Self> {
        Status::of_thread(pid).map(|status| status.id)
    }

    pub fn parent(&self) -> Option<Self> {
        self.status()?.parent().map(|parent| parent.id)
    }

    pub(super) fn status(&self) -> Option<Status> {
        Status::of(self.pid).filter(|status| status.id == *self)
    }

    pub fn cwd(&self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/cwd", self.pid)).ok()
    }

    /// A variable as it was when the program started.
    pub fn variable(&self, name: &str) -> Option<Vec<u8>> {
        let environ = read(self.pid, "environ")?;
        environ
            .split_str("\0")
            .find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
            .map(<[u8]>::to_vec)
    }

    pub(super) fn session_variable(&self) -> Option<Vec<u8>> {
        self.variable(SESSION_VARIABLE)
    }
}

/// What `/proc/<pid>/stat` says.
#[derive(Debug, Clone)]
pub(super) struct Status {
    pub id: ProcessId,
    /// Whether it was forked, with no `exec` since.
    pub is_fork: bool,
    /// Where the program and its environment lie in memory. A fork keeps this and an `exec` changes it.
    pub layout: [u64; 3],
    parent: u32,
    pub job: Job,
    pub name: String,
    pub exited: bool,
    pub is_asleep: bool,
}

/// How a shell sets one command apart from the next.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Job {
    /// The kernel's session, which has nothing to do with ortak's.
    session: i32,
    /// The process group counts only on a terminal, where a shell gives each command its own.
    group: Option<i32>,
}

impl Status {
    pub fn of(pid: u32) -> Option<Self> {
        let stat = Stat::from_read(read(pid, "stat")?.as_slice()).ok()?;
        Some(Self {
            id: ProcessId { pid, started: stat.starttime },
            is_fork: stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0,
            layout: [stat.startcode, stat.startstack, stat.env_start.unwrap_or_default()],
            parent: stat.ppid.unsigned_abs(),
            job: Job { session: stat.session, group: if stat.tty_nr == 0 { None } else { Some(stat.pgrp) } },
            // A main thread that ends before the others shows as a zombie too.
            exited: matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1,
            is_asleep: stat.state == 'S',
            name: stat.comm,
        })
    }

    /// The process and its ancestors, nearest first. The list is empty once the process is gone.
    pub fn lineage(process: ProcessId) -> Vec<Self> {
        std::iter::successors(process.status(), Self::parent).take(MAX_ANCESTORS).collect()
    }

    /// The status of the process that has this thread.
    pub fn of_thread(tid: u32) -> Option<Self> {
        Self::of(field(&read(tid, "status")?, "Tgid:")?.parse().ok()?)
    }

    pub fn has_terminal(&self) -> bool {
        self.job.group.is_some()
    }

    /// Whether it has left the kernel's session of its parent, or has lost that parent, as a daemon has.
    pub fn is_adrift(&self) -> bool {
        self.parent().is_none_or(|parent| parent.id.pid == 1 || parent.job.session != self.job.session)
    }

    pub fn parent(&self) -> Option<Self> {
        // A parent younger than its child is a stranger that got the pid just now.
        Self::of(self.parent).filter(|parent| parent.id.started <= self.id.started)
    }
}

/// Whether `/proc` numbers processes as this pid namespace does, which is how the kernel names a mount's callers.
pub fn has_own_proc() -> bool {
    let Ok(status) = fs::read("/proc/self/status") else { return false };
    // It lists this process's number in each namespace, from that of `/proc` down.
    field(&status, "NSpid:").or(field(&status, "Pid:")) == Some(&std::process::id().to_string())
}

/// The numbers that name entries in a folder of `/proc`. A folder that can't be read has none.
pub(super) fn numbered_entries(folder: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub(super) fn open(pid: u32, name: &str) -> Option<File> {
    File::open(format!("/proc/{pid}/{name}")).ok()
}

pub(super) fn read(pid: u32, name: &str) -> Option<Vec<u8>> {
    // These files say that they are empty; `take` keeps `read_to_end` from asking for their size.
    let mut bytes = Vec::with_capacity(4096);
    open(pid, name)?.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// The value in a file of `Name: value` lines.
pub(super) fn field<'a>(file: &'a [u8], name: &str) -> Option<&'a str> {
    file.lines().find_map(|line| line.strip_prefix(name.as_bytes()))?.trim_ascii().to_str().ok()
}
