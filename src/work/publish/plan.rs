//! A command's branches in the making. Each knows of those before it, and no ref moves until the plan is settled.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use git2::Oid;

use super::apart::Apart;
use super::apply::Applier;
use super::base::Trunk;
use super::branches::Branches;
use super::meaning::Names;
use super::outcome::Outcome;
use super::record::Record;
use super::refs::RefUpdate;
use super::repo::Repo;
use super::select::Narrowing;
use super::survey::Survey;
use super::surveying::TakeSurvey;
use super::words::Vocabulary;
use super::{Connect, Options};
use crate::rules::{Result, SessionId};
use crate::store::journal::PublishId;

/// A planned publish has an id above any in the journal until it is recorded.
const FIRST_PLANNED_ID: i64 = 1 << 48;

pub struct Plan<'a> {
    pub repo: &'a Repo<'a>,
    pub connect: Connect<'a>,
    pub options: &'a Options,
    /// How to get the survey again. A preview has none, since it asks the daemon for no change.
    pub request: Option<TakeSurvey>,
    /// The planned publishes are in it, as if they had happened.
    pub survey: Survey,
    pub trunk: Trunk,
    pub applier: Applier<'a>,
    /// The work apart that ships with its task's other work.
    pub apart: BTreeMap<SessionId, Apart>,
    /// Work under a new intent gets a branch of its own, rather than join one that has been pushed.
    pub keeps_intents_apart: bool,
    /// The branches that are being worked out, each of which waits for the next.
    pub underway: Vec<String>,
    /// The branches that have been brought up to date.
    pub done: BTreeSet<String>,
    /// The trees that have passed the checkout's check.
    pub checked: RefCell<BTreeSet<Oid>>,
    pub vocabulary: Vocabulary,
    pub names: Names,
    pub moves: BTreeMap<String, Oid>,
    pub record: Record,
    pub outcome: Outcome,
}

/// What is to be done to one branch.
#[derive(Clone)]
pub struct Aim {
    pub task: SessionId,
    pub branch: String,
    pub purpose: Purpose,
    pub narrowing: Narrowing,
    /// What the work was done for, which becomes its commit's message.
    pub intent: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The command names it, so the command's options are about this branch.
    Named,
    /// Its task's unpublished work ships, if there is any.
    Ship,
    /// It is brought up to date, and gets no new work.
    Refresh,
    /// As `Refresh`, because another branch is stacked on it.
    Support,
}

impl Aim {
    pub fn new(survey: &Survey, task: SessionId, branch: String, purpose: Purpose) -> Self {
        let intent = survey.info(task).and_then(|info| info.intent.clone());
        Self { task, branch, purpose, narrowing: Narrowing::default(), intent }
    }

    pub fn ships(&self) -> bool {
        matches!(self.purpose, Purpose::Named | Purpose::Ship)
    }
}

impl<'a> Plan<'a> {
    pub fn new(
        repo: &'a Repo<'a>,
        connect: Connect<'a>,
        options: &'a Options,
        request: Option<TakeSurvey>,
        survey: Survey,
    ) -> Result<Self> {
        Ok(Self {
            repo,
            connect,
            options,
            request,
            trunk: Trunk::find(repo, &survey)?,
            applier: Applier::new(repo, connect, survey.head()?),
            survey,
            apart: BTreeMap::new(),
            keeps_intents_apart: false,
            underway: Vec::new(),
            done: BTreeSet::new(),
            checked: RefCell::default(),
            vocabulary: Vocabulary::default(),
            names: Names::open(repo.checkout)?,
            moves: BTreeMap::new(),
            record: Record::default(),
            outcome: Outcome { dry_run: options.dry_run, ..Outcome::default() },
        })
    }

    pub fn branches(&self) -> Branches<'_> {
        Branches::new(self.repo, &self.survey, &self.trunk)
    }

    /// Returns an option of the command's, if it is about this branch.
    pub fn option(&self, aim: &Aim, option: &'a Option<String>) -> Option<&'a str> {
        if aim.purpose == Purpose::Named { option.as_deref() } else { None }
    }

    pub fn next_id(&self) -> PublishId {
        let last = self.survey.publishes.last().map_or(0, |row| row.id.0);
        PublishId(FIRST_PLANNED_ID.max(last + 1))
    }

    /// From now on the plan takes this for done.
    pub fn note(&mut self, record: Record) {
        self.survey.include(&record);
        for (_, made) in &mut self.trunk.agents {
            if let Some(changed) = record.commits.iter().find(|changed| changed.commit == made.commit) {
                made.clone_from(changed);
            }
        }
        self.record.append(record);
    }

    /// Takes the survey again, after the checkout or the journal has changed.
    pub fn look_again(&mut self) -> Result<()> {
        let Some(request) = self.request.clone() else { return Ok(()) };
        self.survey = (self.connect)()?.ask(request)?;
        self.survey.include(&self.record);
        self.trunk = Trunk::find(self.repo, &self.survey)?;
        self.applier.head = self.survey.head()?;
        Ok(())
    }

    /// Records the planned publishes, and moves their branches.
    ///
    /// The journal comes first, with the refs locked. If the command ends in between, the branch is only behind its
    /// record, as one that has been reset is, and the next publish brings it forward.
    pub fn settle(&mut self) -> Result<()> {
        if self.options.dry_run {
            return Ok(());
        }
        let mut orders = String::new();
        for (branch, to) in std::mem::take(&mut self.moves) {
            match self.repo.tip(&branch) {
                Some(from) if from == to => {}
                Some(from) => orders += &format!("update refs/heads/{branch} {to} {from}\n"),
                None => orders += &format!("create refs/heads/{branch} {to}\n"),
            }
        }
        let mut update = None;
        if !orders.is_empty() {
            let mut git = self.repo.git();
            git.args(["update-ref", "--no-deref", "--create-reflog", "-m", "ortak publish", "--stdin"]);
            let hint = "No branch was moved. Publish again, or with --branch NAME if the name is in the way.";
            update = Some(RefUpdate::prepare(git, &orders, "the branch").map_err(|error| error.hint(hint))?);
        }
        let record = std::mem::take(&mut self.record);
        if !record.is_empty() {
            (self.connect)()?.ask(record)?;
        }
        if let Some(update) = update {
            let hint = "The work is on record as published, and its branch hasn't moved. Run this again.";
            update.commit().map_err(|error| error.hint(hint))?;
        }
        self.repo.forget_refs();
        Ok(())
    }

    /// Forgets what was planned and not settled. `settled` is how many branches the outcome had by then.
    pub fn abandon(&mut self, settled: usize) -> Result<()> {
        self.moves.clear();
        self.record = Record::default();
        self.done.clear();
        self.outcome.branches.truncate(settled);
        self.look_again()
    }
}
