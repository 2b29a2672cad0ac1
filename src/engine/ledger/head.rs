//! Follows `HEAD`, working out again what is uncommitted whenever it moves. A session starts from where it is then.
//!
//! The thread must have no path locked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use git2::Oid;
use nix::errno::Errno;

use super::file::File;
use super::locked::Locked;
use super::shared::Ledger;
use super::touch::{first_touch, land_unlanded, touch};
use crate::engine::roster::{Actor, Client};
use crate::rules::weave::{Carried, Epoch, Mark, Published, Snapshot};
use crate::rules::{Error, RepoPath, Result, SessionId, SessionName};
use crate::store::journal::{FileId, PublishId};
use crate::system::caller::{Caller, Identity};
use crate::system::clock;

/// The commit to which a sync is about to move `HEAD`, and what the sync has found out about it.
pub struct ExpectedHead {
    pub commit: Oid,
    /// The publishes that its history has.
    pub merged: BTreeSet<PublishId>,
    pub carried: BTreeMap<FileId, Carried>,
}

impl File {
    /// What the weave needs to know of a mark's publish.
    pub fn publish_record(&self, mark: &Mark, merged: &BTreeSet<PublishId>) -> Option<Published> {
        let publish = self.publish_of(mark)?.publish;
        Some(Published { number: publish.0, is_merged: merged.contains(&publish) })
    }
}

/// Counts as activity of the caller's session, which starts if it must.
pub fn actor(ledger: &Ledger, caller: Arc<Caller>, tid: u32) -> Result<Actor> {
    let arrived = clock::now();
    let session = match &caller.identity {
        Identity::Human => SessionId::HUMAN,
        Identity::Unknown => SessionId::UNKNOWN,
        Identity::Agent(name) => enter(ledger, name, caller.harness.map(|harness| harness.name()))?,
        Identity::Unusable(error) => {
            let next_step = error.next_step().unwrap_or_default();
            return Err(Error::with_errno(Errno::EACCES, error.to_string()).hint(next_step));
        }
    };
    if let Some(lifeline) = caller.lifeline.filter(|_| session.is_agent()) {
        ledger.roster.tie(session, lifeline);
    }
    let client = if caller.process.is_git() { Client::No } else { ledger.clients.of(tid) };
    Ok(Actor { session, caller: Some(caller), tid, arrived, grant: None, is_merged: false, client })
}

/// Notes activity of an agent, making or restarting its session.
pub fn enter(ledger: &Ledger, name: &SessionName, harness: Option<&str>) -> Result<SessionId> {
    ledger.roster.enter(name, harness, || follow_head(ledger).map(|()| ledger.epoch()))
}

/// As [`follow_head`], without waiting for a move that another thread is taking in. The files that it changes are
/// locked meanwhile, and the rest are the same before and after.
pub fn keep_up_with_head(ledger: &Ledger) -> Result<()> {
    let (new, head) = (ledger.sources.project.head()?.commit, ledger.head.lock());
    let is_known = head.commit == new || head.heading_for == Some(new);
    drop(head);
    if is_known { Ok(()) } else { follow_head(ledger) }
}

/// Cheap when `HEAD` hasn't moved, so it comes before every decision.
pub fn follow_head(ledger: &Ledger) -> Result<()> {
    let project = &ledger.sources.project;
    if project.head()?.commit == ledger.head() {
        return Ok(());
    }
    let _following = ledger.following.lock();
    let (old, new) = (ledger.head(), project.head()?.commit);
    if old == new {
        return Ok(());
    }
    let changed = project.changed_paths(old, new).unwrap_or_else(|_| {
        // The old commit has been pruned, so any file may have changed.
        ledger.head.lock().commit = new;
        ledger.files_under(&RepoPath::root()).into_iter().map(|(path, _)| path).collect()
    });
    ledger.save_unsaved()?;
    let strays = || {
        let journal = ledger.journal.read()?;
        Ok(changed.iter().map(|path| journal.strays_from(path)).collect::<Result<Vec<_>>>()?.concat())
    };
    let mut locked = ledger.lock_with(changed.iter().cloned().collect(), strays)?;
    ledger.head.lock().heading_for = Some(new);
    let epoch = Epoch(ledger.epoch().0 + 1);
    let taken_in = locked.transact(|locked| take_in(locked, &changed, new, epoch));
    let mut head = ledger.head.lock();
    head.heading_for = None;
    let aligned = taken_in?;
    (head.commit, head.epoch) = (new, epoch);
    head.incoming.clear();
    head.syncing_to = None;
    ledger.moves.fetch_add(1, Ordering::Relaxed);
    drop(head);
    for id in aligned {
        // Whatever takes the path of a deleted file then has none of its long lines to read.
        let file = locked.file(id)?;
        if !file.exists() && file.weave.shed() > 0 {
            locked.save_checkpoint(id).unwrap_or_else(|error| tracing::warn!("can't save a checkpoint: {error}"));
        }
    }
    Ok(())
}

/// Returns the files that it has aligned.
fn take_in(locked: &mut Locked, changed: &[RepoPath], new: Option<Oid>, epoch: Epoch) -> Result<Vec<FileId>> {
    let (ledger, project) = (locked.ledger, &locked.ledger.sources.project);
    let mut homes = Vec::new();
    for path in changed {
        if let Some(id) = published_at(locked, path, new)? {
            homes.push((id, path, true));
            continue;
        }
        let known = ledger.journal.read()?.file_from_head(path)?;
        let from_head = catch_incoming(locked, path, known)?.or(known);
        let holder = ledger.file_at(path).filter(|_| project.entry(new, path).is_ok_and(|entry| entry.is_some()));
        let former = from_head.filter(|&former| Some(former) != holder);
        homes.extend(former.map(|id| (id, path, false)).into_iter().chain(holder.map(|id| (id, path, true))));
    }
    // A file that `HEAD` has at its new path hasn't left `HEAD` with its old one.
    homes.sort_by_key(|&(id, _, is_there)| (id, !is_there));
    homes.dedup_by_key(|(id, ..)| *id);
    for &(id, path, is_there) in &homes {
        let stays = is_there || (ledger.file_at(path).is_none() && project.entry(new, path)?.is_some());
        align(locked, id, path, new.filter(|_| stays), epoch)?;
    }
    locked.write(move |journal| journal.add_head(epoch, new))?;
    Ok(homes.into_iter().map(|(id, ..)| id).collect())
}

/// The file that was published at a path which `new` brings into `HEAD`, and has moved on from there.
pub fn published_at(locked: &mut Locked, path: &RepoPath, new: Option<Oid>) -> Result<Option<FileId>> {
    let (ledger, project) = (locked.ledger, &locked.ledger.sources.project);
    let Some(id) = ledger.journal.read()?.former_file(path)? else { return Ok(None) };
    if project.entry(new, path)?.is_none() || ledger.sources.disk.fingerprint(path)?.is_file() {
        return Ok(None);
    }
    let file = locked.file(id)?;
    let (head, mut changes) = (file.weave.head_shape(), file.weave.pending_reshapings());
    let is_published = |mark: &Mark| file.publish_of(mark).is_some() && !file.is_parked(mark);
    let was_there = changes.any(|(mark, _, after)| after.exists && after.path == *path && is_published(mark));
    Ok((was_there && (!head.exists || project.entry(new, &head.path)?.is_none())).then_some(id))
}

/// A change that came with the move must land, if a session could have read what it replaced.
/// Returns the file if that has started its history from `HEAD`.
fn catch_incoming(locked: &mut Locked, path: &RepoPath, from_head: Option<FileId>) -> Result<Option<FileId>> {
    let (ledger, sources) = (locked.ledger, &locked.ledger.sources);
    if ledger.file_at(path).is_some() {
        return touch(locked, path).map(|_| None);
    }
    let may_be_read = ledger.is_mounted.load(Ordering::Relaxed) || !ledger.journal.read()?.reads(path)?.is_empty();
    if !may_be_read || from_head.is_some() || !sources.tracked.file(path) || sources.project.is_sparse(path) {
        return Ok(None);
    }
    let id = first_touch(locked, path, &Actor::found(SessionId::UNKNOWN))?;
    Ok(locked.file(id)?.weave.head_shape().exists.then_some(id))
}

/// Aligns a file with what `commit` has at `path`. What a save under way has put there is whole from then on.
fn align(locked: &mut Locked, id: FileId, path: &RepoPath, commit: Option<Oid>, epoch: Epoch) -> Result<()> {
    let (ledger, sources) = (locked.ledger, &locked.ledger.sources);
    land_unlanded(locked, id)?;
    let entry = sources.project.entry(commit, path)?;
    let known = entry.and_then(|entry| ledger.head.lock().incoming.remove(&(path.clone(), entry.oid)));
    let mut content = known.map_or_else(|| sources.checked_out(path, entry), Ok)?;
    locked.keep_blob(content.take_blob())?;
    let file = locked.alter(id)?;
    if content.looks_like(&file.weave) {
        content.snapshot.body = file.weave.current().body;
    }
    let expected = ledger.head.lock().syncing_to.clone().filter(|it| commit.is_none_or(|commit| commit == it.commit));
    if let Some(commit) = commit
        && expected.is_none()
    {
        note_committed(ledger, file, commit, &content.snapshot);
    }
    let none = BTreeSet::new();
    let merged = expected.as_ref().map_or(&none, |expected| &expected.merged);
    let carried = expected.as_ref().and_then(|expected| expected.carried.get(&id));
    let record = |mark: &Mark| {
        // A cleaning goes on no branch, so it is over as soon as the work that it took out has arrived.
        if expected.is_some() && file.cleanings.iter().any(|cleaning| cleaning.made(mark)) {
            return Some(Published { number: i64::MAX, is_merged: true });
        }
        file.publish_record(mark, merged)
    };
    let alignment = file.weave.alignment_knowing(&content.snapshot, epoch, &record, carried);
    file.seal_regardless();
    file.activity.saving.iter_mut().for_each(|saving| saving.revs.clear());
    file.weave.align(&alignment);
    file.note_pending();
    let (rev, head, fingerprint) = (file.weave.rev(), file.weave.head_shape().clone(), file.row.fingerprint);
    locked.write(move |journal| journal.add_alignment(id, rev, &head, &alignment))?;
    locked.save_row(id, fingerprint)
}

/// Notes whose unpublished work the commit has of this file, before it stops being theirs.
fn note_committed(ledger: &Ledger, file: &File, commit: Oid, content: &Snapshot) {
    if ledger.head.lock().committed.is_none() || !ledger.is_mounted.load(Ordering::Relaxed) {
        return;
    }
    // The way back that the guard suggests is right only for a commit that was made on top of the last one.
    if !ledger.sources.project.parents(commit).is_ok_and(|parents| parents.first().copied() == ledger.head()) {
        return;
    }
    let mut owners = BTreeSet::new();
    for mark in file.weave.marks_in(content).marks {
        if file.publish_of(&mark).is_none()
            && mark.credit.reformat.is_none()
            && mark.credit.author != SessionId::UNKNOWN
        {
            owners.insert(mark.credit.ships_with);
        }
    }
    if let Some(committed) = &mut ledger.head.lock().committed {
        committed.extend(owners.into_iter().map(|owner| (commit, owner, file.path().clone())));
    }
}
