//! An agent can't delete the repository, and nobody moves it away under agents. git's own housekeeping passes, and so
//! does any client's.

use bstr::ByteSlice;

use super::{Guard, is_forced, title};
use crate::engine::report::git as report;
use crate::engine::roster::SessionState;
use crate::rules::{RepoPath, Result};
use crate::system::caller::{Caller, Identity};
use crate::system::git::Invocation;

/// These are the names in `.git` that hold the repository.
const PARTS: &str =
    "HEAD config index objects refs packed-refs reftable logs shallow modules lfs worktrees info ortak-store";

/// Whether git would miss this file or folder. Locks, temporary files, hooks and the state of a merge are no part.
fn is_part(path: &RepoPath) -> bool {
    let Some(name) = path.below(&".git".into()) else { return false };
    let top = name.split_str("/").next().unwrap_or_default();
    let last = path.name();
    let is_temporary_object = top == b"objects" && (last.contains_str("tmp") || last.starts_with(b"pack_git2_"));
    if last.ends_with(b".lock") || is_temporary_object {
        return false;
    }
    name.is_empty() || PARTS.split(' ').any(|part| part.as_bytes() == top)
}

/// Whether the caller is an `mv` that has `.git` among its sources.
fn is_moving_git(caller: &Caller) -> bool {
    let Some((_target, sources)) = caller.process.args.split_last() else { return false };
    caller.process.is_mv() && sources.iter().any(|word| RepoPath::cleaned(word).name() == b".git")
}

impl Guard {
    /// Call this before any rename.
    pub fn check_rename(&self, tid: u32, from: &RepoPath, to: &RepoPath) -> Result<()> {
        if self.is_on() && (from.as_bytes() == b".git" || to.as_bytes() == b".git") {
            self.check_move_away(tid)?;
        }
        if self.ledger.is_tracked(from) {
            // The gate makes this rename under locks that the guard may need too, so it is only judged here.
            self.watch_ref(tid, to, Some(from), || Ok(()))?;
        }
        Ok(())
    }

    fn check_move_away(&self, tid: u32) -> Result<()> {
        let roster = &self.roster;
        let actor = self.actor_of_thread(tid, &".git".into())?;
        let mut agents = roster.agents();
        agents.retain(|agent| roster.state(agent.id) != SessionState::Ended);
        if agents.is_empty() || is_forced(&actor) {
            return Ok(());
        }
        let names: Vec<_> = agents.iter().map(|agent| agent.name.as_str()).collect();
        Err(self.refuse_plainly(&actor, report::moving_away(&title(&actor), &names, actor.session)))
    }

    /// Call this before an untracked file or a folder is removed or renamed.
    pub fn check_removal(&self, tid: u32, path: &RepoPath) -> Result<()> {
        self.forget_lock(path);
        if !self.is_on() || path.parts().next() != Some(b".git") {
            return Ok(());
        }
        let caller = self.callers.identify(tid);
        // No rename leads off the mount, so `mv` copies the folder and then deletes it.
        if is_moving_git(&caller) {
            self.check_move_away(tid)?;
        }
        if !is_part(path) || !matches!(caller.identity, Identity::Agent(_)) {
            return Ok(());
        }
        let is_client = caller.process.is_git() || caller.process.is_git_helper() || self.ledger.clients.has_lock(tid);
        if is_client && !self.begins_deleting_current_branch(&caller, path) {
            return Ok(());
        }
        let actor = self.actor(&caller, tid, path)?;
        let what = format!("{path}, which is part of the repository");
        Err(self.refuse_plainly(&actor, report::deletion(&title(&actor), &what)))
    }

    /// git deletes a branch's log before the branch, so a refusal for the branch itself would come too late.
    /// `git branch` takes the current branch's log away only to rename it.
    fn begins_deleting_current_branch(&self, caller: &Caller, removed: &RepoPath) -> bool {
        let Some(branch) = removed.below(&".git/logs/refs/heads".into()) else { return false };
        let Ok(head) = self.sources.project.head() else { return false };
        head.branch.is_some_and(|current| current == branch) && Invocation::parse(&caller.process.args).verb != "branch"
    }
}
