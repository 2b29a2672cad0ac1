//! What a process's open files tell: that it reads one only to copy it, as an editor does for a backup, or to replace it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use bstr::ByteSlice;
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, statx};

use super::process::{field, read};
use super::{Caller, Callers, ProcessId};
use crate::rules::RepoPath;

/// A copy reads its source within this long of making its target.
pub const COPYING_TIME: Duration = Duration::from_secs(2);

impl Callers {
    pub fn has_open(&self, caller: &Caller, path: &RepoPath) -> bool {
        let file = self.root.join(path.as_path());
        caller.process.id.descriptors().any(|(_, entry)| fs::read_link(entry.path()).is_ok_and(|target| target == file))
    }

    /// The file that a new one is to be renamed over, as by `sed -i`: the one beside it that the program was told to
    /// open and has open, or that it is named after.
    pub fn is_replacing(&self, caller: &Caller, new: &RepoPath) -> Option<RepoPath> {
        let is_named = |path: &RepoPath| caller.process.args.iter().skip(1).any(|arg| arg.ends_with(path.name()));
        let in_checkout =
            |file: PathBuf| RepoPath::new(file.strip_prefix(&self.root).ok()?.as_os_str().as_encoded_bytes()).ok();
        let open =
            caller.process.id.descriptors().filter_map(|(_, entry)| in_checkout(fs::read_link(entry.path()).ok()?));
        let namesake = new.as_bytes().rsplit_once_str(".tmp.").and_then(|(file, _)| RepoPath::new(file).ok());
        open.filter(|path| path.parent() == new.parent() && is_named(path))
            .last()
            .filter(|_| !is_named(new))
            .or(namesake)
    }
}

impl ProcessId {
    /// Its descriptors, but for the three standard ones.
    fn descriptors(&self) -> impl Iterator<Item = (u32, fs::DirEntry)> {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.pid)).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok().filter(|&number| number > 2)?, entry)))
    }

    /// Whether it has just made a file, has it open for writing only, and has written nothing to it yet.
    pub fn is_about_to_fill_a_file(&self) -> bool {
        self.descriptors().any(|(number, entry)| {
            let info = read(self.pid, &format!("fdinfo/{number}")).unwrap_or_default();
            let flags = field(&info, "flags:").and_then(|flags| i32::from_str_radix(flags, 8).ok()).unwrap_or_default();
            flags & (libc::O_ACCMODE | libc::O_APPEND) == libc::O_WRONLY
                && field(&info, "pos:") == Some("0")
                && is_fresh_file(&entry.path())
        })
    }
}

/// An editor may hold an empty log open for hours. This takes what the kernel has cached, so it asks no FUSE daemon.
fn is_fresh_file(descriptor: &Path) -> bool {
    let Ok(stat) = statx(CWD, descriptor, AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE | StatxFlags::CTIME) else {
        return false;
    };
    let changed =
        UNIX_EPOCH + Duration::new(stat.stx_ctime.tv_sec.try_into().unwrap_or_default(), stat.stx_ctime.tv_nsec);
    FileType::from_raw_mode(stat.stx_mode.into()).is_file() && changed.elapsed().unwrap_or_default() < COPYING_TIME
}
