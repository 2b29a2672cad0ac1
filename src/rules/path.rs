//! A path inside the checkout, as bytes.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize, Serializer};

use super::{Error, Result, text};

/// Works `.` and `..` out of an absolute path, without looking at the disk.
pub fn normalize(path: &Path) -> PathBuf {
    let mut whole = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => {
                whole.pop();
            }
            part => whole.push(part),
        }
    }
    whole
}

/// A path relative to the checkout's root, with no `.`, `..` or empty part, so it can't lead out of the checkout. The
/// root is the empty path.
///
/// It may lie in `.git` or `.ortak`, which the mount serves too. A path at which ortak itself may be asked to write is
/// a [`WorkPath`](super::WorkPath).
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "BString")]
pub struct RepoPath(BString);

fn is_name(part: &[u8]) -> bool {
    !matches!(part, b"" | b"." | b"..") && !part.contains(&0)
}

fn is_inside(path: &[u8]) -> bool {
    path.is_empty() || path.split(|&byte| byte == b'/').all(is_name)
}

impl RepoPath {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let bytes = bytes.into();
        if !is_inside(&bytes) {
            return Err(Error::usage(format!("{} isn't a plain path inside the checkout", text::line(&bytes))));
        }
        Ok(Self(bytes.into()))
    }

    /// The path that a piece of text may mean. Extra slashes and `.` are dropped, and `..` stops at the root.
    pub fn cleaned(text: &[u8]) -> Self {
        let mut names = Vec::new();
        for part in text.split(|&byte| byte == b'/') {
            if part == b".." {
                names.pop();
            } else if is_name(part) {
                names.push(part);
            }
        }
        Self(names.join(&b'/').into())
    }

    pub fn root() -> Self {
        Self::default()
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    /// The result is never above this folder. With nothing to add, it is the bound at which the paths below this folder
    /// start in a sorted collection.
    #[must_use]
    pub fn join(&self, rest: &[u8]) -> Self {
        if !is_inside(rest) {
            return self.join(Self::cleaned(rest).as_bytes());
        }
        if self.is_root() { Self(rest.into()) } else { Self([self.as_bytes(), b"/", rest].concat().into()) }
    }

    /// Gives the last part of the path.
    pub fn name(&self) -> &[u8] {
        self.0.rsplit_once_str("/").map_or(&self.0, |(_, name)| name)
    }

    /// The root is its own parent.
    #[must_use]
    pub fn parent(&self) -> Self {
        self.0.rsplit_once_str("/").map_or_else(Self::root, |(parent, _)| Self(parent.into()))
    }

    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|&byte| byte == b'/').filter(|part| !part.is_empty())
    }

    /// Whether a program's argument could mean this path, from whichever folder it was started in.
    pub fn may_be_named_by(&self, argument: &[u8]) -> bool {
        let named = Self::cleaned(argument);
        if argument.starts_with(b"/") { named.ends_with(self) } else { self.ends_with(&named) }
    }

    fn ends_with(&self, end: &Self) -> bool {
        !end.is_root() && self.as_path().ends_with(end.as_path())
    }

    /// What follows `folder`, when this is that folder or lies under it.
    pub fn below(&self, folder: &Self) -> Option<&[u8]> {
        match self.0.strip_prefix(folder.as_bytes())? {
            rest if folder.is_root() || rest.is_empty() => Some(rest),
            rest => rest.strip_prefix(b"/"),
        }
    }

    /// One shell word that names this path, safe to print and to paste.
    pub fn quoted(&self) -> String {
        let dashed = if self.0.starts_with(b"-") { "./" } else { "" };
        text::shell_word(&[dashed.as_bytes(), &self.0].concat())
    }
}

impl From<&str> for RepoPath {
    fn from(path: &str) -> Self {
        Self::cleaned(path.as_bytes())
    }
}

impl TryFrom<BString> for RepoPath {
    type Error = Error;

    fn try_from(bytes: BString) -> Result<Self> {
        Self::new(bytes)
    }
}

/// The text is safe for a terminal, since control characters and stray bytes are escaped.
impl fmt::Display for RepoPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&text::line(&self.0))
    }
}

impl Serialize for RepoPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        text::serialize_bytes(&self.0, serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leads_out_of_the_checkout() {
        for bad in ["..", "../a", "a/../../b", "/etc/passwd", "a//b", "a/", "./a", "a\0b"] {
            assert!(RepoPath::new(bad).is_err(), "{bad}");
            assert!(postcard::from_bytes::<RepoPath>(&postcard::to_stdvec(bad).unwrap()).is_err(), "{bad}");
        }
        assert_eq!(RepoPath::new("..a/b..").unwrap().as_bytes(), b"..a/b..");
        assert_eq!(RepoPath::cleaned(b"/../a/./b/../c/").as_bytes(), b"a/c");
        assert_eq!(RepoPath::from("a").join(b"../../b").as_bytes(), b"a/b");
    }
}
