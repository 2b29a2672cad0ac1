//! Makes a branch's next commits: the merges that bring it up to date, its new work, and what `--run` changes.

use std::collections::BTreeMap;

use git2::Oid;

use super::branches::{self, Open};
use super::message;
use super::outcome::{FileStat, Reason};
use super::plan::{Aim, Plan};
use super::requests::Shipped;
use super::select::{Change, Selection};
use super::target::Target;
use crate::rules::{RepoPath, Result, text};
use crate::store::journal::Loan;

const LENT: &str = "the commit of its borrowed lines";

pub struct Built {
    pub tip: Oid,
    /// The one with the new work.
    pub commit: Option<Oid>,
    pub files: Vec<FileStat>,
    /// The base and the branches that were merged in.
    pub merged: Vec<String>,
    pub regenerated: Vec<RepoPath>,
    /// Each with its file's place in the survey.
    pub shipped: Vec<(usize, Shipped)>,
    pub loans: Vec<(usize, Loan)>,
}

/// The changes, each with why it is left out.
type Work<'a, 's> = (&'a Selection<'s>, &'a [Change<'s>], &'a mut [Option<Reason>]);

impl Built {
    pub fn at(tip: Oid) -> Self {
        let (commit, files, merged, regenerated, shipped, loans) = Default::default();
        Self { tip, commit, files, merged, regenerated, shipped, loans }
    }
}

impl Plan<'_> {
    /// Fills in the reasons of the changes that don't fit. `None` where the branch stays where it is.
    pub fn build(
        &self,
        target: &Target,
        stack: &[&Open],
        (selection, changes, reasons): Work,
        aim: Aim,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Built>> {
        let (parent, mut merged) = self.parent(target, stack, selection, warnings)?;
        let (ready, slots): (Vec<_>, Vec<_>) = changes
            .iter()
            .zip(reasons.iter_mut())
            .filter(|(change, reason)| reason.is_none() && !change.is_empty())
            .unzip();
        let applied = self.builder.apply(parent, &ready)?;
        slots.into_iter().zip(applied.failures).for_each(|(reason, failure)| *reason = failure);
        let shipping: Vec<_> =
            changes.iter().zip(&*reasons).filter(|(_, reason)| reason.is_none()).map(|it| it.0).collect();
        let is_same =
            parent.is_some_and(|it| self.repo.objects.find_commit(it).is_ok_and(|it| it.tree_id() == applied.tree));
        let is_new = !is_same && !applied.files.is_empty();
        let common = if is_new { self.make_common(target, (selection, &shipping), parent)? } else { BTreeMap::new() };
        let lent = parent.map(|parent| self.lent_commits(selection, &shipping, parent)).unwrap_or_default();
        let others: Vec<_> = common.values().chain(&lent).copied().collect();
        let first = parent.filter(|&parent| !others.iter().any(|&other| self.repo.contains(other, parent)));
        let (parents, names) = ([first.as_slice(), &others].concat(), self.survey.names(selection.group));
        let make = |message: &str| self.repo.commit(applied.tree, &parents, message);
        let commit = if is_new {
            let description = message::describe(&self.survey, selection.group, aim.message, &applied.files);
            let message = message::with_trailers(&description, &names);
            let (first, has_hooks) = (make(&message)?, self.survey.settings.hooks && !self.options.dry_run);
            let hooked =
                (self.options.hooks || has_hooks).then(|| self.run_hooks(&target.branch, first, parent, &message));
            Some(hooked.transpose()?.filter(|hooked| *hooked != message).map_or(Ok(first), |hooked| make(&hooked))?)
        } else if is_same && !lent.is_empty() && target.open().is_some() {
            merged.push(LENT.to_owned());
            Some(make(&message::with_trailers(&format!("Merge {LENT} into {}", target.branch), &names))?)
        } else {
            // An interrupted publish made the commit, and only its record is missing.
            branches::interrupted(self.repo, &self.survey, &target.branch, selection.group)
                .filter(|&it| is_same && Some(it) == parent)
        };
        let Some(tip) = commit.or(parent) else { return Ok(None) };
        let mut built = Built { commit, files: applied.files, merged, ..Built::at(tip) };
        if let Some(command) = aim.run {
            (built.tip, built.regenerated) = self.regenerate(command, selection.group, &target.branch, tip)?;
            let idle = || format!("`{}` changed no tracked file on {}", text::line(command), target.branch);
            warnings.extend(built.regenerated.is_empty().then(idle));
        }
        // Work that the branch has in another's commit is on record from now on, so that a later change to it applies.
        let is_absorbed = shipping.iter().any(|change| !change.is_empty());
        if commit.is_none()
            && built.tip == tip
            && !(target.open().is_some() && (is_absorbed || !built.merged.is_empty()))
        {
            return Ok(None);
        }
        // A dry run tries only the check that it was given.
        let standing = self.survey.settings.check.as_deref().filter(|_| !self.options.dry_run);
        aim.checks(standing).try_for_each(|check| self.check(check, selection.group, &target.branch, built.tip))?;
        let commit = commit.unwrap_or(built.tip).to_string();
        for change in shipping {
            let shipped =
                |(session, first, last)| (change.index, Shipped { session, first, last, commit: commit.clone() });
            built.shipped.extend(selection.runs(change.file).into_iter().map(shipped));
            let taken = |loan: &Loan| {
                let common = change.file.lender(loan).and_then(|lender| common.get(&lender)).map(Oid::to_string);
                (change.index, Loan { commit: Some(commit.clone()), common, ..loan.clone() })
            };
            built.loans.extend(selection.loans(change.file).map(taken));
        }
        Ok(Some(built))
    }
}
