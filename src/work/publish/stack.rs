//! Finds the branches that one must be stacked on, and brings those up to date first.

use std::collections::{BTreeMap, BTreeSet};

use git2::Oid;

use super::branches::{Base, Branches, Open};
use super::lockfiles;
use super::meaning::Changes;
use super::outcome::{Dependency, LeftOut, Reason};
use super::plan::{Aim, Plan, Purpose};
use super::riders::Above;
use super::select::{Change, Publishes, Selection, Stage};
use super::survey::Pending;
use super::words;
use crate::rules::weave::Need;
use crate::rules::{Error, RepoPath, Result, SessionId, text};
use crate::store::journal::{AgentCommit, FileId};

/// What a branch stands on.
pub struct Stack {
    pub base: Base,
    /// None of these is stacked on another of them.
    pub lowers: Vec<String>,
}

/// A branch's work, given what is beneath it.
pub struct Work<'a> {
    pub selection: Selection<'a>,
    pub held: Vec<Change<'a>>,
    pub new: Vec<Change<'a>>,
    /// The task's commits on the shared branch that ship now, oldest first.
    pub commits: Vec<Oid>,
    /// The files whose published lines can't be told from unfinished ones since a sync.
    pub unsettled: BTreeSet<FileId>,
}

/// Where needed work is.
enum Wanted {
    Branch(String),
    Unpublished(SessionId),
}

impl Work<'_> {
    pub fn is_idle(&self) -> bool {
        self.commits.is_empty()
            && self.selection.riders.is_empty()
            && self.new.iter().all(|change| change.is_empty() && change.needs.is_empty())
    }
}

impl Plan<'_> {
    pub fn work<'b>(&self, branches: &Branches<'b>, aim: &Aim, beneath: Publishes) -> Result<Work<'b>> {
        let mut selection = Selection::new(branches.survey, Vec::new());
        selection.beneath = beneath;
        let mut extras = Vec::new();
        if let Some(open) = branches.open(&aim.branch)? {
            selection.held = branches.held_by(&open)?;
            extras = branches.extras(&open)?;
        }
        let mut commits = Vec::new();
        if aim.ships() {
            selection.tasks.push(aim.task);
            selection.narrowing.clone_from(&aim.narrowing);
        }
        if aim.ships() && aim.narrowing.only.is_empty() && self.option(aim, &self.options.intent).is_none() {
            let due = self.trunk.agents.iter().filter(|(_, made)| made.task == aim.task && made.branch.is_none());
            commits.extend(due.map(|(commit, _)| *commit));
        }
        // The work of a branch that was deleted by hand can be given another.
        if self.option(aim, &self.options.branch).is_some() {
            for other in branches.names().filter(|&other| other != aim.branch && branches.is_deleted(other)) {
                if let Some(open) = branches.open(other)?.filter(|open| open.last.task == aim.task) {
                    selection.forgotten.extend(open.publishes());
                }
            }
        }
        let unsettled = selection.take_settlements(aim.task);
        let above = self.above(branches, aim)?;
        selection.place_riders(&above, !commits.is_empty());
        let Changes { mut held, mut new } = self.names.changes(&mut selection, aim.task, &above)?;
        words::add_needs(self.repo.checkout, &self.vocabulary, &selection, &mut held, Stage::Held)?;
        words::add_needs(self.repo.checkout, &self.vocabulary, &selection, &mut new, Stage::New)?;
        words::leave_to_run(&mut new, &extras, aim.task, self.option(aim, &self.options.run).is_some());
        self.need_commits(&mut selection, aim.task, &held, &mut new)?;
        Ok(Work { selection, held, new, commits, unsettled })
    }

    /// Returns the publishes that a base and these branches have between them.
    pub fn beneath(branches: &Branches, base: &Base, lowers: &[String]) -> Result<Publishes> {
        let mut beneath = (*branches.merged_in(base.commit)?).clone();
        for lower in branches.stack_of(lowers)? {
            beneath.extend(branches.held_by(&lower)?);
        }
        Ok(beneath)
    }

    /// Returns a branch's work on the stack that it has now, and changes nothing beneath it.
    pub fn work_as_it_stands<'b>(&self, branches: &Branches<'b>, aim: &Aim) -> Result<Work<'b>> {
        let open = branches.open(&aim.branch)?;
        let lowers = match &open {
            Some(open) => branches.lowers_of(open.last)?,
            None => Vec::new(),
        };
        self.work(branches, aim, Self::beneath(branches, &branches.base(None, open.as_ref())?, &lowers)?)
    }

    /// Whether stacking the branch that is being worked out on this one would make a circle.
    fn is_above(&self, branches: &Branches, aim: &Aim, branch: &str) -> Result<bool> {
        let is_waiting = |name: &str| name == aim.branch || self.underway.iter().any(|other| other == name);
        let stack = branches.stack_of(&[branch.to_owned()])?;
        Ok(is_waiting(branch) || stack.iter().any(|lower| is_waiting(&lower.last.branch)))
    }

    fn above(&self, branches: &Branches, aim: &Aim) -> Result<Above> {
        let mut candidates: BTreeSet<&str> = self.underway.iter().map(String::as_str).collect();
        candidates
            .extend(self.survey.publishes.iter().filter(|row| !row.stacked_on.is_empty()).map(|row| &row.branch[..]));
        candidates.remove(aim.branch.as_str());
        let mut above = Above::default();
        let mut names = Vec::new();
        for branch in candidates {
            if self.is_above(branches, aim, branch)? {
                names.push(branch);
                above.publishes.extend(branches.open(branch)?.iter().flat_map(Open::publishes));
            }
        }
        if !names.is_empty() {
            for task in self.survey.tasks_with_work() {
                if task != aim.task && names.contains(&branches.target(task)?.as_str()) {
                    above.tasks.push(task);
                }
            }
        }
        Ok(above)
    }

    /// Stacks on published needs unasked. With `--stack` it publishes the others first.
    pub fn find_stack(&mut self, aim: &Aim) -> Result<Stack> {
        let mut stack = Stack { base: self.base_for(aim)?, lowers: Vec::new() };
        let mut published = BTreeSet::from([aim.task]);
        let mut wanted = stack.base.lower.clone().map(Wanted::Branch);
        loop {
            match wanted {
                Some(Wanted::Branch(lower)) => self.stack_on(&mut stack, aim, lower)?,
                Some(Wanted::Unpublished(task)) => {
                    published.insert(task);
                    self.ship_task(task)?;
                }
                None => {}
            }
            wanted = self.next_need(aim, &stack, &published)?;
            if wanted.is_none() {
                return Ok(stack);
            }
        }
    }

    fn base_for(&self, aim: &Aim) -> Result<Base> {
        let branches = self.branches();
        let asked = self.option(aim, &self.options.base);
        let open = branches.open(&aim.branch)?;
        let mut base = branches.base(asked.or(self.base_of_apart(aim, open.as_ref())), open.as_ref())?;
        // New work may build on the person's unpushed commits.
        if base.root.is_none() && base.commit == self.trunk.upstream && self.has_new_work(&branches, aim)? {
            base.commit = self.trunk.commit;
        }
        if let Some(lower) = &base.lower
            && self.is_above(&branches, aim, lower)?
        {
            if asked.is_some() {
                return Err(Error::new(format!("{lower} is built on {}, and so can't be its base", aim.branch))
                    .hint("Choose another base."));
            }
            base.lower = None;
            base.name.clone_from(&base.root);
        }
        Ok(base)
    }

    fn has_new_work(&self, branches: &Branches, aim: &Aim) -> Result<bool> {
        Ok(aim.ships() && !self.work_as_it_stands(branches, aim)?.is_idle())
    }

    fn stack_on(&mut self, stack: &mut Stack, aim: &Aim, lower: String) -> Result<()> {
        let task = self.branches().open(&lower)?.map(|open| open.last.task);
        if let Some(task) = task
            && !self.done.contains(&lower)
            && let Err(error) = self.ship(&Aim::new(&self.survey, task, lower.clone(), Purpose::Support))
        {
            self.outcome.warnings.push(format!("{lower} stays as it is beneath {}: {error}", aim.branch));
        }
        let branches = self.branches();
        let beneath = branches.stack_of(std::slice::from_ref(&lower))?;
        // A pull request against that branch must not show what only another base has.
        if let Some(open) = beneath.last()
            && stack.base.name.is_none()
            && self.option(aim, &self.options.base).is_none()
        {
            let base = branches.base(None, Some(open))?;
            stack.base = Base { name: base.root.clone(), lower: None, ..base };
        }
        stack.lowers.retain(|other| beneath.iter().all(|open| open.last.branch != *other));
        stack.lowers.push(lower);
        Ok(())
    }

    /// Returns needed work that the stack lacks and can be given.
    fn next_need(&self, aim: &Aim, stack: &Stack, published: &BTreeSet<SessionId>) -> Result<Option<Wanted>> {
        let branches = self.branches();
        let work = self.work(&branches, aim, Self::beneath(&branches, &stack.base, &stack.lowers)?)?;
        let mut homes = BTreeSet::new();
        let mut unpublished = BTreeSet::new();
        for (file, need) in work.held.iter().chain(&work.new).flat_map(|change| &change.needs) {
            match home_of(&branches, file, need)? {
                Some(home) => _ = homes.insert(home),
                None => _ = unpublished.insert(need.owner.task()),
            }
        }
        let mut commits = self.needed_commits(aim, stack.base.commit, work.held.iter().chain(&work.new))?;
        commits.extend(work.selection.by_name.commits.iter().map(|need| &need.made));
        for made in commits {
            match &made.branch {
                Some(home) => _ = homes.insert(home),
                None => _ = unpublished.insert(made.task),
            }
        }
        if self.options.stack
            && aim.ships()
            && let Some(&task) = unpublished.difference(published).next()
            && !self.is_above(&branches, aim, &branches.target(task)?)?
        {
            return Ok(Some(Wanted::Unpublished(task)));
        }
        let stacked = branches.stack_of(&stack.lowers)?;
        for home in homes {
            let is_new =
                stacked.iter().all(|open| open.last.branch != home) && !stack.lowers.iter().any(|it| it == home);
            if is_new && branches.open(home)?.is_some() && !self.is_above(&branches, aim, home)? {
                return Ok(Some(Wanted::Branch(home.to_owned())));
            }
        }
        Ok(None)
    }

    /// Returns other tasks' commits on the shared branch without which these changes don't apply to the base.
    pub fn needed_commits<'c>(
        &self,
        aim: &Aim,
        base: Option<Oid>,
        changes: impl Iterator<Item = &'c Change<'c>>,
    ) -> Result<Vec<&AgentCommit>> {
        let mut makers = BTreeMap::<RepoPath, Vec<&AgentCommit>>::new();
        for (commit, made) in self.trunk.agents.iter().filter(|(_, made)| made.task != aim.task) {
            for difference in self.repo.differences(self.repo.first_parent(*commit)?, Some(*commit))? {
                makers.entry(difference.path).or_default().push(made);
            }
        }
        let mut needed = Vec::new();
        for change in changes.filter(|change| change.left_out.is_none() && !change.is_empty()) {
            if let Some(commits) = makers.get(&change.before.path)
                && self.applier.apply(base, &[change], &BTreeSet::new())?.failures == [Some(Reason::Conflict)]
            {
                needed.extend(commits);
            }
        }
        Ok(needed)
    }

    pub fn left_out<'s>(
        &self,
        branches: &Branches,
        selection: &Selection<'s>,
        change: &Change<'s>,
        reason: Reason,
    ) -> Result<LeftOut> {
        let mut needed = BTreeMap::<_, BTreeSet<_>>::new();
        for (file, need) in &change.needs {
            let branch = home_of(branches, file, need)?;
            needed.entry((need.owner.task(), branch, file.path())).or_default().extend(need.line);
        }
        let tasks = selection.tasks_in(change.file);
        let mut file = LeftOut::new(&self.survey, change.path().clone(), tasks, reason);
        if change.has_taken_in {
            let name = file.tasks.first().map_or("", String::as_str);
            file.remake = Some(lockfiles::advice_with(change.path(), name, change.file.recipe.as_deref()));
        }
        for ((task, branch, path), lines) in needed {
            let lines = Vec::from_iter(lines);
            file.depends_on.push(Dependency {
                branch: branch.map(str::to_owned),
                names: selection.by_name.names_needed(change.file.id, task, path),
                lines: lines.chunk_by(|a, b| a + 1 == *b).map(|run| [run[0], run[run.len() - 1]]).collect(),
                ..Dependency::new(&self.survey, task, path.clone())
            });
        }
        for need in selection.by_name.commits.iter().filter(|need| need.user == change.file.id) {
            file.depends_on.push(Dependency {
                branch: need.made.branch.clone(),
                commit: Some(need.made.commit.clone()),
                ..Dependency::new(&self.survey, need.made.task, need.path.clone())
            });
        }
        Ok(file)
    }

    /// Returns a message for the owner of each piece of unpublished work that the files wait for.
    pub fn waiting_news(&self, aim: &Aim, left_out: &[LeftOut]) -> Vec<(SessionId, String)> {
        let mut paths = BTreeMap::<_, Vec<_>>::new();
        for need in left_out.iter().flat_map(|file| &file.depends_on) {
            if need.branch.is_none() && self.survey.owner(need.task_id) != self.survey.owner(aim.task) {
                paths.entry(need.task_id).or_default().push(need.path.to_string());
            }
        }
        let waiter = self.survey.owner_name(aim.task);
        let mut news = Vec::new();
        for (task, paths) in paths {
            let paths = text::clip(&paths.join(", "), 300);
            let name = self.survey.name(task);
            let message = format!(
                "{waiter}'s branch waits for your unpublished work in {paths}. Once that is ready: ortak publish {name} --push"
            );
            news.push((self.survey.owner(task), message));
        }
        news
    }
}

/// Returns the open branch that has the needed work.
fn home_of<'a>(branches: &Branches<'a>, file: &Pending, need: &Need) -> Result<Option<&'a str>> {
    let mut found = None;
    for publish in file.publishes_with(need.owner, need.rev) {
        found = branches.home(publish)?.or(found);
    }
    Ok(found)
}
