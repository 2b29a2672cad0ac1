//! Which files a view starts with, and their attributes. `reading` has their contents.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use git2::Oid;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag};
use nix::sys::stat::{FileStat, fstat, fstatat};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::opening::Opened;
use super::private_git::make_git_private;
use super::reading::Reading;
use super::spec::{Item, Version, View};
use crate::engine::live::Live;
use crate::engine::standstill::Earlier;
use crate::rules::weave::Mode;
use crate::rules::{Error, RepoPath, Result, Time};
use crate::system::config::Config;
use crate::system::content::Sources;
use crate::system::git::{Checkout, Covered, Entry};
use crate::system::{AsOid, Disk, Fingerprint, by_descriptor, clock};

/// A folder that no listing shows, so that nothing which clears the view can reach the checkout mounted on it.
pub const WAY_OUT: &str = ".ortak-checkout";

/// 2 January 1980 is older than any source, and not too old for a zip file.
const LONG_AGO: (i64, i64) = (315_619_200, 0);

/// git replaces its files at any moment. One of up to this size is read as it is found, so that its size stays true.
const READ_AT_ONCE: u64 = 16 << 20;

/// All that decides a view's files, in a form that can be sent to the daemon.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    pub view: View,
    pub opened: Opened,
    pub grafts: Vec<Graft>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Graft {
    pub path: RepoPath,
    /// With no folder, the view has nothing at that path.
    pub folder: Option<OsString>,
    pub is_listed: bool,
}

/// What has kept a view from being as its checkout was.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Incidents {
    /// These changed out of the daemon's sight before the view had shown them, so it left them out.
    pub missed: BTreeSet<RepoPath>,
    /// These changed after the view had shown them, and couldn't be read as they were.
    pub spoiled: BTreeSet<RepoPath>,
}

pub struct Still {
    pub(super) layout: Layout,
    pub(super) commit: Option<Oid>,
    pub(super) sources: Arc<Sources>,
    /// The folders that the view has from elsewhere. The repository is one, at `.git`.
    grafted: BTreeMap<RepoPath, Option<Disk>>,
    /// The paths that the host's sandbox covers.
    closed: Vec<RepoPath>,
    pub(super) earlier: Option<Earlier>,
    pub(super) reading: Reading,
    /// No other lock is taken while this one is held.
    pub(super) incidents: Mutex<Incidents>,
}

#[derive(Clone)]
pub struct Found {
    /// Its inode's number is 0 unless a disk has had this very file.
    pub stat: Fingerprint,
    pub source: Source,
}

#[derive(Clone)]
pub enum Source {
    Folder,
    /// The file that was at this path when the view opened, and that isn't tracked or is too large for the journal.
    Ignored(RepoPath, Fingerprint),
    /// One of git's objects or packs, which never change.
    Object,
    /// The covered file, which holds this blob until it changes.
    Unchanged(Oid),
    Bytes(Arc<[u8]>),
}

/// What the names in one folder have in common.
struct Within {
    tree: Arc<BTreeMap<Vec<u8>, Entry>>,
    is_git: bool,
    may_hold_tracked: bool,
}

/// What the disk has at a path.
#[derive(Clone, Copy, Default)]
struct OnDisk {
    now: Option<FileStat>,
    /// What was there when the view opened, if the daemon has seen that change since.
    logged: Option<Fingerprint>,
}

impl Found {
    pub fn is_folder(&self) -> bool {
        matches!(self.source, Source::Folder)
    }
}

fn milliseconds((seconds, nanoseconds): (i64, i64)) -> i64 {
    seconds.saturating_mul(1000) + nanoseconds / 1_000_000
}

/// Opens the repository's folder. A sandbox could have put a symlink there, to a folder that it may not read.
fn open_repository(checkout: &Checkout, disk: &Disk) -> Result<Disk> {
    if let Ok(inside) = checkout.common_dir.strip_prefix(&checkout.root) {
        let folder = disk.open_at(&RepoPath::cleaned(inside.as_os_str().as_encoded_bytes()), OFlag::O_DIRECTORY)?;
        return Disk::open(by_descriptor(&folder).as_ref());
    }
    let repository = Disk::open(&checkout.common_dir)?;
    if std::fs::read_link(by_descriptor(repository.root()))? != checkout.common_dir {
        return Err(Error::new(format!("{} has been moved", checkout.common_dir.display())));
    }
    Ok(repository)
}

impl Still {
    /// For a host. `disk` is the covered folder or else the mount, and `scratch` is a folder that it may write in.
    pub fn open(checkout: &Checkout, disk: &Disk, mut view: View, opened: Opened, scratch: &Path) -> Result<Self> {
        make_git_private(&mut view, checkout)?;
        let (config, _) = Config::load(&checkout.root)?;
        let covered = Covered { paths: checkout.at_root(by_descriptor(disk.root()).as_ref()), ..checkout.covered() };
        let sources = Arc::new(Sources::open(checkout, &covered, Arc::new(config))?);
        let reading = Reading::with_git(checkout.clone(), scratch.to_owned());
        Self::new(Layout { view, opened, grafts: Vec::new() }, checkout, sources, reading)
    }

    /// For the daemon, which must have checked the layout's folders. The view has nothing at or below `closed`.
    pub fn open_in_daemon(live: &Live, layout: Layout, closed: Vec<RepoPath>) -> Result<Self> {
        Ok(Self { closed, ..Self::new(layout, &live.checkout, Arc::clone(&live.sources), Reading::default())? })
    }

    fn new(mut layout: Layout, checkout: &Checkout, sources: Arc<Sources>, reading: Reading) -> Result<Self> {
        let commit = layout.view.commit.as_deref().map(str::oid).transpose()?;
        let grafts = std::mem::take(&mut layout.grafts);
        let mut still = Self {
            grafted: BTreeMap::from([(".git".into(), Some(open_repository(checkout, &sources.disk)?))]),
            // A sandbox may cover the store. Its view is served by the daemon, which can read that.
            earlier: layout.opened.standstill.as_ref().and_then(|folder| Earlier::open(folder.as_ref()).ok()),
            layout,
            commit,
            sources,
            closed: Vec::new(),
            reading,
            incidents: Mutex::default(),
        };
        for graft in grafts {
            still.graft(graft)?;
        }
        Ok(still)
    }

    /// Returns the layout with all that takes git to work out, which the daemon won't run for a sandbox.
    pub fn layout_for_daemon(&self) -> Result<Layout> {
        let mut layout = self.layout.clone();
        layout.grafts.retain(|graft| graft.is_listed);
        for (path, item) in &mut layout.view.files {
            if let Some(version) = self.version_from_git(path, item)? {
                *item = Item::Bytes(version);
            }
        }
        Ok(layout)
    }

    pub fn graft(&mut self, graft: Graft) -> Result<()> {
        let disk = graft.folder.as_ref().map(|folder| Disk::open(folder.as_ref())).transpose()?;
        self.grafted.insert(graft.path.clone(), disk);
        self.layout.grafts.push(graft);
        Ok(())
    }

    pub fn opened(&self) -> &Opened {
        &self.layout.opened
    }

    pub fn incidents(&self) -> Incidents {
        self.incidents.lock().clone()
    }

    /// Returns the folder outside the checkout that a path lies in, if it does, for a message about that path.
    pub fn real_path(&self, path: &RepoPath) -> PathBuf {
        for graft in self.layout.grafts.iter().filter(|graft| !graft.is_listed) {
            if let (Some(rest), Some(folder)) = (path.below(&graft.path), &graft.folder) {
                return Path::new(folder).join(RepoPath::cleaned(rest).as_path());
            }
        }
        path.as_path().to_owned()
    }

    /// Whether the view's files are fixed there. Only the repository's go on changing.
    pub fn stands_still(&self, path: &RepoPath) -> bool {
        path.parts().next() != Some(b".git") || self.layout.view.files.contains_key(path)
    }

    /// Whether the view has this ignored path just as the checkout does.
    pub fn has_as_in_checkout(&self, path: &RepoPath) -> bool {
        self.graft_of(path).is_none() && !self.layout.opened.hidden.contains(path)
    }

    /// Returns a time before every change by which the checkout's files may differ from the view's, now or later.
    pub fn time_before_differences(&self) -> Time {
        let view = &self.layout.view;
        let mut oldest = view.opened.0;
        for path in view.files.keys().filter(|path| !path.is_private()) {
            if let Ok(Some(stat)) = self.sources.disk.stat(path) {
                oldest = oldest.min(milliseconds(Fingerprint::from(&stat).modified));
            }
        }
        // Some filesystems and programs keep only whole seconds.
        Time(oldest.saturating_sub(1000))
    }

    fn graft_of<'a>(&self, path: &'a RepoPath) -> Option<(Option<&Disk>, &'a [u8])> {
        self.grafted.iter().find_map(|(top, disk)| Some((disk.as_ref(), path.below(top)?)))
    }

    /// Returns the disk that has a path of the view's, and its path there.
    pub(super) fn place(&self, path: &RepoPath) -> Option<(&Disk, RepoPath)> {
        if self.is_closed(path) {
            return None;
        }
        match self.graft_of(path) {
            Some((disk, rest)) => Some((disk?, RepoPath::cleaned(rest))),
            None => Some((&self.sources.disk, path.clone())),
        }
    }

    fn is_closed(&self, path: &RepoPath) -> bool {
        self.closed.iter().any(|closed| path.below(closed).is_some())
    }

    fn stat(&self, path: &RepoPath) -> Result<Option<FileStat>> {
        let Some((disk, place)) = self.place(path) else { return Ok(None) };
        disk.stat(&place)
    }

    /// Whether the file is no newer than the survey that the view's tracked files come from.
    fn has_stood(&self, file: &Fingerprint) -> bool {
        milliseconds(file.changed) < self.layout.view.opened.0
    }

    fn within(&self, folder: &RepoPath) -> Result<Within> {
        Ok(Within {
            tree: self.sources.project.folder(self.commit, folder)?,
            is_git: folder.parts().next() == Some(b".git"),
            may_hold_tracked: self.graft_of(folder).is_none() && self.sources.tracked.folder(folder),
        })
    }

    /// Returns the names in a folder that have changed since the view opened. Call it after looking at the disk.
    fn logged_in(&self, folder: &RepoPath, only: Option<&[u8]>) -> Result<BTreeMap<Vec<u8>, Fingerprint>> {
        let Some(earlier) = &self.earlier else { return Ok(BTreeMap::new()) };
        let known = earlier.by_now()?;
        let Some(names) = known.in_folder(folder) else { return Ok(BTreeMap::new()) };
        Ok(match only {
            Some(name) => names.get(name).map(|was| (name.to_vec(), *was)).into_iter().collect(),
            None => names.clone(),
        })
    }

    pub fn find(&self, path: &RepoPath) -> Result<Option<Found>> {
        if path.is_root() {
            return self.folder(Some(Fingerprint::from(&fstat(self.sources.disk.root())?))).map(Some);
        }
        let folder = path.parent();
        let now = self.stat(path)?;
        let logged = self.logged_in(&folder, Some(path.name()))?.into_values().next();
        self.find_within(&self.within(&folder)?, path, OnDisk { now, logged })
    }

    /// Returns what a folder holds, in the order of the names.
    pub fn list(&self, folder: &RepoPath) -> Result<Vec<(RepoPath, Found)>> {
        let within = self.within(folder)?;
        let mut names = BTreeMap::<Vec<u8>, OnDisk>::new();
        if let Some((disk, place)) = self.place(folder)
            && let Ok(opened) = disk.open_at(&place, OFlag::O_PATH | OFlag::O_DIRECTORY)
        {
            for entry in disk.list(&place).unwrap_or_default() {
                let name = entry.path.name();
                names.insert(name.to_vec(), OnDisk { now: stat_in(&opened, name)?, logged: None });
            }
        }
        for (name, was) in self.logged_in(folder, None)? {
            names.entry(name).or_default().logged = Some(was);
        }
        let listed = self.listed_under(folder).filter_map(|rest| rest.split(|&byte| byte == b'/').next());
        for name in within.tree.keys().map(Vec::as_slice).chain(listed) {
            if !names.contains_key(name) {
                names.insert(name.to_vec(), OnDisk::default());
            }
        }
        for path in self.grafted.keys().filter(|path| path.parent() == *folder) {
            names.entry(path.name().to_vec()).or_default().now = self.stat(path)?;
        }
        let mut entries = Vec::with_capacity(names.len());
        for (name, on_disk) in names {
            let path = folder.join(&name);
            if self.is_listed(&path)
                && let Some(found) = self.find_within(&within, &path, on_disk)?
            {
                entries.push((path, found));
            }
        }
        Ok(entries)
    }

    fn is_listed(&self, path: &RepoPath) -> bool {
        path.as_bytes() != WAY_OUT.as_bytes()
            && !self.layout.grafts.iter().any(|graft| !graft.is_listed && graft.path == *path)
    }

    fn find_within(&self, within: &Within, path: &RepoPath, mut on_disk: OnDisk) -> Result<Option<Found>> {
        if self.is_closed(path) {
            return Ok(None);
        }
        let is_grafted = self.graft_of(path).is_some();
        if is_grafted {
            on_disk.logged = None;
        }
        let now = on_disk.now.as_ref().map(Fingerprint::from);
        let listed = self.layout.view.files.get(path);
        let entry = within.tree.get(path.name());
        match listed {
            Some(Item::Absent) => {}
            Some(item) => return self.find_listed(path, item, now),
            None => {
                if let Some(entry) = entry.filter(|entry| entry.is_file()) {
                    return self.find_committed(path, *entry, now);
                }
            }
        }
        let was = on_disk.logged.or(now);
        let may_have_files = entry.is_some() || self.listed_under(path).next().is_some();
        let is_submodule = entry.is_some_and(|entry| !entry.is_file() && !entry.is_folder());
        if is_submodule || path.as_bytes() == WAY_OUT.as_bytes() || (may_have_files && self.has_files_under(path)?) {
            return self.folder(was).map(Some);
        }
        let Some(was) = was.filter(|was| listed.is_none() && *was != Fingerprint::ABSENT) else { return Ok(None) };
        if was.is_folder() {
            let is_others =
                within.may_hold_tracked && self.sources.tracked.folder(path) && self.has_tracked_files_on_disk(path);
            if !is_grafted && (is_others || self.has_only_hidden_files(path)?) {
                return Ok(None);
            }
            return self.folder(Some(was)).map(Some);
        }
        if within.is_git {
            return self.find_in_git(path, was);
        }
        if (within.may_hold_tracked && self.sources.tracked.file(path))
            || (!is_grafted && !self.has_as_in_checkout(path))
        {
            return Ok(None);
        }
        self.find_ignored(path, on_disk)
    }

    fn folder(&self, on_disk: Option<Fingerprint>) -> Result<Found> {
        let stat = match on_disk {
            Some(stat) if stat.is_folder() => stat,
            _ => Fingerprint { ino: 0, ..Fingerprint::from(&fstat(self.sources.disk.root())?) },
        };
        Ok(Found { stat, source: Source::Folder })
    }

    fn find_listed(&self, path: &RepoPath, item: &Item, now: Option<Fingerprint>) -> Result<Option<Found>> {
        if let Item::Working(place) = item {
            let Some(stat) = self.stat(place)?.as_ref().map(Fingerprint::from) else { return Ok(None) };
            // No journal has a file so large. If it has changed since the survey, reading it must fail.
            let is_later = milliseconds(stat.modified) > self.layout.opened.time.0;
            let was = if is_later { Fingerprint::UNREAD } else { stat };
            return Ok(Some(Found { stat, source: Source::Ignored(place.clone(), was) }));
        }
        match (item, self.version_from_git(path, item)?) {
            (Item::Index, Some(version)) => Ok(Some(self.made(path, &version, None))),
            (_, Some(version)) => Ok(Some(self.made(path, &version, now))),
            (Item::Bytes(version), None) => Ok(Some(self.made(path, version, now))),
            _ => Ok(None),
        }
    }

    fn find_committed(&self, path: &RepoPath, entry: Entry, now: Option<Fingerprint>) -> Result<Option<Found>> {
        match now {
            Some(stat) if stat.is_file() && self.has_stood(&stat) => {
                Ok(Some(Found { stat, source: Source::Unchanged(entry.oid) }))
            }
            None if self.sources.project.is_sparse(path) => Ok(None),
            _ => {
                let mode = Mode::from_bits(entry.mode);
                let version = Version { mode, bytes: self.checked_out(path, entry.oid, mode)?.into() };
                Ok(Some(self.made(path, &version, None)))
            }
        }
    }

    fn find_in_git(&self, path: &RepoPath, stat: Fingerprint) -> Result<Option<Found>> {
        if !stat.is_file() {
            return Ok(None);
        }
        if stat.size > READ_AT_ONCE || path.parts().any(|part| part == b"objects") {
            return Ok(Some(Found { stat, source: Source::Object }));
        }
        match self.read_from_disk(path, &stat) {
            Ok(bytes) => {
                let stat = Fingerprint { size: bytes.len() as u64, ..stat };
                Ok(Some(Found { stat, source: Source::Bytes(bytes.into()) }))
            }
            Err(error) if error.is(Errno::ENOENT) || error.is(Errno::EACCES) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn find_ignored(&self, path: &RepoPath, on_disk: OnDisk) -> Result<Option<Found>> {
        let was = match on_disk {
            OnDisk { logged: Some(was), .. } => Some(was),
            OnDisk { now: Some(now), .. } => self.unlogged_as_it_was(path, &now)?,
            _ => return Ok(None),
        };
        let Some(was) = was else {
            self.incidents.lock().missed.insert(path.clone());
            return Ok(None);
        };
        if !was.is_file() && was.mode & libc::S_IFMT != libc::S_IFSOCK {
            return Ok(None);
        }
        let mut stat = was;
        // It may have been built from later work than the view has. With an old time, a build makes it again.
        if !self.has_stood(&was) && milliseconds(was.modified) >= self.layout.view.opened.0 {
            stat.modified = LONG_AGO;
        }
        Ok(Some(Found { stat, source: Source::Ignored(path.clone(), was) }))
    }

    /// Returns `None` for a file that has changed since the view opened, with no word of that in the log.
    fn unlogged_as_it_was(&self, path: &RepoPath, stat: &FileStat) -> Result<Option<Fingerprint>> {
        let now = Fingerprint::from(stat);
        let opened = self.layout.opened.time.0;
        if milliseconds(now.changed) <= opened {
            return Ok(Some(now));
        }
        let earlier =
            if self.earlier.is_some() && self.graft_of(path).is_none() { self.earlier.as_ref() } else { None };
        if let Some(earlier) = earlier
            && let Some(was) = earlier.by_now()?.of_inode(now.ino)
        {
            return Ok(Some(was));
        }
        // A package manager's store has hard links to such files, and so has another view's standstill. Each link that
        // comes or goes moves the inode's time.
        let is_only_linked = milliseconds(now.modified) <= opened && (stat.st_nlink > 1 || earlier.is_some());
        Ok(is_only_linked.then_some(now))
    }

    /// A file that is as the checkout has it keeps its time, so that no build redoes it. Any other is new.
    fn made(&self, path: &RepoPath, Version { mode, bytes }: &Version, now: Option<Fingerprint>) -> Found {
        let source = Source::Bytes(bytes.as_slice().into());
        let size = bytes.len() as u64;
        let mut time = self.layout.view.opened.0;
        if let Some(stat) = now
            && stat.is_file()
            && Mode::from_bits(stat.mode) == *mode
            && stat.size == size
        {
            if self.has_stood(&stat) && self.has_on_disk(path, &stat, bytes) {
                return Found { stat, source };
            }
            // Python knows a source by its size and its second.
            if stat.modified.0 == time / 1000 && !path.is_private() {
                time = (stat.modified.0 + 1) * 1000;
                clock::sleep(Duration::from_millis((time - Time::now().0).try_into().unwrap_or_default()));
            }
        }
        let mode = if *mode == Mode::Symlink { libc::S_IFLNK | 0o777 } else { mode.git_bits() };
        let modified = (time / 1000, time % 1000 * 1_000_000);
        Found { stat: Fingerprint { ino: 0, size, mode, modified, changed: modified }, source }
    }

    fn has_on_disk(&self, path: &RepoPath, stat: &Fingerprint, bytes: &[u8]) -> bool {
        self.read_from_disk(path, stat).is_ok_and(|found| found == bytes)
            && self.stat(path).is_ok_and(|now| now.as_ref().map(Fingerprint::from) == Some(*stat))
    }

    /// Returns what follows `folder` in the path of each listed file below it.
    fn listed_under<'a>(&'a self, folder: &'a RepoPath) -> impl Iterator<Item = &'a [u8]> {
        let later = self.layout.view.files.range(folder.join(b"")..);
        let below = later.map_while(|(path, item)| Some((path.below(folder)?, item)));
        below.filter(|(_, item)| **item != Item::Absent).map(|(rest, _)| rest)
    }

    /// Returns the folders of the view's commit, in the order of its index.
    pub fn committed_folders(&self) -> Result<Vec<RepoPath>> {
        let mut folders = Vec::new();
        let mut due = vec![RepoPath::root()];
        while let Some(folder) = due.pop() {
            let tree = self.sources.project.folder(self.commit, &folder)?;
            due.extend(tree.iter().rev().filter(|(_, entry)| entry.is_folder()).map(|(name, _)| folder.join(name)));
            folders.push(folder);
        }
        Ok(folders)
    }

    /// Whether the view has tracked files below a folder.
    pub fn has_files_under(&self, folder: &RepoPath) -> Result<bool> {
        if self.listed_under(folder).next().is_some() {
            return Ok(true);
        }
        for (name, entry) in self.sources.project.folder(self.commit, folder)?.iter() {
            let path = folder.join(name);
            let stays = if entry.is_folder() {
                self.has_files_under(&path)?
            } else {
                !self.layout.view.files.contains_key(&path) && !self.sources.project.is_sparse(&path)
            };
            if stays {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A folder that only others' files have brought about is theirs too.
    fn has_tracked_files_on_disk(&self, folder: &RepoPath) -> bool {
        self.sources.disk.list(folder).unwrap_or_default().iter().any(|entry| {
            if entry.is_folder {
                self.sources.tracked.folder(&entry.path) && self.has_tracked_files_on_disk(&entry.path)
            } else {
                self.sources.tracked.file(&entry.path)
            }
        })
    }

    /// A build that finds its output's folder may take it for done, however empty that is.
    fn has_only_hidden_files(&self, folder: &RepoPath) -> Result<bool> {
        let next_hidden = self.layout.opened.hidden.range(folder.join(b"")..).next();
        Ok(next_hidden.is_some_and(|path| path.below(folder).is_some()) && self.list(folder)?.is_empty())
    }
}

fn stat_in(folder: &OwnedFd, name: &[u8]) -> Result<Option<FileStat>> {
    match fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
        Ok(stat) => Ok(Some(stat)),
        Err(Errno::ENOENT | Errno::EACCES) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}
