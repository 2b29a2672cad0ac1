//! Works out what `undo` and `restore` must write. The command then writes it through the gate.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{Error, RepoPath, Result, Revision, SessionId};
use crate::caller::Caller;
use crate::journal::{FileId, LandingFilter};
use crate::weave::{Mark, Snapshot};
use crate::workspace::{File, Grant, Live, Request, Rewrite, Workspace};

/// How far back to look for a landing that still shows.
const RECENT_LANDINGS: u32 = 200;

#[derive(Serialize, Deserialize)]
pub struct Undo {
    pub session: Option<String>,
    /// All unpublished work, rather than the last landing.
    pub all: bool,
}

impl Request for Undo {
    type Reply = Vec<Rewrite>;
    const NAME: &str = "undo";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller, |workspace, actor| {
            let session = workspace.session_or_own(self.session.as_deref(), actor)?;
            if session != actor.session {
                workspace.require_person(actor, "undo another session's work")?;
            }
            workspace.land_everything()?;
            let undone = if self.all { workspace.undo_all(session)? } else { workspace.undo_last(session)? };
            let mut grants = Vec::new();
            for (id, _) in &undone {
                let file = workspace.file(*id)?;
                file.seal();
                grants.push((*id, Grant::Undo(file.weave.rev())));
            }
            workspace.allow(actor, grants);
            let mut rewrites: Vec<_> = undone.into_iter().flat_map(|(_, rewrites)| rewrites).collect();
            workspace.check_paths_are_free(&rewrites)?;
            // A path is emptied before it is filled.
            rewrites.sort_by_key(|rewrite| {
                (!matches!(rewrite, Rewrite::Delete(_)), matches!(rewrite, Rewrite::Write { .. }))
            });
            Ok(rewrites)
        })
    }
}

impl Workspace {
    fn undo_all(&mut self, session: SessionId) -> Result<Vec<(FileId, Vec<Rewrite>)>> {
        let mut undone = Vec::new();
        for id in self.journal.pending_files()? {
            let rewrites =
                self.undo(id, |file, mark| mark.credit.author == session && file.publish_of(mark).is_none())?;
            undone.extend((!rewrites.is_empty()).then_some((id, rewrites)));
        }
        Ok(undone)
    }

    fn undo_last(&mut self, session: SessionId) -> Result<Vec<(FileId, Vec<Rewrite>)>> {
        let filter = LandingFilter { session: Some(session), limit: Some(RECENT_LANDINGS), ..LandingFilter::default() };
        for landing in self.journal.landings(&filter)?.into_iter().rev().filter(|landing| !landing.patch.is_empty()) {
            let is_its = |mark: &Mark| mark.rev == landing.rev || mark.credit.since == landing.rev;
            if !self.file(landing.file)?.weave.pending_marks().any(is_its) {
                let cause = format!(
                    "{}'s last landing, {}@{}, has been committed",
                    self.name(session),
                    landing.patch.after.path,
                    landing.rev
                );
                return Err(Error::new(cause).hint(
                    "Take it back with git revert or ortak restore. ortak undo --all takes back what isn't committed.",
                ));
            }
            let rewrites = self.undo(landing.file, |_, mark| is_its(mark))?;
            if !rewrites.is_empty() {
                return Ok(vec![(landing.file, rewrites)]);
            }
        }
        Ok(Vec::new())
    }

    fn undo(&mut self, id: FileId, undone: impl Fn(&File, &Mark) -> bool) -> Result<Vec<Rewrite>> {
        self.file(id)?;
        let file = self.loaded(id);
        let (now, path) = (file.weave.current(), file.path());
        let then = file.weave.without(|mark| undone(file, mark)).map_err(|obstacles| {
            let places = obstacles.iter().take(5).map(|need| {
                format!(
                    "{} at {path}{}",
                    self.name(need.owner),
                    need.line.map(|line| format!(":{line}")).unwrap_or_default()
                )
            });
            Error::new(format!(
                "nothing was undone, because others have built on that work: {}",
                places.collect::<Vec<_>>().join(", ")
            ))
            .hint("Their work has to be undone first, or edit the lines instead.")
        })?;
        self.rewrites(&now, then)
    }

    /// The steps from one state of a file to another.
    pub(super) fn rewrites(&self, now: &Snapshot, then: Snapshot) -> Result<Vec<Rewrite>> {
        let path = then.path.clone();
        let Some(mode) = then.mode else {
            return Ok(now.mode.map(|_| Rewrite::Delete(now.path.clone())).into_iter().collect());
        };
        let mut steps: Vec<_> = (now.mode.is_some() && now.path != path)
            .then(|| Rewrite::Move { from: now.path.clone(), to: path.clone() })
            .into_iter()
            .collect();
        if (now.mode, &now.body) != (then.mode, &then.body) {
            let too_large = || {
                Error::new(format!("{path} was too large for the journal to keep"))
                    .hint("Get it from git or from a backup.")
            };
            steps.push(Rewrite::Write { bytes: self.bytes_of(then)?.ok_or_else(too_large)?.into(), path, mode });
        }
        Ok(steps)
    }

    /// Moving a file back must not replace one that has taken its place.
    fn check_paths_are_free(&self, rewrites: &[Rewrite]) -> Result<()> {
        let is_emptied = |path| {
            rewrites
                .iter()
                .any(|rewrite| matches!(rewrite, Rewrite::Delete(from) | Rewrite::Move { from, .. } if from == path))
        };
        for rewrite in rewrites {
            if let Rewrite::Move { from, to } = rewrite
                && self.disk.stat(to)?.is_some()
                && !is_emptied(to)
            {
                return Err(Error::new(format!(
                    "nothing was undone, because {from} can't move back to {to}: another file is there now"
                ))
                .hint("Move that one away first."));
            }
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Restore {
    pub path: RepoPath,
    pub rev: Revision,
}

impl Request for Restore {
    type Reply = Vec<Rewrite>;
    const NAME: &str = "restore";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller, |workspace, actor| {
            workspace.land_everything()?;
            let then = workspace.revision(&self.path, Some(self.rev))?.0;
            let (now, _) = workspace.on_disk(&self.path)?;
            let id = workspace.file_at(&self.path);
            // Sealed, so that restoring a file just deleted doesn't count as one save with the delete.
            id.map(|id| workspace.file(id).map(File::seal)).transpose()?;
            workspace.allow(actor, id.map(|id| (id, Grant::Restore)));
            workspace.rewrites(&now.snapshot, Snapshot { path: self.path, ..then })
        })
    }
}
