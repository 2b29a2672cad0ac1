//! Carries out a command's change: it stages the new files, lands the change, and then renames them into place.

use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering;

use super::change::Change;
use super::rewrite::Rewrite;
use crate::engine::ledger;
use crate::engine::ledger::staging::{self, steps};
use crate::rules::weave::{Body, Mode, Snapshot};
use crate::rules::{Context, Error, RepoPath, Result};
use crate::store::journal::Rename;
use crate::system::Fingerprint;
use crate::system::content::Content;

/// A change whose new contents have been written.
#[derive(Default)]
struct Staged {
    /// Those that empty a path come first.
    steps: Vec<Rename>,
    /// For each rewrite, the file that its path will have.
    results: Vec<Fingerprint>,
}

/// `land` runs in a transaction, before any file has changed. It gets the file that each rewrite will leave.
pub fn carry_out(
    change: &mut Change,
    rewrites: &[Rewrite],
    land: impl FnOnce(&mut Change, &[Fingerprint]) -> Result<()>,
) -> Result<()> {
    let ledger = change.ledger;
    let disk = &ledger.sources.disk;
    let folder = staging::make_folder(disk, change.writes.next_handle().0)?;
    let landed = stage(change, &folder, rewrites).and_then(|staged| {
        steps::check(disk, &folder, &staged.steps)?;
        let record = (folder.clone(), staged.steps.clone());
        change.transact(|change| {
            staging::sync_files(disk, &folder, || land(change, &staged.results))?;
            change.locked.write(move |journal| journal.add_staging(&record.0, &record.1))
        })?;
        Ok(staged)
    });
    let staged = landed.map_err(|error| {
        staging::tidy(disk, &folder, &[]);
        let hint = error.next_step().unwrap_or("Once that is put right, run this again.").to_owned();
        error.hint(format!("No file was changed. {hint}"))
    })?;

    // The journal may have the only copy of what is about to leave the files. It has landed, so there is no way back.
    if !staged.steps.is_empty()
        && let Err(error) = ledger.journal.sync()
    {
        tracing::warn!("a command's change may not survive a power cut: {error}");
    }
    let made = make_steps(change, folder, &staged.steps);
    // Where this fails, the files are only read again later.
    if let Err(error) = change.transact(|change| note_results(change, rewrites, &staged.results)) {
        tracing::warn!("can't note what a command has left on the disk: {error}");
    }
    made
}

fn make_steps(change: &mut Change, folder: RepoPath, all: &[Rename]) -> Result<()> {
    let ledger = change.ledger;
    let mut relayed = 0;
    if ledger.is_mounted.load(Ordering::Relaxed) && !all.is_empty() {
        relayed = change.writes.relay.offer(change.actor.process(), (folder.clone(), all.to_vec()));
    }
    // A command that has made every step also clears up.
    let is_done = relayed > 0 && relayed == all.len();
    let made = if is_done { Ok(()) } else { steps::finish(ledger, &folder, all, relayed) };
    for step in all {
        ledger.sources.tracked.changed_by_name(steps::path_of(step));
    }
    change.locked.afterwards(steps::ending(ledger, folder, &all[relayed..]));
    made
}

/// Has the handles that are open on a replaced file refused, and notes the times that the renames have changed.
fn note_results(change: &mut Change, rewrites: &[Rewrite], expected: &[Fingerprint]) -> Result<()> {
    for (rewrite, expected) in rewrites.iter().zip(expected) {
        let path = &rewrite.then.snapshot.path;
        let found = change.ledger.sources.disk.fingerprint(path)?;
        let is_as_planned = if expected.is_file() { found.ino == expected.ino } else { !found.is_file() };
        if !is_as_planned && change.ledger.file_at(path) == Some(rewrite.file) {
            // Its rename has failed.
            ledger::absorb(&mut change.locked, rewrite.file, path, &change.actor, None)?;
            continue;
        }
        if !rewrite.keeps_content() {
            change.redirect(rewrite.file, None)?;
        }
        if expected.is_file() && steps::is_same_file(&found, expected) {
            change.locked.save_row(rewrite.file, found)?;
        }
    }
    Ok(())
}

fn stage(change: &Change, folder: &RepoPath, rewrites: &[Rewrite]) -> Result<Staged> {
    let disk = &change.ledger.sources.disk;
    let mut staged = Staged::default();
    let mut arrivals = Vec::new();
    for (number, rewrite) in rewrites.iter().enumerate() {
        let [old, new] = ["old", "new"].map(|name| folder.join(format!("{name}-{number}").as_bytes()));
        let to = rewrite.then.snapshot.path.clone();
        let found = if rewrite.now.mode.is_some() { disk.fingerprint(&rewrite.now.path)? } else { Fingerprint::ABSENT };
        keep_if_large(change, rewrite, &found)?;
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
            write_content(change, rewrite, &new, found)?;
            staged.results.push(disk.fingerprint(&new)?);
            arrivals.push(Rename { from: new, to, displaces });
        }
    }
    staged.steps.append(&mut arrivals);
    Ok(staged)
}

/// The journal has no content of a large file, so it needs a copy unless git has one.
fn keep_if_large(change: &Change, rewrite: &Rewrite, found: &Fingerprint) -> Result<()> {
    let (Body::Whole(token), Some(caller)) = (&rewrite.now.body, &change.actor.caller) else { return Ok(()) };
    let path = &rewrite.now.path;
    if !Content::is_large(token.as_bytes()) || rewrite.keeps_content() || change.ledger.is_as_committed(path, found) {
        return Ok(());
    }
    change.writes.keeper.keep_taken_back(caller, path, token)
}

fn write_large(change: &Change, then: &Snapshot, new: &RepoPath) -> Result<()> {
    let disk = &change.ledger.sources.disk;
    let found = match &then.body {
        Body::Whole(token) => change.writes.keeper.open_large(token)?,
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
    // Its token has the time.
    Ok(file.set_modified(kept.modified()?)?)
}

fn write_content(change: &Change, rewrite: &Rewrite, new: &RepoPath, old: Fingerprint) -> Result<()> {
    let ledger = change.ledger;
    let disk = &ledger.sources.disk;
    let then = &rewrite.then.snapshot;
    let Some(mode) = then.mode else { return Ok(()) };
    let written = match (&rewrite.staged, rewrite.then.bytes()) {
        (Some(staged), _) => staging::rename(disk, staged, new),
        (None, Some(bytes)) => staging::write(disk, new, mode, bytes, old),
        (None, None) => match ledger.bytes_of(then.clone())? {
            Some(bytes) => staging::write(disk, new, mode, &bytes, old),
            None => write_large(change, then, new),
        },
    };
    written.context(format_args!("can't change {}", then.path))?;
    // A file that comes from git as it is has what a checkout would give it.
    if old.is_file() && rewrite.staged.is_none() { staging::inherit(disk, &rewrite.now.path, new) } else { Ok(()) }
}
