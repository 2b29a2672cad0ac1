//! Looks through every process for those that matter to a mount.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Process;
use super::process::Status;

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
