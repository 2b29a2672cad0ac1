//! An agent's commit holds only what it has changed itself, or what its own merge, pick or revert has.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use bstr::ByteSlice;
use git2::Oid;

use super::swept::not_shipping;
use super::{Guard, invocation, title};
use crate::engine::ledger::{self, File};
use crate::engine::report::git::{self as report, Harm, Risk, Stage};
use crate::engine::roster::Actor;
use crate::rules::weave::{Body, Mark, Snapshot};
use crate::rules::{RepoPath, Result, SessionId};
use crate::system::git::Entry;

/// From how many moves of `HEAD` ago an index is still known for a stale one.
const RECENT_HEADS: u32 = 100;

impl Guard {
    /// Whether the actor has just made the commit, on top of `old` or in its place.
    pub(super) fn makes(&self, actor: &Actor, old: Option<Oid>, new: Oid) -> Result<bool> {
        let (project, git) = (&self.ledger.sources.project, invocation(actor));
        let parents = project.parents(new)?;
        let follows = parents.first() == old.as_ref();
        Ok(match git {
            _ if self.ledger.is_expected(new) => false,
            Some(git) if git.only_moves() => false,
            Some(git) if git.verb == "merge" => follows && parents.len() > 1,
            _ => follows || old.is_some_and(|old| project.parents(old).is_ok_and(|olds| olds == parents)),
        })
    }

    pub(super) fn check_amend(&self, actor: &Actor, amended: Oid, stage: Stage) -> Result<()> {
        let maker = self.ledger.journal.read()?.maker(amended)?;
        if maker == Some(actor.session) {
            return Ok(());
        }
        Err(self
            .refuse_plainly(actor, report::amend(&title(actor), maker.map(|it| self.ledger.roster.name(it)), stage)))
    }

    /// For a move of the current branch, or of a detached `HEAD`.
    pub(super) fn check_commit(&self, actor: &Actor, old: Option<Oid>, new: Oid) -> Result<()> {
        let (ledger, project, session) = (&self.ledger, &self.ledger.sources.project, actor.session);
        if ledger.is_expected(new) {
            return Ok(());
        }
        let is_made = self.makes(actor, old, new)?;
        let is_rebase = invocation(actor).is_some_and(|git| git.verb == "rebase");
        if let Some(old) = old.filter(|_| is_made && !is_rebase)
            && !project.parents(new)?.contains(&old)
        {
            self.check_amend(actor, old, Stage::Late)?;
        }
        ledger::land_everything(ledger)?;
        // The states that `HEAD` has moved on from, any of which an index may still have.
        let past = LazyCell::new(|| {
            let heads =
                ledger.journal.read().and_then(|journal| journal.recent_heads(RECENT_HEADS)).unwrap_or_default();
            BTreeSet::from_iter(old.and_then(|old| project.forks(old, &heads).ok()).unwrap_or_default())
        });
        let (mut risks, mut reverted, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        for path in project.changed_paths(old, Some(new))? {
            let mut files = Vec::from_iter(ledger.file_at(&path));
            files.extend(ledger.journal.read()?.file_from_head(&path)?);
            let (mut is_marked, mut is_outdated) = (files.iter().any(|id| seen.contains(id)), false);
            for id in files.into_iter().filter(|&id| seen.insert(id)) {
                ledger.with_file(id, |file| {
                    let (marks, has_unmarked) = file.weave.marks_in(&self.committed(file, new)?);
                    (is_marked, is_outdated) = (is_marked || !marks.is_empty(), is_outdated || has_unmarked);
                    // A commit that was there before may be the merge of published work.
                    let counts = |mark: &&Mark| {
                        is_made || (file.publish_of(mark).is_none() && mark.credit.author != SessionId::UNKNOWN)
                    };
                    let foreign = not_shipping(ledger, session, marks.iter().filter(counts));
                    risks.extend(Risk::new(id, file.path(), foreign));
                    Ok(())
                })?;
            }
            if is_made && (is_outdated || !is_marked) && self.reverts(actor, &path, (old, new), &past, is_outdated)? {
                reverted.push(path);
            }
        }
        self.refuse_for(actor, Harm::Commits(Stage::Late), &risks)?;
        if reverted.is_empty() {
            Ok(())
        } else {
            Err(self.refuse_plainly(actor, report::reversal(&title(actor), &reverted)))
        }
    }

    /// What the commit has of the file, as it would be checked out.
    fn committed(&self, file: &File, commit: Oid) -> Result<Snapshot> {
        let (sources, weave) = (&self.ledger.sources, &file.weave);
        let entry = |path| sources.project.entry(Some(commit), path);
        let has_path = file.row.holds_path && entry(file.path())?.is_some();
        let path = if has_path { file.path() } else { &weave.head_shape().path };
        let is_its = has_path || weave.head_shape().exists;
        self.as_checked_out(file, path, if is_its { entry(path)? } else { None })
    }

    pub(super) fn as_checked_out(&self, file: &File, path: &RepoPath, entry: Option<Entry>) -> Result<Snapshot> {
        let weave = &file.weave;
        let mut content = self.ledger.sources.checked_out(path, entry)?.snapshot;
        // The index that would tell of a change of line endings may not be the shared one.
        if let Body::Text(text) = &mut content.body
            && weave.live().first().is_some_and(|&line| weave.text(line).ends_with(b"\r\n"))
            && !text.contains(&b'\r')
        {
            *text = text.replace("\n", "\r\n");
        }
        Ok(content)
    }

    /// Whether a change that nobody has made to the file undoes what came since one of the `past` commits.
    /// `is_outdated` says that the working file lacks something of `HEAD`'s.
    fn reverts(
        &self,
        actor: &Actor,
        path: &RepoPath,
        (old, new): (Option<Oid>, Oid),
        past: &BTreeSet<Oid>,
        is_outdated: bool,
    ) -> Result<bool> {
        let (ledger, project) = (&self.ledger, &self.ledger.sources.project);
        let (before, after) = (project.entry(old, path)?, project.entry(Some(new), path)?);
        let untracks = || self.memory.lock().untrackers.get(&actor.session) == Some(&old);
        if (after.is_none() && !is_outdated && untracks())
            || project.is_sparse(path)
            || ledger.submodule_of(path).is_some()
        {
            return Ok(false);
        }
        let mut earlier = past.iter().filter_map(|&commit| project.entry(Some(commit), path).ok());
        Ok(earlier.any(|entry| entry != before && (is_outdated || entry == after)))
    }
}
