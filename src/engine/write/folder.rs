//! Moving a folder, which moves every file in it or none. Only the two folders are locked meanwhile.

use std::sync::atomic::Ordering;

use super::entering::arrives_withheld;
use super::operation::Operation;
use super::untracked::land_departures;
use crate::engine::ledger::{self, MOVE_BATCH, moved_path};
use crate::rules::{RepoPath, Result};
use crate::store::journal::{FileId, FolderMove};
use crate::system::content::{Content, Sources};

/// A file that the gate has let move.
struct PassedMove {
    file: FileId,
    new_path: RepoPath,
}

/// The tracked files on the disk at or under a path.
#[derive(Default)]
struct TrackedFiles {
    paths: Vec<RepoPath>,
    total_size: u64,
}

/// The kernel locks the parent folders until it has its answer. So `answer` comes before the landings of the files
/// that had no history, which no verdict depends on.
pub fn move_folder(
    operation: &mut Operation,
    from: &RepoPath,
    to: &RepoPath,
    act: impl FnOnce() -> Result<()>,
    answer: &dyn Fn(),
) -> Result<()> {
    let Operation { ledger, sources, .. } = *operation;
    let (touched, untouched): (Vec<_>, Vec<_>) =
        admitted_files(operation, from)?.into_iter().partition(|path| ledger.file_at(path).is_some());
    let passed = pass_moves(operation, &touched, from, to)?;
    let ino = sources.disk.fingerprint(from)?.ino;
    let moved = FolderMove { from: from.clone(), to: to.clone(), ino, session: operation.session() };
    ledger::begin_move(&mut operation.locked, &moved)?;
    if let Err(error) = act() {
        ledger::end_move(&mut operation.locked, &moved)?;
        return Err(error);
    }
    note_move(operation, from, to);
    for batch in passed.chunks(MOVE_BATCH) {
        land_batch(operation, batch)?;
    }
    // No lock keeps the files that leave the tracked paths as they are, so they land before the answer.
    let (staying, leaving): (Vec<_>, Vec<_>) =
        untouched.into_iter().partition(|path| sources.tracked.file(&moved_path(path, from, to)));
    ledger::land_moves(&mut operation.locked, &moved, &leaving, &operation.actor)?;
    answer();
    ledger::land_moves(&mut operation.locked, &moved, &staying, &operation.actor)?;
    land_arrivals(operation, from, to)?;
    land_departures(operation, from)?;
    ledger::end_move(&mut operation.locked, &moved)
}

/// Here one file takes another's path, which the journal must never show half done. So all land in one transaction.
pub fn exchange_folders(
    operation: &mut Operation,
    a: &RepoPath,
    b: &RepoPath,
    act: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut passed = Vec::new();
    for (from, to) in [(a, b), (b, a)] {
        let paths = admitted_files(operation, from)?;
        passed.extend(pass_moves(operation, &paths, from, to)?);
    }
    act()?;
    note_move(operation, a, b);
    land_batch(operation, &passed)?;
    land_arrivals(operation, a, b)?;
    land_arrivals(operation, b, a)
}

fn admitted_files(operation: &mut Operation, folder: &RepoPath) -> Result<Vec<RepoPath>> {
    let files = tracked_files(operation.sources, folder);
    if let Some(first) = files.paths.first() {
        operation.admit(first)?;
        operation.ledger.room.check(files.total_size.min(operation.writes.config.max_file_bytes()))?;
    }
    Ok(files.paths)
}

fn pass_moves(
    operation: &mut Operation,
    paths: &[RepoPath],
    from: &RepoPath,
    to: &RepoPath,
) -> Result<Vec<PassedMove>> {
    let mut passed = Vec::new();
    for path in paths {
        let file = operation.secure(path)?;
        let new_path = moved_path(path, from, to);
        let moved = Content::from(operation.locked.file(file)?.weave.current()).at(&new_path);
        operation.pass(file, path, moved)?;
        passed.push(PassedMove { file, new_path });
    }
    Ok(passed)
}

fn note_move(operation: &Operation, from: &RepoPath, to: &RepoPath) {
    operation.writes.folder_moves.fetch_add(1, Ordering::Release);
    // What is tracked at the new place depends on ignore files that have just moved there.
    operation.sources.tracked.changed(from);
    operation.sources.tracked.changed(to);
}

fn land_batch(operation: &mut Operation, batch: &[PassedMove]) -> Result<()> {
    operation.transact(|operation| {
        for PassedMove { file, new_path } in batch {
            if !operation.sources.tracked.file(new_path) {
                operation.redirect(*file, None)?;
            }
            ledger::land_move(&mut operation.locked, *file, new_path, &operation.actor)?;
        }
        Ok(())
    })
}

/// Lands the files that weren't tracked at their old place and are at the new one.
fn land_arrivals(operation: &mut Operation, from: &RepoPath, to: &RepoPath) -> Result<()> {
    for batch in tracked_files(operation.sources, to).paths.chunks(MOVE_BATCH) {
        operation.transact(|operation| {
            for path in batch {
                land_if_new(operation, &moved_path(path, to, from), path)?;
            }
            Ok(())
        })?;
    }
    ledger::save_withheld(operation.ledger)
}

fn land_if_new(operation: &mut Operation, old_path: &RepoPath, path: &RepoPath) -> Result<()> {
    let holder = operation.ledger.file_at(path);
    if let Some(id) = holder
        && operation.locked.file(id)?.exists()
    {
        return Ok(());
    }
    if arrives_withheld(operation.writes, &operation.actor, old_path, path) {
        return Ok(());
    }
    if let Some(id) = holder {
        return operation.absorb(id, path);
    }
    ledger::first_touch(&mut operation.locked, path, &operation.actor)?;
    Ok(())
}

fn tracked_files(sources: &Sources, path: &RepoPath) -> TrackedFiles {
    let Sources { disk, tracked, .. } = sources;
    let mut candidates =
        if tracked.folder(path) { disk.walk(path, |folder| tracked.folder(folder)) } else { Vec::new() };
    candidates.push(path.clone());
    let mut files = TrackedFiles::default();
    for candidate in candidates {
        if tracked.file(&candidate)
            && let Ok(found) = disk.fingerprint(&candidate)
            && found.is_file()
        {
            files.total_size += found.size;
            files.paths.push(candidate);
        }
    }
    files.paths.sort_unstable();
    files
}
