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
use crate::rules::weave::{Body, Mode, Weave};
use crate::rules::{Error, RepoPath, Result, Revision, SessionId, WorkPath};
use crate::store::journal::FileId;
use crate::system::content::Content;
use crate::system::{Disk, Fingerprint};

/// Returns the file at this path, with all of its content journaled.
pub fn prepare(locked: &mut Locked, path: &RepoPath) -> Result<FileId> {
    let id = touch(locked, path)?;
    land_unlanded(locked, id)?;
    Ok(id)
}

/// As [`prepare`], leaving alone what an open handle has written.
pub fn touch(locked: &mut Locked, path: &RepoPath) -> Result<FileId> {
    let Some(id) = locked.ledger.file_at(path) else {
        return first_touch(locked, path, &Actor::found(SessionId::UNKNOWN));
    };
    touch_file(locked, id)?;
    Ok(id)
}

/// Lands any change that was made beneath the mount, to a file that holds its path.
pub fn touch_file(locked: &mut Locked, id: FileId) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    let found = ledger.sources.disk.fingerprint(file.path())?;
    if let Some(unlanded) = &mut file.activity.unlanded {
        if unlanded.is_disturbed(&found) {
            land_unlanded(locked, id)?;
        } else if unlanded.left.modified != found.modified {
            unlanded.is_only_appended = false;
        }
        return Ok(());
    }
    if file.row.fingerprint == found {
        return Ok(());
    }
    // A daemon that has been unmounted may have served the end of a save.
    let author = match ledger.in_flight.lock().stamp_of(id) {
        Some(stamp) if stamp.is_whole && stamp.explains(file.weave.rev(), &found) => stamp.session,
        _ => SessionId::UNKNOWN,
    };
    let path = file.path().clone();
    absorb(locked, id, &path, &Actor::found(author), None)
}

/// Starts a file's history from `HEAD`. Whatever differs on the disk is `finder`'s work.
pub fn first_touch(locked: &mut Locked, path: &RepoPath, finder: &Actor) -> Result<FileId> {
    first_touch_at(locked, path, path, finder)
}

/// As [`first_touch`], for a file that has gone from `path` to `place` with its folder.
pub(super) fn first_touch_at(locked: &mut Locked, path: &RepoPath, place: &RepoPath, finder: &Actor) -> Result<FileId> {
    // Whatever ortak writes has a history, so no request gets past this with a path in `.git`.
    let path = &WorkPath::try_from(path.clone())?;
    let ledger = locked.ledger;
    let sources = &ledger.sources;
    let moved_away = ledger.journal.read()?.file_from_head(path)?;
    if let Some(id) = moved_away
        && sources.disk.fingerprint(path)?.is_file()
        && !locked.file(id)?.exists()
    {
        // The file moved, was deleted there, and is back where `HEAD` has it.
        absorb(locked, id, path, finder, None)?;
        return Ok(id);
    }
    let entry = if moved_away.is_some() { None } else { sources.project.entry(ledger.head(), path)? };
    let baseline = sources.checked_out(path, entry)?;
    let (content, fingerprint) = sources.on_disk(place)?;
    let content = content.at(path);
    // Most files are as `HEAD` has them, and need no diff.
    let differs = content.snapshot != baseline.snapshot;
    locked.transact(|locked| {
        let id = locked.add_file(baseline)?;
        // From here on, a reader finds the file and waits for its lock.
        locked.save_row(id, if differs { Fingerprint::ABSENT } else { fingerprint })?;
        take_early_reads(locked, id, path)?;
        if differs {
            land_found(locked, id, finder, content, fingerprint, None)?;
        }
        Ok(id)
    })
}

/// Turns the reads from before the file had a history into bookmarks.
fn take_early_reads(locked: &mut Locked, id: FileId, path: &RepoPath) -> Result<()> {
    let ledger = locked.ledger;
    let unsaved = ledger.index.lock().early_reads.remove(path).unwrap_or_default();
    let stored = ledger.journal.read()?.reads(path)?;
    if !stored.is_empty() {
        let path = path.clone();
        locked.write(move |journal| journal.remove_reads(&path))?;
    }
    let unsaved = unsaved.iter().map(|read| (read.session, read.is_whole));
    for (session, is_whole) in unsaved.chain(stored.iter().map(|read| (read.session, read.is_whole))) {
        locked.set_bookmark(id, session, |bookmark| {
            bookmark.has_read = true;
            if is_whole {
                bookmark.seen = bookmark.seen.max(Some(Revision::BASELINE));
            }
        })?;
        locked.save_bookmark(id, session)?;
    }
    Ok(())
}

/// Lands whatever is on the disk at `path` as the actor's work on this file.
pub fn absorb(locked: &mut Locked, id: FileId, path: &RepoPath, actor: &Actor, save: Option<SaveId>) -> Result<()> {
    let (content, fingerprint) = locked.ledger.sources.on_disk(path)?;
    land_found(locked, id, actor, content, fingerprint, save)
}

fn land_found(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    mut content: Content,
    fingerprint: Fingerprint,
    save: Option<SaveId>,
) -> Result<()> {
    let weave = &locked.file(id)?.weave;
    if actor.caller.is_none() && content.looks_like(weave) {
        content.snapshot.body = weave.current().body;
    }
    let content = unless_withheld(locked, id, actor, save, content, fingerprint.size)?;
    let proposal = acknowledge(locked, id, actor, content, save)?;
    land(locked, actor, Proposal { fingerprint: Some(fingerprint), ..proposal })
}

/// Lands what an open handle has written straight through, and says whether the journal now has it all. It declines
/// while a save under way has left a text file padded with zeros, because whether a file is binary is decided on whole
/// saves only.
pub fn land_unlanded(locked: &mut Locked, id: FileId) -> Result<bool> {
    let sources = &locked.ledger.sources;
    let file = locked.file(id)?;
    let Some(unlanded) = file.activity.unlanded.clone() else { return Ok(true) };
    let saving = unlanded.save.and_then(|save| file.saving(save));
    let may_be_padded = saving.is_some_and(|saving| saving.may_have_padded_text());
    let path = file.path().clone();
    let found = sources.disk.fingerprint(&path)?;
    if unlanded.is_disturbed(&found) {
        absorb(locked, id, &path, &Actor::found(SessionId::UNKNOWN), None)?;
    } else if let Some(proposal) = propose_appended(locked, id, &unlanded, &found)? {
        land(locked, &unlanded.actor, proposal)?;
    } else {
        let (content, fingerprint) = sources.on_disk(&path)?;
        if may_be_padded && matches!(content.snapshot.body, Body::Whole(_)) {
            return Ok(false);
        }
        land_found(locked, id, &unlanded.actor, content, fingerprint, unlanded.save)?;
    }
    locked.file(id)?.activity.unlanded = None;
    Ok(true)
}

/// Reads only what was appended, where that is all that has changed.
fn propose_appended(
    locked: &mut Locked,
    id: FileId,
    unlanded: &Unlanded,
    found: &Fingerprint,
) -> Result<Option<Proposal>> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    let amended = file.amendable_by(unlanded.save);
    let has_removed = amended.is_some_and(|last| last.landing.patch.hunks.iter().any(|hunk| !hunk.removed.is_empty()));
    // A file's first lines may be a copy of an ignored file's, which only the whole content shows.
    let is_first = file.weave.live().is_empty();
    if !unlanded.is_only_appended
        || is_first
        || has_removed
        || unlanded.left.modified != found.modified
        || found.size > ledger.config.max_file_bytes()
    {
        return Ok(None);
    }
    let purpose = Purpose { save: unlanded.save, takes_file: false, skips_regions: true };
    let accepted = ask(locked, id, &unlanded.actor, purpose, |standing, weave| {
        standing.acknowledge_append(weave, &read_appended(&ledger.sources.disk, weave, found)?)
    })?;
    let Some(accepted) = accepted else { return Ok(None) };
    Ok(Some(Proposal { fingerprint: Some(*found), ..Proposal::new(locked.file(id)?, accepted, unlanded.save) }))
}

/// The bytes on the disk that lie past the end of the text that the weave has.
fn read_appended(disk: &Disk, weave: &Weave, found: &Fingerprint) -> Option<Vec<u8>> {
    if weave.shape().mode != Mode::from_bits(found.mode) {
        return None;
    }
    let start = weave.byte_len()? as u64;
    let mut bytes = vec![0; found.size.checked_sub(start)? as usize];
    disk.reader(&weave.shape().path).ok()?.read_exact_at(&mut bytes, start).ok()?;
    Some(bytes)
}

/// Lands every file's unlanded bytes. That includes updates in place, which otherwise wait.
pub fn land_everything(ledger: &Ledger) -> Result<()> {
    let waiting = ledger.cache.lock().unlanded();
    for id in waiting {
        let mut locked = ledger.lock_files(&[id])?;
        if locked.if_in_memory(id).is_some() {
            land_unlanded(&mut locked, id)?;
        }
    }
    Ok(())
}

/// Leaves a change of the actor's that is on the disk to be landed later. Its call must succeed whatever the journal
/// does, since the kernel would otherwise go on showing the old names.
pub fn land_later(locked: &mut Locked, id: FileId, actor: &Actor, cause: &Error) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    tracing::warn!("can't journal a change to {} yet: {cause}", file.path());
    let left = ledger.sources.disk.fingerprint(file.path())?;
    ledger.in_flight.lock().stamp(id, actor.session, file.weave.rev());
    file.activity.unlanded = Some(Unlanded {
        actor: actor.clone(),
        save: None,
        way: Way::Rewrite,
        left,
        is_only_appended: false,
        is_orphan: true,
    });
    ledger.call_for_chores();
    Ok(())
}
