//! Finds the line that a new comment is about, and who answers for it.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::listing::Place;
use super::sending::Recipient;
use crate::engine::live::{Live, Request};
use crate::engine::roster::Actor;
use crate::rules::weave::{Credit, LineId, Weave};
use crate::rules::{Error, RepoPath, Result, SessionId};
use crate::store::journal::FileId;
use crate::system::caller::Caller;
use crate::system::content::token;
use crate::work::queries::{numbered_line, with_weave};

/// Names one line of a weave for as long as a page shows it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Anchor {
    /// The line's [number](LineId::number) in its weave.
    pub line: u32,
    /// A save that is still under way may number its lines anew, so a digest of the text has to agree too.
    digest: String,
    /// It is the line's removal that is meant.
    pub is_removal: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Spot {
    WholeFile,
    /// The line that has this number in the file now.
    Number(usize),
    Line(Anchor),
}

/// What a comment is about.
#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    pub path: RepoPath,
    /// Where this is given, it names the file, whatever has become of the path.
    pub file: Option<FileId>,
    pub spot: Spot,
    /// This task's session gets a comment on the whole file, or on a line that is no agent's.
    pub task: Option<String>,
}

pub(super) struct Addressed {
    pub line: Option<LineId>,
    pub is_removal: bool,
    pub task: SessionId,
    pub recipient: SessionId,
}

/// Asks where a comment would go, and changes nothing.
#[derive(Serialize, Deserialize)]
pub struct Foretell(pub Target);

#[derive(Serialize, Deserialize)]
pub struct Foretold {
    pub place: Place,
    pub recipient: Recipient,
}

fn digest(weave: &Weave, id: LineId) -> String {
    token(weave.text(id))[..8].to_owned()
}

impl Anchor {
    pub fn new(weave: &Weave, id: LineId, is_removal: bool) -> Self {
        Self { line: id.number(), digest: digest(weave, id), is_removal }
    }
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}{}", self.line, self.digest, if self.is_removal { ".removed" } else { "" })
    }
}

impl FromStr for Anchor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FAULT: &str = "that names no line";
        let rest = text.strip_suffix(".removed");
        let (line, digest) = rest.unwrap_or(text).split_once('.').ok_or(FAULT)?;
        Ok(Self { line: line.parse().map_err(|_| FAULT)?, digest: digest.to_owned(), is_removal: rest.is_some() })
    }
}

impl Target {
    pub(super) fn look<T>(&self, live: &Live, look: impl FnOnce(&Weave) -> Result<T>) -> Result<T> {
        let Some(id) = self.file else { return with_weave(&live.ledger, &self.path, look) };
        if live.journal.read()?.file(id)?.is_none() {
            return Err(self.gone());
        }
        live.ledger.with_file(id, |file| look(&file.weave))?.ok_or_else(|| self.gone())
    }

    fn gone(&self) -> Error {
        Error::new(format!("nothing was sent, because the journal no longer has that part of {}", self.path))
            .hint("Look at the file again as it is now.")
    }

    fn line_in(&self, weave: &Weave) -> Result<Option<LineId>> {
        match &self.spot {
            Spot::WholeFile => Ok(None),
            Spot::Number(number) => numbered_line(&self.path, weave, *number).map(Some),
            Spot::Line(anchor) => match weave.numbered(anchor.line) {
                Some(id) if digest(weave, id) == anchor.digest => Ok(Some(id)),
                _ => Err(self.gone()),
            },
        }
    }

    pub(super) fn address(&self, live: &Live, actor: &Actor, weave: &Weave) -> Result<Addressed> {
        let roster = &live.roster;
        let line = self.line_in(weave)?;
        let is_removal = matches!(&self.spot, Spot::Line(anchor) if anchor.is_removal);
        let credit = line.and_then(|line| credit_for(weave, line, is_removal));
        if let Some(credit) = credit
            && credit.author.is_agent()
        {
            return Ok(Addressed { line, is_removal, task: credit.ships_with.task(), recipient: credit.author });
        }
        let task = match (credit, &self.task) {
            // A person's touch-up and a reviewer's commit are part of the agent's work.
            (Some(credit), _) if credit.ships_with.is_agent() => credit.ships_with.task(),
            (_, Some(name)) => roster.shipper(Some(name), actor)?,
            (Some(credit), None) if credit.author == SessionId::HUMAN => credit.ships_with.task(),
            (_, None) if line.is_none() => self.only_task_in(live, weave)?,
            (_, None) => return Err(nobodys(format!("that line of {} is nobody's uncommitted work", self.path))),
        };
        let recipient = roster.lead(task);
        if recipient == SessionId::UNKNOWN {
            return Err(nobodys("unknown stands for changes with no author, and reads no comments".to_owned()));
        }
        Ok(Addressed { line, is_removal, task, recipient })
    }

    fn only_task_in(&self, live: &Live, weave: &Weave) -> Result<SessionId> {
        match tasks_in(weave)[..] {
            [] => Err(nobodys(format!("no agent has uncommitted work in {}", self.path))),
            [task] => Ok(task),
            ref several => {
                let names: Vec<_> = several.iter().map(|&task| live.roster.name(task)).collect();
                Err(nobodys(format!("{} has the work of {}", self.path, names.join(" and "))))
            }
        }
    }
}

/// Lists the agents' tasks that have uncommitted work in a file.
pub fn tasks_in(weave: &Weave) -> Vec<SessionId> {
    let credits = weave.uncommitted().flatten().map(|mark| mark.credit).filter(|credit| credit.reformat.is_none());
    let tasks: BTreeSet<_> = credits.map(|credit| credit.ships_with.task()).filter(|task| task.is_agent()).collect();
    Vec::from_iter(tasks)
}

/// Whether an agent answers for a line, or for its removal, without being named.
pub fn has_agent(weave: &Weave, id: LineId, is_removal: bool) -> bool {
    credit_for(weave, id, is_removal).is_some_and(|credit| credit.author.is_agent() || credit.ships_with.is_agent())
}

fn nobodys(cause: String) -> Error {
    Error::new(cause).hint("Say who is to get the comment: --for TASK")
}

/// Says whose uncommitted work it was to add a line, or to remove it, whatever has happened to the line since.
fn credit_for(weave: &Weave, id: LineId, is_removal: bool) -> Option<Credit> {
    let line = weave.line(id);
    let mark = line.pending().iter().rfind(|mark| line.was_live_at(mark.rev) != is_removal)?;
    if !is_removal {
        return line.author_at(mark.rev);
    }
    if mark.credit.reformat.is_none() { Some(mark.credit) } else { None }
}

impl Request for Foretell {
    type Reply = Foretold;
    const NAME: &str = "foretell-comment";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Foretold> {
        let actor = live.command(caller)?;
        self.0.look(live, |weave| {
            let addressed = self.0.address(live, &actor, weave)?;
            Ok(Foretold {
                place: Place::of(live, weave, addressed.line),
                recipient: Recipient::of(live, live.roster.heir(addressed.recipient)),
            })
        })
    }
}
