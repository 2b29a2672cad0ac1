//! What `status`, `diff` and the page say of work apart. Nothing is written to the repository for it.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::clash::{Clash, FileChange};
use super::upper::Saves;
use super::work::{Work, is_any, tasks_apart};
use crate::rules::weave::{Mode, Snapshot};
use crate::rules::{RepoPath, Result, Time};
use crate::store::apart;
use crate::store::journal::Store;
use crate::system::content::Content;
use crate::system::git::Checkout;
use crate::work::publish::{BareSurvey, Connect, FileStat, PeekSurvey, Repo, Slot, Survey, stats};
use crate::work::queries::FileDiff;

/// How often the page looks at a view that is running. Nothing tells ortak when its files change.
const LOOK_AGAIN: Duration = Duration::from_secs(3);

/// One task's work apart. It is part of `status --json`.
#[derive(Serialize)]
pub struct Summary {
    pub task: String,
    pub session: String,
    pub running: bool,
    /// What `--base` named.
    pub base: Option<String>,
    pub files: Vec<FileStat>,
    /// Some of it is on no branch.
    pub unpublished: bool,
    /// Where `unpark` would find that the checkout has changed too.
    pub clashes: Vec<Clash>,
    /// What was written there and is no part of the work, such as a file that the checkout ignores.
    pub left_out: Vec<RepoPath>,
}

/// Describes each task that is running apart, or has work there.
pub fn summaries(checkout: &Checkout, connect: Connect) -> Result<Vec<Summary>> {
    let mut summaries = Vec::new();
    if !is_any(checkout) {
        return Ok(summaries);
    }
    let survey = connect()?.ask(PeekSurvey)?;
    let repo = Repo::for_looking(checkout)?;
    for task in tasks_apart(checkout, &survey) {
        let Some(work) = Work::read(&repo, &survey, task, Saves::AsTheyAre)? else { continue };
        if !work.is_running && work.is_spent(&repo) {
            continue;
        }
        summaries.push(Summary {
            session: survey.owner_name(task).to_owned(),
            running: work.is_running,
            files: stats::between(&repo, Some(work.origin), work.tree, &stats::Moves::new())?,
            unpublished: work.has_unpublished(),
            clashes: clashes(&repo, &survey, &work)?,
            left_out: work.left_out.into_iter().map(|(path, _)| path).collect(),
            base: work.record.base,
            task: work.name,
        });
    }
    Ok(summaries)
}

fn clashes(repo: &Repo, survey: &Survey, work: &Work) -> Result<Vec<Clash>> {
    let head = survey.head()?;
    let mut weaves = BTreeMap::new();
    for weave in survey.files.iter().map(|file| &file.weave) {
        weaves.entry(&weave.head_shape().path).or_insert(weave);
        if weave.shape().exists {
            weaves.insert(&weave.shape().path, weave);
        }
    }
    let mut clashes = Vec::new();
    for difference in work.changes(repo)? {
        let path = &difference.path;
        let weave = weaves.get(path).copied().filter(|weave| !weave.equals_head());
        let committed = repo.entry(head, path)?;
        let is_submodule = [difference.old, committed].iter().flatten().any(|entry| !entry.is_file());
        if is_submodule || (weave.is_none() && committed == difference.old) {
            continue;
        }
        let now = match (weave, repo.checked_out(committed, path)?) {
            (Some(weave), _) if weave.shape().path == *path => weave.current(),
            (None, Some(version)) => Content::new(path, version.mode, version.bytes.into()).snapshot,
            _ => Snapshot::absent(path.clone()),
        };
        if let Err(places) = FileChange::new(repo, head, &difference)?.merge_onto(&now, weave.is_none()) {
            clashes.push(Clash::new(path, &places, weave, |task| survey.owner_name(task).to_owned()));
        }
    }
    Ok(clashes)
}

/// Returns a task's work apart as patches, which apply after those of its work in the checkout.
pub fn diffs(checkout: &Checkout, connect: Connect, name: Option<String>) -> Result<Vec<FileDiff>> {
    let mut diffs = Vec::new();
    if !is_any(checkout) {
        return Ok(diffs);
    }
    let survey = connect()?.ask(BareSurvey { session: name })?;
    let repo = Repo::for_looking(checkout)?;
    if let Some(work) = Work::read(&repo, &survey, survey.task, Saves::AsTheyAre)? {
        for change in work.changes(&repo)? {
            let before = snapshot(&repo, &change.path, change.old)?;
            diffs.push(FileDiff::between(&before, &snapshot(&repo, &change.path, change.new)?)?);
        }
    }
    Ok(diffs)
}

fn snapshot(repo: &Repo, path: &RepoPath, slot: Slot) -> Result<Snapshot> {
    let Some(entry) = slot else { return Ok(Snapshot::absent(path.clone())) };
    let bytes =
        if entry.is_file() { repo.blob(entry.oid)? } else { format!("Subproject commit {}\n", entry.oid).into() };
    Ok(Content::new(path, Mode::from_bits(entry.mode), bytes).snapshot)
}

/// Returns a value that differs whenever the summaries might. It is cheap enough to be asked several times a second.
pub fn stamp(checkout: &Checkout) -> Vec<(Option<SystemTime>, Option<i64>)> {
    let mut stamp = Vec::new();
    for folder in Store::recorded(checkout).iter().flat_map(apart::folders) {
        let saved = folder.record_file().metadata().and_then(|found| found.modified()).ok();
        let period = if folder.is_running() { Some(Time::now().0 / LOOK_AGAIN.as_millis() as i64) } else { None };
        stamp.push((saved, period));
    }
    stamp
}
