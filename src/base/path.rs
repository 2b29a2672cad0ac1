//! A path inside the checkout, as bytes.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize, Serializer};

use super::text;

/// Works `.` and `..` out of an absolute path, without looking at the disk.
pub fn normalize(path: &Path) -> PathBuf {
    let mut whole = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(whole.pop()),
            part => whole.push(part),
        }
    }
    whole
}

/// Relative to the checkout's root, with no `.`, `..` or empty part. The root is the empty path.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct RepoPath(BString);

impl RepoPath {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(BString::new(bytes.into()))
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

    #[must_use]
    pub fn join(&self, name: &[u8]) -> Self {
        if self.is_root() { Self::new(name) } else { Self::new([self.as_bytes(), b"/", name].concat()) }
    }

    /// The last part.
    pub fn name(&self) -> &[u8] {
        self.0.rsplit_once_str("/").map_or(&self.0, |(_, name)| name)
    }

    /// The root is its own parent.
    #[must_use]
    pub fn parent(&self) -> Self {
        self.0.rsplit_once_str("/").map_or_else(Self::root, |(parent, _)| Self::new(parent))
    }

    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|&byte| byte == b'/').filter(|part| !part.is_empty())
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
        Self::new(path)
    }
}

/// Safe for a terminal: control characters and stray bytes are escaped.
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
