//! The two ways to publish: one session, which happens whole or not at all, and every agent.

use std::collections::BTreeMap;

use super::branches::Open;
use super::outcome::{LeftOut, Outcome, Reason};
use super::plan::{Aim, Plan};
use super::push::Remote;
use super::repo::Repo;
use super::requests::{Survey, TakeSurvey};
use super::{Connect, Options, branches, order};
use crate::engine::live::Client;
use crate::rules::{Context, Error, Result, SessionId, text};
use crate::system::git::Checkout;

fn take_survey(client: Client, options: &Options) -> Result<Survey> {
    client.ask(TakeSurvey {
        session: options.session.clone(),
        with_others: options.stack,
        intent: options.intent.clone(),
        as_of: options.as_of,
    })
}

/// Publishes one session and, with `stack`, the work that it needs.
pub fn publish(checkout: &Checkout, client: Client, connect: Connect, options: &Options) -> Result<Outcome> {
    let survey = take_survey(client, options)?;
    options.branch.as_deref().map_or(Ok(()), branches::check_name)?;
    if let Some(message) = &options.message {
        text::check_length("a message", message)?;
        if message.trim().is_empty() {
            return Err(Error::usage("the message is empty").hint("Give -m some text, or leave it out."));
        }
    }
    let repo = Repo::open(checkout, options.dry_run)?;
    let remote = options.push.then(|| Remote::find(&repo)).transpose()?;
    let session = survey.session;
    let mut plan = Plan::new(&repo, connect, options, survey)?;
    if let Some(remote) = &remote {
        take_reviews(&mut plan, remote, &[session], Some(session))?;
    }
    let aim = Aim {
        branch: options.branch.as_deref(),
        message: options.message.as_deref(),
        check: options.check.as_deref(),
        trial: options.trial.as_deref(),
        run: options.run.as_deref(),
        refreshes: true,
    };
    let needs = |plan: &mut Plan, id| {
        if options.stack { plan.needs_of(id, if id == session { aim } else { Aim::default() }) } else { Ok([].into()) }
    };
    for mut group in order::groups(&[session], |id| needs(&mut plan, id))? {
        group.sort_by_key(|&id| id != session);
        plan.ship(&group, if group[0] == session { aim } else { Aim::default() })?;
    }
    plan.settle()?;
    Ok(finish(&repo, plan, remote.filter(|_| !options.dry_run), false))
}

/// Publishes every agent, stacking where it must. One's failure doesn't hold up the others.
pub fn publish_everyone(checkout: &Checkout, client: Client, connect: Connect, push: bool) -> Result<Outcome> {
    let options = Options { stack: true, push, ..Options::default() };
    let survey = take_survey(client, &options)?;
    let repo = Repo::open(checkout, false)?;
    let mut plan = Plan::new(&repo, connect, &options, survey)?;
    let remote = push.then(|| Remote::find(&repo)).transpose().unwrap_or_else(|error| {
        plan.outcome.errors.push(error);
        None
    });
    if let Some(remote) = &remote {
        let agents = plan.agents_with_work();
        take_reviews(&mut plan, remote, &agents, None)?;
    }
    ship_everyone(&mut plan)?;
    Ok(finish(&repo, plan, remote, true))
}

/// Brings home what others have pushed to these sessions' branches. Only the named session's failure stops the rest.
fn take_reviews(plan: &mut Plan, remote: &Remote, sessions: &[SessionId], named: Option<SessionId>) -> Result<()> {
    let asked = |id| plan.options.branch.as_deref().filter(|_| Some(id) == named);
    let sessions: Vec<_> = sessions.iter().map(|&id| (id, asked(id))).collect();
    let targets = sessions
        .into_iter()
        .filter_map(|(id, asked)| plan.target(id, asked).ok().map(|it| (it.branch.clone(), (id, it))));
    let targets: BTreeMap<_, _> = targets.collect();
    remote.fetch(plan.repo, &Vec::from_iter(targets.keys().cloned()));
    for (session, target) in targets.into_values() {
        let is_its = |open: &&Open| {
            plan.survey.publishes.iter().any(|it| it.branch == open.last.branch && it.session == session)
        };
        match target.open().filter(is_its).map_or(Ok(None), |open| plan.bring_home(session, open)) {
            Ok(review) => plan.outcome.reviews.extend(review),
            Err(error) if Some(session) == named => return Err(error),
            Err(error) => plan.outcome.errors.push(error),
        }
    }
    if !plan.outcome.reviews.is_empty() {
        plan.survey = take_survey((plan.builder.connect)()?, plan.options)?;
        plan.builder.head = plan.survey.head()?;
        plan.by_base.clear();
    }
    Ok(())
}

pub(super) fn ship_everyone(plan: &mut Plan) -> Result<()> {
    // A session that can't be looked at fails again below, where that is reported.
    for mut group in
        order::groups(&plan.agents_with_work(), |id| Ok(plan.needs_of(id, Aim::default()).unwrap_or_default()))?
    {
        group.sort_by_key(|id| !id.is_agent());
        let shipped = plan.ship(&group, Aim::default()).and_then(|()| plan.settle());
        if let Err(error) = shipped.context(format_args!("can't publish {}", plan.survey.names(&group).join(" and "))) {
            plan.abandon();
            plan.outcome.errors.push(error);
        }
    }
    plan.name_the_rest()
}

fn finish(repo: &Repo, plan: Plan, remote: Option<Remote>, is_for_all: bool) -> Outcome {
    let Plan { mut outcome, survey, .. } = plan;
    outcome.left_out.extend(survey.unfinished.iter().map(|save| LeftOut {
        path: save.path.clone(),
        sessions: survey.names(&[save.session]),
        reason: Reason::Unfinished,
        depends_on: Vec::new(),
    }));
    for work in &survey.outside {
        if is_for_all || work.session.is_none_or(|session| session == survey.session) {
            outcome.left_out.retain(|file| file.path != work.path);
            outcome.left_out.push(LeftOut {
                path: work.path.clone(),
                sessions: survey.names(&[work.session.unwrap_or(SessionId::UNKNOWN)]),
                reason: if work.is_repository { Reason::Repository } else { Reason::Withheld },
                depends_on: Vec::new(),
            });
        }
    }
    let is_concerned = |id: &&SessionId| is_for_all || **id == survey.session;
    for name in survey.parked.iter().filter(is_concerned).map(|&id| survey.name(id)) {
        outcome.warnings.push(format!("{name}'s parked work is on no branch. `ortak unpark {name}` brings it back."));
    }
    let Some(remote) = remote else { return outcome };
    let mut pushed = Vec::new();
    for shipment in &mut outcome.branches {
        // A pull request needs its base to be there too.
        let mut chain = vec![shipment.branch.clone()];
        chain.splice(
            ..0,
            shipment
                .stacked_on
                .iter()
                .filter(|branch| repo.tip(branch).is_some() && repo.remote_tip(branch) != repo.tip(branch))
                .cloned(),
        );
        let result = chain.into_iter().try_for_each(|branch| {
            if !pushed.contains(&branch) {
                remote.push(repo, &survey, &branch).context(format_args!("can't push {branch}"))?;
                pushed.push(branch);
            }
            Ok::<_, Error>(())
        });
        match result {
            Ok(()) => {
                (shipment.pushed, shipment.commit) = (true, repo.tip(&shipment.branch).map(|tip| tip.to_string()));
                shipment.pull_request =
                    remote.pull_request(&shipment.branch, shipment.base.as_deref(), &shipment.subject);
            }
            Err(error) => {
                let session = shipment.sessions.first().map_or("", String::as_str);
                let hint =
                    error.next_step().map_or(format!("To try again: ortak publish {session} --push"), str::to_owned);
                outcome.errors.push(error.hint(format!("The branch is kept here. {hint}")));
            }
        }
    }
    outcome
}
