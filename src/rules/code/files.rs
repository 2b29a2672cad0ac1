//! One version of a project's files, as lookups see it.

use std::rc::Rc;

use super::Outline;
use crate::rules::RepoPath;

pub trait Files {
    fn exists(&self, path: &RepoPath) -> bool;

    fn is_folder(&self, path: &RepoPath) -> bool;

    /// Returns the files that are directly in this folder.
    fn files_in(&self, folder: &RepoPath) -> Vec<RepoPath>;

    /// Returns the source files with uncommitted work that have this word. Only those can differ between two versions.
    fn changed_with(&self, word: &str) -> Vec<RepoPath>;

    /// Whether the file has this word, which is much quicker to learn than its outline.
    fn mentions(&self, path: &RepoPath, word: &str) -> bool;

    /// Returns `None` for a file that is absent, is in no known language, or has been passed over.
    fn outline(&self, path: &RepoPath) -> Option<Rc<Outline>>;
}

/// Returns the folders that a path is in, from the nearest to the root.
pub fn folders_above(path: &RepoPath) -> impl Iterator<Item = RepoPath> + use<> {
    std::iter::successors(Some(path.parent()), |folder| if folder.is_root() { None } else { Some(folder.parent()) })
}

/// Returns where a relative path, which may have `..` in it, leads from a folder.
pub fn from_folder(folder: &RepoPath, relative: &str) -> RepoPath {
    RepoPath::cleaned(&[folder.as_bytes(), b"/", relative.as_bytes()].concat())
}

/// Returns the first file that exists among those whose paths are `stem` and one of the endings.
pub fn with_ending(files: &dyn Files, stem: &RepoPath, endings: &[&str]) -> Option<RepoPath> {
    let mut paths = endings.iter().map(|ending| RepoPath::cleaned(&[stem.as_bytes(), ending.as_bytes()].concat()));
    paths.find(|path| files.exists(path))
}
