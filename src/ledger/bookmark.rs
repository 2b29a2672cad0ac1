//! Moving a session's bookmark.

use super::locked::Locked;
use crate::base::{Result, Revision, SessionId};
use crate::journal::FileId;

/// The session has been shown all of `rev`.
pub fn see(locked: &mut Locked, id: FileId, session: SessionId, rev: Revision) -> Result<()> {
    glance(locked, id, session, rev)?;
    locked
        .set_bookmark(id, session, |bookmark| (bookmark.seen, bookmark.refused) = (bookmark.seen.max(Some(rev)), false))
}

/// The session may have been shown some lines of `rev`, which makes that landing final. If its save is still under
/// way, the bookmark goes back instead when it is amended.
pub fn glance(locked: &mut Locked, id: FileId, session: SessionId, rev: Revision) -> Result<()> {
    let file = locked.file(id)?;
    if rev == file.weave.rev() && file.last.as_ref().is_some_and(|last| last.landing.session != session) {
        file.seal();
        let before = file.bookmark(session);
        if let Some(last) = file.last.as_mut().filter(|last| last.viewers.iter().all(|(known, _)| *known != session)) {
            last.viewers.push((session, before));
        }
    }
    locked.set_bookmark(id, session, |bookmark| (bookmark.glance, bookmark.has_read) = (bookmark.glance.max(rev), true))
}
