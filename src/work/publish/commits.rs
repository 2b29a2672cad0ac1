//! Adds the commits that make a branch hold its wanted trees.
//!
//! Up to three are needed: one that brings the published work onto today's floor, one with the new work, and one with
//! what `--run` changes. Earlier commits stay, whoever made them.

use std::collections::BTreeMap;

use git2::Oid;

use super::branches::{Branches, Open};
use super::check::Hooks;
use super::outcome::{FileStat, LeftOut};
use super::plan::{Aim, Plan};
use super::ship::{Wanted, moves_in};
use super::stack::Stack;
use super::{extras, message, stats};
use crate::rules::{RepoPath, Result, SessionId, Time};
use crate::store::journal::{Extra, Publish, PublishDetails, PublishId, PublishKind};

const LENT: &str = "the commit of its borrowed lines";

pub struct History<'a> {
    plan: &'a Plan<'a>,
    branches: &'a Branches<'a>,
    aim: &'a Aim,
    stack: &'a Stack,
    open: Option<&'a Open<'a>>,
    wanted: &'a Wanted<'a>,
    /// The task that the branch belongs to.
    pub task: SessionId,
    /// This is `None` while there is no branch.
    pub tip: Option<Oid>,
    pub has_made_a_commit: bool,
    /// What is to go on record, oldest first.
    pub rows: Vec<Publish>,
    /// The place among those of the commit with the new work.
    work_row: Option<usize>,
    /// What the new work changes.
    pub files: Vec<FileStat>,
    /// The names of the base and the branches that were merged in.
    pub merged: Vec<String>,
    pub regenerated: Vec<RepoPath>,
    /// For each lender, the commit with just the lines that were borrowed.
    pub common: BTreeMap<SessionId, Oid>,
    /// What the next row is to say.
    floor: Option<Oid>,
    holds: Vec<String>,
    extras: Vec<Extra>,
    lacks: Vec<RepoPath>,
    pub outdated: Vec<RepoPath>,
}

impl<'a> History<'a> {
    pub fn new(
        plan: &'a Plan<'a>,
        branches: &'a Branches<'a>,
        aim: &'a Aim,
        stack: &'a Stack,
        open: Option<&'a Open<'a>>,
        wanted: &'a Wanted<'a>,
    ) -> Self {
        let earlier = open.and_then(|open| open.last.details.as_ref());
        let mut outdated = earlier.map(|details| details.outdated.clone()).unwrap_or_default();
        outdated.extend(wanted.held.outdated.iter().cloned());
        outdated.retain(|path| wanted.shipping().all(|change| change.path() != path));
        outdated.extend(wanted.lockfiles.iter().cloned());
        Self {
            plan,
            branches,
            aim,
            stack,
            open,
            wanted,
            task: open.map(|open| open.last.task).or(plan.survey.namesake(&aim.branch)).unwrap_or(aim.task),
            tip: None,
            has_made_a_commit: false,
            rows: Vec::new(),
            work_row: None,
            files: Vec::new(),
            merged: Vec::new(),
            regenerated: Vec::new(),
            common: BTreeMap::new(),
            floor: None,
            holds: Vec::new(),
            extras: wanted.held.extras.clone(),
            lacks: earlier.map(|details| details.lacks.clone()).unwrap_or_default(),
            outdated,
        }
    }

    /// `lowers` are all the branches beneath this one. The checks run last.
    pub fn make(&mut self, lowers: &[Open], left_out: &[LeftOut]) -> Result<()> {
        let plan = self.plan;
        self.holds = self.held_commits(lowers)?;
        let lacked = !self.lacks.is_empty();
        self.bring_up_to_date(lowers)?;
        if self.aim.ships() && (lacked || self.wanted.added.tree != self.wanted.held.tree) {
            self.lacks =
                left_out.iter().filter(|file| file.was_meant_to_ship()).map(|file| file.path.clone()).collect();
        }
        self.add_work()?;
        if let Some(command) = plan.option(self.aim, &plan.options.run) {
            self.add_run(command)?;
        }
        if plan.options.push {
            self.keep_remote_history()?;
        }
        let Some(tip) = self.tip else { return Ok(()) };
        if self.rows.is_empty() && self.has_other_record() {
            self.add_row(tip, PublishKind::Refresh);
        }
        if self.has_made_a_commit {
            plan.pass_own_check(self.aim, tip)?;
        }
        if let Some(command) = plan.option(self.aim, &plan.options.trial) {
            plan.check(command, self.aim, tip)?;
        }
        Ok(())
    }

    /// Returns the last commits of the other branches whose work this one has.
    fn held_commits(&self, lowers: &[Open]) -> Result<Vec<String>> {
        let mut commits: Vec<_> = lowers.iter().map(|lower| lower.last.commit.clone()).collect();
        if let Some(open) = self.open {
            let rows = self.branches.held_by(open)?.into_iter().filter_map(|id| self.plan.survey.publish(id));
            commits.extend(rows.filter(|row| row.branch != self.aim.branch).map(|row| row.commit.clone()));
        }
        Ok(commits)
    }

    /// Whether the last row says something that no longer holds, though the commit is the same.
    fn has_other_record(&self) -> bool {
        let Some(last) = self.open.map(|open| open.last) else { return false };
        let has_changed = |details: &PublishDetails| details.lacks != self.lacks || details.outdated != self.outdated;
        last.base != self.stack.base.name
            || last.stacked_on != self.stack.lowers
            || last.details.as_ref().is_some_and(has_changed)
    }

    fn bring_up_to_date(&mut self, lowers: &[Open]) -> Result<()> {
        let repo = self.plan.repo;
        let tree = self.wanted.held.tree;
        let mut tip = self.open.and_then(|open| open.tip);
        if let (Some(open), Some(old)) = (self.open, tip)
            && self.must_start_afresh(open, old, lowers)?
        {
            tip = None;
        }
        self.floor = self.floor_commit(tip)?;
        let Some(tip) = tip else {
            if tree != repo.tree_of(self.floor)? {
                let message = self.with_trailer(&self.description_so_far());
                self.commit(tree, &Vec::from_iter(self.floor), &message, Hooks::Message, PublishKind::Refresh)?;
            }
            return Ok(());
        };
        self.tip = Some(tip);
        if let Some(floor) = self.floor.filter(|&floor| !repo.contains(tip, floor)) {
            if self.wanted.base.is_some_and(|base| !repo.contains(tip, base)) {
                self.merged.push(self.branches.base_name(self.stack.base.root.as_deref()).unwrap_or("the base".into()));
            }
            for lower in lowers.iter().filter(|lower| self.stack.lowers.contains(&lower.last.branch)) {
                if lower.tip.is_some_and(|lower| !repo.contains(tip, lower)) {
                    self.merged.push(lower.last.branch.clone());
                }
            }
            let message = self.merge_message(&self.merged.join(" and "));
            self.commit(tree, &[tip, floor], &message, Hooks::Message, PublishKind::Refresh)?;
        } else if tree != repo.tree_of(Some(tip))? {
            let message = self.aside_message("Hold only this task's work and what it needs.");
            self.commit(tree, &[tip], &message, Hooks::Message, PublishKind::Refresh)?;
        }
        Ok(())
    }

    /// A branch must not keep in its history commits that live on elsewhere and whose work it no longer has: merging it
    /// would make git take those for merged. It starts afresh where that loses nobody else's commit.
    fn must_start_afresh(&self, open: &Open, tip: Oid, lowers: &[Open]) -> Result<bool> {
        let repo = self.plan.repo;
        let mut has_stowaways = false;
        for lower in self.branches.lowers_of(open.last)? {
            has_stowaways |= lowers.iter().all(|kept| kept.last.branch != lower);
        }
        if let Some(old) = open.last.base_commit.as_ref().and_then(|name| repo.existing(name))
            && !self.wanted.floor.tips.iter().any(|&kept| repo.contains(kept, old))
        {
            let is_shared = self.plan.applier.head.is_some_and(|head| repo.contains(head, old));
            has_stowaways |= is_shared || open.last.base != self.stack.base.name;
        }
        if !has_stowaways {
            return Ok(false);
        }
        let mut kept = self.wanted.floor.tips.clone();
        kept.extend(self.branches.floor_of(open));
        self.branches.is_all_made_here(tip, &kept)
    }

    /// Returns a commit with the floor's files. Several branches side by side need a merge for that.
    fn floor_commit(&self, tip: Option<Oid>) -> Result<Option<Oid>> {
        let repo = self.plan.repo;
        let floor = &self.wanted.floor;
        if floor.tips.len() <= 1 {
            return Ok(floor.root);
        }
        let tree = repo.tree_of(floor.root)?;
        if let Some(old) = self.open.and_then(|open| self.branches.floor_of(open))
            && tip.is_some_and(|tip| repo.contains(tip, old))
            && floor.tips.iter().all(|&needed| repo.contains(old, needed))
            && repo.tree_of(Some(old))? == tree
        {
            return Ok(Some(old));
        }
        let message = self.merge_message(&self.stack.lowers.join(" and "));
        self.plan.commit(self.aim, tree, &floor.tips, &message, Hooks::Message).map(Some)
    }

    fn add_work(&mut self) -> Result<()> {
        let Self { plan, aim, wanted, .. } = *self;
        let tree = wanted.added.tree;
        let parent = self.tip.or(self.floor);
        let shipping: Vec<_> = wanted.shipping().collect();
        let mut others = match parent {
            Some(parent) => plan.lent_commits(&wanted.work.selection, &shipping, parent),
            None => Vec::new(),
        };
        if tree == wanted.held.tree {
            if let Some(tip) = self.tip
                && !others.is_empty()
            {
                self.merged.push(LENT.to_owned());
                others.insert(0, tip);
                self.commit(tree, &others, &self.merge_message(LENT), Hooks::Message, PublishKind::Refresh)?;
            }
            return Ok(());
        }
        self.common = plan.make_common(self.branches, wanted, parent)?;
        others.splice(..0, self.common.values().copied());
        let mut parents = Vec::from_iter(parent);
        parents.retain(|&parent| !others.iter().any(|&other| plan.repo.contains(other, parent)));
        parents.extend(others);
        self.files = stats::between(plan.repo, Some(wanted.held.tree), tree, &moves_in(wanted.shipping()))?;
        self.extras.extend(wanted.apart.extras.iter().cloned());
        if aim.ships() {
            let message = self.with_trailer(&self.description()?);
            self.commit(tree, &parents, &message, Hooks::All, PublishKind::Work)?;
        } else {
            let message = self.aside_message("Take in the edits that were waiting for both sides to be here.");
            self.commit(tree, &parents, &message, Hooks::Message, PublishKind::Refresh)?;
        }
        self.work_row = Some(self.rows.len() - 1);
        Ok(())
    }

    fn add_run(&mut self, command: &str) -> Result<()> {
        let repo = self.plan.repo;
        let Some(start) = self.tip.or(self.floor) else { return Ok(()) };
        let tree = self.plan.regenerate(command, &self.aim.branch, start)?;
        self.outdated.clear();
        for change in repo.differences(Some(start), Some(tree))? {
            self.regenerated.push(change.path.clone());
            self.extras.push(extras::extra(change, Some(Time::now())));
        }
        if !self.regenerated.is_empty() {
            let message = message::of_run(command, &self.regenerated);
            let subject = self.subject();
            let message = if subject.is_empty() { message } else { format!("{subject}\n\n{message}") };
            self.commit(tree, &[start], &self.with_trailer(&message), Hooks::Message, PublishKind::Work)?;
        }
        Ok(())
    }

    /// The remote may still have the branch from before it was merged or dropped, with someone else's commits on it.
    /// Those stay in the history, where they change nothing, so that no push has to be forced over them.
    fn keep_remote_history(&mut self) -> Result<()> {
        let repo = self.plan.repo;
        let branch = &self.aim.branch;
        let (Some(tip), Some(old)) = (self.tip, repo.remote_tip(branch)) else { return Ok(()) };
        if repo.contains(tip, old) || self.branches.may_be_forced(branch, old, tip)? {
            return Ok(());
        }
        let mut is_earlier_form = self.branches.is_known(branch, old);
        for row in self.plan.survey.all_rows(branch) {
            is_earlier_form = is_earlier_form
                || repo.existing(&row.commit).is_some_and(|commit| repo.contains(old, commit))
                || self.branches.is_rewrite(row, old)?;
        }
        if is_earlier_form {
            let message = self.merge_message(&format!("the earlier {}/{branch}", repo.remote()));
            self.commit(repo.tree_of(Some(tip))?, &[tip, old], &message, Hooks::Message, PublishKind::Refresh)?;
        }
        Ok(())
    }

    fn commit(&mut self, tree: Oid, parents: &[Oid], message: &str, hooks: Hooks, kind: PublishKind) -> Result<()> {
        let commit = self.plan.commit(self.aim, tree, parents, message, hooks)?;
        self.tip = Some(commit);
        self.has_made_a_commit = true;
        self.add_row(commit, kind);
        Ok(())
    }

    fn add_row(&mut self, commit: Oid, kind: PublishKind) {
        let earlier_intent = self.open.and_then(|open| open.last.details.as_ref()?.intent.clone());
        self.rows.push(Publish {
            id: PublishId(self.plan.next_id().0 + self.rows.len() as i64),
            time: Time::now(),
            session: self.plan.survey.owner(self.task),
            task: self.task,
            branch: self.aim.branch.clone(),
            commit: commit.to_string(),
            base: self.stack.base.name.clone(),
            base_commit: self.wanted.base.map(|base| base.to_string()),
            stacked_on: self.stack.lowers.clone(),
            holds: self.holds.clone(),
            is_dropped: false,
            is_pushed: false,
            details: Some(PublishDetails {
                kind,
                floor: self.floor.map(|floor| floor.to_string()),
                extras: self.extras.clone(),
                lacks: self.lacks.clone(),
                outdated: self.outdated.clone(),
                intent: if kind == PublishKind::Work { self.aim.intent.clone() } else { earlier_intent },
            }),
        });
    }

    /// Returns the publish that the shipped marks belong to, and its commit. Work that the branch already had in some
    /// other way gets a row with no commit of its own, if `is_needed`.
    pub fn row_for_marks(&mut self, is_needed: bool) -> Option<(PublishId, String)> {
        if is_needed && self.rows.is_empty() {
            self.add_row(self.tip?, PublishKind::Refresh);
        }
        let row = self.rows.get(self.work_row.or(self.rows.len().checked_sub(1))?)?;
        Some((row.id, row.commit.clone()))
    }

    /// Returns the message for the new work: what was given, else the intent, else that of the task's own commits, else
    /// a summary of the files.
    fn description(&self) -> Result<String> {
        if let Some(given) = self.plan.option(self.aim, &self.plan.options.message) {
            return Ok(given.trim().to_owned());
        }
        let mut parts = Vec::from_iter(self.aim.intent.as_deref().map(message::of_intent));
        for &commit in &self.wanted.added.commits {
            parts.push(self.plan.repo.message(commit)?.trim().to_owned());
        }
        parts.dedup();
        Ok(if parts.is_empty() { message::summary(&self.files) } else { parts.join("\n\n") })
    }

    fn description_so_far(&self) -> String {
        let described = self.open.map(|open| self.branches.description(open)).unwrap_or_default();
        if described.is_empty() { format!("Update {}", self.aim.branch) } else { described }
    }

    /// Returns the subject of the branch's latest work.
    pub fn subject(&self) -> String {
        let newest = self.work_row.map(|index| &self.rows[index]).filter(|row| row.kind() == PublishKind::Work);
        match newest.and_then(|row| self.branches.subject_of(row)) {
            Some(subject) => subject,
            None => self.open.map(|open| self.branches.subject(open)).unwrap_or_default(),
        }
    }

    fn with_trailer(&self, description: &str) -> String {
        message::with_trailer(description, self.plan.survey.owner_name(self.task))
    }

    /// A commit that is no new work has the subject of the task's, which has passed whatever judges the project's messages.
    fn aside_message(&self, body: &str) -> String {
        let subject = self.subject();
        self.with_trailer(&if subject.is_empty() { body.to_owned() } else { format!("{subject}\n\n{body}") })
    }

    fn merge_message(&self, what: &str) -> String {
        let sentence = format!("Merge {what} into {}", self.aim.branch);
        if !self.plan.runs_hooks() {
            return self.with_trailer(&sentence);
        }
        match self.plan.option(self.aim, &self.plan.options.message).or(self.aim.intent.as_deref()) {
            Some(described) if self.open.is_none() => {
                self.with_trailer(&format!("{}\n\n{sentence}", described.lines().next().unwrap_or_default()))
            }
            _ => self.aside_message(&sentence),
        }
    }
}
