//! Moving a folder, which moves every file in it or none. Only the two folders are locked meanwhile.

use std::sync::atomic::Ordering;

use super::change::Change;
use super::entering::arrives_withheld;
use super::untracked::land_departures;
use crate::engine::ledger::{self, MOVE_BATCH, moved_path};
use crate::rules::{RepoPath, Result};
use crate::store::journal::{FileId, FolderMove};
use crate::system::content::{Content, Sources};

/// The kernel locks the parent folders until it has its answer. So `answer` comes before the landings of the files
/// that had no history, which no verdict depends on.
pub fn move_folder(
    change: &mut Change,
    (from, to): (&RepoPath, &RepoPath),
    act: impl FnOnce() -> Result<()>,
    answer: &dyn Fn(),
) -> Result<()> {
    let (ledger, sources, actor) = (change.ledger, &change.ledger.sources, change.actor.clone());
    let (known, untouched): (Vec<_>, Vec<_>) =
        admitted_files(change, from)?.into_iter().partition(|path| ledger.file_at(path).is_some());
    let known = pass_moves(change, &known, (from, to))?;
    let ino = sources.disk.fingerprint(from)?.ino;
    let moved = FolderMove { from: from.clone(), to: to.clone(), ino, session: actor.session };
    ledger::begin_move(&mut change.locked, &moved)?;
    if let Err(error) = act() {
        return ledger::end_move(&mut change.locked, &moved).and(Err(error));
    }
    note_move(change, (from, to));
    known.chunks(MOVE_BATCH).try_for_each(|batch| land_batch(change, batch))?;
    // No lock keeps these as they are.
    let (staying, leaving): (Vec<_>, Vec<_>) =
        untouched.into_iter().partition(|path| sources.tracked.file(&moved_path(path, from, to)));
    ledger::land_moves(&mut change.locked, &moved, &leaving, &actor)?;
    answer();
    ledger::land_moves(&mut change.locked, &moved, &staying, &actor)?;
    land_arrivals(change, from, to)?;
    land_departures(change, from)?;
    ledger::end_move(&mut change.locked, &moved)
}

/// One file takes another's path, which the journal must never show half done.
pub fn exchange_folders(
    change: &mut Change,
    a: &RepoPath,
    b: &RepoPath,
    act: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut moving = Vec::new();
    for (from, to) in [(a, b), (b, a)] {
        let paths = admitted_files(change, from)?;
        moving.extend(pass_moves(change, &paths, (from, to))?);
    }
    act()?;
    note_move(change, (a, b));
    land_batch(change, &moving)?;
    land_arrivals(change, a, b)?;
    land_arrivals(change, b, a)
}

fn admitted_files(change: &mut Change, folder: &RepoPath) -> Result<Vec<RepoPath>> {
    let (paths, bytes) = tracked_files(&change.ledger.sources, folder);
    if let Some(first) = paths.first() {
        change.admit(first)?;
        change.ledger.check_room(bytes.min(change.ledger.config.max_file_bytes()))?;
    }
    Ok(paths)
}

/// Each file with its new path.
fn pass_moves(
    change: &mut Change,
    paths: &[RepoPath],
    (from, to): (&RepoPath, &RepoPath),
) -> Result<Vec<(FileId, RepoPath)>> {
    let pass = |path| {
        let (id, new_path) = (change.secure(path)?, moved_path(path, from, to));
        let moved = Content::from(change.locked.file(id)?.weave.current()).at(&new_path);
        change.pass(id, path, moved).map(|_| (id, new_path))
    };
    paths.iter().map(pass).collect()
}

fn note_move(change: &Change, (from, to): (&RepoPath, &RepoPath)) {
    change.writes.folder_moves.fetch_add(1, Ordering::Release);
    // What is tracked at the new place depends on ignore files that have just moved there.
    [from, to].into_iter().for_each(|path| change.ledger.sources.tracked.changed(path));
}

fn land_batch(change: &mut Change, batch: &[(FileId, RepoPath)]) -> Result<()> {
    change.transact(|change| {
        batch.iter().try_for_each(|(id, new_path)| {
            if !change.ledger.sources.tracked.file(new_path) {
                change.redirect(*id, None)?;
            }
            ledger::land_move(&mut change.locked, *id, new_path, &change.actor)
        })
    })
}

fn land_arrivals(change: &mut Change, from: &RepoPath, to: &RepoPath) -> Result<()> {
    for batch in tracked_files(&change.ledger.sources, to).0.chunks(MOVE_BATCH) {
        change.transact(|change| {
            batch.iter().try_for_each(|path| land_if_new(change, &moved_path(path, to, from), path))
        })?;
    }
    ledger::save_withheld(change.ledger)
}

/// For a file that wasn't tracked at its old place.
fn land_if_new(change: &mut Change, old_path: &RepoPath, path: &RepoPath) -> Result<()> {
    match change.ledger.file_at(path) {
        Some(id) if change.locked.file(id)?.exists() => Ok(()),
        _ if arrives_withheld(change.writes, &change.actor, old_path, path) => Ok(()),
        Some(id) => ledger::absorb(&mut change.locked, id, path, &change.actor, None),
        None => ledger::first_touch(&mut change.locked, path, &change.actor).map(drop),
    }
}

/// The tracked files on the disk at or under a path, and their size together.
fn tracked_files(Sources { disk, tracked, .. }: &Sources, path: &RepoPath) -> (Vec<RepoPath>, u64) {
    let mut paths = if tracked.folder(path) { disk.walk(path, |folder| tracked.folder(folder)) } else { Vec::new() };
    paths.push(path.clone());
    let mut bytes = 0;
    paths.retain(|path| {
        let found = tracked.file(path).then(|| disk.fingerprint(path).ok()).flatten();
        found.filter(|found| found.is_file()).inspect(|found| bytes += found.size).is_some()
    });
    paths.sort_unstable();
    (paths, bytes)
}
