//! Plans one branch: what it is stacked on, what goes into its commit, and what is left out.

use std::collections::BTreeSet;

use super::branches::{self, Commits, Open};
use super::commit::Built;
use super::names;
use super::outcome::{Reason, Shipment};
use super::plan::{Aim, Plan};
use super::repo::Move;
use super::requests::Pending;
use super::target::Target;
use crate::rules::{RepoPath, Result, SessionId, Time};
use crate::store::journal::{Loan, Publish, PublishId};

impl Plan<'_> {
    /// The branches to stack on, and the publishes that the new commit's parent then holds.
    fn stack<'t>(&self, group: &[SessionId], target: &'t Target, surviving: &Commits) -> (Vec<&'t Open>, Commits) {
        let mut present = target.present();
        let mut stack = Vec::<&Open>::new();
        if !self.options.stack {
            return (stack, present);
        }
        let beneath = target.open().map(|open| target.branches.beneath(&self.survey, open)).unwrap_or_default();
        for lower in beneath.iter().rev().filter_map(|branch| target.branches.open.get(branch)) {
            if !lower.holds.is_subset(&present)
                && target.open().is_some_and(|open| !self.repo.contains(open.tip, lower.tip))
            {
                present.extend(lower.holds.iter().cloned());
                stack.push(lower);
            }
        }
        loop {
            let changes = self.select(group, &present, surviving).changes();
            let homes =
                changes.iter().flat_map(|change| &change.needs).filter_map(|need| self.home(&target.branches, need));
            // The one that holds most may be stacked on the others already.
            let Some(home) = homes.max_by_key(|open| open.holds.len()) else { break };
            drop(changes);
            present.extend(home.holds.iter().cloned());
            stack.push(home);
        }
        (stack, present)
    }

    /// Plans one commit with the group's unpublished work, on the branch of its first session.
    pub fn ship(&mut self, group: &[SessionId], aim: Aim) -> Result<()> {
        let target = self.target(group[0], aim.branch)?;
        let surviving = target.branches.surviving(&self.survey);
        let (stack, present) = self.stack(group, &target, &surviving);
        let selection = self.select(group, &present, &surviving);
        let changes = selection.changes();
        let mut reasons: Vec<_> = changes
            .iter()
            .map(|change| change.left_out.or((!change.needs.is_empty()).then_some(Reason::Depends)))
            .collect();
        let has_work = changes.iter().zip(&reasons).any(|(change, reason)| reason.is_none() && !change.is_empty());
        let is_its = |open: &&Open| {
            self.survey.publishes.iter().any(|row| row.branch == open.last.branch && group.contains(&row.session))
        };
        let own = target.open().filter(is_its);
        let is_behind = |open: &Open| {
            !stack.is_empty()
                || !self.lent_commits(&selection, &[], open.tip).is_empty()
                || target.base.commit.is_some_and(|base| !self.repo.contains(open.tip, base))
        };
        let builds = has_work || aim.run.is_some() || (aim.refreshes && own.is_some_and(is_behind));
        if builds || aim.branch.is_some() {
            branches::require_own(
                self.repo,
                &self.survey,
                &target.branches,
                &target.branch,
                group,
                target.base.commit,
            )?;
        }
        let mut warnings = Vec::new();
        let built = match builds {
            true => self.build(&target, &stack, (&selection, &changes, &mut reasons), aim, &mut warnings)?,
            false => None,
        };
        let mut left_out = Vec::new();
        for (change, reason) in changes.iter().zip(reasons) {
            let is_regenerated = || match built.as_ref().map(|it| it.tip).or(own.map(|open| open.tip)) {
                _ if built.as_ref().is_some_and(|it| it.regenerated.contains(change.path())) => Ok(true),
                tip => tip.map_or(Ok(false), |tip| self.is_regenerated(&target.branch, tip, group, change.file)),
            };
            match reason {
                Some(Reason::Generated) if is_regenerated()? => {}
                Some(reason) => left_out.push(self.left_out(&target.branches, &selection, change, reason)),
                None => warnings.extend(names::missing(&selection, change)),
            }
        }
        let is_idle = |only: &&RepoPath| {
            aim.refreshes
                && !changes.iter().any(|it| [&it.before, &it.after].iter().any(|it| it.path.below(only).is_some()))
        };
        warnings.extend(
            self.options
                .only
                .iter()
                .filter(is_idle)
                .map(|only| format!("there is no unpublished work of {}'s at {only}", self.survey.name(group[0]))),
        );
        drop(changes);
        self.outcome.left_out.extend(left_out);
        self.outcome.warnings.extend(warnings);

        let mut stacked_on = target.open().map(|open| target.branches.beneath(&self.survey, open)).unwrap_or_default();
        for open in stack.iter().filter(|_| built.is_some()).rev() {
            stacked_on.retain(|branch| *branch != open.last.branch);
            stacked_on.push(open.last.branch.clone());
        }
        let planned = self.moves.iter().position(|step| step.branch == target.branch);
        let from = planned.map_or_else(|| self.repo.tip(&target.branch), |at| Some(self.moves[at].to));
        let Some(mut built) = built else {
            let is_listed = self.outcome.branches.iter().any(|shipment| shipment.branch == target.branch);
            if let Some(open) = own.filter(|_| from.is_some() && !is_listed) {
                // It may be about to be pushed.
                aim.checks(None).try_for_each(|check| self.check(check, group, &target.branch, open.tip))?;
                self.report(&target, group, stacked_on, Built::at(open.tip))?;
            }
            return Ok(());
        };
        self.note(&target, group, &stacked_on, present, &mut built);
        match planned {
            Some(at) => self.moves[at].to = built.tip,
            None => self.moves.push(Move { branch: target.branch.clone(), from, to: built.tip }),
        }
        self.by_base.clear();
        self.report(&target, group, stacked_on, built)
    }

    /// Adds the new commits to the survey, and to the record that is to be made.
    fn note(
        &mut self,
        target: &Target,
        group: &[SessionId],
        stacked_on: &[String],
        mut holds: Commits,
        built: &mut Built,
    ) {
        let pending: BTreeSet<_> = self.survey.files.iter().flat_map(Pending::commits).collect();
        holds.retain(|commit| pending.contains(commit));
        for commit in built.commit.filter(|&commit| commit != built.tip).into_iter().chain([built.tip]) {
            let base_commit = target.base.commit.map(|base| self.repo.objects.merge_base(base, commit).unwrap_or(base));
            for &session in group {
                let publish = Publish {
                    id: PublishId::default(),
                    time: Time::now(),
                    session,
                    branch: target.branch.clone(),
                    commit: commit.to_string(),
                    base: target.base.name.clone(),
                    base_commit: base_commit.map(|commit| commit.to_string()),
                    stacked_on: stacked_on.to_vec(),
                    holds: holds.iter().cloned().collect(),
                    is_dropped: false,
                };
                self.survey.publishes.push(publish.clone());
                self.record.publishes.push(publish);
            }
            holds.insert(commit.to_string());
        }
        for (index, run) in built.shipped.drain(..) {
            self.record.shipped.push((self.survey.files[index].id, run.clone()));
            self.survey.files[index].shipped.push(run);
        }
        for (index, loan) in built.loans.drain(..) {
            let file = &mut self.survey.files[index];
            let is_it =
                |known: &&mut Loan| (known.line, known.rev, known.session) == (loan.line, loan.rev, loan.session);
            file.loans.iter_mut().filter(is_it).for_each(|known| known.clone_from(&loan));
            self.record.loans.push((file.id, loan));
        }
    }

    fn report(&mut self, target: &Target, group: &[SessionId], stacked_on: Vec<String>, built: Built) -> Result<()> {
        let Built { commit, tip, files, merged, regenerated, .. } = built;
        let found = self.repo.objects.find_commit(commit.unwrap_or(tip))?;
        let subject = String::from_utf8_lossy(found.summary_bytes().unwrap_or_default()).into_owned();
        let shipment = Shipment {
            branch: target.branch.clone(),
            sessions: self.survey.names(group),
            commit: (!self.options.dry_run).then(|| tip.to_string()),
            subject,
            base: stacked_on.last().cloned().or_else(|| self.base_name(&target.base)),
            stacked_on,
            files,
            merged,
            regenerated,
            pushed: false,
            pull_request: None,
        };
        self.outcome.branches.push(shipment);
        Ok(())
    }
}
