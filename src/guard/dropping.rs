//! An agent can't take another's commit off the shared branch. It may put a copy in its place, as a rebase does.

use git2::Oid;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Guard, invocation, title};
use crate::base::{Result, SessionId};
use crate::git::Head;
use crate::report::git::{self as report, Stage};
use crate::roster::Actor;

/// Which commits count as another's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// Those that another made on the mount, and those in the branch's own line that nobody did. What a merge has brought
    /// in from elsewhere may go with that merge.
    Branch,
    MadeHere,
}

impl Guard {
    /// For a move of the current branch, or of a detached `HEAD`.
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

    pub(super) fn check_dropped(
        &self,
        actor: &Actor,
        old: Oid,
        new: Option<Oid>,
        scope: Scope,
        stage: Stage,
    ) -> Result<()> {
        let project = &self.ledger.sources.project;
        if !actor.session.is_agent() || new.is_some_and(|new| project.parents(new).is_ok_and(|it| it.contains(&old))) {
            return Ok(());
        }
        let divergence = project.divergence(old, new)?;
        let others = self.others_among(actor, old, &divergence.dropped, scope)?;
        if others.is_empty() {
            return Ok(());
        }
        let mut copies = FxHashMap::default();
        for &commit in &divergence.added {
            // A partial clone may lack what a commit from upstream changes.
            copies.extend(project.change_id(commit).ok().map(|change| (change, commit)));
        }
        let mut copied = Vec::new();
        for (commit, maker) in others {
            // A rebase leaves merges out.
            if !copies.is_empty() && project.parents(commit)?.len() > 1 {
                continue;
            }
            match project.change_id(commit).ok().and_then(|change| copies.get(&change)) {
                Some(&copy) => copied.push((copy, maker.unwrap_or(SessionId::UNKNOWN))),
                None => {
                    let maker = maker.filter(|&it| it != SessionId::UNKNOWN).map(|it| self.ledger.roster.name(it));
                    return Err(self.refuse_plainly(actor, report::dropping(&title(actor), commit, maker, stage)));
                }
            }
        }
        // The copy is no more the agent's to drop than the original was.
        self.ledger.journal.write(|journal| copied.iter().try_for_each(|&(copy, maker)| journal.set_maker(copy, maker)))
    }

    /// Those of the dropped commits that aren't the actor's, each with who made it on the mount. The branch's own line comes first.
    fn others_among(
        &self,
        actor: &Actor,
        tip: Oid,
        dropped: &[Oid],
        scope: Scope,
    ) -> Result<Vec<(Oid, Option<SessionId>)>> {
        let roster = &self.ledger.roster;
        let mut merged_in = FxHashSet::from_iter(dropped.iter().copied());
        let mut line = Vec::new();
        let mut next = Some(tip);
        while let Some(commit) = next.filter(|commit| merged_in.remove(commit)) {
            line.push(commit);
            next = self.ledger.sources.project.parents(commit)?.first().copied();
        }
        let journal = self.ledger.journal.read()?;
        let mut others = Vec::new();
        for &commit in line.iter().chain(&merged_in) {
            let maker = journal.maker(commit)?;
            let is_anothers = match maker {
                Some(maker) => roster.lead(maker) != roster.lead(actor.session),
                None => scope == Scope::Branch && !merged_in.contains(&commit),
            };
            if is_anothers {
                others.push((commit, maker));
            }
        }
        Ok(others)
    }
}
