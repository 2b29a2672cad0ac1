//! `release` and `claim`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{Error, RepoPath, Result, SessionId};
use crate::caller::Caller;
use crate::weave;
use crate::workspace::{Live, Request};

#[derive(Serialize, Deserialize)]
pub struct Release {
    /// A file or a folder.
    pub path: RepoPath,
    /// By default the caller; for a person, everyone.
    pub session: Option<String>,
}

/// One session's work in one file that has changed hands.
#[derive(Serialize, Deserialize)]
pub struct Handed {
    pub path: RepoPath,
    pub session: String,
}

impl Request for Release {
    type Reply = Vec<Handed>;
    const NAME: &str = "release";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller, |workspace, actor| {
            let whose = workspace.session_or_own(self.session.as_deref(), actor)?;
            if whose != actor.session {
                workspace.require_person(actor, "release another session's lines")?;
            }
            let mut released = Vec::new();
            for id in workspace.pending_files_for(&self.path)? {
                let rev = workspace.file(id)?.weave.rev();
                let mut owners: Vec<_> = workspace.regions(workspace.loaded(id), None).into_iter().map(|region| region.owner).collect();
                owners.sort_unstable();
                owners.dedup();
                for owner in owners.into_iter().filter(|&owner| owner == whose || whose == SessionId::HUMAN || workspace.lead(owner) == whose).collect::<Vec<_>>() {
                    workspace.file(id)?.seal();
                    workspace.set_bookmark(id, owner, |bookmark| bookmark.freed = rev)?;
                    let path = workspace.loaded(id).path().clone();
                    if owner != actor.session && workspace.heir(owner) != actor.session {
                        workspace.send(owner, Some(actor.session), format!("I released your lines in {path}. They are still your work, and others may now change them."))?;
                    }
                    released.push(Handed { path, session: workspace.name(owner).to_owned() });
                }
            }
            workspace.save_unsaved().map(|()| released)
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Claim {
    /// A file or a folder.
    pub path: RepoPath,
    pub session: Option<String>,
}

impl Request for Claim {
    type Reply = Vec<Handed>;
    const NAME: &str = "claim";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller, |workspace, actor| {
            let by = workspace.shipper(self.session.as_deref(), actor)?;
            if by != workspace.lead(actor.session) {
                workspace.require_person(actor, "claim lines for another session")?;
            }
            workspace.land_everything()?;
            let files = workspace.pending_files_for(&self.path)?;
            let claimed = workspace.transact(|workspace| {
                let mut claimed = Vec::new();
                for (id, from) in files
                    .iter()
                    .flat_map(|&id| [(id, SessionId::UNKNOWN), (id, SessionId::HUMAN)])
                    .filter(|&(_, from)| from != by)
                {
                    let file = workspace.alter(id)?;
                    let after = file
                        .published
                        .iter()
                        .filter(|mark| mark.session == from)
                        .map(|mark| mark.rev)
                        .max()
                        .unwrap_or_default();
                    let claim = weave::Claim { from, after, up_to: file.weave.rev(), by };
                    if file.weave.pending_marks().any(|mark| claim.covers(mark)) {
                        file.seal();
                        file.weave.hand_over(&claim);
                        let path = file.path().clone();
                        workspace.journal.add_claim(id, &claim)?;
                        claimed.push(Handed { path, session: workspace.name(from).to_owned() });
                    }
                }
                Ok(claimed)
            })?;
            if claimed.is_empty() {
                let place = if self.path.is_root() { "the checkout".to_owned() } else { self.path.to_string() };
                return Err(Error::new(format!("{place} has no unpublished lines of human or unknown to claim"))
                    .hint("Another agent's lines can't be claimed. `ortak blame` shows whose they are."));
            }
            Ok(claimed)
        })
    }
}
