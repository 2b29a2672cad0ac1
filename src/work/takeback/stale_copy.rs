//! Merges a stale copy that was saved beneath the mount, where nothing could refuse it.
//!
//! The copy has landed as `unknown`'s by then, so the journal has what was sent. That landing is taken back, which gives
//! the lines their owners again, and what the copy itself changed lands on top.

use std::os::fd::AsRawFd;

use nix::fcntl::OFlag;

use crate::engine::ledger::{self, Ledger, Locked, Proposal, Record};
use crate::engine::live::Live;
use crate::engine::roster::Actor;
use crate::rules::weave::{Body, Reach, Side, Snapshot, Weave, merge, merge_for};
use crate::rules::{LIMITS, RepoPath, Result, Revision, SessionId, Time};
use crate::store::journal::FileId;
use crate::system::content::Content;

/// Whoever wrote beneath is no session, so every landing is news to them.
const STRANGER: SessionId = SessionId(u32::MAX);

/// Landings in a row that were found on the disk. Several may be the steps of one save.
#[derive(Clone, Copy)]
pub struct Found {
    pub file: FileId,
    pub first: Revision,
    pub last: Revision,
}

pub enum Outcome {
    /// The landings were no stale copy, or it can't be merged any more. The file stays as it is.
    Left,
    /// A program is still at work on the file.
    TooEarly,
    /// The copy has been merged. The text says what its writer has to know.
    Merged(String),
}

/// A stale copy, and what is to become of it.
struct Rebased {
    before: Snapshot,
    merged: Snapshot,
    made_from: Revision,
    /// The copy changes lines that others have changed too. Theirs stay.
    clashes: bool,
    owners: Vec<SessionId>,
}

pub fn merge_stale_copy(live: &Live, found: Found) -> Result<Outcome> {
    if found.first.previous() == Revision::BASELINE {
        // Nobody had changed the file.
        return Ok(Outcome::Left);
    }
    let ledger = &live.ledger;
    let daemon = Actor { caller: Some(live.callers.identify(std::process::id())), ..Actor::found(SessionId::UNKNOWN) };
    let locked = &mut ledger.lock_files(&[found.file])?;
    let Some(file) = locked.try_file(found.file)? else { return Ok(Outcome::Left) };
    let Some(step) = file.weave.step(found.last) else { return Ok(Outcome::Left) };
    if !file.exists() {
        // A save may begin by taking the file away.
        return Ok(if step.time.age() < LIMITS.next_step { Outcome::TooEarly } else { Outcome::Left });
    }
    if file.is_one_line() {
        return Ok(Outcome::Left);
    }
    let path = file.path().clone();
    let is_being_saved = file.activity.unlanded.is_some() || !file.activity.saving.is_empty();
    // The watcher has yet to hear of a later write beneath.
    let has_changed = ledger.sources.disk.fingerprint(&path)? != file.row.fingerprint;
    let is_git_at_work = ledger.sources.project.is_index_locked() && step.time.age() < LIMITS.slow_step;
    if is_being_saved || has_changed || is_git_at_work || is_being_written(ledger, &path)? {
        return Ok(Outcome::TooEarly);
    }
    let Some(rebased) = rebase(ledger, &file.weave, found)? else { return Ok(Outcome::Left) };
    if !apply(locked, &daemon, found, &rebased)? {
        return Ok(Outcome::Left);
    }
    let quoted = path.quoted();
    let news = format!(
        "A program beneath the mount saved an old copy of {path} over your work. Your lines are back.\n\
         See the file as it is: ortak catchup {quoted}"
    );
    for &owner in &rebased.owners {
        ledger.roster.send(owner, None, &news)?;
    }
    let rest = if rebased.clashes { "Where both changed a line, theirs stays" } else { "Its own changes stay" };
    Ok(Outcome::Merged(format!(
        "A program that isn't on the mount saved a copy of {path} that was made from revision {}. The lines that others \
         had written since are back. {rest}, and this is what it sent: ortak show {quoted}@{}\n\
         If that was yours, run `cd .` or restart the program, and then read the file again.",
        rebased.made_from, found.last
    )))
}

fn is_being_written(ledger: &Ledger, path: &RepoPath) -> Result<bool> {
    let disk = &ledger.sources.disk;
    let found = disk.fingerprint(path)?;
    let is_recent = Time(found.changed.0.saturating_mul(1000)).age() < LIMITS.next_step;
    Ok((found.size == 0 || is_recent) && is_open_for_writing(&disk.reader(path)?))
}

/// The kernel grants a read lease only on a file that nobody has open for writing. Closing the file ends the lease.
fn is_open_for_writing(file: &std::fs::File) -> bool {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: both calls take a plain number. A lease that is broken meanwhile sends a signal, which must be harmless.
    let leased = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) == 0
    };
    !leased && nix::errno::Errno::last() == nix::errno::Errno::EAGAIN
}

/// Whether the copy's content is what `HEAD` or the index has.
fn is_in_git(ledger: &Ledger, copy: &Snapshot) -> Result<bool> {
    let project = &ledger.sources.project;
    for entry in [project.entry(project.head()?.commit, &copy.path)?, project.staged(&copy.path)] {
        if entry.is_some() && ledger.sources.checked_out(&copy.path, entry)?.snapshot.body == copy.body {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether git has put the file back, which undoes work on purpose. Where the index says so, an edit may have followed.
fn is_put_back(ledger: &Ledger, weave: &Weave, found: Found) -> Result<bool> {
    let project = &ledger.sources.project;
    let before = weave.at(found.first.previous());
    let landed = weave.step(found.first.previous()).map(|step| step.time);
    if project.staged_at(&before.path) > landed && !is_in_git(ledger, &before)? {
        return Ok(true);
    }
    // A later write leaves no way to tell when this one was made.
    let is_by_git =
        weave.rev() > found.last || project.has_worked_since(&ledger.sources.disk.fingerprint(&before.path)?);
    Ok(is_by_git && is_in_git(ledger, &weave.at(found.last))?)
}

/// Plans the merge. It returns `None` unless the copy is nearer to an earlier revision than to the one that it
/// replaced.
fn rebase(ledger: &Ledger, weave: &Weave, found: Found) -> Result<Option<Rebased>> {
    let journal = ledger.journal.read()?;
    let copy = weave.at(found.last);
    let before = weave.at(found.first.previous());
    // A later landing of `unknown`'s is an earlier daemon's merge of this very copy, or a sync that has built on it.
    let is_settled = weave.steps_after(found.last).any(|(_, step)| step.actor == SessionId::UNKNOWN)
        || journal.is_aligned_since(found.file, found.first)?;
    if is_settled
        || !is_text(&copy)
        || !is_text(&before)
        || before.path != copy.path
        || ledger.sources.is_generated(weave)
        || is_put_back(ledger, weave, found)?
    {
        return Ok(None);
    }
    let mut past = weave.clone();
    while past.rev() >= found.first {
        let Some(landing) = journal.landing(found.file, past.rev())? else { return Ok(None) };
        past.retract(&landing.patch);
    }
    let Some(basis) = past.basis(&copy, STRANGER, [Revision::BASELINE, past.rev()], true) else { return Ok(None) };
    // Changes that were made beneath may be this writer's own to take back.
    if journal.are_all_found(found.file, basis.rev, past.rev())? {
        return Ok(None);
    }
    let base = Snapshot { path: copy.path.clone(), mode: before.mode, ..past.at_basis(basis, STRANGER) };
    let (merged, clashes) = match merge(&base, &copy, &before, true) {
        Ok(merged) => (merged, false),
        Err(_) => (merge_for(Side::Theirs, &base, &copy, &before), true),
    };
    if merged == copy {
        return Ok(None);
    }
    let mut owners = Vec::from_iter(past.steps_after(basis.rev).map(|(_, step)| step.actor));
    owners.retain(|&owner| owner != SessionId::UNKNOWN);
    owners.sort_unstable();
    owners.dedup();
    Ok(Some(Rebased { before, merged, made_from: basis.rev, clashes, owners }))
}

fn is_text(snapshot: &Snapshot) -> bool {
    snapshot.mode.is_some() && matches!(snapshot.body, Body::Text(_))
}

/// Writes and lands the merge. It returns `false`, and does nothing, once others have built on the copy's own lines.
fn apply(locked: &mut Locked, actor: &Actor, found: Found, rebased: &Rebased) -> Result<bool> {
    let ledger = locked.ledger;
    let id = found.file;
    let file = locked.file(id)?;
    file.seal_regardless();
    let back = file.weave.take_back(Reach::All, |_, mark| (found.first..=found.last).contains(&mark.rev));
    if !back.obstacles.is_empty() {
        return Ok(false);
    }
    // What has landed through the mount since the copy stays too.
    let content = Content::from(merge_for(Side::Theirs, &rebased.before, &rebased.merged, &back.then));
    let (Body::Text(old), Some(new)) = (file.weave.current().body, content.bytes()) else { return Ok(false) };
    let path = file.path().clone();
    let record = Record { file: id, rev: file.weave.rev(), session: actor.session, new: new.into(), unlanded: None };
    // The inode stays, since a program beneath may have it open.
    let inode = ledger.sources.disk.open_at(&path, OFlag::O_WRONLY | OFlag::O_NONBLOCK)?.into();
    let land = |locked: &mut Locked| {
        ledger::land(locked, actor, Proposal::planned(id, back.patch, None))?;
        let own = ledger::acknowledge(locked, id, actor, content.clone(), None)?;
        ledger::land(locked, actor, own)
    };
    ledger.applying.apply(&record, &inode, &old, || locked.transact(land))?;
    Ok(true)
}
