//! Keeps a copy of whatever an agent destroys and no journal has: an ignored file, or one that is too large.
//!
//! There is one rule. Before a command first deletes, replaces or changes such a file, the file is kept, unless it is
//! replaceable or that command's own. A file's place and its writers decide only who is told, and what goes first when
//! room runs out.
//!
//! `store::kept` has the copies, and explains the terms. Nothing here locks a path, so it can be called with paths
//! locked.

mod commands;
mod telling;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::engine::ledger::Ledger;
use crate::engine::parts::Parts;
use crate::engine::roster::Roster;
use crate::rules::{Error, LIMITS, RepoPath, Result, Time};
use crate::store::journal::{SharedJournal, Store};
use crate::store::kept::{
    self, Cause, Command, Companion, Copies, CopyOutcome, CopyRequest, FileAtRisk, Harm, Kept, Place, Places, Rank,
    Writers, Written,
};
use crate::system::Fingerprint;
use crate::system::caller::Caller;
use crate::system::config::Config;
use crate::system::content::Sources;
use telling::News;

/// One transaction records the last writers of this many files, since saves wait for it.
const WRITERS_AT_ONCE: usize = 500;

/// Finds out who is calling, which most calls never need.
pub type Identify<'a> = &'a dyn Fn() -> Arc<Caller>;

pub struct Keeper {
    config: Arc<Config>,
    journal: Arc<SharedJournal>,
    roster: Arc<Roster>,
    sources: Arc<Sources>,
    ledger: Arc<Ledger>,
    places: Places,
    /// Take this lock after the ledger's paths. It is held while a copy is made.
    copies: Mutex<Copies>,
    /// Take this lock after all the others.
    writers: Mutex<Writers>,
    /// The files whose last writer the journal has yet to hear of. Take this lock after all the others.
    unsaved: Mutex<FxHashSet<RepoPath>>,
    /// This was told last, so that a folder's deletion costs one message. Take this lock after all the others.
    told: Mutex<Option<News>>,
}

impl Keeper {
    pub fn new(parts: &Parts, ledger: Arc<Ledger>, store: &Store) -> Self {
        if let Err(error) = kept::migrate_format_2(&parts.journal, &store.kept(), |session| parts.roster.name(session))
        {
            tracing::warn!("can't take in the copies that an earlier ortak kept: {error}");
        }
        let copies = Copies::new(store.kept(), parts.config.workspace.keep_deleted_mb.saturating_mul(1 << 20));
        let false_caches = parts.journal.read().and_then(|journal| journal.false_caches());
        Self {
            config: Arc::clone(&parts.config),
            journal: Arc::clone(&parts.journal),
            roster: Arc::clone(&parts.roster),
            sources: Arc::clone(&parts.sources),
            ledger,
            places: Places::new(false_caches.unwrap_or_default()),
            copies: copies.into(),
            writers: Mutex::default(),
            unsaved: Mutex::default(),
            told: Mutex::default(),
        }
    }

    fn is_on(&self) -> bool {
        self.config.workspace.keep_deleted_mb > 0
    }

    pub fn place_of(&self, path: &RepoPath) -> Place {
        self.places.of(&self.sources.disk, path)
    }

    /// Notes an untracked file that has just been created, and says whether it is of any concern.
    pub fn note_made(&self, caller: Identify, path: &RepoPath, ino: impl FnOnce() -> Result<u64>) -> bool {
        let disk = &self.sources.disk;
        let place = self.places.of_new(disk, path);
        if self.ledger.is_closed() || place == Place::Replaceable {
            return false;
        }
        self.save_writer_later(path, place);
        if let Ok(ino) = ino() {
            let written = Written::made_by(&Command::of(&caller()));
            self.writers.lock().set(ino, written);
        }
        true
    }

    /// Notes a tracked file whose content so far is in the journal, and that the caller is about to change.
    pub fn note_journaled(&self, caller: &Caller, path: &RepoPath, found: &Fingerprint, is_new: bool) {
        let command = Command::of(caller);
        let mut written = if is_new { Written::made_by(&command) } else { self.written_in_journal(path) };
        written.note_write(&command);
        written.note_copy(&command, false);
        self.writers.lock().set(found.ino, written);
    }

    /// Whether this untracked file is one that the caller's command has made, and nobody else has written to.
    pub fn is_made_by(&self, caller: &Caller, found: &Fingerprint) -> bool {
        self.writers.lock().get(found.ino).is_some_and(|written| written.is_made_by(&Command::of(caller)))
    }

    /// Runs the deletion of a file that no journal has, or a rename over it.
    pub fn remove(
        &self,
        caller: Identify,
        path: &RepoPath,
        harm: Harm,
        act: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(file) = self.prepare(caller, path, harm)? else { return act() };
        if let Err(error) = act() {
            if let CopyOutcome::Made(batch, files) = &file.copy {
                self.copies.lock().withdraw(*batch, files);
            }
            return Err(error);
        }
        let written = self.conclude(&file);
        if let Some(saved) = &file.saved {
            let found = self.sources.disk.fingerprint(saved).unwrap_or_default();
            self.writers.lock().set(found.ino, written.clone());
        }
        if file.path != *path {
            // It was a database's log.
            self.writers.lock().set(file.found.ino, written);
            return Ok(());
        }
        let successor = if harm == Harm::Replace { self.sources.disk.fingerprint(path).ok() } else { None };
        let mut writers = self.writers.lock();
        writers.forget(file.found.ino);
        // A file that a command saves over another is that file still. An older one that it moves there is not.
        if let Some(successor) = successor {
            let is_just_written = Time(successor.modified.0.saturating_mul(1000)).age() < LIMITS.next_step;
            let is_same_file = match writers.get(successor.ino) {
                Some(known) => known.is_made_by(&file.command),
                None => is_just_written,
            };
            if is_same_file {
                writers.set(successor.ino, written);
            }
        }
        Ok(())
    }

    /// Call this before any rename. What moves into a dependency folder is kept as if it were deleted.
    pub fn before_move(&self, caller: Identify, from: &RepoPath, to: &RepoPath) -> Result<()> {
        let disk = &self.sources.disk;
        let is_backup = to.parent() == from.parent() && to.name().starts_with(from.name());
        if is_backup {
            let found = disk.fingerprint(from)?;
            if found.is_file() && (found.size > self.config.max_file_bytes() || !self.ledger.is_tracked(from)) {
                let mut written = self.written(from, &found);
                written.backup_of = Some(from.clone());
                self.writers.lock().set(found.ino, written);
            }
        }
        if !is_among_dependencies(to) || is_among_dependencies(from) || to.is_private() {
            return Ok(());
        }
        for path in disk.walk(from, |_| true).iter().chain([from]) {
            if self.place_of(path) != Place::Build
                && !self.ledger.is_tracked(path)
                && let Some(file) = self.prepare(caller, path, Harm::Abandon)?
            {
                self.conclude(&file);
            }
        }
        Ok(())
    }

    /// Call this before a file is created. An agent can't make a cache of a folder that holds others' files.
    pub fn before_create(&self, caller: Identify, path: &RepoPath) -> Result<()> {
        if !kept::is_sign(path) || Place::by_name(path) == Place::Replaceable || self.ledger.is_closed() {
            return Ok(());
        }
        let disk = &self.sources.disk;
        let command = Command::of(&caller());
        let folder = path.parent();
        let is_false =
            !command.is_persons() && disk.walk(&folder, |_| true).iter().any(|file| self.is_anothers(file, &command));
        if self.places.set_false(&folder, is_false) {
            self.journal.write(|journal| journal.set_false_cache(&folder, is_false))?;
        }
        Ok(())
    }

    fn is_anothers(&self, path: &RepoPath, command: &Command) -> bool {
        let found = self.sources.disk.fingerprint(path).unwrap_or_default();
        self.place_of(path) != Place::Replaceable && !self.written(path, &found).is_own(command)
    }

    /// Call this before a change in place to a file that no journal has.
    pub fn before_write(&self, caller: Identify, path: &RepoPath, harm: Harm) -> Result<()> {
        if let Some(file) = self.prepare(caller, path, harm)? {
            let written = self.conclude(&file);
            self.writers.lock().set(file.found.ino, written);
        }
        Ok(())
    }

    /// Tells of an update that is no ordinary one. The command has had its copy.
    pub fn note_drop(&self, caller: &Caller, path: &RepoPath) {
        let command = Command::of(caller);
        let Ok(found) = self.sources.disk.fingerprint(path) else { return };
        let written = self.written(path, &found);
        if written.has_copy && !command.is_persons() && !written.is_own(&command) && self.place_of(path) != Place::Build
        {
            let news = News::new(&self.ledger, &command, path, Cause::Changed, true);
            self.tell(news.also_for(&self.ledger, written.previous.as_deref()), path);
        }
    }

    /// Makes the copy that the call needs, and fails if it may not go ahead without one.
    fn prepare(&self, caller: Identify, path: &RepoPath, harm: Harm) -> Result<Option<FileAtRisk>> {
        let disk = &self.sources.disk;
        let mut place = self.place_of(path);
        if place == Place::Replaceable || self.ledger.is_closed() {
            return Ok(None);
        }
        let (path, harm) = match kept::companion(disk, path) {
            Some(Companion::Scratch) => return Ok(None),
            // Even a reader makes an empty log, and removes it again.
            Some(Companion::Log(_)) if harm > Harm::Update && disk.fingerprint(path)?.size == 0 => return Ok(None),
            Some(Companion::Log(database)) => (database, Harm::Update),
            None => (path.clone(), harm),
        };
        let Some(found) = disk.fingerprint(&path).ok().filter(Fingerprint::is_file) else { return Ok(None) };
        if found.size > self.config.max_file_bytes() && self.ledger.is_tracked(&path) {
            place = Place::Other;
        }
        let command = Command::of(&caller());
        let written = match place {
            // Nobody is told of these, so the journal isn't asked.
            Place::Build | Place::Log => self.writers.lock().get(found.ino).cloned().unwrap_or_default(),
            _ => self.written(&path, &found),
        };
        // The backup that an editor deletes at the end of its save is the saved file's earlier content.
        let saved = match &written.backup_of {
            Some(saved)
                if harm == Harm::Delete && *saved != path && disk.fingerprint(saved).is_ok_and(|it| it.is_file()) =>
            {
                Some(saved.clone())
            }
            _ => None,
        };
        let mut file = FileAtRisk {
            path,
            saved,
            found,
            harm,
            place,
            command,
            written,
            rank: Rank::Spare,
            copy: CopyOutcome::Needless,
        };
        let needs_copy = self.is_on() && file.needs_copy();
        if needs_copy || (harm >= Harm::Abandon && !file.command.is_persons()) {
            file.rank = self.rank(&file);
        }
        if needs_copy {
            file.copy = self.copy(&file)?;
        }
        Ok(Some(file))
    }

    fn written(&self, path: &RepoPath, found: &Fingerprint) -> Written {
        if let Some(known) = self.writers.lock().get(found.ino) {
            return known.clone();
        }
        let stored = self.journal.read().and_then(|journal| journal.writer_of_ignored(path, found.ino));
        match stored {
            // It may not be the only writer, since anyone may have written to the file while there was no daemon.
            Ok(Some(session)) => Written::earlier_by(session, false),
            _ => self.written_in_journal(path),
        }
    }

    fn save_writer_later(&self, path: &RepoPath, place: Place) {
        if matches!(place, Place::Other | Place::Output) && self.unsaved.lock().insert(path.clone()) {
            self.ledger.call_for_chores();
        }
    }

    fn save_writers(&self) -> Result<()> {
        let paths = std::mem::take(&mut *self.unsaved.lock());
        let mut rows = Vec::new();
        for path in paths {
            let ino = self.sources.disk.fingerprint(&path).unwrap_or_default().ino;
            let writer = self.writers.lock().get(ino).and_then(|written| written.last.clone());
            rows.push((path, ino, writer));
        }
        for rows in rows.chunks(WRITERS_AT_ONCE) {
            self.journal.write(|journal| {
                for (path, ino, writer) in rows {
                    journal.set_writer_of_ignored(path, writer.as_deref().map(|session| (*ino, session)))?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// The journal knows the writers of a large file, and of one that has only lately become ignored.
    fn written_in_journal(&self, path: &RepoPath) -> Written {
        let Some(id) = self.ledger.file_at(path) else { return Written::default() };
        let writer = self.journal.read().and_then(|journal| journal.last_writer(id));
        match writer {
            Ok(Some(writer)) => Written::earlier_by(self.roster.name(writer.session), writer.is_sole),
            _ => Written::default(),
        }
    }

    fn copy(&self, file: &FileAtRisk) -> Result<CopyOutcome> {
        let rank = file.rank;
        // Whoever has the file open could still change it, and must find that it has no name left.
        let front = self.ledger.front.get().and_then(Weak::upgrade);
        let is_leaving =
            matches!(file.harm, Harm::Replace | Harm::Delete) && !front.is_some_and(|front| front.is_open(&file.path));
        let request = CopyRequest {
            command: &file.command,
            cause: file.cause(),
            rank,
            source: &file.path,
            is_leaving,
            // Nobody waits for the disk over a build's files or their own.
            waits: rank > Rank::Own && !file.place.is_built(),
        };
        let mut files = vec![(file.name().clone(), file.found)];
        files.extend(self.log_of(&file.path, &file.command));
        let kept = self.copies.lock().keep(&self.sources, &files, request);
        self.ledger.call_for_chores();
        match kept {
            Ok(batch) => Ok(CopyOutcome::Made(batch, files)),
            Err(error) if rank == Rank::Precious && file.harm > Harm::Update => Err(no_copy(&error)),
            Err(error) => {
                tracing::info!("there is no copy of {}: {error}", file.path);
                Ok(CopyOutcome::NoRoom)
            }
        }
    }

    /// A database's write-ahead log, unless all of it is this command's.
    fn log_of(&self, database: &RepoPath, command: &Command) -> Option<(RepoPath, Fingerprint)> {
        let log = kept::beside(database, "-wal");
        let found = self.sources.disk.fingerprint(&log).ok()?;
        if !found.is_file() || found.size == 0 || self.written(&log, &found).is_made_by(command) {
            return None;
        }
        Some((log, found))
    }

    fn rank(&self, file: &FileAtRisk) -> Rank {
        let FileAtRisk { path, found, .. } = file;
        let sources = &self.sources;
        // What was there before this session first wrote over it has had its copy, and its message.
        let is_rewritten =
            file.written.is_told && file.written.is_last_by(&file.command) && file.cause() != Cause::Deleted;
        if matches!(file.place, Place::Build | Place::Log) || self.ledger.is_as_committed(path, found) {
            Rank::Spare
        } else if file.written.is_own(&file.command) || is_rewritten {
            Rank::Own
        } else if file.harm == Harm::Update && kept::is_binary(&sources.disk, path) {
            Rank::Update
        } else {
            Rank::Precious
        }
    }

    /// Tells whoever should hear, and returns what is known of the file's writers afterwards.
    fn conclude(&self, file: &FileAtRisk) -> Written {
        let command = &file.command;
        let path = file.name();
        let mut written = file.written.clone();
        written.backup_of = None;
        written.note_write(command);
        if !file.written.is_last_by(command) || file.harm >= Harm::Replace {
            self.save_writer_later(path, file.place);
        }
        match file.copy {
            CopyOutcome::Made(..) => written.note_copy(command, true),
            CopyOutcome::NoRoom => written.note_copy(command, false),
            CopyOutcome::Needless if file.found.size == 0 => written.note_copy(command, written.has_copy),
            CopyOutcome::Needless => {}
        }
        if file.is_news() {
            let news = News::new(&self.ledger, command, path, file.cause(), !matches!(file.copy, CopyOutcome::NoRoom));
            self.tell(news.also_for(&self.ledger, file.written.last.as_deref()), path);
            written.is_told = file.rank == Rank::Precious;
        }
        written
    }

    fn tell(&self, news: News, path: &RepoPath) {
        let last = self.told.lock().replace(news.clone());
        if last.as_ref() != Some(&news)
            && let Err(error) = news.send(&self.ledger, path)
        {
            tracing::warn!("can't tell of a kept file: {error}");
        }
    }

    /// Removes what is too old, and makes the latest copies survive a power cut.
    pub fn tidy(&self) -> Result<()> {
        let mut copies = self.copies.lock();
        let unsynced = copies.take_unsynced();
        let expired = copies.expire(|| self.is_any_parked());
        drop(copies);
        let synced = kept::sync(&unsynced);
        let saved = self.save_writers();
        synced.and(expired).and(saved)
    }

    /// Tidies a store that has been opened with no mount, perhaps after a power cut.
    pub fn sweep(&self) {
        let swept = self.copies.lock().drop_unsynced();
        if let Err(error) = swept.and_then(|()| self.tidy()) {
            tracing::warn!("can't tidy the kept files: {error}");
        }
    }

    /// What is kept at or under a path, oldest first.
    pub fn under(&self, path: &RepoPath) -> Result<Vec<Kept>> {
        self.tidy()?;
        Ok(self.copies.lock().under(path))
    }

    /// Removes the copies at or under a path, and says how many there were.
    pub fn forget(&self, path: &RepoPath) -> Result<usize> {
        let is_any_parked = self.is_any_parked()?;
        self.copies.lock().forget(path, is_any_parked)
    }

    fn is_any_parked(&self) -> Result<bool> {
        Ok(!self.journal.read()?.parked_sessions()?.is_empty())
    }
}

/// Whether a file, or what is in a folder, at this path is replaceable by its name alone.
fn is_among_dependencies(path: &RepoPath) -> bool {
    Place::by_name(&path.join(b"file")) == Place::Replaceable
}

fn no_copy(error: &Error) -> Error {
    Error::with_errno(error.errno(), format!("a copy of it can't be kept: {error}")).hint(
        "It stays, since nothing could bring it back. Ask the person you work for to remove it, or to make room \
         for a copy. A higher workspace.keep_deleted_mb in ortak.toml counts after `ortak restart`.",
    )
}
