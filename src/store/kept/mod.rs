//! Keeps a copy of whatever an agent destroys and no journal has: an ignored file, or one that is too large.
//!
//! There is one rule. Before a command first deletes, replaces or changes such a file, the file is kept, unless it is
//! replaceable or that command's own. A file's place and its writers decide only who is told, and what goes first when
//! room runs out.
//!
//! The copies may hold secrets, so they go to one private folder of the store's and nowhere else. Nothing here locks a
//! path, so it can be called with paths locked.

mod commands;
mod copies;
mod database;
mod older;
mod place;
mod telling;
mod victim;
mod writers;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::engine::ledger::Ledger;
use crate::rules::{Error, LIMITS, RepoPath, Result, Time};
use crate::store::journal::Store;
use crate::system::Fingerprint;
use crate::system::caller::Caller;
use copies::{Copies, Occasion, Rank};
use database::Companion;
use place::Places;
use telling::News;
use victim::{Copy, Victim};
use writers::{Command, Writers, Written};

pub use copies::{Cause, Kept};
pub use database::{beside, drops_something, is_sqlite};
pub use place::Place;
pub use victim::Harm;

const WRITERS_AT_ONCE: usize = 500;

/// Finds out who is calling, which most calls never need.
pub type Identify<'a> = &'a dyn Fn() -> Arc<Caller>;

pub struct Keeper {
    ledger: Arc<Ledger>,
    places: Places,
    /// Take this lock after the ledger's paths. It is held while a copy is made.
    copies: Mutex<Copies>,
    /// Take this lock after all the others.
    writers: Mutex<Writers>,
    /// The files whose last writer the journal has yet to hear of. Take this lock after all the others.
    unsaved: Mutex<FxHashSet<RepoPath>>,
    /// What was last told, so that a folder's deletion costs one message. Take this lock after all the others.
    told: Mutex<Option<News>>,
}

impl Keeper {
    pub fn new(ledger: Arc<Ledger>, store: &Store) -> Self {
        if let Err(error) = older::take_in(&ledger, &store.kept()) {
            tracing::warn!("can't take in the copies that an earlier ortak kept: {error}");
        }
        let copies = Copies::new(store.kept(), ledger.config.workspace.keep_deleted_mb.saturating_mul(1 << 20));
        let false_caches = ledger.journal.read().and_then(|journal| journal.false_caches());
        Self {
            ledger,
            places: Places::new(false_caches.unwrap_or_default()),
            copies: copies.into(),
            writers: Mutex::default(),
            unsaved: Mutex::default(),
            told: Mutex::default(),
        }
    }

    fn is_on(&self) -> bool {
        self.ledger.config.workspace.keep_deleted_mb > 0
    }

    pub fn place_of(&self, path: &RepoPath) -> Place {
        self.places.of(&self.ledger.sources.disk, path)
    }

    /// For an untracked file that has just been created. Says whether it is of any concern.
    pub fn note_made(&self, caller: Identify, path: &RepoPath, ino: impl FnOnce() -> Result<u64>) -> bool {
        let disk = &self.ledger.sources.disk;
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

    /// For a tracked file whose content so far is in the journal, and that the caller is about to change.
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
        let Some(victim) = self.prepare(caller, path, harm)? else { return act() };
        if let Err(error) = act() {
            if let Copy::Made(batch, files) = &victim.copy {
                self.copies.lock().withdraw(*batch, files);
            }
            return Err(error);
        }
        let written = self.conclude(&victim);
        if let Some(saved) = &victim.saved {
            let found = self.ledger.sources.disk.fingerprint(saved).unwrap_or_default();
            self.writers.lock().set(found.ino, written.clone());
        }
        if victim.path != *path {
            // It was a database's log.
            self.writers.lock().set(victim.found.ino, written);
            return Ok(());
        }
        let successor = if harm == Harm::Replace { self.ledger.sources.disk.fingerprint(path).ok() } else { None };
        let mut writers = self.writers.lock();
        writers.forget(victim.found.ino);
        // A file that a command saves over another is that file still. An older one that it moves there is not.
        if let Some(successor) = successor {
            let is_just_written = Time(successor.modified.0.saturating_mul(1000)).age() < LIMITS.next_step;
            if writers.get(successor.ino).map_or(is_just_written, |it| it.is_made_by(&victim.command)) {
                writers.set(successor.ino, written);
            }
        }
        Ok(())
    }

    /// Comes before any rename.
    pub fn before_move(&self, caller: Identify, from: &RepoPath, to: &RepoPath) -> Result<()> {
        let disk = &self.ledger.sources.disk;
        let is_backup = to.parent() == from.parent() && to.name().starts_with(from.name());
        if is_backup {
            let found = disk.fingerprint(from)?;
            if found.is_file() && (found.size > self.ledger.config.max_file_bytes() || !self.ledger.is_tracked(from)) {
                let mut written = self.written(from, &found);
                written.backup_of = Some(from.clone());
                self.writers.lock().set(found.ino, written);
            }
        }
        // What is in a folder counts for the folder.
        let is_dependency = |path: &RepoPath| Place::by_name(&path.join(b"file")) == Place::Replaceable;
        if !is_dependency(to) || is_dependency(from) || to.is_private() {
            return Ok(());
        }
        for path in disk.walk(from, |_| true).iter().chain([from]) {
            if self.place_of(path) != Place::Build && !self.ledger.is_tracked(path) {
                let victim = self.prepare(caller, path, Harm::Abandon)?;
                victim.inspect(|victim| _ = self.conclude(victim));
            }
        }
        Ok(())
    }

    /// Comes before a file is created. An agent can't make a cache of a folder that holds others' files.
    pub fn before_create(&self, caller: Identify, path: &RepoPath) -> Result<()> {
        if !place::is_sign(path) || Place::by_name(path) == Place::Replaceable || self.ledger.is_closed() {
            return Ok(());
        }
        let disk = &self.ledger.sources.disk;
        let command = Command::of(&caller());
        let is_anothers = |file: &RepoPath| {
            let found = disk.fingerprint(file).unwrap_or_default();
            self.place_of(file) != Place::Replaceable && !self.written(file, &found).is_own(&command)
        };
        let folder = path.parent();
        let is_false = !command.is_persons() && disk.walk(&folder, |_| true).iter().any(is_anothers);
        if self.places.set_false(&folder, is_false) {
            self.ledger.journal.write(|journal| journal.set_false_cache(&folder, is_false))?;
        }
        Ok(())
    }

    /// Comes before a change in place to a file that no journal has.
    pub fn before_write(&self, caller: Identify, path: &RepoPath, harm: Harm) -> Result<()> {
        if let Some(victim) = self.prepare(caller, path, harm)? {
            let written = self.conclude(&victim);
            self.writers.lock().set(victim.found.ino, written);
        }
        Ok(())
    }

    /// Tells of an update that is no ordinary one. The command has had its copy.
    pub fn note_drop(&self, caller: &Caller, path: &RepoPath) {
        let command = Command::of(caller);
        let Ok(found) = self.ledger.sources.disk.fingerprint(path) else { return };
        let written = self.written(path, &found);
        if written.has_copy && !command.is_persons() && !written.is_own(&command) && self.place_of(path) != Place::Build
        {
            let news = News::new(&self.ledger, &command, path, Cause::Changed, true);
            self.tell(news.also_for(&self.ledger, written.previous.as_deref()), path);
        }
    }

    /// Makes the copy that the call needs, and fails if it may not go ahead without one.
    fn prepare(&self, caller: Identify, path: &RepoPath, harm: Harm) -> Result<Option<Victim>> {
        let disk = &self.ledger.sources.disk;
        let mut place = self.place_of(path);
        if place == Place::Replaceable || self.ledger.is_closed() {
            return Ok(None);
        }
        let (path, harm) = match database::companion(disk, path) {
            Some(Companion::Scratch) => return Ok(None),
            // Even a reader makes an empty log, and removes it again.
            Some(Companion::Log(_)) if harm > Harm::Update && disk.fingerprint(path)?.size == 0 => return Ok(None),
            Some(Companion::Log(database)) => (database, Harm::Update),
            None => (path.clone(), harm),
        };
        let Some(found) = disk.fingerprint(&path).ok().filter(Fingerprint::is_file) else { return Ok(None) };
        if found.size > self.ledger.config.max_file_bytes() && self.ledger.is_tracked(&path) {
            place = Place::Other;
        }
        let command = Command::of(&caller());
        let written = match place {
            // Nobody is told of these, so the journal isn't asked.
            Place::Build | Place::Log => self.writers.lock().get(found.ino).cloned().unwrap_or_default(),
            _ => self.written(&path, &found),
        };
        // The backup that an editor deletes at the end of its save is the saved file's earlier content.
        let is_saved = |saved: &RepoPath| harm == Harm::Delete && disk.fingerprint(saved).is_ok_and(|it| it.is_file());
        let saved = written.backup_of.clone().filter(|saved| *saved != path && is_saved(saved));
        let mut victim =
            Victim { path, saved, found, harm, place, command, written, rank: Rank::Spare, copy: Copy::Needless };
        let needs_copy = self.is_on() && victim.needs_copy();
        if needs_copy || (harm >= Harm::Abandon && !victim.command.is_persons()) {
            victim.rank = self.rank(&victim);
        }
        if needs_copy {
            victim.copy = self.copy(&victim)?;
        }
        Ok(Some(victim))
    }

    fn written(&self, path: &RepoPath, found: &Fingerprint) -> Written {
        let known = self.writers.lock().get(found.ino).cloned();
        let stored = || self.ledger.journal.read().ok()?.writer_of_ignored(path, found.ino).ok()?;
        // Anyone may have written to it while there was no daemon.
        let stored = || stored().map(|session| Written::earlier_by(session, false));
        known.or_else(stored).unwrap_or_else(|| self.written_in_journal(path))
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
            let ino = self.ledger.sources.disk.fingerprint(&path).unwrap_or_default().ino;
            let writer = self.writers.lock().get(ino).and_then(|written| written.last.clone());
            rows.push((path, ino, writer));
        }
        // Saves wait for each transaction.
        for rows in rows.chunks(WRITERS_AT_ONCE) {
            self.ledger.journal.write(|journal| {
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
        let writer = self.ledger.file_at(path).and_then(|id| self.ledger.journal.read().ok()?.last_writer(id).ok()?);
        writer
            .map(|(session, is_sole)| Written::earlier_by(self.ledger.roster.name(session), is_sole))
            .unwrap_or_default()
    }

    fn copy(&self, victim: &Victim) -> Result<Copy> {
        let rank = victim.rank;
        // Whoever has the file open could still change it, and must find that it has no name left.
        let front = self.ledger.front.get().and_then(Weak::upgrade);
        let is_leaving = matches!(victim.harm, Harm::Replace | Harm::Delete)
            && !front.is_some_and(|front| front.is_open(&victim.path));
        let occasion = Occasion {
            command: &victim.command,
            cause: victim.cause(),
            rank,
            source: &victim.path,
            is_leaving,
            // Nobody waits for the disk over a build's files or their own.
            waits: rank > Rank::Own && !victim.place.is_built(),
        };
        let mut files = vec![(victim.name().clone(), victim.found)];
        files.extend(self.log_of(&victim.path, &victim.command));
        let kept = self.copies.lock().keep(&self.ledger.sources, &files, occasion);
        self.ledger.call_for_chores();
        match kept {
            Ok(batch) => Ok(Copy::Made(batch, files)),
            Err(error) if rank == Rank::Precious && victim.harm > Harm::Update => Err(no_copy(&error)),
            Err(error) => {
                tracing::info!("there is no copy of {}: {error}", victim.path);
                Ok(Copy::NoRoom)
            }
        }
    }

    /// A database's write-ahead log, unless all of it is this command's.
    fn log_of(&self, database: &RepoPath, command: &Command) -> Option<(RepoPath, Fingerprint)> {
        let log = beside(database, "-wal");
        let found = self.ledger.sources.disk.fingerprint(&log).ok().filter(Fingerprint::is_file)?;
        (found.size > 0 && !self.written(&log, &found).is_made_by(command)).then_some((log, found))
    }

    fn rank(&self, victim: &Victim) -> Rank {
        let Victim { path, found, .. } = victim;
        let sources = &self.ledger.sources;
        // What was there before this session first wrote over it has had its copy, and its message.
        let is_rewritten =
            victim.written.is_told && victim.written.is_last_by(&victim.command) && victim.cause() != Cause::Deleted;
        if matches!(victim.place, Place::Build | Place::Log) || self.ledger.is_as_committed(path, found) {
            Rank::Spare
        } else if victim.written.is_own(&victim.command) || is_rewritten {
            Rank::Own
        } else if victim.harm == Harm::Update && database::is_binary(&sources.disk, path) {
            Rank::Update
        } else {
            Rank::Precious
        }
    }

    /// Tells whoever should hear, and returns what is known of the file's writers afterwards.
    fn conclude(&self, victim: &Victim) -> Written {
        let command = &victim.command;
        let path = victim.name();
        let mut written = victim.written.clone();
        written.backup_of = None;
        written.note_write(command);
        if !victim.written.is_last_by(command) || victim.harm >= Harm::Replace {
            self.save_writer_later(path, victim.place);
        }
        match victim.copy {
            Copy::Made(..) => written.note_copy(command, true),
            Copy::NoRoom => written.note_copy(command, false),
            Copy::Needless if victim.found.size == 0 => written.note_copy(command, written.has_copy),
            Copy::Needless => {}
        }
        if victim.is_news() {
            let news = News::new(&self.ledger, command, path, victim.cause(), !matches!(victim.copy, Copy::NoRoom));
            self.tell(news.also_for(&self.ledger, victim.written.last.as_deref()), path);
            written.is_told = victim.rank == Rank::Precious;
        }
        written
    }

    fn tell(&self, news: News, path: &RepoPath) {
        if self.told.lock().replace(news.clone()).as_ref() != Some(&news)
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
        copies::sync(&unsynced).and(expired).and(self.save_writers())
    }

    /// As [`Self::tidy`], for a store that has been opened with no mount, perhaps after a power cut.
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

    /// Returns how many copies there were.
    pub fn forget(&self, path: &RepoPath) -> Result<usize> {
        let is_any_parked = self.is_any_parked()?;
        self.copies.lock().forget(path, is_any_parked)
    }

    fn is_any_parked(&self) -> Result<bool> {
        Ok(!self.ledger.journal.read()?.parked_sessions()?.is_empty())
    }
}

fn no_copy(error: &Error) -> Error {
    Error::with_errno(error.errno(), format!("a copy of it can't be kept: {error}")).hint(
        "It stays, since nothing could bring it back. Ask the person you work for to remove it, or to make room \
         for a copy. A higher workspace.keep_deleted_mb in ortak.toml counts after `ortak restart`.",
    )
}
