//! An agent's commit holds only what it has changed itself, or what its own merge, pick or revert has.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use bstr::ByteSlice;
use git2::Oid;

use super::swept::not_shipping;
use super::{Guard, invocation, runs_git, title};
use crate::engine::ledger::{self, File};
use crate::engine::report::git::{self as report, Harm, Risk, Stage};
use crate::engine::roster::Actor;
use crate::rules::weave::{Body, CommittedWork, Mark, Snapshot};
use crate::rules::{RepoPath, Result, SessionId};
use crate::store::journal::FileId;
use crate::system::git::Entry;

/// An index is still recognised as stale if it dates from one of this many latest moves of `HEAD`.
const RECENT_HEADS: u32 = 100;

/// How a commit's version of one file compares with the working file.
struct Comparison {
    /// The commit has some of the file's uncommitted changes.
    has_marks: bool,
    /// The commit differs from `HEAD` in a way that no uncommitted change explains.
    has_unmarked: bool,
    /// The other sessions' work that the commit takes in.
    risk: Option<Risk>,
}

impl Guard {
    /// Whether the actor has just made the commit, on top of `old` or in its place.
    pub(super) fn makes(&self, actor: &Actor, old: Option<Oid>, new: Oid) -> Result<bool> {
        let project = &self.sources.project;
        let parents = project.parents(new)?;
        if self.ledger.head.is_expected(new) {
            return Ok(false);
        }
        let follows = parents.first() == old.as_ref();
        Ok(match invocation(actor) {
            Some(git) if git.only_moves() => false,
            Some(git) if git.verb == "merge" => follows && parents.len() > 1,
            _ => follows || self.has_parents(old, &parents),
        })
    }

    /// Whether there is a commit, and it has just these parents. Its amended version has the same.
    pub(super) fn has_parents(&self, commit: Option<Oid>, parents: &[Oid]) -> bool {
        let Some(commit) = commit else { return false };
        self.sources.project.parents(commit).is_ok_and(|found| found == parents)
    }

    /// An agent may amend only a commit that it has made itself.
    pub(super) fn check_amend(&self, actor: &Actor, amended: Oid, stage: Stage) -> Result<()> {
        let maker = self.journal.read()?.maker(amended)?;
        if maker == Some(actor.session) {
            return Ok(());
        }
        let name = maker.map(|maker| self.roster.name(maker));
        Err(self.refuse_plainly(actor, report::amend(&title(actor), name, stage)))
    }

    /// Judges what a move of the current branch, or of a detached `HEAD`, would commit.
    pub(super) fn check_commit(&self, actor: &Actor, old: Option<Oid>, new: Oid) -> Result<()> {
        let ledger = &self.ledger;
        let project = &self.sources.project;
        if ledger.head.is_expected(new) {
            return Ok(());
        }
        let is_made = self.makes(actor, old, new)?;
        if is_made
            && !runs_git(actor, "rebase")
            && let Some(old) = old
            && !project.parents(new)?.contains(&old)
        {
            self.check_amend(actor, old, Stage::Late)?;
        }
        ledger::land_everything(ledger)?;
        let past = LazyCell::new(|| self.past_states(old));
        let mut risks = Vec::new();
        let mut reverted = Vec::new();
        // A file that has moved is at two of the changed paths, and is compared only once.
        let mut compared = BTreeSet::new();
        for path in project.changed_paths(old, Some(new))? {
            let mut files = Vec::from_iter(ledger.file_at(&path));
            files.extend(self.journal.read()?.file_from_head(&path)?);
            let mut is_marked = files.iter().any(|id| compared.contains(id));
            let mut is_outdated = false;
            for id in files {
                if !compared.insert(id) {
                    continue;
                }
                ledger.with_file(id, |file| {
                    let comparison = self.compare_with_commit(id, file, actor.session, new, is_made)?;
                    is_marked |= comparison.has_marks;
                    is_outdated |= comparison.has_unmarked;
                    risks.extend(comparison.risk);
                    Ok(())
                })?;
            }
            if is_made && (is_outdated || !is_marked) && self.reverts(actor, &path, old, new, &past, is_outdated)? {
                reverted.push(path);
            }
        }
        self.refuse_for(actor, Harm::Commits(Stage::Late), &risks)?;
        if !reverted.is_empty() {
            return Err(self.refuse_plainly(actor, report::reversal(&title(actor), &reverted)));
        }
        Ok(())
    }

    /// The commits that `HEAD` has moved on from on its way to `old`. An index may still be at any of them.
    fn past_states(&self, old: Option<Oid>) -> BTreeSet<Oid> {
        let Some(old) = old else { return BTreeSet::new() };
        let heads = self.journal.read().and_then(|journal| journal.recent_heads(RECENT_HEADS));
        let forks = self.sources.project.forks(old, &heads.unwrap_or_default());
        BTreeSet::from_iter(forks.unwrap_or_default())
    }

    /// `is_made` says that `session` has just made the commit.
    fn compare_with_commit(
        &self,
        id: FileId,
        file: &File,
        session: SessionId,
        commit: Oid,
        is_made: bool,
    ) -> Result<Comparison> {
        let CommittedWork { mut marks, has_unmarked } = file.weave.marks_in(&self.committed(file, commit)?);
        let has_marks = !marks.is_empty();
        if !is_made {
            // A commit that was there before may be the merge of published work.
            marks.retain(|mark| file.publish_of(mark).is_none() && mark.credit.author != SessionId::UNKNOWN);
        }
        let risk = Risk::new(id, file.path(), not_shipping(&self.ledger, session, marks.iter()));
        Ok(Comparison { has_marks, has_unmarked, risk })
    }

    /// What the commit has of the file, as it would be checked out.
    fn committed(&self, file: &File, commit: Oid) -> Result<Snapshot> {
        let project = &self.sources.project;
        if file.row.holds_path
            && let Some(entry) = project.entry(Some(commit), file.path())?
        {
            return self.as_checked_out(file, file.path(), Some(entry));
        }
        // The commit may have the file where `HEAD` has it.
        let in_head = file.weave.head_shape();
        let entry = if in_head.exists { project.entry(Some(commit), &in_head.path)? } else { None };
        self.as_checked_out(file, &in_head.path, entry)
    }

    /// Those of the file's uncommitted changes that an entry of a commit or of the index has.
    pub(super) fn marks_in_entry(&self, file: &File, path: &RepoPath, entry: Option<Entry>) -> Result<Vec<Mark>> {
        Ok(file.weave.marks_in(&self.as_checked_out(file, path, entry)?).marks)
    }

    fn as_checked_out(&self, file: &File, path: &RepoPath, entry: Option<Entry>) -> Result<Snapshot> {
        let weave = &file.weave;
        let mut content = self.sources.checked_out(path, entry)?.snapshot;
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
        old: Option<Oid>,
        new: Oid,
        past: &BTreeSet<Oid>,
        is_outdated: bool,
    ) -> Result<bool> {
        let project = &self.sources.project;
        let before = project.entry(old, path)?;
        let after = project.entry(Some(new), path)?;
        let is_untracked_on_purpose =
            after.is_none() && !is_outdated && self.memory.lock().untrackers.get(&actor.session) == Some(&old);
        if is_untracked_on_purpose || project.is_sparse(path) || self.ledger.submodule_of(path).is_some() {
            return Ok(false);
        }
        let mut earlier = past.iter().filter_map(|&commit| project.entry(Some(commit), path).ok());
        Ok(earlier.any(|entry| entry != before && (is_outdated || entry == after)))
    }
}
