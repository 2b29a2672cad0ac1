//! The paths that can be somebody's work. Only these get a history, and only these does ortak write for anyone.

use std::fmt;
use std::ops::Deref;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::{Error, RepoPath, Result};

/// A path with no part that any filesystem could take for `.git` or `.ortak`. No path leads through a symlink either,
/// since `system::Disk` follows none.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "RepoPath")]
pub struct WorkPath(RepoPath);

impl TryFrom<RepoPath> for WorkPath {
    type Error = Error;

    fn try_from(path: RepoPath) -> Result<Self> {
        if path.is_private() {
            return Err(Error::usage(format!("{path} lies in a folder that git or ortak keeps for itself")));
        }
        Ok(Self(path))
    }
}

impl From<WorkPath> for RepoPath {
    fn from(path: WorkPath) -> Self {
        path.0
    }
}

impl Deref for WorkPath {
    type Target = RepoPath;

    fn deref(&self) -> &RepoPath {
        &self.0
    }
}

impl fmt::Display for WorkPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl RepoPath {
    /// Whether it is or lies in `.git` or `.ortak`, at any depth and in any spelling that git refuses for the first.
    pub fn is_private(&self) -> bool {
        // Windows takes a backslash for a separator, so git checks each side of one.
        self.as_bytes().split(|byte| matches!(byte, b'/' | b'\\')).any(is_private_name)
    }
}

fn is_private_name(name: &[u8]) -> bool {
    // This runs for every call on the mount, and most names can be ruled out without being folded.
    let may_be = name.first().is_some_and(|&first| first == b'.' || !first.is_ascii()) || name.contains(&b'~');
    may_be && matches!(folded_name(name).as_str(), ".git" | "git~1" | ".ortak" | "ortak~1")
}

fn is_invisible(c: char) -> bool {
    matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}')
}

/// Gives the name as NTFS or HFS+ would see it.
pub fn folded_name(name: &[u8]) -> String {
    // git stops reading a name at its first stray byte.
    let visible =
        name.chars().filter(|&c| !is_invisible(c)).take_while(|c| !matches!(c, ':' | '\u{fffd}'..='\u{ffff}'));
    visible.collect::<String>().trim_end_matches([' ', '.']).to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(path: &str) -> postcard::Result<WorkPath> {
        postcard::from_bytes(&postcard::to_stdvec(path).unwrap())
    }

    #[test]
    fn no_spelling_of_a_private_folder_is_work() {
        let names = [".git", ".GIT", ".git. .", "GIT~1", ".git::$INDEX_ALLOCATION", "\u{feff}.g\u{200c}it", "a\\.git"];
        for name in names.into_iter().chain([".ortak", ".Ortak"]) {
            for path in [name.to_owned(), format!("{name}/x"), format!("sub/{name}/x")] {
                assert!(WorkPath::try_from(RepoPath::from(&*path)).is_err() && decoded(&path).is_err(), "{path}");
            }
        }
        for path in [".gitignore", ".github/x", "a.git/x", "git~2", ".ortak.toml", "git/x", "f~"] {
            assert_eq!(decoded(path).unwrap().as_bytes(), path.as_bytes());
        }
    }
}
