//! Tells a task's unpublished work apart by the intents that it was done under.

use std::collections::{BTreeMap, BTreeSet};

use super::branches::{Branches, Open};
use super::plan::{Aim, Plan, Purpose};
use super::survey::Survey;
use crate::rules::{Error, Result, SessionId, Time, text};

/// Narrows the aim to the work under an intent that has all these words.
pub fn narrow(aim: &mut Aim, survey: &Survey, words: &str) -> Result<()> {
    let wanted = words.to_lowercase();
    let mut fitting = BTreeSet::new();
    let mut subjects = BTreeSet::new();
    for file in &survey.files {
        for mark in file.weave.pending_marks().filter(|mark| mark.credit.ships_with.task() == aim.task) {
            let Some(intent) = file.intent_at(mark.rev) else { continue };
            let text = intent.text.to_lowercase();
            if wanted.split_whitespace().all(|word| text.contains(word)) {
                fitting.insert(Some(intent.text.clone()));
                if !intent.is_prompt && !file.is_published(mark) {
                    subjects.insert(&intent.text);
                }
            }
        }
    }
    if fitting.is_empty() {
        let name = survey.name(aim.task);
        let cause = format!("{name} has no uncommitted work under an intent with \"{}\" in it", text::line(words));
        return Err(Error::new(cause).hint("Choose the files instead, with --only PATH."));
    }
    // The present intent may be another job's, and so no message for this one.
    aim.intent = if subjects.len() == 1 { subjects.pop_first().cloned() } else { None };
    aim.narrowing.intents = Some(fitting);
    Ok(())
}

impl Plan<'_> {
    /// Returns where all of a task's unpublished work goes: to one branch, unless intents are kept apart.
    pub fn aims_for(&self, task: SessionId) -> Result<Vec<Aim>> {
        let branches = self.branches();
        let target = branches.target(task)?;
        let mut aims = vec![Aim::new(&self.survey, task, target.clone(), Purpose::Ship)];
        let is_pushed = branches.open(&target)?.is_some_and(|_| self.repo.remote_tip(&target).is_some());
        if !self.keeps_intents_apart || !is_pushed {
            return Ok(aims);
        }
        // An intent stays with the branch that has work of it.
        let mut homes = BTreeMap::new();
        for branch in branches.names() {
            if let Some(open) = branches.open(branch)?.filter(|open| open.last.task == task) {
                homes.extend(self.intents_on(&open).into_iter().map(|intent| (intent, branch.to_owned())));
            }
        }
        let mut main = BTreeSet::from([None]);
        let mut main_intent = None;
        for (intent, is_prompt) in self.unpublished_intents(task) {
            if is_prompt || homes.get(&intent) == Some(&target) {
                if !is_prompt {
                    main_intent = Some(intent.clone());
                }
                main.insert(Some(intent));
                continue;
            }
            let branch = match homes.get(&intent) {
                Some(home) => home.clone(),
                None => unused_name(&branches, self.survey.default_branch(task), &aims)?,
            };
            let mut aim = Aim::new(&self.survey, task, branch, Purpose::Ship);
            aim.narrowing.intents = Some(BTreeSet::from([Some(intent.clone())]));
            aim.intent = Some(intent);
            aims.push(aim);
        }
        if aims.len() > 1 {
            aims[0].narrowing.intents = Some(main);
            aims[0].intent = main_intent;
        }
        Ok(aims)
    }

    /// Returns the intents that a branch was published under, and those of its work.
    fn intents_on(&self, open: &Open) -> BTreeSet<String> {
        let publishes = open.publishes();
        let mut intents: BTreeSet<_> =
            open.rows.iter().filter_map(|row| row.details.as_ref()?.intent.clone()).collect();
        for file in &self.survey.files {
            for run in file.shipped.iter().filter(|run| publishes.contains(&run.publish)) {
                for mark in file.weave.pending_marks().filter(|mark| run.covers(mark.credit.ships_with, mark.rev)) {
                    intents.extend(file.intent_at(mark.rev).map(|intent| intent.text.clone()));
                }
            }
        }
        intents
    }

    /// Returns the intents of the task's unpublished work, in the order in which they began, each with whether it is a
    /// prompt.
    fn unpublished_intents(&self, task: SessionId) -> Vec<(String, bool)> {
        let mut began = BTreeMap::<(&String, bool), Time>::new();
        for file in &self.survey.files {
            for mark in
                file.weave.pending_marks().filter(|mark| mark.credit.ships_with == task && !file.is_published(mark))
            {
                if let (Some(intent), Some(step)) = (file.intent_at(mark.rev), file.weave.step(mark.rev)) {
                    let first = began.entry((&intent.text, intent.is_prompt)).or_insert(step.time);
                    *first = step.time.min(*first);
                }
            }
        }
        let mut intents = Vec::from_iter(began);
        intents.sort_by_key(|(_, time)| *time);
        intents.into_iter().map(|((text, is_prompt), _)| (text.clone(), is_prompt)).collect()
    }
}

/// Returns a name such as `task/alice-2` that no branch has.
fn unused_name(branches: &Branches, stem: &str, planned: &[Aim]) -> Result<String> {
    let mut number = 2;
    loop {
        let name = format!("{stem}-{number}");
        let is_taken = branches.open(&name)?.is_some()
            || !branches.is_deleted(&name)
            || branches.survey.namesake(&name).is_some()
            || planned.iter().any(|aim| aim.branch == name);
        if !is_taken {
            return Ok(name);
        }
        number += 1;
    }
}
