//! An agent can't delete or move a branch or a tag if that would leave another's commit on no ref, for `git gc` to destroy.

use std::collections::BTreeMap;

use bstr::{BString, ByteSlice};
use git2::Oid;

use super::dropping::{Made, Scope};
use super::files::Replacement;
use super::{Guard, branch_ref, invocation, runs_git, title};
use crate::engine::report::git::{self as report, Stage};
use crate::engine::roster::Actor;
use crate::rules::Result;
use crate::system::caller::{Caller, Identity};
use crate::system::git::{Head, Invocation};

/// How many commits are remembered as brought in by agents.
const MAX_BROUGHT: usize = 100_000;

/// Where each ref points, by its full name.
type Tips = BTreeMap<BString, Oid>;

/// Whether the file of this name in `.git` is a tag's.
pub(super) fn is_tag(name: &[u8]) -> bool {
    name.starts_with(b"refs/tags/") && !name.ends_with(b".lock")
}

/// A remote's branches are only copies, which come and go with each fetch.
fn is_local(name: &[u8]) -> bool {
    name.starts_with(b"refs/heads/") || name.starts_with(b"refs/tags/")
}

/// The local refs that `one` has, and that `other` lacks or has elsewhere.
fn differing<'a>(one: &'a Tips, other: &'a Tips) -> impl Iterator<Item = (&'a BString, &'a Oid)> {
    one.iter().filter(|(name, tip)| is_local(name) && other.get(*name) != Some(tip))
}

impl Guard {
    /// Runs a change to one of the repository's files of refs, unless it loses another's commit.
    pub(super) fn watch_branches(
        &self,
        edit: &Replacement,
        name: &[u8],
        act: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let caller = self.callers.identify(edit.tid);
        let refs = self.sources.project.refs();
        if !self.is_on() || !matches!(caller.identity, Identity::Agent(_)) || caller.forced {
            return act();
        }
        let was = edit.before(name);
        let will_be = [(name, edit.content)];
        let Ok(head) = refs.head(was.as_slice()) else { return act() };
        // The branch that is checked out has stricter rules of its own.
        let current = head.branch.map(|branch| BString::from(branch_ref(&branch)));
        let may_matter = if is_local(name) {
            let is_current = current.as_ref().is_some_and(|current| current == name);
            !is_current && refs.target(name, was.as_slice()) != refs.target(name, &will_be)
        } else {
            name == b"packed-refs" || (name == b"reftable/tables.list" && !refs.changes_only_logs(&will_be))
        };
        if !may_matter {
            return act();
        }
        let Ok(mut before) = refs.all(was.as_slice()) else { return act() };
        let Ok(after) = refs.all(&will_be) else { return act() };
        if let Some(current) = &current
            && let Some(&tip) = after.get(current)
        {
            before.insert(current.clone(), tip);
        }
        let actor = self.actor(&caller, edit.tid, edit.path)?;
        let git = invocation(&actor);
        let renames_to = git.as_ref().and_then(Invocation::renames_to);
        if !self.is_ortaks(&caller) {
            for (name, &old) in differing(&before, &after) {
                // A rename deletes both names before it writes the new one. The early check has seen the whole of it.
                let is_renamed = renames_to.is_some_and(|to| {
                    name.strip_prefix(b"refs/heads/") != Some(to) || self.memory.lock().has_cleared(&actor)
                });
                if !is_renamed && current.as_ref() != Some(name) {
                    self.check_loss(&actor, name, old, &after, Stage::Late)?;
                }
            }
        }
        act()?;
        if renames_to.is_none()
            && let Err(error) = self.note_brought(&actor, &before, &after)
        {
            tracing::warn!("can't tell which commits a branch has gained: {error}");
        }
        Ok(())
    }

    /// `publish` and `drop` set tasks' branches with this command, having checked what is on them.
    fn is_ortaks(&self, caller: &Caller) -> bool {
        let process = &caller.process;
        process.is_git()
            && ["update-ref", "--no-deref", "--stdin"].iter().all(|word| process.args.iter().any(|arg| arg == word))
            && process.id.parent().is_some_and(|parent| self.callers.identify(parent.pid).process.is_ortak())
    }

    /// Judges a git command by the refs that its arguments name. git would delete a branch's log before the branch.
    pub(super) fn check_planned_refs(&self, actor: &Actor, git: &Invocation, head: &Head) -> Result<()> {
        let project = &self.sources.project;
        let changes = git.sets_refs(head.branch.as_ref(), |name| project.refs().target(name, &[]).is_some());
        if changes.is_empty() || !actor.session.is_agent() {
            return Ok(());
        }
        let Ok(before) = project.refs().all(&[]) else { return Ok(()) };
        let mut after = before.clone();
        for (name, word) in changes {
            let Some(word) = word else {
                after.remove(&name);
                continue;
            };
            if let Some(new) = project.resolve(&word) {
                self.check_shared_name(actor, &name, new)?;
                after.insert(name, new);
            }
        }
        for (name, &old) in differing(&before, &after) {
            self.check_loss(actor, name, old, &after, Stage::Early)?;
        }
        Ok(())
    }

    /// Fails if another's commit is on no ref once the ref `name` has left `old`, and the refs are as in `after`.
    fn check_loss(&self, actor: &Actor, name: &BString, old: Oid, after: &Tips, stage: Stage) -> Result<()> {
        let project = &self.sources.project;
        let tips: Vec<_> = after.values().copied().collect();
        let Some((tip, lost)) = project.only_from(old, &tips)? else { return Ok(()) };
        let mut others = self.others_among(actor.session, tip, &lost, Scope::Branch)?;
        let lead = self.roster.lead(actor.session);
        let memory = self.memory.lock();
        others.retain(|made| made.maker.is_some() || memory.brought.get(&made.commit) != Some(&lead));
        drop(memory);
        let mut added = Vec::new();
        if !others.is_empty()
            && let Some(&new) = after.get(name)
            && let Some((_, gained)) = project.only_from(new, &[old])?
        {
            added = gained;
        }
        let missing = self.without_copies(others, &added)?;
        let Some(&Made { commit, maker }) = missing.first() else { return Ok(()) };
        let report = report::losing(&title(actor), name.as_bstr(), commit, self.maker_name(maker), stage);
        Err(self.refuse_plainly(actor, report))
    }

    /// What no ref had before the agent made or fetched it is that agent's to let go again.
    fn note_brought(&self, actor: &Actor, before: &Tips, after: &Tips) -> Result<()> {
        let tips: Vec<_> = before.values().copied().collect();
        let lead = self.roster.lead(actor.session);
        let commits = runs_git(actor, "commit");
        for (_, &new) in differing(after, before) {
            let Some((tip, brought)) = self.sources.project.only_from(new, &tips)? else { continue };
            if commits {
                self.journal.write(|journal| journal.add_commit(tip, actor.session))?;
            }
            let mut memory = self.memory.lock();
            if memory.brought.len() > MAX_BROUGHT {
                memory.brought.clear();
            }
            memory.brought.extend(brought.into_iter().take(MAX_BROUGHT).map(|commit| (commit, lead)));
        }
        Ok(())
    }
}
