//! The three ways to publish: one task, which happens whole or not at all; every agent; and bringing every open branch
//! up to date.

use std::collections::BTreeSet;

use git2::Oid;

use super::branches::{Branches, Open};
use super::outcome::{LeftOut, Outcome, Reason};
use super::plan::{Aim, Plan, Purpose};
use super::push::Remote;
use super::record::Record;
use super::repo::Repo;
use super::select::{Selection, Stage};
use super::surveying::TakeSurvey;
use super::{Announce, Connect, Options, branches, intents};
use crate::engine::live::Client;
use crate::rules::{Context, Error, Result, SessionId, text};
use crate::system::git::Checkout;
use crate::work::apart::Saves;

/// Publishes one task and, with `stack`, the work that it needs.
pub fn publish(
    checkout: &Checkout,
    client: Client,
    connect: Connect,
    options: &Options,
    announce: Announce,
) -> Result<Outcome> {
    let request = TakeSurvey {
        session: options.session.clone(),
        with_others: options.stack,
        with_intents: options.intent.is_some(),
    };
    let survey = client.ask(request.clone())?;
    drop(client);
    require_sound(options)?;
    let repo = Repo::open(checkout, options.dry_run)?;
    let mut remote = None;
    if options.push {
        remote = Some(Remote::fetch(&repo, &survey, options.branch.as_deref().as_slice())?);
    }
    let mut plan = Plan::new(&repo, connect, options, Some(request), survey)?;
    plan.include_apart(plan.survey.task, Saves::OnlyWhole)?;
    let aim = named_aim(&plan)?;
    plan.ship(&aim)?;
    plan.require_sealed()?;
    if (options.push || options.merge) && plan.outcome.is_partial() {
        hold_back(&mut plan, &aim);
    } else if options.merge {
        plan.outcome.merge_commit = Some(plan.squash(&aim)?.to_string());
    }
    plan.settle()?;
    name_other_tasks(&mut plan, aim.task);
    finish(plan, Some(aim.task), remote, announce)
}

fn require_sound(options: &Options) -> Result<()> {
    if let Some(branch) = &options.branch {
        branches::check_name(branch)?;
    }
    if let Some(message) = &options.message {
        text::check_length("a message", message)?;
        if message.trim().is_empty() {
            return Err(Error::usage("the message is empty").hint("Give -m some text, or leave it out."));
        }
    }
    Ok(())
}

fn named_aim(plan: &Plan) -> Result<Aim> {
    let Plan { options, survey, .. } = plan;
    let target = plan.branches().target(survey.task)?;
    let branch = options.branch.clone().or(survey.branch.clone()).unwrap_or_else(|| target.clone());
    let mut aim = Aim::new(survey, survey.task, branch, Purpose::Named);
    aim.narrowing.exclude.clone_from(&options.exclude);
    aim.narrowing.only.clone_from(&options.only);
    if let Some(words) = &options.intent {
        intents::narrow(&mut aim, survey, words)?;
    } else if options.branch.is_none() && aim.branch != target {
        // An earlier branch was named, and the task's unpublished work belongs to its present one.
        aim.narrowing.intents = Some(BTreeSet::new());
    }
    Ok(aim)
}

/// A branch that is known to be incomplete is neither pushed nor merged. Nor does it move here, so that what has been
/// pushed of it can still be kept up to date.
fn hold_back(plan: &mut Plan, aim: &Aim) {
    plan.moves.clear();
    plan.record = Record { messages: std::mem::take(&mut plan.record.messages), ..Record::default() };
    plan.outcome.branches.clear();
    plan.outcome.riders.clear();
    let verb = if plan.options.merge { "merged" } else { "pushed" };
    plan.outcome.unpushed.push(format!("Nothing was {verb}, because {} would lack that work.", aim.branch));
}

/// Whoever names a session may not know that it has gone on to another task.
fn name_other_tasks(plan: &mut Plan, task: SessionId) {
    let survey = &plan.survey;
    if survey.owner(task) != task || plan.options.session.is_none() {
        return;
    }
    for other in survey.tasks_with_work() {
        let selection = Selection::new(survey, vec![other]);
        if other != task
            && survey.owner(other) == task
            && survey.files.iter().any(|file| selection.has_work(file, Stage::New))
        {
            let name = survey.name(other);
            plan.outcome.warnings.push(format!("the task {name} has unpublished work too: ortak publish {name}"));
        }
    }
}

/// Publishes every agent's tasks, stacking where it must. One's failure doesn't hold up the others.
pub fn publish_everyone(checkout: &Checkout, connect: Connect, push: bool, announce: Announce) -> Result<Outcome> {
    let options = Options { stack: true, push, ..Options::default() };
    let request = TakeSurvey { session: None, with_others: true, with_intents: true };
    let survey = connect()?.ask(request.clone())?;
    let repo = Repo::open(checkout, false)?;
    let remote = if push { Some(Remote::fetch(&repo, &survey, &[])) } else { None };
    let mut plan = Plan::new(&repo, connect, &options, Some(request), survey)?;
    plan.keeps_intents_apart = true;
    ship_everyone(&mut plan)?;
    plan.name_work_apart();
    let remote = remote.transpose().unwrap_or_else(|error| {
        plan.outcome.errors.push(error);
        None
    });
    finish(plan, None, remote, announce)
}

pub(super) fn agents_tasks(plan: &Plan) -> Vec<SessionId> {
    let mut tasks = plan.survey.tasks_with_work();
    tasks.extend(plan.trunk.agents.iter().map(|(_, made)| made.task));
    tasks.extend(plan.apart.keys());
    tasks.into_iter().filter(|task| task.is_agent()).collect()
}

pub(super) fn ship_everyone(plan: &mut Plan) -> Result<()> {
    for task in agents_tasks(plan) {
        let shipped = plan.ship_task(task);
        let name = plan.survey.name(task).to_owned();
        // What it needed may have been planned before it failed, and is no worse for that.
        let settled = plan.outcome.branches.iter().take_while(|it| !plan.moves.contains_key(&it.branch)).count();
        let moved = plan.settle();
        if moved.is_err() {
            plan.abandon(settled)?;
        }
        if let Err(error) = shipped.and(moved).context(format_args!("can't publish {name}")) {
            plan.outcome.errors.push(error);
        }
    }
    name_the_rest(plan)
}

/// Adds to the outcome each changed file that no branch took and that it doesn't name yet.
fn name_the_rest(plan: &mut Plan) -> Result<()> {
    let branches = plan.branches();
    let mut selection = Selection::new(&plan.survey, Vec::from_iter(plan.survey.tasks_with_work()));
    selection.beneath = plan.survey.publishes.iter().map(|row| row.id).collect();
    let mut rest = Vec::new();
    for change in selection.changes(Stage::New).iter().filter(|change| !change.is_empty()) {
        let mut file = plan.left_out(&branches, &selection, change, change.left_out.unwrap_or(Reason::Unpublished))?;
        file.depends_on.clear();
        for named in plan.outcome.left_out.iter().filter(|named| named.path == file.path) {
            file.sessions.retain(|session| !named.sessions.contains(session));
            file.tasks.retain(|task| !named.tasks.contains(task));
        }
        if !file.sessions.is_empty() {
            rest.push(file);
        }
    }
    plan.outcome.left_out.extend(rest);
    Ok(())
}

/// Brings every open branch up to date with its base and its reviewers, and pushes it. No new work ships, and one
/// branch's failure doesn't hold up the others.
pub fn refresh_branches(checkout: &Checkout, connect: Connect, dry_run: bool) -> Result<Outcome> {
    let options = Options { push: true, dry_run, ..Options::default() };
    let request = TakeSurvey { session: None, with_others: true, with_intents: false };
    let survey = connect()?.ask(request.clone())?;
    let repo = Repo::open(checkout, dry_run)?;
    let remote = Remote::fetch(&repo, &survey, &[])?;
    let mut plan = Plan::new(&repo, connect, &options, Some(request), survey)?;
    plan.applier.expect(&plan.survey.files)?;
    let mut names: Vec<_> = plan.branches().names().map(str::to_owned).collect();
    // One that the remote has deleted may have been merged into another, which that one's review shows.
    names.sort_by_key(|branch| repo.remote_tip(branch).is_none());
    for branch in names {
        if let Err(error) = refresh(&mut plan, &remote, &branch).context(format_args!("can't update {branch}")) {
            plan.outcome.errors.push(error);
        }
    }
    plan.settle()?;
    name_stranded_riders(&mut plan);
    if !dry_run {
        plan.push(&remote, Some("ortak sync --push"))?;
    }
    Ok(plan.outcome)
}

fn refresh(plan: &mut Plan, remote: &Remote, branch: &str) -> Result<()> {
    let branches = plan.branches();
    let Some(open) = branches.open(branch)? else { return Ok(()) };
    let task = open.last.task;
    let is_closed =
        remote.is_fetched && plan.repo.remote_tip(branch).is_none() && open.rows.iter().any(|row| row.is_pushed);
    if plan.done.contains(branch) {
        // It was brought up to date beneath another, and is listed only if that changed it.
        if plan.outcome.branches.iter().all(|shipment| shipment.branch != branch) {
            let shipment = branches.shipment(&open, !plan.options.dry_run)?;
            plan.outcome.branches.push(shipment);
        }
        return Ok(());
    }
    if is_closed && let Some(base) = base_in_place_of(plan, &branches, &open)? {
        let merged_as = vec![(open.last.id, base.to_string())];
        plan.note(Record { merged_as, ..Record::default() });
        return Ok(());
    }
    if is_closed || branches.is_deleted(branch) {
        let name = plan.survey.name(task);
        let warning = format!(
            "{branch} has been deleted, and its base lacks its work. To take its work out: ortak drop {name}. To push it again: ortak publish {} --push",
            text::shell_word(branch.as_bytes())
        );
        plan.outcome.warnings.push(warning);
        return Ok(());
    }
    plan.ship(&Aim::new(&plan.survey, task, branch.to_owned(), Purpose::Refresh))
}

/// Returns the branch's base, if a sync has put that one's lines in the place of all its work.
fn base_in_place_of(plan: &Plan, branches: &Branches, open: &Open) -> Result<Option<Oid>> {
    let Some(base) = branches.base(None, Some(open))?.commit else { return Ok(None) };
    let aim = Aim::new(&plan.survey, open.last.task, open.last.branch.clone(), Purpose::Refresh);
    let work = plan.work_as_it_stands(branches, &aim)?;
    // Lines that only the checkout has committed are in no weave either.
    let is_all_gone = plan.applier.head.is_some_and(|head| plan.repo.contains(base, head))
        && work.held.iter().all(|change| change.is_empty() && change.needs.is_empty())
        && work.unsettled.is_empty()
        && branches.extras(open)?.is_empty();
    Ok(if is_all_gone { Some(base) } else { None })
}

/// A rider has no branch left to join if both were merged before either was brought up to date.
fn name_stranded_riders(plan: &mut Plan) {
    let mut stranded = BTreeSet::new();
    for file in plan.survey.files.iter().filter(|file| file.shippers.iter().any(|shipper| shipper.is_riding())) {
        for edit in file.weave.edits().iter().filter(|edit| edit.ships_with.is_riding() && edit.on.is_empty()) {
            stranded.insert((edit.ships_with.task(), file.path()));
        }
    }
    for (task, path) in stranded {
        let name = plan.survey.name(task);
        let warning = format!(
            "{name}'s edit in {path} was waiting for work that has been merged without it: ortak publish {name} --push"
        );
        plan.outcome.warnings.push(warning);
    }
}

/// Names the work that no weave has, and pushes. `task` is the one that was published, unless all were.
fn finish(mut plan: Plan, task: Option<SessionId>, remote: Option<Remote>, announce: Announce) -> Result<Outcome> {
    let Plan { survey, outcome, .. } = &mut plan;
    let owner = task.map(|task| survey.owner(task));
    for save in &survey.unfinished {
        let mut file = LeftOut::new(survey, save.path.clone(), [save.session], Reason::Unfinished);
        file.sessions = vec![survey.name(save.session).to_owned()];
        outcome.left_out.push(file);
    }
    for work in &survey.outside {
        if owner.is_none() || work.session.is_none() || work.session == owner {
            let reason = if work.is_repository { Reason::Repository } else { Reason::Withheld };
            outcome.left_out.retain(|file| file.path != work.path);
            outcome.left_out.push(LeftOut::new(
                survey,
                work.path.clone(),
                [work.session.unwrap_or(SessionId::UNKNOWN)],
                reason,
            ));
        }
    }
    for &parked in survey.parked.iter().filter(|&&parked| task.is_none_or(|task| task == parked)) {
        let name = survey.name(parked);
        outcome.warnings.push(format!("{name}'s parked work is on no branch. `ortak unpark {name}` brings it back."));
    }
    announce(&plan.outcome);
    if let Some(remote) = remote
        && !plan.options.dry_run
    {
        plan.push(&remote, None)?;
    }
    Ok(plan.outcome)
}
