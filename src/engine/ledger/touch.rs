//! Brings a file's history up to what is on the disk, so that it is safe to change.

use std::os::unix::fs::FileExt;

use super::file::Unlanded;
use super::judge::{Proposal, Purpose, acknowledge, ask};
use super::land::land;
use super::locked::Locked;
use super::shared::Ledger;
use super::withholding::unless_withheld;
use crate::engine::roster::Actor;
use crate::rules::save::{SaveId, Way};
use crate::rules::weave::{Body, Mode};
use crate::rules::{Error, RepoPath, Result, Revision, SessionId, WorkPath};
use crate::store::journal::FileId;
use crate::system::Fingerprint;
use crate::system::content::Content;

/// The file at this path with its content journaled.
pub fn prepare(locked: &mut Locked, path: &RepoPath) -> Result<FileId> {
    let id = touch(locked, path)?;
    land_unlanded(locked, id).map(|_| id)
}

/// As [`prepare`], leaving alone what an open handle has written.
pub fn touch(locked: &mut Locked, path: &RepoPath) -> Result<FileId> {
    match locked.ledger.file_at(path) {
        Some(id) => touch_file(locked, id).map(|()| id),
        None => first_touch(locked, path, &Actor::found(SessionId::UNKNOWN)),
    }
}

/// Lands any change that was made beneath the mount, to a file that holds its path.
pub fn touch_file(locked: &mut Locked, id: FileId) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    let found = ledger.sources.disk.fingerprint(file.path())?;
    match &mut file.activity.unlanded {
        None if file.row.fingerprint != found => {
            let (path, rev) = (file.path().clone(), file.weave.rev());
            // A daemon that has been unmounted may have served the end of a save.
            let stamp = ledger.in_flight.lock().stamp_of(id).filter(|it| it.is_whole && it.explains(rev, &found));
            absorb(locked, id, &path, &Actor::found(stamp.map_or(SessionId::UNKNOWN, |stamp| stamp.session)), None)
        }
        Some(unlanded) if unlanded.is_disturbed(&found) => land_unlanded(locked, id).map(drop),
        Some(unlanded) => {
            unlanded.is_only_appended &= unlanded.left.modified == found.modified;
            Ok(())
        }
        None => Ok(()),
    }
}

/// Starts a file's history from `HEAD`. Whatever differs on the disk is `finder`'s work.
pub fn first_touch(locked: &mut Locked, path: &RepoPath, finder: &Actor) -> Result<FileId> {
    first_touch_at(locked, path, path, finder)
}

/// As [`first_touch`], for a file that has gone from `path` to `place` with its folder.
pub(super) fn first_touch_at(locked: &mut Locked, path: &RepoPath, place: &RepoPath, finder: &Actor) -> Result<FileId> {
    // Whatever ortak writes has a history, so no request gets past this with a path in `.git`.
    let path = &WorkPath::try_from(path.clone())?;
    let (ledger, sources) = (locked.ledger, &locked.ledger.sources);
    let moved_away = ledger.journal.read()?.file_from_head(path)?;
    if let Some(id) = moved_away
        && sources.disk.fingerprint(path)?.is_file()
        && !locked.file(id)?.exists()
    {
        // It moved, was deleted there, and is back where `HEAD` has it.
        return absorb(locked, id, path, finder, None).map(|()| id);
    }
    let entry = if moved_away.is_some() { None } else { sources.project.entry(ledger.head(), path)? };
    let (baseline, (content, fingerprint)) = (sources.checked_out(path, entry)?, sources.on_disk(place)?);
    // Most files are as `HEAD` has them, and need no diff.
    let content = Some(content.at(path)).filter(|content| content.snapshot != baseline.snapshot);
    locked.transact(|locked| {
        let id = locked.add_file(baseline)?;
        // From here on, a reader finds the file and waits for its lock.
        locked.save_row(id, if content.is_some() { Fingerprint::ABSENT } else { fingerprint })?;
        take_early_reads(locked, id, path)?;
        content.map_or(Ok(()), |content| land_found(locked, id, finder, (content, fingerprint), None)).map(|()| id)
    })
}

/// Turns the reads from before the file had a history into bookmarks.
fn take_early_reads(locked: &mut Locked, id: FileId, path: &RepoPath) -> Result<()> {
    let ledger = locked.ledger;
    let early = ledger.index.lock().early_reads.remove(path).unwrap_or_default();
    let stored = ledger.journal.read()?.reads(path)?;
    if !stored.is_empty() {
        let path = path.clone();
        locked.write(move |journal| journal.remove_reads(&path))?;
    }
    let stored = stored.iter().map(|read| (read.session, read.is_whole));
    for (session, is_whole) in early.iter().map(|&(session, is_whole, _)| (session, is_whole)).chain(stored) {
        locked.set_bookmark(id, session, |bookmark| {
            (bookmark.seen, bookmark.has_read) = (bookmark.seen.max(is_whole.then_some(Revision::BASELINE)), true)
        })?;
        let bookmark = locked.file(id)?.bookmark(session);
        locked.write(move |journal| journal.save_bookmark(id, session, &bookmark))?;
    }
    Ok(())
}

/// Lands whatever is on the disk at `path` as the actor's work on this file.
pub fn absorb(locked: &mut Locked, id: FileId, path: &RepoPath, actor: &Actor, save: Option<SaveId>) -> Result<()> {
    let found = locked.ledger.sources.on_disk(path)?;
    land_found(locked, id, actor, found, save)
}

fn land_found(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    (mut content, fingerprint): (Content, Fingerprint),
    save: Option<SaveId>,
) -> Result<()> {
    let weave = &locked.file(id)?.weave;
    if actor.caller.is_none() && content.looks_like(weave) {
        content.snapshot.body = weave.current().body;
    }
    let content = unless_withheld(locked, id, (actor, save), (content, fingerprint.size))?;
    let proposal = acknowledge(locked, id, actor, content, save)?;
    land(locked, actor, Proposal { fingerprint: Some(fingerprint), ..proposal })
}

/// Lands what an open handle has written straight through. It declines, and says so, while a save under way has
/// left a text file padded with zeros: whether a file is binary is decided on whole saves only.
pub fn land_unlanded(locked: &mut Locked, id: FileId) -> Result<bool> {
    let sources = &locked.ledger.sources;
    let file = locked.file(id)?;
    let Some(unlanded) = file.activity.unlanded.clone() else { return Ok(true) };
    let saving = unlanded.save.and_then(|save| file.saving(save));
    let may_be_padded = saving.is_some_and(|saving| saving.began_as_text && saving.has_padded);
    let path = file.path().clone();
    let found = sources.disk.fingerprint(&path)?;
    if unlanded.is_disturbed(&found) {
        absorb(locked, id, &path, &Actor::found(SessionId::UNKNOWN), None)?;
    } else if let Some(proposal) = appended(locked, id, &unlanded, &found)? {
        land(locked, &unlanded.actor, proposal)?;
    } else {
        let found = sources.on_disk(&path)?;
        if may_be_padded && matches!(found.0.snapshot.body, Body::Whole(_)) {
            return Ok(false);
        }
        land_found(locked, id, &unlanded.actor, found, unlanded.save)?;
    }
    locked.file(id)?.activity.unlanded = None;
    Ok(true)
}

/// Reads only what was appended, where that is all that has changed.
fn appended(locked: &mut Locked, id: FileId, unlanded: &Unlanded, found: &Fingerprint) -> Result<Option<Proposal>> {
    let ledger = locked.ledger;
    let amended = locked.file(id)?.last.as_ref().filter(|last| last.save.is_some() && last.save == unlanded.save);
    let has_removed = amended.is_some_and(|last| last.landing.patch.hunks.iter().any(|hunk| !hunk.removed.is_empty()));
    // A file's first lines may be a copy of an ignored file's.
    if !unlanded.is_only_appended
        || locked.file(id)?.weave.live().is_empty()
        || has_removed
        || unlanded.left.modified != found.modified
        || found.size > ledger.config.max_file_bytes()
    {
        return Ok(None);
    }
    let purpose = Purpose { save: unlanded.save, takes_file: false, skips_regions: true };
    let (accepted, amends) = ask(locked, id, &unlanded.actor, purpose, |standing, weave| {
        let start = weave.byte_len().filter(|_| weave.shape().mode == Mode::from_bits(found.mode))? as u64;
        let mut bytes = vec![0; found.size.checked_sub(start)? as usize];
        ledger.sources.disk.reader(&weave.shape().path).ok()?.read_exact_at(&mut bytes, start).ok()?;
        standing.acknowledge_append(weave, &bytes)
    })?;
    let proposal = |accepted| Proposal::new(id, (accepted, amends), unlanded.save);
    Ok(accepted.map(|accepted| Proposal { fingerprint: Some(*found), ..proposal(accepted) }))
}

/// Also lands updates in place, which otherwise wait.
pub fn land_everything(ledger: &Ledger) -> Result<()> {
    let waiting = ledger.shelf.lock().unlanded();
    for id in waiting {
        let mut locked = ledger.lock_files(&[id])?;
        if locked.if_in_memory(id).is_some() {
            land_unlanded(&mut locked, id)?;
        }
    }
    Ok(())
}

/// For a change of the actor's that is on the disk. Its call must succeed whatever the journal does,
/// since the kernel would otherwise go on showing the old names.
pub fn land_later(locked: &mut Locked, id: FileId, actor: &Actor, cause: &Error) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    tracing::warn!("can't journal a change to {} yet: {cause}", file.path());
    let (actor, left) = (actor.clone(), ledger.sources.disk.fingerprint(file.path())?);
    ledger.in_flight.lock().stamp(id, actor.session, file.weave.rev());
    file.activity.unlanded =
        Some(Unlanded { actor, save: None, way: Way::Rewrite, left, is_only_appended: false, is_orphan: true });
    ledger.call_for_chores();
    Ok(())
}
