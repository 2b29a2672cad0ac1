//! What a read counts as: seeing, a glance, or only a scan.

use std::sync::Arc;

use super::{Live, Workspace};
use crate::base::{RepoPath, Result, Revision, SessionId};
use crate::caller::{Caller, Role};
use crate::journal::FileId;

impl Live {
    /// Called at each read-only open. A read that can't be noted only costs its session another read.
    pub fn note_read(&self, tid: u32, path: &RepoPath, ino: u64, cache_is_fresh: impl FnOnce() -> bool) {
        let has_landings = self.index.lock().get(path).is_some_and(|slot| slot.rev > Revision::BASELINE);
        let role = self.callers.read_role(tid);
        if (role == Role::Other && !has_landings) || !self.is_tracked(path) {
            return;
        }
        let caller = self.identify(tid);
        // The open may have been overtaken by a rename, or by a landing that the kernel's cache lacks.
        let note_scan = || match self.index.lock().get_mut(path) {
            Some(slot) => (slot.fingerprint.ino == ino && cache_is_fresh()).then(|| slot.note_scan(&caller)).is_some(),
            None => true,
        };
        if role == Role::Other {
            note_scan();
        } else if let Err(error) =
            self.with(|workspace| if note_scan() { workspace.note_read(&caller, tid, path, role) } else { Ok(()) })
        {
            tracing::debug!("a read of {path} wasn't noted: {error}");
        }
    }
}

impl Workspace {
    fn note_read(&mut self, caller: &Arc<Caller>, tid: u32, path: &RepoPath, role: Role) -> Result<()> {
        let session = self.actor(caller.clone(), tid)?.session;
        let Some(id) = self.file_at(path) else {
            self.unsaved.reads.push((path.clone(), session, role == Role::Viewer));
            return Ok(());
        };
        let file = self.file(id)?;
        let rev = file.weave.rev();
        match role {
            Role::Viewer => self.see(id, session, rev),
            Role::Glancer if file.bookmark(session).refused => self.see(id, session, rev),
            Role::Glancer => self.glance(id, session, rev),
            Role::Harness | Role::Other => self.set_bookmark(id, session, |bookmark| bookmark.has_read = true),
        }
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
