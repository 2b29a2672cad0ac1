//! Lets a rename through others' regions and unseen lines. Stopped half way, it would break the checkout for everyone.

use std::fmt;

use super::Gate;
use crate::rules::RepoPath;
use crate::rules::code::Swap;
use crate::rules::weave::{Origin, Patch, Weave};

/// Says whether `HEAD` defines the old name of any of the swaps, which were made in that file. It is asked only about a
/// change that would otherwise be refused.
pub struct CommittedNames(pub Box<Lookup>);

type Lookup = dyn Fn(&RepoPath, &[Swap]) -> bool;

/// What the writer has read of the file's last revision.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    None,
    /// Something in its session has read it, though the content may not come from that read.
    BySession,
    ByProgram,
}

impl fmt::Debug for CommittedNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CommittedNames")
    }
}

/// Returns each swap of a word that alone would make this whole patch.
pub fn swaps_in(weave: &Weave, patch: &Patch) -> Vec<Swap> {
    if patch.before != patch.after || patch.hunks.iter().any(|hunk| hunk.added.len() != hunk.removed.len()) {
        return Vec::new();
    }
    let pairs = patch.hunks.iter().flat_map(|hunk| weave.removed_by(hunk).iter().zip(&hunk.added));
    Swap::explaining(pairs.map(|(&old, new)| [weave.text(old), &new.text[..]]))
}

impl Gate {
    /// Whether the patch is a rename that was made from the file as it is now.
    pub(super) fn is_rename(&self, weave: &Weave, patch: &Patch, reading: Reading, names: &CommittedNames) -> bool {
        if self.strict && self.sight.unseen(weave).next().is_some() {
            return false;
        }
        // A stale copy can look like a rename too: its own new line may differ from another's in just one word.
        if reading != Reading::ByProgram && !self.sight.undone_by(weave, patch).is_empty() {
            let mut removed = patch.hunks.iter().flat_map(|hunk| weave.removed_by(hunk));
            let renames_a_seen_line = removed.any(|&id| !self.sight.is_unseen(weave, id));
            let revives = patch.hunks.iter().any(|hunk| hunk.revived().next().is_some());
            if reading == Reading::None || !renames_a_seen_line || revives {
                return false;
            }
        }
        let swaps = swaps_in(weave, patch);
        !swaps.is_empty() && (names.0)(&weave.shape().path, &swaps)
    }
}

/// Makes each line of a rename the successor of the one whose place it takes, however little the two have in common.
pub(super) fn pair_lines(patch: &mut Patch) {
    for hunk in patch.hunks.iter_mut().filter(|hunk| hunk.revived().next().is_none()) {
        for (index, added) in hunk.added.iter_mut().enumerate() {
            added.origin = Origin::Replaces(index);
        }
    }
}
