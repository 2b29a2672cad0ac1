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
use crate::system::content::Content;

/// How many files one transaction takes. Saves elsewhere wait for the journal while it commits.
pub const MOVE_BATCH: usize = 100;

/// Where a path at or under `from` is once that has moved to `to`.
pub fn moved_path(path: &RepoPath, from: &RepoPath, to: &RepoPath) -> RepoPath {
    path.below(from).filter(|rest| !rest.is_empty()).map_or_else(|| to.clone(), |rest| to.join(rest))
}

/// A file that leaves the tracked paths is deleted, as far as its history goes.
pub fn land_move(locked: &mut Locked, id: FileId, to: &RepoPath, actor: &Actor) -> Result<()> {
    let stays = locked.ledger.sources.tracked.file(to);
    let file = locked.file(id)?;
    let (content, fingerprint) = match stays && file.exists() {
        true => (Content::from(file.weave.current()).at(to), Some(file.row.fingerprint)),
        false => (Content::absent(file.path()), None),
    };
    let proposal = acknowledge(locked, id, actor, content, None)?;
    land(locked, actor, Proposal { fingerprint, ..proposal })
}

/// Lands the move of the files that were at these paths. One with no history starts it from where it is now.
pub fn land_moves(locked: &mut Locked, moved: &FolderMove, paths: &[RepoPath], actor: &Actor) -> Result<()> {
    let land_one = |locked: &mut Locked, path: &RepoPath| {
        let to = moved_path(path, &moved.from, &moved.to);
        let known = locked.ledger.file_at(path);
        let id = known.map_or_else(|| first_touch_at(locked, path, &to, &Actor::found(SessionId::UNKNOWN)), Ok)?;
        land_move(locked, id, &to, actor)
    };
    for batch in paths.chunks(MOVE_BATCH) {
        locked.transact(|locked| batch.iter().try_for_each(|path| land_one(locked, path)))?;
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
    let (sources, moves) = (&ledger.sources, ledger.journal.read()?.folder_moves()?);
    for moved in moves {
        let FolderMove { from, to, ino, session } = &moved;
        let locked = &mut ledger.lock(&[from.clone(), to.clone()])?;
        if !ledger.journal.read()?.folder_moves()?.contains(&moved) {
            continue;
        }
        if sources.disk.fingerprint(to)?.ino == *ino {
            let is_file = |path: &RepoPath| sources.disk.fingerprint(path).is_ok_and(|found| found.is_file());
            let mut paths = BTreeSet::new();
            for path in sources.project.files_under(ledger.head(), from)? {
                if ledger.file_at(&path).is_none() && ledger.journal.read()?.file_from_head(&path)?.is_none() {
                    paths.insert(path);
                }
            }
            paths.extend(ledger.files_under(from).into_iter().map(|(path, _)| path));
            paths.retain(|path| !is_file(path) && is_file(&moved_path(path, from, to)));
            land_moves(locked, &moved, &Vec::from_iter(paths), &Actor::found(*session))?;
        }
        end_move(locked, &moved)?;
    }
    Ok(())
}
