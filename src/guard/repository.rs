//! An agent can't delete the repository. git's own housekeeping passes, and so does any client's.

use bstr::ByteSlice;

use super::{Guard, title};
use crate::base::{RepoPath, Result};
use crate::caller::Identity;
use crate::git::Invocation;
use crate::report::git as report;

/// Whether git would miss this file or folder. Locks, temporary files, hooks and the state of a merge are no part.
fn is_part(path: &RepoPath) -> bool {
    let Some(name) = path.below(&".git".into()) else { return false };
    let (top, last) = (name.split_str("/").next().unwrap_or_default(), path.name());
    let is_temporary = last.ends_with(b".lock")
        || (top == b"objects" && (last.contains_str("tmp") || last.starts_with(b"pack_git2_")));
    let parts =
        "HEAD config index objects refs packed-refs reftable logs shallow modules lfs worktrees info ortak-store";
    !is_temporary && (name.is_empty() || parts.split(' ').any(|part| part.as_bytes() == top))
}

impl Guard {
    /// Called before an untracked file or a folder is removed or renamed.
    pub fn check_removal(&self, tid: u32, path: &RepoPath) -> Result<()> {
        if !self.is_on() || !is_part(path) {
            return Ok(());
        }
        let caller = self.callers.identify(tid);
        let is_gits =
            caller.process.is_git() || caller.process.program.starts_with("git-") || self.ledger.clients.has_lock(tid);
        // git deletes a branch's log before the branch, for which the refusal would come too late.
        let is_current_log = || {
            let (branch, head) = (path.below(&".git/logs/refs/heads".into()), self.ledger.sources.project.head());
            branch.is_some_and(|branch| head.is_ok_and(|head| head.branch.is_some_and(|it| it == branch)))
                && Invocation::parse(&caller.process.args).verb != "branch"
        };
        if (is_gits && !is_current_log()) || !matches!(caller.identity, Identity::Agent(_)) {
            return Ok(());
        }
        let actor = self.actor(&caller, tid, path)?;
        Err(self.refuse_plainly(
            &actor,
            report::deletion(&title(&actor), &format!("{path}, which is part of the repository")),
        ))
    }
}
