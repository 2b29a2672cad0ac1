//! What a process's open files tell: that it reads one only to copy it, as an editor does for a backup, or to replace it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;

use super::descriptors::{Descriptor, descriptors};
use super::{Caller, Callers, ProcessId};
use crate::rules::RepoPath;
use crate::system::syscalls;

/// A copy reads its source within this long of making its target.
pub const COPYING_TIME: Duration = Duration::from_secs(2);

impl Callers {
    pub fn has_open(&self, caller: &Caller, path: &RepoPath) -> bool {
        let file = self.root.join(path.as_path());
        caller.process.id.descriptors().any(|descriptor| descriptor.target().as_ref() == Some(&file))
    }

    /// The file that a new one is to be renamed over, as by `sed -i`: the one beside it that the program was told to
    /// open and has open, or that it is named after.
    pub fn is_replacing(&self, caller: &Caller, new: &RepoPath) -> Option<RepoPath> {
        let is_named = |path: &RepoPath| caller.process.args.iter().skip(1).any(|arg| arg.ends_with(path.name()));
        let in_checkout =
            |file: PathBuf| RepoPath::new(file.strip_prefix(&self.root).ok()?.as_os_str().as_encoded_bytes()).ok();
        let open = caller.process.id.descriptors().filter_map(|descriptor| in_checkout(descriptor.target()?));
        let namesake = new.as_bytes().rsplit_once_str(".tmp.").and_then(|(file, _)| RepoPath::new(file).ok());
        open.filter(|path| path.parent() == new.parent() && is_named(path))
            .last()
            .filter(|_| !is_named(new))
            .or(namesake)
    }
}

impl ProcessId {
    /// Its descriptors, but for the three standard ones.
    fn descriptors(&self) -> impl Iterator<Item = Descriptor> {
        descriptors(self.pid).filter(|descriptor| !descriptor.is_standard_stream())
    }

    /// Whether it has just made a file, has it open for writing only, and has written nothing to it yet.
    pub fn is_about_to_fill_a_file(&self) -> bool {
        self.descriptors().any(|descriptor| {
            let Some(info) = descriptor.info() else { return false };
            info.flags().unwrap_or_default() & (libc::O_ACCMODE | libc::O_APPEND) == libc::O_WRONLY
                && info.is_at_start()
                && is_fresh_file(&descriptor.link())
        })
    }
}

/// An editor may hold an empty log open for hours. This takes what the kernel has cached, so it asks no FUSE daemon.
fn is_fresh_file(descriptor: &Path) -> bool {
    let Ok(stat) = syscalls::cached_stat(descriptor) else { return false };
    stat.is_file && stat.changed.elapsed().unwrap_or_default() < COPYING_TIME
}
