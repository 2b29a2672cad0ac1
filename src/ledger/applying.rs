//! Puts new bytes into a real file, so that neither a full disk nor a crash leaves it torn.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use bstr::BStr;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::{Context, Result, Revision, SessionId, surviving_panic};
use crate::journal::{FileId, Store};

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

/// Whether [`overwrite`] could have left `found` on its way between the other two, in either direction.
pub fn is_mixture(found: &[u8], old: &[u8], new: &[u8]) -> bool {
    found.len() >= old.len().min(new.len())
        && found.iter().enumerate().all(|(at, byte)| old.get(at) == Some(byte) || new.get(at) == Some(byte))
}

/// Turns a file that holds `old` into `new`. Growth comes first, since only that can run out of room.
pub fn overwrite(file: &File, old: &[u8], new: &[u8]) -> Result<()> {
    let shared = old.len().min(new.len());
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    file.write_all_at(&new[shared..], shared as u64)?;
    file.write_all_at(&new[start..shared], start as u64)?;
    Ok(file.set_len(new.len() as u64)?)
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
        let result = postcard::to_stdvec(record).map_err(Into::into).and_then(|packed| {
            note.write_all_at(&packed, 0)?;
            drop(packed);
            let result = surviving_panic(|| overwrite(file, old, record.new)).and_then(|()| land());
            if result.is_err() {
                // The cut comes first, since it gives back the room that the write may need.
                file.set_len(old.len() as u64).and_then(|()| file.write_all_at(old, 0))?;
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

    /// Shows `settle` each record that a daemon left, and then wipes them all. No rewrite may be under way.
    pub fn drain(&self, mut settle: impl FnMut(Record) -> Result<()>) -> Result<()> {
        for path in self.store.every_applying() {
            postcard::from_bytes(&std::fs::read(&path)?).map_or(Ok(()), &mut settle)?;
            File::options().write(true).open(path)?.set_len(0)?;
        }
        Ok(())
    }
}
