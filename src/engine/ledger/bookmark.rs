//! Moving a session's bookmark.

use super::locked::Locked;
use crate::rules::sight::{Passage, Shown};
use crate::rules::{Result, Revision, SessionId};
use crate::store::journal::FileId;

/// The session has been shown all of `rev`.
pub fn see(locked: &mut Locked, id: FileId, session: SessionId, rev: Revision) -> Result<()> {
    note_viewer(locked, id, session, rev)?;
    locked.set_bookmark(id, session, |bookmark| {
        (bookmark.seen, bookmark.refused) = (bookmark.seen.max(Some(rev)), false);
        if bookmark.shown.up_to() <= rev {
            bookmark.shown = Shown::default();
        }
    })
}

/// The session has been shown these lines of the file as it is.
pub fn show(locked: &mut Locked, id: FileId, session: SessionId, passages: &[Passage]) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    let (mut sight, rev) = (file.sight(&ledger.roster, session), file.weave.rev());
    sight.take_in(&file.weave, passages);
    if sight.bookmark == Some(rev) {
        return see(locked, id, session, rev);
    }
    note_viewer(locked, id, session, rev)?;
    locked.set_bookmark(id, session, |bookmark| bookmark.shown = sight.shown)
}

/// A harness with no hooks has read `rev` after its refusal.
pub fn reread(locked: &mut Locked, id: FileId, session: SessionId, rev: Revision) -> Result<()> {
    note_viewer(locked, id, session, rev)?;
    locked.set_bookmark(id, session, |bookmark| bookmark.reread = bookmark.reread.max(rev))
}

/// A landing that another has been shown is final. If its save is still under way, the bookmark goes back instead
/// when it is amended.
pub(super) fn note_viewer(locked: &mut Locked, id: FileId, session: SessionId, rev: Revision) -> Result<()> {
    let file = locked.file(id)?;
    if rev == file.weave.rev() && file.last.as_ref().is_some_and(|last| last.landing.session != session) {
        file.seal();
        let before = file.bookmark(session);
        if let Some(last) = file.last.as_mut().filter(|last| last.viewers.iter().all(|(known, _)| *known != session)) {
            last.viewers.push((session, before));
        }
    }
    locked.set_bookmark(id, session, |bookmark| bookmark.has_read = true)
}
