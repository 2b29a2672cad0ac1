//! What publishing every agent would give, worked out without a trace in the repository or the journal.

use git2::{Oid, Repository};

use super::outcome::{LeftOut, Outcome};
use super::plan::Plan;
use super::repo::Repo;
use super::requests::PeekSurvey;
use super::{Connect, Options, run};
use crate::base::Result;
use crate::git::Checkout;

pub struct Preview {
    pub outcome: Outcome,
    /// For each branch, the commit that its own work starts from, and its tip.
    pub spans: Vec<(Option<Oid>, Oid)>,
    /// The files that make one branch need another.
    pub dependencies: Vec<LeftOut>,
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
    let mut plan = Plan::new(&repo, connect, &options, survey)?;
    // A session that can't be looked at fails again below, where that is reported.
    let dependencies =
        plan.agents_with_work().into_iter().flat_map(|id| plan.dependencies_of(id).unwrap_or_default()).collect();
    run::ship_everyone(&mut plan)?;
    let tip = |branch: &String| {
        plan.moves.iter().find(|step| step.branch == *branch).map(|step| step.to).or_else(|| repo.tip(branch))
    };
    let mut outcome = std::mem::take(&mut plan.outcome);
    let mut spans = Vec::new();
    outcome.branches.retain(|shipment| {
        let Some(own) = tip(&shipment.branch) else { return false };
        let beneath = shipment.stacked_on.last().and_then(tip).or(plan.base.commit);
        spans.push((beneath.and_then(|beneath| repo.objects.merge_base(beneath, own).ok()), own));
        true
    });
    look(&repo.objects, Preview { outcome, spans, dependencies })
}
