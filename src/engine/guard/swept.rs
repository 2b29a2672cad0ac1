//! Whose work in one file a git command would take.

use crate::engine::ledger::{File, Ledger, at_risk, owners};
use crate::rules::weave::Mark;
use crate::rules::{RepoPath, Revision, SessionId};
use crate::system::git::{Pathspec, Sweep};

/// `lock` is the lock file that the command is taking.
pub fn swept(
    ledger: &Ledger,
    file: &File,
    session: SessionId,
    (sweep, pathspec): (&Sweep, &Pathspec),
    lock: &RepoPath,
) -> Vec<(SessionId, Option<Revision>)> {
    let (roster, sources, project) = (&ledger.roster, &ledger.sources, &ledger.sources.project);
    let head = file.weave.head_shape();
    let is_named = pathspec.matches(file.path().as_path()) || (head.exists && pathspec.matches(head.path.as_path()));
    let is_known = head.exists || project.staged(file.path()).is_some();
    match sweep {
        // A command of the project's doesn't reach into a submodule.
        _ if ledger.submodule_of(file.path()).is_some() => Vec::new(),
        Sweep::MovesHead => at_risk(ledger, file, session),
        Sweep::Takes { untracked, .. }
            if is_named && (is_known || (*untracked && sources.tracked.file(file.path()))) =>
        {
            at_risk(ledger, file, session)
        }
        Sweep::TakesStaged { .. }
            if is_named && project.entry(ledger.head(), file.path()).ok() != Some(project.staged(file.path())) =>
        {
            at_risk(ledger, file, session)
        }
        Sweep::Discards { .. } if is_named && is_known => {
            // A person may discard what they have seen.
            let unseen: Vec<_> = file.sight(roster, session).unseen(&file.weave).map(Some).collect();
            at_risk(ledger, file, session)
                .into_iter()
                .filter(|(_, rev)| session.is_agent() || unseen.contains(rev))
                .collect()
        }
        // git reads the working files under the index's lock; what lands later isn't in the commit.
        Sweep::Commits { pathspec: Some(_), .. } if is_named && is_known && lock.name().starts_with(b"index") => {
            not_shipping(ledger, session, file.weave.uncommitted().flatten())
        }
        _ => Vec::new(),
    }
}

/// Whose those of the marks are that the session may not commit.
pub fn not_shipping<'a>(
    ledger: &Ledger,
    session: SessionId,
    marks: impl Iterator<Item = &'a Mark>,
) -> Vec<(SessionId, Option<Revision>)> {
    owners(marks.filter(|mark| mark.credit.ships_with != ledger.roster.lead(session)).map(Some), session)
}
