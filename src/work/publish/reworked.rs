//! Recognizes a branch that was changed, squashed and deleted on a forge, all since the last fetch.
//!
//! No commit here has the reviewer's changes, so the squash differs from everything that ortak published. It counts as
//! the branch's merge if it has most of the branch's changes and the remote no longer has the branch.

use bstr::ByteSlice;
use git2::Oid;
use rustc_hash::FxHashMap;

use super::base::{self, Trunk};
use super::branches::{Branches, Open};
use super::message;
use super::record::Record;
use super::repo::{Difference, Repo};
use super::survey::Survey;
use crate::rules::Result;
use crate::store::journal::Publish;
use crate::system::git::{self, Checkout};

/// For each line, how many times a change adds it. A removal counts as negative.
type Gains = FxHashMap<Vec<u8>, i64>;

/// Returns what to record about such merges among the commits that `upstream` has and `HEAD` lacks.
pub fn reworked_merges(checkout: &Checkout, survey: &Survey, upstream: Oid) -> Result<Record> {
    let mut record = Record::default();
    let Some(head) = survey.head()? else { return Ok(record) };
    if survey.publishes.is_empty() {
        return Ok(record);
    }
    let repo = Repo::for_looking(checkout)?;
    let trunk = Trunk { commit: Some(upstream), ..Trunk::default() };
    let branches = Branches::new(&repo, survey, &trunk);
    let incoming = base::local_commits(&repo, upstream, head)?;
    for branch in branches.names() {
        let Some(open) = branches.open(branch)? else { continue };
        let Some(&pushed) = open.rows.iter().rfind(|row| branches.was_pushed(row)) else { continue };
        if let Some(squash) = find_squash(&branches, &open, pushed, &incoming)?
            && is_gone(&repo, branch)
        {
            record.merged_as.push((pushed.id, squash.to_string()));
        }
    }
    Ok(record)
}

fn find_squash(branches: &Branches, open: &Open, pushed: &Publish, incoming: &[Oid]) -> Result<Option<Oid>> {
    let repo = branches.repo;
    let Some(tip) = repo.existing(&pushed.commit) else { return Ok(None) };
    let Some(&newest) = incoming.last() else { return Ok(None) };
    let changes = repo.differences(repo.fork(tip, newest), Some(tip))?;
    for &commit in incoming {
        let Some(theirs) = at_same_paths(repo, &changes, commit)? else { continue };
        if merges_earlier_form(branches, pushed, commit)? {
            continue;
        }
        let mut total = 0;
        let mut shared = 0;
        for (own, theirs) in changes.iter().zip(&theirs) {
            let theirs = gains(repo, theirs)?;
            for (line, count) in gains(repo, own)? {
                let other = theirs.get(&line).copied().unwrap_or_default();
                total += count.abs();
                if count.signum() == other.signum() {
                    shared += count.abs().min(other.abs());
                }
            }
        }
        // Any other change to the same lines shares their removal, which may be just half.
        if 2 * shared > total || (shared > 0 && 2 * shared == total && is_named_by(branches, open, commit)?) {
            return Ok(Some(commit));
        }
    }
    Ok(None)
}

/// Returns what a commit does at the paths of these changes, if it changes every one.
fn at_same_paths(repo: &Repo, changes: &[Difference], commit: Oid) -> Result<Option<Vec<Difference>>> {
    let parent = repo.first_parent(commit)?;
    let mut found = Vec::new();
    for Difference { path, .. } in changes {
        let old = repo.entry(parent, path)?;
        let new = repo.entry(Some(commit), path)?;
        if old == new {
            return Ok(None);
        }
        found.push(Difference { path: path.clone(), old, new });
    }
    Ok(Some(found))
}

/// A commit that is just an earlier publish of the branch says nothing about what was pushed after that.
fn merges_earlier_form(branches: &Branches, pushed: &Publish, commit: Oid) -> Result<bool> {
    let mut merged = (*branches.merged_in(Some(commit))?).clone();
    for earlier in branches.merged_in(branches.repo.first_parent(commit)?)?.iter() {
        merged.remove(earlier);
    }
    Ok(branches.survey.all_rows(&pushed.branch).any(|row| merged.contains(&row.id)))
}

fn gains(repo: &Repo, change: &Difference) -> Result<Gains> {
    let mut gains = Gains::default();
    for (slot, sign) in [(change.old, -1), (change.new, 1)] {
        let Some(entry) = slot.filter(|entry| entry.is_file()) else { continue };
        for line in repo.blob(entry.oid)?.lines() {
            // Blank lines and lone brackets are in every change.
            if line.chars().any(char::is_alphanumeric) {
                *gains.entry(line.to_vec()).or_default() += sign;
            }
        }
    }
    Ok(gains)
}

/// A forge's squash has the branch's subject or its trailer in its message.
fn is_named_by(branches: &Branches, open: &Open, commit: Oid) -> Result<bool> {
    let text = branches.repo.message(commit)?;
    let subject = branches.subject(open);
    let owner = branches.survey.owner_name(open.last.task);
    Ok((!subject.is_empty() && text.contains(&subject))
        || message::sessions_quoted_in(text.as_bytes()).any(|name| name == owner.as_bytes()))
}

/// A fetch leaves the record of a deleted branch in place, so this asks the remote.
fn is_gone(repo: &Repo, branch: &str) -> bool {
    let listed = git::run(repo.git().args(["ls-remote", "--", &repo.remote(), &format!("refs/heads/{branch}")]));
    listed.is_ok_and(|listed| listed.is_empty())
}
