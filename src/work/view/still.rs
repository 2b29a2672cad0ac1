//! The files that a view starts with. Tracked ones stand still, and the rest are the checkout's.
//!
//! Nothing is copied. A file is read from the covered folder for as long as it hasn't changed there, and from git after that.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use git2::Oid;
use nix::sys::stat::{FileStat, fstat};

use super::private_git::make_git_private;
use super::spec::{Item, Version, View};
use crate::rules::weave::Mode;
use crate::rules::{Context, RepoPath, Result, Time};
use crate::system::config::Config;
use crate::system::git::{self, Checkout, Project, Tracked};
use crate::system::{AsOid, Disk, Fingerprint, by_descriptor};

/// A folder that no listing shows, so that nothing which clears the view can reach the checkout mounted on it.
pub const WAY_OUT: &str = ".ortak-checkout";

/// 2 January 1980: older than any source, and not too old for a zip file.
const LONG_AGO: i64 = 315_619_200;

pub struct Still {
    view: View,
    commit: Option<Oid>,
    checkout: Checkout,
    disk: Arc<Disk>,
    /// The repository, which is at `.git` in a view wherever the checkout has it.
    git: Disk,
    project: Project,
    pub tracked: Tracked,
    scratch: PathBuf,
}

#[derive(Clone)]
pub struct Found {
    /// Its inode number is 0 unless the covered folder has this very file.
    pub stat: FileStat,
    pub source: Source,
}

#[derive(Clone)]
pub enum Source {
    Folder,
    /// Whatever the checkout has at this path.
    Live(RepoPath),
    /// The covered file, which holds this blob until it changes.
    Unchanged(Oid),
    Bytes(Arc<[u8]>),
}

fn is_file(stat: &FileStat) -> bool {
    Fingerprint::from(stat).is_file()
}

impl Still {
    /// `scratch` is a folder that it may write in.
    pub fn open(checkout: &Checkout, mut view: View, scratch: &Path) -> Result<Self> {
        // A sandbox with its own `/proc` has only the mount.
        let beneath = view.beneath.as_ref().and_then(|path| Disk::open(path.as_ref()).ok());
        let disk = Arc::new(beneath.map_or_else(|| Disk::open(&checkout.root), Ok)?);
        let covered = |path: &PathBuf| match path.strip_prefix(&checkout.root) {
            Ok(rest) => Path::new(&by_descriptor(disk.root())).join(rest),
            Err(_) => path.clone(),
        };
        let direct = Checkout {
            root: checkout.root.clone(),
            git_dir: covered(&checkout.git_dir),
            common_dir: covered(&checkout.common_dir),
        };
        make_git_private(&mut view, checkout)?;
        // A submodule is as the checkout has it.
        let (project, commit) = (Project::open(&direct)?, view.commit.as_deref().map(str::oid).transpose()?);
        view.files.retain(|path, _| project.submodule_of(commit, path).is_none());
        Ok(Self {
            commit,
            view,
            git: Disk::open(&direct.common_dir)?,
            project,
            tracked: Tracked::new(&direct.covered(), Arc::clone(&disk), &Config::load(&checkout.root)?.0)?,
            checkout: direct,
            disk,
            scratch: scratch.to_owned(),
        })
    }

    fn place(&self, path: &RepoPath) -> (&Disk, RepoPath) {
        path.below(&".git".into())
            .map_or_else(|| (&*self.disk, path.clone()), |rest| (&self.git, RepoPath::cleaned(rest)))
    }

    fn stat(&self, path: &RepoPath) -> Result<Option<FileStat>> {
        let (disk, path) = self.place(path);
        disk.stat(&path)
    }

    pub fn open_live(&self, path: &RepoPath) -> Result<File> {
        let (disk, path) = self.place(path);
        disk.reader(&path)
    }

    fn has_stood(&self, stat: &FileStat) -> bool {
        stat.st_ctime.saturating_mul(1000) + stat.st_ctime_nsec / 1_000_000 < self.view.opened.0
    }

    pub fn find(&self, path: &RepoPath) -> Result<Option<Found>> {
        let (there, listed) = (self.stat(path)?, self.view.files.get(path));
        let live = |path: &RepoPath, stat| Found { stat, source: Source::Live(path.clone()) };
        match listed {
            Some(Item::Bytes(Version { mode, bytes })) => return self.made(path, *mode, bytes, there).map(Some),
            Some(Item::Blob(blob, mode)) => {
                return self.made(path, *mode, &self.checked_out(path, blob.oid()?, *mode)?, there).map(Some);
            }
            Some(Item::Index) => return self.made(path, Mode::from_bits(0o644), &self.index()?, None).map(Some),
            Some(Item::Working(place)) => return Ok(self.stat(place)?.map(|stat| live(place, stat))),
            Some(Item::Absent) | None => {}
        }
        if let Some(entry) = self.project.entry(self.commit, path)?.filter(|_| listed.is_none() && !path.is_root()) {
            let mode = Mode::from_bits(entry.mode);
            return Ok(match there {
                Some(stat) if is_file(&stat) && self.has_stood(&stat) => {
                    Some(Found { stat, source: Source::Unchanged(entry.oid) })
                }
                None if self.project.is_sparse(path) => None,
                _ => Some(self.made(path, mode, &self.checked_out(path, entry.oid, mode)?, None)?),
            });
        }
        let folder = there.filter(|stat| Fingerprint::from(stat).is_folder());
        // A folder that only others' files have brought about is theirs too.
        let is_others = || self.tracked.folder(path) && self.has_tracked_files_on_disk(path);
        if path.is_root()
            || path.as_bytes() == WAY_OUT.as_bytes()
            || self.has_files_under(path)?
            || (folder.is_some() && listed.is_none() && !is_others())
        {
            let stat = folder.map_or_else(|| fstat(self.disk.root()).map(|root| with_inode(root, 0)), Ok)?;
            return Ok(Some(Found { stat, source: Source::Folder }));
        }
        let ignored = there.filter(|stat| is_file(stat) && listed.is_none() && !self.tracked.file(path));
        Ok(ignored.map(|mut stat| {
            // It may have been built from later work than the view has.
            if !self.has_stood(&stat) && path.below(&".git".into()).is_none() {
                (stat.st_mtime, stat.st_mtime_nsec) = (LONG_AGO, 0);
            }
            live(path, stat)
        }))
    }

    /// A file that is as the checkout has it keeps its time, so that no build redoes it. Any other is new.
    fn made(&self, path: &RepoPath, mode: Mode, bytes: &[u8], there: Option<FileStat>) -> Result<Found> {
        let source = Source::Bytes(bytes.into());
        let alike = there.filter(|it| is_file(it) && Mode::from_bits(it.st_mode) == mode);
        let alike = alike.filter(|it| it.st_size.unsigned_abs() == bytes.len() as u64);
        let is_same = |stat: &FileStat| {
            self.read_live(path, mode).is_ok_and(|found| found == bytes)
                && self.has_stood(stat)
                && self.stat(path).is_ok_and(|now| now.is_some_and(|now| self.has_stood(&now)))
        };
        if let Some(stat) = alike.filter(is_same) {
            return Ok(Found { stat, source });
        }
        let mut time = self.view.opened.0;
        // Python knows a source by its size and its second.
        if let Some(stat) = alike.filter(|stat| stat.st_mtime == time / 1000 && self.tracked.file(path)) {
            time = (stat.st_mtime + 1) * 1000;
            std::thread::sleep(Duration::from_millis((time - Time::now().0).try_into().unwrap_or_default()));
        }
        let mut stat = with_inode(fstat(self.disk.root())?, 0);
        stat.st_mode = if mode == Mode::Symlink { libc::S_IFLNK | 0o777 } else { mode.git_bits() };
        (stat.st_size, stat.st_blocks) = (bytes.len() as i64, bytes.len().div_ceil(512) as i64);
        (stat.st_mtime, stat.st_mtime_nsec) = (time / 1000, time % 1000 * 1_000_000);
        (stat.st_ctime, stat.st_ctime_nsec) = (stat.st_mtime, stat.st_mtime_nsec);
        Ok(Found { stat, source })
    }

    fn read_live(&self, path: &RepoPath, mode: Mode) -> Result<Vec<u8>> {
        let ((disk, path), mut bytes) = (self.place(path), Vec::new());
        if mode == Mode::Symlink {
            return disk.read_link(&path);
        }
        disk.reader(&path)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn checked_out(&self, path: &RepoPath, blob: Oid, mode: Mode) -> Result<Vec<u8>> {
        if mode == Mode::Symlink {
            return self.project.blob(blob);
        }
        let mut git = self.checkout.git();
        git.args(["cat-file", "--filters", "--path"]).arg(path.as_path()).arg(blob.to_string());
        git::run(&mut git).context(format_args!("can't check {path} out for a view"))
    }

    /// It starts from the checkout's, whose times spare git from reading every file.
    fn index(&self) -> Result<Vec<u8>> {
        let copy = self.scratch.join("index");
        if let Ok(bytes) = std::fs::read(self.checkout.git_dir.join("index")) {
            std::fs::write(&copy, bytes)?;
        }
        let mut git = self.checkout.git();
        git.env("GIT_INDEX_FILE", &copy).args(["-c", "core.fsmonitor=false", "read-tree"]);
        match self.commit {
            Some(commit) => git.args(["--reset", "-i", "--no-recurse-submodules", &commit.to_string()]),
            None => git.arg("--empty"),
        };
        git::run(&mut git)?;
        Ok(std::fs::read(copy)?)
    }

    fn listed_under<'a>(&'a self, folder: &'a RepoPath) -> impl Iterator<Item = &'a [u8]> {
        let below = self.view.files.range(folder.join(b"")..).map_while(|(path, it)| Some((path.below(folder)?, it)));
        below.filter(|(_, item)| **item != Item::Absent).map(|(rest, _)| rest)
    }

    pub fn has_files_under(&self, folder: &RepoPath) -> Result<bool> {
        if self.listed_under(folder).next().is_some() {
            return Ok(true);
        }
        for (name, entry) in self.project.folder(self.commit, folder)?.iter() {
            let path = folder.join(name);
            let stays = || !self.view.files.contains_key(&path) && !self.project.is_sparse(&path);
            if if entry.is_folder() { self.has_files_under(&path)? } else { stays() } {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn has_tracked_files_on_disk(&self, folder: &RepoPath) -> bool {
        self.disk.list(folder).unwrap_or_default().iter().any(|entry| match entry.is_folder {
            true => self.tracked.folder(&entry.path) && self.has_tracked_files_on_disk(&entry.path),
            false => self.tracked.file(&entry.path),
        })
    }

    /// The paths that [`Self::find`] may find in a folder.
    pub fn candidates(&self, folder: &RepoPath) -> Result<Vec<RepoPath>> {
        let (disk, place) = self.place(folder);
        let mut names: BTreeSet<_> =
            disk.list(&place).unwrap_or_default().iter().map(|entry| entry.path.name().to_vec()).collect();
        names.extend(self.project.folder(self.commit, folder)?.keys().cloned());
        names.extend(self.listed_under(folder).filter_map(|rest| rest.split(|&it| it == b'/').next()).map(Vec::from));
        Ok(names.iter().filter(|name| *name != WAY_OUT.as_bytes()).map(|name| folder.join(name)).collect())
    }

    /// `None` once the covered file has changed. The kernel sets a file's time before it writes to it.
    pub fn read_unchanged(&self, path: &RepoPath, was: &FileStat, offset: u64, length: usize) -> Option<Vec<u8>> {
        let file = self.disk.reader(path).ok()?;
        let mut bytes = vec![0; was.st_size.unsigned_abs().saturating_sub(offset).min(length as u64) as usize];
        file.read_exact_at(&mut bytes, offset).ok()?;
        (Fingerprint::from(&fstat(&file).ok()?) == was.into()).then_some(bytes)
    }

    /// All of a file, or a symlink's target.
    pub fn content(&self, path: &RepoPath, Found { stat, source }: &Found) -> Result<Vec<u8>> {
        let mode = Mode::from_bits(stat.st_mode);
        match source {
            Source::Folder => Err(nix::errno::Errno::EISDIR.into()),
            Source::Bytes(bytes) => Ok(bytes.to_vec()),
            Source::Live(place) => self.read_live(place, mode),
            Source::Unchanged(blob) => {
                let bytes = (mode != Mode::Symlink).then(|| self.read_unchanged(path, stat, 0, usize::MAX)).flatten();
                bytes.map_or_else(|| self.checked_out(path, *blob, mode), Ok)
            }
        }
    }
}

fn with_inode(mut stat: FileStat, number: u64) -> FileStat {
    stat.st_ino = number;
    stat
}
