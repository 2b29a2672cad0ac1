//! One state of a file: a snapshot for the weave, and the bytes that its token may stand for.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bstr::ByteSlice;
use sha1::{Digest, Sha1};

use crate::rules::RepoPath;
use crate::rules::weave::{Body, Mode, Snapshot, Weave};

/// The token of a file whose content is too large to keep starts with this.
const LARGE: &str = "large:";

#[derive(Debug, Clone)]
pub struct Content {
    pub snapshot: Snapshot,
    /// The bytes that a token stands for, where they are small enough to keep.
    blob: Option<Vec<u8>>,
}

pub fn token(bytes: &[u8]) -> String {
    hex::encode(Sha1::digest(bytes))
}

impl Content {
    pub fn absent(path: &RepoPath) -> Self {
        Snapshot::absent(path.clone()).into()
    }

    pub fn new(path: &RepoPath, mode: Mode, bytes: Vec<u8>) -> Self {
        let path = path.clone();
        let mode = Some(mode);
        if Body::is_text(&bytes) {
            Self { snapshot: Snapshot { path, mode, body: Body::Text(bytes) }, blob: None }
        } else {
            Self { snapshot: Snapshot { path, mode, body: Body::Whole(token(&bytes)) }, blob: Some(bytes) }
        }
    }

    /// `identity` tells this content from others, and `modified` tells two saves of it apart.
    pub fn large(path: &RepoPath, mode: Mode, identity: &str, modified: (i64, i64)) -> Self {
        let (seconds, nanoseconds) = modified;
        let body = Body::Whole(format!("{LARGE}{identity}@{seconds}.{nanoseconds}"));
        Snapshot { path: path.clone(), mode: Some(mode), body }.into()
    }

    /// Whether a weave's line stands for a file that was too large to keep.
    pub fn is_large(line: &[u8]) -> bool {
        line.starts_with(LARGE.as_bytes()) && !line.ends_with(b"\n")
    }

    /// When the large file that this token stands for was last modified.
    pub fn large_time(token: &str) -> Option<SystemTime> {
        let (_, modified) = token.rsplit_once('@')?;
        let (seconds, nanoseconds) = modified.split_once('.')?;
        UNIX_EPOCH.checked_add(Duration::new(seconds.parse().ok()?, nanoseconds.parse().ok()?))
    }

    /// Whether it and the weave are one large file, and differ in no more than their times.
    pub fn looks_like(&self, weave: &Weave) -> bool {
        let Body::Whole(token) = &self.snapshot.body else { return false };
        let Some((identity, _)) = token.split_once('@') else { return false };
        let Some(&line) = weave.live().first() else { return false };
        weave.text(line).split_once_str("@").is_some_and(|(other, _)| other == identity.as_bytes())
    }

    /// Takes what the journal must keep beside the weave: a token, and the bytes that it stands for.
    pub fn take_blob(&mut self) -> Option<(String, Vec<u8>)> {
        let Body::Whole(token) = &self.snapshot.body else { return None };
        Some((token.clone(), self.blob.take()?))
    }

    #[must_use]
    pub fn at(mut self, path: &RepoPath) -> Self {
        self.snapshot.path = path.clone();
        self
    }

    pub fn into_bytes(self) -> Option<Vec<u8>> {
        match self.snapshot.body {
            Body::Text(text) => Some(text),
            Body::Whole(_) => self.blob,
        }
    }

    /// Returns `None` for a large file.
    pub fn bytes(&self) -> Option<&[u8]> {
        match &self.snapshot.body {
            Body::Text(text) => Some(text),
            Body::Whole(_) => self.blob.as_deref(),
        }
    }
}

impl From<Snapshot> for Content {
    fn from(snapshot: Snapshot) -> Self {
        Self { snapshot, blob: None }
    }
}
