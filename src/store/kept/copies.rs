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
use super::free_space::{self, FreeSpace};
use super::writers::Command;
use crate::rules::{Error, RepoPath, Result, Time};
use crate::system::content::Sources;
use crate::system::{Disk, Fingerprint, clock};

pub const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

/// A batch takes copies for this long, so its time is theirs.
const BATCH_TIME: Duration = Duration::from_secs(1);

/// A batch goes as a whole when room runs out, so it stops growing at this share of the room.
const BATCH_SHARE: u64 = 16;

/// A file takes at least this much on a disk, so the limit bounds their number too.
const BLOCK: u64 = 4096;

/// Copies leave this much of their disk free, for the journal.
const RESERVE: u64 = 4 << 20;

/// A batch has a file of this name for as long as a power cut could leave one of its copies incomplete.
const UNSYNCED: &str = "unsynced";

/// A copy is written under this name, and renamed once it is whole.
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
    /// The file is a build's, a log, or one that git has.
    Spare,
    /// The file is the session's own.
    Own,
    /// The file is a database that is about to be updated.
    Update,
    /// The file is anyone else's.
    Precious,
    /// `park` or another take-back has removed the file. It takes none of the room, and stays while anything is parked.
    TakenBack,
}

/// Why copies are wanted.
#[derive(Clone, Copy)]
pub struct CopyRequest<'a> {
    pub command: &'a Command,
    pub cause: Cause,
    pub rank: Rank,
    /// The first file is here, which may not be the path that it is kept under.
    pub source: &'a RepoPath,
    /// Its inode is about to lose its name, and not to change.
    pub is_leaving: bool,
    /// A copy must be on the disk before the call goes on.
    pub waits: bool,
}

impl CopyRequest<'_> {
    /// Whether that batch may be removed to make room for these copies.
    fn may_displace(&self, batch: &Batch) -> bool {
        batch.rank <= self.rank && !self.is_own_precious(batch)
    }

    /// A command's later copies don't push out its earlier ones, where it can be refused instead.
    fn is_own_precious(&self, batch: &Batch) -> bool {
        batch.rank == Rank::Precious && batch.command.as_ref() == Some(self.command)
    }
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
    /// Opens the copy. It has the mode of the file that it was, which may forbid reading.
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
        if !found.is_file() {
            return Ok(None);
        }
        Ok(Some(Self { path, found, ..self.clone() }))
    }
}

struct Batch {
    time: Time,
    rank: Rank,
    cause: Cause,
    session: String,
    /// Its copies take this much, once that has been counted.
    room: Option<u64>,
    /// This command made it. An earlier daemon's batches have none.
    command: Option<Command>,
    is_unsynced: bool,
}

/// The room that the batches of each rank take together.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Totals([u64; Rank::TakenBack as usize]);

impl Totals {
    fn add(&mut self, rank: Rank, room: u64) {
        if rank != Rank::TakenBack {
            self.0[rank as usize] += room;
        }
    }

    fn subtract(&mut self, rank: Rank, room: u64) {
        if rank != Rank::TakenBack {
            self.0[rank as usize] -= room;
        }
    }

    fn all(self) -> u64 {
        self.0.iter().sum()
    }

    fn above(self, rank: Rank) -> u64 {
        self.0.iter().skip(rank as usize + 1).sum()
    }
}

pub struct Copies {
    folder: PathBuf,
    limit: u64,
    /// The batches are in order, oldest first. This is `None` until the folder has been read.
    batches: Option<Vec<Batch>>,
    /// These follow each copy, so that keeping a file costs the same however many batches there are. This is `None`
    /// while some batch's room has yet to be counted.
    totals: Option<Totals>,
    free_space: FreeSpace,
    /// This folder took the last copy. It is known by its batch and its path there.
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

    /// Lists its copies at or under a path.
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
        Self { folder, limit, batches: None, totals: None, free_space: FreeSpace::default(), last_folder: None }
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
    pub fn keep(&mut self, sources: &Sources, files: &[(RepoPath, Fingerprint)], request: CopyRequest) -> Result<Time> {
        let room = files.iter().map(|(_, found)| room_of(found.size)).sum();
        self.make_room(room, request)?;
        let batch = self.batch_for(files, request)?;
        let time = self.batches()[batch].time;
        for (index, (path, found)) in files.iter().enumerate() {
            let request = if index == 0 { request } else { CopyRequest { source: path, is_leaving: false, ..request } };
            if let Err(error) = self.add(sources, batch, path, found, request) {
                self.withdraw(time, files);
                return Err(error);
            }
        }
        self.note_added(batch, room);
        Ok(time)
    }

    fn note_added(&mut self, index: usize, room: u64) {
        let batch = &mut self.batches()[index];
        let rank = batch.rank;
        if let Some(earlier) = &mut batch.room {
            *earlier += room;
        }
        if let Some(totals) = &mut self.totals {
            totals.add(rank, room);
        }
    }

    /// Takes back the copies of files that weren't destroyed after all.
    pub fn withdraw(&mut self, time: Time, files: &[(RepoPath, Fingerprint)]) {
        let top = self.folder.clone();
        let Some(batch) = self.batches().iter_mut().find(|batch| batch.time == time) else { return };
        for (path, _) in files {
            let _ = remove_copy(&batch.folder(&top).join("files"), path);
        }
        batch.room = None;
        self.totals = None;
    }

    /// Removes batches, the lowest rank and then the oldest first, until `needed` more bytes fit.
    fn make_room(&mut self, needed: u64, request: CopyRequest) -> Result<()> {
        if request.rank == Rank::TakenBack {
            return Ok(());
        }
        if self.totals().all() + needed > self.limit && self.room_that_stays(request) + needed > self.limit {
            let cause = format!("workspace.keep_deleted_mb leaves room for {} MB of copies", self.limit >> 20);
            return Err(Error::with_errno(Errno::ENOSPC, cause));
        }
        while self.totals().all() + needed > self.limit || self.is_disk_nearly_full() {
            let candidates = self.batches().iter().enumerate().filter(|(_, batch)| request.may_displace(batch));
            let Some((index, _)) = candidates.min_by_key(|(_, batch)| batch.rank) else {
                return Err(disk_is_full());
            };
            self.remove(index)?;
        }
        Ok(())
    }

    /// Gives the room of the batches that may not go for this request's sake.
    fn room_that_stays(&mut self, request: CopyRequest) -> u64 {
        let totals = self.totals();
        if request.rank < Rank::Precious {
            return totals.above(request.rank);
        }
        let own = self.batches().iter().filter(|batch| request.is_own_precious(batch));
        own.filter_map(|batch| batch.room).sum()
    }

    fn totals(&mut self) -> Totals {
        if let Some(totals) = self.totals {
            return totals;
        }
        let top = self.folder.clone();
        let mut totals = Totals::default();
        for batch in self.batches() {
            if batch.room.is_none() && batch.rank != Rank::TakenBack {
                let copies = batch.copies(&top, &RepoPath::root());
                batch.room = Some(copies.iter().map(|copy| room_of(copy.found.size)).sum());
            }
            totals.add(batch.rank, batch.room.unwrap_or_default());
        }
        self.totals = Some(totals);
        totals
    }

    fn is_disk_nearly_full(&mut self) -> bool {
        self.free_space.estimate(clock::now(), || free_space::beside(&self.folder)) < RESERVE
    }

    fn remove(&mut self, index: usize) -> Result<()> {
        let batch = self.batches().remove(index);
        if let Some(totals) = &mut self.totals {
            totals.subtract(batch.rank, batch.room.unwrap_or_default());
        }
        self.last_folder = None;
        match fs::remove_dir_all(batch.folder(&self.folder)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Finds or makes a batch that is later than any other with one of these paths, and gives its index.
    fn batch_for(&mut self, files: &[(RepoPath, Fingerprint)], request: CopyRequest) -> Result<usize> {
        let CopyRequest { command, cause, rank, .. } = request;
        let top = self.folder.clone();
        let most = self.limit / BATCH_SHARE;
        let batches = self.batches();
        for (index, batch) in batches.iter().enumerate().rev() {
            if batch.time.age() >= BATCH_TIME || files.iter().any(|(path, _)| batch.is_in_the_way(&top, path)) {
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
        path: &RepoPath,
        found: &Fingerprint,
        request: CopyRequest,
    ) -> Result<()> {
        let time = self.batches()[index].time;
        let parent = path.parent();
        let folder = match self.last_folder.take() {
            Some((last, known, folder)) if last == time && known == parent => folder,
            _ => Disk::open(&self.folder_of(index).join("files"))?.make_folder(&parent)?,
        };
        let is_linked = request.is_leaving && link(&sources.disk, request.source, &folder, path.name()).is_ok();
        if !is_linked {
            let unfinished = self.write_unfinished(sources, index, found, request)?;
            fcntl::renameat(fcntl::AT_FDCWD, &unfinished, &folder, path.name())?;
            if request.waits {
                unistd::fsync(fcntl::openat(&folder, ".", OFlag::O_CLOEXEC, nix::sys::stat::Mode::empty())?)?;
            }
        }
        self.last_folder = Some((time, parent, folder));
        Ok(())
    }

    fn folder_of(&mut self, index: usize) -> PathBuf {
        let top = self.folder.clone();
        self.batches()[index].folder(&top)
    }

    /// Copies a file's content into a batch, and says where it is.
    fn write_unfinished(
        &mut self,
        sources: &Sources,
        index: usize,
        found: &Fingerprint,
        request: CopyRequest,
    ) -> Result<PathBuf> {
        // Unlike a link, a copy takes room on the disk, so no earlier answer will do, now or afterwards.
        self.free_space.forget();
        if found.size > free_space::beside(&self.folder).saturating_sub(RESERVE) {
            return Err(disk_is_full());
        }
        let batch_folder = self.folder_of(index);
        let batch = &mut self.batches()[index];
        if !request.waits && !batch.is_unsynced {
            File::create(batch_folder.join(UNSYNCED))?;
            batch.is_unsynced = true;
        }
        let unfinished = batch_folder.join(UNFINISHED);
        if let Err(error) = write_copy(sources, request.source, found, &unfinished, request.waits) {
            let _ = fs::remove_file(&unfinished);
            return Err(error);
        }
        Ok(unfinished)
    }

    /// Lists what is kept at or under a path, oldest first.
    pub fn under(&mut self, path: &RepoPath) -> Vec<Kept> {
        let top = self.folder.clone();
        self.batches().iter().flat_map(|batch| batch.copies(&top, path)).collect()
    }

    /// Removes the copies at or under a path, but for parked work. Returns how many there were.
    pub fn forget(&mut self, path: &RepoPath, is_any_parked: bool) -> Result<usize> {
        let top = self.folder.clone();
        self.totals = None;
        let mut count = 0;
        for batch in self.batches() {
            if batch.rank == Rank::TakenBack && is_any_parked {
                continue;
            }
            for copy in batch.copies(&top, path) {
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
        let top = self.folder.clone();
        let mut folders = Vec::new();
        for batch in self.batches() {
            if batch.is_unsynced {
                batch.is_unsynced = false;
                batch.command = None;
                folders.push(batch.folder(&top));
            }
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

/// Gives a file a second name in `folder`. That fails if it has another already, through which its content could still
/// change.
fn link(disk: &Disk, path: &RepoPath, folder: &OwnedFd, name: &[u8]) -> Result<()> {
    let parent = disk.open_at(&path.parent(), OFlag::O_PATH | OFlag::O_DIRECTORY)?;
    if nix::sys::stat::fstatat(&parent, path.name(), AtFlags::AT_SYMLINK_NOFOLLOW)?.st_nlink != 1 {
        return Err(Errno::EMLINK.into());
    }
    Ok(unistd::linkat(&parent, path.name(), folder, name, AtFlags::empty())?)
}

/// Copies a file with its mode and its time. The kernel clones the content where the filesystem can.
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes a folder with a batch of each of these ranks, which has two copies of one block each.
    fn batches_of(ranks: &[Rank], limit_in_blocks: u64) -> (tempfile::TempDir, Copies) {
        let store = tempfile::tempdir().unwrap();
        let folder = store.path().join("kept");
        for (&rank, time) in ranks.iter().zip(1..) {
            let files = folder.join(batch_name(Time(time), rank, Cause::Deleted, "bob")).join("files");
            fs::create_dir_all(&files).unwrap();
            fs::write(files.join("a"), "a").unwrap();
            fs::write(files.join("b"), "b").unwrap();
        }
        (store, Copies::new(folder, limit_in_blocks * BLOCK))
    }

    fn make_room(copies: &mut Copies, blocks: u64, rank: Rank) -> Result<()> {
        let command = &Command::of_tool_call("alice", "one");
        let source = &RepoPath::root();
        copies.make_room(
            blocks * BLOCK,
            CopyRequest { command, cause: Cause::Deleted, rank, source, is_leaving: true, waits: false },
        )
    }

    #[track_caller]
    fn assert_takes(copies: &mut Copies, blocks: u64) {
        assert_eq!(copies.totals().all(), blocks * BLOCK);
        assert_eq!(copies.totals(), Copies::new(copies.folder.clone(), 0).totals());
    }

    #[test]
    fn the_totals_follow_what_is_on_the_disk() {
        let (_store, mut copies) = batches_of(&[Rank::Precious, Rank::Spare, Rank::TakenBack, Rank::Own], 8);
        assert_takes(&mut copies, 6);
        fs::write(copies.folder_of(3).join("files/c"), "c").unwrap();
        copies.note_added(3, BLOCK);
        assert_takes(&mut copies, 7);
        make_room(&mut copies, 2, Rank::Own).unwrap();
        assert_takes(&mut copies, 5);
        copies.withdraw(Time(4), &[("c".into(), Fingerprint::ABSENT)]);
        assert_takes(&mut copies, 4);
        copies.forget(&"a".into(), true).unwrap();
        assert_takes(&mut copies, 2);
        copies.expire(|| Ok(false)).unwrap();
        assert_takes(&mut copies, 0);
    }

    #[test]
    fn a_copy_displaces_neither_a_higher_rank_nor_its_own_commands_precious_ones() {
        let (_store, mut copies) = batches_of(&[Rank::Precious, Rank::Precious, Rank::Spare], 6);
        assert!(make_room(&mut copies, 3, Rank::Spare).is_err());
        copies.batches()[0].command = Some(Command::of_tool_call("alice", "one"));
        assert!(make_room(&mut copies, 5, Rank::Precious).is_err());
        assert_takes(&mut copies, 6);
        make_room(&mut copies, 4, Rank::Precious).unwrap();
        assert_eq!(Vec::from_iter(copies.batches().iter().map(|batch| batch.time)), [Time(1)]);
    }
}
