//! Borrowed lines get a commit of their own, from which both branches descend. git then merges the two, whatever
//! either adds next to those lines.
//!
//! It is only ever a further parent of a commit that has its lines anyway.

use std::collections::{BTreeMap, BTreeSet};

use git2::Oid;

use super::message;
use super::plan::Plan;
use super::requests::Pending;
use super::select::{Change, Selection};
use super::target::Target;
use crate::rules::weave::{Mark, Share, Split};
use crate::rules::{Result, SessionId};
use crate::store::journal::Loan;
use crate::system::AsOid;

impl Pending {
    pub fn lent_mark(&self, loan: &Loan) -> Option<&Mark> {
        self.weave.line(loan.line).pending().iter().find(|mark| mark.rev == loan.rev)
    }

    pub fn lender(&self, loan: &Loan) -> Option<SessionId> {
        self.lent_mark(loan).map(|mark| mark.credit.ships_with)
    }
}

impl Plan<'_> {
    /// For each lender, a commit with just what the `shipping` changes borrow, where that can stand alone.
    pub fn make_common<'s>(
        &self,
        target: &Target,
        (selection, shipping): (&Selection<'s>, &[&Change<'s>]),
        parent: Option<Oid>,
    ) -> Result<BTreeMap<SessionId, Oid>> {
        let lenders = shipping.iter().flat_map(|it| selection.loans(it.file).filter_map(|loan| it.file.lender(loan)));
        let root = parent.zip(target.base.commit).and_then(|(own, base)| self.repo.objects.merge_base(own, base).ok());
        let (base, mut commits) =
            (Selection { group: &[], present: &target.branches.in_base, ..*selection }, BTreeMap::new());
        for lender in lenders.filter(|id| root.is_some() && !selection.group.contains(id)).collect::<BTreeSet<_>>() {
            let borrowed = |&&Change { index, file, .. }: &&Change<'s>| {
                let loans: Vec<_> =
                    selection.loans(file).filter(|loan| file.lender(loan) == Some(lender)).cloned().collect();
                let share = |line, mark: &Mark| {
                    Loan::of(&loans, line, mark).map(|_| Share::Shipping).fold(base.share(file, mark), Share::min)
                };
                let Split { before, after, needs } = (!loans.is_empty()).then(|| file.weave.split_by_line(share))?;
                let needs = needs.into_iter().map(|need| (file, need)).collect();
                Some(Change { index, file, before, after, needs, left_out: None })
            };
            let changes: Vec<_> = shipping.iter().filter_map(borrowed).collect();
            let applied = self.builder.apply(root, &Vec::from_iter(&changes))?;
            let is_sound = changes.iter().all(|it| it.needs.is_empty()) && applied.failures.iter().all(Option::is_none);
            if is_sound && !applied.files.is_empty() {
                let message = message::of_loan(self.survey.name(lender), &applied.files);
                commits.insert(lender, self.repo.commit(applied.tree, root.as_slice(), &message)?);
            }
        }
        Ok(commits)
    }

    /// The commits of lines that were borrowed from the group, which `tip` lacks and can take. With the `shipping`
    /// changes, the branch has all their lines.
    pub fn lent_commits(&self, selection: &Selection, shipping: &[&Change], tip: Oid) -> Vec<Oid> {
        let mut has_lines = BTreeMap::new();
        for (index, file) in self.survey.files.iter().enumerate() {
            for (loan, common) in file.loans.iter().filter_map(|loan| Some((loan, loan.common.as_ref()?))) {
                let is_there = |mark: &Mark| match selection.share(file, mark) {
                    Share::Present => selection.group.contains(&mark.credit.ships_with),
                    Share::Shipping => !loan.is_given && shipping.iter().any(|change| change.index == index),
                    Share::LeftOut => false,
                };
                *has_lines.entry(common).or_insert(true) &= file.lent_mark(loan).is_some_and(is_there);
            }
        }
        let commits = has_lines.into_iter().filter(|(_, has)| *has).filter_map(|(name, _)| name.oid().ok());
        let root = |commit| self.repo.objects.find_commit(commit).ok()?.parent_id(0).ok();
        commits
            .filter(|&it| !self.repo.contains(tip, it) && root(it).is_some_and(|root| self.repo.contains(tip, root)))
            .collect()
    }
}
