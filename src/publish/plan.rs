//! Builds branches one after another, each knowing of those before it, and moves no ref until told to settle.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use git2::Oid;

use super::branches::{self, Branches, Commits, Open};
use super::build::Builder;
use super::check::Check;
use super::commit::Built;
use super::outcome::{Dependency, LeftOut, Outcome, Reason, Shipment};
use super::record::Record;
use super::repo::{Move, Repo};
use super::requests::{Pending, Survey};
use super::select::{Change, Selection};
use super::target::{Base, Target};
use super::{Connect, Options, names};
use crate::base::{RepoPath, Result, SessionId, Time};
use crate::journal::{Loan, Publish, PublishId};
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
    /// The moves that a dry run has got past, where a real one would have made them.
    supposed: Vec<Move>,
}

/// What the command line says of the named session's branch, and not of those beneath it.
#[derive(Clone, Copy, Default)]
pub struct Aim<'a> {
    pub branch: Option<&'a str>,
    pub message: Option<&'a str>,
    pub check: Option<&'a str>,
    pub trial: Option<&'a str>,
    pub run: Option<&'a str>,
    /// It is brought up to its base even with no new work.
    pub refreshes: bool,
}

impl<'a> Aim<'a> {
    /// `standing` is run where no check is given.
    pub fn checks(self, standing: Option<&'a str>) -> impl Iterator<Item = Check<'a>> {
        self.check.or(standing).map(Check::InCopy).into_iter().chain(self.trial.map(Check::InPlace))
    }
}

impl<'a> Plan<'a> {
    pub fn new(repo: &'a Repo<'a>, connect: Connect<'a>, options: &'a Options, survey: Survey) -> Result<Self> {
        let head = survey.head()?;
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
            supposed: Vec::new(),
        })
    }

    pub fn sessions_with_work(&self) -> BTreeSet<SessionId> {
        self.survey
            .files
            .iter()
            .flat_map(|file| {
                file.weave
                    .pending_marks()
                    .map(|mark| mark.credit.ships_with)
                    .chain(file.loans.iter().map(|loan| loan.session))
            })
            .collect()
    }

    pub fn agents_with_work(&self) -> Vec<SessionId> {
        self.sessions_with_work().into_iter().filter(|id| id.is_agent()).collect()
    }

    fn select<'s>(&'s self, group: &'s [SessionId], present: &'s Commits, surviving: &'s Commits) -> Selection<'s> {
        Selection {
            survey: &self.survey,
            group,
            present,
            surviving,
            exclude: &self.options.exclude,
            only: &self.options.only,
        }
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

    fn left_out<'s>(
        &self,
        branches: &Branches,
        selection: &Selection<'s>,
        change: &Change<'s>,
        reason: Reason,
    ) -> LeftOut {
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
            (self.supposed, self.record) = (self.moves.clone(), Record::default());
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
        self.survey
            .files
            .iter_mut()
            .flat_map(|file| &mut file.loans)
            .for_each(|loan| _ = loan.commit.take_if(|it| is_planned(it)));
        self.outcome.branches.retain(|shipment| !shipment.commit.as_ref().is_some_and(is_planned));
        (self.moves, self.record) = (self.supposed.clone(), Record::default());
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
