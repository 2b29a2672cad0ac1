//! Takes up what the last daemon of this mount had under way, before a scan takes it for finished or for `unknown`'s.

use rustc_hash::FxHashMap;

use super::file::{Last, Viewing};
use super::locked::Locked;
use super::memos::{AmendableMemo, BookmarkMemo, EarlyReadMemo, LeftoverMemo, ScansMemo, ViewingMemo, WarningMemo};
use super::saving::{begin_save, note_left, note_write};
use super::shared::Ledger;
use super::touch::{absorb, first_touch};
use crate::engine::roster::Actor;
use crate::rules::save::{HandleId, RememberedSaving, SaveId, Way};
use crate::rules::{LIMITS, RepoPath, Result, Revision, SessionId, Time};
use crate::store::journal::FileId;
use crate::system::caller::Callers;
use crate::system::clock;
use crate::system::memo::{Inherited, Topic};

/// Takes up who had read what, and which landings may yet be amended. Call it first, while the revisions are as the
/// last daemon left them. A memo of a file that the journal lacks is passed over.
pub fn resume_reads(ledger: &Ledger, callers: &Callers, left: &Inherited) -> Result<()> {
    for memo in left.all(Topic::Bookmark)? {
        resume_bookmark(ledger, memo)?;
    }
    for memo in left.all::<ViewingMemo>(Topic::Viewing)? {
        if memo.process.is_alive() {
            ledger.with_file(memo.file, |file| {
                file.activity.viewings.push(Viewing::new(memo));
                Ok(())
            })?;
        }
    }
    for memo in left.all(Topic::Amendable)? {
        resume_amendable(ledger, memo)?;
    }
    for memo in left.all(Topic::Warning)? {
        resume_warning(ledger, memo)?;
    }
    for memo in left.all::<LeftoverMemo>(Topic::Leftover)? {
        ledger.with_file(memo.file, |file| {
            file.set_leftover(Some(memo.how));
            Ok(())
        })?;
    }
    for memo in left.all::<EarlyReadMemo>(Topic::EarlyRead)? {
        ledger.index.lock().note_early_read(&memo.path, memo.session, memo.is_whole);
    }
    resume_scans(ledger, callers, left.all(Topic::Scans)?);
    Ok(())
}

fn resume_bookmark(ledger: &Ledger, mut memo: BookmarkMemo) -> Result<()> {
    let mut locked = ledger.lock_files(&[memo.file])?;
    let Some(file) = locked.try_file(memo.file)? else { return Ok(()) };
    // The landing that it is for may have missed the journal.
    memo.bookmark.forget_above(file.weave.rev());
    locked.set_bookmark(memo.file, memo.session, |bookmark| *bookmark = memo.bookmark)
}

fn resume_amendable(ledger: &Ledger, memo: AmendableMemo) -> Result<()> {
    let mut locked = ledger.lock_files(&[memo.file])?;
    let Some(file) = locked.try_file(memo.file)? else { return Ok(()) };
    file.last = None;
    let Some(landing) = ledger.journal.read()?.landing(memo.file, memo.rev)? else { return Ok(()) };
    if file.weave.rev() != memo.rev || landing.session != memo.session || landing.commit.is_some() {
        return Ok(());
    }
    let mut last = Last::new(landing.into(), memo.process, memo.save);
    // Whoever has seen the landing has seen nothing of an amendment.
    for (&viewer, bookmark) in &file.bookmarks {
        let mut before = bookmark.clone();
        before.forget_above(memo.rev.previous());
        if viewer != memo.session && before != *bookmark {
            last.viewers.push((viewer, before));
        }
    }
    file.last = Some(last);
    Ok(())
}

/// A program that is still running may not have heard its warning of a deletion, so it gets that again.
fn resume_warning(ledger: &Ledger, memo: WarningMemo) -> Result<()> {
    if !memo.process.is_some_and(|process| process.is_alive()) {
        return Ok(());
    }
    let mut locked = ledger.lock_files(&[memo.file])?;
    if locked.try_file(memo.file)?.is_some() {
        locked.set_bookmark(memo.file, memo.session, |bookmark| bookmark.warned = Revision::BASELINE)?;
    }
    Ok(())
}

fn resume_scans(ledger: &Ledger, callers: &Callers, memos: Vec<ScansMemo>) {
    let mut by_file: FxHashMap<_, _> = memos.into_iter().map(|memo| (memo.file, memo)).collect();
    let in_motion_since = Time::now().0 / 1000 - LIMITS.in_motion.as_secs().cast_signed();
    for slot in ledger.index.lock().slots() {
        if let Some(memo) = by_file.remove(&slot.file) {
            slot.readers.inherit(memo, callers);
        }
        slot.readers.unread_above(slot.rev);
        let (changed_in_seconds, _) = slot.fingerprint.changed;
        slot.last_active = if changed_in_seconds >= in_motion_since { Some(clock::now()) } else { None };
    }
}

/// Takes up the rewrites of one file, so that they can go on or be rolled back.
pub fn resume_rewrites(
    locked: &mut Locked,
    id: FileId,
    rewrites: &[RememberedSaving],
    actor_of: impl Fn(SessionId) -> Actor,
) -> Result<()> {
    for rewrite in rewrites {
        begin_save(locked, id, &actor_of(rewrite.session), rewrite.save)?;
        let file = locked.file(id)?;
        file.activity.saving.restore(rewrite, &file.weave);
        if file.weave.rev() > rewrite.known {
            // A landing of its session's from the step that the daemon died in is the save's own.
            if let Some(last) = file.last.take_if(|last| last.landing.session == rewrite.session) {
                let adopted = Last::new(last.landing, last.process, Some(rewrite.save));
                file.last = Some(Last { viewers: last.viewers, ..adopted });
            }
        } else if rewrite.revs.is_empty() && file.amendable_by(Some(rewrite.save)).is_some() {
            // Some of its last landing was synced, so nothing that lies before the end of that is taken back.
            file.seal_regardless();
        }
    }
    Ok(())
}

/// The session whose first edit of a save had reached the file when the daemon died, and has landed with no save on
/// record. `editors` are the handles that were in an edit.
pub fn unrecorded_saver(
    locked: &mut Locked,
    id: FileId,
    editors: &[(HandleId, SessionId)],
) -> Result<Option<SessionId>> {
    let file = locked.file(id)?;
    let Some(last) = &file.last else { return Ok(None) };
    let session = last.landing.session;
    if file.activity.saving.iter().any(|saving| saving.session == session) {
        return Ok(None);
    }
    let was_editing = editors.iter().any(|&(handle, editor)| match last.save {
        Some(save) => save.began_with(handle),
        // A landing with no program is one that recovery has made.
        None => editor == session && last.landing.program.is_none(),
    });
    Ok(if was_editing { Some(session) } else { None })
}

/// Makes the file's last landing this save's, so that the save can amend it or be rolled back.
pub fn adopt_last_landing(locked: &mut Locked, id: FileId, actor: &Actor, save: SaveId) -> Result<()> {
    let began_at = locked.file(id)?.weave.rev().previous();
    resume_rewrites(locked, id, &[RememberedSaving::unrecorded(save, actor.session, began_at)], |_| actor.clone())
}

/// The session that has written straight to the file since its last landing, if nothing else has changed it. If the
/// file `was_edited` when the daemon died, that edit may have come any time after its stamp.
pub fn unlanded_writer(locked: &mut Locked, id: FileId, was_edited: bool) -> Result<Option<SessionId>> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    let found = ledger.sources.disk.fingerprint(file.path())?;
    let Some(stamp) = ledger.in_flight.lock().stamp_of(id) else { return Ok(None) };
    let rev = file.weave.rev();
    let is_explained = stamp.explains(rev, &found) || (was_edited && stamp.rev == rev);
    Ok(if is_explained && found != file.row.fingerprint { Some(stamp.session) } else { None })
}

/// Makes the file's unlanded bytes part of this save, so that they wait for its end.
pub fn resume_unlanded(locked: &mut Locked, id: FileId, actor: &Actor, save: SaveId) -> Result<()> {
    let found = locked.ledger.sources.disk.fingerprint(locked.file(id)?.path())?;
    begin_save(locked, id, actor, save)?;
    note_write(locked, id, actor, save, Way::Rewrite, None)?;
    note_left(locked, id, found)
}

/// Lands what the actor's call has left at this path, unless that has landed already.
pub fn claim(locked: &mut Locked, path: &RepoPath, actor: &Actor) -> Result<()> {
    let ledger = locked.ledger;
    let found = ledger.sources.disk.fingerprint(path)?;
    if !ledger.is_tracked(path) {
        return Ok(());
    }
    if let Some(id) = ledger.file_at(path) {
        if locked.file(id)?.row.fingerprint != found {
            absorb(locked, id, path, actor, None)?;
        }
    } else if found.is_file() {
        first_touch(locked, path, actor)?;
    }
    Ok(())
}
