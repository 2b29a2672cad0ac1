//! Judges a change to git's refs by what `HEAD` and the stash would be afterwards, whoever makes it.

use bstr::{BString, ByteSlice};
use git2::Oid;

use super::dropping::Scope;
use super::files::Replacement;
use super::{Guard, Memory, branch_ref, invocation, is_forced, runs_git, title};
use crate::engine::ledger;
use crate::engine::report::git::{self as report, Harm, Stage};
use crate::engine::roster::{Actor, SessionState};
use crate::rules::{RepoPath, Result, text};
use crate::system::AsOid;
use crate::system::caller::ProcessId;
use crate::system::git::{Head, Refs, Swap};
use crate::system::memo::{Inherited, Topic};

/// How many of the branches that agents have left are remembered.
const MAX_LEFT: usize = 16;

/// A path's name in `.git`, if it lies there.
pub(super) fn name_in_git(path: &RepoPath) -> Option<&[u8]> {
    path.as_bytes().strip_prefix(b".git/")
}

/// Whether that file can say where `HEAD` is, or what the stash holds.
pub(super) fn holds_refs(name: &[u8]) -> bool {
    matches!(name, b"HEAD" | b"packed-refs" | b"refs/stash" | b"logs/refs/stash" | b"reftable/tables.list")
        || (name.starts_with(b"refs/heads/") && !name.ends_with(b".lock"))
}

/// One process's move of `HEAD`.
#[derive(PartialEq)]
pub(super) struct HeadMove {
    process: ProcessId,
    from: Option<Oid>,
    to: Head,
}

/// A branch that has lost its name, with the commit that it was at.
#[derive(Clone)]
pub(super) struct DeletedBranch {
    name: BString,
    tip: Oid,
}

/// The next daemon is left a deleted branch's name, and its tip in hex.
pub type DeletedBranchMemo = Option<(BString, String)>;

/// The refs that the guard watches, at one moment.
#[derive(PartialEq)]
struct State {
    head: Head,
    stash: Vec<Oid>,
    /// The tips of the branches that agents have switched away from.
    left: Vec<Option<Oid>>,
}

/// Reads the state as it would be with the files in `swaps` replaced.
fn state(refs: &Refs, left: &[BString], swaps: &[Swap]) -> Result<State> {
    let left = left.iter().map(|branch| refs.target(&branch_ref(branch), swaps)).collect();
    Ok(State { head: refs.head(swaps)?, stash: refs.stash(swaps)?, left })
}

/// What to call the branch that `HEAD` is on in a message.
fn branch_title(head: &Head) -> String {
    match &head.branch {
        Some(branch) => text::line(branch.as_bytes()),
        None => "a detached HEAD".to_owned(),
    }
}

impl Guard {
    /// Runs a change to one of the repository's files of refs, unless it does harm.
    pub(super) fn watch_refs(&self, edit: &Replacement, name: &[u8], act: impl FnOnce() -> Result<()>) -> Result<()> {
        let refs = self.sources.project.refs();
        let left = self.memory.lock().left.clone();
        self.check_return(edit, name)?;
        // git can mend refs that ortak can't read.
        let Ok(before) = state(refs, &left, edit.before(name).as_slice()) else { return act() };
        let after = state(refs, &left, &[(name, edit.content)]);
        if after.as_ref().is_ok_and(|after| *after == before) {
            return act();
        }
        let actor = self.actor_of_thread(edit.tid, edit.path)?;
        let is_judged = self.is_on() && !is_forced(&actor);
        let Ok(after) = after else {
            if is_judged && actor.session.is_agent() && invocation(&actor).is_none() {
                return Err(self.refuse_plainly(&actor, report::garbling(&title(&actor), edit.path)));
            }
            return act();
        };
        if is_judged {
            self.check_head(&actor, &before.head, &after.head)?;
            self.check_left(&actor, &left, &before, &after)?;
            let taken: Vec<_> = before.stash.iter().copied().filter(|entry| !after.stash.contains(entry)).collect();
            self.check_stash(&actor, &before.stash, &taken, Stage::Late)?;
        }
        act()?;
        self.note_deletion(&actor, &before, &after);
        if let Err(error) = self.follow(&actor, &before, &after) {
            tracing::warn!("can't follow a change of git's refs: {error}");
        }
        Ok(())
    }

    /// A branch that takes the shared one's name must have what that had.
    fn check_return(&self, edit: &Replacement, name: &[u8]) -> Result<()> {
        let Some(deleted) = self.memory.lock().deleted.clone() else { return Ok(()) };
        let refs = self.sources.project.refs();
        let Some(new) = refs.target(&branch_ref(&deleted.name), &[(name, edit.content)]) else {
            return Ok(());
        };
        let actor = self.actor_of_thread(edit.tid, edit.path)?;
        if self.is_on() && !is_forced(&actor) {
            self.check_dropped(&actor, deleted.tip, Some(new), Scope::Branch, Stage::Late)?;
        }
        Ok(())
    }

    /// A branch stays everyone's while an agent has `HEAD` elsewhere, as it does during a rebase.
    fn check_left(&self, actor: &Actor, left: &[BString], before: &State, after: &State) -> Result<()> {
        for (place, branch) in left.iter().enumerate() {
            if let Some(old) = before.left[place]
                && before.left[place] != after.left[place]
                && before.head.branch.as_ref() != Some(branch)
            {
                // The later ones may be an agent's own, made from commits that other branches have too.
                let scope = if place == 0 { Scope::Branch } else { Scope::MadeHere };
                self.check_dropped(actor, old, after.left[place].or(after.head.commit), scope, Stage::Late)?;
            }
        }
        Ok(())
    }

    /// git writes a ref's log after its lock file and before the rename, so a refusal here leaves no false entry.
    pub fn check_log(&self, tid: u32, path: &RepoPath) -> Result<()> {
        let Some(logged) = name_in_git(path).and_then(|name| name.strip_prefix(b"logs/")) else { return Ok(()) };
        if !(logged == b"HEAD" || logged.starts_with(b"refs/heads/")) || !self.is_on() {
            return Ok(());
        }
        let project = &self.sources.project;
        let Ok(before) = project.head() else { return Ok(()) };
        let current = match &before.branch {
            Some(branch) => branch_ref(branch),
            None => b"HEAD".to_vec(),
        };
        if logged != b"HEAD" && logged != current {
            return Ok(());
        }
        // The lock file holds what the ref is about to become.
        let lock_path = RepoPath::from(".git").join(&[&current[..], b".lock"].concat());
        let Some(lock) = self.read(&lock_path) else { return Ok(()) };
        let Ok(after) = project.refs().head(&[(&current[..], Some(&lock[..]))]) else { return Ok(()) };
        if after.commit.is_none() {
            return Ok(());
        }
        let actor = self.actor_of_thread(tid, path)?;
        if is_forced(&actor) {
            return Ok(());
        }
        self.check_head(&actor, &before, &after)
    }

    /// Judges a switch to another branch, or a move of the current one.
    fn check_head(&self, actor: &Actor, before: &Head, after: &Head) -> Result<()> {
        // Renaming a branch deletes it, and then points `HEAD` at the new one.
        if before == after || runs_git(actor, "branch") {
            return Ok(());
        }
        let this_move = actor.process().map(|process| HeadMove { process, from: before.commit, to: after.clone() });
        if this_move.is_some() && self.memory.lock().passed == this_move {
            return Ok(());
        }
        ledger::finish_moves(&self.ledger)?;
        // A client that takes no lock may have left the branch's file empty for now.
        if self.sources.project.head().is_ok() {
            ledger::follow_head(&self.ledger)?;
        }
        if before.branch != after.branch {
            if !self.memory.lock().has_cleared(actor) {
                let risks = self.risks_of_a_switch(actor.session)?;
                self.refuse_for(actor, Harm::MovesHead(Stage::Late), &risks)?;
            }
        } else if actor.session.is_agent() {
            let Some(new) = after.commit else {
                let report = report::deletion(&title(actor), "the branch that is checked out");
                return Err(self.refuse_plainly(actor, report));
            };
            self.check_commit(actor, before.commit, new)?;
            self.check_rewind(actor, before, new, Scope::Branch, Stage::Late)?;
        }
        self.memory.lock().passed = this_move;
        Ok(())
    }

    /// An agent may take only its own entries out of the stash.
    pub(super) fn check_stash(&self, actor: &Actor, stash: &[Oid], taken: &[Oid], stage: Stage) -> Result<()> {
        if !actor.session.is_agent() || taken.is_empty() {
            return Ok(());
        }
        let roster = &self.roster;
        let mut newest_own = None;
        let mut first_foreign = None;
        for (place, entry) in stash.iter().enumerate() {
            let maker = self.journal.read()?.maker(*entry)?;
            if maker.is_some_and(|maker| roster.lead(maker) == roster.lead(actor.session)) {
                newest_own.get_or_insert(place);
            } else if taken.contains(entry) {
                first_foreign.get_or_insert((place, maker));
            }
        }
        let Some((place, maker)) = first_foreign else { return Ok(()) };
        let maker = maker.map(|maker| roster.name(maker));
        Err(self.refuse_plainly(actor, report::stash(&title(actor), place, maker, newest_own, stage)))
    }

    /// The branch that a person chooses is the only shared one.
    fn note_switch(&self, actor: &Actor, from: Option<&BString>) {
        let Memory { left, left_memo, .. } = &mut *self.memory.lock();
        if !actor.session.is_agent() {
            left.clear();
        } else if let Some(from) = from
            && !left.contains(from)
        {
            if left.len() == MAX_LEFT {
                // The first is the shared branch, so the second oldest goes.
                left.remove(1);
            }
            left.push(from.clone());
        }
        left_memo.set(Topic::LeftBranches, left);
    }

    fn set_deleted(&self, deleted: Option<DeletedBranch>) {
        let noted: DeletedBranchMemo = deleted.as_ref().map(|branch| (branch.name.clone(), branch.tip.to_string()));
        let mut memory = self.memory.lock();
        memory.deleted_memo.set(Topic::DeletedBranch, &noted);
        memory.deleted = deleted;
    }

    fn branch_exists(&self, branch: &[u8]) -> bool {
        self.sources.project.refs().target(&branch_ref(branch), &[]).is_some()
    }

    /// Remembers what the shared branch had when an agent took its name away, until the name is back or a person switches.
    fn note_deletion(&self, actor: &Actor, before: &State, after: &State) {
        let memory = self.memory.lock();
        let first_left = memory.left.first().cloned();
        let deleted = memory.deleted.clone();
        drop(memory);
        let is_agent = actor.session.is_agent();
        if let Some(deleted) = deleted {
            let has_person_switched = !is_agent && before.head.branch != after.head.branch;
            if self.branch_exists(&deleted.name) || has_person_switched {
                self.set_deleted(None);
            }
            return;
        }
        // The shared branch is the first that an agent has left, or else the current one.
        let (shared, tip) = match first_left {
            Some(branch) => (Some(branch), before.left.first().copied().flatten()),
            None => (before.head.branch.clone(), before.head.commit),
        };
        if is_agent
            && let Some(name) = shared
            && let Some(tip) = tip
            && !self.branch_exists(&name)
        {
            self.set_deleted(Some(DeletedBranch { name, tip }));
        }
    }

    /// Judges a command that is about to set the ref `name`, in case that is the shared branch while it is deleted or
    /// isn't checked out.
    pub(super) fn check_shared_name(&self, actor: &Actor, name: &[u8], new: Oid) -> Result<()> {
        let Some(branch) = name.strip_prefix(b"refs/heads/") else { return Ok(()) };
        let memory = self.memory.lock();
        let is_first_left = memory.left.first().is_some_and(|shared| shared == branch);
        let deleted = memory.deleted.clone();
        drop(memory);
        let old = match deleted {
            Some(deleted) if deleted.name == branch => Some(deleted.tip),
            _ if is_first_left => self.sources.project.refs().target(name, &[]),
            _ => None,
        };
        let Some(old) = old else { return Ok(()) };
        self.check_dropped(actor, old, Some(new), Scope::Branch, Stage::Early)
    }

    /// Takes over the branches that the last daemon knew to be left.
    pub fn inherit(&self, inherited: &Inherited) -> Result<()> {
        let deleted: DeletedBranchMemo = inherited.all(Topic::DeletedBranch)?.pop().flatten();
        if let Some((name, tip)) = deleted {
            self.set_deleted(Some(DeletedBranch { name, tip: tip.oid()? }));
        }
        let Memory { left, left_memo, .. } = &mut *self.memory.lock();
        *left = inherited.all(Topic::LeftBranches)?.pop().unwrap_or_default();
        left_memo.set(Topic::LeftBranches, left);
        Ok(())
    }

    /// Records who made a new commit or entry, and tells of a switch.
    fn follow(&self, actor: &Actor, before: &State, after: &State) -> Result<()> {
        ledger::follow_head(&self.ledger)?;
        let has_switched = before.head.branch != after.head.branch;
        let mut made = Vec::new();
        if after.stash.len() > before.stash.len() {
            made.extend(after.stash.first().copied());
        }
        if !has_switched
            && let Some(new) = after.head.commit
            && Some(new) != before.head.commit
            && self.makes(actor, before.head.commit, new)?
        {
            made.push(new);
        }
        for commit in made {
            self.journal.write(|journal| journal.add_commit(commit, actor.session))?;
        }
        if has_switched {
            self.note_switch(actor, before.head.branch.as_ref());
            // A rebase leaves the branch and comes back to it.
            if !runs_git(actor, "rebase") {
                self.tell_of_switch(actor, &before.head, &after.head)?;
            }
        }
        Ok(())
    }

    fn tell_of_switch(&self, actor: &Actor, before: &Head, after: &Head) -> Result<()> {
        let roster = &self.roster;
        let news = format!(
            "{} switched the shared checkout from {} to {}. Your commits go there now, and files may have changed.",
            roster.name(actor.session),
            branch_title(before),
            branch_title(after)
        );
        for agent in roster.agents() {
            if agent.id != actor.session && roster.state(agent.id) != SessionState::Ended {
                roster.send(agent.id, None, &news)?;
            }
        }
        Ok(())
    }
}
