//! Moving a session's bookmark.

use super::locked::Locked;
use crate::rules::sight::{Passage, Shown};
use crate::rules::{Result, Revision, SessionId};
use crate::store::journal::FileId;

/// The session has been shown all of `rev`.
pub fn see(locked: &mut Locked, id: FileId, session: SessionId, rev: Revision) -> Result<()> {
    note_viewer(locked, id, session, rev)?;
    locked.set_bookmark(id, session, |bookmark| {
        bookmark.seen = bookmark.seen.max(Some(rev));
        bookmark.refused = false;
        if bookmark.shown.up_to() <= rev {
            bookmark.shown = Shown::default();
        }
    })
}

/// The session has been shown these lines of the file as it is.
pub fn show(locked: &mut Locked, id: FileId, session: SessionId, passages: &[Passage]) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    let rev = file.weave.rev();
    let mut sight = file.sight(&ledger.roster, session);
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

/// Seals a landing that another session has been shown. If its save is still under way it can't be sealed, so the
/// viewer's bookmark will go back when it is amended.
pub(super) fn note_viewer(locked: &mut Locked, id: FileId, session: SessionId, rev: Revision) -> Result<()> {
    let file = locked.file(id)?;
    if rev == file.weave.rev() && file.last.as_ref().is_some_and(|last| last.landing.session != session) {
        file.seal();
        let before = file.bookmark(session);
        if let Some(last) = &mut file.last
            && !last.viewers.iter().any(|(viewer, _)| *viewer == session)
        {
            last.viewers.push((session, before));
        }
    }
    locked.set_bookmark(id, session, |bookmark| bookmark.has_read = true)
}
