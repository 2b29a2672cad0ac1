//! What an open for reading counts as: seeing the file, seeing some of its lines, or only a scan.

use std::sync::Arc;

use super::bookmark::{note_viewer, see, show};
use super::file::{Capture, File, Viewing};
use super::head::actor;
use super::index::Slot;
use super::locked::Locked;
use super::memos::ViewingMemo;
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

/// What has been noted of an open, and so how the kernel may cache it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Noted {
    Nothing,
    /// The kernel must not serve the read from an older cache.
    Read,
    /// The kernel must not serve it from any cache, because [`check_viewer`] is due at its first read.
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

/// Where a printer's output goes. Finding that out takes a look at `/proc`, which can't be had with the path locked.
enum Trace {
    NotYet,
    /// It is `None` where the output reaches nobody, or can't be followed.
    Done(Option<Printout>),
}

/// Whether the disk holds only the start of another session's rewrite, and so lacks lines that have landed. Once that
/// save's lease has run out, what it has written is shown as it stands.
pub(super) fn is_half_written(file: &File, reader: SessionId) -> bool {
    let Some(saving) = file.unlanded_save().and_then(|save| file.saving(save)) else { return false };
    !file.weave.live().is_empty() && saving.session != reader && saving.lease.is_live(clock::now())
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

/// Call this at each read-only open. A read that can't be noted only costs its session another read.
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
    if !ledger.is_tracked(path) {
        return Noted::Nothing;
    }
    let Some(caller) = callers.reader(tid, path) else { return Noted::Nothing };
    note_showing(ledger, callers, &caller, tid, path, ino).unwrap_or_else(|error| {
        tracing::debug!("a read of {path} wasn't noted: {error}");
        Noted::Read
    })
}

/// Notes a read that shows nobody anything, and says whether it did.
pub fn note_scan(ledger: &Ledger, callers: &Callers, tid: u32, path: &RepoPath, ino: u64) -> bool {
    if !minds_scans(ledger, path) || !ledger.is_tracked(path) {
        return false;
    }
    callers.reader(tid, path).is_some_and(|caller| ledger.note_scan(path, ino, &caller))
}

/// Notes the read only if the file has no history, and says whether it did.
pub(super) fn note_early_read(ledger: &Ledger, path: &RepoPath, session: SessionId, is_whole: bool) -> bool {
    let is_early = ledger.index.lock().note_early_read(path, session, is_whole);
    if is_early {
        ledger.call_for_chores();
    }
    is_early
}

/// Notes an open by a viewer, a printer or a harness, any of which may show the file to someone.
fn note_showing(
    ledger: &Ledger,
    callers: &Callers,
    caller: &Arc<Caller>,
    tid: u32,
    path: &RepoPath,
    ino: u64,
) -> Result<Noted> {
    let session = actor(ledger, Arc::clone(caller), tid)?.session;
    let opening = Opening { caller, session, path, ino };
    if let Some(noted) = note_opening(ledger, opening, Trace::NotYet)? {
        return Ok(noted);
    }
    let noted = note_opening(ledger, opening, Trace::Done(callers.printout(caller)))?;
    Ok(noted.unwrap_or(Noted::Read))
}

/// Returns `None` if it needs a trace that it hasn't been given.
fn note_opening(ledger: &Ledger, opening: Opening, trace: Trace) -> Result<Option<Noted>> {
    let Opening { caller, session, path, ino } = opening;
    let is_harness = caller.role == Role::Harness;
    let locked = &mut ledger.lock_only(path)?;
    if note_early_read(ledger, path, session, !is_harness) {
        return Ok(Some(Noted::Read));
    }
    let Some(id) = ledger.file_at(path) else { return Ok(Some(Noted::Read)) };
    let file = locked.file(id)?;
    // A read that raced with the start of a save has reached its backup. Noting it would split the save in two.
    if file.backed_up_by().is_some_and(|saver| saver != session) {
        return Ok(Some(Noted::Read));
    }
    let mut is_whole = !is_half_written(file, session);
    if is_whole && !is_harness && file.unlanded_session().is_some_and(|writer| writer != session) {
        // The reader is shown what another's open handle has written so far, so that needs a revision.
        is_whole = land_unlanded(locked, id)?;
    }
    let file = locked.file(id)?;
    let is_news = is_whole && !is_harness && !file.sight(&ledger.roster, session).is_complete(&file.weave);
    let printout = match trace {
        Trace::NotYet if is_news && caller.role == Role::Printer && !caller.is_hooked => return Ok(None),
        Trace::NotYet => None,
        Trace::Done(printout) => printout,
    };
    if !ledger.note_scan(path, ino, caller) || !is_whole {
        return Ok(Some(Noted::Read));
    }
    if is_harness {
        // Only its hooks can say what the model gets.
        locked.set_bookmark(id, session, |bookmark| bookmark.has_read = true)?;
        return Ok(Some(Noted::Read));
    }

    let rev = file.weave.rev();
    let viewing = ViewingMemo { file: id, session, process: caller.process.id, before: file.bookmark(session) };
    file.activity.viewings.retain(Viewing::is_recent);
    file.activity.viewings.push(Viewing::new(viewing));
    if caller.role == Role::Viewer || !is_news {
        see(locked, id, session, rev)?;
        return Ok(Some(if is_news { Noted::Viewed } else { Noted::Read }));
    }
    let passages = printout.as_ref().map(|printout| passages(printout, &file.weave)).unwrap_or_default();
    match printout.and_then(|printout| printout.captured_by) {
        Some(shell) => capture(locked, id, session, shell, &passages)?,
        None => show(locked, id, session, &passages)?,
    }
    Ok(Some(Noted::Read))
}

/// The runs of the file's lines that come out of a pipeline.
fn passages(printout: &Printout, weave: &Weave) -> Vec<Passage> {
    let count = weave.live().len();
    let is_text = weave.byte_len().is_some();
    // It has shown that the file ends if it would have printed a line beyond. A binary file has any number of lines.
    let longer_count = if is_text { count + 1 } else { usize::MAX };
    let of_longer_file = printout.lines(longer_count);
    if matches!(&of_longer_file[..], [all] if all.len() == longer_count) {
        return vec![Passage { lines: 0..count, from_top: true, to_end: true }];
    }
    if !is_text {
        return Vec::new();
    }
    let has_top = of_longer_file.first().is_some_and(|lines| lines.start == 0);
    let has_end = of_longer_file.last().is_some_and(|lines| lines.end == longer_count);
    let mut passages = Vec::new();
    for lines in printout.lines(count) {
        passages.push(Passage { from_top: has_top && lines.start == 0, to_end: has_end && lines.end == count, lines });
    }
    passages
}

/// Notes passages that went into a shell's `$(…)`, on top of what that shell had captured before.
fn capture(locked: &mut Locked, id: FileId, session: SessionId, shell: ProcessId, passages: &[Passage]) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    let rev = file.weave.rev();
    let mut sight = file.sight(&ledger.roster, session);
    let captures = &mut file.activity.captures;
    if let Some(position) = captures.iter().position(|known| known.shell == shell) {
        let earlier = captures.remove(position);
        sight.bookmark = sight.bookmark.max(earlier.seen);
        sight.captured = earlier.shown;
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
    if let Err(error) = try_to_unread(ledger, path, process) {
        tracing::warn!("a copy of {path} counts as seeing it: {error}");
    }
}

fn try_to_unread(ledger: &Ledger, path: &RepoPath, process: ProcessId) -> Result<()> {
    let mut locked = ledger.lock_only(path)?;
    let Some(id) = ledger.file_at(path) else { return Ok(()) };
    let file = locked.file(id)?;
    if let Some(slot) = ledger.index.lock().of(&file.row) {
        slot.readers.unread_by(process);
    }
    let viewings = &mut file.activity.viewings;
    let Some(position) = viewings.iter().rposition(|viewing| viewing.process == process) else { return Ok(()) };
    let viewing = viewings.remove(position);
    locked.set_bookmark(id, viewing.session, |bookmark| bookmark.go_back_to(viewing.before))
}
