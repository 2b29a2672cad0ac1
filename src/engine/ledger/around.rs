//! Finds the changes that went around the mount or were made while there was none, and what a full disk kept out
//! of the journal.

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
    let known = ledger.files_under(&RepoPath::root()).into_iter().map(|(path, _)| path);
    let paths: Vec<_> = known.chain(dirty).collect::<BTreeSet<_>>().into_iter().collect();
    in_batches(ledger, &paths, look_at)
}

/// Comes before anything else looks at the files, which would take these changes for `unknown`'s.
fn recover(ledger: &Ledger) -> Result<()> {
    settle_torn(ledger)?;
    let stamps = ledger.in_flight.lock().stamps();
    for stamp in stamps.iter().filter(|stamp| !ledger.in_flight.lock().is_served_elsewhere(stamp.file)) {
        // Its save may have ended since the stamps were read.
        let Some(stamp) = ledger.in_flight.lock().stamp_of(stamp.file) else { continue };
        if ledger.shelf.lock().unlanded().contains(&stamp.file) {
            // Its save goes on.
            continue;
        }
        land_interrupted(ledger, &stamp).or_else(|error| skip_unreadable("an unfinished write", error))?;
        ledger.in_flight.lock().clear(stamp.file);
    }
    Ok(())
}

/// Finishes or takes back the changes that ortak itself was making.
pub fn settle_torn(ledger: &Ledger) -> Result<()> {
    let settle = |record: super::applying::Record| {
        settle_torn_write(ledger, record).or_else(|error| skip_unreadable("a half-applied write", error))
    };
    ledger.applying.drain(settle)?;
    super::staging::steps::recover(ledger)?;
    finish_moves(ledger)
}

fn take_baseline(ledger: &Ledger, dirty: &[RepoPath], finder: &Actor) -> Result<()> {
    let head = ledger.sources.project.head()?.commit;
    ledger.head.lock().commit = head;
    in_batches(ledger, dirty, |locked, path| match ledger.is_tracked(path) && ledger.file_at(path).is_none() {
        true => first_touch(locked, path, finder).map(drop),
        false => Ok(()),
    })?;
    ledger.journal.write(|journal| journal.add_head(Epoch::default(), head))
}

fn in_batches(ledger: &Ledger, paths: &[RepoPath], look: impl Fn(&mut Locked, &RepoPath) -> Result<()>) -> Result<()> {
    for batch in paths.chunks(BATCH) {
        ledger.lock(batch)?.transact(|locked| {
            batch.iter().try_for_each(|path| look(locked, path).or_else(|error| skip_unreadable(path, error)))
        })?;
        ledger.trim_memory()?;
    }
    Ok(())
}

/// Looks at files or folders that may have changed beneath the mount.
pub fn look_around(ledger: &Ledger, paths: &[RepoPath]) {
    paths.iter().for_each(|path| ledger.sources.tracked.changed(path));
    for path in paths.iter().filter(|path| ledger.is_tracked(path) || ledger.folder_is_tracked(path)) {
        let is_known =
            |found| ledger.index.lock().get(path).is_some_and(|slot| slot.fingerprint == found && found.is_file());
        if !ledger.sources.disk.fingerprint(path).is_ok_and(is_known)
            && let Err(error) = look_under(ledger, path)
            && !ledger.is_closed()
        {
            ledger.look_later(path, &error);
        }
    }
}

/// Looks at every path there that the journal, `HEAD` or the disk has, one at a time.
fn look_under(ledger: &Ledger, folder: &RepoPath) -> Result<()> {
    follow_head(ledger)?;
    let sources = &ledger.sources;
    let mut paths: BTreeSet<_> = ledger.files_under(folder).into_iter().map(|(path, _)| path).collect();
    paths.extend(sources.project.files_under(ledger.head(), folder)?);
    paths.extend(sources.disk.walk(folder, |folder| sources.tracked.folder(folder)));
    paths.insert(folder.clone());
    for path in paths.iter().filter(|path| !path.is_root() && sources.tracked.file(path)) {
        look_at(&mut ledger.lock_path(path)?, path).or_else(|error| skip_unreadable(path, error))?;
    }
    Ok(())
}

/// Reads the file only if it has moved, and starts its history only if it differs from `HEAD`.
pub fn look_at(locked: &mut Locked, path: &RepoPath) -> Result<()> {
    let (ledger, sources) = (locked.ledger, &locked.ledger.sources);
    if !sources.tracked.file(path) {
        return Ok(());
    }
    let found = sources.disk.fingerprint(path)?;
    let known = ledger.index.lock().get(path).map(|slot| (slot.file, slot.fingerprint));
    let is_unchanged = match known {
        Some((id, known)) => {
            known == found || !(known.is_file() || found.is_file()) || ledger.in_flight.lock().is_served_elsewhere(id)
        }
        None => {
            let has_stayed =
                || ledger.journal.read().and_then(|it| it.file_from_head(path)).is_ok_and(|id| id.is_none());
            match sources.project.entry(ledger.head(), path)?.filter(|_| has_stayed()) {
                None => !found.is_file(),
                Some(_) if !found.is_file() => sources.project.is_sparse(path),
                Some(entry) if sources.project.index_has_as_it_is(path, entry, &found) => true,
                entry => sources.checked_out(path, entry)?.snapshot == sources.on_disk(path)?.0.snapshot,
            }
        }
    };
    if is_unchanged { Ok(()) } else { touch(locked, path).map(drop) }
}

/// Tries again what is on the disk and failed to reach the journal.
pub fn clear_backlog(ledger: &Ledger) -> Result<()> {
    let orphans = ledger.shelf.lock().orphans();
    for id in orphans {
        let mut locked = ledger.lock_files(&[id])?;
        // Another handle may be writing by now.
        if locked.if_in_memory(id).and_then(|file| file.activity.unlanded.as_ref()).is_some_and(|it| it.is_orphan) {
            land_unlanded(&mut locked, id)?;
        }
    }
    let paths = ledger.backlog.lock().clone();
    if !paths.is_empty() {
        follow_moves(ledger, &Vec::from_iter(paths.iter().cloned()))?;
    }
    for path in paths {
        look_under(ledger, &path)?;
        ledger.backlog.lock().remove(&path);
    }
    Ok(())
}

/// Another user's private file is no reason to refuse the mount.
pub fn skip_unreadable(what: impl std::fmt::Display, error: Error) -> Result<()> {
    if !matches!(error.errno(), Errno::EACCES | Errno::EPERM | Errno::ENOENT) {
        return Err(error);
    }
    tracing::warn!("{what} isn't journaled: {error}");
    Ok(())
}
