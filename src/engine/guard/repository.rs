//! An agent can't delete the repository, and nobody moves it away under agents. git's own housekeeping passes, and so
//! does any client's.

use bstr::{BString, ByteSlice};

use super::{Guard, title};
use crate::engine::report::git as report;
use crate::engine::roster::SessionState;
use crate::rules::{RepoPath, Result};
use crate::system::caller::Identity;
use crate::system::git::Invocation;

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
    /// Called before any rename.
    pub fn check_rename(&self, tid: u32, from: &RepoPath, to: &RepoPath) -> Result<()> {
        if self.is_on() && [from, to].iter().any(|path| path.as_bytes() == b".git") {
            self.check_move_away(tid)?;
        }
        // The gate makes this rename, under locks that the guard may need too.
        if self.ledger.is_tracked(from) { self.watch_ref(tid, to, Some(from), || Ok(())) } else { Ok(()) }
    }

    fn check_move_away(&self, tid: u32) -> Result<()> {
        let roster = &self.ledger.roster;
        let actor = self.actor(&self.callers.identify(tid), tid, &".git".into())?;
        let mut agents = roster.agents();
        agents.retain(|agent| roster.state(agent.id) != SessionState::Ended);
        if agents.is_empty() || actor.is(|caller| caller.forced) {
            return Ok(());
        }
        let names: Vec<_> = agents.iter().map(|agent| agent.name.as_str()).collect();
        Err(self.refuse_plainly(&actor, report::moving_away(&title(&actor), &names, actor.session)))
    }

    /// Called before an untracked file or a folder is removed or renamed.
    pub fn check_removal(&self, tid: u32, path: &RepoPath) -> Result<()> {
        self.forget_lock(path);
        if !self.is_on() || path.parts().next() != Some(b".git") {
            return Ok(());
        }
        let caller = self.callers.identify(tid);
        // No rename leads off the mount, so `mv` copies the folder and then deletes it.
        let names_git = |word: &BString| RepoPath::cleaned(word).name() == b".git";
        if caller.process.program == "mv" && caller.process.args.iter().rev().skip(1).any(names_git) {
            self.check_move_away(tid)?;
        }
        if !is_part(path) {
            return Ok(());
        }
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
