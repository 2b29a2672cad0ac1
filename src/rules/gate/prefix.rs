//! Judges the start of a file whose rest may still be on its way.

use super::{Gate, Objection};
use crate::rules::weave::{Author, Body, Origin, Patch, Snapshot, Weave};

/// How much of the file a draft seems to have so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prefix {
    /// Lines that the writer has seen are still missing.
    MoreToCome,
    /// Such lines are missing too, but the draft ends with a line and has nearly all of the file.
    NearlyAll,
    /// It must be judged as the whole file.
    MayBeAll,
}

impl Prefix {
    /// A formatter may yet write any words that are missing, so only how much it has written tells anything.
    pub(super) fn of_formatted(weave: &Weave, draft: &[u8]) -> Self {
        let whole: usize = weave.live().iter().map(|&id| visible_bytes(weave.text(id))).sum();
        if draft.ends_with(b"\n") && 8 * visible_bytes(draft) > 7 * whole { Self::NearlyAll } else { Self::MoreToCome }
    }
}

fn visible_bytes(text: &[u8]) -> usize {
    text.iter().filter(|byte| !byte.is_ascii_whitespace()).count()
}

/// This line is put after the draft, so that its last lines aren't taken for the file's.
const END: &[u8] = b"\0\n";

impl Gate {
    /// Objects only to what no later write could put right. `judge` gives the verdict on what has been written.
    pub fn judge_prefix(
        &self,
        weave: &Weave,
        draft: &[u8],
        author: &Author,
        judge: impl Fn(&Patch) -> Result<(), Objection>,
    ) -> Result<Prefix, Objection> {
        let (lines, unfinished) = draft.split_at(memchr::memrchr(b'\n', draft).map_or(0, |end| end + 1));
        let shape = weave.shape();
        let mut patch = weave.plan_prefix(
            &Snapshot { path: shape.path.clone(), mode: Some(shape.mode), body: Body::Text([lines, END].concat()) },
            author,
        );
        // That added line is `END`.
        if let Some(last) = patch.hunks.last_mut() {
            last.added.pop();
        }
        // The draft ends where a hunk removes more lines than follow it: those few matched by chance.
        let mut missing = Vec::new();
        let mut written = 0;
        let mut common = 0;
        let mut end = weave.live().len();
        for hunk in patch.hunks.iter_mut().rev() {
            common += end - hunk.at - hunk.removed.len();
            end = hunk.at;
            if hunk.removed.len() > common {
                missing.extend_from_slice(weave.removed_by(hunk));
                written += hunk.added.len();
                hunk.removed.clear();
                hunk.added.retain(|added| matches!(added.origin, Origin::Revives(_)));
            }
        }
        patch.hunks.retain(|hunk| !hunk.added.is_empty() || !hunk.removed.is_empty());
        judge(&patch)?;
        let seen = missing.iter().filter(|&&id| !self.sight.is_unseen(weave, id)).count();
        let stops_inside_a_line =
            !unfinished.is_empty() && missing.iter().any(|&id| weave.text(id).starts_with(unfinished));
        if seen <= written && !stops_inside_a_line {
            return Ok(Prefix::MayBeAll);
        }
        let lacking: usize = missing.iter().map(|&id| weave.text(id).len()).sum();
        let lacks_little = 8 * lacking < draft.len().min(weave.byte_len().unwrap_or_default());
        if unfinished.is_empty() && lacks_little { Ok(Prefix::NearlyAll) } else { Ok(Prefix::MoreToCome) }
    }
}
