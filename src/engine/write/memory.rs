//! What the write path sets down for the next daemon: an inode's saves after every step, and the mount's pauses.

use std::borrow::Cow;
use std::ops::Range;

use bstr::BStr;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::rules::save::{RememberedSaving, SaveId, Saves};
use crate::rules::{Result, Time};
use crate::store::journal::FileId;
use crate::system::clock;
use crate::system::memo::{Inherited, Memo, Topic};

/// A draft's pieces may add up to twice its size plus this many bytes, and are then replaced by one.
const SLACK: usize = 64 << 10;

/// How many earlier pauses a daemon takes over.
const MAX_PAUSES: usize = 16;

#[derive(Default)]
pub struct Memory {
    saves: Memo,
    drafts: FxHashMap<SaveId, DraftMemory>,
    /// The pieces are numbered, so that one from a step that was never finished is known.
    last_piece: u64,
}

/// A draft is set down as a row of pieces, so that each write copies only what it has changed.
#[derive(Default)]
struct DraftMemory {
    pieces: Vec<Memo>,
    size: usize,
}

/// A draft from this offset to its end.
#[derive(Serialize, Deserialize)]
struct Piece<'a> {
    save: SaveId,
    number: u64,
    from: usize,
    bytes: Cow<'a, BStr>,
}

/// One inode's saves. It is written with `S` as a reference, and read back with the value.
#[derive(Serialize, Deserialize)]
pub struct SavesMemo<S = Saves> {
    pub saves: S,
    /// The file that the inode is, or last was.
    pub file: Option<FileId>,
    pub rewrites: Vec<RememberedSaving>,
    last_piece: u64,
}

/// The latest times at which this mount had no daemon, oldest first.
#[derive(Default)]
pub struct Pauses {
    all: Vec<Range<Time>>,
    memo: Memo,
}

impl Memory {
    pub fn set(&mut self, saves: &mut Saves, file: Option<FileId>, rewrites: Vec<RememberedSaving>) {
        // The pieces that are no longer needed go only once the new memo is in place.
        let mut earlier = std::mem::take(&mut self.drafts);
        for (save, draft) in saves.drafts() {
            let first_changed = draft.take_changes();
            let can_grow = earlier.get(&save).is_some_and(|memory| memory.size < 2 * draft.bytes.len() + SLACK);
            let mut memory = if can_grow { earlier.remove(&save).unwrap_or_default() } else { DraftMemory::default() };
            let from = if can_grow { first_changed } else { 0 };
            self.last_piece += 1;
            let piece = Piece { save, number: self.last_piece, from, bytes: BStr::new(&draft.bytes[from..]).into() };
            memory.pieces.push(Memo::of(Topic::DraftPiece, &piece));
            memory.size += piece.bytes.len() + size_of::<Piece>();
            self.drafts.insert(save, memory);
        }
        self.saves.set(Topic::Saves, &SavesMemo { saves: &*saves, file, rewrites, last_piece: self.last_piece });
    }
}

/// Reads back every inode's saves, with their drafts.
pub fn recall(left: &Inherited) -> Result<Vec<SavesMemo>> {
    let mut pieces = FxHashMap::<_, Vec<_>>::default();
    for piece in left.all::<Piece>(Topic::DraftPiece)? {
        pieces.entry(piece.save).or_default().push(piece);
    }
    let mut memos = left.all::<SavesMemo>(Topic::Saves)?;
    for memo in &mut memos {
        memo.saves.take_over(clock::now());
        for (save, draft) in memo.saves.drafts() {
            for piece in pieces.remove(&save).unwrap_or_default() {
                if piece.number <= memo.last_piece {
                    draft.bytes.resize(piece.from, 0);
                    draft.bytes.extend_from_slice(&piece.bytes);
                }
            }
        }
    }
    Ok(memos)
}

impl Pauses {
    pub fn all(&self) -> &[Range<Time>] {
        &self.all
    }

    /// Takes over the earlier pauses, and adds the one that began when the last daemon `ended`.
    pub fn recall(&mut self, left: &Inherited, ended: Time) -> Result<()> {
        let earlier = left.all::<Vec<(i64, i64)>>(Topic::Pauses)?.pop().unwrap_or_default();
        let latest = &earlier[earlier.len().saturating_sub(MAX_PAUSES)..];
        self.all = latest.iter().map(|&(start, end)| Time(start)..Time(end)).collect();
        self.all.push(ended..ended);
        self.extend_until_now();
        Ok(())
    }

    pub fn extend_until_now(&mut self) {
        if let Some(last) = self.all.last_mut() {
            last.end = Time::now();
        }
        let in_milliseconds: Vec<_> = self.all.iter().map(|pause| (pause.start.0, pause.end.0)).collect();
        self.memo.set(Topic::Pauses, &in_milliseconds);
    }
}
