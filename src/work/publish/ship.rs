//! Takes one branch from its task to its planned commits.

use std::collections::BTreeSet;

use git2::Oid;

use super::apart::FromApart;
use super::borrow::Borrowed;
use super::branches::{self, Branches, Open};
use super::commits::History;
use super::lockfiles::advice;
use super::outcome::{Dependency, LeftOut, Outcome, Reason, Rider, Shipment};
use super::plan::{Aim, Plan, Purpose};
use super::record::Record;
use super::select::{Change, Place};
use super::stack::{Stack, Work};
use super::stats::{self, Moves};
use super::trees::{Added, Floor, Held, Trees};
use super::words::is_regenerated;
use crate::rules::{Error, RepoPath, Result, SessionId, text};
use crate::store::journal::{AgentCommit, Loan, PublishMark};

/// How many files a message names.
const MAX_NAMED: usize = 5;

/// A branch's trees on one commit of its base.
pub struct Wanted<'a> {
    pub base: Option<Oid>,
    pub floor: Floor,
    pub work: Work<'a>,
    pub held: Held,
    pub added: Added,
    pub apart: FromApart,
    /// These must be made again, since the branch borrows lines of their manifests.
    pub lockfiles: Vec<RepoPath>,
}

/// What planning a branch adds to the plan.
#[derive(Default)]
struct Planned {
    tip: Option<Oid>,
    record: Record,
    outcome: Outcome,
}

impl Wanted<'_> {
    /// Returns the files in which the published work conflicts with what is beneath it.
    fn conflicts(&self) -> Vec<RepoPath> {
        [&self.floor.conflicts[..], &self.held.conflicts].concat()
    }

    fn new_conflicts(&self) -> Vec<RepoPath> {
        let failed =
            self.work.new.iter().zip(&self.added.reasons).filter(|(_, reason)| **reason == Some(Reason::Conflict));
        failed.map(|(change, _)| change.path().clone()).chain(self.added.commit_conflicts.iter().cloned()).collect()
    }
}

impl<'a> Wanted<'a> {
    /// Returns the new changes that the branch gets.
    pub fn shipping(&self) -> impl Iterator<Item = &Change<'a>> {
        self.work.new.iter().zip(&self.added.reasons).filter(|(_, reason)| reason.is_none()).map(|(change, _)| change)
    }
}

impl Plan<'_> {
    /// Ships all of a task's unpublished work.
    pub fn ship_task(&mut self, task: SessionId) -> Result<()> {
        for aim in self.aims_for(task)? {
            self.ship(&aim)?;
        }
        Ok(())
    }

    pub fn ship(&mut self, aim: &Aim) -> Result<()> {
        branches::check_name(&aim.branch)?;
        if self.option(aim, &self.options.branch).is_some() {
            self.branches().require_own(&aim.branch, aim.task)?;
        }
        if !self.done.contains(&aim.branch) {
            self.take_reviews(aim)?;
        }
        let is_due_apart = self.apart_for(aim).is_some_and(|apart| apart.work.has_unpublished());
        let planned = if aim.purpose == Purpose::Ship
            && !is_due_apart
            && self.work_as_it_stands(&self.branches(), aim)?.is_idle()
        {
            self.as_it_is(aim)?
        } else {
            self.underway.push(aim.branch.clone());
            let planned = self.find_stack(aim).and_then(|stack| self.work_out(aim, &stack));
            self.underway.pop();
            let planned = planned?;
            self.done.insert(aim.branch.clone());
            planned
        };
        if let Some(tip) = planned.tip {
            self.moves.insert(aim.branch.clone(), tip);
        }
        self.note(planned.record);
        self.outcome.append(planned.outcome);
        Ok(())
    }

    /// A task with no new work leaves its branch where the journal has it.
    fn as_it_is(&mut self, aim: &Aim) -> Result<Planned> {
        let branches = self.branches();
        let open = branches.open(&aim.branch)?.filter(|open| open.last.session == self.survey.owner(aim.task));
        let Some(open) = open else { return Ok(Planned::default()) };
        let Some(tip) = open.tip else {
            let stack = Stack { base: branches.base(None, Some(&open))?, lowers: branches.lowers_of(open.last)? };
            return self.work_out(aim, &stack);
        };
        let mut planned = Planned::default();
        if self.repo.tip(&aim.branch) != Some(tip) {
            branches.require_own(&aim.branch, aim.task)?;
            planned.tip = Some(tip);
        }
        if self.outcome.branches.iter().all(|shipment| shipment.branch != aim.branch) {
            planned.outcome.branches.push(branches.shipment(&open, !self.options.dry_run)?);
        }
        Ok(planned)
    }

    fn work_out(&self, aim: &Aim, stack: &Stack) -> Result<Planned> {
        let branches = self.branches();
        let open = branches.open(&aim.branch)?;
        let lowers = branches.stack_of(&stack.lowers)?;
        let mut planned = Planned::default();
        let (wanted, conflicts) = self.want_on_best_base(&branches, aim, stack, open.as_ref(), &lowers)?;
        let left_out = self.left_out_of(&branches, aim, &wanted)?;
        planned.record.messages = self.waiting_news(aim, &left_out);
        let is_whole = !left_out.iter().any(LeftOut::was_meant_to_ship);
        if aim.purpose == Purpose::Named && (self.options.push || self.options.merge) && !is_whole {
            planned.outcome.left_out = left_out;
            self.conclude_apart(aim, &wanted.apart, &[], &mut planned.outcome)?;
            return Ok(planned);
        }
        let has_work = wanted.added.tree != wanted.held.tree || self.option(aim, &self.options.run).is_some();
        let is_its = open.as_ref().is_some_and(|open| self.survey.owner(open.last.task) == self.survey.owner(aim.task));
        let mut history = History::new(self, &branches, aim, stack, open.as_ref(), &wanted);
        if has_work || is_its {
            branches.require_own(&aim.branch, aim.task)?;
            history.make(&lowers, &left_out)?;
        }
        self.record_work(&mut planned, aim, &wanted, &mut history);
        self.describe(&mut planned.outcome, aim, &wanted, &history, left_out);
        self.conclude_apart(aim, &wanted.apart, &history.rows, &mut planned.outcome)?;
        let base_name = branches.base_name(stack.base.root.as_deref());
        if !conflicts.is_empty() {
            planned.outcome.warnings.push(self.stays_behind(aim, stack, base_name.as_deref(), &conflicts));
        }
        let Some(tip) = history.tip else { return Ok(planned) };
        planned.tip = Some(tip);
        let shipment = Shipment {
            branch: aim.branch.clone(),
            task: self.survey.name(history.task).to_owned(),
            sessions: vec![self.survey.owner_name(aim.task).to_owned()],
            commit: if self.options.dry_run { None } else { Some(tip.to_string()) },
            subject: history.subject(),
            base: stack.lowers.last().cloned().or(base_name),
            stacked_on: stack.lowers.clone(),
            conflicts,
            is_changed: history.has_made_a_commit,
            ..Shipment::default()
        };
        if aim.purpose != Purpose::Support || shipment.is_changed {
            planned.outcome.branches.push(self.with_files(shipment, &wanted, &mut history, tip)?);
        }
        planned.record.publishes = history.rows;
        Ok(planned)
    }

    /// Tries the base as it is now, and then older commits of it. Also returns the conflicts that ruled out the first.
    fn want_on_best_base<'b>(
        &'b self,
        branches: &'b Branches<'b>,
        aim: &Aim,
        stack: &Stack,
        open: Option<&Open>,
        lowers: &[Open],
    ) -> Result<(Wanted<'b>, Vec<RepoPath>)> {
        let newest = stack.base.commit;
        let oldest = self.old_base(stack, open, lowers);
        let want = |base| {
            let trees = Trees { branches, applier: &self.applier, base, is_last_resort: base == oldest };
            self.want(&trees, aim, open, lowers)
        };
        let first = want(newest)?;
        let conflicts = [first.conflicts(), first.new_conflicts()].concat();
        if conflicts.is_empty() {
            return Ok((first, conflicts));
        }
        // What upstream has and the checkout lacks is a sync's to settle, and holds nobody up until then.
        if let (None, Some(head), Some(base)) = (&stack.base.root, self.applier.head, newest)
            && let Some(synced) = self.repo.fork(head, base).filter(|&synced| synced != base)
            && (open.is_none() || oldest.is_none_or(|oldest| self.repo.contains(synced, oldest)))
        {
            let second = want(Some(synced))?;
            if second.conflicts().is_empty() && second.new_conflicts().len() < conflicts.len() {
                return Ok((second, conflicts));
            }
        }
        if first.conflicts().is_empty() {
            return Ok((first, Vec::new()));
        }
        if oldest != newest {
            let last = want(oldest)?;
            if last.conflicts().is_empty() {
                return Ok((last, first.conflicts()));
            }
        }
        Err(Error::new(format!("{} conflicts with what it is built on, in {}", aim.branch, listed(&first.conflicts())))
            .hint("It was left as it is. `ortak sync` shows a conflict with the base, and settles it. Then run `ortak sync --push`."))
    }

    /// Returns the commit of its base that the branch has now.
    fn old_base(&self, stack: &Stack, open: Option<&Open>, lowers: &[Open]) -> Option<Oid> {
        let base = stack.base.commit?;
        let Some(open) = open.filter(|open| open.tip.is_some()).or(lowers.first()) else { return Some(base) };
        let recorded = open.last.base_commit.as_ref().and_then(|name| self.repo.existing(name));
        if let Some(recorded) = recorded
            && open.last.base == stack.base.name
            && !self.repo.contains(base, recorded)
        {
            return Some(recorded);
        }
        open.tip.and_then(|tip| self.repo.fork(tip, base)).or(Some(base))
    }

    fn want<'b>(&self, trees: &Trees<'b>, aim: &Aim, open: Option<&Open>, lowers: &[Open]) -> Result<Wanted<'b>> {
        let floor = trees.floor(lowers)?;
        let work = self.work(trees.branches, aim, floor.publishes.clone())?;
        let mut held = match open {
            Some(open) => trees.held(open, &work.held, &work.unsettled, floor.root)?,
            None => Held::nothing(self.repo.tree_of(floor.root)?),
        };
        let mut added = trees.add(&held, floor.root, &work.commits, &work.new)?;
        let apart = self.add_apart(aim, open, &work.selection, &mut held, &mut added)?;
        let mut wanted = Wanted { base: trees.base, floor, work, held, added, apart, lockfiles: Vec::new() };
        wanted.lockfiles = self.names.outdated_lockfiles(&wanted.work.selection, &Vec::from_iter(wanted.shipping()))?;
        Ok(wanted)
    }

    fn left_out_of(&self, branches: &Branches, aim: &Aim, wanted: &Wanted) -> Result<Vec<LeftOut>> {
        let mut left_out = Vec::new();
        for (change, reason) in wanted.work.new.iter().zip(&wanted.added.reasons) {
            let Some(reason) = *reason else { continue };
            if reason == Reason::Generated && is_regenerated(&wanted.held.extras, aim.task, change) {
                continue;
            }
            let mut file = self.left_out(branches, &wanted.work.selection, change, reason)?;
            if reason == Reason::Conflict {
                for made in self.needed_commits(aim, wanted.floor.root, [change].into_iter())? {
                    let need = Dependency::new(&self.survey, made.task, file.path.clone());
                    file.depends_on.push(Dependency {
                        branch: made.branch.clone(),
                        commit: Some(made.commit.clone()),
                        ..need
                    });
                    file.reason = Reason::Depends;
                }
            }
            left_out.push(file);
        }
        // What was published earlier may use a name that has only since been defined.
        let selection = &wanted.work.selection;
        for change in &wanted.work.held {
            if selection.by_name.has_held_needs(change.file.id) && left_out.iter().all(|it| it.path != *change.path()) {
                let file = self.left_out(branches, selection, change, Reason::Depends)?;
                left_out.push(LeftOut {
                    depends_on: file.depends_on,
                    ..LeftOut::new(&self.survey, file.path, [aim.task], file.reason)
                });
            }
        }
        if self.option(aim, &self.options.run).is_none() {
            for path in &wanted.lockfiles {
                left_out.retain(|file| file.path != *path);
                left_out.push(LeftOut::new(&self.survey, path.clone(), [aim.task], Reason::Outdated));
            }
        }
        for path in &wanted.added.commit_conflicts {
            left_out.push(LeftOut::new(&self.survey, path.clone(), [aim.task], Reason::Conflict));
        }
        Ok(left_out)
    }

    /// Notes which marks, loans and commits the branch has gained, and what has been decided about riders.
    fn record_work(&self, planned: &mut Planned, aim: &Aim, wanted: &Wanted, history: &mut History) {
        let selection = &wanted.work.selection;
        let record = &mut planned.record;
        let mut runs = Vec::new();
        for change in &wanted.work.held {
            if !wanted.held.carried.contains(change.path()) {
                runs.extend(selection.runs(change.file, Place::Settled).into_iter().map(|run| (change.file.id, run)));
            }
        }
        let mut has_gained = !runs.is_empty() || !wanted.added.commits.is_empty();
        for change in wanted.shipping() {
            let file = change.file;
            has_gained |= !change.is_empty();
            runs.extend(selection.runs(file, Place::New).into_iter().map(|run| (file.id, run)));
            for handover in selection.riders.get(&file.id).iter().flat_map(|it| it.handovers(file, history.task)) {
                has_gained = true;
                if !handover.to.is_riding() {
                    runs.push((file.id, (handover.to, handover.rev, handover.rev)));
                }
                if history.tip.is_some() || handover.to.is_riding() {
                    record.handovers.push((file.id, handover));
                }
            }
        }
        let Some((publish, commit)) = history.row_for_marks(has_gained) else { return };
        for (file, (session, first, rev)) in runs {
            record.marks.push((file, PublishMark { session, first, rev, publish }));
        }
        for change in wanted.shipping() {
            for loan in selection.new_loans(change.file) {
                let common =
                    change.file.lender(loan).and_then(|lender| history.common.get(&lender)).map(Oid::to_string);
                record.loans.push((change.file.id, Loan { commit: Some(commit.clone()), common, ..loan.clone() }));
            }
        }
        for (_, made) in self.trunk.agents.iter().filter(|(id, _)| wanted.added.commits.contains(id)) {
            record.commits.push(AgentCommit { branch: Some(aim.branch.clone()), ..made.clone() });
        }
    }

    /// Says what stays behind, and what the user should know of what doesn't.
    fn describe(&self, outcome: &mut Outcome, aim: &Aim, wanted: &Wanted, history: &History, left_out: Vec<LeftOut>) {
        let survey = &self.survey;
        let name = survey.name(aim.task);
        let selection = &wanted.work.selection;
        outcome.left_out = left_out;
        // A new file, such as a migration, may have got another name on the branch.
        outcome.left_out.retain(|file| {
            let takes_its_place =
                |made: &RepoPath| *made == file.path || (file.remake.is_some() && made.parent() == file.path.parent());
            !history.regenerated.iter().any(takes_its_place)
        });
        outcome.warnings.extend(self.names.index.warnings());
        for change in wanted.shipping() {
            let weave = &change.file.weave;
            for loan in selection.unasked_loans(change.file).iter().filter(|loan| weave.line(loan.line).is_live()) {
                outcome.borrowed.push(Borrowed {
                    path: change.file.path().clone(),
                    line: weave.place_of(loan.line) + 1,
                    session: change.file.lender(loan).map_or("unknown", |lender| survey.owner_name(lender)).to_owned(),
                    text: text::content_line(weave.text(loan.line)),
                });
            }
            if let Some(riders) = selection.riders.get(&change.file.id).filter(|riders| !riders.waiting.is_empty()) {
                let rides_on = riders.hosts.iter().map(|&host| survey.name(host).to_owned()).collect();
                outcome.riders.push(Rider { path: change.file.path().clone(), task: name.to_owned(), rides_on });
            }
        }
        for path in history.outdated.iter().filter(|path| wanted.held.outdated.contains(path)) {
            outcome.warnings.push(format!(
                "{path} on {} is as its base has it now; {}",
                aim.branch,
                advice(path, name)
            ));
        }
        if let Some(command) = self.option(aim, &self.options.run)
            && history.regenerated.is_empty()
        {
            outcome.warnings.push(format!("`{}` changed no tracked file on {}", text::line(command), aim.branch));
        }
        for only in &aim.narrowing.only {
            let apart = wanted.apart.extras.iter().map(|extra| &extra.path);
            if !wanted.work.new.iter().flat_map(Change::paths).chain(apart).any(|path| path.below(only).is_some()) {
                outcome.warnings.push(format!("there is no unpublished work of {name}'s at {only}"));
            }
        }
        if history.has_made_a_commit && wanted.base == self.trunk.commit && self.trunk.unpushed > 0 {
            outcome.warnings.push(format!(
                "the base has {} of the person's that upstream lacks. Pull requests show that work too, until it is pushed.",
                text::count(self.trunk.unpushed, "commit")
            ));
        }
    }

    fn stays_behind(&self, aim: &Aim, stack: &Stack, base: Option<&str>, conflicts: &[RepoPath]) -> String {
        let base = base.unwrap_or("its base");
        let is_here = self.applier.head.zip(stack.base.commit).is_some_and(|(head, it)| self.repo.contains(head, it));
        let next_step = if is_here {
            format!(
                "Those lines aren't the checkout's, so merge {base} into the branch with git. ortak goes on from there."
            )
        } else if stack.base.root.is_none() {
            "`ortak sync --push` brings the conflict here, and updates the branch once it is settled.".to_owned()
        } else {
            format!("Bring {base} here with `ortak sync`, or merge it into the branch with git.")
        };
        format!(
            "{} conflicts with {base} in {}, and stays on an older commit of it. {next_step}",
            aim.branch,
            listed(conflicts)
        )
    }

    /// Fills in what the branch has gained, and what its pull request shows.
    fn with_files(&self, mut shipment: Shipment, wanted: &Wanted, history: &mut History, tip: Oid) -> Result<Shipment> {
        shipment.files = std::mem::take(&mut history.files);
        shipment.merged = std::mem::take(&mut history.merged);
        shipment.regenerated = std::mem::take(&mut history.regenerated);
        let is_all_new = wanted.held.tree == self.repo.tree_of(wanted.floor.root)? && shipment.regenerated.is_empty();
        shipment.pull_request_files = if is_all_new {
            shipment.files.clone()
        } else {
            stats::between(
                self.repo,
                wanted.floor.root,
                tip,
                &moves_in(wanted.work.held.iter().chain(wanted.shipping())),
            )?
        };
        Ok(shipment)
    }
}

/// `changes` has each file's earlier change before its later one.
pub fn moves_in<'c>(changes: impl Iterator<Item = &'c Change<'c>>) -> Moves {
    let mut moves = Moves::new();
    for change in changes.filter(|change| change.arrives() && change.before.mode.is_some()) {
        let from = moves.remove(&change.before.path).unwrap_or_else(|| change.before.path.clone());
        moves.insert(change.after.path.clone(), from);
    }
    moves
}

pub fn listed(paths: &[RepoPath]) -> String {
    let paths: BTreeSet<_> = paths.iter().collect();
    let mut names: Vec<_> = paths.iter().take(MAX_NAMED).map(|path| path.to_string()).collect();
    if paths.len() > MAX_NAMED {
        names.push(format!("and {} more", paths.len() - MAX_NAMED));
    }
    names.join(", ")
}
