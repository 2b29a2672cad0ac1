//! Picks up what a daemon that died had begun.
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

/// A write that got all the way is kept, also because its program may have made it again since. A torn one was
/// never acknowledged, and is rolled back.
pub fn settle_torn_write(ledger: &Ledger, Record { file: id, rev, session, new, unlanded }: Record) -> Result<()> {
    let (sources, mut locked) = (&ledger.sources, ledger.lock_files(&[id])?);
    let Some(file) = locked.try_file(id)?.filter(|file| file.row.rev == rev && file.row.holds_path) else {
        return Ok(());
    };
    let (path, journaled) = (file.path().clone(), file.weave.current());
    let (found, fingerprint) = sources.on_disk(&path)?;
    let Some(found) = found.into_bytes().filter(|_| fingerprint.is_file()) else { return Ok(()) };
    let old = unlanded.map(|bytes| bytes.to_vec()).or(ledger.bytes_of(journaled)?);
    let settled = match &old {
        _ if found == **new => new,
        Some(old) if is_mixture(&found, old, new) && unlanded.is_some() => new,
        Some(old) if is_mixture(&found, old, new) => old[..].into(),
        _ => return Ok(()),
    };
    if found == **settled {
        // The daemon may have died before it had waited for the disk.
        sources.disk.reader(&path)?.sync_data()?;
    } else {
        overwrite(&sources.disk.open_at(&path, OFlag::O_WRONLY | OFlag::O_NONBLOCK)?.into(), &found, settled)?;
    }
    absorb(&mut locked, id, &path, &Actor::found(session), None)
}

/// Lands what a session had written straight through, if nothing has changed the file since.
pub fn land_interrupted(ledger: &Ledger, stamp: &Stamp) -> Result<()> {
    let row = ledger.journal.read()?.file(stamp.file)?;
    let Some(row) = row.filter(|row| row.holds_path && ledger.roster.session(stamp.session).is_some()) else {
        return Ok(());
    };
    if !stamp.explains(row.rev, &ledger.sources.disk.fingerprint(&row.path)?) {
        return Ok(());
    }
    ledger.lock_files(&[row.id])?.transact(|locked| {
        absorb(locked, row.id, &row.path, &Actor::found(stamp.session), None)?;
        if locked.file(row.id)?.weave.rev() == row.rev || stamp.is_whole || stamp.session == SessionId::UNKNOWN {
            return Ok(());
        }
        let (to, text) = (ledger.roster.heir(stamp.session), notices::interrupted(&row.path));
        locked.write(move |journal| journal.add_message(to, None, &text, None, None))
    })
}

/// A file that has moved with no landing is known by its inode, so that its lines keep their owners.
pub fn follow_moves(ledger: &Ledger, changed: &[RepoPath]) -> Result<()> {
    let (sources, identity) = (&ledger.sources, |file: Fingerprint| (file.ino, file.size, file.modified));
    let mut arrivals = FxHashMap::default();
    for path in changed {
        let is_known = ledger.index.lock().get(path).is_some_and(|slot| slot.fingerprint.is_file());
        if !is_known && let Some(found) = sources.disk.fingerprint(path).ok().filter(Fingerprint::is_file) {
            arrivals.insert(identity(found), path);
        }
    }
    let (index, root) = (ledger.index.lock(), RepoPath::root());
    let moves: Vec<_> = (index.under(&root))
        .filter_map(|(from, slot)| Some((slot.file, from.clone(), arrivals.remove(&identity(slot.fingerprint))?)))
        .collect();
    drop(index);
    for (id, from, to) in moves {
        let replaces_committed = sources.project.entry(ledger.head(), to)?.is_some();
        if sources.tracked.file(to) && !replaces_committed && !sources.disk.fingerprint(&from)?.is_file() {
            absorb(&mut ledger.lock(&[from, to.clone()])?, id, to, &Actor::found(SessionId::UNKNOWN), None)?;
        }
    }
    Ok(())
}
