//! A standstill's log, and how a view reads it while the daemon adds to it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::rules::{RepoPath, Result};
use crate::system::{Disk, Fingerprint};

pub const LOG: &str = "log";

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub path: RepoPath,
    pub was: Fingerprint,
}

pub struct Parsed<'a> {
    pub records: Vec<Record>,
    /// The start of a record that is still being written.
    rest: &'a [u8],
}

pub fn parse(bytes: &[u8]) -> Parsed<'_> {
    let mut parsed = Parsed { records: Vec::new(), rest: bytes };
    while let Ok((record, rest)) = postcard::take_from_bytes(parsed.rest) {
        parsed.records.push(record);
        parsed.rest = rest;
    }
    parsed
}

pub fn content_path(standstill: &Path, file: &Fingerprint) -> PathBuf {
    standstill.join(file.ino.to_string())
}

/// The ignored files that have changed since a view opened, as they were then.
pub struct Earlier {
    folder: Disk,
    path: PathBuf,
    known: Mutex<Known>,
}

pub struct Known {
    log: File,
    unparsed: Vec<u8>,
    /// Each folder's changed names.
    by_folder: FxHashMap<RepoPath, BTreeMap<Vec<u8>, Fingerprint>>,
    by_inode: FxHashMap<u64, Fingerprint>,
}

impl Earlier {
    pub fn open(standstill: &Path) -> Result<Self> {
        let known = Known {
            log: File::open(standstill.join(LOG))?,
            unparsed: Vec::new(),
            by_folder: FxHashMap::default(),
            by_inode: FxHashMap::default(),
        };
        Ok(Self { folder: Disk::open(standstill)?, path: standstill.to_owned(), known: Mutex::new(known) })
    }

    /// Call this after looking at the disk. It then has every change that the look could have seen.
    pub fn by_now(&self) -> Result<MutexGuard<'_, Known>> {
        let mut known = self.known.lock();
        let mut bytes = std::mem::take(&mut known.unparsed);
        // Without `take`, `read_to_end` would first ask for the file's size and position.
        (&known.log).take(u64::MAX).read_to_end(&mut bytes)?;
        let parsed = parse(&bytes);
        for Record { path, was } in parsed.records {
            known.by_folder.entry(path.parent()).or_default().entry(path.name().to_vec()).or_insert(was);
            known.by_inode.entry(was.ino).or_insert(was);
        }
        known.unparsed = parsed.rest.to_vec();
        Ok(known)
    }

    /// Opens what has been kept under this file's inode. The caller must check that it has the right size and time.
    pub fn content(&self, was: &Fingerprint) -> Option<File> {
        self.folder.reader(&was.ino.to_string().as_str().into()).ok()
    }

    pub fn link_target(&self, was: &Fingerprint) -> Option<Vec<u8>> {
        Some(fs::read_link(content_path(&self.path, was)).ok()?.into_os_string().into_vec())
    }
}

impl Known {
    pub fn in_folder(&self, folder: &RepoPath) -> Option<&BTreeMap<Vec<u8>, Fingerprint>> {
        self.by_folder.get(folder)
    }

    /// A file with several names is logged under the one that it was changed by.
    pub fn of_inode(&self, ino: u64) -> Option<Fingerprint> {
        self.by_inode.get(&ino).copied()
    }
}
