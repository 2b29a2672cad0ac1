//! Picks up what a daemon that died had begun, from the store alone.
//!
//! Each step leaves a state from which it can be run again, so recovery is itself safe to kill.

use nix::fcntl::OFlag;
use rustc_hash::FxHashMap;

use super::applying::{Record, is_mixture, overwrite};
use super::shared::Ledger;
use super::touch::absorb;
use crate::engine::report::notices;
use crate::engine::roster::Actor;
use crate::rules::{RepoPath, Result, SessionId};
use crate::store::journal::Stamp;
use crate::system::Fingerprint;

/// Settles a file that ortak was putting new bytes into. A write that got all the way is kept, also because its
/// program may have made it again since. A torn one was never acknowledged, and is rolled back. A torn rollback is
/// finished.
pub fn settle_torn_write(ledger: &Ledger, record: Record) -> Result<()> {
    let sources = &ledger.sources;
    let mut locked = ledger.lock_files(&[record.file])?;
    let Some(file) = locked.try_file(record.file)? else { return Ok(()) };
    if file.row.rev != record.rev || !file.row.holds_path {
        return Ok(());
    }
    let path = file.path().clone();
    let (found, fingerprint) = sources.on_disk(&path)?;
    if !fingerprint.is_file() {
        return Ok(());
    }
    let Some(found) = found.into_bytes() else { return Ok(()) };
    let journaled = ledger.bytes_of(file.weave.current())?;
    let old = record.unlanded.map(|bytes| bytes.to_vec()).or(journaled);
    let new: &[u8] = record.new;

    let settled = if found == new {
        new
    } else {
        match &old {
            Some(old) if !is_mixture(&found, old, new) => return Ok(()),
            Some(_) if record.unlanded.is_some() => new,
            Some(old) => old,
            None => return Ok(()),
        }
    };
    if found == settled {
        // The daemon may have died before it had waited for the disk.
        sources.disk.reader(&path)?.sync_data()?;
    } else {
        overwrite(&sources.disk.open_at(&path, OFlag::O_WRONLY | OFlag::O_NONBLOCK)?.into(), &found, settled)?;
    }
    absorb(&mut locked, record.file, &path, &Actor::found(record.session), None)
}

/// Lands what a session had written straight through, if nothing has changed the file since. The session is told if
/// that may be only a part of its save.
pub fn land_interrupted(ledger: &Ledger, stamp: &Stamp) -> Result<()> {
    let Some(row) = ledger.journal.read()?.file(stamp.file)? else { return Ok(()) };
    if !row.holds_path || ledger.roster.session(stamp.session).is_none() {
        return Ok(());
    }
    if !stamp.explains(row.rev, &ledger.sources.disk.fingerprint(&row.path)?) {
        return Ok(());
    }
    ledger.lock_files(&[row.id])?.transact(|locked| {
        absorb(locked, row.id, &row.path, &Actor::found(stamp.session), None)?;
        if locked.file(row.id)?.weave.rev() == row.rev || stamp.is_whole || stamp.session == SessionId::UNKNOWN {
            return Ok(());
        }
        let heir = ledger.roster.heir(stamp.session);
        let text = notices::interrupted(&row.path);
        locked.write(move |journal| journal.add_message(heir, None, &text, None, None))
    })
}

/// Finds the files that have moved to one of these paths with no landing. They are known by their inodes, so that
/// their lines keep their owners.
pub fn follow_moves(ledger: &Ledger, changed: &[RepoPath]) -> Result<()> {
    let sources = &ledger.sources;
    let mut arrivals = FxHashMap::default();
    for path in changed {
        let is_known = ledger.index.lock().is_filled(path);
        if !is_known
            && let Ok(found) = sources.disk.fingerprint(path)
            && found.is_file()
        {
            arrivals.insert(kept_by_a_move(&found), path);
        }
    }
    let mut moves = Vec::new();
    for (from, slot) in ledger.index.lock().under(&RepoPath::root()) {
        if let Some(to) = arrivals.remove(&kept_by_a_move(&slot.fingerprint)) {
            moves.push((slot.file, from.clone(), to));
        }
    }
    for (id, from, to) in moves {
        let replaces_committed = sources.project.entry(ledger.head(), to)?.is_some();
        if sources.tracked.file(to) && !replaces_committed && !sources.disk.fingerprint(&from)?.is_file() {
            absorb(&mut ledger.lock(&[from, to.clone()])?, id, to, &Actor::found(SessionId::UNKNOWN), None)?;
        }
    }
    Ok(())
}

/// The parts of a fingerprint that a rename leaves as they are.
fn kept_by_a_move(file: &Fingerprint) -> impl Eq + std::hash::Hash + use<> {
    (file.ino, file.size, file.modified)
}
