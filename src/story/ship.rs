//! What the branches hold, or would hold. Like publishing, this runs in the command's own process.

use git2::{Delta, DiffFindOptions, DiffOptions, Oid, Patch, Repository};

use super::diff::{Body, Change, Diff, MAX_DIFF_ROWS, Row};
use crate::base::{AsOid, Error, RepoPath, Result};
use crate::git::Checkout;
use crate::publish::{self, Connect, LeftOut, Shipment};

const MAX_FILES: usize = 200;
const MAX_DIFFED_BYTES: i64 = 4 << 20;

pub struct Shipping {
    pub branches: Vec<Branch>,
    /// Each file in which one session builds on another's unpublished work.
    pub dependencies: Vec<LeftOut>,
    pub left_out: Vec<LeftOut>,
    pub errors: Vec<Error>,
}

pub struct Branch {
    /// Its `files` are those with work that isn't published yet.
    pub shipment: Shipment,
    /// All that it changes, earlier publishes included.
    pub files: Vec<BranchFile>,
    pub more_files: usize,
}

pub struct BranchFile {
    pub word: &'static str,
    pub from: Option<RepoPath>,
    pub diff: Diff,
}

/// What `ortak unmount` would publish now.
pub fn shipping(checkout: &Checkout, connect: Connect) -> Result<Shipping> {
    publish::preview(checkout, connect, |objects, preview| {
        let branch = |(shipment, (beneath, tip))| {
            let (files, more_files) = between(objects, beneath, tip)?;
            Ok(Branch { shipment, files, more_files })
        };
        Ok(Shipping {
            branches: preview.outcome.branches.into_iter().zip(preview.spans).map(branch).collect::<Result<_>>()?,
            dependencies: preview.dependencies,
            left_out: preview.outcome.left_out,
            errors: preview.outcome.errors,
        })
    })
}

/// A published commit's subject and files, and how many files are left out.
pub fn published(checkout: &Checkout, commit: &str) -> Result<(String, Vec<BranchFile>, usize)> {
    let objects = Repository::open_bare(&checkout.common_dir)?;
    let commit = objects.find_commit(commit.oid()?)?;
    let (files, more) = between(&objects, commit.parent_ids().next(), commit.id())?;
    Ok((String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default()).into_owned(), files, more))
}

fn between(objects: &Repository, old: Option<Oid>, new: Oid) -> Result<(Vec<BranchFile>, usize)> {
    let tree = |commit| objects.find_commit(commit)?.tree();
    let (old, new) = (old.map(tree).transpose()?, tree(new)?);
    let mut options = DiffOptions::new();
    let mut diff = objects.diff_tree_to_tree(old.as_ref(), Some(&new), Some(options.max_size(MAX_DIFFED_BYTES)))?;
    diff.find_similar(Some(DiffFindOptions::new().renames(true).rename_limit(MAX_FILES)))?;
    let count = diff.deltas().len();
    let files = (0..count.min(MAX_FILES)).map(|index| branch_file(&diff, index)).collect::<Result<Vec<_>>>()?;
    Ok((files.into_iter().flatten().collect(), count.saturating_sub(MAX_FILES)))
}

fn branch_file(diff: &git2::Diff, index: usize) -> Result<Option<BranchFile>> {
    // Making the patch is what finds out whether the file is binary.
    let patch = Patch::from_diff(diff, index)?;
    let Some(delta) = diff.get_delta(index) else { return Ok(None) };
    let [from, path] =
        [delta.old_file(), delta.new_file()].map(|file| RepoPath::new(file.path_bytes().unwrap_or_default()));
    let body = match () {
        () if !delta.flags().is_binary() => Body::Text,
        () if delta.old_file().size().max(delta.new_file().size()) > MAX_DIFFED_BYTES as u64 => Body::TooLarge,
        () => Body::Binary,
    };
    let word = match delta.status() {
        Delta::Added => "new",
        Delta::Deleted => "deleted",
        _ => "",
    };
    let mut file = BranchFile {
        word,
        from: Some(from).filter(|from| *from != path),
        diff: Diff { path, body, added: 0, removed: 0, rows: Vec::new() },
    };
    let Some(patch) = patch else { return Ok(Some(file)) };
    (_, file.diff.added, file.diff.removed) = patch.line_stats()?;
    for hunk in 0..patch.num_hunks() {
        let (header, lines) = patch.hunk(hunk)?;
        let mut number = header.new_start() as usize;
        for index in 0..lines.min(MAX_DIFF_ROWS - file.diff.rows.len()) {
            let line = patch.line_in_hunk(hunk, index)?;
            let change = match line.origin() {
                '+' => Change::Added,
                '-' => Change::Removed,
                ' ' => Change::Kept,
                _ => continue,
            };
            file.diff.rows.push(Row::new(change, number, line.content(), hunk > 0 && index == 0));
            number += usize::from(change != Change::Removed);
        }
    }
    Ok(Some(file))
}
