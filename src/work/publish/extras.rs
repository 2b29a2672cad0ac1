//! The changes on a branch that no weave has, and that are made again whenever the branch is worked out.

use git2::Oid;

use super::branches::{Branches, Open};
use super::message;
use super::repo::{Difference, Repo, Slot};
use crate::rules::{Result, Time};
use crate::store::journal::{Extra, NamedEntry};
use crate::system::AsOid;
use crate::system::git::Entry;

/// `generated` is the time at which `--run` made the change.
pub fn extra(change: Difference, generated: Option<Time>) -> Extra {
    Extra { path: change.path, from: named(change.old), to: named(change.new), generated }
}

fn named(slot: Slot) -> Option<NamedEntry> {
    slot.map(|entry| NamedEntry { oid: entry.oid.to_string(), mode: entry.mode })
}

pub fn slot(named: Option<&NamedEntry>) -> Result<Slot> {
    let Some(named) = named else { return Ok(None) };
    Ok(Some(Entry { oid: named.oid.oid()?, mode: named.mode }))
}

/// Returns `there` with the extra's change, or `None` for a conflict.
pub fn apply(repo: &Repo, extra: &Extra, there: Slot) -> Result<Option<Slot>> {
    let from = slot(extra.from.as_ref())?;
    let to = slot(extra.to.as_ref())?;
    if there == from || there == to {
        return Ok(Some(to));
    }
    // No commit need have the file as it was before the change, so git may have pruned that.
    let objects = repo.objects.odb()?;
    if [from, to].into_iter().flatten().any(|entry| entry.is_file() && !objects.exists(entry.oid)) {
        return Ok(None);
    }
    if extra.generated.is_some() {
        return repo.merge_work(from, there, to);
    }
    if repo.has_change(from, to, there)? {
        return Ok(Some(there));
    }
    repo.merge_touching(from, there, to)
}

impl Branches<'_> {
    pub fn extras(&self, open: &Open) -> Result<Vec<Extra>> {
        match (&open.last.details, open.tip) {
            (Some(details), _) => Ok(details.extras.clone()),
            (None, Some(tip)) => self.extras_in_history(open, tip),
            (None, None) => Ok(Vec::new()),
        }
    }

    /// Formats 1 and 2 kept no list, so it is read from the branch's commits.
    fn extras_in_history(&self, open: &Open, tip: Oid) -> Result<Vec<Extra>> {
        let repo = self.repo;
        let mut beneath: Vec<_> = open.last.base_commit.iter().filter_map(|name| repo.existing(name)).collect();
        beneath.extend(self.trunk.commit);
        let mut extras = Vec::new();
        for id in repo.commits_between(&beneath, tip)? {
            let commit = repo.objects.find_commit(id)?;
            let row = self.survey.publish_of_commit(&id.to_string());
            let is_run = message::is_run(commit.message_bytes());
            let is_elsewhere = row.is_some_and(|row| row.branch != open.last.branch);
            if commit.parent_count() > 1 || message::is_a_link(&commit) || is_elsewhere || (row.is_some() && !is_run) {
                continue;
            }
            let mut old = commit.parent_ids().next();
            if row.is_none() && message::sessions_in(commit.message_bytes()).next().is_some() {
                // It was amended or rebased. Only what it changes in its original is no weave's.
                let mut originals = open.rows.iter().filter_map(|row| repo.existing(&row.commit));
                let is_its = |&it: &Oid| repo.message(it).ok() == repo.message(id).ok() && !repo.contains(tip, it);
                if let Some(original) = originals.rfind(is_its) {
                    old = repo.replay(repo.first_parent(original)?, original, old)?.ok().or(old);
                }
            }
            let generated = if is_run { row.map(|row| row.time) } else { None };
            extras.extend(repo.differences(old, Some(id))?.into_iter().map(|change| extra(change, generated)));
        }
        Ok(extras)
    }

    /// Returns the commit that the branch's own work was last put on.
    pub fn floor_of(&self, open: &Open) -> Option<Oid> {
        if let Some(details) = &open.last.details {
            return self.repo.existing(details.floor.as_ref()?);
        }
        let lowers = self.survey.publishes.iter().filter(|row| open.last.stacked_on.contains(&row.branch));
        let mut beneath = lowers.filter(|row| open.last.holds.contains(&row.commit)).map(|row| &row.commit);
        self.repo.existing(beneath.next_back().or(open.last.base_commit.as_ref())?)
    }
}
