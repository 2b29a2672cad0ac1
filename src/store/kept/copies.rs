//! The folder of kept copies, which is its own list.
//!
//! A copy is `BATCH/files/PATH`. A batch holds up to a second's worth of what one command destroyed in one way, and its
//! name says when, how and by whom. So keeping a deleted file is one `link`, which a filesystem's log orders before the
//! `unlink`, and needs neither a transaction nor a wait for the disk.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, FileTimes, Permissions};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{self, AtFlags, OFlag};
use nix::unistd::{self, UnlinkatFlags};
use serde::{Deserialize, Serialize};

use super::database;
use super::writers::Command;
use crate::rules::{Error, RepoPath, Result, Time};
use crate::system::content::Sources;
use crate::system::{Disk, Fingerprint};

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

/// A batch takes copies for this long, so its time is theirs.
const BATCH_TIME: Duration = Duration::from_secs(1);

/// A batch goes as a whole when room runs out, so it stops growing at this share of the room.
const BATCH_SHARE: u64 = 16;

/// What a file takes on a disk at the least, so that the limit bounds their number too.
const BLOCK: u64 = 4096;

/// Copies leave this much of their disk free, for the journal.
const RESERVE: u64 = 4 << 20;

/// A batch has a file of this name for as long as a power cut could leave one of its copies incomplete.
const UNSYNCED: &str = "unsynced";

/// The name under which a copy is written.
const UNFINISHED: &str = "unfinished";

/// What happened to the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Cause {
    Deleted,
    Changed,
    /// `ortak restore` put an earlier copy in its place.
    Displaced,
}

/// The lowest go first when room runs out, and never make a higher one go.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Rank {
    /// A build's file, a log, or a file that git has.
    Spare,
    /// The session's own file.
    Own,
    /// A database before an update.
    Update,
    /// Anyone else's file.
    Precious,
    /// What `park` or another take-back has removed. It takes none of the room, and stays while anything is parked.
    TakenBack,
}

/// Why copies are wanted.
#[derive(Clone, Copy)]
pub struct Occasion<'a> {
    pub command: &'a Command,
    pub cause: Cause,
    pub rank: Rank,
    /// Where the first file is, which may not be the path that it is kept under.
    pub source: &'a RepoPath,
    /// Its inode is about to lose its name, and not to change.
    pub is_leaving: bool,
    /// A copy must be on the disk before the call goes on.
    pub waits: bool,
}

/// One kept copy.
#[derive(Clone, Serialize, Deserialize)]
pub struct Kept {
    pub path: RepoPath,
    pub found: Fingerprint,
    pub time: Time,
    pub session: String,
    pub cause: Cause,
    /// The copy is at its path under this folder.
    pub folder: OsString,
}

impl Kept {
    /// It has the mode of the file that it was, which may forbid reading.
    pub fn open(&self) -> Result<File> {
        let disk = Disk::open(self.folder.as_ref())?;
        if self.found.mode & libc::S_IRUSR == 0 {
            return disk.reader_despite_mode(&self.path, self.found.mode);
        }
        disk.reader(&self.path)
    }

    /// The database's companion with this suffix, if that was kept along with it.
    pub fn beside(&self, suffix: &str) -> Result<Option<Self>> {
        let path = database::beside(&self.path, suffix);
        let found = Disk::open(self.folder.as_ref())?.fingerprint(&path)?;
        Ok(found.is_file().then(|| Self { path, found, ..self.clone() }))
    }
}

struct Batch {
    time: Time,
    rank: Rank,
    cause: Cause,
    session: String,
    /// What its copies take, once that has been counted.
    room: Option<u64>,
    /// The command that made it, if this daemon saw that.
    command: Option<Command>,
    is_unsynced: bool,
}

pub struct Copies {
    folder: PathBuf,
    limit: u64,
    /// Oldest first. `None` until the folder has been read.
    batches: Option<Vec<Batch>>,
    /// The folder that took the last copy, by its batch and path.
    last_folder: Option<(Time, RepoPath, OwnedFd)>,
}

fn room_of(size: u64) -> u64 {
    size.max(BLOCK)
}

/// The name of a batch's folder.
pub fn batch_name(time: Time, rank: Rank, cause: Cause, session: &str) -> String {
    format!("{}-{rank}-{cause}-{session}", time.0)
}

impl Batch {
    fn parse(name: &str) -> Option<Self> {
        let mut fields = name.splitn(4, '-');
        Some(Self {
            time: Time(fields.next()?.parse().ok()?),
            rank: fields.next()?.parse().ok()?,
            cause: fields.next()?.parse().ok()?,
            session: fields.next()?.to_owned(),
            room: None,
            command: None,
            is_unsynced: false,
        })
    }

    fn folder(&self, top: &Path) -> PathBuf {
        top.join(batch_name(self.time, self.rank, self.cause, &self.session))
    }

    /// Its copies at or under a path.
    fn copies(&self, top: &Path, under: &RepoPath) -> Vec<Kept> {
        let folder = self.folder(top).join("files");
        let Ok(disk) = Disk::open(&folder) else { return Vec::new() };
        let mut paths = disk.walk(under, |_| true);
        paths.push(under.clone());
        paths.sort_unstable();
        let mut copies = Vec::new();
        for path in paths {
            if let Some(found) = disk.fingerprint(&path).ok().filter(Fingerprint::is_file) {
                let session = self.session.clone();
                copies.push(Kept {
                    path,
                    found,
                    time: self.time,
                    session,
                    cause: self.cause,
                    folder: folder.clone().into(),
                });
            }
        }
        copies
    }

    /// Whether a file at this path would clash with one of its copies.
    fn is_in_the_way(&self, top: &Path, path: &RepoPath) -> bool {
        let found = self.folder(top).join("files").join(path.as_path()).symlink_metadata();
        !found.is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
    }
}

impl Copies {
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit, batches: None, last_folder: None }
    }

    fn batches(&mut self) -> &mut Vec<Batch> {
        self.batches.get_or_insert_with(|| {
            let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
            let mut batches: Vec<_> = entries.filter_map(|entry| Batch::parse(entry.file_name().to_str()?)).collect();
            for batch in &mut batches {
                batch.is_unsynced = batch.folder(&self.folder).join(UNSYNCED).exists();
            }
            batches.sort_unstable_by_key(|batch| batch.time);
            batches
        })
    }

    /// Keeps these files together, and returns their batch's time. It fails with `ENOSPC` where there is no room.
    pub fn keep(&mut self, sources: &Sources, files: &[(RepoPath, Fingerprint)], occasion: Occasion) -> Result<Time> {
        let room = files.iter().map(|(_, found)| room_of(found.size)).sum();
        self.make_room(room, occasion)?;
        let batch = self.batch_for(files, occasion)?;
        let time = self.batches()[batch].time;
        for (index, (path, found)) in files.iter().enumerate() {
            let occasion = if index == 0 { occasion } else { Occasion { source: path, is_leaving: false, ..occasion } };
            if let Err(error) = self.add(sources, batch, (path, found), occasion) {
                self.withdraw(time, files);
                return Err(error);
            }
        }
        let batch = &mut self.batches()[batch];
        batch.room = batch.room.map(|earlier| earlier + room);
        Ok(time)
    }

    /// Takes back the copies of files that weren't destroyed after all.
    pub fn withdraw(&mut self, time: Time, files: &[(RepoPath, Fingerprint)]) {
        let top = self.folder.clone();
        let Some(batch) = self.batches().iter_mut().find(|batch| batch.time == time) else { return };
        batch.room = None;
        for (path, _) in files {
            let _ = remove_copy(&batch.folder(&top).join("files"), path);
        }
    }

    fn make_room(&mut self, needed: u64, occasion: Occasion) -> Result<()> {
        if occasion.rank == Rank::TakenBack {
            return Ok(());
        }
        // A command's later copies don't push out its earlier ones, where it can be refused instead.
        let may_go = |batch: &Batch| {
            let is_its = batch.rank == Rank::Precious && batch.command.as_ref() == Some(occasion.command);
            batch.rank <= occasion.rank && !is_its
        };
        let (all, spared) = self.count(may_go);
        if spared + needed > self.limit {
            let cause = format!("workspace.keep_deleted_mb leaves room for {} MB of copies", self.limit >> 20);
            return Err(Error::with_errno(Errno::ENOSPC, cause));
        }
        let mut taken = all;
        while taken + needed > self.limit || self.free() < RESERVE {
            let candidates = self.batches().iter().enumerate().filter(|(_, batch)| may_go(batch));
            let Some((index, _)) = candidates.min_by_key(|(_, batch)| batch.rank) else {
                return Err(disk_is_full());
            };
            taken = taken.saturating_sub(self.batches()[index].room.unwrap_or_default());
            self.remove(index)?;
        }
        Ok(())
    }

    /// The room that all batches take, and that which those take that may not go.
    fn count(&mut self, may_go: impl Fn(&Batch) -> bool) -> (u64, u64) {
        self.batches();
        let mut all = 0;
        let mut spared = 0;
        for batch in self.batches.iter_mut().flatten().filter(|batch| batch.rank != Rank::TakenBack) {
            if batch.room.is_none() {
                let copies = batch.copies(&self.folder, &RepoPath::root());
                batch.room = Some(copies.iter().map(|copy| room_of(copy.found.size)).sum());
            }
            all += batch.room.unwrap_or_default();
            if !may_go(batch) {
                spared += batch.room.unwrap_or_default();
            }
        }
        (all, spared)
    }

    fn free(&self) -> u64 {
        match nix::sys::statvfs::statvfs(self.folder.parent().unwrap_or(&self.folder)) {
            Ok(disk) if disk.blocks() > 0 => disk.blocks_available().saturating_mul(disk.fragment_size()),
            _ => u64::MAX,
        }
    }

    fn remove(&mut self, index: usize) -> Result<()> {
        let batch = self.batches().remove(index);
        self.last_folder = None;
        match fs::remove_dir_all(batch.folder(&self.folder)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// The index of a batch that is later than any other with one of these paths.
    fn batch_for(&mut self, files: &[(RepoPath, Fingerprint)], occasion: Occasion) -> Result<usize> {
        let Occasion { command, cause, rank, .. } = occasion;
        let top = self.folder.clone();
        let most = self.limit / BATCH_SHARE;
        let batches = self.batches();
        for (index, batch) in batches.iter().enumerate().rev().take_while(|(_, it)| it.time.age() < BATCH_TIME) {
            if files.iter().any(|(path, _)| batch.is_in_the_way(&top, path)) {
                break;
            }
            let is_alike = batch.command.as_ref() == Some(command) && batch.cause == cause && batch.rank == rank;
            if is_alike && batch.room.is_some_and(|room| room < most) {
                return Ok(index);
            }
        }
        let time = batches.last().map_or(Time::now(), |last| Time::now().max(Time(last.time.0 + 1)));
        let session = command.session.clone();
        let command = Some(command.clone());
        let batch = Batch { time, rank, cause, session, room: Some(0), command, is_unsynced: false };
        DirBuilder::new().recursive(true).mode(0o700).create(batch.folder(&top).join("files"))?;
        batches.push(batch);
        Ok(batches.len() - 1)
    }

    fn add(
        &mut self,
        sources: &Sources,
        index: usize,
        file: (&RepoPath, &Fingerprint),
        occasion: Occasion,
    ) -> Result<()> {
        let (path, found) = file;
        let top = self.folder.clone();
        let time = self.batches()[index].time;
        let batch_folder = self.batches()[index].folder(&top);
        let parent = path.parent();
        let folder = match self.last_folder.take() {
            Some((last, known, folder)) if last == time && known == parent => folder,
            _ => Disk::open(&batch_folder.join("files"))?.make_folder(&parent)?,
        };
        if !(occasion.is_leaving && link(&sources.disk, occasion.source, &folder, path.name()).is_ok()) {
            if found.size > self.free().saturating_sub(RESERVE) {
                return Err(disk_is_full());
            }
            let waits = occasion.waits;
            let batch = &mut self.batches()[index];
            if !waits && !batch.is_unsynced {
                File::create(batch_folder.join(UNSYNCED))?;
                batch.is_unsynced = true;
            }
            let unfinished = batch_folder.join(UNFINISHED);
            let written = write_copy(sources, occasion.source, found, &unfinished, waits);
            written.inspect_err(|_| _ = fs::remove_file(&unfinished))?;
            fcntl::renameat(fcntl::AT_FDCWD, &unfinished, &folder, path.name())?;
            if waits {
                unistd::fsync(fcntl::openat(&folder, ".", OFlag::O_CLOEXEC, nix::sys::stat::Mode::empty())?)?;
            }
        }
        self.last_folder = Some((time, parent, folder));
        Ok(())
    }

    /// What is kept at or under a path, oldest first.
    pub fn under(&mut self, path: &RepoPath) -> Vec<Kept> {
        self.batches();
        self.batches.iter().flatten().flat_map(|batch| batch.copies(&self.folder, path)).collect()
    }

    /// Removes the copies at or under a path, but for parked work. Returns how many there were.
    pub fn forget(&mut self, path: &RepoPath, is_any_parked: bool) -> Result<usize> {
        self.batches();
        let mut count = 0;
        for batch in self.batches.iter_mut().flatten().filter(|batch| batch.rank != Rank::TakenBack || !is_any_parked) {
            for copy in batch.copies(&self.folder, path) {
                batch.room = None;
                remove_copy(copy.folder.as_ref(), &copy.path)?;
                count += 1;
            }
        }
        Ok(count)
    }

    /// Removes what is over a week old. Parked work stays if `is_any_parked` says so.
    pub fn expire(&mut self, is_any_parked: impl Fn() -> Result<bool>) -> Result<()> {
        for index in (0..self.batches().len()).rev() {
            let batch = &self.batches()[index];
            if batch.time.age() > WEEK && (batch.rank != Rank::TakenBack || !is_any_parked()?) {
                self.remove(index)?;
            }
        }
        Ok(())
    }

    /// Removes the batches that a power cut may have damaged. Call it when the store is opened with no mount.
    pub fn drop_unsynced(&mut self) -> Result<()> {
        while let Some(index) = self.batches().iter().position(|batch| batch.is_unsynced) {
            self.remove(index)?;
        }
        Ok(())
    }

    /// Ends the batches with copies that may not be on the disk yet, and returns their folders for [`sync`].
    pub fn take_unsynced(&mut self) -> Vec<PathBuf> {
        self.batches();
        let mut folders = Vec::new();
        for batch in self.batches.iter_mut().flatten().filter(|batch| batch.is_unsynced) {
            batch.is_unsynced = false;
            batch.command = None;
            folders.push(batch.folder(&self.folder));
        }
        folders
    }
}

/// Makes these batches' copies survive a power cut.
pub fn sync(batches: &[PathBuf]) -> Result<()> {
    let Some(top) = batches.first().and_then(|batch| batch.parent()) else { return Ok(()) };
    let top = File::open(top)?;
    unistd::syncfs(&top)?;
    for batch in batches {
        // The batch may have made room for another meanwhile.
        let _ = fs::remove_file(batch.join(UNSYNCED));
    }
    Ok(top.sync_all()?)
}

fn disk_is_full() -> Error {
    Error::with_errno(Errno::ENOSPC, "the disk that holds ortak's state folder is too full")
}

/// Fails for a file with another name, through which its content could still change.
fn link(disk: &Disk, path: &RepoPath, folder: &OwnedFd, name: &[u8]) -> Result<()> {
    let parent = disk.open_at(&path.parent(), OFlag::O_PATH | OFlag::O_DIRECTORY)?;
    if nix::sys::stat::fstatat(&parent, path.name(), AtFlags::AT_SYMLINK_NOFOLLOW)?.st_nlink != 1 {
        return Err(Errno::EMLINK.into());
    }
    Ok(unistd::linkat(&parent, path.name(), folder, name, AtFlags::empty())?)
}

/// The kernel clones the content where the filesystem can.
fn write_copy(sources: &Sources, path: &RepoPath, found: &Fingerprint, copy: &Path, waits: bool) -> Result<()> {
    if found.is_symlink() {
        return Ok(unistd::symlinkat(&sources.disk.read_link(path)?[..], fcntl::AT_FDCWD, copy)?);
    }
    let mut original = sources.reader(path, found)?;
    let before = original.metadata()?;
    let mut file = File::create(copy)?;
    std::io::copy(&mut original, &mut file)?;
    file.set_times(FileTimes::new().set_modified(before.modified()?))?;
    file.set_permissions(Permissions::from_mode(before.mode() & 0o777))?;
    if waits {
        file.sync_all()?;
    }
    Ok(())
}

fn remove_copy(files: &Path, path: &RepoPath) -> Result<()> {
    let folder = Disk::open(files)?.open_at(&path.parent(), OFlag::O_PATH | OFlag::O_DIRECTORY)?;
    Ok(unistd::unlinkat(folder, path.name(), UnlinkatFlags::NoRemoveDir)?)
}
