//! Carries what a stale copy changed over to the file as it is.

use serde::{Deserialize, Serialize};

use super::{Clash, Snapshot, Weave, diff, merge, snapshot};
use crate::rules::{Revision, SessionId};

/// A basis is what a copy was made from: a revision, with its own session's later landings up to another. It is a
/// stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    pub rev: Revision,
    pub(super) own_up_to: Revision,
}

impl Weave {
    /// The revision from `seen` on that the copy is nearest to, or else `otherwise`. Unless the copy is known to be
    /// whole, it must reach that revision's end.
    pub fn basis(
        &self,
        copy: &Snapshot,
        session: SessionId,
        [seen, otherwise]: [Revision; 2],
        is_whole: bool,
    ) -> Option<Basis> {
        let text = copy.normalized().1;
        let new = snapshot::lines(&copy.body, &text);
        let rev = self.copied_from(&self.changes(0, &new), &new, seen, session).unwrap_or(otherwise);
        let compared = [self.rev(), rev].map(|own_up_to| {
            let basis = Basis { rev, own_up_to };
            let old: Vec<_> = self.lines_of(basis, session).collect();
            (basis, diff::changes(&old, &new), old.len())
        });
        let (basis, changes, length) = compared.into_iter().min_by_key(|(_, changes, _)| diff::size(changes))?;
        // In a file that is cut short, its last few lines may match by chance.
        let stops_early =
            changes.last().is_some_and(|last| last.old.len() > last.new.len() + 2 * (length - last.old.end));
        if is_whole || !stops_early { Some(basis) } else { None }
    }

    pub fn at_basis(&self, basis: Basis, session: SessionId) -> Snapshot {
        Snapshot::from_lines(self.shape_at(basis.rev), self.lines_of(basis, session))
    }

    /// Merges what the copy changed into the file as it is, or fails with the lines of the copy that clash.
    pub fn rebase(&self, copy: &Snapshot, basis: Basis, session: SessionId) -> Result<Snapshot, Vec<Clash>> {
        let now = self.current();
        let base = Snapshot { mode: now.mode, ..self.at_basis(basis, session) };
        merge(&base, &Snapshot { path: now.path.clone(), mode: now.mode, body: copy.body.clone() }, &now, true)
    }
}
