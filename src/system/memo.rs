//! What a daemon must not take to its grave. A memo is a small value in shared memory that the supervisor holds too,
//! so setting one costs no system call, and the next daemon finds each as it was last set, whenever this one died.
//!
//! The memory is a row of cells whose sizes are powers of two. A new value goes into a free cell, and only then is the
//! old one's cell freed. Each daemon starts memory of its own, so one that fails to start has spoiled nothing.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{Mmap, MmapMut, RemapOptions, UncheckedAdvice};
use nix::sys::memfd::{MFdFlags, memfd_create};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::rules::{Context, Result};

/// Raise it with any change to a type that is set as a memo, or that a supervisor sends. `ortak restart` hands over only
/// between equal numbers.
pub const FORMAT: u32 = 3;

/// A word for the cell's size, topic and length, one for the memo, and one that grows with every value.
const HEADER: usize = 24;
const SMALLEST: usize = 64;
const FIRST_SIZE: usize = 1 << 20;
/// A free cell gives back its pages beyond this.
const RESIDENT: usize = 64 << 10;

static MEMORY: OnceLock<Mutex<Memory>> = OnceLock::new();

#[derive(Clone, Copy)]
pub enum Topic {
    Node = 1,
    Readers,
    Handle,
    Call,
    Exchange,
    Saves,
    DraftPiece,
    Conversation,
    Forced,
    Watched,
    Bookmark,
    EarlyRead,
    Scans,
    Viewing,
    Pauses,
    Amendable,
    Leftover,
    Warning,
    LeftBranches,
    DeletedBranch,
}

/// It is gone when dropped. In a process that has no successor, it does nothing.
#[derive(Debug, Default)]
pub struct Memo {
    id: u64,
    cell: Option<usize>,
}

struct Memory {
    file: File,
    map: MmapMut,
    used: usize,
    /// By the logarithm of their size.
    free: BTreeMap<u8, Vec<usize>>,
    clock: u64,
    encoded: Vec<u8>,
}

/// Makes this process's memos last, in the memory that it returns.
pub fn start() -> Result<OwnedFd> {
    let memory = Memory::new().context("can't make the memory that outlives the daemon")?;
    let shared = memory.file.try_clone()?;
    let _ = MEMORY.set(memory.into());
    Ok(shared.into())
}

/// Whether anyone will ever read this process's memos.
pub fn is_kept() -> bool {
    MEMORY.get().is_some()
}

impl Memo {
    pub fn of(topic: Topic, value: &impl Serialize) -> Self {
        let mut memo = Self::default();
        memo.set(topic, value);
        memo
    }

    pub fn set(&mut self, topic: Topic, value: &impl Serialize) {
        if let Some(Err(error)) = MEMORY.get().map(|memory| memory.lock().set(self, topic, value)) {
            tracing::error!("the next daemon will lack a part of this one's state: {error}");
        }
    }
}

impl Drop for Memo {
    fn drop(&mut self) {
        if let Some((memory, cell)) = MEMORY.get().zip(self.cell) {
            memory.lock().free(cell);
        }
    }
}

impl Memory {
    fn new() -> Result<Self> {
        let file = File::from(memfd_create("ortak-memos", MFdFlags::MFD_CLOEXEC)?);
        file.set_len(FIRST_SIZE as u64)?;
        // SAFETY: the file never shrinks, and nobody else looks at it before this process has ended.
        let map = unsafe { MmapMut::map_mut(&file) }?;
        Ok(Self { file, map, used: 0, free: BTreeMap::new(), clock: 0, encoded: Vec::new() })
    }

    fn set(&mut self, memo: &mut Memo, topic: Topic, value: &impl Serialize) -> Result<()> {
        let mut encoded = postcard::to_extend(value, std::mem::take(&mut self.encoded))?;
        let class = (HEADER + encoded.len()).max(SMALLEST).next_power_of_two().ilog2() as u8;
        let cell = self.take(class)?;
        self.clock += 1;
        memo.id = if memo.cell.is_some() { memo.id } else { self.clock };
        self.map[cell + 8..][..8].copy_from_slice(&memo.id.to_ne_bytes());
        self.map[cell + 16..][..8].copy_from_slice(&self.clock.to_ne_bytes());
        self.map[cell + HEADER..][..encoded.len()].copy_from_slice(&encoded);
        self.label(cell, u64::from(class) | (topic as u64) << 8 | (encoded.len() as u64) << 16);
        memo.cell.replace(cell).into_iter().for_each(|old| self.free(old));
        encoded.clear();
        encoded.shrink_to(RESIDENT);
        self.encoded = encoded;
        Ok(())
    }

    fn take(&mut self, class: u8) -> Result<usize> {
        if let Some(cell) = self.free.get_mut(&class).and_then(Vec::pop) {
            return Ok(cell);
        }
        let end = self.used + (1 << class);
        if end > self.map.len() {
            self.file.set_len(end.next_power_of_two() as u64)?;
            // SAFETY: the file is that long now.
            unsafe { self.map.remap(end.next_power_of_two(), RemapOptions::new().may_move(true)) }?;
        }
        self.label(self.used, class.into());
        Ok(std::mem::replace(&mut self.used, end))
    }

    fn free(&mut self, cell: usize) {
        let class = word(&self.map, cell) as u8;
        self.label(cell, class.into());
        self.free.entry(class).or_default().push(cell);
        let (start, end) = ((cell + RESIDENT).next_multiple_of(RESIDENT), (cell + (1 << class)) / RESIDENT * RESIDENT);
        if start < end {
            // SAFETY: nothing refers to a free cell.
            let _ = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::Remove, start, end - start) };
        }
    }

    /// One store, after all that came before it, so that no kill can find it half made.
    fn label(&mut self, cell: usize, label: u64) {
        // SAFETY: the word is in the mapping, and every cell starts at a multiple of eight.
        unsafe { AtomicU64::from_ptr(self.map[cell..][..8].as_mut_ptr().cast()) }.store(label, Ordering::Release);
    }
}

fn word(bytes: &[u8], at: usize) -> u64 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u64::from_ne_bytes(*word))
}

/// The memos of a daemon that has ended.
pub struct Inherited {
    map: Mmap,
    /// By topic and memo: the value's clock, and where its bytes are.
    values: BTreeMap<(u8, u64), (u64, usize, usize)>,
}

impl Inherited {
    pub fn read(memory: &OwnedFd) -> Result<Self> {
        // SAFETY: its only writer has ended.
        let map = unsafe { Mmap::map(memory) }.context("can't read what the last daemon left")?;
        let (mut values, mut cell) = (BTreeMap::new(), 0);
        while let label @ 1.. = word(&map, cell) {
            let value = (word(&map, cell + 16), cell + HEADER, (label >> 16) as usize);
            let known = values.entry(((label >> 8) as u8, word(&map, cell + 8))).or_insert(value);
            *known = value.max(*known);
            cell += 1 << (label as u8).min(48);
        }
        Ok(Self { map, values })
    }

    /// In the order in which they were first set.
    pub fn all<T: DeserializeOwned>(&self, topic: Topic) -> Result<Vec<T>> {
        let values = self.values.range((topic as u8, 0)..=(topic as u8, u64::MAX));
        let bytes = values.map(|(_, &(_, start, length))| self.map.get(start..start + length).unwrap_or_default());
        bytes.map(postcard::from_bytes).collect::<Result<_, _>>().context("can't read what the last daemon left")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_heir_finds_each_memo_as_it_was_last_set(
            steps in prop::collection::vec((0..6usize, prop::option::of(prop_oneof![0..200usize, 0..600_000usize])), 1..16),
        ) {
            let (mut memory, mut memos, mut model) = (Memory::new().unwrap(), BTreeMap::new(), BTreeMap::new());
            for (step, (name, length)) in steps.into_iter().enumerate() {
                let memo: &mut Memo = memos.entry(name).or_default();
                if let Some(length) = length {
                    model.insert(name, step.to_string().repeat(length));
                    memory.set(memo, Topic::Node, &(name, &model[&name])).unwrap();
                } else {
                    model.remove(&name);
                    memo.cell.take().into_iter().for_each(|cell| memory.free(cell));
                }
            }
            let left = Inherited::read(&memory.file.try_clone().unwrap().into()).unwrap();
            assert!(BTreeMap::from_iter(left.all::<(usize, String)>(Topic::Node).unwrap()) == model);
            assert!(left.all::<u8>(Topic::Handle).unwrap().is_empty());
        }
    }
}
