//! `git apply` deletes all of a patch's files before it writes any, and stops at the first that it can't write.
//! The files that it would leave deleted are put back.

use std::io::Write;
use std::os::fd::OwnedFd;

use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat;

use super::change::{Call, Change};
use super::deletions::Deleted;
use crate::engine::ledger;
use crate::engine::refusal::Listener;
use crate::rules::{Error, RepoPath, Result, text};
use crate::store::journal::FileId;
use crate::system::Fingerprint;

/// `found` is the file as it was before its deletion, which has just landed.
pub fn note_deletion(change: &mut Change, file: FileId, path: &RepoPath, found: Fingerprint) {
    let Some(process) = change.actor.process().filter(|_| change.actor.is(|it| it.habits.replaces_anyway)) else {
        return;
    };
    let Some(rev) = change.locked.if_in_memory(file).map(|file| file.weave.rev()) else { return };
    let deletions = &mut *change.writes.deletions.0.lock();
    if !deletions.contains_key(&process) {
        deletions.retain(|other, _| other.exists());
    }
    let deleted = Deleted { file, path: path.clone(), found, rev, epoch: change.ledger.epoch() };
    deletions.entry(process).or_default().push(deleted);
}

/// For a create or a rename that has failed. No path may be locked.
pub fn after_failure(call: Call, error: &Error) {
    // git also stops at a file that the disk won't let it make.
    if error.refusal().is_none() && !error.is(Errno::EACCES) {
        return;
    }
    let caller = call.writes.callers.identify(call.tid);
    let (writes, process) = (call.writes, caller.process.id);
    if !caller.habits.replaces_anyway {
        return;
    }
    // They were about deletes that only began a save.
    writes.refusals.letters.withdraw_all(process);
    let (deletions, mut back) = (writes.deletions.0.lock().remove(&process), 0);
    let listener = Listener::Process(std::sync::Arc::clone(&caller));
    for deleted in deletions.into_iter().flatten() {
        let (path, before) = (&deleted.path, deleted.rev.previous());
        let change = call.actor(&caller).and_then(|actor| call.lock(actor, std::slice::from_ref(path)));
        match change.and_then(|mut change| put_back(&mut change, &deleted)) {
            Ok(is_back) => back += usize::from(is_back),
            Err(error) => writes.refusals.letters.deliver(
                &listener,
                &format!(
                    "ortak: git has deleted {path}, and it can't be put back: {error}.\nTry: ortak restore {}@{before}\n",
                    path.quoted()
                ),
            ),
        }
    }
    if back > 0 {
        let files = text::count(back, "file");
        let text = format!(
            "ortak: git stops here, with the patch applied to the files before this one. ortak has put back {files} that git had deleted.\n"
        );
        writes.refusals.letters.deliver(&listener, &text);
    }
}

/// Leaves a file that anything has happened to since. Says whether it is back.
fn put_back(change: &mut Change, deleted: &Deleted) -> Result<bool> {
    let (ledger, Deleted { file: id, path, found, rev, epoch }) = (change.ledger, deleted);
    let is_there = ledger.file_at(path) == Some(*id) && ledger.epoch() == *epoch;
    let file = is_there.then(|| change.locked.file(*id)).transpose()?;
    let Some(file) = file.filter(|file| !file.exists() && file.weave.rev() == *rev) else { return Ok(false) };
    let bytes = ledger.bytes_of(file.weave.at(rev.previous()))?.ok_or_else(|| Error::new("its content wasn't kept"))?;
    match make(&ledger.sources.disk.make_folder(&path.parent())?, path.name(), found, &bytes) {
        Err(error) if error.errno() == Errno::EEXIST => return Ok(false),
        made => made?,
    }
    ledger.sources.tracked.changed_by_name(path);
    change.transact(|change| {
        ledger::take_back(&mut change.locked, *id, &change.actor)?;
        change.locked.save_row(*id, Fingerprint::UNREAD).map(|()| true)
    })
}

fn make(folder: &OwnedFd, name: &[u8], like: &Fingerprint, bytes: &[u8]) -> Result<()> {
    if like.is_symlink() {
        return Ok(nix::unistd::symlinkat(bytes, folder, name)?);
    }
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    let file = fcntl::openat(folder, name, flags, stat::Mode::S_IWUSR)?;
    stat::fchmod(&file, stat::Mode::from_bits_truncate(like.mode))?;
    Ok(std::fs::File::from(file).write_all(bytes)?)
}
