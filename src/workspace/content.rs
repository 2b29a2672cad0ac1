//! Reads a file's content from the disk, from `HEAD` or from the journal, as the weave takes it.

use std::io::Read;
use std::os::unix::fs::FileExt;

use bstr::ByteSlice;
use nix::errno::Errno;
use sha1::{Digest, Sha1};

use super::Workspace;
use crate::base::{Context, Error, Fingerprint, RepoPath, Result};
use crate::git::Entry;
use crate::weave::{Body, Mode, Snapshot};

/// Starts the token of a file whose content is too large to keep.
const LARGE: &str = "large:";

/// How much of each end of such a file goes into its token.
const SAMPLE: u64 = 64 * 1024;

/// What the state folder must have free beyond a change itself, for SQLite's log.
const ROOM: u64 = 1 << 20;

#[derive(Debug, Clone)]
pub struct Content {
    pub snapshot: Snapshot,
    /// The bytes that a token stands for, where they are small enough to keep.
    pub(super) blob: Option<Vec<u8>>,
}

pub(super) fn token(bytes: &[u8]) -> String {
    hex::encode(Sha1::digest(bytes))
}

impl Content {
    pub fn absent(path: &RepoPath) -> Self {
        Snapshot::absent(path.clone()).into()
    }

    pub fn new(path: &RepoPath, mode: Mode, bytes: Vec<u8>) -> Self {
        let (body, blob) =
            if Body::is_text(&bytes) { (Body::Text(bytes), None) } else { (Body::Whole(token(&bytes)), Some(bytes)) };
        Self { snapshot: Snapshot { path: path.clone(), mode: Some(mode), body }, blob }
    }

    /// `identity` tells this content from others; `when` tells two saves of it apart.
    pub(super) fn large(path: &RepoPath, mode: Mode, identity: &str, when: (i64, i64)) -> Self {
        Snapshot {
            path: path.clone(),
            mode: Some(mode),
            body: Body::Whole(format!("{LARGE}{identity}@{}.{}", when.0, when.1)),
        }
        .into()
    }

    /// Whether a weave's line stands for a file that was too large to keep.
    pub fn is_large(line: &[u8]) -> bool {
        line.starts_with(LARGE.as_bytes()) && !line.ends_with(b"\n")
    }

    /// Whether both are large and differ in no more than their times.
    pub(super) fn looks_like(&self, other: &[u8]) -> bool {
        let Body::Whole(token) = &self.snapshot.body else { return false };
        token.split_once('@').is_some_and(|(identity, _)| {
            other.split_once_str("@").is_some_and(|(other, _)| other == identity.as_bytes())
        })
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

    /// `None` for a large file.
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

impl Workspace {
    /// The fingerprint is taken first, so that a change made meanwhile is noticed later.
    pub fn on_disk(&self, path: &RepoPath) -> Result<(Content, Fingerprint)> {
        let found = self.disk.fingerprint(path)?;
        let content = if !found.is_file() {
            Content::absent(path)
        } else if found.is_symlink() {
            Content::new(path, Mode::Symlink, self.disk.read_link(path)?)
        } else {
            self.read_open(path, &self.reader(path, &found)?, &found).context(format_args!("can't read {path}"))?
        };
        Ok((content, found))
    }

    /// A file that its owner may not read is still the owner's to write, move or delete.
    fn reader(&self, path: &RepoPath, found: &Fingerprint) -> Result<std::fs::File> {
        match self.disk.reader(path) {
            Err(error) if error.errno() == Errno::EACCES && found.mode & libc::S_IRUSR == 0 => {
                self.disk.reader_despite_mode(path, found.mode)
            }
            opened => opened,
        }
    }

    fn read_open(&self, path: &RepoPath, file: &std::fs::File, found: &Fingerprint) -> Result<Content> {
        let (mode, limit) = (Mode::from_bits(found.mode), self.config.max_file_bytes());
        if found.size <= limit {
            let mut bytes = Vec::with_capacity(found.size as usize + 1);
            file.take(limit + 1).read_to_end(&mut bytes)?;
            return Ok(Content::new(path, mode, bytes));
        }
        let mut ends = vec![0; 2 * SAMPLE as usize];
        let (first, last) = ends.split_at_mut(SAMPLE as usize);
        let _ = (file.read_at(first, 0)?, file.read_at(last, found.size.saturating_sub(SAMPLE))?);
        Ok(Content::large(path, mode, &format!("{}:{}", found.size, token(&ends)), found.modified))
    }

    /// A blob as git would check it out. The daemon can't run git's filters, so where the file differs
    /// from the blob it relies on what the index recorded.
    pub(super) fn checked_out(&self, path: &RepoPath, entry: Option<Entry>) -> Result<Content> {
        let Some(Entry { oid, mode }) = entry else { return Ok(Content::absent(path)) };
        let (mode, size, found) = (Mode::from_bits(mode), self.project.blob_size(oid)?, self.disk.fingerprint(path)?);
        let is_large = size > self.config.max_file_bytes();
        let blob = (!is_large).then(|| self.project.blob(oid)).transpose()?;
        let is_as_stored =
            || size == found.size && self.on_disk(path).is_ok_and(|(content, _)| content.bytes() == blob.as_deref());
        if found.is_file() && (is_large || !is_as_stored()) && self.project.index_vouches(path, oid, &found) {
            let (mut content, _) = self.on_disk(path)?;
            content.snapshot.mode = Some(mode);
            return Ok(content);
        }
        let Some(blob) = blob else { return Ok(Content::large(path, mode, &oid.to_string(), (0, 0))) };
        let has_dos_lines = || {
            self.disk.reader(path).is_ok_and(|file| {
                std::io::BufRead::split(std::io::BufReader::new(file.take(SAMPLE)), b'\n')
                    .flatten()
                    .next()
                    .is_some_and(|line| line.ends_with(b"\r"))
            })
        };
        if size != found.size && !blob.contains(&b'\r') && has_dos_lines() {
            let converted = blob.replace("\n", "\r\n");
            if self.project.checked_out_size(path, oid) == Some(converted.len() as u64) {
                return Ok(Content::new(path, mode, converted));
            }
        }
        Ok(Content::new(path, mode, blob))
    }

    /// A snapshot's bytes, or `None` where they were too large to keep.
    pub fn bytes_of(&self, snapshot: Snapshot) -> Result<Option<Vec<u8>>> {
        match snapshot.body {
            Body::Text(text) => Ok(Some(text)),
            Body::Whole(token) => self.journal.blob(&token),
        }
    }

    pub(super) fn keep_blob(&self, content: &Content) -> Result<()> {
        match (&content.snapshot.body, &content.blob) {
            (Body::Whole(token), Some(blob)) => self.journal.add_blob(token, blob),
            _ => Ok(()),
        }
    }

    /// Asked before a file changes, since a change that can't be journaled must not be made.
    pub(super) fn check_room(&self, bytes: u64) -> Result<()> {
        // The content of a large file isn't kept, and deleting one may be how room is made.
        let needed = ROOM + if bytes > self.config.max_file_bytes() { 0 } else { 2 * bytes };
        let is_full = || -> Result<bool> {
            let room = nix::sys::statvfs::fstatvfs(self.store.root())?;
            Ok(room.blocks() > 0 && room.blocks_available().saturating_mul(room.fragment_size()) < needed)
        };
        // SQLite's log may be what has taken the room.
        if is_full()? && (self.journal.empty_log(false).is_err() || is_full()?) {
            let cause = "the disk that holds ortak's state folder is full, so this change can't be journaled";
            return Err(
                Error::with_errno(Errno::ENOSPC, cause).hint("Make room there, then try again. Nothing was changed.")
            );
        }
        Ok(())
    }
}
