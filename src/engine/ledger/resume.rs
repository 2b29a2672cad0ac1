//! Takes up what the last daemon of this mount had under way, before a scan takes it for finished or for `unknown`'s.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::file::{File, Last, Viewing};
use super::locked::Locked;
use super::readers::Noted;
use super::saving::{begin_save, note_left, note_write};
use super::shared::Ledger;
use super::touch::{absorb, first_touch};
use crate::engine::roster::Actor;
use crate::rules::save::{HandleId, SaveId, Since, Way};
use crate::rules::{LIMITS, RepoPath, Result, Revision, SessionId, Time};
use crate::store::journal::{Bookmark, FileId, Landing, Stamp};
use crate::system::caller::{Callers, ProcessId};
use crate::system::clock;
use crate::system::memo::{Inherited, Topic};

/// Who had read what, and which landings may yet be amended. It comes first, while the revisions are as they were.
pub fn resume_reads(ledger: &Ledger, callers: &Callers, left: &Inherited) -> Result<()> {
    let with_file = |id: i64, work: &dyn Fn(&mut Locked, FileId) -> Result<()>| {
        let locked = &mut ledger.lock_files(&[FileId(id)])?;
        if locked.try_file(FileId(id))?.is_some() { work(locked, FileId(id)) } else { Ok(()) }
    };
    for (id, session, bookmark) in left.all::<(i64, SessionId, Bookmark)>(Topic::Bookmark)? {
        with_file(id, &|locked, id| {
            // Its landing may have missed the journal.
            let (mut bookmark, rev) = (bookmark.clone(), locked.file(id)?.weave.rev());
            bookmark.forget_above(rev);
            locked.set_bookmark(id, session, |now| *now = bookmark)
        })?;
    }
    for (id, session, process, before) in left.all::<(i64, SessionId, ProcessId, Bookmark)>(Topic::Viewing)? {
        let viewing = |id| Viewing::new(id, session, process, before.clone());
        if process.is_alive() {
            with_file(id, &|locked, id| locked.file(id).map(|file| file.activity.viewings.push(viewing(id))))?;
        }
    }
    for (id, rev, session, process, save) in left.all::<(i64, Revision, SessionId, _, _)>(Topic::Amendable)? {
        with_file(id, &|locked, id| {
            let (landing, file) = (ledger.journal.read()?.landing(id, rev)?, locked.file(id)?);
            let is_last = |it: &Landing| file.weave.rev() == rev && it.session == session && it.commit.is_none();
            file.last = landing.filter(is_last).map(|landing| Last::new(landing.into(), process, save));
            // Whoever has seen it has seen nothing of an amendment.
            for (&viewer, bookmark) in file.bookmarks.iter().filter(|(viewer, _)| **viewer != session) {
                let mut before = bookmark.clone();
                before.forget_above(rev.previous());
                file.last
                    .iter_mut()
                    .filter(|_| before != *bookmark)
                    .for_each(|it| it.viewers.push((viewer, before.clone())));
            }
            Ok(())
        })?;
    }
    for (id, session, process) in left.all::<(i64, SessionId, Option<ProcessId>)>(Topic::Warning)? {
        if process.is_some_and(|process| process.is_alive()) {
            with_file(id, &|locked, id| locked.set_bookmark(id, session, |now| now.warned = Revision::BASELINE))?;
        }
    }
    for (id, how) in left.all(Topic::Leftover)? {
        with_file(id, &|locked, id| locked.file(id).map(|file| file.set_leftover(Some(how))))?;
    }
    for (path, session, is_whole) in left.all::<(RepoPath, _, _)>(Topic::EarlyRead)? {
        ledger.index.lock().note_early_read(&path, session, is_whole);
    }
    let mut scans = FxHashMap::from_iter(left.all::<Noted>(Topic::Scans)?.into_iter().map(|noted| (noted.file, noted)));
    let lately = Time::now().0 / 1000 - LIMITS.in_motion.as_secs().cast_signed();
    for slot in ledger.index.lock().slots() {
        scans.remove(&slot.file.0).into_iter().for_each(|noted| slot.readers.inherit(noted, callers));
        slot.readers.unread_above(slot.rev);
        slot.stirred = (slot.fingerprint.changed.0 >= lately).then(clock::now);
    }
    Ok(())
}

/// What it takes to roll back a rewrite that is under way.
#[derive(Serialize, Deserialize)]
pub struct Rewrite {
    pub save: SaveId,
    session: SessionId,
    revs: Vec<Revision>,
    since: Since,
    flags: [bool; 3],
    /// The file's revision at the time.
    known: Revision,
}

pub fn rewrites(file: &File) -> impl Iterator<Item = Rewrite> {
    // What a save has synced is never rolled back, and only this process has those bytes.
    file.activity.saving.iter().map(|saving| Rewrite {
        save: saving.id,
        session: saving.actor.session,
        revs: if saving.synced.is_some() { Vec::new() } else { saving.revs.clone() },
        since: saving.since,
        flags: [saving.began_as_text, saving.has_padded, saving.is_abandoned],
        known: file.weave.rev(),
    })
}

pub fn resume_rewrites(
    locked: &mut Locked,
    id: FileId,
    rewrites: &[Rewrite],
    actor: impl Fn(SessionId) -> Actor,
) -> Result<()> {
    for rewrite in rewrites {
        begin_save(locked, id, &actor(rewrite.session), rewrite.save)?;
        let file = locked.file(id)?;
        let (rev, known) = (file.weave.rev(), rewrite.known.min(file.weave.rev()));
        let later = Vec::from_iter(file.weave.steps_after(known).map(|(rev, step)| (rev, step.actor)));
        // Nothing that lies before the end of its last landing is taken back, if some of that was synced.
        file.last.take_if(|last| last.save == Some(rewrite.save) && rewrite.revs.is_empty() && rev == known);
        let Some(saving) = file.saving_mut(rewrite.save) else { continue };
        saving.synced = None;
        [saving.began_as_text, saving.has_padded, saving.is_abandoned] = rewrite.flags;
        (saving.revs, saving.since) = (rewrite.revs.iter().copied().filter(|it| *it <= rev).collect(), rewrite.since);
        // These landed in the step that the daemon died in.
        for (rev, by) in later {
            saving.since = if by == rewrite.session { Since::Nothing } else { Since::Another };
            saving.revs.extend((by == rewrite.session).then_some(rev));
        }
        if let Some(last) = file.last.take_if(|last| rev > known && last.landing.session == rewrite.session) {
            file.last =
                Some(Last { viewers: last.viewers, ..Last::new(last.landing, last.process, Some(rewrite.save)) });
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
    let is_its = |&(handle, editor): &(HandleId, SessionId)| match last.save {
        Some(save) => save.began_with(handle),
        // Recovery has landed it.
        None => editor == session && last.landing.program.is_none(),
    };
    let is_on_record = file.activity.saving.iter().any(|saving| saving.actor.session == session);
    Ok((!is_on_record && editors.iter().any(is_its)).then_some(session))
}

/// Makes the file's last landing this save's, so that the save can amend it or be rolled back.
pub fn adopt_last_landing(locked: &mut Locked, id: FileId, actor: &Actor, save: SaveId) -> Result<()> {
    let known = locked.file(id)?.weave.rev().previous();
    let flags = [true, false, false];
    let rewrite = Rewrite { save, session: actor.session, revs: Vec::new(), since: Since::Nothing, flags, known };
    resume_rewrites(locked, id, &[rewrite], |_| actor.clone())
}

/// Who has written straight to the file since its last landing, if nothing else has changed it. An edit that
/// was under way may have come any time after its stamp.
pub fn unlanded_writer(locked: &mut Locked, id: FileId, was_edited: bool) -> Result<Option<SessionId>> {
    let (ledger, file) = (locked.ledger, locked.file(id)?);
    let found = ledger.sources.disk.fingerprint(file.path())?;
    let explains =
        |stamp: &Stamp| stamp.explains(file.weave.rev(), &found) || (was_edited && stamp.rev == file.weave.rev());
    let stamp = ledger.in_flight.lock().stamp_of(id).filter(explains);
    Ok(stamp.filter(|_| found != file.row.fingerprint).map(|stamp| stamp.session))
}

/// Those bytes are part of this save, and wait for its end.
pub fn resume_unlanded(locked: &mut Locked, id: FileId, actor: &Actor, save: SaveId) -> Result<()> {
    let found = locked.ledger.sources.disk.fingerprint(locked.file(id)?.path())?;
    begin_save(locked, id, actor, save)?;
    note_write(locked, id, actor, (save, Way::Rewrite), None)?;
    note_left(locked, id, found)
}

/// Lands what the actor's call has left at this path, unless that has landed already.
pub fn claim(locked: &mut Locked, path: &RepoPath, actor: &Actor) -> Result<()> {
    let (ledger, found) = (locked.ledger, locked.ledger.sources.disk.fingerprint(path)?);
    match ledger.file_at(path) {
        _ if !ledger.is_tracked(path) => Ok(()),
        Some(id) if locked.file(id)?.row.fingerprint == found => Ok(()),
        Some(id) => absorb(locked, id, path, actor, None),
        None if found.is_file() => first_touch(locked, path, actor).map(drop),
        None => Ok(()),
    }
}
