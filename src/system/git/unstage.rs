//! Takes files' staged changes out of the index.

use bstr::ByteSlice;
use rustc_hash::FxHashSet;

use super::{Checkout, run, run_with_input};
use crate::rules::{RepoPath, Result};

/// It leaves the index alone where none of them is staged, and in the middle of a merge, whose result is staged.
pub fn unstage(checkout: &Checkout, paths: &[&RepoPath]) -> Result<()> {
    if paths.is_empty() || checkout.git_dir.join("MERGE_HEAD").exists() {
        return Ok(());
    }
    let listing =
        run(checkout.git().args(["diff", "--cached", "--name-only", "--no-renames", "--diff-filter=u", "-z"]))?;
    let staged: FxHashSet<_> = listing.split_str("\0").collect();
    let mut list = Vec::new();
    for path in paths {
        if staged.contains(path.as_bytes()) {
            list.extend(path.as_bytes());
            list.push(0);
        }
    }
    if list.is_empty() {
        return Ok(());
    }
    let reset = ["--literal-pathspecs", "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"];
    // Unless git syncs the index, a power cut can leave it empty.
    run_with_input(checkout.git().args(["-c", "core.fsync=index"]).args(reset), &list)?;
    Ok(())
}
