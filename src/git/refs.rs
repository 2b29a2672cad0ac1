//! Resolves `HEAD` from git's files, since libgit2 would open them through the mount.

use bstr::{BString, ByteSlice};
use git2::Oid;
use parking_lot::Mutex;

use super::Checkout;
use super::folder::Folder;
use crate::base::{Error, Fingerprint, Result};

/// git's own limit on a chain of symbolic refs.
const MAX_DEPTH: usize = 5;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Head {
    /// `None` before the first commit.
    pub commit: Option<Oid>,
    /// The short name, such as `main`; `None` when detached.
    pub branch: Option<BString>,
}

pub(super) struct Refs {
    git_dir: Folder,
    common_dir: Folder,
    /// The last answer from `packed-refs`, with that file's fingerprint and the name asked for.
    packed: Mutex<(Fingerprint, Vec<u8>, Option<Oid>)>,
}

impl Refs {
    pub fn open(checkout: &Checkout) -> Result<Self> {
        Ok(Self {
            git_dir: Folder::open(&checkout.git_dir)?,
            common_dir: Folder::open(&checkout.common_dir)?,
            packed: Mutex::default(),
        })
    }

    pub fn head(&self) -> Result<Head> {
        let damaged =
            || Error::new("can't tell which commit git's HEAD names").hint("Check the repository with `git status`.");
        let mut value = self.git_dir.read(b"HEAD")?.ok_or_else(damaged)?;
        let mut branch = None;
        for _ in 0..=MAX_DEPTH {
            let Some(name) = value.strip_prefix(b"ref:").map(<[u8]>::trim_ascii) else {
                return Ok(Head { commit: Some(parse_oid(&value).ok_or_else(damaged)?), branch });
            };
            if !name.starts_with(b"refs/") || name.contains_str("..") {
                break;
            }
            branch = Some(name.strip_prefix(b"refs/heads/").unwrap_or(name).into());
            match self.common_dir.read(name)? {
                Some(next) => value = next,
                None => return Ok(Head { commit: self.packed(name)?, branch }),
            }
        }
        Err(damaged())
    }

    /// Whether a branch or a tag has this short name.
    pub fn exists(&self, name: &[u8]) -> bool {
        let exists = |name: Vec<u8>| {
            self.common_dir.read(&name).is_ok_and(|value| value.is_some())
                || self.packed(&name).is_ok_and(|value| value.is_some())
        };
        !name.contains_str("..")
            && ["refs/heads/", "refs/tags/"].iter().any(|kind| exists([kind.as_bytes(), name].concat()))
    }

    fn packed(&self, name: &[u8]) -> Result<Option<Oid>> {
        let fingerprint = self.common_dir.fingerprint("packed-refs");
        let mut last = self.packed.lock();
        if last.0 != fingerprint || last.1 != name {
            let refs = self.common_dir.read(b"packed-refs")?.unwrap_or_default();
            let line = refs.lines().find(|line| line.split_once_str(" ").is_some_and(|(_, listed)| listed == name));
            *last = (fingerprint, name.to_vec(), line.and_then(parse_oid));
        }
        Ok(last.2)
    }
}

/// The object name at the start of `text`.
pub(super) fn parse_oid(text: &[u8]) -> Option<Oid> {
    Oid::from_str(text.get(..40)?.to_str().ok()?).ok()
}
