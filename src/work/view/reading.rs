//! The contents of a view's files.
//!
//! A file is read from the disk for as long as it hasn't changed there. After that a tracked one comes from git, and an
//! ignored one from the view's standstill.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use bstr::ByteSlice;
use git2::Oid;
use nix::errno::Errno;
use nix::sys::stat::fstat;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::spec::{Item, Version};
use super::still::{Found, Source, Still};
use crate::rules::weave::Mode;
use crate::rules::{Context, Error, RepoPath, Result};
use crate::system::git::{self, Checkout};
use crate::system::{AsOid, Fingerprint, syscalls};

/// No other lock is taken while one of these is held.
#[derive(Default)]
pub struct Reading {
    /// The daemon has none, since a filter that git ran for it would be outside the host's sandbox.
    git: Option<Git>,
    /// git may delete a pack while a program in the view has it mapped.
    packs: Mutex<FxHashMap<RepoPath, Arc<File>>>,
    /// The tracked files that have had to come from git.
    from_git: Mutex<FxHashMap<RepoPath, Arc<[u8]>>>,
    /// The tracked files that have been read, while anyone wants to know.
    noted: Mutex<Option<BTreeSet<RepoPath>>>,
}

struct Git {
    checkout: Checkout,
    scratch: PathBuf,
    /// This is held while git makes the index.
    index: Mutex<Option<Version>>,
}

impl Reading {
    pub fn with_git(checkout: Checkout, scratch: PathBuf) -> Self {
        Self { git: Some(Git { checkout, scratch, index: Mutex::default() }), ..Self::default() }
    }
}

impl Git {
    /// It starts from the checkout's index, whose times spare git from reading every file.
    fn index(&self, commit: Option<Oid>) -> Result<Version> {
        let mut made = self.index.lock();
        if let Some(version) = &*made {
            return Ok(version.clone());
        }
        let copy = self.scratch.join("index");
        if let Ok(bytes) = fs::read(self.checkout.git_dir.join("index")) {
            fs::write(&copy, bytes)?;
        }
        let mut git = self.checkout.git();
        git.env("GIT_INDEX_FILE", &copy);
        git.args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "read-tree"]);
        match commit {
            Some(commit) => git.args(["--reset", "-i", "--no-recurse-submodules", &commit.to_string()]),
            None => git.arg("--empty"),
        };
        git::run(&mut git)?;
        Ok(made.insert(Version { mode: Mode::from_bits(0o644), bytes: fs::read(copy)?.into() }).clone())
    }
}

fn part(bytes: &[u8], offset: u64, length: usize) -> Vec<u8> {
    let rest = bytes.get(offset as usize..).unwrap_or_default();
    rest[..length.min(rest.len())].to_vec()
}

/// Returns `None` unless the file is as `is_right` wants it once it has been read.
fn read_checked(
    file: &File,
    size: u64,
    offset: u64,
    length: usize,
    is_right: impl Fn(&Fingerprint) -> bool,
) -> Option<Vec<u8>> {
    let wanted = size.saturating_sub(offset).min(length as u64) as usize;
    let mut bytes = Vec::with_capacity(wanted);
    while bytes.len() < wanted {
        let position = offset + bytes.len() as u64;
        if syscalls::read_more(file, &mut bytes, position).ok()? == 0 {
            return None;
        }
    }
    bytes.truncate(wanted);
    is_right(&Fingerprint::from(&fstat(file).ok()?)).then_some(bytes)
}

impl Still {
    /// Returns all of a file, or a symlink's target.
    pub fn content(&self, path: &RepoPath, found: &Found) -> Result<Vec<u8>> {
        self.read(path, found, 0, usize::try_from(found.stat.size).unwrap_or(usize::MAX))
    }

    /// Returns the content of the file at a path, if there is one.
    pub fn file(&self, path: &RepoPath) -> Result<Option<Vec<u8>>> {
        match self.find(path)? {
            Some(found) if found.stat.is_file() => self.content(path, &found).map(Some),
            _ => Ok(None),
        }
    }

    pub fn read(&self, path: &RepoPath, found: &Found, offset: u64, length: usize) -> Result<Vec<u8>> {
        if matches!(found.source, Source::Bytes(_) | Source::Unchanged(_))
            && let Some(noted) = &mut *self.reading.noted.lock()
            && !path.is_private()
        {
            noted.insert(path.clone());
        }
        match &found.source {
            Source::Folder => Err(Errno::EISDIR.into()),
            Source::Bytes(bytes) => Ok(part(bytes, offset, length)),
            Source::Object if found.stat.is_symlink() => self.read_from_disk(path, &found.stat),
            Source::Object => self.read_object(path, offset, length),
            Source::Unchanged(blob) => self.read_committed(path, &found.stat, *blob, offset, length),
            Source::Ignored(place, was) => {
                let bytes = if was.is_symlink() {
                    self.ignored_link(place, was)
                } else {
                    self.read_ignored(place, was, offset, length)?
                };
                bytes.ok_or_else(|| self.spoil(path))
            }
        }
    }

    /// Runs `work`, and also returns the tracked files that were read meanwhile. The kernel reads each only once.
    pub fn noting_reads<T>(&self, work: impl FnOnce() -> T) -> (T, BTreeSet<RepoPath>) {
        *self.reading.noted.lock() = Some(BTreeSet::new());
        let result = work();
        (result, self.reading.noted.lock().take().unwrap_or_default())
    }

    fn spoil(&self, path: &RepoPath) -> Error {
        self.incidents.lock().spoiled.insert(path.clone());
        Errno::EIO.into()
    }

    fn open_on_disk(&self, path: &RepoPath) -> Result<File> {
        let (disk, place) = self.place(path).ok_or(Errno::ENOENT)?;
        // It may have become a named pipe, whose open would wait.
        Ok(disk.open_at(&place, nix::fcntl::OFlag::O_RDONLY | nix::fcntl::OFlag::O_NONBLOCK)?.into())
    }

    /// Returns whatever the disk has now. `stat` says whether that is a symlink.
    pub(super) fn read_from_disk(&self, path: &RepoPath, stat: &Fingerprint) -> Result<Vec<u8>> {
        if stat.is_symlink() {
            let (disk, place) = self.place(path).ok_or(Errno::ENOENT)?;
            return disk.read_link(&place);
        }
        let mut bytes = Vec::new();
        self.open_on_disk(path)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn read_object(&self, path: &RepoPath, offset: u64, length: usize) -> Result<Vec<u8>> {
        let known = self.reading.packs.lock().get(path).cloned();
        let file = match known {
            Some(file) => file,
            None => Arc::new(self.open_on_disk(path)?),
        };
        if path.parent().name() == b"pack" {
            self.reading.packs.lock().insert(path.clone(), Arc::clone(&file));
        }
        let mut bytes = vec![0; length];
        let count = file.read_at(&mut bytes, offset)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    fn read_committed(
        &self,
        path: &RepoPath,
        was: &Fingerprint,
        blob: Oid,
        offset: u64,
        length: usize,
    ) -> Result<Vec<u8>> {
        if !was.is_symlink()
            && let Ok(file) = self.open_on_disk(path)
            && let Some(bytes) = read_checked(&file, was.size, offset, length, |now| now == was)
        {
            return Ok(bytes);
        }
        let known = self.reading.from_git.lock().get(path).cloned();
        let bytes = match known {
            Some(bytes) => bytes,
            None => self.checked_out(path, blob, Mode::from_bits(was.mode))?.into(),
        };
        if bytes.len() as u64 != was.size {
            // The kernel has been told the size, and would cut the file or pad it.
            return Err(self.spoil(path));
        }
        self.reading.from_git.lock().insert(path.clone(), Arc::clone(&bytes));
        Ok(part(&bytes, offset, length))
    }

    /// Returns `None` where the file can't be had as it was.
    fn read_ignored(&self, path: &RepoPath, was: &Fingerprint, offset: u64, length: usize) -> Result<Option<Vec<u8>>> {
        let on_disk = match self.open_on_disk(path) {
            Err(error) if error.is(Errno::EACCES) => return Err(error),
            opened => opened.ok(),
        };
        if let Some(file) = &on_disk
            && let Some(bytes) = read_checked(file, was.size, offset, length, |now| now == was)
        {
            return Ok(Some(bytes));
        }
        // A link or a rename moves only the inode's time.
        let has_same_content = |now: &Fingerprint| now.size == was.size && now.modified == was.modified;
        if let Some(file) = self.earlier.as_ref().and_then(|earlier| earlier.content(was))
            && let Some(bytes) = read_checked(&file, was.size, offset, length, has_same_content)
        {
            return Ok(Some(bytes));
        }
        let Some(file) = on_disk else { return Ok(None) };
        Ok(read_checked(&file, was.size, offset, length, |now| now.ino == was.ino && has_same_content(now)))
    }

    fn ignored_link(&self, path: &RepoPath, was: &Fingerprint) -> Option<Vec<u8>> {
        let (disk, place) = self.place(path)?;
        let target = disk.read_link(&place);
        if disk.fingerprint(&place).is_ok_and(|now| now.ino == was.ino && now.modified == was.modified) {
            return target.ok();
        }
        self.earlier.as_ref()?.link_target(was)
    }

    /// Returns the content of an item that only git can give.
    pub(super) fn version_from_git(&self, path: &RepoPath, item: &Item) -> Result<Option<Version>> {
        match item {
            Item::Blob(blob, mode) => {
                Ok(Some(Version { mode: *mode, bytes: self.checked_out(path, blob.oid()?, *mode)?.into() }))
            }
            Item::Index => self.reading.git.as_ref().map(|git| git.index(self.commit)).transpose(),
            _ => Ok(None),
        }
    }

    pub(super) fn checked_out(&self, path: &RepoPath, blob: Oid, mode: Mode) -> Result<Vec<u8>> {
        if mode == Mode::Symlink {
            return self.sources.project.blob(blob);
        }
        let is_in_submodule = self.sources.project.submodule_of(self.commit, path).is_some();
        let checkout = match &self.reading.git {
            Some(git) if !is_in_submodule => &git.checkout,
            _ => return self.checked_out_without_git(path, blob),
        };
        let mut git = checkout.git();
        git.args(["cat-file", "--filters", "--path"]).arg(path.as_path()).arg(blob.to_string());
        git::run(&mut git).context(format_args!("can't check {path} out for a view"))
    }

    /// The size that git's index has recorded shows whether a filter has changed the blob, and if so whether to CRLF.
    fn checked_out_without_git(&self, path: &RepoPath, blob: Oid) -> Result<Vec<u8>> {
        let bytes = self.sources.project.blob(blob)?;
        let Some(size) = self.sources.project.checked_out_size(path, blob).filter(|&size| size != 0) else {
            return if self.may_be_filtered(path)? { Err(self.spoil(path)) } else { Ok(bytes) };
        };
        if size == bytes.len() as u64 {
            return Ok(bytes);
        }
        let converted = bytes.replace("\n", "\r\n");
        if size == converted.len() as u64 { Ok(converted) } else { Err(self.spoil(path)) }
    }

    fn may_be_filtered(&self, path: &RepoPath) -> Result<bool> {
        let mut folder = path.clone();
        while !folder.is_root() {
            folder = folder.parent();
            if let Some(entry) = self.sources.project.entry(self.commit, &folder.join(b".gitattributes"))? {
                let rules = self.sources.project.blob(entry.oid)?;
                if ["filter", "crlf", "ident", "encoding"].iter().any(|word| rules.contains_str(word)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
