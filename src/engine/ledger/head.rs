//! Follows `HEAD`, working out again what is uncommitted whenever it moves. A session starts from where it is then.
//!
//! Except where a function takes a [`Locked`], the thread must have no path locked.

use std::collections::BTreeSet;
use std::sync::Arc;

use git2::Oid;
use nix::errno::Errno;

use super::file::File;
use super::head_state::ExpectedHead;
use super::locked::Locked;
use super::shared::Ledger;
use super::touch::{first_touch, land_unlanded, touch};
use crate::engine::roster::{Actor, Client};
use crate::rules::weave::{Epoch, Mark, Published, Snapshot};
use crate::rules::{Error, RepoPath, Result, SessionId, SessionName};
use crate::store::journal::{FileId, PublishId};
use crate::system::caller::{Caller, Identity, Role};
use crate::system::clock;

/// A file that a move of `HEAD` affects, through one of the paths that the move changes.
struct Affected<'a> {
    file: FileId,
    path: &'a RepoPath,
    /// The new commit has this file at that path. Otherwise it is only the path that the old commit had it at.
    is_there: bool,
}

impl File {
    /// What the weave needs to know of a mark's publish.
    pub fn publish_record(&self, mark: &Mark, merged: &BTreeSet<PublishId>) -> Option<Published> {
        let publish = self.publish_of(mark)?.publish;
        Some(Published { number: publish.0, is_merged: merged.contains(&publish) })
    }
}

/// Finds the caller's session, which starts if it must. This counts as activity of that session.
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
    if session.is_agent()
        && let Some(lifeline) = caller.lifeline
    {
        ledger.roster.tie(session, lifeline);
    }
    // A harness may read the repository in the thread that then runs its edit tool, as OpenCode 2 does at each step.
    let client =
        if caller.process.is_git() || caller.role == Role::Harness { Client::No } else { ledger.clients.of(tid) };
    Ok(Actor { session, caller: Some(caller), tid, arrived, grant: None, is_merged: false, client })
}

/// Notes activity of an agent, making or restarting its session.
pub fn enter(ledger: &Ledger, name: &SessionName, harness: Option<&str>) -> Result<SessionId> {
    ledger.roster.enter(name, harness, || {
        follow_head(ledger)?;
        Ok(ledger.epoch())
    })
}

/// As [`follow_head`], without waiting for a move that another thread is taking in. The files that it changes are
/// locked meanwhile, and the rest are the same before and after.
pub fn keep_up_with_head(ledger: &Ledger) -> Result<()> {
    if ledger.head.is_at_or_moving_to(ledger.sources.project.head()?.commit) {
        return Ok(());
    }
    follow_head(ledger)
}

/// This is cheap when `HEAD` hasn't moved, so it comes before every decision.
pub fn follow_head(ledger: &Ledger) -> Result<()> {
    let project = &ledger.sources.project;
    if project.head()?.commit == ledger.head() {
        return Ok(());
    }
    let _following = ledger.head.start_following();
    let old = ledger.head();
    let new = project.head()?.commit;
    if old == new {
        return Ok(());
    }
    let changed = match project.changed_paths(old, new) {
        Ok(changed) => changed,
        Err(_) => {
            // The old commit has been pruned, so any file may have changed.
            ledger.head.start_from(new);
            ledger.paths_under(&RepoPath::root())
        }
    };
    ledger.save_unsaved()?;
    let mut locked = ledger.lock_with(changed.iter().cloned().collect(), || strays_from(ledger, &changed))?;

    ledger.head.begin_move(new);
    let epoch = Epoch(ledger.epoch().0 + 1);
    let aligned = match locked.transact(|locked| take_in(locked, &changed, new, epoch)) {
        Ok(aligned) => aligned,
        Err(error) => {
            ledger.head.give_up_move();
            return Err(error);
        }
    };
    ledger.head.end_move(new, epoch, &ledger.moves);

    for id in aligned {
        // With a checkpoint, whatever takes the path of a deleted file has none of its long lines to read.
        let file = locked.file(id)?;
        if !file.exists()
            && file.weave.shed() > 0
            && let Err(error) = locked.save_checkpoint(id)
        {
            tracing::warn!("can't save a checkpoint: {error}");
        }
    }
    Ok(())
}

/// Unlike [`Ledger::strays`], this includes the files that have left a path which another fills now.
fn strays_from(ledger: &Ledger, paths: &[RepoPath]) -> Result<Vec<RepoPath>> {
    let journal = ledger.journal.read()?;
    let mut strays = Vec::new();
    for path in paths {
        strays.extend(journal.strays_from(path)?);
    }
    Ok(strays)
}

/// Aligns the files that the move affects, and returns them.
fn take_in(locked: &mut Locked, changed: &[RepoPath], new: Option<Oid>, epoch: Epoch) -> Result<Vec<FileId>> {
    let ledger = locked.ledger;
    let project = &ledger.sources.project;
    let mut affected = Vec::new();
    for path in changed {
        if let Some(file) = published_at(locked, path, new)? {
            affected.push(Affected { file, path, is_there: true });
            continue;
        }
        let known = ledger.journal.read()?.file_from_head(path)?;
        let from_head = catch_incoming(locked, path, known)?.or(known);
        if let Some(file) = from_head {
            affected.push(Affected { file, path, is_there: false });
        }
        if let Some(file) = ledger.file_at(path)
            && matches!(project.entry(new, path), Ok(Some(_)))
        {
            affected.push(Affected { file, path, is_there: true });
        }
    }
    // A file that `HEAD` has at its new path hasn't left `HEAD` with its old one, so that entry is the one to keep.
    affected.sort_by_key(|affected| (affected.file, !affected.is_there));
    affected.dedup_by_key(|affected| affected.file);
    for &Affected { file, path, is_there } in &affected {
        let stays = is_there || (ledger.file_at(path).is_none() && project.entry(new, path)?.is_some());
        align(locked, file, path, if stays { new } else { None }, epoch)?;
    }
    locked.write(move |journal| journal.add_head(epoch, new))?;
    Ok(affected.into_iter().map(|affected| affected.file).collect())
}

/// The file that was published at a path which `new` brings into `HEAD`, and has moved on from there.
pub fn published_at(locked: &mut Locked, path: &RepoPath, new: Option<Oid>) -> Result<Option<FileId>> {
    let ledger = locked.ledger;
    let project = &ledger.sources.project;
    let Some(id) = ledger.journal.read()?.former_file(path)? else { return Ok(None) };
    if project.entry(new, path)?.is_none() || ledger.sources.disk.fingerprint(path)?.is_file() {
        return Ok(None);
    }
    let file = locked.file(id)?;
    let was_published_there = file.weave.pending_reshapings().any(|(mark, _, after)| {
        after.exists && after.path == *path && file.publish_of(mark).is_some() && !file.is_parked(mark)
    });
    if !was_published_there {
        return Ok(None);
    }
    let head = file.weave.head_shape();
    let stays_at_old_path = head.exists && project.entry(new, &head.path)?.is_some();
    Ok(if stays_at_old_path { None } else { Some(id) })
}

/// Lands a change that came with the move, if a session could have read what it replaced. It returns the file if
/// that has started its history from `HEAD`.
fn catch_incoming(locked: &mut Locked, path: &RepoPath, from_head: Option<FileId>) -> Result<Option<FileId>> {
    let ledger = locked.ledger;
    let sources = &ledger.sources;
    if ledger.file_at(path).is_some() {
        touch(locked, path)?;
        return Ok(None);
    }
    let may_be_read = ledger.is_mounted() || !ledger.journal.read()?.reads(path)?.is_empty();
    if !may_be_read || from_head.is_some() || !sources.tracked.file(path) || sources.project.is_sparse(path) {
        return Ok(None);
    }
    let id = first_touch(locked, path, &Actor::found(SessionId::UNKNOWN))?;
    Ok(if locked.file(id)?.weave.head_shape().exists { Some(id) } else { None })
}

/// Aligns a file with what `commit` has at `path`. What a save under way has put there is whole from then on.
fn align(locked: &mut Locked, id: FileId, path: &RepoPath, commit: Option<Oid>, epoch: Epoch) -> Result<()> {
    let ledger = locked.ledger;
    land_unlanded(locked, id)?;
    let entry = ledger.sources.project.entry(commit, path)?;
    let mut content = match entry.and_then(|entry| ledger.head.take_blob(path, entry.oid)) {
        Some(from_sync) => from_sync,
        None => ledger.sources.checked_out(path, entry)?,
    };
    locked.keep_blob(content.take_blob())?;
    let file = locked.alter(id)?;
    if content.looks_like(&file.weave) {
        content.snapshot.body = file.weave.current().body;
    }
    let sync = ledger.head.expected().filter(|expected| commit.is_none_or(|commit| commit == expected.commit));
    if let Some(commit) = commit
        && sync.is_none()
    {
        note_committed(ledger, file, commit, &content.snapshot);
    }
    let sync = sync.as_deref();
    let carried = sync.and_then(|sync| sync.carried.get(&id));
    let alignment =
        file.weave.alignment_knowing(&content.snapshot, epoch, &|mark| record_of(file, mark, sync), carried);

    file.seal_regardless();
    file.activity.saving.make_landings_final();
    file.weave.align(&alignment);
    file.note_pending();
    let rev = file.weave.rev();
    let head = file.weave.head_shape().clone();
    let fingerprint = file.row.fingerprint;
    locked.write(move |journal| journal.add_alignment(id, rev, &head, &alignment))?;
    locked.save_row(id, fingerprint)
}

/// Says whether a mark has been published and merged. Only a sync knows what has been merged.
fn record_of(file: &File, mark: &Mark, sync: Option<&ExpectedHead>) -> Option<Published> {
    let Some(sync) = sync else { return file.publish_record(mark, &BTreeSet::new()) };
    // A cleaning goes on no branch, so it is over as soon as the work that it took out has arrived.
    if file.cleanings.iter().any(|cleaning| cleaning.made(mark)) {
        return Some(Published { number: i64::MAX, is_merged: true });
    }
    file.publish_record(mark, &sync.merged)
}

/// Notes whose unpublished work the commit has of this file, before it stops being theirs.
fn note_committed(ledger: &Ledger, file: &File, commit: Oid, content: &Snapshot) {
    if !ledger.head.is_noting_commits() || !ledger.is_mounted() {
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
    for owner in owners {
        ledger.head.note_committed(commit, owner, file.path());
    }
}
