//! Carries out a command's change: it stages the new files, lands the change, and then renames them into place.

use std::os::unix::fs::MetadataExt;

use super::operation::Operation;
use super::relay::StagedRenames;
use super::rewrite::Rewrite;
use crate::engine::ledger::staging::{self, steps};
use crate::rules::weave::{Body, Mode, Snapshot};
use crate::rules::{Context, Error, RepoPath, Result};
use crate::store::journal::Rename;
use crate::system::Fingerprint;
use crate::system::content::Content;

/// A change whose new contents have been written.
#[derive(Default)]
struct Staged {
    /// The renames, of which those that empty a path come first.
    steps: Vec<Rename>,
    /// For each rewrite, the file that its path will have.
    results: Vec<Fingerprint>,
}

/// `land` runs in a transaction, before any file has changed. It gets the file that each rewrite will leave.
pub fn carry_out(
    operation: &mut Operation,
    rewrites: &[Rewrite],
    land: impl FnOnce(&mut Operation, &[Fingerprint]) -> Result<()>,
) -> Result<()> {
    let disk = &operation.sources.disk;
    let folder = staging::make_folder(disk, operation.writes.next_handle().0)?;
    let staged = match stage_and_land(operation, &folder, rewrites, land) {
        Ok(staged) => staged,
        Err(error) => {
            staging::tidy(disk, &folder, &[]);
            let hint = error.next_step().unwrap_or("Once that is put right, run this again.").to_owned();
            return Err(error.hint(format!("No file was changed. {hint}")));
        }
    };

    // The journal may have the only copy of what is about to leave the files. It has landed, so there is no way back.
    if !staged.steps.is_empty()
        && let Err(error) = operation.writes.journal.sync()
    {
        tracing::warn!("a command's change may not survive a power cut: {error}");
    }
    let made = make_steps(operation, folder, &staged.steps);
    // Where this fails, the files are only read again later.
    if let Err(error) = operation.transact(|operation| note_results(operation, rewrites, &staged.results)) {
        tracing::warn!("can't note what a command has left on the disk: {error}");
    }
    made
}

fn stage_and_land(
    operation: &mut Operation,
    folder: &RepoPath,
    rewrites: &[Rewrite],
    land: impl FnOnce(&mut Operation, &[Fingerprint]) -> Result<()>,
) -> Result<Staged> {
    let disk = &operation.sources.disk;
    let staged = stage(operation, folder, rewrites)?;
    steps::check(disk, folder, &staged.steps)?;
    let record = StagedRenames { folder: folder.clone(), steps: staged.steps.clone() };
    operation.transact(|operation| {
        staging::sync_files(disk, folder, || land(operation, &staged.results))?;
        operation.locked.write(move |journal| journal.add_staging(&record.folder, &record.steps))
    })?;
    Ok(staged)
}

/// Lets the command make the renames, and makes those that it doesn't.
fn make_steps(operation: &mut Operation, folder: RepoPath, all: &[Rename]) -> Result<()> {
    let renamer = operation.ledger.renamer();
    let mut relayed = 0;
    if operation.ledger.is_mounted() && !all.is_empty() {
        let renames = StagedRenames { folder: folder.clone(), steps: all.to_vec() };
        relayed = operation.writes.relay.offer(operation.actor.process(), renames);
    }
    // A command that has made every step also clears up.
    let is_done = relayed > 0 && relayed == all.len();
    let made = if is_done { Ok(()) } else { renamer.finish(&folder, all, relayed) };
    for step in all {
        operation.sources.tracked.changed_by_name(steps::path_of(step));
    }
    operation.locked.afterwards(renamer.ending(folder, &all[relayed..]));
    made
}

/// Has the handles that are open on a replaced file refused, and notes the times that the renames have changed.
fn note_results(operation: &mut Operation, rewrites: &[Rewrite], expected: &[Fingerprint]) -> Result<()> {
    for (rewrite, expected) in rewrites.iter().zip(expected) {
        let path = &rewrite.then.snapshot.path;
        let found = operation.sources.disk.fingerprint(path)?;
        let is_as_planned = if expected.is_file() { found.ino == expected.ino } else { !found.is_file() };
        if !is_as_planned && operation.ledger.file_at(path) == Some(rewrite.file) {
            // Its rename has failed.
            operation.absorb(rewrite.file, path)?;
            continue;
        }
        if !rewrite.keeps_content() {
            operation.redirect(rewrite.file, None)?;
        }
        if expected.is_file() && steps::is_same_file(&found, expected) {
            operation.locked.save_row(rewrite.file, found)?;
        }
    }
    Ok(())
}

fn stage(operation: &Operation, folder: &RepoPath, rewrites: &[Rewrite]) -> Result<Staged> {
    let disk = &operation.sources.disk;
    let mut staged = Staged::default();
    let mut arrivals = Vec::new();
    for (number, rewrite) in rewrites.iter().enumerate() {
        let old = folder.join(format!("old-{number}").as_bytes());
        let new = folder.join(format!("new-{number}").as_bytes());
        let to = rewrite.then.snapshot.path.clone();
        let found = if rewrite.now.mode.is_some() { disk.fingerprint(&rewrite.now.path)? } else { Fingerprint::ABSENT };
        keep_if_large(operation, rewrite, &found)?;
        let mut displaces = found;
        if rewrite.leaves() {
            staged.steps.push(Rename { from: rewrite.now.path.clone(), to: old.clone(), displaces });
            displaces = Fingerprint::ABSENT;
        }
        if rewrite.then.snapshot.mode.is_none() {
            staged.results.push(Fingerprint::ABSENT);
        } else if rewrite.keeps_content() {
            staged.results.push(found);
            if rewrite.moves() {
                arrivals.push(Rename { from: old, to, displaces });
            }
        } else {
            write_content(operation, rewrite, &new, found)?;
            staged.results.push(disk.fingerprint(&new)?);
            arrivals.push(Rename { from: new, to, displaces });
        }
    }
    staged.steps.append(&mut arrivals);
    Ok(staged)
}

/// The journal has no content of a large file, so it needs a copy unless git has one.
fn keep_if_large(operation: &Operation, rewrite: &Rewrite, found: &Fingerprint) -> Result<()> {
    let Body::Whole(token) = &rewrite.now.body else { return Ok(()) };
    let Some(caller) = &operation.actor.caller else { return Ok(()) };
    let path = &rewrite.now.path;
    if !Content::is_large(token.as_bytes()) || rewrite.keeps_content() || operation.ledger.is_as_committed(path, found)
    {
        return Ok(());
    }
    operation.writes.keeper.keep_taken_back(caller, path, token)
}

fn write_large(operation: &Operation, then: &Snapshot, new: &RepoPath) -> Result<()> {
    let disk = &operation.sources.disk;
    let found = match &then.body {
        Body::Whole(token) => operation.writes.keeper.open_large(token)?,
        Body::Text(_) => None,
    };
    let Some((mut copy, mode)) = found.zip(then.mode) else {
        return Err(Error::new("that version was too large for the journal, and no copy of it is kept any more")
            .hint("Get it from git or from a backup."));
    };
    staging::write(disk, new, mode, &[], Fingerprint::ABSENT)?;
    let mut file = std::fs::File::from(disk.open_at(new, nix::fcntl::OFlag::O_WRONLY)?);
    std::io::copy(&mut copy, &mut file)?;
    let kept = copy.metadata()?;
    if Mode::from_bits(kept.mode()) == mode {
        file.set_permissions(kept.permissions())?;
    }
    // A large file's token includes its time of modification.
    Ok(file.set_modified(kept.modified()?)?)
}

fn write_content(operation: &Operation, rewrite: &Rewrite, new: &RepoPath, old: Fingerprint) -> Result<()> {
    let ledger = operation.ledger;
    let disk = &operation.sources.disk;
    let then = &rewrite.then.snapshot;
    let Some(mode) = then.mode else {
        debug_assert!(false, "{} is deleted, and has no content to write", then.path);
        return Ok(());
    };
    let written = match (&rewrite.staged, rewrite.then.bytes()) {
        (Some(staged), _) => staging::rename(disk, staged, new),
        (None, Some(bytes)) => staging::write(disk, new, mode, bytes, old),
        (None, None) => match ledger.bytes_of(then.clone())? {
            Some(bytes) => staging::write(disk, new, mode, &bytes, old),
            None => write_large(operation, then, new),
        },
    };
    written.context(format_args!("can't change {}", then.path))?;
    // A file that comes from git as it is has what a checkout would give it.
    if old.is_file() && rewrite.staged.is_none() { staging::inherit(disk, &rewrite.now.path, new) } else { Ok(()) }
}
