//! The daemon's part of a survey.

use std::collections::BTreeSet;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::survey::{Intent, Pending, Survey, TaskInfo};
use crate::engine::ledger::{self, File};
use crate::engine::live::{Live, Request};
use crate::engine::write::{self, Unfinished};
use crate::rules::weave::{Body, Line, Mark, Span, Weave};
use crate::rules::{Error, Insight, RepoPath, Result, Revision, SessionId, Time};
use crate::store::journal::{Derivation, FileId};
use crate::system::Fingerprint;
use crate::system::caller::Caller;
use crate::system::content::token;
use crate::work::queries::Scope;

/// How often to go through the files again when one of them, or `HEAD`, has moved meanwhile.
const PASSES: usize = 5;

/// In milliseconds: files get their times from a clock that ticks at least this often.
const FILE_CLOCK_LAG: i64 = 20;

/// Asks for all uncommitted work, with every file at its last whole save.
#[derive(Clone, Serialize, Deserialize)]
pub struct TakeSurvey {
    pub session: Option<String>,
    /// Other tasks' work may ship too.
    pub with_others: bool,
    /// The work is to be told apart by the intents that it was done under.
    pub with_intents: bool,
}

impl Request for TakeSurvey {
    type Reply = Survey;
    const NAME: &str = "survey";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Survey> {
        let scope = Scope::named(live, self.session.as_deref(), &live.command(caller)?)?;
        let owner = live.roster.lead(scope.task);
        let taken = Time(Time::now().0 - FILE_CLOCK_LAG);
        let unfinished = write::await_saves(&live.writes);
        ledger::land_everything(&live.ledger)?;
        ledger::follow_head(&live.ledger)?;
        let insight = live.roster.insight(caller);
        let intents = if self.with_intents { Some(&insight) } else { None };
        // A revision that may ship must not be amended afterwards.
        let mut survey = survey(live, scope.task, intents, |file| {
            self.with_others || file.weave.pending_marks().any(|mark| mark.credit.ships_with.task() == scope.task)
        })?;
        for file in &mut survey.files {
            let last = file.derivations.last().and_then(|derivation| file.weave.step(derivation.rev));
            if last.is_some_and(|step| insight.covers(step.actor)) {
                file.recipe = live.ledger.outputs.recipe_of(file.path()).as_deref().map(str::to_owned);
            }
        }
        survey.taken = taken;
        survey.branch = scope.branch;
        survey.outside = write::outside_work(&live.ledger)?;
        for save in unfinished {
            let is_concerned = self.with_others || live.roster.lead(save.session) == owner;
            if is_concerned && !survey.unfinished.contains(&save) {
                survey.unfinished.push(save);
            }
        }
        Ok(survey)
    }
}

/// As [`TakeSurvey`], with no files.
#[derive(Serialize, Deserialize)]
pub struct BareSurvey {
    pub session: Option<String>,
}

impl Request for BareSurvey {
    type Reply = Survey;
    const NAME: &str = "bare-survey";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Survey> {
        let scope = Scope::named(live, self.session.as_deref(), &live.command(caller)?)?;
        Ok(Survey { branch: scope.branch, ..bare_survey(live, scope.task)? })
    }
}

/// As [`TakeSurvey`], for a preview: nothing lands for it, and no landing becomes final.
#[derive(Serialize, Deserialize)]
pub struct PeekSurvey;

impl Request for PeekSurvey {
    type Reply = Survey;
    const NAME: &str = "peek-survey";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<Survey> {
        survey(live, SessionId::HUMAN, None, |_| false)
    }
}

/// Locks one file at a time, so that writers go on meanwhile. With `intents`, the survey has those that this reader
/// may see.
fn survey(live: &Live, task: SessionId, intents: Option<&Insight>, may_ship: impl Fn(&File) -> bool) -> Result<Survey> {
    let ledger = &live.ledger;
    until_settled(&ledger.moves, || {
        let mut survey = bare_survey(live, task)?;
        ledger.each_pending(|file| {
            if may_ship(file) {
                file.seal();
                for saving in file.activity.saving.iter().filter(|saving| !saving.revs.is_empty()) {
                    survey.unfinished.push(Unfinished { path: file.path().clone(), session: saving.actor.session });
                }
            }
            survey.files.push(pending(live, file, intents)?);
            Ok(())
        })?;
        Ok(Survey { tasks: tasks(live), taken: Time::now(), ..survey })
    })
}

/// Returns the result of a `pass` during which neither a file nor `HEAD` has moved. Any other may mix two states.
fn until_settled<T>(moves: &AtomicU64, mut pass: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 0..PASSES {
        let before = moves.load(Ordering::Relaxed);
        let result = pass()?;
        if moves.load(Ordering::Relaxed) == before {
            return Ok(result);
        }
    }
    Err(Error::new("files or HEAD kept moving while ortak looked at the uncommitted work")
        .hint("Nothing was changed. Run this again once the program that moves them has ended; `ortak log` names it."))
}

fn tasks(live: &Live) -> Vec<TaskInfo> {
    let roster = &live.roster;
    let mut ids = vec![SessionId::HUMAN, SessionId::UNKNOWN];
    ids.extend(roster.agents().iter().map(|agent| agent.id));
    ids.extend(roster.tasks.all().iter().map(|task| task.id).filter(|id| id.is_named_task()));
    let mut tasks = Vec::new();
    for id in ids {
        let name = roster.name(id);
        let owner = roster.lead(id);
        let is_subagent = !id.is_named_task() && owner != id;
        let own_branch = roster.tasks.get(id).and_then(|task| task.branch);
        tasks.push(TaskInfo {
            id,
            stands_for: if is_subagent { roster.task_of(id) } else { id },
            owner,
            is_current: roster.task_of(owner) == id,
            branch: own_branch.unwrap_or_else(|| format!("{}{name}", live.config.publish.branch_prefix)),
            intent: roster.intent_of_task(id),
            name,
        });
    }
    tasks
}

fn bare_survey(live: &Live, task: SessionId) -> Result<Survey> {
    let ledger = &live.ledger;
    let rows = live.journal.read()?.publishes()?;
    let (dropped, publishes) = rows.into_iter().partition(|publish| publish.is_dropped);
    let merged_as = live.journal.read()?.merged_as()?;
    let agent_commits = live.journal.read()?.agent_commits()?;
    let parked = live.journal.read()?.parked_sessions()?;
    let mut beneath = None;
    if ledger.is_mounted.load(Ordering::Relaxed) {
        beneath = Some(format!("/proc/{}/fd/{}", std::process::id(), ledger.sources.disk.root().as_raw_fd()));
    }
    Ok(Survey {
        task,
        branch: None,
        tasks: tasks(live),
        head: ledger.head().map(|commit| commit.to_string()),
        head_branch: ledger.sources.project.head()?.branch.map(|name| name.to_string()),
        settings: live.config.publish.clone(),
        publishes,
        dropped,
        merged_as,
        agent_commits,
        parked,
        files: Vec::new(),
        unfinished: Vec::new(),
        outside: Vec::new(),
        taken: Time::now(),
        beneath,
    })
}

fn pending(live: &Live, file: &File, intents: Option<&Insight>) -> Result<Pending> {
    // The work of one intent may have a line that later work has taken out again.
    let may_ship = |line: &Line| !line.pending().is_empty() && (intents.is_some() || !cancels_out(file, line));
    let weave = live.ledger.whole_weave(file, may_ship)?;
    let mut is_leftover = false;
    if weave.shape().exists
        && !weave.head_shape().exists
        && let Body::Text(text) = weave.current().body
        && !text.is_empty()
    {
        is_leftover = live.journal.read()?.was_refused_elsewhere(file.id(), &token(&text))?;
    }
    Ok(Pending {
        id: file.id(),
        shippers: weave.pending_marks().map(|mark| mark.credit.ships_with).collect(),
        derivations: derivations(live, file.id(), &weave)?,
        recipe: None,
        weave,
        shipped: file.published.clone(),
        loans: file.loans.clone(),
        parked: file.parked(),
        settlements: settlements(live, file)?,
        intents: match intents {
            Some(insight) => intents_in(live, file, insight)?,
            None => Vec::new(),
        },
        is_generated: live.ledger.sources.is_generated(&file.weave),
        is_leftover,
        is_in_submodule: live.ledger.submodule_of(file.path()).is_some(),
        is_ignored: file.exists() && !live.ledger.is_tracked(file.path()),
    })
}

/// Of a command line, these keep only the words that the file's uncommitted lines have too, which are no secret.
fn derivations(live: &Live, id: FileId, weave: &Weave) -> Result<Vec<Derivation>> {
    let Some(first) = weave.pending_marks().map(|mark| mark.rev).min() else { return Ok(Vec::new()) };
    let mut derivations = live.journal.read()?.derivations(id, first)?;
    if derivations.is_empty() {
        return Ok(derivations);
    }
    let mut unseen: BTreeSet<_> = derivations.iter().flat_map(|derivation| derivation.typed.clone()).collect();
    for line in weave.effects_within(Span { first, last: weave.rev() }).iter().filter_map(|effect| effect.line) {
        let text = weave.text_at_hand(line);
        unseen.retain(|typed| !text.contains_str(typed));
    }
    for derivation in &mut derivations {
        derivation.typed.retain(|typed| !unseen.contains(typed));
    }
    Ok(derivations)
}

/// Returns the syncs that have left unpublished marks in a file with published work.
fn settlements(live: &Live, file: &File) -> Result<Vec<Revision>> {
    if file.published.is_empty() {
        return Ok(Vec::new());
    }
    let mut candidates = BTreeSet::new();
    for mark in file.weave.pending_marks() {
        let is_nobodys = file.weave.step(mark.rev).is_some_and(|step| step.actor == SessionId::UNKNOWN);
        if is_nobodys && mark.credit.ships_with != SessionId::UNKNOWN && file.publish_of(mark).is_none() {
            candidates.insert(mark.rev);
        }
    }
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let mut revs = live.journal.read()?.incoming_landings(file.id())?;
    revs.retain(|rev| candidates.contains(rev));
    Ok(revs)
}

fn intents_in(live: &Live, file: &File, insight: &Insight) -> Result<Vec<Intent>> {
    let mut wanted = BTreeSet::new();
    for mark in file.weave.pending_marks() {
        wanted.extend([mark.rev, mark.credit.since]);
    }
    let mut intents = Vec::new();
    for (rev, text, is_prompt) in live.journal.read()?.intents(file.id())? {
        let may_see = !is_prompt || file.weave.step(rev).is_some_and(|step| insight.covers(step.actor));
        if may_see && wanted.contains(&rev) {
            intents.push(Intent { rev, text, is_prompt });
        }
    }
    Ok(intents)
}

/// Whether one task has added and removed the line with no publish, loan, sync or parking between, so that no branch has it.
fn cancels_out(file: &File, line: &Line) -> bool {
    let are_alike = |a: &Mark, b: &Mark| {
        a.credit.ships_with == b.credit.ships_with
            && a.credit.reformat == b.credit.reformat
            && file.publish_of(a) == file.publish_of(b)
            && file.is_parked(a) == file.is_parked(b)
    };
    let is_lent = line.pending().iter().any(|mark| file.loans.iter().any(|loan| loan.rev == mark.rev));
    !is_lent && line.pending().windows(2).all(|pair| are_alike(&pair[0], &pair[1]))
}

/// Asks what the tokens of files that count as one line stand for.
#[derive(Serialize, Deserialize)]
pub struct Contents(pub Vec<(FileId, String)>);

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Whereabouts {
    Kept(BString),
    /// It is too large for the journal, and still in the checkout.
    Working(RepoPath, Fingerprint),
    Gone,
}

impl Request for Contents {
    type Reply = Vec<Whereabouts>;
    const NAME: &str = "contents";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller)?;
        self.0.into_iter().map(|(id, token)| whereabouts(live, id, token)).collect()
    }
}

fn whereabouts(live: &Live, id: FileId, token: String) -> Result<Whereabouts> {
    if let Some(bytes) = live.journal.read()?.blob(&token)? {
        return Ok(Whereabouts::Kept(bytes.into()));
    }
    let locked = &mut live.ledger.lock_files(&[id])?;
    let path = locked.file(id)?.path().clone();
    let found = live.ledger.sources.disk.fingerprint(&path)?;
    if live.ledger.file_at(&path) != Some(id) {
        return Ok(Whereabouts::Gone);
    }
    ledger::prepare(locked, &path)?;
    if locked.file(id)?.weave.current().body == Body::Whole(token) {
        Ok(Whereabouts::Working(path, found))
    } else {
        Ok(Whereabouts::Gone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_survey_that_never_settles_fails() {
        for (restless_passes, settles) in [(0, true), (PASSES - 1, true), (PASSES, false)] {
            let moves = AtomicU64::new(0);
            let mut passes = 0;
            let result = until_settled(&moves, || {
                passes += 1;
                moves.fetch_add(u64::from(passes <= restless_passes), Ordering::Relaxed);
                Ok(passes)
            });
            assert_eq!(result.ok(), settles.then_some(restless_passes + 1));
        }
    }
}
