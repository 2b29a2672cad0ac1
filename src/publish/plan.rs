//! Builds branches one after another, each knowing of those before it, and moves no ref until told to settle.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use git2::Oid;

use super::branches::{self, Branches, Commits, Open};
use super::build::Builder;
use super::check::Check;
use super::outcome::{Dependency, FileStat, LeftOut, Outcome, Reason, Shipment};
use super::repo::{Move, Repo};
use super::requests::{Pending, Record, Shipped, Survey};
use super::select::{Change, Selection};
use super::target::{Base, Target};
use super::{Connect, Options, message};
use crate::base::{Result, SessionId, Time};
use crate::journal::{Publish, PublishId};
use crate::weave::Need;

pub struct Plan<'a> {
    pub repo: &'a Repo<'a>,
    pub options: &'a Options,
    /// With the planned publishes in it, as if they had happened.
    pub survey: Survey,
    pub base: Base,
    pub by_base: BTreeMap<Option<Oid>, Rc<Branches>>,
    pub moves: Vec<Move>,
    pub outcome: Outcome,
    pub builder: Builder<'a>,
    record: Record,
}

/// What the command line says of the named session's branch, and not of those beneath it.
#[derive(Clone, Copy, Default)]
pub struct Aim<'a> {
    pub branch: Option<&'a str>,
    pub message: Option<&'a str>,
    pub check: Option<&'a str>,
    pub trial: Option<&'a str>,
}

/// A commit with a group's new work, and what it took.
struct Built {
    commit: Oid,
    files: Vec<FileStat>,
    shipped: Vec<(usize, Shipped)>,
}

impl<'a> Aim<'a> {
    /// `standing` is run where no check is given.
    fn checks(self, standing: Option<&'a str>) -> impl Iterator<Item = Check<'a>> {
        self.check.or(standing).map(Check::InCopy).into_iter().chain(self.trial.map(Check::InPlace))
    }
}

impl<'a> Plan<'a> {
    pub fn new(repo: &'a Repo<'a>, connect: Connect<'a>, options: &'a Options, survey: Survey) -> Result<Self> {
        let head = survey.head.as_deref().map(str::parse).transpose()?;
        let name = options.base.clone().or(survey.settings.base_branch.clone()).filter(|name| name != "HEAD");
        let commit = name.as_deref().map(|name| repo.resolve(name)).transpose()?.or(head);
        Ok(Self {
            repo,
            options,
            survey,
            base: Base { name, commit },
            by_base: BTreeMap::new(),
            moves: Vec::new(),
            outcome: Outcome { dry_run: options.dry_run, ..Outcome::default() },
            builder: Builder { repo, connect, head },
            record: Record::default(),
        })
    }

    pub fn sessions_with_work(&self) -> BTreeSet<SessionId> {
        self.survey
            .files
            .iter()
            .flat_map(|file| file.weave.pending_marks())
            .map(|mark| mark.credit.ships_with)
            .collect()
    }

    pub fn agents_with_work(&self) -> Vec<SessionId> {
        self.sessions_with_work().into_iter().filter(|id| id.is_agent()).collect()
    }

    fn select<'s>(&'s self, group: &'s [SessionId], present: &'s Commits, surviving: &'s Commits) -> Selection<'s> {
        Selection { survey: &self.survey, group, present, surviving, exclude: &self.options.exclude }
    }

    /// The open branch that holds the needed work.
    fn home<'l>(&self, branches: &'l Branches, (file, need): &(&Pending, Need)) -> Option<&'l Open> {
        file.commits_with(need.owner, need.rev).find_map(|commit| branches.home(&self.survey, commit))
    }

    /// The sessions whose unpublished work this one's builds on.
    pub fn needs_of(&mut self, session: SessionId, aim: Aim) -> Result<BTreeSet<SessionId>> {
        let target = self.target(session, aim.branch)?;
        let surviving = target.branches.surviving(&self.survey);
        let changes = self
            .select(&[session], &surviving, &surviving)
            .changes()
            .into_iter()
            .flat_map(|change| change.needs)
            .map(|(_, need)| need.owner)
            .collect();
        Ok(changes)
    }

    /// The files in which it does so, each with the lines that it needs.
    pub fn dependencies_of(&mut self, session: SessionId) -> Result<Vec<LeftOut>> {
        let (target, group) = (self.target(session, None)?, [session]);
        let (present, surviving) = (target.present(), target.branches.surviving(&self.survey));
        let selection = self.select(&group, &present, &surviving);
        let needy = selection.changes().into_iter().filter(|change| !change.needs.is_empty());
        Ok(needy.map(|change| self.left_out(&target.branches, &selection, &change, Reason::Depends)).collect())
    }

    /// The branches to stack on, and the publishes that the new commit's parent then holds.
    fn stack<'t>(&self, group: &[SessionId], target: &'t Target, surviving: &Commits) -> (Vec<&'t Open>, Commits) {
        let mut present = target.present();
        let mut stack = Vec::<&Open>::new();
        if !self.options.stack {
            return (stack, present);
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

    /// `None` for a base that is no branch, against which no pull request can be opened.
    pub fn base_name(&self, base: &Base) -> Option<String> {
        let is_branch = |name: &String| {
            self.repo.tip(name).is_some() || self.repo.objects.refname_to_id(&format!("refs/remotes/{name}")).is_ok()
        };
        base.name.clone().map_or_else(|| self.survey.head_branch.clone(), |name| Some(name).filter(is_branch))
    }

    /// Plans one commit with the group's unpublished work, on the branch of its first session.
    pub fn ship(&mut self, group: &[SessionId], aim: Aim) -> Result<()> {
        let target = self.target(group[0], aim.branch)?;
        let surviving = target.branches.surviving(&self.survey);
        let (stack, mut present) = self.stack(group, &target, &surviving);
        let selection = self.select(group, &present, &surviving);
        let changes = selection.changes();
        let mut reasons: Vec<_> = changes
            .iter()
            .map(|change| change.left_out.or((!change.needs.is_empty()).then_some(Reason::Depends)))
            .collect();
        let has_work = changes.iter().zip(&reasons).any(|(change, reason)| reason.is_none() && !change.is_empty());
        if has_work || aim.branch.is_some() {
            branches::require_own(
                self.repo,
                &self.survey,
                &target.branches,
                &target.branch,
                group,
                target.base.commit,
            )?;
        }
        let built = if has_work { self.build(&target, &stack, &selection, &changes, &mut reasons, aim)? } else { None };
        let left_out = changes
            .iter()
            .zip(reasons)
            .filter_map(|(change, reason)| Some(self.left_out(&target.branches, &selection, change, reason?)));
        let left_out: Vec<_> = left_out.collect();
        drop(changes);
        self.outcome.left_out.extend(left_out);

        let mut stacked_on = target.open().map(|open| target.branches.beneath(&self.survey, open)).unwrap_or_default();
        for open in stack.iter().filter(|_| built.is_some()).rev() {
            stacked_on.retain(|branch| *branch != open.last.branch);
            stacked_on.push(open.last.branch.clone());
        }
        let from = self
            .moves
            .iter()
            .find(|step| step.branch == target.branch)
            .map_or_else(|| self.repo.tip(&target.branch), |step| Some(step.to));
        let Some(Built { commit, files, shipped }) = built else {
            let is_its = |open: &&Open| {
                self.survey.publishes.iter().any(|row| row.branch == open.last.branch && group.contains(&row.session))
            };
            let is_listed = self.outcome.branches.iter().any(|shipment| shipment.branch == target.branch);
            if let Some(open) = target.open().filter(is_its).filter(|_| from.is_some() && !is_listed) {
                // It may be about to be pushed.
                aim.checks(None).try_for_each(|check| self.check(check, group, &target.branch, open.tip))?;
                self.report(&target, group, open.tip, stacked_on, Vec::new())?;
            }
            return Ok(());
        };
        let pending: BTreeSet<_> =
            self.survey.files.iter().flat_map(|file| &file.shipped).map(|run| &run.commit).collect();
        present.retain(|commit| pending.contains(commit));
        for &session in group {
            let publish = Publish {
                id: PublishId::default(),
                time: Time::now(),
                session,
                branch: target.branch.clone(),
                commit: commit.to_string(),
                base: target.base.name.clone(),
                base_commit: target
                    .base
                    .commit
                    .map(|base| self.repo.objects.merge_base(base, commit).unwrap_or(base).to_string()),
                stacked_on: stacked_on.clone(),
                holds: present.iter().cloned().collect(),
            };
            self.survey.publishes.push(publish.clone());
            self.record.publishes.push(publish);
        }
        for (index, run) in shipped {
            self.record.shipped.push((self.survey.files[index].id, run.clone()));
            self.survey.files[index].shipped.push(run);
        }
        match self.moves.iter_mut().find(|step| step.branch == target.branch) {
            Some(step) => step.to = commit,
            None => self.moves.push(Move { branch: target.branch.clone(), from, to: commit }),
        }
        self.by_base.clear();
        self.report(&target, group, commit, stacked_on, files)
    }

    /// Fills in the reasons of the changes that don't fit. `None` where the base has all the others already.
    fn build(
        &self,
        target: &Target,
        stack: &[&Open],
        selection: &Selection,
        changes: &[Change],
        reasons: &mut [Option<Reason>],
        aim: Aim,
    ) -> Result<Option<Built>> {
        let parent = self.parent(target, stack, selection)?;
        let (ready, slots): (Vec<_>, Vec<_>) = changes
            .iter()
            .zip(reasons.iter_mut())
            .filter(|(change, reason)| reason.is_none() && !change.is_empty())
            .unzip();
        let applied = self.builder.apply(parent, &ready)?;
        slots.into_iter().zip(applied.failures).for_each(|(reason, failure)| *reason = failure);
        let commit = match parent.filter(|&parent| {
            self.repo.objects.find_commit(parent).is_ok_and(|parent| parent.tree_id() == applied.tree)
        }) {
            // An interrupted publish made the commit, and only its record is missing.
            Some(parent)
                if Some(parent) == branches::interrupted(self.repo, &self.survey, &target.branch, selection.group) =>
            {
                parent
            }
            Some(_) => return Ok(None),
            None if applied.files.is_empty() => return Ok(None),
            None => {
                let description = message::describe(&self.survey, selection.group, aim.message, &applied.files);
                let message = message::with_trailers(&description, &self.survey.names(selection.group));
                let commit = |message: &str| self.repo.commit(applied.tree, parent.as_slice(), message);
                let (first, has_hooks) = (commit(&message)?, self.survey.settings.hooks && !self.options.dry_run);
                let hooked =
                    (self.options.hooks || has_hooks).then(|| self.run_hooks(&target.branch, first, parent, &message));
                hooked.transpose()?.filter(|hooked| *hooked != message).map_or(Ok(first), |hooked| commit(&hooked))?
            }
        };
        // A dry run tries only the check that it was given.
        let standing = self.survey.settings.check.as_deref().filter(|_| !self.options.dry_run);
        aim.checks(standing).try_for_each(|check| self.check(check, selection.group, &target.branch, commit))?;
        let taken = changes.iter().zip(reasons).filter(|(_, reason)| reason.is_none()).flat_map(|(change, _)| {
            let runs = selection.runs(change.file).into_iter();
            runs.map(|(session, first, last)| {
                (change.index, Shipped { session, first, last, commit: commit.to_string() })
            })
        });
        Ok(Some(Built { commit, files: applied.files, shipped: taken.collect() }))
    }

    fn report(
        &mut self,
        target: &Target,
        group: &[SessionId],
        commit: Oid,
        stacked_on: Vec<String>,
        files: Vec<FileStat>,
    ) -> Result<()> {
        let found = self.repo.objects.find_commit(commit)?;
        let shipment = Shipment {
            branch: target.branch.clone(),
            sessions: self.survey.names(group),
            commit: (!self.options.dry_run).then(|| commit.to_string()),
            subject: String::from_utf8_lossy(found.summary_bytes().unwrap_or_default()).into_owned(),
            base: stacked_on.last().cloned().or_else(|| self.base_name(&target.base)),
            stacked_on,
            files,
            pushed: false,
            pull_request: None,
        };
        self.outcome.branches.push(shipment);
        Ok(())
    }

    fn left_out(&self, branches: &Branches, selection: &Selection, change: &Change, reason: Reason) -> LeftOut {
        let mut needed = BTreeMap::<_, BTreeSet<_>>::new();
        for pair @ (file, need) in &change.needs {
            let branch = self.home(branches, pair).map(|open| open.last.branch.clone());
            needed.entry((need.owner, branch, file.path())).or_default().extend(need.line);
        }
        let depends_on = needed.into_iter().map(|((owner, branch, path), lines)| {
            let lines: Vec<usize> = lines.into_iter().collect();
            let lines = lines.chunk_by(|a, b| a + 1 == *b).map(|run| [run[0], run[run.len() - 1]]).collect();
            Dependency { session: self.survey.name(owner).to_owned(), branch, path: path.clone(), lines }
        });
        let sessions = self.survey.names(&selection.sessions_in(change.file));
        LeftOut { path: change.path().clone(), sessions, reason, depends_on: depends_on.collect() }
    }

    /// Moves the planned branches, then marks their work as published.
    pub fn settle(&mut self) -> Result<()> {
        if self.options.dry_run || self.moves.is_empty() {
            return Ok(());
        }
        self.repo.move_branches(&self.moves)?;
        self.moves.clear();
        let record = std::mem::take(&mut self.record);
        (self.builder.connect)().and_then(|client| client.ask(record)).map_err(|error| {
            error.hint("The branch has moved, but its work isn't marked as published. Publish again to mark it.")
        })
    }

    /// Forgets what was planned and not settled.
    pub fn abandon(&mut self) {
        let is_planned = |commit: &String| self.record.publishes.iter().any(|publish| publish.commit == *commit);
        self.survey.publishes.retain(|publish| !is_planned(&publish.commit));
        self.survey.files.iter_mut().for_each(|file| file.shipped.retain(|run| !is_planned(&run.commit)));
        self.outcome.branches.retain(|shipment| !shipment.commit.as_ref().is_some_and(is_planned));
        (self.moves, self.record) = Default::default();
        self.by_base.clear();
    }

    /// Adds to the outcome each changed file that no branch took and that it doesn't name yet.
    pub fn name_the_rest(&mut self) -> Result<()> {
        let surviving = self.branches(self.base.commit)?.surviving(&self.survey);
        let everyone: Vec<_> = self.sessions_with_work().into_iter().collect();
        let selection = self.select(&everyone, &surviving, &surviving);
        let mut rest = Vec::new();
        for change in selection.changes().iter().filter(|change| !change.is_empty()) {
            let mut file =
                self.left_out(&Branches::default(), &selection, change, change.left_out.unwrap_or(Reason::Unpublished));
            let named: Vec<_> = self
                .outcome
                .left_out
                .iter()
                .filter(|named| named.path == file.path)
                .flat_map(|named| &named.sessions)
                .collect();
            file.sessions.retain(|session| !named.contains(&session));
            rest.extend(Some(file).filter(|file| !file.sessions.is_empty()));
        }
        self.outcome.left_out.extend(rest);
        Ok(())
    }
}
