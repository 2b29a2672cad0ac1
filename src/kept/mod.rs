//! Keeps the ignored files that agents delete, such as `.env` or a database, which nothing else could bring back.
//!
//! They may hold secrets, so their content goes to one private folder of the store's and nowhere else.

mod worth;

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::base::{Error, Fingerprint, RepoPath, Result, SessionId, SessionName, Time};
use crate::caller::{Callers, Identity};
use crate::journal::{Kept, Store};
use crate::ledger::{self, Ledger};
use worth::Worth;

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

/// What a file takes on a disk at the least, so that the limit bounds their number too.
const BLOCK: u64 = 4096;

/// Past this many, who made which file is forgotten, and they are all kept when deleted.
const MAX_MADE: usize = 200_000;

/// Past this many unread messages about kept files, one more stands for the rest.
const MAX_MESSAGES: u32 = 10;

pub struct Keeper {
    ledger: Arc<Ledger>,
    callers: Arc<Callers>,
    folder: PathBuf,
    worth: Worth,
    /// The agents that made files in this run of the daemon, each with the inode. Last.
    made: Mutex<FxHashMap<RepoPath, (u64, SessionName)>>,
    /// What the kept files take, once that has been counted. It is held while the journal's list changes.
    total: Mutex<Option<u64>>,
}

fn room_of(size: u64) -> u64 {
    size.max(BLOCK)
}

impl Keeper {
    pub fn new(ledger: Arc<Ledger>, callers: Arc<Callers>, store: &Store) -> Self {
        Self {
            ledger,
            callers,
            folder: store.kept(),
            worth: Worth::default(),
            made: Mutex::default(),
            total: Mutex::default(),
        }
    }

    fn limit(&self) -> u64 {
        self.ledger.config.workspace.keep_deleted_mb << 20
    }

    /// The file at this path, if it is of a kind that is kept.
    fn candidate(&self, path: &RepoPath) -> Option<Fingerprint> {
        let disk = &self.ledger.sources.disk;
        let is_wanted = self.limit() > 0 && !self.ledger.is_closed() && self.worth.keeping(disk, path);
        is_wanted.then(|| disk.fingerprint(path).ok()).flatten().filter(Fingerprint::is_file)
    }

    fn agent(&self, tid: u32) -> Option<SessionName> {
        self.callers.identify(tid).identity.clone().into_agent()
    }

    fn maker(&self, path: &RepoPath, found: &Fingerprint) -> Option<SessionName> {
        self.made.lock().get(path).filter(|(ino, _)| *ino == found.ino).map(|(_, maker)| maker.clone())
    }

    fn set_maker(&self, path: &RepoPath, maker: Option<(u64, SessionName)>) {
        let mut made = self.made.lock();
        if made.len() >= MAX_MADE {
            made.clear();
        }
        match maker {
            Some(maker) => made.insert(path.clone(), maker),
            None => made.remove(path),
        };
    }

    /// For an untracked file that has just been created.
    pub fn note_made(&self, tid: u32, path: &RepoPath) {
        if let Some(found) = self.candidate(path) {
            self.set_maker(path, self.agent(tid).map(|maker| (found.ino, maker)));
        }
    }

    /// A file that is saved over another's stays the other's.
    pub fn rename(&self, tid: u32, from: &RepoPath, to: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(moved) = self.candidate(from) else { return act() };
        let (maker, replaced) = (self.maker(from, &moved), self.candidate(to).map(|old| self.maker(to, &old)));
        // One that was there already is no save's temporary file, so this deletes the other.
        if maker.is_some() { act() } else { self.delete(tid, to, act) }?;
        self.set_maker(from, None);
        let stays = replaced.is_none_or(|earlier| earlier == maker);
        self.set_maker(to, maker.filter(|_| stays).map(|maker| (moved.ino, maker)));
        Ok(())
    }

    /// Runs the deletion of an untracked file, which fails if the file should be kept and can't be.
    pub fn delete(&self, tid: u32, path: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(found) = self.candidate(path) else { return act() };
        let (caller, maker) = (self.callers.identify(tid), self.maker(path, &found));
        if !matches!(&caller.identity, Identity::Agent(name) if maker.as_ref() != Some(name)) {
            return act().inspect(|()| self.set_maker(path, None));
        }
        let session = ledger::actor(&self.ledger, caller, tid)?.session;
        let fits = room_of(found.size) <= self.limit();
        if fits {
            self.keep(path, &found, session).map_err(|error| {
                Error::with_errno(error.errno(), format!("a copy of it can't be kept: {error}"))
                    .hint("It stays. Make room in ortak's state folder, or ask the person you work for to delete it.")
            })?;
        }
        act()?;
        self.set_maker(path, None);
        self.tell(path, session, fits).unwrap_or_else(|error| tracing::warn!("can't tell of a deleted file: {error}"));
        Ok(())
    }

    fn keep(&self, path: &RepoPath, found: &Fingerprint, session: SessionId) -> Result<()> {
        let disk = &self.ledger.sources.disk;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let private = fs::Permissions::from_mode(0o600);
        let mut copy =
            tempfile::Builder::new().prefix("").rand_bytes(16).permissions(private).tempfile_in(&self.folder)?;
        match found.is_symlink() {
            true => copy.write_all(&disk.read_link(path)?)?,
            false => drop(std::io::copy(&mut self.ledger.sources.reader(path, found)?, copy.as_file_mut())?),
        }
        let id = copy.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let row = Kept { id, path: path.clone(), session, time: Time::now(), size: found.size, mode: found.mode };
        let mut total = self.total.lock();
        let others = self.trim(&mut total, room_of(row.size))?;
        self.ledger.journal.write(|journal| journal.add_kept(&row))?;
        *total = Some(others + room_of(row.size));
        copy.keep().map(drop).map_err(|error| error.error.into())
    }

    /// Removes what is over a week old, and then the oldest until there is that much room. Returns what the rest takes.
    fn trim(&self, total: &mut Option<u64>, room: u64) -> Result<u64> {
        let count =
            || Ok::<_, Error>(self.ledger.journal.read()?.kept(|_| true)?.iter().map(|it| room_of(it.size)).sum());
        let mut left = total.take().map_or_else(count, Ok)?;
        let old = self.ledger.journal.read()?.kept(|kept| {
            let goes = kept.time.age() > WEEK || left + room > self.limit();
            left -= if goes { room_of(kept.size).min(left) } else { 0 };
            goes
        })?;
        self.remove(&old)?;
        Ok(*total.insert(left))
    }

    fn remove(&self, files: &[Kept]) -> Result<()> {
        for file in files {
            fs::remove_file(self.place_of(file))
                .or_else(|it| if it.kind() == std::io::ErrorKind::NotFound { Ok(()) } else { Err(it) })?;
            self.ledger.journal.write(|journal| journal.remove_kept(&file.id))?;
        }
        Ok(())
    }

    pub fn expire(&self) -> Result<()> {
        self.trim(&mut self.total.lock(), 0).map(drop)
    }

    /// As [`Self::expire`], also for the copies that a crash or a damaged journal has left unlisted.
    pub fn sweep(&self) {
        let is_old = |entry: &fs::DirEntry| {
            entry.metadata().and_then(|it| it.modified()).is_ok_and(|it| it.elapsed().is_ok_and(|age| age > WEEK))
        };
        fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter(is_old)
            .for_each(|it| _ = fs::remove_file(it.path()));
        self.expire().unwrap_or_else(|error| tracing::warn!("can't remove the kept files that are too old: {error}"));
    }

    /// One message for each ignored folder, or file outside one, until the person has read it.
    fn tell(&self, path: &RepoPath, session: SessionId, is_kept: bool) -> Result<()> {
        let (ledger, name) = (&self.ledger, self.ledger.roster.name(session));
        let above = std::iter::successors(Some(path.parent()), |it| Some(it.parent()));
        let top = above.take_while(|it| !it.is_root() && !ledger.folder_is_tracked(it)).last().unwrap_or(path.clone());
        let what = if top == *path {
            format!("the ignored file {path}")
        } else {
            format!("ignored files in {top}, such as {path}")
        };
        let (topic, text) = match ledger.journal.read()?.count_unread_on(SessionId::HUMAN, "kept *")? {
            _ if !is_kept => (
                format!("not kept {path}"),
                format!(
                    "{name} deleted the ignored file {path}, which was too large to keep (workspace.keep_deleted_mb)."
                ),
            ),
            ..MAX_MESSAGES => (
                format!("kept {} {top}", session.0),
                format!(
                    "{name} deleted {what}. For up to a week, this brings that back: ortak restore {}",
                    top.quoted()
                ),
            ),
            _ => (
                "kept more".to_owned(),
                format!("{name} or others deleted more ignored files. To see them: ortak restore --list"),
            ),
        };
        ledger.journal.write(|journal| journal.add_message(SessionId::HUMAN, None, &text, Some(&topic), None))
    }

    /// What is kept at or under a path, oldest first.
    pub fn under(&self, folder: &RepoPath) -> Result<Vec<Kept>> {
        self.expire()?;
        Ok(self
            .ledger
            .journal
            .read()?
            .kept(|_| true)?
            .into_iter()
            .filter(|kept| kept.path.below(folder).is_some())
            .collect())
    }

    pub fn place_of(&self, kept: &Kept) -> PathBuf {
        self.folder.join(&kept.id)
    }

    /// Returns how many copies there were.
    pub fn forget(&self, folder: &RepoPath) -> Result<usize> {
        let (files, mut total) = (self.under(folder)?, self.total.lock());
        *total = None;
        self.remove(&files).map(|()| files.len())
    }
}
