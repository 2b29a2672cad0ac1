//! What a refusal was about, and so which later landing settles it. A stored format.

use serde::{Deserialize, Serialize};

use crate::rules::Revision;
use crate::rules::weave::{Hunk, LineId, Patch, Weave};

/// A refusal of more lines than this is about the whole content.
const MAX_LINES: usize = 4096;

/// How many of a line's earlier forms may be the one that was meant.
const MAX_FORMS: usize = 64;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    /// Any change to the file.
    #[default]
    Anything,
    /// Deleting or moving it.
    File,
    /// Both lists are in order.
    Lines { altered: Vec<LineId>, beside_insertions: Vec<LineId> },
    /// Writing without having seen these lines. What the writer meant to change is unknown.
    Unread(Vec<LineId>),
}

fn altered<'a>(weave: &'a Weave, hunk: &Hunk) -> &'a [LineId] {
    &weave.live()[hunk.at..][..hunk.removed.len()]
}

fn beside_insertion<'a>(weave: &'a Weave, hunk: &Hunk) -> &'a [LineId] {
    let around = hunk.at.saturating_sub(1)..weave.live().len().min(hunk.at + 1);
    if hunk.removed.is_empty() { &weave.live()[around] } else { &[] }
}

fn sorted<'a>(lines: impl Iterator<Item = &'a LineId>) -> Option<Vec<LineId>> {
    let mut lines: Vec<_> = lines.copied().take(MAX_LINES + 1).collect();
    lines.sort_unstable();
    (lines.len() <= MAX_LINES).then_some(lines)
}

impl Subject {
    pub fn of_patch(weave: &Weave, patch: &Patch) -> Self {
        let [altered, beside] =
            [altered, beside_insertion].map(|part| sorted(patch.hunks.iter().flat_map(|hunk| part(weave, hunk))));
        match altered.zip(beside).filter(|(altered, beside)| altered.len() + beside.len() > 0) {
            Some((altered, beside_insertions)) => Self::Lines { altered, beside_insertions },
            None => Self::Anything,
        }
    }

    pub fn of_unseen(weave: &Weave, landings: &[Revision]) -> Self {
        let touched = landings.iter().filter_map(|&rev| weave.step(rev)).flat_map(|step| &step.touched);
        Self::Unread(sorted(touched.filter(|&&id| weave.line(id).is_live())).unwrap_or_default())
    }

    /// For a patch that is about to be applied. `has_seen_all` is about its writer.
    pub fn is_settled_by(&self, weave: &Weave, patch: &Patch, has_seen_all: bool) -> bool {
        let meets = |meant: &[LineId], part: for<'a> fn(&'a Weave, &Hunk) -> &'a [LineId]| {
            let lines = patch.hunks.iter().flat_map(|hunk| part(weave, hunk));
            lines.flat_map(|&id| weave.lineage(id).take(MAX_FORMS)).any(|id| meant.binary_search(&id).is_ok())
        };
        match self {
            _ if patch.takes_file() || !patch.before.exists => true,
            Self::Anything => true,
            Self::File => false,
            Self::Lines { altered: lines, beside_insertions } => {
                meets(lines, altered) || meets(beside_insertions, beside_insertion)
            }
            Self::Unread(lines) => has_seen_all || meets(lines, altered),
        }
    }
}
