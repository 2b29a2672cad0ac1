//! Takes what a commit hook has staged in its view to the index that git is about to commit.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::rules::{Context, RepoPath, Result};
use crate::system::Disk;
use crate::system::git::{self, Checkout};
use crate::work::view::Still;

fn entries(checkout: &Checkout, index: &Path) -> Result<BTreeMap<Vec<u8>, (u32, git2::Oid)>> {
    Ok(checkout.open_index(index)?.iter().map(|entry| (entry.path, (entry.mode, entry.id))).collect())
}

/// Only the entries that differ are written, since others may have staged files meanwhile.
pub fn carry_over(still: &Still, checkout: &Checkout, written: &Path, scratch: &Path, index: &Path) -> Result<()> {
    let (name, first) = (RepoPath::from(".git/index"), scratch.join("first-index"));
    let Some(found) = still.find(&name)?.filter(|_| written.join(name.as_path()).is_file()) else { return Ok(()) };
    fs::write(&first, still.content(&name, &found)?)?;
    let (before, after) = (entries(checkout, &first)?, entries(checkout, &written.join(name.as_path()))?);
    let removed = before.iter().filter(|(path, _)| !after.contains_key(*path)).map(|(path, it)| (path, (0, it.1)));
    let staged = after.iter().filter(|(path, entry)| before.get(*path) != Some(entry)).map(|(path, it)| (path, *it));
    let orders = removed
        .chain(staged)
        .map(|(path, (mode, blob))| [format!("{mode:o} {blob}\t").as_bytes(), path, b"\0"].concat());
    let orders: Vec<_> = orders.flatten().collect();
    if orders.is_empty() {
        return Ok(());
    }
    copy_objects(&written.join(".git/objects"), &checkout.common_dir.join("objects"))?;
    let mut git = checkout.git();
    git.env("GIT_INDEX_FILE", index).args(["update-index", "-z", "--index-info"]);
    git::run_with_input(&mut git, &orders).map(drop).context("can't stage what the hook staged")
}

fn copy_objects(from: &Path, to: &Path) -> Result<()> {
    let mut files =
        Disk::open(from).map(|it| it.walk(&RepoPath::root(), |folder| folder.name() != b"info")).unwrap_or_default();
    // A pack comes before its index.
    files.sort_by(|a, b| b.cmp(a));
    for file in files.iter().filter(|file| from.join(file.as_path()).is_file() && !to.join(file.as_path()).exists()) {
        let folder = to.join(file.parent().as_path());
        fs::create_dir_all(&folder)?;
        let copy = tempfile::Builder::new().prefix("tmp_obj_").tempfile_in(folder)?;
        fs::copy(from.join(file.as_path()), &copy)?;
        copy.persist(to.join(file.as_path())).map_err(std::io::Error::from)?;
    }
    Ok(())
}
