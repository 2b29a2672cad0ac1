//! `git apply` deletes all of a patch's files before it writes any, and stops at the first that it can't write.
//! The files that it would leave deleted are put back.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat;

use super::deletions::Deleted;
use super::operation::{Call, Operation};
use super::writes::Writes;
use crate::engine::ledger;
use crate::engine::refusal::Listener;
use crate::rules::{Error, RepoPath, Result, text};
use crate::store::journal::FileId;
use crate::system::Fingerprint;
use crate::system::caller::Caller;

/// Notes a deletion that has just landed, if git has made it. `found` is the file as it was before.
pub fn note_deletion(operation: &mut Operation, file: FileId, path: &RepoPath, found: Fingerprint) {
    let Some(caller) = &operation.actor.caller else { return };
    if !caller.habits.replaces_anyway {
        return;
    }
    let Some(rev) = operation.locked.if_in_memory(file).map(|file| file.weave.rev()) else { return };
    let deleted = Deleted { file, path: path.clone(), found, rev, epoch: operation.ledger.epoch() };
    operation.writes.deletions.add(caller.process.id, deleted);
}

/// Call this after a create or a rename has failed. No path may be locked.
pub fn after_failure(call: Call, error: &Error) {
    // git also stops at a file that the disk won't let it make.
    if error.refusal().is_none() && !error.is(Errno::EACCES) {
        return;
    }
    let writes = call.writes;
    let caller = writes.callers.identify(call.tid);
    if !caller.habits.replaces_anyway {
        return;
    }
    // The reports that are waiting for its exit were about deletes that only began a save.
    writes.refusals.letters.withdraw_all(caller.process.id);
    let listener = Listener::Process(Arc::clone(&caller));
    let mut back = 0;
    for deleted in writes.deletions.take(caller.process.id) {
        match put_back(call, &caller, &deleted) {
            Ok(true) => back += 1,
            Ok(false) => {}
            Err(error) => {
                let path = &deleted.path;
                let text = format!(
                    "ortak: git has deleted {path}, and it can't be put back: {error}.\nTry: ortak restore {}@{}\n",
                    path.quoted(),
                    deleted.rev.previous()
                );
                writes.refusals.letters.deliver(&listener, &text);
            }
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

/// Puts a file back unless anything has happened to it since, and says whether it did.
fn put_back(call: Call, git: &Arc<Caller>, deleted: &Deleted) -> Result<bool> {
    let Writes { ledger, sources, .. } = call.writes;
    let path = &deleted.path;
    let mut operation = call.lock(call.actor(git)?, std::slice::from_ref(path))?;
    if ledger.file_at(path) != Some(deleted.file) || ledger.epoch() != deleted.epoch {
        return Ok(false);
    }
    let file = operation.locked.file(deleted.file)?;
    if file.exists() || file.weave.rev() != deleted.rev {
        return Ok(false);
    }
    let before = file.weave.at(deleted.rev.previous());
    let bytes = ledger.bytes_of(before)?.ok_or_else(|| Error::new("its content wasn't kept"))?;
    match make(&sources.disk.make_folder(&path.parent())?, path.name(), &deleted.found, &bytes) {
        Err(error) if error.is(Errno::EEXIST) => return Ok(false),
        made => made?,
    }
    sources.tracked.changed_by_name(path);
    operation.transact(|operation| {
        ledger::take_back(&mut operation.locked, deleted.file, &operation.actor)?;
        operation.locked.save_row(deleted.file, Fingerprint::UNREAD)
    })?;
    Ok(true)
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
