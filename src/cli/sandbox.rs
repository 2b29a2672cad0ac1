//! What can't be done from inside an agent's sandbox, where git's folder and the home folder are read-only.
//!
//! The daemon doesn't do it for the caller: that would run hooks and checks outside the sandbox.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

use crate::rules::{Error, Result, text};

/// Fails before anything is changed. `git_dir` is the repository's folder.
pub fn require_outside(git_dir: &Path) -> Result<()> {
    if access(git_dir, AccessFlags::W_OK) != Err(Errno::EROFS) {
        return Ok(());
    }
    let cause = format!("{} is read-only here, as it is in Codex's sandbox, so nothing was done", git_dir.display());
    Err(explain(Error::with_errno(Errno::EROFS, cause)))
}

/// Says how to get it done, if a read-only folder is the cause.
pub fn explain(error: Error) -> Error {
    if !error.is(Errno::EROFS) {
        return error;
    }
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| text::shell_word(word.as_bytes())).collect();
    error.hint(format!(
        "Run it again outside the sandbox (in Codex, with sandbox_permissions \"require_escalated\"): ortak {}",
        words.join(" ")
    ))
}
