//! What publishing every agent would give, worked out without a trace in the repository or the journal.

use git2::{Oid, Repository};

use super::listing::{BranchInfo, describe};
use super::outcome::{LeftOut, Outcome, Shipment};
use super::plan::Plan;
use super::repo::Repo;
use super::requests::PeekSurvey;
use super::{Connect, Options, run};
use crate::rules::Result;
use crate::system::AsOid;
use crate::system::config;
use crate::system::git::Checkout;

pub struct Preview {
    /// Its branches have gone into the next field.
    pub outcome: Outcome,
    /// Those that would be published to, and then the other open ones.
    pub branches: Vec<Foreseen>,
    /// Merged or dropped.
    pub closed: Vec<BranchInfo>,
    /// The files that make one branch need another.
    pub dependencies: Vec<LeftOut>,
    /// Its checks and hooks haven't run.
    pub settings: config::Publish,
}

pub struct Foreseen {
    /// Its `files` are those with work that isn't published yet.
    pub shipment: Shipment,
    /// As `ortak branches` has it now.
    pub now: Option<BranchInfo>,
    /// A session's next publish goes to it.
    pub is_current: bool,
    /// The tree that its own work starts from, and the one that it would have.
    pub trees: (Option<Oid>, Oid),
}

/// The planned commits exist only while `look` runs.
pub fn preview<T>(
    checkout: &Checkout,
    connect: Connect,
    look: impl FnOnce(&Repository, Preview) -> Result<T>,
) -> Result<T> {
    let options = Options { stack: true, dry_run: true, ..Options::default() };
    let survey = connect()?.ask(PeekSurvey)?;
    let repo = Repo::open(checkout, true)?.with_scratch_objects()?;
    let (mut open, closed): (Vec<_>, _) = describe(&repo, &survey)?.into_iter().partition(|it| it.state.is_open());
    let mut plan = Plan::new(&repo, connect, &options, survey)?;
    // A session that can't be looked at fails again below, where that is reported.
    let dependencies =
        plan.agents_with_work().into_iter().flat_map(|id| plan.dependencies_of(id).unwrap_or_default()).collect();
    run::ship_everyone(&mut plan)?;
    let (mut outcome, mut branches) = (std::mem::take(&mut plan.outcome), Vec::new());
    for shipment in std::mem::take(&mut outcome.branches) {
        let now = open.extract_if(.., |it| it.branch == shipment.branch).next();
        branches.extend(foresee(&plan, shipment, now)?);
    }
    for now in open {
        branches.extend(foresee(&plan, unchanged(&repo, &now)?, Some(now))?);
    }
    look(&repo.objects, Preview { outcome, branches, closed, dependencies, settings: plan.survey.settings.clone() })
}

fn unchanged(repo: &Repo, branch: &BranchInfo) -> Result<Shipment> {
    let tip = repo.objects.find_commit(branch.commit.oid()?)?;
    Ok(Shipment {
        branch: branch.branch.clone(),
        sessions: branch.sessions.clone(),
        subject: String::from_utf8_lossy(tip.summary_bytes().unwrap_or_default()).into_owned(),
        base: branch.stacked_on.last().or(branch.base.as_ref()).cloned(),
        stacked_on: branch.stacked_on.clone(),
        ..Shipment::default()
    })
}

fn foresee(plan: &Plan, shipment: Shipment, now: Option<BranchInfo>) -> Result<Option<Foreseen>> {
    let (repo, publishes) = (plan.repo, &plan.survey.publishes);
    let tip = |branch: &String| {
        plan.moves.iter().find(|step| step.branch == *branch).map(|step| step.to).or_else(|| repo.tip(branch))
    };
    let last = publishes.iter().rfind(|publish| publish.branch == shipment.branch);
    let Some((own, last)) = tip(&shipment.branch).or_else(|| now.as_ref()?.commit.oid().ok()).zip(last) else {
        return Ok(None);
    };
    let base = last.base.as_ref().and_then(|name| repo.resolve(name).ok()).or(plan.base.commit);
    let beneath = base.into_iter().chain(shipment.stacked_on.iter().filter_map(tip));
    let mut start = None;
    for fork in beneath.filter_map(|commit| repo.objects.merge_base(commit, own).ok()) {
        start = Some(start.map_or(Ok(fork), |start| join(repo, start, fork))?);
    }
    let tree = |commit| repo.objects.find_commit(commit).map(|commit| commit.tree_id());
    let is_current = publishes.iter().rfind(|it| it.session == last.session).is_some_and(|it| it.branch == last.branch);
    Ok(Some(Foreseen { shipment, now, is_current, trees: (start.map(tree).transpose()?, tree(own)?) }))
}

/// A commit with what both have. Where they conflict, the branch on top has settled that, which is part of its work.
fn join(repo: &Repo, earlier: Oid, later: Oid) -> Result<Oid> {
    if repo.contains(earlier, later) {
        return Ok(earlier);
    } else if repo.contains(later, earlier) {
        return Ok(later);
    }
    let (objects, mut options) = (&repo.objects, git2::MergeOptions::new());
    let parents = [&objects.find_commit(earlier)?, &objects.find_commit(later)?];
    let mut merged =
        objects.merge_commits(parents[0], parents[1], Some(options.file_favor(git2::FileFavor::Theirs)))?;
    let Ok(tree) = merged.write_tree_to(objects) else { return Ok(later) };
    let by = parents[1].committer();
    Ok(objects.commit(None, &by, &by, "", &objects.find_tree(tree)?, &parents)?)
}
