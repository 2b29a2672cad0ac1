//! Moving a folder, which moves every file in it or none. Only the two folders are locked meanwhile.

use std::sync::atomic::Ordering;

use super::change::Change;
use super::remove::remove;
use crate::base::{RepoPath, Result};
use crate::content::{Content, Sources};
use crate::journal::FileId;
use crate::ledger;

/// How many files one transaction takes. Saves elsewhere wait for the journal while it commits.
const BATCH: usize = 100;

pub fn move_folder(
    change: &mut Change,
    from: &RepoPath,
    to: &RepoPath,
    exchanges: bool,
    act: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (ledger, sources, ways) = (change.ledger, &change.ledger.sources, [(from, to), (to, from)]);
    let ways = &ways[..if exchanges { 2 } else { 1 }];
    let mut moving: Vec<(FileId, RepoPath)> = Vec::new();
    for &(from, to) in ways {
        for paths in tracked_files(sources, from).chunks(BATCH) {
            change.admit(&paths[0])?;
            let sizes = paths.iter().filter_map(|path| sources.disk.fingerprint(path).ok()).map(|found| found.size);
            ledger.check_room(sizes.sum())?;
            change.locked.transact(|locked| paths.iter().try_for_each(|path| ledger::touch(locked, path).map(drop)))?;
            for path in paths {
                let id = change.secure(path)?;
                let rest = path.below(from).filter(|rest| !rest.is_empty());
                let new_path = rest.map_or_else(|| to.clone(), |rest| to.join(rest));
                let moved = Content::from(change.locked.file(id)?.weave.current()).at(&new_path);
                change.pass(id, path, moved)?;
                moving.push((id, new_path));
            }
        }
    }
    act()?;
    change.writes.folder_moves.fetch_add(1, Ordering::Release);
    // What is tracked at the new place depends on ignore files that have just moved there.
    [from, to].into_iter().for_each(|path| sources.tracked.changed(path));
    // In an exchange one file takes another's path, which the journal must never show half done.
    for batch in moving.chunks(if exchanges { usize::MAX } else { BATCH }) {
        change.transact(|change| batch.iter().try_for_each(|(id, new_path)| land_move(change, *id, new_path)))?;
    }
    for &(_, to) in ways {
        for batch in tracked_files(sources, to).chunks(BATCH) {
            change.transact(|change| batch.iter().try_for_each(|path| land_if_new(change, path)))?;
        }
    }
    Ok(())
}

fn land_move(change: &mut Change, id: FileId, new_path: &RepoPath) -> Result<()> {
    if change.ledger.sources.tracked.file(new_path) {
        return ledger::absorb(&mut change.locked, id, new_path, &change.actor, None);
    }
    let deleted = Content::absent(change.locked.file(id)?.path());
    let deletion = ledger::acknowledge(&mut change.locked, id, &change.actor, deleted, None)?;
    remove(change, deletion, false, None)
}

/// For a file that wasn't tracked at its old place.
fn land_if_new(change: &mut Change, path: &RepoPath) -> Result<()> {
    match change.ledger.file_at(path) {
        Some(id) if change.locked.file(id)?.exists() => Ok(()),
        Some(id) => ledger::absorb(&mut change.locked, id, path, &change.actor, None),
        None => ledger::first_touch(&mut change.locked, path, &change.actor).map(drop),
    }
}

/// The tracked files on the disk at or under a path.
fn tracked_files(Sources { disk, tracked, .. }: &Sources, path: &RepoPath) -> Vec<RepoPath> {
    let mut paths = if tracked.folder(path) { disk.walk(path, |folder| tracked.folder(folder)) } else { Vec::new() };
    paths.push(path.clone());
    paths.retain(|path| tracked.file(path) && disk.fingerprint(path).is_ok_and(|found| found.is_file()));
    paths.sort_unstable();
    paths
}
