//! What the branches hold, or would hold. Like publishing, this runs in the command's own process.

use git2::{DiffFile, DiffFindOptions, FileMode, Oid, Repository};

use super::diff::Diff;
use crate::rules::weave::Mode;
use crate::rules::{Error, RepoPath, Result};
use crate::system::AsOid;
use crate::system::content::Content;
use crate::system::git::Checkout;
use crate::work::publish::{self, BranchInfo, Connect, Foreseen, LeftOut, Rider};

const MAX_FILES: usize = 200;
const MAX_DIFFED_BYTES: usize = 4 << 20;

pub struct Shipping {
    pub branches: Vec<Branch>,
    pub closed: Vec<BranchInfo>,
    /// Each file in which one session builds on another's unpublished work.
    pub dependencies: Vec<LeftOut>,
    pub left_out: Vec<LeftOut>,
    pub riders: Vec<Rider>,
    pub warnings: Vec<String>,
    pub errors: Vec<Error>,
    /// The check and the hooks that a publish would run, and that haven't run for this.
    pub check: Option<String>,
    pub has_hooks: bool,
}

pub struct Branch {
    pub plan: Foreseen,
    /// All that it changes, earlier publishes included.
    pub files: Vec<Diff>,
    pub more_files: usize,
}

/// The file whose diff is being read, and how many of its rows to skip.
pub type Reading<'a> = Option<(&'a RepoPath, usize)>;

/// What publishing every agent would give now.
pub fn shipping(checkout: &Checkout, connect: Connect, reading: Reading) -> Result<Shipping> {
    publish::preview(checkout, connect, |objects, preview| {
        let branch = |plan: Foreseen| {
            let (files, more_files) = between(objects, plan.trees, reading)?;
            Ok(Branch { plan, files, more_files })
        };
        Ok(Shipping {
            branches: preview.branches.into_iter().map(branch).collect::<Result<_>>()?,
            closed: preview.closed,
            dependencies: preview.dependencies,
            left_out: preview.outcome.left_out,
            riders: preview.outcome.riders,
            warnings: preview.outcome.warnings,
            errors: preview.outcome.errors,
            check: preview.check,
            has_hooks: preview.has_hooks,
        })
    })
}

/// A published commit's subject and files, and how many files are left out.
pub fn published(checkout: &Checkout, commit: &str, reading: Reading) -> Result<(String, Vec<Diff>, usize)> {
    let objects = Repository::open_bare(&checkout.common_dir)?;
    let commit = objects.find_commit(commit.oid()?)?;
    let before = commit.parents().next().map(|parent| parent.tree_id());
    let (files, more) = between(&objects, (before, commit.tree_id()), reading)?;
    Ok((String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default()).into_owned(), files, more))
}

fn between(objects: &Repository, (old, new): (Option<Oid>, Oid), reading: Reading) -> Result<(Vec<Diff>, usize)> {
    let (old, new) = (old.map(|tree| objects.find_tree(tree)).transpose()?, objects.find_tree(new)?);
    let mut options = git2::DiffOptions::new();
    let mut diff = objects.diff_tree_to_tree(old.as_ref(), Some(&new), Some(options.include_typechange(true)))?;
    diff.find_similar(Some(DiffFindOptions::new().renames(true).rename_limit(MAX_FILES)))?;
    let file = |delta: git2::DiffDelta| {
        let (old, new) = (content(objects, &delta.old_file())?.snapshot, content(objects, &delta.new_file())?.snapshot);
        let skipped = reading.filter(|(path, _)| **path == new.path).map_or(0, |(_, skipped)| skipped);
        Ok(Diff::between(&old, &new, skipped))
    };
    let files = diff.deltas().take(MAX_FILES).map(file).collect::<Result<_>>()?;
    Ok((files, diff.deltas().len().saturating_sub(MAX_FILES)))
}

fn content(objects: &Repository, file: &DiffFile) -> Result<Content> {
    let path = RepoPath::new(file.path_bytes().unwrap_or_default())?;
    let id = file.id();
    let mode = Mode::from_bits(file.mode().into());
    Ok(match () {
        () if !file.exists() => Content::absent(&path),
        () if file.mode() == FileMode::Commit => Content::new(&path, mode, format!("Subproject commit {id}\n").into()),
        () if objects.odb()?.read_header(id)?.0 > MAX_DIFFED_BYTES => {
            Content::large(&path, mode, &id.to_string(), (0, 0))
        }
        () => Content::new(&path, mode, objects.find_blob(id)?.content().to_vec()),
    })
}
