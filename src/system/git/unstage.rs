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
    let paths = paths.iter().map(|path| path.as_bytes()).filter(|path| staged.contains(path));
    let list: Vec<_> = paths.flat_map(|path| [path, b"\0"].concat()).collect();
    if list.is_empty() {
        return Ok(());
    }
    let reset = ["--literal-pathspecs", "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"];
    // Otherwise a power cut can leave the index empty.
    run_with_input(checkout.git().args(["-c", "core.fsync=index"]).args(reset), &list).map(drop)
}
