//! Writes a tree's files into a view that lasts.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use git2::Oid;
use nix::fcntl::OFlag;
use nix::sys::stat::{Mode, SFlag, mknod};

use super::upper::{OPAQUE, ScratchIndex, is_opaque};
use crate::rules::{Context, RepoPath, Result};
use crate::store::apart::{Folder, remove_whole};
use crate::system::syscalls::xattr;
use crate::system::{Disk, Fingerprint, by_descriptor};
use crate::work::publish::Repo;

/// Where the files go.
pub struct Target {
    disk: Disk,
    /// The lower commit, if this is the upper layer itself. The overlay's marks must then be made here.
    lower: Option<Oid>,
}

impl Target {
    /// Use it only while the view isn't running, since a mounted overlay's layers must not change beneath it.
    pub fn upper(folder: &Folder, lower: Oid) -> Result<Self> {
        Ok(Self { disk: Disk::open(&folder.upper())?, lower: Some(lower) })
    }

    /// `root` leads to the root of a view that is running.
    pub fn running(root: &Path) -> Result<Self> {
        Ok(Self { disk: Disk::open(root)?, lower: None })
    }

    /// Makes these paths as the tree has them. Each file is replaced whole, and doing it again changes nothing more.
    pub fn write(&self, repo: &Repo, folder: &Folder, tree: Oid, paths: &BTreeSet<RepoPath>) -> Result<()> {
        let mut present = Vec::new();
        for path in paths.iter().filter(|path| !path.is_private()) {
            match repo.entry(Some(tree), path)? {
                Some(entry) if entry.is_file() => present.push(path),
                // A submodule is as the checkout has it.
                Some(_) => {}
                None => self.remove(repo, path).context(format_args!("can't remove {path}"))?,
            }
        }
        if present.is_empty() {
            return Ok(());
        }
        let staging = tempfile::tempdir_in(folder.path())?;
        ScratchIndex::of(repo, tree, staging.path())?.run_on_paths(&["checkout-index"], present.iter().copied())?;
        for path in present {
            self.put(&staging.path().join(path.as_path()), path).context(format_args!("can't write {path}"))?;
        }
        Ok(())
    }

    fn put(&self, staged: &Path, path: &RepoPath) -> Result<()> {
        self.make_folders(&path.parent())?;
        let parent = File::from(self.disk.open_at(&path.parent(), OFlag::O_DIRECTORY)?);
        let place = place_in(&parent, path);
        if self.disk.fingerprint(path)?.is_folder() {
            remove_whole(&place)?;
        }
        let is_link = staged.is_symlink();
        if self.lower.is_some() {
            if !is_link {
                File::open(staged)?.sync_all()?;
            }
            fs::rename(staged, place)?;
            return Ok(parent.sync_all()?);
        }
        let copy = tempfile::Builder::new().prefix(".#ortak-").make_in(by_descriptor(&parent), |copy| {
            if is_link { symlink(fs::read_link(staged)?, copy) } else { fs::copy(staged, copy).map(drop) }
        })?;
        copy.persist(place).map_err(std::io::Error::from)?;
        Ok(())
    }

    fn make_folders(&self, folder: &RepoPath) -> Result<()> {
        let found = self.disk.fingerprint(folder)?;
        if folder.is_root() || found.is_folder() {
            return Ok(());
        }
        self.make_folders(&folder.parent())?;
        let parent = File::from(self.disk.open_at(&folder.parent(), OFlag::O_DIRECTORY)?);
        let place = place_in(&parent, folder);
        if found != Fingerprint::ABSENT {
            fs::remove_file(&place)?;
        }
        fs::create_dir(&place)?;
        if found != Fingerprint::ABSENT && self.lower.is_some() {
            // What was there hid the lower layer's folder, which must stay hidden.
            xattr::set(&place, OPAQUE.as_ref(), b"y", 0)?;
        }
        Ok(())
    }

    fn remove(&self, repo: &Repo, path: &RepoPath) -> Result<()> {
        let found = self.disk.fingerprint(path)?;
        let must_hide = self.lower.is_some() && repo.entry(self.lower, path)?.is_some() && self.shows_lower(path)?;
        // A folder has taken the file's place, or it is marked as deleted already.
        let is_settled = found.is_folder() || (must_hide && found != Fingerprint::ABSENT && !found.is_file());
        if is_settled || (found == Fingerprint::ABSENT && !must_hide) {
            return Ok(());
        }
        self.make_folders(&path.parent())?;
        let parent = File::from(self.disk.open_at(&path.parent(), OFlag::O_DIRECTORY)?);
        let place = place_in(&parent, path);
        if found != Fingerprint::ABSENT {
            fs::remove_file(&place)?;
        }
        if must_hide {
            mknod(&place, SFlag::S_IFCHR, Mode::empty(), 0)?;
        }
        Ok(parent.sync_all()?)
    }

    /// Whether nothing above a path hides what the lower layer has there.
    fn shows_lower(&self, path: &RepoPath) -> Result<bool> {
        let mut folder = path.parent();
        while !folder.is_root() {
            let found = self.disk.fingerprint(&folder)?;
            if found != Fingerprint::ABSENT && (!found.is_folder() || is_opaque(&self.disk, &folder)) {
                return Ok(false);
            }
            folder = folder.parent();
        }
        Ok(true)
    }
}

/// Returns a way to the path that goes through its open folder, and so through no symlink.
fn place_in(parent: &File, path: &RepoPath) -> PathBuf {
    Path::new(&by_descriptor(parent)).join(path.as_path().file_name().unwrap_or_default())
}

/// Returns the paths at which two trees differ.
pub fn differing(repo: &Repo, old: Oid, new: Oid) -> Result<BTreeSet<RepoPath>> {
    Ok(repo.differences(Some(old), Some(new))?.into_iter().map(|difference| difference.path).collect())
}
