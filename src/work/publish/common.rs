//! Borrowed lines get a commit of their own, from which both branches descend. git then merges the two, whatever
//! either adds next to those lines.
//!
//! It is only ever a further parent of a commit that has its lines anyway.

use std::collections::{BTreeMap, BTreeSet};

use git2::Oid;

use super::branches::Branches;
use super::message;
use super::plan::Plan;
use super::select::{Change, Place, Selection, Stage};
use super::ship::Wanted;
use super::stats::{self, Moves};
use super::survey::Pending;
use crate::rules::weave::{Share, Split};
use crate::rules::{Result, SessionId};
use crate::store::journal::Loan;

impl Plan<'_> {
    /// Returns, for each lender, a commit with just what the new work borrows, where that can stand alone.
    pub fn make_common(
        &self,
        branches: &Branches,
        wanted: &Wanted,
        parent: Option<Oid>,
    ) -> Result<BTreeMap<SessionId, Oid>> {
        let selection = &wanted.work.selection;
        let mut by_lender = BTreeMap::<_, Vec<(&Pending, Vec<Loan>)>>::new();
        for file in wanted.shipping().map(|change| change.file) {
            let lenders: BTreeSet<_> = selection.new_loans(file).filter_map(|loan| file.lender(loan)).collect();
            for lender in lenders.into_iter().filter(|lender| !selection.tasks.contains(lender)) {
                let loans = selection.new_loans(file).filter(|loan| file.lender(loan) == Some(lender));
                let mut loans: Vec<_> = loans.cloned().collect();
                loans.sort_by_key(|loan| loan.line);
                by_lender.entry(lender).or_default().push((file, loans));
            }
        }
        let mut commits = BTreeMap::new();
        let Some(root) = parent.zip(wanted.base).and_then(|(own, base)| self.repo.fork(own, base)) else {
            return Ok(commits);
        };
        for (lender, files) in by_lender {
            let mut base = Selection::new(&self.survey, Vec::new());
            base.beneath = (*branches.merged_in(Some(root))?).clone();
            let changes: Vec<_> = files.iter().map(|(file, loans)| borrowed(&base, file, loans)).collect();
            let applied = self.applier.apply(Some(root), &Vec::from_iter(&changes), &BTreeSet::new())?;
            let is_sound = changes.iter().all(|it| it.needs.is_empty()) && applied.failures.iter().all(Option::is_none);
            let files = stats::between(self.repo, Some(root), applied.tree, &Moves::new())?;
            if is_sound && !files.is_empty() {
                let message = message::of_loan(self.survey.owner_name(lender), &files);
                commits.insert(lender, self.repo.commit(applied.tree, &[root], &message)?);
            }
        }
        Ok(commits)
    }

    /// Returns the commits of lines that were borrowed from this branch, which `tip` lacks and can take. With the
    /// `shipping` changes, the branch has all their lines.
    pub fn lent_commits(&self, selection: &Selection, shipping: &[&Change], tip: Oid) -> Vec<Oid> {
        let mut has_lines = BTreeMap::new();
        for file in &self.survey.files {
            for loan in &file.loans {
                let Some(common) = &loan.common else { continue };
                let is_there = match file.lent_mark(loan).map(|mark| selection.own_place(file, mark)) {
                    Some(Place::Held | Place::Settled) => true,
                    Some(Place::New) => !loan.is_given && shipping.iter().any(|change| change.file.id == file.id),
                    _ => false,
                };
                *has_lines.entry(common).or_insert(true) &= is_there;
            }
        }
        has_lines.retain(|_, has_all| *has_all);
        let mut commits = Vec::new();
        for commit in has_lines.into_keys().filter_map(|name| self.repo.existing(name)) {
            let root = self.repo.first_parent(commit).ok().flatten();
            if !self.repo.contains(tip, commit) && root.is_some_and(|root| self.repo.contains(tip, root)) {
                commits.push(commit);
            }
        }
        commits
    }
}

/// Returns the change that only these loans make to the `base`.
fn borrowed<'a>(base: &Selection, file: &'a Pending, loans: &[Loan]) -> Change<'a> {
    let Split { before, after, needs } = file.weave.split_by_line(|line, mark| {
        let share = Stage::New.share(base.own_place(file, mark));
        if Loan::of(loans, line, mark).next().is_some() { share.min(Share::Shipping) } else { share }
    });
    Change {
        file,
        before,
        after,
        needs: needs.into_iter().map(|need| (file, need)).collect(),
        left_out: None,
        has_taken_in: false,
    }
}
