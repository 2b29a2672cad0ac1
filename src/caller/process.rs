//! One process, as `/proc` shows it.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use procfs::FromRead;
use procfs::process::{Stat, StatFlags};
use serde::{Deserialize, Serialize};

use super::{SESSION_VARIABLE, program};
use crate::base::text;

const MAX_COMMAND_LINE: usize = 2000;

/// A pid with its start time, which tells it from a later process with the same number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// Clock ticks after boot.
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
    /// Forked, with no `exec` since.
    pub is_fork: bool,
    /// Where the program and its environment lie in memory. A fork keeps this and an `exec` changes it.
    pub layout: [u64; 3],
    parent: u32,
    name: String,
    pub exited: bool,
}

impl Status {
    pub fn of(pid: u32) -> Option<Self> {
        let stat = Stat::from_read(read(pid, "stat")?.as_slice()).ok()?;
        Some(Self {
            id: ProcessId { pid, started: stat.starttime },
            is_fork: stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0,
            layout: [stat.startcode, stat.startstack, stat.env_start.unwrap_or_default()],
            parent: stat.ppid.unsigned_abs(),
            // A main thread that ends before the others shows as a zombie too.
            exited: matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1,
            name: stat.comm,
        })
    }

    pub fn of_thread(tid: u32) -> Option<Self> {
        Self::of(field(&read(tid, "status")?, "Tgid:")?.parse().ok()?)
    }

    pub fn parent(&self) -> Option<Self> {
        // A parent younger than its child is a stranger that got the pid just now.
        Self::of(self.parent).filter(|parent| parent.id.started <= self.id.started)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Process {
    pub id: ProcessId,
    /// A short name; the script's, for an interpreter that runs one.
    pub program: String,
    /// Empty where the process may not be inspected.
    pub exe: PathBuf,
    pub args: Vec<BString>,
}

impl Process {
    pub(super) fn read(status: &Status) -> Self {
        let link = fs::read_link(format!("/proc/{}/exe", status.id.pid)).unwrap_or_default();
        // An upgrade replaces the file under a running program.
        let exe = link.as_os_str().as_bytes();
        let exe = exe.strip_suffix(b" (deleted)").unwrap_or(exe).to_path_lossy().into_owned();
        let line = read(status.id.pid, "cmdline").unwrap_or_default();
        let args = line.strip_suffix(b"\0").unwrap_or(&line).split_str("\0").map(BString::from).collect();
        Self::new(status.id, exe, args, &status.name)
    }

    pub(super) fn new(id: ProcessId, exe: PathBuf, args: Vec<BString>, fallback_name: &str) -> Self {
        let mut process = Self { id, program: String::new(), exe, args };
        process.program = text::clip(&text::line(program::name(&process).unwrap_or(fallback_name.as_bytes())), 100);
        process
    }

    /// Quoted for a shell, and safe to print.
    pub fn command_line(&self) -> String {
        let mut line = String::new();
        for arg in &self.args {
            if line.len() > MAX_COMMAND_LINE {
                break;
            }
            if !line.is_empty() {
                line.push(' ');
            }
            line.push_str(&text::shell_word(&arg[..arg.len().min(MAX_COMMAND_LINE)]));
        }
        text::clip(&line, MAX_COMMAND_LINE - '…'.len_utf8())
    }

    pub fn is_git(&self) -> bool {
        program::binary_names(self).any(|name| name == b"git")
    }
}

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

/// The pid and program of each other process that passes the test.
pub fn processes_where(mut test: impl FnMut(u32) -> bool) -> Vec<(u32, String)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    pids.filter(|&pid| pid != std::process::id() && test(pid))
        .filter_map(|pid| Some((pid, Process::read(&Status::of(pid)?).program)))
        .collect()
}

pub(super) fn open(pid: u32, name: &str) -> Option<File> {
    File::open(format!("/proc/{pid}/{name}")).ok()
}

pub(super) fn read(pid: u32, name: &str) -> Option<Vec<u8>> {
    // These files claim to be empty; `take` keeps `read_to_end` from asking for their size.
    let mut bytes = Vec::with_capacity(4096);
    open(pid, name)?.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// The value in a file of `Name: value` lines.
pub(super) fn field<'a>(file: &'a [u8], name: &str) -> Option<&'a str> {
    file.lines().find_map(|line| line.strip_prefix(name.as_bytes()))?.trim_ascii().to_str().ok()
}
