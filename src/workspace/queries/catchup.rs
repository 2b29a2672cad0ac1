//! What a session has missed. It counts as seen only once the command has printed it all.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{RepoPath, Result, Revision, SessionId};
use crate::caller::Caller;
use crate::journal::{FileId, RefusalKind};
use crate::workspace::{Live, Request, Workspace};

/// How far back to look for refusals that still stand.
const RECENT_REFUSALS: u32 = 50;

#[derive(Serialize, Deserialize)]
pub struct Catchup {
    pub path: Option<RepoPath>,
    pub session: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Missed {
    pub path: RepoPath,
    /// The revision that the file is at.
    pub rev: Revision,
    pub unseen: Vec<Revision>,
    pub report: String,
}

/// Moves the caller's bookmarks.
#[derive(Serialize, Deserialize)]
pub struct Seen(Vec<(FileId, Revision)>);

impl Request for Catchup {
    type Reply = (Vec<Missed>, Seen);
    const NAME: &str = "catchup";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller, |workspace, actor| {
            let session = workspace.session_or_own(self.session.as_deref(), actor)?;
            workspace.save_unsaved()?;
            let files = self
                .path
                .as_ref()
                .map_or_else(|| workspace.journal.files_behind(session), |path| workspace.files_for(path))?;
            let (mut missed, mut seen) = (Vec::new(), Vec::new());
            for id in files {
                missed.extend(workspace.missed(id, session)?);
                let file = workspace.file(id)?;
                // Looking at what another session missed moves nobody's bookmark.
                if session == actor.session {
                    file.seal();
                    seen.push((id, file.weave.rev()));
                }
            }
            missed.extend(workspace.standing_refusals(session, self.path.as_ref())?);
            Ok((missed, Seen(seen)))
        })
    }
}

impl Request for Seen {
    type Reply = ();
    const NAME: &str = "seen";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        live.command(caller, |workspace, actor| {
            self.0.into_iter().try_for_each(|(id, rev)| workspace.see(id, actor.session, rev))
        })
    }
}

impl Workspace {
    fn missed(&mut self, id: FileId, session: SessionId) -> Result<Option<Missed>> {
        self.file(id)?;
        let file = self.loaded(id);
        let unseen: Vec<_> = self.sight(file, session).unseen(&file.weave).collect();
        if unseen.is_empty() {
            return Ok(None);
        }
        let (landings, _) = self.landings_text(id, &unseen, &[], None)?;
        let report = format!("{} changed. {}\n\n{landings}", file.path(), self.position(id, session));
        Ok(Some(Missed { path: file.path().clone(), rev: file.weave.rev(), unseen, report }))
    }

    /// The last region report on each file where those lines are still held.
    fn standing_refusals(&mut self, session: SessionId, under: Option<&RepoPath>) -> Result<Vec<Missed>> {
        let mut standing: Vec<Missed> = Vec::new();
        for refusal in self.journal.refusals(Some(session), None, RECENT_REFUSALS)? {
            let is_wanted = under.is_none_or(|folder| refusal.path.below(folder).is_some())
                && standing.iter().all(|known| known.path != refusal.path);
            if let Some(id) = self
                .file_at(&refusal.path)
                .filter(|_| is_wanted && refusal.kind == RefusalKind::Region && refusal.settled_by.is_none())
            {
                let rev = self.file(id)?.weave.rev();
                if !self.regions(self.loaded(id), Some(session)).is_empty() {
                    standing.push(Missed {
                        path: refusal.path,
                        rev,
                        unseen: Vec::new(),
                        report: format!("At {}:\n{}", refusal.time, refusal.report),
                    });
                }
            }
        }
        Ok(standing)
    }
}
