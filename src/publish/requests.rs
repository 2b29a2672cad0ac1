//! What publishing asks of the workspace, and tells it.

use std::sync::Arc;

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::base::{Fingerprint, RepoPath, Result, Revision, SessionId};
use crate::caller::Caller;
use crate::config;
use crate::journal::{FileId, Publish, PublishMark};
use crate::weave::{Body, Weave};
use crate::workspace::{Live, Request, Workspace};

/// Asks for all uncommitted work, as it is at one moment.
#[derive(Serialize, Deserialize)]
pub struct TakeSurvey {
    pub session: Option<String>,
    /// Other sessions' work may ship too.
    pub with_others: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Survey {
    /// The one that was named, or the caller's.
    pub session: SessionId,
    /// Oldest first.
    pub authors: Vec<Author>,
    pub head: Option<String>,
    pub head_branch: Option<String>,
    pub settings: config::Publish,
    pub publishes: Vec<Publish>,
    pub files: Vec<Pending>,
}

#[derive(Serialize, Deserialize)]
pub struct Author {
    pub id: SessionId,
    pub name: String,
    /// Never one that was taken from a prompt.
    pub intent: Option<String>,
}

/// A file that may hold uncommitted work.
#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub id: FileId,
    pub weave: Weave,
    pub shipped: Vec<Shipped>,
    pub is_generated: bool,
    pub is_ignored: bool,
}

/// A commit took one session's work in a file, from revision `first` to `last`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shipped {
    pub session: SessionId,
    pub first: Revision,
    pub last: Revision,
    pub commit: String,
}

impl Survey {
    pub fn author(&self, id: SessionId) -> Option<&Author> {
        self.authors.iter().find(|author| author.id == id)
    }

    pub fn name(&self, id: SessionId) -> &str {
        self.author(id).map_or("unknown", |author| &author.name)
    }

    pub fn names(&self, ids: &[SessionId]) -> Vec<String> {
        ids.iter().map(|&id| self.name(id).to_owned()).collect()
    }
}

impl Pending {
    pub fn path(&self) -> &RepoPath {
        &self.weave.shape().path
    }

    /// The commits that took what a session did in one landing.
    pub fn commits_with(&self, session: SessionId, rev: Revision) -> impl Iterator<Item = &String> {
        let covers = move |run: &&Shipped| run.session == session && (run.first..=run.last).contains(&rev);
        self.shipped.iter().filter(covers).map(|run| &run.commit)
    }
}

impl Request for TakeSurvey {
    type Reply = Survey;
    const NAME: &str = "survey";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Survey> {
        live.command(caller, |workspace, actor| {
            let session = workspace.shipper(self.session.as_deref(), actor)?;
            workspace.land_everything()?;
            workspace.follow_head()?;
            for id in workspace.journal.pending_files()? {
                let file = workspace.file(id)?;
                // A revision that may ship must not be amended afterwards.
                if self.with_others || file.weave.pending_marks().any(|mark| mark.credit.ships_with == session) {
                    file.seal();
                }
            }
            survey(workspace, session)
        })
    }
}

/// As [`TakeSurvey`], for a preview: nothing lands for it, and no landing becomes final.
#[derive(Serialize, Deserialize)]
pub struct PeekSurvey;

impl Request for PeekSurvey {
    type Reply = Survey;
    const NAME: &str = "peek-survey";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<Survey> {
        // Files that aren't in memory are loaded one at a time, so that writers get their turn in between.
        for id in live.with(|workspace| workspace.journal.pending_files())? {
            let _ = live.with(|workspace| workspace.file(id).map(drop));
        }
        live.with(|workspace| survey(workspace, SessionId::HUMAN))
    }
}

fn survey(workspace: &mut Workspace, session: SessionId) -> Result<Survey> {
    let publishes = workspace.journal.publishes()?;
    let mut files = Vec::new();
    for id in workspace.journal.pending_files()? {
        workspace.file(id)?;
        files.push(pending(workspace, id, &publishes));
    }
    let people = [SessionId::HUMAN, SessionId::UNKNOWN].into_iter().filter_map(|id| workspace.session(id));
    let authors = people
        .chain(workspace.agents())
        .map(|session| Author {
            id: session.id,
            name: session.name.clone(),
            intent: session.intent.clone().filter(|_| !session.intent_is_prompt),
        })
        .collect();
    Ok(Survey {
        session,
        authors,
        head: workspace.head().map(|commit| commit.to_string()),
        head_branch: workspace.project.head()?.branch.map(|name| name.to_string()),
        settings: workspace.config.publish.clone(),
        publishes,
        files,
    })
}

fn pending(workspace: &Workspace, id: FileId, publishes: &[Publish]) -> Pending {
    let file = workspace.loaded(id);
    let shipped = file.published.iter().filter_map(|mark| {
        let publish = &publishes[publishes.binary_search_by_key(&mark.publish, |publish| publish.id).ok()?];
        Some(Shipped { session: mark.session, first: mark.first, last: mark.rev, commit: publish.commit.clone() })
    });
    Pending {
        id,
        weave: file.weave.clone(),
        shipped: shipped.collect(),
        is_generated: workspace.config.is_generated(file.path()),
        is_ignored: file.exists() && !workspace.tracked.file(file.path()),
    }
}

/// Asks what the tokens of files that count as one line stand for.
#[derive(Serialize, Deserialize)]
pub struct Contents(pub Vec<(FileId, String)>);

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Whereabouts {
    Kept(BString),
    /// Too large for the journal, and still in the checkout.
    Working(RepoPath, Fingerprint),
    Gone,
}

impl Request for Contents {
    type Reply = Vec<Whereabouts>;
    const NAME: &str = "contents";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller, |workspace, _| {
            let find = |(id, token): (FileId, String)| {
                if let Some(bytes) = workspace.journal.blob(&token)? {
                    return Ok(Whereabouts::Kept(bytes.into()));
                }
                let path = workspace.file(id)?.path().clone();
                let found = workspace.disk.fingerprint(&path)?;
                let is_there =
                    workspace.prepare(&path)? == id && workspace.file(id)?.weave.current().body == Body::Whole(token);
                Ok(if is_there { Whereabouts::Working(path, found) } else { Whereabouts::Gone })
            };
            self.0.into_iter().map(find).collect()
        })
    }
}

/// Marks work as published, which frees its regions.
#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    pub publishes: Vec<Publish>,
    pub shipped: Vec<(FileId, Shipped)>,
}

impl Request for Record {
    type Reply = ();
    const NAME: &str = "record";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        live.command(caller, |workspace, _| {
            workspace.transact(|workspace| {
                for row in &self.publishes {
                    let publish = workspace.journal.add_publish(row)?;
                    let its =
                        self.shipped.iter().filter(|(_, run)| run.session == row.session && run.commit == row.commit);
                    for (id, run) in its {
                        let mark = PublishMark { session: run.session, first: run.first, rev: run.last, publish };
                        workspace.alter(*id)?.published.push(mark);
                        workspace.journal.add_publish_mark(*id, &mark)?;
                    }
                }
                Ok(())
            })
        })
    }
}
