//! Listing errors, handing them on and clearing them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::matcher::Output;
use crate::base::{Error, Result, SessionId, Time, text};
use crate::caller::Caller;
use crate::journal::{ErrorId, ErrorState, ReportedError};
use crate::workspace::{Live, Request, Workspace};

#[derive(Serialize, Deserialize)]
pub struct ErrorInfo {
    pub id: ErrorId,
    pub owner: String,
    pub open: bool,
    pub state: ErrorState,
    /// Why it has this owner, or why it lapsed.
    pub reason: String,
    pub reporter: String,
    pub time: Time,
    pub closed: Option<Time>,
    pub command: Option<String>,
    pub headline: String,
    pub text: String,
}

/// Oldest first.
#[derive(Serialize, Deserialize)]
pub struct Errors {
    pub only_open: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Assign {
    /// As it was typed.
    pub id: String,
    pub session: String,
}

#[derive(Serialize, Deserialize)]
pub struct Resolve {
    pub all: bool,
    pub session: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Resolution {
    pub resolved: Vec<ErrorInfo>,
    pub open: Vec<ErrorInfo>,
}

impl ErrorInfo {
    pub(super) fn of(workspace: &Workspace, error: &ReportedError) -> Self {
        Self {
            id: error.id,
            owner: workspace.name(error.owner).to_owned(),
            open: error.state == ErrorState::Open,
            state: error.state,
            reason: error.reason.clone(),
            reporter: workspace.name(error.reporter).to_owned(),
            time: error.time,
            closed: error.closed,
            command: error.command.clone(),
            headline: Output::new(error.text.as_bytes()).headline(),
            text: error.text.clone(),
        }
    }
}

pub fn list(workspace: &mut Workspace, only_open: bool) -> Result<Vec<ErrorInfo>> {
    workspace.open_errors()?;
    Ok(workspace.journal.errors(only_open)?.iter().map(|error| ErrorInfo::of(workspace, error)).collect())
}

impl Request for Errors {
    type Reply = Vec<ErrorInfo>;
    const NAME: &str = "errors";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller, |workspace, _| list(workspace, self.only_open))
    }
}

impl Request for Assign {
    type Reply = ErrorInfo;
    const NAME: &str = "assign";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<ErrorInfo> {
        live.command(caller, |workspace, actor| {
            let open = workspace.open_errors()?;
            let Some(error) = open.iter().find(|error| self.id.parse() == Ok(error.id.0)).cloned() else {
                let ids: Vec<_> = open.iter().map(|error| error.id.0.to_string()).collect();
                let valid = if ids.is_empty() {
                    "No error is open; `ortak errors` lists the closed ones.".to_owned()
                } else {
                    format!("The open errors are: {}", ids.join(", "))
                };
                let typed = text::clip(&text::line(&self.id), 40);
                return Err(Error::new(format!("there is no open error {typed}")).hint(valid));
            };
            let owner = workspace.session_named(&self.session)?;
            if !workspace.is_present(owner) {
                let present = workspace.agents().into_iter().filter(|agent| workspace.is_present(agent.id));
                let names: Vec<_> = present.map(|agent| &agent.name[..]).chain(["human"]).collect();
                return Err(Error::new(format!("{} isn't active, so it can't fix an error", workspace.name(owner)))
                    .hint(format!("Choose one of: {}", text::clip(&names.join(", "), 1000))));
            }
            let (former, by) = (error.owner, workspace.name(actor.session).to_owned());
            let error = workspace.assign_error(error, owner, format!("{by} assigned it"), Some(actor.session))?;
            if former != owner && former != actor.session {
                workspace.send(former, None, format!("{by} gave your error {} to {}.", error.id.0, self.session))?;
            }
            Ok(ErrorInfo::of(workspace, &error))
        })
    }
}

impl Request for Resolve {
    type Reply = Resolution;
    const NAME: &str = "resolved";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Resolution> {
        live.command(caller, |workspace, actor| {
            let owner = workspace.session_or_own(self.session.as_deref(), actor)?;
            if self.all || owner != actor.session {
                workspace.require_person(actor, "clear others' errors")?;
            }
            let mut errors = workspace.open_errors()?.to_vec();
            let owners: Vec<SessionId> = errors.iter().map(|error| error.owner).collect();
            errors.retain(|error| self.all || error.owner == owner);
            if let Some(&other) = owners.first().filter(|_| errors.is_empty()) {
                let (name, other) = (workspace.name(owner), workspace.name(other));
                return Err(Error::new(format!("{name} owns no open error, and the line stays stopped for {other}"))
                    .hint(
                        "Take an error over with `ortak assign ID SESSION`. A person can run `ortak resolved --all`.",
                    ));
            }
            let mut resolved = Vec::new();
            for error in errors {
                let error = workspace.close_error(error, ErrorState::Resolved)?;
                resolved.push(ErrorInfo::of(workspace, &error));
            }
            Ok(Resolution { resolved, open: list(workspace, true)? })
        })
    }
}
