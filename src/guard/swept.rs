//! Whose work in one file a git command would take.

use crate::base::{RepoPath, Result, Revision, SessionId};
use crate::git::{Pathspec, Sweep};
use crate::ledger::{File, Ledger, at_risk, owners};
use crate::weave::Mark;

/// `lock` is the lock file that the command is taking.
pub fn swept(
    ledger: &Ledger,
    file: &File,
    session: SessionId,
    (sweep, pathspec): (&Sweep, &Pathspec),
    lock: &RepoPath,
) -> Result<Vec<(SessionId, Option<Revision>)>> {
    let (roster, sources, project) = (&ledger.roster, &ledger.sources, &ledger.sources.project);
    let head = file.weave.head_shape();
    let is_named = pathspec.matches(file.path().as_path()) || (head.exists && pathspec.matches(head.path.as_path()));
    let is_known = head.exists || project.staged(file.path()).is_some();
    let not_shipping = |marks: &mut dyn Iterator<Item = Option<&Mark>>| {
        owners(marks.filter(|mark| mark.is_none_or(|mark| mark.credit.ships_with != roster.lead(session))), session)
    };
    Ok(match sweep {
        Sweep::MovesHead => at_risk(roster, file, session),
        Sweep::Takes { untracked, .. }
            if is_named && (is_known || (*untracked && sources.tracked.file(file.path()))) =>
        {
            at_risk(roster, file, session)
        }
        Sweep::Discards { .. } if is_named && is_known => {
            // A person may discard what they have seen.
            let unseen: Vec<_> = file.sight(roster, session).unseen(&file.weave).map(Some).collect();
            at_risk(roster, file, session)
                .into_iter()
                .filter(|(_, rev)| session.is_agent() || unseen.contains(rev))
                .collect()
        }
        // git reads the working files under the index's lock; what lands later isn't in the commit.
        Sweep::Commits { pathspec: Some(_), .. } if is_named && is_known && lock.name().starts_with(b"index") => {
            not_shipping(&mut file.weave.uncommitted())
        }
        Sweep::Commits { staged: true, .. } => {
            let path =
                [file.path(), &head.path].into_iter().find(|path| project.staged(path).is_some()).unwrap_or(&head.path);
            let staged = project.staged(path);
            if staged == project.entry(ledger.head(), path)? {
                return Ok(Vec::new());
            }
            not_shipping(&mut file.weave.marks_in(&sources.checked_out(path, staged)?.snapshot).iter().map(Some))
        }
        _ => Vec::new(),
    })
}
