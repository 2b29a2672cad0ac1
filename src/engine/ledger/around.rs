//! Finds the changes that went around the mount or were made while there was none, and what a full disk kept out
//! of the journal. At a mount, [`recover`] first runs the steps of `recover.rs` in order.

use std::collections::BTreeSet;

use nix::errno::Errno;

use super::head::follow_head;
use super::locked::Locked;
use super::moving::finish_moves;
use super::recover::{follow_moves, land_interrupted, settle_torn_write};
use super::shared::Ledger;
use super::touch::{first_touch, land_unlanded, touch};
use crate::engine::roster::Actor;
use crate::rules::weave::Epoch;
use crate::rules::{Error, RepoPath, Result, SessionId};
use crate::system::Fingerprint;

/// How many files one transaction of a scan takes, which bounds its memory.
const BATCH: usize = 500;

/// Brings the journal up to date with the checkout, in which git finds these paths changed. In a new journal, the
/// uncommitted work is `finder`'s.
pub fn scan(ledger: &Ledger, dirty: Vec<RepoPath>, finder: SessionId) -> Result<()> {
    if ledger.journal.read()?.head()?.is_none() {
        return take_baseline(ledger, &dirty, &Actor::found(finder));
    }
    recover(ledger)?;
    follow_head(ledger)?;
    follow_moves(ledger, &dirty)?;
    let mut paths = ledger.paths_under(&RepoPath::root());
    paths.extend(dirty);
    paths.sort_unstable();
    paths.dedup();
    in_batches(ledger, &paths, look_at)
}

/// Lands what a dead daemon left. It runs before anything else looks at the files, which would take these changes
/// for `unknown`'s.
fn recover(ledger: &Ledger) -> Result<()> {
    settle_torn(ledger)?;
    let stamps = ledger.in_flight.lock().stamps();
    for listed in stamps {
        if ledger.in_flight.lock().is_served_elsewhere(listed.file) {
            continue;
        }
        // Its save may have ended since the stamps were listed.
        let Some(stamp) = ledger.in_flight.lock().stamp_of(listed.file) else { continue };
        let save_goes_on = ledger.cache.lock().unlanded().contains(&stamp.file);
        if save_goes_on {
            continue;
        }
        if let Err(error) = land_interrupted(ledger, &stamp) {
            skip_unreadable("an unfinished write", error)?;
        }
        ledger.in_flight.lock().clear(stamp.file);
    }
    Ok(())
}

/// Finishes or takes back the changes that ortak itself was making.
pub fn settle_torn(ledger: &Ledger) -> Result<()> {
    ledger.applying.drain(|record| {
        settle_torn_write(ledger, record).or_else(|error| skip_unreadable("a half-applied write", error))
    })?;
    ledger.renamer().recover()?;
    finish_moves(ledger)
}

fn take_baseline(ledger: &Ledger, dirty: &[RepoPath], finder: &Actor) -> Result<()> {
    let head = ledger.sources.project.head()?.commit;
    ledger.head.start_from(head);
    in_batches(ledger, dirty, |locked, path| {
        if ledger.is_tracked(path) && ledger.file_at(path).is_none() {
            first_touch(locked, path, finder)?;
        }
        Ok(())
    })?;
    ledger.journal.write(|journal| journal.add_head(Epoch::default(), head))
}

fn in_batches(ledger: &Ledger, paths: &[RepoPath], look: impl Fn(&mut Locked, &RepoPath) -> Result<()>) -> Result<()> {
    for batch in paths.chunks(BATCH) {
        ledger.lock(batch)?.transact(|locked| {
            for path in batch {
                if let Err(error) = look(locked, path) {
                    skip_unreadable(path, error)?;
                }
            }
            Ok(())
        })?;
        ledger.trim_memory()?;
    }
    Ok(())
}

/// Looks at files or folders that may have changed beneath the mount.
pub fn look_around(ledger: &Ledger, paths: &[RepoPath]) {
    for path in paths {
        ledger.sources.tracked.changed(path);
    }
    for path in paths {
        let may_be_tracked = ledger.is_tracked(path) || ledger.folder_is_tracked(path);
        if !may_be_tracked || is_file_as_journaled(ledger, path) {
            continue;
        }
        if let Err(error) = look_under(ledger, path)
            && !ledger.is_closed()
        {
            ledger.look_later(path, &error);
        }
    }
}

fn is_file_as_journaled(ledger: &Ledger, path: &RepoPath) -> bool {
    let Ok(found) = ledger.sources.disk.fingerprint(path) else { return false };
    found.is_file() && ledger.index.lock().get(path).is_some_and(|slot| slot.fingerprint == found)
}

/// Looks at every path there that the journal, `HEAD` or the disk has, one at a time.
fn look_under(ledger: &Ledger, folder: &RepoPath) -> Result<()> {
    follow_head(ledger)?;
    let sources = &ledger.sources;
    let mut paths = BTreeSet::from_iter(ledger.paths_under(folder));
    paths.extend(sources.project.files_under(ledger.head(), folder)?);
    paths.extend(sources.disk.walk(folder, |folder| sources.tracked.folder(folder)));
    paths.insert(folder.clone());
    for path in &paths {
        if path.is_root() || !sources.tracked.file(path) {
            continue;
        }
        if let Err(error) = look_at(&mut ledger.lock_path(path)?, path) {
            skip_unreadable(path, error)?;
        }
    }
    Ok(())
}

/// Reads the file only if its fingerprint has changed, and starts its history only if it differs from `HEAD`.
pub fn look_at(locked: &mut Locked, path: &RepoPath) -> Result<()> {
    let ledger = locked.ledger;
    if !ledger.sources.tracked.file(path) {
        return Ok(());
    }
    let found = ledger.sources.disk.fingerprint(path)?;
    let known = ledger.index.lock().get(path).map(|slot| (slot.file, slot.fingerprint));
    let is_unchanged = match known {
        Some((id, known)) => {
            let is_still_absent = !known.is_file() && !found.is_file();
            known == found || is_still_absent || ledger.in_flight.lock().is_served_elsewhere(id)
        }
        None => is_as_head_has_it(ledger, path, &found)?,
    };
    if !is_unchanged {
        touch(locked, path)?;
    }
    Ok(())
}

/// Compares what is at a path with no history with what `HEAD` leads one to expect there.
fn is_as_head_has_it(ledger: &Ledger, path: &RepoPath, found: &Fingerprint) -> Result<bool> {
    let sources = &ledger.sources;
    let Some(entry) = sources.project.entry(ledger.head(), path)? else { return Ok(!found.is_file()) };
    let moved_away = ledger.journal.read().and_then(|journal| journal.file_from_head(path));
    if !matches!(moved_away, Ok(None)) {
        return Ok(!found.is_file());
    }
    if !found.is_file() {
        return Ok(sources.project.is_sparse(path));
    }
    if sources.project.index_has_as_it_is(path, entry, found) {
        return Ok(true);
    }
    let committed = sources.checked_out(path, Some(entry))?;
    let (on_disk, _) = sources.on_disk(path)?;
    Ok(committed.snapshot == on_disk.snapshot)
}

/// Tries again what is on the disk and failed to reach the journal.
pub fn clear_backlog(ledger: &Ledger) -> Result<()> {
    let orphans = ledger.cache.lock().orphans();
    for id in orphans {
        let mut locked = ledger.lock_files(&[id])?;
        // Another handle may be writing by now.
        let unlanded = locked.if_in_memory(id).and_then(|file| file.activity.unlanded.as_ref());
        if unlanded.is_some_and(|unlanded| unlanded.is_orphan) {
            land_unlanded(&mut locked, id)?;
        }
    }
    let paths: Vec<_> = ledger.backlog.lock().iter().cloned().collect();
    if !paths.is_empty() {
        follow_moves(ledger, &paths)?;
    }
    for path in paths {
        look_under(ledger, &path)?;
        ledger.backlog.lock().remove(&path);
    }
    Ok(())
}

/// Logs the error and goes on if it only says that a file can't be read. Another user's private file is no reason to
/// refuse the mount.
pub fn skip_unreadable(what: impl std::fmt::Display, error: Error) -> Result<()> {
    if !error.is(Errno::EACCES) && !error.is(Errno::EPERM) && !error.is(Errno::ENOENT) {
        return Err(error);
    }
    tracing::warn!("{what} isn't journaled: {error}");
    Ok(())
}
