//! Judges a change to git's refs by what `HEAD` and the stash would be afterwards, whoever makes it.

use bstr::{BString, ByteSlice};
use git2::Oid;

use super::dropping::Scope;
use super::files::Replacement;
use super::{Guard, Memory, invocation, title};
use crate::engine::ledger;
use crate::engine::report::git::{self as report, Harm, Stage};
use crate::engine::roster::{Actor, SessionState};
use crate::rules::{RepoPath, Result, SessionId, text};
use crate::system::AsOid;
use crate::system::git::{Head, Refs, Swap};
use crate::system::memo::{Inherited, Topic};

/// How many of the branches that agents have left are remembered.
const MAX_LEFT: usize = 16;

/// A path's name in `.git`.
pub(super) fn inner(path: &RepoPath) -> Option<&[u8]> {
    path.as_bytes().strip_prefix(b".git/")
}

/// Whether that file can say where `HEAD` is, or what the stash holds.
pub(super) fn holds_refs(name: &[u8]) -> bool {
    matches!(name, b"HEAD" | b"packed-refs" | b"refs/stash" | b"logs/refs/stash" | b"reftable/tables.list")
        || (name.starts_with(b"refs/heads/") && !name.ends_with(b".lock"))
}

#[derive(PartialEq)]
struct State {
    head: Head,
    stash: Vec<Oid>,
    /// The tips of the branches that agents have switched away from.
    left: Vec<Option<Oid>>,
}

fn state(refs: &Refs, left: &[BString], swaps: &[Swap]) -> Result<State> {
    let left = left.iter().map(|branch| refs.target(&[b"refs/heads/", &branch[..]].concat(), swaps)).collect();
    Ok(State { head: refs.head(swaps)?, stash: refs.stash(swaps)?, left })
}

impl Guard {
    /// Runs a change to one of the repository's files of refs, unless it does harm.
    pub(super) fn watch_refs(&self, edit: &Replacement, name: &[u8], act: impl FnOnce() -> Result<()>) -> Result<()> {
        let refs = self.ledger.sources.project.refs();
        let left = self.memory.lock().left.clone();
        self.check_return(edit, name)?;
        // git can mend refs that ortak can't read.
        let Ok(before) = state(refs, &left, edit.before(name).as_slice()) else { return act() };
        let after = state(refs, &left, &[(name, edit.content)]);
        if after.as_ref().is_ok_and(|after| *after == before) {
            return act();
        }
        let actor = self.actor(&self.callers.identify(edit.tid), edit.tid, edit.path)?;
        let is_judged = self.is_on() && !actor.is(|caller| caller.forced);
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
        self.follow(&actor, &before, &after)
            .unwrap_or_else(|error| tracing::warn!("can't follow a change of git's refs: {error}"));
        Ok(())
    }

    /// A branch that takes the shared one's name must have what that had.
    fn check_return(&self, edit: &Replacement, name: &[u8]) -> Result<()> {
        let Some((branch, old)) = self.memory.lock().deleted.clone() else { return Ok(()) };
        let refs = self.ledger.sources.project.refs();
        let Some(new) = refs.target(&[b"refs/heads/", &branch[..]].concat(), &[(name, edit.content)]) else {
            return Ok(());
        };
        let actor = self.actor(&self.callers.identify(edit.tid), edit.tid, edit.path)?;
        if self.is_on() && !actor.is(|caller| caller.forced) {
            self.check_dropped(&actor, old, Some(new), Scope::Branch, Stage::Late)?;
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
        let is_log = |name: &[u8]| name == b"logs/HEAD" || name.starts_with(b"logs/refs/heads/");
        let project = &self.ledger.sources.project;
        let Some(Ok(before)) = inner(path).filter(|name| is_log(name) && self.is_on()).map(|_| project.head()) else {
            return Ok(());
        };
        let branch = before.branch.as_ref().map(|branch| [b"refs/heads/", &branch[..]].concat());
        let is_own = |name: &[u8]| name == b"logs/HEAD" || name.strip_prefix(b"logs/") == branch.as_deref();
        let name = branch.as_deref().unwrap_or(b"HEAD");
        let lock = self.read(&RepoPath::from(".git").join(&[name, b".lock"].concat()));
        let after = project.refs().head(&[(name, lock.as_deref())]).ok();
        let Some(after) =
            after.filter(|after| lock.is_some() && after.commit.is_some() && inner(path).is_some_and(is_own))
        else {
            return Ok(());
        };
        let actor = self.actor(&self.callers.identify(tid), tid, path)?;
        if actor.is(|caller| caller.forced) { Ok(()) } else { self.check_head(&actor, &before, &after) }
    }

    fn check_head(&self, actor: &Actor, before: &Head, after: &Head) -> Result<()> {
        let passed = actor.process().map(|process| (process, before.commit, after.clone()));
        // Renaming a branch deletes it, and then points `HEAD` at the new one.
        let renames = invocation(actor).is_some_and(|git| git.verb == "branch");
        if before == after || renames || (passed.is_some() && self.memory.lock().passed == passed) {
            return Ok(());
        }
        ledger::finish_moves(&self.ledger)?;
        // A client that takes no lock may have left the branch's file empty for now.
        if self.ledger.sources.project.head().is_ok() {
            ledger::follow_head(&self.ledger)?;
        }
        match after.commit {
            _ if before.branch != after.branch && self.memory.lock().has_cleared(actor) => {}
            _ if before.branch != after.branch => {
                self.refuse_for(actor, Harm::MovesHead(Stage::Late), &self.risks_of_a_switch(actor.session)?)?
            }
            _ if !actor.session.is_agent() => {}
            Some(new) => {
                self.check_commit(actor, before.commit, new)?;
                self.check_rewind(actor, before, new, Scope::Branch, Stage::Late)?;
            }
            None => {
                return Err(
                    self.refuse_plainly(actor, report::deletion(&title(actor), "the branch that is checked out"))
                );
            }
        }
        self.memory.lock().passed = passed;
        Ok(())
    }

    /// An agent may take only its own entries out of the stash.
    pub(super) fn check_stash(&self, actor: &Actor, stash: &[Oid], taken: &[Oid], stage: Stage) -> Result<()> {
        let (roster, mut own, mut anothers) = (&self.ledger.roster, None, None);
        for (place, entry) in stash.iter().enumerate().filter(|_| actor.session.is_agent() && !taken.is_empty()) {
            let maker = self.ledger.journal.read()?.maker(*entry)?;
            if maker.is_some_and(|maker| roster.lead(maker) == roster.lead(actor.session)) {
                own.get_or_insert(place);
            } else if taken.contains(entry) {
                anothers.get_or_insert((place, maker.map(|maker| roster.name(maker))));
            }
        }
        anothers.map_or(Ok(()), |anothers| {
            Err(self.refuse_plainly(actor, report::stash(&title(actor), anothers, own, stage)))
        })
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
                left.remove(1);
            }
            left.push(from.clone());
        }
        left_memo.set(Topic::LeftBranches, left);
    }

    fn set_deleted(&self, deleted: Option<(BString, Oid)>) {
        let mut memory = self.memory.lock();
        memory.deleted_memo.set(Topic::DeletedBranch, &deleted.as_ref().map(|(branch, tip)| (branch, tip.to_string())));
        memory.deleted = deleted;
    }

    /// Remembers what the shared branch had when an agent took its name away, until the name is back or a person switches.
    fn note_deletion(&self, actor: &Actor, before: &State, after: &State) {
        let (shared, deleted) = {
            let memory = self.memory.lock();
            (memory.left.first().cloned(), memory.deleted.clone())
        };
        let (branch, tip) = match shared {
            Some(branch) => (Some(branch), before.left.first().copied().flatten()),
            None => (before.head.branch.clone(), before.head.commit),
        };
        let refs = self.ledger.sources.project.refs();
        let exists = |branch: &BString| refs.target(&[b"refs/heads/", &branch[..]].concat(), &[]).is_some();
        if let Some((branch, _)) = deleted {
            if exists(&branch) || (!actor.session.is_agent() && before.head.branch != after.head.branch) {
                self.set_deleted(None);
            }
        } else if let (Some(branch), Some(tip)) = (branch, tip)
            && actor.session.is_agent()
            && !exists(&branch)
        {
            self.set_deleted(Some((branch, tip)));
        }
    }

    /// For a command that is about to set a branch which isn't checked out.
    pub(super) fn check_shared_name(&self, actor: &Actor, name: &[u8], new: Oid) -> Result<()> {
        let (shared, deleted) = {
            let memory = self.memory.lock();
            (memory.left.first().cloned(), memory.deleted.clone())
        };
        let branch = name.strip_prefix(b"refs/heads/").map(BString::from);
        let old = match deleted {
            Some((deleted, tip)) if Some(&deleted) == branch.as_ref() => Some(tip),
            _ if shared.is_some() && shared == branch => self.ledger.sources.project.refs().target(name, &[]),
            _ => None,
        };
        old.map_or(Ok(()), |old| self.check_dropped(actor, old, Some(new), Scope::Branch, Stage::Early))
    }

    /// Takes over the branches that the last daemon knew to be left.
    pub fn inherit(&self, inherited: &Inherited) -> Result<()> {
        let deleted: Option<(BString, String)> = inherited.all(Topic::DeletedBranch)?.pop().flatten();
        if let Some((branch, tip)) = deleted {
            self.set_deleted(Some((branch, tip.oid()?)));
        }
        let Memory { left, left_memo, .. } = &mut *self.memory.lock();
        *left = inherited.all(Topic::LeftBranches)?.pop().unwrap_or_default();
        left_memo.set(Topic::LeftBranches, left);
        Ok(())
    }

    /// Records who made a new commit or entry, and tells of a switch.
    fn follow(&self, actor: &Actor, before: &State, after: &State) -> Result<()> {
        let (ledger, verb) = (&self.ledger, invocation(actor).map(|git| git.verb).unwrap_or_default());
        ledger::follow_head(ledger)?;
        let mut made: Vec<_> =
            after.stash.first().filter(|_| after.stash.len() > before.stash.len()).copied().into_iter().collect();
        if let Some(new) =
            after.head.commit.filter(|&new| Some(new) != before.head.commit && before.head.branch == after.head.branch)
        {
            made.extend(self.makes(actor, before.head.commit, new)?.then_some(new));
        }
        made.iter()
            .try_for_each(|&commit| ledger.journal.write(|journal| journal.add_commit(commit, actor.session)))?;
        if before.head.branch != after.head.branch {
            self.note_switch(actor, before.head.branch.as_ref());
        }
        // A rebase leaves the branch and comes back to it.
        if before.head.branch == after.head.branch || verb == "rebase" {
            return Ok(());
        }
        let name = |branch: &Option<BString>| {
            branch.as_ref().map_or("a detached HEAD".to_owned(), |it| text::line(it.as_bytes()))
        };
        let (who, from, to) = (ledger.roster.name(actor.session), name(&before.head.branch), name(&after.head.branch));
        let news = format!(
            "{who} switched the shared checkout from {from} to {to}. Your commits go there now, and files may have changed."
        );
        let agents = ledger.roster.agents().into_iter().map(|agent| agent.id);
        let mut others =
            agents.filter(|&id: &SessionId| id != actor.session && ledger.roster.state(id) != SessionState::Ended);
        others.try_for_each(|id| ledger.roster.send(id, None, &news))
    }
}
