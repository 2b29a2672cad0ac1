//! State that must outlive a killed daemon. A memo is a small value in shared memory that the supervisor holds too,
//! so setting one costs no system call, and the next daemon finds each as it was last set, whenever this one died.
//!
//! The memory is a row of cells whose sizes are powers of two. A new value goes into a free cell, and only then is the
//! old one's cell freed. Each daemon starts memory of its own, so one that fails to start has spoiled nothing.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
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
/// between equal numbers. A test in `mount::daemon::encodings` holds those types to this number.
pub const FORMAT: u32 = 3;

/// A cell starts with three words: its [`Label`], the id of its memo, and a number that grows with every value set.
const HEADER: usize = 24;
const ID_AT: usize = 8;
const CLOCK_AT: usize = 16;

const SMALLEST: usize = 64;
const FIRST_SIZE: usize = 1 << 20;
/// A free cell gives back its pages beyond this.
const RESIDENT: usize = 64 << 10;

static MEMORY: OnceLock<Mutex<Memory>> = OnceLock::new();

#[derive(Clone, Copy)]
#[cfg_attr(test, derive(Debug, strum::EnumIter))]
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
    IgnoredRead,
    Inputs,
    Output,
}

/// One value for the next daemon. It is withdrawn when this is dropped. In a process that has no successor, it does nothing.
#[derive(Debug, Default)]
pub struct Memo {
    id: u64,
    cell: Option<usize>,
}

struct Memory {
    file: File,
    map: MmapMut,
    used: usize,
    /// The offsets of the free cells, by their class.
    free: BTreeMap<u8, Vec<usize>>,
    /// How many values have been set.
    clock: u64,
    /// A buffer that is kept so that most values need no allocation.
    encoded: Vec<u8>,
}

/// The first word of a cell. No cell's is zero, so a zero marks the end of the cells.
#[derive(Clone, Copy)]
struct Label {
    /// The cell's size is two to this power.
    class: u8,
    /// A [`Topic`], or zero in a free cell.
    topic: u8,
    /// The value's length in bytes.
    length: usize,
}

impl Label {
    fn free(class: u8) -> Self {
        Self { class, topic: 0, length: 0 }
    }

    fn from_word(word: u64) -> Self {
        Self { class: word as u8, topic: (word >> 8) as u8, length: (word >> 16) as usize }
    }

    fn to_word(self) -> u64 {
        u64::from(self.class) | u64::from(self.topic) << 8 | (self.length as u64) << 16
    }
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
        let Some(memory) = MEMORY.get() else { return };
        let stored = memory.lock().set(self, topic, value);
        if let Err(error) = stored {
            tracing::error!("the next daemon will lack a part of this one's state: {error}");
        }
    }
}

impl Drop for Memo {
    fn drop(&mut self) {
        if let Some(memory) = MEMORY.get()
            && let Some(cell) = self.cell
        {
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
        if memo.cell.is_none() {
            memo.id = self.clock;
        }
        self.map[cell + ID_AT..][..8].copy_from_slice(&memo.id.to_ne_bytes());
        self.map[cell + CLOCK_AT..][..8].copy_from_slice(&self.clock.to_ne_bytes());
        self.map[cell + HEADER..][..encoded.len()].copy_from_slice(&encoded);
        self.set_label(cell, Label { class, topic: topic as u8, length: encoded.len() });
        if let Some(old) = memo.cell.replace(cell) {
            self.free(old);
        }
        encoded.clear();
        encoded.shrink_to(RESIDENT);
        self.encoded = encoded;
        Ok(())
    }

    /// Returns the offset of a free cell of this class.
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
        let cell = self.used;
        self.set_label(cell, Label::free(class));
        self.used = end;
        Ok(cell)
    }

    fn free(&mut self, cell: usize) {
        let class = Label::from_word(word(&self.map, cell)).class;
        self.set_label(cell, Label::free(class));
        self.free.entry(class).or_default().push(cell);
        let start = (cell + RESIDENT).next_multiple_of(RESIDENT);
        let end = (cell + (1 << class)) / RESIDENT * RESIDENT;
        if start < end {
            // SAFETY: nothing refers to a free cell.
            let _ = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::Remove, start, end - start) };
        }
    }

    /// The label is written in one store, after all that came before it, so that no kill can leave a cell half made.
    fn set_label(&mut self, cell: usize, label: Label) {
        // SAFETY: the word is in the mapping, and every cell starts at a multiple of eight.
        let word = unsafe { AtomicU64::from_ptr(self.map[cell..][..8].as_mut_ptr().cast()) };
        word.store(label.to_word(), Ordering::Release);
    }
}

fn word(bytes: &[u8], at: usize) -> u64 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u64::from_ne_bytes(*word))
}

/// The memos of a daemon that has ended.
pub struct Inherited {
    map: Mmap,
    /// Each memo's latest value, by its topic and its id.
    values: BTreeMap<(u8, u64), StoredValue>,
    /// By topic, this describes the type that its memos were read as.
    #[cfg(test)]
    pub shapes: std::cell::RefCell<BTreeMap<u8, String>>,
}

struct StoredValue {
    clock: u64,
    bytes: Range<usize>,
}

impl Inherited {
    pub fn read(memory: &OwnedFd) -> Result<Self> {
        // SAFETY: its only writer has ended.
        let map = unsafe { Mmap::map(memory) }.context("can't read what the last daemon left")?;
        let mut values = BTreeMap::<_, StoredValue>::new();
        let mut cell = 0;
        while word(&map, cell) != 0 {
            let label = Label::from_word(word(&map, cell));
            let key = (label.topic, word(&map, cell + ID_AT));
            let clock = word(&map, cell + CLOCK_AT);
            // A daemon that was killed while it set a memo has left both the old value and the new.
            if values.get(&key).is_none_or(|known| known.clock < clock) {
                let start = cell + HEADER;
                values.insert(key, StoredValue { clock, bytes: start..start + label.length });
            }
            // No real cell is this large. The limit keeps a damaged label from overflowing the shift.
            cell += 1 << label.class.min(48);
        }
        Ok(Self {
            map,
            values,
            #[cfg(test)]
            shapes: Default::default(),
        })
    }

    /// Returns a topic's memos, in the order in which they were first set.
    pub fn all<T: DeserializeOwned>(&self, topic: Topic) -> Result<Vec<T>> {
        #[cfg(test)]
        self.shapes.borrow_mut().insert(topic as u8, super::shape::of::<T>(&format!("{topic:?}")));
        let mut all = Vec::new();
        for (_, value) in self.values.range((topic as u8, 0)..=(topic as u8, u64::MAX)) {
            let bytes = self.map.get(value.bytes.clone()).unwrap_or_default();
            all.push(postcard::from_bytes(bytes).context("can't read what the last daemon left")?);
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_next_daemon_finds_each_memo_as_it_was_last_set(
            steps in prop::collection::vec((0..6usize, prop::option::of(prop_oneof![0..200usize, 0..600_000usize])), 1..16),
        ) {
            let mut memory = Memory::new().unwrap();
            let mut memos = BTreeMap::new();
            let mut model = BTreeMap::new();
            for (step, (name, length)) in steps.into_iter().enumerate() {
                let memo: &mut Memo = memos.entry(name).or_default();
                if let Some(length) = length {
                    model.insert(name, step.to_string().repeat(length));
                    memory.set(memo, Topic::Node, &(name, &model[&name])).unwrap();
                } else {
                    model.remove(&name);
                    if let Some(cell) = memo.cell.take() {
                        memory.free(cell);
                    }
                }
            }
            let left = Inherited::read(&memory.file.try_clone().unwrap().into()).unwrap();
            assert!(BTreeMap::from_iter(left.all::<(usize, String)>(Topic::Node).unwrap()) == model);
            assert!(left.all::<u8>(Topic::Handle).unwrap().is_empty());
        }
    }
}
