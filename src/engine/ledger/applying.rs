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

/// What one of the store's `applying` files holds during a rewrite. At other times that file starts with a zero byte,
/// which no record does, because no file has the id 0.
#[derive(Serialize, Deserialize)]
pub struct Record<'a> {
    pub file: FileId,
    pub rev: Revision,
    pub session: SessionId,
    #[serde(borrow)]
    pub new: &'a BStr,
    /// What the file held, where the journal doesn't have it. These are the bytes of a write that is being taken back.
    #[serde(borrow)]
    pub unlanded: Option<&'a BStr>,
}

pub struct Applying {
    store: Store,
    /// Take this lock after all the others.
    record_files: Mutex<RecordFiles>,
}

/// Each rewrite that runs beside another needs a file of its own for its record.
#[derive(Default)]
struct RecordFiles {
    spare: Vec<File>,
    opened: usize,
}

/// Whether [`overwrite`] could have left `found` on its way between the other two, in either direction. After a power
/// cut, what it was adding or cutting off may read as zeros.
pub fn is_mixture(found: &[u8], old: &[u8], new: &[u8]) -> bool {
    let shorter = old.len().min(new.len());
    let longer = old.len().max(new.len());
    if !(shorter..=longer).contains(&found.len()) {
        return false;
    }
    let mut bytes = found.iter().enumerate();
    bytes.all(|(at, byte)| old.get(at) == Some(byte) || new.get(at) == Some(byte) || (at >= shorter && *byte == 0))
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
        let applying = Self { store, record_files: Mutex::default() };
        let first = applying.take_record_file()?;
        applying.record_files.lock().spare.push(first);
        Ok(applying)
    }

    fn take_record_file(&self) -> Result<File> {
        let mut files = self.record_files.lock();
        if let Some(file) = files.spare.pop() {
            return Ok(file);
        }
        let path = self.store.applying(files.opened);
        let opened = File::options().write(true).create(true).truncate(false).mode(0o600).open(path);
        let file = opened.context(format_args!("can't write in {}", self.store.folder.display()))?;
        files.opened += 1;
        Ok(file)
    }

    /// Rewrites a file that holds `old` and runs `land`, or leaves the file as it was.
    pub fn apply(&self, record: &Record, file: &File, old: &[u8], land: impl FnOnce() -> Result<()>) -> Result<()> {
        let record_file = self.take_record_file()?;
        let result = self.apply_on_record(&record_file, record, file, old, land);
        self.record_files.lock().spare.push(record_file);
        result
    }

    fn apply_on_record(
        &self,
        record_file: &File,
        record: &Record,
        file: &File,
        old: &[u8],
        land: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let waits = can_be_torn(old, record.new);
        self.write_record(record_file, record, waits)?;
        let write = if waits { overwrite } else { write_difference };
        let result = surviving_panic(|| write(file, old, record.new)).and_then(|()| land());
        if result.is_err() {
            // The cut comes first, since it gives back the room that the write may need.
            file.set_len(old.len() as u64)?;
            file.write_all_at(old, 0)?;
            file.sync_data()?;
        }
        // If the record can't be wiped, the write has still happened, and recovery finds nothing to do.
        if let Err(error) = record_file.write_all_at(&[0], 0) {
            tracing::warn!("can't note the end of a write: {error}");
        }
        result
    }

    /// With `waits`, the record and the revision that it starts from are on the disk afterwards.
    fn write_record(&self, record_file: &File, record: &Record, waits: bool) -> Result<()> {
        let packed = postcard::to_stdvec(record)?;
        // The first byte makes it a record, so a kill leaves none or a whole one.
        record_file.write_all_at(&packed[1..], 1)?;
        if waits && record.unlanded.is_some() {
            // Recovery puts such a record's bytes into the file, so a power cut must not leave a part of them.
            record_file.sync_data()?;
        }
        record_file.write_all_at(&packed[..1], 0)?;
        if !waits {
            return Ok(());
        }
        // The journal and the record are synced side by side, so that the disk flushes once for both.
        std::thread::scope(|scope| {
            let journal = std::thread::Builder::new().spawn_scoped(scope, || Journal::sync(&self.store.database()))?;
            record_file.sync_data()?;
            journal.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Shows `settle` each record that a daemon left, and then wipes them all. No rewrite may be under way.
    pub fn drain(&self, mut settle: impl FnMut(Record) -> Result<()>) -> Result<()> {
        for path in self.store.every_applying() {
            let bytes = std::fs::read(&path)?;
            if let Ok(record) = postcard::from_bytes(&bytes) {
                settle(record)?;
            }
            File::options().write(true).open(path)?.set_len(0)?;
        }
        Ok(())
    }
}
