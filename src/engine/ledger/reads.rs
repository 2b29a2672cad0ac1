//! What an open for reading counts as: seeing the file, seeing some of its lines, or only a scan.

use std::sync::Arc;

use super::bookmark::{note_viewer, see, show};
use super::file::{Capture, File, Viewing};
use super::head::actor;
use super::index::Slot;
use super::locked::Locked;
use super::shared::Ledger;
use super::touch::land_unlanded;
use crate::rules::sight::Passage;
use crate::rules::weave::Weave;
use crate::rules::{LIMITS, RepoPath, Result, SessionId};
use crate::store::journal::FileId;
use crate::system::caller::{Caller, Callers, Identity, Printout, ProcessId, Role};
use crate::system::clock;

/// For how many shells a file remembers what they have captured.
const MAX_CAPTURES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Noted {
    Nothing,
    /// The kernel must not serve it from an older cache.
    Read,
    /// Nor from any: [`check_viewer`] is due at its first read.
    Viewed,
}

/// An open for reading.
#[derive(Clone, Copy)]
struct Opening<'a> {
    caller: &'a Arc<Caller>,
    session: SessionId,
    path: &'a RepoPath,
    ino: u64,
}

/// Whether the disk holds only the start of another session's rewrite, and so lacks lines that have landed.
pub(super) fn is_half_written(file: &File, reader: SessionId) -> bool {
    let saving = file.activity.unlanded.as_ref().and_then(|unlanded| file.saving(unlanded.save?));
    !file.weave.live().is_empty()
        && saving.is_some_and(|it| it.actor.session != reader && clock::since(it.active) < LIMITS.save_lease)
}

fn minds_scans(ledger: &Ledger, path: &RepoPath) -> bool {
    ledger.index.lock().get(path).is_some_and(Slot::minds_scans)
}

/// Whether the process's last read was its first of that revision.
fn is_new_to(ledger: &Ledger, path: &RepoPath, process: ProcessId) -> bool {
    ledger.index.lock().get(path).and_then(|slot| slot.readers.by(process)).is_some_and(|scan| scan.earlier < scan.rev)
}

/// Whether [`note_read`] may have to wait, for the file's lock or for the rest of a pipeline.
pub fn read_may_wait(ledger: &Ledger, callers: &Callers, tid: u32, path: &RepoPath) -> bool {
    ledger.is_locked(path) || (minds_scans(ledger, path) && callers.read_role(tid) == Role::Printer)
}

/// Called at each read-only open. A read that can't be noted only costs its session another read.
pub fn note_read(ledger: &Ledger, callers: &Callers, tid: u32, path: &RepoPath, ino: u64) -> Noted {
    ledger.clients.note(tid, path, false);
    if callers.read_role(tid) == Role::Other {
        if !note_scan(ledger, callers, tid, path, ino) {
            return Noted::Nothing;
        }
        // A person sees through any program that goes on to write the file, unless it only makes a copy.
        let caller = callers.identify(tid);
        let is_persons = matches!(caller.identity, Identity::Human);
        let may_be_seeing = is_persons && !caller.process.is_git() && !caller.process.is_searcher();
        return if may_be_seeing && is_new_to(ledger, path, caller.process.id) { Noted::Viewed } else { Noted::Read };
    }
    let Some(caller) = ledger.is_tracked(path).then(|| callers.reader(tid, path)).flatten() else {
        return Noted::Nothing;
    };
    let note = || {
        let opening = Opening { caller: &caller, session: actor(ledger, Arc::clone(&caller), tid)?.session, path, ino };
        match note_opening(ledger, opening, None)? {
            Some(noted) => Ok(Some(noted)),
            None => note_opening(ledger, opening, Some(callers.printout(&caller))),
        }
    };
    note()
        .inspect_err(|error| tracing::debug!("a read of {path} wasn't noted: {error}"))
        .ok()
        .flatten()
        .unwrap_or(Noted::Read)
}

/// For a read that shows nobody anything. Says whether it was noted.
pub fn note_scan(ledger: &Ledger, callers: &Callers, tid: u32, path: &RepoPath, ino: u64) -> bool {
    let caller = (minds_scans(ledger, path) && ledger.is_tracked(path)).then(|| callers.reader(tid, path)).flatten();
    caller.is_some_and(|caller| ledger.note_scan(path, ino, &caller))
}

/// Notes the read only if the file has no history, and says whether it did.
pub(super) fn note_early_read(ledger: &Ledger, path: &RepoPath, session: SessionId, is_whole: bool) -> bool {
    let is_early = ledger.index.lock().note_early_read(path, session, is_whole);
    if is_early {
        ledger.call_for_chores();
    }
    is_early
}

/// `None` if it takes the printer's `printout`, which can't be traced with the path locked.
fn note_opening(ledger: &Ledger, opening: Opening, printout: Option<Option<Printout>>) -> Result<Option<Noted>> {
    let Opening { caller, session, path, ino } = opening;
    let locked = &mut ledger.lock_with([path.clone()].into(), || Ok(Vec::new()))?;
    let is_early = note_early_read(ledger, path, session, caller.role != Role::Harness);
    let Some(id) = ledger.file_at(path).filter(|_| !is_early) else { return Ok(Some(Noted::Read)) };
    let file = locked.file(id)?;
    // A read that raced with the start of a save has reached its backup. Noting it would split the save in two.
    if file.backed_up_by().is_some_and(|saver| saver != session) {
        return Ok(Some(Noted::Read));
    }
    // The reader is shown what another's open handle has written so far.
    let is_anothers = file.activity.unlanded.as_ref().is_some_and(|unlanded| unlanded.actor.session != session);
    let is_whole =
        !is_half_written(file, session) && (caller.role == Role::Harness || !is_anothers || land_unlanded(locked, id)?);
    let file = locked.file(id)?;
    let is_behind = || !file.sight(&ledger.roster, session).is_complete(&file.weave);
    let is_news = is_whole && caller.role != Role::Harness && is_behind();
    if is_news && caller.role == Role::Printer && !caller.is_hooked && printout.is_none() {
        return Ok(None);
    }
    if !ledger.note_scan(path, ino, caller) || !is_whole {
        return Ok(Some(Noted::Read));
    }
    if caller.role == Role::Harness {
        return locked.set_bookmark(id, session, |bookmark| bookmark.has_read = true).map(|()| Some(Noted::Read));
    }
    let (rev, before) = (file.weave.rev(), file.bookmark(session));
    file.activity.viewings.retain(Viewing::is_recent);
    file.activity.viewings.push(Viewing::new(id, session, caller.process.id, before));
    if caller.role == Role::Viewer || !is_news {
        return see(locked, id, session, rev).map(|()| Some(if is_news { Noted::Viewed } else { Noted::Read }));
    }
    let printout = printout.flatten();
    let passages = printout.as_ref().map(|printout| passages(printout, &file.weave)).unwrap_or_default();
    match printout.and_then(|printout| printout.captured_by) {
        Some(shell) => capture(locked, id, session, shell, &passages),
        None => show(locked, id, session, &passages),
    }
    .map(|()| Some(Noted::Read))
}

fn passages(printout: &Printout, weave: &Weave) -> Vec<Passage> {
    let count = weave.live().len();
    // It has shown that the file ends if it would have printed a line beyond. A binary file has any number.
    let more = if weave.byte_len().is_some() { count + 1 } else { usize::MAX };
    let longer = printout.lines(more);
    if matches!(&longer[..], [all] if all.len() == more) {
        return vec![Passage { lines: 0..count, from_top: true, to_end: true }];
    }
    let (has_top, has_end) =
        (longer.first().is_some_and(|it| it.start == 0), longer.last().is_some_and(|it| it.end == more));
    let ranges = printout.lines(count).into_iter().filter(|_| weave.byte_len().is_some());
    ranges
        .map(|lines| Passage { from_top: has_top && lines.start == 0, to_end: has_end && lines.end == count, lines })
        .collect()
}

fn capture(locked: &mut Locked, id: FileId, session: SessionId, shell: ProcessId, passages: &[Passage]) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    let (mut sight, rev) = (file.sight(&ledger.roster, session), file.weave.rev());
    let captures = &mut file.activity.captures;
    if let Some(earlier) = captures.extract_if(.., |known| known.shell == shell).next() {
        (sight.bookmark, sight.captured) = (sight.bookmark.max(earlier.seen), earlier.shown);
    }
    sight.take_in(&file.weave, passages);
    captures.drain(..captures.len().saturating_sub(MAX_CAPTURES - 1));
    captures.push(Capture { shell, rev, seen: sight.bookmark, shown: sight.shown });
    note_viewer(locked, id, session, rev)
}

/// A program that opens a file to copy it, as for the backup of a save, shows nobody anything.
pub fn check_viewer(ledger: &Ledger, callers: &Callers, tid: u32, path: &RepoPath) {
    let process = callers.identify(tid).process.id;
    if process.is_about_to_fill_a_file() {
        unread(ledger, path, process);
    }
}

/// As [`check_viewer`], for a program that reads a file first and creates its backup afterwards.
pub fn check_backup(ledger: &Ledger, callers: &Callers, tid: u32, created: &RepoPath) {
    let Some(path) = original_of(created).filter(|path| minds_scans(ledger, path)) else { return };
    let caller = callers.identify(tid);
    let process = caller.process.id;
    let last_read = ledger.index.lock().get(&path).and_then(|slot| Some(slot.readers.by(process)?.at));
    let has_just_read = last_read.is_some_and(|at| clock::since(at) < LIMITS.next_step);
    if caller.role == Role::Other && (has_just_read || callers.has_open(&caller, &path)) {
        unread(ledger, &path, process);
    }
}

/// The file that one with this name would be a backup of. Jupyter calls its backup `.~NAME`.
fn original_of(backup: &RepoPath) -> Option<RepoPath> {
    let name = backup.name();
    let mut endings = ["~", ".bak", ".backup", ".old", ".orig"].into_iter();
    let original = name.strip_prefix(b".~").or_else(|| endings.find_map(|end| name.strip_suffix(end.as_bytes())))?;
    let folder = backup.as_bytes().strip_suffix(name)?;
    RepoPath::new([folder, original].concat()).ok()
}

/// Takes back the process's last read.
fn unread(ledger: &Ledger, path: &RepoPath, process: ProcessId) {
    let take_back = || -> Result<()> {
        let locked = &mut ledger.lock_with([path.clone()].into(), || Ok(Vec::new()))?;
        let Some(id) = ledger.file_at(path) else { return Ok(()) };
        let file = locked.file(id)?;
        ledger.index.lock().of(&file.row).into_iter().for_each(|slot| slot.readers.unread_by(process));
        let viewings = &mut file.activity.viewings;
        let last = viewings.iter().rposition(|viewing| viewing.process == process).map(|at| viewings.remove(at));
        last.map_or(Ok(()), |viewing| locked.set_bookmark(id, viewing.session, |now| now.go_back_to(viewing.before)))
    };
    take_back().unwrap_or_else(|error| tracing::warn!("a copy of {path} counts as seeing it: {error}"));
}
