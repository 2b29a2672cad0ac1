//! Journals the files of a folder that has moved. The move is on record first, so that it can be answered before
//! each file has its landing, and finished by whoever comes next.

use std::collections::BTreeSet;

use super::judge::{Proposal, acknowledge};
use super::land::land;
use super::locked::Locked;
use super::shared::Ledger;
use super::touch::first_touch_at;
use crate::engine::roster::Actor;
use crate::rules::{RepoPath, Result, SessionId};
use crate::store::journal::{FileId, FolderMove};
use crate::system::Disk;
use crate::system::content::Content;

/// How many files one transaction takes. Saves elsewhere wait for the journal while it commits.
pub const MOVE_BATCH: usize = 100;

/// Where a path at or under `from` is once that has moved to `to`.
pub fn moved_path(path: &RepoPath, from: &RepoPath, to: &RepoPath) -> RepoPath {
    match path.below(from) {
        Some(rest) if !rest.is_empty() => to.join(rest),
        _ => to.clone(),
    }
}

/// Lands one file's move. A file that leaves the tracked paths is deleted, as far as its history goes.
pub fn land_move(locked: &mut Locked, id: FileId, to: &RepoPath, actor: &Actor) -> Result<()> {
    let stays_tracked = locked.ledger.sources.tracked.file(to);
    let file = locked.file(id)?;
    let (content, fingerprint) = if stays_tracked && file.exists() {
        (Content::from(file.weave.current()).at(to), Some(file.row.fingerprint))
    } else {
        (Content::absent(file.path()), None)
    };
    let proposal = acknowledge(locked, id, actor, content, None)?;
    land(locked, actor, Proposal { fingerprint, ..proposal })
}

/// Lands the move of the files that were at these paths. One with no history starts it from where it is now.
pub fn land_moves(locked: &mut Locked, moved: &FolderMove, paths: &[RepoPath], actor: &Actor) -> Result<()> {
    for batch in paths.chunks(MOVE_BATCH) {
        locked.transact(|locked| {
            for path in batch {
                let to = moved_path(path, &moved.from, &moved.to);
                let id = match locked.ledger.file_at(path) {
                    Some(id) => id,
                    None => first_touch_at(locked, path, &to, &Actor::found(SessionId::UNKNOWN))?,
                };
                land_move(locked, id, &to, actor)?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

pub fn begin_move(locked: &mut Locked, moved: &FolderMove) -> Result<()> {
    let moved = moved.clone();
    locked.write(move |journal| journal.add_folder_move(&moved))
}

pub fn end_move(locked: &mut Locked, moved: &FolderMove) -> Result<()> {
    let from = moved.from.clone();
    locked.write(move |journal| journal.remove_folder_move(&from))
}

/// Waits for the moves that are being journaled, and finishes those that a crash or a full disk cut short.
pub fn finish_moves(ledger: &Ledger) -> Result<()> {
    let moves = ledger.journal.read()?.folder_moves()?;
    for moved in moves {
        let mut locked = ledger.lock(&[moved.from.clone(), moved.to.clone()])?;
        if !ledger.journal.read()?.folder_moves()?.contains(&moved) {
            // Its own thread has finished it while this one waited.
            continue;
        }
        let has_happened = ledger.sources.disk.fingerprint(&moved.to)?.ino == moved.ino;
        if has_happened {
            land_moves(&mut locked, &moved, &left_to_land(ledger, &moved)?, &Actor::found(moved.session))?;
        }
        end_move(&mut locked, &moved)?;
    }
    Ok(())
}

/// The old paths of the files that have moved on the disk and not yet in the journal.
fn left_to_land(ledger: &Ledger, moved: &FolderMove) -> Result<Vec<RepoPath>> {
    let sources = &ledger.sources;
    let mut paths = BTreeSet::new();
    for path in sources.project.files_under(ledger.head(), &moved.from)? {
        if ledger.file_at(&path).is_none() && ledger.journal.read()?.file_from_head(&path)?.is_none() {
            paths.insert(path);
        }
    }
    paths.extend(ledger.paths_under(&moved.from));
    let disk = &sources.disk;
    paths.retain(|path| !has_file(disk, path) && has_file(disk, &moved_path(path, &moved.from, &moved.to)));
    Ok(paths.into_iter().collect())
}

fn has_file(disk: &Disk, path: &RepoPath) -> bool {
    disk.fingerprint(path).is_ok_and(|found| found.is_file())
}
