//! Builds branches one after another, each knowing of those before it, and moves no ref until told to settle.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use git2::Oid;

use super::branches::{Branches, Commits, Open};
use super::build::Builder;
use super::outcome::{Dependency, LeftOut, Outcome, Reason};
use super::record::Record;
use super::repo::{Move, Repo};
use super::requests::{Pending, Survey};
use super::select::{Change, Selection};
use super::target::Base;
use super::{Connect, Options};
use crate::rules::weave::Need;
use crate::rules::{Result, SessionId};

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
    pub record: Record,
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

#[derive(Clone, Copy)]
pub enum Check<'a> {
    /// It starts in a scratch copy with no ignored files.
    InCopy(&'a str),
    InPlace(&'a str),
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
            .flat_map(|file| file.shippers.iter().copied().chain(file.loans.iter().map(|loan| loan.session)))
            .collect()
    }

    pub fn agents_with_work(&self) -> Vec<SessionId> {
        self.sessions_with_work().into_iter().filter(|id| id.is_agent()).collect()
    }

    pub fn select<'s>(&'s self, group: &'s [SessionId], present: &'s Commits, surviving: &'s Commits) -> Selection<'s> {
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
    pub fn home<'l>(&self, branches: &'l Branches, (file, need): &(&Pending, Need)) -> Option<&'l Open> {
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

    /// `None` for a base that is no branch, against which no pull request can be opened.
    pub fn base_name(&self, base: &Base) -> Option<String> {
        let is_branch = |name: &String| {
            self.repo.tip(name).is_some() || self.repo.objects.refname_to_id(&format!("refs/remotes/{name}")).is_ok()
        };
        base.name.clone().map_or_else(|| self.survey.head_branch.clone(), |name| Some(name).filter(is_branch))
    }

    pub fn left_out<'s>(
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
