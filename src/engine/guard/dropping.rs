//! An agent can't take another's commit off the shared branch. It may put a copy in its place, as a rebase does.

use git2::Oid;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Guard, invocation, title};
use crate::engine::report::git::{self as report, Stage};
use crate::engine::roster::Actor;
use crate::rules::{Result, SessionId};
use crate::system::git::Head;

/// A commit, with who made it on the mount.
#[derive(Clone, Copy)]
pub(super) struct Made {
    pub commit: Oid,
    pub maker: Option<SessionId>,
}

/// Which commits count as another's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// Those that another made on the mount, and those in the branch's own line that nobody did. What a merge has brought
    /// in from elsewhere may go with that merge.
    Branch,
    /// Only those that another made on the mount.
    MadeHere,
}

impl Guard {
    /// Judges what a move of the current branch, or of a detached `HEAD`, would leave behind.
    pub(super) fn check_rewind(
        &self,
        actor: &Actor,
        before: &Head,
        new: Oid,
        scope: Scope,
        stage: Stage,
    ) -> Result<()> {
        let Some(old) = before.commit else { return Ok(()) };
        if before.branch.is_some() {
            return self.check_dropped(actor, old, Some(new), scope, stage);
        }
        let verb = invocation(actor).map(|git| git.verb).unwrap_or_default();
        if matches!(&verb[..], "checkout" | "switch" | "bisect" | "rebase") {
            return Ok(());
        }
        self.check_dropped(actor, old, Some(new), Scope::MadeHere, stage)
    }

    /// Fails if an agent's move of a branch from `old` to `new` drops another's commit.
    pub(super) fn check_dropped(
        &self,
        actor: &Actor,
        old: Oid,
        new: Option<Oid>,
        scope: Scope,
        stage: Stage,
    ) -> Result<()> {
        if !actor.session.is_agent() {
            return Ok(());
        }
        let project = &self.sources.project;
        if let Some(new) = new
            && project.parents(new).is_ok_and(|parents| parents.contains(&old))
        {
            return Ok(());
        }
        let divergence = project.divergence(old, new)?;
        let mut others = self.others_among(actor.session, old, &divergence.dropped, scope)?;
        if new.is_some_and(|new| self.ledger.head.is_expected(new)) {
            // A sync leaves out a commit whose branch has been merged, perhaps with a reviewer's changes to its lines.
            for made in self.journal.read()?.agent_commits()? {
                if made.branch.is_some_and(|branch| !branch.is_empty()) {
                    others.retain(|other| other.commit.to_string() != made.commit);
                }
            }
        }
        let missing = self.without_copies(others, &divergence.added)?;
        let Some(&Made { commit, maker }) = missing.first() else { return Ok(()) };
        Err(self.refuse_plainly(actor, report::dropping(&title(actor), commit, self.maker_name(maker), stage)))
    }

    pub(super) fn maker_name(&self, maker: Option<SessionId>) -> Option<String> {
        match maker {
            None | Some(SessionId::UNKNOWN) => None,
            Some(maker) => Some(self.roster.name(maker)),
        }
    }

    /// Those of the commits that have no copy among the `added` ones.
    pub(super) fn without_copies(&self, commits: Vec<Made>, added: &[Oid]) -> Result<Vec<Made>> {
        if commits.is_empty() || added.is_empty() {
            return Ok(commits);
        }
        let project = &self.sources.project;
        let mut copies = FxHashMap::default();
        for &commit in added {
            // A partial clone may lack what a commit from upstream changes.
            if let Ok(change) = project.change_id(commit) {
                copies.insert(change, commit);
            }
        }
        let mut copied = Vec::new();
        let mut missing = Vec::new();
        for Made { commit, maker } in commits {
            // A rebase leaves merges out.
            if !copies.is_empty() && project.parents(commit)?.len() > 1 {
                continue;
            }
            match project.change_id(commit).ok().and_then(|change| copies.get(&change)) {
                Some(&copy) => copied.push((copy, maker.unwrap_or(SessionId::UNKNOWN))),
                None => missing.push(Made { commit, maker }),
            }
        }
        if missing.is_empty() {
            // The copy is no more the agent's to drop than the original was.
            self.journal.write(|journal| {
                for &(copy, maker) in &copied {
                    journal.set_maker(copy, maker)?;
                }
                Ok(())
            })?;
        }
        Ok(missing)
    }

    /// Those of the dropped commits that aren't the session's, each with who made it on the mount.
    /// The branch's own line, which is the first parents from `tip`, comes first.
    pub(super) fn others_among(
        &self,
        session: SessionId,
        tip: Oid,
        dropped: &[Oid],
        scope: Scope,
    ) -> Result<Vec<Made>> {
        let roster = &self.roster;
        let mut merged_in = FxHashSet::from_iter(dropped.iter().copied());
        let mut line = Vec::new();
        let mut next = Some(tip);
        while let Some(commit) = next
            && merged_in.remove(&commit)
        {
            line.push(commit);
            next = self.sources.project.parents(commit)?.first().copied();
        }
        let journal = self.journal.read()?;
        let mut others = Vec::new();
        for &commit in line.iter().chain(&merged_in) {
            let maker = journal.maker(commit)?;
            let is_anothers = match maker {
                Some(maker) => maker == SessionId::UNKNOWN || roster.lead(maker) != roster.lead(session),
                None => scope == Scope::Branch && !merged_in.contains(&commit),
            };
            if is_anothers {
                others.push(Made { commit, maker });
            }
        }
        Ok(others)
    }
}
