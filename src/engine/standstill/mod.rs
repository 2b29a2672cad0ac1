//! Keeps the ignored files as they were when a view opened, for as long as that view runs.
//!
//! # Terms
//!
//! - A **standstill** is one view's folder in the store. Its **log** has each ignored path that has changed since the
//!   view opened, with what was there before. The earlier contents are beside it, each under its inode's number.
//! - A standstill's **owner** is the process that hosts the view. It ends with that process.
//!
//! # Assumptions
//!
//! - The mount calls [`Standstills::before`] ahead of each change, so the log always has a path before the disk differs.
//! - Nothing is kept of a change beneath the mount, or past [`MAX_COPIED`]. The view notices that from the file's times.
//! - A failure here never stops the change. Only the view can suffer from it.

mod log;

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
use nix::sys::stat::futimens;
use nix::sys::time::TimeSpec;
use nix::unistd::linkat;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

pub use log::Earlier;

use crate::rules::{Context, RepoPath, Result};
use crate::store::journal::Store;
use crate::system::caller::ProcessId;
use crate::system::content::Sources;
use crate::system::{Disk, Fingerprint};
use log::{LOG, Record};

/// One view has at most this many bytes copied for it, since the writer waits for each copy. Links cost nothing.
const MAX_COPIED: u64 = 2 << 30;

/// What is about to happen at a path.
#[derive(Clone, Copy)]
pub enum Upcoming<'a> {
    /// The name is made, removed or replaced, or its file gets another mode or another name. No content changes.
    Naming,
    NewFolder,
    /// The file's content or its time changes in place.
    Edit,
    /// What is there moves to this path, with all that is below it.
    Move(&'a RepoPath),
}

pub struct Standstills {
    folder: PathBuf,
    sources: Arc<Sources>,
    /// This spares every write the lock while no view runs.
    has_any: AtomicBool,
    /// This is held while a file is copied, and with no lock but those of [`Sources`].
    open: Mutex<Vec<Standstill>>,
}

struct Standstill {
    owner: ProcessId,
    folder: PathBuf,
    log: File,
    logged: FxHashSet<RepoPath>,
    /// The inodes that are kept as hard links, and so must still be copied before an edit.
    linked: FxHashSet<u64>,
    copied: u64,
}

impl Standstills {
    /// Takes up the standstills of views that have outlived the last daemon.
    pub fn new(store: &Store, sources: Arc<Sources>) -> Self {
        let folder = store.folder.join("standstills");
        let mut open = Vec::new();
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let path = entry.path();
            match owner_of(&path).filter(ProcessId::is_alive) {
                Some(owner) => open.extend(Standstill::open(owner, path).ok()),
                None => remove_later(path),
            }
        }
        Self { folder, sources, has_any: AtomicBool::new(!open.is_empty()), open: Mutex::new(open) }
    }

    pub fn folder_of(&self, owner: ProcessId) -> PathBuf {
        self.folder.join(format!("{}-{}", owner.pid, owner.started))
    }

    pub fn begin(&self, owner: ProcessId) -> Result<()> {
        let folder = self.folder_of(owner);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).context("can't make a folder for the view")?;
        let standstill = Standstill::open(owner, folder)?;
        let mut open = self.open.lock();
        open.retain(|other| other.owner != owner);
        open.push(standstill);
        self.keep_only(&mut open, ProcessId::is_alive);
        Ok(())
    }

    pub fn end(&self, owner: ProcessId) {
        self.keep_only(&mut self.open.lock(), |other| *other != owner);
    }

    fn keep_only(&self, open: &mut Vec<Standstill>, stays: impl Fn(&ProcessId) -> bool) {
        for ended in open.extract_if(.., |standstill| !stays(&standstill.owner)) {
            remove_later(ended.folder);
        }
        self.has_any.store(!open.is_empty(), Ordering::SeqCst);
    }

    /// Call this before any change. `path` is asked only while a view runs, and gives `None` for a deleted file.
    pub fn before(&self, upcoming: Upcoming, path: impl FnOnce() -> Option<RepoPath>) {
        if !self.has_any.load(Ordering::SeqCst) {
            return;
        }
        let Some(path) = path() else { return };
        let paths = self.paths_to_keep(upcoming, &path);
        if paths.is_empty() {
            return;
        }
        let mut open = self.open.lock();
        self.keep_only(&mut open, ProcessId::is_alive);
        for standstill in open.iter_mut() {
            for path in &paths {
                if let Err(error) = standstill.keep(&self.sources.disk, path, matches!(upcoming, Upcoming::Edit)) {
                    tracing::warn!("can't keep {path} as it was for a view: {error}");
                }
            }
        }
    }

    fn paths_to_keep(&self, upcoming: Upcoming, path: &RepoPath) -> Vec<RepoPath> {
        let disk = &self.sources.disk;
        let mut folders = Vec::new();
        let mut files = Vec::new();
        match upcoming {
            Upcoming::Edit => files.push(path.clone()),
            Upcoming::NewFolder => folders.push(path.clone()),
            _ if !disk.fingerprint(path).is_ok_and(|found| found.is_folder()) => files.push(path.clone()),
            Upcoming::Naming => folders.push(path.clone()),
            Upcoming::Move(_) => {
                folders.push(path.clone());
                files = disk.walk(path, |folder| {
                    folders.push(folder.clone());
                    true
                });
            }
        }
        if let Upcoming::Move(target) = upcoming {
            for paths in [&mut folders, &mut files] {
                let rests = paths.iter().filter_map(|moved| moved.below(path));
                let new_paths: Vec<_> = rests.map(|rest| RepoPath::cleaned(target.join(rest).as_bytes())).collect();
                paths.extend(new_paths);
            }
        }
        files.retain(|file| !self.sources.tracked.file(file));
        files.append(&mut folders);
        files.retain(|path| !matches!(path.parts().next(), Some(b".git" | b".ortak")));
        files
    }
}

impl Standstill {
    fn open(owner: ProcessId, folder: PathBuf) -> Result<Self> {
        let log = File::options().create(true).append(true).open(folder.join(LOG))?;
        let mut standstill =
            Self { owner, folder, log, logged: FxHashSet::default(), linked: FxHashSet::default(), copied: 0 };
        let bytes = fs::read(standstill.folder.join(LOG))?;
        for record in log::parse(&bytes).records {
            // One that is a copy already is told from a link when its turn comes.
            standstill.linked.insert(record.was.ino);
            standstill.logged.insert(record.path);
        }
        Ok(standstill)
    }

    fn keep(&mut self, disk: &Disk, path: &RepoPath, is_edit: bool) -> Result<()> {
        let is_logged = self.logged.contains(path);
        if is_logged && !is_edit {
            return Ok(());
        }
        let was = disk.fingerprint(path)?;
        let kept = log::content_path(&self.folder, &was);
        let mut result = Ok(());
        if is_edit && self.linked.remove(&was.ino) {
            let is_link = nix::sys::stat::lstat(&kept).is_ok_and(|found| Fingerprint::from(&found) == was);
            if is_link {
                result = self.copy(disk, path, &was, &kept);
            }
        } else if !is_logged && was.is_file() && kept.symlink_metadata().is_err() {
            if !is_edit && link(disk, path, &kept).is_ok() {
                self.linked.insert(was.ino);
            } else {
                result = self.copy(disk, path, &was, &kept);
            }
        }
        if !is_logged {
            self.log.write_all(&postcard::to_stdvec(&Record { path: path.clone(), was })?)?;
            self.logged.insert(path.clone());
        }
        result
    }

    fn copy(&mut self, disk: &Disk, path: &RepoPath, was: &Fingerprint, kept: &Path) -> Result<()> {
        if was.is_symlink() {
            if kept.symlink_metadata().is_err() {
                symlink(std::ffi::OsStr::from_bytes(&disk.read_link(path)?), kept)?;
            }
            return Ok(());
        }
        if self.copied + was.size > MAX_COPIED {
            return Ok(());
        }
        self.copied += was.size;
        let mut copy = tempfile::NamedTempFile::new_in(&self.folder)?;
        std::io::copy(&mut disk.reader(path)?, copy.as_file_mut())?;
        let modified = TimeSpec::new(was.modified.0, was.modified.1);
        futimens(copy.as_file(), &modified, &modified)?;
        copy.persist(kept).map_err(std::io::Error::from)?;
        Ok(())
    }
}

/// This fails where the store is on another filesystem.
fn link(disk: &Disk, path: &RepoPath, kept: &Path) -> nix::Result<()> {
    let folder = disk.open_at(&path.parent(), OFlag::O_PATH | OFlag::O_DIRECTORY)?;
    linkat(folder, Path::new(std::ffi::OsStr::from_bytes(path.name())), AT_FDCWD, kept, AtFlags::empty())
}

fn owner_of(folder: &Path) -> Option<ProcessId> {
    let (pid, started) = folder.file_name()?.to_str()?.split_once('-')?;
    Some(ProcessId { pid: pid.parse().ok()?, started: started.parse().ok()? })
}

/// A folder may hold a whole `node_modules`, and nobody needs to wait for that. One that stays goes at the next start.
fn remove_later(folder: PathBuf) {
    let is_empty = fs::remove_file(folder.join(LOG)).is_ok() && fs::remove_dir(&folder).is_ok();
    if !is_empty {
        let _ = std::thread::Builder::new().spawn(move || fs::remove_dir_all(folder));
    }
}
