//! What a read counts as: seeing, a glance, or only a scan.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Live, Workspace};
use crate::base::{RepoPath, Result, Revision, SessionId};
use crate::caller::{Caller, ProcessId, Role};
use crate::journal::FileId;

/// A viewer has read a file within this of opening it.
const READING_TIME: Duration = Duration::from_secs(1);

/// How long after a change a file is expected to change again.
const IN_MOTION: Duration = Duration::from_secs(60);

/// A viewer's open, which moved a bookmark before anything was read.
pub(super) struct Viewing {
    session: SessionId,
    process: ProcessId,
    began: Instant,
    /// Where the bookmark was.
    seen: Option<Revision>,
}

/// A file as it was when a harness's read tool was about to run. What lands later, the model may not get.
pub struct Offer {
    path: RepoPath,
    /// `None` for a file with no history yet.
    at: Option<(FileId, Revision)>,
}

/// Reads of files with no history that found the workspace busy. Its holder notes them before it lets go, or
/// its next holder first thing. No other lock is taken under this one.
pub(super) type WaitingReads = Arc<Mutex<Vec<WaitingRead>>>;

pub(super) struct WaitingRead {
    caller: Arc<Caller>,
    tid: u32,
    path: RepoPath,
    role: Role,
}

impl Viewing {
    /// Whether another session's viewer may yet be shown what the file holds now.
    pub fn is_under_way(&self, writer: SessionId) -> bool {
        self.session != writer && self.began.elapsed() < READING_TIME && self.process.exists()
    }
}

impl Live {
    /// Whether the file may well be rewritten under a reader. A cached read that races a change of size
    /// can return zeros that were never in the file.
    pub fn is_in_motion(&self, path: &RepoPath) -> bool {
        self.index.lock().get(path).and_then(|slot| slot.stirred).is_some_and(|stirred| stirred.elapsed() < IN_MOTION)
    }

    /// Called at each read-only open. If it says that the read counts, the kernel must not serve it from an
    /// older cache. A read that can't be noted only costs its session another read.
    pub fn note_read(&self, tid: u32, path: &RepoPath, ino: u64) -> bool {
        let rev = self.index.lock().get(path).map(|slot| slot.rev);
        let role = self.callers.read_role(tid);
        if (role == Role::Other && rev <= Some(Revision::BASELINE)) || !self.is_tracked(path) {
            return false;
        }
        let Some(caller) = self.callers.reader(tid, path) else { return false };
        if role == Role::Other {
            return self.index.lock().note_scan(path, ino, &caller);
        }
        if rev.is_none() && self.is_busy() {
            self.waiting_reads.lock().push(WaitingRead { caller, tid, path: path.clone(), role });
        } else if let Err(error) = self.with(|workspace| workspace.note_read(&caller, tid, path, ino, role)) {
            tracing::debug!("a read of {path} wasn't noted: {error}");
        }
        true
    }
}

impl Workspace {
    fn note_read(&mut self, caller: &Arc<Caller>, tid: u32, path: &RepoPath, ino: u64, role: Role) -> Result<()> {
        let session = self.actor(caller.clone(), tid)?.session;
        let Some(id) = self.file_at(path) else {
            self.unsaved.reads.push((path.clone(), session, role == Role::Viewer));
            return Ok(());
        };
        // A read that raced with the start of a save has reached its backup. Noting it would split the save in two.
        if self.is_half_written(id, session) || self.file(id)?.backed_up_by().is_some_and(|saver| saver != session) {
            return Ok(());
        }
        // The reader is shown what another's open handle has written so far.
        let unlanded = self.file(id)?.activity.unlanded.as_ref();
        if role != Role::Harness && unlanded.is_some_and(|unlanded| unlanded.actor.session != session) {
            self.land_unlanded(id)?;
        }
        if !self.index.lock().note_scan(path, ino, caller) {
            return Ok(());
        }
        let file = self.file(id)?;
        let (rev, bookmark) = (file.weave.rev(), file.bookmark(session));
        if role == Role::Viewer || (role == Role::Glancer && bookmark.refused) {
            let viewings = &mut file.activity.viewings;
            viewings.retain(|viewing| viewing.began.elapsed() < READING_TIME);
            viewings.push(Viewing { session, process: caller.process.id, began: Instant::now(), seen: bookmark.seen });
            self.see(id, session, rev)
        } else if role == Role::Glancer {
            self.glance(id, session, rev)
        } else {
            self.set_bookmark(id, session, |bookmark| bookmark.has_read = true)
        }
    }

    /// A file that has gained a history meanwhile was read no later than at its baseline, for all that is known.
    pub(super) fn note_waiting_reads(&mut self) {
        let reads = std::mem::take(&mut *self.waiting_reads.lock());
        for WaitingRead { caller, tid, path, role } in reads {
            let (offer, is_whole) = (Offer { path, at: None }, role == Role::Viewer);
            if let Err(error) = self.actor(caller, tid).and_then(|actor| self.accept(offer, actor.session, is_whole)) {
                tracing::debug!("a read wasn't noted: {error}");
            }
        }
    }

    /// `None` where the read can't count.
    pub fn offer(&mut self, path: &RepoPath, reader: SessionId) -> Result<Option<Offer>> {
        let Some(id) = self.file_at(path) else {
            return Ok(self.tracked.file(path).then(|| Offer { path: path.clone(), at: None }));
        };
        if self.is_half_written(id, reader) {
            return Ok(None);
        }
        self.prepare(path)?;
        let file = self.file(id)?;
        file.seal();
        Ok(Some(Offer { path: path.clone(), at: Some((id, file.weave.rev())) }))
    }

    /// The model got the file that was on offer, or a part of it.
    pub fn accept(&mut self, offer: Offer, session: SessionId, is_whole: bool) -> Result<()> {
        let Some((id, rev)) = offer.at.or_else(|| Some((self.file_at(&offer.path)?, Revision::BASELINE))) else {
            self.unsaved.reads.push((offer.path, session, is_whole));
            return Ok(());
        };
        if is_whole || self.file(id)?.bookmark(session).refused {
            self.see(id, session, rev)
        } else {
            self.glance(id, session, rev)
        }
    }

    /// A viewer that has only just opened a file which is now being emptied may never be shown its lines.
    pub(super) fn interrupt_viewers(&mut self, id: FileId, writer: SessionId) -> Result<()> {
        for viewing in std::mem::take(&mut self.file(id)?.activity.viewings) {
            if viewing.is_under_way(writer) {
                self.set_bookmark(id, viewing.session, |bookmark| bookmark.seen = bookmark.seen.min(viewing.seen))?;
            }
        }
        Ok(())
    }

    /// Moves the session's bookmark up to `rev`.
    pub fn see(&mut self, id: FileId, session: SessionId, rev: Revision) -> Result<()> {
        self.glance(id, session, rev)?;
        self.set_bookmark(id, session, |bookmark| {
            (bookmark.seen, bookmark.refused) = (bookmark.seen.max(Some(rev)), false)
        })
    }

    /// Notes that the session may have been shown some lines of `rev`.
    pub fn glance(&mut self, id: FileId, session: SessionId, rev: Revision) -> Result<()> {
        let file = self.file(id)?;
        if rev == file.weave.rev() && file.last.as_ref().is_some_and(|last| last.session != session) {
            file.seal();
        }
        self.set_bookmark(id, session, |bookmark| {
            (bookmark.glance, bookmark.has_read) = (bookmark.glance.max(rev), true)
        })
    }

    /// Saves what was kept off the request path.
    pub fn save_unsaved(&mut self) -> Result<()> {
        let unsaved = &self.unsaved;
        if unsaved.sessions.is_empty() && unsaved.bookmarks.is_empty() && unsaved.reads.is_empty() {
            return Ok(());
        }
        self.transact(|workspace| {
            let Self { journal, unsaved, sessions, files, .. } = workspace;
            unsaved
                .sessions
                .iter()
                .filter_map(|id| sessions.get(id))
                .try_for_each(|session| journal.save_session(session))?;
            unsaved.reads.iter().try_for_each(|(path, session, seen)| journal.add_read(path, *session, *seen))?;
            let mut bookmarks = unsaved
                .bookmarks
                .iter()
                .filter_map(|(id, session)| Some((*id, *session, files.get(id)?.bookmark(*session))));
            bookmarks.try_for_each(|(id, session, bookmark)| journal.save_bookmark(id, session, &bookmark))
        })?;
        self.unsaved = super::Unsaved { landings: self.unsaved.landings, ..Default::default() };
        Ok(())
    }
}
