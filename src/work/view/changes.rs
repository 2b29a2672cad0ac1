//! Finds what a command has done to a view's tracked files.

use std::collections::BTreeSet;
use std::fs;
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

struct Search<'a> {
    still: &'a Still,
    written: &'a Path,
    found: Vec<Change>,
    private: Vec<RepoPath>,
}

/// `written` is an overlay's upper folder, or with `is_whole` a copy of all the view. Also returns what the command
/// has made under a name that git or ortak keeps for itself, which can't be anyone's work.
pub fn changes(still: &Still, written: &Path, is_whole: bool) -> Result<(Vec<Change>, Vec<RepoPath>)> {
    let mut search = Search { still, written, found: Vec::new(), private: Vec::new() };
    search.folder(&RepoPath::root(), is_whole).context("can't read what the command changed")?;
    search.found.sort_by(|a, b| a.path.cmp(&b.path));
    search.private.sort();
    Ok((search.found, search.private))
}

impl Search<'_> {
    fn holds_tracked(&self, folder: &RepoPath) -> Result<bool> {
        Ok(!folder.is_private() && (self.still.tracked.folder(folder) || self.still.has_files_under(folder)?))
    }

    fn folder(&mut self, folder: &RepoPath, is_whole: bool) -> Result<()> {
        let mut met = BTreeSet::new();
        for entry in fs::read_dir(self.written.join(folder.as_path()))? {
            let entry = entry?;
            let (path, now) = (folder.join(entry.file_name().as_bytes()), entry.metadata()?);
            met.insert(path.clone());
            let was = self.still.find(&path)?;
            let is_the_views_own = matches!(path.as_bytes(), b".git" | b".ortak");
            if path.is_private() && was.is_none() && !is_the_views_own {
                self.private.push(path.clone());
            }
            let (was_folder, was_file): (Vec<_>, Vec<_>) =
                was.iter().partition(|it| matches!(it.source, Source::Folder));
            if now.is_dir() {
                self.compare(&path, was_file.first().copied(), None)?;
                let is_opaque = is_opaque(&entry.path());
                if self.holds_tracked(&path)? {
                    self.folder(&path, is_whole || is_opaque)?;
                }
                continue;
            }
            if !was_folder.is_empty() {
                self.removed(&path)?;
            }
            // An overlay marks a deleted name with a device file.
            let now = Some(now).filter(|now| now.is_file() || now.is_symlink());
            self.compare(&path, was_file.first().copied(), now)?;
        }
        let others = if is_whole { self.still.candidates(folder)? } else { Vec::new() };
        others.iter().filter(|path| !met.contains(path)).try_for_each(|path| self.removed(path))
    }

    fn removed(&mut self, path: &RepoPath) -> Result<()> {
        match self.still.find(path)? {
            Some(Found { source: Source::Folder, .. }) if self.holds_tracked(path)? => {
                self.still.candidates(path)?.iter().try_for_each(|path| self.removed(path))
            }
            Some(Found { source: Source::Folder, .. }) | None => Ok(()),
            Some(was) => self.compare(path, Some(&was), None),
        }
    }

    fn compare(&mut self, path: &RepoPath, was: Option<&Found>, now: Option<fs::Metadata>) -> Result<()> {
        let is_tracked = was.is_some_and(|was| !matches!(was.source, Source::Live(_))) || self.still.tracked.file(path);
        if !is_tracked || (was.is_none() && now.is_none()) {
            return Ok(());
        }
        let version = |mode, bytes: Vec<u8>| Version { mode: Mode::from_bits(mode), bytes: bytes.into() };
        let before =
            was.map(|was| self.still.content(path, was).map(|it| version(was.stat.st_mode, it))).transpose()?;
        let file = self.written.join(path.as_path());
        let read = |now: fs::Metadata| {
            let bytes = if now.is_symlink() {
                fs::read_link(&file).map(|it| it.into_os_string().into_vec())
            } else {
                fs::read(&file)
            };
            bytes.map(|bytes| version(now.mode(), bytes))
        };
        let after = now.map(read).transpose()?;
        if before != after {
            self.found.push(Change { path: path.clone().try_into()?, before, after });
        }
        Ok(())
    }
}

/// Whether the overlay has marked this upper folder as hiding the lower one, as it does for one that was made anew.
fn is_opaque(folder: &Path) -> bool {
    let mut value = [0];
    xattr::get(folder, "user.overlay.opaque".as_ref(), &mut value).is_ok() && value == *b"y"
}
