//! The files at some locked paths, and the transactions that keep their memory and the journal in step.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::file::File;
use super::locks::{Lock, Paths};
use super::shared::Ledger;
use crate::engine::roster::Actor;
use crate::rules::weave::{Loader, Weave};
use crate::rules::{Error, RepoPath, Result, Revision, SessionId, surviving_panic};
use crate::store::journal::{Batch, Bookmark, FileId, FileRow, Journal, SharedJournal};
use crate::system::content::Content;
use crate::system::{Fingerprint, clock, heap};

/// A weave is checkpointed at the unmount once this many landings would need replaying.
const CHECKPOINT_AT_CLOSE: u32 = 200;

pub struct Locked<'a> {
    pub ledger: &'a Ledger,
    /// This is `None` only while the value is being dropped.
    lock: Option<Lock<'a>>,
    /// The files that have been taken out of the cache or loaded. They go back when the paths are free.
    files: FxHashMap<FileId, Box<File>>,
    transaction: Option<Transaction>,
    landed: Vec<Landed>,
    afterwards: Vec<Box<dyn FnOnce()>>,
    has_freed_much: bool,
}

#[derive(Default)]
struct Transaction {
    batch: Batch,
    /// The files that must be read again if it fails.
    altered: Vec<FileId>,
    /// The files whose bytes are in the journal once it commits.
    journaled: Vec<FileId>,
    landed: Vec<Landed>,
}

/// A change of a writer's own that has reached the journal.
pub struct Landed {
    pub file: FileId,
    pub path: RepoPath,
    pub actor: Actor,
    pub rev: Revision,
}

impl Ledger {
    /// Locks `paths`, and those that `more` names. Since that depends on where files are, it is asked with the
    /// rest locked, until its answer holds. The thread must have no other path locked.
    pub fn lock_with(&self, mut paths: Paths, more: impl Fn() -> Result<Vec<RepoPath>>) -> Result<Locked<'_>> {
        loop {
            let lock = self.locks.lock(paths.clone());
            if self.is_closed() {
                return Err(SharedJournal::closed());
            }
            let mut missing = more()?;
            missing.retain(|path| !lock.covers(path));
            if missing.is_empty() {
                return Ok(Locked::new(self, lock));
            }
            paths.extend(missing);
        }
    }

    /// Locks the paths, and the files that a change there may bring back.
    pub fn lock(&self, paths: &[RepoPath]) -> Result<Locked<'_>> {
        self.lock_with(paths.iter().cloned().collect(), || self.strays(paths))
    }

    pub fn lock_path(&self, path: &RepoPath) -> Result<Locked<'_>> {
        self.lock(std::slice::from_ref(path))
    }

    /// Locks one path and no stray, which is enough for a read.
    pub fn lock_only(&self, path: &RepoPath) -> Result<Locked<'_>> {
        self.lock_with([path.clone()].into(), || Ok(Vec::new()))
    }

    pub fn lock_files(&self, files: &[FileId]) -> Result<Locked<'_>> {
        self.lock_with(self.homes(files)?.into_iter().collect(), || self.homes(files))
    }

    /// Finds where the files are that a change at these paths may bring back or take for its own.
    pub fn strays(&self, paths: &[RepoPath]) -> Result<Vec<RepoPath>> {
        let mut strays = Vec::new();
        for path in paths {
            if !self.index.lock().is_filled(path) {
                strays.extend(self.journal.read()?.strays_from(path)?);
            }
        }
        Ok(strays)
    }

    pub fn homes(&self, files: &[FileId]) -> Result<Vec<RepoPath>> {
        let mut homes = Vec::new();
        for &id in files {
            homes.extend(self.home(id)?);
        }
        Ok(homes)
    }

    /// Runs `work` on one file. It returns `None` for a save's temporary file that has gone since it was listed.
    pub fn with_file<T>(&self, id: FileId, work: impl FnOnce(&mut File) -> Result<T>) -> Result<Option<T>> {
        let mut locked = self.lock_files(&[id])?;
        match locked.try_file(id)? {
            Some(file) => Ok(Some(work(file)?)),
            None => Ok(None),
        }
    }

    /// Runs `work` on each file that may hold uncommitted work, one at a time.
    pub fn each_pending(&self, mut work: impl FnMut(&mut File) -> Result<()>) -> Result<()> {
        for id in self.pending_files()? {
            self.with_file(id, &mut work)?;
        }
        Ok(())
    }

    /// How a file's weave gets back the long lines that it has shed.
    pub fn loader(&self, id: FileId) -> Loader {
        let journal = Arc::clone(&self.journal);
        Arc::new(move |stub| journal.read()?.long_line(id, stub))
    }

    fn read_file(&self, row: FileRow) -> Result<Box<File>> {
        let id = row.id;
        let journal = self.journal.read()?;
        let (mut weave, checkpoint) = journal.weave(id)?;
        weave.set_loader(self.loader(id));
        let mut file = File::new(row, weave, checkpoint);
        file.reread_shipping(&journal)?;
        file.bookmarks = journal.bookmarks(id)?.into_iter().collect();
        file.refused = journal.refused_on(id)?.into_iter().collect();
        forget_unknown_revisions(&mut file);
        Ok(Box::new(file))
    }
}

/// Forgets what is noted of landings that the journal lacks. A bookmark that was saved for a landing since amended
/// must not cover its successor.
fn forget_unknown_revisions(file: &mut File) {
    let rev = file.weave.rev();
    for bookmark in file.bookmarks.values_mut() {
        bookmark.forget_above(rev);
    }
    file.activity.captures.retain(|capture| capture.rev <= rev);
    file.activity.saving.forget_landings_after(rev);
}

impl<'a> Locked<'a> {
    fn new(ledger: &'a Ledger, lock: Lock<'a>) -> Self {
        Self {
            ledger,
            lock: Some(lock),
            files: FxHashMap::default(),
            transaction: None,
            landed: Vec::new(),
            afterwards: Vec::new(),
            has_freed_much: false,
        }
    }

    /// Loads the file if need be. Its path must be among the locked ones.
    pub fn file(&mut self, id: FileId) -> Result<&mut File> {
        self.try_file(id)?.ok_or_else(|| Error::new(format!("the journal has no file {}", id.0)))
    }

    /// As [`Self::file`], but it returns `None` for a temporary file that has been erased.
    pub fn try_file(&mut self, id: FileId) -> Result<Option<&mut File>> {
        if self.if_in_memory(id).is_none() {
            let Some(row) = self.ledger.journal.read()?.file(id)? else { return Ok(None) };
            if !self.covers(&row.path) {
                return Err(Error::new(format!("{} moved while it was being looked at", row.path)).hint("Try again."));
            }
            self.files.insert(id, self.ledger.read_file(row)?);
        }
        Ok(self.if_in_memory(id))
    }

    /// Returns the file only if it is loaded already and its path is locked. One that a save is writing to is loaded.
    pub fn if_in_memory(&mut self, id: FileId) -> Option<&mut File> {
        if !self.files.contains_key(&id) {
            let mut cache = self.ledger.cache.lock();
            if !self.covers(&cache.get(id)?.row.path) {
                return None;
            }
            self.files.insert(id, cache.take(id)?);
        }
        self.files.get_mut(&id).map(Box::as_mut)
    }

    fn covers(&self, path: &RepoPath) -> bool {
        self.lock.as_ref().is_some_and(|lock| lock.covers(path))
    }

    /// Runs `work` once the paths are free again, and before the call is answered.
    pub fn afterwards(&mut self, work: impl FnOnce() + 'static) {
        self.afterwards.push(Box::new(work));
    }

    pub fn take_landed(&mut self) -> Vec<Landed> {
        std::mem::take(&mut self.landed)
    }

    /// Marks a file that has been opened for writing as likely to change.
    pub fn note_writer(&mut self, id: FileId) -> Result<()> {
        let ledger = self.ledger;
        let row = &self.file(id)?.row;
        if let Some(slot) = ledger.index.lock().of(row) {
            slot.last_active = Some(clock::now());
        }
        Ok(())
    }

    /// The change reaches the journal later, behind the request path.
    pub fn set_bookmark(&mut self, id: FileId, session: SessionId, change: impl FnOnce(&mut Bookmark)) -> Result<()> {
        let file = self.file(id)?;
        let mut bookmark = file.bookmark(session);
        change(&mut bookmark);
        let before = file.bookmarks.insert(session, bookmark.clone());
        if before.as_ref() != Some(&bookmark) {
            self.ledger.unsaved.set(id, session, bookmark);
            self.ledger.call_for_chores();
        }
        Ok(())
    }

    /// Writes a bookmark with the open transaction, where a crash must not leave the one without the other.
    pub(super) fn save_bookmark(&mut self, id: FileId, session: SessionId) -> Result<()> {
        let bookmark = self.file(id)?.bookmark(session);
        self.write(move |journal| journal.save_bookmark(id, session, &bookmark))
    }

    /// All of `work` reaches the journal, or none of it does and the files that it altered are read again. Within
    /// another transaction it is part of that one.
    pub fn transact<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        Self::transact_in(self, |locked| locked, work)
    }

    /// As [`Self::transact`], for work on whatever owns the lock. `lock_of` finds the lock in its owner.
    pub fn transact_in<O, T>(
        owner: &mut O,
        lock_of: impl Fn(&mut O) -> &mut Self,
        work: impl FnOnce(&mut O) -> Result<T>,
    ) -> Result<T> {
        if lock_of(owner).transaction.is_some() {
            return work(owner);
        }
        lock_of(owner).transaction = Some(Transaction::default());
        let result = surviving_panic(|| work(owner));
        lock_of(owner).end_transaction(result)
    }

    fn end_transaction<T>(&mut self, result: Result<T>) -> Result<T> {
        let Transaction { batch, altered, journaled, landed } = self.transaction.take().unwrap_or_default();
        let result = result.and_then(|value| {
            self.ledger.journal.commit(batch)?;
            Ok(value)
        });
        if result.is_err() {
            self.reload(altered);
            return result;
        }
        for id in journaled {
            self.ledger.in_flight.lock().clear(id);
        }
        self.landed.extend(landed);
        result
    }

    /// Adds to the open transaction, or makes one.
    pub fn write(&mut self, write: impl Fn(&Journal) -> Result<()> + Send + 'static) -> Result<()> {
        self.transact(|locked| {
            locked.transaction.get_or_insert_default().batch.add(write);
            Ok(())
        })
    }

    /// Stores the bytes of a binary content under their token.
    pub fn keep_blob(&mut self, blob: Option<(String, Vec<u8>)>) -> Result<()> {
        match blob {
            Some((token, bytes)) => self.write(move |journal| journal.add_blob(&token, &bytes)),
            None => Ok(()),
        }
    }

    /// Loads a file that the open transaction is about to change.
    pub fn alter(&mut self, id: FileId) -> Result<&mut File> {
        debug_assert!(self.transaction.is_some(), "file {} is altered outside a transaction", id.0);
        if let Some(transaction) = &mut self.transaction {
            transaction.altered.push(id);
        }
        self.file(id)
    }

    /// Notes that the open transaction has all that is on the disk of this file.
    pub(super) fn note_journaled(&mut self, id: FileId, landed: Option<Landed>) {
        debug_assert!(self.transaction.is_some(), "file {} is journaled outside a transaction", id.0);
        if let Some(transaction) = &mut self.transaction {
            transaction.journaled.push(id);
            transaction.landed.extend(landed);
        }
    }

    /// Starts a history within the open transaction, which goes on to save its row.
    pub(super) fn add_file(&mut self, mut baseline: Content) -> Result<FileId> {
        let id = self.ledger.index.lock().next_file();
        let path = baseline.snapshot.path.clone();
        let row = FileRow { id, path, holds_path: true, rev: Revision::BASELINE, fingerprint: Fingerprint::ABSENT };
        let mut weave = Weave::new(&baseline.snapshot);
        weave.set_loader(self.ledger.loader(id));
        self.files.insert(id, Box::new(File::new(row, weave, Revision::BASELINE)));
        self.alter(id)?;
        self.keep_blob(baseline.take_blob())?;
        self.write(move |journal| journal.add_file(id, &baseline.snapshot))?;
        Ok(id)
    }

    /// Forgets a temporary file within the open transaction, and says whether it did. One that `is_needed`, or that
    /// the shadow repository has already, is only hidden.
    pub fn erase(&mut self, id: FileId, is_needed: bool) -> Result<bool> {
        self.alter(id)?;
        if is_needed || self.ledger.journal.read()?.is_shadowed(id)? {
            self.write(move |journal| journal.hide_file(id))?;
            return Ok(false);
        }
        if let Some(file) = self.files.remove(&id) {
            self.has_freed_much |= file.weave.footprint() > heap::LARGE;
            for &session in file.bookmarks.keys() {
                self.ledger.unsaved.forget(id, session);
            }
        }
        self.ledger.cache.lock().forget(id);
        self.ledger.index.lock().take(id);
        self.note_journaled(id, None);
        self.write(move |journal| journal.erase_file(id))?;
        Ok(true)
    }

    /// Writes an altered file's row and puts it in the index, where it now stands for that fingerprint.
    pub fn save_row(&mut self, id: FileId, fingerprint: Fingerprint) -> Result<()> {
        let ledger = self.ledger;
        let file = self.alter(id)?;
        file.row.path = file.path().clone();
        file.row.rev = file.weave.rev();
        file.row.fingerprint = fingerprint;
        file.row.holds_path |= file.exists();
        let row = file.row.clone();
        let is_pending = file.pending;
        self.write_row(id)?;
        if row.holds_path
            && let Some(displaced) = ledger.file_at(&row.path)
            && displaced != id
        {
            self.alter(displaced)?.row.holds_path = false;
            self.write_row(displaced)?;
        }
        let mut index = ledger.index.lock();
        let readers = index.take(id);
        if row.holds_path {
            index.put(&row, readers);
        }
        if let Some(slot) = index.of(&row) {
            slot.is_pending = is_pending;
        }
        Ok(())
    }

    fn write_row(&mut self, id: FileId) -> Result<()> {
        let file = self.file(id)?;
        let row = file.row.clone();
        let pending = file.pending;
        self.write(move |journal| journal.update_file(&row, pending))
    }

    /// Stores the weave as it is, so that loading it replays no earlier landing. Its last landing must be final.
    pub(super) fn save_checkpoint(&mut self, id: FileId) -> Result<()> {
        let file = self.file(id)?;
        let packed = postcard::to_stdvec(&file.weave)?;
        file.checkpoint = file.weave.rev();
        self.write(move |journal| journal.save_checkpoint(id, &packed))
    }

    /// Saves the weaves that would take long to replay. Every path must be locked.
    pub fn save_checkpoints(&mut self) -> Result<()> {
        let mut ids = self.ledger.cache.lock().ids();
        ids.extend(self.files.keys());
        for id in ids {
            if let Some(file) = self.if_in_memory(id)
                && file.weave.rev().0.saturating_sub(file.checkpoint.0) > CHECKPOINT_AT_CLOSE
            {
                file.seal_regardless();
                self.save_checkpoint(id)?;
            }
        }
        Ok(())
    }

    /// The files with bytes that aren't journaled. Every path must be locked.
    pub fn unlanded(&self) -> Vec<FileId> {
        let in_use = self.files.values().filter(|file| file.activity.unlanded.is_some()).map(|file| file.id());
        in_use.chain(self.ledger.cache.lock().unlanded()).collect()
    }

    /// Reads files again from the journal, keeping what only the running daemon knows of them.
    pub fn reload(&mut self, mut ids: Vec<FileId>) {
        ids.sort_unstable();
        ids.dedup();
        let ledger = self.ledger;
        let mut rows = Vec::new();
        for id in ids {
            self.if_in_memory(id);
            let old = self.files.remove(&id);
            let readers = ledger.index.lock().take(id);
            ledger.cache.lock().forget(id);
            let Ok(Some(row)) = ledger.journal.read().and_then(|journal| journal.file(id)) else { continue };
            rows.push((row.clone(), readers));
            let Ok(mut file) = ledger.read_file(row) else { continue };
            if let Some(old) = old {
                file.activity = old.activity;
                file.bookmarks = old.bookmarks;
            }
            forget_unknown_revisions(&mut file);
            self.files.insert(id, file);
        }
        // The slots go back only once all have been taken out, since the files may have traded paths.
        for (row, mut readers) in rows {
            if row.holds_path {
                readers.unread_above(row.rev);
                ledger.index.lock().put(&row, readers);
            }
        }
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        for (_, mut file) in self.files.drain() {
            if self.transaction.is_none() {
                self.has_freed_much |= file.weave.shed() > heap::LARGE;
            }
            self.ledger.cache.lock().put(file);
        }
        self.lock = None;
        for work in self.afterwards.drain(..) {
            work();
        }
        if self.has_freed_much {
            heap::trim();
        }
    }
}
