//! Reads a file's content from the disk or from `HEAD`, as the weave takes it.

use std::io::Read;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bstr::ByteSlice;
use nix::errno::Errno;

use super::bytes::{Content, token};
use super::ignored_reads::IgnoredReads;
use super::marks::says_it_is_generated;
use crate::rules::weave::{Mode, Weave};
use crate::rules::{Context, RepoPath, Result};
use crate::system::caller::Caller;
use crate::system::config::Config;
use crate::system::git::{Attributes, Checkout, Covered, Entry, Project, Tracked};
use crate::system::{Disk, Fingerprint};

/// How much of each end of a large file goes into its token.
const SAMPLE: u64 = 64 * 1024;

/// An ignored file up to this size is compared with any new file, and a larger one only with those of about its size.
const ALWAYS_COMPARED: u64 = 16 << 10;

/// The covered folder and the project's repository.
pub struct Sources {
    pub disk: Arc<Disk>,
    pub project: Project,
    pub tracked: Tracked,
    pub ignored_reads: IgnoredReads,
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
            attributes: Attributes::default(),
            config,
        })
    }

    /// By the settings, by `linguist-generated`, or else by its own first lines.
    pub fn is_generated(&self, weave: &Weave) -> bool {
        let path = &weave.shape().path;
        self.config.is_generated(path)
            || self.attributes.is_generated(&self.disk, path).unwrap_or_else(|| says_it_is_generated(weave))
    }

    /// Whether the content of a new file of this size comes from an ignored file that its writer's session has read.
    pub fn is_copy_of_ignored(&self, content: &Content, size: u64, writer: &Caller) -> bool {
        self.ignored_reads.by(writer).iter().any(|path| {
            let is_near = |found: Fingerprint| found.size <= ALWAYS_COMPARED || found.size.abs_diff(size) <= size / 2;
            *path != content.snapshot.path
                && self.disk.fingerprint(path).is_ok_and(is_near)
                && self.on_disk(path).is_ok_and(|(original, _)| content.is_copy_of(&original))
                && self.tracked.is_ignored(path)
        })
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
    pub fn checked_out(&self, path: &RepoPath, entry: Option<Entry>) -> Result<Content> {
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
}
