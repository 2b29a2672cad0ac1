//! How a program writes a file, which says whether more may follow a write and who would hear of a late refusal.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::known::{GIT_REPLACES_ANYWAY, SYSTEM_FOLDERS, Trait};
use super::{Process, program};
use crate::system::git::Invocation;

#[derive(Debug, Clone, Copy, Default)]
pub struct Habits {
    pub is_shell: bool,
    pub checks_close: bool,
    pub only_resizes: bool,
    /// When it can't unlink a file, it goes on to rename a new one over it.
    pub replaces_anyway: bool,
}

impl Habits {
    pub(super) fn of(process: &Process) -> Self {
        let is_the_systems = SYSTEM_FOLDERS.iter().any(|folder| process.exe.parent() == Some(Path::new(folder)));
        let file_name = process.exe.file_name().unwrap_or_default().as_bytes();
        Self {
            is_shell: program::is_shell(process),
            checks_close: is_the_systems && Trait::ChecksClose.fits(file_name),
            only_resizes: program::has(process, Trait::OnlyResizes),
            replaces_anyway: process.is_git() && GIT_REPLACES_ANYWAY.contains(&&*Invocation::parse(&process.args).verb),
        }
    }
}
