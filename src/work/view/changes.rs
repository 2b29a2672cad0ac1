//! Finds what a command has done to a view's files.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::spec::Version;
use super::still::{Found, Source, Still};
use crate::rules::weave::Mode;
use crate::rules::{Context, RepoPath, Result, WorkPath};
use crate::system::syscalls::xattr;

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub path: WorkPath,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

/// Each list is in the order of its paths.
#[derive(Default)]
pub struct Changes {
    pub tracked: Vec<Change>,
    /// The ignored files that the command has written, and the ignored folders that it has written in.
    pub ignored: Vec<RepoPath>,
    /// What the command has made under a name that git or ortak keeps for itself, which can't be anyone's work.
    pub private: Vec<RepoPath>,
}

struct Search<'a> {
    still: &'a Still,
    written: &'a Path,
    is_copy: bool,
    found: Changes,
}

/// `written` is an overlay's upper folder, or with `is_copy` a copy of the whole view.
pub fn changes(still: &Still, written: &Path, is_copy: bool) -> Result<Changes> {
    let mut search = Search { still, written, is_copy, found: Changes::default() };
    search.folder(&RepoPath::root(), is_copy).context("can't read what the command changed")?;
    let mut found = search.found;
    found.tracked.sort_by(|a, b| a.path.cmp(&b.path));
    found.ignored.sort();
    found.private.sort();
    Ok(found)
}

impl Search<'_> {
    fn holds_tracked(&self, folder: &RepoPath) -> Result<bool> {
        Ok(!folder.is_private() && (self.still.sources.tracked.folder(folder) || self.still.has_files_under(folder)?))
    }

    /// With `is_whole`, a name that the written folder lacks has been removed.
    fn folder(&mut self, folder: &RepoPath, is_whole: bool) -> Result<()> {
        let mut met = BTreeSet::new();
        for entry in fs::read_dir(self.written.join(folder.as_path()))? {
            let entry = entry?;
            let path = folder.join(entry.file_name().as_bytes());
            self.entry(&path, entry.metadata()?, is_whole)?;
            met.insert(path);
        }
        if is_whole {
            for (path, was) in self.still.list(folder)? {
                if !met.contains(&path) {
                    self.removed(&path, &was)?;
                }
            }
        }
        Ok(())
    }

    fn entry(&mut self, path: &RepoPath, now: Metadata, is_whole: bool) -> Result<()> {
        if matches!(path.as_bytes(), b".git" | b".ortak") {
            return Ok(());
        }
        let mut was = self.still.find(path)?;
        if path.is_private() && was.is_none() {
            self.found.private.push(path.clone());
            return Ok(());
        }
        if let Some(other_kind) = was.take_if(|was| was.is_folder() != now.is_dir()) {
            self.removed(path, &other_kind)?;
        }
        if now.is_dir() && self.holds_tracked(path)? {
            return self.folder(path, is_whole || is_opaque(&self.written.join(path.as_path())));
        }
        // An overlay marks a deleted name with a device file.
        let is_file = now.is_file() || now.is_symlink();
        if !now.is_dir() && self.is_tracked(path, was.as_ref()) {
            return self.compare(path, was.as_ref(), is_file.then_some(now));
        }
        if (is_file || now.is_dir()) && self.has_output(path, &now)? {
            self.found.ignored.push(path.clone());
        }
        Ok(())
    }

    /// Whether the command has written this ignored file, or in this ignored folder.
    fn has_output(&self, path: &RepoPath, now: &Metadata) -> Result<bool> {
        if !self.is_copy {
            return Ok(true);
        }
        let Some(was) = self.still.find(path)? else { return Ok(true) };
        if !now.is_dir() {
            return Ok(now.is_file() && (now.mtime(), now.mtime_nsec()) != was.stat.modified);
        }
        for entry in fs::read_dir(self.written.join(path.as_path())).into_iter().flatten() {
            let entry = entry?;
            if self.has_output(&path.join(entry.file_name().as_bytes()), &entry.metadata()?)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_tracked(&self, path: &RepoPath, was: Option<&Found>) -> bool {
        was.is_some_and(|was| matches!(was.source, Source::Unchanged(_) | Source::Bytes(_)))
            || self.still.sources.tracked.file(path)
    }

    fn removed(&mut self, path: &RepoPath, was: &Found) -> Result<()> {
        if !was.is_folder() {
            if self.is_tracked(path, Some(was)) {
                self.compare(path, Some(was), None)?;
            }
        } else if self.holds_tracked(path)? {
            for (inner, was) in self.still.list(path)? {
                self.removed(&inner, &was)?;
            }
        }
        Ok(())
    }

    fn compare(&mut self, path: &RepoPath, was: Option<&Found>, now: Option<Metadata>) -> Result<()> {
        let mut before = None;
        if let Some(was) = was {
            before =
                Some(Version { mode: Mode::from_bits(was.stat.mode), bytes: self.still.content(path, was)?.into() });
        }
        let mut after = None;
        if let Some(now) = now {
            let file = self.written.join(path.as_path());
            let bytes =
                if now.is_symlink() { fs::read_link(file)?.into_os_string().into_vec() } else { fs::read(file)? };
            after = Some(Version { mode: Mode::from_bits(now.mode()), bytes: bytes.into() });
        }
        if before != after {
            self.found.tracked.push(Change { path: path.clone().try_into()?, before, after });
        }
        Ok(())
    }
}

/// Whether the overlay has marked this upper folder as hiding the lower one, as it does for one that was made anew.
fn is_opaque(folder: &Path) -> bool {
    let mut value = [0];
    xattr::get(folder, "user.overlay.opaque".as_ref(), &mut value).is_ok() && value == *b"y"
}
