//! Whether a process reads a file only to copy it, as an editor does for the backup of one that it is saving.

use std::fs;

use super::process::{field, read};
use super::{Caller, Callers, ProcessId};
use crate::base::RepoPath;

impl Callers {
    pub fn has_open(&self, caller: &Caller, path: &RepoPath) -> bool {
        let file = self.root.join(path.as_path());
        caller.process.id.descriptors().any(|(_, entry)| fs::read_link(entry.path()).is_ok_and(|target| target == file))
    }
}

impl ProcessId {
    /// Its descriptors, but for the three standard ones.
    fn descriptors(&self) -> impl Iterator<Item = (u32, fs::DirEntry)> {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.pid)).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok().filter(|&number| number > 2)?, entry)))
    }

    /// Whether it has a file open for writing only, and has written nothing to it yet. This resolves no path.
    pub fn is_about_to_fill_a_file(&self) -> bool {
        self.descriptors().any(|(number, entry)| {
            let info = read(self.pid, &format!("fdinfo/{number}")).unwrap_or_default();
            let flags = field(&info, "flags:").and_then(|flags| i32::from_str_radix(flags, 8).ok()).unwrap_or_default();
            let is_file = |target: std::path::PathBuf| {
                target.is_absolute() && !target.starts_with("/dev/pts") && target.parent() != Some("/dev".as_ref())
            };
            flags & (libc::O_ACCMODE | libc::O_APPEND) == libc::O_WRONLY
                && field(&info, "pos:") == Some("0")
                && fs::read_link(entry.path()).is_ok_and(is_file)
        })
    }
}
