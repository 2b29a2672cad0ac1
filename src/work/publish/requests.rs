//! What publishing asks of the ledger.

use std::collections::BTreeSet;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::engine::ledger::{self, File};
use crate::engine::live::{Live, Request};
use crate::engine::write::{self, Outside, Unfinished};
use crate::rules::weave::{Body, Line, Mark, Weave};
use crate::rules::{Error, RepoPath, Result, Revision, SessionId, Time, text};
use crate::store::journal::{Cleaning, FileId, Loan, Publish};
use crate::system::caller::Caller;
use crate::system::config;
use crate::system::content::token;
use crate::system::{AsOid, Fingerprint};

/// How often to go through the files again when one of them, or `HEAD`, has moved meanwhile.
const PASSES: usize = 5;

/// In milliseconds: files get their times from a clock that ticks at least this often.
const FILE_CLOCK_LAG: i64 = 20;

/// Asks for all uncommitted work, with every file at its last whole save.
#[derive(Serialize, Deserialize)]
pub struct TakeSurvey {
    pub session: Option<String>,
    /// Other sessions' work may ship too.
    pub with_others: bool,
    /// Only the session's work under an intent with these words ships.
    pub intent: Option<String>,
    pub as_of: Option<Time>,
}

#[derive(Serialize, Deserialize)]
pub struct Survey {
    /// The one that was named, or the caller's.
    pub session: SessionId,
    /// Oldest first.
    pub authors: Vec<Author>,
    pub head: Option<String>,
    pub head_branch: Option<String>,
    pub settings: config::Publish,
    /// Oldest first, without the dropped ones.
    pub publishes: Vec<Publish>,
    pub dropped: Vec<Publish>,
    pub parked: Vec<SessionId>,
    pub files: Vec<Pending>,
    /// What these saves have written so far is in no weave.
    pub unfinished: Vec<Unfinished>,
    /// The work that is in no weave because it lies outside the gate.
    pub outside: Vec<Outside>,
    /// Every change whose file has an earlier time is in it.
    pub taken: Time,
    /// A way to the covered folder, while the checkout is mounted.
    pub beneath: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Author {
    pub id: SessionId,
    pub name: String,
    /// Whose branch takes its work.
    pub lead: SessionId,
    /// Never one that was taken from a prompt.
    pub intent: Option<String>,
}

/// A file that may hold uncommitted work.
#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub id: FileId,
    pub weave: Weave,
    /// The sessions that its uncommitted marks ship with, so that planning for one needn't go through all the others'.
    pub shippers: BTreeSet<SessionId>,
    pub shipped: Vec<Shipped>,
    pub loans: Vec<Loan>,
    /// What these cover goes on no branch that lacks it.
    pub parked: Vec<Cleaning>,
    /// Where an intent was asked for, the landings that were made under it, in order.
    pub intended: Option<Vec<Revision>>,
    pub is_generated: bool,
    pub is_ignored: bool,
    pub is_in_submodule: bool,
    /// A new file that holds just what a refused save of another would have written.
    pub is_leftover: bool,
}

/// A commit took one session's work in a file, from revision `first` to `last`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shipped {
    pub session: SessionId,
    pub first: Revision,
    pub last: Revision,
    pub commit: String,
}

impl Survey {
    pub fn head(&self) -> Result<Option<git2::Oid>> {
        self.head.as_deref().map(str::oid).transpose()
    }

    pub fn author(&self, id: SessionId) -> Option<&Author> {
        self.authors.iter().find(|author| author.id == id)
    }

    pub fn name(&self, id: SessionId) -> &str {
        self.author(id).map_or("unknown", |author| &author.name)
    }

    pub fn names(&self, ids: &[SessionId]) -> Vec<String> {
        ids.iter().map(|&id| self.name(id).to_owned()).collect()
    }
}

impl Pending {
    pub fn path(&self) -> &RepoPath {
        &self.weave.shape().path
    }

    /// The commits that took any of its work.
    pub fn commits(&self) -> impl Iterator<Item = &String> {
        self.shipped.iter().map(|run| &run.commit).chain(self.loans.iter().filter_map(|loan| loan.commit.as_ref()))
    }

    /// The commits that took what a session did in one landing.
    pub fn commits_with(&self, session: SessionId, rev: Revision) -> impl Iterator<Item = &String> {
        let covers = move |run: &&Shipped| run.session == session && (run.first..=run.last).contains(&rev);
        self.shipped.iter().filter(covers).map(|run| &run.commit)
    }
}

impl Request for TakeSurvey {
    type Reply = Survey;
    const NAME: &str = "survey";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Survey> {
        let session = live.roster.shipper(self.session.as_deref(), &live.command(caller)?)?;
        let (taken, unfinished) = (Time(Time::now().0 - FILE_CLOCK_LAG), write::await_saves(&live.writes));
        ledger::land_everything(&live.ledger)?;
        ledger::follow_head(&live.ledger)?;
        // A revision that may ship must not be amended afterwards.
        let may_ship =
            |file: &File| self.with_others || file.weave.pending_marks().any(|mark| mark.credit.ships_with == session);
        let mut survey = Survey { taken, ..survey(live, session, self.intent.is_some(), may_ship)? };
        survey.outside = write::outside_work(&live.ledger)?;
        for save in unfinished {
            let is_concerned = self.with_others || live.roster.lead(save.session) == session;
            survey.unfinished.extend((is_concerned && !survey.unfinished.contains(&save)).then_some(save));
        }
        live.require_no_work_since(session, self.as_of)?;
        if let Some(words) = &self.intent {
            survey.narrow_to(live, words, live.roster.insight(caller).covers(session))?;
        }
        Ok(survey)
    }
}

impl Survey {
    fn narrow_to(&mut self, live: &Live, words: &str, sees_prompts: bool) -> Result<()> {
        let (wanted, session) = (words.to_lowercase(), self.session);
        let fits = |intent: &str| wanted.split_whitespace().all(|word| intent.to_lowercase().contains(word));
        let (mut is_known, mut subjects) = (false, BTreeSet::new());
        for file in &mut self.files {
            let mut intents = live.journal.read()?.intents(file.id)?;
            intents.retain(|(_, intent, is_prompt)| (sees_prompts || !is_prompt) && fits(intent));
            for mark in file.weave.pending_marks().filter(|mark| mark.credit.ships_with == session) {
                let Ok(at) = intents.binary_search_by_key(&mark.rev, |(rev, ..)| *rev) else { continue };
                let (_, intent, is_prompt) = &intents[at];
                is_known = true;
                subjects.extend(
                    (!is_prompt && file.commits_with(session, mark.rev).next().is_none()).then(|| intent.clone()),
                );
            }
            file.intended = Some(intents.into_iter().map(|(rev, ..)| rev).collect());
        }
        // Its present intent may be another task's, and so no message for this one.
        let subject = subjects.pop_first().filter(|_| subjects.is_empty());
        self.authors.iter_mut().filter(|it| it.id == session).for_each(|it| it.intent.clone_from(&subject));
        let name = self.name(session);
        let unknown =
            Error::new(format!("{name} has no uncommitted work under an intent with \"{}\" in it", text::line(words)));
        is_known.then_some(()).ok_or(unknown.hint("Choose the files instead, with --only PATH."))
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
        bare_survey(live, live.roster.named_or_own(self.session.as_deref(), &live.command(caller)?)?)
    }
}

/// As [`TakeSurvey`], for a preview: nothing lands for it, and no landing becomes final.
#[derive(Serialize, Deserialize)]
pub struct PeekSurvey;

impl Request for PeekSurvey {
    type Reply = Survey;
    const NAME: &str = "peek-survey";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<Survey> {
        survey(live, SessionId::HUMAN, false, |_| false)
    }
}

/// It locks one file at a time, so that writers go on meanwhile.
fn survey(live: &Live, session: SessionId, is_narrowed: bool, may_ship: impl Fn(&File) -> bool) -> Result<Survey> {
    let ledger = &live.ledger;
    until_settled(&ledger.moves, || {
        let mut survey = bare_survey(live, session)?;
        ledger.each_pending(|file| {
            if may_ship(file) {
                file.seal();
                for saving in file.activity.saving.iter().filter(|saving| !saving.revs.is_empty()) {
                    survey.unfinished.push(Unfinished { path: file.path().clone(), session: saving.actor.session });
                }
            }
            survey.files.push(pending(live, file, &survey.publishes, is_narrowed)?);
            Ok(())
        })?;
        Ok(Survey { authors: authors(live), taken: Time::now(), ..survey })
    })
}

/// The result of a `pass` during which neither a file nor `HEAD` has moved. Any other may hold a mixture of two states.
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

fn authors(live: &Live) -> Vec<Author> {
    let people = [SessionId::HUMAN, SessionId::UNKNOWN].into_iter().filter_map(|id| live.roster.session(id));
    people
        .chain(live.roster.agents())
        .map(|session| Author {
            id: session.id,
            name: session.name.clone(),
            lead: live.roster.lead(session.id),
            intent: session.intent.clone().filter(|_| !session.intent_is_prompt),
        })
        .collect()
}

fn bare_survey(live: &Live, session: SessionId) -> Result<Survey> {
    let (ledger, rows) = (&live.ledger, live.journal.read()?.publishes()?);
    let (dropped, publishes) = rows.into_iter().partition(|publish| publish.is_dropped);
    Ok(Survey {
        session,
        authors: authors(live),
        head: ledger.head().map(|commit| commit.to_string()),
        head_branch: ledger.sources.project.head()?.branch.map(|name| name.to_string()),
        settings: live.config.publish.clone(),
        publishes,
        dropped,
        parked: live.journal.read()?.parked_sessions()?,
        files: Vec::new(),
        unfinished: Vec::new(),
        outside: Vec::new(),
        taken: Time::now(),
        beneath: ledger
            .is_mounted
            .load(Ordering::Relaxed)
            .then(|| format!("/proc/{}/fd/{}", std::process::id(), ledger.sources.disk.root().as_raw_fd())),
    })
}

/// If the work that ships `is_narrowed` to an intent, it may have a line that later work has taken out again.
fn pending(live: &Live, file: &File, publishes: &[Publish], is_narrowed: bool) -> Result<Pending> {
    let shipped = file.published.iter().filter_map(|mark| {
        let publish = &publishes[publishes.binary_search_by_key(&mark.publish, |publish| publish.id).ok()?];
        Some(Shipped { session: mark.session, first: mark.first, last: mark.rev, commit: publish.commit.clone() })
    });
    let may_ship = |line: &Line| !line.pending().is_empty() && (is_narrowed || !cancels_out(file, line));
    let weave = if file.whole_rev() == file.weave.rev() {
        file.weave.detached(may_ship)?
    } else {
        let mut weave = live.journal.read()?.replay_until(file.id(), file.whole_rev())?;
        weave.set_loader(live.ledger.loader(file.id()));
        weave.detached(may_ship)?
    };
    let is_leftover = match (weave.shape().exists && !weave.head_shape().exists).then(|| weave.current().body) {
        Some(Body::Text(text)) if !text.is_empty() => {
            live.journal.read()?.was_refused_elsewhere(file.id(), &token(&text))?
        }
        _ => false,
    };
    Ok(Pending {
        id: file.id(),
        shippers: weave.pending_marks().map(|mark| mark.credit.ships_with).collect(),
        weave,
        shipped: shipped.collect(),
        loans: file.loans.clone(),
        parked: file.parked(),
        intended: None,
        is_generated: live.ledger.sources.is_generated(&file.weave),
        is_leftover,
        is_in_submodule: live.ledger.submodule_of(file.path()).is_some(),
        is_ignored: file.exists() && !live.ledger.is_tracked(file.path()),
    })
}

/// Whether one session has added and removed the line with no publish, loan or parking between, so that no branch has it.
fn cancels_out(file: &File, line: &Line) -> bool {
    let piece =
        |mark: &Mark| (mark.credit.ships_with, mark.credit.reformat, file.publish_of(mark), file.is_parked(mark));
    let is_lent = |mark: &Mark| file.loans.iter().any(|loan| loan.rev == mark.rev);
    line.pending().windows(2).all(|pair| piece(&pair[0]) == piece(&pair[1])) && !line.pending().iter().any(is_lent)
}

/// Asks what the tokens of files that count as one line stand for.
#[derive(Serialize, Deserialize)]
pub struct Contents(pub Vec<(FileId, String)>);

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Whereabouts {
    Kept(BString),
    /// Too large for the journal, and still in the checkout.
    Working(RepoPath, Fingerprint),
    Gone,
}

impl Request for Contents {
    type Reply = Vec<Whereabouts>;
    const NAME: &str = "contents";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller)?;
        let find = |(id, token): (FileId, String)| {
            if let Some(bytes) = live.journal.read()?.blob(&token)? {
                return Ok(Whereabouts::Kept(bytes.into()));
            }
            let locked = &mut live.ledger.lock_files(&[id])?;
            let path = locked.file(id)?.path().clone();
            let found = live.ledger.sources.disk.fingerprint(&path)?;
            let is_there = live.ledger.file_at(&path) == Some(id)
                && ledger::prepare(locked, &path).and_then(|_| locked.file(id))?.weave.current().body
                    == Body::Whole(token);
            Ok(if is_there { Whereabouts::Working(path, found) } else { Whereabouts::Gone })
        };
        self.0.into_iter().map(find).collect()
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
