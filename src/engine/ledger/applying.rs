//! Puts new bytes into a real file, so that no full disk, crash or power cut leaves it torn.
//!
//! A record of the rewrite is on the disk before the file changes, and is wiped only once the file is there too.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use bstr::BStr;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::rules::{Context, Result, Revision, SessionId, surviving_panic};
use crate::store::journal::{FileId, Journal, Store};

/// No filesystem's blocks are smaller, and a disk writes this much whole or not at all.
const SECTOR: usize = 512;

/// What one of the store's `applying` files holds during a rewrite. It starts with a zero byte at other times.
#[derive(Serialize, Deserialize)]
pub struct Record<'a> {
    pub file: FileId,
    pub rev: Revision,
    pub session: SessionId,
    #[serde(borrow)]
    pub new: &'a BStr,
    /// What the file held, where the journal doesn't have it: the bytes of a write that is being taken back.
    #[serde(borrow)]
    pub unlanded: Option<&'a BStr>,
}

pub struct Applying {
    store: Store,
    /// The files that no rewrite is using, and how many have been opened. Its lock comes last.
    spare: Mutex<(Vec<File>, usize)>,
}

/// Whether [`overwrite`] could have left `found` on its way between the other two, in either direction. After a power
/// cut, what it was adding or cutting off may read as zeros.
pub fn is_mixture(found: &[u8], old: &[u8], new: &[u8]) -> bool {
    let shared = old.len().min(new.len());
    let is_explained = |(at, byte): (usize, &u8)| {
        old.get(at) == Some(byte) || new.get(at) == Some(byte) || (at >= shared && *byte == 0)
    };
    (shared..=old.len().max(new.len())).contains(&found.len()) && found.iter().enumerate().all(is_explained)
}

/// Turns a file that holds `old` into `new`, and waits for the disk.
pub fn overwrite(file: &File, old: &[u8], new: &[u8]) -> Result<()> {
    write_difference(file, old, new)?;
    Ok(file.sync_data()?)
}

/// Growth comes first, since only that can run out of room.
fn write_difference(file: &File, old: &[u8], new: &[u8]) -> Result<()> {
    let shared = old.len().min(new.len());
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    file.write_all_at(&new[shared..], shared as u64)?;
    file.write_all_at(&new[start..shared], start as u64)?;
    Ok(file.set_len(new.len() as u64)?)
}

/// A few bytes at the end can't be torn, so a program that writes line by line seldom waits for the disk.
fn can_be_torn(old: &[u8], new: &[u8]) -> bool {
    !(new.starts_with(old) && new.len() <= old.len().next_multiple_of(SECTOR))
}

impl Applying {
    pub fn open(store: Store) -> Result<Self> {
        let applying = Self { store, spare: Mutex::default() };
        let first = applying.take()?;
        applying.spare.lock().0.push(first);
        Ok(applying)
    }

    fn take(&self) -> Result<File> {
        let (spare, opened) = &mut *self.spare.lock();
        if let Some(file) = spare.pop() {
            return Ok(file);
        }
        let file =
            File::options().write(true).create(true).truncate(false).mode(0o600).open(self.store.applying(*opened));
        file.context(format_args!("can't write in {}", self.store.folder.display())).inspect(|_| *opened += 1)
    }

    /// Rewrites a file that holds `old` and runs `land`, or leaves the file as it was.
    pub fn apply(&self, record: &Record, file: &File, old: &[u8], land: impl FnOnce() -> Result<()>) -> Result<()> {
        let note = self.take()?;
        let waits = can_be_torn(old, record.new);
        let result = self.write_record(&note, record, waits).and_then(|()| {
            let write = if waits { overwrite } else { write_difference };
            let result = surviving_panic(|| write(file, old, record.new)).and_then(|()| land());
            if result.is_err() {
                // The cut comes first, since it gives back the room that the write may need.
                file.set_len(old.len() as u64)?;
                file.write_all_at(old, 0)?;
                file.sync_data()?;
            }
            // No file has the id 0. If this fails the write has still happened, and recovery finds nothing to do.
            if let Err(error) = note.write_all_at(&[0], 0) {
                tracing::warn!("can't note the end of a write: {error}");
            }
            result
        });
        self.spare.lock().0.push(note);
        result
    }

    /// With `waits`, the record and the revision that it starts from are on the disk afterwards.
    fn write_record(&self, note: &File, record: &Record, waits: bool) -> Result<()> {
        let packed = postcard::to_stdvec(record)?;
        // The first byte makes it a record, so a kill leaves none or a whole one.
        note.write_all_at(&packed[1..], 1)?;
        if waits && record.unlanded.is_some() {
            // Recovery puts such a record's bytes into the file, so a power cut must not leave a part of them.
            note.sync_data()?;
        }
        note.write_all_at(&packed[..1], 0)?;
        if !waits {
            return Ok(());
        }
        // A disk flushes once for both.
        std::thread::scope(|scope| {
            let journal = std::thread::Builder::new().spawn_scoped(scope, || Journal::sync(&self.store.database()))?;
            note.sync_data()?;
            journal.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Shows `settle` each record that a daemon left, and then wipes them all. No rewrite may be under way.
    pub fn drain(&self, mut settle: impl FnMut(Record) -> Result<()>) -> Result<()> {
        for path in self.store.every_applying() {
            postcard::from_bytes(&std::fs::read(&path)?).map_or(Ok(()), &mut settle)?;
            File::options().write(true).open(path)?.set_len(0)?;
        }
        Ok(())
    }
}
