//! What a read counts as: seeing, a glance, or only a scan.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::bookmark::{glance, see};
use super::file::{File, Viewing};
use super::head::{actor, keep_up_with_head};
use super::index::Slot;
use super::locked::Locked;
use super::shared::Ledger;
use super::touch::{land_unlanded, prepare};
use crate::base::{RepoPath, Result, Revision, SessionId, Time};
use crate::caller::{Caller, Callers, Role};
use crate::journal::FileId;

/// What a rewrite that has been silent this long has written is shown as it stands.
const STILL: Duration = Duration::from_secs(10);

/// A revision that a session is about to be shown. If its save goes on meanwhile, that counts for nothing.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sighting {
    file: FileId,
    rev: Revision,
    landed: Option<Time>,
}

/// A file as it was when a harness's read tool was about to run. What lands later, the model may not get.
pub struct Offer {
    path: RepoPath,
    /// `None` for a file with no history yet.
    at: Option<Sighting>,
}

impl Sighting {
    pub fn of(file: &mut File) -> Self {
        file.seal();
        let rev = file.weave.rev();
        Self { file: file.id(), rev, landed: file.weave.step(rev).map(|step| step.time) }
    }

    /// The session got all of it, or a part.
    pub fn confirm(self, ledger: &Ledger, session: SessionId, is_whole: bool) -> Result<()> {
        let Self { file: id, rev, landed } = self;
        let mut locked = ledger.lock_files(&[id])?;
        match locked.try_file(id)?.filter(|file| file.weave.step(rev).map(|step| step.time) == landed) {
            Some(file) if is_whole || file.bookmark(session).refused => see(&mut locked, id, session, rev),
            Some(_) => glance(&mut locked, id, session, rev),
            None => Ok(()),
        }
    }
}

/// Whether the disk holds only the start of another session's rewrite, and so lacks lines that have landed.
fn is_half_written(file: &File, reader: SessionId) -> bool {
    let saving = file.activity.unlanded.as_ref().and_then(|unlanded| file.saving(unlanded.save?));
    !file.weave.live().is_empty() && saving.is_some_and(|it| it.actor.session != reader && it.active.elapsed() < STILL)
}

/// Called at each read-only open. If it says that the read counts, the kernel must not serve it from an
/// older cache. A read that can't be noted only costs its session another read.
pub fn note_read(ledger: &Ledger, callers: &Callers, tid: u32, path: &RepoPath, ino: u64) -> bool {
    let minds_scans = ledger.index.lock().get(path).is_some_and(Slot::minds_scans);
    let role = callers.read_role(tid);
    if (role == Role::Other && !minds_scans) || !ledger.is_tracked(path) {
        return false;
    }
    let Some(caller) = callers.reader(tid, path) else { return false };
    if role == Role::Other {
        return ledger.index.lock().note_scan(path, ino, &caller);
    }
    let note = || {
        let session = actor(ledger, Arc::clone(&caller), tid)?.session;
        let mut locked = ledger.lock_with([path.clone()].into(), || Ok(Vec::new()))?;
        if note_early_read(ledger, path, session, role == Role::Viewer) {
            return Ok(());
        }
        ledger.file_at(path).map_or(Ok(()), |id| note_viewing(&mut locked, id, (&caller, session), ino, role))
    };
    note().unwrap_or_else(|error| tracing::debug!("a read of {path} wasn't noted: {error}"));
    true
}

fn note_early_read(ledger: &Ledger, path: &RepoPath, session: SessionId, is_whole: bool) -> bool {
    let is_early = ledger.index.lock().note_early_read(path, session, is_whole);
    if is_early {
        ledger.call_for_chores();
    }
    is_early
}

fn note_viewing(
    locked: &mut Locked,
    id: FileId,
    (caller, session): (&Arc<Caller>, SessionId),
    ino: u64,
    role: Role,
) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    // A read that raced with the start of a save has reached its backup. Noting it would split the save in two.
    if file.backed_up_by().is_some_and(|saver| saver != session) {
        return Ok(());
    }
    // The reader is shown what another's open handle has written so far.
    let path = file.path().clone();
    let is_anothers = file.activity.unlanded.as_ref().is_some_and(|unlanded| unlanded.actor.session != session);
    let is_whole =
        !is_half_written(file, session) && (role == Role::Harness || !is_anothers || land_unlanded(locked, id)?);
    if !ledger.index.lock().note_scan(&path, ino, caller) || !is_whole {
        return Ok(());
    }
    let file = locked.file(id)?;
    let (rev, bookmark) = (file.weave.rev(), file.bookmark(session));
    if role == Role::Viewer || (role == Role::Glancer && bookmark.refused) {
        let viewings = &mut file.activity.viewings;
        viewings.retain(Viewing::is_recent);
        viewings.push(Viewing { session, process: caller.process.id, began: Instant::now(), seen: bookmark.seen });
        see(locked, id, session, rev)
    } else if role == Role::Glancer {
        glance(locked, id, session, rev)
    } else {
        locked.set_bookmark(id, session, |bookmark| bookmark.has_read = true)
    }
}

/// `None` where the read can't count.
pub fn offer(ledger: &Ledger, path: &RepoPath, reader: SessionId) -> Result<Option<Offer>> {
    keep_up_with_head(ledger)?;
    let mut locked = ledger.lock_with([path.clone()].into(), || Ok(Vec::new()))?;
    let Some(id) = ledger.file_at(path) else {
        return Ok(ledger.is_tracked(path).then(|| Offer { path: path.clone(), at: None }));
    };
    if is_half_written(locked.file(id)?, reader) {
        return Ok(None);
    }
    prepare(&mut locked, path)?;
    Ok(Some(Offer { path: path.clone(), at: Some(Sighting::of(locked.file(id)?)) }))
}

/// The model got the file that was on offer, or a part of it.
pub fn accept(ledger: &Ledger, offer: Offer, session: SessionId, is_whole: bool) -> Result<()> {
    if offer.at.is_none() && note_early_read(ledger, &offer.path, session, is_whole) {
        return Ok(());
    }
    // A file that has gained a history meanwhile was read no later than at its baseline, for all that is known.
    let baseline = || Some(Sighting { file: ledger.file_at(&offer.path)?, rev: Revision::BASELINE, landed: None });
    offer.at.or_else(baseline).map_or(Ok(()), |sighting| sighting.confirm(ledger, session, is_whole))
}
