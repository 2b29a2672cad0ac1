//! Records who last wrote to each file whose bytes aren't journaled yet, so that they keep their author if the daemon
//! dies.
//!
//! It is a mapped file: a stamp costs no system call, and outlives the process. A stamp that is lost, or
//! that another file's takes the place of, only leaves the change to `unknown`.
//!
//! A daemon that still serves a save after its unmount goes on stamping, and locks the byte at that file's id for
//! as long as the save lasts.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::{Ordering, compiler_fence};
use std::time::{Duration, SystemTime};

use memmap2::MmapMut;
use nix::fcntl::{FcntlArg, fcntl};

use super::FileId;
use crate::rules::{Context, Result, Revision, SessionId};
use crate::system::Fingerprint;

const SLOTS: usize = 512;
const WORD: usize = size_of::<i64>();
/// A slot's first word is the file, which is 0 in an empty slot. The session, the revision and the time follow.
const WORDS: usize = 4;
const SIZE: usize = SLOTS * WORDS * WORD;
const NANOSECONDS: i64 = 1_000_000_000;

/// A stamp also covers the write that follows it within this. A dead mount stays for longer, so nobody
/// who came through the mount can have made a change that early.
const COVERS: Duration = Duration::from_millis(20);

/// This bit is set beside the session in the stamp of a save that has ended.
const WHOLE: i64 = 1 << 32;

pub struct InFlight {
    slots: MmapMut,
    file: File,
}

#[derive(Debug, PartialEq)]
pub struct Stamp {
    pub file: FileId,
    pub session: SessionId,
    /// The journal had this revision when the session wrote.
    pub rev: Revision,
    /// The write was over by this time, which is in seconds and nanoseconds as a file's times are.
    pub time: (i64, i64),
    /// Its save ended, after the unmount.
    pub is_whole: bool,
}

impl Stamp {
    fn from_slot([file, session, rev, time]: [i64; WORDS]) -> Self {
        Self {
            file: FileId(file),
            session: SessionId(session as u32),
            rev: Revision(rev as u32),
            time: (time / NANOSECONDS, time % NANOSECONDS),
            is_whole: session & WHOLE != 0,
        }
    }

    /// Whether it accounts for all that has happened to a file since the journal had it at `rev`.
    pub fn explains(&self, rev: Revision, found: &Fingerprint) -> bool {
        self.rev == rev && found.is_file() && found.changed <= self.time
    }
}

fn byte_of(file: FileId, kind: i32) -> libc::flock {
    libc::flock { l_type: kind as i16, l_whence: libc::SEEK_SET as i16, l_start: file.0, l_len: 1, l_pid: 0 }
}

impl InFlight {
    /// The caller holds the store's lock.
    pub fn open(path: &Path) -> Result<Self> {
        Self::map(path).context(format_args!("can't write {}", path.display()))
    }

    fn map(path: &Path) -> std::io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
        if file.metadata()?.len() != SIZE as u64 {
            // The file needs real blocks, since filling a hole on a full disk would be a SIGBUS.
            file.write_all_at(&[0; SIZE], 0)?;
            file.set_len(SIZE as u64)?;
        }
        // SAFETY: the file never shrinks, and any bytes make a valid slot.
        let slots = unsafe { MmapMut::map_mut(&file) }?;
        Ok(Self { slots, file })
    }

    fn slot(&mut self, file: FileId) -> &mut [[u8; WORD]] {
        let index = file.0.unsigned_abs() as usize % SLOTS;
        let (words, _) = self.slots.as_chunks_mut();
        &mut words[index * WORDS..][..WORDS]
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

    /// Tells whoever opens the store next that this process still serves a save of the file.
    pub fn keep_serving(&self, file: FileId) -> Result<()> {
        fcntl(&self.file, FcntlArg::F_OFD_SETLK(&byte_of(file, libc::F_WRLCK)))?;
        Ok(())
    }

    /// Notes that the save has ended. Its stamp stays, for its author's sake.
    pub fn stop_serving(&mut self, file: FileId) {
        let slot = self.slot(file);
        if slot[0] == file.0.to_le_bytes() {
            slot[1] = (i64::from_le_bytes(slot[1]) | WHOLE).to_le_bytes();
        }
        let _ = fcntl(&self.file, FcntlArg::F_OFD_SETLK(&byte_of(file, libc::F_UNLCK)));
    }

    pub fn is_served_elsewhere(&self, file: FileId) -> bool {
        let mut lock = byte_of(file, libc::F_WRLCK);
        fcntl(&self.file, FcntlArg::F_OFD_GETLK(&mut lock)).is_ok() && i32::from(lock.l_type) != libc::F_UNLCK
    }

    pub fn clear(&mut self, file: FileId) {
        let slot = self.slot(file);
        if slot[0] == file.0.to_le_bytes() {
            slot[0] = [0; WORD];
        }
    }

    pub fn stamp_of(&self, file: FileId) -> Option<Stamp> {
        self.stamps().into_iter().find(|stamp| stamp.file == file)
    }

    pub fn stamps(&self) -> Vec<Stamp> {
        let (words, _) = self.slots.as_chunks::<WORD>();
        let (slots, _) = words.as_chunks::<WORDS>();
        let mut stamps = Vec::new();
        for slot in slots {
            if slot[0] != [0; WORD] {
                stamps.push(Stamp::from_slot(slot.map(i64::from_le_bytes)));
            }
        }
        stamps
    }
}
