//! Brings work apart into the checkout, through the gate and as its own session's.
//!
//! What a branch has of it comes first, and lands as published. The rest then lands as unpublished work on top of that.

use std::path::PathBuf;
use std::sync::Arc;

use git2::Oid;
use serde::{Deserialize, Serialize};

use super::clash::{Clash, FileChange};
use super::ending::end;
use super::upper::Saves;
use super::work::{Published, Work, folder_of, is_any, save};
use crate::engine::ledger;
use crate::engine::live::{Live, Request};
use crate::engine::roster::Actor;
use crate::engine::write::{Changed, Rewrite, together};
use crate::rules::{Context, Error, Result, SessionId, Time, text};
use crate::store::journal::{Publish, PublishId, PublishKind, PublishMark};
use crate::system::caller::Caller;
use crate::system::git::Checkout;
use crate::work::publish::{BareSurvey, Branches, Connect, Difference, LeftOut, Repo, Survey, Trunk, extras, reread};
use crate::work::takeback::begin_on_task;
use crate::work::view::with_moves;

#[derive(Default)]
pub struct Unparked {
    pub changed: Vec<Changed>,
    /// What stays apart.
    pub left_out: Vec<LeftOut>,
    /// Where the view's files are for a week, if it has ended.
    pub kept_in: Option<PathBuf>,
}

/// Merges changes onto the checkout's files as a task's own, all of them or none.
#[derive(Serialize, Deserialize)]
pub struct BringIn {
    task: String,
    changes: Vec<FileChange>,
    keep_both: bool,
    dry_run: bool,
    /// The publish that has these changes.
    publish: Option<PublishId>,
    /// The next state of that publish's branch, which no longer needs them as extras.
    row: Option<Publish>,
}

/// Does nothing for a task that has no work apart.
pub fn unpark(
    checkout: &Checkout,
    connect: Connect,
    name: Option<String>,
    keep_both: bool,
    dry_run: bool,
) -> Result<Unparked> {
    let mut unparked = Unparked::default();
    if !is_any(checkout) {
        return Ok(unparked);
    }
    let survey = connect()?.ask(BareSurvey { session: name.clone() })?;
    let folder = folder_of(checkout, &survey, survey.task)?;
    if !folder.exists() {
        return Ok(unparked);
    }
    let turn = folder.take_turn()?;
    let survey = connect()?.ask(BareSurvey { session: name.clone() })?;
    let repo = if dry_run { Repo::for_looking(checkout)? } else { Repo::open(checkout, false)? };
    let Some(mut work) = Work::read(&repo, &survey, survey.task, Saves::OnlyWhole)? else { return Ok(unparked) };
    for (path, reason) in &work.left_out {
        unparked.left_out.push(LeftOut::new(&survey, path.clone(), [work.task], *reason));
    }
    // All of it is tried first, so that a clash in a later step doesn't leave it half way.
    if dry_run || !work.published.is_empty() {
        let whole = BringIn { keep_both, dry_run: true, ..BringIn::of(&repo, &survey, work.origin, work.tree)? };
        unparked.changed = connect()?.ask_to_change(whole)?;
    }
    if dry_run {
        return Ok(unparked);
    }
    let had_published = !work.published.is_empty();
    while !work.published.is_empty() {
        let survey = connect()?.ask(BareSurvey { session: name.clone() })?;
        let trunk = Trunk::find(&repo, &survey)?;
        let branches = Branches::new(&repo, &survey, &trunk);
        let (count, request) = next_published(&branches, &work)?;
        connect()?.ask_to_change(BringIn { keep_both, ..request })?;
        work.origin = work.published[count - 1].tree;
        work.published.drain(..count);
        save(&repo, &folder, &work.record_from(work.origin, &work.published), &turn)?;
    }
    let rest = connect()?.ask_to_change(BringIn { keep_both, ..BringIn::of(&repo, &survey, work.origin, work.tree)? });
    if had_published {
        rest.context("only its published part is in the checkout")?;
    } else {
        unparked.changed = rest?;
    }
    work.origin = work.tree;
    let noted = "the work is in the checkout, and still apart too";
    if !work.is_running && work.is_spent(&repo) {
        unparked.kept_in = Some(end(&repo, &folder, &turn).context(noted)?);
    } else {
        save(&repo, &folder, &work.record_from(work.tree, &[]), &turn).context(noted)?;
    }
    Ok(unparked)
}

/// Returns the request for the first stages, as far as they are one pull request's, and how many those are.
fn next_published(branches: &Branches, work: &Work) -> Result<(usize, BringIn)> {
    let repo = branches.repo;
    let first = &work.published[0].row;
    let open = branches.open(&first.branch)?;
    let open_rows = open.as_ref().map(|open| open.publishes()).unwrap_or_default();
    let is_open = open_rows.contains(&first.id);
    let alike = work
        .published
        .iter()
        .take_while(|Published { row, .. }| row.branch == first.branch && open_rows.contains(&row.id) == is_open);
    let count = alike.count();
    let last = &work.published[count - 1];
    let mut request = BringIn::of(repo, branches.survey, work.origin, last.tree)?;
    request.publish = Some(last.row.id);
    if is_open && let Some(open) = open {
        let mut row = Publish { time: Time::now(), ..open.last.clone() };
        if let Some(details) = &mut row.details {
            details.kind = PublishKind::Refresh;
            // What is left of each extra is a reviewer's change, or what `--run` made.
            for extra in std::mem::take(&mut details.extras) {
                let before = repo.entry(Some(work.origin), &extra.path)?;
                let after = repo.entry(Some(last.tree), &extra.path)?;
                let from = extras::slot(extra.from.as_ref())?;
                let old = repo.merge_touching(before, after, from)?.unwrap_or(from);
                let new = extras::slot(extra.to.as_ref())?;
                details.extras.push(extras::extra(Difference { path: extra.path, old, new }, extra.generated));
            }
            details.extras.retain(|extra| extra.from != extra.to);
        }
        request.row = Some(row);
    }
    Ok((count, request))
}

impl BringIn {
    fn of(repo: &Repo, survey: &Survey, old: Oid, new: Oid) -> Result<Self> {
        let mut changes = Vec::new();
        for difference in repo.differences(Some(old), Some(new))? {
            if [difference.old, difference.new].iter().flatten().any(|entry| !entry.is_file()) {
                return Err(Error::new(format!(
                    "the work stays apart, because it removes the submodule {}",
                    difference.path
                ))
                .hint("Publish it instead, and sync once it is merged."));
            }
            changes.push(FileChange::new(repo, survey.head()?, &difference)?);
        }
        let task = survey.name(survey.task).to_owned();
        Ok(Self { task, changes, keep_both: false, dry_run: false, publish: None, row: None })
    }

    fn plan(&self, live: &Live) -> Result<Vec<Rewrite>> {
        let mut rewrites = Vec::new();
        let mut clashes = Vec::new();
        for change in &self.changes {
            let path = &change.path;
            if !live.ledger.is_tracked(path) {
                return Err(Error::new(format!("the work stays apart, because the checkout ignores {path}")).hint(
                    format!("Take that rule out first, or the file out of the work: git rm --cached {}", path.quoted()),
                ));
            }
            let locked = &mut live.ledger.lock_path(path)?;
            let id = ledger::prepare(locked, path)?;
            let file = locked.file(id)?;
            let now = file.weave.current();
            let merged = match change.merge_onto(&now, file.weave.equals_head()) {
                Ok(merged) => merged,
                Err(places) => match change.with_both(&now)? {
                    Some(both) if self.keep_both => both,
                    _ => {
                        let name = |task: SessionId| live.roster.name(live.roster.lead(task));
                        clashes.push(Clash::new(path, &places, Some(&file.weave), name).in_words());
                        continue;
                    }
                },
            };
            rewrites.extend(Rewrite::new(file, merged, Vec::new()));
        }
        if clashes.is_empty() {
            return Ok(with_moves(rewrites));
        }
        let places = text::clip(&clashes.join(", "), 2000);
        let both = if self.keep_both { "" } else { " With --keep-both, a text file gets both versions." };
        Err(Error::new(format!("the work stays apart, because the checkout has changed at the same places: {places}"))
            .hint(format!("Take one side's change back, or publish the work from where it is.{both}")))
    }
}

impl Request for BringIn {
    type Reply = Vec<Changed>;
    const NAME: &str = "bring-in";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let roster = &live.roster;
        let (asker, scope) = begin_on_task(live, caller, Some(&self.task), "unpark")?;
        let task = scope.task;
        let owner = roster.lead(task);
        if self.publish.is_some() || self.row.is_some() {
            live.callers.require_git_access(caller, &live.checkout.common_dir)?;
        }
        if roster.task_of(owner) != task {
            let name = roster.name(owner);
            return Err(Error::new(format!("the work stays apart, because {name} has gone on to another task"))
                .hint(format!("Go back to this one first: ortak task {} --session {name}", self.task)));
        }
        let actor = Actor { session: owner, is_merged: true, ..asker.clone() };
        let landed = parking_lot::Mutex::new(Vec::new());
        let changed = together(
            &live.writes,
            &actor,
            self.dry_run,
            || self.plan(live),
            |locked, landings| {
                *landed.lock() = landings.iter().map(|&(file, _)| file).collect();
                let landings = landings.to_vec();
                let publish = self.publish;
                let row = self.row.clone();
                locked.write(move |journal| {
                    if let Some(publish) = publish {
                        for &(file, rev) in &landings {
                            journal.add_publish_mark(file, &PublishMark { session: task, first: rev, rev, publish })?;
                        }
                    }
                    if let Some(row) = &row {
                        journal.add_publish(row)?;
                    }
                    Ok(())
                })
            },
        )?;
        reread(&live.ledger, landed.into_inner())?;
        if !self.dry_run && !changed.is_empty() && asker.session != owner {
            let news =
                format!("{} has brought the work that you did apart into the checkout.", roster.name(asker.session));
            roster.send(owner, None, &news)?;
        }
        Ok(changed)
    }
}
