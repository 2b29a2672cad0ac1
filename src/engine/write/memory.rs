//! An inode's saves as the next daemon will find them. They are set down after every step.

use std::borrow::Cow;

use bstr::BStr;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::engine::ledger::Rewrite;
use crate::rules::Result;
use crate::rules::save::{SaveId, Saves};
use crate::store::journal::FileId;
use crate::system::memo::{Inherited, Memo, Topic};

/// A draft's pieces may add up to twice its size and this, and are then replaced by one.
const SLACK: usize = 64 << 10;

#[derive(Default)]
pub struct Memory {
    saves: Memo,
    /// Each draft's pieces, and how many bytes they hold.
    drafts: FxHashMap<SaveId, (Vec<Memo>, usize)>,
    /// Counts the pieces, so that one from a step that was never finished is known.
    pieces: u64,
}

/// A draft from this offset to its end.
#[derive(Serialize, Deserialize)]
struct Piece<'a> {
    save: SaveId,
    number: u64,
    from: usize,
    bytes: Cow<'a, BStr>,
}

pub struct Remembered {
    pub saves: Saves,
    pub rewrites: Vec<Rewrite>,
    /// The file that it is, or last was.
    pub former: Option<FileId>,
}

impl Memory {
    pub fn set(&mut self, saves: &mut Saves, file: Option<FileId>, rewrites: &[Rewrite]) {
        let mut before = std::mem::take(&mut self.drafts);
        for (save, draft) in saves.drafts() {
            let is_small = |(_, size): &(_, usize)| *size < 2 * draft.bytes.len() + SLACK;
            let known = before.get(&save).is_some_and(is_small).then(|| before.remove(&save)).flatten();
            let from = draft.take_changes().min(if known.is_some() { usize::MAX } else { 0 });
            let (mut pieces, size) = known.unwrap_or_default();
            self.pieces += 1;
            let piece = Piece { save, number: self.pieces, from, bytes: BStr::new(&draft.bytes[from..]).into() };
            pieces.push(Memo::of(Topic::DraftPiece, &piece));
            self.drafts.insert(save, (pieces, size + piece.bytes.len() + size_of::<Piece>()));
        }
        self.saves.set(Topic::Saves, &(saves, file.map(|id| id.0), rewrites, self.pieces));
    }
}

pub fn recall(left: &Inherited) -> Result<Vec<Remembered>> {
    let mut pieces = FxHashMap::<_, Vec<_>>::default();
    for piece in left.all::<Piece>(Topic::DraftPiece)? {
        pieces.entry(piece.save).or_default().push(piece);
    }
    let recall = |(mut saves, file, rewrites, last): (Saves, Option<i64>, _, u64)| {
        for (save, draft) in saves.drafts() {
            for piece in pieces.remove(&save).into_iter().flatten().filter(|piece| piece.number <= last) {
                draft.bytes.resize(piece.from, 0);
                draft.bytes.extend_from_slice(&piece.bytes);
            }
        }
        Remembered { saves, rewrites, former: file.map(FileId) }
    };
    Ok(left.all(Topic::Saves)?.into_iter().map(recall).collect())
}
