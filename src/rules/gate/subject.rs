//! Says what a refusal was about, and so which later landing settles it. This is a stored format.

use serde::{Deserialize, Serialize};

use crate::rules::Revision;
use crate::rules::weave::{LineId, Patch, Weave};

/// A refusal of more lines than this is about the whole content.
const MAX_LINES: usize = 4096;

/// At most this many of a line's earlier forms may be the one that was meant.
const MAX_FORMS: usize = 64;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    /// Any change to the file settles it.
    #[default]
    Anything,
    /// The refused call would have deleted or moved the file.
    File,
    /// It would have altered some lines, and inserted others beside some. Both lists are in order.
    Lines { altered: Vec<LineId>, beside_insertions: Vec<LineId> },
    /// It came from a writer that hadn't seen these lines. What the writer meant to change is unknown.
    Unread(Vec<LineId>),
}

fn altered_lines<'a>(weave: &'a Weave, patch: &'a Patch) -> impl Iterator<Item = &'a LineId> {
    patch.hunks.iter().flat_map(|hunk| weave.removed_by(hunk))
}

fn lines_beside_insertions<'a>(weave: &'a Weave, patch: &'a Patch) -> impl Iterator<Item = &'a LineId> {
    let live = weave.live();
    let insertions = patch.hunks.iter().filter(|hunk| hunk.removed.is_empty());
    insertions.flat_map(|hunk| &live[hunk.at.saturating_sub(1)..live.len().min(hunk.at + 1)])
}

/// Sorts the lines, unless there are too many of them.
fn sorted<'a>(lines: impl Iterator<Item = &'a LineId>) -> Option<Vec<LineId>> {
    let mut lines: Vec<_> = lines.copied().take(MAX_LINES + 1).collect();
    if lines.len() > MAX_LINES {
        return None;
    }
    lines.sort_unstable();
    Some(lines)
}

/// Whether any of `lines`, or an earlier form of it, is among those that were `meant`.
fn meets<'a>(weave: &Weave, lines: impl Iterator<Item = &'a LineId>, meant: &[LineId]) -> bool {
    lines.flat_map(|&id| weave.lineage(id).take(MAX_FORMS)).any(|id| meant.binary_search(&id).is_ok())
}

impl Subject {
    pub fn of_patch(weave: &Weave, patch: &Patch) -> Self {
        let Some(altered) = sorted(altered_lines(weave, patch)) else { return Self::Anything };
        let Some(beside_insertions) = sorted(lines_beside_insertions(weave, patch)) else { return Self::Anything };
        if altered.is_empty() && beside_insertions.is_empty() {
            return Self::Anything;
        }
        Self::Lines { altered, beside_insertions }
    }

    pub fn of_unseen(weave: &Weave, landings: &[Revision]) -> Self {
        let touched = landings.iter().filter_map(|&rev| weave.step(rev)).flat_map(|step| &step.touched);
        Self::Unread(sorted(touched.filter(|&&id| weave.line(id).is_live())).unwrap_or_default())
    }

    /// Whether a patch that is about to be applied settles the refusal. `has_seen_all` is about its writer.
    pub fn is_settled_by(&self, weave: &Weave, patch: &Patch, has_seen_all: bool) -> bool {
        if patch.takes_file() || !patch.before.exists {
            return true;
        }
        match self {
            Self::Anything => true,
            Self::File => false,
            Self::Lines { altered, beside_insertions } => {
                meets(weave, altered_lines(weave, patch), altered)
                    || meets(weave, lines_beside_insertions(weave, patch), beside_insertions)
            }
            Self::Unread(lines) => has_seen_all || meets(weave, altered_lines(weave, patch), lines),
        }
    }
}
