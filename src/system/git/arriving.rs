//! Checks the paths of a commit that comes from elsewhere. git checks them only when it writes the files itself.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::{Checkout, run};
use crate::rules::{Error, RepoPath, Result, WorkPath};

/// A path that differs between two commits.
pub struct ChangedPath {
    pub path: WorkPath,
    /// Whether the older commit has a file or a symlink there. A submodule is neither.
    pub was_file: bool,
    pub is_file: bool,
}

/// Fails, and names the path, if `to` changes one that ortak must not write.
pub fn changed_paths(checkout: &Checkout, from: Option<&str>, to: &str) -> Result<Vec<ChangedPath>> {
    let empty_tree = git2::Oid::hash_object_ext(git2::ObjectType::Tree, b"", checkout.object_format())?.to_string();
    let listing = run(checkout.git().args(["diff-tree", "-r", "-z", "--no-renames", from.unwrap_or(&empty_tree), to]))?;
    // Each change is two fields, such as `:100644 100755 OLD NEW M` and then the path.
    let mut fields = listing.split_str("\0");
    let mut changed = Vec::new();
    while let Some(modes) = fields.next()
        && let Some(path) = fields.next()
    {
        let path = RepoPath::new(path).and_then(WorkPath::try_from).map_err(|fault| refusal(to, fault))?;
        changed.push(ChangedPath { path, was_file: is_file(modes.get(1..7)), is_file: is_file(modes.get(8..14)) });
    }
    // A tree that was made by hand can have a name twice: as a symlink, and as a folder.
    let files: BTreeSet<&RepoPath> =
        changed.iter().filter(|change| change.is_file).map(|change| &*change.path).collect();
    for file in &files {
        if let Some(inner) = files.range(file.join(b"")..).next()
            && inner.below(file).is_some()
        {
            return Err(refusal(to, format!("{inner} leads through {file}, which is no folder")));
        }
    }
    Ok(changed)
}

fn is_file(mode: Option<&[u8]>) -> bool {
    mode.is_some_and(|mode| mode.starts_with(b"10") || mode.starts_with(b"12"))
}

fn refusal(commit: &str, fault: impl std::fmt::Display) -> Error {
    Error::new(format!("commit {commit:.10} was refused: {fault}"))
        .hint("Nothing of it was written. Such a path can run a stranger's program, so find out who pushed it, and have it taken out there.")
}
