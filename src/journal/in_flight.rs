//! Who last wrote to each file whose bytes aren't journaled yet, so that they keep their author if the daemon dies.
//!
//! It is a mapped file: a stamp costs no system call, and outlives the process. A stamp that is lost, or
//! that another file's takes the place of, only leaves the change to `unknown`.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::{Ordering, compiler_fence};
use std::time::{Duration, SystemTime};

use memmap2::MmapMut;

use super::FileId;
use crate::base::{Context, Result, Revision, SessionId};

const SLOTS: usize = 512;
const WORD: usize = size_of::<i64>();
/// The file, which is 0 in an empty slot, then the rest of a [`Stamp`].
const WORDS: usize = 4;
const SIZE: usize = SLOTS * WORDS * WORD;
const NANOSECONDS: i64 = 1_000_000_000;

/// A stamp also covers the write that follows it within this. A dead mount stays for longer, so nobody
/// who came through the mount can have made a change that early.
const COVERS: Duration = Duration::from_millis(20);

pub struct InFlight(MmapMut);

#[derive(Debug, PartialEq)]
pub struct Stamp {
    pub file: FileId,
    pub session: SessionId,
    /// What the journal had when the session wrote.
    pub rev: Revision,
    /// When the write was over at the latest, in seconds and nanoseconds as a file's times are.
    pub time: (i64, i64),
}

impl InFlight {
    /// The caller holds the store's lock.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
            if file.metadata()?.len() != SIZE as u64 {
                // Real blocks, since filling a hole on a full disk would be a SIGBUS.
                file.write_all_at(&[0; SIZE], 0)?;
                file.set_len(SIZE as u64)?;
            }
            // SAFETY: only the holder of the store's lock touches the file.
            unsafe { MmapMut::map_mut(&file) }
        };
        Ok(Self(open().context(format_args!("can't write {}", path.display()))?))
    }

    fn slot(&mut self, file: FileId) -> &mut [[u8; WORD]] {
        &mut self.0.as_chunks_mut().0[file.0.unsigned_abs() as usize % SLOTS * WORDS..][..WORDS]
    }

    pub fn stamp(&mut self, file: FileId, session: SessionId, rev: Revision) {
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| (time + COVERS).as_nanos() as i64);
        let slot = self.slot(file);
        // In this order, a kill between any two of them leaves the slot empty or whole.
        for (word, value) in [(0, 0), (1, session.0.into()), (2, rev.0.into()), (3, now), (0, file.0)] {
            slot[word] = value.to_le_bytes();
            compiler_fence(Ordering::SeqCst);
        }
    }

    pub fn clear(&mut self, file: FileId) {
        let slot = self.slot(file);
        if slot[0] == file.0.to_le_bytes() {
            slot[0] = [0; WORD];
        }
    }

    pub fn stamps(&self) -> Vec<Stamp> {
        let slots = self.0.as_chunks().0.as_chunks::<WORDS>().0.iter().map(|slot| slot.map(i64::from_le_bytes));
        let stamp = |[file, session, rev, time]: [i64; WORDS]| Stamp {
            file: FileId(file),
            session: SessionId(session as u32),
            rev: Revision(rev as u32),
            time: (time / NANOSECONDS, time % NANOSECONDS),
        };
        slots.filter(|slot| slot[0] != 0).map(stamp).collect()
    }
}
