//! Whose work in one file a git command would take.

use crate::engine::ledger::{File, Ledger, at_risk, owners};
use crate::engine::report::git::Work;
use crate::rules::weave::Mark;
use crate::rules::{RepoPath, SessionId};
use crate::system::git::{Pathspec, Sweep};

/// The other sessions' work in `file` that `session` would take with a command that does `sweep` to the files that
/// match `pathspec`. `lock` is the lock file that the command is taking.
pub fn swept(
    ledger: &Ledger,
    file: &File,
    session: SessionId,
    sweep: &Sweep,
    pathspec: &Pathspec,
    lock: &RepoPath,
) -> Work {
    let path = file.path();
    // A command of the project's doesn't reach into a submodule.
    if ledger.submodule_of(path).is_some() {
        return Vec::new();
    }
    let project = &ledger.sources.project;
    let head = file.weave.head_shape();
    let is_named = pathspec.matches(path.as_path()) || (head.exists && pathspec.matches(head.path.as_path()));
    let is_known_to_git = head.exists || project.staged(path).is_some();
    match sweep {
        Sweep::MovesHead => at_risk(ledger, file, session),
        _ if !is_named => Vec::new(),
        Sweep::Takes { untracked, .. } => {
            let is_taken = is_known_to_git || (*untracked && ledger.sources.tracked.file(path));
            if is_taken { at_risk(ledger, file, session) } else { Vec::new() }
        }
        Sweep::TakesStaged { .. } => {
            let is_staged = project.entry(ledger.head(), path).ok() != Some(project.staged(path));
            if is_staged { at_risk(ledger, file, session) } else { Vec::new() }
        }
        Sweep::Discards { .. } if is_known_to_git => {
            let mut work = at_risk(ledger, file, session);
            if !session.is_agent() {
                // A person may discard what they have seen.
                let unseen: Vec<_> = file.sight(&ledger.roster, session).unseen(&file.weave).collect();
                work.retain(|(_, rev)| rev.is_some_and(|rev| unseen.contains(&rev)));
            }
            work
        }
        // git reads the working files under the index's lock, so what lands later isn't in the commit.
        Sweep::Commits { pathspec: Some(_), .. } if is_known_to_git && lock.name().starts_with(b"index") => {
            not_shipping(ledger, session, file.weave.uncommitted().flatten())
        }
        _ => Vec::new(),
    }
}

/// The work among these marks that the session may not commit, because it ships with another's branch.
pub fn not_shipping<'a>(ledger: &Ledger, session: SessionId, marks: impl Iterator<Item = &'a Mark>) -> Work {
    let foreign = marks.filter(|mark| ledger.roster.lead(mark.credit.ships_with) != ledger.roster.lead(session));
    owners(foreign.map(Some), session)
}
