//! The files at some locked paths, and the transactions that keep their memory and the journal in step.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::file::File;
use super::locks::{Lock, Paths};
use super::readers::Readers;
use super::shared::Ledger;
use crate::engine::roster::Actor;
use crate::rules::weave::{Loader, Weave};
use crate::rules::{Error, RepoPath, Result, Revision, SessionId, surviving_panic};
use crate::store::journal::{Batch, Bookmark, FileId, FileRow, Journal, SharedJournal};
use crate::system::content::Content;
use crate::system::memo::{Memo, Topic};
use crate::system::{Fingerprint, clock, heap};

/// A weave is checkpointed at the unmount once this many landings would need replaying.
const CHECKPOINT_AT_CLOSE: u32 = 200;

pub struct Locked<'a> {
    pub ledger: &'a Ledger,
    lock: Option<Lock<'a>>,
    files: FxHashMap<FileId, Box<File>>,
    transaction: Option<Transaction>,
    landed: Vec<Landed>,
    afterwards: Vec<Box<dyn FnOnce()>>,
    has_freed_much: bool,
}

#[derive(Default)]
struct Transaction {
    batch: Batch,
    altered: Vec<FileId>,
    /// Their bytes are in the journal once it commits.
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
                let (lock, (files, transaction, landed, afterwards, has_freed_much)) = (Some(lock), Default::default());
                return Ok(Locked { ledger: self, lock, files, transaction, landed, afterwards, has_freed_much });
            }
            paths.extend(missing);
        }
    }

    /// Where the files are that a change at these paths may bring back or take for its own.
    pub fn strays<'p>(&self, paths: impl IntoIterator<Item = &'p RepoPath>) -> Result<Vec<RepoPath>> {
        let is_filled = |path| self.index.lock().get(path).is_some_and(|slot| slot.fingerprint.is_file());
        let mut strays = Vec::new();
        for path in paths.into_iter().filter(|path| !is_filled(path)) {
            strays.extend(self.journal.read()?.strays_from(path)?);
        }
        Ok(strays)
    }

    pub fn homes(&self, files: &[FileId]) -> Result<Vec<RepoPath>> {
        files.iter().filter_map(|&id| self.home(id).transpose()).collect()
    }

    pub fn lock(&self, paths: &[RepoPath]) -> Result<Locked<'_>> {
        self.lock_with(paths.iter().cloned().collect(), || self.strays(paths))
    }

    pub fn lock_path(&self, path: &RepoPath) -> Result<Locked<'_>> {
        self.lock(std::slice::from_ref(path))
    }

    pub fn lock_files(&self, files: &[FileId]) -> Result<Locked<'_>> {
        self.lock_with(self.homes(files)?.into_iter().collect(), || self.homes(files))
    }

    /// Runs `work` on one file. `None` for a save's temporary file that has gone since it was listed.
    pub fn with_file<T>(&self, id: FileId, work: impl FnOnce(&mut File) -> Result<T>) -> Result<Option<T>> {
        self.lock_files(&[id])?.try_file(id)?.map(work).transpose()
    }

    /// Runs `work` on each file that may hold uncommitted work, one at a time.
    pub fn each_pending(&self, mut work: impl FnMut(&mut File) -> Result<()>) -> Result<()> {
        self.pending_files()?.into_iter().try_for_each(|id| self.with_file(id, &mut work).map(drop))
    }

    /// How a file's weave gets back the long lines that it has shed.
    pub fn loader(&self, id: FileId) -> Loader {
        let journal = Arc::clone(&self.journal);
        Arc::new(move |stub| journal.read()?.long_line(id, stub))
    }

    fn read_file(&self, row: FileRow) -> Result<Box<File>> {
        let (id, journal) = (row.id, self.journal.read()?);
        let (mut weave, checkpoint) = journal.weave(id)?;
        weave.set_loader(self.loader(id));
        let mut file = File::new(row, weave, checkpoint);
        file.reread_shipping(&journal)?;
        file.bookmarks = journal.bookmarks(id)?.into_iter().collect();
        file.refused = journal.refused_on(id)?.into_iter().collect();
        keep_bookmarks_within(&mut file);
        Ok(Box::new(file))
    }
}

/// A bookmark that was saved for a landing since amended must not cover its successor.
fn keep_bookmarks_within(file: &mut File) {
    let rev = file.weave.rev();
    file.bookmarks.values_mut().for_each(|bookmark| bookmark.forget_above(rev));
    file.activity.captures.retain(|capture| capture.rev <= rev);
}

impl Locked<'_> {
    /// Loads the file if need be. Its path must be among the locked ones.
    pub fn file(&mut self, id: FileId) -> Result<&mut File> {
        self.try_file(id)?.ok_or_else(|| Error::new(format!("the journal has no file {}", id.0)))
    }

    /// `None` for a temporary file that has been erased.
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

    pub fn if_in_memory(&mut self, id: FileId) -> Option<&mut File> {
        if !self.files.contains_key(&id) {
            let mut shelf = self.ledger.shelf.lock();
            shelf.get(id).filter(|file| self.covers(&file.row.path))?;
            self.files.extend(shelf.take(id).map(|file| (id, file)));
        }
        self.files.get_mut(&id).map(|file| &mut **file)
    }

    fn covers(&self, path: &RepoPath) -> bool {
        self.lock.as_ref().is_some_and(|lock| lock.covers(path))
    }

    /// Runs once the paths are free again, and before the call is answered.
    pub fn afterwards(&mut self, work: impl FnOnce() + 'static) {
        self.afterwards.push(Box::new(work));
    }

    pub fn take_landed(&mut self) -> Vec<Landed> {
        std::mem::take(&mut self.landed)
    }

    /// Marks a file that has been opened for writing as likely to change.
    pub fn stir(&mut self, id: FileId) -> Result<()> {
        let ledger = self.ledger;
        let row = &self.file(id)?.row;
        ledger.index.lock().of(row).into_iter().for_each(|slot| slot.stirred = Some(clock::now()));
        Ok(())
    }

    pub fn set_bookmark(&mut self, id: FileId, session: SessionId, change: impl FnOnce(&mut Bookmark)) -> Result<()> {
        let file = self.file(id)?;
        let mut bookmark = file.bookmark(session);
        change(&mut bookmark);
        if file.bookmarks.insert(session, bookmark.clone()).as_ref() != Some(&bookmark) {
            let memo = Memo::of(Topic::Bookmark, &(id.0, session, &bookmark));
            self.ledger.unsaved.lock().insert((id, session), (bookmark, memo.into()));
            self.ledger.call_for_chores();
        }
        Ok(())
    }

    /// All of `work` reaches the journal, or none of it does and the files that it altered are read again.
    pub fn transact<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        Self::transact_in(self, |locked| locked, work)
    }

    /// As [`Self::transact`], for work on whatever owns the lock.
    pub fn transact_in<O, T>(
        owner: &mut O,
        locked: impl Fn(&mut O) -> &mut Self,
        work: impl FnOnce(&mut O) -> Result<T>,
    ) -> Result<T> {
        if locked(owner).transaction.is_some() {
            return work(owner);
        }
        locked(owner).transaction = Some(Transaction::default());
        let (result, locked) = (surviving_panic(|| work(owner)), locked(owner));
        let Transaction { batch, altered, journaled, landed } = locked.transaction.take().unwrap_or_default();
        let result = result.and_then(|value| locked.ledger.journal.commit(batch).map(|()| value));
        if result.is_ok() {
            journaled.into_iter().for_each(|id| locked.ledger.in_flight.lock().clear(id));
            locked.landed.extend(landed);
        } else {
            locked.reload(altered);
        }
        result
    }

    /// Adds to the open transaction, or makes one.
    pub fn write(&mut self, write: impl Fn(&Journal) -> Result<()> + Send + 'static) -> Result<()> {
        self.transact(|locked| {
            locked.transaction.get_or_insert_default().batch.add(write);
            Ok(())
        })
    }

    pub fn keep_blob(&mut self, blob: Option<(String, Vec<u8>)>) -> Result<()> {
        blob.map_or(Ok(()), |(token, bytes)| self.write(move |journal| journal.add_blob(&token, &bytes)))
    }

    /// Loads a file that the open transaction is about to change.
    pub fn alter(&mut self, id: FileId) -> Result<&mut File> {
        self.transaction.iter_mut().for_each(|transaction| transaction.altered.push(id));
        self.file(id)
    }

    /// The open transaction has all that is on the disk of this file.
    pub(super) fn note_journaled(&mut self, id: FileId, landed: Option<Landed>) {
        if let Some(transaction) = &mut self.transaction {
            transaction.journaled.push(id);
            transaction.landed.extend(landed);
        }
    }

    /// Starts a history within the open transaction, which goes on to save its row.
    pub(super) fn add_file(&mut self, mut baseline: Content) -> Result<FileId> {
        let (id, path) = (self.ledger.next_file(), baseline.snapshot.path.clone());
        let row = FileRow { id, path, holds_path: true, rev: Revision::BASELINE, fingerprint: Fingerprint::ABSENT };
        let mut weave = Weave::new(&baseline.snapshot);
        weave.set_loader(self.ledger.loader(id));
        self.files.insert(id, Box::new(File::new(row, weave, Revision::BASELINE)));
        self.alter(id)?;
        self.keep_blob(baseline.take_blob())?;
        self.write(move |journal| journal.add_file(id, &baseline.snapshot)).map(|()| id)
    }

    /// Forgets a temporary file within the open transaction, and says whether it did. One that `is_needed`, or that
    /// the shadow repository has already, is only hidden.
    pub fn erase(&mut self, id: FileId, is_needed: bool) -> Result<bool> {
        self.alter(id)?;
        if is_needed || self.ledger.journal.read()?.is_shadowed(id)? {
            return self.write(move |journal| journal.hide_file(id)).map(|()| false);
        }
        if let Some(file) = self.files.remove(&id) {
            self.has_freed_much |= file.weave.footprint() > heap::LARGE;
            let mut unsaved = self.ledger.unsaved.lock();
            file.bookmarks.keys().for_each(|&session| _ = unsaved.remove(&(id, session)));
        }
        self.ledger.shelf.lock().forget(id);
        self.ledger.index.lock().take(id);
        self.note_journaled(id, None);
        self.write(move |journal| journal.erase_file(id)).map(|()| true)
    }

    /// Writes an altered file's row and puts it in the index, where it now stands for that fingerprint.
    pub fn save_row(&mut self, id: FileId, fingerprint: Fingerprint) -> Result<()> {
        let ledger = self.ledger;
        let file = self.alter(id)?;
        (file.row.path, file.row.rev, file.row.fingerprint) = (file.path().clone(), file.weave.rev(), fingerprint);
        file.row.holds_path |= file.exists();
        let row = self.write_row(id)?;
        if let Some(displaced) = ledger.file_at(&row.path).filter(|&holder| row.holds_path && holder != id) {
            self.alter(displaced)?.row.holds_path = false;
            self.write_row(displaced)?;
        }
        let mut index = ledger.index.lock();
        let readers = index.take(id);
        if row.holds_path {
            index.put(&row, readers);
        }
        Ok(())
    }

    fn write_row(&mut self, id: FileId) -> Result<FileRow> {
        let file = self.file(id)?;
        let (row, saved, pending) = (file.row.clone(), file.row.clone(), file.pending);
        self.write(move |journal| journal.update_file(&saved, pending)).map(|()| row)
    }

    /// The weave's last landing must be final.
    pub(super) fn save_checkpoint(&mut self, id: FileId) -> Result<()> {
        let file = self.file(id)?;
        let packed = postcard::to_stdvec(&file.weave)?;
        file.checkpoint = file.weave.rev();
        self.write(move |journal| journal.save_checkpoint(id, &packed))
    }

    /// Saves the weaves that would take long to replay. Every path must be locked.
    pub fn save_checkpoints(&mut self) -> Result<()> {
        let shelved = self.ledger.shelf.lock().ids();
        for id in shelved.into_iter().chain(Vec::from_iter(self.files.keys().copied())) {
            let is_long = |file: &&mut File| file.weave.rev().0.saturating_sub(file.checkpoint.0) > CHECKPOINT_AT_CLOSE;
            if self.if_in_memory(id).filter(is_long).map(File::seal_regardless).is_some() {
                self.save_checkpoint(id)?;
            }
        }
        Ok(())
    }

    /// The files with bytes that aren't journaled. Every path must be locked.
    pub fn unlanded(&self) -> Vec<FileId> {
        let own = self.files.values().filter(|file| file.activity.unlanded.is_some()).map(|file| file.id());
        own.chain(self.ledger.shelf.lock().unlanded()).collect()
    }

    /// Reads files again from the journal, keeping what only the running daemon knows of them.
    pub fn reload(&mut self, mut ids: Vec<FileId>) {
        ids.sort_unstable();
        ids.dedup();
        let ledger = self.ledger;
        let mut restored = Vec::new();
        for id in ids {
            self.if_in_memory(id);
            let (old, readers) = (self.files.remove(&id), ledger.index.lock().take(id));
            ledger.shelf.lock().forget(id);
            let Ok(Some(row)) = ledger.journal.read().and_then(|journal| journal.file(id)) else { continue };
            restored.push((row.clone(), readers));
            let Ok(mut file) = ledger.read_file(row) else { continue };
            if let Some(old) = old {
                (file.activity, file.bookmarks) = (old.activity, old.bookmarks);
            }
            keep_bookmarks_within(&mut file);
            let rev = file.weave.rev();
            file.activity.saving.iter_mut().for_each(|saving| saving.revs.retain(|&landed| landed <= rev));
            self.files.insert(id, file);
        }
        let put = |(row, mut readers): (FileRow, Readers)| {
            readers.unread_above(row.rev);
            ledger.index.lock().put(&row, readers);
        };
        restored.into_iter().filter(|(row, _)| row.holds_path).for_each(put);
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        for (_, mut file) in self.files.drain() {
            if self.transaction.is_none() {
                self.has_freed_much |= file.weave.shed() > heap::LARGE;
            }
            self.ledger.shelf.lock().put(file);
        }
        self.lock = None;
        self.afterwards.drain(..).for_each(|work| work());
        if self.has_freed_much {
            heap::trim();
        }
    }
}
