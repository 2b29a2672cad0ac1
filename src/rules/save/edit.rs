//! What a program asks of an open file.

use serde::{Deserialize, Serialize};

/// The most that the kernel passes on in one write.
pub const MAX_WRITE: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HandleId(pub u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SaveId {
    pub(super) first_handle: HandleId,
    /// How many saves its inode had had, this one included.
    pub(super) number: u64,
}

/// How a handle was opened.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Access {
    pub appends: bool,
    pub reads: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Edit<'a> {
    Write { offset: u64, data: &'a [u8] },
    Append(&'a [u8]),
    Truncate(u64),
    Allocate { offset: u64, length: u64, mode: i32 },
}

/// The kind of call that an edit comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// It is a call on an open descriptor, such as `write` or `ftruncate`.
    Handle,
    /// It is the truncation that an open with `O_TRUNC` makes.
    Open,
    /// It is `truncate(2)`, which names a path.
    Path,
    /// It is a dirty page of a mapping, for which no program is waiting.
    Writeback,
}

/// What is known of the way in which the calling program writes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Manner {
    /// It fails when `close` does, so a verdict can wait until then.
    pub checks_close: bool,
    /// It sends a whole file in one write, so nothing follows unless the kernel has split that write.
    pub writes_at_once: bool,
    /// It is a formatter, which writes a whole file, and may do so a few bytes at a time.
    pub formats: bool,
    /// It only changes a file's size, as `truncate(1)` does.
    pub only_resizes: bool,
}

/// One edit, and how it came about.
#[derive(Debug, Clone, Copy)]
pub struct EditCall<'a> {
    pub edit: Edit<'a>,
    pub source: Source,
    pub manner: Manner,
}

impl SaveId {
    pub fn began_with(self, handle: HandleId) -> bool {
        self.first_handle == handle
    }
}

impl Access {
    pub fn of(flags: i32) -> Self {
        Self { appends: flags & libc::O_APPEND != 0, reads: flags & libc::O_ACCMODE != libc::O_WRONLY }
    }

    /// Turns a write through an appending handle into an append. The kernel gives it the offset of the last size that
    /// it heard of, which may be out of date.
    pub fn interpret(self, edit: Edit<'_>, source: Source) -> Edit<'_> {
        match edit {
            Edit::Write { data, .. } if self.appends && source == Source::Handle => Edit::Append(data),
            other => other,
        }
    }
}

impl<'a> Edit<'a> {
    /// The size that it leaves a file of `size` bytes with.
    pub fn size_after(self, size: u64) -> u64 {
        match self {
            Self::Write { offset, data } => size.max(offset.saturating_add(data.len() as u64)),
            Self::Append(data) => size + data.len() as u64,
            Self::Truncate(size) => size,
            Self::Allocate { mode, .. } if mode & libc::FALLOC_FL_KEEP_SIZE != 0 => size,
            Self::Allocate { offset, length, .. } => size.max(offset.saturating_add(length)),
        }
    }

    /// Whether it extends a file of `size` bytes with zeros that nobody wrote.
    pub fn pads(self, size: u64) -> bool {
        match self {
            Self::Write { offset, .. } => offset > size,
            Self::Append(_) => false,
            Self::Truncate(_) | Self::Allocate { .. } => self.size_after(size) > size,
        }
    }

    /// Whether it only sets room aside.
    pub(super) fn reserves(self) -> bool {
        let zeroing = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_ZERO_RANGE;
        matches!(self, Self::Allocate { mode, .. } if mode & zeroing == 0)
    }

    /// Does to bytes in memory what the call does to a file. The caller has checked that the result isn't too large.
    pub(super) fn apply_to(self, bytes: &mut Vec<u8>) {
        let old_length = bytes.len();
        bytes.resize(self.size_after(old_length as u64) as usize, 0);
        match self {
            Self::Write { offset, data } => bytes[offset as usize..][..data.len()].copy_from_slice(data),
            Self::Append(data) => bytes[old_length..].copy_from_slice(data),
            Self::Allocate { offset, length, .. } if !self.reserves() => {
                for byte in bytes.iter_mut().skip(offset as usize).take(length as usize) {
                    *byte = 0;
                }
            }
            Self::Truncate(_) | Self::Allocate { .. } => {}
        }
    }

    pub fn data(self) -> Option<&'a [u8]> {
        match self {
            Self::Write { data, .. } | Self::Append(data) => Some(data),
            Self::Truncate(_) | Self::Allocate { .. } => None,
        }
    }
}
