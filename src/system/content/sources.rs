//! Reads a file's content from the disk or from `HEAD`, as the weave takes it.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bstr::ByteSlice;
use nix::errno::Errno;

use super::bytes::{Content, token};
use super::definitions::Definitions;
use super::ignored_reads::IgnoredReads;
use super::marks::says_it_is_generated;
use crate::rules::weave::{Mode, Weave};
use crate::rules::{Context, LIMITS, RepoPath, Result};
use crate::system::caller::Caller;
use crate::system::config::Config;
use crate::system::git::{Attributes, Checkout, Covered, Entry, Project, Tracked};
use crate::system::{Disk, Fingerprint};

/// How much of each end of a large file goes into its token.
const SAMPLE: u64 = 64 * 1024;

/// The covered folder and the project's repository.
pub struct Sources {
    pub disk: Arc<Disk>,
    pub project: Project,
    pub tracked: Tracked,
    pub ignored_reads: IgnoredReads,
    pub definitions: Definitions,
    attributes: Attributes,
    config: Arc<Config>,
}

impl Sources {
    pub fn open(checkout: &Checkout, covered: &Covered, config: Arc<Config>) -> Result<Self> {
        let disk = Arc::new(Disk::open(&covered.paths.root)?);
        let tracked = Tracked::new(covered, disk.clone(), &config)?.with_submodules(checkout);
        let project = Project::open(&covered.paths)?.with_submodules(checkout, disk.clone());
        Ok(Self {
            disk,
            project,
            tracked,
            ignored_reads: IgnoredReads::default(),
            definitions: Definitions::default(),
            attributes: Attributes::default(),
            config,
        })
    }

    /// A file is generated if the settings say so. Otherwise `linguist-generated` decides, or else its own first lines.
    pub fn is_generated(&self, weave: &Weave) -> bool {
        let path = &weave.shape().path;
        self.config.is_generated(path)
            || self.attributes.is_generated(&self.disk, path).unwrap_or_else(|| says_it_is_generated(weave))
    }

    /// Whether the content of a new file of this size comes from an ignored file that its writer's session has read.
    pub fn is_copy_of_ignored(&self, content: &Content, size: u64, writer: &Caller) -> bool {
        self.ignored_reads.by(writer).iter().any(|path| {
            *path != content.snapshot.path
                && self.is_worth_comparing(path, size)
                && self.on_disk(path).is_ok_and(|(original, _)| content.is_copy_of(&original))
                && self.tracked.is_ignored(path)
        })
    }

    /// A small file is compared with any new one, and a larger file only with those of about its size.
    fn is_worth_comparing(&self, path: &RepoPath, size: u64) -> bool {
        let Ok(found) = self.disk.fingerprint(path) else { return false };
        found.size <= LIMITS.always_compared || found.size.abs_diff(size) <= size / 2
    }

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
    pub fn reader(&self, path: &RepoPath, found: &Fingerprint) -> Result<std::fs::File> {
        match self.disk.reader(path) {
            Err(error) if error.errno() == Errno::EACCES && found.mode & libc::S_IRUSR == 0 => {
                self.disk.reader_despite_mode(path, found.mode)
            }
            opened => opened,
        }
    }

    /// The content of an open regular file, as it would be at `path`.
    pub fn read_open(&self, path: &RepoPath, file: &std::fs::File, found: &Fingerprint) -> Result<Content> {
        let mode = Mode::from_bits(found.mode);
        let limit = self.config.max_file_bytes();
        if found.size <= limit {
            let mut bytes = Vec::with_capacity(found.size as usize + 1);
            file.take(limit + 1).read_to_end(&mut bytes)?;
            return Ok(Content::new(path, mode, bytes));
        }
        let mut ends = vec![0; 2 * SAMPLE as usize];
        let (first, last) = ends.split_at_mut(SAMPLE as usize);
        // A read is short only if the file has just shrunk, which its next fingerprint will show.
        let _ = file.read_at(first, 0)?;
        let _ = file.read_at(last, found.size.saturating_sub(SAMPLE))?;
        Ok(Content::large(path, mode, &format!("{}:{}", found.size, token(&ends)), found.modified))
    }

    /// A blob as git would check it out. The daemon can't run git's filters, so where the file differs
    /// from the blob it relies on what the index recorded.
    pub fn checked_out(&self, path: &RepoPath, entry: Option<Entry>) -> Result<Content> {
        let Some(Entry { oid, mode }) = entry else { return Ok(Content::absent(path)) };
        let mode = Mode::from_bits(mode);
        let size = self.project.blob_size(oid)?;
        let found = self.disk.fingerprint(path)?;
        let blob = if size > self.config.max_file_bytes() { None } else { Some(self.project.blob(oid)?) };

        if found.is_file() {
            let is_as_stored = blob.as_ref().is_some_and(|blob| size == found.size && self.holds(path, blob));
            if !is_as_stored && self.project.index_vouches(path, oid, &found) {
                let (mut content, _) = self.on_disk(path)?;
                content.snapshot.mode = Some(mode);
                return Ok(content);
            }
        }
        let Some(blob) = blob else { return Ok(Content::large(path, mode, &oid.to_string(), (0, 0))) };

        // The file has been edited since, but the size that the index recorded can still show that git gave it CRLF.
        if size != found.size && !blob.contains(&b'\r') && self.starts_with_crlf_line(path) {
            let converted = blob.replace("\n", "\r\n");
            if self.project.checked_out_size(path, oid) == Some(converted.len() as u64) {
                return Ok(Content::new(path, mode, converted));
            }
        }
        Ok(Content::new(path, mode, blob))
    }

    fn holds(&self, path: &RepoPath, bytes: &[u8]) -> bool {
        self.on_disk(path).is_ok_and(|(content, _)| content.bytes() == Some(bytes))
    }

    fn starts_with_crlf_line(&self, path: &RepoPath) -> bool {
        let Ok(file) = self.disk.reader(path) else { return false };
        let first_line = BufReader::new(file.take(SAMPLE)).split(b'\n').next();
        matches!(first_line, Some(Ok(line)) if line.ends_with(b"\r"))
    }
}
