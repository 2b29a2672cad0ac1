//! Takes the text of past lines out of a file's stored history, and leaves its structure as it is.

use rustc_hash::FxHashSet;

use super::{Alignment, Hunk, Patch, Snapshot, Weave, snapshot};

pub const FORGOTTEN: &str = "[forgotten]";

/// A censor goes by text alone, so that a line reads the same wherever the journal has it.
#[derive(Default)]
pub struct Censor {
    kept: FxHashSet<Vec<u8>>,
    /// The lines that it has taken out so far, and the tokens of files that count as one line.
    pub taken: FxHashSet<Vec<u8>>,
}

impl Censor {
    /// Spares what the file or `HEAD` holds now, from which branches are built.
    pub fn sparing(weave: &Weave) -> Self {
        let spared = weave.all().filter(|&id| weave.line(id).is_live() || weave.line(id).in_head);
        Self { kept: spared.map(|id| weave.text(id).to_vec()).collect(), taken: FxHashSet::default() }
    }

    pub fn spare(&mut self, text: &[u8]) {
        self.kept.insert(text.to_vec());
    }

    /// Takes the text out unless it is spared, and says whether it did.
    pub fn line(&mut self, text: &mut Vec<u8>) -> bool {
        let ending = ["\r\n", "\n"].into_iter().find(|ending| text.ends_with(ending.as_bytes())).unwrap_or_default();
        let blank = [FORGOTTEN, ending].concat().into_bytes();
        let is_taken = text.len() > ending.len() && !self.kept.contains(text) && *text != blank;
        if is_taken {
            self.taken.insert(std::mem::replace(text, blank));
        }
        is_taken
    }

    fn hunks(&mut self, hunks: &mut [Hunk]) {
        for hunk in hunks {
            for removed in &mut hunk.removed {
                self.line(&mut removed.text);
            }
            for added in &mut hunk.added {
                self.line(&mut added.text);
            }
        }
    }

    pub fn patch(&mut self, patch: &mut Patch) {
        self.hunks(&mut patch.hunks);
    }

    pub fn alignment(&mut self, alignment: &mut Alignment) {
        self.hunks(&mut alignment.hunks);
    }

    pub fn snapshot(&mut self, whole: &mut Snapshot) {
        let (shape, text) = whole.normalized();
        let mut lines: Vec<_> = snapshot::lines(&whole.body, &text).into_iter().map(<[u8]>::to_vec).collect();
        for line in &mut lines {
            self.line(line);
        }
        *whole = Snapshot::from_lines(&shape, lines.iter().map(Vec::as_slice));
    }
}
