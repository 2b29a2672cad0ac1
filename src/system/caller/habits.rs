//! How a program writes a file, which says whether more may follow a write and who would hear of a late refusal.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::known::{GIT_REPLACES_ANYWAY, Kind, SYSTEM_FOLDERS};
use super::{Process, program};
use crate::system::git::Invocation;

#[derive(Debug, Clone, Copy, Default)]
pub struct Habits {
    pub is_shell: bool,
    /// Whether it fails when `close` does, and so hears of a refusal that comes that late.
    pub checks_close: bool,
    /// Whether it only changes a file's size, as `truncate` does, so that no write will follow.
    pub only_resizes: bool,
    /// Whether, when it can't unlink a file, it goes on to rename a new one over it.
    pub replaces_anyway: bool,
}

impl Habits {
    pub(super) fn of(process: &Process) -> Self {
        let is_in_system_folder = SYSTEM_FOLDERS.iter().any(|folder| process.exe.parent() == Some(Path::new(folder)));
        let file_name = process.exe.file_name().unwrap_or_default().as_bytes();
        Self {
            is_shell: program::is_shell(process),
            checks_close: is_in_system_folder && Kind::ChecksClose.fits(file_name),
            only_resizes: program::is_kind(process, Kind::OnlyResizes),
            replaces_anyway: process.is_git() && GIT_REPLACES_ANYWAY.contains(&&*Invocation::parse(&process.args).verb),
        }
    }
}
