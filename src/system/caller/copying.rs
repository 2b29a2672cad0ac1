//! What a process's open files tell: that it reads one only to copy it, as an editor does for a backup, or to replace it.

use std::path::Path;

use bstr::ByteSlice;

use super::descriptors::{Descriptor, descriptors};
use super::{Caller, Callers, ProcessId};
use crate::rules::{LIMITS, RepoPath};
use crate::system::syscalls;

impl Callers {
    pub fn has_open(&self, caller: &Caller, path: &RepoPath) -> bool {
        let file = self.root.join(path.as_path());
        caller.process.id.descriptors().any(|descriptor| descriptor.target().as_ref() == Some(&file))
    }

    /// Finds the file that a new one is to be renamed over. That is the one beside it that the program was given by
    /// name and has open, as with `sed -i`. Failing that, it is the one that the new file is named after.
    pub fn is_replacing(&self, caller: &Caller, new: &RepoPath) -> Option<RepoPath> {
        let mut replaced = None;
        for descriptor in caller.process.id.descriptors() {
            if let Some(path) = self.path_in_checkout(descriptor)
                && path.parent() == new.parent()
                && is_among_arguments(caller, &path)
            {
                replaced = Some(path);
            }
        }
        // A new file that the program was given by name is its output, and no temporary file.
        if replaced.is_some() && !is_among_arguments(caller, new) {
            return replaced;
        }
        let (namesake, _) = new.as_bytes().rsplit_once_str(".tmp.")?;
        RepoPath::new(namesake).ok()
    }

    /// The file in the checkout that the caller's standard input comes from.
    pub fn standard_input(&self, caller: &Caller) -> Option<RepoPath> {
        self.path_in_checkout(Descriptor { pid: caller.process.id.pid, number: 0 })
    }

    fn path_in_checkout(&self, descriptor: Descriptor) -> Option<RepoPath> {
        let file = descriptor.target()?;
        RepoPath::new(file.strip_prefix(&self.root).ok()?.as_os_str().as_encoded_bytes()).ok()
    }
}

fn is_among_arguments(caller: &Caller, path: &RepoPath) -> bool {
    caller.process.args.iter().skip(1).any(|arg| arg.ends_with(path.name()))
}

impl ProcessId {
    /// Lists its descriptors, apart from the three standard ones.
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
    stat.is_file && stat.changed.elapsed().unwrap_or_default() < LIMITS.next_step
}
