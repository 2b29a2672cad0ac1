//! The files in git's folders that are judged by their new content, and the two ways in which they get it.
//!
//! git writes a lock file and renames it. Some clients, such as isomorphic-git, write the file in place.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Weak};

use bstr::ByteSlice;
use nix::errno::Errno;
use parking_lot::Mutex;

use super::Guard;
use super::branches::is_tag;
use super::refs::{holds_refs, name_in_git};
use crate::rules::save::{Edit, Source};
use crate::rules::{RepoPath, Result};
use crate::system::caller::Identity;
use crate::system::git::Swap;

/// A write in place is judged with all of its file in memory.
const MAX_IN_PLACE_BYTES: u64 = 64 << 20;

/// One file's new content, or with none its removal.
pub(super) struct Replacement<'a> {
    pub tid: u32,
    pub path: &'a RepoPath,
    pub content: Option<&'a [u8]>,
    /// The file has just been made, and is still empty.
    is_new: bool,
}

impl Replacement<'_> {
    /// The swap that gives the refs as they were before this client began: without the file, if it has just made it.
    pub fn before<'a>(&self, name: &'a [u8]) -> Option<Swap<'a>> {
        if self.is_new { Some((name, None)) } else { None }
    }
}

/// The kinds of file that are judged. A `name` is the file's path in its repository's folder.
enum Kind<'a> {
    Settings,
    Refs {
        name: &'a [u8],
    },
    /// A file of refs in a folder that may be a submodule's repository.
    OtherRefs {
        git_dir: RepoPath,
        name: &'a [u8],
    },
}

fn kind_of(path: &RepoPath) -> Option<Kind<'_>> {
    match name_in_git(path) {
        Some(b"config" | b"config.worktree") => return Some(Kind::Settings),
        Some(name) if holds_refs(name) || is_tag(name) => return Some(Kind::Refs { name }),
        Some(name) if !name.starts_with(b"modules/") => return None,
        None if !path.as_bytes().contains_str("/.git/") => return None,
        _ => {}
    }
    let whole = path.as_bytes();
    let slash = whole.find_iter("/").find(|&slash| holds_refs(&whole[slash + 1..]))?;
    Some(Kind::OtherRefs { git_dir: RepoPath::new(&whole[..slash]).ok()?, name: &whole[slash + 1..] })
}

/// The judged files that agents' programs have open for writing. No other lock is taken while this is held.
#[derive(Default)]
pub(super) struct InPlace(Mutex<Vec<Opened>>);

#[derive(Clone)]
struct Opened {
    file: Weak<File>,
    path: RepoPath,
    /// Its open has truncated it. That waits for the first write, so a refusal leaves the file whole.
    is_emptied: bool,
}

impl InPlace {
    fn with<T>(&self, file: &Arc<File>, work: impl FnOnce(&mut Opened) -> T) -> Option<T> {
        let mut all = self.0.lock();
        let opened = all.iter_mut().find(|opened| opened.file.as_ptr() == Arc::as_ptr(file))?;
        Some(work(opened))
    }
}

impl Guard {
    pub(super) fn read(&self, path: &RepoPath) -> Option<Vec<u8>> {
        let mut content = Vec::new();
        self.sources.disk.reader(path).ok()?.read_to_end(&mut content).ok()?;
        Some(content)
    }

    /// Runs a rename onto `path`, or with no `source` its removal, unless it does harm as a change to a ref or a setting.
    pub fn watch_ref(
        &self,
        tid: u32,
        path: &RepoPath,
        source: Option<&RepoPath>,
        act: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if kind_of(path).is_none() {
            return act();
        }
        let content = source.and_then(|source| self.read(source));
        self.watch(&Replacement { tid, path, content: content.as_deref(), is_new: false }, act)
    }

    fn watch(&self, edit: &Replacement, act: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.ledger.is_closed() {
            return act();
        }
        match kind_of(edit.path) {
            Some(Kind::Settings) => {
                self.check_settings(edit)?;
                act()
            }
            Some(Kind::Refs { name }) => self.watch_branches(edit, name, || self.watch_refs(edit, name, act)),
            Some(Kind::OtherRefs { git_dir, name }) => self.watch_submodule(edit, &git_dir, name, act),
            None => act(),
        }
    }

    /// Call this once a file has been made, or opened for writing.
    pub fn note_open(&self, tid: u32, path: &RepoPath, file: &Arc<File>) {
        // A log grows in place, and its entries are judged with their ref.
        if kind_of(path).is_none() || path.as_bytes().contains_str("/logs/") {
            return;
        }
        let caller = self.callers.identify(tid);
        if matches!(caller.identity, Identity::Agent(_)) && !caller.process.is_git() {
            let mut opened = self.in_place.0.lock();
            opened.retain(|opened| opened.file.strong_count() > 0);
            opened.push(Opened { file: Arc::downgrade(file), path: path.clone(), is_emptied: false });
        }
    }

    /// Whether changes to this open file must go through [`Self::edit_in_place`].
    pub fn judges(&self, file: &Arc<File>) -> bool {
        self.in_place.with(file, |_| ()).is_some()
    }

    /// Judges the content that the edit would leave in the file, and writes it if it passes.
    pub fn edit_in_place(&self, tid: u32, file: &Arc<File>, edit: Edit, source: Source) -> Result<()> {
        let Opened { path, is_emptied, .. } = self.in_place.with(file, |opened| opened.clone()).ok_or(Errno::EBADF)?;
        if source == Source::Open {
            self.in_place.with(file, |opened| opened.is_emptied = true);
            return Ok(());
        }
        let old = self.read(&path).unwrap_or_default();
        let mut content = if is_emptied { Vec::new() } else { old.clone() };
        let size = edit.size_after(content.len() as u64);
        if size > MAX_IN_PLACE_BYTES {
            return Err(Errno::EFBIG.into());
        }
        let end = content.len();
        content.resize(size as usize, 0);
        match edit {
            Edit::Write { offset, data } => content[offset as usize..][..data.len()].copy_from_slice(data),
            Edit::Append(data) => content[end..].copy_from_slice(data),
            Edit::Truncate(_) | Edit::Allocate { .. } => {}
        }
        let replacement = Replacement { tid, path: &path, content: Some(&content), is_new: old.is_empty() };
        let written = self.watch(&replacement, || {
            file.write_all_at(&content, 0)?;
            Ok(file.set_len(size)?)
        });
        if written.is_ok() {
            self.in_place.with(file, |opened| opened.is_emptied = false);
        } else if old.is_empty() {
            // git takes an empty file for a broken ref, which would hide the packed one.
            self.remove(&path);
        }
        written
    }
}
