//! What publishing every agent would give, worked out without a trace in the repository or the journal.

use git2::{Oid, Repository};

use super::listing::BranchInfo;
use super::outcome::{LeftOut, Outcome, Reason, Shipment};
use super::plan::Plan;
use super::repo::Repo;
use super::surveying::PeekSurvey;
use super::tracing::Tracer;
use super::{Connect, Options, run};
use crate::rules::{Result, SessionId};
use crate::system::git::Checkout;
use crate::work::apart::{Saves, tasks_apart};

pub struct Preview {
    /// Its branches have gone into the next field.
    pub outcome: Outcome,
    /// Those that would be published to come first, and then the other open ones.
    pub branches: Vec<Foreseen>,
    /// These are merged or dropped.
    pub closed: Vec<BranchInfo>,
    /// The files that make one branch need another.
    pub dependencies: Vec<LeftOut>,
    /// The checkout's check, which hasn't run.
    pub check: Option<String>,
    /// A publish would run the commit hooks, which haven't run either.
    pub has_hooks: bool,
}

pub struct Foreseen {
    /// Its `files` are those with work that isn't published yet.
    pub shipment: Shipment,
    /// The branch as `ortak branches` has it now.
    pub now: Option<BranchInfo>,
    /// Its task's next publish goes to it.
    pub is_current: bool,
    /// The tree that its own work starts from, and the one that it would have.
    pub trees: (Option<Oid>, Oid),
}

/// The planned commits exist only while `look` runs.
pub fn preview<T>(
    checkout: &Checkout,
    connect: Connect,
    look: impl FnOnce(&Repository, &Tracer, Preview) -> Result<T>,
) -> Result<T> {
    let options = Options { stack: true, dry_run: true, ..Options::default() };
    let survey = connect()?.ask(PeekSurvey)?;
    let repo = Repo::for_looking(checkout)?;
    let mut plan = Plan::new(&repo, connect, &options, None, survey)?;
    let (mut open, closed): (Vec<_>, _) =
        plan.branches().list()?.branches.into_iter().partition(|it| it.state.is_open());
    for task in tasks_apart(checkout, &plan.survey) {
        if let Err(error) = plan.include_apart(task, Saves::AsTheyAre) {
            plan.outcome.errors.push(error);
        }
    }
    let mut dependencies = Vec::new();
    for task in run::agents_tasks(&plan) {
        // A task that can't be looked at fails again below, where that is reported.
        dependencies.extend(dependencies_of(&plan, task).unwrap_or_default());
    }
    run::ship_everyone(&mut plan)?;
    let mut outcome = std::mem::take(&mut plan.outcome);
    let planned = plan.branches();
    let mut shipments = std::mem::take(&mut outcome.branches);
    for now in &open {
        if shipments.iter().all(|shipment| shipment.branch != now.branch)
            && let Some(branch) = planned.open(&now.branch)?
        {
            shipments.push(planned.shipment(&branch, false)?);
        }
    }
    let mut branches = Vec::new();
    for shipment in shipments {
        let Some(branch) = planned.open(&shipment.branch)? else { continue };
        let now = open.extract_if(.., |it| it.branch == shipment.branch).next();
        branches.push(Foreseen {
            now,
            is_current: planned.target(branch.last.task)? == shipment.branch,
            trees: (Some(repo.tree_of(planned.floor_of(&branch))?), repo.tree_of(branch.tip)?),
            shipment,
        });
    }
    let has_hooks = plan.survey.settings.hooks;
    look(
        &repo.objects,
        &Tracer(&plan),
        Preview { outcome, branches, closed, dependencies, check: repo.own_check(), has_hooks },
    )
}

/// Returns the files in which a task builds on work that its branch lacks, each with the lines that it needs.
fn dependencies_of(plan: &Plan, task: SessionId) -> Result<Vec<LeftOut>> {
    let branches = plan.branches();
    let mut files = Vec::new();
    for aim in plan.aims_for(task)? {
        let work = plan.work_as_it_stands(&branches, &aim)?;
        for change in work.new.iter().filter(|change| !change.needs.is_empty()) {
            files.push(plan.left_out(&branches, &work.selection, change, Reason::Depends)?);
        }
    }
    Ok(files)
}
