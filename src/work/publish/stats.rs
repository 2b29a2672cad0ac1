//! The diffstat between two trees.

use std::collections::{BTreeMap, BTreeSet};

use git2::Oid;

use super::outcome::FileStat;
use super::repo::{Repo, Slot};
use crate::rules::{RepoPath, Result};

/// Past this size a file's lines aren't counted.
const MAX_COUNTED_BYTES: usize = 16 << 20;

/// For each path that a file has moved to, where it came from.
pub type Moves = BTreeMap<RepoPath, RepoPath>;

pub fn between(repo: &Repo, old: Option<Oid>, new: Oid, moves: &Moves) -> Result<Vec<FileStat>> {
    let differences = repo.differences(old, Some(new))?;
    let mut removed = BTreeMap::new();
    for difference in differences.iter().filter(|difference| difference.new.is_none()) {
        removed.insert(&difference.path, difference.old);
    }
    let mut files = Vec::new();
    let mut moved_away = BTreeSet::new();
    for difference in &differences {
        let source = moves.get(&difference.path).and_then(|from| removed.get_key_value(from));
        let file = match source {
            Some((&from, &old)) if difference.old.is_none() => {
                moved_away.insert(from);
                FileStat {
                    from: Some(from.clone()),
                    op: "rename",
                    ..stat(repo, &difference.path, old, difference.new)?
                }
            }
            _ => stat(repo, &difference.path, difference.old, difference.new)?,
        };
        files.push(file);
    }
    files.retain(|file| !moved_away.contains(&file.path));
    Ok(files)
}

fn stat(repo: &Repo, path: &RepoPath, old: Slot, new: Slot) -> Result<FileStat> {
    let op = match (old, new) {
        (None, _) => "create",
        (_, None) => "delete",
        _ => "edit",
    };
    let mut file = FileStat { path: path.clone(), from: None, op, added: 0, removed: 0, binary: true };
    if let Some(old) = text_of(repo, old)?
        && let Some(new) = text_of(repo, new)?
    {
        (_, file.added, file.removed) = git2::Patch::from_buffers(&old, None, &new, None, None)?.line_stats()?;
        file.binary = false;
    }
    Ok(file)
}

/// Returns `None` for what has no lines to count.
fn text_of(repo: &Repo, slot: Slot) -> Result<Option<Vec<u8>>> {
    let Some(entry) = slot else { return Ok(Some(Vec::new())) };
    let is_large = repo.objects.odb()?.read_header(entry.oid).is_ok_and(|(size, _)| size > MAX_COUNTED_BYTES);
    if is_large || !entry.is_file() {
        return Ok(None);
    }
    Ok(Some(repo.blob(entry.oid)?).filter(|bytes| !bytes.contains(&0)))
}
