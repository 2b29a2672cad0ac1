//! Compares two of git's trees, file by file.

use git2::{DiffFile, DiffFindOptions, FileMode, Oid, Repository};

use super::diff::{Diff, Extent};
use crate::rules::weave::{Mode, Snapshot};
use crate::rules::{RepoPath, Result};
use crate::system::AsOid;
use crate::system::content::Content;
use crate::system::git::Checkout;

/// This many of a change's files are listed at once.
pub const PAGE_FILES: usize = 200;
const MAX_DIFFED_BYTES: usize = 4 << 20;

/// A file in which two trees differ.
pub(super) struct Delta {
    old: Side,
    new: Side,
}

struct Side {
    path: RepoPath,
    id: Oid,
    mode: FileMode,
    exists: bool,
}

/// A published commit, with one page of its files.
pub struct Commit {
    pub subject: String,
    pub files: Vec<Diff>,
    pub count: usize,
}

/// `first` is the index of the first file to list, and `extent` is for the file `chosen`.
pub fn published(
    checkout: &Checkout,
    commit: &str,
    first: usize,
    chosen: Option<&RepoPath>,
    extent: Extent,
) -> Result<Commit> {
    let objects = Repository::open_bare(&checkout.common_dir)?;
    let commit = objects.find_commit(commit.oid()?)?;
    let before = commit.parents().next().map(|parent| parent.tree_id());
    let deltas = deltas(&objects, (before, commit.tree_id()))?;
    let mut files = Vec::new();
    for delta in deltas.iter().skip(first).take(PAGE_FILES) {
        let [old, new] = delta.snapshots(&objects)?;
        let extent = if chosen == Some(delta.path()) { extent } else { Extent::default() };
        files.push(Diff::between(&old, &new, extent, None));
    }
    let subject = String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default()).into_owned();
    Ok(Commit { subject, files, count: deltas.len() })
}

pub(super) fn deltas(objects: &Repository, (old, new): (Option<Oid>, Oid)) -> Result<Vec<Delta>> {
    let old = old.map(|tree| objects.find_tree(tree)).transpose()?;
    let new = objects.find_tree(new)?;
    let mut options = git2::DiffOptions::new();
    let mut diff = objects.diff_tree_to_tree(old.as_ref(), Some(&new), Some(options.include_typechange(true)))?;
    diff.find_similar(Some(DiffFindOptions::new().renames(true).rename_limit(PAGE_FILES)))?;
    let mut deltas = Vec::new();
    for delta in diff.deltas() {
        deltas.push(Delta { old: Side::of(&delta.old_file())?, new: Side::of(&delta.new_file())? });
    }
    Ok(deltas)
}

fn version(blob: Oid, mode: Option<Mode>) -> String {
    format!("{blob}.{:o}", mode.map_or(0, Mode::git_bits))
}

/// Returns the [version](Delta::version) of a change that ends in this text.
pub(super) fn version_of(objects: &Repository, snapshot: &Snapshot) -> Result<Option<String>> {
    match Content::from(snapshot.clone()).bytes() {
        Some(bytes) if snapshot.mode.is_some() => Ok(Some(version(objects.blob(bytes)?, snapshot.mode))),
        _ => Ok(None),
    }
}

impl Delta {
    pub fn path(&self) -> &RepoPath {
        &self.new.path
    }

    /// Returns a text that stands for what the file becomes, or for what a deletion takes away.
    pub fn version(&self) -> String {
        if self.new.exists { version(self.new.id, Some(self.new.mode())) } else { version(self.old.id, None) }
    }

    pub fn snapshots(&self, objects: &Repository) -> Result<[Snapshot; 2]> {
        Ok([self.old.content(objects)?.snapshot, self.new.content(objects)?.snapshot])
    }
}

impl Side {
    fn of(file: &DiffFile) -> Result<Self> {
        let path = RepoPath::new(file.path_bytes().unwrap_or_default())?;
        Ok(Self { path, id: file.id(), mode: file.mode(), exists: file.exists() })
    }

    fn mode(&self) -> Mode {
        Mode::from_bits(self.mode.into())
    }

    fn content(&self, objects: &Repository) -> Result<Content> {
        let Self { path, id, .. } = self;
        if !self.exists {
            Ok(Content::absent(path))
        } else if self.mode == FileMode::Commit {
            Ok(Content::new(path, self.mode(), format!("Subproject commit {id}\n").into()))
        } else if objects.odb()?.read_header(*id)?.0 > MAX_DIFFED_BYTES {
            Ok(Content::large(path, self.mode(), &id.to_string(), (0, 0)))
        } else {
            Ok(Content::new(path, self.mode(), objects.find_blob(*id)?.content().to_vec()))
        }
    }
}
